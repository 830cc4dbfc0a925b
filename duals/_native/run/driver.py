"""The Python function that runs a program: it calls native regions and NumPy in turn."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from duals._core.script import Script
from duals._core.tags import TABLE
from duals._core.types import Shape, Value
from duals._native.codegen.body import GUARD_FAILED, ON_A_TIE
from duals._native.ir.graph import GraphNode, behind_views
from duals._native.ir.scalars import is_native
from duals._native.misses import Miss, NeedsCare, OnATie
from duals._native.plan.buffers import Buffer, empty
from duals._native.plan.fusion import NumpyCall, Plan
from duals._native.plan.loops import Repeat
from duals._native.plan.schedule import Schedule, Unit
from duals._native.run.runtime import BYTES, Item, Region, builtin
from duals._tricks.callers import raise_if_signalled


def _checked(value: Any, shape: Shape, dtype: np.dtype[Any]) -> Value:
    """The shape of a mask's selection, or the dtype of eigenvalues, depends on the data."""
    array = np.asarray(value)
    if array.shape != shape or array.dtype != dtype:
        raise Miss
    return array


def _contiguous(value: Value) -> Value:
    return np.asarray(value, order="C")


def _stop(flags: int) -> None:
    raise OnATie if flags & ON_A_TIE else Miss if flags & GUARD_FAILED else NeedsCare


def _missed(error: Exception) -> None:
    """On other data a call may raise, and then only the plain call knows what `f` does about it."""
    raise_if_signalled(error)
    raise Miss from None


def _in_python(
    trip: Callable[..., Any], exits: bool, stop: Value, state: list[Value], captures: Value
) -> None:
    """The loop of a body that calls NumPy."""
    index, *carries = state
    at, end = int(index), int(stop)
    while at < end and (not exits or carries[0]):
        carries = trip(np.array(at), *carries, *captures)
        at += 1
    for home, value in zip(state, (at, *carries), strict=True):
        if value is not home:
            home[...] = value


class Driver(Script):
    def __init__(
        self, plan: Plan, schedule: Schedule, regions: list[Region], frame: dict[Buffer, int]
    ) -> None:
        super().__init__()
        self.plan, self.schedule, self.regions, self.frame = plan, schedule, regions, frame
        self.names: dict[Any, str] = {}  # of the nodes and buffers that are local variables
        self.lines: list[tuple[str, set[str]]] = []  # each with the variables that it uses
        self.used: set[str] = set()

    def write(self, inputs: Sequence[GraphNode], results: Sequence[GraphNode]) -> Callable[..., list[Any]]:
        parameters = [self._define(node) for node in inputs]
        regions = iter(self.regions)
        for step in self.schedule.steps:
            if isinstance(step, NumpyCall):
                self._call(step.node)
            elif isinstance(step, Repeat):
                self._repeat(step)
            else:
                self._region(next(regions), step)
        buffers = iter(self.plan.results)
        returned = [
            self._array(next(buffers)) if is_native(node.dtype) and node.size else self._unshared(node)
            for node in results
        ]
        self._line(f"results = [{', '.join(returned)}]")
        body = self._freeing()
        if not all(region.stack_bytes for region in self.regions):
            # Arenas are kept for the next call, since fresh pages cost more than most kernels.
            spare, form = self.refer([]), self.refer(((self.schedule.arena_bytes,), np.dtype(np.uint8)))
            taken = ["try:", f"    arena = {spare}.pop()", "except IndexError:"]
            body = [*taken, f"    arena = {self.refer(empty)}(*{form})", *body, f"{spare}.append(arena)"]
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
            self.names.setdefault((self.plan.buffers[key].memory, "source"), name)
        return name

    def _use(self, key: Any) -> str:
        self.used.add(self.names[key])
        return self.names[key]

    def _array(self, buffer: Buffer) -> str:
        if (buffer := buffer.memory).kind == "constant":
            return self.refer(buffer.data)
        if buffer not in self.names:
            waiting, self.used = self.used, set()
            if (buffer, "source") in self.names:
                made = f"{self.refer(_contiguous)}({self._use((buffer, 'source'))})"
            else:
                made = f"{self.refer(np.empty)}({buffer.shape}, {self.refer(buffer.dtype)})"
            self._line(f"{self._define(buffer)} = {made}")
            self.used = waiting
        return self._use(buffer)

    def _value(self, node: GraphNode) -> str:
        if node.name == "constant":
            return self.refer(node.params["value"])
        if node in self.names:
            return self._use(node)
        if behind_views(node, self.plan.table_reads) is node:
            array = self._array(self.plan.buffers[node])
            return f"{array}.item()" if node.weak else array
        base = f"{self.refer(np.asarray)}({self._value(node.args[0])})"
        return self._applied(TABLE[node.name].evaluate, node, [base])

    def _applied(self, function: Callable[..., Any], node: GraphNode, args: list[str]) -> str:
        keywords = [f"**{self.refer(node.params)}"] if node.params else []
        return f"{self.refer(function)}({', '.join(args + keywords)})"

    def _unshared(self, node: GraphNode) -> str:
        return self._value(node) if node.dtype is None else f"{self.refer(np.array)}({self._value(node)})"

    def _call(self, node: GraphNode) -> None:
        function = TABLE["matmul"].evaluate if node in self.plan.plain_products else node.evaluate
        text = self._applied(function, node, [self._value(arg) for arg in node.args])
        if node.dtype is not None:
            text = f"{self.refer(_checked)}({text}, {node.shape}, {self.refer(node.dtype)})"
        failed = f"except Exception as error: {self.refer(_missed)}(error)"
        self._line(f"try: {self._define(node)} = {text}{'.item()' * node.weak}\n    {failed}")

    def _repeat(self, repeat: Repeat) -> None:
        state = ", ".join(map(self._array, repeat.state))
        forms = repeat.body.graph.inputs[len(repeat.state) :]
        arrays = (self._array(x) if isinstance(x, Buffer) else self._value(x) for x in repeat.captures)
        captures = ", ".join(f"{x}.reshape({form.shape})" for x, form in zip(arrays, forms, strict=True))
        run = self.refer(functools.partial(_in_python, repeat.trip.run, repeat.exits))
        self._line(f"{run}({self._array(repeat.stop)}, [{state}], [{captures}])")

    def _region(self, region: Region, units: list[Unit]) -> None:
        buffers = list({x for unit in units for x in self.schedule.touched[unit] if x.kind == "array"})
        items = {self._array(x): Item(BYTES, self.frame[x], np.ndarray, nbytes=x.nbytes) for x in buffers}
        if not region.stack_bytes:
            items = {"arena": Item(BYTES, 0, np.ndarray, nbytes=self.schedule.arena_bytes), **items}
        function = self.refer(builtin(region, list(items.values())))
        self._line(f"if flags := {function}({', '.join(items)}): {self.refer(_stop)}(flags)")
