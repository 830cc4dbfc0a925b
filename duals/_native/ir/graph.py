"""The graph of array operations that a trace records. Equal steps are one node."""

import contextlib
import math
from collections.abc import Container, Iterator, Sequence
from typing import Any

import numpy as np

from duals._core.operations import PYTHON_NUMBERS
from duals._core.types import Shape, Value
from duals._loops.constants import compact, same_bits
from duals._rules.constant import NO_ARRAY
from duals._rules.indexing import Key

VIEWS = {"index", "reshape", "transpose", "broadcast", "windows"}
# Each entry of these is an entry of some operand: a fixed one, or the one that a mask or an index picks.
MOVES = {*VIEWS, "select", "concatenate", "patch", "update", "gather"}
ROUNDINGS = ("floor", "ceil", "trunc", "rint")

BOOL, INT, DOUBLE = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)
_SAMPLE = 64  # so many entries tell most large constants apart, before all are compared


class GraphNode:
    """A `native` node becomes machine code. Any other, but for the leaves, is a call of `evaluate`."""

    __slots__ = ("args", "dtype", "evaluate", "name", "native", "params", "shape", "size", "weak")

    def __init__(
        self, name: str, args: Sequence["GraphNode"], params: dict[str, Any], shape: Shape, dtype: Any
    ) -> None:
        self.name, self.args, self.params = name, args, params
        self.shape, self.dtype = shape, dtype  # a result that is no array has no dtype
        self.size = math.prod(shape)
        self.native = True
        self.evaluate: Any = None
        self.weak = False  # whether it is a Python number, which takes the precision of what it meets

    @property
    def is_loop(self) -> bool:
        """Its args are those of the operation. Each result is a node "part", which has it as its argument."""
        return self.evaluate is repeat

    @property
    def packs(self) -> bool:
        """Whether it makes an object of its args that can only be returned, such as a sparse matrix."""
        return self.params.get("gives") is NO_ARRAY


def repeat() -> None:
    """Stands for the code of a loop."""


