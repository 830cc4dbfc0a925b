"""All that a block can change: seen after one run of it, and then put back."""

import operator
import random
import types
from collections.abc import Hashable, Iterable, Sequence, Set
from typing import Any, ClassVar, NamedTuple

import numpy as np

from duals._array.foreign.homes import is_users
from duals._array.handle import Handle
from duals._array.views import Cell, borrow, is_scalar
from duals._core.tags import Tracer, outermost_trace, running_trace, tags_of
from duals._loops.schedule import Unforeseen
from duals._native.capture.sharing import Memory, Saved, give_up
from duals._native.capture.templates import Misfit
from duals._native.state import kinds
from duals._native.state.facts import MISSING, Attribute, Contents, Fact, Keys, Length, Reading, Slot
from duals._native.state.found import Found
from duals._native.state.snapshot import Snapshot
from duals._tricks.callers import unwatched

# Python calls these with no name in the user's code.
SPECIAL = {name for kind in (operator, int, list, dict) for name in dir(kind) if name.startswith("__")}
SPECIAL |= {"__enter__", "__exit__", "__getattr__", "__missing__", "__next__", "__post_init__", "__get__"}
SPECIAL |= {"__set__", "__rmatmul__", "__complex__", "__array__", "__array_ufunc__", "__array_function__"}
SPECIAL -= {"__builtins__", "__spec__", "__loader__", "__dict__", "__class__", "__all__"}
_GLOBAL_GENERATORS = (np.random.random.__self__, random.random.__self__)  # type: ignore[attr-defined]


class Stateful:
    """An object of ours, of which a block may change the `carried` attributes."""

    __slots__ = ()
    carried: ClassVar[tuple[str, ...]]


class Changes(NamedTuple):
    slots: list[Slot]
    memories: list[Saved]
    lists: list[tuple[Any, list[Any]]]  # that have grown, each with its new items; and arrays of integers


class State(Snapshot):
    """Raises `Untraceable` if the `roots` reach something like an iterator."""

    @unwatched()
    def __init__(self, roots: Sequence[Any], outside: Snapshot) -> None:
        self.memories: dict[int, Saved] = {}
        self._numbers: list[Any] = []
        # A library may draw from a global generator. Unless `f` seeds that, the call is a plain one.
        shared = _GLOBAL_GENERATORS if outside.generators else ()
        super().__init__(roots, shared, outside.attributes | SPECIAL, set())
        self.refuse_identity_of_truths()
        if self.words & {"id", "is_", "is_not"}:
            raise Unforeseen("it asks for the identity of an object")
        self.keep()
        values = [
            *self._numbers,
            *(x.holder.value for x in self.memories.values() if isinstance(x.holder, Cell)),
        ]
        self.tags, self.has_tracers = tags_of(values), any(isinstance(x, Tracer) for x in values)
        trace = running_trace()
        tallies = {x for x in self.slots.values() if trace and trace.is_side_effect(x.place)}
        logs = {id(x.value) for x in tallies if type(x.value) is not int}
        self._facts = [*self.facts(), *self.generators]
        self._skipped = {x for x in self._facts if x in tallies or id(x.holder) in logs}  # side effects

    def is_read(self, name: str | None) -> bool:
        return True  # perhaps after the block

    def _enter(self, found: Found) -> None:
        x, kind = found.thing, type(found.thing)
        if issubclass(kind, Handle) and is_scalar(x):
            self._numbers.append(borrow(x))
        elif issubclass(kind, Cell):
            self._save(Memory(x))
        elif issubclass(kind, Handle):
            self._save(Memory.of(x))
            found.facts.append(Reading(x, operator.attrgetter("shape")))
        elif issubclass(kind, Stateful):
            for name in x.carried:
                self._slot(found, Attribute(x, name))
        elif kind is not types.ModuleType or is_users(vars(x).get("__name__")):
            super()._enter(found)
        if kind is np.ndarray:
            self._save(Memory.of(x))

    def _class(self, found: Found, kind: type) -> None:
        if kinds.is_users_class(kind) and kinds.is_read_by_a_library(kind):  # which calls methods unnamed
            self.attributes.update(name for name, x in vars(kind).items() if callable(x))
        super()._class(found, kind)

    def _save(self, memory: Memory) -> None:
        if id(holder := memory.now()) not in self.memories:
            self.memories[id(holder)] = Saved(holder)
            for sharer in memory.sharers:
                self._save(sharer)

    def holders_of(self, thing: Any) -> list[Slot] | None:
        """None if the block can also reach `thing` in a way that cannot be changed."""
        if any(x is thing for found in (self.top, *self.found.values()) for x in found.children):
            return None
        slots = [slot for slot in self.slots.values() if slot.value is thing]
        has_view = any(type(x.thing) is np.ndarray and x.thing.base is thing for x in self.found.values())
        return None if has_view or not slots or any(slot.is_constant for slot in slots) else slots

    def _broken(self) -> list[Fact]:
        return [*(fact for fact in self._facts if not fact.holds()), *self.additions()]

    def changed(self, ignored: Set[Hashable]) -> Changes:
        """But for the slots in the `ignored` places. Raises if there are changes of another kind."""
        found = Changes([], [x for x in self.memories.values() if x.is_written()], [])
        for fact in (x for x in self._broken() if x not in self._skipped):
            if isinstance(fact, Slot):
                found.slots.extend([fact] * (fact.place not in ignored))
            elif isinstance(fact, Length) and (added := fact.added()):
                found.lists.append((fact.holder, added))
            elif fact in self.generators:
                raise Unforeseen("it draws random numbers")
            elif isinstance(fact, Contents) and fact.holder.dtype.kind in "biu" and fact.holder.base is None:
                found.lists.append((fact.holder, []))
            elif isinstance(fact, Contents):
                raise Unforeseen("it writes to an array that cannot take a changing value")
            else:
                name = type(fact.holder).__name__
                raise Misfit(f"the keys of a {name}" if isinstance(fact, Keys) else f"a {name}")
        return found

    def restore(self) -> None:
        for fact in (broken := self._broken()):
            fact.restore()
        for memory in self.memories.values():
            memory.restore()
        if not all(fact.holds() for fact in broken):
            trace = outermost_trace()
            (trace.give_up if trace else give_up)("its recording has made a change that cannot be undone")


def variables_of(blocks: Iterable[Any], names: Sequence[str]) -> list[Attribute]:
    """Those with these `names` that the `blocks` share with their function."""
    pairs = (x for f in blocks for x in zip(f.__code__.co_freevars, f.__closure__ or (), strict=True))
    return [Attribute(cell, "cell_contents", name) for name, cell in dict(pairs).items() if name in names]


def unbind(slots: Iterable[Slot]) -> None:
    for slot in slots:
        slot.put(slot.holder, MISSING)
