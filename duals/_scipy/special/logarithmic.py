"""The logistic function, entropies, robust losses and other relatives of exp and log."""

import math

import numpy as np
from scipy import special

from duals._core.operations import POSITIVE, REALS, Elementwise, Interval, Rule
from duals._core.types import Value
from duals._rules.exponential import exp, log, log1p, logistic, ratio
from duals._rules.ladders import ladder, quotient_derivative
from duals._rules.powers import free_power
from duals._rules.structure import real, where
from duals._rules.trigonometric import direction_cosine, sin

_ABOVE_MINUS_ONE = (-1.0, math.inf)

expit = Elementwise(special.expit, *logistic.partials)
log_expit = Elementwise(special.log_expit, lambda y, x: logistic(-x))
logit = Elementwise(special.logit, lambda y, p: 1.0 / (p * (1.0 - p)), domain=(0, 1))
exp10 = Elementwise(special.exp10, lambda y, x: y * math.log(10))
cosm1 = Elementwise(special.cosm1, lambda y, x: -sin(x))

xlogy = Elementwise(
    special.xlogy, lambda y, a, b: log(b), lambda y, a, b: ratio(a, b), domain=(REALS, POSITIVE)
)
xlog1py = Elementwise(
    special.xlog1py,
    lambda y, a, b: log1p(b),
    lambda y, a, b: ratio(a, 1.0 + b),
    domain=(REALS, _ABOVE_MINUS_ONE),
)
entr = Elementwise(special.entr, lambda y, p: -1.0 - log(p), domain=POSITIVE)


def _log_ratio(p: Value, q: Value) -> Value:
    """log(p / q), also where the quotient leaves the range of floats."""
    gap = np.log(p) - np.log(q)
    return np.where(np.abs(gap) < 50, np.log(p / q), gap)[()]


log_ratio = Elementwise(_log_ratio, lambda y, p, q: 1.0 / p, lambda y, p, q: -1.0 / q, domain=POSITIVE)
rel_entr = Elementwise(
    special.rel_entr, lambda y, p, q: log_ratio(p, q) + 1.0, lambda y, p, q: -ratio(p, q), domain=POSITIVE
)
kl_div = Elementwise(
    special.kl_div, lambda y, p, q: log_ratio(p, q), lambda y, p, q: 1.0 - ratio(p, q), domain=POSITIVE
)

_exprel_rung = ladder("exprel", lambda k, x: quotient_derivative(k, x, np.expm1(x), (np.exp(x),)))
exprel = Elementwise(special.exprel, lambda y, x: _exprel_rung(1)(x))


def _boxcox(ufunc: Rule, logarithm: Elementwise, slope: Rule, domain: Interval) -> Elementwise:
    """(exp(λ L) - 1) / λ = L exprel(λ L) with L = logarithm(x), which is smooth through λ = 0."""

    def evaluate(x: Value, power: Value) -> Value:
        size = logarithm.evaluate(x)
        return size * size * _exprel_rung(1).evaluate(power * size)

    def curvature(y: Value, x: Value, power: Value) -> Value:
        size = logarithm(x)
        return size * size * size * _exprel_rung(2)(power * size)

    # An operation, since the chain rule through L would underflow before it divides by x.
    partial = Elementwise(
        evaluate,
        lambda y, x, power: logarithm(x) * slope(x, power),
        curvature,
        name=f"{ufunc.__name__}_slope",
    )
    return Elementwise(
        ufunc,
        lambda y, x, power: slope(x, power),
        lambda y, x, power: partial(x, power),
        domain=(domain, REALS),
    )


def _power_of_one_plus(x: Value, power: Value) -> Value:
    """(1 + x)^(power - 1). The sum loses a small x, and exp magnifies the rounding of a large logarithm."""
    return where(x > 1, free_power(1.0 + x, power - 1.0), exp((power - 1.0) * log1p(x)))


boxcox = _boxcox(special.boxcox, log, lambda x, power: free_power(x, power - 1.0), POSITIVE)
boxcox1p = _boxcox(special.boxcox1p, log1p, _power_of_one_plus, _ABOVE_MINUS_ONE)

huber = Elementwise(
    special.huber,
    lambda y, delta, r: where(r > delta, r - delta, where(r < -delta, -r - delta, 0.0)),
    lambda y, delta, r: where(r > delta, delta, where(r < -delta, -delta, r)),
    domain=(POSITIVE, REALS),
)
pseudo_huber = Elementwise(
    special.pseudo_huber,
    None,
    lambda y, delta, r: delta * direction_cosine(r, delta),
    domain=(POSITIVE, REALS),
)


def _lambertw(z: Value, branch: Value, tolerance: Value) -> Value:
    return special.lambertw(z, np.real(branch).astype(np.int64), np.real(tolerance))


def _lambertw_slope(y: Value, z: Value, branch: Value, tolerance: Value) -> Value:
    """exp(-y) / (1 + y). Away from 0, exp(-y) is y / z, which does not magnify the rounding of y."""
    near = (real(y) < 1) & (real(y) > -1)
    return where(near, exp(-where(near, y, 0.0)), y / where(near, 1.0, z)) / (1.0 + y)


lambertw = Elementwise(_lambertw, _lambertw_slope, None, None)
