"""Exponential and trigonometric integrals."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from duals._core.operations import POSITIVE, Elementwise, Rule
from duals._core.types import Value
from duals._rules.constant import isinf, trunc
from duals._rules.exponential import cosh, exp, log
from duals._rules.ladders import ladder, quotient_derivative, sinc
from duals._rules.powers import square
from duals._rules.structure import where
from duals._rules.trigonometric import cos, sin
from duals._scipy.special.expansions import real_only
from duals._scipy.special.logarithmic import exprel

_QUARTER_TURN = math.pi / 2


def _fading(slope: Callable[[Value], Value]) -> Callable[[Value, Value], Value]:
    """The partial for a `slope` that oscillates as it falls, and so is NaN at infinity for its limit, 0."""
    return lambda y, x: where(isinf(x), 0.0, slope(where(isinf(x), 1.0, x)))


exp1 = Elementwise(special.exp1, lambda y, x: -exp(-x) / x, domain=POSITIVE)
expi = Elementwise(special.expi, lambda y, x: exp(x) / x, domain=POSITIVE)
sine_integral = Elementwise(
    lambda x: special.sici(x)[0], _fading(lambda x: sinc(x / math.pi)), name="sine_integral"
)
cosine_integral = Elementwise(
    lambda x: special.sici(x)[1], _fading(lambda x: cos(x) / x), name="cosine_integral", domain=POSITIVE
)
fresnel_sine = Elementwise(
    lambda x: special.fresnel(x)[0], lambda y, x: sin(_QUARTER_TURN * square(x)), name="fresnel_sine"
)
fresnel_cosine = Elementwise(
    lambda x: special.fresnel(x)[1], lambda y, x: cos(_QUARTER_TURN * square(x)), name="fresnel_cosine"
)


def _expn_derivative(k: int, n: Value, x: Value) -> Value:
    """(-1)ᵏ E(n - k), which for a negative index is an incomplete gamma function."""
    index = n - k
    shape = np.maximum(1 - index, 1)
    below = special.gamma(shape) * special.gammaincc(shape, x) * x**-shape
    return (-1) ** k * np.where(index > 0, special.expn(np.maximum(index, 1), x), below)


def _sinhc_derivative(k: int, x: Value) -> Value:
    """Of sinh(x) / x."""
    if k == 0:
        return np.where(x == 0, 1.0, np.sinh(x) / x)
    return quotient_derivative(k, x, np.sinh(x), (np.cosh(x), np.sinh(x)))


_expn_rung, _sinhc_rung = ladder("expn", _expn_derivative, fixed=1), ladder("shichi", _sinhc_derivative)
_shi = Elementwise(lambda x: special.shichi(x)[0], lambda y, x: _sinhc_rung(0)(x), name="shichi")
_chi = Elementwise(lambda x: special.shichi(x)[1], lambda y, x: cosh(x) / x, name="shichi")

RULES: dict[str, Rule] = {
    "fresnel": lambda x: (fresnel_sine(x), fresnel_cosine(x)),
    "sici": lambda x: (sine_integral(x), cosine_integral(x)),
    "shichi": lambda x: (_shi(x), _chi(x)),
    "expn": Elementwise(special.expn, lambda y, n, x: 0.0, lambda y, n, x: _expn_rung(1)(trunc(n), x)),
    "spence": Elementwise(special.spence, lambda y, x: -1.0 / exprel(log(real_only("spence", x)))),
}
