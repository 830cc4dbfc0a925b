"""Which operations become native nodes, and in what form. The rest stay calls of NumPy."""

import dataclasses
import functools
import math

import numpy as np

from duals._core.forms import hollow
from duals._core.types import Shape
from duals._native.ir.graph import BOOL, INT, MOVES, Graph, GraphNode, is_computed
from duals._native.ir.scalars import is_native
from duals._native.lowering import factors, widths
from duals._native.lowering.primitives import PRIMITIVES, compute_dtype
from duals._native.lowering.step import Step

_AS_THEY_ARE = {*MOVES, "sum"}
_FOR_FLOATS = {"amax", "amin", "cumsum", "cumprod"}
_FEW_POSITIONS = 32
_MANY_TIMES, _LONG_LEAD = 4, 8


def lowered(step: Step) -> GraphNode | None:
    graph, name, args, params, y = step.graph, step.operation.name, step.args, step.params, step.y
    if not isinstance(y, np.ndarray | np.generic) or name == "opaque":
        return None
    dtype, is_cast = y.dtype, name in ("copy", "detach", "cast")
    if name == "blank" or not y.size:
        return graph.zeros(y.shape, dtype)
    if is_cast and args[0].dtype == dtype and not args[0].weak:
        return args[0]
    if args[0].evaluate is widths.narrowed and (name in ("gather", "index") or is_cast):
        form = y if is_cast else hollow(y.shape, INT)
        node = lowered(dataclasses.replace(step, args=[args[0].args[0], *args[1:]], y=form))
        return node if is_cast or node is None else widths.joined(graph, [node], dtype)
    if name == "scatter" and step.trace.is_a_body and widths.is_small_int(dtype) and not params.get("add"):
        wide = [widths.widened(graph, x) for x in args[:2]]
        node = _scatter(dataclasses.replace(step, args=[*wide, *args[2:]], y=hollow(y.shape, INT)))
        return node and widths.joined(graph, [node], dtype)
    if not is_native(dtype):
        return None
    if name == "gather":
        return _gather(step)
    if name == "last_writes" and all(x.dtype == INT for x in args):
        pairs = zip(args, params["sizes"], strict=True)
        positions = [graph.apply("remainder", x, size, dtype=INT) for x, size in pairs]
        return graph.constant(np.ones(y.shape, bool)) if _kept_distinct(step, positions) else None
    if name == "scatter":
        return _scatter(step)
    if not all(is_native(arg.dtype) for arg in args):
        return None
    if name == "concatenate":
        return step.result(name, [arg for arg in args if arg.size], **params)
    if not all(arg.size for arg in args):
        return args[0] if name == "update" else None
    if is_cast:
        return (
            step.result("cast", args) if dtype.kind != "i" or args[0].dtype.kind != "f" else _truncated(step)
        )
    if name == "det":
        return step.result(factors.det, args)
    if name == "stack":
        axes, places = (params["axis"] + y.ndim,), tuple((at,) for at in range(len(args)))
        return step.result("patch", [graph.zeros(y.shape, dtype), *args], axes=axes, places=places)
    if name in _AS_THEY_ARE or (name in _FOR_FLOATS and dtype.kind == "f"):
        return step.result(name, args, **({"keepdims": False} if name == "sum" else {}) | params)
    if name in PRIMITIVES and compute_dtype(name, args, dtype) is not None:
        return step.result(name, args)
    return None


def reshaped(graph: Graph, x: GraphNode, shape: Shape) -> GraphNode:
    return graph.add("reshape", [x], shape, x.dtype, ndim=len(x.shape), shape=shape)


def transposed(graph: Graph, x: GraphNode, order: list[int]) -> GraphNode:
    shape, axes = tuple(x.shape[at] for at in order), tuple(at - len(order) for at in order)
    return graph.add("transpose", [x], shape, x.dtype, axes=axes)


