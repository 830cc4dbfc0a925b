"""All that the function of a solver can read, and whether it changes any of that."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from duals._adapt.arrays.promotable import PromotableArray
from duals._adapt.arrays.work import current
from duals._array.handle import Handle, unwrap
from duals._array.views import borrow
from duals._control.purity import SavedCells
from duals._core.notes import Doubt, doubt, listeners
from duals._core.tags import Tracer, peek
from duals._core.types import Value
from duals._native.misses import Untraceable
from duals._native.state.copies import Copier
from duals._native.state.facts import Slot
from duals._native.state.found import Found
from duals._native.state.snapshot import Snapshot
from duals._solvers.callbacks import for_user
from duals._tricks.callers import unwatched

HOLDERS: set[type] = set()  # our own classes whose attributes may be parameters
_MOST_COPIED = 100_000  # entries
STATE = Doubt(
    "decision",
    "the function of a solver stores something, which then follows the solver's steps",
    "Compute what you need from the solver's result.",
)


class Reach(Snapshot):
    """All that a callback can read. It `is_whole` unless that includes something like an iterator."""

    is_whole = True

    def __init__(self, things: tuple[Any, ...]) -> None:
        self.things = things
        super().__init__([things], (), set(), HOLDERS)

    def _unreadable(self, found: Found, why: str) -> None:
        self.is_whole = False

    def _child(self, parent: Found, thing: Any) -> None:
        # A promotable array could take no number of ours while we held its memory.
        if type(parent.thing) is not PromotableArray:
            super()._child(parent, thing)

    @functools.cached_property
    def _slots(self) -> list[Slot]:
        return self.replaceable()

    def copied(self, new: dict[int, Any]) -> tuple[Any, ...]:
        """The things, with `new` objects in place of those that have these identities."""
        places = {slot.place: new[id(slot.value)] for slot in self._slots if id(slot.value) in new}
        return Copier(self, places)(self.things)  # type: ignore[no-any-return]

    def buffers(self) -> dict[int, Value]:
        """The present values of the arrays into which it may put its result, by their identities.

        Each run can have copies of its own, unless another array shares their memory.
        """
        things = (found.thing for found in self.found.values())
        arrays = {id(x): x for x in things if type(x) is np.ndarray or issubclass(type(x), Handle)}
        values = {at: unwrap(current(x)) for at, x in arrays.items() if x.ndim and x.dtype.kind in "fc"}
        memory = {at: peek(x) for at, x in values.items()}
        found = {id(slot.value) for slot in self._slots} & values.keys()

        def is_a_buffer(at: int) -> bool:
            others = (x for other, x in memory.items() if other != at)
            is_small = memory[at].size <= _MOST_COPIED and memory[at].flags.writeable
            return is_small and not any(np.may_share_memory(memory[at], x) for x in others)

        return {
            at: for_user(values[at]) if values[at] is memory[at] else values[at]
            for at in filter(is_a_buffer, found)
        }

    @functools.cached_property
    def tracers(self) -> list[Value]:
        things = (x.thing for x in self.found.values())
        values = (borrow(x) if issubclass(type(x), Handle) else x for x in things)
        return [x for x in values if issubclass(type(x), Tracer) and x.tag.alive]


class Baseline(Reach):
    """All that a callback can read, as it is now."""

    def __init__(self, things: tuple[Any, ...]) -> None:
        super().__init__(things)
        self.keep()
        self._cells = SavedCells(self)

    def has_changed(self) -> bool:
        """In more than a count."""
        return self._cells.are_written() or self.has_logged() or bool(self.changes())

    def restore(self, tallies: bool = True) -> None:
        self._cells.restore()
        self.undo(self.changes())
        self.undo_tallies(self.moved_tallies() if tallies else [])


def baseline(things: tuple[Any, ...]) -> Baseline | None:
    """None if they reach too much to compare."""
    try:
        with unwatched():
            return Baseline(things)
    except Untraceable:
        return None


def doubt_stored(before: Baseline) -> bool:
    """A solver's function has stored something. True if the witness now wants that to be something else."""
    doubt(STATE)
    for notes in listeners():
        notes.has_stored = True
        if notes.jolts is not None:
            notes.jolts.append(before.restore)
            return True
    return False
