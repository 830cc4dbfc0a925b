"""The QR factors, the pseudoinverse and least squares."""

import math
from typing import Any

import numpy as np

from duals._array.boundary import as_float_input
from duals._array.dispatch import implements, on_values
from duals._array.functions.linalg.eigen import hermitian_from
from duals._array.functions.linalg.operands import DualsLinAlgError, decide, matrices, named
from duals._array.functions.linalg.singular import svdvals
from duals._array.functions.linalg.watched import watched
from duals._array.handle import as_value, unwrap, wrap
from duals._core.tags import derivative_order, pin
from duals._core.types import Value
from duals._rules import least_squares
from duals._rules.constant import opaque
from duals._rules.indexing import index
from duals._rules.linalg import adjoint, solve
from duals._rules.products import matmul
from duals._rules.spectra import columns
from duals._rules.structure import (
    along,
    concatenate,
    conjugated,
    converted,
    is_any,
    real_part,
    reshaped,
    total,
)
from duals.errors import DerivativeLostError, SingularPointError

implements(np.linalg.matrix_rank)(on_values(np.linalg.matrix_rank))


def _rows(x: Value, start: int, stop: int | None = None) -> Value:
    return index(x, key=along(-2, slice(start, stop)))


def of_full_rank(q: Value, r: Value) -> tuple[Value, Value]:
    pivots = abs(np.diagonal(r, 0, -2, -1))
    sizes = abs(r).max(-2, initial=0)[..., : pivots.shape[-1]]
    if np.any(pivots <= 4 * np.finfo(r.dtype).eps * math.sqrt(q.shape[-2]) * sizes):
        raise SingularPointError(
            "qr has no derivative where a column depends on those before it. Use svd, pinv or lstsq."
        )
    return q, r


def _completed(q: Value, plain: Value) -> Any:
    """`q` with the further columns that Householder's reflections give it.

    The whole is the identity plus a matrix with the range of E − `q`, where E is the identity's
    first columns. That fixes the rest, unless LAPACK skipped a reflection.
    """
    length, size = q.shape[-2:]
    identity = np.eye(length, dtype=q.dtype)
    span = identity[:, :size] - q
    top = _rows(span, 0, size)
    if decide(lambda top: np.all(np.linalg.slogdet(top).logabsdet > -1), top):  # each reflection adds ≥ 0
        rest = identity[:, size:] + matmul(span, solve(adjoint(_rows(q, size)), adjoint(top)))
        return wrap(concatenate(q, rest, axis=-1))

    def report(further: Value) -> None:
        if further.any():
            raise SingularPointError(
                "The columns that complete Q jump where a column is already zero below the diagonal, and "
                f"have no derivative. Use mode='reduced', or slice them off first: Q[..., :{size}]."
            )

    return watched(concatenate(q, columns(plain, size), axis=-1), np.arange(length) >= size, report)


@implements(np.linalg.qr)
def qr(a: Any, mode: Any = "reduced") -> Any:
    if not derivative_order(unwrap(a)):
        result = on_values(np.linalg.qr)(a, mode)
        return named(np.linalg.qr, *result) if mode in ("reduced", "complete") else result
    if mode not in ("reduced", "complete", "r"):
        raise DerivativeLostError(
            f"duals cannot differentiate qr in mode {mode!r}. Use 'reduced', 'complete' or 'r'."
        )
    a = matrices(a)
    kind: Any = "reduced" if mode == "r" else mode
    q, r = qr_from(a, *opaque(a, function=lambda a: of_full_rank(*np.linalg.qr(a, kind)), name="qr"))
    return r if mode == "r" else named(np.linalg.qr, q, r)


def qr_from(a: Value, plain_q: Value, plain_r: Value) -> tuple[Any, Any]:
    """The plain factors from Householder's reflections, with their derivatives."""
    size = min(a.shape[-2:])
    square = columns(_rows(plain_r, 0, size), 0, size)
    q, r = least_squares.qr(columns(a, 0, size), columns(plain_q, 0, size), square)
    if a.shape[-1] > size:
        r = concatenate(r, matmul(adjoint(q), columns(a, size)), axis=-1)
    if plain_q.shape != q.shape:
        q, r = _completed(q, plain_q), concatenate(r, _rows(plain_r, size), axis=-2)
    return wrap(q), wrap(r)


