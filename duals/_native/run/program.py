"""A traced graph as something to call: native regions, and the NumPy calls between them."""

import collections
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from duals._core.conventions import quiet
from duals._native.codegen import machine
from duals._native.codegen.body import Module
from duals._native.codegen.emit import program_text
from duals._native.ir.graph import Graph, GraphNode
from duals._native.misses import Untraceable
from duals._native.plan.buffers import nest_of
from duals._native.plan.fusion import Plan, TooMuchCode
from duals._native.plan.loops import TRIP_WORK, Repeat, Trip, drop_unused_carries
from duals._native.plan.nest import work_of
from duals._native.plan.picking import pick_early
from duals._native.plan.schedule import Block, Schedule, Unit
from duals._native.plan.winners import sum_by_index
from duals._native.run import runtime
from duals._native.run.driver import Driver
from duals._native.run.runtime import Item, Region
from duals._native.state.facts import Fact

# How far to unroll, and the most entries to accept for it beyond what the graph needs anyway.
_ATTEMPTS = ((150, 3_000), (16, 30_000), (1, 30_000))
_FOR_A_DRIVER = ((6, 30_000), (1, 30_000))
_ENTRIES_FOR_A_SPARE = 20  # large arrays repay more code, up to the next attempt's allowance
_SMALL = 2048  # entries in an array that gets none of that code, since it takes little of the time
_FRUGALITY = 3  # in the body of a loop, which a derivative repeats several times
_MOST_LOOPS = 1500
_MOST_INLINED = 1200  # expressions in a body that LLVM gets as one piece
_STACK_BYTES = 1 << 16
_GIL_WORK = 1_000_000
_USERS_TERMS = {
    **dict.fromkeys(("index", "gather"), "indexing"),
    **dict.fromkeys(("update", "scatter", "last_writes"), "assignment by index"),
    **dict.fromkeys(("cast", "as_int64", "narrowed"), "astype"),
    "linear_solve": "solve",
    "loop": "a loop with an empty carry, or one in a rare dtype",
    **dict.fromkeys(("cofactors", "linear_cofactors"), "det"),
    **dict.fromkeys(("eigenvalues", "eigenvectors"), "eig or eigh"),
    **dict.fromkeys(("singular_values", "singular_vectors"), "svd"),
    "inverse_or_nan": "inv",
    **{"chain": "multiply", "chain_matmul": "matmul", "chain_convolve": "convolve", "fixed_power": "power"},
    **{"select": "where", "detach": "copy", "blank": "empty", "join": "complex", "logistic": "expit"},
    **{"sparse_product": "sparse matmul", "windows": "sliding_window_view", "times_log": "power"},
    **dict.fromkeys(("_item", "_identical"), ""),
}


def _in_users_terms(node: GraphNode) -> str:
    return node.params["name"] if node.name == "opaque" else _USERS_TERMS.get(node.name, node.name)


