"""Piecewise linear operations, each with its convention for the kink."""

import numpy as np

from duals._core.operations import POSITIVE, REALS, Elementwise
from duals._core.types import Value
from duals._rules.constant import floor_divide, isnan, rint, sign, signbit
from duals._rules.structure import where


def _share(wins: Value, ties: Value) -> Value:
    """1 for the winner, and a half each in a tie. On unsorted data, arithmetic is faster than `where`."""
    return 0.5 * ties + wins


def _tied(y: Value, a: Value, b: Value) -> Value:
    return a == b


absolute = Elementwise(np.absolute, lambda y, x: sign(x), kink=lambda y, x: x == 0)
copysign = Elementwise(
    np.copysign,
    lambda y, a, b: where(signbit(b), -sign(a), sign(a)),
    lambda y, a, b: 0.0,
    kink=lambda y, a, b: a == 0,
)

# A NaN wins in maximum and minimum, and loses in fmax and fmin.
maximum = Elementwise(
    np.maximum,
    lambda y, a, b: _share((a > b) | isnan(a), a == b),
    lambda y, a, b: _share((b > a) | isnan(b), a == b),
    kink=_tied,
)
minimum = Elementwise(
    np.minimum,
    lambda y, a, b: _share((a < b) | isnan(a), a == b),
    lambda y, a, b: _share((b < a) | isnan(b), a == b),
    kink=_tied,
)
fmax = Elementwise(
    np.fmax,
    lambda y, a, b: _share((a > b) | isnan(b), a == b),
    lambda y, a, b: _share((b > a) | isnan(a), a == b),
    kink=_tied,
)
fmin = Elementwise(
    np.fmin,
    lambda y, a, b: _share((a < b) | isnan(b), a == b),
    lambda y, a, b: _share((b < a) | isnan(a), a == b),
    kink=_tied,
)


def _clip(x: Value, low: Value, high: Value) -> Value:
    return np.clip(x, low, high)


# On a bound the slope goes to x. As in NumPy, the upper bound wins when the two cross.
clip = Elementwise(
    _clip,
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
