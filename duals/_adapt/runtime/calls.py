"""An adapted call, and what rewritten code calls in place of each function."""

import copy
import functools
import operator
import types
from typing import Any, TypeVar, cast

import numpy as np

from duals._adapt.arrays import work
from duals._adapt.arrays.lists import ListStandIn, real_lists
from duals._adapt.arrays.numpy_calls import DISPATCHER, call_method, call_numpy, call_own_method, call_ufunc
from duals._adapt.arrays.promotable import PromotableArray, call, real_arrays
from duals._adapt.arrays.release import release
from duals._adapt.rewriting.source import is_rewritten, twin_of
from duals._adapt.runtime import attributes, libraries, standard, wrappers
from duals._adapt.runtime.outside import call_outside, with_callbacks
from duals._adapt.runtime.protocols import CACHED, bound, is_sparse_kind, leads_to_user, lookup, method
from duals._adapt.runtime.standard import STAND_INS
from duals._adapt.substitutes.table import SUBSTITUTES, substituted
from duals._array.dispatch import FUNCTIONS
from duals._array.foreign.homes import home, is_entered, is_followed, is_users
from duals._array.foreign.wrappers import Subclassed
from duals._array.handle import Handle
from duals._array.tracked import TrackedArray, TrackedScalar
from duals._core.session import AdaptedCall, session
from duals._core.tags import running, running_trace
from duals._core.wrapper import Equivalent, Function, Wrapper
from duals._tricks import unadapted
from duals._tricks.callers import unwatched

F = TypeVar("F", bound=Function)

_GETTERS = (operator.attrgetter, operator.itemgetter, operator.methodcaller)
_OURS_THAT_CALL_BACK = {"jvp", "vjp", "root", "check", "train", "propagate", "fit_covariance"}
_OURS_THAT_CALL_BACK |= {"scan", "while_loop"}
_partial = functools.partial


def adapt(f: F) -> F:
    """`f`, with ``np.zeros``, ``math.sin``, ``float`` and the like made differentiable.

    It runs a copy of `f` whose calls go to substitutes, and does the same for the functions
    of yours that `f` reaches. Nothing global is patched. On plain numbers it returns what `f` does.

    Transforms and `jit` do this by themselves. It is needed only for hand-built numbers, such as a `Dual`.

    Parameters
    ----------
    f
        A function, method, `functools.partial`, callable object or transform. Code whose
        source cannot be found runs as it is, and raises if it would lose a derivative.

    Examples
    --------
    >>> import math
    >>> def f(x):
    ...     out = np.zeros(2)
    ...     out[0] = math.exp(x)
    ...     return out
    >>> duals.adapt(f)(duals.Dual(0.0, 1.0)).tangent
    array([1., 0.])
    """
    return cast(F, Adapted(f))


class Adapted(Equivalent):
    """``adapt(f)``."""

    _adapts = True

    def __init__(self, f: Function) -> None:
        super().__init__(adapt, f)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return run_adapted(self._inner, args, kwargs, session.call)


class HandedOut(Adapted):
    """A function on its way to a library, which may run it in any thread, or only store and compare it."""

    def __init__(self, f: Function) -> None:
        super().__init__(f)
        self._call = session.call

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return real_arrays(run_adapted(self._inner, args, kwargs, session.call or self._call))

    def __eq__(self, other: object) -> bool:
        return bool(self._inner == itself(other))

    def __hash__(self) -> int:
        return hash(self._inner)

    def __repr__(self) -> str:
        return repr(self._inner)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_inner"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_call" in vars(self):
            setattr(self._inner, name, value)
        else:
            super().__setattr__(name, value)

    __class__ = property(lambda self: type(self._inner))


def itself(x: Any) -> Any:
    """What `x` was, before a library was given it."""
    return x._inner if type(x) is HandedOut else x


def run_adapted(f: Function, args: Any, kwargs: dict[str, Any], parent: AdaptedCall | None) -> Any:
    before, result, is_failing = session.call, None, True
    this = session.call = AdaptedCall(parent if parent and parent.is_open else None)
    running.adapted += 1
    try:
        result = callee(f)(*args, **kwargs)
        result = real_lists(result) if session.capture else result
        result, is_failing = work.handed_over(result, this) if work.SHADOWS else result, False
    except Exception as error:
        unadapted.blame(error)
        raise
    finally:
        session.call, this.is_open = before, False
        running.adapted -= 1
        try:
            if work.SHADOWS:
                work.settle(this, is_failing)
        finally:
            if not this.parent:
                result = release(result, (f, args, kwargs))
                this.memo.clear()
                this.lent.clear()
                while this.tidyings:
                    this.tidyings.pop()()
    return result


