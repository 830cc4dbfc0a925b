"""Diagonals, triangles and sliding windows."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from duals._array.dispatch import implements
from duals._array.functions.common import as_shape, hollow
from duals._array.handle import Handle, as_array
from duals._array.views import derive, reshapes_in_place
from duals._rules import windows
from duals._rules.indexing import index
from duals.errors import DualsValueError


def diagonal_view(a: Any, offset: int, axis1: int, axis2: int, writable: bool) -> Any:
    count = hollow(a.shape).diagonal(offset, axis1, axis2).shape[-1]
    if not isinstance(a, Handle):
        return a.diagonal(offset, axis1, axis2)
    matrices: Any = a
    if (axis1 % matrices.ndim, axis2 % matrices.ndim) != (matrices.ndim - 2, matrices.ndim - 1):
        matrices = np.moveaxis(matrices, (axis1, axis2), (-2, -1))
    *batch, rows, columns = matrices.shape
    row, column = max(-offset, 0), max(offset, 0)
    if not reshapes_in_place(matrices, (*batch, rows * columns)):
        return derive(matrices[..., row:, column:], windows.diagonal, writable=writable)
    start = row * columns + column
    key = (..., *[slice(None)] * len(batch), slice(start, start + count * (columns + 1), columns + 1))
    return derive(matrices.reshape(*batch, rows * columns), index, writable=writable, key=key)


@implements(np.diagonal)
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return diagonal_view(as_array(a), offset, axis1, axis2, writable=False)


@implements(np.trace)
def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: None = None
) -> Any:
    return np.sum(diagonal(a, offset, axis1, axis2), -1, dtype)


@implements(np.diag)
def diag(v: Any, k: int = 0) -> Any:
    if v.ndim not in (1, 2):
        raise DualsValueError(f"diag needs a vector or a matrix, not shape {v.shape}.")
    return diagonal(v, k) if v.ndim == 2 else diagflat(v, k)


@implements(np.diagflat)
def diagflat(v: Any, k: int = 0) -> Any:
    if not k:
        return np.where(np.eye(v.size, dtype=bool), v if v.ndim == 1 else np.ravel(v), v.dtype.type(0))
    size = v.size + abs(k)
    flat = np.zeros_like(v, shape=size * size)
    start = k if k >= 0 else -k * size
    flat[start : start + v.size * (size + 1) : size + 1] = np.ravel(v)
    return flat.reshape(size, size)


@implements(np.tril)
def tril(m: Any, k: int = 0) -> Any:
    return np.where(np.tri(*m.shape[-2:], k=k, dtype=bool), m, m.dtype.type(0))  # type: ignore[call-overload]


@implements(np.triu)
def triu(m: Any, k: int = 0) -> Any:
    return np.where(np.tri(*m.shape[-2:], k=k - 1, dtype=bool), m.dtype.type(0), m)  # type: ignore[call-overload]


@implements(sliding_window_view)
def sliding_windows(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Any:
    sliding_window_view(hollow(x.shape), window_shape, axis)  # checks the arguments
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    for at, size in zip(axes, as_shape(window_shape), strict=True):
        runs = derive(np.moveaxis(x, at, -1), windows.windows, writable=writeable, size=size)
        x = np.moveaxis(runs, -2, at)
    return x
