"""A scalar of forward mode as one tuple: its tags, oldest first, and then its parts as floats.

The parts are those of the primal, and then those of the tangent in each direction. So for a `HyperDual` they
are value, eps1, eps2 and eps12.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import array, float64, ndarray

from duals._core.types import Shape, Value
from duals._modes.forward import Forward, ForwardTracer

Layout = tuple[Shape, ...]  # the directions of each tag

MOST_PARTS = 33  # beyond about this, one call of NumPy is quicker than a line for each


def extents(layout: Layout) -> list[int]:
    """Of the table of parts, which has the newest tag's axis first."""
    return [1 + math.prod(directions) for directions in reversed(layout)]


def taken_apart(tracer: ForwardTracer) -> tuple[Layout, tuple[Any, ...]] | None:
    """None unless the scalar `tracer` is made of a few plain doubles."""
    tag, primal = tracer.tag, tracer.primal
    tangent: Any = tracer.tangent
    if type(primal) is float64 and not tag.sees_each_step:
        if type(tangent) is float64:
            return ((),), (tag, float(primal), float(tangent))
        if type(tangent) is ndarray and tangent.ndim == 1 and 0 < len(tangent) < MOST_PARTS:
            return (tag.directions,), (tag, float(primal), *tangent.tolist())
    tags = [tag]
    while type(primal) is ForwardTracer:
        tags.insert(0, primal.tag)
        primal = primal.primal
    layout = tuple(tag.directions for tag in tags)
    if type(primal) is not float64 or math.prod(extents(layout)) > MOST_PARTS or (0,) in layout:
        return None
    if any(tag.sees_each_step for tag in tags) or any(older.hook for older in tags[:-1]):
        return None
    rows = _rows(tracer, tags)
    return (layout, (*tags, *(row[0] for row in rows))) if rows else None


def _rows(value: Value, tags: Sequence[Forward]) -> list[list[float]]:
    """For each part, all the entries of `value`. There are none unless exactly these tags make it up."""
    if not tags:
        return [value.ravel().tolist()] if type(value) in (float64, ndarray) else []
    *older, tag = tags
    size, count = value.size, math.prod(tag.directions)
    if not tag.owns(value):  # zeros in its place would make a constant carry a derivative
        return []
    rows, changes = _rows(value.primal, older), _rows(value.tangent, older)
    if not rows or not changes:
        return []
    return rows + [row[at * size : (at + 1) * size] for at in range(count) for row in changes]


def put_together(layout: Layout, parts: tuple[Any, ...]) -> ForwardTracer:
    if len(layout) == 1:
        return ForwardTracer(
            parts[0], float64(parts[1]), array(parts[2:]) if layout[0] else float64(parts[2])
        )
    tags = parts[: len(layout)]
    tracer: ForwardTracer = _joined(array(parts[len(tags) :]).reshape(extents(layout)), tags)
    return tracer


def side_by_side(layout: Layout, parts: list[Any], count: int) -> ForwardTracer | None:
    """The vector of `count` numbers, from all their `parts`. They must have one tag, with no hook."""
    tag, width = parts[0], len(parts) // count
    if parts[::width].count(tag) < count or tag.hook or not tag.alive:
        return None
    values = array(parts[1::width])
    del parts[::width], parts[:: width - 1]  # the tags, and then the values
    return ForwardTracer(tag, values, array(parts).reshape(count, width - 2).T if layout[0] else array(parts))


def _joined(table: Value, tags: Sequence[Forward]) -> Value:
    if not tags:
        return table
    *older, tag = tags
    changes = np.moveaxis(table[1:], 0, len(older)) if tag.directions else table[1]
    return ForwardTracer(tag, _joined(table[0], older), _joined(changes, older))
