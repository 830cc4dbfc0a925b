"""What a residual that Newton's method cannot reduce means: rounding at a root, a jump, or a pole.

Its size cannot tell, since any size is small in some units. So each equation is compared only with itself
nearby. As in `newton.py`, each row is a system of its own, and NumPy's warnings must be off.
"""

from collections.abc import Callable

import numpy as np

from duals._core.types import Value
from duals._solvers.slopes import exists, larger, times

RowWise = Callable[[Value], Value]
SETTLED = 0.1  # a relative change in the Jacobian below which the residual counts as straight
_NOISE_RATIO = 32  # a residual can be so many times the noise that a few probes show
# How far to probe, in steps of Newton's. Starting close by, no wave can pass for a straight line. The ratio
# is no power of two, whose multiples would all be rounded alike.
_LENGTHS = (3e-4, 2e-3, 2e-2, *(1.9**k / 8 for k in range(36)))
_MOST_CROSSINGS = 32


class Point:
    """Values `z` of the unknowns, with the residual `r`, the Jacobian `slope` and its `inverse` there."""

    f: RowWise
    jacobian: RowWise
    eps: float
    z: Value
    r: Value
    slope: Value
    inverse: Value

    def rounding(self) -> Value:
        """How much each equation changes with the last two bits of the unknowns."""
        bits = np.maximum(self.eps * abs(self.z), np.finfo(self.z.dtype).smallest_subnormal)
        return 4 * times(abs(self.slope), bits)

    def _moved(self, equations: Value, change: Value) -> Value:
        """Where the Jacobian says that these equations have changed by `change`, and the others not."""
        step = times(self.inverse, np.where(equations, change, 0))
        return np.where(equations.any(1, keepdims=True), self.z + step, self.z).astype(self.z.dtype)

    def is_noise(self, equations: Value) -> Value:
        """Which of these `equations` are computed no better than their residual.

        This walks away from where the root should be, and so from any jump there. Rounding shows as a
        residual that stays put, or strays from its slope both up and down. A staircase strays one way.
        """
        left, z, r = equations.copy(), None, None
        up, down, bend = np.zeros_like(left), np.zeros_like(left), abs(self.slope - self.slope)
        for length in _LENGTHS:
            if not left.any():
                break
            last_z, last_r = z, r
            z = self._moved(equations & left.any(1, keepdims=True), length * self.r)
            r, bend = self.f(z), larger(bend, abs(self.jacobian(z) - self.slope))
            left &= _is_straight(bend, self.slope, z - self.z)
            if last_z is None:
                continue  # the point itself may stand apart, as 0 does for sign
            expected, change = times(self.slope, z - last_z), r - last_r
            smooth = 2 * times(bend + 4 * self.eps * abs(self.slope), abs(z - last_z))
            margin = abs(self.r) / _NOISE_RATIO + smooth
            is_flat = (change == 0) & (abs(expected) > margin)
            up |= left & (is_flat | (change - expected > margin))
            down |= left & (is_flat | (expected - change > margin))
            left &= ~(up & down)
        return up & down

    def without_crossing(self) -> tuple[Value, Value]:
        """The rows that are on a pole, and those where the residual turns back before it reaches zero.

        Newton's step is as short beside a pole as beside a root, but only at a root does it change the sign.
        """
        left, sign = self.r != 0, np.sign(self.r)
        left &= exists(self.inverse)[:, None]
        change, slope, r = -sign * np.maximum(2 * abs(self.r), self.rounding()), self.slope, self.r
        bends, poles, turns = np.zeros(left.shape, int), np.zeros_like(left), np.zeros_like(left)
        for _ in range(_MOST_CROSSINGS):
            if not left.any():
                break
            z, before = self._moved(left, change), r
            r = self.f(z)
            left &= ~(sign * r <= 0)
            if (left & (r != before)).any():
                later = self.jacobian(z)
                bends += ~_is_straight(abs(later - slope), slope, z - self.z)
                failed, slope = left & (bends > 1), later  # one bend is a kink
                poles |= failed & (abs(r) < abs(self.r))
                turns |= failed & ~poles
                left &= ~failed
            change = 4 * change
        return poles.any(1), turns.any(1)


def _is_straight(bend: Value, slope: Value, step: Value) -> Value:
    """For each equation, whether a change of `bend` in its slope is slight along `step`."""
    return times(bend, abs(step)) <= SETTLED * times(abs(slope), abs(step))
