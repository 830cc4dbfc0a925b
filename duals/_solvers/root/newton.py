"""Newton's method with a line search, and for one unknown a bracket.

Each row of the plain arrays here is a system of its own, with its own steps. NumPy's warnings must be off.
"""

import numpy as np

from duals._core.types import Value
from duals._solvers import slopes
from duals._solvers.root.residuals import SETTLED, Point, RowWise
from duals._solvers.slopes import times
from duals.errors import ConvergenceError, SingularPointError

_MOST_STEPS = 200
_MOST_HALVINGS = 60
_MOST_SLOW_STEPS = 3


def size_of(x: Value) -> Value:
    """Of each row. NaN if any of its entries is."""
    return np.abs(x).max(-1)


def tolerance(z: Value, guess: Value, eps: float) -> Value:
    """The longest step that may be put down to rounding in the residual. A shorter one is no proof of it."""
    return np.sqrt(eps) * np.maximum(np.maximum(size_of(z), size_of(guess)), 1)


def singular() -> SingularPointError:
    return SingularPointError(
        "The Jacobian of the residual is singular or not finite at this root, so the root is multiple or "
        "not isolated, and has no derivative. Remove redundant equations, or move the parameters."
    )


def _chosen(rows: Value, new: Value, old: Value) -> Value:
    return np.where(rows[:, None], new, old)


class _Bracket:
    """For one unknown, the latest points at which the residual was negative and positive, or NaN."""

    def __init__(self, z: Value) -> None:
        self.negative = self.positive = np.full_like(z, np.nan)

    def note(self, z: Value, r: Value) -> None:
        if z.shape[1] == 1:
            rows = np.isfinite(r[:, 0]) & ~self.excludes(z)
            self.negative = _chosen(rows & (r[:, 0] <= 0), z, self.negative)
            self.positive = _chosen(rows & (r[:, 0] > 0), z, self.positive)

    def excludes(self, z: Value) -> Value:
        ends = self.negative, self.positive
        return ((z <= np.minimum(*ends)) | (z >= np.maximum(*ends)))[:, 0]

    def middle(self) -> Value:
        return self.negative / 2 + self.positive / 2


