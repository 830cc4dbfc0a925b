"""Calling NumPy on a mixture of buffers, lists and our numbers, after filling what it will write to."""

import collections
import itertools
import types
from typing import Any

import numpy as np

from duals._adapt.arrays.promotable import (
    PromotableArray,
    PromotedArray,
    adopt,
    call,
    fill,
    find_model,
    real_arrays,
)
from duals._adapt.substitutes.faithful import values
from duals._array.dispatch import FUNCTIONS, OUT_AT, call_function
from duals._array.functions.common import as_dtype
from duals._array.handle import Handle, as_array, unwrap
from duals._array.python_numbers import as_number
from duals._array.trees.containers import ATOMS
from duals._core.tags import Tracer
from duals._core.types import Value
from duals.errors import DerivativeLostError, DualsError

_WRITE_TO_FIRST = {"copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask", "at"}
_WRITE_TO_SELF = {"fill", "put", "__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__"}
DISPATCHER = type(np.concatenate)
_TAKE_SEQUENCES = {np.block, np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack}
_TAKE_SEQUENCES |= {np.linalg.multi_dot, np.select, np.choose, np.piecewise, np.pad, np.einsum}


def _make_writable(target: Any, model: Any) -> None:
    if type(target) is PromotableArray and isinstance(unwrap(model), Tracer):
        fill(target, model)


def packed(x: Any) -> Any:
    """`x` as one of our arrays if it is a list or object array of our numbers, and otherwise as it is."""
    if isinstance(x, Handle) or find_model(x) is None:
        return x
    try:
        return as_array(list(x) if isinstance(x, collections.deque) else x)
    except DualsError:
        return x  # not an array: ragged, say


def written(f: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """The arguments that NumPy's `f` writes to."""
    out = kwargs.get("out")
    targets = list(out) if type(out) is tuple else [out]
    if type(f) is np.ufunc:
        return [*targets, *args[f.nin :]]
    name = getattr(f, "__name__", None)
    if type(f) is types.MethodDescriptorType or type(f) is types.WrapperDescriptorType:
        return [*targets, *args[: name in _WRITE_TO_SELF]]
    if name in _WRITE_TO_FIRST and (name == "at" or getattr(np, name) is f):
        return [*targets, *args[:1]]
    place = OUT_AT.get(FUNCTIONS.get(f)) if type(f) in (DISPATCHER, types.FunctionType) else None
    return targets if place is None else [*targets, *args[place : place + 1]]


def call_numpy(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A NumPy function, ufunc or ufunc method, on any mixture of buffers, lists and our numbers."""
    if (model := find_model((*args, *kwargs.values()))) is None:
        return call(function, args, kwargs)
    targets = written(function, args, kwargs)
    is_ufunc = isinstance(getattr(function, "__self__", function), np.ufunc)
    for target in targets:
        _make_writable(target, model)
    if (is_ufunc or function in FUNCTIONS) and function not in _TAKE_SEQUENCES:
        args = tuple(x if any(x is target for target in targets) else packed(x) for x in args)
    elif function is np.pad or function is np.piecewise:
        args = (*map(packed, args[:1]), *args[1:])
    if function in FUNCTIONS:
        return call(lambda *args, **kwargs: call_function(function, args, kwargs), args, kwargs, views=False)
    return call(function, args, kwargs, views=False)


def call_ufunc(ufunc: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`call_numpy`, with a short cut for the commonest call."""
    if len(args) == 1 and not kwargs and ufunc.nout == 1:
        x = args[0]
        if type(x) in ATOMS or isinstance(x, Handle):
            return adopt([ufunc(x._array if type(x) is PromotableArray else x)])
    return call_numpy(ufunc, *args, **kwargs)


def call_method(name: str, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A method of a buffer or a plain array, which NumPy would not dispatch on its arguments."""
    if type(array) is np.ndarray and array.dtype.kind == "O" and name == "astype":
        array = packed(array)
    elif type(array) is not PromotedArray and (model := find_model((*args, *kwargs.values()))) is not None:
        if name in ("fill", "put") and type(array) is PromotableArray:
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
    """NumPy runs the loop, on the positions of our entries and the plain values of the results."""
    if not callable(f.pyfunc):  # as a decorator that has had only its options
        return f(*args, **kwargs)
    given = {
        at: x if at in f.excluded else packed(real_arrays(x)) for at, x in (*enumerate(args), *kwargs.items())
    }
    ours = {
        at: np.ravel(x) for at, x in given.items() if at not in f.excluded and issubclass(type(x), Handle)
    }
    for at, x in given.items():
        if at in ours:
            given[at] = np.arange(x.size).reshape(x.shape)
        elif at not in f.excluded and getattr(x, "ndim", 0) > 1:
            given[at] = np.asanyarray(x, order="C")  # the order of the loop
    results: list[Any] = []
    found: list[Value] = []

    def entry(at: Any, x: Any) -> Any:
        if at not in ours:
            return x
        return as_number(ours[at][x]) if type(x) is int else ours[at][x]

    def step(*args: Any, **kwargs: Any) -> Any:
        keywords = {name: entry(name, x) for name, x in kwargs.items()}
        results.append(pyfunc(*itertools.starmap(entry, enumerate(args)), **keywords))
        return real_arrays(results[-1]) if find_model(results[-1]) is None else values(results[-1], found)

    loop = np.vectorize(step, f.otypes, excluded=f.excluded, cache=f.cache, signature=f.signature)
    box = [loop(*map(given.get, range(len(args))), **{name: given[name] for name in kwargs})]
    if not found:
        return call(box.pop, (), {})
    is_many = type(box[0]) is tuple
    models = box[0] if is_many else box
    if not f.signature:
        del results[: -models[0].size]  # the call that found the dtype
    columns = zip(*results, strict=True) if is_many else [results]
    outputs = tuple(map(_gathered, columns, models))
    return outputs if is_many else outputs[0]


def _gathered(results: Any, model: Any) -> Any:
    if model.dtype.kind == "O" and len(results) == model.size:
        return np.fromiter(results, object).reshape(model.shape)
    if type(model) is not np.ndarray or model.dtype.kind not in "biufc":
        raise DerivativeLostError("np.vectorize can hold a derivative only in a plain array of numbers.")
    return np.reshape(as_dtype(list(results), model.dtype), model.shape).copy()
