"""The product of a handle and a constant SciPy sparse matrix."""

import math
import weakref
from typing import Any

import numpy as np

from duals._array.handle import as_value, wrap
from duals._core.forms import hollow, layout
from duals._core.operations import Linear, enter
from duals._core.types import Value
from duals._rules.indexing import index
from duals._rules.structure import Shapes, swapped
from duals.errors import DualsValueError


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


def product(matrix: Any, x: Any, matrix_first: bool) -> Any:
    value = as_value(x)
    by_columns = matrix_first and value.ndim > 1
    if (
        matrix.ndim > 2
        or not value.ndim
        or value.shape[-2 if by_columns else -1] != matrix.shape[-1 if matrix_first else 0]
    ):
        left, right = (matrix.shape, value.shape) if matrix_first else (value.shape, matrix.shape)
        raise DualsValueError(f"matmul cannot multiply the shapes {left} and {right}.")
    y = sparse_product(
        swapped(value) if by_columns else value,
        factor=_frozen(matrix),
        transposed=matrix.ndim == 2 and not matrix_first,
    )
    if matrix.ndim == 1:
        return wrap(index(y, key=(..., 0)))
    return wrap(swapped(y) if by_columns else y)
