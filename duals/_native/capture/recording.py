"""One Python loop as the operation `loop`: recorded until its carries are known, and then run."""

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from duals._array.decisions import weigh_size
from duals._core.conventions import quiet
from duals._core.forms import emptied
from duals._core.notes import apart
from duals._core.tags import Tag, Tracer, is_active, pin, running_trace, tags_of
from duals._core.types import Value
from duals._loops.lanes import Lanes
from duals._loops.loop import ENDLESS, ZERO, Values, repeat, require_kept, witnessed_stop
from duals._loops.paths import Recorded, stage
from duals._loops.pruning import effects, narrowed, nothing
from duals._loops.routine import Routine, Variable, form_of
from duals._loops.schedule import Unforeseen
from duals._loops.staging import Abandoned, Staging, doubted, forbid
from duals._loops.totals import independent_scan, stride_of
from duals._native.capture.carries import Carries
from duals._native.capture.lists import Listed, Wanted
from duals._native.capture.session import Capture, places_of
from duals._native.capture.sharing import Memory, require_unchanged
from duals._native.capture.stand_ins import Integers, Replacement, Table
from duals._native.capture.state import State, Stateful, unbind, variables_of
from duals._native.capture.templates import Misfit, is_array
from duals._native.state.facts import Attribute, Slot

_MOST_RECORDINGS = 24


class Site(NamedTuple):
    """What the source says of a loop."""

    dead: tuple[str, ...]  # variables that it assigns, and that nothing reads after a trip
    live: tuple[str, ...]  # the others
    updated: tuple[str, ...]  # with an operator such as +=
    jumps: bool
    tells_break: bool  # whether the code after it asks if it has ended so


class Ending(Stateful):
    """How a loop has ended so far, and the value that it returns."""

    __slots__ = carried = ("goes_on", "has_broken", "has_returned", "value")
    value: Any

    def __init__(self) -> None:
        self.goes_on: Any = True
        self.has_broken: Any = False
        self.has_returned: Any = False


class Unwitnessed(Exception):
    """A transform in the body has a new doubt. It can have its witness only on a trip that Python makes."""


