"""Reusing a pattern between calls.

A call assumes that the last pattern still holds, and notes the outline of `f` in its first pass.
If that is not the outline that the pattern came from, the pass is thrown away.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from duals._array.tracked import make_handle
from duals._core.types import Mode, Shape
from duals._modes.sparsity import Outline, Sparsity
from duals._rules.constant import detach
from duals._transforms.passes import TapedCall, push
from duals._transforms.running.attempts import Restart, attempts
from duals._transforms.running.call import Flat, Leaves
from duals._transforms.sparse import colouring, given
from duals._transforms.sparse.assembly import Assembly
from duals._transforms.sparse.pattern import pattern
from duals.errors import DualsValueError

_MOST_PLANS = 8


class _Plan(NamedTuple):
    inputs: list[Shape]
    outline: Outline
    mode: Mode
    assembly: Assembly

    def serves(self, mode: Mode) -> bool:
        return mode in (self.mode, "auto")


class Plans:
    """The latest few plans of one function. Threads may race to add one, and at worst repeat work.

    With `values_only`, the entries lose the derivatives of outer transforms.
    """

    def __init__(self, mode: Mode, sparsity: Any, symmetric: bool, values_only: bool = False) -> None:
        self._mode, self._symmetric, self._values_only = mode, symmetric, values_only
        is_square = sparsity is not None and sparsity.shape[0] == sparsity.shape[1]
        self._given = sparsity + sparsity.T if symmetric and is_square else sparsity
        self.recent: tuple[_Plan, ...] = ()

    def derivative(self, function: Flat, inputs: Leaves) -> tuple[Leaves, list[list[Any]]]:
        """The extras, and a matrix for each leaf of the result and each of the input."""
        shapes = [x.shape for x in inputs]
        plan = next((plan for plan in self.recent if plan.inputs == shapes), None)
        return attempts(self._attempt, function, inputs, mode=self._mode, plan=plan)

    def _attempt(
        self, function: Flat, inputs: Leaves, mode: Mode, plan: _Plan | None
    ) -> tuple[Leaves, list[list[Any]]]:
        if plan is not None and not plan.serves(mode):  # a rule has refused it
            plan = None

        def outlined(leaves: Leaves) -> tuple[Leaves, Leaves]:
            with Sparsity(make_handle) as tag:
                outputs, extras = function([tag.leaf(x) for x in leaves])
            if self._given is None:
                outline = tag.outline(outputs)
            else:
                outline = Outline([], [(None, y.shape) for y in outputs], {}, {})
            if plan is None or not plan.outline.covers(outline):
                raise Restart(plan=self._plan([x.shape for x in inputs], outline, mode, tag.largest))
            outline.pinned(plan.outline)
            return tag.primals(outputs), tag.primals(extras)

        if plan is None:  # a pass only to see the outline, which restarts
            if mode == "reverse":
                TapedCall(outlined, inputs)
            push(outlined, inputs, [np.zeros(x.shape, x.dtype)[()] for x in inputs])
        assert plan is not None
        assembly = plan.assembly
        outputs, extras, entries = assembly.entries(function, outlined, inputs)
        matrices = assembly.matrices(detach(entries) if self._values_only else entries, outputs, inputs)
        if self._given is not None:
            given.verify(assembly.pattern, entries, function, inputs, plan.mode != "reverse")
        return extras, matrices

    def _plan(self, inputs: list[Shape], outline: Outline, mode: Mode, largest: int) -> _Plan:
        recent = self.recent
        for plan in recent:
            if plan.inputs == inputs and plan.serves(mode) and plan.outline.covers(outline):
                break
        else:
            for earlier in recent:
                outline = outline.widened(earlier.outline)
            outline = outline.pinned(outline)
            plan = _Plan(inputs, outline, mode, self._assembly(inputs, outline, mode, largest))
        self.recent = (plan, *(other for other in recent if other is not plan))[:_MOST_PLANS]
        return plan

    def _assembly(self, inputs: list[Shape], outline: Outline, mode: Mode, largest: int) -> Assembly:
        outputs, found = [shape for _, shape in outline.ends], self._given
        needed = sum(map(math.prod, outputs)), sum(map(math.prod, inputs))
        if found is None:
            found = pattern(outline)
            if self._symmetric:  # the true pattern lies within both
                found = found.multiply(found.T).tocsr()
                found.sort_indices()
        elif found.shape != needed:
            raise DualsValueError(f"sparsity has the shape {found.shape}, but the derivative has {needed}.")
        colours = colouring.for_hessian(found) if self._symmetric else colouring.for_jacobian(found, mode)
        return Assembly(found, colours, outputs, inputs, largest)
