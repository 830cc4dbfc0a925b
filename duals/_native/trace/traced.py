"""The values that a trace computes with."""

from typing import TYPE_CHECKING, Any, NamedTuple

from duals._core.tags import Tracer
from duals._core.types import Value
from duals._native.ir.graph import GraphNode
from duals._native.trace.patches import Patches

if TYPE_CHECKING:
    from duals._native.trace.interpreter import Trace


class Traced(Tracer):
    """A value and its node. While it is being filled piece by piece, `patches` holds the pieces."""

    __slots__ = ("is_hollow", "node", "patches")
    tag: "Trace"

    def __init__(
        self, tag: "Trace", primal: Value, node: GraphNode, is_hollow: bool, patches: Patches | None = None
    ) -> None:
        self.tag = tag
        self.primal = primal
        self.node = node
        self.is_hollow = is_hollow
        self.patches = patches

    @property
    def weak(self) -> bool:
        return self.node.weak

    @property
    def is_resting(self) -> bool:
        return self.tag.resting.has_all([self.node])


class TracedObject(NamedTuple):
    """A result that is no array, such as a sparse matrix. It can only be returned."""

    node: GraphNode
    value: Any
