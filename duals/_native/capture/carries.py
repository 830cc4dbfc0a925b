"""What a loop carries from trip to trip, as far as its recordings have shown."""

import itertools
from collections.abc import Iterable, Sequence
from types import CellType
from typing import Any

import numpy as np

from duals._core.types import Value
from duals._loops.constants import zeros
from duals._loops.staging import forbid
from duals._native.capture.session import Capture
from duals._native.capture.sharing import Edges, Saved, connect, edges_among, is_spoiled
from duals._native.capture.state import Changes, State, Stateful
from duals._native.capture.templates import (
    Leaf,
    Misfit,
    Template,
    aligned,
    filled,
    is_numeric,
    leaves_in,
    leaves_of,
    mutables_in,
)
from duals._native.state.facts import MISSING, Slot
from duals._rules.constant import logical_not
from duals._tricks.callers import unwatched

_WIDE = {np.dtype(kind) for kind in (bool, int, float, complex)}


class _Carried:
    """A slot that changes. If it is empty at first, a last carry says whether it has been filled."""

    def __init__(self, slot: Slot) -> None:
        self.slot, self.is_empty = slot, slot.value is MISSING
        is_a_variable = type(slot.holder) is CellType or isinstance(slot.holder, Stateful)
        # Code can ask whether an attribute or a key is there, and each trip would get the first one's answer.
        self.is_empty &= is_a_variable
        self._seen = [] if self.is_empty else [slot.value]
        self.template: Any = None

    def take(self, value: Any, every: bool = False) -> bool:
        """Allow for `value` too. True if that is news."""
        before = self.template
        every |= self.is_empty or type(before) is Leaf
        self._seen.append(value)
        try:
            self.template = template = aligned(self._seen, every)
            if not self.is_empty and any(
                map(_is_narrowed, leaves_of(template), leaves_in(template, self._seen[0]))
            ):
                raise Misfit("the dtype of a number")
        except Misfit as misfit:
            raise Misfit(f"{misfit}, in {self.slot.name}" if self.slot.name else misfit) from None
        return bool(template != before)


def _is_narrowed(leaf: Leaf, first: Any) -> bool:
    """Python's 0.1 is not yet the float32 that the first trip makes of it."""
    return leaf.dtype not in _WIDE and getattr(first, "dtype", None) != leaf.dtype


