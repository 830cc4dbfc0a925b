"""An `Equation` as loops for `jit`: forwards, and its adjoint backwards. They mirror `paths.py`."""

from typing import NamedTuple

import numpy as np

from duals._core.types import Value
from duals._loops.constants import unset
from duals._loops.loop import ENDLESS, ZERO, Values, looped, row, with_row
from duals._loops.reversal import BUDGET
from duals._rules.constant import logical_not
from duals._rules.exponential import exp, log
from duals._rules.indexing import index
from duals._rules.piecewise import absolute, maximum, minimum
from duals._rules.structure import along, concatenate, reshaped, stack, swapped, where
from duals._scipy.integrate import steppers
from duals._scipy.integrate.equations import Controls, Equation
from duals._scipy.integrate.paths import LEAST_RTOL
from duals._scipy.integrate.steppers import Method, Problem, combined, norm
from duals._solvers import switches
from duals._solvers.callbacks import Callback
from duals._solvers.drivers import everywhere, if_sound, iterated
from duals._solvers.slopes import dense_slope

_AS_SCIPY = ("RK45", "RK23")  # whose very steps these loops take
_MOST_STIFF = 16  # unknowns
_STRICTER = 10  # the tolerances, for a method in the place of another
_FIRST_STEP, _MOST_PIECES = 1e-6, 256


def method_for(equation: Equation) -> Method | None:
    """None leaves it to SciPy. Another method could step over a pulse that SciPy's happens to see."""
    users, name = equation.users, equation.method
    if name in _AS_SCIPY:
        return steppers.explicit(name)
    if not isinstance(name, str) or switches.has_switches(users.callback, [0]):
        return None
    if name == "DOP853":
        return steppers.explicit("RK45")
    return steppers.RADAU if users.shape[1] <= _MOST_STIFF else None


class _March(NamedTuple):
    goes_on: Value
    t: Value
    y: Value
    h: Value  # the length to try next
    was_rejected: Value
    last: Value  # the start and the signed length of the latest attempt
    piece: Value  # its first state, and then its polynomial


class _Stepping:
    def __init__(self, equation: Equation, parameters: Values, controls: Controls) -> None:
        self.method: Method = method_for(equation)  # type: ignore[assignment]
        self._users, self._parameters, self.controls = equation.users, parameters, controls
        self.direction = where(controls.bound < controls.start, -1.0, 1.0)
        self.share = 1.0 if equation.method in _AS_SCIPY else 1 / _STRICTER
        rtol = maximum(controls.rtol * self.share, LEAST_RTOL)
        self.problem = Problem(
            lambda t, y: equation.callback(t, y, *parameters), self.slope, rtol, controls.atol * self.share
        )
        self._is_scipys = equation.method in _AS_SCIPY and equation.parent is None

    def slope(self, t: Value, y: Value) -> Value:
        users, first = self._users, index(y, key=along(-2, slice(1)))
        found = dense_slope(lambda y: users.callback(t, y, *self._parameters[: users.count]), first)
        return reshaped(found, found.shape[1:])

    def begun(self, t: Value, y: Value, h: Value) -> _March:
        return _March(
            True,
            t,
            y,
            h,
            False,
            stack(t, np.float64(0), axis=-1),
            self._piece(y, np.zeros((self.method.degree, *y.shape))),
        )

    def _piece(self, y: Value, polynomial: Value) -> Value:
        return concatenate(reshaped(y, (1, *y.shape)), polynomial, axis=-3)

    def first_step(self, y: Value) -> Value:
        """For SciPy's own methods, by the rule of Hairer, Nørsett and Wanner, as there."""
        controls, problem = self.controls, self.problem
        span = absolute(controls.bound - controls.start)
        h = _FIRST_STEP * span
        if self._is_scipys:
            scale, rate = problem.atol + absolute(y) * problem.rtol, problem.rate(controls.start, y)
            size, speed = norm(y / scale), norm(rate / scale)
            trial = minimum(where((size < 1e-5) | (speed < 1e-5), 1e-6, 0.01 * size / speed), span)
            later = problem.rate(controls.start + trial * self.direction, y + trial * self.direction * rate)
            bend = maximum(speed, norm((later - rate) / scale) / trial)
            h = where(
                bend <= 1e-15, maximum(1e-6, trial * 1e-3), exp(log(0.01 / bend) / (self.method.order + 1))
            )
            h = minimum(minimum(100 * trial, h), span)
        return where(controls.first_step > 0, controls.first_step, h)

    def tried(self, problem: Problem, at: _March, stop: Value, direction: Value) -> _March:
        """It `goes_on` unless the steps have shrunk to nothing."""
        length = minimum(at.h, self.controls.max_step)
        is_cut = direction * (at.t + direction * length - stop) >= 0
        t = where(is_cut, stop, at.t + direction * length)
        attempt = self.method.attempt(problem, at.t, at.y, h := t - at.t)
        factor, is_good = 0.9 * exp(-log(attempt.error) / (self.method.order + 1)), attempt.error < 1
        longer = absolute(h) * minimum(factor, where(at.was_rejected, 1.0, attempt.growth))
        following = where(
            is_good,
            where(is_cut, maximum(longer, at.h), longer),
            absolute(h) * where(factor > 0.2, factor, 0.2),
        )
        return _March(
            is_good | (following > 2e-15 * absolute(at.t) + 1e-300),
            where(is_good, t, at.t),
            where(is_good, attempt.y, at.y),
            following,
            logical_not(is_good),
            stack(at.t, h, axis=-1),
            self._piece(at.y, attempt.polynomial),
        )

    def is_before(self, t: Value, other: Value) -> Value:
        return self.direction * (other - t) > 0


