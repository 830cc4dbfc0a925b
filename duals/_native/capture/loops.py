"""A `for` or a `while`: which of its trips Python makes, and which are recorded."""

from typing import Any

import numpy as np

from duals._adapt.runtime.operators import operand
from duals._adapt.runtime.protocols import iterated
from duals._array.handle import Handle, unwrap
from duals._array.python_numbers import as_number
from duals._core.notes import innermost
from duals._core.tags import Tracer, expect, is_hollow, is_staged, pin, running_trace
from duals._core.types import Value
from duals._loops.loop import ENDLESS
from duals._loops.staging import Abandoned
from duals._native.capture.recording import Ending, Recording, Site
from duals._native.capture.sequences import Deferred, indexed, made
from duals._native.capture.session import Capture
from duals._native.capture.templates import Misfit
from duals._tricks.callers import raise_if_signalled

FEW_TRIPS = 32  # which are unrolled, unless they take many steps together
MANY_STEPS = 1000
_PLAIN_TRIPS = 2000  # that Python makes on constants, before such loops are compiled too
_MOST_FAILURES = 3  # of the recordings of one loop, which may run many times
_MOST_PEELED = 3  # first trips that Python makes, until the state has a fixed form


class Broken:
    """A trip has ended with `break`."""


class Returned:
    def __init__(self, value: Any) -> None:
        self.value = value


class _Loop:
    def __init__(self, capture: Capture | None, site: Site, *blocks: Any) -> None:
        self._capture, self._site, self._blocks, self._block = capture, site, blocks, blocks[0]
        self._trace, self._ending = running_trace(), Ending()
        self._may_record = capture is not None and capture.failures[self._block.__code__] < _MOST_FAILURES
        self._peeled = 0
        self._reason = ""  # why it is not recorded
        self._steps, self._decisions = self._progress()

    def _progress(self) -> tuple[int, int]:
        return getattr(self._trace, "progress", (0, 0))

    @property
    def _place(self) -> str:
        return f"{self._block.__code__.co_filename}, line {self._block.__code__.co_firstlineno}"

    def _decides(self) -> bool:
        """Whether its trips, if unrolled, would each add to the guards or to the paths."""
        assert self._capture
        is_inner = self._trace is not None and self._trace.is_staging
        return self._block.__code__ in self._capture.deciding or (is_inner and self._site.jumps)

    def _is_long(self, done: int, left: int) -> bool:
        steps = self._progress()[0] - self._steps
        return left > FEW_TRIPS or (left > 2 and done > 0 and steps * left > MANY_STEPS * done)

    def _note_end(self, exit: Any) -> None:
        if exit is not None:
            self._ending.goes_on = False
        if type(exit) is Returned:
            self._ending.has_returned, self._ending.value = True, exit.value
        elif exit is not None and self._site.tells_break:
            self._ending.has_broken = True

    def _trip(self, at: Value) -> None:
        raise NotImplementedError

    def _record(self, done: int, stop: Value, parts: list[Any]) -> bool:
        """Make all the trips from number `done` on, or none."""
        capture, earlier = self._capture, {notes: notes.error for notes in innermost()}
        assert capture
        can_peel = self._peeled < _MOST_PEELED
        try:
            recording = Recording(capture, self._site, self._blocks, parts, self._ending)
            is_known = not isinstance(stop, Tracer)
            is_constant = is_known and self._trace and not recording.state.has_tracers
            if is_constant and self._is_left_to_python(stop - done):
                return False
            is_first = not self._peeled and is_known and stop < ENDLESS and not self._site.jumps
            changed = recording.run(self._trip, np.int64(done), stop, is_first)
        except Abandoned as abandoned:
            if abandoned.staging.alive:  # it is that of a loop around this one
                raise
            self._reason, can_peel = abandoned.reason, not self._peeled
        except Misfit as misfit:
            self._reason = f"it changes {misfit}"
        except Exception as error:
            raise_if_signalled(error)
            self._reason, can_peel = str(error), False
        else:
            capture.places[self._place], self._reason = None, ""
            capture.changing += [f"{self._place}, changes {name}" for name in changed]
            return True
        for notes, before in earlier.items():
            notes.error = before
        if refusal := getattr(self._trace, "refusal", None):
            raise refusal
        self._peeled, self._may_record = self._peeled + 1, can_peel
        capture.failures[self._block.__code__] += not can_peel and not capture.recordings
        return False

    def _is_left_to_python(self, trips: Value) -> bool:
        assert self._capture
        trips = FEW_TRIPS if trips > ENDLESS // 2 else int(trips)
        if self._capture.plain_trips + trips > _PLAIN_TRIPS and trips >= FEW_TRIPS:
            return False
        self._capture.plain_trips += trips
        self._wait = trips
        return True

    _may_end = True  # in another way than by `return`
    _wait = 0  # trips before the next try

    def _exit(self) -> Any:
        """After the recorded trips."""
        ending = self._ending
        has_returned = unwrap(ending.has_returned)
        if pin(has_returned) if is_staged(has_returned) and self._may_end else expect(has_returned, True):
            return Returned(ending.value)
        return Broken() if ending.has_broken else None

    def _report(self, done: int, is_over: bool) -> None:
        """After trips in Python."""
        capture, trace = self._capture, self._trace
        if capture and trace and (decides := self._progress()[1] > self._decisions):
            capture.deciding.add(self._block.__code__)
        if capture and trace and self._reason and not self._may_record and (decides or done >= FEW_TRIPS):
            trace.note_unrolled(self._place, self._reason)
            self._reason = ""


