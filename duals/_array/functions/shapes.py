"""Functions that change shape, axis order or dtype. Most give views."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from duals._array.dispatch import implements
from duals._array.foreign.objects import object_array
from duals._array.functions.common import as_shape, hollow
from duals._array.handle import as_array, unwrap, wrap
from duals._array.indexing import fresh, in_dtype
from duals._array.views import derive, is_scalar, layout_of, reshapes_in_place
from duals._core.wrapper import Function
from duals._rules import structure
from duals.errors import DualsValueError


def _fortran(a: Any, order: str) -> bool:
    return order == "F" or (order == "A" and layout_of(a).flags.fnc)


@implements(np.reshape)
def reshape(a: Any, shape: Any, order: str = "C", *, copy: bool | None = None) -> Any:
    shape = as_shape(shape)
    if min(shape, default=0) < 0 or math.prod(shape) != a.size:
        shape = hollow(a.shape).reshape(shape).shape  # fills in -1, or raises
    if _fortran(a, order):
        return reshape(a.T, shape[::-1], copy=copy).T
    if copy or not reshapes_in_place(a, shape):
        if copy is False:
            raise DualsValueError("This reshape needs a copy.")
        a = fresh(a, "C")
    return derive(a, structure.reshape, ndim=a.ndim, shape=shape)


@implements(np.ravel)
def ravel(a: Any, order: str = "C") -> Any:
    if order == "K":
        # NumPy's iterator takes this order too, and lays out what it allocates to match.
        steps = np.nditer([layout_of(a), None], ["zerosize_ok"], op_dtypes=[None, bool]).operands[1].strides
        a = transpose(a, sorted(range(a.ndim), key=lambda axis: -steps[axis]))
    elif _fortran(a, order):
        a = a.T
    return reshape(a, a.size, copy=not layout_of(a).flags.c_contiguous or None)


@implements(np.transpose)
def transpose(a: Any, axes: Any = None) -> Any:
    axes = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    if len(axes) != a.ndim:
        raise DualsValueError(f"The axes {axes} do not match an array of shape {a.shape}.")
    return derive(a, structure.transpose, axes=tuple(axis - len(axes) for axis in axes))


@implements(np.swapaxes)
def swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    order = list(range(a.ndim))
    first, second = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    order[first], order[second] = second, first
    return transpose(a, order)


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Any) -> Any:
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    # NumPy works out the order, on an array whose every axis is as long as its own number.
    return transpose(a, np.moveaxis(np.empty(range(a.ndim)), source, destination).shape)


@implements(np.rollaxis)
def rollaxis(a: Any, axis: int, start: int = 0) -> Any:
    return transpose(a, np.rollaxis(np.empty(range(a.ndim)), axis, start).shape)


def _at_least(function: Function) -> Function:
    def composite(*arys: Any) -> Any:
        arrays = [as_array(a) for a in arys]
        shapes = [function(hollow(a.shape)).shape for a in arrays]
        results = [a if a.shape == new else a.reshape(new) for a, new in zip(arrays, shapes, strict=True)]
        return results[0] if len(results) == 1 else tuple(results)

    return composite


for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    implements(_function)(_at_least(_function))


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Any:
    return reshape(a, np.expand_dims(hollow(a.shape), axis).shape)


@implements(np.squeeze)
def squeeze(a: Any, axis: Any = None) -> Any:
    return reshape(a, hollow(a.shape).squeeze(axis).shape)


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Any:
    shape = np.broadcast_to(hollow(array.shape), as_shape(shape)).shape
    padded = reshape(array, (1,) * (len(shape) - array.ndim) + array.shape)
    return derive(padded, structure.broadcast, writable=False, shape=shape)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> Any:
    arrays = [a if a.ndim or isinstance(a, np.ndarray) else np.copy(a) for a in map(as_array, args)]
    shape = np.broadcast_shapes(*(a.shape for a in arrays))
    return tuple(a if a.shape == shape else np.broadcast_to(a, shape) for a in arrays)


@implements(np.copy)
def copy(a: Any, order: str = "K", subok: bool = False) -> Any:
    return fresh(a, order)


@implements(np.astype)
def astype(x: Any, dtype: Any, *, copy: bool = True, device: Any = None) -> Any:
    dtype = np.dtype(dtype)
    if dtype == x.dtype:
        return x.copy("K") if copy else x
    return object_array(unwrap(x)) if dtype.kind == "O" else wrap(in_dtype(unwrap(x), dtype))


@implements(np.real)
def real(val: Any) -> Any:
    if val.dtype.kind != "c":
        return val
    return derive(val, structure.real)


@implements(np.imag)
def imag(val: Any) -> Any:
    if val.dtype.kind != "c":
        return val.dtype.type(0) if is_scalar(val) else np.zeros(val.shape, val.dtype)
    return derive(val, structure.imag)
