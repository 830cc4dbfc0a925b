"""A loop in a plan, and the tables that go through loops and their bodies with no copy."""

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple

from duals._loops.schedule import is_small_part
from duals._native.ir.graph import DOUBLE, Body, Graph, GraphNode
from duals._native.ir.scalars import is_native
from duals._native.plan.buffers import Buffer
from duals._native.plan.survey import Survey

_SMALL = 64  # entries up to which a copy costs less than keeping an array out of the registers
TRIP_WORK, _MANY_TRIPS = 20, 1_000_000


class Trip(NamedTuple):
    """The program of a body. Its frame has the arena, and then these places for its inputs and results."""

    inputs: list[int]
    sizes: list[int]  # of those, in bytes
    results: list[int]  # that of a table is the same as its input's
    frame_size: int
    arena_bytes: int
    work: int  # with that of its inner loops, which may be a guess
    own_work: int
    address: int = 0  # of the code that makes all the trips, if that is native
    run: Any = None  # one trip, if Python makes them


class Repeat:
    """The loop `node`. It changes its `state` in place: the index, and then the carries."""

    stop: Buffer
    captures: list[Buffer | GraphNode]  # a node for what native code cannot read
    trip: Trip
    chunks = 1

    def __init__(self, stage: int, node: GraphNode, state: list[Buffer]) -> None:
        self.stage, self.state = stage, state
        self.body: Body = node.params["body"]
        self.exits, self._most = node.params["exits"], node.params["most"]
        self.is_native = is_all_native(node)

    def prepare(self, trip: Trip) -> None:
        """Each carry but a table has a spare buffer, into which a trip writes the next one."""
        self.trip, self.work = trip, trip.work * (self._most or _MANY_TRIPS)
        self.arena = Buffer("scratch", (-(-trip.arena_bytes // 8),), DOUBLE)
        places = zip(self.state[1:], trip.inputs[1:], trip.results, strict=False)
        self.spares = {
            x: Buffer("scratch", x.shape, x.dtype) for x, read, written in places if read != written
        }

    def buffers(self) -> set[Buffer]:
        captures = (x for x in self.captures if isinstance(x, Buffer))
        return {x.memory for x in (*self.state, self.stop, *captures, self.arena, *self.spares.values())}


def has_buffer(node: GraphNode) -> bool:
    return is_native(node.dtype) and node.size > 0


def is_all_native(loop: GraphNode) -> bool:
    """If not, Python runs the loop."""
    body: Body = loop.params["body"]
    calls = (x for x in body.live if not x.native)
    return all(map(has_buffer, loop.args)) and all(x.is_loop and is_all_native(x) for x in calls)


def drop_unused_carries(graph: Graph, results: Sequence[GraphNode]) -> None:
    """A gradient needs only the count of a loop's first run. That run then just tests its indices."""
    if not any(x.is_loop for x in graph.checked):
        return
    live = Survey(graph, results).live
    used = {x.args[0] for x in live if x.name == "part" and x.params["at"]}
    for node in (x for x in live if x.is_loop and x not in used and not x.params["exits"]):
        old: Body = node.params["body"]
        (index, *inputs), count = old.graph.inputs, len(old.results)
        steps = Survey(old.graph, ()).live
        if count and set(steps).isdisjoint(inputs[:count]) and all(map(_is_an_index, steps)):
            captures = {x: given for x, given in zip(inputs, node.args[2:], strict=True) if x in steps}
            less = Graph()
            less.nodes, less.inputs, less.guards = steps, [index, *captures], dict(old.graph.guards)
            node.args = [*node.args[:2], *captures.values()]
            node.params = node.params | {"body": Body(less, [], old, []), "unset": set()}


def _is_an_index(node: GraphNode) -> bool:
    return node.native and node.dtype.kind in "ib" and (node.size <= _SMALL or not node.args)


class Tables:
    """A write that is the last use of an array takes over its memory, once all that read it have run.

    That holds for the arrays that come out of loops, and in a body for its carries.
    """

    def __init__(self, graph: Graph, live: Sequence[GraphNode], results: Sequence[GraphNode]) -> None:
        self._users: dict[GraphNode, list[GraphNode]] = collections.defaultdict(list)
        self.readers: dict[GraphNode, list[GraphNode]] = {}  # of each array that is taken over
        self.writers: set[GraphNode] = set()  # that take one over
        self._parts = {(x.args[0], x.params["at"]): x for x in live if x.name == "part"}
        self._results = results
        for node in live if self._parts or graph.carried else ():
            for x in node.args:
                self._users[x].append(node)
        for part in self._parts.values():
            self._take(self._chain(part))
        for at, (x, result) in enumerate(graph.carried.items()):
            if (chain := self._chain(x))[-1] is result and results.index(result) == at:
                self._take(chain)

    def _take(self, chain: list[Any]) -> None:
        for x in chain[:-1]:
            *self.readers[x], writer = self._users[x]
            self.writers.add(writer)

    def _chain(self, x: GraphNode | None) -> list[GraphNode | None]:
        """The versions of `x` that can share one buffer. The last is None if nothing reads it."""
        chain = [x]
        while x is not None and x.size > _SMALL and x not in self._results and self._users[x]:
            *readers, writer = self._users[x]
            if writer in readers or not all(_reads_little(reader, x) for reader in readers):
                break
            at = writer.args.index(x)
            if writer.is_loop and 2 <= at < 2 + len(writer.params["body"].results):
                x = self._parts.get((writer, at - 1))
            elif writer.native and writer.name in ("scatter", "update", "patch") and not at:
                x = writer
            else:
                break
            chain.append(x)
        return chain


def _reads_little(node: GraphNode, x: GraphNode) -> bool:
    is_small = node.name == "gather" or (node.name == "index" and is_small_part(node.size, x.size))
    return node.is_loop or (node.native and is_small)