class For(_Loop):
    def __init__(self, capture: Capture | None, site: Site, block: Any, sequence: Any) -> None:
        super().__init__(capture, site, block)
        self._sequence = sequence

    def _trip(self, at: Value) -> None:
        self._note_end(self._block(self._indexed.at(at)))

    def run(self) -> Any:
        done, items, end = 0, None, Broken
        try:
            while True:
                if self._may_record and not self._wait and self._has_recorded(done):
                    return self._exit()
                if items is None:
                    items = iter(iterated(made(self._sequence)))
                if (item := next(items, end)) is end:
                    return None
                if (exit := self._block(item)) is not None:
                    return exit
                done, self._wait, item = done + 1, max(self._wait - 1, 0), None
                if done == FEW_TRIPS:
                    self._report(done, False)
        finally:
            self._report(done, True)

    def _has_recorded(self, done: int) -> bool:
        if (found := indexed(self._sequence)) is None:
            kind = self._sequence.f if type(self._sequence) is Deferred else type(self._sequence)
            self._may_record, self._reason = False, f"it goes through a {kind.__name__} that has no index"
            return False
        self._indexed, length = found, found.length
        if isinstance(length, Tracer):
            if not getattr(self._trace, "pins_ints", False) or is_hollow(length):
                if self._record(done, length, found.boxes):
                    return True
                if is_staged(length):
                    self._trace.give_up(self._reason)  # type: ignore[union-attr]
                self._may_record, self._peeled = True, 0
            length = pin(length)
        left = int(length - done)
        if left > 1 and (self._is_long(done, left) or self._decides()):
            return self._record(done, ENDLESS if length >= ENDLESS else length, found.boxes)
        self._wait = left if done else 0
        return False


class While(_Loop):
    def __init__(self, capture: Capture | None, site: Site, block: Any, test: Any) -> None:
        super().__init__(capture, site, block, test)
        self._test, self._may_end = test, False

    def _truth(self) -> Any:
        """A bool, or the stand-in for one."""
        x = self._test(None)
        if isinstance(x, Handle) and isinstance(unwrap(x), Tracer) and x.size == 1:  # type: ignore[attr-defined]
            return as_number(np.reshape(x if unwrap(x).dtype == bool else x != 0, ())[()])
        return bool(operand(x))

    def _trip(self, at: Value) -> None:
        self._note_end(exit := self._block(None))
        if exit is None:
            self._ending.goes_on = self._truth()
        self._may_end |= type(exit) is not Returned and self._ending.goes_on is not True

    def run(self) -> Any:
        done = 0
        try:
            while (goes_on := self._truth()) is not False:
                is_due = goes_on is not True or self._site.jumps or done >= FEW_TRIPS
                if self._may_record and not self._wait and (is_due or self._decides()):
                    self._ending.goes_on, self._may_end = goes_on, goes_on is not True
                    if self._record(done, ENDLESS, []):
                        return self._exit()
                    if not self._may_record and isinstance(goes_on, Handle) and is_staged(unwrap(goes_on)):
                        self._trace.give_up(self._reason)  # type: ignore[union-attr]
                if not goes_on:
                    break
                if (exit := self._block(None)) is not None:
                    return exit
                done, self._wait = done + 1, max(self._wait - 1, 0)
                if done == FEW_TRIPS:
                    self._report(done, False)
            return None
        finally:
            self._report(done, True)
