"""Taking a trip back without its tables: it needs only the entries that it has read, which go to a *log*.

On the way back a table has no true entries, and serves only to lead each cotangent to the write behind it.
The log also takes those products of matrices that cost far more to compute again than to keep.
"""

import functools
from collections.abc import Iterator

from duals._core.operations import Linear
from duals._core.types import Value
from duals._loops.constants import unset
from duals._loops.loop import Values, looped, row, with_row
from duals._loops.routine import Routine, Step, Variable, looked_up, purely, replay, variables
from duals._loops.schedule import is_read, overwrites, tables
from duals._rules.products import matmul

_SMALL = 64  # entries up to which a table may as well be kept whole
_MANY_TERMS = 48  # in each entry of a product

Costly = frozenset[Variable]


def _recall(read: Value, logged: Value) -> Value:
    return logged


# It has the value of its second operand, and the derivative of its first. Only a tape may see it.
recall = Linear(_recall, lambda cotangent, shapes, logged: [cotangent], coupling="entry")


def resolved(routine: Routine) -> Routine:
    """`routine` for its values alone."""
    if not any(step.operation is recall for step in routine.all_steps()):
        return routine
    steps, same = [], dict[Variable, Value]()

    def renamed(operands: Values) -> tuple[Value, ...]:
        return tuple(same.get(x, x) if type(x) is Variable else x for x in operands)

    for step in routine.steps:
        if step.operation is recall:
            same[step.results[0]] = renamed(step.operands)[1]
        else:
            params = step.params | {"body": resolved(step.body)} if step.body else step.params
            steps.append(step._replace(operands=renamed(step.operands), params=params))
    return Routine(routine.inputs, steps, renamed(routine.outputs))


def _versions(routine: Routine, given: set[Variable]) -> set[Variable]:
    """The tables among the inputs, and all that writes make of them."""
    found = set(given)
    for step in routine.steps:
        found.update(
            new for at, new in overwrites(step).items() if found.intersection(variables([step.operands[at]]))
        )
    return found


def _inside(step: Step, versions: set[Variable]) -> set[Variable]:
    """Those inputs of an inner loop's body that are tables."""
    pairs = zip(step.params["body"].inputs[1:], step.operands[2:], strict=True) if step.body else ()
    return {inner for inner, x in pairs if type(x) is Variable and x in versions}


def _is_logged(step: Step, versions: set[Variable], costly: Costly) -> bool:
    if step.operation is matmul:
        return step.results[0] in costly
    return is_read(step) and type(step.operands[0]) is Variable and step.operands[0] in versions


def costly_products(body: Routine) -> Costly:
    """Those no larger than the carries, so that a trip's share of the stacks stays in proportion."""
    room, found = sum(x.size for at, x in enumerate(body.carries) if at not in tables(body)), []
    for step in body.steps:
        if step.operation is matmul and step.operands[0].shape[-1] >= _MANY_TERMS:
            found += [x for x in step.results if x.size <= room]
    return frozenset(found)


def entries(routine: Routine, given: set[Variable], costly: Costly = frozenset()) -> list[Variable]:
    """The form of each item in the log of one run. An inner loop's have a row for each possible trip."""
    versions, found = _versions(routine, given), list[Variable]()
    for step in routine.steps:
        if inner := _inside(step, versions):
            most = step.params["most"] or 2**62
            found += [Variable((most, *x.shape), x.dtype) for x in entries(step.params["body"], inner)]
        elif _is_logged(step, versions, costly):
            found += step.results
    return found


def worth_logging(body: Routine) -> set[Variable]:
    candidates = (body.carries[at] for at in tables(body))
    return {x for x in candidates if x.size > max(_SMALL, 2 * sum(y.size for y in entries(body, {x})))}


def logging(
    routine: Routine, given: set[Variable], *inputs: Value, costly: Costly = frozenset()
) -> tuple[Values, list[Value]]:
    """The outputs and the log, for staged inputs."""
    versions, log = _versions(routine, given), list[Value]()

    def apply(step: Step, operands: list[Value]) -> Values:
        if not (inner := _inside(step, versions)) or not (
            items := entries(body := step.params["body"], inner)
        ):
            results = purely(step, operands)
            log.extend(results if _is_logged(step, versions, costly) else ())
            return results
        (start, stop, *values), count, most = operands, len(body.outputs), step.params["most"]

        def trip(at: Value, *values: Value) -> Values:
            stacks = values[count : count + len(items)]
            outputs, parts = logging(body, inner, at, *values[:count], *values[count + len(items) :])
            return [*outputs, *(with_row(x, at - start, part) for x, part in zip(stacks, parts, strict=True))]

        carries = [*values[:count], *(unset((most, *x.shape), x.dtype) for x in items)]
        end, results = looped(trip, start, stop, carries, values[count:], most, step.params["exits"])
        log.extend(results[count:])
        return end, *results[:count]

    values = dict(zip(routine.inputs, inputs, strict=True))
    replay(routine.steps, values, apply)
    return looked_up(routine.outputs, values), log


def recalling(
    routine: Routine, given: set[Variable], log: Iterator[Value], *inputs: Value, costly: Costly = frozenset()
) -> Values:
    """The outputs, for staged inputs, with each read of a table answered from the `log`."""
    versions = _versions(routine, given)

    def apply(step: Step, operands: list[Value]) -> Values:
        if not (inner := _inside(step, versions)) or not (
            items := entries(body := step.params["body"], inner)
        ):
            results = purely(step, operands)
            return [recall(results[0], next(log))] if _is_logged(step, versions, costly) else results
        (start, stop, *values), count = operands, len(body.outputs)

        def trip(at: Value, *given: Value) -> Values:
            rows = map(functools.partial(row, at=at - start), given[len(values) :])
            return recalling(body, inner, rows, at, *given[: len(values)])

        captures = [*values[count:], *(next(log) for _ in items)]
        end, results = looped(
            trip, start, stop, values[:count], captures, step.params["most"], step.params["exits"]
        )
        return end, *results

    values = dict(zip(routine.inputs, inputs, strict=True))
    replay(routine.steps, values, apply)
    return looked_up(routine.outputs, values)
