"""Library routines that small formulas can stand in for, so that they fuse with their neighbours.

Each takes the traced operands and the result that NumPy gave, and returns None where it does not apply.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from duals._core.tags import peek, pin
from duals._rules.arithmetic import chain, multiply
from duals._rules.constant import isfinite
from duals._rules.exponential import log
from duals._rules.indexing import index
from duals._rules.piecewise import absolute
from duals._rules.powers import sqrt
from duals._rules.reductions import amax, cumprod
from duals._rules.structure import concatenate, converted, reshaped, stack, total, where
from duals._rules.windows import windows
from duals._typing import Shape, Value

_SMALL_MATRIX = 6  # the code for an elimination grows as the cube of this
_ALL = slice(None)


def _holds(condition: Value) -> bool:
    """Whether `condition` is true throughout. If so, a guard keeps it so."""
    return bool(np.all(peek(condition)) and pin(_count(~condition) == 0))


def _are_floats(y: Value, *operands: Value) -> bool:
    return all(x.size for x in (y, *operands)) and y.dtype.char in "fd"


def _count(mask: Value) -> Value:
    return total(mask, axes=tuple(range(-mask.ndim, 0)))


def _any_or_all(y: Value, *operands: Value, function: Any) -> Value:
    if function not in (np.any, np.all) or len(operands) != 1 or not operands[0].size:
        return None
    return _count(operands[0] != 0) > 0 if function is np.any else _count(operands[0] == 0) == 0


def _norm(y: Value, x: Value, *, axes: Shape) -> Value:
    """With a guard that no square leaves the range of floats."""
    if x.dtype.kind != "f" or not x.size:
        return None
    limits = np.finfo(x.dtype)
    low, high = np.sqrt(limits.tiny) / limits.eps, np.sqrt(limits.max) / 2
    length = sqrt(total(x * x, axes=axes))
    return length if _holds((length > low) & (length < high)) else None


def _det(y: Value, a: Value) -> Value:
    size = a.shape[-1]
    if a.dtype.kind != "f" or not 1 <= size <= 3 or not a.size:
        return None

    def minor(row: int, columns: list[int]) -> Value:
        result = None
        for at, column in enumerate(columns):
            term = index(a, key=(..., row, column))
            if len(columns) > 1:
                term = term * minor(row + 1, columns[:at] + columns[at + 1 :])
            result = term if result is None else result - term if at % 2 else result + term
        return result

    return minor(0, list(range(size)))


def _prod(y: Value, x: Value) -> Value:
    return index(cumprod(x), key=(..., -1)) if _are_floats(y, x) else None


def _convolve(product: Callable[..., Value], y: Value, a: Value, b: Value, *, full: bool) -> Value:
    if not _are_floats(y, a, b):
        return None
    a, b = converted(a, y.dtype), converted(b, y.dtype)
    if full:
        a, b = (a, b) if a.shape[-1] >= b.shape[-1] else (b, a)
        if product is multiply and not _holds(isfinite(b)):  # or the padding would make NaN
            return None
        padding = np.zeros((*a.shape[:-1], b.shape[-1] - 1), a.dtype)
        a, b = concatenate(padding, a, padding, axis=-1), index(b, key=(..., slice(None, None, -1)))
    terms = product(windows(a, size=b.shape[-1]), index(b, key=(..., None, _ALL)))
    return total(terms, axes=(-1,))


def _eliminated(a: Value, *right: Value) -> tuple[list[list[Value]], Value] | None:
    """Elimination with partial pivoting: rows of coefficients and right-hand sides, and the swaps' sign.

    None for a matrix that may be singular, which is LAPACK's to judge.
    """
    size, sign = a.shape[-1], a.dtype.type(1)
    least = amax(absolute(a), axes=(-2, -1), keepdims=True) * _margin(a)
    rows = [
        [index(a, key=(..., slice(i, i + 1), slice(j, j + 1))) for j in range(size)]
        + [index(b, key=(..., slice(i, i + 1), _ALL)) for b in right]
        for i in range(size)
    ]
    for k, pivot in enumerate(rows):
        for row in rows[k + 1 :]:
            swap = absolute(row[k]) > absolute(pivot[k])
            sign = where(swap, -sign, sign)
            for j in range(k, len(row)):
                pivot[j], row[j] = where(swap, row[j], pivot[j]), where(swap, pivot[j], row[j])
        if not _holds(absolute(pivot[k]) > least):
            return None
        for row in rows[k + 1 :]:
            factor = row[k] / pivot[k]
            for j in range(k + 1, len(row)):
                row[j] = row[j] - factor * pivot[j]
    return rows, sign


def _margin(a: Value) -> Value:
    """A pivot of this relative size is far from one that rounding could make zero."""
    return np.finfo(a.dtype).eps ** (2 / 3)


def _solve(y: Value, b: Value, a: Value) -> Value:
    size = a.shape[-1]
    if size > _SMALL_MATRIX or not _are_floats(y, a, b):
        return None
    if (eliminated := _eliminated(converted(a, y.dtype), converted(b, y.dtype))) is None:
        return None
    x: list[Value] = []
    for k, row in reversed(list(enumerate(eliminated[0]))):
        x.insert(0, _less_products(row[size], row[k + 1 : size], x) * (1 / row[k]))
    return stack(*(index(row, key=(..., 0, _ALL)) for row in x), axis=-2)


def _slogdet(y: Value, a: Value) -> Value:
    if a.shape[-1] > _SMALL_MATRIX or not _are_floats(y[0], a):
        return None
    if (eliminated := _eliminated(converted(a, y[0].dtype))) is None:
        return None
    (rows, sign), logarithm = eliminated, 0.0
    for k, row in enumerate(rows):
        sign, logarithm = where(row[k] < 0, -sign, sign), logarithm + log(absolute(row[k]))
    return index(sign, key=(..., 0, 0)), index(logarithm, key=(..., 0, 0))


def _inv(y: Value, a: Value) -> Value:
    size = a.shape[-1]
    if size > _SMALL_MATRIX:
        return None
    return _solve(y, reshaped(np.eye(size, dtype=y.dtype), (1,) * (a.ndim - 2) + (size, size)), a)


def _cholesky(y: Value, a: Value) -> Value:
    size = a.shape[-1]
    if size > _SMALL_MATRIX or not _are_floats(y, a):
        return None
    a = converted(a, y.dtype)
    margin, zero = _margin(a), np.zeros(a.shape[:-2], a.dtype)
    rows: list[list[Value]] = []
    for i in range(size):
        row: list[Value] = []
        for j, above in enumerate(rows):
            row.append(_less_products(index(a, key=(..., i, j)), row, above[:j]) / above[j])
        entry = index(a, key=(..., i, i))
        square = _less_products(entry, row, row)
        if not _holds(square > margin * absolute(entry)):
            return None
        rows.append([*row, sqrt(square)])
    return stack(*(stack(*row, *[zero] * (size - len(row)), axis=-1) for row in rows), axis=-2)


def _less_products(start: Value, first: list[Value], second: list[Value]) -> Value:
    for a, b in zip(first, second, strict=True):
        start = start - a * b
    return start


FORMULAS: dict[str, Callable[..., Value]] = {
    "opaque": _any_or_all,
    "norm": _norm,
    "det": _det,
    "prod": _prod,
    "convolve": functools.partial(_convolve, multiply),
    "chain_convolve": functools.partial(_convolve, chain),
    "solve": _solve,
    "linear_solve": _solve,
    "inv": _inv,
    "inverse_or_nan": _inv,
    "slogdet": _slogdet,
    "cholesky": _cholesky,
}
