"""Formulas for the rules of scipy.integrate on samples."""

from typing import Any

import numpy as np

from duals._array.functions.common import inexact
from duals._array.handle import as_array


def _grid(y: Any, x: Any, axis: int) -> Any:
    """The widths of the intervals, along the last axis."""
    x = inexact(x)
    return np.diff(x if x.ndim == 1 else np.moveaxis(np.broadcast_to(x, y.shape), axis, -1))


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = inexact(y)
    if x is None:
        return np.trapezoid(y, dx=as_array(dx), axis=axis)
    widths, y = _grid(y, x, axis), np.moveaxis(y, axis, -1)
    return np.sum(widths * (y[..., 1:] + y[..., :-1]), -1) / 2


def _ratio(a: Any, b: Any) -> Any:
    """An interval of no width counts for nothing."""
    return np.where(b == 0, 0.0, a / np.where(b == 0, 1.0, b))


def simpson(y: Any, x: Any = None, *, dx: Any = 1.0, axis: int = -1) -> Any:
    """A parabola over each pair of intervals. An odd last one takes that of the last three points."""
    y = inexact(y)
    count = y.shape[axis] - 1
    widths, y = np.ones(count) if x is None else _grid(y, x, axis), np.moveaxis(y, axis, -1)
    a, b = widths[..., : count - count % 2 : 2], widths[..., 1::2]
    left, middle, right = (y[..., at : at + 2 * (count // 2) : 2] for at in range(3))
    heights = (2 - _ratio(b, a)) * left + _ratio((a + b) ** 2, a * b) * middle + (2 - _ratio(a, b)) * right
    total = np.sum((a + b) / 6 * heights, -1)
    if count == 1:
        total = widths[..., 0] * (y[..., 0] + y[..., 1]) / 2
    elif count % 2:
        a, b = widths[..., -2], widths[..., -1]
        last = _ratio(2 * b + 3 * a, a + b) * y[..., -1] + _ratio(b + 3 * a, a) * y[..., -2]
        total = total + b / 6 * (last - _ratio(b * b, a * (a + b)) * y[..., -3])
    return total * as_array(dx) if x is None else total


FORMULAS = (trapezoid, simpson)
