"""Bessel functions of a constant order, and Airy functions."""

import functools
import math
from collections.abc import Callable

import numpy as np
from scipy import special

from duals._core.operations import POSITIVE, REALS, Elementwise
from duals._core.types import Value
from duals._rules.ladders import hankel_terms, horner, ladder, on_circle, replaced
from duals._scipy.special.gamma import real_only


def _iv(order: Value, x: Value) -> Value:
    """SciPy's underflows early for a tiny x, where the first term of the series is exact."""

    def first_term(order: Value, x: Value) -> Value:
        order = np.where(order == np.rint(order), np.abs(order), order)
        return (0.5 * x) ** order * special.rgamma(order + 1.0)

    return replaced(special.iv(order, x), (x != 0) & (np.abs(x) < 1e-30), first_term, order, x)


def _yv(order: Value, x: Value) -> Value:
    """Y(-n - 1/2) = (-1)ⁿ J(n + 1/2). SciPy adds 0 · Y(n + 1/2), which overflows for a small x."""

    def mirrored(order: Value, x: Value) -> Value:
        return (1.0 - 2.0 * ((order + 0.5) % 2)) * special.jv(-order, x)

    return replaced(special.yv(order, x), (order < 0) & (order % 1 == 0.5), mirrored, order, x)


def _by_neighbours(function: Callable[..., Value], below: int, above: int) -> Elementwise:
    """The slope of a `function` for which 2 f'(v) = below · f(v - 1) + above · f(v + 1)."""

    def derivative(k: int, order: Value, x: Value) -> Value:
        return sum(
            math.comb(k, j) * below ** (k - j) * above**j / 2**k * function(np.real(order) + (2 * j - k), x)
            for j in range(k + 1)
        )

    return ladder(function.__name__.lstrip("_"), derivative, fixed=1)(1)


def _scaled_derivative(function: Callable[..., Value], sign: float, k: int, order: Value, x: Value) -> Value:
    """Of exp(x) K (sign 1) or exp(-|x|) I (sign -1). Neighbouring orders cancel for large x."""
    order = np.real(order)
    side = np.sign(x) if sign < 0 else 1.0
    size = side * x
    far = np.real(size) > 19 + k + 0.5 * order * order
    small, large = np.where(far, 1.0, x), np.where(far, size, 20.0)
    # The operator is -sign (shift down + shift up) / 2 + sign · side, applied k times.
    values = [function(order + j, small) for j in range(-k, k + 1)]
    for _ in range(k):
        triples = zip(values, values[1:], values[2:], strict=False)
        values = [sign * (side * middle - 0.5 * (low + high)) for low, middle, high in triples]
    terms = hankel_terms(np.where(far, order, 0.0) if np.ndim(order) else order, sign, 30)
    terms = [term * math.prod(j + 0.5 + i for i in range(k)) for j, term in enumerate(terms)]
    series = horner(terms, 1.0 / large) / np.sqrt(large) * (-side / large) ** k
    result = np.where(far, series * np.where(side < 0, np.cos(math.pi * order), 1.0), values[0])
    # Where neighbours would lose three digits, and the series has not begun.
    between = ~far & (np.real(size) > np.maximum(max(4.0, 1000 ** (1 / k)), np.abs(order)))
    return replaced(result, between, functools.partial(_scaled_on_circle, function, sign, k), order, x)


def _scaled_on_circle(function: Callable[..., Value], sign: float, k: int, order: Value, x: Value) -> Value:
    """The circle keeps clear of the branch point at 0, and of the growth of exp(± order² / 2x)."""

    def analytic(z: Value) -> Value:
        # SciPy scales I by the real part of z alone.
        return function(order, z) * (np.exp(-1j * np.sign(x) * z.imag) if sign < 0 else 1.0)

    size = np.abs(x)
    radius = size * np.minimum(0.5, 2 * k * size / (1.0 + order * order))
    return on_circle(analytic, k, x, radius, 64 + 4 * k)


_jv_slope, _yv_slope = _by_neighbours(special.jv, 1, -1), _by_neighbours(_yv, 1, -1)
_iv_slope, _kv_slope = _by_neighbours(_iv, 1, 1), _by_neighbours(special.kv, -1, -1)
_ive_slope = ladder("ive", functools.partial(_scaled_derivative, special.ive, -1.0), fixed=1)(1)
_kve_slope = ladder("kve", functools.partial(_scaled_derivative, special.kve, 1.0), fixed=1)(1)

_ORDER_AND_X = (REALS, POSITIVE)
jv = Elementwise(special.jv, None, lambda y, v, x: _jv_slope(v, x), domain=_ORDER_AND_X)
yv = Elementwise(special.yv, None, lambda y, v, x: _yv_slope(v, x), domain=_ORDER_AND_X)
iv = Elementwise(special.iv, None, lambda y, v, x: _iv_slope(v, x), domain=_ORDER_AND_X)
kv = Elementwise(special.kv, None, lambda y, v, x: _kv_slope(v, x), domain=_ORDER_AND_X)
kve = Elementwise(special.kve, None, lambda y, v, x: _kve_slope(v, x), domain=_ORDER_AND_X)
ive = Elementwise(
    special.ive,
    None,
    lambda y, v, x: _ive_slope(v, real_only("ive", x)),
    domain=_ORDER_AND_X,
    kink=lambda y, v, x: (x == 0) & (v == 0),
)

j1 = Elementwise(special.j1, lambda y, x: _jv_slope(1.0, x))
j0 = Elementwise(special.j0, lambda y, x: -j1(x))
y1 = Elementwise(special.y1, lambda y, x: _yv_slope(1.0, x), domain=POSITIVE)
y0 = Elementwise(special.y0, lambda y, x: -y1(x), domain=POSITIVE)
k1 = Elementwise(special.k1, lambda y, x: _kv_slope(1.0, x), domain=POSITIVE)
k0 = Elementwise(special.k0, lambda y, x: -k1(x), domain=POSITIVE)
i1 = Elementwise(special.i1, lambda y, x: _iv_slope(1.0, x))
i0e = Elementwise(special.i0e, lambda y, x: _ive_slope(0.0, x), kink=lambda y, x: x == 0)
i1e = Elementwise(special.i1e, lambda y, x: _ive_slope(1.0, x))
k0e = Elementwise(special.k0e, lambda y, x: _kve_slope(0.0, x), domain=POSITIVE)
k1e = Elementwise(special.k1e, lambda y, x: _kve_slope(1.0, x), domain=POSITIVE)


def _airy(name: str, at: int) -> tuple[Elementwise, Elementwise]:
    """A solution of f'' = x f and its slope, which are results `at` and `at + 1` of SciPy's airy."""
    value: Elementwise = Elementwise(lambda x: special.airy(x)[at], lambda y, x: slope(x), name=name)
    slope = Elementwise(lambda x: special.airy(x)[at + 1], lambda y, x: x * value(x), name=f"{name}_slope")
    return value, slope


AIRY = (*_airy("airy_ai", 0), *_airy("airy_bi", 2))
