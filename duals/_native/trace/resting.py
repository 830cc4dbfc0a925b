"""Large arrays that `f` closes over, and that have not been seen to change.

Such an array is an input, read in place. But work on it alone, as in ``data - data.mean()``, would then
be repeated in every call. Once that work costs more than comparing the array with a copy, the array
is *settled*: the results are constants, and each call makes the comparison.
"""

from collections.abc import Sequence

from duals._core.operations import Operation
from duals._core.types import Value
from duals._native.ir.graph import VIEWS, GraphNode

_FREE = VIEWS - {"windows"}  # which repeat each entry, and so count as work
# Fused into a loop that reads the array anyway, these cost a fraction of a pass over it.
_CHEAP, _FRACTION = {"add", "subtract", "multiply", "negative", "positive", "square", "cast", "chain"}, 16
_MOST_STEPS = 300  # on settled arrays, past which it is quicker to trace again with no stand-ins for them
_STEP = 1000  # what a step costs at least, in entries


class Resting:
    def __init__(self) -> None:
        self._arrays: dict[GraphNode, Value] = {}
        self._left: dict[GraphNode, int] = {}  # the work after which each is settled
        self._sources: dict[GraphNode, frozenset[GraphNode]] = {}  # of each node that depends on nothing else
        self._steps = 0

    @property
    def is_a_burden(self) -> bool:
        return self._steps > _MOST_STEPS

    @property
    def settled(self) -> list[Value]:
        return [array for node, array in self._arrays.items() if self._left[node] <= 0]

    def add(self, node: GraphNode, array: Value) -> None:
        self._arrays[node], self._left[node], self._sources[node] = array, array.size, frozenset([node])

    def has_all(self, nodes: Sequence[GraphNode]) -> bool:
        return bool(self._sources) and all(node in self._sources for node in nodes)

    def _behind(self, nodes: Sequence[GraphNode]) -> frozenset[GraphNode]:
        return frozenset().union(*(self._sources[node] for node in nodes))

    def derive(self, node: GraphNode, operands: Sequence[GraphNode]) -> None:
        self._sources.setdefault(node, self._behind(operands))

    def settle(self, node: GraphNode) -> bool:
        """Make `node` a constant, if it rests."""
        self._left.update(dict.fromkeys(self._sources.get(node, ()), 0))
        self._steps += node in self._sources
        return node in self._sources

    def spend(self, operation: Operation, operands: Sequence[GraphNode]) -> bool:
        """Count a step on resting `operands`. True if they are now settled."""
        if operation.name in _FREE:
            return False
        size = max(node.size for node in operands) // (_FRACTION if operation.name in _CHEAP else 1)
        sources, work = self._behind(operands), max(_STEP, size)
        for source in sources:
            self._left[source] -= work
        if operation.kind not in ("bilinear", "general") and all(self._left[x] > 0 for x in sources):
            return False
        self._left.update(dict.fromkeys(sources, 0))
        self._steps += 1
        return True
