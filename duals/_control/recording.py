"""Recording a user's function as the body of a loop, and running the loop in Python where that fails."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from duals._adapt.runtime.calls import Adapted, itself
from duals._array.handle import wrap
from duals._array.python_numbers import EXACT_INTS, as_number, is_pythons
from duals._control.purity import Surroundings
from duals._control.structure import as_operand, as_result
from duals._core.conventions import errors_matter, policy
from duals._core.debugging import debugging
from duals._core.forms import emptied, hollow
from duals._core.notes import apart
from duals._core.tags import Tag, is_active, peek, running_trace, tags_of
from duals._core.types import DType, Value
from duals._core.wrapper import Function
from duals._loops.loop import ZERO, Values
from duals._loops.paths import Recorded, Trial, stage
from duals._loops.routine import Routine, Variable, form_of
from duals._loops.schedule import Unforeseen
from duals._loops.staging import Staging
from duals._native.state.snapshot import Snapshot
from duals._rules.structure import converted
from duals._tricks.callers import users_line

T = TypeVar("T")

FEW_TRIPS = 16  # which Python makes sooner than they could be recorded


class Unsettled(Exception):
    """A carry has another dtype after the trip, which would not be the same if it had that one before."""

    def __str__(self) -> str:
        return "the dtype of a carry keeps changing"


class Model(NamedTuple):
    """The form of a value that a body will get, and the tags that differentiate it."""

    form: Value
    tags: set[Tag]
    is_pythons: bool = False


def _own_form(x: Value) -> Value:
    return hollow(x.shape, x.dtype) if x.ndim else emptied(peek(x))


def one_row(x: Value) -> Model:
    return Model(form_of(Variable(x.shape[1:], x.dtype)), tags_of([x]))


def _settled(value: Value, was_pythons: bool, dtype: DType) -> Value:
    """`value` in the `dtype` that a trip gives. That is all the same only from 0 to 0.0, or the like."""
    if value.dtype == dtype:
        return value
    if not was_pythons or dtype not in (int, float) or not np.can_cast(value.dtype, dtype):
        raise Unsettled
    return converted(value, dtype)


def _traits(carries: list[Model]) -> list[Any]:
    return [(x.form.dtype, bool(x.tags), x.is_pythons) for x in carries]


def _as_output(item: Any, carry: Model | None) -> Value:
    """A Python number, as in a reset to 0, leaves a carry its dtype."""
    if type(item) is int and abs(item) >= EXACT_INTS:
        raise Unforeseen("it gives a very large integer")
    value = as_operand(item)
    if carry is None or not is_pythons(item):
        return value
    return converted(value, np.result_type(value.dtype.type(0).item(), carry.form.dtype))


class Recorder:
    """For one call of `scan`, `while_loop` or `vmap`, whose functions can reach these `roots`."""

    def __init__(self, roots: Sequence[Any], trips: int, at_once: bool) -> None:
        self._surroundings = Surroundings(Snapshot(list(map(itself, roots)), (), set(), set()))
        self._trips, self._at_once = trips, at_once
        self._has_transforms = False
        self.carries: list[Model] = []  # as they are on any trip, by the first recording

    def record(
        self, f: Function, call: Callable[..., Values], items: Values, others: Sequence[Model] = ()
    ) -> tuple[Recorded, list[Value]]:
        """``call(f, *carries, *others)``, which gives the new carries first; and the values of the `items`.

        The routine takes the index of the trip before these. A carry that starts as a constant, or as one of
        Python's numbers, may not stay one, and then `f` is recorded again.
        """
        if any(type(x) is int and abs(x) >= EXACT_INTS for x in items):
            raise Unforeseen("it carries a very large integer")
        values = list(map(as_operand, items))
        carries = [
            Model(_own_form(x), tags_of([x]), is_pythons(item)) for x, item in zip(values, items, strict=True)
        ]
        tags = set[Tag]().union(*(x.tags for x in (*carries, *others)))
        while True:
            models, stay = [*carries, *others], [x.is_pythons for x in carries]
            recorded = self._once(functools.partial(call, Adapted(f)), models, tags, stay)
            routine, captured = recorded.routine, recorded.captured
            body = Routine(routine.inputs, routine.steps, routine.outputs[: len(carries)])
            marks = [False, *(bool(x.tags) for x in models), *map(is_active, captured)]
            before, tags = (tags, _traits(carries)), tags | tags_of(captured)
            values = [
                _settled(x, is_pythons(item), y.dtype)
                for x, item, y in zip(values, items, body.outputs, strict=True)
            ]
            found = zip(values, body.settled(marks, slopes=True)[1:], stay, strict=False)
            carries = [Model(_own_form(x), tags if varies else set(), stays) for x, varies, stays in found]
            if before == (tags, _traits(carries)):
                break
        self.carries = self.carries or carries
        self._has_transforms |= recorded.has_transforms
        return recorded, values

    def _once(
        self, call: Callable[..., Values], models: list[Model], tags: set[Tag], stay: list[bool]
    ) -> Recorded:
        """`stay` is left true for those carries that are Python's numbers on every path."""

        def function(_: Value, *values: Value) -> Values:
            handles = zip(map(wrap, values), models, strict=True)
            items = call(*(as_number(x) if model.is_pythons else x for x, model in handles))
            stay[:] = (does and is_pythons(x) for does, x in zip(stay, items, strict=False))
            return [_as_output(x, model) for x, model in itertools.zip_longest(items, models[: len(stay)])]

        forms, varies = [ZERO, *(x.form for x in models)], [False, *(bool(x.tags) for x in models)]
        staging = Staging(tags, self._trips, self._at_once)
        return stage(staging, function, forms, varies, self._surroundings.unchanged)

    def as_results(self, carries: Values) -> list[Any]:
        pairs = zip(map(as_result, carries), self.carries, strict=True)
        return [as_number(x) if model.is_pythons else x for x, model in pairs]

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """A transform inside the body has no witness. So if it has a doubt, each trip is made by itself."""
        # `jit` follows a doubt with a plain call, which comes here again.
        if running_trace() or not self._has_transforms:
            yield
            return
        with apart() as notes:
            yield
        if notes.doubts:
            raise Unforeseen("a transform inside it has a doubt")


def staged_or_stepwise(
    roots: Sequence[Any],
    trips: int,
    is_worth_it: bool,
    staged: Callable[[Recorder], T],
    stepwise: Callable[[], T],
    at_once: bool = False,
) -> T:
    """The two give the same, but for NumPy's warnings. Only `stepwise` raises, as a Python loop would.

    With no `trips`, only a recording can show the form of the results.
    """
    trace = running_trace()
    if trips and (not (is_worth_it or trace) or policy.strict or debugging.is_on or errors_matter()):
        return stepwise()
    with Trial() as trial:
        return staged(Recorder(roots, trips, at_once))
    if trace:
        trace.note_unrolled(users_line(), trial.reason)
    return stepwise()
