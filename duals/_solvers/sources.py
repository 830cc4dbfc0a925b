"""From the function that a user hands to a solver to a callback and its parameters.

Those may be anywhere: in arguments, in a closure or on an object. Recording the function once turns them into
operands, and gives a routine that runs as straight code, under any tag and at any later time. Where that
fails, it runs as Python on a copy of its surroundings, which holds only until those change.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Set
from typing import Any

from duals._adapt.arrays.promotable import adopt, find_model
from duals._adapt.arrays.work import SHADOWS
from duals._array.handle import NUMBERS, Handle, unwrap, wrap
from duals._array.python_numbers import as_number
from duals._array.views import borrow
from duals._control.purity import Surroundings
from duals._core.conventions import policy, quiet
from duals._core.forms import emptied
from duals._core.notes import doubt
from duals._core.tags import OUTSIDE, Tag, Tracer, is_active, outermost_trace, peek, tags_of
from duals._core.types import Value
from duals._loops.paths import Trial, stage
from duals._loops.routine import Routine
from duals._loops.schedule import Unforeseen
from duals._loops.staging import Staging
from duals._native.misses import Untraceable
from duals._rules.structure import imag, real
from duals._solvers.callbacks import Callback, Function, Recorded, Values, aside, compiling, for_user
from duals._solvers.reach import STATE, Baseline, Reach, baseline
from duals._tricks.callers import unwatched
from duals.errors import DerivativeLostError

# Compiled code leaves it unwritten, and the witness then compares with a plain call.
_BUFFER = STATE._replace(kind="foreign", what="the function of a solver writes to an array outside itself")


class _Staging(Staging):
    has_counted = False  # whether the callback has a count or a log, which only its recording would move

    def is_side_effect(self, place: Hashable) -> bool:
        self.has_counted = True
        return super().is_side_effect(place) if self._around else True


class _Lifted(Callback):
    def __init__(self, source: Source, reach: Reach) -> None:
        super().__init__(self._run)
        self._source, self._reach, self._buffers = source, reach, reach.buffers()
        slots = (x for x in reach.replaceable() if isinstance(x.value, Handle) and is_active(borrow(x.value)))
        self._handles = {id(slot.value): slot.value for slot in slots}
        self.parameters = list(map(unwrap, self._handles.values()))
        reach.keep()

    def _run(self, *values: Value) -> Value:
        count, new = len(values) - len(self._handles), _fresh(self._buffers)
        for old, x in zip(self._handles.values(), values[count:], strict=True):
            new[id(old)] = as_number(for_user(x)) if type(old) in NUMBERS else for_user(x)
        with self._source.isolated():
            y = self._source.apply(self._reach.copied(new), *values[:count])
        if tags_of([y]) - tags_of(values):
            raise self._source.out_of_reach()
        return y

    def require_unchanged(self) -> None:
        changes = (self._source.after or self._reach).changes()
        if any(not isinstance(fact.holder, Handle) for fact in changes):  # it has its own values of those
            raise DerivativeLostError(
                f"The function of {self._source.name} is needed again, but something that it reads has "
                f"changed, and duals has no record of it, since {self._source.reason}. Use the solution "
                "before that change, or pass what changes in args."
            )


def _fresh(buffers: dict[int, Value]) -> dict[int, Any]:
    return {at: wrap(x) if isinstance(x, Tracer) else adopt([x.copy("K")]) for at, x in buffers.items()}


class Source:
    """``apply(things, *inputs)`` calls the user's `things` for the solver `name`, and gives one value."""

    reason = ""  # why it could not be recorded
    has_effects = False  # whether the user's function counts, logs or fills arrays, which its record does not
    _before: Baseline | None = None
    after: Baseline | None = None  # the state as the solver has left it, if the function changes any

    def __init__(self, name: str, apply: Function, things: tuple[Any, ...]) -> None:
        self.name, self.apply, self.things = name, apply, things

    @functools.cached_property
    def _reach(self) -> Reach | None:
        try:
            with unwatched():
                return Reach(self.things)
        except Untraceable as error:
            self.reason = str(error)
            return None

    @property
    def has_our_numbers(self) -> bool:
        return bool(SHADOWS or (self._reach and self._reach.tracers))

    def live(self) -> Callback:
        """With no parameters, since it reads the user's own."""

        def run(*inputs: Value) -> Value:
            if self.after is None:
                return self.apply(self.things, *inputs)
            with self.isolated():
                return self.apply(
                    self._reach.copied(_fresh(self._buffers)) if self._reach else self.things, *inputs
                )

        return Callback(run)

    @functools.cached_property
    def _buffers(self) -> dict[int, Value]:
        return self._reach.buffers() if self._reach else {}

    def note_state(self, before: Baseline | None) -> Source:
        """The solver has run, and has changed the state from what it was `before`, unless that is None."""
        if before:
            self._before, self.has_effects = before, True
            self.after = baseline((self.things, before.things))
        return self

    @contextlib.contextmanager
    def isolated(self) -> Iterator[None]:
        """A run for a derivative finds no cache that the solver has filled, and leaves no trace."""
        if not self._before or not self.after:
            yield
            return
        try:
            self._before.restore(tallies=False)
            yield
        finally:
            self.after.restore()

    def leave_at(self, z: Value) -> None:
        """A search ends at `z`, so what its function has stored gets the derivatives of that."""
        if self.has_effects and (now := baseline(self.things)):
            self.apply(self.things, z)
            now.undo_tallies(now.moved_tallies())
            self.note_state(self._before)

    def searched(self, search: Callable[[], Value], start: Value) -> Value:
        """The result of our own `search` of the `live` callback, whose runs for slopes must store nothing.

        So a function that stores anything is left as one call at the result would leave it.
        """
        if (before := baseline(self.things)) is None:
            return search()
        with aside():
            quiet().run(self.apply, self.things, start)
        if not before.has_changed():
            z = search()
            if not before.has_changed():
                return z
        doubt(STATE)
        before.restore()
        self.note_state(before)
        self.apply(self.things, z := search())
        return z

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
        found = None
        if may_record and not policy.strict:
            found = self._recorded(reach, models, degree, {})
            if found is None and (buffers := reach.buffers()):
                found = self._recorded(reach, models, degree, buffers)
                self.has_effects = True
                if found and (trace := compiling()):
                    doubt(_BUFFER)
                    if not any(map(is_active, (*models, *reach.tracers))):  # so there is no witness
                        trace.give_up(_BUFFER.what)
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

    def _recorded(
        self, reach: Reach, models: Values, degree: int, buffers: dict[int, Value]
    ) -> tuple[Callback, list[Value]] | None:
        if not reach.is_whole:
            self.reason = "it can read an iterator, a file or the like"
            return None

        def outputs(*inputs: Value) -> Values:
            return [self.apply(reach.copied(_fresh(buffers)) if buffers else self.things, *inputs)]

        own = Tag(OUTSIDE.make_handle)
        tags: Set[Tag] = tags_of([*models, *reach.tracers])
        forms = [emptied(peek(x)) for x in models]
        with Trial(Unforeseen, Untraceable) as trial:
            surroundings = Surroundings(reach)
            while True:
                own.degree = degree + (not tags)  # a Jacobian is wanted in any case
                staging = _Staging(tags | {own}, at_once=True)
                found = stage(staging, outputs, forms, [True] * len(forms), surroundings.unchanged)
                if tags == (tags := tags | tags_of(found.captured)):
                    break
        if trial.failure:
            self.reason = trial.reason
            return None
        self.has_effects, whole = staging.has_counted, found.routine
        pairs = list(zip(whole.inputs[len(forms) :], found.captured, strict=True))
        moving = [pair for pair in pairs if isinstance(pair[1], Tracer) and pair[0] in whole.uses]
        fixed = [pair for pair in pairs if not isinstance(pair[1], Tracer)]
        inputs = [*whole.inputs[: len(forms)], *(variable for variable, _ in (*moving, *fixed))]
        routine = Routine(inputs, whole.steps, whole.outputs)
        return Recorded(routine, [x for _, x in fixed], bool(outermost_trace())), [x for _, x in moving]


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
