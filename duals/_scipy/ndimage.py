"""Formulas for scipy.ndimage."""

from typing import Any

import numpy as np

from duals._array.functions.common import inexact
from duals._scipy.rules import formula

_PADDINGS = {"reflect": "symmetric", "grid-mirror": "symmetric", "mirror": "reflect", "nearest": "edge"}
_PADDINGS |= {"wrap": "wrap", "grid-wrap": "wrap"}


def _filtered(
    x: Any, weights: Any, output: Any, mode: str, cval: Any, origin: Any, axes: Any, flips: bool
) -> Any:
    if output is not None and not isinstance(output, type | np.dtype):
        raise TypeError("it has an array as its output")
    x, weights = inexact(x), inexact(weights)
    axes = tuple(range(x.ndim)) if axes is None else tuple(np.ravel(axes) % x.ndim)
    if weights.dtype.kind == "c" and not flips:
        weights = weights.conj()
    for axis, size, shift in zip(axes, weights.shape, np.broadcast_to(origin, len(axes)), strict=True):
        before = (size - 1) // 2 - shift if flips else size // 2 + shift
        widths = [(before, size - 1 - before) if at == axis else (0, 0) for at in range(x.ndim)]
        if mode in _PADDINGS:
            x = np.take(x, np.pad(np.arange(x.shape[axis]), widths[axis], _PADDINGS[mode]), axis)  # type: ignore[call-overload]
        else:
            x = np.pad(x, widths) + np.pad(np.zeros(x.shape), widths, constant_values=1) * cval
    windows = np.lib.stride_tricks.sliding_window_view(x, weights.shape, axes)
    return np.sum(windows * (np.flip(weights) if flips else weights), tuple(range(-weights.ndim, 0)))


def correlate(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    return _filtered(input, weights, output, mode, cval, origin, axes, flips=False)


def convolve(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    return _filtered(input, weights, output, mode, cval, origin, axes, flips=True)


formula("scipy.ndimage.correlate")(correlate)
formula("scipy.ndimage.convolve")(convolve)
