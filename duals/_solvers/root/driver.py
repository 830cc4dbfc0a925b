"""The usual course of `newton.py` as a loop for `jit`: the same steps, and a strict test of their end."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from duals._core.types import Shape, Value
from duals._rules.constant import floor, isfinite, logical_not
from duals._rules.piecewise import absolute, maximum, minimum
from duals._rules.powers import sqrt
from duals._rules.structure import anywhere, reshaped, swapped, total, where
from duals._solvers.callbacks import Callback
from duals._solvers.drivers import (
    MOST_UNKNOWNS,
    driver,
    everywhere,
    if_sound,
    inverse,
    iterated,
    size_of,
    times,
)
from duals._solvers.slopes import dense_slope

# From a guess; from what another solver has found; or from a guess, in the place of another solver.
Way = Literal["search", "polish", "direct"]

_MOST_TRIPS = 100
# Each point is moved by 1 or 3 times this much of itself. Beside a simple root, the Jacobian is still steady.
_NUDGE = 2.0**-32
_SHORT, _STEADY, _REGULAR = 8 * _NUDGE, 1e-3, 1e10


class _State(NamedTuple):
    """Each field but the first two has a row for each system."""

    goes_on: Value
    turn: Value
    z: Value
    step: Value
    inverse: Value
    length: Value  # the part of the step to try
    negative: Value  # for one unknown, the ends of a bracket, or NaN
    positive: Value
    is_done: Value
    is_direct: Value  # whether each step has at least halved the next


def _norm(x: Value) -> Value:
    return sqrt(total(x * x, axes=(-1,), keepdims=True))


def _all(mask: Value) -> Value:
    return total(where(mask, 0.0, 1.0), axes=(-1,), keepdims=True) == 0


def _advanced(
    callback: Callback, parameters: Any, shape: Shape, batch: Shape, least: Value, at: _State
) -> _State:
    trial, is_bisected = at.z + at.length * at.step, np.False_
    if is_scalar := at.z.shape[1] == 1:
        is_outside = (trial <= minimum(at.negative, at.positive)) | (
            trial >= maximum(at.negative, at.positive)
        )
        is_bisected = is_outside & (absolute(at.step) > _STEADY**2 * absolute(at.z))
        trial = where(is_bisected, at.negative / 2 + at.positive / 2, trial)
    trial = trial * (1 + _NUDGE * (1 + 2 * (at.turn - 2 * floor(at.turn / 2))))
    point = reshaped(trial, shape)
    r = reshaped(callback(point, *parameters), trial.shape)
    slope = dense_slope(lambda z: callback(z, *parameters), point, batch)
    new, left, short = inverse(slope), times(at.inverse, r), _SHORT * absolute(trial) + least
    step, is_short = -times(new, r), _all(absolute(left) <= short)
    is_better = (
        (at.turn == 0) | is_short | is_bisected | (_norm(left) < (1 - 1e-4 * at.length) * _norm(at.step))
    )
    is_steady = size_of(total(at.inverse * swapped(slope), axes=(-1,)) - 1) < _STEADY
    is_regular = size_of(total(absolute(new * swapped(slope)), axes=(-1,))) < _REGULAR
    is_done = at.is_done | (is_better & is_steady & is_regular & _all(absolute(step) <= short))
    moves = is_better & logical_not(at.is_done)
    step = where(moves, step, at.step)
    return _State(
        anywhere(logical_not(is_done)) & everywhere(isfinite(step)),
        at.turn + 1,
        where(moves, trial, at.z),
        step,
        where(reshaped(moves, (*moves.shape, 1)), new, at.inverse),
        where(is_better, 1.0, at.length / 2),
        where(r <= 0, trial, at.negative) if is_scalar else at.negative,
        where(r > 0, trial, at.positive) if is_scalar else at.positive,
        is_done,
        at.is_direct & ((at.turn == 0) | at.is_done | is_short | (_norm(left) <= _norm(at.step) / 2)),
    )


@driver
def newton(
    start: Value, guess: Value, *parameters: Value, callback: Callback, batch: Shape, way: Way, **_: Any
) -> Value:
    """In a `way` other than "search", it must go straight to a root, which any method would find."""
    systems = math.prod(batch)
    z, column = reshaped(start, (systems, start.size // systems)), np.ones((systems, 1))
    if z.shape[1] > MOST_UNKNOWNS or start.dtype != np.float64:
        return None
    least = np.finfo(float).eps * absolute(reshaped(guess, z.shape))
    zeros, nans = np.zeros((*z.shape, z.shape[1])), column * np.nan
    first = _State(True, 0.0, z, zeros[..., 0], zeros, column, nans, nans, column < 0, column > 0)
    last = iterated(
        lambda at: _advanced(callback, parameters, start.shape, batch, least, at), first, _MOST_TRIPS
    )
    found, is_sound = last.z + last.step, last.is_done if way == "search" else last.is_done & last.is_direct
    if way == "polish":
        is_sound = is_sound & (
            size_of(found - z) <= _STEADY * maximum(size_of(found), size_of(reshaped(guess, z.shape)))
        )
    return if_sound(is_sound, reshaped(found, start.shape))
