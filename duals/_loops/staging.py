"""The interpreter that records the body of a loop, from shapes and dtypes alone.

It is the newest tag. A step on outer values alone never reaches it, and so is taken once, before the loop. An
outer value that meets a staged one becomes a *capture*. A Python `if` on a staged value needs no source: the
body runs again for each way that its decisions can go, and each run is a *path*.
"""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterator, Sequence, Set
from typing import Any, NamedTuple, NoReturn

import numpy as np

from duals._core.conventions import doubt_if, errors_matter
from duals._core.forms import emptied, foresee, is_sampled
from duals._core.notes import Notes, current
from duals._core.operations import PYTHON_NUMBERS, Constant, Effect, Elementwise, Operation
from duals._core.tags import OUTSIDE, Tag, Tracer, is_active, is_weak, peek, running, running_trace
from duals._core.types import DType, Params, Shaped, Value
from duals._loops.constants import compact, distinct_part, is_unset, same_bits
from duals._loops.routine import Step, Variable, form_of
from duals._loops.schedule import Unforeseen, disowned
from duals._rules.constant import detach, logical_not
from duals._rules.structure import anywhere, blank, cast, converted, copy, is_any
from duals._tricks.callers import users_line

MOST_PATHS = 64
_SMALL = 512  # entries up to which an array of floats is a constant of the body, whose zeros then fold away
_CROWD = 100  # trips
_ERRATIC = "it takes other steps each time that it runs"


class Abandoned(BaseException):
    """The body cannot be recorded. Not an Exception, so that it does not catch this itself."""

    def __init__(self, staging: Staging, reason: str, is_final: bool = False) -> None:
        self.staging, self.reason = staging, reason
        self.is_final = is_final  # otherwise it holds for just the present path


def _forbid(mask: Value, *, reason: str) -> None:
    if is_any(mask):
        raise Unforeseen(reason)


def _doubt(mask: Value, *, place: Any) -> None:
    doubt_if(mask, *place)


forbid, doubted = Effect(_forbid), Effect(_doubt)


class Decision(NamedTuple):
    condition: Variable
    outcome: bool


class Mark:
    """Where a part of the body begins whose paths may be joined at its end."""

    joins: bool | None = None  # until it has run


class Staged(Tracer):
    """One that may carry a derivative has as its primal one that does not: a twin, for the same variable."""

    __slots__ = ("is_twin", "is_weak", "variable")
    is_hollow = True
    tag: Staging

    def __init__(self, tag: Tag, primal: Shaped, variable: Variable, is_twin: bool = False) -> None:
        self.tag, self.primal, self.variable, self.is_twin = tag, primal, variable, is_twin  # type: ignore[assignment]
        self.is_weak = False

    @property
    def weak(self) -> bool:
        return self.is_weak


class _Varying(Tag):
    """Owns the staged values that carry derivatives, by which composites choose their formulas."""

    is_staging = keeps_loops = True

    def __init__(self, staging: Staging, tags: Set[Tag]) -> None:
        super().__init__(OUTSIDE.make_handle)
        self.stands_for, self.degree, self.hook = tags, sum(tag.degree for tag in tags), staging.record


