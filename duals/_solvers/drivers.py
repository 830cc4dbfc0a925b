"""What the drivers share: the loops that take a solver's place under `jit`.

A driver is ordinary operations. It ends by expecting that it has succeeded, which is a guard. For data on
which it fails, another variant calls the solver itself, and so gives that one's answer or error.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from duals._core.tags import Tracer, expect
from duals._core.types import Value
from duals._loops.loop import ZERO, Values, looped
from duals._rules.constant import logical_not
from duals._rules.indexing import gather, index
from duals._rules.piecewise import absolute
from duals._rules.products import matmul
from duals._rules.reductions import amax
from duals._rules.structure import anywhere, concatenate, expanded, reshaped, total, where
from duals._solvers.callbacks import Callback
from duals._tricks.callers import unwatched

State = TypeVar("State", bound=tuple[Value, ...])

MOST_UNKNOWNS = 32  # beyond which LAPACK, or a sparse matrix, beats `inverse`
_ALL = slice(None)


def driver(function: Callable[..., Value]) -> Callable[..., Value]:
    """It needs the parameter `callback` to have been recorded."""

    @functools.wraps(function)
    def run(*operands: Value, callback: Callback, **params: Any) -> Value:
        if callback.routine is None:
            return None
        with unwatched(callback.routine.is_ours):
            return function(*operands, callback=callback, **params)

    return run


def iterated(step: Callable[[State], State], state: State, most: Value) -> State:
    """``state = step(state)`` for as long as the first field of that named tuple is true."""
    kind: Any = type(state)

    def trip(_: Value, *carries: Value) -> Values:
        return [x if isinstance(x, Tracer) else np.asarray(x)[()] for x in step(kind(*carries))]

    carries = [x if isinstance(x, Tracer) else np.asarray(x)[()] for x in state]
    return kind(*looped(trip, ZERO, np.int64(most), carries, exits=True)[1])  # type: ignore[no-any-return]


def everywhere(mask: Value) -> Value:
    return logical_not(anywhere(logical_not(mask)))


def if_sound(condition: Value, result: Value) -> Value:
    return result if expect(everywhere(condition), True) else None


def size_of(x: Value) -> Value:
    """Along the last axis, which stays."""
    return amax(absolute(x), axes=(-1,), keepdims=True)


def times(matrices: Value, vectors: Value) -> Value:
    return reshaped(matmul(matrices, reshaped(vectors, (*vectors.shape, 1))), vectors.shape)


def inverse(matrices: Value) -> Value:
    """By Gauss-Jordan elimination with partial pivoting. That of a singular one is not finite."""
    size = matrices.shape[-1]
    if size == 1:
        return 1 / matrices
    rows = np.arange(size, dtype=float)[:, None]

    def eliminate(at: Value, table: Value) -> Values:
        places = reshaped(at, (1,))
        column, displaced = gather(table, places, trailing=0), gather(table, places, trailing=1)
        sizes = where(rows >= at, absolute(column), -1.0)
        ranks = where(sizes == amax(sizes, axes=(-2,), keepdims=True), rows, -1.0)
        is_pivot = rows == amax(ranks, axes=(-2,), keepdims=True)
        pivot = total(where(is_pivot, table, 0.0), axes=(-2,), keepdims=True)
        pivot = pivot * (1 / gather(pivot, places, trailing=0))
        factors = where(is_pivot, gather(displaced, places, trailing=0), column)
        return [where(rows == at, pivot, where(is_pivot, displaced, table) - factors * pivot)]

    table = concatenate(matrices, expanded(np.eye(size, dtype=matrices.dtype), matrices.shape), axis=-1)
    return index(looped(eliminate, ZERO, np.int64(size), [table])[1][0], key=(..., _ALL, slice(size, None)))
