"""Joining and splitting arrays."""

import itertools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from duals._array.dispatch import implements
from duals._array.functions.common import as_dtype, rearranged, sliced
from duals._array.handle import Handle, as_array, as_value, wrap
from duals._core.types import Value
from duals._core.wrapper import Function
from duals._rules import structure
from duals.errors import DualsTypeError, DualsValueError


def _parts(arrays: Any, dtype: Any, casting: Any) -> list[Value]:
    parts = [as_value(array) for array in arrays]
    if not parts:
        raise DualsValueError("There are no arrays to join.")
    if dtype is None:
        return parts
    for part in parts:
        if not np.can_cast(part.dtype, dtype, casting):
            raise DualsTypeError(f"Cannot cast {part.dtype} to {np.dtype(dtype)} with casting={casting!r}.")
    return [as_value(as_dtype(wrap(part), dtype)) for part in parts]


def _is_one(arrays: Any, dtype: Any = None) -> bool:
    """Whether the parts are the rows of one array, which then need not be taken one by one."""
    return (
        isinstance(arrays, Handle)
        and dtype is None
        and as_value(arrays).size > 0
        and as_value(arrays).ndim > 0
    )


def _rows(arrays: Any, ndim: int) -> Any:
    """Each with unit axes in front, up to `ndim`."""
    if _is_one(arrays):
        return arrays[(slice(None), *(None,) * (ndim + 1 - arrays.ndim))]
    return [_padded(array, ndim) for array in arrays]


@implements(np.concatenate)
def concatenate(
    arrays: Any, axis: int | None = 0, out: None = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    if _is_one(arrays, dtype) and axis is not None:
        axis = normalize_axis_index(axis, arrays.ndim - 1)
        rows = np.moveaxis(arrays, 0, axis)
        return rows.reshape(*rows.shape[:axis], -1, *rows.shape[axis + 2 :]).copy()
    parts = _parts(arrays, dtype, casting)
    if axis is None:
        parts, axis = [structure.reshaped(part, (part.size,)) for part in parts], 0
    ndim = parts[0].ndim
    return wrap(structure.concatenate(*parts, axis=normalize_axis_index(axis, ndim) - ndim))


@implements(np.stack)
def stack(
    arrays: Any, axis: int = 0, out: None = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    if _is_one(arrays, dtype):
        return np.moveaxis(arrays, 0, axis).copy()
    parts = _parts(arrays, dtype, casting)
    ndim = parts[0].ndim + 1
    return wrap(structure.stack(*parts, axis=normalize_axis_index(axis, ndim) - ndim))


def _padded(array: Any, ndim: int) -> Any:
    """`array` with unit axes in front, up to `ndim`."""
    x = as_value(array)
    return wrap(structure.reshaped(x, (1,) * (ndim - x.ndim) + x.shape))


@implements(np.hstack)
def hstack(tup: Any, **options: Any) -> Any:
    parts = _rows(tup, 1)
    return concatenate(parts, int(parts[0].ndim > 1), **options)


@implements(np.vstack)
def vstack(tup: Any, **options: Any) -> Any:
    return concatenate(_rows(tup, 2), 0, **options)


@implements(np.dstack)
def dstack(tup: Any) -> Any:
    return concatenate([np.atleast_3d(as_array(array)) for array in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Any) -> Any:
    if _is_one(tup) and tup.ndim == 2:
        return stack(tup, 1)
    parts = [as_value(array) for array in tup]
    return concatenate([wrap(x if x.ndim > 1 else structure.reshaped(x, (x.size, 1))) for x in parts], 1)


@implements(np.block)
def block(arrays: Any) -> Any:
    def depths(item: Any, depth: int) -> list[tuple[int, int]]:
        if type(item) is tuple:
            raise DualsTypeError("block takes nested lists, not tuples.")
        if type(item) is not list:
            return [(depth, as_array(item).ndim)]
        return [pair for part in item for pair in depths(part, depth + 1)]

    levels, ranks = zip(*depths(arrays, 0), strict=True)
    if len(set(levels)) > 1:
        raise DualsValueError("The lists given to block are nested to different depths.")

    def joined(item: Any, axis: int) -> Any:
        if not axis:
            return _padded(item, max(*levels, *ranks))
        return concatenate([joined(part, axis + 1) for part in item], axis)

    return joined(arrays, -levels[0])


@implements(np.append)
def append(arr: Any, values: Any, axis: int | None = None) -> Any:
    return concatenate([arr, values], axis)


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    arr = as_array(arr)
    sources = [arr, as_dtype(values, arr.dtype)]
    return rearranged(lambda arr, values, obj: np.insert(arr, obj, values, axis), sources, obj)


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: int | None = None) -> Any:
    return rearranged(np.delete, [arr], obj, axis)


def _splitter(function: Function) -> Function:
    def composite(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
        ary = as_array(ary)
        if np.ndim(indices_or_sections):
            ends = [0, *indices_or_sections, None]
        else:
            pieces = function(np.empty((ary.shape[axis], 0)), int(indices_or_sections))
            ends = list(itertools.accumulate(map(len, pieces), initial=0))
        return [sliced(ary, axis, start, stop) for start, stop in itertools.pairwise(ends)]

    return composite


implements(np.array_split)(_splitter(np.array_split))
split = implements(np.split)(_splitter(np.split))
implements(np.hsplit)(lambda ary, indices_or_sections: split(ary, indices_or_sections, int(np.ndim(ary) > 1)))
implements(np.vsplit)(lambda ary, indices_or_sections: split(ary, indices_or_sections, 0))
implements(np.dsplit)(lambda ary, indices_or_sections: split(ary, indices_or_sections, 2))


@implements(np.unstack)
def unstack(x: Any, *, axis: int = 0) -> Any:
    return tuple(np.moveaxis(x, axis, 0))
