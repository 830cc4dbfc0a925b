"""A list of leaves seen as one vector, whose entries are theirs laid end to end, and seeds for it."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import DTypeLike

from duals._core.types import Shape, Value
from duals._rules.structure import concatenate, reshaped
from duals._transforms.running.call import Leaves

Names = tuple[tuple[str, Shape], ...]  # of each leaf, with its shape


def entries(leaves: Leaves, batch: Shape = ()) -> int:
    """For each point, if there is a `batch`."""
    count = 0
    for leaf in leaves:
        count += math.prod(leaf.shape[len(batch) :]) if batch else leaf.size
    return count


def spans(shapes: Iterable[Shape]) -> Iterator[slice]:
    """Where each leaf lies in the vector."""
    ends = itertools.accumulate(map(math.prod, shapes), initial=0)
    return itertools.starmap(slice, itertools.pairwise(ends))


def entry_name(names: Names, at: int) -> str:
    for name, shape in names:
        if at < math.prod(shape):
            return f"{name}[{', '.join(map(str, np.unravel_index(at, shape)))}]" if shape else name
        at -= math.prod(shape)
    raise IndexError(at)


def flattened(leaves: Leaves, directions: Shape = ()) -> Value:
    parts = [reshaped(x, (*directions, math.prod(x.shape[len(directions) :]))) for x in leaves]
    if len(parts) == 1:
        return parts[0]
    return concatenate(np.zeros((*directions, 0), np.float32), *parts, axis=-1)


def unflattened(table: Value, leaves: Leaves, dtype: DTypeLike | None = None) -> Leaves:
    """A copy of the last axis of `table`, in the shapes of `leaves`, and by default in their dtypes."""
    return [
        table[..., span].reshape(table.shape[:-1] + x.shape)[()].astype(dtype or x.dtype)
        for span, x in zip(spans(x.shape for x in leaves), leaves, strict=True)
    ]


def uniform(leaves: Leaves, step: float = 1.0) -> Leaves:
    """The direction that moves every entry by `step`."""
    return [np.broadcast_to(x.dtype.type(step), x.shape) if x.shape else x.dtype.type(step) for x in leaves]


def _rows(count: int, size: int, start: int, dtype: DTypeLike) -> Value:
    rows = np.eye(count, size, start, dtype)
    rows.flags.writeable = False
    return rows


_few_rows = functools.lru_cache(64)(_rows)


def unit_vectors(leaves: Leaves, start: int, stop: int, batch: Shape = ()) -> Leaves:
    """Rows `start` to `stop` of the identity, in the shapes of `leaves`, after a direction axis."""
    vectors, count = [], stop - start
    for leaf in leaves:
        own = leaf.shape[len(batch) :]
        size = math.prod(own)
        rows = (_few_rows if count * size <= 1024 else _rows)(count, size, start, leaf.dtype)
        vector = rows.reshape((count,) + (1,) * len(batch) + own)
        vectors.append(np.broadcast_to(vector, (count, *leaf.shape)) if batch else vector)
        start -= size
    return vectors
