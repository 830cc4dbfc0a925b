"""How a node that has no formula for its entries fills a buffer, piece by piece."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from duals._native.ir.affine import Index, along
from duals._native.ir.graph import GraphNode
from duals._native.lowering.access import Source, indexed, key_map


class Piece(NamedTuple):
    """Each entry of `source` goes to ``target(index)``, moved by any `lookups` along `lookup_axes`."""

    source: GraphNode
    target: Callable[[Index], Index] = lambda index: index
    mode: str = "set"
    lookups: Callable[[Index], Sequence[Source]] | None = None
    lookup_axes: range = range(0)


def pieces_of(node: GraphNode) -> tuple[GraphNode | None, list[Piece]]:
    """The array to start from, if the pieces leave any of it, and the pieces to write over it."""
    params = node.params
    mode = "add" if params.get("add") else "set"
    if node.name == "concatenate":
        axis = params["axis"] + len(node.shape)
        starts = itertools.accumulate((x.shape[axis] for x in node.args), initial=0)
        targets = (functools.partial(along, axis=axis, factor=1, offset=start) for start in starts)
        return None, list(map(Piece, node.args, targets))
    base, *parts = node.args
    if node.name == "update":
        return base, [Piece(parts[0], key_map(params["key"], node.shape), mode)]
    if node.name == "patch":
        is_full = len(parts) == math.prod(node.shape[axis] for axis in params["axes"])
        spots = zip(parts, params["places"], strict=True)
        return None if is_full else base, [Piece(x, _placed(params["axes"], place)) for x, place in spots]

    def scattered(index: Index) -> tuple[range, list[Source], Index]:
        return indexed(base, parts[1:], params["trailing"], index)

    axes = scattered((0,) * len(parts[0].shape))[0]
    return base, [Piece(parts[0], lambda at: scattered(at)[2], mode, lambda at: scattered(at)[1], axes)]


def _placed(axes: Sequence[int], place: Index) -> Callable[[Index], Index]:
    def target(index: Index) -> Index:
        whole = list(index)
        for axis, at in zip(axes, place, strict=True):
            whole.insert(axis, at)
        return tuple(whole)

    return target
