"""Calling NumPy on a mixture of arrays, lists and our numbers, after promoting what it will write to."""

import collections
import functools
import types
from typing import Any

import numpy as np

from duals._adapt.arrays import promotable
from duals._adapt.arrays.subclasses import callee, can_be_imitated, lifted, viewed
from duals._array.dispatch import FUNCTIONS, OUT_AT, call_function, leaves_to_a_method
from duals._array.foreign.wrappers import has_functions, is_wrapper
from duals._array.handle import Handle, as_array, unwrap
from duals._array.trees import map_leaves
from duals._array.trees.containers import ATOMS
from duals._core.tags import Tracer
from duals.errors import DualsError

_WRITE_TO_FIRST = {"copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask", "at"}
_WRITE_TO_SELF = {"fill", "put", "__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__"}
DISPATCHER = type(np.concatenate)
_TAKE_SEQUENCES = {np.block, np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack}
_TAKE_SEQUENCES |= {np.linalg.multi_dot, np.select, np.choose, np.piecewise, np.pad, np.einsum}


def _make_writable(target: Any, model: Any) -> None:
    if type(target) is promotable.PromotableArray and isinstance(unwrap(model), Tracer):
        promotable.promote(target, model)


def packed(x: Any) -> Any:
    """`x` as one of our arrays if it is a list or object array of our numbers, and otherwise as it is."""
    if isinstance(x, Handle) or promotable.find_model(x) is None:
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
    """A NumPy function, ufunc or ufunc method, on any mixture of arrays, lists and our numbers."""
    if (model := promotable.find_model((args, kwargs) if kwargs else args)) is None:
        return promotable.call(function, args, kwargs, views=True)
    targets = written(function, args, kwargs)
    is_ufunc = isinstance(getattr(function, "__self__", function), np.ufunc)
    for target in targets:
        _make_writable(target, model)
    if any(map(can_be_imitated, kinds := _kinds(args))):
        kinds = _kinds(args := map_leaves(functools.partial(lifted, model), args, np.ndarray, ()))
    if any(map(is_wrapper if is_ufunc else has_functions, kinds)):
        return _by_a_wrapper(function, args, kwargs)
    if leaves_to_a_method(function, args):
        return callee(function.__wrapped__, enters=True)(*args, **kwargs)
    if (is_ufunc or function in FUNCTIONS) and function not in _TAKE_SEQUENCES:
        args = tuple(x if any(x is target for target in targets) else packed(x) for x in args)
    elif function is np.pad or function is np.piecewise:
        args = (*map(packed, args[:1]), *args[1:])
    if function in FUNCTIONS:
        function = functools.partial(_composite, function)
    return promotable.call(function, args, kwargs)


def _by_a_wrapper(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """NumPy would call xarray's hook from C, and unadapted, that makes an array of objects of a scalar."""
    first = next((x for x in args if is_wrapper(type(x)) and not has_functions(type(x))), None)
    if first is not None and type(function) is np.ufunc and len(args) == function.nin and not kwargs:
        result = callee(first.__array_ufunc__)(function, "__call__", *args)
        if result is not NotImplemented:
            return result
    return promotable.call(function, args, kwargs)


def _kinds(args: tuple[Any, ...]) -> set[type]:
    """The classes on which NumPy may dispatch."""
    return {type(item) for x in args for item in (x if type(x) in (list, tuple) else (x,))}


def _composite(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return call_function(function, args, kwargs)


def call_ufunc(ufunc: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`call_numpy`, with a short cut for the commonest call."""
    if len(args) == 1 and not kwargs and ufunc.nout == 1:
        x = args[0]
        if type(x) in ATOMS or isinstance(x, Handle):
            return promotable.adopt([ufunc(x._array if type(x) is promotable.PromotableArray else x)])
    return call_numpy(ufunc, *args, **kwargs)


def call_method(name: str, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A method of a promotable or a plain array, which NumPy would not dispatch on its arguments."""
    kind = type(array)
    if kind is np.ndarray and array.dtype.kind == "O" and name == "astype":
        array = packed(array)
    elif name in ("fill", "put", "dot", "clip", "take", "searchsorted", "repeat"):
        model = None if kind is promotable.PromotedArray else promotable.find_model((args, kwargs))
        if model is not None and name not in _WRITE_TO_SELF:
            return call_numpy(getattr(np, name), array, *args, **kwargs)
        if model is not None:
            promotable.promote(array, model)
    return promotable.call(lambda x, *a, **k: getattr(x, name)(*a, **k), (array, *args), kwargs, views=True)


def call_own_method(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A method of one of our arrays, which may write its result to a promotable array."""
    if method.__name__ == "view" and can_be_imitated(kind := (None, *args, *kwargs.values())[-1]):
        return viewed(method(), kind)
    if kwargs:
        _make_writable(kwargs.get("out"), method.__self__)
    return method(*args, **kwargs)
