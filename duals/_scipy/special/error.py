"""The error function and the normal distribution."""

import itertools
import math
import operator

import numpy as np
from scipy import special

from duals._core.operations import Elementwise
from duals._core.types import Value
from duals._rules.exponential import exp
from duals._rules.ladders import ladder
from duals._rules.powers import square
from duals._scipy.special.faddeeva import PEAK, erfcx_ratios

_ROOT_HALF = math.sqrt(0.5)

erf = Elementwise(special.erf, lambda y, x: PEAK * exp(-square(x)))
erfc = Elementwise(special.erfc, lambda y, x: -PEAK * exp(-square(x)))
erfi = Elementwise(special.erfi, lambda y, x: PEAK * exp(square(x)))
ndtr = Elementwise(special.ndtr, lambda y, x: exp(-0.5 * square(x)) / math.sqrt(2 * math.pi))


def _inverse_mills(x: Value) -> Value:
    """The normal density over the normal distribution function."""
    return PEAK * _ROOT_HALF / special.erfcx(-_ROOT_HALF * x)


def _log_erfcx_derivative(ratios: list[Value]) -> Value:
    """The cumulant that belongs to the last of the moments f[j] / f[0]."""
    moments = list(itertools.accumulate(ratios, operator.mul))
    cumulants: list[Value] = []
    for n, moment in enumerate(moments):
        terms = (float(math.comb(n, j)) * cumulants[j] * moments[n - 1 - j] for j in range(n))
        cumulants.append(moment - sum(terms))
    return cumulants[-1]


def _log_ndtr_derivative(k: int, x: Value) -> Value:
    """For k ≥ 2, by m' = -m (x + m) with m = inverse_mills(x).

    That cancels below zero, so there it comes from log_ndtr(x) = log(erfcx(-x / √2) / 2) - x² / 2.
    """
    tail, ratios = erfcx_ratios(k, -_ROOT_HALF * x)
    below = (-_ROOT_HALF) ** k * _log_erfcx_derivative(ratios) - (k == 2)
    slopes = [_inverse_mills(x)]
    sums = [np.where(slopes[0] == 0, 0.0, x) + slopes[0]]  # a zero density beats an infinite x
    for n in range(k - 1):
        slopes.append(-sum(float(math.comb(n, j)) * slopes[j] * sums[n - j] for j in range(n + 1)))
        sums.append(slopes[-1] + (n == 0))
    return np.where(tail, below, slopes[-1])


_log_ndtr_rung = ladder("log_ndtr", _log_ndtr_derivative)
inverse_mills = Elementwise(_inverse_mills, lambda y, x: _log_ndtr_rung(2)(x))
log_ndtr = Elementwise(special.log_ndtr, lambda y, x: inverse_mills(x))


def _ndtri_slope(p: Value) -> Value:
    """√(2π) exp(z² / 2) with z = ndtri(p), from the tail's mass: exp would magnify the rounding of z."""
    mass = np.minimum(p, 1.0 - p)
    scaled = special.erfcx(-_ROOT_HALF * special.ndtri(mass))
    return np.where(mass == 0, 1.0, scaled)[()] / (PEAK * _ROOT_HALF * mass)


ndtri_slope: Elementwise = Elementwise(_ndtri_slope, lambda y, p: ndtri(p) * y * y, domain=(0, 1))
ndtri: Elementwise = Elementwise(special.ndtri, lambda y, p: ndtri_slope(p), domain=(0, 1))
erfinv = Elementwise(special.erfinv, lambda y, x: exp(square(y)) / PEAK, domain=(-1, 1))
erfcinv = Elementwise(special.erfcinv, lambda y, x: -0.5 * _ROOT_HALF * ndtri_slope(0.5 * x), domain=(0, 2))
