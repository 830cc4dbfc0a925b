"""The product with a constant sparse matrix. Nothing here imports SciPy."""

import math
from typing import Any

from duals._core.operations import Linear
from duals._core.types import Value
from duals._rules.structure import Shapes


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


def _sparse_back(cotangent: Value, shapes: Shapes, *, factor: Frozen, transposed: bool) -> list[Value]:
    return [sparse_product(cotangent, factor=factor, transposed=not transposed)]


sparse_product = Linear(_sparse_product, _sparse_back)
