"""A scan whose carries only count, add up or take writes. Its trips do not depend on each other."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from duals._core.types import Value
from duals._loops import maps
from duals._loops.constants import zeros
from duals._loops.lanes import Lanes, as_slice, moved
from duals._loops.loop import Values
from duals._loops.pruning import checks, pruned
from duals._loops.routine import Routine, Step, Variable, variables
from duals._loops.staging import forbid
from duals._rules.arithmetic import add, subtract
from duals._rules.indexing import gather, index, scatter, update
from duals._rules.piecewise import remainder
from duals._rules.structure import along, converted, copy, expanded, reshaped, total

_FEW_PLACES = 32


def stride_of(routine: Routine, x: Variable, y: Value) -> int | None:
    """The constant that each trip adds to a carry, if it is a counter or stays as it is."""
    if y is x:
        return 0
    step = next((step for step in routine.steps if type(y) is Variable and y in step.results), None)
    if step is None or step.operation is not add or x.shape or x.dtype.kind != "i" or y.dtype != x.dtype:
        return None
    others = [operand for operand in step.operands if type(operand) is not Variable]
    before = stride_of(routine, x, *variables(step.operands)) if len(others) == 1 else None
    return None if before is None else before + int(others[0])


def _only_use(routine: Routine, x: Variable) -> tuple[Step | None, int] | None:
    """The step, or None for the outputs, and the place there."""
    if len(uses := routine.uses.get(x, [])) != 1:
        return None
    number, at = uses[0]
    return routine.steps[number] if number < len(routine.steps) else None, at


def _adds_to(step: Step, at: int) -> bool:
    x, is_a_term = step.operands[at], step.operation is add or (step.operation is subtract and not at)
    return (
        is_a_term
        and x.dtype.kind in "ifc"
        and (x.shape, x.dtype) == (step.results[0].shape, step.results[0].dtype)
    )


def _is_total(routine: Routine, x: Variable, place: int) -> bool:
    """Whether the input `x` is only added to, and so reaches the output in this `place`."""
    while use := _only_use(routine, x):
        step, at = use
        if step is None:
            return at == place
        if step.body and 2 <= at < 2 + len(step.body.outputs):
            if not _is_total(step.body, step.body.inputs[at - 1], at - 2):
                break
        elif not _adds_to(step, at):
            break
        x = step.results[at - 1 if step.body else 0]
    return False


class _Write(NamedTuple):
    """``x[indices] = part``, or with a `sign`, ``x[indices] += sign * part``."""

    step: Step
    part: Value
    sign: int
    read: list[Step]  # the gather and the sum of a ``+=``


def _as_write(routine: Routine, x: Variable) -> _Write | None:
    """The one write that is all that happens to `x`."""
    uses = routine.uses[x]
    if any(at or number == len(routine.steps) for number, at in uses):
        return None
    *reads, write = (routine.steps[number] for number, _ in uses)
    if write.operation is not scatter:
        return None
    if not reads:
        return _Write(write, write.operands[1], int(write.params.get("add", False)), [])
    read, places = reads[0], list(map(id, write.indices))
    is_same = (
        read.params.get("trailing") == write.params["trailing"] and list(map(id, read.indices)) == places
    )
    if len(reads) > 1 or read.operation is not gather or not is_same or write.params.get("add"):
        return None
    step, at = _only_use(routine, read.results[0]) or (None, 0)
    if (
        step is None
        or not _adds_to(step, at)
        or (_only_use(routine, step.results[0]) or [None])[0] is not write
    ):
        return None
    if (
        not write.params.get("distinct")
        and math.prod(np.broadcast_shapes(*(x.shape for x in write.indices))) > _FEW_PLACES
    ):
        return None
    return _Write(write, step.operands[1 - at], 1 if step.operation is add else -1, [read, step])


def _writes(routine: Routine, x: Variable, place: int) -> list[_Write] | None:
    """All that happens to a carry, if that is one plain write or any number that add."""
    found = []
    while routine.uses.get(x) != [(len(routine.steps), place)]:
        if x not in routine.uses or (write := _as_write(routine, x)) is None:
            return None
        found.append(write)
        x = write.step.results[0]
    return found if len(found) == 1 or all(write.sign for write in found) else None


def _written(x: Value, write: _Write, part: Value, *indices: Value) -> Value:
    """`x` after this write of every trip, in their order."""
    count, step = part.shape[0], write.step
    shape = np.broadcast_shapes(*(at.shape for at in step.indices))
    indices = tuple(
        expanded(reshaped(at, (count, *(1,) * (len(shape) + 1 - at.ndim), *at.shape[1:])), (count, *shape))
        for at in indices
    )
    lead = x.ndim - len(indices) - step.params["trailing"]
    if write.read and shape and not step.params.get("distinct"):  # ``+=`` adds to a place just once
        sizes = x.shape[lead:]
        flat = [
            reshaped(remainder(at, size), (count, math.prod(shape)))
            for at, size in zip(indices, sizes, strict=False)
        ]
        same: Value = np.tri(flat[0].shape[1], k=-1, dtype=bool)
        for at in flat:
            same = (index(at, key=(..., slice(None), None)) == index(at, key=(..., None, slice(None)))) & same
        forbid(same, reason="one trip adds to the same entry twice")
    each = (*x.shape[:lead], *shape, *x.shape[lead + len(indices) :])
    part = reshaped(part, (count, *(1,) * (len(each) + 1 - part.ndim), *part.shape[1:]))
    part = moved(expanded(converted(part, x.dtype), (count, *each)), 0, lead)
    part = -part if write.sign < 0 else part
    if span := as_slice(indices, x.shape[lead]):
        return update(copy(x), part, key=along(lead - x.ndim, span), add=bool(write.sign))
    return scatter(copy(x), part, *indices, trailing=step.params["trailing"], add=bool(write.sign))


def independent_scan(
    routine: Routine, number: Value, carries: Values, others: Values, count: int
) -> Values | None:
    """The last carries and the stacked outputs, or None if a trip needs the one before.

    The `routine` takes the `number` of its trip, the carries and the `others`. It gives the carries first.
    """
    starts, wanted, plans = [], [], list[int | str | list[_Write] | None]()
    for at, (x, given) in enumerate(zip(routine.inputs[1:], carries, strict=False)):
        y = routine.outputs[at]
        if (stride := stride_of(routine, x, y)) is not None:
            starts.append(Lanes(given + np.arange(count, dtype=x.dtype) * stride) if stride else given)
            plans.append(stride)
            continue
        if x not in routine.uses and count * x.size <= maps.MOST_ENTRIES:
            wanted.append(y)
            plans.append("last")
        elif _is_total(routine, x, at) and (x.size == 1 or count * x.size <= maps.MOST_ENTRIES):
            wanted.append(y)
            plans.append(None)
        elif writes := _writes(routine, x, at):
            wanted += [
                np.asarray(z)[()] if type(z) in (int, float, complex) else z
                for w in writes
                for z in (w.part, *w.step.indices)
            ]
            plans.append(writes)
        else:
            return None
        starts.append(zeros(x.shape, x.dtype))
    moved_out = {id(step) for plan in plans if type(plan) is list for w in plan for step in (w.step, *w.read)}
    less = Routine(routine.inputs, [step for step in routine.steps if id(step) not in moved_out], ())
    less = pruned(less, [*wanted, *routine.outputs[len(carries) :]], checks)
    results = iter(maps.mapped(less, [number, *starts, *others], count))
    last = []
    for carry, plan in zip(carries, plans, strict=True):
        if plan is None:
            carry = carry + converted(total(next(results), axes=(-1 - carry.ndim,)), carry.dtype)
        elif isinstance(plan, str):
            carry = index(next(results), key=along(-1 - carry.ndim, -1))
        elif isinstance(plan, int):
            carry = carry + count * plan if plan else carry
        else:
            for write in plan:
                carry = _written(carry, write, *itertools.islice(results, 1 + len(write.step.indices)))
        last.append(carry)
    return [*last, *results]
