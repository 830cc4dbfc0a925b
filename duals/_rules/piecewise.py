"""Piecewise linear operations, each with its convention for the kink."""

import operator

import numpy as np

from duals._core.operations import POSITIVE, REALS, Elementwise, Rule
from duals._core.types import Value
from duals._rules.constant import floor_divide, isnan, rint, sign, signbit
from duals._rules.structure import where


def _extreme(ufunc: np.ufunc, beats: Rule, nan_wins: bool) -> Elementwise:
    """The winner has slope 1, and in a tie each has a half."""

    def share(own: Value, other: Value) -> Value:
        wins = beats(own, other) | isnan(own if nan_wins else other)
        return 0.5 * (own == other) + wins  # on unsorted data, arithmetic is faster than `where`

    partials = lambda y, a, b: share(a, b), lambda y, a, b: share(b, a)
    return Elementwise(ufunc, *partials, kink=lambda y, a, b: a == b)


absolute = Elementwise(np.absolute, lambda y, x: sign(x), kink=lambda y, x: x == 0)
copysign = Elementwise(
    np.copysign,
    lambda y, a, b: where(signbit(b), -sign(a), sign(a)),
    lambda y, a, b: 0.0,
    kink=lambda y, a, b: a == 0,
)

maximum = _extreme(np.maximum, operator.gt, nan_wins=True)
minimum = _extreme(np.minimum, operator.lt, nan_wins=True)
fmax = _extreme(np.fmax, operator.gt, nan_wins=False)
fmin = _extreme(np.fmin, operator.lt, nan_wins=False)

# On a bound the slope goes to x. As in NumPy, the upper bound wins when the two cross.
clip = Elementwise(
    np.clip,
    lambda y, x, low, high: where((x < low) | (x > high), 0.0, 1.0),
    lambda y, x, low, high: where((x < low) & (low <= high), 1.0, 0.0),
    lambda y, x, low, high: where((x > high) | (low > high), 1.0, 0.0),
    kink=lambda y, x, low, high: (x == low) | (x == high),
)


remainder = Elementwise(
    np.remainder,
    lambda y, a, b: 1.0,
    lambda y, a, b: -floor_divide(a, b),
    domain=(REALS, POSITIVE),
    kink=lambda y, a, b: y == 0,
)
# The quotient from y, since trunc(a / b) can round across an integer that fmod does not.
fmod = Elementwise(
    np.fmod,
    lambda y, a, b: 1.0,
    lambda y, a, b: -rint((a - y) / b),
    domain=(REALS, POSITIVE),
    kink=lambda y, a, b: (y == 0) & (a != 0),
)
heaviside = Elementwise(
    np.heaviside, lambda y, x, h: 0.0, lambda y, x, h: where(x == 0, 1.0, 0.0), kink=lambda y, x, h: x == 0
)
nextafter = Elementwise(np.nextafter, lambda y, a, b: 1.0, lambda y, a, b: 0.0)


def _ldexp(x: Value, exponent: Value) -> Value:
    """Partials get the exponent as a float."""
    return np.ldexp(x, np.asarray(exponent).astype(np.int64))


ldexp: Elementwise = Elementwise(_ldexp, lambda y, x, n: ldexp(1.0, n), None)
