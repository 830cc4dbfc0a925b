"""Flipping, rolling, repeating and padding."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from duals._array.dispatch import implements, on_values
from duals._array.functions.common import as_dtype, as_shape, named_axes, one_axis, picked, rearranged, sliced
from duals._array.handle import as_array
from duals.errors import DerivativeLostError, DualsValueError


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    axes = named_axes(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if at in axes else None) for at in range(m.ndim))]


implements(np.flipud)(lambda m: flip(m, 0))
implements(np.fliplr)(lambda m: flip(m, 1))


@implements(np.rot90)
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    first, second = normalize_axis_tuple(axes, m.ndim)
    m = flip(m, [(), second, (first, second), first][k % 4])
    return np.swapaxes(m, first, second) if k % 2 else m


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return roll(a if a.ndim == 1 else np.ravel(a), shift, 0).reshape(a.shape)
    moves = [(shift, axis)] if type(shift) is type(axis) is int else list(np.broadcast(shift, axis))
    for places, at in moves:
        cut = -int(places) % (a.shape[normalize_axis_index(at, a.ndim)] or 1)
        a = np.concatenate([sliced(a, at, cut, None), sliced(a, at, None, cut)], at)
    return a if moves else a.copy()


@implements(np.tile)
def tile(A: Any, reps: Any) -> Any:
    a, counts = as_array(A), as_shape(reps)
    ndim = max(a.ndim, len(counts))
    pairs = list(zip(*((1,) * (ndim - len(sizes)) + sizes for sizes in (counts, a.shape)), strict=True))
    spaced = a.reshape([length for _, size in pairs for length in (1, size)])
    copies = np.broadcast_to(spaced, [length for pair in pairs for length in pair])
    return copies.copy().reshape([count * size for count, size in pairs])


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    a, axis = one_axis(a, axis)
    before, size, after = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :]
    if type(repeats) is not int:
        return picked(a, on_values(np.repeat)(np.arange(size), repeats), axis)
    copies = np.broadcast_to(np.expand_dims(a, axis + 1), (*before, size, repeats, *after))
    return copies.copy().reshape(*before, size * repeats, *after)


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Any:
    return rearranged(np.resize, [a], new_shape) if a.size else np.zeros_like(a, shape=new_shape)


_STATISTICS = {"maximum": np.max, "minimum": np.min, "mean": np.mean, "median": np.median}
_PAD_KEYWORDS = {
    "constant": "constant_values",
    "linear_ramp": "end_values",
    **dict.fromkeys(("reflect", "symmetric"), "reflect_type"),
    **dict.fromkeys(_STATISTICS, "stat_length"),
    **dict.fromkeys(("edge", "wrap", "empty")),
}


def _per_side(given: Any, ndim: int) -> Any:
    """A value for each end of each axis."""
    return np.broadcast_to(as_array(given), (ndim, 2))


def _margin(a: Any, axis: int, width: int, side: int, mode: str, setting: Any) -> Any:
    """The entries to put before (`side` 0) or after (`side` 1) an axis."""
    shape = (*a.shape[:axis], width, *a.shape[axis + 1 :])
    if mode in ("constant", "empty"):
        return np.broadcast_to(as_dtype(0 if setting is None else setting, a.dtype), shape)
    inward = flip(a, axis) if side else a
    if mode == "linear_ramp":
        edge = np.take(inward, 0, axis)
        ramp = np.linspace(0 if setting is None else setting, edge, width, False, dtype=a.dtype, axis=axis)
        return np.flip(ramp, axis) if side else ramp
    if mode == "edge":
        return np.broadcast_to(sliced(inward, axis, 0, 1), shape)
    sample = sliced(inward, axis, 0, None if setting is None else int(setting))
    statistic: Any = _STATISTICS[mode]
    return np.broadcast_to(as_dtype(statistic(sample, axis, keepdims=True), a.dtype), shape)


def _continued(a: Any, axis: int, widths: Any, mode: Any, odd: bool) -> Any:
    """`a` with one axis continued by its own entries."""
    size, before = a.shape[axis], widths[0]
    positions = np.pad(np.arange(size), widths, mode)
    if not odd:
        ends = (picked(a, part, axis) for part in (positions[:before], positions[before + size :]))
        return np.concatenate([next(ends), a, next(ends)], axis)
    # An odd reflection is linear: it is ± the mirrored entry, plus multiples of the two end entries.
    probes = np.zeros((3, size))
    probes[0, 1:-1], probes[1, 0], probes[2, -1] = 1, 1, size > 1
    weights = np.pad(probes, ((0, 0), widths), mode, reflect_type="odd").astype(a.dtype)
    inside, first, last = weights.reshape(3, -1, *(1,) * (a.ndim - 1 - axis))
    return (
        inside * picked(a, positions, axis) + first * sliced(a, axis, 0, 1) + last * sliced(a, axis, -1, None)
    )


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Any:
    if callable(mode):
        raise DerivativeLostError(
            "pad with a function as its mode is not differentiable. Use np.concatenate."
        )
    if mode not in _PAD_KEYWORDS or set(kwargs) - {_PAD_KEYWORDS[mode]}:
        raise DualsValueError(f"pad has no mode {mode!r} with the keywords {list(kwargs)}.")
    a, setting = array, next(iter(kwargs.values()), None)
    if isinstance(pad_width, dict):
        named = {normalize_axis_index(axis, a.ndim): width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(named.get(axis, 0), 2) for axis in range(a.ndim)]
    for axis, pair in enumerate(_per_side(pad_width, a.ndim)):
        widths = tuple(map(operator.index, pair))
        if min(widths) < 0:
            raise DualsValueError(f"Cannot pad by a negative width, {widths}.")
        if mode in ("wrap", "reflect", "symmetric"):
            a = _continued(a, axis, widths, mode, setting == "odd")
            continue
        settings = (None, None) if setting is None else _per_side(setting, a.ndim)[axis]
        before, after = (_margin(a, axis, widths[side], side, mode, settings[side]) for side in (0, 1))
        a = np.concatenate([before, a, after], axis)
    return a
