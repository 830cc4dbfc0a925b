"""Operators between a handle and a constant SciPy sparse matrix."""

import math
import sys
import weakref
from typing import Any

import numpy as np

from duals._array.handle import as_array, as_value, wrap
from duals._core.forms import hollow, layout
from duals._core.operations import Linear, enter
from duals._core.types import Value
from duals._rules.indexing import index
from duals._rules.structure import Shapes, swapped
from duals.errors import DerivativeLostError, DualsValueError


class Frozen:
    """A SciPy sparse matrix that nothing else refers to. It is hashable, as a parameter must be."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix
        self.transposed = matrix.T  # shares its buffers


def _sparse_product(x: Value, *, factor: Frozen, transposed: bool) -> Value:
    """The matrix times each vector along the last axis of `x`."""
    matrix = factor.transposed if transposed else factor.matrix
    if x.ndim == 1:
        return matrix @ x
    columns = x.reshape(math.prod(x.shape[:-1]), x.shape[-1]).T
    return (matrix @ columns).T.reshape(*x.shape[:-1], matrix.shape[0])


def _sparse_form(x: Value, *, factor: Frozen, transposed: bool) -> Value:
    shape = factor.matrix.shape[transposed], *x.shape[:-1]
    return np.moveaxis(layout(hollow(shape, np.result_type(factor.matrix.dtype, x.dtype))), 0, -1)


def _sparse_back(cotangent: Value, shapes: Shapes, *, factor: Frozen, transposed: bool) -> list[Value]:
    return [sparse_product(cotangent, factor=factor, transposed=not transposed)]


sparse_product = Linear(_sparse_product, _sparse_back, coupling="sparse product", form=_sparse_form)
enter([sparse_product])

# The latest copy of each matrix, by its identity, for as long as a tape holds that copy.
_copies: weakref.WeakValueDictionary[int, Frozen] = weakref.WeakValueDictionary()


def operate(ufunc: Any, x: Any, other: Any, reflected: bool) -> Any:
    """``x op other``, or `reflected`, for an `other` that is no number and no dense array."""
    sparse = sys.modules.get("scipy.sparse")
    if sparse is None or not sparse.issparse(other):
        return NotImplemented
    if ufunc is np.multiply and not x.ndim:
        return ScaledMatrix(x, other.copy())
    if ufunc is np.matmul or (ufunc is np.multiply and sparse.isspmatrix(other)):
        return _product(other, x, matrix_first=reflected)
    raise refusal()


def refusal() -> DerivativeLostError:
    return DerivativeLostError(
        "A sparse matrix cannot hold derivatives. A constant one can multiply: write A @ x or x @ A, "
        "k * (A @ x) for (A * k) @ x, and d * (A @ x) for diags(d) @ A @ x. Or use A.toarray(). "
        "Join a list of scalars with np.stack first."
    )


def _frozen(matrix: Any) -> Frozen:
    """A copy that is safe from later writes. A matrix used in a loop is copied once."""
    rows = (matrix if matrix.ndim == 2 else matrix.reshape((1, -1))).tocsr()
    frozen = _copies.get(id(matrix))
    if frozen is None or not _same(frozen.matrix, rows):
        frozen = _copies[id(matrix)] = Frozen(rows.copy())
    return frozen


def _same(a: Any, b: Any) -> bool:
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    return all(np.array_equal(getattr(a, part), getattr(b, part)) for part in ("data", "indices", "indptr"))


def _product(matrix: Any, x: Any, matrix_first: bool) -> Any:
    value = as_value(x)
    by_columns = matrix_first and value.ndim > 1
    if (
        matrix.ndim > 2
        or not value.ndim
        or value.shape[-2 if by_columns else -1] != matrix.shape[-1 if matrix_first else 0]
    ):
        left, right = (matrix.shape, value.shape) if matrix_first else (value.shape, matrix.shape)
        raise DualsValueError(f"matmul cannot multiply the shapes {left} and {right}.")
    product = sparse_product(
        swapped(value) if by_columns else value,
        factor=_frozen(matrix),
        transposed=matrix.ndim == 2 and not matrix_first,
    )
    if matrix.ndim == 1:
        return wrap(index(product, key=(..., 0)))
    return wrap(swapped(product) if by_columns else product)


class ScaledMatrix:
    """``scale * matrix``, kept apart until it multiplies an array: Python reads ``k * A @ x`` that way."""

    __array_ufunc__ = None  # so that `ndarray @ scaled` comes to __rmatmul__

    def __init__(self, scale: Any, matrix: Any) -> None:
        self._scale, self._matrix = scale * 1, matrix
        self.shape = matrix.shape

    def __matmul__(self, x: Any) -> Any:
        return self._scale * _product(self._matrix, x, matrix_first=True)

    def __rmatmul__(self, x: Any) -> Any:
        return self._scale * _product(self._matrix, x, matrix_first=False)

    dot = __matmul__

    def __mul__(self, x: Any) -> Any:
        if not as_value(x).ndim:
            return ScaledMatrix(self._scale * x, self._matrix)
        return self._scale * operate(np.multiply, as_array(x), self._matrix, reflected=True)

    def __rmul__(self, x: Any) -> Any:
        if not as_value(x).ndim:
            return self * x
        return self._scale * operate(np.multiply, as_array(x), self._matrix, reflected=False)

    def __truediv__(self, x: Any) -> Any:
        if as_value(x).ndim:
            raise refusal()
        return ScaledMatrix(self._scale / x, self._matrix)

    def __neg__(self) -> Any:
        return self * -1

    def toarray(self) -> Any:
        return self._scale * self._matrix.toarray()

    def _refuse(self, other: Any) -> Any:
        raise refusal()

    __add__ = __radd__ = __sub__ = __rsub__ = _refuse
