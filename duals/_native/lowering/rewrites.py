"""Which operations become native nodes, and in what form. The rest stay calls of NumPy."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from duals._core.operations import Operation
from duals._core.types import Shape
from duals._native.ir.graph import Graph, GraphNode
from duals._native.ir.scalars import is_native
from duals._native.lowering import factors
from duals._native.lowering.primitives import compute_dtype, is_lowered

_BOOL, _INT, _DOUBLE = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)
_AS_THEY_ARE = {"index", "update", "reshape", "transpose", "broadcast", "concatenate", "select", "sum"}
_AS_THEY_ARE |= {"windows"}
_FOR_FLOATS = {"amax", "amin", "cumsum", "cumprod"}
# Up to this many multiplications, by the lanes of a vector, a fused loop beats a call of BLAS.
# Our loops work on float32 in double precision, so BLAS wins sooner there.
_SMALL_PRODUCT, _FLOAT32_HANDICAP = {2: 1 << 20, 4: 1 << 25, 8: 1 << 28}, 64
_SHORT_INNER_AXIS = 6  # with which it does at any size


def lowered(
    graph: Graph,
    operation: Operation,
    args: list[GraphNode],
    params: dict[str, Any],
    shape: Shape,
    dtype: Any,
) -> GraphNode | None:
    """The native form of one step, or None if it has none."""
    name = operation.name
    if name == "blank" or 0 in shape:
        return graph.constant(np.broadcast_to(dtype.type(0), shape))
    if name in ("copy", "detach", "cast") and args[0].dtype == dtype and not args[0].weak:
        return args[0]
    if name in ("gather", "scatter"):
        return _INDEXED[name](graph, args, params, shape, dtype) if is_native(dtype) else None
    if not is_native(dtype) or not all(is_native(arg.dtype) for arg in args):
        return None
    if not all(arg.size for arg in args):
        return _without_empty_parts(graph, name, args, params, shape, dtype)
    if name in ("copy", "detach", "cast"):
        return (
            graph.add("cast", args, shape, dtype) if dtype.kind != "i" or args[0].dtype.kind != "f" else None
        )
    if name in ("matmul", "chain_matmul"):
        return _product(graph, "multiply" if name == "matmul" else "chain", args[0], args[1], shape, dtype)
    if name == "det":
        return graph.add(factors.det, args, shape, dtype)
    if name == "stack":
        return _stack(graph, args, shape, dtype, params["axis"])
    if name in _AS_THEY_ARE or (name in _FOR_FLOATS and dtype.kind == "f"):
        return graph.add(name, args, shape, dtype, **params)
    if is_lowered(operation) and compute_dtype(name, args, dtype) is not None:
        return graph.add(name, args, shape, dtype)
    return None


def _without_empty_parts(
    graph: Graph, name: str, args: list[GraphNode], params: dict[str, Any], shape: Shape, dtype: Any
) -> GraphNode | None:
    if name == "concatenate":
        return graph.add(name, [arg for arg in args if arg.size], shape, dtype, **params)
    return args[0] if name == "update" else None


def reshaped(graph: Graph, x: GraphNode, shape: Shape) -> GraphNode:
    return graph.add("reshape", [x], shape, x.dtype, ndim=len(x.shape), shape=shape)


def _stack(graph: Graph, parts: list[GraphNode], shape: Shape, dtype: Any, axis: int) -> GraphNode:
    base = graph.constant(np.broadcast_to(dtype.type(0), shape))
    places = tuple((at,) for at in range(len(parts)))
    return graph.add("patch", [base, *parts], shape, dtype, axes=(axis + len(shape),), places=places)


def _product(
    graph: Graph, multiply: str, a: GraphNode, b: GraphNode, shape: Shape, dtype: Any
) -> GraphNode | None:
    from duals._native.codegen import machine  # not before jit has checked that llvmlite is there

    inner = a.shape[-1]
    is_one_call = min(math.prod(a.shape[:-2]), math.prod(b.shape[:-2])) == 1
    work = inner * math.prod(shape if is_one_call else shape[-2:])
    limit = _SMALL_PRODUCT[machine.current().lanes] // (1 if dtype == _DOUBLE else _FLOAT32_HANDICAP)
    if dtype.kind != "f" or (work > limit and inner > _SHORT_INNER_AXIS):
        return None
    rows, columns = reshaped(graph, a, (*a.shape, 1)), reshaped(graph, b, (*b.shape[:-2], 1, *b.shape[-2:]))
    terms = graph.add(multiply, [rows, columns], (*shape[:-1], inner, shape[-1]), _DOUBLE)
    graph.stand_ins.add(terms)
    total = graph.add("sum", [terms], shape, _DOUBLE, axes=(-2,))
    return total if dtype == _DOUBLE else graph.add("cast", [total], shape, dtype)


def _positions(graph: Graph, indices: list[GraphNode], base: GraphNode, trailing: int) -> list[GraphNode]:
    """Index arrays as int64 in range. One that was out of range fails a guard, and reads no bad memory."""
    sizes = base.shape[len(base.shape) - trailing - len(indices) :]
    positions = []
    for index, size in zip(indices, sizes, strict=False):
        if index.name == "constant":
            positions.append(graph.constant(np.asarray(index.params["value"]).astype(_INT) % size))
            continue

        def step(
            name: Any, *args: Any, dtype: Any = _INT, shape: Shape = index.shape, **params: Any
        ) -> GraphNode:
            nodes = [arg if isinstance(arg, GraphNode) else graph.constant(arg) for arg in args]
            return graph.add(name, nodes, shape, dtype, **params)

        given = index if index.dtype == _INT else step(_as_int64, index)
        wrapped = step("select", step("add", given, size), given, step("less", given, 0, dtype=_BOOL))
        positions.append(step("minimum", step("maximum", wrapped, 0), size - 1))
        moved = step("not_equal", wrapped, positions[-1], dtype=_BOOL)
        count = step("sum", moved, shape=(), axes=tuple(range(-len(index.shape), 0)))
        graph.guards[step("equal", count, 0, dtype=_BOOL, shape=())] = None
    return positions


def _as_int64(index: Any) -> Any:
    return np.asarray(index).astype(_INT)


def _gather(
    graph: Graph, args: list[GraphNode], params: dict[str, Any], shape: Shape, dtype: Any
) -> GraphNode | None:
    positions = _positions(graph, args[1:], args[0], params["trailing"])
    return graph.add("gather", [args[0], *positions], shape, dtype, **params)


def _scatter(
    graph: Graph, args: list[GraphNode], params: dict[str, Any], shape: Shape, dtype: Any
) -> GraphNode | None:
    base, part, *indices = args
    if not part.size:
        return base
    if not is_native(part.dtype) or (params.get("add") and dtype == _BOOL):
        return None
    positions = _positions(graph, indices, base, params["trailing"])
    if not params.get("add") and not _distinct(positions):
        return None  # which write comes last would depend on the order of our loops
    return graph.add("scatter", [base, part, *positions], shape, dtype, **params)


def _distinct(positions: list[GraphNode]) -> bool:
    if all(node.size == 1 for node in positions):
        return True
    if any(node.name != "constant" for node in positions):
        return False
    values = [node.params["value"] for node in positions]
    flat = np.ravel_multi_index(values, [value.max() + 1 for value in values])
    return bool(np.unique(flat).size == flat.size)


_INDEXED: dict[str, Callable[..., GraphNode | None]] = {"gather": _gather, "scatter": _scatter}