def _interpolated(last: Value, piece: Value, t: Value) -> Value:
    start, h = (index(last, key=(..., at)) for at in range(2))
    part, powers = where(h == 0, 0.0, (t - start) / h), [np.float64(1)]
    for _ in range(piece.shape[0] - 1):
        powers.append(powers[-1] * part)
    return combined(stack(*powers, axis=-1), piece)


def _are_in_order(stepping: _Stepping) -> Value:
    controls = stepping.controls
    every = concatenate(
        reshaped(controls.start, (1,)), controls.times, reshaped(controls.bound, (1,)), axis=-1
    )
    return everywhere(
        stepping.direction * (index(every, key=(..., slice(1, None))) - index(every, key=(..., slice(-1))))
        >= 0
    )


def solved(equation: Equation, y0: Value, parameters: Values, controls: Controls) -> Value:
    stepping = _Stepping(equation, parameters, controls)

    def until(k: Value, states: Value, *carries: Value) -> Values:
        t, at = row(controls.times, k), _March(*carries)

        def is_open(at: _March) -> _March:
            return at._replace(goes_on=at.goes_on & stepping.is_before(at.t, t))

        stop = controls.bound if stepping.method.interpolates else t
        at = iterated(
            lambda at: is_open(stepping.tried(stepping.problem, at, stop, stepping.direction)),
            is_open(at),
            ENDLESS,
        )
        is_there = logical_not(stepping.is_before(at.t, t))
        y = (
            where(at.t == t, at.y, _interpolated(at.last, at.piece, t))
            if stepping.method.interpolates
            else at.y
        )
        return [with_row(states, k, y), is_there, *at[1:]]

    first = stepping.begun(controls.start, y0, stepping.first_step(y0))._replace(
        goes_on=_are_in_order(stepping), was_rejected=np.False_
    )
    states = unset((controls.times.size, *y0.shape), y0.dtype)
    states, is_there, *_ = looped(until, ZERO, np.int64(controls.times.size), [states, *first])[1]
    return if_sound(is_there & _are_in_order(stepping), states)


class _Pieces(NamedTuple):
    """The loop goes forwards through the pieces to the last, and from there takes each one back."""

    goes_on: Value
    number: Value
    is_sound: Value
    starts: Value  # the time and the step at each
    states: Value
    end: Value  # from which the adjoint has yet to go back
    waiting: Value  # the number of the next time at which it jumps
    z: Value
    h: Value


