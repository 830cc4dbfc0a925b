"""Eigenvalues and singular values, and separately their vectors.

These operations factor nothing. Each is given the matrix and its plain factors, returns some of
the factors, and has their derivative. `together` marks the pairs of values that count as equal.

Vectors of equal values are not turned among themselves, so they follow their common subspace.
The matrix in that basis is then block diagonal rather than diagonal. Its entries beside the
diagonal, N, are zero but have derivatives, and `terms` powers of N give `terms` more orders.
"""

from collections.abc import Callable

import numpy as np

from duals._core.operations import General
from duals._core.types import Value
from duals._rules.arithmetic import chain
from duals._rules.indexing import index
from duals._rules.linalg import Tangents, adjoint, inv, sandwich
from duals._rules.products import chain_matmul
from duals._rules.structure import concatenate, conjugated, imag, real_part, reshaped, swapped, total, where


def _row(x: Value) -> Value:
    return reshaped(x, (*x.shape[:-1], 1, x.shape[-1]))


def _column_sums(x: Value) -> Value:
    return total(x, axes=(-2,), keepdims=True)


def _diagonal_of(left: Value, middle: Value, right: Value) -> Value:
    """The diagonal of a product of three, from one matrix product."""
    return total(chain(swapped(left), chain_matmul(middle, right)), axes=(-2,))


def _reciprocal(x: Value, skip: Value) -> Value:
    return where(skip, 0.0, 1.0 / where(skip, 1.0, x))


def _beside_diagonal(block: Value, together: Value) -> Value:
    return where(together & ~np.eye(block.shape[-1], dtype=bool), block, 0.0)


def _series(right: Value, weights: Value, coupling: Callable[[Value], Value], terms: int) -> Value:
    """The X for which X = weights · (right + coupling(X)), where `coupling` is of first order."""
    solution = chain(weights, right)
    for _ in range(terms):
        solution = chain(weights, right + coupling(solution))
    return solution


def _turn(change: Value, values: Value, together: Value, beside: Value, terms: int) -> Value:
    """The X for which X B − B X = change between different blocks of B, and X = 0 within one."""
    weights = _reciprocal(_row(values) - swapped(_row(values)), together)
    return _series(change, weights, lambda x: chain_matmul(beside, x) - chain_matmul(x, beside), terms)


def _phase_change(vectors: Value, change: Value, pivots: Value) -> Value:
    """i times the angle by which `change` turns the entry of each column that LAPACK keeps real."""
    return 1j * imag(_column_sums(chain(_reciprocal(vectors, ~pivots), change)))


def _eigenvalues(a: Value, w: Value, v: Value, together: Value, pivots: Value, **params: int) -> Value:
    return w


def _eigenvectors(a: Value, w: Value, v: Value, together: Value, pivots: Value, **params: int) -> Value:
    return v


def _eigenvalues_jvp(
    w: Value, primals: list[Value], tangents: Tangents, hermitian: bool, terms: int
) -> Value:
    """dw = diag(V⁻¹ dA V)."""
    v = eigenvectors(*primals, hermitian=hermitian, terms=terms)
    change = _diagonal_of(adjoint(v) if hermitian else inv(v), tangents[0], v)
    return real_part(change) if hermitian else change


def _eigenvectors_jvp(
    v: Value, primals: list[Value], tangents: Tangents, hermitian: bool, terms: int
) -> Value:
    """dV = V X with Xᵢⱼ = (V⁻¹ dA V)ᵢⱼ / (wⱼ − wᵢ), less what would alter a length or a pivot's phase."""
    a, _, _, together, pivots = primals
    w = eigenvalues(*primals, hermitian=hermitian, terms=terms)
    left = adjoint(v) if hermitian else inv(v)
    beside = _beside_diagonal(sandwich(left, a, v), together) if terms else None
    change = chain_matmul(v, _turn(sandwich(left, tangents[0], v), w, together, beside, terms))
    if not hermitian:
        change = change - chain(v, real_part(_column_sums(chain(conjugated(v), change))))
    if v.dtype.kind == "c":
        change = change - chain(v, _phase_change(v, change, pivots))
    return change


eigenvalues: General = General(_eigenvalues, _eigenvalues_jvp, coupling="factor")
eigenvectors: General = General(_eigenvectors, _eigenvectors_jvp, coupling="factor")


# The singular value decomposition A = U diag(s) Vᴴ, of a matrix that is at least as tall as wide.
# `u` may have further columns, which span the rest of the space. `null` marks the values that are 0.


def _singular_values(a: Value, s: Value, *rest: Value, terms: int) -> Value:
    return s


def _singular_vectors(
    a: Value, s: Value, u: Value, v: Value, *rest: Value, terms: int
) -> tuple[Value, Value]:
    return u, v


def columns(x: Value, start: int, stop: int | None = None) -> Value:
    return x if (start, stop) == (0, x.shape[-1]) else index(x, key=(..., slice(start, stop)))


def _singular_values_jvp(s: Value, primals: list[Value], tangents: Tangents, terms: int) -> Value:
    """ds = Re diag(Uᴴ dA V). Like abs, a singular value has slope 0 at 0."""
    u, v = singular_vectors(*primals, terms=terms)
    change = _diagonal_of(adjoint(columns(u, 0, s.shape[-1])), tangents[0], v)
    return where(s == 0, 0.0, real_part(change))


def _singular_vectors_jvp(
    y: tuple[Value, Value], primals: list[Value], tangents: Tangents, terms: int
) -> tuple[Value, Value]:
    """The Hermitian part of Uᴴ dA V turns U and V alike, and the rest turns them apart."""
    (whole, v), (a, *_, together, pivots, null) = y, primals
    s = singular_values(*primals, terms=terms)
    size = s.shape[-1]
    u = columns(whole, 0, size)
    beside: Value = _beside_diagonal(sandwich(adjoint(u), a, v), together) if terms else None
    image = chain_matmul(tangents[0], v)
    inside = chain_matmul(adjoint(u), image)
    alike = _turn(0.5 * (inside + adjoint(inside)), s, together, beside, terms)
    skip = _row(null) & swapped(_row(null))
    apart = _series(
        0.5 * (inside - adjoint(inside)),
        _reciprocal(
            _row(s) + swapped(_row(s)), skip if v.dtype.kind == "c" else skip | np.eye(size, dtype=bool)
        ),
        lambda x: -(chain_matmul(beside, x) + chain_matmul(x, beside)),
        terms,
    )
    du, dv = chain_matmul(u, alike + apart), chain_matmul(v, alike - apart)
    if u.shape[-2] > size:
        outside = image - chain_matmul(u, inside)
        du = du + _series(outside, _row(_reciprocal(s, null)), lambda x: -chain_matmul(x, beside), terms)
    if v.dtype.kind == "c":
        phase = _phase_change(v, dv, pivots)
        du, dv = du - chain(u, phase), dv - chain(v, phase)
    if whole.shape[-1] > size:
        du = concatenate(du, sandwich(-u, adjoint(du), columns(whole, size)), axis=-1)
    return du, dv


singular_values: General = General(_singular_values, _singular_values_jvp, coupling="factor")
singular_vectors: General = General(_singular_vectors, _singular_vectors_jvp, coupling="factor")
