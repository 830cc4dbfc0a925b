"""Eigenvalues and eigenvectors."""

import functools
from typing import Any

import numpy as np

from duals._array.dispatch import implements, on_values
from duals._array.functions.linalg import gaps
from duals._array.functions.linalg.operands import decide, matrices, named
from duals._array.functions.linalg.ties import Ties, quietly
from duals._array.functions.linalg.watched import watched
from duals._array.handle import unwrap, wrap
from duals._core.tags import derivative_order
from duals._core.types import Value
from duals._core.wrapper import Function
from duals._rules import spectra
from duals._rules.constant import opaque
from duals._rules.linalg import mirrored
from duals._rules.structure import real_part, swapped


def real_row(v: Value, row: int, order: int) -> Value:
    """The pivots of vectors that LAPACK makes real in one `row`. An entry near 0 fixes no phase."""
    size = v.shape[-1]
    if v.dtype.kind != "c" or not size:
        return np.False_
    chosen = (np.arange(size) == row % size)[:, None]
    return opaque(v, function=lambda v: chosen & (abs(v) > gaps.tolerance(v.dtype, order)), name="eigh")


def _largest_real(v: Value) -> Value:
    """The pivots of `eig`, which makes real the largest entry of a vector, or one of the largest."""
    if not v.size:
        return np.zeros(v.shape, bool)
    rows = np.argmax(abs(v) * (1 + (v.imag == 0)), -2, keepdims=True)
    return np.arange(v.shape[-1])[:, None] == rows


def _handles(ties: Ties, basis: Value, pivots: Value, hermitian: bool) -> list[Any]:
    """For the values, and for the vectors unless `pivots` is None."""

    def rule(operation: Function, w: Value, together: Value, terms: int) -> Value:
        phases = np.False_ if pivots is None else pivots
        return operation(ties.a, w, basis, together, phases, hermitian=hermitian, terms=terms)

    w = ties.values(ties.attached(functools.partial(rule, spectra.eigenvalues), vectors=False))
    if pivots is None:
        return [w]
    v = ties.attached(functools.partial(rule, spectra.eigenvectors), vectors=True)
    return [w, watched(v, ties.labels[..., None, :], ties.use_vectors) if ties.unusual else wrap(v)]


def hermitian_from(a: Value, triangle: str) -> Value:
    return mirrored(a) if triangle.upper() == "L" else swapped(mirrored(swapped(a)))


def _eigh(source: Value, triangle: str, vectors: bool) -> list[Any]:
    w, v = opaque(source, function=lambda a: tuple(np.linalg.eigh(a, triangle)), name="eigh")  # type: ignore[call-overload]
    return eigh_from(source, triangle, w, v, vectors)


def eigh_from(source: Value, triangle: str, w: Value, v: Value, vectors: bool) -> list[Any]:
    """The plain factors `w` and `v`, with their derivatives."""
    order = derivative_order(source)
    ties = Ties(w, hermitian_from(source, triangle), source, order, basis=v)
    pivots = real_row(v, 0 if triangle.upper() == "L" else -1, order) if vectors else None
    return _handles(ties, v, pivots, hermitian=True)


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    if not derivative_order(unwrap(a)):
        return named(np.linalg.eigh, *on_values(np.linalg.eigh)(a, UPLO))
    return named(np.linalg.eigh, *_eigh(matrices(a, square=True), UPLO, vectors=True))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    if not derivative_order(unwrap(a)):
        return on_values(np.linalg.eigvalsh)(a, UPLO)
    return _eigh(matrices(a, square=True), UPLO, vectors=False)[0]


def in_order(wanted: Value, w: Value, v: Value) -> Value:
    """The vectors `v` of the values `w`, moved in place to the order of the nearly equal values `wanted`."""
    for at in map(tuple, np.argwhere((wanted != w).any(-1))):
        distances, order = abs(wanted[at][:, None] - w[at]), []
        for row in distances:
            order.append(row.argmin())
            distances[:, order[-1]] = np.inf
        v[at] = v[at][:, order]
    return v


