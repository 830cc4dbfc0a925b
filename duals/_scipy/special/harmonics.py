"""Legendre's functions and the spherical harmonics.

SciPy's generalised ufuncs for them give the value and up to two derivatives, along further axes.
Those derivatives are not right at the poles, so the rules do not use them.
"""

import functools
import math
from typing import Any

import numpy as np
from scipy import special

from duals._core.operations import Constant, Rule
from duals._core.types import Value
from duals._rules.constant import trunc
from duals._rules.exponential import exp
from duals._rules.piecewise import absolute, remainder
from duals._rules.powers import fixed_power
from duals._rules.structure import real, stack, where
from duals._rules.trigonometric import one_minus_square
from duals._scipy.special.expansions import Family, Orders, on_vectors
from duals._scipy.special.formulas import formulas, like
from duals._scipy.special.polynomials import ultraspherical
from duals.errors import DerivativeLostError


def _factor(n: Value, m: Value, norm: Value) -> Value:
    """Of (1 - x²)^(|m| / 2) times a Gegenbauer function, but for the sign (-1)ᵐ of a positive m."""
    size = np.abs(m)
    if np.any((n + size > 1000) & (size > 20)):
        raise DerivativeLostError(
            "duals has no derivative of an associated Legendre function of such a high degree and order. "
            "Write it with scipy.special.sph_legendre_p."
        )
    odd = special.gammaln(size + 0.5) + size * math.log(2) - math.log(math.pi) / 2  # log (2|m| - 1)!!
    top, bottom = n + size + 1, np.where((n < size) & (n % 1 == 0), 1, n - size + 1)
    ratio = special.gammaln(top) - special.gammaln(bottom)
    plain = np.where(m < 0, special.gammasgn(bottom) * np.exp(odd - ratio), np.exp(odd))
    return np.where(norm, np.sqrt(n + 0.5) * np.exp(odd - ratio / 2), plain).astype(n.dtype)[()]


_legendre_factor = Constant(_factor)


def _associated(norm: bool, n: Value, m: Value, x: Value, cut: Value = 2) -> Value:
    """With `cut` 3, the root is that of x² - 1 which is near x far from 0."""
    size = absolute(m)
    is_odd, rest = remainder(size, 2.0) == 1, one_minus_square(x)
    is_negative = is_odd & where(cut == 3, real(x) < 0, m > 0)
    root = fixed_power(where(cut == 3, -rest, rest), 0.5 * size) * _legendre_factor(n, m, norm)
    return where(is_negative, -root, root) * ultraspherical(n - size, size + 0.5, x)


def _legendre(k: int, n: Value, x: Value) -> Value:
    return math.prod(range(1, 2 * k, 2)) * ultraspherical(where(n < 0, math.nan, n - k), k + 0.5, x)


@on_vectors
def _polar_derivative(orders: Orders, n: Value, m: Value, theta: Value) -> Value:
    """By the operators that raise and lower m, which hold at the poles too. SciPy takes |sin θ|."""
    side = np.where(np.sin(theta) < 0, -0.5, 0.5)
    orders_m = [m + j for j in range(-orders[2], orders[2] + 1, 2)]
    values = [special.sph_legendre_p(n.astype(int), j.astype(int), theta)[0] for j in orders_m]
    while len(values) > 1:
        orders_m = [j + 1 for j in orders_m[:-1]]
        steps = [[np.sqrt(np.maximum((n - i) * (n + i + 1), 0)) for i in (-j, j)] for j in orders_m]
        triples = zip(steps, values, values[1:], strict=False)
        values = [side * (up * high - down * low) for (down, up), low, high in triples]
    return values[0]


_POLAR = Family("sph_legendre_p", 3, _polar_derivative, fixed=(0, 1))


def _polar(k: int, n: Value, m: Value, theta: Value) -> Value:
    return _POLAR.rung((0, 0, k))(n, m, theta)


def _harmonic(i: int, j: int, n: Value, m: Value, theta: Value, phi: Value) -> Value:
    return math.prod([1j * m] * j, start=_polar(i, n, m, theta) * exp(1j * m * phi))


def _stacked(ufunc: Any, formula: Rule, *shape: int, at: Orders = ()) -> Rule:
    """The rule for a generalised ufunc, from ``formula(*place, *operands)`` for each place in its result."""

    def entry(*operands: Value) -> Value:
        return ufunc(*operands)[(..., *at)][()]

    if not shape:
        entry.__name__ = ufunc.__name__
        return like(entry, functools.partial(formula, *at))
    parts = [_stacked(ufunc, formula, *shape[1:], at=(*at, k)) for k in range(shape[0])]
    return lambda *operands: stack(*(part(*operands) for part in parts), axis=-len(shape))


def generalised(ufunc: Any) -> Rule | None:
    """The rule for one of the ufuncs behind SciPy's `MultiUFunc` objects."""
    name = ufunc.__name__
    group = getattr(getattr(special, "_special_ufuncs", None), name, ())
    keyed = group.items() if isinstance(group, dict) else enumerate(group if type(group) is tuple else ())
    key = next((key for key, member in keyed if member is ufunc), None)
    if name == "assoc_legendre_p" and key in ((False, 0), (True, 0)):
        return _stacked(ufunc, lambda _, *operands: _associated(key == (True, 0), *operands), 1)
    if name in ("legendre_p", "sph_legendre_p") and isinstance(key, int):
        return _stacked(ufunc, _legendre if name == "legendre_p" else _polar, key + 1)
    if name == "sph_harm_y" and isinstance(key, int):
        return _stacked(ufunc, _harmonic, key + 1, key + 1)
    return None


RULES = formulas(lpmv=lambda m, v, x: _associated(False, where(v < -0.5, -1.0 - v, v), trunc(m), x))
