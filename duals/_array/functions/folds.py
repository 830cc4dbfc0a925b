"""The methods of ufuncs, and functions that call a function along an axis."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from duals._array.dispatch import implements, on_values, store
from duals._array.functions import nans, reductions
from duals._array.functions.common import as_dtype, as_rows, reduced_axes, sliced
from duals._array.functions.writing import write
from duals._array.handle import as_array, as_value
from duals._array.ufuncs import UFUNCS
from duals._core.operations import Constant
from duals._core.wrapper import Function
from duals._rules.structure import kept_shape
from duals.errors import DualsIndexError, DualsValueError

_REDUCTIONS: dict[Any, Any] = {
    np.add: reductions.total,
    np.multiply: reductions.prod,
    np.maximum: reductions.amax,
    np.minimum: reductions.amin,
    np.fmax: nans.nanmax,
    np.fmin: nans.nanmin,
}
_SCANS: dict[Any, Any] = {np.add: reductions.cumsum, np.multiply: reductions.cumprod}
# The grouping of their operands changes neither value nor slope, ties aside.
_ASSOCIATIVE = (np.maximum, np.minimum, np.fmax, np.fmin, np.logaddexp, np.logaddexp2, np.hypot)


def _method(method: Any) -> Callable[[Any], Any]:
    """Register a ufunc's method, with ``out=`` and the piecewise constant ufuncs dealt with."""

    def register(composite: Function) -> Any:
        def call(ufunc: Any, *inputs: Any, out: Any = None, **options: Any) -> Any:
            if isinstance(UFUNCS.get(ufunc), Constant):
                result = on_values(getattr(ufunc, method.__name__))(*inputs, **options)
            else:
                result = composite(ufunc, *inputs, **options)
            return result if out is None else store(out[0], as_value(result))

        return implements(method)(call)

    return register


def _in_pairs(ufunc: Any, rows: Any) -> Any:
    while len(rows) > 1:
        paired = len(rows) // 2 * 2
        rows = np.concatenate([ufunc(rows[:paired:2], rows[1::2]), rows[paired:]])
    return rows[0]


@_method(np.ufunc.reduce)
def reduce(
    ufunc: Any, array: Any, axis: Any = 0, dtype: Any = None, keepdims: bool = False, **options: Any
) -> Any:
    a = as_dtype(array, dtype)
    if ufunc in _REDUCTIONS:
        return as_dtype(_REDUCTIONS[ufunc](a, axis, keepdims=keepdims, **options), dtype)
    axes = reduced_axes(axis, a.ndim)
    if len(axes) > 1 and ufunc not in _ASSOCIATIVE:
        raise DualsValueError(f"{ufunc.__name__}.reduce depends on the order, so it takes only one axis.")
    rows = np.moveaxis(as_rows(a, axes), -1, 0)
    initial, where = options.get("initial"), options.get("where", True)
    if initial is None and (where is not True or not len(rows) or ufunc is np.hypot):
        initial = ufunc.identity
        if initial is None:
            raise DualsValueError(f"{ufunc.__name__} has no identity, so this reduction needs initial=.")
    if initial is not None:
        rows = np.concatenate([np.broadcast_to(as_dtype(initial, a.dtype), (1, *rows.shape[1:])), rows])
    if where is not True:
        result, used = rows[0], as_rows(np.broadcast_to(as_array(where), a.shape), axes)
        for at, row in enumerate(rows[1:]):
            result = np.where(used[..., at], ufunc(result, row), result)
    else:
        result = _in_pairs(ufunc, rows) if ufunc in _ASSOCIATIVE else functools.reduce(ufunc, rows)
    return (result.reshape(kept_shape(a.shape, axes)) if keepdims else result).copy()


@_method(np.ufunc.accumulate)
def accumulate(ufunc: Any, array: Any, axis: int = 0, dtype: Any = None) -> Any:
    if ufunc in _SCANS:
        return _SCANS[ufunc](array, axis, dtype)
    rows = np.moveaxis(as_dtype(array, dtype), axis, 0)
    if ufunc in _ASSOCIATIVE:
        rows = _scan_in_pairs(ufunc, rows)
    elif len(rows):
        rows = np.stack(list(itertools.accumulate(rows, ufunc)))
    return np.moveaxis(rows, 0, axis).copy()


def _scan_in_pairs(ufunc: Any, rows: Any) -> Any:
    """No entry meets itself, so a running maximum has only the ties that the data has."""
    if len(rows) < 2:
        return rows
    result = rows.copy()
    result[1::2] = odd = _scan_in_pairs(ufunc, ufunc(rows[:-1:2], rows[1::2]))
    result[2::2] = ufunc(odd[: (len(rows) - 1) // 2], rows[2::2])
    return result


@_method(np.ufunc.reduceat)
def reduceat(ufunc: Any, array: Any, indices: Any, axis: int = 0, dtype: Any = None) -> Any:
    a, starts = as_dtype(array, dtype), [int(at) for at in indices]
    size = a.shape[normalize_axis_index(axis, a.ndim)]
    if not all(0 <= start < size for start in starts):
        raise DualsIndexError(f"The indices of reduceat must lie in an axis of length {size}.")
    parts = [
        sliced(a, axis, start, max(stop, start + 1)) for start, stop in itertools.pairwise([*starts, size])
    ]
    if not parts:
        return sliced(a, axis, 0, 0).copy()
    return np.stack([ufunc.reduce(part, axis) for part in parts], axis)


@implements(np.ufunc.outer)
def outer(ufunc: Any, a: Any, b: Any, **options: Any) -> Any:
    a, b = as_array(a), as_array(b)
    return ufunc(a.reshape(a.shape + (1,) * b.ndim), b, **options)


@implements(np.ufunc.at)
def at(ufunc: Any, a: Any, indices: Any, *operands: Any) -> None:
    if ufunc in (np.add, np.subtract):
        return write(a, indices, operands[0] if ufunc is np.add else -as_array(operands[0]), add=True)
    positions = np.arange(a.size).reshape(a.shape)[indices]
    others = [np.ravel(np.broadcast_to(as_array(operand), positions.shape)) for operand in operands]
    positions = np.ravel(positions)
    waiting = np.arange(positions.size)
    while waiting.size:  # each round visits every position that is still named, once
        firsts = np.unique(positions[waiting], return_index=True)[1]
        key = np.unravel_index(positions[waiting[firsts]], a.shape)
        write(a, key, ufunc(as_array(a[key]), *(other[waiting[firsts]] for other in others)))
        waiting = np.delete(waiting, firsts)


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Function, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    axis, rows = normalize_axis_index(axis, arr.ndim), np.moveaxis(arr, axis, -1)
    results = np.stack([as_array(func1d(rows[at], *args, **kwargs)) for at in np.ndindex(rows.shape[:-1])])
    results = results.reshape(rows.shape[:-1] + results.shape[1:])
    made = range(results.ndim - arr.ndim + 1)
    return np.moveaxis(results, [arr.ndim - 1 + at for at in made], [axis + at for at in made])


@implements(np.apply_over_axes)
def apply_over_axes(func: Function, a: Any, axes: Any) -> Any:
    for axis in np.atleast_1d(axes).tolist():
        result = func(a, axis % a.ndim)
        a = result if result.ndim == a.ndim else np.expand_dims(result, axis)
    return a
