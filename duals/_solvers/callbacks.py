"""The function that a solver works on, as a function of values: Python, or a recorded routine."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from duals._array.handle import Handle, wrap
from duals._array.views import borrow
from duals._core.forms import emptied
from duals._core.notes import Notes, apart
from duals._core.tags import OUTSIDE, Tag, Tracer, peek, pin, running_trace
from duals._core.types import Value
from duals._loops.lanes import Lanes
from duals._loops.loop import row
from duals._loops.maps import mapped
from duals._loops.paths import stage
from duals._loops.pruning import pruned
from duals._loops.routine import Routine
from duals._loops.schedule import call, plain_function
from duals._loops.staging import Abandoned, Staging, forbid
from duals._rules.constant import detach
from duals._rules.structure import copy, stack
from duals._tricks.callers import unwatched

Function = Callable[..., Value]
Values = Sequence[Value]


def compiling() -> Tag | None:
    """The tag of `jit` or of a loop, if the steps of this moment will run again on other values."""
    trace = running_trace()
    return trace if trace and trace.keeps_loops else None


def aside() -> Notes:
    """For points on a solver's way, where a doubt or a poor slope only costs steps."""
    return apart(is_unread=True)


def for_user(x: Value) -> Any:
    """`x` for code that may write to it."""
    return copy(x) if type(x) is np.ndarray else wrap(x)


def as_a_guess(x: Any) -> Any:
    """It needs no derivative, and so may be a solution that an earlier call has left behind."""
    is_old = isinstance(x, Handle) and isinstance(value := borrow(x), Tracer) and not value.tag.alive
    return np.array(peek(value))[()] if is_old else x


class Callback:
    """``function(*values)``, which gives one value. It is Python, which may close over our numbers."""

    routine: Routine | None = None
    _is_sealed = True

    def __init__(self, function: Function) -> None:
        self.function, self._derived = function, dict[Hashable, Callback]()

    def __call__(self, *values: Value) -> Value:
        return self.function(*values)

    def plain(self, *values: Value) -> Value:
        return pin(detach(self.function(*values)))

    def with_doubts(self, *values: Value) -> Value:
        """For a point that bears on the derivative by itself, unlike those on a solver's way."""
        return self(*values)

    def over(self, rows: Values, *shared: Value) -> Value:
        """The results for each row of the first values, stacked."""
        results = [self(*(row(x, np.int64(at)) for x in rows), *shared) for at in range(rows[0].shape[0])]
        return stack(*results, axis=-1 - results[0].ndim)

    def derived(self, key: Hashable, function: Function, models: Values) -> Callback:
        """A `function` of values like `models`, which reads nothing else but through this callback."""
        if key not in self._derived:
            self._derived[key] = self._derive(function, models)
        return self._derived[key]

    def _derive(self, function: Function, models: Values) -> Callback:
        derived = Callback(function)
        derived.require_unchanged = self.require_unchanged  # type: ignore[method-assign]
        return derived

    def require_unchanged(self) -> None:
        """Before a use after the solver has returned."""


class Recorded(Callback):
    """The `routine` takes the `constants` last. It has the errors of the `whole` one, and no doubts."""

    routine: Routine

    def __init__(self, whole: Routine, constants: Values, is_compiled: bool) -> None:
        self._whole, self.routine = whole, pruned(whole, whole.outputs, lambda step: step.operation is forbid)
        self._constants, self.is_compiled, self._derived = constants, is_compiled, {}

    def __call__(self, *values: Value) -> Value:
        with unwatched(self.routine.is_ours):
            return call(self.routine, [*values, *self._constants])[0]

    @functools.cached_property
    def _code(self) -> Callable[..., Values]:
        if self.is_compiled:
            from duals._native.run.engine import compiled  # which loads LLVM

            return compiled(self.routine, self._constants)
        code, constants = plain_function(self.routine, is_a_body=False), self._constants
        return lambda *values: code(*values, *constants)

    def plain(self, *values: Value) -> Value:
        return self._code(*values)[0]

    def with_doubts(self, *values: Value) -> Value:
        return call(self._whole, [*values, *self._constants])[0]

    def over(self, rows: Values, *shared: Value) -> Value:
        return mapped(self.routine, [*map(Lanes, rows), *shared, *self._constants], rows[0].shape[0])[0]

    def _derive(self, function: Function, models: Values) -> Callback:
        forms = [emptied(peek(x)) for x in models]
        try:
            with aside(), unwatched(self.routine.is_ours):
                staging = Staging({Tag(OUTSIDE.make_handle)}, at_once=True)  # any input may come to vary
                found = stage(staging, lambda *values: [function(*values)], forms, [True] * len(forms))
        except Abandoned:  # by a user's rule
            return Callback(function)
        return Recorded(found.routine, found.captured, self.is_compiled)