def callee(f: Any) -> Any:
    """What adapted code calls in place of `f`."""
    if (known := _KNOWN.get(id(f)) or STAND_INS.get(id(f))) is not None:
        return known
    kind = type(f)
    if (substitute := SUBSTITUTES.get(id(f))) is not None:
        return _for_good(f, _substitute(f, substitute))
    if kind is types.FunctionType:
        return _function(f)
    if kind is types.MethodType:
        return _method(f)
    if kind is types.BuiltinFunctionType or kind is types.MethodWrapperType:
        return _builtin(f, f.__self__)
    if kind is np.ufunc:
        if wrappers.python_function_of(f):
            return _outside(f, _partial(wrappers.call_frompyfunc, f, "__call__"))
        adapted = _outside(f, _partial(call_ufunc, f))
        return _for_good(f, adapted) if getattr(np, f.__name__, None) is f else adapted
    if kind is DISPATCHER:
        if (inner := getattr(f, "__wrapped__", None)) and is_followed(inner):
            return _for_good(f, _partial(_followed_numpy, f, inner))
        return _for_good(f, _library(f, _partial(call_numpy, f)))
    if kind is Adapted or kind is HandedOut:
        return callee(f._inner)
    if kind is _partial:
        return _partial(callee(f.func), *f.args, **f.keywords)
    if issubclass(kind, type):
        return _class(f)
    return _object(f, kind) if callable(f) else f


# What never changes, by identity. Each entry refers to its original, which keeps that identity taken.
_KNOWN: dict[int, Function] = {}


def _for_good(f: Any, adapted: Function) -> Function:
    _KNOWN[id(f)] = adapted
    return adapted


def type_of(f: Any) -> Any:
    """`callee`, for the name `type` called with one argument."""
    return _type if f is type else callee(f)


def _type(x: Any) -> Any:
    kind = type(itself(x))
    if issubclass(kind, ListStandIn):
        return list
    if issubclass(kind, PromotableArray | TrackedArray):
        return np.ndarray
    return x.__class__ if issubclass(kind, TrackedScalar | Subclassed) else kind


def _outside(original: Any, adapted: Function) -> Function:
    return _partial(call_outside, original, adapted)


def _library(original: Any, adapted: Function) -> Function:
    return _partial(with_callbacks, _outside(original, adapted))


