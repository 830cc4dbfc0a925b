"""The function that a user hands to a solver, as a function of values.

Its parameters may be anywhere: in arguments, in a closure or on an object. Recording it once turns them into
operands, and gives a routine that runs as straight code, under any tag and at any later time. Where that
fails, it runs as Python on a copy of its surroundings, which holds only until the solver returns.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence, Set
from typing import Any

import numpy as np

from duals._adapt.arrays.promotable import find_model
from duals._adapt.arrays.work import SHADOWS
from duals._array.handle import Handle, unwrap, wrap
from duals._array.python_numbers import TrackedNumber, as_number
from duals._array.views import borrow
from duals._control.purity import Surroundings
from duals._core.conventions import policy
from duals._core.forms import emptied
from duals._core.notes import Notes, Setting, current, innermost
from duals._core.tags import (
    OUTSIDE,
    Tag,
    Tracer,
    is_active,
    outermost_trace,
    peek,
    pin,
    running_trace,
    tags_of,
)
from duals._core.types import Value
from duals._loops.lanes import Lanes
from duals._loops.loop import row
from duals._loops.maps import mapped
from duals._loops.paths import stage
from duals._loops.pruning import pruned
from duals._loops.routine import Routine
from duals._loops.schedule import Unforeseen, call, plain_function
from duals._loops.staging import Abandoned, Staging, forbid
from duals._native.misses import Untraceable
from duals._native.state.copies import Copier
from duals._native.state.found import Found
from duals._native.state.snapshot import Snapshot
from duals._rules.constant import detach
from duals._rules.structure import copy, imag, real, stack
from duals._tricks.callers import unwatched
from duals.errors import DerivativeLostError

Function = Callable[..., Value]
Values = Sequence[Value]

HOLDERS: set[type] = set()  # our own classes whose attributes may be parameters


def compiling() -> Tag | None:
    """The tag of `jit` or of a loop, if the steps of this moment will run again on other values."""
    trace = running_trace()
    return trace if trace and trace.keeps_loops else None


def aside() -> Notes:
    """For points on a solver's way, where a doubt or a poor slope only costs steps."""
    return Notes(current.notes.setting if current.notes else Setting(), is_unread=True)


def for_user(x: Value) -> Any:
    """`x` for code that may write to it."""
    return copy(x) if type(x) is np.ndarray else wrap(x)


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
    """The `routine` takes the `constants` last. It keeps the errors of the `whole` one, but not its doubts."""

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
                staging = Staging(set(), at_once=True)
                found = stage(staging, lambda *values: [function(*values)], forms, [False] * len(forms))
        except Abandoned:  # by a user's rule
            return Callback(function)
        return Recorded(found.routine, found.captured, self.is_compiled)


class _Reach(Snapshot):
    """All that a callback can read. It `is_whole` unless that includes something like an iterator."""

    is_whole = True

    def _unreadable(self, found: Found, why: str) -> None:
        self.is_whole = False

    @functools.cached_property
    def tracers(self) -> list[Value]:
        things = (x.thing for x in self.found.values())
        values = (borrow(x) if issubclass(type(x), Handle) else x for x in things)
        return [x for x in values if issubclass(type(x), Tracer)]


class _Staging(Staging):
    has_counted = False  # whether the callback has a count or a log, which only its recording would move

    def is_side_effect(self, place: Hashable) -> bool:
        self.has_counted = True
        return super().is_side_effect(place) if self._around else True


class _Lifted(Callback):
    def __init__(self, source: Source, reach: _Reach) -> None:
        super().__init__(self._run)
        self._source, self._reach = source, reach
        self._slots = [x for x in reach.replaceable() if isinstance(x.value, Handle) and _moves(x.value)]
        self._handles = list({id(x.value): x.value for x in self._slots}.values())
        self.parameters = list(map(unwrap, self._handles))
        reach.keep()

    def _run(self, *values: Value) -> Value:
        count, new = len(values) - len(self._handles), {}
        for old, x in zip(self._handles, values[count:], strict=True):
            new[id(old)] = as_number(for_user(x)) if type(old) is TrackedNumber else for_user(x)
        copier = Copier(self._reach, {slot.place: new[id(slot.value)] for slot in self._slots})
        y = self._source.apply(copier(self._source.things), *values[:count])
        if tags_of([y]) - tags_of(values):
            raise self._source.out_of_reach()
        return y

    def require_unchanged(self) -> None:
        if self._reach.changes():
            raise DerivativeLostError(
                f"The function of {self._source.name} is needed again, but something that it reads has "
                f"changed, and duals has no record of it, since {self._source.reason}. Use the solution "
                "before that change, or pass what changes in args."
            )


