"""The way into the graph for a step that has been evaluated. To compile one more operation, add:

- a line to `primitives._FLOAT`, if it is elementwise;
- a function to `formulas.FORMULAS`, if other operations can express it;
- a function to `complexes.RULES`, for complex operands;
- or else its name to `rewrites.py`, with a rule for its entries in `access.Rules`.
"""

from typing import Any

import numpy as np

from duals._core.tags import TABLE
from duals._native.ir.graph import Graph, GraphNode
from duals._native.lowering import complexes, factors, formulas, rewrites
from duals._native.lowering.step import Nodes, Step


def lower(step: Step) -> Nodes:
    """The first form that applies. A call of the operation itself always does, and is all that users' get."""
    name = step.operation.name
    if TABLE.get(name) is not step.operation:
        return _as_call(step)
    if name in complexes.CHAINS:
        complexes.doubt_poles(step)
    is_by_parts = name in complexes.NAMES or (step.trace.is_a_body and name in complexes.IN_A_BODY)
    return (
        (name in formulas.FORMULAS and formulas.lowered(step))
        or (name in formulas.ELIMINATIONS and factors.lowered(step))
        or (is_by_parts and complexes.lowered(step))
        or rewrites.lowered(step)
        or _as_call(step)
    )


def _as_call(step: Step) -> Nodes:
    graph, operation, args = step.graph, step.operation, step.args
    if operation.writes:
        args[0] = graph.add(_Fresh(), args[:1], args[0].shape, args[0].dtype)
    nodes = _called(graph, operation, args, step.params, step.y)
    may_fail = operation.name == "opaque" or (operation.is_solver and operation.kind == "constant")
    if operation.kind in ("general", "control") or may_fail:
        graph.checked += nodes if isinstance(nodes, tuple) else (nodes,)  # type: ignore[arg-type]
    return nodes


def _called(graph: Graph, function: Any, args: list[GraphNode], params: dict[str, Any], y: Any) -> Nodes:
    if type(y) in (bool, int, float):
        y = np.array(y)
    if isinstance(y, np.ndarray | np.generic) and y.dtype.kind in "biufc":
        return graph.add(function, args, y.shape, y.dtype, **params)
    whole = graph.add(function, args, (), None, **params)
    if not isinstance(y, tuple):
        return whole
    return tuple(_called(graph, _item, [whole], {"at": at}, part) for at, part in enumerate(y))


def _item(parts: Any, *, at: int) -> Any:
    return parts[at]


class _Fresh:
    """A copy for a call to overwrite. Each is its own node, since no two calls can share one."""

    name = "copy"
    evaluate = staticmethod(np.array)
