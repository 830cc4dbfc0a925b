"""Recording a user's function as the body of a loop, and running the loop in Python where that fails."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from duals._adapt.runtime.calls import Adapted, itself
from duals._array.handle import wrap
from duals._control.purity import Surroundings
from duals._core.conventions import errors_matter, policy
from duals._core.debugging import debugging
from duals._core.forms import emptied
from duals._core.notes import Notes, Setting, current, innermost
from duals._core.tags import Tag, is_active, peek, running_trace, tags_of
from duals._core.types import Value
from duals._core.wrapper import Function
from duals._loops.loop import ZERO, Values
from duals._loops.paths import Recorded, stage
from duals._loops.routine import Routine, Variable, form_of
from duals._loops.schedule import Unforeseen
from duals._loops.staging import Abandoned, Staging
from duals._rules.structure import converted
from duals._tricks.callers import users_line

T = TypeVar("T")

FEW_TRIPS = 16  # which Python makes sooner than they could be recorded


class Model(NamedTuple):
    """The form of a value that a body will get, and the tags that differentiate it."""

    form: Value
    tags: set[Tag]


def one_row(x: Value) -> Model:
    """Of `x`, in the layout of a copy."""
    return Model(form_of(Variable(x.shape[1:], x.dtype)), tags_of([x]))


class Recorder:
    """For one call of `scan`, `while_loop` or `vmap`, whose functions can reach these `roots`."""

    def __init__(self, roots: Sequence[Any], trips: int, at_once: bool) -> None:
        self._at_once = at_once
        self._surroundings, self._trips = Surroundings(list(map(itself, roots))), trips
        self._has_transforms = False
        self.carries: list[Model] = []  # as the last recording has found them to be on any trip

    def record(
        self, f: Function, call: Callable[..., Values], carries: Values, others: Sequence[Model] = ()
    ) -> tuple[Recorded, list[Value]]:
        """``call(f, *carries, *others)`` on handles, which gives the new carries first; and the first ones.

        The routine takes the index of the trip before these. A carry that starts as a constant, or as an
        integer, may not stay one, and then `f` is recorded again.
        """
        adapted, carries = Adapted(f), list(carries)
        varies = [*map(is_active, carries), *(bool(x.tags) for x in others)]
        tags = tags_of(carries).union(*(x.tags for x in others))
        while True:
            forms = [*(emptied(peek(x)) for x in carries), *(x.form for x in others)]
            recorded = stage(
                Staging(tags, self._trips, self._at_once),
                lambda _, *given: call(adapted, *map(wrap, given)),
                [ZERO, *forms],
                [False, *varies],
                self._surroundings.unchanged,
            )
            routine, captured = recorded.routine, recorded.captured
            body = Routine(routine.inputs, routine.steps, routine.outputs[: len(carries)])
            wider = body.settled([False, *varies, *map(is_active, captured)], slopes=True)[
                1 : 1 + len(varies)
            ]
            dtypes = [np.result_type(x.dtype, y.dtype) for x, y in zip(carries, body.outputs, strict=True)]
            if wider == varies and dtypes == [x.dtype for x in carries] and tags_of(captured) <= tags:
                break
            carries, varies, tags = list(map(converted, carries, dtypes)), wider, tags | tags_of(captured)
        self.carries = [
            Model(form, tags if does else set()) for form, does in zip(forms, varies, strict=True)
        ]
        if any(
            y.dtype != dtype and y.dtype.char in "efF" for y, dtype in zip(body.outputs, dtypes, strict=True)
        ):
            raise Unforeseen("a carry loses precision after the first trip")
        self._has_transforms |= recorded.has_transforms
        return recorded, carries

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """A transform inside the body has no witness. So if it has a doubt, each trip is made by itself."""
        trace = running_trace()
        if isinstance(trace, Staging):
            trace.has_transforms |= self._has_transforms
        if (
            trace or not self._has_transforms
        ):  # `jit` follows a doubt with a plain call, which comes here again
            yield
            return
        with Notes(current.notes.setting if current.notes else Setting()) as notes:
            yield
        if notes.doubts:
            raise Unforeseen("a transform inside it has a doubt")


def require_kept(values: Values) -> None:
    """A mode with no rule for loops gains nothing from a recording, unless a loop around this one does."""
    if not isinstance(running_trace(), Staging) and not all(tag.keeps_loops for tag in tags_of(values)):
        raise Unforeseen("sparsity patterns and derivatives above the third order follow each trip by itself")


def staged_or_stepwise(
    roots: Sequence[Any],
    trips: int,
    is_worth_it: bool,
    staged: Callable[[Recorder], T],
    stepwise: Callable[[], T],
    at_once: bool = False,
) -> T:
    """The two give the same, but for NumPy's warnings. Only `stepwise` raises, as a Python loop would."""
    trace = running_trace()
    if not (is_worth_it or trace) or policy.strict or debugging.is_on or errors_matter():
        return stepwise()
    earlier = {notes: notes.error for notes in innermost()}
    try:
        return staged(Recorder(roots, trips, at_once))
    except Abandoned as abandoned:
        if abandoned.staging.alive:  # it is that of a loop around this one
            raise
        reason = abandoned.reason
    except Exception as error:
        reason = str(error)
    for notes, before in earlier.items():
        notes.error = before
    if trace:
        trace.note_unrolled(users_line(), reason)
    return stepwise()
