"""Library routines that small formulas can stand in for, so that they fuse with their neighbours.

Each takes the traced operands and the result that NumPy gave, and returns None where it does not apply.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from duals._core.tags import pin
from duals._rules.constant import logical_not
from duals._rules.indexing import index
from duals._rules.powers import sqrt
from duals._rules.structure import total
from duals._typing import Shape, Value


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
    if not np.all((y > 2 * low) & (y < high / 2)):
        return None
    length = sqrt(total(x * x, axes=axes))
    pin(_count(logical_not((length > low) & (length < high))) == 0)
    return length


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


FORMULAS: dict[str, Callable[..., Value]] = {"opaque": _any_or_all, "norm": _norm, "det": _det}
