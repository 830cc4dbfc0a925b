"""Formulas for scipy.linalg."""

import functools
import sys
from typing import Any

import numpy as np

from duals._adapt.substitutes.faithful import is_traced
from duals._array.functions.common import conjugated, inexact
from duals._array.handle import as_array, as_value, wrap
from duals._array.python_numbers import as_number
from duals._core.tags import is_staged, pin
from duals._loops.loop import ZERO, looped
from duals._rules.constant import opaque
from duals._rules.linalg import mirrored
from duals._rules.products import matmul
from duals._scipy.rules import formula


def _matrix(a: Any) -> Any:
    return np.atleast_2d(inexact(a))


def _triangle(a: Any, lower: bool, offset: int = 0) -> Any:
    return np.tril(a, -offset) if lower else np.triu(a, offset)


def _adjoint(a: Any) -> Any:
    return conjugated(a.mT)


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
    a, b = _matrix(a), np.atleast_1d(inexact(b))
    if a.size == 1:
        return b / a
    a = _as_read(a, assume_a, lower)
    return np.linalg.solve(a.mT if transposed else a, b)


def _as_read(a: Any, structure: str | None, lower: bool) -> Any:
    """The matrix that LAPACK sees, when told to assume a `structure`."""
    structure = (structure or "general").lower()
    if structure in ("sym", "symmetric"):
        return _triangle(a, lower) + _triangle(a, lower, 1).mT
    if structure in ("pos", "her", "positive definite", "hermitian"):
        a = wrap(mirrored(as_value(a if lower else _adjoint(a))))
        if structure.startswith("pos") and is_traced(as_value(a)):
            np.linalg.cholesky(a)  # so that compiled code, too, stops at an indefinite matrix
        return a
    if structure in ("lower triangular", "upper triangular"):
        return _triangle(a, structure.startswith("lower"))
    if structure in ("diagonal", "tridiagonal"):
        width = int(structure == "tridiagonal")
        return np.tril(np.triu(a, -width), width)
    return a


def solve_triangular(
    a: Any,
    b: Any,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    a = _triangle(_matrix(a), lower, int(unit_diagonal))
    if unit_diagonal:
        a = a + np.eye(a.shape[-1], dtype=a.dtype)
    a = a.mT if trans in (1, "T") else _adjoint(a) if trans in (2, "C") else a
    return np.linalg.solve(a, as_array(b))


def cholesky(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    a = _matrix(a)
    return np.linalg.cholesky(a) if lower else _adjoint(np.linalg.cholesky(_adjoint(a)))


@functools.cache
def _keeps_the_rest(name: str, **options: Any) -> bool:
    """Whether this version of SciPy leaves its input in the entries that it does not compute."""
    result = getattr(sys.modules["scipy.linalg"], name)(np.eye(2) + 1, **options)
    return bool((result[0] if type(result) is tuple else result)[1, 0])


def cho_factor(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    factor, keeps = cholesky(a, lower), _keeps_the_rest("cho_factor")
    return factor + _triangle(_matrix(a), not lower, 1) if keeps else factor, lower


def cho_solve(c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True) -> Any:
    c, lower = _matrix(c_and_lower[0]), np.asarray(c_and_lower[1], bool)  # a batch has a flag for each
    if lower.ndim:
        factor = np.where(lower[..., None, None], np.tril(c), np.tril(_adjoint(c)))
    else:
        factor = np.tril(c if lower else _adjoint(c))
    b = inexact(b)
    return np.linalg.solve(_adjoint(factor), np.linalg.solve(factor, b[:, None] if b.ndim == 1 else b))


def inv(
    a: Any, overwrite_a: bool = False, check_finite: bool = True, *, assume_a: Any = None, lower: bool = False
) -> Any:
    a = _matrix(a)
    inverse = np.linalg.inv(_as_read(a, assume_a, lower))
    if assume_a == "diagonal" and _keeps_the_rest("inv", assume_a=assume_a):
        return np.where(np.eye(a.shape[-1], dtype=bool), inverse, a)
    return inverse


def det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return np.linalg.det(_matrix(a))


def _halvings(a: Any) -> Any:
    return np.int64(max(np.frexp(np.abs(a).sum(-2).max(initial=0) / 2)[1], 0))


def expm(A: Any) -> Any:
    """Halve until the norm is under 2, take the [13/13] Padé approximant, and square back."""
    a = _matrix(A)
    halvings = opaque(as_value(a), function=_halvings, name="expm")
    a = a * 0.5 ** (as_number(wrap(halvings)) if is_staged(halvings) else int(pin(halvings)))
    power = even = np.eye(a.shape[-1], dtype=a.dtype)
    odd, term = 0.0, 1.0
    for k in range(1, 14):
        power, term = power @ a, term * (14 - k) / (k * (27 - k))
        odd, even = (odd + term * power, even) if k % 2 else (odd, even + term * power)
    result = np.linalg.solve(even - odd, even + odd)
    if is_staged(halvings):
        return wrap(looped(lambda _, x: [matmul(x, x)], ZERO, halvings, [as_value(result)])[1][0])
    for _ in range(pin(halvings)):
        result = result @ result
    return result


for _function in (solve, solve_triangular, cholesky, cho_factor, cho_solve, inv, det, expm):
    formula(f"scipy.linalg.{_function.__name__}")(_function)
