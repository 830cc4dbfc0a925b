"""Lists and arrays of integers that a loop writes to. Neither can hold a stand-in, so one takes its place."""

import gc
from typing import Any

import numpy as np

from duals._adapt.arrays.holders import is_held
from duals._array.handle import as_value, new_handle
from duals._array.tracked import TrackedArray
from duals._array.views import Cell, view_of
from duals._core.tags import Tracer
from duals._loops.schedule import Unforeseen
from duals._loops.staging import forbid
from duals._native.capture.lists import GAP, Listed
from duals._native.capture.sharing import ALIASED, give_up
from duals._native.capture.state import State
from duals._native.state.facts import Attribute, Slot

_MANY_ITEMS = 200  # that take longer to trace one by one than a collection does
_RING = 16  # spare rows, as far back as the length of a list can depend on its items


class Replacement:
    """The `stand_in` is in all the slots in which the loop finds the user's own thing."""

    cells: tuple[Cell, ...]

    def __init__(self, stand_in: Any, original: Any, state: State) -> None:
        if (slots := state.holders_of(original)) is None:
            raise Unforeseen(f"it changes a {type(original).__name__} that is in a tuple, or has a view")
        self.stand_in, self._slots = stand_in, slots
        for slot in slots:
            slot.put(slot.holder, stand_in)

    def open(self) -> None:
        """Before a recording."""

    def undo(self) -> None:
        for slot in self._slots:
            slot.restore()

    def _boxed(self, is_dear: bool) -> list[Any]:
        """The user's own thing, to which nothing of ours refers any more."""
        box = [self._slots[0].value]
        for slot in self._slots:
            slot.value = None
        if is_dear and is_held(box, 0):
            gc.collect()  # the holder may be garbage in a cycle
        return box

    def _give_back(self, original: Any) -> None:
        for slot in (x for x in self._slots if x.get() is self.stand_in):
            slot.put(slot.holder, original)

    def finish(self) -> None:
        raise NotImplementedError


class Integers(Replacement):
    def __init__(self, array: Any, state: State) -> None:
        if not array.flags.writeable:
            raise Unforeseen("it writes to a read-only array")
        super().__init__(new_handle(TrackedArray, array.copy("K")), array, state)
        self.cells = (view_of(self.stand_in).cell,)

    def finish(self) -> None:
        is_traced = isinstance(value := self.cells[0].value, Tracer)
        box = self._boxed(is_dear=is_traced)
        if not is_traced:
            box[0][...] = value
            self._give_back(box[0])
        elif is_held(box, 0):
            give_up(ALIASED)


class Table(Replacement):
    """For a list, or for the `Listed` that stands for it already."""

    def __init__(self, listed: Listed, original: list[Any] | None, state: State) -> None:
        self.stand_in, self._slots = listed, []
        if original is not None:
            super().__init__(listed, original, state)
        self._before = listed.cells, listed.filled, listed.tail, listed.template
        self.samples, self.size, self.is_sized = list[Any](), len(listed), True
        self.grows = False

    @property
    def count(self) -> Slot:
        return Attribute(self.stand_in, "filled")

    def _close(self) -> None:
        listed = self.stand_in
        listed.cells, listed.filled, listed.tail, listed.template = self._before
        listed.is_open, listed.ring, listed.gaps = False, None, None

    def open(self) -> None:
        self._close()
        self.stand_in.open(self.samples, max(self.size, 1) if self.is_sized else self.size + _RING)
        self.stand_in.ring = None if self.is_sized else range(self.size, self.size + _RING)
        self.stand_in.grows = self.grows
        self.cells = (*self.stand_in.cells, *filter(None, [self.stand_in.gaps]))

    def undo(self) -> None:
        self._close()
        super().undo()

    def finish(self) -> None:
        """If anything else holds the user's own list, that gets the items."""
        listed = self.stand_in
        if listed.gaps:
            forbid(listed.gaps.value, reason=GAP)
        listed.gaps, listed.is_open, listed.filled = None, False, np.int64(as_value(listed.filled))
        if self._slots and is_held(box := self._boxed(len(listed) > _MANY_ITEMS), 0):
            box[0][:] = listed.real()
            self._give_back(box[0])
