"""The Euclidean norm."""

import numpy as np

from duals._core.operations import General
from duals._core.types import Shape, Value
from duals._rules.arithmetic import chain
from duals._rules.linalg import Tangents
from duals._rules.structure import conjugated, kept_shape, real_part, reshaped, total, where


def _norm(x: Value, *, axes: Shape) -> Value:
    """The root of the sum of squares over `axes`, rescaled if a square leaves the range of floats."""
    size = abs(x) if x.dtype.kind == "c" else x
    limits = np.finfo(x.dtype)
    with np.errstate(over="ignore", under="ignore"):
        squares = np.add.reduce(size * size, axes)
        if ((squares > limits.tiny / limits.eps) & (squares <= limits.max)).all():
            return np.sqrt(squares)
        exponent = np.frexp(abs(size).max(axes, keepdims=True, initial=0))[1]
        squares = np.add.reduce(np.ldexp(size, -exponent) ** 2, axes)
    return np.ldexp(np.sqrt(squares), exponent.reshape(squares.shape))


def _norm_jvp(y: Value, primals: list[Value], tangents: Tangents, *, axes: Shape) -> Value:
    """The component of the tangent along x / ‖x‖, and 0 at the origin."""
    (x,), (dx,) = primals, tangents
    length = reshaped(y, kept_shape(x.shape, axes))
    unit = conjugated(x) / where(length == 0, np.inf, length)
    return real_part(total(chain(unit, dx), axes=axes))


norm = General(_norm, _norm_jvp, kink=lambda y, x, axes: (y == 0) & bool(x.size), coupling="reduction")
