"""Facts about Python objects: how each is checked, in Python and by checks.ll, and how it is put back."""

import contextlib
import ctypes
import functools
import operator
import types
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from duals._core.types import Value
from duals._loops.constants import same_bits

MISSING: Any = object()
Place = tuple[int, Hashable]  # the identity of a holder, and a key in it

# What checks.ll does with a row: it calls a function of CPython's that lends an object or gives a size,
# calls one that gives a new reference, compares memory, compares a dict's keys, reads a context variable,
# or compares words that lie a stride apart.
LENDS, GIVES, MEMORY, KEYS, CONTEXT, STRIDED = range(6)
_MOST_LINES = 256  # of a strided array, each of which takes a row

_WORD = ctypes.sizeof(ctypes.c_void_p)


class Row(NamedTuple):
    """It holds if ``function(first, second)`` is `expected`, or if that many bytes or keys are the same."""

    kind: int
    function: int
    first: int
    second: int
    expected: int


@functools.cache
def _api(name: str) -> int:
    return ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0


def _words_at(address: int, count: int) -> Value:
    return np.frombuffer(ctypes.string_at(address, count * _WORD), np.uintp)


class Fact:
    holder: Any

    def holds(self) -> bool:
        raise NotImplementedError

    def now(self) -> Any:
        """The object that has the change in it."""
        return self.holder

    def restore(self) -> None:
        """Undo a change, if that can be done."""

    def rows(self) -> Iterator[Row]:
        """Their addresses are good for as long as this object lives."""
        yield Row(GIVES, _api("PyObject_CallNoArgs"), id(self), 0, id(True))

    def __call__(self) -> bool:
        return self.holds()


class Slot(Fact):
    """A place that holds `value`. Code reaches it by `name`, or else as an item of a container."""

    is_constant = False  # whether the holder is immutable, so that nothing need be checked

    def __init__(self, holder: Any, key: Any, name: str | None = None) -> None:
        self.holder, self.key, self.name = holder, key, name
        self.value = self.get()

    @property
    def place(self) -> Place:
        return id(self.holder), self.key

    def get(self) -> Any:
        raise NotImplementedError

    def put(self, holder: Any, value: Any) -> None:
        """Fill this place in `holder`, which may be a copy."""
        raise NotImplementedError

    def getter(self) -> tuple[int, str, int]:
        """The kind of row, the function and its second argument."""
        raise NotImplementedError

    def holds(self) -> bool:
        return self.get() is self.value

    def now(self) -> Any:
        return self.get()

    def restore(self) -> None:
        self.put(self.holder, self.value)

    def rows(self) -> Iterator[Row]:
        kind, function, second = self.getter()
        expected = 0 if self.value is MISSING else id(self.value)
        yield Row(kind, _api(function), id(self.holder), second, expected)


class Entry(Slot):
    """Of a dict, such as a function's globals or an object's attributes."""

    def get(self) -> Any:
        return dict.get(self.holder, self.key, MISSING)

    def put(self, holder: Any, value: Any) -> None:
        if value is MISSING:
            holder.pop(self.key, None)
        else:
            holder[self.key] = value

    def getter(self) -> tuple[int, str, int]:
        return LENDS, "PyDict_GetItemWithError", id(self.key)


class CacheEntry(Entry):
    def restore(self) -> None:
        """Only the cache itself may write to its dict."""


class ClassEntry(Entry):
    """Written through the class, whose lookups are cached."""

    def __init__(self, owner: type, entries: dict[str, Any], name: str) -> None:
        super().__init__(entries, name, name)
        self.owner = owner

    def put(self, holder: Any, value: Any) -> None:
        if value is MISSING:
            type.__delattr__(self.owner, self.key)
        else:
            type.__setattr__(self.owner, self.key, value)


class Element(Slot):
    """Of a list."""

    def get(self) -> Any:
        return list.__getitem__(self.holder, self.key) if self.key < list.__len__(self.holder) else MISSING

    def put(self, holder: Any, value: Any) -> None:
        holder[self.key : self.key + 1] = [value]

    def getter(self) -> tuple[int, str, int]:
        return LENDS, "PyList_GetItem", self.key


class Member(Slot):
    """Of a tuple."""

    is_constant = True

    def get(self) -> Any:
        return tuple.__getitem__(self.holder, self.key)

    def getter(self) -> tuple[int, str, int]:
        return LENDS, "PyTuple_GetItem", self.key


class Attribute(Slot):
    """One that is kept outside any dict, as in `__slots__`, a closure's cell or a function's code."""

    def get(self) -> Any:
        try:
            return object.__getattribute__(self.holder, self.key)
        except (AttributeError, ValueError):  # ValueError is an empty cell's
            return MISSING

    def put(self, holder: Any, value: Any) -> None:
        if value is MISSING:
            with contextlib.suppress(AttributeError):
                object.__delattr__(holder, self.key)
        else:
            object.__setattr__(holder, self.key, value)

    def getter(self) -> tuple[int, str, int]:
        if type(self.holder) is types.CellType:
            return GIVES, "PyCell_Get", 0
        if self.key == "__code__":
            return LENDS, "PyFunction_GetCode", 0
        return GIVES, "PyObject_GenericGetAttr", id(self.key)


class Part(Attribute):
    """Of a bound method, a partial or a transform."""

    is_constant = True


