"""Powers and chains of matrices, tensor equations, and the array API's names for products."""

import math
import operator
from typing import Any

import numpy as np

from duals._array.dispatch import implements
from duals._array.functions.common import reuse_numpys
from duals._array.functions.linalg.operands import DualsLinAlgError, matrices
from duals._array.handle import as_array
from duals.errors import DualsTypeError, DualsValueError


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Any:
    size = matrices(a, square=True).shape[-1]
    try:
        n = operator.index(n)
    except TypeError:
        raise DualsTypeError(f"matrix_power needs an integer exponent, not {n!r}.") from None
    if n == 0:
        return np.zeros_like(a) + np.eye(size, dtype=a.dtype)
    base = result = np.linalg.inv(a) if n < 0 else a
    for digit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if digit == "1" else result @ result
    return result


def _cheapest_product(factors: list[Any]) -> Any:
    """The product of a chain of matrices, grouped for the fewest multiplications."""
    sizes = [factor.shape[0] for factor in factors] + [factors[-1].shape[1]]
    best = {(at, at + 1): (0, at) for at in range(len(factors))}  # the cost of a span, and where to cut it
    for width in range(2, len(factors) + 1):
        for start in range(len(factors) - width + 1):
            stop = start + width
            best[start, stop] = min(
                (best[start, cut][0] + best[cut, stop][0] + sizes[start] * sizes[cut] * sizes[stop], cut)
                for cut in range(start + 1, stop)
            )

    def product(start: int, stop: int) -> Any:
        cut = best[start, stop][1]
        return factors[start] if cut == start else product(start, cut) @ product(cut, stop)

    return product(0, len(factors))


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Any:
    if len(arrays) < 2:
        raise DualsValueError("multi_dot needs at least two arrays.")
    first, *middle, last = map(as_array, arrays)
    if not middle:
        return np.dot(first, last)
    factors = [first[None] if first.ndim == 1 else first, *middle, last[:, None] if last.ndim == 1 else last]
    if any(factor.ndim != 2 for factor in factors):
        raise DualsLinAlgError("multi_dot needs matrices, of which the first and the last may be vectors.")
    return _cheapest_product(factors)[tuple(0 if end.ndim == 1 else slice(None) for end in (first, last))]


@implements(np.linalg.tensorsolve)
def tensorsolve(a: Any, b: Any, axes: Any = None) -> Any:
    a, b = as_array(a), as_array(b)
    if axes is not None:
        a = np.moveaxis(a, axes, range(-len(axes), 0))
    shape = a.shape[b.ndim :]
    size = math.prod(shape)
    if a.size != size * size:
        raise DualsLinAlgError(
            f"tensorsolve needs as many equations as unknowns, not {a.shape} and {b.shape}."
        )
    return np.linalg.solve(a.reshape(size, size), b.ravel()).reshape(shape)


@implements(np.linalg.tensorinv)
def tensorinv(a: Any, ind: int = 2) -> Any:
    if ind <= 0:
        raise DualsValueError(f"tensorinv needs a positive ind, not {ind}.")
    rows, columns = a.shape[:ind], a.shape[ind:]
    return np.linalg.inv(a.reshape(math.prod(rows), math.prod(columns))).reshape(columns + rows)


@implements(np.linalg.outer)
def outer(x1: Any, x2: Any, /) -> Any:
    x1, x2 = as_array(x1), as_array(x2)
    if x1.ndim != 1 or x2.ndim != 1:
        raise DualsValueError(f"linalg.outer needs two vectors, not {x1.shape} and {x2.shape}. Use np.outer.")
    return x1[:, None] * x2


@implements(np.linalg.cross)
def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    x1, x2 = as_array(x1), as_array(x2)
    if x1.shape[axis] != 3 or x2.shape[axis] != 3:
        raise DualsValueError(f"linalg.cross needs vectors of length 3, not {x1.shape} and {x2.shape}.")
    return np.cross(x1, x2, axis=axis)


reuse_numpys(np.linalg.trace, np.linalg.diagonal, np.linalg.tensordot, np.linalg.vecdot, np.linalg.matmul)
