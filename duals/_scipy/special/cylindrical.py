"""Relatives of the Bessel functions: spherical ones, and those of Hankel, Struve, Kelvin and Airy."""

import cmath
import collections
import functools
import math

import numpy as np
from scipy import special

from duals._core.operations import Elementwise, Rule
from duals._core.types import Value
from duals._rules.constant import trunc
from duals._rules.exponential import exp
from duals._rules.powers import fixed_power, sqrt
from duals._rules.structure import imag, real, where
from duals._scipy.special import bessel
from duals._scipy.special.expansions import Family, Orders, OutOfReachError, real_only
from duals._scipy.special.formulas import formulas, like, ufunc_named
from duals._scipy.special.gamma import rgamma


def _spherical(name: str, below: int, above: int) -> dict[str, Rule]:
    """By (2n + 1) f'(n) = below · n f(n - 1) + above · (n + 1) f(n + 1), which holds at 0 too."""
    ufunc = ufunc_named(name)

    def derivative(orders: Orders, n: Value, x: Value) -> Value:
        n = np.real(n)
        weights: dict[int, Value] = {0: 1.0}
        for _ in range(orders[1]):
            before, weights = weights, collections.defaultdict(float)
            for j, weight in before.items():
                weights[j - 1] += weight * (below * (n + j) / (2 * (n + j) + 1))
                weights[j + 1] += weight * (above * (n + j + 1) / (2 * (n + j) + 1))
        terms = (np.where(w == 0, 0, w * ufunc(np.abs(n + j).astype(np.long), x)) for j, w in weights.items())
        return np.where(n < 0, np.nan, sum(terms)).astype(x.dtype)

    family = Family(name, 2, derivative, fixed=(0,))
    return {
        name: Elementwise(ufunc, *family.partials),
        f"{name}_d": like(ufunc_named(f"{name}_d"), family.rung((0, 1))),
    }


def _hankel(ufunc: np.ufunc, sign: int) -> Elementwise:
    """J + sign · iY, by the order only on the positive axis."""
    by_order = Family(ufunc.__name__, 2, functools.partial(_hankel_derivative, ufunc, sign))
    return Elementwise(ufunc, *by_order.partials)


def _hankel_derivative(ufunc: np.ufunc, sign: int, orders: Orders, v: Value, z: Value) -> Value:
    k, v = orders[1], np.real(v)
    if orders[0]:
        x = np.real(z)
        if np.any(np.imag(z)) or np.any(x < 0):
            raise OutOfReachError("they are off the positive axis")
        return bessel.J.derivative(orders, v, x) + sign * 1j * bessel.Y.derivative(orders, v, x)
    return sum(math.comb(k, j) * (-1) ** j / 2**k * ufunc(v + (2 * j - k), z) for j in range(k + 1))


def _struve(ufunc: np.ufunc, above: float) -> Elementwise:
    def slope(y: Value, v: Value, x: Value) -> Value:
        source = fixed_power(0.5 * x, v) * rgamma(v + 1.5) / math.sqrt(math.pi)
        return 0.5 * (operation(v - 1.0, x) + above * operation(v + 1.0, x) + source)

    operation = Elementwise(ufunc, None, slope)
    return operation


_EIGHTH = cmath.exp(0.25j * math.pi)
_KELVIN: list[tuple[str, str, Rule]] = [
    ("ber", "bei", lambda x: bessel.iv(0.0, _EIGHTH * x)),
    ("ker", "kei", lambda x: bessel.kv(0.0, _EIGHTH * x)),
    ("berp", "beip", lambda x: _EIGHTH * bessel.iv(1.0, _EIGHTH * x)),
    ("kerp", "keip", lambda x: -_EIGHTH * bessel.kv(1.0, _EIGHTH * x)),
]


def _scaled_airy(at: int, x: Value) -> Value:
    """From 1 on, as scaled Bessel functions, in which the exponential is not there to cancel."""
    far = real_only("airye", x) > 1
    near, large = where(far, 0.0, x), where(far, x, 1.0)
    size, v = 2 / 3 * large * sqrt(large), (1 + at % 2) / 3
    factor = (large if at % 2 else sqrt(large)) / math.sqrt(3)
    scale = 2 / 3 * where(near < 0, 0.0, fixed_power(where(near < 0, 1.0, near), 1.5))
    if at < 2:
        return where(
            far, (1 - 2 * at) / math.pi * factor * bessel.kve(v, size), bessel.AIRY[at](near) * exp(scale)
        )
    return where(
        far, factor * (bessel.ive(v, size) + bessel.ive(-v, size)), bessel.AIRY[at](near) * exp(-scale)
    )


def _results(ufunc: np.ufunc, formula: Rule) -> Rule:
    """The rule for a ufunc of x with several results, from ``formula(at, x)`` for each."""
    parts = [like(lambda x, at=at: ufunc(x)[at], functools.partial(formula, at)) for at in range(ufunc.nout)]
    return lambda x: tuple(part(x) for part in parts)


RULES: dict[str, Rule] = {
    "jve": lambda order, x: bessel.jv(order, real_only("jve", x)),
    "yve": lambda order, x: bessel.yv(order, real_only("yve", x)),
    "kn": lambda order, x: bessel.kv(trunc(order), x),
    "yn": lambda order, x: bessel.yv(trunc(order), x),
    "airy": lambda x: tuple(part(x) for part in bessel.AIRY),
    "airye": _results(special.airye, _scaled_airy),
    **_spherical("_spherical_jn", 1, -1),
    **_spherical("_spherical_yn", 1, -1),
    **_spherical("_spherical_in", 1, 1),
    **_spherical("_spherical_kn", -1, -1),
    "hankel1": _hankel(special.hankel1, 1),
    "hankel2": _hankel(special.hankel2, -1),
    "struve": _struve(special.struve, -1.0),
    "modstruve": _struve(special.modstruve, 1.0),
    "kelvin": _results(special.kelvin, lambda at, x: _KELVIN[at][2](x)),
    **formulas(**{name: lambda x, f=f: real(f(x)) for name, _, f in _KELVIN}),
    **formulas(**{name: lambda x, f=f: imag(f(x)) for _, name, f in _KELVIN}),
}
