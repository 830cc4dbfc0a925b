"""A `for` or a `while`: which of its trips Python makes, and which are recorded."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from duals._adapt.runtime.operators import operand
from duals._adapt.runtime.protocols import iterated
from duals._array.handle import Handle, unwrap
from duals._array.python_numbers import as_number
from duals._core.tags import (
    Tracer,
    expect,
    is_hollow,
    is_recording,
    is_staged,
    outermost_trace,
    pin,
    running_trace,
)
from duals._core.types import Value
from duals._loops.loop import ENDLESS, MOST_PEELED
from duals._loops.paths import Trial
from duals._loops.staging import Abandoned
from duals._native.capture.recording import Ending, Recording, Site, Unwitnessed
from duals._native.capture.sequences import Deferred, Indexed, indexed, made
from duals._native.capture.session import Capture
from duals._native.capture.templates import Misfit

FEW_TRIPS, MANY_STEPS = 32, 1000  # So few are unrolled, unless together they take so many.
PLAIN_TRIPS = 2000  # that Python makes on constants, before such loops are compiled too
_MOST_INNER_TRIPS = 100_000
_MOST_FAILURES = 3  # of the recordings of one loop, which may run many times
_PEELS: dict[type, int] = {Abandoned: 1, Misfit: MOST_PEELED}  # trips that may cure such a failure
_OVER, _RECORDED = object(), object()


class Broken:
    """A trip has ended with `break`."""


class Returned:
    def __init__(self, value: Any) -> None:
        self.value = value


class _Loop:
    _may_end = True  # in another way than by `return`

    def __init__(self, capture: Capture, site: Site, *blocks: Any) -> None:
        self._capture, self._site, self._blocks, self._block = capture, site, blocks, blocks[0]
        self._code, self._ending = blocks[0].__code__, Ending()
        self._trace: Any = running_trace()
        self._is_inner, self._before = is_recording(), self._progress()
        self._done = self._peeled = 0
        self._next_try = 0 if capture.failures[self._code] < _MOST_FAILURES else ENDLESS
        self._reason = ""  # why it is not recorded

    def _progress(self) -> tuple[int, int]:
        return getattr(self._trace, "progress", (0, 0))

    @property
    def _place(self) -> str:
        return f"{self._code.co_filename}, line {self._code.co_firstlineno}"

    def _decides(self) -> bool:
        """Whether its trips, if unrolled, would each add to the guards or to the paths."""
        return self._code in self._capture.deciding or (self._is_inner and self._site.jumps)

    def _note_end(self, exit: Any) -> None:
        if exit is not None:
            self._ending.goes_on = False
        if type(exit) is Returned:
            self._ending.has_returned, self._ending.value = True, exit.value
        elif exit is not None and self._site.tells_break:
            self._ending.has_broken = True

    def _trip(self, at: Value) -> None:
        """Any one, on stand-ins."""
        raise NotImplementedError

    def _record(self, stop: Value, boxes: list[Any]) -> bool:
        """Make all the trips that are left, or none."""
        capture, is_counted = self._capture, not isinstance(stop, Tracer) and stop is not ENDLESS
        with Trial() as trial:
            recording = Recording(capture, self._site, self._blocks, boxes, self._ending)
            if self._trace and not recording.state.has_tracers and self._is_left_to_python(stop):
                return False
            may_peel = is_counted and not self._peeled and not self._site.jumps
            results = recording.run(self._trip, np.int64(self._done), stop, may_peel)
        if not trial.failure:
            capture.places[self._place], self._reason = None, ""
            capture.changing += [f"{self._place}, changes {name}" for name in recording.finish(results)]
            return True
        if trial.failure is Unwitnessed:
            self._next_try = 2 * self._done + 1
            return False
        self._reason = f"it changes {trial.reason}" if trial.failure is Misfit else trial.reason
        if refusal := getattr(outermost_trace(), "refusal", None):
            raise refusal
        self._peeled += 1
        if self._peeled > _PEELS.get(trial.failure, 0):
            self._next_try = ENDLESS
            capture.failures[self._code] += not capture.recordings  # all paths of a body must agree
        return False

    def _is_left_to_python(self, stop: Value) -> bool:
        """For a loop on constants. Python has their exact bits, and takes less time than compiling."""
        trips = FEW_TRIPS if stop is ENDLESS else int(stop - self._done)
        spent = self._done if self._is_inner else self._capture.plain_trips
        if spent + trips > PLAIN_TRIPS and trips >= FEW_TRIPS:
            return False
        self._capture.plain_trips += trips
        self._next_try = self._done + trips
        return True

    def _require_recordable(self, count: Value) -> None:
        """Inside another loop, each trip on a changing `count` would be a path. And no trip may get here."""
        is_stuck = self._done > _MOST_INNER_TRIPS and self._is_inner
        if self._next_try is ENDLESS and (is_staged(count) or is_stuck):
            self._trace.give_up(self._reason or f"the loop at {self._place} cannot be recorded")

    def _exit(self) -> Any:
        """After the recorded trips."""
        has_returned = unwrap(self._ending.has_returned)
        if pin(has_returned) if is_staged(has_returned) and self._may_end else expect(has_returned, True):
            return Returned(self._ending.value)
        return Broken() if self._ending.has_broken else None

    def _next(self) -> Any:
        """The item for a trip that Python is to make. If there is none, `_RECORDED` or `_OVER`."""
        raise NotImplementedError

    def run(self) -> Any:
        try:
            while (item := self._next()) is not _OVER and item is not _RECORDED:
                if (exit := self._block(item)) is not None:
                    return exit
                self._done += 1
                if self._done == FEW_TRIPS:  # in case the trace never gets to the end
                    self._report()
        finally:
            self._report()
        return self._exit() if item is _RECORDED else None

    def _report(self) -> None:
        if decides := self._progress()[1] > self._before[1]:
            self._capture.deciding.add(self._code)
        if (
            self._trace
            and self._reason
            and self._next_try is ENDLESS
            and (decides or self._done >= FEW_TRIPS)
        ):
            reason, self._reason = self._reason, ""
            self._trace.note_unrolled(self._place, reason)


class For(_Loop):
    _indexed: Indexed
    _sizes: list[int]  # of the lists that it goes through, at its start
    _items: Iterator[Any] | None = None

    def __init__(self, capture: Capture, site: Site, block: Any, sequence: Any) -> None:
        super().__init__(capture, site, block)
        self._sequence = sequence

    def _trip(self, at: Value) -> None:
        self._note_end(self._block(self._indexed.at(at)))

    def _next(self) -> Any:
        if self._done >= self._next_try:
            if self._has_recorded():
                return _RECORDED
            if self._next_try is not ENDLESS and isinstance(length := self._indexed.length, Tracer):
                return self._indexed.at(np.int64(self._done)) if pin(length > self._done) else _OVER
        if self._items is None:
            self._items = itertools.islice(iterated(made(self._sequence)), self._done, None)
        return next(self._items, _OVER)

    def _has_recorded(self) -> bool:
        if (found := indexed(self._sequence)) is None:
            kind = self._sequence.f if type(self._sequence) is Deferred else type(self._sequence)
            self._next_try, self._reason = (
                ENDLESS,
                f"it goes through a {kind.__name__}, and cannot index that",
            )
            return False
        sizes = [len(box[0]) for box in found.boxes if isinstance(box[0], list | dict)]
        self._sizes = self._sizes if self._done else sizes
        if sizes != self._sizes:
            self._next_try, self._reason = ENDLESS, "it changes the size of what it goes through"
            return False
        self._indexed, length = found, found.length
        # An int that has been a shape selects a variant anyway, and a known count makes better code.
        if isinstance(length, Tracer) and (is_hollow(length) or not self._trace.pins_ints):
            if (is_recorded := self._record(length, found.boxes)) or self._next_try is not ENDLESS:
                return is_recorded
            self._require_recordable(length)
            self._next_try = self._peeled = 0
        self._indexed = found._replace(length=(length := pin(length)))
        left, steps = int(length - self._done), self._progress()[0] - self._before[0]
        is_long = left > FEW_TRIPS or (left > 2 and steps * left > MANY_STEPS * self._done > 0)
        if left > 1 and (is_long or self._decides()):
            return self._record(ENDLESS if length >= ENDLESS else length, found.boxes)
        self._next_try = self._done + (left if self._done else 1)
        return False


class While(_Loop):
    def __init__(self, capture: Capture, site: Site, block: Any, test: Any) -> None:
        super().__init__(capture, site, block, test)
        self._test = test

    def _truth(self) -> Any:
        """A bool, or the stand-in for one."""
        x = self._test(None)
        if issubclass(type(x), Handle) and isinstance(unwrap(x), Tracer) and unwrap(x).size == 1:
            return as_number(np.reshape(x if unwrap(x).dtype == bool else x != 0, ())[()])
        return bool(operand(x))

    def _trip(self, at: Value) -> None:
        self._note_end(exit := self._block(None))
        if exit is None:
            self._ending.goes_on = self._truth()
        self._may_end |= type(exit) is not Returned and self._ending.goes_on is not True

    def _next(self) -> Any:
        if (goes_on := self._truth()) is False:
            return _OVER
        is_due = goes_on is not True or self._site.jumps or self._done >= FEW_TRIPS or self._decides()
        if is_due and self._done >= self._next_try:
            self._ending.goes_on, self._may_end = goes_on, goes_on is not True
            if self._record(ENDLESS, []):
                return _RECORDED
        self._require_recordable(unwrap(goes_on))
        return None if goes_on else _OVER
