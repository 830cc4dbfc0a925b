"""Loops whose trips do not depend on each other, which become operations on whole arrays.

No mode needs a rule for them, so they get vectors and threads, and patterns of sparsity see through them.
"""

import numpy as np

from duals._core.types import Value
from duals._loops.constants import zeros
from duals._loops.lanes import Batch, Lanes, is_lanes, one_by_one
from duals._loops.loop import Values
from duals._loops.routine import Routine, Variable, is_uneven
from duals._loops.schedule import call
from duals._rules.indexing import index
from duals._rules.structure import along, concatenate, reshaped, total

MOST_ENTRIES = 1 << 24  # in one array of a block of lanes, unless the inputs and outputs have more
_FEW_LANES = 8
_SMALL_STATE = (
    1024  # entries in a lane's carries, beyond which choosing them anew on each trip costs too much
)


def _has_large_uneven_loop(routine: Routine, marks: list[bool]) -> bool:
    """Such as one that takes back a `while_loop`, whose stacks every lane would need."""
    found = routine.reached(marks, slopes=False)
    for step in (x for x in routine.steps if x.body):
        body, given = step.params["body"], [type(x) is Variable and x in found for x in step.operands]
        inner = body.settled([False, *given[2:]], slopes=False)
        if is_uneven(step, given):
            inner = [True] * len(step.results) + inner[len(step.results) :]
            if step.params["most"] != 1 and sum(x.size for x in step.results) > _SMALL_STATE:
                return True
        if _has_large_uneven_loop(body, inner):
            return True
    return False


def mapped(routine: Routine, values: Values, count: int) -> Values:
    """The outputs of `routine` for each of `count` lanes, stacked."""
    marks = list(map(is_lanes, values))
    own = routine.reached(marks, slopes=False)
    inner = (x.body.largest for x in routine.steps if x.body)
    largest = max(1, *(x.size for x in own), *inner)
    given = sum(x.size for x in (*routine.inputs, *routine.outputs) if type(x) is Variable and x in own)
    size = max(MOST_ENTRIES, given * count) // largest
    if size < min(count, _FEW_LANES) or _has_large_uneven_loop(routine, marks):
        return one_by_one(lambda *inputs: call(routine, inputs), count, values, routine.outputs)

    def block(size: int, *inputs: Value) -> Values:
        batch, inputs = (
            Batch(size),
            tuple(Lanes(x) if has else x for x, has in zip(inputs, marks, strict=True)),
        )
        return list(map(batch.spread, batch.run(routine, inputs)))

    def part(span: slice) -> list[Value]:
        return [index(x.value, key=along(-x.value.ndim, span)) if is_lanes(x) else x for x in values]

    if count <= size:
        return block(count, *(x.value if is_lanes(x) else x for x in values))
    blocks, whole = count // size, count - count % size
    pairs = zip(part(slice(whole)), marks, strict=True)
    split = [Lanes(reshaped(x, (blocks, size, *x.shape[1:]))) if has else x for x, has in pairs]
    forms = [Variable((size, *y.shape), y.dtype) for y in routine.outputs]
    results = one_by_one(lambda *inputs: block(size, *inputs), blocks, split, forms)
    results = [reshaped(y, (whole, *y.shape[2:])) for y in results]
    if whole == count:
        return results
    rest = block(count - whole, *part(slice(whole, None)))
    return [concatenate(y, more, axis=-y.ndim) for y, more in zip(results, rest, strict=True)]


def _is_total(routine: Routine, x: Variable, place: int) -> bool:
    """Whether the input `x` is only added to, and so reaches the output in this `place`."""
    while len(uses := routine.uses.get(x, [])) == 1:
        ((number, at),) = uses
        if number == len(routine.steps):
            return at == place
        step = routine.steps[number]
        if (
            step.body
            and 2 <= at < 2 + len(step.body.outputs)
            and _is_total(step.body, step.body.inputs[at - 1], at - 2)
        ):
            following = step.results[at - 1]
        elif step.operation.name == "add" or (step.operation.name == "subtract" and not at):
            following = step.results[0]
        else:
            break
        if (following.shape, following.dtype) != (x.shape, x.dtype) or x.dtype.kind not in "ifc":
            break
        x = following
    return False


def _stride(routine: Routine, x: Variable, y: Value) -> int | None:
    """The constant that each trip adds to a carry, if it is a counter or stays as it is."""
    if y is x:
        return 0
    step = next((step for step in routine.steps if type(y) is Variable and y in step.results), None)
    if step is None or step.operation.name != "add" or x.shape or x.dtype.kind != "i" or y.dtype != x.dtype:
        return None
    others = [operand for operand in step.operands if operand is not x]
    return int(others[0]) if len(others) == 1 and type(others[0]) is not Variable else None


def independent_scan(routine: Routine, carries: Values, others: Values, count: int) -> Values | None:
    """The last carries and the stacked outputs, if each carry is only a counter or a running total.

    The `routine` takes the carries and the `others`, and gives the carries and then the outputs of its trip.
    """
    strides = [
        _stride(routine, x, y) for x, y, _ in zip(routine.inputs, routine.outputs, carries, strict=False)
    ]
    if not all(
        stride is not None or _is_total(routine, routine.inputs[at], at) for at, stride in enumerate(strides)
    ):
        return None
    starts = [
        zeros(x.shape, x.dtype)
        if stride is None
        else Lanes(x + np.arange(count, dtype=x.dtype) * stride)
        if stride
        else x
        for x, stride in zip(carries, strides, strict=True)
    ]
    totals = [y for y, stride in zip(routine.outputs, strides, strict=False) if stride is None]
    if count * sum(y.size for y in totals) > MOST_ENTRIES and any(y.size > 1 for y in totals):
        return None
    less = Routine(routine.inputs, routine.steps, [*totals, *routine.outputs[len(carries) :]])
    results = iter(mapped(less, [*starts, *others], count))
    last = [
        x + total(next(results), axes=(-1 - x.ndim,))
        if stride is None
        else x + count * stride
        if stride
        else x
        for x, stride in zip(carries, strides, strict=True)
    ]
    return [*last, *results]
