"""The Python function that runs a program: it calls native regions and NumPy in turn."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from duals._core.tags import TABLE
from duals._core.types import Value
from duals._native.codegen.emit import GUARD_FAILED, ON_A_TIE
from duals._native.ir.graph import GraphNode
from duals._native.ir.scalars import is_native
from duals._native.misses import Miss, NeedsCare, OnATie
from duals._native.plan.buffers import Buffer
from duals._native.plan.fusion import NumpyCall, Plan, behind_views
from duals._native.plan.schedule import Schedule, Unit
from duals._native.run.script import Script

RegionMaker = Callable[[int, Sequence[Buffer], int], Callable[..., int]]


def _checked(value: Any, shape: Any, dtype: Any) -> Value:
    """The shape of a mask's selection, or the dtype of eigenvalues, depends on the data."""
    array = np.asarray(value)
    if array.shape != shape or array.dtype != dtype:
        raise Miss
    return array


def _contiguous(value: Value) -> Value:
    return np.asarray(value, order="C")


def _stop(flags: int) -> None:
    raise OnATie if flags & ON_A_TIE else Miss if flags & GUARD_FAILED else NeedsCare


def _new_arena(size: int) -> Value:
    room = np.empty(size + 64, np.uint8)
    start = -room.ctypes.data % 64
    return room[start : start + size]


class Driver(Script):
    def __init__(self, plan: Plan, schedule: Schedule, region: RegionMaker, on_stack: bool) -> None:
        super().__init__()
        self.plan, self.schedule, self.region, self.on_stack = plan, schedule, region, on_stack
        self.names: dict[Any, str] = {}  # of the nodes and buffers that are local variables
        self.lines: list[tuple[str, set[str]]] = []  # each with the variables that it uses
        self.used: set[str] = set()

    def write(self, inputs: Sequence[GraphNode], results: Sequence[GraphNode]) -> Callable[..., list[Any]]:
        parameters = [self._define(node) for node in inputs]
        regions = 0
        for step in self.schedule.steps:
            if isinstance(step, NumpyCall):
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
        if regions and not self.on_stack:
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

    def _value(self, node: GraphNode) -> str:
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

    def _applied(self, function: Any, node: GraphNode, args: list[str]) -> str:
        keywords = [f"**{self.refer(node.params)}"] if node.params else []
        return f"{self.refer(function)}({', '.join(args + keywords)})"

    def _unshared(self, node: GraphNode) -> str:
        return self._value(node) if node.dtype is None else f"{self.refer(np.array)}({self._value(node)})"

    def _call(self, node: GraphNode) -> None:
        function = TABLE["matmul"].evaluate if node in self.plan.plain_products else node.evaluate
        text = self._applied(function, node, [self._value(arg) for arg in node.args])
        if node.dtype is not None:
            text = f"{self.refer(_checked)}({text}, {node.shape}, {self.refer(node.dtype)})"
        # On other data a call may raise, and then only the plain call knows what `f` does about it.
        failed = f"except Exception: raise {self.refer(Miss)} from None"
        self._line(f"try: {self._define(node)} = {text}{'.item()' * node.weak}\n    {failed}")

    def _region(self, number: int, units: list[Unit]) -> None:
        buffers = list({x for unit in units for x in self.schedule.touched[unit] if x.kind == "array"})
        function = self.refer(self.region(number, buffers, self.schedule.arena_bytes))
        args = ["arena"] * (not self.on_stack) + [self._array(buffer) for buffer in buffers]
        self._line(f"if flags := {function}({', '.join(args)}): {self.refer(_stop)}(flags)")