class Iterate(Point):
    """The best point so far, and the residual and the Jacobian there."""

    def __init__(self, f: RowWise, jacobian: RowWise, z: Value, eps: float) -> None:
        self.f, self.jacobian, self.eps, self.bracket = f, jacobian, eps, _Bracket(z)
        self.z, self.r = z, f(z)
        if not np.isfinite(self.r).all():
            raise ConvergenceError("The residual is not finite at the guess. Start inside its domain.")
        self.bracket.note(z, self.r)
        self.genuine = np.full(z.shape, np.inf)  # the least residuals that have proved to be no noise
        self.linearise()

    def linearise(self) -> None:
        self._linearised_at, self.slope = self.z, self.jacobian(self.z)
        self.inverse = slopes.inverted(self.slope)
        self.step = -times(self.inverse, self.r)

    def confirm(self) -> None:
        """Find the step anew, from the residual and the Jacobian at the point itself."""
        self.r = self.f(self.z)
        if np.array_equal(self.z, self._linearised_at):
            self.step = -times(self.inverse, self.r)
        else:
            self.linearise()

    def search(self, rows: Value, is_brief: bool, solved: Value = False, units: Value = 1.0) -> Value:
        """Move these rows to better points. The result marks those for which there was none.

        Equations that are `solved` count as zero. Progress is measured in these `units` of the unknowns.
        """
        step = -times(self.inverse, np.where(solved, 0, self.r))
        is_regular = np.isfinite(step).all(1)
        if (odd := rows & ~is_regular).any():  # the least-squares step, or any way off a stationary point
            step[odd] = -slopes.least_squares(self.slope, odd, self.r)
            step = _chosen(step.any(1), step, 1 + abs(self.z))

        def merit(r: Value) -> Value:
            """The length of the step that it calls for, so that the units of the equations do not matter."""
            r = np.where(solved & np.isfinite(r), 0, r)
            return np.hypot.reduce(abs(_chosen(is_regular, times(self.inverse, r) / units, r)), 1)

        start, left, hemmed = merit(self.r), rows.copy(), np.zeros_like(rows)
        for turn in range(2 * (2 if is_brief else _MOST_HALVINGS)):
            if not (left & ~hemmed).any():
                break
            length, is_back = 0.5 ** (turn // 2), turn % 2
            trial = (self.z + (-length if is_back else length) * step).astype(self.z.dtype)
            tried = left & ~hemmed & ~(is_regular & bool(is_back))
            bisected = tried & self.bracket.excludes(trial)
            trial = _chosen(bisected, self.bracket.middle(), trial)
            hemmed |= bisected & (is_brief | self.bracket.excludes(trial))
            tried &= ~hemmed
            if tried.any():
                trial = _chosen(tried, trial, self.z)
                r = self.f(trial)
                self.bracket.note(trial, r)
                better = tried & (bisected | (merit(r) < (1 - 1e-4 * length) * start))
                self.z, self.r = _chosen(better, trial, self.z), _chosen(better, r, self.r)
                left &= ~better
        return left

    def settle(self, rows: Value, slow: Value) -> tuple[Value, Value]:
        """Of these rows, those where only rounding is left, and those that a brief search cannot help.

        Rounding in one equation can hide progress in another whose units are smaller, so that goes on alone.
        """
        solved, done = abs(self.r) <= self.rounding(), np.zeros_like(rows)
        for is_probing in (False, True):
            if is_probing and rows.any():
                unknown = rows[:, None] & ~solved & (abs(self.r) < self.genuine / 2)
                solved |= self.is_noise(unknown)
                self.genuine = np.where(unknown & ~solved, abs(self.r), self.genuine)
            done |= rows & solved.all(1)
            partly = rows & ~done & solved.any(1) & (is_probing | ~slow)
            rows = (rows & ~done & ~partly) | self.search(partly, is_brief=True, solved=solved)
        return done, rows


def newton(f: RowWise, jacobian: RowWise, z: Value, guess: Value, eps: float) -> Iterate:
    """At a simple root of `f`, to rounding, from the start `z`. The user's `guess` hints at the units."""
    at, busy = Iterate(f, jacobian, z, eps), np.ones(len(z), bool)
    drift = earlier = moved = slow = np.zeros(len(z))
    for _ in range(_MOST_STEPS):
        z, r, slope, step = at.z, at.r, at.slope, at.step
        busy &= at.r.any(1) & ~np.all(abs(step) <= eps * abs(z), 1)
        near = busy & (size_of(step) <= tolerance(z, guess, eps))
        stalled = near & (slow >= _MOST_SLOW_STEPS)
        if (brisk := near & ~stalled).any():
            stalled |= at.search(brisk, is_brief=True)
        if stalled.any():
            done, stalled = at.settle(stalled, slow >= _MOST_SLOW_STEPS)
            busy &= ~done
        if not busy.any():
            break
        stuck = at.search(busy & (stalled | ~near), is_brief=False)
        if stuck.any() and z.shape[1] > 1:  # noise in a large unknown may hide progress in a small one
            stuck = at.search(stuck, is_brief=False, units=np.where(at.z == 0, 1, abs(at.z)))
        if stuck.any():
            raise _failure("no step reduces the residual", at.r, stuck)
        at.linearise()
        earlier = np.where(busy, drift, earlier)
        drift = np.where(busy, slopes.drift(slope, at.slope, at.inverse, at.z - z), drift)
        moved = np.where(busy, size_of(at.z - z), moved)
        # An unknown at zero is never known to its last bit, so the size of its steps cannot end the search.
        busy &= ~(near & np.all(abs(at.r) <= at.rounding() / 4, 1))
        # A residual shrinks by the drift. If it shrinks less, rounding may have taken a term out of it.
        lags = abs(at.r) > np.maximum((4 * drift[:, None] + 1e-3) * abs(r), at.rounding())
        slow = np.where(near & lags.any(1), slow + 1, 0)
    else:
        raise _failure(f"{_MOST_STEPS} steps did not remove the residual", at.r, busy)
    poles, turns = at.without_crossing()
    if poles.any():
        raise _failure("the search ended on a pole of the residual", at.r, poles)
    # Near a simple root the Jacobian settles. Near a multiple one, it halves or more at each tiny step.
    if np.any(turns | ((np.minimum(drift, earlier) > SETTLED) & (moved < eps**0.2 * size_of(at.z)))):
        raise singular()
    return at


def is_polished(f: RowWise, jacobian: RowWise, start: Value, z: Value, guess: Value, eps: float) -> bool:
    """Whether the root `z` is the one that a solver meant by `start`."""
    moved, size = size_of(z - start), size_of(z)
    if np.all(moved <= 100 * eps * size):
        return True
    # From a pole, the steps start tiny, and double until they come to some other root.
    is_elsewhere = moved > 100 * (size_of(Iterate(f, jacobian, start, eps).step) + eps * size)
    return not np.any(is_elsewhere | (moved > 1e-2 * size + eps**0.25 * np.maximum(size_of(guess), 1)))


def _failure(reason: str, r: Value, rows: Value) -> ConvergenceError:
    row = rows.argmax()
    place = f" at point {row} of the batch" if len(r) > 1 else ""
    return ConvergenceError(
        f"root did not converge{place}: {reason}, which is still {size_of(r[row]):.3g}. There may be no "
        "root, as where the residual jumps over zero, or the Jacobian may be singular there. "
        "Try a closer guess, or pass solver=."
    )