def _complex_eig(a: Value, vectors: bool) -> tuple[Value, Value]:
    """In a dtype that does not depend on the data, and without `vectors`, in the order of `eigvals`."""
    dtype = np.result_type(a, 1j)
    w, v = np.linalg.eig(a)
    if not vectors:
        wanted = np.linalg.eigvals(a)
        w, v = wanted, in_order(wanted, w, v)
    return w.astype(dtype), v.astype(dtype)


def _nearly_dependent(v: Value) -> Value:
    """For each matrix, whether its eigenvectors are, by a measure that ignores the units of the rows."""
    scaled = v / np.maximum(abs(v).max(-1, keepdims=True, initial=0), np.finfo(v.dtype).tiny)
    scaled /= abs(scaled).max(-2, keepdims=True, initial=0)
    smallest = np.linalg.svdvals(scaled).min(-1, initial=1)
    return smallest < 16 * np.sqrt(np.finfo(v.dtype).eps)


def _nearly_merged(w: Value, v: Value, together: Value, order: int) -> Value:
    """The values whose derivatives are so large, beside a neighbour's, that a sum keeps no digits.

    The first is of the size of the value's condition number κ, and each further one κ / gap times more.
    """
    apart = np.where(together, np.inf, abs(w[..., None] - w[..., None, :])).min(-1, initial=np.inf)
    gap = apart / abs(w).max(-1, keepdims=True, initial=0)
    condition = np.linalg.norm(np.linalg.inv(v), axis=-1)
    growth = condition * (condition / gap) ** (min(order, 3) - 1)
    return (gap < 1e-2) & (condition > 10) & (growth * gaps.tolerance(w.dtype, 1) > 1)


def _sound_basis(a: Value, w: Value, v: Value, together: Value, order: int) -> tuple[Value, Value]:
    """`v` with orthonormal vectors in each cluster, where LAPACK's may be all but parallel.

    The second result marks the values of defective matrices, whose basis is replaced by an invertible one.
    """
    v, defective = v.copy(), np.zeros(w.shape, bool)
    for at in map(tuple, np.argwhere(gaps.crowded(together).any(-1))):
        for cluster in np.unique(together[at][gaps.crowded(together[at])], axis=0):
            basis = np.linalg.qr(v[at][:, cluster]).Q
            residual = abs(a[at] @ basis - basis * w[at][cluster]).max()
            defective[at] |= residual > 16 * gaps.tolerance(w.dtype, 1) * abs(a[at]).max()
            v[at][:, cluster] = basis
    defective |= _nearly_dependent(v)[..., None]
    v = np.where(defective[..., None], np.eye(w.shape[-1], dtype=v.dtype), v)
    return v, defective | _nearly_merged(w, v, together, order)


@functools.cache
def _drops_zero_imaginary_parts() -> bool:
    return np.linalg.eigvals(np.ones((1, 1))).dtype.kind == "f"


def _eig(a: Value, vectors: bool) -> list[Any]:
    w, v = opaque(a, function=lambda a: _complex_eig(a, vectors), name="eig")
    if a.dtype.kind == "f" and _drops_zero_imaginary_parts() and not decide(lambda w: w.imag.any(), w):
        w, v = real_part(w), real_part(v)
    return eig_from(a, w, v, vectors)


def eig_from(a: Value, w: Value, v: Value, vectors: bool) -> list[Any]:
    """The plain factors `w` and `v`, with their derivatives."""
    if not (order := derivative_order(a)):
        return [wrap(w), wrap(v)]
    ties = Ties(w, a, a, order)
    basis, defective = quietly(_sound_basis, a, w, v, ties.together, order=order)
    if decide(np.any, defective):
        ties.mark_defective(defective)
    pivots = opaque(basis, function=_largest_real, name="eig") if vectors else None
    return _handles(ties, basis, pivots, hermitian=False)


@implements(np.linalg.eig)
def eig(a: Any) -> Any:
    return named(np.linalg.eig, *_eig(matrices(a, square=True), vectors=True))


@implements(np.linalg.eigvals)
def eigvals(a: Any) -> Any:
    return _eig(matrices(a, square=True), vectors=False)[0]
