"""What ``__array__`` gives to SciPy's Python functions, which convert their arguments without dispatch.

A sparse matrix leaves ``A @ x`` to `x` only if `x` converts to a 0-d object array, so it gets one.

`logsumexp` and its kin get a *decoy*: an array of zeros that numbers each NumPy step taken on it.
A rehearsal of the same call shows which step's result SciPy returns, and in the real call that step
gives the result of our own composite. This assumes nothing of SciPy's algorithm, whose derivative
is wrong at ties, and changes nothing outside the call. If the decoy is lost in rehearsal, we raise.
"""

import contextlib
import functools
import inspect
import sys
import threading
from collections.abc import Callable
from importlib.machinery import ExtensionFileLoader
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from duals._array.handle import Handle, unwrap
from duals._core.conventions import quiet
from duals._core.tags import is_active, pin, running
from duals._core.types import Value
from duals._scipy import sparse
from duals._scipy.special.composites import COMPOSITES, WRAPPERS
from duals.errors import DerivativeLostError

_LIBRARIES = ("scipy.", "numpy.")  # SciPy may convert through a Python function of NumPy's

_CHECK_TYPES = ("scipy.signal._sigtools", "scipy.interpolate._dierckx")
_REWRITE = "Write it with NumPy, or give it a rule in duals.registry."

# Code that would fail on an object array, with a message that is no help.
_NO_OBJECTS = {
    "scipy.sparse.linalg._dsolve.": "Use np.linalg.solve(A.toarray(), b).",
    "scipy.stats._distn_infrastructure.": "Write the formula with scipy.special.",
    **dict.fromkeys(
        ["scipy._lib._util._asarray_validated", "scipy.linalg._basic.", "scipy.linalg._decomp"], _REWRITE
    ),
}


def adapting_helps(value: Value) -> str:
    """The advice for a hand-built number. A transform has tried that already."""
    if value.tag.notes is not None or running.adapted:
        return ""
    return " duals.adapt(f) makes float, math, np.zeros and a part of SciPy take hand-built numbers."


