"""Norms of vectors and matrices, and condition numbers."""

import math
from typing import Any

import numpy as np

from duals._array.boundary import as_float_input
from duals._array.dispatch import implements
from duals._array.functions.common import inexact, named_axes, reduced_axes
from duals._array.functions.linalg.operands import DualsLinAlgError, matrices
from duals._array.functions.linalg.singular import svdvals
from duals._array.handle import unwrap, wrap
from duals._array.magnitudes import magnitude
from duals._core.types import Shape
from duals._rules import determinants, norms
from duals._rules.constant import opaque
from duals._rules.structure import conjugated, kept_shape, real_part, reshaped
from duals.errors import DualsValueError


def _euclidean(x: Any, axes: Shape, keepdims: Any) -> Any:
    value, last = as_float_input(x), reduced_axes(axes, x.ndim)
    result = norms.norm(value, axes=last)

    def square() -> Any:
        squares = np.square(x) if x.dtype.kind == "f" else wrap(real_part(conjugated(value) * value))
        return np.sum(squares, axes, keepdims=keepdims)

    result = reshaped(result, kept_shape(x.shape, last)) if keepdims else result
    return magnitude(wrap(result), square, of=(x,), how=("norm", last))


def _power_norm(x: Any, power: Any, axes: Shape) -> Any:
    """The entries are taken relative to the one that dominates the sum, so that no power overflows."""
    size = np.abs(x)

    def dominant(size: Any, power: Any) -> Any:
        largest = size.max(axes, keepdims=True, initial=0)
        scale = largest if power > 0 else size.min(axes, keepdims=True, initial=np.inf)
        return np.where((scale > 0) & (scale < np.inf), scale, 1)

    scale = wrap(opaque(unwrap(size), unwrap(power), function=dominant, name="norm"))
    return np.sum((size / scale) ** power, axes) ** (1 / power) * np.squeeze(scale, axes)


def _largest(x: Any, axis: Any) -> Any:
    """The largest of no sizes is 0."""
    return np.max(x, axis) if x.size else np.sum(x, axis)


def _of_vectors(x: Any, ord: Any, axes: Shape) -> Any:
    if isinstance(ord, str):
        raise DualsValueError(f"The norm {ord!r} is for matrices, not vectors.")
    if ord == math.inf:
        return _largest(np.abs(x), axes)
    if ord == -math.inf:
        return np.min(np.abs(x), axes)
    if ord == 0:
        return np.sum((x != 0).astype(np.finfo(x.dtype).dtype), axes)
    if ord == 1:
        return np.sum(np.abs(x), axes)
    return _power_norm(x, float(ord) if isinstance(unwrap(ord), np.generic) else ord, axes)


def _of_matrices(x: Any, ord: Any, axes: Shape) -> Any:
    x = np.moveaxis(x, axes, (-2, -1))
    if ord in (2, -2, "nuc"):
        s = svdvals(x)
        if ord == "nuc" or not s.shape[-1]:
            return np.sum(s, -1)
        return s[..., 0 if ord == 2 else -1][()]
    if ord not in (1, -1, math.inf, -math.inf):
        raise DualsValueError(f"There is no matrix norm {ord!r}. Use 'fro', 'nuc', ±1, ±2 or ±inf.")
    sums = np.sum(np.abs(x), -2 if abs(ord) == 1 else -1)
    return _largest(sums, -1) if ord > 0 else np.min(sums, -1)


def _norm(x: Any, ord: Any, axes: Shape, keepdims: bool, matrix: bool) -> Any:
    if ord is None or ord in (("fro", "f") if matrix else (2,)):
        return _euclidean(x, axes, keepdims)
    x = inexact(x)
    result = (_of_matrices if matrix else _of_vectors)(x, ord, axes)
    return np.reshape(result, kept_shape(x.shape, reduced_axes(axes, x.ndim))) if keepdims else result


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    axes = named_axes(axis, x.ndim)
    if len(axes) not in (1, 2) and (ord is not None or axis is not None):
        raise DualsValueError(f"norm works along one axis or two, not {len(axes)}. Use vector_norm for more.")
    return _norm(x, ord, axes, bool(keepdims), matrix=len(axes) == 2)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    return _norm(x, ord, named_axes(axis, x.ndim), bool(keepdims), matrix=False)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


def _cond(x: Any, p: Any) -> Any:
    if p in (None, 2, -2):
        s = svdvals(x)
        ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        inverse = wrap(determinants.inverse_or_nan(matrices(x, square=True)))
        ratio = matrix_norm(x, ord=p) * matrix_norm(inverse, ord=p)
    # NumPy gives inf for a singular matrix.
    singular = opaque(
        unwrap(ratio), unwrap(x), function=lambda r, x: np.isnan(r) & ~np.isnan(x).any((-2, -1)), name="cond"
    )
    return np.where(wrap(singular), np.inf, ratio)[()]


@implements(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Any:
    if not math.prod(matrices(x).shape[-2:]):
        raise DualsLinAlgError("An empty matrix has no condition number.")
    with np.errstate(all="ignore"):
        return _cond(x, p)
