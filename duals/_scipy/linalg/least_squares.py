"""Norms, pseudoinverses and least squares."""

from typing import Any

import numpy as np

from duals._array.dispatch import on_values
from duals._array.functions.common import conjugated, inexact
from duals._core.notes import Doubt, doubt
from duals._scipy.linalg.common import Plain, adjoint, from_result, hermitian
from duals._scipy.parts import holds, order_of, polished, valued
from duals._scipy.rules import formula


@formula("scipy.linalg.norm")
def norm(a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True) -> Any:
    return np.linalg.norm(inexact(a), ord, axis, keepdims)


def _cutoff(a: Any, rank: Any) -> Any:
    """Midway between the last singular value that is kept and the next, as a share of the first."""
    if rank in (0, min(a.shape)):
        return np.float64(0 if rank else 2)
    s = np.linalg.svdvals(a)
    return np.float64(s[rank - 1 : rank + 1].mean() / s[0])


def inverse_of_rank(a: Any, rank: Any) -> Any:
    """SciPy's rank is taken, since a singular value that is rounding error may lie on either side."""
    return np.linalg.pinv(a, on_values(_cutoff)(a, rank))


def _with_rank(plain: Plain, a: Any, return_rank: bool) -> Any:
    inverse, rank = plain(lambda inverse, rank: (inverse, np.intp(rank)), return_rank=True)
    inverse = valued(inverse_of_rank(a, rank), inverse)
    return (inverse, rank) if return_rank else inverse


@from_result("pinv", a=2)
def pinv(plain: Plain, a: Any, return_rank: bool, **_: Any) -> Any:
    return _with_rank(plain, a, return_rank)


@from_result("pinvh", a=2)
def pinvh(plain: Plain, a: Any, lower: bool, return_rank: bool, **_: Any) -> Any:
    return _with_rank(plain, hermitian(a, lower), return_rank)


@from_result("lstsq", a=2, b=2)
def lstsq(plain: Plain, a: Any, b: Any, lapack_driver: str | None, **_: Any) -> Any:
    solution, total, rank = plain(lambda x, residuals, rank, s: (x, np.sum(residuals), np.intp(rank)))
    a = a.astype(np.result_type(a.dtype, solution.real.dtype), copy=False)
    inverse = inverse_of_rank(a, rank)
    x = inverse @ b
    # As P A P = P this adds nothing, but for the rounding error that an explicit inverse leaves in A x.
    x = valued(x + inverse @ (b - a @ x), solution)
    if lapack_driver == "gelsy":
        return x, np.zeros(0, total.dtype), rank, None
    if a.shape[0] <= a.shape[1]:
        residuals = np.zeros(0, total.dtype)
    elif holds(lambda rank, size=a.shape[1]: rank == size, rank):
        misfit = b - a @ x
        residuals = np.sum((conjugated(misfit) * misfit).real, axis=0).astype(total.dtype)
    else:  # empty or NaN, by the version
        residuals = plain(lambda x, residuals, *_: np.asarray(residuals))
    return x, residuals, rank, np.linalg.svdvals(a)


_BASIS = Doubt(
    "spectrum",
    "null_space has chosen one basis among many",
    "Use only what does not depend on the basis, such as the projector N @ N.T.",
)


@from_result("null_space", A=2)
def null_space(plain: Plain, A: Any, **_: Any) -> Any:
    """The basis follows the space, stays orthonormal, and does not turn within it."""
    basis = plain()
    count = basis.shape[1]
    if not order_of(A) or not count:
        return basis
    if count > 1 or basis.dtype.kind == "c":
        doubt(_BASIS)
    inverse, identity = inverse_of_rank(A, A.shape[1] - count), np.eye(count, dtype=basis.dtype)
    return polished(basis, lambda x: x @ (identity - adjoint(x) @ x) / 2 - inverse @ (A @ x), A)
