"""Following the names in a function's code to everything that it can read.

The walk is made before `f` runs, and runs none of the user's code. It errs on the side of too much: any
attribute that any reachable code names is followed on every object that has it.
"""

import array
import collections
import copyreg
import gc
import importlib.util
import io
import operator
import random
import sys
import types
import weakref
from collections.abc import Callable, Iterable, Set
from typing import Any

import numpy as np

from duals._adapt.rewriting.source import is_rewritten, source_of
from duals._adapt.runtime.protocols import CACHED
from duals._array.foreign.homes import is_users
from duals._array.handle import Handle
from duals._array.trees.containers import ATOMS, stored
from duals._core.codes import nested
from duals._core.tags import Tracer
from duals._native.misses import Untraceable
from duals._native.state import kinds
from duals._native.state.facts import (
    MISSING,
    Attribute,
    CacheEntry,
    Contents,
    Element,
    Entry,
    Items,
    Keys,
    Length,
    Member,
    Part,
    Place,
    Reading,
    Size,
    Slot,
)
from duals._native.state.found import Found, Namespace
from duals._native.state.names import names_in
from duals._native.state.pickled import GENERATORS, State

MOST_SLOTS = 100_000  # beyond this, checking them takes longer than most plain calls
MOST_LEAVES = 2000  # in a container that is an input
_READS_ANY_ATTRIBUTE = {"vars", "dir", "__dict__", "__getattribute__", "attrgetter", "methodcaller"}
_READS_ANY_ATTRIBUTE |= {"asdict", "astuple", "dumps"}
_TAKES_TEXT = {"getattr", "hasattr", "setattr", "globals", "__setattr__"}
_MISSES_ATTRIBUTES = {"hasattr", "getattr", "AttributeError", "NameError", "__getattr__"}


def _is_special(name: Any) -> bool:
    return type(name) is str and name.startswith("__") and name.endswith("__")


