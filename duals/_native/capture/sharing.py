"""Keeping Python's aliases, though a loop or a branch passes arrays and containers on by value.

Where two names may have meant one array, a write through either *spoils* the other, and reading a spoiled
array gives up the recording. A container that may have had two names must stay as it is.
"""

import collections
import operator
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np

from duals._adapt.arrays.holders import family
from duals._adapt.arrays.lists import ListStandIn
from duals._adapt.arrays.promotable import PromotableArray, PromotedArray, hold, root_of
from duals._array.handle import Handle, unwrap
from duals._array.tracked import make_handle
from duals._array.views import Cell, view_of
from duals._core.forms import hollow
from duals._core.tags import Tag, Tracer, running_trace
from duals._core.types import Value
from duals._loops.constants import same_bits
from duals._loops.schedule import Unforeseen
from duals._native.capture.templates import contents, is_array
from duals._tricks.classes import set_class

Edges = set[tuple[Any, Any]]  # a write to the first of each pair spoils the second
ALIASED = "it writes to an array or a container that may have another name as well"


def give_up(reason: str) -> NoReturn:
    if trace := running_trace():
        trace.give_up(reason)
    raise Unforeseen(reason)


class _Spoiled(Tag):
    differentiates = False

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        give_up(ALIASED)

    elementwise = linear = bilinear = general = constant = control = effect = pin = look = _refuse


def is_spoiled(value: Value) -> bool:
    return isinstance(value, Tracer) and type(value.tag) is _Spoiled


class Rows(Cell):
    """The table of a list. Any two of its `members`, which have gone in or come out, may be one array."""

    __slots__ = ("members",)

    def __init__(self, value: Value) -> None:
        super().__init__(value)
        self.members: list[Memory] = []


class Memory:
    """That of a family of arrays. Its `holder` is a cell, a promotable array, or a plain one."""

    def __init__(self, holder: Any) -> None:
        self.holder = holder

    @classmethod
    def of(cls, x: Any) -> "Memory":
        if type(x) is PromotableArray:
            return cls(root_of(x))
        if issubclass(type(x), Handle):
            return cls(view_of(x).cell)
        return cls(x.base if type(x.base) is np.ndarray else x)

    def now(self) -> Any:
        return view_of(self.holder).cell if type(self.holder) is PromotedArray else self.holder

    @property
    def sharers(self) -> tuple["Memory", ...]:
        holder = self.now()
        return holder.sharers if isinstance(holder, Cell) else getattr(holder, "_sharers", ())

    @sharers.setter
    def sharers(self, sharers: tuple["Memory", ...]) -> None:
        if type(holder := self.now()) is not np.ndarray:
            setattr(holder, "sharers" if isinstance(holder, Cell) else "_sharers", sharers)

    def value(self) -> Value:
        holder = self.holder
        if isinstance(holder, Cell):
            holder.owned = False
            return holder.value
        if is_spoiled(whole := getattr(self.now(), "value", None)):
            return whole
        return unwrap(holder).copy("K") if type(holder) is PromotableArray else unwrap(holder)

    def put(self, value: Value) -> None:
        """With no harm to its sharers."""
        holder = self.now()
        if type(holder) is np.ndarray:
            give_up(ALIASED)
        if isinstance(holder, Cell):
            sharers, holder.sharers = holder.sharers, ()
            holder.rebind(value)
            holder.sharers = sharers
        elif isinstance(value, Tracer):
            view_of(hold(holder, value)).cell.version += 1
        else:
            holder._array[...] = value

    def spoil(self, writer: Cell | None = None) -> None:
        holder = self.now()
        like = holder.value if isinstance(holder, Cell) else self.holder
        if holder is writer or is_spoiled(like):
            return
        spoiled = Tracer()
        spoiled.tag, spoiled.primal = _Spoiled(make_handle), hollow(like.shape, like.dtype)
        self.put(spoiled)
        for member in getattr(holder, "members", ()):
            member.spoil(writer)


class Saved(Memory):
    """One that can be put back as it is now."""

    def __init__(self, holder: Any) -> None:
        super().__init__(holder)
        self._sharers, self._before = self.sharers, None if type(holder) is np.ndarray else self.value()
        members = family(holder) if type(holder) is PromotableArray else ()
        self._members = [(x, x._origin, x._views) for x in members]

    def is_written(self) -> bool:
        if isinstance(holder := self.holder, Cell):
            return holder.value is not self._before
        is_promoted = type(holder) is PromotedArray and self.now().version > 0
        return is_promoted or (bool(self._members) and not same_bits(holder._array, self._before))

    def restore(self) -> None:
        for member, origin, views in self._members if type(self.holder) is PromotedArray else ():
            member._view = None
            set_class(member, PromotableArray)
            member._origin, member._views = origin, views
        if self.is_written():
            self.put(self._before)
        self.sharers = self._sharers


class Frozen:
    """A container, or memory whose writes spoil nothing, that must not change from now on."""

    def __init__(self, thing: Any) -> None:
        self.thing = thing
        self._before = self._array().copy("K") if isinstance(thing, Memory) else self._items()

    def _array(self) -> Value:
        return getattr(self.thing.holder, "_array", self.thing.holder)

    def _items(self) -> list[Any]:
        if issubclass(type(x := self.thing), ListStandIn):
            return [x.filled, *(cell.value for cell in x.cells), *x.tail]
        return contents(x)[1]

    def holds(self) -> bool:
        if isinstance(self.thing, Memory):
            return same_bits(self._array(), self._before)
        items = self._items()
        return len(items) == len(self._before) and all(map(operator.is_, items, self._before))


def edges_among(arrays: Mapping[Hashable, Any], memories: Iterable[Memory]) -> Edges:
    """Between the keys of the `arrays`, of which some are mere numbers, and the `memories`."""
    nodes = {key: Memory.of(x) for key, x in arrays.items() if is_array(x)}
    nodes |= {x: x for x in memories}
    holding = collections.defaultdict(list)
    for key, memory in nodes.items():
        holding[id(memory.now())].append(key)

    def reached(memory: Memory) -> Iterator[Memory]:
        """A table that will be gone leaves its members to each other."""
        yield memory
        for sharer in memory.sharers:
            yield from [sharer] if holding[id(sharer.now())] else getattr(sharer.holder, "members", ())

    return {
        (key, other)
        for key, memory in nodes.items()
        for target in reached(memory)
        for other in holding[id(target.now())]
        if other != key
    }


def share(source: Memory, target: Memory, frozen: list[Frozen]) -> None:
    if all(target.now() is not x.now() for x in source.sharers):
        source.sharers += (target,)
        getattr(target.holder, "members", []).append(source)
        frozen += [Frozen(source)] if not isinstance(source.now(), Cell) else []


def connect(edges: Edges, arrays: Mapping[Hashable, Any], frozen: list[Frozen]) -> None:
    for pair in edges:
        if not all(isinstance(x, Memory) or is_array(arrays[x]) for x in pair):
            give_up(ALIASED)  # a 0-d one has become a number
        source, target = (x if isinstance(x, Memory) else Memory.of(arrays[x]) for x in pair)
        share(source, target, frozen)


def require_unchanged(frozen: list[Frozen]) -> None:
    if not all(x.holds() for x in frozen):
        give_up(ALIASED)
