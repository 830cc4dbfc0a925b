"""What the planner needs to know of a graph beforehand: what is used, what it costs, and where NaN shows."""

import collections
from collections.abc import Iterable, Iterator, Sequence

from duals._core.tags import TABLE
from duals._native.ir.affine import Index, is_fixed, step_of
from duals._native.ir.graph import VIEWS, Body, Graph, GraphNode, behind_views
from duals._native.ir.scalars import is_native
from duals._native.lowering.access import PRODUCTS, REDUCTIONS, SCANS
from duals._native.lowering.primitives import cost
from duals._native.plan.buffers import LONG_ROW, SHORT_AXIS, Kernel, fastest_axis

MEMORY_TRIP = 12  # in multiplications, for one entry
_OFTEN = 16  # reads of each entry, from which a better layout is worth a copy
_KERNEL_START = 400  # in multiplications
# These tell -0.0 from 0.0. So may a function of a complex number, by the side of a branch cut.
_READ_SIGNS = {"arctan2", "copysign", "signbit", "join"}


class Survey:
    """`live` nodes are those that the results need. In `hidden` ones a NaN might never reach a result.

    In `signed` ones, the sign of a zero might decide more than the sign of a zero result.
    """

    def __init__(
        self,
        graph: Graph,
        results: Sequence[GraphNode],
        ties: Sequence[GraphNode] = (),
        with_doubts: bool = True,
        hidden: Iterable[int] = (),
    ) -> None:
        skipped = () if with_doubts else graph.doubts
        conditions = [*(x for x in graph.guards if x not in skipped), *graph.checked, *ties]
        self.uses = collections.Counter([*(x for x in results if x not in skipped), *conditions])
        self.hidden = {*conditions, *(node for node in results if not is_native(node.dtype))}
        self.hidden.update(results[at] for at in hidden)
        self.signed: set[GraphNode] = set()
        parts = collections.defaultdict[GraphNode, set[int]](set)  # the hidden ones of each loop
        for node in reversed(graph.nodes):
            if node in self.uses:
                self.uses.update(node.args)
                if node.name == "part":
                    parts[node.args[0]].update([node.params["at"]] * (node in self.hidden))
                elif node.is_loop:
                    self.hidden.update(_hiding(node, parts[node]))
                elif node.packs and node in results:  # and so are its args
                    pass
                elif node in self.hidden or not _passes_nan(node):
                    self.hidden.update(node.args)
                if node in self.signed or node.name in _READ_SIGNS:
                    self.signed.update(node.args)
        self.live = [node for node in graph.nodes if node in self.uses]
        self._by_rows = {
            x for node in self.live if _has_given_rows(node) for x in _views(node.args) if x.size < node.size
        }
        self.costs: dict[GraphNode, float] = {}
        for node in self.live:
            self.costs[node] = self._cost(node)

    def fuses(self, node: GraphNode, requests: dict[Index, set[Kernel]]) -> bool:
        """Whether computing entries again wherever they are needed is cheaper than storing them."""
        work = sum(1 if is_fixed(index) else sum(k.trips for k in ks) for index, ks in requests.items())
        may_turn = node.name != "broadcast" and node not in self._by_rows
        if may_turn and _reads_across_rows(node, requests) >= _OFTEN * node.size:
            return False
        if node.name in VIEWS:
            return True
        if node.name == "concatenate" and self.costs[node] > 4:  # a loop would compute every part
            return all(type(index[node.params["axis"]]) is int for index in requests)
        cost = self.costs[node]
        start = _KERNEL_START if cost <= 2 * MEMORY_TRIP else 0  # or a chain of calls would multiply
        return (work - node.size) * cost <= MEMORY_TRIP * node.size + start

    def _cost(self, node: GraphNode) -> float:
        """The work for one entry, if all that comes before is fused into it."""
        if not node.native or not node.args or node.name in ("part", *PRODUCTS):
            return 0
        if node.name in REDUCTIONS:
            terms = node.args[0].size / node.size
            return terms * (1 + self.costs[node.args[0]]) if terms <= 16 else 0
        if node.name in SCANS:
            return min(100, node.shape[-1] * (1 + self.costs[node.args[0]]))
        own = 0 if node.name in VIEWS else cost(node.name)
        return min(100, own + sum(self._share(x) * min(1, x.size / node.size) for x in set(node.args)))

    def _share(self, node: GraphNode) -> float:
        """The cost of `node` to one of its users. Several can share one buffer."""
        uses = self.uses[node]
        return self.costs[node] if uses == 1 else min(self.costs[node], 1 + MEMORY_TRIP / uses)


def _has_given_rows(node: GraphNode) -> bool:
    """Whether it runs through an array that Python has laid out, so that its other operands should follow."""
    if node.size < _OFTEN * LONG_ROW or next(x for x in reversed(node.shape) if x > 1) <= SHORT_AXIS:
        return False
    sources = (behind_views(x) for x in node.args if node.name in ("multiply", "chain"))
    return any(x.size == node.size and (x.name == "input" or not x.native) for x in sources)


def _views(nodes: Iterable[GraphNode]) -> Iterator[GraphNode]:
    for node in nodes:
        yield node
        yield from _views(node.args[:1] if node.native and node.name in VIEWS else ())


def _reads_across_rows(node: GraphNode, requests: dict[Index, set[Kernel]]) -> int:
    """How many run down a long axis of a narrow array, which a buffer of ours would make contiguous."""
    axis = fastest_axis(node.shape) if node.shape else -1
    if axis == len(node.shape) - 1:
        return 0
    reads = (
        (index, x) for index, kernels in requests.items() if type(index[axis]) is not int for x in kernels
    )
    return sum(kernel.trips for index, kernel in reads if not _has_long_rows(kernel, index))


def _has_long_rows(kernel: Kernel, index: Index) -> bool:
    """Whether its vectors can run along a later axis, on which `index` stays put."""
    return any(x.extent >= LONG_ROW and not any(step_of(at, x) for at in index) for x in kernel.loops[-1:])


def _hiding(loop: GraphNode, parts: set[int]) -> Iterator[GraphNode]:
    """The args of `loop` from which a NaN might reach no result, if these `parts` of it are hidden."""
    body: Body = loop.params["body"]
    if (key := frozenset(at - 1 for at in parts if at)) not in body.hiding:
        found, before = set(key), -1
        while len(found) > before:
            before, carried = len(found), (at for at in found if at < len(body.results))
            hidden = Survey(body.graph, body.results, with_doubts=False, hidden=carried).hidden
            found.update(at for at, x in enumerate(body.graph.inputs[1:]) if x in hidden)
        body.hiding[key] = found
    yield from loop.args[:2]
    yield from (x for at, x in enumerate(loop.args[2:]) if at in body.hiding[key])


def _passes_nan(node: GraphNode) -> bool:
    if node.name == "cast":
        return bool(node.dtype.kind == "f")
    is_kept = node.name in ("patch", "maximum", "minimum")
    return is_kept or (node.name in TABLE and TABLE[node.name].passes_nan)
