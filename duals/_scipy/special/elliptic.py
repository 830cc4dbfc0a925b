"""The complete elliptic integrals, which are π/2 · 2F1(a, 1/2; 1; m) with a = 1/2 for K and -1/2 for E."""

import functools
import math

import numpy as np
from scipy import special

from duals._core.operations import Elementwise
from duals._core.types import Value
from duals._rules.ladders import ladder


def _derivative(a: float, k: int, m: Value) -> Value:
    """As a hypergeometric function, or where SciPy's loses digits, from K and E, which cancel near 0."""
    outer = (m < -30) | ((m > 0.9) & (m < 1))
    factor = math.prod(((a + j) * (0.5 + j) / (1 + j) for j in range(k)), start=math.pi / 2)
    inside = factor * special.hyp2f1(a + k, 0.5 + k, 1.0 + k, np.where(outer, 0.0, m))
    first, second = special.ellipk(m), special.ellipe(m)
    before, now = (first, second / (1.0 - m) - first) if a > 0 else (second, second - first)
    now = 0.5 * now / m
    for j in range(k - 1):  # the hypergeometric equation, differentiated j times
        terms = (a + j) * (0.5 + j) * (before / m) - ((1 + j) / m - (a + 1.5 + 2 * j)) * now
        before, now = now, terms / (1.0 - m)
    return np.where(outer & (m > -math.inf), now, np.where(outer, 0.0, inside))


_first_kind = ladder("ellipk", functools.partial(_derivative, 0.5))
_second_kind = ladder("ellipe", functools.partial(_derivative, -0.5))
ellipk = Elementwise(special.ellipk, lambda y, m: _first_kind(1)(m), domain=(-math.inf, 1))
ellipe = Elementwise(special.ellipe, lambda y, m: _second_kind(1)(m), domain=(-math.inf, 1))
