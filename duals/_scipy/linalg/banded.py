"""Banded systems, at a cost in proportion to their length.

Row ``upper + i − j`` and column j of the `bands` hold the matrix's entry (i, j), as in LAPACK.
"""

from typing import Any

import numpy as np
from scipy import linalg

from duals._array.handle import as_value, wrap
from duals._core.types import Value
from duals._scipy.linalg.common import by_name
from duals._solvers.callbacks import Values
from duals._solvers.linear import System, sparse_solve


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


def solved(bands: Any, upper: int, b: Any) -> Any:
    """For a vector `b`, or each column of a matrix."""
    return wrap(sparse_solve(as_value(b.T), as_value(bands), system=_Bands(upper))).T


@by_name("solve_banded", ab=2, b=2)
def solve_banded(l_and_u: Any, ab: Any, b: Any, **_: Any) -> Any:
    return solved(ab, int(l_and_u[1]), b)
