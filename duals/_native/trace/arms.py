"""A short arm of a branch, computed on every trip and then selected, which keeps the body in registers.

All derivatives have been taken by now, so a NaN in an arm that is not selected reaches nothing.
"""

import numpy as np

from duals._array.decisions import weigh_size
from duals._core.tags import TABLE
from duals._core.types import Value
from duals._loops.loop import Values
from duals._loops.routine import Routine, Step, applied
from duals._loops.schedule import call
from duals._loops.staging import doubted, forbid
from duals._native.ir.scalars import is_native
from duals._native.lowering.primitives import cost, is_lowered
from duals._native.trace.traced import Traced
from duals._rules.constant import detach, logical_and
from duals._rules.indexing import gather
from duals._rules.structure import where

_MOST_WORK = 200  # in multiplications
_FEW = 16  # entries in a carry


def _work(step: Step) -> float:
    """Infinite for a step that could fail, or be left to NumPy."""
    operation = step.operation
    if step.body:
        return sum(x.size for x in step.results)
    if step.is_effect:
        return 1 if operation in (forbid, doubted, weigh_size) else np.inf
    if TABLE.get(operation.name) is not operation or not all(is_native(x.dtype) for x in step.results):
        return np.inf
    size = step.results[0].size
    if operation.kind == "linear" and (operation is gather or not step.is_check):
        return 0 if operation.coupling == "move" else max(size, np.size(step.operands[0]))
    if operation.coupling == "product":
        return size * step.operands[0].shape[-1]  # type: ignore[no-any-return]
    return size * cost(operation.name) if is_lowered(operation) or operation is detach else np.inf


def is_slight(arm: Routine) -> bool:
    return all(x.size <= _FEW for x in arm.carries) and sum(map(_work, arm.steps)) <= _MOST_WORK


def without_a_branch(arm: Routine, exits: bool, start: Value, stop: Value, *values: Value) -> Values:
    """What a loop of at most one trip gives."""
    is_taken = logical_and(start < stop, values[0]) if exits else start < stop

    def masked(step: Step, operands: list[Value]) -> Values:
        if step.body:
            operands[1] = where(is_taken, operands[1], operands[0])
        elif step.operation is weigh_size:
            operands[0] = where(is_taken, operands[0], np.inf)
        elif step.is_effect:
            operands[0] = logical_and(operands[0], is_taken)
        elif step.operation is gather and step.is_check:
            operands[1:] = (where(is_taken, x, x.dtype.type(0)) for x in operands[1:])
        return applied(step, operands)

    if isinstance(is_taken, Traced):
        is_taken.tag.graph.branches.add(is_taken.node)
    outputs = call(arm, [start, *values], masked)
    return where(is_taken, start + 1, start), *map(where, [is_taken] * len(outputs), outputs, values)
