"""The logistic function, entropies, robust losses and other relatives of exp and log."""

import math

import numpy as np
from scipy import special

from duals._core.operations import POSITIVE, REALS, Elementwise, Interval, Rule
from duals._core.types import Value
from duals._rules import powers
from duals._rules.constant import isinf, rint
from duals._rules.exponential import exp, expm1, log, log1p, logistic, ratio
from duals._rules.ladders import ladder, quotient_derivative
from duals._rules.piecewise import remainder
from duals._rules.powers import free_power, square
from duals._rules.structure import real, where
from duals._rules.trigonometric import direction_cosine, sin
from duals._scipy.special.formulas import constant, formulas, inverse, ufunc_named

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
        is_at_the_end = (size == -np.inf) & (power > 0)  # where the function is -1 / λ
        return np.where(
            is_at_the_end, 1 / (power * power), size * size * _exprel_rung(1).evaluate(power * size)
        )[()]

    def curvature(y: Value, x: Value, power: Value) -> Value:
        size = logarithm(x)
        is_at_the_end = (size == -np.inf) & (power > 0)
        size, end = where(is_at_the_end, 0.0, size), where(is_at_the_end, power, 1.0)
        return where(
            is_at_the_end, -2.0 / (end * end * end), size * size * size * _exprel_rung(2)(power * size)
        )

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


def _bend(y: Value, delta: Value, r: Value) -> Value:
    """-(1 - c)² (2 + c), with c = delta / hypot(delta, r)."""
    c = direction_cosine(delta, r)
    return -square(square(direction_cosine(r, delta)) / (1.0 + c)) * (2.0 + c)


def _twist(y: Value, delta: Value, r: Value) -> Value:
    return direction_cosine(r, delta) * square(direction_cosine(r, delta))


# Each slope is an operation, since differentiating its formula would cancel.
_by_delta = Elementwise(
    lambda delta, r: r * np.square(r / (np.hypot(delta, r) + delta)) * direction_cosine.evaluate(r, delta),
    _bend,
    _twist,
    name="pseudo_huber_by_delta",
)
_by_residual = Elementwise(
    lambda delta, r: delta * direction_cosine.evaluate(r, delta),
    _twist,
    lambda y, delta, r: _twist(y, r, delta),
    name="pseudo_huber_by_residual",
)
pseudo_huber = Elementwise(
    special.pseudo_huber,
    lambda y, delta, r: _by_delta(delta, r),
    lambda y, delta, r: _by_residual(delta, r),
    domain=(POSITIVE, REALS),
)


def _lambertw(z: Value, branch: Value, tolerance: Value) -> Value:
    return special.lambertw(z, np.real(branch).astype(np.int64), np.real(tolerance))


def _lambertw_slope(y: Value, z: Value, branch: Value, tolerance: Value) -> Value:
    """exp(-y) / (1 + y). Away from 0, exp(-y) is y / z, which does not magnify the rounding of y."""
    near = (real(y) < 1) & (real(y) > -1)
    return where(near, exp(-where(near, y, 0.0)), y / where(near, 1.0, z)) / (1.0 + y)


lambertw = Elementwise(_lambertw, _lambertw_slope, None, None)


def sinpi(x: Value) -> Value:
    """With exact zeros."""
    whole = rint(x)
    return sin(math.pi * (x - whole)) * (1.0 - 2.0 * remainder(whole, 2.0))


def _cospi(x: Value) -> Value:
    return sinpi(0.5 - (x - 2.0 * rint(0.5 * x)))


RULES: dict[str, Rule] = {
    "_lambertw": lambertw,
    "wrightomega": Elementwise(special.wrightomega, lambda y, z: where(isinf(y), 1.0, y / (1.0 + y))),
    "inv_boxcox": inverse("inv_boxcox", boxcox.partials, "xl", "pl"),
    "inv_boxcox1p": inverse("inv_boxcox1p", boxcox1p.partials, "xl", "pl"),
    "_log1pmx": Elementwise(ufunc_named("_log1pmx"), lambda y, x: -x / (1.0 + x)),
    "_log1mexp": Elementwise(ufunc_named("_log1mexp"), lambda y, x: -1.0 / expm1(-x)),
    "round": constant("round"),
    **formulas(
        powm1=powers.power,
        _sinpi=sinpi,
        _cospi=_cospi,
        sindg=lambda x: sinpi(x / 180),
        cosdg=lambda x: _cospi(x / 180),
        tandg=lambda x: sinpi(x / 180) / _cospi(x / 180),
        cotdg=lambda x: _cospi(x / 180) / sinpi(x / 180),
        radian=lambda degrees, minutes, seconds: (degrees + minutes / 60 + seconds / 3600) * (math.pi / 180),
    ),
}
