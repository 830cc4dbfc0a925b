"""Reading and writing parts of an array.

A `key` is an Ellipsis followed by ints, slices and None. Index arrays are operands: they apply
to adjacent axes, with `trailing` whole axes after them. Both forms leave leading axes in place.
"""

import math
from typing import Any

import numpy as np

from duals._core.forms import in_miniature, layout
from duals._core.operations import Constant, Increment, Linear
from duals._core.types import Shape, Value
from duals._rules.arithmetic import without_repeats
from duals._rules.structure import Shapes, copy, reshaped, select

Key = tuple[Any, ...]


def _index(x: Value, *, key: Key) -> Value:
    """A view, except that a single entry is a copy, so it survives a later write."""
    if x.ndim == 1 and len(key) == 2 and type(key[1]) is int:
        return x[key[1]]
    part = x[key]
    if part.ndim == 0:
        return part[()]
    return part.copy() if part.ndim == x.ndim - len(key) + 1 and None not in key else part


def _index_form(x: Value, *, key: Key) -> Value:
    part = layout(x)[key]
    return part if part.ndim else x.dtype.type(0)


def _index_back(cotangent: Value, shapes: Shapes, *, key: Key) -> list[Increment]:
    return [Increment(lambda buffer: update(buffer, cotangent, key=key, add=True))]


def _update(base: Value, part: Value, *, key: Key, add: bool = False) -> Value:
    if add:
        target = base[key]
        np.add(target, part, out=target)
    else:
        base[key] = part
    return base


def _update_form(base: Value, part: Value, *, key: Key, add: bool = False) -> Value:
    np.broadcast_to(part, layout(base)[key].shape)  # for the errors
    return base


def _update_back(cotangent: Value, shapes: Shapes, *, key: Key, add: bool = False) -> list[Value]:
    part = index(cotangent, key=key)
    if shapes[1]:
        part = copy(part)
    return [cotangent if add else update(cotangent, np.zeros(part.shape, part.dtype), key=key), part]


index = Linear(_index, _index_back, coupling="move", form=_index_form)
update = Linear(_update, _update_back, arity=2, coupling="write", form=_update_form)


def _array_key(indices: tuple[Value, ...], trailing: int) -> Key:
    return (..., *indices) + (slice(None),) * trailing


def _gather(x: Value, *indices: Value, trailing: int) -> Value:
    if len(indices) == 1 and x.flags.c_contiguous and indices[0].flags.c_contiguous:
        return x.take(indices[0], -1 - trailing)
    part = x[_array_key(indices, trailing)]
    return part if any(positions.ndim for positions in indices) else part.copy()[()]


def _gather_form(x: Value, *indices: Value, trailing: int) -> Value:
    for positions, size in zip(indices, x.shape[x.ndim - trailing - len(indices) :], strict=False):
        distinct = without_repeats(np.asarray(positions))
        if distinct.size and not -size <= distinct.min() <= distinct.max() < size:
            raise IndexError(f"an index is out of bounds for an axis with size {size}")
    return in_miniature(_gather, (x, *indices), {"trailing": trailing})


def _gather_back(cotangent: Value, shapes: Shapes, *indices: Value, trailing: int) -> list[Increment]:
    return [Increment(lambda buffer: scatter(buffer, cotangent, *indices, trailing=trailing, add=True))]


def _scatter(
    base: Value, part: Value, *indices: Value, trailing: int, add: bool = False, distinct: bool = False
) -> Value:
    """With `distinct`, no place gets two different values, so that the order of the writes is free."""
    if not add:
        if not distinct:  # NumPy writes in the order of the memory, and so another write could win
            indices = tuple(np.ascontiguousarray(x) if x.ndim else x for x in indices)
        base[_array_key(indices, trailing)] = part
    elif base.ndim == 1:
        np.add.at(base, indices[0], part)  # this form of the key takes NumPy's fast loop
    else:
        np.add.at(base, _array_key(indices, trailing), part)
    return base


def _scatter_form(base: Value, part: Value, *indices: Value, trailing: int, **_: bool) -> Value:
    np.broadcast_to(part, _gather_form(base, *indices, trailing=trailing).shape)  # for the errors
    return base


def _scatter_back(
    cotangent: Value,
    shapes: Shapes,
    *indices: Value,
    trailing: int,
    add: bool = False,
    distinct: bool = False,
) -> list[Value]:
    part = gather(cotangent, *indices, trailing=trailing)
    if add:
        return [cotangent, part]
    if not distinct and any(positions.size > 1 for positions in indices):
        end = len(shapes[0]) - trailing
        kept = last_writes(*indices, sizes=shapes[0][end - len(indices) : end])
        part = select(part, 0.0, reshaped(kept, kept.shape + (1,) * trailing))
    zeros = np.zeros(part.shape, part.dtype)
    return [scatter(cotangent, zeros, *indices, trailing=trailing, distinct=True), part]


def _last_writes(*indices: Value, sizes: Shape) -> Value:
    """Which writes survive an assignment that names some position more than once."""
    positions = np.ravel_multi_index(indices, sizes, mode="wrap")
    turns = np.arange(positions.size).reshape(positions.shape)
    writer = np.empty(math.prod(sizes), np.intp)
    writer[positions] = turns
    return writer[positions] == turns


gather = Linear(_gather, _gather_back, coupling="move", form=_gather_form)
scatter = Linear(_scatter, _scatter_back, arity=2, coupling="write", form=_scatter_form)
last_writes = Constant(_last_writes)