class Recording:
    """Of the `blocks` of a loop that goes through the sequences in the `boxes`."""

    staging: Staging  # of the body, while that runs
    _varies: list[bool]  # which carries have derivatives
    _is_hopeful: bool  # whether that is a guess which marks more than have any at first
    _tags: set[Tag]

    def __init__(
        self, capture: Capture, site: Site, blocks: Sequence[Any], boxes: Sequence[Any], ending: Ending
    ) -> None:
        self._capture, self._site, self._blocks, self._ending = capture, site, blocks, ending
        self._boxes, self._roots = boxes, [*blocks, *boxes, ending]
        self._dead = variables_of(blocks, site.dead)
        self._replacements: list[Replacement] = []
        self._failure: Exception | None = None
        require_unchanged(capture.frozen)  # or the blame would fall on this loop
        unbind(self._dead)
        self.state = State(self._roots, capture.outside)
        capture.words = capture.words if capture.recordings else self.state.words | self.state.asks

    def run(self, trip: Callable[[Value], None], start: Value, stop: Value, may_peel: bool) -> Values:
        """The carries after ``trip(i)`` from `start` to `stop`.

        Raises if Python has to make the next trip, which then finds all as it was. If it `may_peel`, that is
        the way to give a variable its first value.
        """
        self._trip, self._start, self._stop, self._may_peel = trip, start, stop, may_peel
        self._trips = None if isinstance(stop, Tracer) or stop is ENDLESS else int(stop - start)
        frozen = self._capture.frozen
        known = len(frozen)
        try:
            recorded = self._settled()
            with self._witnessed():
                return self._results(recorded)
        except BaseException:
            del frozen[known:]
            for replacement in self._replacements:
                replacement.undo()
            raise

    @contextlib.contextmanager
    def _witnessed(self) -> Iterator[None]:
        """As for the whole of `f`, one witness serves for a line."""
        if running_trace() or not self.staging.has_transforms:
            yield
            return
        with apart() as notes:
            yield
        if not notes.is_unread and places_of(notes) - self._capture.witnessed - self.staging.own_doubts:
            self._capture.awaited = -1  # the trips in Python have transforms that the trace has not counted
            raise Unwitnessed

    def finish(self, results: Values) -> list[str]:
        """Make the state that after the loop, and name what has changed that is older than the call."""
        self._carries.finish(results, has_trips=self._trips is not None)
        outside = self._capture.outside.slots
        names = [x.slot.name or "an item" for place, x in self._carries.slots.items() if place in outside]
        del self.state, self._carries
        for replacement in self._replacements:
            replacement.finish()
        return names

    @property
    def _tables(self) -> list[Table]:
        return [x for x in self._replacements if isinstance(x, Table)]

    def _settled(self) -> Recorded:
        self._begin()
        for _ in range(_MOST_RECORDINGS):
            try:
                recorded = self._recorded()
            except Wanted as wanted:
                if wanted.recording is not self:
                    raise
                self._make_room(wanted.with_traceback(None))  # whose frames would hold the list
                continue
            except Abandoned as abandoned:
                if abandoned.staging is not self.staging or abandoned.is_final or not self._is_hopeful:
                    raise
                self._varies, self._is_hopeful = list(map(is_active, self._carries.first)), False
                continue
            if not self._carries.has_layout:
                if self._carries.leaves_python() and self.staging.has_pythons_errors:
                    raise Misfit("the type of a number")  # 1 / 0.0 would raise on the first trip alone
                self._lay_out()
            elif self._carries.has_all_edges() & self._has_right_marks(recorded):
                if all(table.is_sized for table in self._tables):
                    return recorded
                self._resize(recorded)
        raise Unforeseen("each recording of it shows something new")

    def _has_right_marks(self, recorded: Recorded) -> bool:
        """It does no harm to mark a carry that has no derivative, but for the doubts about its tests."""
        first, routine, (varies, tags) = self._carries.first, recorded.routine, (self._varies, self._tags)
        marks = [False, *map(is_active, (*first, *recorded.captured))]
        self._varies = routine.settled(marks, slopes=True)[1 : 1 + len(first)]
        self._tags, self._is_hopeful = tags | tags_of(recorded.captured), False
        self._capture.marks[self._key] = self._varies
        has_doubts = any(step.operation in (doubted, weigh_size) for step in routine.all_steps())
        is_enough = all(map(operator.eq if has_doubts else operator.ge, varies, self._varies))
        return is_enough and tags == self._tags

    def _begin(self) -> None:
        """From a guess: what it assigns is carried, but an operator in place leaves a name with its array."""
        assigned = variables_of(self._blocks, self._site.live)
        guesses: list[Slot] = [
            x for x in assigned if x.name not in self._site.updated or not is_array(x.value)
        ]
        guesses += [table.count for table in self._tables if table.grows]
        self._carries = Carries(self._capture, self.state, [Attribute(self._ending, "goes_on"), *guesses])
        self._carries.written += [self.state.memories[id(x)] for y in self._replacements for x in y.cells]
        self._tags = self.state.tags
        self._lay_out()

    def _lay_out(self) -> None:
        self._carries.lay_out()
        first = self._carries.first
        self._key = self._blocks[0].__code__, bool(self._tags), *map(is_active, first)
        hoped = [bool(self._tags) and x.dtype.kind in "fc" for x in first]
        self._varies = self._capture.marks.get(self._key, hoped)
        self._is_hopeful = self._varies != list(map(is_active, first))

    def _recorded(self) -> Recorded:
        forms = [form_of(Variable(x.shape, x.dtype)) for x in self._carries.first]
        self.staging = Staging(self._tags, self._trips or 1)
        self.staging.has_state = True
        self._capture.recordings.append(self)
        try:
            return stage(self.staging, self._one_path, [emptied(ZERO), *forms], [False, *self._varies])
        finally:
            self._capture.recordings.pop()
            if self._failure:
                raise self._failure

    def _one_path(self, at: Value, *values: Value) -> Values:
        capture, carries = self._capture, self._carries
        known = len(capture.frozen)
        try:
            carries.enter(values)
            self._trip(at)
            try:
                changes = self.state.changed({slot.place for slot in self._dead})
                for holder, items in changes.lists:
                    capture.ask_for(Wanted(holder, items, grows=True))
                outputs = carries.leave(changes, values)
                if carries.has_unbound and (self._may_peel or "errors" in self.state.asks):
                    raise Misfit("a variable that has no value before it")
            except (Misfit, Unforeseen) as failure:  # which holds for the loop, and not just for this path
                self._failure = failure
                self.staging.give_up(str(failure), is_final=True)
            if carries.has_layout:
                require_unchanged(capture.frozen)
            return outputs
        finally:
            self.state.restore()
            capture.frozen[known:] = (x for x in capture.frozen[known:] if not isinstance(x.thing, Memory))

    def _make_room(self, wanted: Wanted) -> None:
        holder, state = wanted.holder, self.state
        if type(holder) is np.ndarray:
            self._replacements.append(Integers(holder, state))
            return self._reopen()
        owners = (x.thing for x in state.found.values() if type(x.thing) is Listed)
        listed = next((x for x in owners if x is holder or x.tail is holder), None)
        if (table := next((x for x in self._tables if x.stand_in is listed), None)) is None:
            if listed is None:
                table = Table(Listed(self._capture, list(holder)), holder, state)
            else:
                table = Table(listed, None, state)
            self._replacements.append(table)
            self._capture.has_lists = True
        table.samples += wanted.items
        if wanted.grows:
            table.grows, table.is_sized = True, False
        self._reopen()

    def _reopen(self) -> None:
        for replacement in self._replacements:
            replacement.open()
        self.state = State(self._roots, self._capture.outside)
        self._begin()

    def _resize(self, recorded: Recorded) -> None:
        """Give each list the rows that it will have at the end."""
        for table in (x for x in self._tables if not x.is_sized):
            size = int(pin(self._last(recorded, self._carries.number_of(table.count))))
            if size != table.size and any(box[0] is table.stand_in for box in self._boxes):
                raise Unforeseen("it appends to the list that it goes through")
            table.size, table.is_sized = size, True
        self._reopen()

    def _exits(self, routine: Routine) -> bool:
        return routine.outputs[0] is not routine.carries[0] or self._ending.goes_on is not True

    def _counted(self, routine: Routine, at: int) -> Value:
        """The last value of a carry that only counts the trips or stays as it is, and else None."""
        stride, first = stride_of(routine, routine.carries[at], routine.outputs[at]), self._carries.first[at]
        if stride is None or self._exits(routine) or self._stop is ENDLESS:
            return None
        return first + (self._stop - self._start) * stride if stride else first

    def _last(self, recorded: Recorded, at: int) -> Value:
        """The last value of one carry, by a loop that computes only that, and the errors that may end it."""
        if (count := self._counted(recorded.routine, at)) is not None:
            return count
        exits, values = self._exits(recorded.routine), [*self._carries.first, *recorded.captured]
        keeps = effects if self._stop is ENDLESS else nothing
        body, kept = narrowed(recorded.routine, [0] * exits + [at], keeps)
        return self._repeated(body, [values[k] for k in kept], exits)[kept.index(at)]

    def _repeated(self, routine: Routine, values: Values, exits: bool) -> list[Value]:
        require_kept(values)
        if self._stop is not ENDLESS:
            return repeat(routine, self._start, self._stop, values, None, exits)[1]
        if not exits:
            raise Unforeseen("it has no way to end but by an error")
        results = repeat(routine, self._start, stop := witnessed_stop(), values, None, exits)[1]
        if stop is not ENDLESS:
            forbid(results[0], reason="it makes too many trips")
        return results

    def _results(self, recorded: Recorded) -> Values:
        routine, first = recorded.routine, self._carries.first
        exits, results = self._exits(routine), None
        if self._trips and not exits:
            numbers = Lanes(np.arange(self._start, self._stop))
            results = quiet().run(independent_scan, routine, numbers, first, recorded.captured, self._trips)
        results = list(results or self._repeated(routine, [*first, *recorded.captured], exits))
        for at in range(len(results)):
            if (count := self._counted(routine, at)) is not None:
                results[at] = count
        self._carries.require_bound(results)
        for table in (x for x in self._tables if x.grows):
            at = self._carries.number_of(table.count)
            forbid(results[at] != table.size, reason="its lists do not have the length that was foreseen")
            results[at] = np.int64(table.size)
        return results
