"""What the filters of images and of signals share: an array beyond its ends, and windows that slide on it."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from duals._array.functions.common import picked
from duals._array.handle import as_value, wrap
from duals._rules.windows import convolve


def folded(at: Any, size: int, mode: str) -> Any:
    """The places in an axis from which `np.pad` would fill the places `at`, in that `mode`."""
    if mode == "edge" or size == 1:
        return np.clip(at, 0, size - 1)
    period = {"wrap": size, "symmetric": 2 * size, "reflect": 2 * size - 2}[mode]
    at = at - period * np.floor(at / period)
    return at if mode == "wrap" else np.minimum(at, period - (mode == "symmetric") - at)


def extended(x: Any, axis: int, before: int, after: int, mode: str, fill: Any = 0) -> Any:
    """`np.pad` along one axis, where the `fill` may be one of our numbers."""

    def margin(at: Any) -> Any:
        if mode != "constant":
            return picked(x, folded(at, x.shape[axis], mode).astype(np.intp), axis)
        shape = list(x.shape)
        shape[axis] = len(at)
        return np.zeros(shape, x.dtype) + fill

    left = [margin(np.arange(-before, 0))] if before else []
    right = [margin(np.arange(after) + x.shape[axis])] if after else []
    return np.concatenate([*left, x, *right], axis) if before or after else x


def surrounded(x: Any, window: Sequence[int], origins: Sequence[int], mode: str, fill: Any = 0) -> Any:
    """`x` with room for a `window` at each entry, which is its middle one plus the `origins`."""
    for axis, (size, origin) in enumerate(zip(window, origins, strict=True)):
        x = extended(x, axis, size // 2 + origin, (size - 1) // 2 - origin, mode, fill)
    return x


def shifted(x: Any, window: Sequence[int], place: Sequence[int]) -> Any:
    """What lies at this `place` in each `window`, on the first axes."""
    spans = zip(x.shape, window, place, strict=False)
    return x[tuple(slice(at, at + length - size + 1) for length, size, at in spans)]


def correlated(x: Any, weights: Any) -> Any:
    """y[i] = Σ x[i + j] weights[j], for each i at which the weights lie within `x`."""
    axis = x.ndim - 1 - int(np.argmax(weights.shape[::-1]))  # the longest takes a single step
    x, weights = np.moveaxis(x, axis, -1), np.moveaxis(weights, axis, -1)
    rows = (
        convolve(as_value(shifted(x, weights.shape, at)), as_value(weights[at]), full=False)
        for at in np.ndindex(weights.shape[:-1])
    )
    return np.moveaxis(wrap(functools.reduce(operator.add, rows)), -1, axis)


def stacked(x: Any, footprint: Any) -> Any:
    """The entries under the `footprint` in each window, along a new last axis."""
    return np.stack([shifted(x, footprint.shape, at) for at in np.argwhere(footprint).tolist()], -1)
