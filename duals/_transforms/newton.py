"""Newton's method with a line search, and for one unknown a bracket.

Each row of the plain arrays here is a system of its own, with its own steps. NumPy's warnings must be off.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from duals._rules.determinants import inverse_or_nan
from duals.errors import ConvergenceError, SingularPointError

Array = Any
_MOST_STEPS = 200
_MOST_HALVINGS = 60
_SETTLED = 0.1  # a relative change in the Jacobian below which the residual counts as straight


def size_of(x: Array) -> Array:
    """Of each row. NaN if any of its entries is."""
    return np.abs(x).max(-1)


def tolerance(z: Array, eps: float) -> Array:
    """How long a step may be that rounding in the residual accounts for."""
    return np.sqrt(eps) * np.maximum(size_of(z), 1)


def singular() -> SingularPointError:
    return SingularPointError(
        "The Jacobian of the residual is singular or not finite at this root, so the root is multiple or "
        "not isolated, and has no derivative. Remove redundant equations, or move the parameters."
    )


def is_singular(slope: Array, eps: float) -> bool:
    """In any row, to working precision, whatever the units of the equations and the unknowns."""
    for axis in (-1, -2):
        slope = slope / np.abs(slope).max(axis, keepdims=True)
    return not np.isfinite(slope).all() or not np.all(np.linalg.cond(slope, 1) * eps < 0.1)


def inverted(slope: Array) -> Array:
    """NaN where the Jacobian is singular or not finite."""
    return np.where(np.isfinite(slope).all((-2, -1), keepdims=True), inverse_or_nan(slope), np.nan)


def _chosen(rows: Array, new: Array, old: Array) -> Array:
    return np.where(rows[:, None], new, old)


class _Bracket:
    """For one unknown, the latest points at which the residual was negative and positive, or NaN."""

    def __init__(self, z: Array) -> None:
        self.negative = self.positive = np.full_like(z, np.nan)

    def note(self, z: Array, r: Array) -> None:
        if z.shape[1] == 1:
            rows = np.isfinite(r[:, 0]) & ~self.excludes(z)
            self.negative = _chosen(rows & (r[:, 0] <= 0), z, self.negative)
            self.positive = _chosen(rows & (r[:, 0] > 0), z, self.positive)

    def excludes(self, z: Array) -> Array:
        ends = self.negative, self.positive
        return ((z <= np.minimum(*ends)) | (z >= np.maximum(*ends)))[:, 0]

    def middle(self) -> Array:
        return self.negative / 2 + self.positive / 2


class _Iterate:
    """The best point so far, and the residual and the Jacobian there."""

    def __init__(self, f: Callable[[Array], Array], jacobian: Callable[[Array], Array], z: Array) -> None:
        self.f, self.jacobian, self.bracket = f, jacobian, _Bracket(z)
        self.z, self.r = z, f(z)
        if not np.isfinite(self.r).all():
            raise ConvergenceError("The residual is not finite at the guess. Start inside its domain.")
        self.bracket.note(z, self.r)
        self.linearise()

    def linearise(self) -> None:
        self.slope = self.jacobian(self.z)
        self.inverse = inverted(self.slope)
        self.step = -np.matvec(self.inverse, self.r)

    def search(self, rows: Array, is_brief: bool) -> Array:
        """Move these rows to better points. The result marks those for which there was none."""
        is_regular, step = np.isfinite(self.step).all(1), self.step.copy()
        if (odd := rows & ~is_regular).any():  # the least-squares step, or any way off a stationary point
            finite = np.nan_to_num(self.slope[odd], posinf=0, neginf=0)
            step[odd] = -np.matvec(np.linalg.pinv(finite), self.r[odd])
            step = _chosen(step.any(1), step, 1 + abs(self.z))

        def merit(r: Array) -> Array:
            """The length of the step that it calls for, so that the units of the equations do not matter."""
            return np.hypot.reduce(abs(_chosen(is_regular, np.matvec(self.inverse, r), r)), 1)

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


def newton(f: Callable[[Array], Array], jacobian: Callable[[Array], Array], z: Array, eps: float) -> Array:
    """A simple root of `f` from the guess `z`, to rounding."""
    at, busy = _Iterate(f, jacobian, z), np.ones(len(z), bool)
    drift = earlier = moved = np.zeros(len(z))
    for _ in range(_MOST_STEPS):
        z, slope, step = at.z, at.slope, at.step
        busy &= at.r.any(1) & ~np.all(abs(step) <= eps * abs(z), 1)
        near = busy & (size_of(step) <= tolerance(z, eps))
        stalled = at.search(near, is_brief=True) if near.any() else near
        if stalled.any():  # that is rounding if `f` is straight there. If not, `z` is in small units
            beyond = inverted(jacobian(_chosen(stalled, z + step, z)))
            busy &= ~(stalled & (_drift(slope, beyond, step) < _SETTLED))
        if not busy.any():
            break
        if (stuck := at.search(busy & (stalled | ~near), is_brief=False)).any():
            raise _failure("no step reduces the residual", at.r, stuck)
        at.linearise()
        earlier = np.where(busy, drift, earlier)
        drift = np.where(busy, _drift(slope, at.inverse, at.z - z), drift)
        moved = np.where(busy, size_of(at.z - z), moved)
    else:
        raise _failure(f"{_MOST_STEPS} steps did not remove the residual", at.r, busy)
    # Near a simple root the Jacobian settles. Near a multiple one, it halves or more at each tiny step.
    if np.any((np.minimum(drift, earlier) > _SETTLED) & (moved < eps**0.2 * size_of(at.z))):
        raise singular()
    return at.z


def _drift(slope: Array, later_inverse: Array, step: Array) -> Array:
    """The relative change in the Jacobian along `step`."""
    return size_of(np.matvec(later_inverse, np.matvec(slope, step)) - step) / size_of(step)


def _failure(reason: str, r: Array, rows: Array) -> ConvergenceError:
    row = rows.argmax()
    place = f" at point {row} of the batch" if len(r) > 1 else ""
    return ConvergenceError(
        f"root did not converge{place}: {reason}, which is still {size_of(r[row]):.3g}. There may be no "
        "root, or the Jacobian may be singular there. Try a closer guess, or pass solver=."
    )
