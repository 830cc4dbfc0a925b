"""Powers and roots."""

import numpy as np

from duals._core.operations import POSITIVE, REALS, Elementwise
from duals._core.tags import is_active
from duals._core.types import Value
from duals._rules.arithmetic import chain
from duals._rules.exponential import times_log

square = Elementwise(np.square, lambda y, x: 2.0 * x, passes_nan=True)
sqrt = Elementwise(np.sqrt, lambda y, x: 0.5 / y, domain=POSITIVE)
# With y * y in the divisor, the second derivative at 0 would hold 0 × ∞.
cbrt = Elementwise(np.cbrt, lambda y, x: (1 / 3) / y / y, domain=POSITIVE)


def _fixed_power(base: Value, exponent: Value) -> Value:
    return np.power(base, exponent)


# A zero exponent stays zero, so that the slope of x**0 at 0 is 0 * 1, not 0 * inf.
fixed_power: Elementwise = Elementwise(
    _fixed_power,
    lambda y, x, n: n * fixed_power(x, n - (n != 0)),
    None,
    domain=(POSITIVE, REALS),
)


def _lowered(a: Value, b: Value) -> Value:
    """a**(b - 1), but 1 at the origin. Both rules must spell it alike, so that their series share it."""
    return free_power(a, b - ((a != 0) | (b != 0)))


def _power_log(power: Value, a: Value, b: Value) -> Value:
    return times_log.evaluate(power, a)


# a**b log(a), given a**b. Its slope is not from that power, which underflows before it is divided by a.
_by_exponent = Elementwise(
    _power_log,
    lambda y, power, a, b: 0.0,
    lambda y, power, a, b: chain(_lowered(a, b), 1.0 + times_log(b, a)),
    lambda y, power, a, b: times_log(y, a),
)

# At a zero base, these give the limits: x**0 is constant in x, and 0**b in b for b > 0.
free_power: Elementwise = Elementwise(
    np.power,
    lambda y, a, b: b * _lowered(a, b),
    lambda y, a, b: _by_exponent(y, a, b),
    domain=(POSITIVE, REALS),
)


def power(base: Value, exponent: Value) -> Value:
    """``base ** exponent``, with no logarithm unless the exponent varies."""
    if type(exponent) in (int, float) and exponent == 2 and base.dtype.kind in "fc":
        return square(base)
    return free_power(base, exponent) if is_active(exponent) else fixed_power(base, exponent)