class Carries:
    """The leaves of the slots that change, then the flags of the empty ones, and then the written arrays."""

    def __init__(self, capture: Capture, state: State, guesses: Iterable[Slot]) -> None:
        self._capture, self._state = capture, state
        self.slots: dict[Any, _Carried] = {}
        self.written: list[Saved] = []
        self._spoiled: list[Saved] = []
        for slot in guesses:
            if is_numeric(slot.value):
                self.slots[slot.place] = carried = _Carried(slot)
                carried.take(slot.value, every=True)

    def lay_out(self) -> None:
        """With the state as it is before the loop, prepare a recording."""
        self.written = [x for x in self.written if x not in self._spoiled]
        self._layout: list[tuple[_Carried, Template]] = [(x, x.template) for x in self.slots.values()]
        self._empty = [x for x in self.slots.values() if x.is_empty]
        self.leaves = [leaf for _, template in self._layout for leaf in leaves_of(template)]
        items = self._items([zeros(leaf.shape, leaf.dtype) for leaf in self.leaves])
        self.first = [leaf.value_of(x) for leaf, x in zip(self.leaves, items, strict=True)]
        self.first += [np.False_] * len(self._empty) + [x.value() for x in self.written]
        self._first_mutables = self._mutables()
        named = {id(x) for x in self._first_mutables if len(self._state.holders_of(x) or ()) != 1}
        self._capture.require_own(self._first_mutables, named)
        self._edges = self._edges_among(items)
        self.has_layout = True  # until a trip has changed more, or otherwise
        self._last_edges: Edges = set()
        self._shared: set[int] = set()

    def number_of(self, slot: Slot) -> int:
        before = itertools.takewhile(lambda x: x[0].slot.place != slot.place, self._layout)
        return sum(len(leaves_of(template)) for _, template in before)

    def _edges_among(self, items: list[Any]) -> Edges:
        return edges_among(dict(enumerate(items)), self._state.memories.values())

    def _items(self, otherwise: Sequence[Value]) -> list[Any]:
        """In the slots. An empty one has its part of `otherwise`."""
        items: list[Any] = []
        for carried, template in self._layout:
            if (x := carried.slot.get()) is MISSING:
                pairs = zip(leaves_of(template), otherwise[len(items) :], strict=False)
                items += [leaf.for_user(value) for leaf, value in pairs]
            else:
                items += leaves_in(template, x)
        return items

    def _mutables(self) -> list[Any]:
        found = ((template, x.slot.get()) for x, template in self._layout if not x.is_empty)
        return [x for template, value in found for x in mutables_in(template, value)]

    def _install(self, values: Sequence[Value], edges: Edges, is_final: bool) -> None:
        items = [leaf.for_user(value) for leaf, value in zip(self.leaves, values, strict=False)]
        rest = iter(items)
        for carried, template in self._layout:
            value = filled(template, rest)
            if is_final or not carried.is_empty or not carried.slot.name:  # ours, whose flags tell
                carried.slot.put(carried.slot.holder, value)
        for memory, value in zip(self.written, values[len(items) + len(self._empty) :], strict=False):
            memory.put(value)
        for memory in self._spoiled:
            memory.spoil()
        connect(edges, dict(enumerate(items)), self._capture.frozen)

    @unwatched()
    def enter(self, values: Sequence[Value]) -> None:
        """Make the state that of any trip."""
        self._install(values, self._edges, is_final=False)
        self._capture.freeze(self._mutables())  # a write would have to reach what they are copies of

    @unwatched()
    def leave(self, changes: Changes, values: Sequence[Value]) -> Sequence[Value]:
        """The carries after a trip that began with these `values`, unless it has shown something new."""
        slots = {x.place: x for x in (*changes.slots, *(x.slot for x in self.slots.values()))}
        for place, slot in slots.items():
            if (value := slot.get()) is not MISSING or slot.value is not MISSING:
                self.has_layout &= not self.slots.setdefault(place, _Carried(slot)).take(value)
        for memory in changes.memories:
            kind = self._spoiled if is_spoiled(memory.value()) else self.written
            if memory not in kind and memory not in self._spoiled:
                kind.append(memory)
                self.has_layout = False
        if not self.has_layout:
            return values
        items = self._items(values)
        self._last_edges |= self._edges_among(items)
        self._capture.require_own(self._mutables(), self._state.found)
        self._shared |= self._capture.freeze_shared([self._mutables()], self._state)
        flags = zip(self._empty, values[len(items) :], strict=False)
        return [
            *(leaf.value_of(x) for leaf, x in zip(self.leaves, items, strict=True)),
            *(flag if x.slot.get() is MISSING else np.True_ for x, flag in flags),
            *(x.value() for x in self.written),
        ]

    def has_all_edges(self) -> bool:
        """Whether the last recording has allowed for all the aliases that it has made. The next one does."""
        is_known, self._edges = self._last_edges <= self._edges, self._edges | self._last_edges
        return is_known

    def leaves_python(self) -> bool:
        """Whether the last recording has turned one of Python's numbers into NumPy's."""
        pairs = (
            x for y, old in self._layout for x in zip(leaves_of(old), leaves_of(y.template), strict=False)
        )
        return any(old.kind == "python" != new.kind for old, new in pairs)

    @property
    def has_unbound(self) -> bool:
        return any(x.is_empty and x.slot.name for x in self.slots.values())

    def require_bound(self, values: Sequence[Value]) -> None:
        for carried, flag in zip(self._empty, values[len(self.leaves) :], strict=False):
            if carried.slot.name:
                forbid(logical_not(flag), reason=f"{carried.slot.name} may have no value after it")

    def finish(self, values: Sequence[Value], has_trips: bool) -> None:
        """Make the state that after the loop."""
        capture = self._capture
        if not has_trips:
            self._shared |= capture.freeze_shared([self._first_mutables], self._state)
        self._install(values, self._last_edges if has_trips else self._edges, is_final=True)
        capture.freeze(x for at, x in enumerate(self._mutables()) if at in self._shared)
