"""New arrays that can take our numbers."""

import itertools
from typing import Any

import numpy as np

from duals._array.dispatch import CREATORS, implements
from duals._array.foreign.objects import plain
from duals._array.functions.common import as_dtype, as_shape
from duals._array.handle import Handle, as_array, wrap
from duals._array.trees import map_leaves
from duals._array.views import borrow, is_scalar, layout_of
from duals._core.tags import is_active
from duals._core.types import Shape
from duals._core.wrapper import Function
from duals._rules.structure import blank, transpose


def _memory_order(a: Any, order: str, ndim: int) -> Shape:
    """The axes from slowest to fastest."""
    layout = layout_of(a)
    if order == "K" and ndim == a.ndim and not layout.flags.c_contiguous:
        if not layout.flags.f_contiguous:
            return tuple(sorted(range(ndim), key=lambda axis: -abs(layout.strides[axis])))
        order = "F"
    return tuple(range(ndim))[:: -1 if order == "F" or (order == "A" and layout.flags.fnc) else 1]


@implements(np.zeros_like, np.empty_like)
def zeros_like(
    a: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None, *, device: Any = None
) -> Any:
    shape = a.shape if shape is None else as_shape(shape)
    dtype = a.dtype if dtype is None else np.dtype(dtype)
    if dtype.kind not in "biufc" or (dtype.kind not in "fc" and is_active(borrow(a))):
        return np.zeros(shape, dtype)
    axes = _memory_order(a, order, len(shape))
    zeros = blank(borrow(a), ndim=a.ndim, shape=tuple(shape[axis] for axis in axes), dtype=dtype)
    if axes != tuple(range(len(axes))):
        zeros = transpose(zeros, axes=tuple(axes.index(axis) - len(axes) for axis in range(len(axes))))
    return wrap(zeros)


@implements(np.full_like)
def full_like(a: Any, fill_value: Any, *args: Any, **kwargs: Any) -> Any:
    filled = zeros_like(a, *args, **kwargs)
    filled[...] = as_dtype(fill_value, filled.dtype) if filled.dtype.kind in "biufc" else fill_value
    return filled


@implements(np.ones_like)
def ones_like(a: Any, *args: Any, **kwargs: Any) -> Any:
    return full_like(a, 1, *args, **kwargs)


def _adopted(like: Any, contents: Any, order: Any = "K") -> Any:
    """A copy of `contents` that can take the numbers of `like`."""
    contents = as_array(contents)
    if contents.dtype.kind not in "fc" and is_active(borrow(like)):
        return np.array(contents, order=order)
    if order in ("K", "A"):
        order = "F" if (layout_of(contents) if isinstance(contents, Handle) else contents).flags.fnc else "C"
    return full_like(like, contents, contents.dtype, order, shape=contents.shape)


def _of_constants(function: Function) -> Function:
    def composite(like: Any, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = map_leaves(lambda x: plain(x, f"np.{function.__name__}"), (args, kwargs), Handle)
        made = function(*args, **kwargs)
        return _adopted(like, made) if made.dtype.kind in "biufc" else made

    return composite


def _full(
    like: Any, shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, device: Any = None
) -> Any:
    return _adopted(like, np.broadcast_to(as_dtype(fill_value, dtype), shape), order)


def _array(
    like: Any,
    object: Any,
    dtype: Any = None,
    order: Any = "K",
    *,
    copy: Any = True,
    ndmin: int = 0,
    **options: Any,
) -> Any:
    a = as_dtype(object, dtype)
    is_array = isinstance(a, Handle) and not is_scalar(a)
    if copy or not is_array or (order in ("C", "F") and not layout_of(a).flags[order]):
        a = _adopted(like, a, order or "K")
    return a.reshape((1,) * (ndmin - a.ndim) + a.shape) if ndmin > a.ndim else a


def _asarray(
    like: Any, a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None, device: Any = None
) -> Any:
    return _array(like, a, dtype, order, copy=copy)


def _fromfunction(like: Any, function: Function, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return _adopted(like, function(*np.indices(shape, dtype), **kwargs))


def _fromiter(like: Any, iter: Any, dtype: Any, count: int = -1) -> Any:
    return _array(like, list(itertools.islice(iter, None if count < 0 else count)), dtype)


for _function in (np.zeros, np.ones, np.eye, np.identity, np.tri, np.arange):
    CREATORS[_function] = _of_constants(_function)
CREATORS[np.empty] = CREATORS[np.zeros]
CREATORS[np.full], CREATORS[np.array] = _full, _array
CREATORS[np.asarray] = CREATORS[np.asanyarray] = _asarray
CREATORS[np.ascontiguousarray] = lambda like, a, dtype=None: _array(like, a, dtype, "C", copy=None, ndmin=1)
CREATORS[np.asfortranarray] = lambda like, a, dtype=None: _array(like, a, dtype, "F", copy=None, ndmin=1)
CREATORS[np.fromfunction], CREATORS[np.fromiter] = _fromfunction, _fromiter
