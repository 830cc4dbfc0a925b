"""A system of differential equations, and the larger ones that its derivatives obey.

A state has a row for each *block*. The user's has one, and each direction of a derivative adds as many again.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from duals._core.types import Shape, Value
from duals._rules.indexing import index
from duals._rules.structure import along, concatenate, reshaped
from duals._solvers.callbacks import Callback, Function, Values
from duals._solvers.sensitivities import DOUBLE, placed, pushed

TIME = DOUBLE.type()


def scalars_or_arrays(operands: Values) -> Values:
    """Compiled code gives an array with no axes where a callback wants NumPy's scalar."""
    return [np.asarray(x)[()] for x in operands]


class Controls(NamedTuple):
    """The operands that say how to solve. None carries a derivative."""

    start: Value
    bound: Value  # which no step passes
    times: Value  # of the results, in order
    rtol: Value
    max_step: Value
    first_step: Value  # or 0
    atol: Value  # in the shape of the state


COUNT = len(Controls._fields)


@dataclasses.dataclass(eq=False)
class Equation:
    """``y' = callback(t, y, *parameters)``, for a state of this `shape` and so many parameters."""

    callback: Callback
    shape: Shape
    count: int
    name: str  # of the solver
    method: Any  # as for `solve_ivp`
    is_still: tuple[bool, bool]  # whether its first and last times are constants to the user too
    keeps_steps: bool = False  # since more times will be asked for
    parent: Equation | None = None  # of which this is the derivative
    moving: tuple[int, ...] = ()  # by these of that one's parameters
    path: Any = None
    _derived: dict[Hashable, Equation] = dataclasses.field(default_factory=dict)
    _is_sealed = True

    @property
    def users(self) -> Equation:
        return self.parent.users if self.parent else self

    def with_tangents(self, parameters: Values, tangents: Values, lead: Shape) -> Equation:
        """The sensitivity equations. Their parameters are these, and then the `tangents` but for None."""
        moving = tuple(at for at, t in enumerate(tangents) if t is not None)
        if (key := (moving, lead)) not in self._derived:
            shape = ((1 + math.prod(lead)) * self.shape[0], self.shape[1])
            function = with_tangents(self.callback, 1, self.count, moving, lead)
            models = [TIME, np.zeros(shape), *parameters, *(tangents[at] for at in moving)]
            callback, count = self.callback.derived(key, function, models), self.count + len(moving)
            self._derived[key] = dataclasses.replace(
                self,
                callback=callback,
                shape=shape,
                count=count,
                parent=self,
                moving=moving,
                path=None,
                _derived={},
            )
        return self._derived[key]


def with_tangents(
    callback: Callback, states: int, count: int, moving: tuple[int, ...], lead: Shape
) -> Function:
    """For a `callback` of the time, so many `states` and `count` parameters."""

    def function(t: Value, *values: Value) -> Value:
        pairs, parameters = [split(x, lead) for x in values[:states]], values[states : states + count]
        tangents = [None, *(t for _, t in pairs), *placed(list(moving), values[states + count :], count)]
        return stacked(*pushed(callback, [t, *(x for x, _ in pairs), *parameters], tangents))

    return function


def stacked(x: Value, tangent: Value) -> Value:
    """The blocks of `x`, and then those of each direction."""
    return concatenate(x, reshaped(tangent, (tangent.size // x.shape[-1], x.shape[-1])), axis=-2)


def split(state: Value, lead: Shape) -> tuple[Value, Value]:
    blocks = state.shape[-2] // (1 + math.prod(lead))
    rest = index(state, key=along(-2, slice(blocks, None)))
    return index(state, key=along(-2, slice(blocks))), reshaped(
        rest, (*state.shape[:-2], *lead, blocks, state.shape[-1])
    )
