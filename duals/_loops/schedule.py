"""Running a routine: which of its writes may overwrite their array, and the Python function that results.

A *table* is a carry of which each trip reads and writes only a few entries. The loop owns its memory, so a
trip costs those entries and not the whole.
"""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from duals._core.forms import is_sampled
from duals._core.script import Script
from duals._core.types import Params, Value
from duals._loops.routine import Apply, Routine, Step, Variable, applied, looked_up, replay, variables
from duals._rules.indexing import gather, index
from duals._rules.structure import copy, reshape

_PART = 4  # a view of more than this part of an array is not worth a copy


class Unforeseen(Exception):
    """A trip has met something that the recording of its body does not cover."""


def is_small_part(part: int, whole: int) -> bool:
    """By their sizes. Native code keeps a table in place only if it judges its reads as we do here."""
    return _PART * part <= whole


def is_read(step: Step) -> bool:
    """Whether `step` takes a few entries of its first operand, and leaves nothing that refers to it."""
    if step.operation is index:
        return is_small_part(step.results[0].size, step.operands[0].size)
    return step.operation is gather


def _only_reads(routine: Routine, uses: Sequence[tuple[int, int]]) -> bool:
    for number, at in uses:
        step = routine.steps[number] if number < len(routine.steps) else None
        if step and step.body and at >= 2 + len(step.body.outputs):
            if not _only_reads(step.body, step.body.uses.get(step.body.inputs[at - 1], ())):
                return False
        elif not step or at or not is_read(step):
            return False
    return True


def overwrites(step: Step) -> dict[int, Variable]:
    """The places of the operands that `step` writes to, and the result that each becomes."""
    if step.body:
        return {2 + at: step.results[1 + at] for at in tables(step.body)}
    return {0: step.results[0]} if step.operation.writes else {}


def _last_use(routine: Routine, x: Variable) -> tuple[int, int] | None:
    """Unless an earlier one may still refer to the memory of `x`."""
    *others, last = routine.uses.get(x) or [None]  # type: ignore[list-item]
    is_last = last is not None and all(number < last[0] for number, _ in others)
    return last if is_last and _only_reads(routine, others) else None


def tables(body: Routine) -> frozenset[int]:
    """The numbers of those carries."""

    def is_table(at: int, x: Variable | None) -> bool:
        while x is not None and (last := _last_use(body, x)):
            if last[0] == len(body.steps):
                return last[1] == at and x is not body.carries[at]
            x = overwrites(body.steps[last[0]]).get(last[1])
        return False

    if "tables" not in body.derived:
        body.derived["tables"] = frozenset(at for at, x in enumerate(body.carries) if is_table(at, x))
    return body.derived["tables"]  # type: ignore[no-any-return]


def _scheduled(routine: Routine, is_a_body: bool) -> Iterator[Step]:
    """The steps, with a copy wherever a write would harm anything but a body's tables."""
    owned = {routine.carries[at] for at in tables(routine)} if is_a_body else set()
    for number, step in enumerate(routine.steps):
        if step.body and not is_a_body:  # a mode's rule for it may keep its operands, or give them back
            owned.difference_update(variables(step.operands))
            yield step
            continue
        operands = list(step.operands)
        for at, result in overwrites(step).items():
            x = operands[at]
            if type(x) is Variable and x in owned and _last_use(routine, x) == (number, at):
                if step.body:
                    step = step._replace(
                        params=step.params | {"owned": (*step.params.get("owned", ()), at - 2)}
                    )
            elif not step.body:  # a loop makes its own copies
                operands[at] = Variable(x.shape, x.dtype)
                yield Step(copy, (x,), {}, (operands[at],))
            owned.add(result)
        yield step._replace(operands=tuple(operands))
        if step.operation is index and any(x in owned for x in variables(operands)) and is_read(step):
            yield from [Step(copy, step.results, {}, step.results)] * bool(step.results[0].ndim)


def disowned(params: Params) -> Params:
    """Those of a loop, less the leave to overwrite its operands that `_scheduled` has given it."""
    return {name: x for name, x in params.items() if name != "owned"}


def _with_deaths(routine: Routine, is_a_body: bool) -> list[tuple[Step, set[Variable]]]:
    """Each step, and the variables that are of no use after it."""
    if (key := ("steps", is_a_body)) not in routine.derived:
        needed, backwards = set(variables(routine.outputs)), []
        for step in reversed(list(_scheduled(routine, is_a_body))):
            touched = {*variables(step.operands), *step.results}
            backwards.append((step, touched - needed))
            needed |= touched
        routine.derived[key] = backwards[::-1]
    return routine.derived[key]  # type: ignore[no-any-return]


def call(
    routine: Routine, inputs: Sequence[Value], apply: Apply = applied, is_a_body: bool = False
) -> list[Value]:
    """The outputs. If it `is_a_body`, it overwrites its tables, and `apply` must unroll loops."""
    values = dict(zip(routine.inputs, inputs, strict=True))
    for step, dead in _with_deaths(routine, is_a_body):
        replay([step], values, apply)
        for x in dead:
            del values[x]
    return looked_up(routine.outputs, values)


def _as_foreseen(step: Step, *operands: Value) -> Value:
    """The shape of a mask's selection, or of what a user's function gives, may depend on the data."""
    y = step.operation.evaluate(*operands, **step.params)
    parts = [np.asarray(part)[()] for part in (y if step.is_tuple else [y])]
    if [(x.shape, x.dtype) for x in parts] != [(x.shape, x.dtype) for x in step.results]:
        raise Unforeseen(f"the shape of the result of {step.params.get('name', step.operation.name)} varies")
    return parts if step.is_tuple else parts[0]


def plain_function(body: Routine, is_a_body: bool = True) -> Callable[..., list[Value]]:
    """`call` on plain values, as straight code, which is several times quicker on scalars."""
    if (key := ("function", is_a_body)) in body.derived:
        return body.derived[key]  # type: ignore[no-any-return]
    script, names, lines = Script(), dict[Variable, str](), []

    def listed(operands: Any) -> str:
        return ", ".join(
            names.setdefault(x, f"v{len(names)}") if type(x) is Variable else script.refer(x)
            for x in operands
        )

    for step, dead in _with_deaths(body, is_a_body):
        function = getattr(step.operation, "on_floats", step.operation.evaluate)
        if step.operation is reshape:  # about half of all steps
            function = operator.methodcaller("reshape", step.results[0].shape)
        elif is_sampled(step.operation):
            function = functools.partial(_as_foreseen, step)
        elif step.params:
            function = functools.partial(function, **step.params)
        target = f"[{listed(step.results)}] = " if step.is_tuple else f"{listed(step.results)} = "
        lines.append(f"{target * bool(step.results)}{script.refer(function)}({listed(step.operands)})")
        lines += [f"del {listed([x])}" for x in dead if x.shape]
    lines.append(f"return [{listed(body.outputs)}]")
    return body.derived.setdefault(key, script.function([listed([x]) for x in body.inputs], lines))  # type: ignore[no-any-return]
