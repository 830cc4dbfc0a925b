"""Calling code that we do not follow. It gets adapted callbacks, and never the memory of a work array."""

import functools
import types
from typing import Any

import numpy as np

from duals._adapt.arrays.lists import for_numpy, real_lists
from duals._adapt.arrays.numpy_calls import DISPATCHER, written
from duals._adapt.arrays.promotable import writing
from duals._adapt.arrays.work import SHADOWS, claimed, guard, resolved
from duals._adapt.runtime import calls
from duals._adapt.runtime.protocols import leads_to_user, lookup
from duals._adapt.substitutes.table import SUBSTITUTES
from duals._array.foreign.homes import home, is_users
from duals._core.session import session
from duals._core.wrapper import Function

# With one of these, or a library's class as its base, an object is more than something to call.
_DATA = {"__array__", "__array_ufunc__", "__array_function__", "__getitem__", "__iter__", "__float__"}
_DATA |= {"__add__", "__mul__", "__matmul__", "__lt__"}


def is_callback(x: Any) -> bool:
    """Whether adapting `x` could change what a library gets from calling it."""
    kind = type(x)
    if kind is types.MethodType:
        return is_callback(x.__func__)
    if kind is functools.partial:
        return is_callback(x.func)
    if kind is types.BuiltinFunctionType:
        return id(x) in SUBSTITUTES
    if issubclass(kind, type) or kind is calls.HandedOut or not callable(x):
        return False
    if is_users(kind.__module__):
        is_more = any(
            home(base.__module__) == "library" or _DATA & vars(base).keys() for base in kind.__mro__[:-1]
        )
        return not is_more and leads_to_user(lookup(kind, "__call__"))
    return leads_to_user(x) or kind is np.vectorize or kind.__module__.startswith("numba.")


def _as_callback(x: Any) -> Any:
    if type(x) is list and x and any(map(callable, x[:8])):  # as for np.piecewise
        new = [calls.HandedOut(item) if is_callback(item) else item for item in x]
        return new if any(type(item) is calls.HandedOut for item in new) else x
    return calls.HandedOut(x) if callable(x) and is_callback(x) else x


def with_callbacks(f: Function, /, *args: Any, **kwargs: Any) -> Any:
    if any(map(callable, args)) or list in map(type, args):
        args = tuple(map(_as_callback, args))
    for name, x in kwargs.items():
        kwargs[name] = _as_callback(x)
    return calls.itself(f(*args, **kwargs))


def call_outside(original: Any, f: Function, /, *args: Any, **kwargs: Any) -> Any:
    """`f` stands for `original`, which may be given, or write to, a work array."""
    if session.capture and session.capture.has_lists:
        is_known = type(original) is np.ufunc or id(original) in SUBSTITUTES or type(original) is DISPATCHER
        only_reads = not any(isinstance(x, list) for x in written(original, args, kwargs))
        args, kwargs = (for_numpy if is_known and only_reads and original is not np.block else real_lists)(
            (args, kwargs)
        )
    if not SHADOWS and not kwargs and (len(args) < 2 or np.ndarray not in map(type, args)):
        return f(*args)
    given = (args, kwargs)
    if SHADOWS:
        args, kwargs = resolved(given)
    targets = written(original, *given)
    for target in targets:
        if type(target) is np.ndarray:
            owner = getattr(original, "__self__", None)
            if claimed(target, [owner, *args, *kwargs.values()]) is target and not target.flags.writeable:
                return f(*given[0], **given[1])  # for NumPy to refuse
            args, kwargs = resolved(given)
    name = getattr(original, "__qualname__", None) or f"a {type(original).__name__}"
    guard(name, original, args, kwargs)
    count = len(SHADOWS)
    if any(type(target) is np.ndarray for target in targets) and SHADOWS:
        with writing:
            result = f(*args, **kwargs)
    else:
        result = f(*args, **kwargs)
    if len(SHADOWS) > count:  # a callback has made one
        guard(name, original, args, kwargs)
    return _real(result, given, (args, kwargs)) if SHADOWS else result


def _real(result: Any, given: Any, swapped: Any) -> Any:
    """``np.asarray(work)`` and ``np.sin(x, out=work)`` give `work` itself."""
    for old, new in zip((*given[0], *given[1].values()), (*swapped[0], *swapped[1].values()), strict=True):
        if result is new:
            return old
    return result
