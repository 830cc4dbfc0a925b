"""Newton's method on plain vectors, with a line search, and for one unknown a bracket."""

from collections.abc import Callable
from typing import Any

import numpy as np

from duals.errors import ConvergenceError, SingularPointError

Array = Any
_MOST_STEPS = 200
_MOST_HALVINGS = 60


def size_of(x: Array) -> Any:
    """NaN if any entry is."""
    return np.abs(x).max(initial=0)


def tolerance(z: Array, eps: float) -> Any:
    """How long a step may be that rounding in the residual accounts for."""
    return np.sqrt(eps) * max(size_of(z), 1)


def singular() -> SingularPointError:
    return SingularPointError(
        "The Jacobian of the residual is singular or not finite at this root, so the root is multiple or "
        "not isolated, and has no derivative. Remove redundant equations, or move the parameters."
    )


def is_singular(slope: Array, eps: float) -> bool:
    """To working precision, whatever the units of the equations and the unknowns."""
    for axis in (1, 0):
        slope = slope / np.abs(slope).max(axis, keepdims=True)
    return not np.isfinite(slope).all() or not np.linalg.cond(slope, 1) * eps < 0.1


def newton_step(slope: Array, r: Array) -> Array:
    try:
        return -np.linalg.solve(slope, r)
    except np.linalg.LinAlgError:
        return np.full_like(r, np.nan)


class _Bracket:
    """For one unknown, the latest points at which the residual was negative and positive."""

    def __init__(self) -> None:
        self.ends: dict[bool, Array] = {}

    def note(self, z: Array, r: Array) -> None:
        if z.size == 1 and np.isfinite(r[0]) and (len(self.ends) < 2 or self.holds(z)):
            self.ends[bool(r[0] > 0)] = z

    def holds(self, z: Array) -> bool:
        low, high = sorted(end[0] for end in self.ends.values())
        return bool(low < z[0] < high)

    def middle(self) -> Array:
        """None if there is no bracket, or no float is left inside it."""
        if len(self.ends) < 2:
            return None
        z = self.ends[False] / 2 + self.ends[True] / 2
        return z if self.holds(z) else None


def newton(f: Callable[[Array], Array], jacobian: Callable[[Array], Array], z: Array, eps: float) -> Array:
    """A simple root of `f` from the guess `z`, to rounding. NumPy's warnings must be off."""
    r, bracket = f(z), _Bracket()
    if not np.isfinite(r).all():
        raise ConvergenceError("The residual is not finite at the guess. Start inside its domain.")
    slope, drifts, moved = jacobian(z), [0.0, 0.0], 0.0
    for _ in range(_MOST_STEPS):
        bracket.note(z, r)
        step = newton_step(slope, r) if np.isfinite(slope).all() else np.nan * r
        if not r.any() or np.all(abs(step) <= eps * abs(z)):
            break
        is_near = size_of(step) <= tolerance(z, eps)
        found = _search(f, z, r, slope, step, bracket, 2) if is_near else None
        # A step fails by rounding only if `f` is straight along it. Else the unknowns are in small units.
        if found is None and is_near and _drift(slope, jacobian(z + step), step) < 0.1:
            break
        found = found or _search(f, z, r, slope, step, bracket, _MOST_HALVINGS)
        if found is None:
            raise _failure("no step reduces the residual", r)
        change, before = found[0] - z, slope
        (z, r), slope, moved = found, jacobian(found[0]), size_of(change)
        drifts.append(_drift(before, slope, change))
    else:
        raise _failure(f"{_MOST_STEPS} steps did not remove the residual", r)
    # Near a simple root the Jacobian settles. Near a multiple one, it halves or more at each tiny step.
    if min(drifts[-2:]) > 0.1 and moved < eps**0.2 * size_of(z):
        raise singular()
    return z


def _drift(before: Array, after: Array, step: Array) -> Any:
    """The relative change in the Jacobian along `step`."""
    return size_of(newton_step(after, before @ step) + step) / size_of(step)


def _search(
    f: Callable[[Array], Array], z: Array, r: Array, slope: Array, step: Array, bracket: _Bracket, tries: int
) -> tuple[Array, Array] | None:
    """A better point and its residual."""
    is_regular = np.isfinite(step).all()
    if not is_regular:  # the least-squares step, or on a stationary point, any way off it
        step = -np.linalg.lstsq(np.where(np.isfinite(slope), slope, 0), r)[0]
        step = step if step.any() else 1 + abs(z)

    def merit(residual: Array) -> Any:
        """The length of the step that it calls for, so that the units of the equations do not matter."""
        return np.hypot.reduce(abs(newton_step(slope, residual) if is_regular else residual))

    start = merit(r)
    for halvings in range(tries):
        for length in (0.5**halvings,) if is_regular else (0.5**halvings, -(0.5**halvings)):
            trial = (z + length * step).astype(z.dtype)
            if len(bracket.ends) == 2 and not bracket.holds(trial):
                trial = bracket.middle()
                return None if trial is None or tries < _MOST_HALVINGS else (trial, f(trial))
            residual = f(trial)
            bracket.note(trial, residual)
            if merit(residual) < (1 - 1e-4 * abs(length)) * start:
                return trial, residual
    return None


def _failure(reason: str, r: Array) -> ConvergenceError:
    return ConvergenceError(
        f"root did not converge: {reason}, which is still {size_of(r):.3g}. There may be no root, or the "
        "Jacobian may be singular there. Try a closer guess, or pass solver=."
    )