class Staging(Tag):
    """The `tags` will differentiate the loop, which makes about `trips` trips, perhaps `at_once`."""

    differentiates = False
    is_staging = keeps_loops = True
    is_muted = False
    has_state = False  # whether the body may change what it did not make, since that is undone after each run

    def __init__(self, tags: Set[Tag], trips: int = 1, at_once: bool = False) -> None:
        self._varying = _Varying(self, tags)
        super().__init__(OUTSIDE.make_handle)
        self._around = running_trace()
        if self._around:
            self._around.note_recording(at_once)
        # Among many trips, as among many entries, some comparisons are close by chance.
        self.crowd: int = max(1, trips // _CROWD) * getattr(self._around, "crowd", 1)
        self.lanes: int = (max(trips, 1) if at_once else 1) * getattr(self._around, "lanes", 1)
        self.has_transforms = False  # whether one has run inside the body
        self.has_pythons_errors = False  # whether it guards against a division of Python's by zero
        self.blurred: set[Variable] = set()  # which may stand for Python's number as well as for NumPy's
        self.own_doubts: set[Hashable] = set()  # those of the steps outside any such transform
        self._failure: Abandoned | None = None  # of the present path, in case the body has caught it
        self.captures: dict[Variable, Value] = {}
        self.path: list[Step | Decision | Mark] = []
        self._at = 0  # in `path`, whose first steps may be known from the run before
        self.subjects: dict[int, tuple[Any, Variable]] = {}  # by the identity of a step: see `on_behalf_of`
        self._paths, self._floor = 1, 0  # so far, and the place in `path` at which they begin
        self._first: Value = None  # of its inputs
        self._casts: dict[Hashable, tuple[Value, Value]] = {}
        self._captured: dict[Hashable, Variable] = {}
        self.producers: dict[Variable, Step] = {}

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        if isinstance(around := self._around, Staging):
            around.has_transforms |= self.has_transforms
            around.own_doubts.update(self.own_doubts if self.notes is around.notes else ())
        self._varying.alive, self._varying.hook, self._first = False, None, None  # and no cycle holds a tape

    def tracer(self, variable: Variable, form: Value, varies: bool) -> Staged:
        self._first = self._first if self._first is not None else Staged(self, form, variable)
        if not varies or variable.dtype.kind not in "fc":
            return Staged(self, form, variable)
        return Staged(self._varying, Staged(self, form, variable, is_twin=True), variable)

    def operand(self, x: Value) -> Value:
        """What stands for `x` in a step."""
        x = self._strong(x, x.dtype) if is_weak(x) else x
        if type(x) is Staged and x.tag in (self, self._varying):
            return detach(Staged(self, x.primal, x.variable)).variable if x.is_twin else x.variable
        if isinstance(x, Tracer):
            return self._capture(id(x), x)
        if type(x) is not np.ndarray or is_unset(x):
            return x
        if x.dtype.kind not in "fc" or x.size <= _SMALL or distinct_part(x).size <= _SMALL:
            return compact(x)
        return self._array(x)

    def lifted(self, x: Value) -> Staged:
        """A plain array as a staged one, so that a staged index can select from it."""
        return self.tracer(self._array(x), emptied(x), False)

    def _array(self, x: Value) -> Variable:
        place = x.ctypes.data, x.shape, x.strides, x.dtype
        if place not in self._captured or not same_bits(self.captures[self._captured[place]], x):
            self._captured.pop(place, None)  # the body has written to it since
            return self._capture(place, compact(x))
        return self._captured[place]

    def _capture(self, key: Hashable, x: Value) -> Variable:
        if key not in self._captured:
            self._captured[key] = variable = Variable(x.shape, x.dtype)
            self.captures[variable] = x
        return self._captured[key]

    def record(self, operation: Operation, operands: Sequence[Value], params: Params) -> Value:
        if errors_matter():
            self.give_up("it asks np.errstate for more than warnings")
        self.has_transforms |= current.notes is not self.notes
        if self.blurred and isinstance(operation, Elementwise | Constant):
            self._require_one_meaning(operation, operands)
        operands = self._without_weak(operation, operands)
        marks, body = list(map(is_active, operands)), params.get("body")
        if body is not None:
            params = disowned(params)
            y: Value = tuple(map(form_of, body.inputs[: 1 + len(body.outputs)]))
            varies = body.settled([False, *marks[2:]], slopes=True)
        else:
            y = () if isinstance(operation, Effect) else foresee(operation, list(map(peek, operands)), params)
            varies = [any(marks) and operation.kind != "constant"] * (len(y) if type(y) is tuple else 1)
        parts = y if type(y) is tuple else (y,)
        if operation is copy or (operation is cast and y.dtype == operands[0].dtype):
            return self.tracer(self.operand(operands[0]), y, varies[0])  # no step overwrites anything
        if operation is blank:  # which needs nothing of its operand
            operands, params = (np.False_,), {"ndim": 0, "shape": y.shape, "dtype": y.dtype}
        if is_sampled(operation) and any(not x.size for x in parts):
            self.give_up("the shape of one of its arrays depends on the data, as after a mask")
        results = tuple(Variable(x.shape, x.dtype) for x in parts)
        step = Step(
            operation, tuple(map(self.operand, operands)), params, results, parts is y and bool(parts)
        )
        tracers = tuple(map(self.tracer, self._taken(step).results, parts, varies))
        return tracers if parts is y else tracers[0]

    def _require_one_meaning(self, operation: Operation, operands: Sequence[Value]) -> None:
        """Python's numbers and NumPy's agree in doubles, but not in bools, narrow dtypes or powers."""
        if not any(type(x) is Staged and x.variable in self.blurred for x in operands):
            return
        dtypes, name = [np.result_type(peek(x)) for x in operands], operation.name.removeprefix("fixed_")
        is_narrow = any(x.kind != "b" and x.itemsize < 8 for x in dtypes)
        are_bools = name in ("add", "invert") and all(x.kind == "b" for x in dtypes)
        if is_narrow or are_bools or (name == "power" and all(x.kind == "i" for x in dtypes)):
            self.give_up("a number is Python's on some trips and NumPy's on others")
        is_real_power = name == "power" and all(x.kind != "c" for x in dtypes)
        if is_real_power and (isinstance(y := operands[1], Tracer) or np.any(y % 1)):
            forbid((operands[0] < 0) & (operands[1] % 1 != 0), reason="a power may be complex")

    def _without_weak(self, operation: Operation, operands: Sequence[Value]) -> Sequence[Value]:
        """Each stand-in for a Python number, in the dtype that it takes here. To Python, True + True is 2."""
        if not any(map(is_weak, operands)):
            return operands
        count = 2 if operation.coupling == "choice" else 0 if operation.kind == "linear" else len(operands)
        met = [peek(x).item() if is_weak(x) else peek(x) for x in operands[:count]]
        if isinstance(operation, Elementwise) and PYTHON_NUMBERS.issuperset(map(type, met)):
            met.append(0)
        is_mixed = count and not is_sampled(operation) and operation.kind != "control"
        return [
            self._strong(x, np.result_type(*met) if is_mixed and at < count else x.dtype) if is_weak(x) else x
            for at, x in enumerate(operands)
        ]

    def _strong(self, x: Value, dtype: DType) -> Value:
        if dtype.kind in "iu" and x.dtype.kind == "i" and dtype != x.dtype:
            wide, ends = self._strong(x, x.dtype), np.iinfo(dtype)
            forbid(
                (wide < ends.min) | (wide > min(ends.max, 2**62)), reason=f"an int is too large for {dtype}"
            )
        if x.tag is self:
            return converted(Staged(self, x.primal, x.variable, x.is_twin), dtype)
        if (id(x), dtype) not in self._casts:
            self._casts[id(x), dtype] = x, cast(x, dtype=dtype)
        return self._casts[id(x), dtype][1]

    elementwise = linear = bilinear = general = constant = control = record

    @contextlib.contextmanager
    def on_behalf_of(self, x: Staged) -> Iterator[None]:
        """The effects recorded here are for the derivatives of `x`, and go if nothing needs those."""
        start = self._at
        yield
        self.subjects.update({id(step): (step, x.variable) for step in self.path[start : self._at]})

    def effect(self, effect: Effect, tracer: Value, params: Params) -> None:
        self.record(effect, (Staged(self, tracer.primal, tracer.variable),), params)

    def _taken(self, entry: Any) -> Any:
        """`entry`, or what the run before has in its place."""
        if self._at == len(self.path):
            self.path.append(entry)
            self.producers.update(dict.fromkeys(getattr(entry, "results", ()), entry))
        known, self._at = self.path[self._at], self._at + 1
        if type(known) is not type(entry) or _outline(known) != _outline(entry):
            self.give_up(_ERRATIC, is_final=True)
        return known

    def pin(self, tracer: Tracer) -> Shaped:
        assert isinstance(tracer, Staged)
        if tracer.dtype != bool or tracer.size != 1:
            self.give_up(
                f"Python needs the very value of a number that changes with each trip, at {users_line()}"
            )
        if isinstance(inner := running_trace(), Staging) and inner is not self:
            # Each run of the inner body makes this value anew. Only its own steps have a place on its path.
            opposite = logical_not(inner.tracer(inner.operand(tracer), tracer.primal, False))
            return np.full(tracer.shape, not inner.pin(opposite))[()]
        decisions = [x for x in self.path[: self._at] if type(x) is Decision]
        if len(decisions) >= MOST_PATHS:
            self._give_up_on_paths()
        outcome = dict(decisions).get(tracer.variable)
        if outcome is None:
            outcome = self._taken(Decision(tracer.variable, True)).outcome
        return np.full(tracer.shape, outcome)[()]

    def finish_path(self) -> None:
        if self._failure:
            raise self._failure
        if self._at < len(self.path):
            self.give_up(_ERRATIC, is_final=True)

    @property
    def progress(self) -> tuple[int, int]:
        """The steps so far, and the guards."""
        return self._at, 0

    def own_path(self) -> list[Step | Decision]:
        return [x for x in self.path[self._floor :] if not isinstance(x, Mark)]

    def resume(self, entries: Sequence[Step | Decision]) -> None:
        """Go on from the end of an earlier path."""
        self.path[self._floor :], self._at = entries, self._floor + len(entries)

    def mark(self) -> Mark:
        return self._taken(Mark())  # type: ignore[no-any-return]

    @contextlib.contextmanager
    def aside(self, mark: Mark) -> Iterator[None]:
        """The paths in here begin at the `mark`. They are dropped afterwards, unless it needs no join."""
        before, start = (self._floor, self._paths, self._failure), self._at
        known, self.path[start:] = self.path[start:], ()
        self._floor, self._paths = start, 1
        try:
            yield
        finally:
            self._floor, self._paths, self._failure = before
            if mark.joins is not False:
                self.path[start:], self._at = known, start

    @contextlib.contextmanager
    def muted(self) -> Iterator[Mark]:
        """For text that nobody will see. It shows made-up numbers. Its steps go, unless the mark is set."""
        mark = self.mark()
        with contextlib.nullcontext() if mark.joins is False else self.aside(mark):
            before, self.is_muted = self.is_muted, True
            try:
                yield mark
            finally:
                self.is_muted = before
            if Decision in map(type, self.own_path()):
                mark.joins = False

    def turn_back(self) -> bool:
        """Prepare the next path, if there is one. The last decision that has been true goes the other way."""
        path, floor = self.path, self._floor
        while len(path) > floor and (type(last := path[-1]) is not Decision or not last.outcome):
            path.pop()
        if has_more := len(path) > floor:
            path[-1] = path[-1]._replace(outcome=False)  # type: ignore[union-attr,call-arg]
            self._paths += 1
        if self._paths > MOST_PATHS:
            self._give_up_on_paths()
        self._at, self._failure = floor, None
        return has_more

    def _give_up_on_paths(self) -> NoReturn:
        self.give_up(f"its decisions can go more than {MOST_PATHS} ways", is_final=True)

    def expect(self, tracer: Tracer, usual: bool) -> bool:
        forbid(logical_not(tracer) if usual else tracer, reason="a value is one that needs special care")
        return usual

    def weakened(self, tracer: Value) -> Staged:
        wide = converted(tracer, np.result_type(tracer.dtype.type(0).item()))
        weak = Staged(self, wide.primal, wide.variable, wide.is_twin)
        weak.is_weak = True
        return weak

    def give_up(self, reason: str, is_final: bool = False) -> NoReturn:
        self._failure = Abandoned(self, reason, is_final)
        raise self._failure

    def look(self, tracer: Tracer) -> NoReturn:
        self.give_up("one of its steps needs the values themselves")

    def note_objects(self, tracer: Tracer) -> NoReturn:
        self.give_up("code that duals does not follow makes an array of objects")

    def note_change(self, thing: object) -> NoReturn:
        self.give_up(f"it writes to a {thing.__class__.__name__}")

    def note_doubt(self, tracer: Tracer, place: Hashable) -> None:
        self.own_doubts.update([place] * (current.notes is self.notes))
        doubted(tracer, place=place)

    def note_unconfirmed(self, notes: Notes) -> None:
        self.has_transforms = True
        x = self._first  # a doubt about a constant would be left at once, and not by the trips on this path
        doubted(anywhere(x == x) | True, place=(next(iter(notes.doubts)), ""))

    def note_record(self, kind: type) -> None:
        if self._around:
            self._around.note_record(kind)

    def note_unrolled(self, place: str, reason: str) -> None:
        if self._around:
            self._around.note_unrolled(place, reason)

    def is_side_effect(self, place: Hashable) -> bool:
        return self._around is not None and self._around.is_side_effect(place)


def body_began() -> int:
    """The order of the innermost tag that is recording one and could not undo a promotion, or else 0."""
    tag = running.tag
    while tag is not OUTSIDE and (not tag.is_staging or getattr(tag, "has_state", True)):
        tag = tag.outer
    return tag.order


def _outline(entry: Step | Decision | Mark) -> Any:
    if isinstance(entry, Mark):
        return None
    return entry.condition if isinstance(entry, Decision) else [(x.shape, x.dtype) for x in entry.results]
