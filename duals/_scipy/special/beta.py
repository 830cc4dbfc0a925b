"""The beta function, and binomial coefficients."""

import functools
import math

import numpy as np
from scipy import special

from duals._core.operations import POSITIVE, Elementwise
from duals._core.types import Value
from duals._rules.ladders import replaced
from duals._rules.revalued import revalued_exp
from duals._rules.structure import where
from duals._scipy.special.formulas import constant, formulas
from duals._scipy.special.gamma import gamma, gammaln, psi, psi_rise, rgamma
from duals._scipy.special.logarithmic import sinpi

_STEP = 0.2  # of the trapezoid rule, whose error is about exp(-π² / step)
_MARGIN = 50.0  # beyond which the integrand has fallen by exp(-margin)


def _is_near_a_pole(a: Value, b: Value) -> Value:
    return (a > 0) & (b > 0) & ((a < 0.01) | (b < 0.01)) & (a + b < math.inf)


def _integral(i: int, j: int, a: Value, b: Value) -> Value:
    """∫ t^(a - 1) (1 - t)^(b - 1) log(t)^i log(1 - t)^j dt for i ≥ 1 and vectors, in s = logit(t).

    For j = 0 the pole, which is the integral for b = 1, is taken apart.
    """
    a, b, margin = a.astype(float)[:, None], b.astype(float)[:, None], _MARGIN + 3 * (i + j)
    s = _STEP * np.arange(-(margin + np.log1p(b.max())) // _STEP, (margin + np.log1p(a.max())) // _STEP)
    left, right = special.log_expit(s), special.log_expit(-s)
    if j:
        return _STEP * np.sum(np.exp(a * left + b * right) * left**i * right**j, -1)
    rest = np.exp(a * left + right) * np.expm1((b - 1) * right) * left**i
    return _STEP * np.sum(rest, -1) - math.factorial(i) * (-1 / a[:, 0]) ** (i + 1)


@functools.cache
def _near_a_pole(i: int, j: int) -> Elementwise:
    """The derivative i times by a and j times by b, near a pole, where products of psi cancel. Else 0."""

    def evaluate(a: Value, b: Value) -> Value:
        near = _is_near_a_pole(a, b)
        return replaced(np.zeros(near.shape, a.dtype), near, functools.partial(_integral, i, j), a, b)[()]

    partials = (lambda y, a, b: _near_a_pole(i + 1, j)(a, b), lambda y, a, b: _near_a_pole(i, j + 1)(a, b))
    return Elementwise(evaluate, *partials, name=f"derivative_{i}_{j}_of_beta")


def _beta_slope(y: Value, a: Value, b: Value) -> Value:
    return where(_is_near_a_pole(a, b), _near_a_pole(1, 0)(a, b), -y * psi_rise(a, b))


beta = Elementwise(special.beta, _beta_slope, lambda y, a, b: _beta_slope(y, b, a), domain=POSITIVE)
betaln = Elementwise(
    special.betaln, lambda y, a, b: -psi_rise(a, b), lambda y, a, b: -psi_rise(b, a), domain=POSITIVE
)

_log_poch = Elementwise(
    lambda x, m: special.gammaln(x + m) - special.gammaln(x),
    lambda y, x, m: psi_rise(x, m),
    lambda y, x, m: psi(x + m),
    name="log_poch",
)


def _binom(n: Value, k: Value) -> Value:
    """Where k or n - k is negative, 1 / gamma has its zeros. The reflection formula has them as a sine."""
    swapped = k > n - k
    small, large = where(swapped, n - k, k), where(swapped, k, n - k)
    regular = small > -0.5
    logarithm = _log_poch(where(regular, large + 1.0, 1.0), where(regular, small, 0.0))
    logarithm = logarithm - gammaln(where(regular, small + 1.0, 1.0))
    one_sided = ~regular & (large > -0.5)
    reflected = beta(where(one_sided, n + 1.0, 1.0), where(one_sided, -small, 1.0)) * sinpi(-small) / math.pi
    direct = gamma(n + 1.0) * rgamma(small + 1.0) * rgamma(large + 1.0)
    return where(
        regular, revalued_exp(logarithm, constant("binom")(n, k)), where(one_sided, reflected, direct)
    )


RULES = formulas(binom=_binom, _lgam1p=lambda x: gammaln(1.0 + x))