def _allowances(graph: Graph) -> Iterator[tuple[int, int, int]]:
    """How far to unroll, in arrays from what size, and for how many entries."""
    sizes = (x.size for x in graph.nodes if not graph.carried or x.name not in ("input", "scatter", "part"))
    earned = min(max(sizes, default=0) // _ENTRIES_FOR_A_SPARE, 30_000)
    needed, shapes = (
        6 * len(graph.nodes),
        collections.Counter(x.shape for x in graph.nodes if x.size < _SMALL),
    )
    for unroll, least in _FOR_A_DRIVER if graph.is_a_drivers else _ATTEMPTS:
        spare = least // (_FRUGALITY if graph.carried and unroll == _ATTEMPTS[0][0] else 1)
        in_small = sum(count * len(nest_of(shape, unroll)[2]) for shape, count in shapes.items())
        yield unroll, _SMALL * (earned > spare and in_small > needed + spare), needed + max(spare, earned)


def _plan(graph: Graph, results: Sequence[GraphNode], careful: bool) -> Plan:
    drop_unused_carries(graph, results)
    sum_by_index(graph)
    pick_early(graph, results)
    for unroll, small, budget in _allowances(graph):
        try:
            plan = quiet().run(Plan, graph, results, unroll, small, budget, careful)
        except TooMuchCode:
            continue
        if sum(bool(kernel.loops) for kernel in plan.kernels.values()) <= _MOST_LOOPS:
            return plan
    raise Untraceable("it would make too much code for compiling to pay")


def _of_body(repeat: Repeat, careful: bool) -> "Program":
    body, key = repeat.body, (careful or repeat.body.graph.is_a_drivers, repeat.is_native)
    if key not in body.programs:
        body.programs[key] = Program(body.graph, body.results, *key)
    return body.programs[key]  # type: ignore[no-any-return]


def _work(unit: Unit) -> int:
    return sum(map(work_of, unit.exprs)) if isinstance(unit, Block) else unit.work


class Program:
    """``run(*inputs)`` gives a fresh array for each of `results`, or raises `Miss`.

    The body of a loop that is native throughout has no `run`: its code `makes_trips`.
    """

    trip: Trip

    def __init__(
        self, graph: Graph, results: Sequence[GraphNode], careful: bool, makes_trips: bool = False
    ) -> None:
        plan, target = _plan(graph, results, careful), machine.current()
        inner = [_of_body(repeat, careful) for repeat in plan.repeats]
        for repeat, program in zip(plan.repeats, inner, strict=True):
            repeat.prepare(program.trip)
        schedule = Schedule(plan, target.lanes, threads := runtime.thread_limit())
        touched = {buffer for buffers in schedule.touched.values() for buffer in buffers}
        arrays = [buffer for buffer in touched | set(plan.results) if buffer.kind == "array"]
        self._frame = {buffer: place for place, buffer in enumerate(arrays, 1)}
        self._inputs = [plan.buffers[x].memory if x in plan.buffers else None for x in graph.inputs]
        self._results = plan.results
        self.calls = {name for call in plan.calls if (name := _in_users_terms(call.node))}
        self.calls.update(*(program.calls for program in inner))
        regions = [step for step in schedule.steps if isinstance(step, list)]
        if any(unit.chunks > 1 for unit in schedule.touched):
            runtime.link_threads()
        module, trip = Module(target, schedule, self._frame, plan), self._as_a_trip(graph, schedule)
        if makes_trips:
            runtime.link_signals()
            text = program_text(module, regions or [[]], threads, trip)
            is_short = sum(len(getattr(unit, "exprs", ())) for unit in schedule.touched) <= _MOST_INLINED
            code = target.compile(
                text, is_short and all(isinstance(x, Block | Repeat) for x in schedule.touched)
            )
        else:
            code = target.compile(program_text(module, regions, threads))
        self._keep = keep = (code, [buffer.data for buffer in touched], inner)
        if makes_trips:
            self.trip = trip._replace(address=code.address("trips"))
            return
        # Calls between regions need the arena to outlast each.
        on_stack = len(regions) == 1 and schedule.arena_bytes <= _STACK_BYTES
        self._regions = [
            Region(
                code.address(f"region{number}"),
                len(arrays) + 2,  # the last place takes what no unit reads
                schedule.arena_bytes if on_stack else 0,
                sum(unit.work for unit in units) >= _GIL_WORK,
                keep,
            )
            for number, units in enumerate(regions)
        ]
        self.is_direct = (
            on_stack and len(regions) == len(schedule.steps) and len(plan.results) == len(results)
        )
        self.run = Driver(plan, schedule, self._regions, self._frame).write(graph.inputs, results)
        self.trip = trip._replace(run=self.run)

    def _as_a_trip(self, graph: Graph, schedule: Schedule) -> Trip:
        """An input that it does not read gets a place of its own, which the loop may use."""
        spare = itertools.count(len(self._frame) + 1)
        inputs = [self._frame.get(buffer) or next(spare) for buffer in self._inputs]  # type: ignore[arg-type]
        sizes = [x.size * x.dtype.itemsize for x in graph.inputs]
        results = [self._frame[buffer] for buffer in self._results]
        own = sum(_work(unit) for unit in schedule.touched if not isinstance(unit, Repeat)) + TRIP_WORK
        work = own + sum(unit.work for unit in schedule.touched if isinstance(unit, Repeat))
        return Trip(inputs, sizes, results, next(spare), schedule.arena_bytes, work, own)

    def direct(
        self,
        arguments: Sequence[Item],
        types: Sequence[Any],
        is_tuple: bool,
        otherwise: Callable[..., Any],
        facts: Sequence[Fact],
    ) -> Callable[..., Any]:
        """The whole call as one builtin. `types` has ndarray, float64 or float for each result."""
        inputs, spare = iter(self._inputs), len(self._frame) + 1
        fixed = (runtime.FIXED, runtime.SAME)
        placed = [
            item._replace(place=spare if item.kind in fixed else self._frame.get(next(inputs), spare))  # type: ignore[arg-type]
            for item in arguments
        ]
        results = [
            Item(runtime.ARRAY, self._frame[buffer], np.empty, (buffer.shape, buffer.dtype))
            if kind is np.ndarray
            else Item(runtime.FLOAT, self._frame[buffer], None if kind is float else kind)
            for buffer, kind in zip(self._results, types, strict=True)
        ]
        return runtime.builtin(self._regions[0], placed, results, is_tuple, otherwise, facts)
