"""A list of steps with typed inputs and outputs: the body of a loop.

Its steps are pure. A write gives a new array, and `schedule.py` decides where that needs a copy.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from duals._core.forms import emptied, hollow, is_sampled
from duals._core.operations import Effect, Operation
from duals._core.tags import Tracer
from duals._core.types import DType, Params, Shape, Value
from duals._rules.indexing import gather, scatter
from duals._rules.structure import copy

_USUAL_TRIPS = 100  # of a loop with no bound


class Variable:
    __slots__ = ("dtype", "ndim", "shape", "size")

    def __init__(self, shape: Shape, dtype: DType) -> None:
        self.shape, self.dtype, self.ndim, self.size = shape, dtype, len(shape), math.prod(shape)


def form_of(x: Variable) -> Value:
    """A hollow array, or a scalar."""
    return hollow(x.shape, x.dtype) if x.shape else emptied(x.dtype.type(0))


class Step(NamedTuple):
    """Each operand is a `Variable` or a plain constant.

    The operands of a loop are its start, its stop, its carries and its captures. Its results are the index at
    which it has ended, and the carries. Its body takes the index, the carries and the captures.
    """

    operation: Operation
    operands: tuple[Value, ...]
    params: Params
    results: tuple[Variable, ...]
    is_tuple: bool = False

    @property
    def body(self) -> Routine | None:
        return self.params["body"] if self.operation.kind == "control" else None

    @property
    def is_effect(self) -> bool:
        return isinstance(self.operation, Effect)

    @property
    def indices(self) -> tuple[Value, ...]:
        return self.operands[1 + self.operation.writes :] if self.operation in (gather, scatter) else ()

    @property
    def is_check(self) -> bool:
        """Whether it may raise or leave a note, so that it counts even if its result is not used."""
        operation = self.operation
        may_fail = operation.is_solver or operation.coupling in ("factor", "matrices")
        return self.is_effect or may_fail or is_sampled(operation) or any(variables(self.indices))


def variables(operands: Iterable[Value]) -> Iterator[Variable]:
    return (x for x in operands if type(x) is Variable)


class Routine:
    """As the body of a loop, it takes the index, the carries and the captures, and gives the carries."""

    def __init__(self, inputs: Sequence[Variable], steps: Sequence[Step], outputs: Sequence[Value]) -> None:
        self.inputs, self.steps, self.outputs = list(inputs), list(steps), list(outputs)
        self.derived: dict[Any, Any] = {}  # what has been worked out from it

    @property
    def carries(self) -> list[Variable]:
        return self.inputs[1 : 1 + len(self.outputs)]

    def all_steps(self) -> Iterator[Step]:
        """With those of inner loops."""
        for step in self.steps:
            yield step
            if step.body:
                yield from step.body.all_steps()

    @functools.cached_property
    def uses(self) -> dict[Variable, list[tuple[int, int]]]:
        """For each variable that has any, the numbers of the steps and its places among their operands.

        The outputs count as a last step.
        """
        found: dict[Variable, list[tuple[int, int]]] = {}
        for number, operands in enumerate([*(step.operands for step in self.steps), self.outputs]):
            for at, x in enumerate(operands):
                if type(x) is Variable:
                    found.setdefault(x, []).append((number, at))
        return found

    @functools.cached_property
    def is_ours(self) -> bool:
        """Whether no step runs the user's code."""
        return not any(is_sampled(step.operation) for step in self.all_steps())

    @functools.cached_property
    def largest(self) -> int:
        """The entries in its largest result."""
        return max((x.size for step in self.all_steps() for x in step.results), default=1)

    @functools.cached_property
    def work(self) -> int:
        """Roughly, the steps in one run."""
        inner = (step.body.work * (step.params["most"] or _USUAL_TRIPS) for step in self.steps if step.body)
        return 1 + len(self.steps) + sum(inner)

    def reached(self, marks: Sequence[bool], slopes: bool) -> set[Variable]:
        """The variables that depend on the marked inputs: at all, or else by their `slopes`."""
        found = {x for x, is_marked in zip(self.inputs, marks, strict=True) if is_marked}
        for step in self.steps:
            given = [type(x) is Variable and x in found for x in step.operands]
            if not any(given) or (slopes and step.operation.kind == "constant"):
                continue
            results: Iterable[Variable] = step.results
            if step.body and (slopes or not is_uneven(step, given)):
                inner = step.body.settled([False, *given[2:]], slopes)
                results = (x for x, is_marked in zip(step.results, inner, strict=False) if is_marked)
            found.update(x for x in results if not slopes or x.dtype.kind in "fc")
        return found

    def settled(self, marks: Sequence[bool], slopes: bool) -> list[bool]:
        """The `marks` of a body's inputs, with those carries that any number of trips reaches from them."""
        if (key := ("settled", tuple(marks), slopes)) not in self.derived:
            found, wider = self.reached(marks, slopes), list(marks)
            for at, x in enumerate(self.outputs, 1):
                wider[at] |= type(x) is Variable and x in found
            self.derived[key] = wider if wider == list(marks) else self.settled(wider, slopes)
        return list(self.derived[key])


def is_uneven(step: Step, marks: Sequence[bool]) -> bool:
    """Whether the number of trips of a loop depends on its marked operands."""
    body: Routine = step.params["body"]
    return marks[0] or marks[1] or (step.params["exits"] and body.settled([False, *marks[2:]], False)[1])


Apply = Callable[[Step, list[Value]], Sequence[Value]]


def applied(step: Step, operands: list[Value]) -> Sequence[Value]:
    """The results of `step` for other operands."""
    y = step.operation(*operands, **step.params)
    return y if step.is_tuple else [y] * len(step.results)  # type: ignore[return-value]


def purely(step: Step, operands: list[Value]) -> Sequence[Value]:
    """For operands that are staged, which no write harms, or plain."""
    if step.operation.writes and not isinstance(operands[0], Tracer):
        operands[0] = copy(operands[0])
    return applied(step, operands)


def replay(steps: Iterable[Step], values: dict[Variable, Value], apply: Apply = purely) -> None:
    """Add the results of `steps` to `values`."""
    for step in steps:
        values.update(zip(step.results, apply(step, looked_up(step.operands, values)), strict=True))


def looked_up(operands: Iterable[Value], values: dict[Variable, Value]) -> list[Value]:
    return [values[x] if type(x) is Variable else x for x in operands]
