"""What rewritten code calls: `callee`, `indexed` and `adopt`."""

import contextlib
import copy
import functools
import itertools
import sys
import types
from typing import Any

import numpy as np

from duals._adapt import buffer_methods, scipy_substitutes  # noqa: F401
from duals._adapt.buffers import Buffer, Function, adopt, call, find, lend, session, take
from duals._adapt.homes import home, is_users
from duals._adapt.numpy_calls import call_method, call_numpy, call_own_method, call_ufunc, call_vectorized
from duals._adapt.release import Releaser
from duals._adapt.source import twin_of
from duals._adapt.substitutes import SUBSTITUTES, joined, substituted
from duals._array.dispatch import FUNCTIONS
from duals._array.handle import Handle
from duals._array.tracked import TrackedArray, TrackedScalar
from duals._core.wrapper import Equivalent, Wrapper
from duals.errors import DerivativeLostError, DualsValueError

__all__ = ["Adapted", "adopt", "callee", "indexed", "type_of"]

_THIS = sys.modules[__name__]
_CALL_BACK = {id(f) for f in (map, filter, sorted, min, max, functools.reduce)}
_CALL_BACK |= {id(f) for f in (itertools.starmap, itertools.accumulate)}
_NUMPY_CALLS_BACK = {id(f) for f in (np.apply_along_axis, np.fromfunction, np.piecewise)}
_DISPATCHER = type(np.concatenate)
_LIMITS = (
    "This happened inside duals.adapt, so adapting again will not help. It does not follow properties, "
    "operators, __post_init__ or callbacks run by a library (put @duals.adapt on those), code without "
    "source, arrays made outside the call (write to a copy), or most of SciPy (see duals.registry)."
)


class Adapted(Equivalent):
    """``adapt(f)``."""

    def __init__(self, f: Function) -> None:
        super().__init__(sys.modules[__package__].adapt, f)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        f, result = self._inner, None
        if type(f) is types.FunctionType and is_users(f.__globals__.get("__name__")):
            _require_unedited(f)
        session.depth += 1
        try:
            result = callee(f)(*args, **kwargs)
        except (DerivativeLostError, ValueError) as error:
            cause = error if isinstance(error, DerivativeLostError) else error.__cause__
            if isinstance(cause, DerivativeLostError) and _LIMITS not in getattr(cause, "__notes__", ()):
                cause.add_note(_LIMITS)
            raise
        finally:
            session.depth -= 1
        if session.depth:
            return result
        release = Releaser(is_users)
        result = release(result)
        release((f, args, kwargs))
        return result


def _require_unedited(f: Any) -> None:
    if twin_of(f.__code__, f.__globals__, _THIS) == "edited":
        raise DualsValueError(
            f"The source of {f.__qualname__} in {f.__code__.co_filename} is not the code that is running, "
            "so duals.adapt cannot use it. If the file was edited, reload its module."
        )


def callee(f: Any) -> Any:
    """What adapted code calls in place of `f`."""
    kind = type(f)
    if (substitute := SUBSTITUTES.get(id(f))) is not None:
        return functools.partial(substituted, f, substitute)
    if kind is types.FunctionType and is_users(f.__globals__.get("__name__")):
        twin = twin_of(f.__code__, f.__globals__, _THIS)
        return f if isinstance(twin, str) else _rebuilt(f, twin, f.__closure__)
    if kind is np.ufunc:
        return functools.partial(call_ufunc, f)
    if f is copy.copy or f is copy.deepcopy:
        return lambda *args: adopt([f(*args)])
    if id(f) in _CALL_BACK:
        return functools.partial(_with_callbacks, f)
    if id(f) in _NUMPY_CALLS_BACK:
        return functools.partial(_with_callbacks, functools.partial(call_numpy, f))
    owner = getattr(f, "__self__", None) if kind is types.BuiltinFunctionType else None
    if kind is _DISPATCHER or type(owner) is np.ufunc:
        return functools.partial(call_numpy, f)
    if type(owner) is np.ndarray:
        return functools.partial(call_method, f.__name__, owner)
    if kind is Adapted:
        return callee(f._inner)
    if kind is functools.partial:
        return functools.partial(callee(f.func), *f.args, **f.keywords)
    if kind is np.vectorize:
        return functools.partial(call_vectorized, f, callee(f.pyfunc))
    if kind is types.MethodType:
        return _method(f)
    if isinstance(f, type):
        return _class(f)
    if kind is types.FunctionType:
        return _foreign(_undecorated(f), f.__globals__.get("__name__"))
    if kind is types.BuiltinFunctionType:
        return _foreign(f, f.__module__ or type(owner).__module__)
    if issubclass(kind, Wrapper):
        return _transformed(f)
    if is_users(kind.__module__) and callable(f) and type(kind.__call__) is types.FunctionType:
        return callee(f.__call__)
    return _foreign(f, kind.__module__) if callable(f) else f


