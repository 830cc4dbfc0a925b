"""Where an index array picks a few rows of a long axis, only those rows are computed.

The pick moves back through every step that keeps the rows apart and that nothing else needs.
"""

import collections
import math
from collections.abc import Sequence
from typing import NamedTuple

from duals._core.types import Shape
from duals._native.ir.graph import Graph, GraphNode
from duals._native.lowering.access import PRODUCTS, REDUCTIONS, key_items
from duals._native.lowering.primitives import ENTRYWISE
from duals._native.plan.buffers import SHORT_AXIS
from duals._native.plan.survey import Survey

_FEW, _MANY = 4, 4096  # at most one in so many rows, of an array with so many entries


class _Pick(NamedTuple):
    axis: int  # counts from the end
    rows: GraphNode

    def shape(self, x: GraphNode) -> Shape:
        return tuple(self.rows.size if at == self.axis else n for at, n in enumerate(x.shape, -len(x.shape)))


def pick_early(graph: Graph, results: Sequence[GraphNode]) -> None:
    """Each such gather becomes a copy of new nodes, which go before it."""
    if not any(map(_pick_of, graph.nodes)):
        return
    survey = Survey(graph, results)
    narrowed = _narrowed(survey)
    new, made = Graph(), dict[GraphNode, GraphNode]()
    waiting = collections.defaultdict[GraphNode, list[GraphNode]](list)  # for their rows to be known

    def taken(x: GraphNode, pick: _Pick | None) -> GraphNode:
        if pick is None or x in made:
            return made.get(x, x)
        return new.add("gather", [x, pick.rows], pick.shape(x), x.dtype, trailing=-1 - pick.axis)

    for node in graph.nodes:
        if node in narrowed:
            waiting[narrowed[node].rows].append(node)
        elif node in survey.uses and _pick_of(node) and node.args[0] in narrowed:
            for x in waiting.pop(node.args[1], ()):
                args = list(map(taken, x.args, _passed_on(x, narrowed[x])))
                params = {key: value for key, value in x.params.items() if key != "shape"}
                made[x] = new.add(x.name, args, narrowed[x].shape(x), x.dtype, **params)
                graph.stand_ins.update([made[x]] * (x in graph.stand_ins))
            node.name, node.args, node.params = "cast", [made[node.args[0]]], {}
        new.nodes.append(node)
    graph.nodes = new.nodes


def _pick_of(node: GraphNode) -> _Pick | None:
    if node.name != "gather" or not node.native or len(node.args) != 2:
        return None
    (x, rows), axis = node.args, -1 - node.params["trailing"]
    are_few = len(rows.shape) == 1 and SHORT_AXIS < rows.size <= x.shape[axis] // _FEW
    return _Pick(axis, rows) if are_few and x.size >= _MANY else None


def _narrowed(survey: Survey) -> dict[GraphNode, _Pick]:
    """The nodes of which every user wants the same rows."""
    wanted, found = collections.defaultdict[GraphNode, list[_Pick | None]](list), {}
    for node in reversed(survey.live):
        picks = wanted[node]
        if pick := _pick_of(node):
            wanted[node.args[0]].append(pick)
        elif len(picks) == survey.uses[node] and len(set(picks)) == 1 and (pick := picks[0]):
            for x, own in zip(node.args, _passed_on(node, pick), strict=False):
                found[node] = pick
                wanted[x].append(own)
    return found


def _passed_on(node: GraphNode, pick: _Pick) -> list[_Pick | None]:
    """What `node` needs of each operand, with None for all of it. Empty if it mixes the rows."""
    pairs = zip(node.args, _axes(node, pick.axis) if node.native and node.args else (), strict=False)
    return [
        pick._replace(axis=at) if 0 < -at <= len(x.shape) and x.shape[at] > 1 else None for x, at in pairs
    ]


def _axes(node: GraphNode, axis: int) -> list[int]:
    """The axis of each operand that becomes `axis`, or 0."""
    name, params, old = node.name, node.params, node.args[0].shape
    if name in ENTRYWISE or (name == "concatenate" and axis != params["axis"]):
        return [axis] * len(node.args)
    if name in PRODUCTS:
        return [axis * (axis != -1), axis * (axis != -2)]
    if name == "transpose":
        return [params["axes"][axis] if -axis <= len(params["axes"]) else axis]
    if name == "patch" and (at := axis + len(old)) not in params["axes"]:
        return [axis, *[axis + sum(other > at for other in params["axes"])] * (len(node.args) - 1)]
    if name in REDUCTIONS:
        return [[x for x in range(-len(old), 0) if params.get("keepdims") or x not in params["axes"]][axis]]
    if name == "reshape":
        place = math.prod(node.shape[:axis]), node.shape[axis]
        return [at for at in range(-len(old), 0) if (math.prod(old[:at]), old[at]) == place]
    if name == "index":
        items, own = key_items(params["key"], old), iter(range(-len(old), 0))
        sources = [(item, 0 if item is None else next(own)) for item in items]
        item, at = [source for source in sources if not isinstance(source[0], int)][axis]
        return [at] * (item == range(old[at]))
    return []
