"""Exponentials, logarithms and the hyperbolic functions."""

import math

import numpy as np

from duals._core.operations import POSITIVE, REALS, Elementwise
from duals._core.types import Value
from duals._rules.structure import where

_LN2, _LN10 = math.log(2), math.log(10)

exp = Elementwise(np.exp, lambda y, x: y)
exp2 = Elementwise(np.exp2, lambda y, x: y * _LN2)
# From the input, not as 1 + y: that rounds to zero for x far below zero.
expm1 = Elementwise(np.expm1, lambda y, x: exp(x))
log = Elementwise(np.log, lambda y, x: 1.0 / x, domain=POSITIVE)
log2 = Elementwise(np.log2, lambda y, x: (1 / _LN2) / x, domain=POSITIVE)
log10 = Elementwise(np.log10, lambda y, x: (1 / _LN10) / x, domain=POSITIVE)
log1p = Elementwise(np.log1p, lambda y, x: 1.0 / (1.0 + x), domain=(-1, math.inf))


def _times_log(factor: Value, x: Value) -> Value:
    """factor · log(x), and 0 wherever the factor is."""
    return factor * np.log(np.where(factor == 0, 1.0, x))


def ratio(top: Value, bottom: Value) -> Value:
    """top / bottom, with 0 / 0 = 0."""
    return top / where((top == 0) & (bottom == 0), 1.0, bottom)


times_log = Elementwise(
    _times_log, lambda y, factor, x: log(x), lambda y, factor, x: ratio(factor, x), domain=(REALS, POSITIVE)
)


def _sech_squared(x: Value) -> Value:
    if x.dtype.kind == "c":  # the reciprocal of a complex infinity is NaN
        decay = np.exp(np.where(np.real(x) < 0, x, -x))
        return np.square(2.0 * decay / (1.0 + decay * decay))
    sech = np.cosh(x)
    sech **= -1  # in place: a fresh array costs more than the arithmetic
    sech *= sech
    return sech


sinh: Elementwise = Elementwise(np.sinh, lambda y, x: cosh(x))
cosh: Elementwise = Elementwise(np.cosh, lambda y, x: sinh(x))
# Not 1 - y², which is zero once tanh has rounded to 1.
tanh: Elementwise = Elementwise(np.tanh, lambda y, x: sech_squared(x))
sech_squared: Elementwise = Elementwise(_sech_squared, lambda y, x: -2.0 * y * tanh(x))


def _logistic(x: Value) -> Value:
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1.0)[()] / (1.0 + small)


logistic = Elementwise(_logistic, lambda y, x: 0.25 * sech_squared(0.5 * x))


def _share(a: Value, b: Value, log_base: float = 1.0) -> Value:
    """The weight of `a` in a sum of exponentials. Equal infinities share equally."""
    gap = a - b
    gap = where((a == b) & (gap != gap), 0.0, gap)
    return logistic(gap if log_base == 1.0 else gap * log_base)


# From a - b, not as exp(a - y): y has absorbed the smaller term when both are large.
logaddexp = Elementwise(np.logaddexp, lambda y, a, b: _share(a, b), lambda y, a, b: _share(b, a))
logaddexp2 = Elementwise(
    np.logaddexp2, lambda y, a, b: _share(a, b, _LN2), lambda y, a, b: _share(b, a, _LN2)
)
