"""Views at an offset that changes from trip to trip of a loop, such as ``A[i]`` and ``x[i : i + 3]``."""

import operator
from typing import Any

import numpy as np

from duals._array.handle import as_value
from duals._core.tags import Tracer, is_staged
from duals._core.types import Shape, Value
from duals._loops.routine import Variable
from duals._loops.staging import Staged, forbid
from duals._rules.indexing import Key, gather, index
from duals._rules.structure import reshaped

_ALL = slice(None)


class Span:
    """A slice whose ends are not all ints."""

    def __init__(self, item: slice) -> None:
        self.item = item

    def fixed(self) -> slice:
        """With ints for its ends. For a staged one, that gives up recording the loop."""
        return slice(
            *(
                x if x is None else operator.index(x)
                for x in (self.item.start, self.item.stop, self.item.step)
            )
        )

    def positions(self, size: int) -> Value:
        ends, step = (self.item.start, self.item.stop), operator.index(self.item.step or 1)
        if any(x is None for x in ends) or step < 1:
            self.fixed()
        start, stop = map(as_value, ends)
        staging = max((x.tag for x in (start, stop) if is_staged(x)), key=lambda tag: tag.order)
        first, last = _as_sum(staging, start), _as_sum(staging, stop)
        length = last.get(None, 0) - first.get(None, 0)
        if length < 1 or any(first.get(x, 0) != last.get(x, 0) for x in {*first, *last} - {None}):
            staging.give_up("the length of a slice changes from trip to trip")
        forbid((start < 0) | (stop > size), reason="a slice reaches beyond its array")
        return start + np.arange(0, length, step)


def _as_sum(staging: Any, x: Value) -> dict[Variable | None, int]:
    """An integer scalar as a sum of multiples of variables. None stands for 1."""
    x = x.variable if type(x) is Staged else x
    if not isinstance(x, Variable | Tracer):
        return {None: int(x)}
    step = staging.producers.get(x) if type(x) is Variable else None
    name = step.operation.name if step else ""
    if step is None or name not in ("add", "subtract", "multiply"):
        return {x if type(x) is Variable else staging.operand(x): 1}
    a, b = (_as_sum(staging, y) for y in step.operands)
    if name != "multiply":
        return {key: a.get(key, 0) + b.get(key, 0) * (1 if name == "add" else -1) for key in {*a, *b}}
    a, b = (a, b) if b.keys() == {None} else (b, a)
    return (
        {key: factor * b[None] for key, factor in a.items()} if b.keys() == {None} else {step.results[0]: 1}
    )


class Window:
    """A step of a view. `items` has an int, a slice or a `Span` for each axis, and may have Nones between."""

    def __init__(self, key: Any, items: list[Any], shape: Shape) -> None:
        self.key = key  # as the user has given it
        own = [x for x in items if x is not None]
        used = [axis for axis, x in enumerate(own) if type(x) is not slice or x != _ALL]
        axes = range(used[0], used[-1] + 1)
        places = [_positions(own[axis], shape[axis]) for axis in axes]
        later = sum(x.ndim for x in places)
        self.indices, self.trailing = list[Value](), len(shape) - axes.stop
        for x in places:
            later -= x.ndim
            self.indices.append(reshaped(x, x.shape + (1,) * later * x.ndim))
        sizes = iter(x.shape for x in places)
        lengths = {axis: next(sizes) for axis in axes}
        self._gathered = (*shape[: axes[0]], *(n for x in places for n in x.shape), *shape[axes.stop :])
        axis_of = iter(range(len(shape)))
        self._still: Key = (
            ...,
            *(x if x is None else _at_zero(x, lengths.get(next(axis_of))) for x in items),
        )
        self.shape: Shape = np.broadcast_to(False, shape)[self._still].shape

    def __call__(self, x: Value) -> Value:
        return reshaped(gather(x, *self.indices, trailing=self.trailing), self.shape)

    def layout(self, x: Value) -> Value:
        """Of the same view at the offset 0."""
        return index.form(x, key=self._still)  # type: ignore[misc]

    def as_written(self, part: Value) -> Value:
        return reshaped(part, self._gathered)


def _positions(item: Any, size: int) -> Value:
    if type(item) is Span:
        return item.positions(size)
    return np.arange(size)[item] if type(item) is slice else np.intp(item) if type(item) is int else item


def _at_zero(item: Any, shape: Shape | None) -> Any:
    if type(item) is Span and shape:
        step = item.item.step or 1
        return slice(0, shape[0] * step, step)
    return 0 if is_staged(item) else item
