"""What a lowering is given, and what it gives back."""

import dataclasses
from typing import Any, Protocol, TypeAlias

from duals._core.operations import Operation
from duals._core.tags import Tracer
from duals._core.types import Operands, Value
from duals._native.ir.graph import Graph, GraphNode

Nodes: TypeAlias = GraphNode | tuple["Nodes", ...]  # in the form of the step's result


class Recorder(Protocol):
    """The running trace. It records a formula as it does the user's code."""

    is_a_body: bool

    @property
    def takes_formulas_on_trust(self) -> bool:
        """Where it has no values to try their guards on."""

    def node(self, x: Value) -> GraphNode: ...
    def traced(self, y: Value, nodes: Nodes, is_hollow: bool) -> Value: ...
    def note_doubt(self, tracer: Tracer, place: object) -> None: ...


@dataclasses.dataclass(slots=True)
class Step:
    """`operation` has given `y` for `operands`, whose nodes are `args`."""

    trace: Recorder
    graph: Graph
    operation: Operation
    operands: Operands
    args: list[GraphNode]
    params: dict[str, Any]
    y: Value
    is_hollow: bool

    def traced(self, x: Value, node: GraphNode) -> Value:
        """An operand, or a part of one, for a formula to compute with."""
        return self.trace.traced(x, node, self.is_hollow)

    def result(self, name: Any, args: list[GraphNode], /, **params: Any) -> GraphNode:
        """A node, as from `Graph.add`, with the shape and dtype of `y`."""
        return self.graph.add(name, args, self.y.shape, self.y.dtype, **params)
