"""Calling NumPy on a mixture of buffers, lists and our numbers, after filling what it will write to."""

import collections
from typing import Any

import numpy as np

from duals._adapt.buffers import ATOMS, Buffer, Filled, adopt, call, fill, find, lend
from duals._array.dispatch import FUNCTIONS, OUT_AT, call_function
from duals._array.handle import Handle, as_array, unwrap
from duals._core.tags import Tracer
from duals.errors import DualsError

_WRITE_TO_FIRST = {np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask}
_TAKE_SEQUENCES = {np.block, np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack}
_TAKE_SEQUENCES |= {np.linalg.multi_dot, np.select, np.choose, np.piecewise, np.pad, np.einsum}


def _make_writable(target: Any, model: Any) -> None:
    if type(target) is Buffer and isinstance(unwrap(model), Tracer):
        fill(target, model)


def packed(x: Any) -> Any:
    """`x` as one of our arrays if it is a list or object array of our numbers, and otherwise as it is."""
    if isinstance(x, Handle) or type(x) is dict or find(x) is None:
        return x
    try:
        return as_array(list(x) if isinstance(x, collections.deque) else x)
    except DualsError:
        return x  # not an array: ragged, say


def call_numpy(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A NumPy function, ufunc or ufunc method, on any mixture of buffers, lists and our numbers."""
    model = find(args)
    if model is None and (model := find(kwargs)) is None:
        return call(function, args, kwargs)
    out = kwargs.get("out")
    targets = list(out) if type(out) is tuple else [out]
    is_ufunc = isinstance(getattr(function, "__self__", function), np.ufunc)
    writes_first = function in _WRITE_TO_FIRST or (is_ufunc and function.__name__ == "at")
    targets += args[:1] if writes_first else args[getattr(function, "nin", len(args)) :]
    if (place := OUT_AT.get(FUNCTIONS.get(function))) is not None:
        targets += args[place : place + 1]
    for target in targets:
        _make_writable(target, model)
    if (is_ufunc or function in FUNCTIONS) and function not in _TAKE_SEQUENCES:
        args = tuple(x if any(x is target for target in targets) else packed(x) for x in args)
    if function in FUNCTIONS:
        return call(lambda *args, **kwargs: call_function(function, args, kwargs), args, kwargs, views=False)
    return call(function, args, kwargs, views=False)


def call_ufunc(ufunc: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`call_numpy`, with a short cut for the commonest call."""
    if len(args) == 1 and not kwargs and ufunc.nout == 1:
        x = args[0]
        if type(x) in ATOMS or isinstance(x, Handle):
            return adopt([ufunc(x._array if type(x) is Buffer else x)])
    return call_numpy(ufunc, *args, **kwargs)


def call_method(name: str, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A method of a buffer or a plain array, which NumPy would not dispatch on its arguments."""
    if type(array) is np.ndarray and array.dtype.kind == "O" and name == "astype":
        array = packed(array)
    elif type(array) is not Filled and (model := find((args, kwargs))) is not None:
        if name in ("fill", "put") and type(array) is Buffer:
            fill(array, model)
        elif name in ("dot", "clip", "take", "searchsorted", "repeat"):
            return call_numpy(getattr(np, name), array, *args, **kwargs)
    return call(lambda x, *args, **kwargs: getattr(x, name)(*args, **kwargs), (array, *args), kwargs)


def call_own_method(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A method of one of our arrays, which may write its result to a buffer."""
    if kwargs:
        _make_writable(kwargs.get("out"), method.__self__)
    return method(*args, **kwargs)


def call_vectorized(f: Any, pyfunc: Any, /, *args: Any, **kwargs: Any) -> Any:
    if find(args) is None or kwargs or f.excluded or f.signature:
        return call(f, args, kwargs, views=False)
    arrays = [as_array(lend(x)) for x in args]
    shape = np.broadcast_shapes(*(x.shape for x in arrays))
    columns = [np.broadcast_to(x, shape).ravel() for x in arrays]
    results = list(map(pyfunc, *columns))
    # As in NumPy, the first result sets the dtype unless `otypes` does.
    dtype = f.otypes[0] if f.otypes else as_array(results[0]).dtype
    if isinstance(results[0], tuple):
        return tuple(as_array(list(part)).reshape(shape) for part in zip(*results, strict=True))
    return as_array(results).astype(dtype).reshape(shape)
