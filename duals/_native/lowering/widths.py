"""How a loop holds numbers that native code lacks: complex ones by parts, and small integers as int64."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from duals._core.types import Value
from duals._native.ir.graph import DOUBLE, INT, Graph, GraphNode
from duals._native.lowering import complexes

_COMPLEX = np.dtype(complex)


def as_int64(x: Value) -> Value:
    return np.asarray(x).astype(INT)


def narrowed(x: Value, *, dtype: Any) -> Value:
    """A call that runs only if something needs more than its argument."""
    return np.asarray(x).astype(dtype)


def is_small_int(dtype: Any) -> bool:
    return bool(dtype.kind in "iu" and dtype.itemsize < INT.itemsize)


def dtypes(dtype: Any) -> list[Any]:
    return [DOUBLE, DOUBLE] if dtype == _COMPLEX else [INT] if is_small_int(dtype) else [dtype]


def widened(graph: Graph, x: GraphNode) -> GraphNode:
    if x.name == "constant":
        return graph.constant(as_int64(x.params["value"]))
    return (
        x
        if x.dtype == INT
        else x.args[0]
        if x.evaluate is narrowed
        else graph.add(as_int64, [x], x.shape, INT)
    )


def split(graph: Graph, x: GraphNode) -> Sequence[GraphNode]:
    if x.dtype == _COMPLEX:
        return complexes.split(graph, x)
    return [widened(graph, x) if is_small_int(x.dtype) else x]


def joined(graph: Graph, parts: Sequence[GraphNode], dtype: Any) -> GraphNode:
    if dtype == _COMPLEX:
        return graph.add(complexes.join, parts, parts[0].shape, dtype)
    return graph.add(narrowed, parts, parts[0].shape, dtype, dtype=dtype) if is_small_int(dtype) else parts[0]
