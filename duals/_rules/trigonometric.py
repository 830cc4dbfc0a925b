"""The circular functions, and the inverses of the circular and hyperbolic functions."""

import math

import numpy as np

from duals._core.operations import POSITIVE, Elementwise
from duals._rules.powers import sqrt
from duals._rules.structure import where
from duals._typing import Value

sin: Elementwise = Elementwise(np.sin, lambda y, x: cos(x))
cos: Elementwise = Elementwise(np.cos, lambda y, x: -sin(x))
tan = Elementwise(np.tan, lambda y, x: 1.0 + y * y, domain=(-1.5, 1.5))


def _cosine(side: Value, length: Value) -> Value:
    """side / length, and 0 at the origin."""
    return where(length == 0, 0.0, side / where(length == 0, 1.0, length))


hypot = Elementwise(
    np.hypot,
    lambda y, a, b: _cosine(a, y),
    lambda y, a, b: _cosine(b, y),
    domain=POSITIVE,
    kink=lambda y, a, b: y == 0,
)


def _over_squared_length(side: Value, a: Value, b: Value) -> Value:
    """side / (a² + b²), with no square that could overflow."""
    length = hypot(a, b)
    return side / length / length


def _length(x: Value) -> Value:
    """sqrt(1 + x²)."""
    return sqrt(1.0 + x * x) if x.dtype.kind == "c" else hypot(1.0, x)


# (1 - x)(1 + x) keeps its digits near ±1, where 1 - x² does not.
arcsin = Elementwise(np.arcsin, lambda y, x: 1.0 / sqrt((1.0 - x) * (1.0 + x)), domain=(-1, 1))
arccos = Elementwise(np.arccos, lambda y, x: -1.0 / sqrt((1.0 - x) * (1.0 + x)), domain=(-1, 1))
arctanh = Elementwise(np.arctanh, lambda y, x: 1.0 / ((1.0 - x) * (1.0 + x)), domain=(-1, 1))
arctan = Elementwise(np.arctan, lambda y, x: 1.0 / (1.0 + x * x))
arcsinh = Elementwise(np.arcsinh, lambda y, x: 1.0 / _length(x))
arccosh = Elementwise(np.arccosh, lambda y, x: 1.0 / (sqrt(x - 1.0) * sqrt(x + 1.0)), domain=(1, math.inf))
arctan2 = Elementwise(
    np.arctan2,
    lambda y, a, b: _over_squared_length(b, a, b),
    lambda y, a, b: _over_squared_length(-a, a, b),
    domain=POSITIVE,
)
