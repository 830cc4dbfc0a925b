"""An `Equation` on plain values, solved by SciPy's own steppers: forwards, and its adjoint backwards."""

import bisect
import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate

from duals._core.types import Value
from duals._loops.reversal import BUDGET
from duals._scipy.integrate.equations import Controls, Equation
from duals._solvers import switches
from duals._solvers.callbacks import Callback, Values
from duals._solvers.slopes import Slopes, is_dense
from duals.errors import ConvergenceError, DerivativeLostError

LEAST_RTOL = 100 * np.finfo(float).eps
_COEFFICIENTS = 8  # at most, of each unknown in one step


def _stepper(
    equation: Equation,
    callback: Callback,
    slopes: Slopes,
    others: Callable[[Value], Values],
    y: Value,
    controls: Controls,
) -> Any:
    """For ``y' = callback(t, y, *others(t))``. An implicit method gets the exact Jacobian."""

    def on_arrays(function: Any, t: float, flat: Value) -> Any:
        return function(np.float64(t), flat.reshape(y.shape), *others(t))

    def jacobian(t: float, flat: Value) -> Any:
        found = on_arrays(slopes, t, flat)
        if is_dense(found):
            return np.nan_to_num(found[0], posinf=0, neginf=0)
        found.data = np.nan_to_num(found.data, posinf=0, neginf=0)
        return found

    if not np.isfinite(y).all() or not np.isfinite(on_arrays(callback.plain, controls.start, y)).all():
        raise _failure(equation, controls.start, "its rate of change is not finite there.")
    method, span = equation.method, abs(controls.bound - controls.start)
    method = getattr(integrate, method) if isinstance(method, str) else method
    options = {
        "rtol": max(controls.rtol, LEAST_RTOL),
        "atol": controls.atol.ravel(),
        "max_step": controls.max_step,
    }
    if issubclass(method, integrate.LSODA) and not is_dense(jacobian(controls.start, y)):
        method = integrate.BDF  # which takes a sparse one
    if issubclass(method, integrate.LSODA | integrate.BDF | integrate.Radau):
        options["jac"] = jacobian
    return method(
        lambda t, flat: on_arrays(callback.plain, t, flat).ravel(),
        float(controls.start),
        y.flatten(),
        float(controls.bound),
        first_step=min(controls.first_step, span) or None,
        **options,
    )


def _failure(equation: Equation, t: float, reason: Any) -> ConvergenceError:
    what = " on the equations of the derivative" * bool(equation.parent)
    return ConvergenceError(f"{equation.name} has failed{what} at t = {t:.6g}: {reason}")


def _step(equation: Equation, stepper: Any) -> None:
    message = stepper.step()
    if stepper.status == "failed" or not np.isfinite(stepper.y).all():
        raise _failure(equation, stepper.t, message or "the solution is not finite.")


class Path:
    """A solution, which goes only as far as it is asked to. It may keep its steps, and then go back."""

    def __init__(
        self, equation: Equation, y0: Value, parameters: Values, controls: Controls, keeps_steps: bool
    ) -> None:
        self._equation, self._y0, self._keeps_steps = equation, y0, keeps_steps
        slopes = Slopes(equation.callback, 1)
        self.stepper = _stepper(equation, equation.callback, slopes, lambda _: parameters, y0, controls)
        self.direction, self.mesh, self._pieces = self.stepper.direction, [float(controls.start)], list[Any]()

    def advance(self) -> None:
        _step(self._equation, self.stepper)
        if self._keeps_steps:
            self.mesh.append(self.stepper.t)
            self._pieces.append(self.stepper.dense_output())

    def is_before(self, t: float) -> bool:
        return bool(self.stepper.status == "running" and self.direction * (t - self.stepper.t) > 0)

    def at(self, t: float) -> Value:
        if self.is_before(t):
            while self.is_before(t):
                self.advance()
            self._pieces = self._pieces if self._keeps_steps else [self.stepper.dense_output()]
        if t == self.mesh[0] or not self._pieces:
            return self._y0
        place = bisect.bisect_left(self.mesh, self.direction * t, 1, key=self.direction.__mul__)
        return self._pieces[min(place, len(self._pieces)) - 1](t).reshape(self._y0.shape)