class Graph:
    def __init__(self) -> None:
        self.nodes: list[GraphNode] = []  # each after its arguments
        self.inputs: list[GraphNode] = []
        self.guards: dict[GraphNode, None] = {}  # boolean scalars that held when the call was traced
        self.checked: list[GraphNode] = []  # calls that may raise or change shape, so they run even if unused
        self.doubts: set[GraphNode] = set()  # guards and carries that only ask for a witness, so need no care
        self.guards_poles = False  # whether the witness has yet to see a zero beat an infinity
        self.stand_ins: set[GraphNode] = set()  # our steps in place of a library's, which rounds otherwise
        self.is_a_drivers = False  # body: a NaN is part of its usual course, and it has many small arrays
        self.elimination_nodes = 0  # so many come from formulas for LAPACK
        self.guarded: set[GraphNode] = set()  # guards that are tested before some loop
        self.carried: dict[GraphNode, GraphNode] = {}  # in a body, what each carry is on the next trip
        self.branches: set[GraphNode] = set()  # conditions for the processor to predict, and not wait for
        self._known: dict[Any, GraphNode] = {}
        self._constants: dict[Any, list[GraphNode]] = {}

    @contextlib.contextmanager
    def standing_in(self) -> Iterator[None]:
        before = len(self.nodes)
        yield
        self.stand_ins.update(self.nodes[before:])

    def input(self, shape: Shape, dtype: Any) -> GraphNode:
        self.inputs.append(self._append(GraphNode("input", (), {}, shape, dtype)))
        return self.inputs[-1]

    def add(
        self, name: Any, args: Sequence[GraphNode], shape: Shape, dtype: Any, /, **params: Any
    ) -> GraphNode:
        """A node for the operation `name`, or for a call if `name` is an operation or a function."""
        key = (name, *args, *map(hashable, params.items())) if params else (name, *args)
        node = self._known.get(key := (key, shape, dtype))
        if node is None:
            is_native = isinstance(name, str)
            label = name if is_native else getattr(name, "name", None) or name.__name__
            node = self._known[key] = self._append(GraphNode(label, args, params, shape, dtype))
            if not is_native:
                node.native, node.evaluate = False, getattr(name, "evaluate", name)
        return node

    def apply(self, name: str, *operands: GraphNode | float, dtype: Any = DOUBLE) -> GraphNode:
        """A node for an elementwise operation, on nodes and Python numbers."""
        args = [x if isinstance(x, GraphNode) else self.constant(x) for x in operands]
        return self.add(name, args, np.broadcast_shapes(*(x.shape for x in args)), dtype)

    def count(self, mask: GraphNode) -> GraphNode:
        return self.add("sum", [mask], (), INT, axes=tuple(range(-len(mask.shape), 0)))

    def require(self, truth: GraphNode, value: bool = True) -> GraphNode:
        """A new guard: that the scalar `truth` has this `value`."""
        self.guards[guard := truth if value else self.add("logical_not", [truth], (), BOOL)] = None
        return guard

    def forbid(self, mask: GraphNode) -> GraphNode:
        """A new guard: that no entry of `mask` is true."""
        if mask.shape:
            return self.require(self.apply("equal", self.count(mask), 0, dtype=BOOL))
        return self.require(mask, False)

    def zeros(self, shape: Shape, dtype: Any = DOUBLE) -> GraphNode:
        return self.constant(np.broadcast_to(dtype.type(0), shape))

    def constant(self, value: Value) -> GraphNode:
        """A node for a plain value, safe from later writes to it."""
        array = np.asarray(value)
        if array.dtype == object:  # an int beyond 64 bits
            return self.constant(float(value))
        weak = type(value) in PYTHON_NUMBERS
        sample = array.flat[:: array.size // _SAMPLE + 1] if array.size > _SAMPLE else array
        alike = self._constants.setdefault((array.shape, array.dtype, sample.tobytes(), weak), [])
        for node in alike[-_SAMPLE:]:
            if sample is array or same_bits(node.params["value"], array):
                return node
        kept = value if weak else compact(array)
        alike.append(self._append(GraphNode("constant", (), {"value": kept}, array.shape, array.dtype)))
        alike[-1].weak = weak
        return alike[-1]

    def _append(self, node: GraphNode) -> GraphNode:
        self.nodes.append(node)
        return node


class Body:
    """Of a loop. The graph's inputs are the index, the carries and the captures."""

    def __init__(self, graph: Graph, results: list[GraphNode], source: object, doubts: list[Any]) -> None:
        self.graph, self.results = graph, results
        self.doubts = doubts  # the places of those for which its last carries stand
        self._source = source  # whose parameters must stay alive, since it is found by their identities
        self.programs: dict[tuple[bool, bool], Any] = {}  # by whether they are careful, and make the trips
        self.hiding: dict[frozenset[int], set[int]] = {}  # see `survey.py`
        needed = {*results, *graph.guards, *graph.checked}
        for node in reversed(graph.nodes):
            needed.update(node.args if node in needed else ())
        self.live = [node for node in graph.nodes if node in needed]


def behind_views(node: GraphNode, copied: Container[GraphNode] = ()) -> GraphNode:
    """Python takes views for free, so a call needs only the array behind them, unless they are `copied`."""
    while node.native and node.name in VIEWS and node not in copied:
        node = node.args[0]
    return node


def is_computed(node: GraphNode) -> bool:
    """By native code, which need not store it."""
    source = behind_views(node)
    return source.native and bool(source.args)


def untransposed(node: GraphNode) -> tuple[GraphNode, list[int]]:
    """What `node` is a transpose of, and for each of its axes the axis of that."""
    ndim = len(node.shape)
    axes = list(range(ndim))
    while node.native and node.name == "transpose":
        moved = node.params["axes"]
        order = [*range(ndim - len(moved)), *(axis + ndim for axis in moved)]
        node, axes = node.args[0], [order[axis] for axis in axes]
    return node, axes


def full_key(key: Key, ndim: int) -> Key:
    """`key` with its leading Ellipsis spelt out."""
    return (slice(None),) * (ndim - sum(item is not None for item in key[1:])) + key[1:]


def hashable(item: Any) -> Any:
    if type(item) is tuple:
        return tuple(map(hashable, item))
    if type(item) is slice:
        return (slice, item.start, item.stop, item.step)
    is_simple = item is None or item is ... or isinstance(item, int | str | np.dtype)
    return item if is_simple else (type(item), id(item))  # the node keeps it alive