def _followed_numpy(f: Any, inner: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Our composite if it has one of our arrays to work on, and otherwise NumPy's Python, rewritten."""
    if f in FUNCTIONS and any(isinstance(x, Handle) and type(x) is not PromotableArray for x in args):
        return _library(f, _partial(call_numpy, f))(*args, **kwargs)
    return callee(inner)(*args, **kwargs)


def _lending(f: Function, /, *args: Any, **kwargs: Any) -> Any:
    return call(f, args, kwargs)


def _substitute(f: Any, substitute: Function) -> Function:
    adapted = _outside(f, _partial(substituted, f, substitute))
    if f is not float and f is not complex and getattr(f, "__module__", None) not in ("math", "cmath"):
        return adapted
    return _partial(standard.on_numbers, f, substitute, adapted)


def is_adapted_code(f: Any) -> bool:
    return type(f) is types.FunctionType and is_rewritten(f.__code__)


def entered(f: Any, blocks: Any = None) -> Any:
    """A Python function or class, with its own steps adapted."""
    if isinstance(f, type):
        return _partial(_construct, f)
    twin = twin_of(f.__code__, f.__globals__, blocks)
    if not isinstance(twin, str):
        return wrappers.rebuilt(f, twin, f.__closure__)
    if twin == "rewritten":
        return f
    is_generated = f.__code__.co_qualname == "__create_fn__.<locals>.__init__"  # by `dataclass`
    return wrappers.generated_init(f) if is_generated else _outside(f, wrappers.forwarding(f))


def _function(f: types.FunctionType) -> Any:
    if is_followed(f) or is_adapted_code(f):
        return entered(f, (capture := session.capture) and capture.blocks)
    if f is copy.copy or f is copy.deepcopy:
        return _partial(standard.copied, f)
    module, inner = f.__globals__.get("__name__"), getattr(f, "__wrapped__", None)
    if f.__closure__ and leads_to_user(inner) and not is_entered(f):  # a decorator, such as ``@np.errstate``
        return wrappers.with_cell(f, inner, callee(inner))
    return _foreign(f, module)


def _method(f: types.MethodType) -> Any:
    function, owner = f.__func__, f.__self__
    if type(function) is types.FunctionType and not leads_to_user(function) and id(function) not in STAND_INS:
        if isinstance(owner, Handle):
            return _outside(f, _partial(call_own_method, f))
        return _foreign(f, function.__globals__.get("__name__"))
    return types.MethodType(callee(function), owner)


def _builtin(f: Any, owner: Any) -> Any:
    kind, name = type(owner), f.__name__
    if kind is np.ndarray:
        return _partial(call_outside, getattr(np.ndarray, name), _partial(call_method, name), owner)
    if kind is np.ufunc:
        is_users_own = wrappers.python_function_of(owner)
        adapted = _partial(wrappers.call_frompyfunc, owner, name) if is_users_own else _partial(call_numpy, f)
        return _outside(f, adapted)
    if kind is CACHED and name == "cache_clear":
        return _partial(wrappers.clear_cache, owner)
    if type(f) is types.MethodWrapperType:
        if f.__objclass__ is type and name == "__call__":  # from a metaclass
            return _partial(_construct, owner)
        if plain := attributes.unbound(f):
            return _partial(plain, owner)
        return _partial(callee(vars(f.__objclass__)[name]), owner) if is_entered(f.__objclass__) else f
    if (stand_in := STAND_INS.get(id(vars(owner if kind is type else kind).get(name)))) is not None:
        return _partial(stand_in, owner)
    if is_entered(kind) and type(entry := lookup(kind, name)) is types.MethodDescriptorType:
        return _partial(callee(entry), owner)
    return _foreign(f, f.__module__ or kind.__module__)


def _class(kind: Any) -> Any:
    if kind is memoryview or kind is bytes:
        return _outside(kind, _partial(_lending, kind))
    if make := method(kind, "__call__"):
        return make
    if kind is np.vectorize:
        return kind
    is_own = is_users(kind.__module__) or is_followed(lookup(kind, "__init__"))
    if type(kind).__call__ is not type.__call__ or not is_own:
        return _foreign(kind, kind.__module__)
    return kind if libraries.is_compiled(kind) else entered(kind)


def _construct(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    new = kind.__new__
    instance = (callee(new) if leads_to_user(new) else new)(kind, *args, **kwargs)
    if kind in type(instance).__mro__:
        init = bound(lookup(type(instance), "__init__"), instance, type(instance))
        if (result := callee(init)(*args, **kwargs)) is not None:
            raise TypeError(f"__init__() should return None, not {type(result).__name__!r}")
    return instance


def _object(f: Any, kind: type) -> Any:
    if issubclass(kind, Wrapper):
        return _transformed(f)
    if kind is np.vectorize:
        return _outside(np.vectorize, _partial(wrappers.call_vectorized, f, callee(f.pyfunc)))
    if kind is CACHED:
        return _partial(wrappers.call_cached, f) if leads_to_user(f) else f
    if kind in _GETTERS:
        return standard.getter(f)
    if kind is types.WrapperDescriptorType and not is_entered(f.__objclass__):
        return attributes.unbound(f) or f
    if kind is staticmethod:
        return callee(f.__func__)
    if kind.__module__.startswith("numba.") and (hasattr(f, "py_func") or kind.__name__ == "DUFunc"):
        return _partial(wrappers.call_numba, f)
    return method(f, "__call__") or _foreign(f, kind.__module__)


def _transformed(f: Any) -> Any:
    """A transform of the adapted function. It is kept, since `jit` would otherwise compile again."""
    if "_of_adapted" not in vars(f):
        f._of_adapted = f._around(Adapted(f._inner))
    return _outside(f, _partial(_lending, f._of_adapted))


def _gated(f: Any, as_it_is: Function) -> Function:
    return _partial(libraries.gate, f, as_it_is)


def _only_computes(module: str | None) -> bool:
    """A recording runs paths that no trip may take, so it must not act on anything outside the program."""
    package = (module or "builtins").partition(".")[0].lstrip("_")
    return package in standard.COMPUTERS or package.startswith("namedtuple_") or is_users(module)


def _foreign(f: Any, module: str | None) -> Any:
    """Python's own functions and containers take promotable arrays as they are. A library gets real ones."""
    if (trace := session.capture and running_trace()) and trace.is_staging and not _only_computes(module):
        trace.give_up(f"it calls {getattr(f, '__name__', 'something')}, which may do more than compute")
    if type(getattr(f, "__self__", f)).__name__ == "SuperLU" or is_sparse_kind(type(f)):
        module = "scipy.sparse"  # which neither names
    elif libraries.is_extension(f):
        return _gated(f, _library(f, _partial(_lending, f)))
    if module is None or home(module) == "standard":
        if module in standard.READERS:
            return _outside(f, f)
        return _partial(with_callbacks, f) if str(module).startswith(standard.RUNNERS) else f
    if is_entered(f):
        return _gated(f, _outside(f, _partial(_lending, f)))
    if module.startswith("scipy"):
        with unwatched():
            from duals._scipy.solvers import solver_for

        if solver := solver_for(f, _library(f, _partial(_lending, f))):
            return solver
    if module.startswith("numpy") and type(f) is types.FunctionType and f in FUNCTIONS:
        return _library(f, _partial(call_numpy, f))
    if module.startswith("numba"):
        return _outside(f, _partial(wrappers.for_a_compiler, f))
    if module.startswith("duals") and getattr(f, "__name__", "") not in _OURS_THAT_CALL_BACK:
        return _outside(f, _partial(_lending, f))
    return _library(f, _partial(_lending, f))
