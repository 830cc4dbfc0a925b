"""A decision in the body of a loop, whose paths are joined where its statement ends."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from duals._core.types import Value
from duals._loops import paths
from duals._loops.schedule import Unforeseen
from duals._loops.staging import Staging
from duals._native.capture.lists import Wanted
from duals._native.capture.session import Capture
from duals._native.capture.sharing import Edges, Saved, connect, edges_among, is_spoiled, require_unchanged
from duals._native.capture.state import State, Stateful, unbind, variables_of
from duals._native.capture.templates import (
    Misfit,
    Template,
    aligned,
    filled,
    leaves_in,
    leaves_of,
    mutables_in,
)
from duals._native.misses import Untraceable
from duals._native.state.facts import Slot
from duals._tricks.callers import unwatched


class _Outcome(NamedTuple):
    """What one path has done."""

    slots: dict[Any, tuple[Slot, Any]]  # by their places
    values: dict[Saved, Value]
    sharers: dict[Saved, Any]


class _Result(Stateful):
    __slots__ = carried = ("value",)
    value: Any


class _Branching:
    def __init__(self, capture: Capture, block: Any, dead: Sequence[str]) -> None:
        self._capture, self._block, self.result = capture, block, _Result()
        self._dead = variables_of([block], dead)
        self._state = State([block, self.result], capture.outside)
        self._outcomes: list[_Outcome] = []
        self._has_ended, self._fits = False, True
        self._edges: Edges = set()
        self._mutables: list[list[Any]] = []

    def run(self) -> list[Value]:
        self._has_ended = False
        self.result.value = self._block(None)
        self._has_ended = True
        return []

    @unwatched()
    def undo(self) -> None:
        state = self._state
        try:
            if self._has_ended:
                changes = state.changed({slot.place for slot in self._dead})
                for grown, items in changes.lists:
                    self._capture.ask_for(Wanted(grown, items))
                self._fits &= not changes.lists
                slots = {slot.place: (slot, slot.get()) for slot in changes.slots}
                values = {x: x.value() for x in changes.memories}
                self._outcomes.append(
                    _Outcome(slots, values, {x: x.sharers for x in state.memories.values()})
                )
        except (Misfit, Unforeseen):
            self._fits = False
        finally:
            state.restore()

    @unwatched()
    def outputs(self) -> list[Callable[[], list[Value]]] | None:
        outcomes = self._outcomes
        slots = {place: slot for x in outcomes for place, (slot, _) in x.slots.items()}
        self._templates: dict[Slot, Template] = {}
        try:
            for place, slot in slots.items():
                found = [x.slots.get(place, (slot, slot.value))[1] for x in outcomes]
                self._templates[slot] = aligned(found)
            for outcome in outcomes:
                values = (
                    (x, outcome.slots.get(y.place, (y, y.value))[1]) for y, x in self._templates.items()
                )
                self._capture.require_own(
                    [x for pair in values for x in mutables_in(*pair)], self._state.found
                )
        except Misfit:
            return None
        self._spoiled = [memory for x in outcomes for memory, value in x.values.items() if is_spoiled(value)]
        self._written = [x for x in {k: None for x in outcomes for k in x.values} if x not in self._spoiled]
        return [functools.partial(self._values, x) for x in outcomes] if self._fits else None

    @unwatched()
    def _values(self, outcome: _Outcome) -> list[Value]:
        for slot, value in outcome.slots.values():
            slot.put(slot.holder, value)
        for memory, value in outcome.values.items():
            memory.put(value)
        for memory, sharers in outcome.sharers.items():
            memory.sharers = sharers
        try:
            templates = self._templates.items()
            items = [x for slot, template in templates for x in leaves_in(template, slot.get())]
            self._mutables.append(
                [x for slot, template in templates for x in mutables_in(template, slot.get())]
            )
            self._edges |= edges_among(dict(enumerate(items)), outcome.sharers)
            leaves = (leaf for _, template in templates for leaf in leaves_of(template))
            values = [leaf.value_of(x) for leaf, x in zip(leaves, items, strict=True)]
            return [*values, *(memory.value() for memory in self._written)]
        finally:
            self._state.restore()

    @unwatched()
    def apply(self, values: Sequence[Value]) -> None:
        capture, templates = self._capture, self._templates.items()
        shared = capture.freeze_shared(self._mutables, self._state)
        leaves = [leaf for _, template in templates for leaf in leaves_of(template)]
        items = [leaf.for_user(value) for leaf, value in zip(leaves, values, strict=False)]
        rest = iter(items)
        for slot, template in templates:
            slot.put(slot.holder, filled(template, rest))
        copies = [x for slot, template in templates for x in mutables_in(template, slot.get())]
        capture.freeze(copies[at] for at in shared)
        for memory, value in zip(self._written, values[len(leaves) :], strict=True):
            memory.put(value)
        for memory in self._spoiled:
            memory.spoil()
        connect(self._edges, dict(enumerate(items)), capture.frozen)
        unbind(self._dead)
        require_unchanged(capture.frozen)


def joined(capture: Capture, staging: Staging, block: Any, dead: Sequence[str]) -> Any:
    """The result of `block`. If its paths cannot be joined, each goes on through the rest of the body."""
    mark = staging.mark()
    if mark.joins is not False:
        try:
            part = _Branching(capture, block, dead)
        except (Untraceable, Unforeseen):
            part = None
        values = paths.joined(staging, mark, part) if part else None
        if part and values is not None:
            part.apply(values)
        if part and mark.joins is not None:
            return part.result.value
        mark.joins = False
    return block(None)