def pulled_back(
    equation: Equation,
    adjoint: Callback,
    y0: Value,
    parameters: Values,
    controls: Controls,
    jumps: Value,
    atol: Value,
) -> Value:
    stepping, times = _Stepping(equation, parameters, controls), controls.times
    shape = (stepping.method.degree + 1, *y0.shape)
    most = min(max(BUDGET // (8 * int(np.prod(shape))), 16), 4096)
    padding = np.zeros((atol.shape[0], atol.shape[1] - jumps.shape[-1]))

    def recorded(start: _March, end: Value) -> tuple[_March, Value, Value, Value]:
        def trip(_: Value, *carries: Value) -> Values:
            *march, count, lasts, pieces = carries
            at = stepping.tried(stepping.problem, _March(*march), end, stepping.direction)
            after = where(at.was_rejected, count, count + 1)
            goes_on = at.goes_on & (after < most) & (stepping.is_before(at.t, end) | at.was_rejected)
            return [
                goes_on,
                *at[1:],
                after,
                with_row(lasts, count, at.last),
                with_row(pieces, count, at.piece),
            ]

        carries = [
            np.True_,
            *start._replace(was_rejected=np.False_)[1:],
            ZERO,
            unset((most, 2), y0.dtype),
            unset((most, *shape), y0.dtype),
        ]
        *march, count, lasts, pieces = looped(trip, ZERO, ENDLESS, carries, exits=True)[1]
        return _March(*march), count, lasts, pieces

    def taken_back(
        start: _March, count: Value, waiting: Value, lasts: Value, pieces: Value
    ) -> tuple[_March, Value, Value]:
        """No step passes from one of the solution's steps into another."""

        def trip(_: Value, *carries: Value) -> Values:
            *march, k, waiting = carries
            last, piece, next_time = row(lasts, k), row(pieces, k), maximum(waiting, 0)
            edge, time = index(last, key=(..., 0)), row(times, next_time)
            is_a_jump = (waiting >= 0) & logical_not(stepping.is_before(time, edge))
            problem = stepping.problem._replace(
                rate=lambda t, z: adjoint(t, z, _interpolated(last, piece, t), *parameters),
                slope=lambda t, _: -swapped(stepping.slope(t, _interpolated(last, piece, t))),
                atol=atol * stepping.share,
            )
            at = stepping.tried(
                problem, _March(*march), stop := where(is_a_jump, time, edge), -stepping.direction
            )
            is_there = (at.t == stop) & logical_not(at.was_rejected)
            z = where(is_there & is_a_jump, at.y + concatenate(row(jumps, next_time), padding, axis=-1), at.y)
            k = where(is_there & logical_not(is_a_jump), k - 1, k)
            return [
                *at._replace(goes_on=at.goes_on & (k >= 0), y=z),
                k,
                where(is_there & is_a_jump, waiting - 1, waiting),
            ]

        *march, k, waiting = looped(trip, ZERO, ENDLESS, [*start, count - 1, waiting], exits=True)[1]
        return _March(*march), k, waiting

    def piece(at: _Pieces) -> _Pieces:
        start, h = (index(row(at.starts, at.number), key=(..., k)) for k in range(2))
        ahead, count, lasts, pieces = recorded(stepping.begun(start, row(at.states, at.number), h), at.end)
        is_there = logical_not(stepping.is_before(ahead.t, at.end)) & (count > 0)
        first = stepping.begun(at.end, at.z, at.h)._replace(goes_on=is_there, was_rejected=np.False_)
        back, left, waiting = taken_back(first, count, at.waiting, lasts, pieces)
        number, following = where(is_there, at.number - 1, at.number + 1), at.number + 1
        is_sound = where(is_there, left < 0, (count == most) & (number < _MOST_PIECES - 1))
        starts = with_row(at.starts, following, stack(ahead.t, ahead.h, axis=-1))
        states = with_row(at.states, following, ahead.y)
        return _Pieces(
            is_sound & (number >= 0), number, is_sound, starts, states, back.t, waiting, back.y, back.h
        )

    h, end = stepping.first_step(y0), index(times, key=(..., -1))
    starts, states = (
        concatenate(reshaped(x, (1, *x.shape)), np.zeros((_MOST_PIECES - 1, *x.shape)), axis=-1 - x.ndim)
        for x in (stack(controls.start, h, axis=-1), y0)
    )
    first = _Pieces(
        _are_in_order(stepping),
        ZERO,
        False,
        starts,
        states,
        end,
        np.int64(times.size - 1),
        np.zeros(atol.shape),
        h,
    )
    last = iterated(piece, first, 2 * _MOST_PIECES)
    return if_sound(last.is_sound & (last.number < 0), last.z)
