"""The circular functions, and the inverses of the circular and hyperbolic functions."""

import math

import numpy as np

from duals._core.operations import Elementwise
from duals._core.types import Value
from duals._rules.arithmetic import chain
from duals._rules.exponential import cosh, sech_squared, sinh
from duals._rules.powers import sqrt, square
from duals._rules.structure import real, where

sin: Elementwise = Elementwise(np.sin, lambda y, x: cos(x))
cos: Elementwise = Elementwise(np.cos, lambda y, x: -sin(x))
# Far from the real axis, tan rounds to ±i and 1 + y² to zero.
tan = Elementwise(
    np.tan, lambda y, x: sech_squared(1j * x) if x.dtype.kind == "c" else 1.0 + y * y, domain=(-1.5, 1.5)
)


def _cosine(a: Value, b: Value, length: Value) -> Value:
    """a / length, and its limit where `a` alone is infinite."""
    return np.where(np.isinf(a) & np.isfinite(b), np.sign(a), a / length)[()]


def _direction_cosine(a: Value, b: Value) -> Value:
    """a / hypot(a, b), and 0 at the origin."""
    length = np.hypot(a, b)
    return _cosine(a, b, length + (length == 0))


def _turn(a: Value, b: Value) -> Value:
    """b / (a² + b²), and 0 at the origin."""
    length = hypot(a, b)
    return direction_cosine(b, a) / (length + (length == 0))


# The quotient rule would give 1/r - a²/r³, which cancels when b is small, in place of b²/r³.
direction_cosine: Elementwise = Elementwise(
    _direction_cosine,
    lambda y, a, b: direction_cosine(b, a) * _turn(a, b),
    lambda y, a, b: -y * _turn(a, b),
)
hypot: Elementwise = Elementwise(
    np.hypot,
    lambda y, a, b: direction_cosine(a, b),
    lambda y, a, b: direction_cosine(b, a),
    kink=lambda y, a, b: y == 0,
)


def _inversion(a: Value, b: Value) -> Value:
    """a / (a² + b²), with no square that could overflow."""
    length = np.hypot(a, b)
    return _cosine(a, b, length) / length


inversion: Elementwise = Elementwise(
    _inversion,
    lambda y, a, b: square(inversion(b, a)) - square(y),
    lambda y, a, b: -2.0 * y * inversion(b, a),
)
arctan2 = Elementwise(np.arctan2, lambda y, a, b: inversion(b, a), lambda y, a, b: -inversion(a, b))


def _lorentzian(x: Value) -> Value:
    return 1.0 / (1.0 + x * x)


def _one_minus_square(x: Value) -> Value:
    return (1.0 - x) * (1.0 + x)


# x y first: y² underflows long before the slope does.
lorentzian = Elementwise(_lorentzian, lambda y, x: -2.0 * chain(x, y) * y)
# The factored form keeps the value's digits near ±1, and the expanded form the slope's near 0.
one_minus_square = Elementwise(_one_minus_square, lambda y, x: -2.0 * x)


def _on_branch(root: Value, guide: Value) -> Value:
    """±root, whichever is nearer to `guide`. On a cut, only the function's value tells the side."""
    return where(real(root / guide) < 0, -root, root)


def _arcsin_slope(y: Value, x: Value) -> Value:
    root = sqrt(one_minus_square(x))
    return 1.0 / (_on_branch(root, cos(y)) if x.dtype.kind == "c" else root)


def _arccos_slope(y: Value, x: Value) -> Value:
    root = sqrt(one_minus_square(x))
    return -1.0 / (_on_branch(root, sin(y)) if x.dtype.kind == "c" else root)


def _arcsinh_slope(y: Value, x: Value) -> Value:
    if x.dtype.kind == "c":
        return 1.0 / _on_branch(sqrt(one_minus_square(1j * x)), cosh(y))
    return 1.0 / hypot(1.0, x)


def _arccosh_slope(y: Value, x: Value) -> Value:
    root = sqrt(x - 1.0) * sqrt(x + 1.0)
    return 1.0 / (_on_branch(root, sinh(y)) if x.dtype.kind == "c" else root)


arcsin = Elementwise(np.arcsin, _arcsin_slope, domain=(-1, 1))
arccos = Elementwise(np.arccos, _arccos_slope, domain=(-1, 1))
arctan = Elementwise(np.arctan, lambda y, x: lorentzian(x))
arcsinh = Elementwise(np.arcsinh, _arcsinh_slope)
arccosh = Elementwise(np.arccosh, _arccosh_slope, domain=(1, math.inf))
arctanh = Elementwise(np.arctanh, lambda y, x: 1.0 / one_minus_square(x), domain=(-1, 1))
