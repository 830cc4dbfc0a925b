"""The beta function, and its distribution."""

import functools
import math

import numpy as np
from scipy import special

from duals._core.operations import POSITIVE, Elementwise
from duals._core.types import Value
from duals._rules.exponential import exp, log, log1p
from duals._rules.ladders import replaced
from duals._rules.powers import fixed_power
from duals._rules.structure import where
from duals._scipy.special.gamma import psi_rise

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


def _density(a: Value, b: Value, x: Value) -> Value:
    """By logarithms only where the beta function leaves the range of floats."""
    scale = betaln(a, b)
    by_logs = (scale < -60) & (x > 0) & (x < 1)
    inner = where(by_logs, x, 0.5)
    by_power = fixed_power(x, a - 1.0) * fixed_power(1.0 - x, b - 1.0) * exp(-where(scale < -60, 0.0, scale))
    return where(by_logs, exp((a - 1.0) * log(inner) + (b - 1.0) * log1p(-inner) - scale), by_power)


betainc = Elementwise(
    special.betainc, None, None, lambda y, a, b, x: _density(a, b, x), domain=(POSITIVE, POSITIVE, (0, 1))
)
