"""Exponential and trigonometric integrals, and hypergeometric functions."""

import math
from collections.abc import Callable

from scipy import special

from duals._core.operations import POSITIVE, REALS, Elementwise
from duals._core.types import Value
from duals._rules.constant import isinf
from duals._rules.exponential import exp
from duals._rules.ladders import sinc
from duals._rules.powers import square
from duals._rules.structure import real, where
from duals._rules.trigonometric import cos, sin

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

# Partials get every operand in the dtype of the result, and SciPy takes only real parameters.
hyp1f1: Elementwise = Elementwise(
    special.hyp1f1,
    None,
    None,
    lambda y, a, b, x: a / b * hyp1f1(real(a) + 1.0, real(b) + 1.0, x),
    domain=(POSITIVE, POSITIVE, REALS),
)
hyp2f1: Elementwise = Elementwise(
    special.hyp2f1,
    None,
    None,
    None,
    lambda y, a, b, c, x: a * b / c * hyp2f1(real(a) + 1.0, real(b) + 1.0, real(c) + 1.0, x),
    domain=(POSITIVE, POSITIVE, POSITIVE, (-1, 1)),
)
