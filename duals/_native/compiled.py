"""`jit`, its cache of variants, and its report."""

import dataclasses
import functools
import os
import sys
import threading
import time
import types
import warnings
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from duals._array.boundary import admit
from duals._array.handle import wrap
from duals._core.conventions import policy
from duals._core.tags import running
from duals._extras import require
from duals._native import script
from duals._native.misses import CarriesDerivative, NeedsCare, Untraceable
from duals._native.recording import record
from duals._native.signature import Signature, signature
from duals._native.trace import Trace
from duals._transforms.transformed import Transformed
from duals._transforms.trees import flatten, unflatten
from duals.errors import DualsTypeError

F = TypeVar("F", bound=Callable[..., Any])

MOST_VARIANTS = 32
MOST_PINNED = 4  # variants of one signature that each hold for just one value of a float
_PINNED = (
    "a changing float input goes where it cannot be traced, such as float(), math.sin or an array "
    "from np.zeros (duals.adapt makes those traceable)"
)
_NOTHING = object()

# One thread compiles at a time, and a fork waits for it, so that no child inherits a held lock.
_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
    )


class Compiled:
    """``jit(f)``. Its ``__call__`` is a slot, which holds the entry of the variant last used."""

    __slots__ = ("__call__", "__dict__", "__weakref__")

    def __init__(self, f: Callable[..., Any]) -> None:
        functools.update_wrapper(self, f, updated=())
        self._f = f
        self._variants: dict[Any, list[Any]] = {}  # by signature, the most recently used first
        self._plain: set[Any] = set()  # signatures that are not worth tracing again
        self._fallbacks: dict[str, None] = {}
        self._traces, self._seconds = 0, 0.0
        dispatch = weakref.WeakMethod(self._dispatch)  # no cycle, so dropping this frees its code at once
        self._general = self.__call__ = lambda *args, **kwargs: dispatch()(args, kwargs)  # type: ignore[misc]

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        # Used as a decorator, this has taken the name by which `f` would be pickled.
        name = getattr(self, "__qualname__", "")
        module = sys.modules.get(self.__module__)
        found: Any = functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module)
        return name if found is self else (jit, (self._f,))

    def __repr__(self) -> str:
        return f"duals.jit({self._f!r})"

    def _dispatch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if policy.strict or isinstance(running.tag, Trace):
            return self._f(*args, **kwargs)
        key = reason = None
        try:
            call = signature(_admitted(self._f, args), kwargs)
            key, result = call.key, self._run(call)
            if result is not _NOTHING:
                return result
        except CarriesDerivative:
            pass
        except Untraceable as error:
            reason = str(error)
        result = self._f(*args, **kwargs)  # if f is at fault, this raises its own error
        if reason:
            self._note_fallback(key, reason)
        return result

    def _run(self, call: Signature) -> Any:
        result = self._run_known(call)
        while result is _NOTHING and call.key not in self._plain:
            variant = self._add_variant(call)
            result = self._run_known(call)
            if variant is not None and not variant.needs_care:
                break  # with no result, rounding has flipped a branch that was on its edge
        return result

    def _run_known(self, call: Signature) -> Any:
        variants = self._variants.get(call.key, [])
        for variant in variants:
            try:
                result = variant.run(*call.inputs)
            except NeedsCare:
                variant.needs_care = True
                break
            except Exception:  # a failed guard, or a call that raised on this data: f will raise if it should
                continue
            if variant is not variants[0]:
                self._variants[call.key] = [variant, *(other for other in variants if other is not variant)]
            self.__call__ = variant.entry
            return result
        return _NOTHING

    def _add_variant(self, call: Signature) -> Any:
        """The new variant, or None if another thread has just added one. Raises `Untraceable`."""
        from duals._native.variant import Variant

        known, start = self._variants.get(call.key, []), time.perf_counter()
        if self._traces >= MOST_VARIANTS:
            raise Untraceable(
                f"it has needed more than {MOST_VARIANTS} variants, for shapes, ints or branches"
            )
        if sum(variant.pins_floats for variant in known) >= MOST_PINNED:
            raise Untraceable(_PINNED)
        careful = any(variant.careful or variant.needs_care for variant in known)
        try:
            recording = record(self._f, call)  # not under the lock: f may wait for a thread that compiles
            with _compiling:
                if set(known) != set(self._variants.get(call.key, [])):
                    return None
                variant = Variant(call, recording, careful, self._general)
                self._variants[call.key] = [variant, *(other for other in known if not other.needs_care)]
                self._traces += 1
                self._seconds += time.perf_counter() - start
        except Untraceable:
            raise
        except Exception as error:
            raise Untraceable(f"tracing it raised {error!r}") from error
        return variant

    def _note_fallback(self, key: Any, reason: str) -> None:
        if key is not None and self._traces < MOST_VARIANTS:
            self._plain.add(key)
            self._traces += 1
        is_first = not self._fallbacks
        self._fallbacks[reason] = None
        if is_first:
            name = getattr(self._f, "__name__", "this function")
            message = f"duals.jit runs {name} as a plain call, since {reason}. See duals.jit_report."
            warnings.warn(message, stacklevel=_caller_level())


