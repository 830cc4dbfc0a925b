"""The driver for a narrow banded system: elimination with no exchange of rows, as splines allow.

Its guard leaves to LAPACK any matrix with a small pivot, or whose entries grow on the way.
"""

from typing import Any

import numpy as np

from duals._array.handle import as_value, wrap
from duals._core.types import Value
from duals._loops.loop import ZERO, Values, looped, row, with_row
from duals._rules.indexing import index
from duals._rules.structure import stack
from duals._solvers.drivers import if_sound
from duals._tricks.callers import unwatched

MOST_BANDS = 11
_LEAST_PIVOT, _MOST_GROWTH = 1e-6, 100.0  # of the largest entry in its row


def _entry(table: Value, at: Value, column: int) -> Value:
    return index(row(table, at), key=(..., column))


def _factors(rows: Value, lower: int) -> Any:
    """Each row of L without its 1, and then that of U."""
    count, width = rows.shape

    def eliminate(at: Value, table: Value) -> Values:
        entries = [_entry(rows, at, j) for j in range(width)]
        for j in range(lower):
            entries[j] = entries[j] / _entry(table, at + j, lower)
            for k in range(1, width - lower):
                entries[j + k] = entries[j + k] - entries[j] * _entry(table, at + j, lower + k)
        return [with_row(table, at + lower, stack(*entries, axis=-1))]

    table = np.zeros((lower + count, width))
    table[:lower, lower] = 1  # rows of the identity, before the first
    return wrap(looped(eliminate, ZERO, np.int64(count), [table])[1][0])[lower:]


def _substituted(weights: Any, b: Any) -> Any:
    """Each row of x is that of `b`, less the weighted rows of x just before it."""
    count, reach = weights.shape
    weights = as_value(weights)

    def substitute(at: Value, x: Value) -> Values:
        new = row(x, at + reach)
        for j in range(reach):
            new = new - _entry(weights, at, j) * row(x, at + j)
        return [with_row(x, at + reach, new)]

    x = as_value(np.concatenate([np.zeros((reach, b.shape[1])), b]))
    return wrap(looped(substitute, ZERO, np.int64(count), [x])[1][0])[reach:]


def _sizes(rows: Any) -> Any:
    return np.max(abs(rows), 1, keepdims=True)


def eliminated(rows: Any, lower: int, b: Value) -> Value:
    """For each vector along the last axis of `b`. Row i of the matrix is given from column i − `lower`."""
    if not b.size or rows.shape[1] > MOST_BANDS or not rows.dtype == b.dtype == np.float64:
        return None
    with unwatched():
        factors, count = _factors(as_value(rows), lower), len(rows)
        pivots, scale = factors[:, lower : lower + 1], _sizes(rows)
        earlier = np.concatenate([np.zeros((lower, 1)), _sizes(factors[:, lower:])])
        growth = sum(abs(factors[:, j : j + 1]) * earlier[j : j + count] for j in range(lower))
        is_sound = (abs(pivots) > _LEAST_PIVOT * scale) & (growth <= _MOST_GROWTH * scale)
        x = _substituted(factors[:, :lower], wrap(b).reshape(-1, count).T)
        x = _substituted((factors[:, lower + 1 :] / pivots)[::-1, ::-1], (x / pivots)[::-1])[::-1]
        return if_sound(as_value(is_sound), as_value(x.T.reshape(b.shape)))
