"""Evenly spaced numbers, and grids."""

import operator
from typing import Any

import numpy as np

from duals._array.dispatch import implements
from duals._array.functions.common import as_dtype, hollow
from duals._array.handle import as_array, unwrap, wrap
from duals.errors import DualsValueError


def _ends(start: Any, stop: Any) -> tuple[Any, Any]:
    """Both in the floating dtype of the result."""
    values = unwrap(start), unwrap(stop)
    dtype = np.result_type(*(getattr(value, "dtype", value) for value in values), 1.0)
    return as_dtype(wrap(values[0]), dtype), as_dtype(wrap(values[1]), dtype)


def _finished(points: Any, axis: int, dtype: Any) -> Any:
    return as_dtype(np.moveaxis(points, 0, axis) if axis else points, dtype)


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    if (num := operator.index(num)) < 0:
        raise DualsValueError(f"The number of points cannot be negative, as {num} is.")
    start, stop = _ends(start, stop)
    span, intervals = stop - start, num - 1 if endpoint else num
    counts = np.arange(num, dtype=span.dtype).reshape(-1, *(1,) * span.ndim)
    step = span / max(intervals, 1)
    points = counts * step + start
    if endpoint and num > 1:
        points = np.where(counts == intervals, stop, points)
    if dtype is not None and np.dtype(dtype).kind in "iu":
        points = np.floor(points)
    points = _finished(points, axis, dtype)
    return (points, step if intervals > 0 else np.nan) if retstep else points


@implements(np.logspace)
def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    if np.ndim(base):
        start, stop, base = np.broadcast_arrays(*map(as_array, (start, stop, base)))
    return _finished(np.power(base, linspace(start, stop, num, endpoint)), axis, dtype)


@implements(np.geomspace)
def geomspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Any:
    start, stop = _ends(start, stop)
    if np.any((start == 0) | (stop == 0)):
        raise DualsValueError("A geometric sequence cannot include zero.")
    start, stop = (as_dtype(end, np.result_type(end.dtype, dtype or float, float)) for end in (start, stop))
    phase = np.sign(start)
    points = logspace(np.log10(start / phase), np.log10(stop / phase), num, endpoint) * phase
    counts = np.arange(num).reshape(-1, *(1,) * (points.ndim - 1))
    if endpoint:
        points = np.where(counts == num - 1, stop, points)
    return _finished(np.where(counts == 0, start, points), axis, dtype)


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: Any = "xy") -> Any:
    arrays = [as_array(x) for x in xi]
    outlines = np.meshgrid(*(hollow((x.size,)) for x in arrays), copy=False, sparse=True, indexing=indexing)
    grids = [np.reshape(x, outline.shape) for x, outline in zip(arrays, outlines, strict=True)]
    if not sparse:
        grids = list(np.broadcast_arrays(*grids))
    return tuple(grid.copy() if copy else grid for grid in grids)


@implements(np.ix_)
def ix(*args: Any) -> Any:
    vectors = [np.flatnonzero(x) if x.dtype == bool else x for x in map(as_array, args)]
    return meshgrid(*vectors, copy=False, sparse=True, indexing="ij")