def _caller_level() -> int:
    """The `stacklevel` of the first frame that is neither here nor in a generated entry."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename in (__file__, script.FILENAME):
        level, frame = level + 1, frame.f_back
    return level


def _admitted(f: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """What a transform will turn into float arrays anyway, such as ints and lists, is an input."""
    argnums = f._options.get("argnums") if isinstance(f, Transformed) else None
    if argnums is None:
        return args
    admitted = list(args)
    for at in argnums if isinstance(argnums, tuple | list) else (argnums,):
        if -len(args) <= at < len(args):
            leaves, tree = flatten(args[at])
            admitted[at] = unflatten(tree, (x if type(x) is float else wrap(admit(x)) for x in leaves))
    return tuple(admitted)


def jit(f: F) -> F:
    """Compile `f`, or any transform of a function, to native code.

    The first call traces and compiles. Arrays and floats are inputs; their shapes and dtypes, and
    all other arguments, select a variant, as does the way that each Python branch goes. Whatever
    `f` closes over must not change, and its side effects happen only while it is traced.
    What cannot be compiled faithfully runs as the plain call, with one warning.

    It needs the extra ``jit``.

    Examples
    --------
    >>> slope = duals.jit(duals.grad(lambda x: np.sum(x**2)))
    >>> slope(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    require("llvmlite.binding", "jit", "duals.jit")
    if not callable(f):
        raise DualsTypeError(f"jit takes a function, not {type(f).__name__}.")
    return Compiled(f)  # type: ignore[return-value]


@dataclasses.dataclass(frozen=True)
class Report:
    variants: int
    compile_time: float
    numpy_calls: tuple[str, ...]
    fallbacks: tuple[str, ...]

    def __str__(self) -> str:
        lines = [f"variants: {self.variants}", f"compile time: {self.compile_time:.3f} s"]
        lines.append(f"left to NumPy: {', '.join(self.numpy_calls) or 'nothing'}")
        lines += [f"fell back to the plain call: {reason}" for reason in self.fallbacks]
        return "\n".join(lines)


def jit_report(compiled: Callable[..., Any]) -> Report:
    """What `jit` has done for a function so far.

    Returns
    -------
    report
        It prints as a summary, and has the attributes `variants` (how many are compiled),
        `compile_time` (seconds in all), `numpy_calls` (the operations that NumPy or SciPy
        does between native regions) and `fallbacks` (why any call was a plain one).

    Examples
    --------
    >>> f = duals.jit(lambda x: x if x > 0 else -x)
    >>> f(1.0), f(-2.0)
    (1.0, 2.0)
    >>> duals.jit_report(f).variants
    2
    """
    compiled = getattr(compiled, "__func__", compiled)
    if not isinstance(compiled, Compiled):
        raise DualsTypeError(f"jit_report takes a result of duals.jit, not {type(compiled).__name__}.")
    variants = [variant for variants in compiled._variants.values() for variant in variants]
    calls = sorted({name for variant in variants for name in variant.program.calls})
    return Report(len(variants), compiled._seconds, tuple(calls), tuple(compiled._fallbacks))
