"""Leaving out of a routine the steps, and of its loops the carries, that lead to nothing."""

from collections.abc import Callable, Iterable, Sequence

from duals._core.types import Value
from duals._loops.routine import Routine, Step, Variable, variables

Keeps = Callable[[Step], bool]  # which steps stay even so


def checks(step: Step) -> bool:
    return step.is_check


def effects(step: Step) -> bool:
    return step.is_effect


def nothing(step: Step) -> bool:
    return False


def pruned(routine: Routine, outputs: Sequence[Value], keeps: Keeps) -> Routine:
    """With the same inputs, and these `outputs`."""
    needed, backwards = set(variables(outputs)), []
    for step in reversed(routine.steps):
        is_used = not needed.isdisjoint(step.results)
        if step.body and (is_used or any(map(keeps, step.body.all_steps()))):
            wanted = [at for at, x in enumerate(step.results[1:]) if x in needed]
            body, kept = narrowed(step.body, [0] * step.params["exits"] + wanted, keeps)
            operands = (*step.operands[:2], *(step.operands[2 + at] for at in kept))
            results = (step.results[0], *(step.results[1 + at] for at in kept[: len(body.outputs)]))
            step = step._replace(operands=operands, params=step.params | {"body": body}, results=results)
        elif not is_used and not keeps(step):
            continue
        needed.update(variables(step.operands))
        backwards.append(step)
    return Routine(routine.inputs, backwards[::-1], outputs)


def narrowed(body: Routine, wanted: Iterable[int], keeps: Keeps) -> tuple[Routine, list[int]]:
    """A body for the `wanted` carries, and the numbers of the carries and captures that it still takes."""
    carried = sorted(set(wanted))
    if (key := ("narrowed", tuple(carried), keeps)) not in body.derived:
        less = pruned(body, [body.outputs[at] for at in carried], keeps)
        kept = [at for at, x in enumerate(body.inputs[1:]) if at in carried or x in less.uses]
        if len(more := [at for at in kept if at < len(body.outputs)]) > len(carried):
            return narrowed(body, more, keeps)
        less.inputs = [body.inputs[0], *(body.inputs[1 + at] for at in kept)]
        body.derived[key] = less, kept
        less.derived["narrowed", tuple(range(len(carried))), keeps] = less, list(range(len(kept)))
    return body.derived[key]  # type: ignore[no-any-return]


def with_fixed_carries_captured(body: Routine, exits: bool) -> tuple[Routine, list[int]]:
    """A body whose carries all change, and the old number of each of its carries and captures."""
    count = len(body.outputs)
    moving = [at for at, x in enumerate(body.carries) if body.outputs[at] is not x or (exits and not at)]
    if len(moving) == count:
        return body, list(range(len(body.inputs) - 1))
    order = moving + [at for at in range(len(body.inputs) - 1) if at not in moving]
    inputs: list[Variable] = [body.inputs[0], *(body.inputs[1 + at] for at in order)]
    less = Routine(inputs, body.steps, [body.outputs[at] for at in moving])
    return body.derived.setdefault(("moving", exits), less), order
