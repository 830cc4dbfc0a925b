"""Products of matrices: as a kernel of their own, as a fused sum, or as a call of BLAS."""

import math
from typing import Any

import numpy as np

from duals._native.ir.graph import DOUBLE, Graph, GraphNode, is_computed, untransposed
from duals._native.ir.scalars import is_native
from duals._native.lowering.rewrites import reshaped, transposed
from duals._native.lowering.step import Step

# A product gets a kernel of its own if it has some terms and long sides, or the reverse, and much work.
_SOME, _LONG, _MUCH_WORK = 5, 13, 1 << 12
_MEDIUM, _MANY = 9, 64  # sides that are long enough in a stack of so many
_WIDE, _UNCACHED = 20, 1 << 17  # or if one operand is a matrix of so many columns and entries
_TALL, _PARTS = 32, range(16, 1, -1)  # terms for each column, from which threads share the terms
# On a machine with the shortest vectors, BLAS is better from this many multiplications, unless terms are few.
_FOR_BLAS, _FEW_TERMS = 1 << 20, 6


def lowered(step: Step) -> GraphNode | None:
    from duals._native.codegen import machine  # not before jit has checked that llvmlite is there

    (a, b), shape = step.args, step.y.shape
    if step.y.dtype.kind != "f" or not all(is_native(x.dtype) and x.size for x in step.args):
        return None
    terms, is_one_call = a.shape[-1], min(math.prod(a.shape[:-2]), math.prod(b.shape[:-2])) == 1
    is_large = terms > _FEW_TERMS and terms * math.prod(shape if is_one_call else shape[-2:]) > _FOR_BLAS
    if is_large and machine.current().lanes == 2:
        return None
    return _product(step.graph, step.operation.name, a, b, step.y.dtype)


def _product(graph: Graph, name: str, a: GraphNode, b: GraphNode, dtype: np.dtype[Any]) -> GraphNode:
    (rows, terms), columns = a.shape[-2:], b.shape[-1]
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    least, second = sorted((terms, min(rows, columns)))
    is_long = second >= _LONG or (least >= _MEDIUM and math.prod(stack) >= _MANY)
    is_full = least >= _SOME and is_long and math.prod(stack) * rows * terms * columns > _MUCH_WORK
    if columns < min(rows, _LONG) and _is_streamed(a, -2, columns):
        return _swapped(graph, _product(graph, name, _swapped(graph, b), _swapped(graph, a), dtype))
    is_streamed = rows < _LONG and _is_streamed(b, -1, rows)
    is_tall = is_streamed and not stack and terms >= _TALL * columns
    if parts := next((x for x in _PARTS if is_tall and not terms % x), 0):
        a = transposed(graph, reshaped(graph, a, (rows, parts, terms // parts)), [1, 0, 2])
        b, stack = reshaped(graph, b, (parts, terms // parts, columns)), (parts,)
    if is_full or is_streamed:
        graph.stand_ins.add(product := graph.add(name, [a, b], (*stack, rows, columns), dtype))
        return graph.add("sum", [product], (rows, columns), dtype, axes=(-3,)) if parts else product
    factors = reshaped(graph, a, (*a.shape, 1)), reshaped(graph, b, (*b.shape[:-2], 1, terms, columns))
    times = "multiply" if name == "matmul" else "chain"
    each = graph.add(times, factors, (*stack, rows, terms, columns), DOUBLE)
    graph.stand_ins.add(each)
    total = graph.add("sum", [each], (*stack, rows, columns), DOUBLE, axes=(-2,))
    return total if dtype == DOUBLE else graph.add("cast", [total], total.shape, dtype)


def _is_streamed(x: GraphNode, free: int, vectors: int) -> bool:
    """Whether `x` is a large matrix in memory. A fused sum is best only with one vector, along its rows."""
    is_large = x.shape[free] >= _WIDE and x.shape[-3 - free] >= _LONG and math.prod(x.shape[-2:]) >= _UNCACHED
    return is_large and not is_computed(x) and (vectors > 1 or untransposed(x)[1][free] == len(x.shape) - 1)


def _swapped(graph: Graph, x: GraphNode) -> GraphNode:
    *stack, rows, columns = range(len(x.shape))
    return transposed(graph, x, [*stack, columns, rows])


def summed(step: Step) -> GraphNode | None:
    """The adjoint of a broadcast sums the rows or columns of a product. Summing a factor's spares that."""
    graph, (product, axes) = step.graph, untransposed(step.args[0])
    if product.name != "chain_matmul" or not product.native or len(step.params["axes"]) != 1:
        return None
    ndim, (over,) = len(axes), step.params["axes"]
    if (axis := axes[over] - ndim) < -2:
        return None
    along, other = (graph.add("cast", [x], x.shape, DOUBLE) for x in product.args[:: 1 if axis == -2 else -1])
    shape = (*along.shape[:axis], 1, *along.shape[len(along.shape) + axis + 1 :])
    with graph.standing_in():
        signs = (graph.apply(name, 0.0, along) for name in ("maximum", "minimum"))
        total, above, below = (
            graph.add("sum", [x], shape, DOUBLE, axes=(axis,), keepdims=True) for x in (along, *signs)
        )
        # An infinity that meets both signs makes NaN, which their total cannot show.
        mixed = graph.apply("minimum", above, graph.apply("negative", below))
        pairs = (total, other), (mixed, graph.apply("subtract", other, other))
        parts = (_product(graph, product.name, *(x if axis == -2 else x[::-1]), DOUBLE) for x in pairs)
        both = graph.apply("add", *parts)
    return step.result("cast", [reshaped(graph, transposed(graph, both, axes), step.y.shape)])
