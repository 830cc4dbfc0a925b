"""The events of `solve_ivp`. The time of each is a root of its function along the solution."""

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate

from duals._adapt.runtime.calls import Adapted, itself
from duals._array.handle import as_value, wrap
from duals._core.conventions import quiet
from duals._core.tags import expect, is_active, is_recording, pin
from duals._core.types import Value
from duals._rules.constant import detach, opaque
from duals._rules.indexing import index
from duals._rules.piecewise import absolute
from duals._rules.structure import converted, reshaped
from duals._scipy.calls import Call, failure
from duals._scipy.integrate.equations import COUNT, TIME, Controls, scalars_or_arrays
from duals._scipy.integrate.solutions import Solution
from duals._solvers.callbacks import Callback, Values, aside, compiling, for_user
from duals._solvers.drivers import everywhere
from duals._solvers.root.implicit import implicit
from duals._solvers.sensitivities import DOUBLE, pushed, without_a_slope
from duals._solvers.sources import Source
from duals.errors import SingularPointError

_CROSSING = 0.01  # of the span, the furthest that the function's own slope may put its root


class Outcome(NamedTuple):
    status: int
    reached: int  # how many of the times in `t_eval`
    ending: int  # the function that has stopped the solver, or -1
    times: list[Value]  # of each function


def _untimed() -> SingularPointError:
    return SingularPointError(
        "The time of an event has no derivative, since its function only touches zero there, or jumps over "
        "it. Let it return a signed distance, such as y[0] - level."
    )


class Events:
    def __init__(self, call: Call, solution: Solution, args: tuple[Any, ...]) -> None:
        given = call["events"]
        self._functions, self._solution = list(map(itself, [given] if callable(given) else given)), solution

        def apply(things: tuple[Any, ...], t: Value, y: Value) -> Value:
            value = Adapted(things[0])(wrap(t), for_user(solution.states.as_given(y)), *things[1])
            return converted(reshaped(as_value(value), ()), DOUBLE)

        sources = (Source(call.name, apply, (f, args)).note_state(call.before) for f in self._functions)
        models = [TIME, np.zeros(solution.first.size)]
        self._callbacks = [x.lifted(models) if compiling() else (x.live(), []) for x in sources]

    def outcome(self, result: Any) -> Outcome:
        """From SciPy's result."""
        controls, are_terminal = self._solution.controls, [getattr(f, "terminal", 0) for f in self._functions]
        ending = ending_of(result, are_terminal, pin(controls.bound - controls.start))
        return Outcome(result.status, len(result.t), ending, list(result.t_events))

    def compiled(self, t_eval: Value) -> Outcome:
        """SciPy finds them in each call, and their numbers select a variant."""
        if is_recording():
            compiling().give_up("the number of events in solve_ivp may change from trip to trip")  # type: ignore[union-attr]
        solution = self._solution
        attributes = [
            {x: getattr(f, x) for x in ("terminal", "direction") if hasattr(f, x)} for f in self._functions
        ]
        groups = [(solution.equation.callback, solution.parameters), *self._callbacks]
        find = functools.partial(
            _by_scipy,
            solution.equation.method,
            [(f, len(x)) for f, x in groups],
            attributes,
            t_eval is not None,
        )
        controls = solution.controls._replace(times=TIME if t_eval is None else detach(t_eval))
        values = map(detach, (solution.first, *(x for _, own in groups for x in own)))
        times, numbers = opaque(*controls, *values, function=find, name="solve_ivp's events")
        status, reached, ending, *counts = pin(numbers).tolist()
        ends = np.cumsum([0, *counts]).tolist()
        spans = map(slice, ends, ends[1:])
        return Outcome(
            status,
            reached,
            ending,
            [index(times, key=(..., x)) if x.stop > x.start else np.zeros(0) for x in spans],
        )

    def shifts(self, at: int, times: Value, ys: Value) -> Value:
        """From the constant `times` of one function's events, where the states are `ys`, to the true ones."""
        (callback, parameters), solution = self._callbacks[at], self._solution
        if not times.size:
            return times

        def residual(shifts: Value) -> Value:
            return callback.over([times + shifts, solution.moved(times, ys, shifts)], *parameters)

        if not is_active(r := residual(np.zeros(times.size))) and not is_active(ys):
            return np.zeros(times.size)
        with aside():
            values, rates = [times, detach(ys)], detach(solution.rates(times, detach(ys)))
            tangents = [np.ones(times.size), rates]
            slope = detach(pushed(lambda *rows: callback.over(rows, *parameters), values, tangents)[1])
        span = absolute(solution.controls.bound - solution.controls.start)
        crosses = (absolute(detach(r)) <= _CROSSING * span * absolute(slope)) & (slope != 0)
        if not expect(quiet().run(everywhere, crosses), True):
            return without_a_slope(np.zeros(times.size), [r, ys], _untimed)
        return implicit(np.zeros(times.size), residual, lambda r: r / slope)


def _by_scipy(
    method: Any, groups: list[tuple[Callback, int]], attributes: Any, has_times: bool, *operands: Value
) -> Any:
    operands = tuple(scalars_or_arrays(operands))
    controls, y0, rest = Controls(*operands[:COUNT]), operands[COUNT], iter(operands[COUNT + 1 :])

    def bound(callback: Callback, parameters: Values, shape: Any) -> Any:
        return lambda t, y: callback.plain(np.float64(t), y.reshape(shape), *parameters)

    rate, *events = (
        bound(f, [next(rest) for _ in range(count)], y0.shape[bool(at) :])
        for at, (f, count) in enumerate(groups)
    )
    for event, own in zip(events, attributes, strict=True):
        vars(event).update(own)
    options = {
        "rtol": controls.rtol,
        "atol": controls.atol[0],
        "max_step": controls.max_step,
        "first_step": controls.first_step or None,
    }
    span, t_eval = (controls.start, controls.bound), controls.times if has_times else None
    result = integrate.solve_ivp(
        lambda t, y: rate(t, y)[0], span, y0[0], method, t_eval, events=events, **options
    )
    if not result.success:
        raise failure("solve_ivp", result.message)()
    ending = ending_of(result, [own.get("terminal") for own in attributes], controls.bound - controls.start)
    numbers = [result.status, len(result.t) * has_times, ending, *map(len, result.t_events)]
    return np.concatenate([*result.t_events, [0.0]]), np.array(numbers)


def ending_of(result: Any, are_terminal: list[Any], direction: Value) -> int:
    """The function whose event has stopped the solver, or -1."""
    lasts = [(direction * x[-1], at) for at, x in enumerate(result.t_events) if len(x) and are_terminal[at]]
    return max(lasts)[1] if result.status == 1 else -1