def type_of(f: Any) -> Any:
    """`callee`, for the name `type` called with one argument."""
    return _type if f is type else callee(f)


def _type(x: Any) -> Any:
    kind = type(x)
    if issubclass(kind, Buffer | TrackedArray):
        return np.ndarray
    return x.__class__ if issubclass(kind, TrackedScalar) else kind


def _rebuilt(f: Any, code: types.CodeType, closure: Any) -> Any:
    function = types.FunctionType(code, f.__globals__, f.__name__, f.__defaults__, closure)
    function.__kwdefaults__ = f.__kwdefaults__
    return function


def _undecorated(f: Any) -> Any:
    """A library's wrapper, such as that of ``@np.errstate``, around the adapted function."""
    inner = getattr(f, "__wrapped__", None)
    if not f.__closure__ or not callable(inner) or not is_users(getattr(inner, "__module__", None)):
        return f
    cells = list(f.__closure__)
    for at, cell in enumerate(cells):
        with contextlib.suppress(ValueError):  # an empty cell
            if cell.cell_contents is inner:
                cells[at] = types.CellType(callee(inner))
    return _rebuilt(f, f.__code__, tuple(cells))


def _method(f: Any) -> Any:
    module = getattr(f.__func__, "__module__", None)
    if isinstance(f.__self__, Handle):
        return functools.partial(call_own_method, f)
    if module in ("concurrent.futures._base", "concurrent.futures.thread") and f.__name__ in (
        "map",
        "submit",
    ):
        return lambda task, /, *args, **kwargs: f(Adapted(task), *args, **kwargs)
    if type(f.__func__) is types.FunctionType and not is_users(module):
        return _foreign(f, module)
    return types.MethodType(callee(f.__func__), f.__self__)


def _class(kind: Any) -> Any:
    if kind is memoryview or kind is bytes:
        return functools.partial(_library, kind)
    if type(kind).__call__ is not type.__call__ or not is_users(kind.__module__):
        return kind if kind is np.vectorize else _foreign(kind, kind.__module__)
    if type(kind.__init__) is not types.FunctionType:
        return kind

    def construct(*args: Any, **kwargs: Any) -> Any:
        instance = kind.__new__(kind, *args, **kwargs)
        if isinstance(instance, kind):
            callee(instance.__init__)(*args, **kwargs)
        return instance

    return construct


def _transformed(f: Any) -> Any:
    """A transform of the adapted function. It is kept, since `jit` would otherwise compile again."""
    if "_of_adapted" not in vars(f):
        f._of_adapted = f._around(Adapted(f._inner))
    return functools.partial(_library, f._of_adapted)


def _foreign(f: Any, module: str | None) -> Any:
    """Python's own functions and containers take buffers as they are; a library gets real arrays."""
    if home(module) == "standard" or module is None:
        return f
    if module.startswith("scipy") and (substitute := scipy_substitutes.substitute_for(f)):
        return functools.partial(substituted, f, substitute)
    if module.startswith("numpy") and type(f) is types.FunctionType and f in FUNCTIONS:
        return functools.partial(call_numpy, f)
    if module.startswith("duals") and getattr(f, "__name__", "") in ("jvp", "vjp", "root", "check"):
        return functools.partial(_with_callbacks, functools.partial(_library, f))
    return functools.partial(_library, f)


def _library(f: Function, /, *args: Any, **kwargs: Any) -> Any:
    return call(f, args, kwargs, views=False)


def _with_callbacks(f: Function, /, *args: Any, **kwargs: Any) -> Any:
    def adapted(x: Any) -> Any:
        return callee(x) if callable(x) else x

    return f(*map(adapted, args), **{name: adapted(x) for name, x in kwargs.items()})


class _Indexed:
    """A plain array or a library's object, as adapted code indexes it."""

    __slots__ = ("_target",)

    def __init__(self, target: Any) -> None:
        self._target = target

    def __getitem__(self, key: Any) -> Any:
        target = self._target
        if type(target) is np.ndarray:
            return target[key] if type(key) is int else adopt([take(target, key)])
        if (target is np.r_ or target is np.c_) and find(key) is not None:
            return joined(target, key)
        return adopt([target[lend(key)]])

    def __setitem__(self, key: Any, item: Any) -> None:
        self._target[lend(key)] = lend(item)

    def __delitem__(self, key: Any) -> None:
        del self._target[key]


def indexed(x: Any) -> Any:
    """What adapted code indexes in place of `x`."""
    kind = type(x)
    if kind is Buffer or issubclass(kind, Handle) or home(kind.__module__) != "library":
        return x
    return _Indexed(x)
