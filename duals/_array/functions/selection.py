"""Choosing between values, and taking entries by position."""

from typing import Any

import numpy as np
from numpy._core.umath import clip as clip_ufunc  # type: ignore[attr-defined]  # what ndarray.clip calls
from numpy.lib.array_utils import normalize_axis_index

from duals._array.decisions import note_truth
from duals._array.dispatch import implements, on_values
from duals._array.functions.common import as_dtype, hollow, one_axis, picked, rearranged, sliced
from duals._array.handle import as_array, as_value, unwrap, wrap
from duals._array.ufuncs import implements_ufunc
from duals._core.types import Shape
from duals._rules import constant, piecewise, structure
from duals._rules.indexing import gather
from duals.errors import DualsIndexError, DualsValueError


@implements(np.where)
def where(condition: Any, *branches: Any) -> Any:
    if len(branches) != 2:
        return on_values(np.where)(condition, *branches)
    mask = as_value(condition)
    if mask.dtype != bool:
        note_truth(mask)
        mask = constant.not_equal(mask, 0)
    return wrap(structure.where(mask, *map(unwrap, branches)))


implements_ufunc(clip_ufunc)(piecewise.clip)


@implements(np.clip)
def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: None = None,
    *,
    min: Any = None,
    max: Any = None,
    dtype: Any = None,
) -> Any:
    x = as_value(a)
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if low is None or high is None:
        # An infinite bound rather than `maximum`, which would halve the slope on the other bound.
        limits = np.iinfo(x.dtype) if x.dtype.kind in "iu" else None
        low = (limits.min if limits else -np.inf) if low is None else low
        high = (limits.max if limits else np.inf) if high is None else high
    return as_dtype(wrap(piecewise.clip(x, unwrap(low), unwrap(high))), dtype)


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise DualsValueError("select needs one choice for each condition, and at least one of each.")
    result = default
    for condition, choice in zip(list(condlist)[::-1], list(choicelist)[::-1], strict=True):
        result = where(condition, choice, result)
    return result


@implements(np.piecewise)
def piecewise_function(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    x, conditions = as_array(x), as_dtype(condlist, bool)
    if not conditions.ndim or (conditions.ndim == 1 and x.ndim):
        conditions = conditions[None]
    masks = list(conditions)
    if len(funclist) == len(masks) + 1:
        masks.append(~np.any(conditions, axis=0))
    if len(funclist) != len(masks):
        raise DualsValueError(f"piecewise got {len(funclist)} functions for {len(masks)} conditions.")
    source = x if x.ndim else np.reshape(x, 1)
    result = np.zeros_like(source)
    for mask, piece in zip(masks, funclist, strict=True):
        mask = mask if x.ndim else np.reshape(mask, 1)
        if not callable(piece):
            result[mask] = piece
        elif (part := source[mask]).size:
            result[mask] = piece(part, *args, **kw)
    return result.reshape(x.shape)


@implements(np.choose)
def choose(a: Any, choices: Any, out: None = None, mode: Any = "raise") -> Any:
    options = list(choices)
    return rearranged(lambda *parts: np.choose(parts[-1], parts[:-1], mode=mode), options, a)


@implements(np.take)
def take(a: Any, indices: Any, axis: int | None = None, out: None = None, mode: Any = "raise") -> Any:
    (a, axis), positions = one_axis(as_array(a), axis), as_array(indices)
    if mode != "raise" or positions.dtype.kind not in "iu":
        positions = on_values(np.take)(np.arange(a.shape[axis]), indices, mode=mode)
    return picked(a, positions, axis)


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    x, positions = as_value(arr), as_value(indices)
    if axis is None:
        x, axis = structure.reshaped(x, (x.size,)), 0
    if positions.dtype.kind not in "iu":
        raise DualsIndexError(f"take_along_axis needs integer indices, not {positions.dtype}.")
    return wrap(gather(x, *index_along(x.shape, positions, axis), trailing=0))


def index_along(shape: Shape, positions: Any, axis: int) -> tuple[Any, ...]:
    """The index with `positions` on `axis`, and every entry of the other axes."""
    if positions.ndim != len(shape):
        raise DualsValueError(f"Indices of shape {positions.shape} need as many axes as the array, {shape}.")
    key = list(np.indices(shape, sparse=True))
    key[normalize_axis_index(axis, len(shape))] = positions
    return tuple(key)


@implements(np.compress)
def compress(condition: Any, a: Any, axis: int | None = None, out: None = None) -> Any:
    if as_array(condition).ndim != 1:
        raise DualsValueError("compress needs a condition with one axis.")
    return take(a, np.flatnonzero(as_array(condition)), axis)


@implements(np.extract)
def extract(condition: Any, arr: Any) -> Any:
    return take(arr, np.flatnonzero(as_array(condition)))


@implements(np.trim_zeros)
def trim_zeros(filt: Any, trim: Any = "fb", axis: Any = None) -> Any:
    np.trim_zeros(hollow((1,)), trim)  # checks `trim`
    for at in range(filt.ndim) if axis is None else np.atleast_1d(axis).tolist():
        used = np.flatnonzero(np.any(np.moveaxis(filt != 0, at, 0), axis=tuple(range(1, filt.ndim))))
        start = int(used[0]) if used.size and "f" in trim.lower() else 0
        stop = (int(used[-1]) + 1 if "b" in trim.lower() else None) if used.size else 0
        filt = sliced(filt, at, start, stop)
    return filt


@implements(np.nan_to_num)
def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.dtype.kind == "c":
        real, imag = (nan_to_num(part, True, nan, posinf, neginf) for part in (x.real, x.imag))
        result = real + 1j * imag
    elif x.dtype.kind == "f":
        limits = np.finfo(x.dtype)
        result = where(x == np.inf, limits.max if posinf is None else posinf, where(np.isnan(x), nan, x))
        result = as_dtype(where(x == -np.inf, limits.min if neginf is None else neginf, result), x.dtype)
    else:
        result = x.copy()
    if copy or not x.ndim:
        return result
    x[...] = result
    return x
