"""The state that `f` can read, as it was before one trace."""

import collections
import decimal
import gc
import types
from collections.abc import Callable, Container, Iterable, Iterator, Sequence, Set
from typing import Any

import numpy as np

from duals._adapt.arrays.lists import ListStandIn
from duals._array.tracked import Tracked
from duals._array.views import borrow
from duals._loops.schedule import Unforeseen
from duals._native.misses import Untraceable
from duals._native.state import kinds
from duals._native.state.facts import MISSING, Contents, Fact, Reading, Slot
from duals._native.state.found import Found
from duals._native.state.walk import Walk

MOST_BYTES = 1 << 30  # of arrays that can be checked only against a copy
# With these, a result can depend on a generator whose state ends up as it was.
_LOOKS_AHEAD = {"seed", "state", "get_state", "getstate", "deepcopy", "jumped"}
# Settings of the thread, by a word that gives away their use.
_SETTINGS: dict[str, Callable[[Any], Any]] = {
    "Decimal": lambda _: (decimal.getcontext().prec, decimal.getcontext().rounding),
    "geterr": lambda _: np.geterr(),
}


class Snapshot(Walk):
    def __init__(
        self, roots: Sequence[Any], others: Iterable[Any], names: Set[str], opened: Set[type]
    ) -> None:
        super().__init__(roots, others, names, opened)
        if self.generators and "spawn" in self.words:  # which leaves no mark in its parent's state
            raise Untraceable("it can spawn random generators")
        self.top.facts += [Reading(None, read) for word, read in _SETTINGS.items() if word in self.words]
        self._roots = [self.found[id(x)] for x in roots if id(x) in self.found]
        self._kept: set[Contents] = set()
        self._logs: dict[Slot, Appended] = {}
        self._misses: dict[Any, int] = {}

    def _below(self, starts: Iterable[Found], skipped: Container[Slot] = ()) -> list[Found]:
        waiting = list(starts)
        seen = {id(found.thing): found for found in waiting}
        while waiting:
            found = waiting.pop()
            for child in (*found.children, *(slot.value for slot in found.slots if slot not in skipped)):
                if id(child) in self.found and id(child) not in seen:
                    waiting.append(seen.setdefault(id(child), self.found[id(child)]))
        return list(seen.values())

    def replaceable(self) -> list[Slot]:
        """The slots to which every way leads through objects that can be copied."""
        read = [slot for slot in self.slots.values() if self.is_read(slot.name)]
        written = {id(slot.holder) for slot in read if slot.name in self.stored}
        fixed = [self.top, *(x for x in self.found.values() if not self._copies_well(x, written))]
        taken = {slot.place for found in self._below(fixed) for slot in found.slots}
        return [slot for slot in read if slot.place not in taken]

    def _copies_well(self, found: Found, written: set[int]) -> bool:
        x = found.thing
        if type(x) in (types.FunctionType, types.ModuleType):
            # Some functions would write to a copy of their globals, and others read the original.
            return found.can_be_copied and id(getattr(x, "__globals__", vars(x))) not in written
        # A cache would take the copy for the original, and keep what was computed from stand-ins.
        return found.can_be_copied and not (self.caches and type(type(x).__hash__) is types.FunctionType)

    def refuse_identity_of_truths(self) -> None:
        """For a recording, in which a stand-in for a truth value is neither True nor False."""
        if "True" in self.asks or not self.words.isdisjoint(("True_", "False_")):
            raise Unforeseen("it tests a truth value by its identity")

    def knows_such(self, things: list[Any], f: Any) -> bool:
        """Whether `f` can reach an object of a class that `things` hold, and so tell equal ones apart."""
        own, theirs = ([self.found[id(x)] for x in xs if id(x) in self.found] for xs in ([f], things))
        known = {type(x.thing) for x in self._below([self.top, *own])}
        shared: set[Any] = known & {type(x.thing) for x in self._below(theirs)}
        return any(kind.__hash__ is object.__hash__ and kinds.is_users_class(kind) for kind in shared)

    def sources(self, slots: Sequence[Slot]) -> list[Slot]:
        """Those of `slots` that are not reached only through others, and that share no array's memory.

        A stand-in would not see a write through another view of its array.
        """
        reached = {slot for found in self._reached(set(slots)) for slot in found.slots}
        slots = [slot for slot in slots if slot in reached]
        others = [x.holder for x in self.facts(slots) if isinstance(x, Contents) and x.holder.flags.writeable]
        arrays = [slot for slot in slots if isinstance(slot.value, np.ndarray)]
        aliased = {slot for slot in arrays if any(np.may_share_memory(slot.value, x) for x in others)}
        return [slot for slot in slots if slot not in aliased]

    def _reached(self, replaced: set[Slot]) -> list[Found]:
        return self._below([self.top, *self._roots], replaced)

    def facts(self, replaced: Sequence[Slot] = ()) -> list[Fact]:
        """All that can be read other than through `replaced`, whose values are inputs."""
        inputs = set(replaced)
        reached = self._reached(inputs)
        slots = (x for found in reached for x in found.slots if x not in inputs and not x.is_constant)
        return [*(fact for found in reached for fact in found.facts), *dict.fromkeys(slots)]

    def keep(self, replaced: Sequence[Slot] = ()) -> None:
        """Copy the arrays, and note the lengths of the logs, that have been found since the last call."""
        arrays = {fact for fact in self.facts(replaced) if isinstance(fact, Contents)}
        if sum(fact.holder.nbytes for fact in arrays) > MOST_BYTES:
            raise Untraceable(
                "it can read over 1 GB of arrays that are not its arguments, too much to compare"
            )
        for fact in arrays - self._kept:
            fact.keep()
        self._kept |= arrays
        for slot in self.logs:
            self._logs.setdefault(slot, Appended(slot.value))
        for f in self.caches:
            self._misses.setdefault(f, f.cache_info().misses)

    def has_cached(self) -> bool:
        return any(f.cache_info().misses != misses for f, misses in self._misses.items())

    def has_logged(self) -> bool:
        return any(len(log.holder) != log.length for log in self._logs.values())

    def tallies(self) -> set[Slot]:
        """The counters and the logs: what is written and never read, so that it is a side effect."""
        found = {x for x in self.slots.values() if type(x.value) is int and not self.is_read(x.name)}
        holders = collections.defaultdict(list)
        for slot in self.slots.values():
            holders[id(slot.value)].append(slot)
        held = {id(child) for parent in (self.top, *self.found.values()) for child in parent.children}
        for at, container in self.found.items():
            if at not in held and holders[at] and not any(self.is_read(slot.name) for slot in holders[at]):
                found |= {x for x in container.slots if x.name is None and type(x.value) is int}
        return found | set(self.logs)

    def moved_tallies(self) -> list[Slot]:
        grown = [slot for slot, log in self._logs.items() if len(log.holder) != log.length]
        return [*(slot for slot in self.tallies() if not slot.holds()), *grown]

    def undo_tallies(self, slots: Sequence[Slot]) -> None:
        self.undo(slot for slot in slots if not slot.holds())
        for log in (self._logs[slot] for slot in slots if slot in self._logs):
            while len(log.holder) > log.length:
                log.holder.pop()

    def checks(self, replaced: Sequence[Slot] = ()) -> list[Fact]:
        """What must still hold for a trace that changed nothing to stand for a later call."""
        tallies = self.tallies()
        generators = [] if self.words.isdisjoint(_LOOKS_AHEAD) else self.generators
        return [*(fact for fact in self.facts(replaced) if fact not in tallies), *generators]

    def changes(self) -> list[Fact]:
        """Those that are more than a count, or a note of plain values. No input can have been written."""
        facts = (fact for fact in self.checks() if not isinstance(fact, Contents) or fact in self._kept)
        changed = [fact for fact in (*facts, *self.generators) if not fact.holds()]
        changed += (slot for slot in self.tallies() if type(slot.get()) is not type(slot.value))
        changed += (log for log in self._logs.values() if not log.holds())
        return [*changed, *self.additions()]

    def additions(self) -> Iterator[Slot]:
        """The attributes that are new."""
        for namespace in self.namespaces:
            is_module = isinstance(namespace.owner.thing, types.ModuleType)
            added = namespace.entries.keys() - namespace.before - namespace.done
            named = self.stored if is_module else self.attributes
            for name in added if namespace.is_whole else added & named:
                entry = namespace.entry(name)
                entry.value = MISSING
                yield entry

    def has_kept_a_stand_in(self, changes: Iterable[Fact]) -> bool:
        return any(_holds_a_stand_in(fact.now()) for fact in changes)

    def undo(self, changes: Iterable[Fact]) -> None:
        """Leave alone what no code of `f` can have stored, which another thread then has."""
        for fact in changes:
            name = fact.name if isinstance(fact, Slot) else None
            may_be_ours = name is None or name in self.stored or self.reads_any_attribute
            if may_be_ours or _holds_a_stand_in(fact.now()):
                fact.restore()


def _holds_a_stand_in(x: Any) -> bool:
    """Through data alone: what a function or a class can reach is not part of `x`."""
    seen, waiting = set(), [x]
    while waiting:
        x = waiting.pop()
        kind = type(x)
        if issubclass(kind, ListStandIn) or (issubclass(kind, Tracked) and not borrow(x).tag.alive):
            return True
        if id(x) in seen or issubclass(kind, type | types.ModuleType):
            continue
        seen.add(id(x))
        if issubclass(kind, np.ndarray):
            waiting.extend(x.flat if x.dtype == object else ())
        else:
            waiting.extend(x.__closure__ or () if kind is types.FunctionType else gc.get_referents(x))
    return False


class Appended(Fact):
    """No stand-in has been added to a log."""

    def __init__(self, log: Any) -> None:
        self.holder, self.length = log, len(log)

    def ours(self) -> list[int]:
        first = 0 if isinstance(self.holder, collections.deque) else self.length
        return [at for at in range(first, len(self.holder)) if _holds_a_stand_in(self.holder[at])]

    def holds(self) -> bool:
        return not self.ours()

    def restore(self) -> None:
        for at in reversed(self.ours()):
            del self.holder[at]
