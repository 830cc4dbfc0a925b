"""Cofactors as a formula in other operations, for series of high order.

Each derivative of the rule in `determinants` has one more operand, so a series would branch without
end. The determinant times the inverse does not branch, but fails at a singular matrix and cancels near
one. So the smallest singular values are set apart, and their block is expanded by minors.
"""

import functools
import itertools

import numpy as np

from duals._core.operations import Rule
from duals._core.types import Value
from duals._rules.constant import opaque
from duals._rules.exponential import exp
from duals._rules.indexing import gather, index
from duals._rules.linalg import adjoint, inv
from duals._rules.products import matmul
from duals._rules.structure import reshaped, swapped, total

_BY_MINORS = 7  # the size of that block, whose cost doubles with each row


def _determinant(a: Value) -> Value:
    """Laplace's expansion, with the minors of the first rows shared."""
    size = a.shape[-1]
    minors = index(a, key=(..., 0, slice(None)))
    for row in range(1, size):
        places = {columns: at for at, columns in enumerate(itertools.combinations(range(size), row))}
        subsets = list(itertools.combinations(range(size), row + 1))
        rest = np.array([[places[s[:at] + s[at + 1 :]] for at in range(row + 1)] for s in subsets])
        entries = gather(index(a, key=(..., row, slice(None))), np.array(subsets), trailing=0)
        signs = ((-1) ** (row + np.arange(row + 1))).astype(a.dtype)
        minors = total(signs * entries * gather(minors, rest, trailing=0), axes=(-1,))
    return index(minors, key=(..., 0))


def _adjugate(a: Value) -> Value:
    size = a.shape[-1]
    others = np.array([np.delete(np.arange(size), at) for at in range(size)])
    rows, columns = np.broadcast_arrays(others[None, :, :, None], others[:, None, None, :])
    signs = ((-1) ** np.indices((size, size)).sum(0)).astype(a.dtype)
    return signs * _determinant(gather(a, rows.copy(), columns.copy(), trailing=0))


def _bases(a: Value) -> tuple[Value, Value, Value]:
    u, _, vh = np.linalg.svd(np.where(np.isfinite(a), a, 0))
    return u, vh.conj().mT, np.linalg.det(u @ vh)[..., None, None]


def _product(*factors: Value) -> Value:
    return functools.reduce(matmul, factors)


def cofactors_by_minors(a: Value, slogdet: Rule) -> Value:
    """With Uᴴ A V = [[P, Q], [R, T]] and S = T − R P⁻¹ Q, det A is det P · det S, up to a constant sign."""
    u, v, phase = opaque(a, function=_bases, name="det")
    split = a.shape[-1] - _BY_MINORS
    if split <= 0:
        return swapped(phase * _product(v, _adjugate(_product(adjoint(u), a, v)), adjoint(u)))
    parts = [(..., slice(None, split)), (..., slice(split, None))]
    (u1, u2), (v1, v2) = [adjoint(index(u, key=k)) for k in parts], [index(v, key=k) for k in parts]
    regular = _product(u1, a, v1)
    inverse = _product(v1, inv(regular), u1)
    right, left = v2 - _product(inverse, a, v2), u2 - _product(u2, a, inverse)
    small = _product(u2, a, right)
    sign, logarithm = slogdet(regular)
    whole = reshaped(_determinant(small), phase.shape) * inverse + _product(right, _adjugate(small), left)
    return swapped(phase * reshaped(sign * exp(logarithm), phase.shape) * whole)