def _moves(x: Handle) -> bool:
    return is_active(borrow(x))


class Source:
    """``apply(things, *inputs)`` calls the user's `things` for the solver `name`, and gives one value."""

    reason = ""  # why it could not be recorded
    has_counted = False

    def __init__(self, name: str, apply: Function, things: tuple[Any, ...]) -> None:
        self.name, self.apply, self.things = name, apply, things

    @functools.cached_property
    def _reach(self) -> _Reach | None:
        try:
            with unwatched():
                return _Reach([self.things], (), set(), HOLDERS)
        except Untraceable as error:
            self.reason = str(error)
            return None

    @property
    def has_our_numbers(self) -> bool:
        return bool(SHADOWS or (self._reach and self._reach.tracers))

    def live(self) -> Callback:
        """With no parameters, since it reads the user's own."""
        return Callback(functools.partial(self.apply, self.things))

    def as_it_suits(self, models: Values, degree: int = 0, others: Any = ()) -> tuple[Callback, list[Value]]:
        """`live`, unless it will run again on other values, which may be among the solver's `others`."""
        is_traced = compiling() and (
            self.has_our_numbers
            or any(isinstance(x, Tracer) for x in models)
            or find_model(others) is not None
        )
        return self.lifted(models, degree) if is_traced else (self.live(), [])

    def lifted(
        self, models: Values, degree: int = 0, may_record: bool = True
    ) -> tuple[Callback, list[Value]]:
        """A callback that takes inputs like `models` and then its parameters, which are real; and those.

        The solver itself takes derivatives of this `degree`, on which the user's then build.
        """
        if (reach := self._reach) is None:
            raise self.out_of_reach()
        found = self._recorded(reach, models, degree) if may_record and not policy.strict else None
        if found is None:
            if trace := compiling():
                trace.give_up(f"the function of {self.name} cannot be recorded, since {self.reason}")
            lifted = _Lifted(self, reach)
            found = lifted, lifted.parameters
        return _on_real_parameters(*found, models)

    def out_of_reach(self) -> DerivativeLostError:
        return DerivativeLostError(
            f"The function of {self.name} reads a number that carries a derivative from a place where duals "
            f"cannot replace it, and cannot be recorded, since {self.reason}. Pass that number in args."
        )

    def _recorded(self, reach: _Reach, models: Values, degree: int) -> tuple[Callback, list[Value]] | None:
        if not reach.is_whole:
            self.reason = "it can read an iterator, a file or the like"
            return None
        own = Tag(OUTSIDE.make_handle)
        tags: Set[Tag] = tags_of([*models, *reach.tracers])
        forms, earlier = [emptied(peek(x)) for x in models], {x: x.error for x in innermost()}
        try:
            surroundings = Surroundings(reach)
            while True:
                own.degree = degree + (not tags)  # a Jacobian is wanted in any case
                staging = _Staging(tags | {own}, at_once=True)
                found = stage(staging, self._outputs, forms, [True] * len(forms), surroundings.unchanged)
                if tags == (tags := tags | tags_of(found.captured)):
                    break
        except (Abandoned, Unforeseen, Untraceable) as error:
            if isinstance(error, Abandoned) and error.staging.alive:  # it is that of a loop around the solver
                raise
            self.reason = getattr(error, "reason", str(error))
            for notes, before in earlier.items():
                notes.error = before
            return None
        self.has_counted, whole = staging.has_counted, found.routine
        pairs = list(zip(whole.inputs[len(forms) :], found.captured, strict=True))
        moving = [pair for pair in pairs if isinstance(pair[1], Tracer) and pair[0] in whole.uses]
        fixed = [pair for pair in pairs if not isinstance(pair[1], Tracer)]
        inputs = [*whole.inputs[: len(forms)], *(variable for variable, _ in (*moving, *fixed))]
        routine = Routine(inputs, whole.steps, whole.outputs)
        return Recorded(routine, [x for _, x in fixed], bool(outermost_trace())), [x for _, x in moving]

    def _outputs(self, *inputs: Value) -> Values:
        return [self.apply(self.things, *inputs)]


def _on_real_parameters(whole: Callback, parameters: Values, models: Values) -> tuple[Callback, list[Value]]:
    kinds = [x.dtype.kind for x in parameters]
    if "c" not in kinds:
        return whole, list(parameters)
    parts = [y for x in parameters for y in ((real(x), imag(x)) if x.dtype.kind == "c" else (x,))]

    def joined(*values: Value) -> Value:
        rest = iter(values[len(models) :])
        return whole(
            *values[: len(models)], *(next(rest) + 1j * next(rest) if x == "c" else next(rest) for x in kinds)
        )

    return whole.derived("real", joined, [*models, *parts]), parts
