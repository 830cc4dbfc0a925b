"""Eigenproblems. NumPy's rules, with their care for repeated values, are given SciPy's own vectors."""

from typing import Any

import numpy as np

from duals._array.dispatch import on_values
from duals._array.functions.linalg.eigen import eigh_from, hermitian_from
from duals._array.functions.linalg.watched import mapped
from duals._array.handle import as_value, wrap
from duals._scipy.linalg.common import Plain, adjoint, from_result, order_of


def hermitian(a: Any, lower: bool) -> Any:
    return wrap(hermitian_from(as_value(a), "L" if lower else "U"))


def _completed(a: Any, w: Any, v: Any) -> tuple[Any, Any]:
    """All the eigenpairs of a Hermitian matrix, beginning with the given ones."""
    rest = np.linalg.qr(v, "complete").Q[:, len(w) :]
    others, turn = np.linalg.eigh(rest.conj().T @ a @ rest)
    return np.concatenate([w, others]), np.hstack([v, rest @ turn])


def hermitian_pairs(a: Any, lower: bool, w: Any, v: Any, vectors: bool) -> list[Any]:
    """Some or all of the plain eigenpairs of `a`, with their derivatives."""
    count = len(w)
    if count < len(a):
        w, v = on_values(_completed)(hermitian(a, lower), w, v)
    pairs = eigh_from(as_value(a), "L" if lower else "U", as_value(w), as_value(v), vectors)
    return pairs if count == len(a) else [x[..., :count] for x in pairs]


@from_result("eigh", a=2, b=2)
def eigh(plain: Plain, a: Any, b: Any, lower: bool, eigvals_only: bool, type: int, **_: Any) -> Any:
    """With B = L Lᴴ, each `type` is a standard problem for Lᴴ v or L⁻¹ v, which is how LAPACK solves it."""
    if not order_of(a, b):
        return plain()
    w, v = plain(eigvals_only=False)
    if b is None:
        pairs = hermitian_pairs(a, lower, w, v, not eigvals_only)
        return pairs[0] if eigvals_only else tuple(pairs)
    factor = np.linalg.cholesky(hermitian(b, lower).astype(v.dtype))
    inverse = np.linalg.inv(factor)
    side = inverse if type == 1 else adjoint(factor)
    there, back = (inverse, factor) if type == 3 else (adjoint(factor), adjoint(inverse))
    standard = side @ hermitian(a, lower) @ adjoint(side)
    pairs = hermitian_pairs(standard, lower, w, on_values(np.matmul)(there, v), not eigvals_only)
    return pairs[0] if eigvals_only else (pairs[0], mapped(pairs[1], lambda y: back @ y))