def _truncated(step: Step) -> GraphNode | None:
    """Floats as integers, under a guard on their range. Only a loop gains enough to risk a miss."""
    if not step.trace.is_a_body or not step.trace.takes_formulas_on_trust:
        return None
    graph, (x,) = step.graph, step.args
    whole = graph.apply("trunc", x, dtype=x.dtype)
    fits = graph.apply("less", graph.apply("absolute", whole, dtype=x.dtype), 2.0**62, dtype=BOOL)
    graph.forbid(graph.apply("logical_not", fits, dtype=BOOL))
    return step.result("cast", [graph.apply("select", whole, 0.0, fits, dtype=x.dtype)])


def _positions(step: Step, indices: list[GraphNode]) -> list[GraphNode]:
    """Index arrays as int64 in range. One that was out of range fails a guard, and reads no bad memory."""
    graph, positions = step.graph, []
    whole, test = (functools.partial(graph.apply, dtype=dtype) for dtype in (INT, BOOL))
    sizes = step.args[0].shape[-step.params["trailing"] - len(indices) :]
    for index, size in zip(indices, sizes, strict=False):
        if index.name == "constant":
            value = index.params["value"]
            is_ready = index.dtype == INT and not index.weak and 0 <= value.min() <= value.max() < size
            positions.append(index if is_ready else graph.constant(widths.as_int64(value) % size))
            continue
        given = widths.widened(graph, index)
        wrapped = whole("select", whole("add", given, size), given, test("less", given, 0))
        positions.append(whole("minimum", whole("maximum", wrapped, 0), size - 1))
        graph.forbid(test("not_equal", wrapped, positions[-1]))
    return positions


def _gather(step: Step) -> GraphNode:
    """An entry that is taken many times is first put beside its fellows on leading axes, as of directions."""
    graph, (x, *indices), trailing = step.graph, step.args, step.params["trailing"]
    positions, lead = _positions(step, indices), len(x.shape) - trailing - len(indices)
    if not is_computed(x) or math.prod(x.shape[:lead]) < _LONG_LEAD or step.y.size < _MANY_TIMES * x.size:
        return step.result("gather", [x, *positions], trailing=trailing)

    def rolled(x: GraphNode, by: int) -> GraphNode:
        return transposed(graph, x, np.roll(range(len(x.shape)), -by).tolist())

    shape = (*step.y.shape[lead:], *step.y.shape[:lead])
    return rolled(
        graph.add("gather", [rolled(x, lead), *positions], shape, x.dtype, trailing=trailing + lead), -lead
    )


def _scatter(step: Step) -> GraphNode | None:
    (base, part, *indices), adds = step.args, step.params.get("add")
    if not part.size:
        return base
    if not is_native(part.dtype) or (adds and step.y.dtype == BOOL):
        return None
    positions = _positions(step, indices)
    if not (adds or step.params.get("distinct") or _distinct(positions) or _kept_distinct(step, positions)):
        return None  # which write comes last would depend on the order of our loops
    return step.result("scatter", [base, part, *positions], trailing=step.params["trailing"], add=bool(adds))


def _kept_distinct(step: Step, positions: list[GraphNode]) -> bool:
    """By a guard. In a loop, a call of NumPy would copy the whole array on every trip."""
    graph, shape = step.graph, np.broadcast_shapes(*(x.shape for x in positions))
    count = math.prod(shape)
    if not step.trace.is_a_body or not step.trace.takes_formulas_on_trust or count > _FEW_POSITIONS:
        return False
    same = graph.constant(np.tri(count, k=-1, dtype=bool).reshape(*shape, *shape))
    for x in positions:
        alike = graph.apply("equal", reshaped(graph, x, x.shape + (1,) * len(shape)), x, dtype=BOOL)
        same = graph.apply("logical_and", same, alike, dtype=BOOL)
    graph.forbid(same)
    return True


def _distinct(positions: list[GraphNode]) -> bool:
    if all(node.size == 1 for node in positions):
        return True
    if any(node.name != "constant" for node in positions):
        return False
    values = [node.params["value"] for node in positions]
    flat = np.ravel_multi_index(values, [value.max() + 1 for value in values])
    return bool(np.unique(flat).size == flat.size)
