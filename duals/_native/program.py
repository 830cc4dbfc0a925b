"""A traced graph as something to call: native regions, and the NumPy calls between them."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from duals._core.conventions import quiet
from duals._core.tags import TABLE
from duals._native import machine, runtime
from duals._native.body import Module
from duals._native.buffers import Buffer
from duals._native.emit import GUARD_FAILED, program_text
from duals._native.graph import Graph, Node
from duals._native.misses import Miss, NeedsCare, Untraceable
from duals._native.nest import Nest
from duals._native.plan import Call, Plan, TooMuchCode, behind_views
from duals._native.rewrites import is_native
from duals._native.runtime import Item, Region
from duals._native.schedule import Schedule, Unit
from duals._native.script import Script
from duals._typing import Value

# How far to unroll, and the most entries to accept for it beyond what the graph needs anyway.
_ATTEMPTS = ((150, 3_000), (16, 30_000), (1, 30_000))
_ENTRIES_FOR_A_SPARE = 20  # large arrays repay more code, up to the next attempt's allowance
_MOST_LOOPS = 1500
_STACK_BYTES = 1 << 16
_GIL_WORK = 1_000_000
_GUARD_FLAG = int.from_bytes(bytes(at == GUARD_FAILED for at in range(2)), sys.byteorder)


def _plan(graph: Graph, results: Sequence[Node], careful: bool) -> Plan:
    earned = min(max((node.size for node in graph.nodes), default=0) // _ENTRIES_FOR_A_SPARE, 30_000)
    for unroll, least in _ATTEMPTS:
        spare = max(least, earned)
        try:
            plan = quiet().run(Plan, graph, results, unroll, spare + 6 * len(graph.nodes), careful)
        except TooMuchCode:
            continue
        if sum(bool(kernel.loops) for kernel in plan.kernels.values()) <= _MOST_LOOPS:
            return plan
    raise Untraceable("it would make too much code for compiling to pay")


class Program:
    """``run(*inputs)`` gives a fresh array for each of `results`, or raises `Miss`."""

    def __init__(self, graph: Graph, results: Sequence[Node], careful: bool) -> None:
        plan, target = _plan(graph, results, careful), machine.current()
        schedule = Schedule(plan, target.lanes)
        touched = {buffer for buffers in schedule.touched.values() for buffer in buffers}
        arrays = [buffer for buffer in touched | set(plan.results) if buffer.kind == "array"]
        self._frame = {buffer: place for place, buffer in enumerate(arrays, 1)}
        regions = [step for step in schedule.steps if not isinstance(step, Call)]
        if any(isinstance(unit, Nest) and unit.chunks > 1 for unit in schedule.touched):
            runtime.link_threads()
        module = Module(target, schedule, self._frame, plan.watches)
        code = target.compile(program_text(module, regions, runtime.thread_limit()))
        keep = (code, [buffer.data for buffer in touched])
        # Calls between regions need the arena to outlast each.
        self.on_stack = len(regions) == 1 and schedule.arena_bytes <= _STACK_BYTES
        self._regions = [
            Region(
                code.address(f"region{number}"),
                len(arrays) + 2,  # the last place takes what no unit reads
                schedule.arena_bytes if self.on_stack else 0,
                sum(unit.work for unit in units) >= _GIL_WORK,
                keep,
            )
            for number, units in enumerate(regions)
        ]
        self._inputs = [plan.buffers.get(node) for node in graph.inputs]
        self._results = plan.results
        self.is_direct = self.on_stack and not plan.calls and len(plan.results) == len(results)
        self.calls = sorted({call.node.name for call in plan.calls} - {"_item", "_identical"})
        self.run = _Driver(self, plan, schedule).write(graph.inputs, results)

    def region(self, number: int, buffers: Sequence[Buffer], arena_bytes: int) -> Callable[..., int]:
        """Takes the arena, unless that is on the stack, and then `buffers`."""
        items = [Item(runtime.BYTES, self._frame[x], np.ndarray, nbytes=x.nbytes) for x in buffers]
        arena = [] if self.on_stack else [Item(runtime.BYTES, 0, np.ndarray, nbytes=arena_bytes)]
        return runtime.builtin(self._regions[number], arena + items)

    def direct(
        self, arguments: Sequence[Item], types: Sequence[Any], is_tuple: bool, otherwise: Callable[..., Any]
    ) -> Callable[..., Any]:
        """The whole call as one builtin. `types` has ndarray, float64 or float for each result."""
        inputs, spare = iter(self._inputs), len(self._frame) + 1
        placed = [
            item._replace(place=spare if item.kind == runtime.FIXED else self._frame.get(next(inputs), spare))  # type: ignore[arg-type]
            for item in arguments
        ]
        results = [
            Item(runtime.ARRAY, self._frame[buffer], np.empty, (buffer.shape, buffer.dtype))
            if kind is np.ndarray
            else Item(runtime.FLOAT, self._frame[buffer], None if kind is float else kind)
            for buffer, kind in zip(self._results, types, strict=True)
        ]
        return runtime.builtin(self._regions[0], placed, results, is_tuple, otherwise)


def _checked(value: Any, shape: Any, dtype: Any) -> Value:
    """The shape of a mask's selection, or the dtype of eigenvalues, depends on the data."""
    array = np.asarray(value)
    if array.shape != shape or array.dtype != dtype:
        raise Miss
    return array


