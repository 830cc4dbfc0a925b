"""What counts as a container, and how one is opened and made: with none of its own code.

A constructor may want other arguments, or check or rescale its items, which a gradient would not survive.
"""

import collections
import functools
import numbers
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from duals._array.handle import Handle
from duals._array.trees.records import declares_fields
from duals._core.tags import running_trace

PLAIN = (dict, list, tuple)
# The commonest classes that hold nothing, which a walk passes over at once.
ATOMS = frozenset[type]((float, int, bool, complex, str, slice, type(None), type(...), np.float64, np.int64))
_remembered: Callable[[Callable[[type], Any]], Callable[[type], Any]] = functools.lru_cache(256)


class Fixed:
    """The kind of a tree with no leaves, which stands for its one key."""


class Listed:
    """The kind of a tree whose one child is an array. `f` gets it as nested lists.

    Its keys are the tree of those, and whether the entries are Python's numbers.
    """


@_remembered
def is_container(kind: type) -> bool:
    return base_of(kind) is not None


def is_record(kind: type) -> bool:
    """Whether it is a dataclass or an attrs class. All the attributes of an instance are its items."""
    return base_of(kind) is object


@_remembered
def base_of(kind: type) -> Any:
    """The builtin class that holds the items. None if only C code can make a `kind`, as for `os.stat`."""
    makers = (x for x in kind.__mro__ if isinstance(vars(x).get("__new__"), types.BuiltinFunctionType))
    if (base := next(makers)) not in PLAIN:
        return object if base is object and declares_fields(kind) else None
    return collections.OrderedDict if issubclass(kind, collections.OrderedDict) else base


def is_array_literal(x: Any) -> bool:
    """Whether `x` is a list or tuple of bare numbers, or of such lists, and so stands for one array."""
    return type(x) in (list, tuple) and all(_is_number(item) or is_array_literal(item) for item in x)


def _is_number(x: Any) -> bool:
    if isinstance(x, (Handle, np.ndarray, np.generic)):
        return not x.shape  # type: ignore[union-attr]
    return isinstance(x, numbers.Number)


def note_opened(record: Any) -> None:
    """All its attributes are being read, which `jit` cannot see from the names in the user's code."""
    if trace := running_trace():
        trace.note_record(type(record))


def contents(x: Any) -> tuple[tuple[Any, ...] | None, list[Any]]:
    """The keys, if there are any, and the items as they are stored."""
    base = base_of(type(x))
    if base is object:
        found = stored(x)
        return tuple(found), list(found.values())
    if isinstance(x, dict):
        return tuple(base.keys(x)), list(base.values(x))
    return None, list(base.__iter__(x))


def item_of(x: Any, key: Any) -> Any:
    base = base_of(type(x))
    return stored(x)[key] if base is object else base.__getitem__(x, key)


def made(kind: Any, keys: tuple[Any, ...] | None, items: Sequence[Any]) -> Any:
    """A `kind` with these contents and no attributes."""
    if kind in PLAIN:
        return kind(items if keys is None else zip(keys, items, strict=True))
    if kind is Fixed:
        return keys and copied(keys[0])
    base = base_of(kind)
    if base is tuple:
        return tuple.__new__(kind, items)
    x = base.__new__(kind)
    if keys is None:
        list.extend(x, items)
    else:
        store = set_attribute if base is object else base.__setitem__
        for key, item in zip(keys, items, strict=True):
            store(x, key, item)
    return x


def copied(leaf: Any) -> Any:
    """An array or a list of numbers that may be written to, and anything else as it is."""
    if type(leaf) is list and is_array_literal(leaf):
        return list(map(copied, leaf))
    is_array = isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biufc"  # or a stand-in for one
    return leaf.copy("K") if is_array else leaf


def with_items(x: Any, items: Sequence[Any]) -> Any:
    """A copy of `x` that has other items, and shares its attributes."""
    kind = type(x)
    if kind in PLAIN:
        return dict(zip(x, items, strict=True)) if kind is dict else kind(items)
    copy = made(kind, contents(x)[0], items)
    for name, value in attributes(x).items():
        set_attribute(copy, name, value)
    return copy


@_remembered
def _slots(kind: type) -> dict[str, Any]:
    """A defaultdict's factory is one too."""
    entries = (item for x in reversed(kind.__mro__) for item in vars(x).items())
    return {name: entry for name, entry in entries if type(entry) is types.MemberDescriptorType}


def can_have_attributes(kind: type) -> bool:
    return not is_record(kind) and bool(kind.__dictoffset__ or _slots(kind))


def _variables(x: Any) -> Any:
    return object.__getattribute__(x, "__dict__") if type(x).__dictoffset__ else {}


def is_its_own_dict(x: Any) -> bool:
    """Whether `x` offers its items as attributes, by ``self.__dict__ = self``."""
    return _variables(x) is x


def stored(x: Any) -> dict[str, Any]:
    """The attributes in its ``__dict__`` and its slots."""
    found = {} if is_its_own_dict(x) else dict(_variables(x))
    for name, slot in _slots(type(x)).items():
        try:  # noqa: SIM105  (a context manager is slow)
            found[name] = slot.__get__(x)
        except AttributeError:  # it is empty
            pass
    return found


def attributes(x: Any) -> dict[str, Any]:
    """What `x` holds besides its items."""
    return {} if is_record(type(x)) else stored(x)


def set_attribute(x: Any, name: str, value: Any) -> None:
    if (slot := _slots(type(x)).get(name)) is not None:
        slot.__set__(x, value)
    else:
        _variables(x)[name] = value