def _truncated_inverse(a: Value, cutoff: Value, order: int) -> tuple[Value, ...]:
    """The pseudoinverse, the smallest kept singular value, the rank, and the doublings for the rule."""
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    kept = s > np.asarray(cutoff)[..., None] * s.max(-1, keepdims=True, initial=0)
    inverse = vh.conj().mT @ (u.conj().mT / np.where(kept, s, np.inf)[..., None])
    smallest = s.min(-1, where=kept, initial=np.inf)
    ratio = float((s.max(-1, where=~kept, initial=0) / smallest).max(initial=0))
    # A term is ratio² times the one before. Each further order of derivative needs more of them.
    eps = float(np.finfo(s.dtype).eps)
    terms = order * (1 + math.log(eps) / (2 * math.log(max(ratio, eps))))
    doublings = 0 if kept.all() else math.ceil(math.log2(max(terms, 2)))
    scale = np.where(np.isinf(smallest), 1, smallest)[..., None, None]
    return inverse, scale, kept.sum(-1, dtype=np.int32), np.int64(doublings)


def _pseudoinverse(a: Value, cutoff: Value) -> tuple[Value, Value]:
    """The pseudoinverse and the rank."""
    if a.shape[-2] < a.shape[-1]:
        inverse, rank = _pseudoinverse(adjoint(a), cutoff)
        return adjoint(inverse), rank
    order = derivative_order(a)
    inverse, scale, rank, doublings = opaque(
        a, cutoff, function=lambda *x: _truncated_inverse(x[0], x[1], order), name="pinv"
    )
    if order:
        doublings = int(pin(doublings)) if is_any(doublings != 0) else 0
        inverse = least_squares.pinv(a, inverse, scale, doublings=doublings)
    return inverse, rank


def _rounding_cutoff(a: Value) -> Value:
    return max(a.shape[-2:]) * np.finfo(a.dtype).eps


_UNSET: Any = object()


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _UNSET) -> Any:
    a = matrices(a, square=hermitian)
    if rcond is not None and rtol is not _UNSET:
        raise DualsLinAlgError("pinv takes rcond or rtol, not both.")
    if rcond is None:
        rcond = 1e-15 if rtol is _UNSET else _rounding_cutoff(a) if rtol is None else rtol
    return wrap(_pseudoinverse(hermitian_from(a, "L") if hermitian else a, as_value(rcond))[0])


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    a, b = as_float_input(a), as_float_input(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or a.shape[0] != b.shape[0]:
        raise DualsLinAlgError(
            f"lstsq needs one matrix, and a vector or matrix with as many rows, not {a.shape} and {b.shape}."
        )
    dtype = np.result_type(a.dtype, b.dtype)
    a, right = converted(a, dtype), b if b.ndim == 2 else reshaped(b, (b.size, 1))
    precise = converted(a, np.result_type(dtype, float))  # as NumPy solves, whatever the input
    if rcond is None:
        rcond = _rounding_cutoff(precise)
    elif not 0 < rcond < 1:  # LAPACK then takes the unit roundoff
        rcond = np.finfo(float).eps / 2
    inverse, rank = _pseudoinverse(precise, as_value(rcond))
    x = matmul(inverse, right)
    # As P A P = P this adds nothing, but for the rounding error that an explicit inverse leaves in A x.
    x = x + matmul(inverse, right - matmul(precise, x))
    residuals = np.zeros(0, np.finfo(dtype).dtype)
    if a.shape[0] > a.shape[1] and decide(lambda rank: rank == a.shape[1], rank):
        misfit = right - matmul(precise, x)
        residuals = converted(total(real_part(conjugated(misfit) * misfit), axes=(-2,)), residuals.dtype)
    x = converted(x if b.ndim == 2 else reshaped(x, (x.size,)), dtype)
    return wrap(x), wrap(residuals), wrap(rank), svdvals(wrap(a))