class Keys(Fact):
    """The keys of a dict, in their order."""

    def __init__(self, holder: dict[Any, Any], is_namespace: bool = False) -> None:
        self.holder, self._is_namespace = holder, is_namespace
        self._saved = dict.fromkeys(holder) if is_namespace else dict(dict.items(holder))
        self._addresses = np.fromiter(map(id, self._saved), np.uint64)

    def holds(self) -> bool:
        return list(map(id, dict.keys(self.holder))) == list(map(id, self._saved))

    def restore(self) -> None:
        if self._is_namespace:  # its entries are put back one by one
            return
        for key in dict.keys(self.holder) - self._saved.keys():
            del self.holder[key]
        if not self.holds():
            self.holder.clear()
            for key, value in self._saved.items():
                self.holder[key] = value

    def rows(self) -> Iterator[Row]:
        yield Row(KEYS, 0, id(self.holder), self._addresses.ctypes.data, len(self._saved))


class Size(Fact):
    """Of a dict."""

    def __init__(self, holder: dict[str, Any]) -> None:
        self.holder, self._size = holder, len(holder)

    def holds(self) -> bool:
        return len(self.holder) == self._size

    def rows(self) -> Iterator[Row]:
        yield Row(LENDS, _api("PyDict_Size"), id(self.holder), 0, self._size)


class Length(Fact):
    """Of a list."""

    def __init__(self, holder: list[Any]) -> None:
        self.holder, self._saved = holder, list.copy(holder)

    def holds(self) -> bool:
        return list.__len__(self.holder) == len(self._saved)

    def added(self) -> list[Any]:
        """The items after as many as it had."""
        return list.__getitem__(self.holder, slice(len(self._saved), None))

    def restore(self) -> None:
        self.holder[:] = self._saved

    def rows(self) -> Iterator[Row]:
        yield Row(LENDS, _api("PyList_Size"), id(self.holder), 0, len(self._saved))


class Items(Length):
    """Of a long list of immutable things, which are compared all at once."""

    def __init__(self, holder: list[Any]) -> None:
        super().__init__(holder)
        # CPython's binary interface: after the head come the length, and the address of the items.
        self._head = _words_at(id(holder) + object.__basicsize__, 2)

    def holds(self) -> bool:
        return super().holds() and all(map(operator.is_, list.__iter__(self.holder), self._saved))

    def rows(self) -> Iterator[Row]:
        head, saved = (id(x) + object.__basicsize__ for x in (self.holder, self._saved))
        yield Row(MEMORY, 0, head, self._head.ctypes.data, self._head.nbytes)
        items = ctypes.c_size_t.from_address(saved + _WORD).value
        yield Row(MEMORY, 0, int(self._head[1]), items, _WORD * len(self._saved))


class Contents(Fact):
    """The shape, the dtype and the bytes of an array. They are copied only when `keep` is called."""

    def __init__(self, array: Any) -> None:
        self.holder = array

    def keep(self) -> None:
        array = self.holder
        self._form = array.shape, array.strides, array.dtype, array.ctypes.data
        # NumPy's binary interface: after the head come data, nd, dimensions, strides, base and descr.
        head = id(array) + object.__basicsize__
        dimensions = ctypes.c_void_p.from_address(head + 2 * _WORD).value or 0  # and the strides after them
        spans = [(head, 6), (dimensions, 2 * array.ndim)]
        self._heads = [(at, _words_at(at, size)) for at, size in spans if size]
        self._saved = np.array(array, order="K", subok=False)

    def holds(self) -> bool:
        array = self.holder
        if (array.shape, array.strides, array.dtype, array.ctypes.data) != self._form:
            return False
        if any(ctypes.string_at(at, saved.nbytes) != saved.tobytes() for at, saved in self._heads[:1]):
            return False
        if array.dtype.hasobject:
            return bool(np.asarray(array).tobytes() == self._saved.tobytes())
        return not array.itemsize or same_bits(np.asarray(array), self._saved)

    def restore(self) -> None:
        if self.holder.shape == self._saved.shape and self.holder.flags.writeable:
            np.asarray(self.holder)[...] = self._saved

    def rows(self) -> Iterator[Row]:
        array = self.holder
        for at, saved in self._heads:
            yield Row(MEMORY, 0, at, saved.ctypes.data, saved.nbytes)
        if array.flags.forc:
            yield Row(MEMORY, 0, array.ctypes.data, self._saved.ctypes.data, array.nbytes)
        elif array.itemsize == _WORD and array.size <= _MOST_LINES * max(array.shape):
            lines = np.moveaxis(np.asarray(array), np.argmax(array.shape), -1)
            stride, length = lines.strides[-1] % 2**64, lines.shape[-1]
            for line in np.ndindex(lines.shape[:-1]):
                yield Row(STRIDED, stride, lines[line].ctypes.data, self._lines[line].ctypes.data, length)
        else:
            yield from super().rows()

    @functools.cached_property
    def _lines(self) -> Any:
        return np.ascontiguousarray(np.moveaxis(self._saved, np.argmax(self._saved.shape), -1))


class Reading(Fact):
    """Anything else: what `read` gives, which `write` can put back."""

    def __init__(
        self, holder: Any, read: Callable[[Any], Any], write: Callable[[Any, Any], Any] | None = None
    ) -> None:
        self.holder, self._read, self._write, self.value = holder, read, write, read(holder)

    def holds(self) -> bool:
        try:
            return bool(self._read(self.holder) == self.value)
        except Exception:  # it has changed into something that cannot be read
            return False

    def restore(self) -> None:
        if self._write is not None:
            self._write(self.holder, self.value)
