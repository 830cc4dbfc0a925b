"""The way into the graph for a step that has been evaluated. To compile one more operation, add:

- a line to `primitives._FLOAT`, if it is elementwise;
- a function to `formulas.FORMULAS`, if other operations can express it;
- a function to `complexes.RULES`, for complex operands;
- or else its name to `rewrites.py`, with a rule for its entries in `access.Rules`.
"""

import dataclasses
from typing import Any, cast

import numpy as np

from duals._core.forms import hollow
from duals._core.tags import TABLE
from duals._native.ir.graph import DOUBLE, Graph, GraphNode, behind_views
from duals._native.ir.scalars import is_native
from duals._native.lowering import complexes, factors, formulas, products, rewrites
from duals._native.lowering.access import PRODUCTS
from duals._native.lowering.step import Nodes, Step
from duals._rules.arithmetic import without_repeats


def lower(step: Step) -> Nodes:
    """The first form that applies. A call of the operation itself always does, and is all that users' get."""
    name = step.operation.name
    if (smaller := _without_repeats(step)) is not None:
        entry = rewrites.reshaped(step.graph, cast(GraphNode, lower(smaller)), (1,) * step.y.ndim)
        return step.result("broadcast", [entry], shape=step.y.shape)
    if TABLE.get(name) is not step.operation:
        return _as_call(step)
    if name in complexes.CHAINS:
        complexes.doubt_poles(step)
    is_by_parts = name in complexes.NAMES or (step.trace.is_a_body and name in complexes.IN_A_BODY)
    return (
        (name in formulas.FORMULAS and formulas.lowered(step))
        or (name in formulas.ELIMINATIONS and factors.lowered(step))
        or (is_by_parts and complexes.lowered(step))
        or (name in PRODUCTS and products.lowered(step))
        or (name == "sum" and products.summed(step))
        or rewrites.lowered(step)
        or _as_call(step)
    )


def _distinct(graph: Graph, node: GraphNode) -> GraphNode:
    """The one entry of which `node` has only copies, or else `node` itself."""
    if node.name == "constant" and node.size > 1:
        part = without_repeats(node.params["value"])
        return graph.constant(part.reshape(())) if part.size == 1 else node
    source = behind_views(node)
    return rewrites.reshaped(graph, source, ()) if source.size == 1 and node.shape else node


def _without_repeats(step: Step) -> Step | None:
    """Libraries broadcast their parameters first. A function of such arrays alone is computed once."""
    y, name = step.y, step.operation.name
    if step.operation.kind != "elementwise" or name in complexes.CHAINS or y.size < 2 or y.dtype != DOUBLE:
        return None
    args = [_distinct(step.graph, x) for x in step.args]
    if any(x.shape or not is_native(x.dtype) for x in args):
        return None
    return dataclasses.replace(step, args=args, y=hollow((), y.dtype))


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
