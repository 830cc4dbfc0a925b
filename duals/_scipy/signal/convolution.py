"""Formulas for the compiled filters of scipy.signal that slide a window."""

from typing import Any

import numpy as np

from duals._array.functions.common import conjugated, inexact, picked
from duals._scipy.ndimage.windows import correlated, extended, stacked, surrounded
from duals._scipy.rules import formula

_VALID, _SAME, _FULL = range(3)
_BOUNDARIES = {0: "constant", 4: "symmetric", 8: "wrap"}


@formula("scipy.signal._sigtools._correlateND")
def _correlate(x: Any, weights: Any, out: Any, mode: int) -> Any:
    x = inexact(x)
    for axis, size in enumerate(weights.shape):
        before = (0, size // 2, size - 1)[mode]
        x = extended(x, axis, before, 0 if mode != _SAME else (size - 1) // 2, "constant")
    return correlated(x, conjugated(inexact(weights)))[tuple(map(slice, out.shape))]


@formula("scipy.signal._sigtools._convolve2d")
def _convolve2d(x: Any, weights: Any, flips: int, mode: int, boundary: int, fill: Any) -> Any:
    x, weights = inexact(x), inexact(weights)
    for axis, size in enumerate(weights.shape):
        before = (0, (size - 1 + flips) // 2, size - 1)[mode]
        after = size - 1 - before if mode == _SAME else before
        x = extended(x, axis, before, after, _BOUNDARIES[boundary], np.reshape(fill, ()))
    return correlated(x, weights[::-1, ::-1] if flips else weights)


@formula("scipy.signal._sigtools._medfilt2d")
def _medfilt2d(x: Any, sizes: Any) -> Any:
    footprint = np.ones([int(size) for size in sizes], bool)
    entries = stacked(surrounded(x, footprint.shape, (0, 0), "constant"), footprint)
    return np.sort(entries, -1)[..., footprint.size // 2]


def _continued(x: Any, margin: int, mode: str, fill: Any) -> Any:
    """`x` with a `margin` at both ends of its last axis, in one of the modes of `upfirdn`."""
    n = x.shape[-1]
    at, first, last = np.arange(-margin, n + margin), x[..., :1], x[..., -1:]
    if mode == "antisymmetric":
        return extended(x, -1, margin, margin, "symmetric") * (1 - at // n % 2 * 2)
    if mode == "antireflect":
        return np.pad(x, [(0, 0)] * (x.ndim - 1) + [(margin, margin)], "reflect", reflect_type="odd")
    if mode not in ("line", "smooth"):
        return extended(x, -1, margin, margin, mode, fill)
    slope = (last - first) / (n - 1)
    left, right = (slope, slope) if mode == "line" else (x[..., 1:2] - first, last - x[..., -2:-1])
    return np.concatenate([first + left * at[:margin], x, last + right * np.arange(1, margin + 1)], -1)


@formula("scipy.signal.upfirdn")
def upfirdn(
    h: Any, x: Any, up: int = 1, down: int = 1, axis: int = -1, mode: str = "constant", cval: Any = 0
) -> Any:
    """The output at time t = q up + r is Σ h[r + j up] x[q − j], so no inserted zero is multiplied."""
    h, x, up, down = inexact(h), np.moveaxis(inexact(x), axis, -1), int(up), int(down)
    sample, phase = np.divmod(np.arange(0, (x.shape[-1] - 1) * up + len(h), down), up)
    taps = extended(h, 0, 0, -len(h) % up, "constant").reshape(-1, up)
    x = _continued(x, len(taps), mode.lower(), cval)
    terms = picked(x, sample + np.arange(len(taps), 0, -1)[:, None]) * picked(taps, phase)
    return np.moveaxis(np.sum(terms, -2), -1, axis)