class _Run:
    """One call of a SciPy function on decoys. `answers` replace the results of the steps so numbered."""

    def __init__(self, frame: FrameType | None, answers: dict[int, Any]) -> None:
        self.frame, self.answers, self.steps = frame, answers, 0

    def step(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        self.steps += 1
        if self.steps in self.answers:
            answer = self.answers.pop(self.steps)
            if not self.answers:
                _current.run = self.frame = None
            return answer
        result = quiet().run(function, *_bare(args), **{name: _bare(x) for name, x in kwargs.items()})
        if not isinstance(result, np.ndarray | np.generic):
            return result
        decoy = np.asarray(result).view(_Decoy)
        decoy.run, decoy.number = self, self.steps
        return decoy


class _Current(threading.local):
    run: _Run | None = None


_current = _Current()


class _Decoy(np.ndarray[Any, Any]):
    run: Any
    number: int | None = None  # of the step that made it

    def __array_finalize__(self, parent: Any) -> None:
        self.run = getattr(parent, "run", None)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return self.run.step(getattr(ufunc, method), inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self.run.step(function, args, kwargs)

    def __getitem__(self, key: Any) -> Any:
        return self.run.step(np.ndarray.__getitem__, (self, key), {})

    def __setitem__(self, key: Any, item: Any) -> None:
        self.number = None  # an answer in its place would be written to
        np.asarray(self)[_bare(key)] = _bare(item)


def _bare(x: Any) -> Any:
    """`x` with plain arrays for its decoys, boxed or not."""
    if type(x) in (tuple, list):
        return type(x)(map(_bare, x))
    if type(x) is np.ndarray and x.dtype == object and not x.ndim:
        x = x[()]
    return np.asarray(x) if type(x) is _Decoy else x


def _box(x: Any) -> Any:
    box = np.empty(1, object)
    box[0] = x
    return box.reshape(())


def convert(x: Any, frame: FrameType | None) -> Any:
    """What SciPy's code gets for `x`, if that is what `frame` runs, or None for the usual object array."""
    while frame and (module := frame.f_globals.get("__name__", "")).startswith(_LIBRARIES):
        name = frame.f_code.co_name
        if name == "array_namespace" and frame.f_back and frame.f_back.f_globals["__name__"] == WRAPPERS:
            return np.zeros((), x.dtype)  # it only asks whose array this is, and then calls the ufunc on `x`
        if (module, name) == ("scipy._lib._util", "wrapper"):  # the decorator that batches scipy.linalg
            module = getattr(frame.f_locals.get("f"), "__module__", module)
        if module.startswith("scipy.sparse._"):
            if name == "_matmul_dispatch" and frame.f_locals.get("other") is x:
                return _box(None)
            if is_active(unwrap(x)):
                raise sparse.refusal()
        for prefix, way_out in _NO_OBJECTS.items():
            if f"{module}.{name}".startswith(prefix) and is_active(unwrap(x)):
                raise _lost("This SciPy function", way_out, unwrap(x))
        if module.startswith("scipy.") and _reaches_c(frame.f_code, module):
            if is_active(unwrap(x)):
                raise _lost(
                    f"{_public_name(frame, module)} calls compiled code, which",
                    _REWRITE,
                    unwrap(x),
                )
            return np.array(pin(unwrap(x)))
        if module.startswith("scipy.special.") and name in COMPOSITES:
            return _stand_in(x, frame, name)
        frame = frame.f_back
    return None


@functools.cache
def _reaches_c(code: CodeType, module: str) -> bool:
    """Hand-written C may take the pointers in an array of objects for floats, or copy them uncounted."""
    waiting, seen = [(code, vars(sys.modules[module]))], {code}
    while waiting:
        code, names = waiting.pop()
        waiting += [(inner, names) for inner in code.co_consts if type(inner) is CodeType]
        for x in map(names.get, code.co_names):
            if type(x) is ModuleType:
                if _is_unsafe(x):
                    return True
                helpers = list(map(vars(x).get, code.co_names)) if x.__name__.startswith("scipy.") else []
            else:
                helpers = [x]
            for f in (inspect.unwrap(f) for f in helpers if type(f) is FunctionType):
                if type(f) is FunctionType and f.__code__ not in seen and f.__module__.startswith("scipy."):
                    seen.add(f.__code__)
                    waiting.append((f.__code__, f.__globals__))
    return False


def _is_unsafe(module: ModuleType) -> bool:
    is_compiled = isinstance(module.__loader__, ExtensionFileLoader) and module.__name__.startswith("scipy.")
    checks_types = module.__name__ in _CHECK_TYPES or hasattr(module, "__f2py_numpy_version__")
    return is_compiled and not checks_types


def _public_name(frame: FrameType, module: str) -> str:
    return f"{'.'.join(module.split('.')[:2])}'s {frame.f_code.co_qualname.partition('.')[0]}"


def _lost(subject: str, way_out: str, value: Value) -> DerivativeLostError:
    value.tag.note_conversion()  # for which `jit` adapts
    return DerivativeLostError(f"{subject} would drop the derivative. {way_out}{adapting_helps(value)}")


def refuse_conversion(frame: FrameType | None, value: Value) -> None:
    """Name the SciPy function, if it is one that wants plain floats: the user has no line to rewrite."""
    name = None
    while frame and (module := frame.f_globals.get("__name__", "")).startswith(
        (*_LIBRARIES, "duals._array.")
    ):
        if module.startswith("scipy.") and not module.startswith("scipy._"):
            name = _public_name(frame, module)
        frame = frame.f_back
    if name:
        raise _lost(f"{name} converts to plain floats, which", _REWRITE, value)


def _stand_in(x: Any, frame: FrameType, name: str) -> Any:
    run = _current.run
    if run is None or run.frame not in (frame, None):
        code, function = frame.f_code, frame.f_globals[name]
        arguments = {key: frame.f_locals[key] for key in code.co_varnames[: code.co_argcount]}
        if not any(argument is x for argument in arguments.values()):
            items = arguments[code.co_varnames[0]]
            # NumPy has no exp for a plain float in an object array.
            if (
                np.iterable(items)
                and all(isinstance(item, Handle) for item in items)
                and _takes_objects(function, x)
            ):
                return None
            raise _lost(f"scipy.special.{name} of a list", "Join its items with np.stack first.", unwrap(x))
        answers = COMPOSITES[name](**arguments)
        numbers = _rehearse(function, arguments)
        if numbers is None:
            if _takes_objects(function, x):
                return None
            raise _lost(f"This call of scipy.special.{name}", _REWRITE, unwrap(x))
        pairs = zip(numbers, answers if type(answers) is tuple else (answers,), strict=True)
        run = _current.run = _Run(frame, dict(pairs))
    decoy = np.zeros((1,) * x.ndim, x.dtype).view(_Decoy)
    decoy.run = run
    # The others call np.asarray, which strips a subclass, but np.max takes the decoy out of a 0-d box.
    return decoy if name == "logsumexp" else _box(decoy)


def _rehearse(function: Callable[..., Any], arguments: dict[str, Any]) -> list[Any] | None:
    """The number of the step behind each result of the call, or None if a result is no decoy."""
    _current.run = _Run(None, {})
    try:
        results = function(**arguments)
    except (TypeError, ValueError):
        return None
    finally:
        _current.run = None
    numbers = [
        getattr(result, "number", None) for result in (results if type(results) is tuple else [results])
    ]
    return None if None in numbers else numbers


def _takes_objects(function: Callable[..., Any], x: Any) -> bool:
    """Whether the call works on an object array, one scalar at a time. Ties do no harm in softmax."""
    if function.__name__ == "softmax":
        with contextlib.suppress(TypeError, ValueError):
            function(np.asarray(x.ravel()[:1]))
            return True
    return False
