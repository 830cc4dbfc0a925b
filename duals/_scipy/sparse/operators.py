"""A `LinearOperator` on our numbers. Its own methods convert to plain arrays, so this goes behind them."""

import functools
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from duals._adapt.runtime.calls import Adapted, itself
from duals._adapt.runtime.protocols import leads_to_user, lookup
from duals._array.handle import as_array, as_value
from duals._scipy.sparse.matrix import combined


def _function(operator: Any, name: str) -> Any:
    """The one that the user has given for `name`, to the constructor or in a subclass; or None."""
    if leads_to_user(lookup(type(operator), f"_{name}")):
        return getattr(operator, f"_{name}")
    return itself(getattr(operator, f"_CustomLinearOperator__{name}_impl", None))


def applied(A: Any, x: Any, adjoint: bool = False) -> Any:
    """``A @ x``, or that with the conjugate transpose, for any kind of matrix and for one vector."""
    if not isinstance(A, LinearOperator):
        A = A if sparse.issparse(A) else as_array(np.asarray(A) if type(A) is np.matrix else A)
        A = A.T.conj() if adjoint else A
        return combined("matmul", A, x) if sparse.issparse(A) else A @ x
    if function := _function(A, "rmatvec" if adjoint else "matvec"):
        return as_array(Adapted(function)(x)).reshape(A.shape[adjoint])
    if function := _function(A, "rmatmat" if adjoint else "matmat"):
        return as_array(Adapted(function)(x[:, None]))[:, 0]
    match type(A).__name__, getattr(A, "args", ()):
        case "_SumLinearOperator", (first, second):
            return applied(first, x, adjoint) + applied(second, x, adjoint)
        case "_ProductLinearOperator", (first, second):
            first, second = (second, first) if adjoint else (first, second)
            return applied(first, applied(second, x, adjoint), adjoint)
        case "_ScaledLinearOperator", (inner, factor):
            return (np.conj(factor) if adjoint else factor) * applied(inner, x, adjoint)
        case "_AdjointLinearOperator", (inner,):
            return applied(inner, x, not adjoint)
        case "_TransposedLinearOperator", (inner,):
            return np.conj(applied(inner, np.conj(x), not adjoint))
        case "MatrixLinearOperator" | "_AdjointMatrixOperator", _:
            return applied(A.A, x, adjoint)
    return A.rmatvec(x) if adjoint else A.matvec(x)


def product(A: Any, x: Any, adjoint: bool = False) -> Any:
    """Likewise for a vector or for columns."""
    x = as_array(x)
    if x.ndim not in (1, 2) or len(x) != A.shape[not adjoint]:
        raise ValueError("dimension mismatch")
    return applied(A, x, adjoint) if x.ndim == 1 else np.stack([applied(A, y, adjoint) for y in x.T], 1)


def scaled(A: Any, factor: Any = 1) -> Any:
    """An operator for ``factor * A``, where either may hold our numbers."""
    return LinearOperator(
        A.shape,
        functools.partial(_scaled_product, A, factor, False),
        functools.partial(_scaled_product, A, np.conj(factor), True),
        dtype=np.result_type(A.dtype, as_value(factor).dtype),
    )


def _scaled_product(A: Any, factor: Any, adjoint: bool, x: Any) -> Any:
    return factor * product(A, x, adjoint)


def constructed(
    shape: Any, matvec: Any, rmatvec: Any = None, matmat: Any = None, dtype: Any = None, rmatmat: Any = None
) -> Any:
    if dtype is None:  # SciPy would ask for a product, and convert it
        dtype = as_value(Adapted(itself(matvec))(np.zeros(shape[-1]))).dtype
    return LinearOperator(shape, matvec, rmatvec=rmatvec, matmat=matmat, dtype=dtype, rmatmat=rmatmat)


def dot(A: Any, x: Any) -> Any:
    if isinstance(x, LinearOperator) or (sparse.issparse(x) and not hasattr(type(x), "_entries")):
        return A.dot(x)
    return A.dot(scaled(x)) if sparse.issparse(x) else product(A, x) if as_value(x).ndim else scaled(A, x)


METHODS: dict[str, Any] = {
    **dict.fromkeys(("matvec", "matmat"), product),
    **dict.fromkeys(("rmatvec", "rmatmat"), functools.partial(product, adjoint=True)),
    **dict.fromkeys(("dot", "__call__"), dot),
}


def wrapped(A: Any) -> Any:
    return scaled(A if sparse.issparse(A) else as_array(A))
