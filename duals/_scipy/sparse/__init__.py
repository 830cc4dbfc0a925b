"""Sparse matrices that hold our numbers, and where adapted code and our operators meet SciPy's own."""

import sys
from typing import Any

import numpy as np

from duals._adapt.arrays.promotable import find_model
from duals._adapt.arrays.work import resolved
from duals._array.handle import as_value
from duals._array.trees import map_leaves

_NAMES = {np.add: "add", np.subtract: "sub", np.multiply: "mul", np.matmul: "matmul", np.divide: "truediv"}


def has_ours(things: Any) -> bool:
    """Whether they include one of our numbers, or a sparse matrix that holds any."""
    from duals._scipy.sparse.matrix import holds_ours

    has_matrices = map_leaves(lambda x: None if holds_ours(x) else x, things, opens=()) is not things
    return has_matrices or find_model(resolved(things)) is not None


def operate(ufunc: Any, x: Any, other: Any, reflected: bool) -> Any:
    """``x op other``, or `reflected`, for a handle and an `other` that is no number and no dense array."""
    if ufunc not in _NAMES or "scipy.sparse" not in sys.modules:
        return NotImplemented
    return operated(_NAMES[ufunc], *((other, x) if reflected else (x, other)))


def operated(name: str, a: Any, b: Any) -> Any:
    """The operator with this `name` in `operator`, or NotImplemented where SciPy's own will do."""
    from scipy import sparse

    from duals._scipy.sparse import arithmetic, matrix

    a, b = resolved((a, b))
    if any(hasattr(x, "rmatvec") for x in (a, b)):
        return _on_operators(name.removeprefix("i"), a, b)
    if not (sparse.issparse(a) or sparse.issparse(b)) or not has_ours((a, b)):
        return NotImplemented
    plain = name.removeprefix("i")
    if name != plain and sparse.issparse(a) and matrix.is_in_place(plain, a, b):
        return getattr(matrix.promoted(a), f"__{name}__")(b)
    return matrix.combined(plain, a, b) if plain in arithmetic.OPERATORS else NotImplemented


def _on_operators(name: str, a: Any, b: Any) -> Any:
    from duals._scipy.sparse import operators

    if name not in ("mul", "matmul", "truediv"):
        return NotImplemented
    if hasattr(a, "rmatvec"):
        return operators.dot(a, 1 / b if name == "truediv" else b)
    if hasattr(a, "tocsr") or name == "truediv":
        return NotImplemented
    return operators.product(b.T, np.transpose(a)).T if as_value(a).ndim else operators.scaled(b, a)


def for_writing(x: Any, value: Any) -> Any:
    """SciPy's `x`, which is about to take `value`."""
    from duals._scipy.sparse.matrix import promoted

    return promoted(x) if hasattr(x, "tocsr") and has_ours((x, value)) else x
