"""The trips of one Python loop as the operation `loop`: recorded until its carries are known, and then run."""

import gc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from duals._adapt.arrays.promotable import is_held
from duals._array.handle import as_value
from duals._core.conventions import quiet
from duals._core.forms import emptied
from duals._core.notes import current
from duals._core.tags import Tracer, is_active, pin, running, tags_of
from duals._core.types import Value
from duals._loops.lanes import Lanes
from duals._loops.loop import ENDLESS, WITNESSED_TRIPS, ZERO, Values, repeat, require_kept
from duals._loops.paths import Recorded, stage
from duals._loops.pruning import narrowed, nothing
from duals._loops.routine import Routine, Variable, form_of
from duals._loops.schedule import Unforeseen
from duals._loops.staging import Staging, forbid
from duals._loops.totals import independent_scan, stride_of
from duals._native.capture.carries import Carries
from duals._native.capture.lists import Listed, Wanted
from duals._native.capture.session import Capture
from duals._native.capture.sharing import Memory, require_unchanged
from duals._native.capture.state import State, Stateful, unbind, variables_of
from duals._native.capture.templates import Misfit
from duals._native.state.facts import Attribute, Slot

_MOST_RECORDINGS = 16
_MANY_ITEMS = 200  # that take longer to trace one by one than a collection does
_RING = 16  # spare rows, as far back as the count of a list can depend on its items


class Site(NamedTuple):
    """What the source says of a loop."""

    dead: tuple[str, ...]  # variables that it assigns, and that nothing reads after a trip
    live: tuple[str, ...]  # the others
    updated: tuple[str, ...]  # with an operator such as +=
    jumps: bool
    has_else: bool


class Ending(Stateful):
    __slots__ = carried = ("goes_on", "has_broken", "has_returned", "value")
    value: Any

    def __init__(self) -> None:
        self.goes_on: Any = True
        self.has_broken: Any = False
        self.has_returned: Any = False


class Empty(Misfit):
    """A variable gets its first value in the loop."""


class _Table:
    """A list that has tables for as long as this loop is recorded."""

    def __init__(self, listed: Listed, slots: list[Slot]) -> None:
        self.listed, self.slots = listed, slots  # in which it has replaced the user's own
        self._before = listed.cells, listed.filled, listed.tail, listed.samples
        self.samples, self.size = list[Any](), len(listed)
        self.is_sized = True

    def close(self) -> None:
        listed = self.listed
        listed.cells, listed.filled, listed.tail, listed.samples = self._before
        listed.is_open = listed.is_ring = False

    def open(self) -> None:
        self.close()
        self.listed.open(self.samples, max(self.size + _RING * (not self.is_sized), 1), not self.is_sized)


