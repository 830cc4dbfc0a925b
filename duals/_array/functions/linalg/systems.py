"""Linear systems, inverses, determinants and triangular factors."""

from typing import Any

import numpy as np

from duals._array.boundary import as_float_input
from duals._array.dispatch import implements
from duals._array.functions.linalg.operands import matrices, named
from duals._array.handle import wrap
from duals._rules import determinants, linalg
from duals._rules.structure import reshaped, swapped
from duals.errors import DualsValueError


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    a, b = matrices(a, square=True), as_float_input(b)
    shape = (b.size, 1) if b.ndim == 1 else b.shape
    if shape[-2:-1] != a.shape[-1:]:
        raise DualsValueError(
            f"solve cannot match a matrix of shape {a.shape} with a right side of shape {b.shape}. "
            "For a stack of vectors, pass b[..., None]."
        )
    x = linalg.solve(reshaped(b, (1,) * (a.ndim - len(shape)) + shape), a)
    return wrap(reshaped(x, x.shape[:-1]) if b.ndim == 1 else x)


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    return wrap(linalg.inv(matrices(a, square=True)))


@implements(np.linalg.det)
def det(a: Any) -> Any:
    return wrap(determinants.det(matrices(a, square=True)))


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    return named(np.linalg.slogdet, *determinants.slogdet(matrices(a, square=True)))


@implements(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: bool = False) -> Any:
    a = matrices(a, square=True)
    return wrap(swapped(linalg.cholesky(swapped(a))) if upper else linalg.cholesky(a))
