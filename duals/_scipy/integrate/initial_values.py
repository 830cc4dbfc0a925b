"""`solve_ivp` and `odeint`: their arguments and their results."""

import functools
from typing import Any

import numpy as np
from scipy import integrate

from duals._array.handle import as_value, wrap
from duals._core.tags import is_active
from duals._core.types import Value
from duals._rules.constant import detach
from duals._rules.indexing import index
from duals._rules.structure import along, concatenate, reshaped, swapped, where
from duals._scipy.calls import Call, NotCompiled, failure, with_a_callback
from duals._scipy.integrate.equations import TIME, Controls, Equation
from duals._scipy.integrate.events import Events, Outcome
from duals._scipy.integrate.solutions import DenseOutput, Solution, States, as_doubles, result_like
from duals._solvers.callbacks import Callback, Values, compiling
from duals._solvers.sensitivities import note_tolerance

_ODEINT_TOLERANCE = 1.49012e-8
_ADVICE = ". Pass t_eval, or read only the first or the last"
_MESSAGES = (
    "The solver successfully reached the end of the integration interval.",
    "A termination event occurred.",
)


def _rows(x: Value, start: int | None, stop: int | None = None) -> Value:
    return index(x, key=along(-x.ndim, slice(start, stop)))


def _setting(call: Call, name: str, default: float) -> Value:
    return as_value(np.min(wrap(detach(as_doubles(call.get(name, default))))))


class _Ends(NotCompiled):
    """The steps' times or states, of which compiled code has only the first and last, along this `axis`."""

    def __init__(self, field: str, ends: Any, axis: int) -> None:
        super().__init__("solve_ivp", f"the steps in {field}", _ADVICE)
        self._field, self._ends, self._axis = field, ends, axis

    T = property(lambda self: _Ends(self._field, self._ends.T, self._ends.ndim - 1 - self._axis))

    def __getitem__(self, key: Any) -> Any:
        items = key if type(key) is tuple else (key,)
        items = (
            (slice(None),) * (self._ends.ndim - len(items) + 1) + items[1:] if items[:1] == (...,) else items
        )
        items += (slice(None),) * (self._ends.ndim - len(items))
        steps, others = items[self._axis], items[: self._axis] + items[self._axis + 1 :]
        if len(items) > self._ends.ndim or any(x is None or x is ... for x in others):
            self.refuse()
        if (isinstance(steps, int | np.integer) and steps in (0, -1)) or (
            type(steps) is slice and steps == slice(-1, None)
        ):
            return self._ends[items]
        if type(steps) is not slice or steps != slice(None) or (part := self._ends[items]).ndim > 2:
            self.refuse()
        return _Ends(self._field, part, min(self._axis, part.ndim - 1))

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self._ends))) if self._axis else self.refuse()