class Recording:
    """Of ``trip(i)`` for each `i` from `start` to `stop`, or until it says in `ending` that the loop is over."""

    def __init__(
        self, capture: Capture, site: Site, blocks: Sequence[Any], parts: Sequence[Any], ending: Ending
    ) -> None:
        self._capture, self._site, self._blocks, self._ending = capture, site, blocks, ending
        self._roots = [*blocks, *parts, ending]
        self._dead = variables_of(blocks, site.dead)
        self._tables: list[_Table] = []
        unbind(self._dead)
        self.state = State(self._roots, capture.names)

    def run(self, trip: Callable[[Value], None], start: Value, stop: Value, may_peel: bool) -> None:
        """Raises if Python has to make the next trip, which then finds all as it was."""
        self._trip, self._start, self._stop, self._may_peel = trip, start, stop, may_peel
        self._trips = None if isinstance(stop, Tracer) or stop >= ENDLESS else int(stop - start)
        frozen = self._capture.frozen
        known = len(frozen)
        try:
            recorded = self._settled()
            results = self._results(recorded)
        except BaseException:
            del frozen[known:]
            for table in self._tables:
                table.close()
                for slot in table.slots:
                    slot.restore()
            raise
        has_trips = self._trips is not None and self._ending.goes_on is True
        self._carries.finish(results, has_trips, self._ending)
        outside = self._capture.outside.slots
        self.changed = [x.slot.name for place, x in self._carries.slots.items() if place in outside]
        del self.state, self._carries
        for table in self._tables:
            _release(table)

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
            carries, routine = self._carries, recorded.routine
            marks = [False, *self._varies, *map(is_active, recorded.captured)]
            before, count = (self._varies, self._tags), len(carries.first)
            self._tags = self._tags | tags_of(recorded.captured)
            has_layout = carries.has_layout
            self._varies = routine.settled(marks, slopes=True)[1 : 1 + count]
            is_settled = carries.has_settled()
            if not has_layout:
                self._guess_varies()
            elif is_settled and before == (self._varies, self._tags) and not self._is_resized(recorded):
                return recorded
            self._carries.again()
        raise Unforeseen("each recording of it shows something new")

    def _begin(self) -> None:
        site, ending = self._site, self._ending
        assigned = variables_of(self._blocks, site.live)
        # An operator in place leaves a name with its array.
        guesses = [x for x in assigned if x.name not in site.updated or not getattr(x.value, "ndim", 0)]
        guesses += [
            Attribute(x.listed, "filled") for x in self._tables if x.samples and x.size != x.listed.filled
        ]
        exits = [Attribute(ending, "goes_on")] * (self._stop is ENDLESS or site.jumps)
        self._carries, self._tags = Carries(self._capture, self.state, [*exits, *guesses]), self.state.tags
        cells = (cell for x in self._tables for cell in x.listed.cells)
        self._carries.written += [self.state.memories[id(cell)] for cell in cells]
        self._carries.start()
        self._guess_varies()

    def _guess_varies(self) -> None:
        self._varies = [bool(self._tags) and x.dtype.kind in "fc" for x in self._carries.first]

    def _recorded(self) -> Recorded:
        forms = [form_of(Variable(x.shape, x.dtype)) for x in self._carries.first]
        staging = self.staging = Staging(self._tags, self._trips or 1)
        staging.has_state = True
        self._capture.recordings.append(self)
        try:
            return stage(staging, self._traced_trip, [emptied(ZERO), *forms], [False, *self._varies])
        finally:
            self._capture.recordings.pop()
            self._raise_misfit()

    _misfit: Exception | None = None

    def _raise_misfit(self) -> None:
        if self._misfit:
            raise self._misfit

    def _traced_trip(self, at: Value, *values: Value) -> Values:
        capture, carries = self._capture, self._carries
        known = len(capture.frozen)
        try:
            carries.enter(values)
            self._trip(at)
            try:
                changes = self.state.changed({slot.place for slot in self._dead})
                for grown, items in changes.lists:
                    capture.ask_for(Wanted(grown, items))
                outputs = carries.leave(changes, values)
                if self._may_peel and any(
                    x.is_empty and x.slot.holder is not self._ending for x in carries.slots.values()
                ):
                    raise Misfit("a variable that has no value before it")
            except (Misfit, Unforeseen) as misfit:
                self._misfit = misfit
                self.staging.give_up(str(misfit), is_final=True)
            if carries.has_layout:
                require_unchanged(capture.frozen)
            return outputs
        finally:
            self.state.restore()
            capture.frozen[known:] = (x for x in capture.frozen[known:] if not isinstance(x.thing, Memory))

    def _make_room(self, wanted: Wanted) -> None:
        holder = wanted.holder
        owners = (x.thing for x in self.state.found.values() if type(x.thing) is Listed)
        listed = next((x for x in owners if x is holder or x.tail is holder), None)
        table = next((x for x in self._tables if x.listed is listed), None)
        if table is None:
            slots = [] if listed is not None else self.state.holders_of(holder)
            if slots is None:
                raise Unforeseen(
                    "it changes a list that it reaches through a tuple or a method, or goes through"
                )
            listed = Listed(self._capture, list(holder)) if listed is None else listed
            self._tables.append(table := _Table(listed, slots))
            self._capture.has_lists = True
            for slot in slots:
                slot.put(slot.holder, listed)
        table.samples += wanted.items
        table.is_sized = False
        self._reopen()

    def _reopen(self) -> None:
        for table in self._tables:
            table.open()
        self.state = State(self._roots, self._capture.names)
        self._begin()

    def _is_resized(self, recorded: Recorded) -> bool:
        """Give each list the rows that it will have at the end, unless it has those already."""
        tables = [x for x in self._tables if not x.is_sized]
        for table in tables:
            count, table.is_sized = Attribute(table.listed, "filled"), True
            if count.place in self._carries.slots:
                table.size = int(pin(self._last(recorded, self._carries.number_of(count))))
        if tables:
            self._reopen()
        return bool(tables)

    def _exits(self, routine: Routine) -> bool:
        goes_on = Attribute(self._ending, "goes_on")
        if goes_on.place not in self._carries.slots:
            return False
        return routine.outputs[0] is not routine.carries[0] or self._ending.goes_on is not True

    def _counted(self, routine: Routine, at: int) -> Value:
        """The last value of a carry that only counts the trips, or else None."""
        stride = stride_of(routine, routine.carries[at], routine.outputs[at])
        if stride is None or self._exits(routine) or self._stop is ENDLESS:
            return None
        first = self._carries.first[at]
        return first + (self._stop - self._start) * stride if stride else first

    def _last(self, recorded: Recorded, at: int) -> Value:
        """The last value of one carry, by a loop that computes no more than that needs."""
        if (count := self._counted(recorded.routine, at)) is not None:
            return count
        exits, values = self._exits(recorded.routine), [*self._carries.first, *recorded.captured]
        body, kept = narrowed(recorded.routine, [0] * exits + [at], nothing)
        return self._repeated(body, [values[k] for k in kept], exits)[kept.index(at)]

    def _repeated(self, routine: Routine, values: Values, exits: bool) -> list[Value]:
        require_kept(values)
        is_capped = self._stop is ENDLESS and current.notes is not None and current.notes.is_unread
        stop = np.int64(WITNESSED_TRIPS[bool(running.engine)]) if is_capped else self._stop
        results = repeat(routine, self._start, stop, values, None, exits)[1]
        if is_capped:
            forbid(results[0], reason="it makes too many trips")
        return results

    def _results(self, recorded: Recorded) -> Values:
        routine, first = recorded.routine, self._carries.first
        exits, results = self._exits(routine), None
        if self._stop is ENDLESS and not exits:
            raise Unforeseen("it does not seem to end")
        if self._trips and not exits:
            unindexed = Routine([*routine.inputs[1:], routine.inputs[0]], routine.steps, routine.outputs)
            others = [*recorded.captured, Lanes(np.arange(self._start, self._stop))]
            results = quiet().run(independent_scan, unindexed, first, others, self._trips)
        if results is None:
            results = self._repeated(routine, [*first, *recorded.captured], exits)
        results = [
            y if (count := self._counted(routine, at)) is None else count for at, y in enumerate(results)
        ]
        for table in self._tables:
            if (count := Attribute(table.listed, "filled")).place in self._carries.slots:
                at = self._carries.number_of(count)
                forbid(results[at] != table.size, reason="the length of a list depends on its early items")
                results[at] = np.int64(table.size)
        return results


def _release(table: _Table) -> None:
    """If anything else holds the user's own list, that gets the items."""
    listed = table.listed
    listed.is_open, listed.filled = False, as_value(listed.filled)
    if not table.slots:
        return
    box = [table.slots[0].value]
    for slot in table.slots:
        slot.value = None
    if is_held(box, 0) and len(listed) > _MANY_ITEMS:
        gc.collect()  # the holder may be garbage in a cycle
    if is_held(box, 0):
        box[0][:] = listed.real()
        for slot in table.slots:
            if slot.get() is listed:
                slot.put(slot.holder, box[0])