def _contiguous(value: Value) -> Value:
    return np.asarray(value, order="C")


def _stop(flags: int) -> None:
    raise Miss if flags & _GUARD_FLAG else NeedsCare


def _new_arena(size: int) -> Value:
    room = np.empty(size + 64, np.uint8)
    start = -room.ctypes.data % 64
    return room[start : start + size]


class _Driver(Script):
    """Writes the Python function that runs a program's steps."""

    def __init__(self, program: Program, plan: Plan, schedule: Schedule) -> None:
        super().__init__()
        self.program, self.plan, self.schedule = program, plan, schedule
        self.names: dict[Any, str] = {}  # of the nodes and buffers that are local variables
        self.lines: list[tuple[str, set[str]]] = []  # each with the variables that it uses
        self.used: set[str] = set()

    def write(self, inputs: Sequence[Node], results: Sequence[Node]) -> Callable[..., list[Any]]:
        parameters = [self._define(node) for node in inputs]
        regions = 0
        for step in self.schedule.steps:
            if isinstance(step, Call):
                self._call(step.node)
            else:
                self._region(regions, step)
                regions += 1
        buffers = iter(self.plan.results)
        returned = [
            self._array(next(buffers)) if is_native(node.dtype) and node.size else self._unshared(node)
            for node in results
        ]
        self._line(f"results = [{', '.join(returned)}]")
        body = self._freeing()
        if regions and not self.program.on_stack:
            # Arenas are kept for the next call, since fresh pages cost more than most kernels.
            spare, size = self.refer([]), self.schedule.arena_bytes
            taken = ["try:", f"    arena = {spare}.pop()", "except IndexError:"]
            body = [*taken, f"    arena = {self.refer(_new_arena)}({size})", *body, f"{spare}.append(arena)"]
        return self.function(parameters, [*body, "return results"])

    def _freeing(self) -> list[str]:
        """The lines, with each variable deleted after its last use."""
        seen: set[str] = set()
        backwards = []
        for line, used in reversed(self.lines):
            backwards += [f"del {', '.join(sorted(used - seen))}", line] if used - seen else [line]
            seen |= used
        return backwards[::-1]

    def _line(self, text: str) -> None:
        self.lines.append((text, self.used))
        self.used = set()

    def _define(self, key: Any) -> str:
        name = self.names[key] = f"v{len(self.names)}"
        if key in self.plan.buffers:
            self.names.setdefault((self.plan.buffers[key], "source"), name)
        return name

    def _use(self, key: Any) -> str:
        self.used.add(self.names[key])
        return self.names[key]

    def _array(self, buffer: Buffer) -> str:
        if buffer not in self.names:
            waiting, self.used = self.used, set()
            if (buffer, "source") in self.names:
                made = f"{self.refer(_contiguous)}({self._use((buffer, 'source'))})"
            else:
                made = f"{self.refer(np.empty)}({buffer.shape}, {self.refer(buffer.dtype)})"
            self._line(f"{self._define(buffer)} = {made}")
            self.used = waiting
        return self._use(buffer)

    def _value(self, node: Node) -> str:
        if node.name == "constant":
            return self.refer(node.params["value"])
        if node in self.names:
            return self._use(node)
        if behind_views(node) is node:
            array = self._array(self.plan.buffers[node])
            return f"{array}.item()" if node.weak else array
        return self._applied(
            TABLE[node.name].evaluate, node, [f"{self.refer(np.asarray)}({self._value(node.args[0])})"]
        )

    def _applied(self, function: Any, node: Node, args: list[str]) -> str:
        keywords = [f"**{self.refer(node.params)}"] if node.params else []
        return f"{self.refer(function)}({', '.join(args + keywords)})"

    def _unshared(self, node: Node) -> str:
        return self._value(node) if node.dtype is None else f"{self.refer(np.array)}({self._value(node)})"

    def _call(self, node: Node) -> None:
        function = TABLE["matmul"].evaluate if node in self.plan.plain_products else node.evaluate
        text = self._applied(function, node, [self._value(arg) for arg in node.args])
        if node.dtype is not None:
            text = f"{self.refer(_checked)}({text}, {node.shape}, {self.refer(node.dtype)})"
        self._line(f"{self._define(node)} = {text}{'.item()' * node.weak}")

    def _region(self, number: int, units: list[Unit]) -> None:
        buffers = list({x for unit in units for x in self.schedule.touched[unit] if x.kind == "array"})
        function = self.refer(self.program.region(number, buffers, self.schedule.arena_bytes))
        args = ["arena"] * (not self.program.on_stack) + [self._array(buffer) for buffer in buffers]
        self._line(f"if flags := {function}({', '.join(args)}): {self.refer(_stop)}(flags)")
