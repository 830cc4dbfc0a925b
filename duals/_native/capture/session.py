"""One run of `f` in which its loops are recorded."""

import collections
import contextlib
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from duals._array.handle import Handle, unwrap
from duals._array.python_numbers import EXACT_INTS, as_number
from duals._core.notes import Notes
from duals._core.session import session
from duals._core.tags import is_staged, outermost_trace
from duals._core.types import Value
from duals._loops.staging import forbid
from duals._native.capture.blocks import Blocks
from duals._native.capture.lists import Listed, Wanted
from duals._native.capture.sharing import Frozen, Rows, give_up
from duals._native.capture.state import State
from duals._native.capture.templates import Leaf, Misfit, has_identity
from duals._native.state.snapshot import Snapshot
from duals._rules.constant import logical_not


class Confirmed(BaseException):
    """The rest of a plain call would only repeat what has had its witness."""


def places_of(notes: Notes) -> set[Any]:
    return {(reason, place) for reason, places in notes.doubts.items() for place in places}


class Seen(NamedTuple):
    """What earlier runs of `f` have shown of its loops, by their blocks."""

    deciding: set[CodeType]  # those that have made guards when they were unrolled
    marks: dict[Hashable, list[bool]]  # which carries have had derivatives


class Capture:
    """`outside` has what `f` can reach."""

    blocks = Blocks

    def __init__(self, outside: Snapshot, seen: Seen) -> None:
        self.outside, (self.deciding, self.marks) = outside, seen
        self.recordings: list[Any] = []  # of the loops whose bodies are running, from the outermost
        self.words: set[str] = set()  # in the code of the outermost of those, or of the last
        self.places: dict[str, None] = {}  # of the loops that have been compiled as loops
        self.changing: list[str] = []  # those that have changed something outside
        self.frozen: list[Frozen] = []
        self.witnessed: set[Any] = set()  # the doubts, each with its place, that have had a witness
        self.doubts: set[Any] = set()  # those of the trace that this run confirms
        self.awaited = -1  # and how many of its transforms outside recorded loops have had any
        self.has_lists = False
        self.failures = collections.Counter[CodeType]()  # of recordings, by block
        self.plain_trips = 0  # that Python has made on constants

    def freeze(self, containers: Iterable[Any]) -> None:
        self.frozen += map(Frozen, containers)

    def freeze_shared(self, alternatives: Sequence[list[Any]], state: State) -> set[int]:
        """Those containers that may have other names, and their numbers in any of the `alternatives`."""
        frozen, numbers = {id(x.thing) for x in self.frozen}, set()
        for containers in alternatives:
            counts = collections.Counter(map(id, containers))
            for at, x in enumerate(containers):
                if counts[id(x)] > 1 or id(x) in frozen or id(x) in state.found:
                    numbers.add(at)
                    self.freeze([x] * (id(x) not in frozen))
        return numbers

    def require_own(self, containers: list[Any], others: Container[int]) -> None:
        """A copy can stand for an object that has an identity only if that has no other name."""
        counts = collections.Counter(map(id, containers))
        for x in (x for x in containers if has_identity(x) and (counts[id(x)] > 1 or id(x) in others)):
            raise Misfit(f"which {type(x).__name__} a name refers to")

    def ask_for(self, wanted: Wanted) -> None:
        """Restart the outermost recording that began with this list, if there is one."""
        for recording in self.recordings:
            if id(wanted.holder) in recording.state.found:
                wanted.recording = recording
                raise wanted

    def after_witness(self, notes: Notes) -> None:
        self.witnessed |= places_of(notes)
        self.awaited -= 1
        if not self.awaited and self.doubts <= self.witnessed:
            raise Confirmed

    def after_caching(self, f: Any) -> None:
        """No recording can undo the new entry, or a change to it. A cache of this run's goes with the run."""
        if self.recordings and f not in self.outside.caches and (trace := outermost_trace()):
            trace.give_up("it fills a cache")
        for outermost in self.recordings[:1]:
            outermost.staging.give_up("it fills a cache", is_final=True)

    def before_writing(self, x: Any, key: Any = None, value: Any = None) -> None:
        """To a list or a plain array."""
        if type(x) is not np.ndarray:
            if isinstance(key, Handle) and is_staged(unwrap(key)):
                self.ask_for(Wanted(x, [value]))
        elif x.dtype.kind in "biu":
            self.ask_for(Wanted(x if x.base is None else x.base, []))

    def item(self, x: Any, key: Any) -> Any:
        """Of a list, a tuple or a dict, by a staged `key`."""
        if type(x) is dict:
            forbid(logical_not(unwrap(self.holds(x, key))), reason="a key is missing")
            x, key = list(x.values()), np.argmax(key == np.array(list(x)))
        listed = Listed(self, list(x))
        listed.open([], len(x))
        return listed[key]

    def listed(self, item: Leaf, table: Value) -> Listed:
        listed = Listed(self, [])
        listed.template, listed.cells, listed.filled = item, (Rows(table),), np.int64(table.shape[0])
        return listed

    def holds(self, container: Any, key: Any) -> Any:
        """``key in container``, for a staged `key`, with no decision."""
        if not all(type(x) in (int, float, np.int64, np.float64) and abs(x) < EXACT_INTS for x in container):
            give_up("it looks for a changing number among things that are no numbers")
        return as_number(np.any(key == np.array(list(container))))


@contextlib.contextmanager
def capturing(capture: Capture | None) -> Iterator[None]:
    before, session.capture = session.capture, capture
    try:
        yield
    finally:
        session.capture = before
