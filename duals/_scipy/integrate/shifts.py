"""Times and limits that carry derivatives.

Solvers work at constant times. The distance from one to the time that the user has given is zero, but for its
derivatives. So a Gauss rule over that distance gives those exactly, up to its order.
"""

import numpy as np

from duals._core.tags import derivative_order
from duals._core.types import Value
from duals._rules.constant import detach
from duals._rules.piecewise import absolute, maximum
from duals._rules.reductions import amax
from duals._rules.structure import reshaped, where
from duals._solvers.callbacks import Function, Values
from duals._solvers.sensitivities import directions


def shifted(slope: Function, t: Value, y: Value, shift: Value, order: int | None = None) -> Value:
    """The solution of ``y' = slope(t, y)`` at ``t + shift``, for a row of `y` for each time."""
    order = derivative_order(shift) if order is None else order
    if not order:
        return y
    nodes, weights = np.polynomial.legendre.leggauss((order + 1) // 2)
    rate = 0.0
    for part, weight in zip((nodes + 1) / 2, weights / 2, strict=True):
        between = shift * part
        rate = rate + weight * slope(
            t + between if order > 1 else detach(t), shifted(slope, t, y, between, order - 1)
        )
    return y + reshaped(shift, shift.shape + (1,) * (y.ndim - shift.ndim)) * rate


def sizes(values: Values, tangents: Values) -> Value:
    """Of each direction, relative to the values or to 1. Absolute tolerances scale with these."""
    largest: Value = np.zeros(directions(values, tangents))
    for x, t in zip(values, tangents, strict=True):
        if t is not None and x.size:
            ratio = absolute(detach(t)) / maximum(absolute(detach(x)), 1.0)
            largest = maximum(largest, amax(ratio, axes=tuple(range(-x.ndim, 0))) if x.ndim else ratio)
    return where((largest > 0) & (largest < np.inf), largest, 1.0)
