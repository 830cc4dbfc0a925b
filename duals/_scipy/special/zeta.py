"""The zeta functions of Hurwitz and Riemann."""

import math

import numpy as np
from scipy import special

from duals._core.operations import POSITIVE, Elementwise, Rule
from duals._core.types import Value
from duals._scipy.special import jets
from duals._scipy.special.expansions import Family, Orders, OutOfReachError, by_jets, piecewise
from duals._scipy.special.formulas import ufunc_named
from duals._scipy.special.jets import value

# B[2j] / (2j)! for j = 1..12, with B the Bernoulli numbers.
BERNOULLI = [-2 * float(special.zeta(2 * j)) / (-4 * math.pi**2) ** j for j in range(1, 13)]


def _sum(s: Value, q: Value) -> Value:
    """Ten terms, and the rest by the formula of Euler and Maclaurin."""
    end = q + 10.0
    rest, rising = end / (s - 1) + 0.5, s / end
    for j, weight in enumerate(BERNOULLI):
        rest = rest + weight * rising
        rising = rising * ((s + (2 * j + 1)) / end) * ((s + (2 * j + 2)) / end)
    last = jets.power(end, -s)
    return sum(jets.power(q + j, -s) for j in range(10)) + jets.select(value(last) == 0, 0.0, last * rest)


def _hurwitz(orders: Orders, s: Value, q: Value) -> Value:
    """A derivative by q raises s, and so leaves the pole behind."""

    def expand(s: Value, q: Value) -> Value:
        if np.any((q < 0) & (value(s) % 1 == 0)):
            raise OutOfReachError("for a negative q it is real only at whole s")
        raised = piecewise((s + orders[1], q), ((value(s) > 1) & (q > 0), _sum))
        return math.prod((-s - j for j in range(orders[1])), start=raised)

    return by_jets(expand)((orders[0], 0), s, q)


def _riemann(s: Value) -> Value:
    def direct(s: Value) -> Value:
        return _sum(s, np.ones_like(value(s)))

    def reflected(s: Value) -> Value:
        size = jets.exp(jets.gammaln(1 - s) + (s - 1) * math.log(2 * math.pi))
        return 2 * size * jets.sinpi(s / 2) * direct(1 - s)

    return piecewise((s,), (value(s) > 1100, 1.0), (value(s) > -0.25, direct), (True, reflected))


def _zeta(s: Value, q: Value) -> Value:
    """Hurwitz's. SciPy wraps this ufunc in a function."""
    return special.zeta(s, q)


zeta: Elementwise = Elementwise(
    _zeta,
    Family("zeta", 2, _hurwitz).partials[0],
    lambda y, s, q: -s * zeta(s + 1.0, q),
    domain=((1, math.inf), POSITIVE),
)
_RIEMANN = Family("zeta", 1, by_jets(_riemann))
RULES: dict[str, Rule] = {
    "_zeta": zeta,
    **{name: Elementwise(ufunc_named(name), *_RIEMANN.partials) for name in ("_riemann_zeta", "zetac")},
}
