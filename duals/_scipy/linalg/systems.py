"""Dense systems, inverses and determinants, which have no compiled routine in common among versions."""

import functools
from typing import Any

import numpy as np
from scipy import linalg

from duals._adapt.arrays.promotable import call
from duals._adapt.substitutes.faithful import is_traced
from duals._array.decisions import note_match
from duals._array.dispatch import on_values
from duals._array.functions.common import conjugated, inexact
from duals._array.handle import as_value, wrap
from duals._core.types import Value
from duals._core.wrapper import Function
from duals._scipy.linalg.common import adjoint, each, hermitian, matrix, triangle
from duals._scipy.rules import formula, replacement
from duals._solvers.callbacks import Values
from duals._solvers.linear import System, sparse_solve


@formula("scipy.linalg.solve")
def solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Any:
    a, b = matrix(a), np.atleast_1d(inexact(b))
    if a.size == 1:
        return b / a
    a = _as_read(a, assume_a, lower)
    return np.linalg.solve(a.mT if transposed else a, b)


def _as_read(a: Any, structure: str | None, lower: bool) -> Any:
    """The matrix that LAPACK sees, when told to assume a `structure`."""
    structure = (structure or "general").lower()
    if structure in ("sym", "symmetric"):
        return triangle(a, lower) + triangle(a, lower, 1).mT
    if structure in ("pos", "her", "positive definite", "hermitian"):
        a = hermitian(a, lower)
        if structure.startswith("pos") and is_traced(as_value(a)):
            np.linalg.cholesky(a)  # so that compiled code, too, stops at an indefinite matrix
        return a
    if structure in ("lower triangular", "upper triangular"):
        return triangle(a, structure.startswith("lower"))
    if structure in ("diagonal", "tridiagonal"):
        width = int(structure == "tridiagonal")
        return np.tril(np.triu(a, -width), width)
    return a


@formula("scipy.linalg.cholesky")
def cholesky(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    a = matrix(a)
    return np.linalg.cholesky(a) if lower else adjoint(np.linalg.cholesky(adjoint(a)))


@functools.cache
def _keeps_the_rest(name: str, **options: Any) -> bool:
    """Whether this version of SciPy leaves its input in the entries that it does not compute."""
    result = getattr(linalg, name)(np.eye(2) + 1, **options)
    return bool((result[0] if type(result) is tuple else result)[1, 0])


@formula("scipy.linalg.cho_factor")
def cho_factor(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    factor, keeps = cholesky(a, lower), _keeps_the_rest("cho_factor")
    return factor + triangle(matrix(a), not lower, 1) if keeps else factor, lower


@formula("scipy.linalg.inv")
def inv(
    a: Any, overwrite_a: bool = False, check_finite: bool = True, *, assume_a: Any = None, lower: bool = False
) -> Any:
    a = matrix(a)
    inverse = np.linalg.inv(_as_read(a, assume_a, lower))
    if assume_a == "diagonal" and _keeps_the_rest("inv", assume_a=assume_a):
        return np.where(np.eye(a.shape[-1], dtype=bool), inverse, a)
    return inverse


@formula("scipy.linalg.det")
def det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return np.linalg.det(matrix(a))


@replacement("scipy.linalg.bandwidth", "scipy.linalg.ishermitian", "scipy.linalg.issymmetric")
def _structure(original: Function, a: Any, *args: Any, **kwargs: Any) -> Any:
    """A structure that is found may hold at this point alone."""
    found = call(on_values(original), (a, *args), kwargs)
    is_special = found[0] + found[1] < sum(np.shape(a)[-2:]) - 2 if type(found) is tuple else found
    note_match(as_value(is_special), as_value(a))
    return found


class _Toeplitz(System):
    """Its value has an entry for each diagonal, from the top right."""

    def times(self, x: Value, *values: Value, transposed: bool) -> Value:
        diagonals, size = wrap(values[0])[:: -1 if transposed else 1], x.shape[-1]
        whole = np.fft.ifft(np.fft.fft(diagonals, 2 * size) * np.fft.fft(wrap(x), 2 * size))
        return as_value((whole if x.dtype.kind == "c" else whole.real)[..., size - 1 : -1])

    def solved(self, rows: Value, values: Values, transposed: bool) -> Value:
        diagonals, middle = values[0][:: -1 if transposed else 1], rows.shape[-1] - 1
        return linalg.solve_toeplitz((diagonals[middle:], diagonals[middle::-1]), rows.T, False).T


@formula("scipy.linalg.solve_toeplitz")
def solve_toeplitz(c_or_cr: Any, b: Any, check_finite: bool = True) -> Any:
    def single(c: Any, r: Any, b: Any) -> Any:
        diagonals = np.concatenate([r[:0:-1], c])
        return wrap(sparse_solve(as_value(b.T), as_value(diagonals), system=_Toeplitz())).T

    c, r = c_or_cr if isinstance(c_or_cr, tuple) else (c_or_cr, conjugated(inexact(c_or_cr)))
    arrays = {"c": np.atleast_1d(inexact(c)), "r": np.atleast_1d(inexact(r)), "b": inexact(b)}
    return each(single, arrays, {"c": 1, "r": 1, "b": 2})
