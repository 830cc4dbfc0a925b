"""The derivative of a minimum or a maximum goes through the winner alone.

Its rule masks whole arrays, so that tied entries can share. Where a guard rules out ties, a sum of such
masked terms is rewritten: it computes only those at the winners' indices, and adds each in its place.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from duals._core.types import Shape
from duals._loops.constants import distinct_part
from duals._native.ir.graph import BOOL, DOUBLE, INT, Graph, GraphNode, behind_views
from duals._native.lowering.primitives import ENTRYWISE
from duals._native.lowering.rewrites import reshaped

_MANY_RIVALS, _MANY_TERMS = 8, 4096  # from which going by index pays


class _Place(NamedTuple):
    """One position along `axis`, which counts from the end, for each entry of `at`."""

    axis: int
    at: GraphNode  # of length 1 on that axis


class _Dense(Exception):
    """Going by index would need a large array that the masked sum never stores."""


def sum_by_index(graph: Graph) -> None:
    """Each such sum becomes a view of new nodes, which go before it."""
    most = max((x.args[0].size for x in graph.nodes if x.name == "sum"), default=0)
    if not (counts := {x.args[0]: x for x in _at_most_one(graph) if _pays(most, x.args[0])}):
        return
    rewriter = _Rewriter(graph, counts)
    for node in graph.nodes:
        rewriter.visit(node)
    graph.nodes = rewriter.new.nodes


def _pays(terms: int, mask: GraphNode) -> bool:
    """Finding the indices takes a pass over the mask, so the terms must be more than that."""
    return terms >= max(_MANY_TERMS, 2 * mask.size)


def _at_most_one(graph: Graph) -> Iterator[GraphNode]:
    """The counts along one long axis that the guards on doubts keep from exceeding 1."""
    false = [x.args[0] for x in graph.guards if x in graph.doubts and x.name == "logical_not"]
    while false:
        node = false.pop()
        if node.name == "bitwise_or":
            false += node.args
        elif node.name == "greater" and (count := node.args[0]).name == "sum" and count.native:
            mask, axes = count.args[0], count.params["axes"]
            if mask.dtype == BOOL and _is_all(node.args[1], 0):
                false.append(mask)
            elif mask.dtype == BOOL and _is_all(node.args[1], 1) and len(axes) == 1:
                yield from [count] * (mask.shape[axes[0]] >= _MANY_RIVALS)


class _Rewriter:
    def __init__(self, graph: Graph, counts: dict[GraphNode, GraphNode]) -> None:
        self.new, self._stand_ins, self._counts = Graph(), graph.stand_ins, counts
        self._sparse: dict[GraphNode, tuple[_Place, GraphNode]] = {}  # zero but at a place, by which mask
        self._taken = functools.cache(self._take)

    def visit(self, node: GraphNode) -> None:
        if node.native and node.args and node.dtype.kind == "f" and (found := self._place_of(node)):
            self._sparse[node] = found
        elif node.name == "sum" and node.args[0] in self._sparse and node.native:
            (x,), (place, mask) = node.args, self._sparse[node.args[0]]
            if _pays(x.size, mask):
                with contextlib.suppress(_Dense, RecursionError):
                    total = self._total(x, place, node.params["axes"], mask.size)
                    node.name, node.args = "reshape", [total]
                    node.params = {"ndim": len(total.shape), "shape": node.shape}
        self.new.nodes.append(node)

    def _place_of(self, node: GraphNode) -> tuple[_Place, GraphNode] | None:
        name, args = node.name, node.args
        if name == "select" and args[2] in self._counts and _is_all(args[1], 0):
            return self._winners(args[2]), args[2]
        found = [self._sparse[x] for x in args if x in self._sparse]
        if not found:
            return None
        if _keeps_order(node):
            return self._moved(found[0][0], args[0].shape, node.shape), found[0][1]
        is_scaled = name == "multiply" and any(_is_finite_number(x) for x in args)
        is_sum = name in ("add", "subtract") and len(found) == 2 and found[0] == found[1]
        return found[0] if is_scaled or is_sum or name in ("chain", "negative", "broadcast", "cast") else None

    def _winners(self, mask: GraphNode) -> _Place:
        """In range also in a tie, whose guard may be tested later."""
        (axis,), new = self._counts[mask].params["axes"], self.new
        positions = new.apply("select", self._positions(mask.shape, axis), 0, mask, dtype=INT)
        at = new.add("sum", [positions], _unit(mask.shape, axis), INT, axes=(axis,), keepdims=True)
        return _Place(axis, new.apply("minimum", at, mask.shape[axis] - 1, dtype=INT))

    def _positions(self, shape: Shape, axis: int) -> GraphNode:
        return self.new.constant(np.arange(shape[axis]).reshape(-1, *(1,) * (-1 - axis)))

    def _moved(self, place: _Place, old: Shape, new: Shape) -> _Place:
        """For a shape that differs only by axes of length 1."""
        axes = dict(zip(_long_axes(old), _long_axes(new), strict=True))
        spanned = [axes[axis] for axis in _long_axes(place.at.shape)]
        shape = tuple(size if axis in spanned else 1 for axis, size in enumerate(new, -len(new)))
        return _Place(axes[place.axis], self._shaped(place.at, shape))

    def _total(self, x: GraphNode, place: _Place, axes: Shape, most: int) -> GraphNode:
        """The sum of `x`, with its axes kept."""
        new, terms = self.new, self._taken(x, place, most)
        terms = new.add("cast", [terms], terms.shape, DOUBLE)
        spanned = () if place.axis in axes else _long_axes(place.at.shape)
        if within := tuple(axis for axis in axes if axis not in spanned):
            terms = new.add("sum", [terms], _unit(terms.shape, *within), DOUBLE, axes=within, keepdims=True)
        if place.axis not in axes:
            base = new.zeros(_unit(x.shape, *axes))
            indices, trailing = self._indices(base.shape, place)
            terms = new.add(
                "scatter", [base, terms, *indices], base.shape, DOUBLE, trailing=trailing, add=True
            )
        return new.add("cast", [terms], terms.shape, x.dtype)

    def _indices(self, shape: Shape, place: _Place) -> tuple[list[GraphNode], int]:
        """Those of a gather or a scatter at `place`, and the number of axes after them."""
        axes = [*_long_axes(place.at.shape), place.axis]
        first, after = min(axes), -1 - max(axes)
        at = self._shaped(place.at, place.at.shape[first:][: -first - after])
        inner = shape[: len(shape) - after]
        own = (self._positions(inner, axis) for axis in range(first + after, 0))
        return [at if axis == place.axis else x for axis, x in enumerate(own, first)], after

    def _take(self, x: GraphNode, place: _Place, most: int) -> GraphNode:
        """The entries of `x` at `place`. No array of more than `most` entries is stored to get them."""
        new, (axis, at) = self.new, place
        if len(x.shape) < -axis or x.shape[axis] == 1:
            return x
        shape = np.broadcast_shapes(_unit(x.shape, axis), at.shape)
        if x in self._counts and self._winners(x) == place:
            return new.apply("greater", self._shaped(self._counts[x], shape), 0, dtype=BOOL)
        if x.name == "constant" and (part := distinct_part(x.params["value"])).size < x.size:
            return self._spread(self._taken(new.constant(part), place, most), shape)
        # A comparison is not made again, since a sum that leads to it may round otherwise.
        is_free = x.native and x.dtype != BOOL and shape == _unit(x.shape, axis)
        if is_free and (again := self._again(x, place, shape, most)):
            return again
        source = behind_views(x)
        if x.size > (most if source.native and source.args else max(most, source.size)):
            raise _Dense
        whole = self._shaped(x, (1,) * (len(shape) - len(x.shape)) + x.shape)
        indices, trailing = self._indices(whole.shape, place)
        return new.add("gather", [whole, *indices], shape, x.dtype, trailing=trailing)

    def _again(self, x: GraphNode, place: _Place, shape: Shape, most: int) -> GraphNode | None:
        """The step `x` on the entries of its operands, where that is possible."""
        new = self.new
        if x.name == "broadcast":
            return self._spread(self._taken(x.args[0], place, most), shape)
        if _keeps_order(x):
            (source,) = x.args
            return self._shaped(self._taken(source, self._moved(place, x.shape, source.shape), most), shape)
        if x.name == "sum":
            (source,), axes = x.args, x.params["axes"]
            terms = self._taken(source, self._moved(place, x.shape, _unit(source.shape, *axes)), most)
            total = new.add("sum", [terms], _unit(terms.shape, *axes), x.dtype, axes=axes, keepdims=True)
            return self._shaped(total, shape)
        if x.name not in ENTRYWISE:
            return None
        step = new.add(x.name, [self._taken(arg, place, most) for arg in x.args], shape, x.dtype)
        self._stand_ins.update([step] * (x in self._stand_ins))
        return step

    def _shaped(self, x: GraphNode, shape: Shape) -> GraphNode:
        """With no chain of reshapes, so that a place which is moved there and back is the same."""
        x = x.args[0] if x.name == "reshape" and x.native and x.shape != shape else x
        return x if x.shape == shape else reshaped(self.new, x, shape)

    def _spread(self, x: GraphNode, shape: Shape) -> GraphNode:
        return self.new.add("broadcast", [x], shape, x.dtype, shape=shape)


def _long_axes(shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape, -len(shape)) if size > 1]


def _unit(shape: Shape, *axes: int) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape, -len(shape)))


def _keeps_order(node: GraphNode) -> bool:
    """Whether `node` only adds or drops axes of length 1."""
    if node.name not in ("reshape", "index"):
        return False
    old, new = ([size for size in x.shape if size > 1] for x in (node.args[0], node))
    steps = (item.step for item in node.params.get("key", ()) if isinstance(item, slice))
    return old == new and all(step in (None, 1) for step in steps)


def _is_all(node: GraphNode, value: int) -> bool:
    return node.name == "constant" and bool(np.all(distinct_part(np.asarray(node.params["value"])) == value))


def _is_finite_number(node: GraphNode) -> bool:
    return node.name == "constant" and node.size == 1 and bool(np.isfinite(node.params["value"]).all())
