"""Lists that a loop appends to, or writes to at a changing index. Their items become the rows of tables."""

import operator
from collections.abc import Iterator, MutableSequence
from typing import Any

import numpy as np

from duals._adapt.arrays.lists import ListStandIn
from duals._array.handle import Handle, as_value, wrap
from duals._array.python_numbers import as_number
from duals._array.views import Cell
from duals._core.tags import Tracer, is_staged, pin
from duals._core.types import Value
from duals._loops.constants import zeros
from duals._loops.loop import INDEX, row
from duals._loops.schedule import Unforeseen
from duals._loops.staging import forbid
from duals._native.capture.sharing import Memory, Rows, give_up, share
from duals._native.capture.state import Stateful
from duals._native.capture.templates import (
    Leaf,
    Misfit,
    Node,
    Template,
    aligned,
    blank,
    filled,
    fits,
    has_identity,
    is_array,
    is_numeric,
    leaves_in,
    leaves_of,
    mutables_in,
)
from duals._rules.constant import isnan
from duals._rules.indexing import index, scatter
from duals._rules.piecewise import remainder
from duals._rules.structure import along, concatenate, converted, stack, where

GAP = "a None in one of its lists is read, or stays"
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


class Wanted(BaseException):
    """A recording has to start again, with tables for this list that can take these `items` too."""

    recording: Any

    def __init__(self, holder: Any, items: list[Any], grows: bool = False) -> None:
        self.holder, self.grows = holder, grows
        self.items = [blank(_form(items))] if items else []  # the items themselves die with the recording


def _rows(x: Value, span: Any) -> Value:
    return index(x, key=along(-x.ndim, span))


def _link(*tables: Any) -> None:
    for one, other in (tables, tables[::-1]):
        one.members.append(Memory(other))


def _form(items: list[Any]) -> Template:
    try:
        template = aligned(items, every=True)
        for x in filter(has_identity, mutables_in(template, items[0])):
            raise Misfit(f"the identity of a {type(x).__name__}")
        return template
    except Misfit as misfit:
        raise Unforeseen(f"the items of a list have no one form, on account of {misfit}") from None


def _as_array(template: Template, tables: Iterator[Value]) -> Value:
    """As `np.array` would give, or None if the items are ragged."""
    if not isinstance(template, Node):
        return next(tables) if isinstance(template, Leaf) else None
    parts = [_as_array(child, tables) for child in template.children]
    if template.keys or not parts or any(x is None or x.shape != parts[0].shape for x in parts):
        return None
    return stack(*parts, axis=-parts[0].ndim)