class Walk:
    """From `roots`, for which copies can be called or passed, and from `others`."""

    def __init__(
        self, roots: Iterable[Any], others: Iterable[Any], names: Set[str], opened: Set[type]
    ) -> None:
        self._opened = opened  # the classes of record that are read whole
        self.found: dict[int, Found] = {}
        self.slots: dict[Place, Slot] = {}
        self.generators: list[Reading] = []
        self.code: set[types.CodeType] = set()
        # As in `Names`, for all the code found.
        self.attributes, self.words, self.asks = {"__call__", *names}, set[str](), set[str]()
        self.read, self.stored = set[str](), set[str]()
        self._whole, self._keys = set[str](), collections.defaultdict[str, set[str]](set)
        self._keyed: dict[Slot, set[str]] = {}  # of dicts that are read only as in a["b"], with the keys done
        self.caches: list[Any] = []  # of the user's functions
        self.logs: list[Slot] = []  # of lists that are only appended to
        self.namespaces: list[Namespace] = []
        self._waiting: list[Found] = []
        self.top = Found(None, False)  # holds what is reached with no slot that could be replaced
        for root in roots:
            self._reach(root, self.top)
        self.add(*others)

    def add(self, *things: Any) -> None:
        for thing in things:
            self._child(self.top, thing)
        self.finish()

    def has(self, code: types.CodeType) -> bool:
        return code in self.code or source_of(code) in self.code  # rewritten code has the same names

    def names_of(self, code: types.CodeType) -> set[str]:
        """Those under which a class may have a function with this `code`."""
        classes = (x.entries for x in self.namespaces if isinstance(x.owner.thing, type))
        items = ((name, f) for x in classes for name, f in x.items() if type(f) is types.FunctionType)
        return {code.co_name, *(name for name, f in items if f.__code__ is code)}

    def add_names(self, names: set[str]) -> None:
        self.attributes |= names
        self.finish()

    def add_code(self, code: types.CodeType, variables: dict[str, Any]) -> None:
        self._code(self.top, code, variables)
        self.finish()

    @property
    def reads_any_attribute(self) -> bool:
        return "any attribute" in self.asks or not self.words.isdisjoint(_READS_ANY_ATTRIBUTE)

    def is_read(self, name: str | None) -> bool:
        return name is None or name in self.read or self.reads_any_attribute

    def finish(self) -> None:
        while True:
            while self._waiting:
                self._enter(self._waiting.pop())
            count = len(self.slots)
            for namespace in self.namespaces:
                self._attributes(namespace)
            for slot in [slot for slot in self.logs if self.is_read(slot.name)]:
                self.logs.remove(slot)
                self._reach(slot.value, self.top)
            for slot in list(self._keyed):
                self._by_keys(slot)
            if not self._waiting and len(self.slots) == count:
                return

    def _reach(self, thing: Any, parent: Found) -> None:
        if id(thing) not in self.found and thing is not MISSING and not kinds.is_inert(thing):
            self.found[id(thing)] = Found(thing, parent.is_excused)
        if (found := self.found.get(id(thing))) and not found.is_entered:
            found.is_entered = True
            self._waiting.append(found)

    def _by_keys(self, slot: Slot) -> None:
        found, name = self.found[id(slot.value)], slot.name
        if name in self._whole or self.reads_any_attribute or found.is_entered:
            del self._keyed[slot]
            self._reach(slot.value, found)
            return
        for key in self._keys[str(name)] - self._keyed[slot]:
            self._keyed[slot].add(key)
            self._slot(found, Entry(slot.value, key))

    def _child(self, parent: Found, thing: Any) -> None:
        parent.children.append(thing)
        self._reach(thing, parent)

    def _slot(self, parent: Found, slot: Slot) -> Slot:
        known = self.slots.setdefault(slot.place, slot)
        parent.slots.append(known)
        if len(self.slots) > MOST_SLOTS:
            raise Untraceable(f"it can read more than {MOST_SLOTS:,} Python objects, too many to check")
        if known is not slot and known.name is not None and slot.name is None:
            self._read_whole({known.name})  # as an item, of a dict that is also a namespace
        if type(slot.value) in (list, collections.deque) and not self.is_read(slot.name):
            self.logs += [slot] * (known is slot)
        elif type(slot.value) is dict and slot.name is not None:
            self.found.setdefault(id(slot.value), Found(slot.value, parent.is_excused, can_be_copied=True))
            self._keyed.setdefault(known, set())
        else:
            self._reach(slot.value, parent)
        return known

    def _read_whole(self, names: Set[str]) -> None:
        self.attributes |= names
        self.read |= names
        self._whole |= names

    def _enter(self, found: Found) -> None:
        x, kind = found.thing, type(found.thing)
        if kind is types.FunctionType:
            self._function(found, x)
        elif kind is types.CellType:
            found.can_be_copied = True
        elif kind in kinds.PARTS:
            found.can_be_copied = not self._users_attributes(x)
            for name in kinds.PARTS[kind]:
                self._slot(found, Part(x, name))
        elif issubclass(kind, type):
            self._class(found, x)
        elif issubclass(kind, types.ModuleType):
            found.can_be_copied = kind is types.ModuleType and is_users(vars(x).get("__name__"))
            self.namespaces.append(Namespace(found, vars(x), set(), False))
        elif issubclass(kind, Handle):
            found.facts.append(Reading(x, kinds.version))
            self._child(found, x._value if type(x._value) is np.ndarray else None)  # a promotable array
        elif issubclass(kind, Tracer) or getattr(kind, "_is_sealed", False) is True:
            pass  # ours, and no change in it can be seen from outside
        elif issubclass(kind, random.SystemRandom):
            self._unreadable(found, "whose draws cannot be seen")
        elif issubclass(kind, GENERATORS):
            self.generators.append(kinds.generator_state(x))
        elif issubclass(kind, weakref.ref):
            found.facts.append(Reading(x, lambda x: id(x())))
            self._child(found, x())
        elif kind is CACHED:
            self._cached(found, x)
        elif kind in kinds.WRAPPERS:
            if x is getattr or x is vars or kind in (operator.attrgetter, operator.methodcaller):
                self.asks.add("any attribute")
            for part in gc.get_referents(x):
                if not issubclass(type(part), types.ModuleType):  # a builtin function's own
                    self._child(found, part)
        else:
            self._instance(found, x, kind)

    def _users_attributes(self, wrapper: Any) -> bool:
        """Follow those that are set on a wrapper of a function, and tell whether there are any."""
        if type(wrapper) is types.MethodType:
            return False
        entries = vars(wrapper)
        private = {name for name in entries if name.startswith("_") or name == "cache_parameters"}
        hidden = set(getattr(entries.get("__wrapped__"), "__dict__", ()))
        self.namespaces.append(Namespace(self.top, entries, hidden, False, private))
        return len(entries) > len(private)

    def _cached(self, found: Found, f: Any) -> None:
        self._users_attributes(f)
        self._child(found, f.__wrapped__)
        if is_users(f.__module__):
            self.caches.append(f)
            entries, kept = kinds.cached(f)
            found.facts += [CacheEntry(entries, key) for key in kinds.telling_keys(f, entries)]
            for thing in kept:
                self._child(self.top, thing)

    def _function(self, found: Found, f: Any) -> None:
        module = f.__globals__.get("__name__")
        if not is_users(module) and not is_rewritten(f.__code__):
            # A decorator may hold the user's function. Its own tables are its own affair.
            found.is_excused |= module == "duals.registry"
            for cell in f.__closure__ or ():
                if not kinds.is_a_librarys(part := Attribute(cell, "cell_contents").value):
                    self._child(found, part)
            return
        found.can_be_copied = True
        found.facts.append(Attribute(f, "__code__"))
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(f, name):
                self._slot(found, Attribute(f, name))
        for name, cell in zip(f.__code__.co_freevars, f.__closure__ or (), strict=True):
            self._child(found, cell)
            if not self.found[id(cell)].slots:
                self._slot(self.found[id(cell)], Attribute(cell, "cell_contents", name))
        self.namespaces.append(Namespace(found, vars(f), set(), False))
        if is_users(module):
            self._code(found, f.__code__, f.__globals__)
        else:  # a closure that an entered library has made
            self._read_whole(set(f.__code__.co_freevars))

    def _code(self, found: Found, code: types.CodeType, variables: dict[str, Any]) -> None:
        wanted = set[str]()
        for part in nested(code):
            names = names_in(part)
            self.code.add(part)
            self.attributes |= names.attributes
            self.words |= names.words
            self.asks |= names.asks
            self.read |= names.read
            self.stored |= names.stored
            self._whole |= names.whole
            for name, key in names.keyed:
                self._keys[name].add(key)
            if not _TAKES_TEXT.isdisjoint(names.words):
                self._read_whole(names.texts)
                self.stored |= names.texts
            wanted |= names.variables
            is_dynamic = "import_module" in names.words or "__import__" in names.variables
            for name, dots in (*names.imports, *((text, 0) for text in names.texts if is_dynamic)):
                self._import("." * dots + name, variables.get("__package__"))
        if "globals" in wanted:
            self._child(self.top, variables)
        for name in wanted:
            if self._slot(found, Entry(variables, name, name)).value is MISSING:
                builtins = variables.get("__builtins__", {})
                builtins = builtins if isinstance(builtins, dict) else vars(builtins)
                if not kinds.is_a_builtin(builtins.get(name)):
                    self._slot(self.top, Entry(builtins, name, name))

    def _import(self, name: str, package: str | None) -> None:
        """One inside a function. Whatever is loaded only then is found by the next walk."""
        name = importlib.util.resolve_name(name, package) if package else name
        for module in {name, name.partition(".")[0]}:
            self._slot(self.top, Entry(sys.modules, module))

    def _class(self, found: Found, kind: type) -> None:
        if kinds.is_users_class(kind):
            (entries,) = gc.get_referents(vars(kind))  # the dict behind the proxy
            self.namespaces.append(Namespace(found, entries, kinds.inherited(kind.__mro__[1:]), False))
            # Special methods are named by no code. Those that run are followed then, and all must stay.
            copyreg._slotnames(kind)  # type: ignore[attr-defined]  # or the first pickle would add an entry
            found.facts.append(Size(entries))
            found.facts += [Entry(entries, x) for x in entries if _is_special(x) and callable(entries[x])]
            for base in (*kind.__bases__, type(kind)):
                self._child(found, base)

    def _attributes(self, namespace: Namespace) -> None:
        owner, entries = namespace.owner, namespace.entries
        is_followed = owner.can_be_copied or not isinstance(owner.thing, types.ModuleType)  # not a library
        is_open = self.reads_any_attribute and is_followed
        names = self.attributes & (entries.keys() | namespace.inherited)
        if namespace.is_whole or is_open:
            names |= {name for name in entries if not _is_special(name)}
        for name in names - namespace.done:
            self._slot(owner, namespace.entry(name))
        namespace.done |= names
        misses = not self.words.isdisjoint(_MISSES_ATTRIBUTES) and is_followed
        if (namespace.is_whole or is_open or misses) and not namespace.has_keys:
            namespace.has_keys = True
            owner.facts.append(Keys(entries, is_namespace=True))

    def _instance(self, found: Found, x: Any, kind: type) -> None:
        base = kinds.built_on(kind)
        if issubclass(kind, io.IOBase) or (base is not object and hasattr(kind, "__next__")):
            self._unreadable(found, "which each call may use up")
            return
        is_holder = base is object and kinds.holds_our_numbers(x)
        if not self._contents(found, x, base) or (kinds.pickles_itself(kind) and not is_holder):
            self._pickled(found, x)
            return
        found.can_be_copied = is_holder or kinds.can_be_copied(kind, base)
        is_whole = kinds.is_read_by_a_library(kind) or kind in self._opened
        if is_holder or kind in self._opened:
            self._read_whole(stored(x).keys())
        if kinds.is_users_class(kind):
            found.facts.append(Attribute(x, "__class__"))
            self._child(found, kind)
        if kind.__dictoffset__ and kind is not np.memmap:  # whose contents are all that counts
            found.facts.append(entries := Attribute(x, "__dict__"))
            self.namespaces.append(Namespace(found, entries.value, kinds.inherited(kind.__mro__), is_whole))
        for name in kinds.slot_names(kind):
            self._slot(found, Attribute(x, name))

    def _contents(self, found: Found, x: Any, base: type) -> bool:
        """Follow what the built-in part of `x` holds. False if that is not known."""
        if issubclass(base, dict):
            found.facts.append(Keys(x))
            if base is not dict:  # its order, or its default, is kept apart
                found.facts.append(Reading(x, lambda x: (list(x), id(getattr(x, "default_factory", None)))))
                self._child(found, getattr(x, "default_factory", None))
            for key in list(dict.keys(x)):
                self._child(self.top, key)  # a copy of it would be another key
                self._slot(found, Entry(x, key))
        elif base is list and len(x) > MOST_LEAVES and ATOMS.issuperset(map(type, list.__iter__(x))):
            found.facts.append(Items(x))
        elif base is tuple and len(x) > MOST_LEAVES and ATOMS.issuperset(map(type, x)):
            pass
        elif base is list:
            found.facts.append(Length(x))
            for at in range(list.__len__(x)):
                self._slot(found, Element(x, at))
        elif issubclass(base, tuple):
            for at in range(tuple.__len__(x)):
                self._slot(found, Member(x, at))
        elif base in (set, frozenset, collections.deque):
            items = list(x)
            refill: Callable[..., Any] | None = getattr(x, "update", None) or getattr(x, "extend", None)
            if refill is not None:
                found.facts.append(
                    Reading(x, lambda x: list(map(id, x)), lambda x, _: (x.clear(), refill(items)))
                )
            for item in items:
                self._child(found, item)
        elif base in (bytearray, array.array):
            saved = x[:]
            found.facts.append(Reading(x, bytes, lambda x, _: x.__setitem__(slice(None), saved)))
        elif base is np.ndarray and x.dtype.kind != "T":
            found.facts.append(Contents(x))
            for item in x.flat if x.dtype == object else ():
                self._child(found, item)
        else:
            return base in (object, types.SimpleNamespace) or issubclass(base, kinds.IMMUTABLE)
        return True

    def _pickled(self, found: Found, x: Any) -> None:
        try:
            state = State(x)
        except Exception:
            self._unreadable(found, "and it cannot tell when that changes")
            return
        found.facts += [state] * (not kinds.is_scipys_own(x))
        if type(x).__dictoffset__:  # the user may have set attributes that it does not pickle
            self.namespaces.append(Namespace(found, vars(x), set(), False))
        for part in state.value.apart:
            self._child(found, part)

    def _unreadable(self, found: Found, why: str) -> None:
        if not found.is_excused:
            names = [slot.name for slot in self.slots.values() if slot.value is found.thing and slot.name]
            called = f" ({names[0]})" if names else ""
            raise Untraceable(f"it can read a {type(found.thing).__name__}{called}, {why}")
