"""The singular value decomposition."""

from typing import Any

import numpy as np

from duals._array.dispatch import implements, on_values
from duals._array.functions.linalg.eigen import hermitian_from, real_row
from duals._array.functions.linalg.operands import decide, matrices, named
from duals._array.functions.linalg.ties import Ties
from duals._array.functions.linalg.watched import watched
from duals._array.handle import unwrap, wrap
from duals._core.tags import derivative_order
from duals._core.types import Value
from duals._core.wrapper import Function
from duals._rules import spectra
from duals._rules.constant import opaque
from duals._rules.linalg import adjoint
from duals._rules.structure import concatenate
from duals.errors import SingularPointError


def by_sides(u: Value, s: Value, vh: Value) -> tuple[Value, Value, Value]:
    """s, and the vectors on the long and on the short side."""
    return (s, u, vh.conj().mT) if u.shape[-2] >= vh.shape[-1] else (s, vh.conj().mT, u)


def _attached(operation: Function, ties: Ties, u: Value, v: Value, pivots: Value) -> Value:
    def rule(s: Value, together: Value, terms: int) -> Value:
        lifted = s is not ties.w and ties.order > 1
        null = ties.flags.null if ties.unusual and not lifted else np.zeros(s.shape, bool)
        return operation(ties.a, s, u, v, together, pivots, null, terms=terms)

    return ties.attached(rule, vectors=operation is spectra.singular_vectors)


def _handle(ties: Ties, vectors: Value, long: bool, flip: bool) -> Any:
    """The handle for the vectors of one side, as rows if `flip`."""
    length, count = vectors.shape[-2:]
    size, is_complex = ties.w.shape[-1], vectors.dtype.kind == "c"
    # One further real column is fixed up to its sign. Any more, or a complex one, LAPACK picks at will.
    arbitrary = count - size > (0 if is_complex else 1)
    result = adjoint(vectors) if flip else vectors
    if not arbitrary and not ties.unusual:
        return wrap(result)

    def report(labels: Value) -> None:
        further = labels < 0
        if further.any() and (arbitrary or decide(lambda null: null.any(), ties.flags.null)):
            raise SingularPointError(
                "The singular vectors that only complete the basis are arbitrary, and have no derivative. "
                f"Pass full_matrices=False, or slice them off first: U[..., :{size}] and Vh[..., :{size}, :]."
            )
        if ties.unusual:
            ties.use_vectors(labels[~further], arbitrary_if_null=long and (is_complex or length > size))

    padding = np.full((*ties.labels.shape[:-1], count - size), -1)
    labels = np.concatenate([ties.labels, padding], -1)[..., None, :]
    return watched(result, labels.mT if flip else labels, report)


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    if not derivative_order(unwrap(a)):
        result = on_values(np.linalg.svd)(a, full_matrices, compute_uv, hermitian)
        return named(np.linalg.svd, *result) if compute_uv else result
    source = matrices(a, square=hermitian)
    a = hermitian_from(source, "L") if hermitian else source
    full = bool(full_matrices and compute_uv)
    s, u, v = opaque(a, function=lambda a: by_sides(*np.linalg.svd(a, full, hermitian=hermitian)), name="svd")
    result = svd_from(a, source, s, u, v, compute_uv)
    return named(np.linalg.svd, *result) if compute_uv else result


def svd_from(a: Value, source: Value, s: Value, u: Value, v: Value, compute_uv: bool) -> Any:
    """The usual factors of `a` with their derivatives, from the plain ones `by_sides`."""
    wide, order = a.shape[-2] < a.shape[-1], derivative_order(source)
    ties = Ties(s, adjoint(a) if wide else a, source, order, singular=True)
    size = s.shape[-1]
    thin = spectra.columns(u, 0, size)
    values = ties.values(_attached(spectra.singular_values, ties, thin, v, np.False_))
    if not compute_uv:
        return values
    followed = u if u.shape[-1] == size + 1 else thin
    long, short = _attached(spectra.singular_vectors, ties, followed, v, real_row(v, 0, order))
    if long.shape != u.shape:
        long = concatenate(long, spectra.columns(u, size), axis=-1)
    long, short = _handle(ties, long, True, flip=wide), _handle(ties, short, False, flip=not wide)
    return (short, values, long) if wide else (long, values, short)


@implements(np.linalg.svdvals)
def svdvals(x: Any, /) -> Any:
    return svd(x, compute_uv=False)
