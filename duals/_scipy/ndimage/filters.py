"""Formulas for the compiled filters of scipy.ndimage: linear, by rank, and of a spectrum."""

from typing import Any

import numpy as np

from duals._adapt.runtime.libraries import refusal
from duals._array.functions.common import as_dtype, sliced
from duals._scipy.ndimage.outputs import fills
from duals._scipy.ndimage.windows import correlated, stacked, surrounded
from duals._scipy.parts import fixed
from duals._scipy.rules import loaded

_MODES = ("edge", "wrap", "symmetric", "reflect", "constant", "wrap", "constant")  # by SciPy's number
_MOST_SUMMED = 32  # terms of a mean, beyond which a running sum is quicker


def _padded(x: Any, window: Any, origins: Any, mode: int, cval: Any) -> Any:
    return surrounded(as_dtype(x, float), window, origins, _MODES[mode], cval)


def _for_footprint(x: Any, window: Any, origins: Any, mode: int, cval: Any, lengths: int = 4) -> Any:
    """A window that reaches so many `lengths` past an end is beyond what these routines reflect rightly."""
    for length, size, origin in zip(x.shape, window, origins, strict=True):
        reach = max(size // 2 + origin, (size - 1) // 2 - origin)
        if _MODES[mode] in ("symmetric", "reflect") and reach >= lengths * length > lengths:
            raise ValueError("its window reaches too far beyond the array for SciPy to reflect it")
    return _padded(x, window, origins, mode, cval)


def _along(x: Any, axis: int, size: int, origin: int) -> tuple[list[int], list[int]]:
    """The shape and the origins of a window on one axis."""
    axes = range(x.ndim)
    return [size if at == axis else 1 for at in axes], [origin if at == axis else 0 for at in axes]


@fills(3, "correlate1d")
def _correlate1d(x: Any, weights: Any, axis: int, out: Any, mode: int, cval: Any, origin: int) -> Any:
    window, origins = _along(x, axis, len(weights), origin)
    return correlated(_padded(x, window, origins, mode, cval), weights.reshape(window))


@fills(2, "correlate")
def _correlate(x: Any, weights: Any, out: Any, mode: int, cval: Any, origins: Any) -> Any:
    # SciPy takes a tiny weight for zero. It keeps its slope, or no fit could start from there.
    given = fixed(weights)
    weights = weights - np.where(np.abs(given) <= np.finfo(float).eps, given, 0)
    return correlated(_for_footprint(x, weights.shape, origins, mode, cval), weights)


@fills(3, "uniform_filter1d")
def _uniform(x: Any, size: int, axis: int, out: Any, mode: int, cval: Any, origin: int) -> Any:
    if size <= _MOST_SUMMED:
        return _correlate1d(x, np.full(size, 1 / size), axis, out, mode, cval, origin)
    x = _padded(x, *_along(x, axis, size, origin), mode, cval)
    first = np.sum(sliced(x, axis, 0, size), axis, keepdims=True)
    steps = sliced(x, axis, size, None) - sliced(x, axis, 0, -size)
    return np.cumsum(np.concatenate([first, steps], axis), axis) / size


@fills(3, "min_or_max_filter1d")
def _extreme1d(x: Any, size: int, axis: int, out: Any, mode: int, cval: Any, origin: int, least: int) -> Any:
    x = _padded(x, *_along(x, axis, size, origin), mode, cval)
    return (np.min if least else np.max)(np.lib.stride_tricks.sliding_window_view(x, size, axis), -1)


@fills(3, "min_or_max_filter")
def _extreme(
    x: Any, footprint: Any, structure: Any, out: Any, mode: int, cval: Any, origins: Any, least: int
) -> Any:
    footprint = np.asarray(footprint, bool)
    entries = stacked(_for_footprint(x, footprint.shape, origins, mode, cval), footprint)
    heights = 0 if structure is None else structure[footprint]
    return np.min(entries - heights, -1) if least else np.max(entries + heights, -1)


@fills(3, "rank_filter")
def _ranked(x: Any, rank: int, footprint: Any, out: Any, mode: int, cval: Any, origins: Any) -> Any:
    footprint = np.asarray(footprint, bool)
    return np.sort(stacked(_for_footprint(x, footprint.shape, origins, mode, cval), footprint), -1)[..., rank]


@fills(3, "rank_filter", "_rank_filter_1d")
def _ranked1d(x: Any, rank: int, size: int, out: Any, mode: int, cval: Any, origin: Any) -> Any:
    x = _for_footprint(x, [size], np.ravel(origin), mode, cval, lengths=1)
    return np.sort(np.lib.stride_tricks.sliding_window_view(x, size), -1)[:, rank]


def _frequencies(x: Any, n: int, half: int) -> Any:
    """For each axis of a spectrum. Unless `n` is negative, the axis `half` is that of `n` real samples."""
    found = [
        np.arange(size) / n if axis == half and n >= 0 else np.fft.fftfreq(size)
        for axis, size in enumerate(x.shape)
    ]
    return np.ix_(*found)


@fills(4, "fourier_filter")
def _fourier_filter(x: Any, widths: Any, n: int, axis: int, out: Any, kind: int) -> Any:
    if kind > 1:
        raise refusal(loaded("scipy.ndimage._nd_image.fourier_filter"), "which has no rule for an ellipsoid")
    for width, frequency in zip(widths, _frequencies(x, n, axis), strict=True):
        cycles = width * frequency
        x = x * (
            np.where(width > 0, np.sinc(cycles), frequency == 0)
            if kind
            else np.exp(-2 * (np.pi * cycles) ** 2)
        )
    return x


@fills(4, "fourier_shift")
def _fourier_shift(x: Any, shifts: Any, n: int, axis: int, out: Any) -> Any:
    for shift, frequency in zip(shifts, _frequencies(x, n, axis), strict=True):
        x = x * np.exp(-2j * np.pi * shift * frequency)
    return x