class _Ivp:
    def __init__(self, call: Call) -> None:
        self._call, self._states, self._args = call, States(call["y0"]), tuple(call.get("args", ()))
        self._start, self._bound = (reshaped(as_doubles(x), ()) for x in call["t_span"])
        self._t_eval = None if call["t_eval"] is None else as_doubles(call["t_eval"])

    def run(self) -> Any:
        call = self._call

        def rate(f: Any, t: Any, y: Any, *args: Any) -> Any:
            return f(t, y[:, None] if call["vectorized"] else y, *args)

        source = self._states.source(call.name, call["fun"], self._args, rate)
        return with_a_callback(call, source, [TIME, self._states.first], self._differentiated)

    def _differentiated(self, callback: Callback, parameters: Values, plain: Any) -> Any:
        call, states = self._call, self._states
        if compiling():
            result = integrate.solve_ivp(lambda t, y: y, (0, 0), [0.0], call["method"])
            result.update({name: NotCompiled(call.name, name) for name in ("nfev", "njev", "nlu")})
        else:
            is_plain = plain and not states.is_complex and not call["vectorized"]
            result = call.plainly(
                **{"fun": lambda t, y, *_: plain(np.float64(t), y[None])[0]} if is_plain else {}
            )
            if not result.success:
                return call.unknown(result, [*call.met, *parameters], failure(call.name, result.message))
            note_tolerance(call.number("rtol", 1e-3))
        last = self._bound if self._t_eval is None else self._t_eval
        is_still = not is_active(self._start), not is_active(last) and call["events"] is None
        keeps = bool(call["dense_output"]) and not compiling()
        equation = Equation(
            callback, states.first.shape, len(parameters), call.name, call["method"], is_still, keeps
        )
        rtol, atol = _setting(call, "rtol", 1e-3), as_doubles(call.get("atol", 1e-6))
        max_step, first_step = _setting(call, "max_step", np.inf), _setting(call, "first_step", 0.0)
        controls = Controls(self._start, self._bound, None, rtol, max_step, first_step, atol)
        return self._filled(result, Solution(equation, states, parameters, controls))

    def _times(self, result: Any, outcome: Outcome) -> Value:
        """Of the result. The solver's own steps are constants, and so for now is the time of an event."""
        if self._t_eval is not None:
            return _rows(self._t_eval, None, outcome.reached) if outcome.status else self._t_eval
        end = _rows(outcome.times[outcome.ending], -1) if outcome.status else reshaped(self._bound, (1,))
        return concatenate(
            reshaped(self._start, (1,)), *[] if compiling() else [result.t[1:-1]], end, axis=-1
        )

    def _filled(self, result: Any, solution: Solution) -> Any:
        is_compiled, given = bool(compiling()), self._states.as_given
        events = None if self._call["events"] is None else Events(self._call, solution, self._args)
        outcome = (
            Outcome(0, 0, -1, [])
            if events is None
            else events.compiled(self._t_eval)
            if is_compiled
            else events.outcome(result)
        )
        times = self._times(result, outcome)
        groups, known = [detach(times), *outcome.times], None
        if not is_compiled:
            rows = [np.transpose(result.y), *(result.y_events or ())]
            known = np.concatenate([np.reshape(x, (len(x), self._states.size)) for x in rows])
        every = solution.at_constants(concatenate(*groups, axis=-1), known, is_in_order=events is None)
        ends = np.cumsum([0, *(x.size for x in groups)]).tolist()
        ys, *at_events = map(functools.partial(_rows, every), ends, ends[1:])
        shifts = (
            [events.shifts(at, *pair) for at, pair in enumerate(zip(outcome.times, at_events, strict=True))]
            if events
            else []
        )
        end = (
            outcome.times[outcome.ending] + shifts[outcome.ending]
            if outcome.status
            else reshaped(self._bound, (1,))
        )
        if outcome.status and self._t_eval is None:
            times = concatenate(_rows(times, None, -1), _rows(end, -1), axis=-1)
        if times.size:
            solution.note_doubts(index(groups[0], key=(..., -1)), _rows(ys, -1))
            ys = swapped(given(solution.moved(groups[0], ys, times - groups[0])))
            result.t, result.y = (
                result_like(x, None if is_compiled else old) for x, old in ((times, result.t), (ys, result.y))
            )
        if is_compiled and self._t_eval is None:
            result.t, result.y = _Ends("t", result.t, 0), _Ends("y", result.y, 1)
        if events:
            triples = list(zip(outcome.times, at_events, shifts, strict=True))
            result.t_events = [wrap(t + shift) if t.size else np.zeros(0) for t, _, shift in triples]
            result.y_events = [
                wrap(given(solution.moved(t, y, shift))) if t.size else np.zeros(0) for t, y, shift in triples
            ]
        if self._call["dense_output"]:
            result.sol = DenseOutput(solution, result.sol, wrap(self._start), wrap(end)[-1])
        result.status = outcome.status
        result.message = _MESSAGES[outcome.status] if is_compiled else result.message
        return result


def solve_ivp(call: Call) -> Any:
    return _Ivp(call).run()


def odeint(call: Call) -> Any:
    states, times = States(call["y0"]), as_doubles(call["t"])

    def differentiated(callback: Callback, parameters: Values, plain: Any) -> Any:
        known, report = None, NotCompiled(call.name, "full_output") if compiling() else None
        if not compiling():
            order = 1 if call["tfirst"] else -1
            rate = {
                "func": lambda *given: plain(np.float64((pair := given[:2][::order])[0]), pair[1][None])[0]
            }
            known, report = call.plainly(full_output=True, **rate if plain else {})
            if not any(word in report["message"] for word in ("successful", "Nothing was done")):
                known = call.unknown(known, [*call.met, *parameters], failure(call.name, report["message"]))
                return (known, report) if call["full_output"] else known
            note_tolerance(call.number("rtol", _ODEINT_TOLERANCE))
        start, end = (index(times, key=(..., at)) for at in (0, -1))
        equation = Equation(
            callback, states.first.shape, len(parameters), call.name, "LSODA", (not is_active(times),) * 2
        )
        longest, first = (as_value(abs(wrap(_setting(call, name, 0.0)))) for name in ("hmax", "h0"))
        rtol = _setting(call, "rtol", _ODEINT_TOLERANCE)
        atol = as_doubles(call.get("atol", _ODEINT_TOLERANCE))
        solution = Solution(
            equation,
            states,
            parameters,
            Controls(start, end, None, rtol, where(longest > 0, longest, np.inf), first, atol),
        )
        ys = solution.at(times, known)
        solution.note_doubts(detach(end), _rows(ys, -1))
        return (result_like(ys, known), report) if call["full_output"] else result_like(ys, known)

    def rate(f: Any, t: Any, y: Any, *args: Any) -> Any:
        return f(t, y, *args) if call["tfirst"] else f(y, t, *args)

    return with_a_callback(
        call, states.source(call.name, call["func"], call.args, rate), [TIME, states.first], differentiated
    )