class Listed(ListStandIn, Stateful):
    """Its items are the first `filled` rows of the tables in its `cells`, and then those of its `tail`.

    While it `is_open`, a loop is being recorded that has made room in the tables. Until that loop knows how
    much it needs, the new rows go round a `ring`.
    """

    carried = ("cells", "filled", "gaps", "tail")
    __slots__ = (
        "_capture",
        "cells",
        "filled",
        "gaps",
        "grows",
        "is_open",
        "ring",
        "tail",
        "template",
    )
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, capture: Any, tail: list[Any]) -> None:
        self._capture, self.tail, self.is_open = capture, tail, False
        self.grows = False
        self.ring: range | None = None
        self.cells: tuple[Cell, ...] = ()
        self.gaps: Cell | None = None  # the rows that still stand for a None, which no one may read
        self.filled: Any = np.int64(0)
        self.template: Any = None  # of the rows

    def open(self, samples: list[Any], size: int) -> None:
        """Move all the items to tables with `size` rows."""
        tail, count, self.gaps = self.tail, int(self.filled), None
        known = [*samples, *([blank(self.template)] if count else [])]
        if known and any(gaps := [x is None for x in tail]):
            tail = [known[0] if x is None else x for x in tail]
            self.gaps = Cell(np.pad(gaps, (count, size - count - len(tail))))
        are_floats = set(map(type, tail)) <= {float, np.float64}
        self.template = template = _form(
            [*known, *({type(x): x for x in tail}.values() if are_floats else tail)]
        )
        columns = list(zip(*(leaves_in(template, x) for x in tail), strict=True))
        self._capture.freeze(x for item in tail for x in mutables_in(template, item))
        cells = []
        for at, leaf in enumerate(leaves_of(template)):
            parts = [converted(_rows(self.cells[at].value, slice(count)), leaf.dtype)] if count else []
            parts += [leaf.stacked(columns[at])] if tail else []
            parts += [zeros((size - count - len(tail), *leaf.shape), leaf.dtype)] * (size > count + len(tail))
            cells.append(cell := Rows(concatenate(*parts, axis=-parts[0].ndim) if parts[1:] else parts[0]))
            for x in filter(is_array, columns[at] if tail else ()):
                share(Memory.of(x), Memory(cell), self._capture.frozen)
            if count:
                _link(self.cells[at], cell)
        self.cells, self.tail, self.filled = tuple(cells), [], np.int64(count + len(tail))
        self.is_open = True

    def _place(self, key: Any) -> Value:
        at, count = as_value(key), as_value(self.filled)
        if at.dtype.kind not in "iu" or at.shape:
            raise TypeError("list indices must be integers or slices")
        at = converted(at, INDEX)
        at = where(at < 0, at + count, at) if isinstance(at, Tracer) else at + count if at < 0 else at
        forbid((at < 0) | (at >= count), reason="a list index is out of range")
        if not (ring := self.ring):
            return at
        is_lost = (at >= ring.start) & (at < count - len(ring))
        return where(is_lost, np.int64(ring.stop), self._in_ring(at))  # which fails if the item is needed

    def _in_ring(self, at: Value) -> Value:
        ring = self.ring
        return where(at < ring.start, at, ring.start + remainder(at - ring.start, len(ring))) if ring else at

    def _item(self, at: Value) -> Any:
        items = []
        if self.gaps:
            forbid(row(self.gaps.value, at), reason=GAP)
        for leaf, cell in zip(leaves_of(self.template), self.cells, strict=True):
            value = row(cell.value, at) if isinstance(at, Tracer) else _rows(cell.value, int(at))
            items.append(x := leaf.for_user(value))
            if is_array(x):
                share(Memory.of(x), Memory(cell), self._capture.frozen)
        item = filled(self.template, iter(items))
        self._capture.freeze(mutables_in(self.template, item))
        return item

    def _write(self, at: Value, item: Any) -> None:
        if not fits(_form([blank(self.template), item]), self.template):
            self._capture.ask_for(Wanted(self, [item]))
        self._capture.freeze(mutables_in(self.template, item))
        if self.gaps:
            self.gaps.write(scatter, np.False_, at, trailing=0)
        for leaf, x, cell in zip(
            leaves_of(self.template), leaves_in(self.template, item), self.cells, strict=True
        ):
            cell.write(scatter, leaf.value_of(x), at, trailing=len(leaf.shape))
            cell.owned = False
            if is_array(x):
                share(Memory.of(x), Memory(cell), self._capture.frozen)

    def append(self, item: Any) -> None:
        if not self.is_open:
            return self.tail.append(item)
        if not self.grows:
            self._capture.ask_for(Wanted(self, [item], grows=True))
        self._write(self._in_ring(count := as_value(self.filled)), item)
        self.filled = wrap(count + 1)

    def extend(self, items: Any) -> None:
        for item in list(items):
            self.append(item)

    def __iadd__(self, items: Any) -> "Listed":
        self.extend(items)
        return self

    def rows(self) -> tuple[Leaf, Value] | None:
        if self.is_open or self.tail or not self.filled or type(self.template) is not Leaf:
            return None
        return self.template, _rows(self.cells[0].value, slice(int(self.filled)))

    def length(self) -> Any:
        return as_number(self.filled + len(self.tail))

    def __bool__(self) -> bool:
        return bool(self.length() > 0)

    def __len__(self) -> int:
        return int(pin(as_value(self.filled))) + len(self.tail)

    def __iter__(self) -> Iterator[Any]:
        at = 0
        while at < len(self):
            yield self[at]
            at += 1

    def __getitem__(self, key: Any) -> Any:
        if type(key) is slice:
            return self._sliced(key)
        if self.is_open:
            return self._item(self._place(key))
        if issubclass(type(key), Handle) and (is_staged(as_value(key)) or not self.tail):
            whole = self._sliced(slice(None))
            whole.open([], len(self))
            return whole[key]
        at = range(len(self))[operator.index(key)]
        return self._item(at) if at < self.filled else self.tail[at - self.filled]

    def _sliced(self, key: slice) -> Any:
        if self.is_open and key.stop is key.step is None and type(key.start) is int and key.start < 0:
            return [self[at] for at in range(key.start, 0)]
        places = range(len(self))[key]
        if self.is_open or (self.tail and key != slice(None)):
            return [self[at] for at in places]
        part = Listed(self._capture, list(self.tail))
        if self.cells:
            part.template = self.template
            part.cells = tuple(Rows(_rows(_rows(x.value, slice(int(self.filled))), key)) for x in self.cells)
            for old, new in zip(self.cells, part.cells, strict=True):
                _link(old, new)
        part.filled = np.int64(len(places) - len(self.tail))
        return part

    def __setitem__(self, key: Any, item: Any) -> None:
        if self.is_open and type(key) is not slice:
            return self._write(self._place(key), item)
        if self.is_open and len(places := range(len(self))[key]) == len(item := list(item)):
            for at, x in zip(places, item, strict=True):
                self[at] = x
            return None
        self._capture.before_writing(self, key, item)
        self.real()
        self.tail[key] = item

    def real(self) -> list[Any]:
        if self.is_open:
            give_up("it uses a list that grows in another way than by an index or by append")
        self.tail[:0], self.filled, self.cells = map(self._item, range(self.filled)), np.int64(0), ()
        return self.tail

    def whole(self) -> Any:
        if self.is_open or not self.filled or not all(map(is_numeric, self.tail)):
            return list(self)
        array = _as_array(self.template, (_rows(x.value, slice(int(self.filled))) for x in self.cells))
        tail = list(map(as_value, self.tail))
        if array is None or any(x.shape != array.shape[1:] for x in tail):
            return list(self)
        array = concatenate(array, stack(*tail, axis=-array.ndim), axis=-array.ndim) if tail else array
        return wrap(array) if isinstance(array, Tracer) else np.array(array)

    def reduced(self, function: Any) -> Any:
        if not self.rows() or (leaf := self.template).item:
            return None
        rows = self.whole()
        if function is min or function is max:  # Python takes the first of equals, and has no rule for NaN
            if leaf.shape or leaf.dtype.kind == "c":
                return None
            forbid(isnan(as_value(rows)), reason="it compares a NaN")
            whole = rows[np.argmin(rows) if function is min else np.argmax(rows)]
        elif leaf.dtype.kind in "fc":
            whole = (np.sum if function is sum else np.prod)(rows, axis=0)
        else:
            return None
        return as_number(whole) if leaf.kind == "python" else whole

    def copy(self) -> Any:
        return self[:]

    def __radd__(self, other: Any) -> Any:
        return other + self.real()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return list, (self.real(),)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real(), name) if hasattr(list, name) else getattr([], name)


def _forwarded(name: str) -> Any:
    def method(self: Listed, *others: Any) -> Any:
        given = (x.real() if type(x) is Listed else x for x in others)
        result = getattr(list, name)(self.real(), *given)
        return self if result is self.tail else result

    return method


for _name in ("add", "mul", "rmul", "imul", "contains", "delitem", "repr", *_COMPARISONS):
    setattr(Listed, f"__{_name}__", _forwarded(f"__{_name}__"))
MutableSequence.register(Listed)  # for `match`
