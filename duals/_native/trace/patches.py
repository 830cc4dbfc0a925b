"""Writes to single entries or rows, collected so that a loop which fills an array is one node."""

from typing import Any

import numpy as np

from duals._core.types import Shape
from duals._native.ir.graph import Graph, GraphNode, full_key
from duals._rules.indexing import Key


class Patches:
    """`base` with new parts at some places. A place is one index on each of `axes`."""

    def __init__(self, graph: Graph, base: GraphNode, axes: Shape) -> None:
        self.graph, self.base, self.axes = graph, base, axes
        self.part_shape = tuple(size for axis, size in enumerate(base.shape) if axis not in axes)
        self.parts: dict[Shape, GraphNode] = {}

    @classmethod
    def begin(cls, graph: Graph, base: GraphNode, key: Key) -> "Patches | None":
        """Patches on the axes where `key` has an int, if there are any."""
        axes = tuple(axis for axis, item in enumerate(full_key(key, len(base.shape))) if type(item) is int)
        return cls(graph, base, axes) if axes and None not in key else None

    def covers(self, key: Key) -> bool:
        """Whether `key` stays inside one place."""
        items = full_key(key, len(self.base.shape))
        return None not in key and all(type(items[axis]) is int for axis in self.axes)

    def read(self, key: Key) -> GraphNode:
        place, rest = self._split(key)
        part = self._part(place)
        if rest is None:
            return part
        shape = np.broadcast_to(False, part.shape)[rest].shape
        if 0 in shape:
            return self.graph.constant(np.zeros(shape, part.dtype))
        return self.graph.add("index", [part], shape, part.dtype, key=rest)

    def write(self, key: Key, part: GraphNode, add: bool) -> None:
        place, rest = self._split(key)
        dtype = self.base.dtype
        if not part.size:
            return
        if part.weak:  # what is read back is NumPy's
            part = self.graph.add("cast", [part], (), dtype)
        if rest is not None:
            args = self._part(place), part
            part = self.graph.add("update", args, self.part_shape, dtype, key=rest, add=add)
        elif add:
            part = self.graph.add("add", [self._part(place), part], self.part_shape, dtype)
        self.parts[place] = part

    def joined(self) -> GraphNode:
        base, args = self.base, [self.base, *self.parts.values()]
        return self.graph.add("patch", args, base.shape, base.dtype, axes=self.axes, places=tuple(self.parts))

    def _split(self, key: Key) -> tuple[Shape, Key | None]:
        """The place, and the key within it, which is None for all of it."""
        items = full_key(key, len(self.base.shape))
        rest = [item for axis, item in enumerate(items) if axis not in self.axes]
        place = tuple(items[axis] % self.base.shape[axis] for axis in self.axes)
        return place, None if all(item == slice(None) for item in rest) else (..., *rest)

    def _part(self, place: Shape) -> GraphNode:
        if place in self.parts:
            return self.parts[place]
        at: dict[int, Any] = dict(zip(self.axes, place, strict=True))
        key = (..., *(at.get(axis, slice(None)) for axis in range(len(self.base.shape))))
        return self.graph.add("index", [self.base], self.part_shape, self.base.dtype, key=key)
