"""`pearson3` for a small skew, which SciPy takes from a gamma distribution of a huge shape, or as normal.

With e = skew / 2 that shape is 1 / e², and its argument (1 + u) / e², where u = e x. The formulas here are
Stirling's and Temme's expansions in e.
"""

import functools
from typing import Any

import numpy as np

from duals._array.handle import as_value
from duals._core.tags import derivative_order
from duals._rules.ladders import horner
from duals._scipy.parts import fixed
from duals._scipy.special.composites import dispatching
from duals._scipy.special.incomplete import STIRLING
from duals._scipy.stats.multivariate import LOG_ROOT_TAU
from duals._scipy.stats.near_zero import near_zero

_TERMS = 24


def _is_near(x: Any, skew: Any) -> Any:
    return (abs(skew) < 0.2) & (abs(skew * x) < 1)


def _gap(u: Any) -> Any:
    """(u - log1p(u)) / u², by the series of log1p(u) = 2 artanh(r), which is quick for |u| < 0.6."""
    r = u / (2 + u)
    return (1 - 2 * r / (2 + u) * horner([1 / (2 * k + 3) for k in range(_TERMS)], r * r)) / (2 + u)


@near_zero("pearson3_gen._logpdf", _is_near)
def _logpdf(x: Any, skew: Any) -> Any:
    e = skew / 2
    return -x * x * _gap(e * x) - np.log1p(e * x) - e * e * horner(STIRLING, e**4) - LOG_ROOT_TAU


@functools.cache
def _stretch() -> list[float]:
    """The Taylor coefficients of η / u = u' - η, where η² / 2 = u - log1p(u), and so u u' = η (1 + u)."""
    u = [0.0, 1.0]
    for n in range(2, _TERMS + 1):
        u.append((u[-1] - sum(j * u[j] * u[n + 1 - j] for j in range(2, n))) / (n + 1))
    return [(n + 1) * term - (n == 1) for n, term in enumerate(u[1:])]


@near_zero("pearson3_gen._cdf", _is_near)
def _cdf(x: Any, skew: Any) -> Any:
    """In z = η / e the density is the normal one times η / u, whose powers are integrated by parts."""
    e = skew / 2
    z, terms = x * np.sqrt(2 * _gap(e * x)), list[Any]([0.0, 0.0])
    for n in reversed(range(_TERMS)):
        terms.insert(0, _stretch()[n] + (n + 1) * e * e * terms[1])
    total, *rest = terms
    return dispatching("ndtr")(z) - e * np.exp(-z * z / 2 - LOG_ROOT_TAU) * horner(rest, e * z) / total


near_zero("pearson3_gen._sf", _is_near)(lambda x, skew: _cdf(-x, -skew))


@near_zero("pearson3_gen._ppf", lambda q, skew: _is_near(dispatching("ndtri")(q) * 1.2, skew))
def _ppf(q: Any, skew: Any) -> Any:
    """By Newton's steps in the nearer tail, from Wilson and Hilferty's estimate. Each doubles the orders."""
    sign = np.where(fixed(q) > 0.5, -1.0, 1.0)
    mass, skew = (1 - sign) / 2 + sign * q, sign * skew
    sixth = fixed(skew) / 6
    z = dispatching("ndtri")(fixed(mass)) - sixth
    x = z * (1 + sixth * z * (1 + sixth * z / 3))
    for at in range(5 + derivative_order(as_value(mass + skew)).bit_length()):
        m, s = (fixed(mass), fixed(skew)) if at < 5 else (mass, skew)  # the first find the value
        below = _cdf(x, s)
        x = x - np.log(below / m) * below / np.exp(_logpdf(x, s))
    return sign * x
