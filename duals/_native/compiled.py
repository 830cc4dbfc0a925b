"""`jit`, its cache of variants, and its report."""

import dataclasses
import functools
import os
import threading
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
from duals._native.signature import CarriesDerivative, Signature, signature
from duals._native.trace import Trace, Untraceable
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
    """``jit(f)``. Its ``__call__`` is a slot, which holds the native entry of the variant last used."""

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
        return jit, (self._f,)

    def __repr__(self) -> str:
        return f"duals.jit({self._f!r})"

    def _dispatch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if policy.strict or isinstance(running.tag, Trace):
            return self._f(*args, **kwargs)
        call: Signature | None
        reason: str | None
        try:
            admitted = _admitted(self._f, args)
            call = signature(admitted, kwargs)
        except CarriesDerivative:
            return self._f(*args, **kwargs)
        except Untraceable as error:
            call, reason = None, str(error)
        else:
            result = self._run_known(call)
            if result is not _NOTHING:
                return result
            if call.key in self._plain:
                return self._f(*args, **kwargs)
            result, reason = self._run_new(call, admitted if not kwargs else None)
            if result is not _NOTHING:
                return result
        result = self._f(*args, **kwargs)  # if f is at fault, this raises its own error
        if reason:
            if call is not None and self._traces < MOST_VARIANTS:
                self._plain.add(call.key)
                self._traces += 1
            self._fall_back(reason)
        return result

    def _run_known(self, call: Signature) -> Any:
        from duals._native.program import NeedsCare

        variants = self._variants.get(call.key, [])
        for variant in variants:
            try:
                result = variant(call.inputs)
            except NeedsCare:
                variant.needs_care = True
                break
            except Exception:  # a failed guard, or a call that raised on this data: f will raise if it should
                continue
            if variant is not variants[0]:
                self._variants[call.key] = [variant, *(other for other in variants if other is not variant)]
            self.__call__ = variant.entry or self._general
            return result
        return _NOTHING

    def _run_new(self, call: Signature, args: tuple[Any, ...] | None) -> tuple[Any, str | None]:
        """The result by a new variant, or why there is none."""
        from duals._native.variant import Variant

        with _compiling:
            result = self._run_known(call)  # another thread may have been here first
            while result is _NOTHING:
                if self._traces >= MOST_VARIANTS:
                    return (
                        result,
                        f"it has needed more than {MOST_VARIANTS} variants, for shapes, ints or branches",
                    )
                known = self._variants.get(call.key, [])
                if sum(variant.pins_floats for variant in known) >= MOST_PINNED:
                    return result, _PINNED
                careful = any(variant.careful or variant.needs_care for variant in known)
                try:
                    variant = Variant(self._f, call, careful)
                except Exception as error:
                    return result, str(error) if isinstance(
                        error, Untraceable
                    ) else f"tracing it raised {error!r}"
                self._traces += 1
                self._seconds += variant.seconds
                if args is not None:
                    variant.make_entry(args, self._general)
                self._variants[call.key] = [variant, *(other for other in known if not other.needs_care)]
                result = self._run_known(call)
                if not variant.needs_care:
                    break  # with no result, rounding has flipped a branch that was on its edge
            return result, None

    def _fall_back(self, reason: str) -> None:
        if not self._fallbacks:
            name = getattr(self._f, "__name__", "this function")
            message = f"duals.jit runs {name} as a plain call, since {reason}. See duals.jit_report."
            self._fallbacks[reason] = None
            warnings.warn(message, stacklevel=4)
        self._fallbacks[reason] = None


def _admitted(f: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """What a transform will turn into float arrays anyway, such as ints and lists, is an input."""
    argnums = f._options.get("argnums") if isinstance(f, Transformed) else None
    if argnums is None:
        return args
    admitted = list(args)
    for at in argnums if isinstance(argnums, tuple | list) else (argnums,):
        if -len(args) <= at < len(args) and type(args[at]) is not float:
            leaves, tree = flatten(args[at])
            admitted[at] = unflatten(tree, (wrap(admit(leaf)) for leaf in leaves))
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
