"""Banded systems, at a cost in proportion to their length.

Row ``upper + i − j`` and column j of the `bands` hold the matrix's entry (i, j), as in LAPACK.
"""

import functools
from typing import Any

import numpy as np
from scipy import linalg, sparse

from duals._adapt.runtime.libraries import refusal
from duals._array.functions.common import conjugated, inexact
from duals._array.handle import as_value, wrap
from duals._core.types import Value
from duals._scipy.linalg.common import Plain, each, from_result
from duals._scipy.parts import order_of, polished, valued
from duals._scipy.rules import formula
from duals._solvers.bands import eliminated
from duals._solvers.callbacks import Values
from duals._solvers.linear import System, sparse_linalg, sparse_solve


def shifted(x: Any, by: int) -> Any:
    """Entry i of the last axis moves to i + `by`, and zeros come in."""
    size = x.shape[-1]
    if not by:
        return x
    zeros = np.zeros((*x.shape[:-1], min(abs(by), size)), x.dtype)
    return np.concatenate([zeros, x[..., : max(size - by, 0)]] if by > 0 else [x[..., -by:], zeros], -1)


def transposed_bands(bands: Any, upper: int) -> Any:
    return np.stack([shifted(bands[row], row - upper) for row in reversed(range(len(bands)))])


def times(bands: Any, upper: int, x: Any) -> Any:
    """The product with each vector along the last axis. The unused corners may hold anything."""
    return sum(shifted(bands[row] * x, row - upper) for row in range(len(bands)))


class _Bands(System):
    def __init__(self, upper: int) -> None:
        self.upper = upper

    def _read(self, bands: Any, transposed: bool) -> tuple[Any, int]:
        if transposed:
            return transposed_bands(bands, self.upper), len(bands) - 1 - self.upper
        return bands, self.upper

    def times(self, x: Value, *values: Value, transposed: bool) -> Value:
        return as_value(times(*self._read(wrap(values[0]), transposed), wrap(x)))

    def solved(self, rows: Value, values: Values, transposed: bool) -> Value:
        bands, upper = self._read(values[0], transposed)
        return linalg.solve_banded((len(bands) - 1 - upper, upper), bands, rows.T, check_finite=False).T

    def driven(self, b: Value, values: Values, transposed: bool) -> Value:
        columns, lower = self._read(wrap(values[0]), not transposed)
        return eliminated(columns.T, lower, b)


def solved(bands: Any, upper: int, b: Any) -> Any:
    """For a vector `b`, or each column of a matrix."""
    return wrap(sparse_solve(as_value(b.T), as_value(bands), system=_Bands(upper))).T


@formula("scipy.linalg.solve_banded")
def solve_banded(l_and_u: Any, ab: Any, b: Any, *_: Any, **__: Any) -> Any:
    arrays = {"bands": inexact(ab), "b": inexact(b)}
    return each(functools.partial(solved, upper=int(l_and_u[1])), arrays, {"bands": 2, "b": 2})


def _lower_bands(bands: Any, lower: bool) -> Any:
    """One triangle of a Hermitian matrix or its factor as the lower one, with zeros in the unused corner."""
    if not lower:
        return conjugated(transposed_bands(bands, len(bands) - 1))
    return np.where(_is_used(bands.shape), bands, 0)


def _is_used(shape: Any) -> Any:
    return np.arange(shape[0])[:, None] + np.arange(shape[1]) < shape[1]


def hermitian_bands(bands: Any, lower: bool) -> Any:
    """All the bands, from those of one triangle."""
    below = _lower_bands(bands, lower)
    return np.concatenate([conjugated(transposed_bands(below, 0))[:-1], below[:1].real, below[1:]])


@from_result("solveh_banded", ab=2, b=2)
def solveh_banded(plain: Plain, ab: Any, b: Any, lower: bool, **_: Any) -> Any:
    x = plain()
    return valued(solved(hermitian_bands(ab, lower), len(ab) - 1, b), x) if order_of(ab, b) else x


@formula("scipy.linalg.cho_solve_banded")
def cho_solve_banded(cb_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True) -> Any:
    def single(bands: Any, b: Any) -> Any:
        factor = _lower_bands(bands, cb_and_lower[1])
        return solved(conjugated(transposed_bands(factor, 0)), len(factor) - 1, solved(factor, 0, b))

    return each(single, {"bands": inexact(cb_and_lower[0]), "b": inexact(b)}, {"bands": 2, "b": 2})


class _Gram(System):
    """The derivative of the lower bands of L Lᵀ in those of L, which is triangular if taken by columns.

    Entry (d, j) of the product is the sum over m of L(d + m, j − m) L(m, j − m).
    """

    def solved(self, rows: Value, values: Values, transposed: bool) -> Value:
        (factor,) = values
        width, size = factor.shape
        d, m = np.nonzero(_is_used((width, width)))
        j, pair = np.nonzero(np.arange(size)[:, None] >= m)
        d, m = d[pair], m[pair]
        entries = np.concatenate([factor[m, j - m], factor[d + m, j - m]])
        places = np.tile(j * width + d, 2), np.tile((j - m) * width + m, 2) + np.concatenate([d, 0 * d])
        matrix = sparse.csr_array((entries, tuple(x.astype(np.int32) for x in places)), (factor.size,) * 2)
        return (
            sparse_linalg().spsolve_triangular(matrix.T if transposed else matrix, rows.T, not transposed).T
        )


@from_result("cholesky_banded", ab=2)
def cholesky_banded(plain: Plain, ab: Any, lower: bool, **_: Any) -> Any:
    result = plain()
    if not order_of(ab):
        return result
    if ab.dtype.kind == "c":
        raise refusal(plain.original, "which has a rule only for a real matrix")
    a, factor = _lower_bands(ab, lower), _lower_bands(result, lower)

    def step(x: Any) -> Any:
        product = sum(np.pad(shifted(x[m:] * x[m], m), [(0, m), (0, 0)]) for m in range(len(x)))
        change = sparse_solve(as_value((a - product).T.ravel()), as_value(factor), system=_Gram())
        return wrap(change).reshape(-1, len(x)).T

    bands, used = polished(factor, step, a), _is_used(ab.shape)
    return np.where(used, bands, ab) if lower else np.where(used[::-1, ::-1], transposed_bands(bands, 0), ab)
