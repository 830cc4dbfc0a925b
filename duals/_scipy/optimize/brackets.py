"""Brent's method as a loop for `jit`. It takes SciPy's steps, and so finds the same of several roots."""

from typing import NamedTuple

import numpy as np

from duals._core.types import Value
from duals._rules.constant import isnan, logical_not, signbit
from duals._rules.piecewise import absolute, minimum
from duals._rules.structure import where
from duals._solvers.callbacks import Callback, Values
from duals._solvers.drivers import driver, if_sound, iterated

METHODS = ("brentq", "brenth", "bisect")


class _State(NamedTuple):
    """The `best` point and the `far` one enclose the root. Each point has its residual after it."""

    goes_on: Value
    turn: Value
    next: Value
    best: Value
    at_best: Value
    far: Value
    at_far: Value
    step: Value
    step_before: Value


def _advanced(at: _State, r: Value, end: Value, xtol: Value, rtol: Value, method: str) -> _State:
    """After the residual `r` at the next point. The first two points are the ends."""
    x, last, at_last = at.next, at.best, at.at_best
    crosses = (signbit(r) != signbit(at_last)) | (at.turn < 2)
    far, at_far = where(crosses, last, at.far), where(crosses, at_last, at.at_far)
    step, before = where(crosses, x - last, at.step), where(crosses, x - last, at.step_before)
    swaps = (absolute(at_far) < absolute(r)) & (at.turn > 0)
    last, x, far = where(swaps, x, last), where(swaps, far, x), where(swaps, x, far)
    at_last, r, at_far = where(swaps, r, at_last), where(swaps, at_far, r), where(swaps, r, at_far)
    least, half = (xtol + rtol * absolute(x)) / 2, (far - x) / 2
    near_slope, far_slope = (at_last - r) / (last - x), (at_far - r) / (far - x)
    if method == "brenth":
        curved = -r * (at_far - at_last) / (at_far * near_slope - at_last * far_slope)
    else:
        curved = (
            -r * (at_far * far_slope - at_last * near_slope) / (far_slope * near_slope * (at_far - at_last))
        )
    guess = where(last == far, -r / near_slope, curved)
    is_good = (absolute(before) > least) & (absolute(r) < absolute(at_last)) & (method != "bisect")
    is_good = is_good & (2 * absolute(guess) < minimum(absolute(before), 3 * absolute(half) - least))
    step, before = where(is_good, guess, half), where(is_good, step, half)
    following = x + where(absolute(step) > least, step, where(half > 0, least, -least))
    is_open = (absolute(half) >= least) & (signbit(r) != signbit(at_far))
    goes_on = (r != 0) & logical_not(isnan(r)) & (is_open | (at.turn == 0))
    return _State(goes_on, at.turn + 1, where(at.turn == 0, end, following), x, r, far, at_far, step, before)


@driver
def bracketed(
    a: Value,
    b: Value,
    xtol: Value,
    rtol: Value,
    parameters: Values,
    *,
    callback: Callback,
    method: str,
    most: int,
) -> Value:
    def step(at: _State) -> _State:
        return _advanced(at, callback(at.next, *parameters), b, xtol, rtol, method)

    last = iterated(step, _State(True, np.int64(0), a, *[0.0] * 6), most + 2)
    has_a_root = (last.at_best == 0) | (last.at_best * last.at_far < 0)
    return if_sound(logical_not(last.goes_on) & has_a_root, last.best)
