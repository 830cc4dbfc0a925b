"""The error function and the normal distribution."""

import math

import numpy as np
from scipy import special

from duals._core.operations import Elementwise
from duals._rules.exponential import exp
from duals._rules.ladders import horner, ladder
from duals._rules.powers import square
from duals._typing import Value

_PEAK = 2 / math.sqrt(math.pi)  # the slope of erf at 0
_ROOT_HALF = math.sqrt(0.5)

erf = Elementwise(special.erf, lambda y, x: _PEAK * exp(-square(x)))
erfc = Elementwise(special.erfc, lambda y, x: -_PEAK * exp(-square(x)))
erfi = Elementwise(special.erfi, lambda y, x: _PEAK * exp(square(x)))
ndtr = Elementwise(special.ndtr, lambda y, x: exp(-0.5 * square(x)) / math.sqrt(2 * math.pi))


def _erfcx_ratios(k: int, x: Value) -> tuple[Value, list[Value]]:
    """Where x is in the tail, and there f[j] / f[j - 1] for j = 1..k, with f[j] derivative j of erfcx.

    f[j + 1] = 2x f[j] + 2j f[j - 1] loses about exp(2x √(2j)) upwards, and gains as much downwards.
    """
    start = 2 / math.sqrt(max(k / 2, 1))
    tail = np.real(x) > start
    twice, ratios = 2.0 * np.where(tail, x, start), []
    ratio: Value = 0.0
    for j in range(math.ceil((20 / start + math.sqrt(2 * k)) ** 2 / 2), 0, -1):
        ratio = 2 * j / (ratio - twice)
        if j <= k:
            ratios.append(ratio)
    return tail, ratios[::-1]


def _erfcx_derivative(k: int, x: Value) -> Value:
    tail, ratios = _erfcx_ratios(k, x)
    value = special.erfcx(x)
    before, now = value, 2.0 * x * value - _PEAK
    for j in range(1, k):
        before, now = now, 2.0 * x * now + 2 * j * before
    return np.where(tail, math.prod(ratios, start=value), now)


_erfcx_rung = ladder("erfcx", _erfcx_derivative)
erfcx = Elementwise(special.erfcx, lambda y, x: _erfcx_rung(1)(x))


def _dawsn_derivative(k: int, x: Value) -> Value:
    """By f' = 1 - 2x f, or where that cancels, by the series Σ (2j - 1)!! / (2^(j + 1) x^(2j + 1))."""
    far = np.abs(np.real(x)) > 6.5 + k / 8 + np.abs(np.imag(x))
    before = special.dawsn(x)
    now = 1.0 - 2.0 * x * before
    for j in range(1, k):
        before, now = now, -2.0 * x * now - 2 * j * before
    inverse = 1.0 / np.where(far, x, 8.0)
    # In powers of 36 / x², so that no coefficient overflows in single precision.
    terms = [math.prod(range(1, 2 * j, 2)) * math.perm(2 * j + k, k) / (2 * 72**j) for j in range(40)]
    return np.where(far, horner(terms, 36.0 * inverse * inverse) * inverse * (-inverse) ** k, now)


_dawsn_rung = ladder("dawsn", _dawsn_derivative)
dawsn = Elementwise(special.dawsn, lambda y, x: _dawsn_rung(1)(x))


def _inverse_mills(x: Value) -> Value:
    """The normal density over the normal distribution function."""
    return _PEAK * _ROOT_HALF / special.erfcx(-_ROOT_HALF * x)


def _mills_excess(x: Value) -> Value:
    """x + inverse_mills(x), whose terms cancel far below zero."""
    tail, (ratio,) = _erfcx_ratios(1, -_ROOT_HALF * x)
    return np.where(tail, -_ROOT_HALF * ratio, x + _inverse_mills(x))[()]


inverse_mills: Elementwise = Elementwise(_inverse_mills, lambda y, x: -y * mills_excess(x))
mills_excess: Elementwise = Elementwise(_mills_excess, lambda y, x: 1.0 - y * inverse_mills(x))
log_ndtr = Elementwise(special.log_ndtr, lambda y, x: inverse_mills(x))


def _ndtri_slope(p: Value) -> Value:
    """√(2π) exp(z² / 2) with z = ndtri(p), from the tail's mass: exp would magnify the rounding of z."""
    mass = np.minimum(p, 1.0 - p)
    scaled = special.erfcx(-_ROOT_HALF * special.ndtri(mass))
    return np.where(mass == 0, 1.0, scaled)[()] / (_PEAK * _ROOT_HALF * mass)


ndtri_slope: Elementwise = Elementwise(_ndtri_slope, lambda y, p: ndtri(p) * y * y, domain=(0, 1))
ndtri: Elementwise = Elementwise(special.ndtri, lambda y, p: ndtri_slope(p), domain=(0, 1))
erfinv = Elementwise(special.erfinv, lambda y, x: exp(square(y)) / _PEAK, domain=(-1, 1))
erfcinv = Elementwise(special.erfcinv, lambda y, x: -0.5 * _ROOT_HALF * ndtri_slope(0.5 * x), domain=(0, 2))
