"""A copy of `f` in which some slots hold stand-ins. The user's own objects are never patched."""

import functools
import types
from typing import Any

from duals._native.compiled import Compiled
from duals._native.state import kinds
from duals._native.state.facts import Entry, Place, Slot
from duals._native.state.found import Found
from duals._native.state.walk import Walk


class Copier:
    """Copies each object on a way to one of the places in `new`, shallowly, and shares all the others."""

    def __init__(self, walk: Walk, new: dict[Place, Any]) -> None:
        self._found, self._new = walk.found, new
        self._copies: dict[int, Any] = {}
        self._modules: dict[int, types.ModuleType] = {}  # by the identity of the original's variables
        parents: dict[int, list[int]] = {}
        for at, found in walk.found.items():
            for child in (*found.children, *(slot.value for slot in found.slots)):
                parents.setdefault(id(child), []).append(at)
        waiting = [at for at, found in walk.found.items() if any(slot.place in new for slot in found.slots)]
        self._wanted = set(waiting)
        while waiting:
            fresh = set(parents.get(waiting.pop(), ())) - self._wanted
            self._wanted |= fresh
            waiting += fresh

    def __call__(self, x: Any) -> Any:
        if id(x) not in self._wanted:
            return x
        if id(x) not in self._copies:
            found = self._found[id(x)]
            if type(x) in kinds.PARTS or isinstance(x, tuple):
                # Its parts come first, and may lead back to it.
                self._copies.setdefault(id(x), _built(x, [self._value(slot) for slot in found.slots]))
            elif type(x) is types.FunctionType:
                self._function(found, x)
            else:
                self._fill(found, self._shell(x))
        return self._copies[id(x)]

    def _value(self, slot: Slot) -> Any:
        return self._new[slot.place] if slot.place in self._new else self(slot.value)

    def _changes(self, slot: Slot) -> bool:
        return slot.place in self._new or id(slot.value) in self._wanted

    def _module(self, variables: dict[str, Any]) -> types.ModuleType:
        if id(variables) not in self._modules:
            self._modules[id(variables)] = module = types.ModuleType("")
            vars(module).update(variables)
        return self._modules[id(variables)]

    def _shell(self, x: Any) -> Any:
        """A copy that still holds all that `x` does."""
        kind: Any = type(x)
        if kind is types.CellType:
            return self._copies.setdefault(id(x), types.CellType(x.cell_contents))
        if kind is types.ModuleType:
            return self._copies.setdefault(id(x), self._module(vars(x)))
        base: Any = kinds.built_on(kind)
        copy = base.__new__(kind)
        if base in (dict, list):
            base.__init__(copy, dict.items(x) if base is dict else list.copy(x))
        if kind.__dictoffset__ and vars(x) is x:  # a dict that offers its items as attributes
            object.__setattr__(copy, "__dict__", copy)
        elif kind.__dictoffset__:
            vars(copy).update(vars(x))
        for name in kinds.slot_names(kind):
            if hasattr(x, name):
                object.__setattr__(copy, name, object.__getattribute__(x, name))
        return self._copies.setdefault(id(x), copy)

    def _function(self, found: Found, f: Any) -> None:
        is_moved = any(slot.holder is f.__globals__ and self._changes(slot) for slot in found.slots)
        variables = vars(self._module(f.__globals__)) if is_moved else f.__globals__
        # A cell may hold this very function, so each is filled only once that exists.
        fresh = [x for x in f.__closure__ or () if id(x) in self._wanted and id(x) not in self._copies]
        for cell in fresh:
            self._shell(cell)
        closure = tuple(self._copies.get(id(cell), cell) for cell in f.__closure__ or ())
        copy = self._copies[id(f)] = types.FunctionType(f.__code__, variables, None, f.__defaults__, closure)
        for name in (*functools.WRAPPER_ASSIGNMENTS, "__kwdefaults__"):
            setattr(copy, name, getattr(f, name))
        vars(copy).update(vars(f))
        for cell in fresh:
            self._fill(self._found[id(cell)], self._copies[id(cell)])
        self._fill(found, copy)

    def _fill(self, found: Found, copy: Any) -> None:
        for slot in filter(self._changes, found.slots):
            if slot.holder is found.thing:
                holder = copy
            elif isinstance(slot, Entry) and slot.holder is getattr(found.thing, "__globals__", None):
                holder = copy.__globals__
            else:
                holder = vars(copy)
            slot.put(holder, self._value(slot))


def _built(x: Any, parts: list[Any]) -> Any:
    if isinstance(x, tuple):
        return tuple.__new__(type(x), parts)
    if type(x) is functools.partial:
        return functools.partial(parts[0], *parts[1], **parts[2])
    if type(x) is types.MethodType:
        return types.MethodType(*parts)
    return parts[0] if type(x) is Compiled else x._around(*parts)  # jit adds nothing inside a trace
