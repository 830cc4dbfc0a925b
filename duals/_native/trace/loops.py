"""A loop in a trace. Its body gets a trace of its own, which has no values, and then a graph of its own."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from duals._array.decisions import MARGIN, has_shrunk, weigh_size
from duals._core.conventions import doubt_if, quiet
from duals._core.forms import emptied, hollow
from duals._core.types import Operands, Params, Value
from duals._loops.constants import is_unset
from duals._loops.routine import Routine
from duals._loops.schedule import call
from duals._native.ir.graph import DOUBLE, Body, Graph, GraphNode, repeat
from duals._native.ir.scalars import is_native
from duals._native.lowering.primitives import is_inexact
from duals._rules.piecewise import absolute, maximum
from duals._rules.reductions import amax
from duals._rules.structure import converted, where

if TYPE_CHECKING:
    from duals._native.trace.interpreter import Trace


class Trust(NamedTuple):
    """What the code of a loop assumes of every trip, under a guard."""

    formulas: bool = True  # that its small matrices are far from singular, and the like
    no_doubts: bool = True


def _weighs_signs(routine: Routine, trust: Trust) -> bool:
    return trust.no_doubts and any(step.operation is weigh_size for step in routine.all_steps())


def weighed(x: Value, count: Value, largest: Value) -> tuple[Value, Value]:
    """Two hidden carries keep what a plain call notes of the numbers that it tests for their sign."""
    size = converted(amax(absolute(x), axes=tuple(range(-x.ndim, 0))) if x.ndim else absolute(x), DOUBLE)
    doubt_if(has_shrunk(size, count, largest), MARGIN)
    return count + 1.0, maximum(largest, where(size < np.inf, size, 0.0))


def can_compile(routine: Routine) -> bool:
    return all(is_native(x.dtype) and x.size for x in routine.carries)


def _body(parent: "Trace", routine: Routine, trust: Trust) -> Body:
    if (key := ("graph", trust)) in routine.derived:
        return routine.derived[key]  # type: ignore[no-any-return]
    count = 1 + len(routine.outputs)
    forms = [emptied(hollow(x.shape, x.dtype)[()]) for x in routine.inputs]
    forms[count:count] = hidden = [np.float64(0)] * 2 * _weighs_signs(routine, trust)
    with parent.for_a_body(trust) as trace:
        inputs = list(map(trace.unknown, forms))
        trace.signs = tuple(inputs[count : count + len(hidden)])
        given = inputs[:count] + inputs[count + len(hidden) :]
        outputs = [*quiet().run(call, routine, given), *trace.signs]
        results = list(map(trace.node, outputs))
        trace.guard_doubts(has_seen_a_pole=False)
    trace.graph.carried = dict(zip(trace.graph.inputs[1:], results, strict=False))
    return routine.derived.setdefault(key, Body(trace.graph, results))  # type: ignore[no-any-return]


def _rounds_otherwise(body: Body) -> list[bool]:
    """For each carry, whether its last bits may not be NumPy's."""
    graph, found, before = body.graph, set[GraphNode](), -1
    while len(found) > before:
        before = len(found)
        for node in body.live:
            is_source = node in graph.stand_ins or node.name == "sum" or is_inexact(node)
            if node.dtype is None or node.dtype.kind in "fc":
                found.update(
                    [node] * (is_source or not found.isdisjoint((*node.args, graph.carried.get(node))))
                )
    return [x in found for x in body.results]


def _whole(node: GraphNode) -> GraphNode:
    """A loop reads its captures in C order, where a reshape changes nothing."""
    return _whole(node.args[0]) if node.name == "reshape" and node.native else node


def lowered(trace: "Trace", operands: Operands, params: Params, trust: Trust) -> tuple[GraphNode, ...]:
    """A node for the index at which the loop ends, and one for each carry."""
    graph, routine = trace.graph, params["body"]
    body, count = _body(trace, routine, trust), 2 + len(routine.outputs)
    given: list[Any] = list(operands)
    if weighs := _weighs_signs(routine, trust):
        given[count:count] = trace.signs or (np.float64(0),) * 2
    blank = frozenset(at for at, x in enumerate(given[: 2 + len(body.results)]) if is_unset(x))
    args = [graph.constant(0) if at in blank else trace.node(x) for at, x in enumerate(given)]
    args[2 + len(body.results) :] = map(_whole, args[2 + len(body.results) :])
    guards = [x for x in graph.guards if x not in graph.guarded]  # without which it might never end
    graph.guarded.update(guards)
    options = {"most": params["most"], "exits": params["exits"], "unset": blank, "guards": guards}
    node = graph.add(repeat, args, (), None, body=body, **options)
    graph.checked.append(node)
    parts = [_part(graph, node, at, x) for at, x in enumerate(body.graph.inputs[: 1 + len(body.results)])]
    graph.stand_ins.update(x for x, does in zip(parts[1:], _rounds_otherwise(body), strict=True) if does)
    if weighs and trace.signs:
        trace.signs = tuple(trace.traced(np.float64(0), x, is_hollow=True) for x in parts[-2:])
    return tuple(parts[: count - 1])


def _part(graph: Graph, node: GraphNode, at: int, like: GraphNode) -> GraphNode:
    return graph.add("part", [node], like.shape, like.dtype, at=at)
