"""Jets of the Bessel functions in their order.

All come from K at x or at -ix: an integral gives the lowest orders, and the recurrence the others.
I and J, for which that is unstable, follow from the Wronskian and a continued fraction.
"""

import functools
import math

import numpy as np
from scipy import special

from duals._core.operations import Rule
from duals._core.types import Value
from duals._scipy.special import jets
from duals._scipy.special.expansions import OutOfReachError, fraction, piecewise, repeated, series
from duals._scipy.special.jets import Jet, growth, select, sinpi, value


def _lowest(v: Jet, z: Value) -> tuple[Value, Value]:
    """K(v, z) and z K(v + 1, z) in a common unit, for 0 ≤ v < 1.

    K = ∫ exp(-z cosh t) cosh(vt) dt. The trapezoid rule follows the path of steepest descent for v = 0.
    """
    x, order, count = np.abs(z), value(v), jets.degree(v) + 1
    reach = 2 * np.arcsinh(np.sqrt(25 + 2 * count) / np.sqrt(x))
    nodes = math.ceil(np.max(reach * np.sqrt(36 + 5 * x)))
    unit, sums = np.minimum(x, 1.0) ** order, np.zeros((2, count, len(x)), z.dtype)
    for node in range(nodes):
        s = reach * (node / nodes)
        if z.dtype.kind == "c":
            t = s + 1j * np.arctan(np.sinh(s))
            weight = np.exp(-x * np.sinh(s) * np.tanh(s)) * (1 + 1j / np.cosh(s))
        else:
            t, weight = s, np.exp(-2 * x * np.sinh(s / 2) ** 2)
        weight, cosh, sinh = weight * (unit if node else unit / 2), z * np.cosh(t), z * np.sinh(t)
        even, odd = weight * np.cosh(order * t), weight * np.sinh(order * t)
        for k in range(count):
            sums[0, k] += even
            sums[1, k] += even * cosh + odd * sinh
            even, odd = odd * (t / (k + 1)), even * (t / (k + 1))
    return jets.composed(sums[0].__getitem__, v), jets.composed(sums[1].__getitem__, v)


def _rising(v: Jet, z: Value) -> tuple[Value, Value]:
    """K(v, z) over its own value, and z K(v + 1, z) / K(v, z)."""
    whole = np.floor(value(v))
    first, second = _lowest(v - whole, z)

    def step(n: int, shape: Value, ratio: Value) -> tuple[Value, Value]:
        return shape * (ratio / value(ratio)), 2 * (v - whole + (n + 1)) + z * z / ratio

    shape, ratio = repeated(step, whole, first / value(first), second / first)
    return shape, ratio


def _falling(v: Jet, z: Value) -> Value:
    """I(v, z) over its own value, by z (I(v) K(v + 1) + I(v + 1) K(v)) = 1."""
    (shape, ratio), square = _rising(v, z), np.real(z * z)
    rest = fraction(lambda n, v, square: square / (4 * (v + (n + 1)) * (v + (n + 2))), v, square)
    product = shape * (ratio + square / (2 * (v + 1)) * rest)
    return value(product) / product


def is_far(v: Value, x: Value) -> Value:
    return x > 30 + v * v / 2


def asymptotic(sign: complex, v: Value, x: Value) -> Value:
    """Hankel's series for exp(x) K (sign 1), exp(-x) I (sign -1), or a multiple of K at -ix (sign i)."""
    total = series(lambda n, _, v, x: (v * v - (n + 0.5) ** 2) * (sign / (2 * n + 2)) / x, v, x)
    return total * jets.power(x, -0.5) * (math.sqrt(math.pi / 2) / (math.pi if sign == -1 else 1))


def _shape(sign: complex, near: Rule, v: Jet, x: Value) -> Value:
    shape = piecewise((v, x), (is_far(value(v), x), functools.partial(asymptotic, sign)), (True, near))
    return shape / value(shape)


def _k(v: Jet, x: Value) -> Value:
    return _shape(1, lambda v, x: _rising(v, x)[0], v, x)


def _hankel(v: Jet, x: Value) -> Value:
    shape = _shape(1j, lambda v, x: _rising(v, -1j * x)[0], v, x) * growth(v * (-0.5j * math.pi))
    return shape.terms * (special.jv(value(v), x) + 1j * special.yv(value(v), x))


def _y(v: Jet, x: Value) -> Value:
    return Jet(_hankel(v, x).imag)


def _j(v: Jet, x: Value) -> Value:
    def before_its_waves(v: Jet, x: Value) -> Value:
        shape = _falling(v, -1j * x) * growth(v * (0.5j * math.pi))
        return Jet(shape.terms.real * special.jv(value(v), x))

    return piecewise((v, x), (x < value(v), before_its_waves), (True, lambda v, x: Jet(_hankel(v, x).real)))


def _i(function: Rule, v: Jet, x: Value) -> Value:
    return _shape(-1, _falling, v, x) * function(value(v), x)


def _everywhere(positive: Rule, negative: Rule, at_zero: float, at_infinity: float) -> Rule:
    """A function of any order, from one for `positive` orders, and one of the size of a `negative` order."""

    def expand(v: Jet, x: Value) -> Value:
        if np.any((x < 0) & (value(v) % 1 == 0) & (at_zero == 0)):
            raise OutOfReachError("at a negative x it is real only for whole orders")
        return piecewise(
            (v, x),
            ((x == 0) & (value(v) > 0), at_zero),
            ((x < 1e-305) | np.isinf(value(v)), np.nan),
            (x == np.inf, at_infinity),
            (value(v) >= 0, positive),
            (True, lambda v, x: negative(-v, x)),
        )

    return expand


def _first_kind(function: Rule, second: Rule, at_infinity: float) -> Rule:
    """I, scaled or not, with K in the same scale."""

    def reflected(v: Jet, x: Value) -> Value:
        return _i(function, v, x) + sinpi(v) * _k(v, x) * (2 / math.pi * second(value(v), x))

    return _everywhere(functools.partial(_i, function), reflected, 0.0, at_infinity)


def _second_kind(function: Rule) -> Rule:
    def expand(v: Jet, x: Value) -> Value:
        known = function(value(v), x)
        return select(known == 0, 0.0, _k(v, x) * known)

    return _everywhere(expand, expand, np.nan, 0.0)


def first_term(order: Value, x: Value) -> Value:
    order = np.where(order == np.rint(order), np.abs(order), order)
    return (0.5 * x) ** order * special.rgamma(order + 1.0)


def _tiny_too(function: Rule) -> Rule:
    return lambda v, x: np.where(x < 1e-30, first_term(v, x), function(v, x))


jv = _everywhere(_j, lambda v, x: sinpi(v, 1) * _j(v, x) - sinpi(v) * _y(v, x), 0.0, 0.0)
yv = _everywhere(_y, lambda v, x: sinpi(v) * _j(v, x) + sinpi(v, 1) * _y(v, x), np.nan, 0.0)
iv = _first_kind(_tiny_too(special.iv), special.kv, np.nan)
ive = _first_kind(_tiny_too(special.ive), lambda v, x: special.kv(v, x) * np.exp(-x), 0.0)
kv, kve = _second_kind(special.kv), _second_kind(special.kve)
