"""Bessel functions, and Airy functions."""

import functools
import math

import numpy as np
from scipy import special

from duals._core.operations import POSITIVE, REALS, Elementwise, Rule
from duals._core.types import Value
from duals._rules.ladders import hankel_terms, horner, on_circle, replaced
from duals._scipy.special import orders
from duals._scipy.special.expansions import Family, Orders, by_jets, real_only


def _iv(order: Value, x: Value) -> Value:
    """SciPy's underflows early for a tiny x, where the first term of the series is exact."""
    return replaced(special.iv(order, x), (x != 0) & (np.abs(x) < 1e-30), orders.first_term, order, x)


def _yv(order: Value, x: Value) -> Value:
    """Y(-n - 1/2) = (-1)ⁿ J(n + 1/2). SciPy adds 0 · Y(n + 1/2), which overflows for a small x."""

    def mirrored(order: Value, x: Value) -> Value:
        return (1.0 - 2.0 * ((order + 0.5) % 2)) * special.jv(-order, x)

    return replaced(special.yv(order, x), (order < 0) & (order % 1 == 0.5), mirrored, order, x)


def _by_neighbours(function: Rule, expand: Rule | None, below: int, above: int) -> Family:
    """For a `function` with 2 f'(v) = below · f(v - 1) + above · f(v + 1), and its jet in v."""

    def derivative(counts: Orders, order: Value, x: Value) -> Value:
        i, k = counts
        part = functools.partial(by_jets(expand), (i, 0)) if i and expand else function
        return sum(
            math.comb(k, j) * below ** (k - j) * above**j / 2**k * part(np.real(order) + (2 * j - k), x)
            for j in range(k + 1)
        )

    return Family(function.__name__.lstrip("_"), 2, derivative, fixed=() if expand else (0,))


def _scaled(function: Rule, expand: Rule, sign: int) -> Family:
    def derivative(counts: Orders, order: Value, x: Value) -> Value:
        i, k = counts
        if not i:
            return _scaled_derivative(function, sign, k, order, x)
        far = orders.is_far(order, x) & (x < math.inf)
        part = functools.partial(by_jets(expand), (i, 0))
        near = _shifted(part, sign, 1.0, k, order, np.where(far, 1.0, x))
        series = by_jets(functools.partial(orders.asymptotic, sign))
        return replaced(near, far, functools.partial(series, counts), order, x)

    return Family(function.__name__, 2, derivative)


def _shifted(function: Rule, sign: float, side: Value, k: int, order: Value, x: Value) -> Value:
    """The operator -sign (shift down + shift up) / 2 + sign · side, applied k times."""
    values = [function(order + j, x) for j in range(-k, k + 1)]
    for _ in range(k):
        triples = zip(values, values[1:], values[2:], strict=False)
        values = [sign * (side * middle - 0.5 * (low + high)) for low, middle, high in triples]
    return values[0]


def _scaled_derivative(function: Rule, sign: float, k: int, order: Value, x: Value) -> Value:
    """Of exp(x) K (sign 1) or exp(-|x|) I (sign -1). Neighbouring orders cancel for large x."""
    order = np.real(order)
    side = np.sign(x) if sign < 0 else 1.0
    size = side * x
    far = np.real(size) > 19 + k + 0.5 * order * order
    small, large = np.where(far, 1.0, x), np.where(far, size, 20.0)
    near = _shifted(function, sign, side, k, order, small)
    terms = hankel_terms(np.where(far, order, 0.0) if np.ndim(order) else order, sign, 30)
    terms = [term * math.prod(j + 0.5 + i for i in range(k)) for j, term in enumerate(terms)]
    series = horner(terms, 1.0 / large) / np.sqrt(large) * (-side / large) ** k
    result = np.where(far, series * np.where(side < 0, np.cos(math.pi * order), 1.0), near)
    # Where neighbours would lose three digits, and the series has not begun.
    between = ~far & (np.real(size) > np.maximum(max(4.0, 1000 ** (1 / k)), np.abs(order)))
    return replaced(result, between, functools.partial(_scaled_on_circle, function, sign, k), order, x)


def _scaled_on_circle(function: Rule, sign: float, k: int, order: Value, x: Value) -> Value:
    """The circle keeps clear of the branch point at 0, and of the growth of exp(± order² / 2x)."""

    def analytic(z: Value) -> Value:
        # SciPy scales I by the real part of z alone.
        return function(order, z) * (np.exp(-1j * np.sign(x) * z.imag) if sign < 0 else 1.0)

    size = np.abs(x)
    radius = size * np.minimum(0.5, 2 * k * size / (1.0 + order * order))
    return on_circle(analytic, k, x, radius, 64 + 4 * k)


J, Y = _by_neighbours(special.jv, orders.jv, 1, -1), _by_neighbours(_yv, orders.yv, 1, -1)
_I, _K = _by_neighbours(_iv, orders.iv, 1, 1), _by_neighbours(special.kv, orders.kv, -1, -1)
_IE, _KE = _scaled(special.ive, orders.ive, -1), _scaled(special.kve, orders.kve, 1)
_jv_slope, _yv_slope, _iv_slope, _kv_slope, _ive_slope, _kve_slope = (
    family.rung((0, 1)) for family in (J, Y, _I, _K, _IE, _KE)
)

_ORDER_AND_X = (REALS, POSITIVE)
jv = Elementwise(special.jv, *J.partials, domain=_ORDER_AND_X)
yv = Elementwise(special.yv, *Y.partials, domain=_ORDER_AND_X)
iv = Elementwise(special.iv, *_I.partials, domain=_ORDER_AND_X)
kv = Elementwise(special.kv, *_K.partials, domain=_ORDER_AND_X)
kve = Elementwise(special.kve, *_KE.partials, domain=_ORDER_AND_X)
ive = Elementwise(
    special.ive,
    _IE.partials[0],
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