def solved(equation: Equation, y0: Value, parameters: Values, controls: Controls) -> Value:
    """The states at the times."""
    low, high = sorted((controls.start, controls.bound))
    slack = switches.INSIDE * (high - low)
    if not np.all((low - slack <= controls.times) & (controls.times <= high + slack)):
        raise DerivativeLostError(f"The solution of {equation.name} has no derivative outside its span.")
    key = (
        [x.tobytes() for x in (y0, *parameters, *controls._replace(times=y0))]
        if equation.keeps_steps
        else None
    )
    if key is None or equation.path is None or equation.path[0] != key:
        path = Path(equation, y0, parameters, controls, equation.keeps_steps)
        equation.path = key and (key, path)
    else:
        path = equation.path[1]
    return np.array([path.at(t) for t in controls.times]).reshape(len(controls.times), *y0.shape)


def require_no_jump(
    equation: Equation, moving: tuple[int, ...], y0: Value, parameters: Values, controls: Controls
) -> None:
    """That moves with the state, or with these parameters."""
    callback, by_parameters = equation.callback, [2 + at for at in moving]
    if not switches.has_switches(callback, [1, *by_parameters]):
        return
    path, start, end = Path(equation, y0, parameters, controls, True), controls.start, controls.times[-1]
    path.at(end)
    step = switches.INSIDE * (end - start)
    mesh = [start + step, *(t for t in path.mesh if (t - start - step) * (end - step - t) > 0), end - step]

    def values(t: Value) -> Values:
        return [t, path.at(t), *parameters]

    places = [switches.first_jump(lambda t: switches.sampled(callback, values(t), [1, *by_parameters]), mesh)]
    ends = itertools.compress((mesh[0], mesh[-1]), equation.is_still)
    places += (t for t in ends if switches.is_on_a_jump(callback, values(t), by_parameters))
    for place in (x for x in places if x is not None):
        raise DerivativeLostError(
            f"The function of {equation.name}{', or its slope,' * bool(equation.parent)} jumps at t = "
            f"{place:.6g}, and that time moves with what is being differentiated. End the integration there, "
            "by its span or by a terminal function in solve_ivp's events, and start a new one from that "
            "time and state."
        )


def pulled_back(
    equation: Equation,
    adjoint: Callback,
    y0: Value,
    parameters: Values,
    controls: Controls,
    jumps: Value,
    atol: Value,
) -> Value:
    """``z' = adjoint(t, z, y, *parameters)`` from the last time to the start, with a jump at each.

    The solution is kept in pieces of a bounded size. All but the last are found again from their first state.
    """
    times, slopes = controls.times, Slopes(adjoint, 1)
    waiting = [at for at in range(len(times)) if jumps[at].any()]
    z, step = np.zeros(atol.shape), np.float64(0)
    end = times[waiting[-1]] if waiting else controls.start
    starts = [(controls.start, y0, controls.first_step)]
    most = max(BUDGET // (8 * _COEFFICIENTS * y0.size), 16)
    is_last = True
    while starts:
        start, y, first = starts[-1]
        path = Path(
            equation, y, parameters, controls._replace(start=start, bound=end, first_step=first), True
        )
        while path.is_before(end) and (len(path.mesh) <= most or not is_last):
            path.advance()
        if path.is_before(end):
            starts.append(
                (np.float64(path.stepper.t), path.stepper.y.reshape(y0.shape), path.stepper.step_size)
            )
            continue
        is_last = not starts.pop()
        # A step asks for one time twice, and an implicit one for each of its times in every iteration.
        operands = functools.lru_cache(4)(functools.partial(lambda path, t: (path.at(t), *parameters), path))
        while True:
            while waiting and path.direction * (times[waiting[-1]] - end) >= 0:
                z[:, : jumps.shape[-1]] += jumps[waiting.pop()]
            if end == start:
                break
            stop = (
                times[waiting[-1]] if waiting and path.direction * (times[waiting[-1]] - start) > 0 else start
            )
            backwards = controls._replace(start=end, bound=stop, first_step=step, atol=atol)
            stepper = _stepper(equation, adjoint, slopes, operands, z, backwards)
            step = np.float64(0)
            while stepper.status == "running":
                _step(equation, stepper)
                step = max(step, stepper.step_size)
            z, end = stepper.y.reshape(z.shape), stop
    return z
