"""Finding and replacing what containers hold. Unlike `flatten`, both take one that contains itself."""

import collections
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from duals._array.foreign.wrappers import inside, is_labelled
from duals._array.handle import Handle
from duals._array.trees.containers import ATOMS, PLAIN, contents, is_container, with_items

Kinds: TypeAlias = type | tuple[type, ...]
_PLAIN = frozenset(PLAIN)  # which is quicker to ask
_DEPTH = 70  # an array has up to 64 axes, and a linked list may be too long for Python's stack
_FEW = 4  # items, beyond which one test of all their classes beats a loop


def find_handle(x: object, skips: Callable[[Any], object] | None = None) -> Any:
    """The outermost handle in `x`, or None. What `skips` is true of is neither found nor looked into.

    Besides containers, it looks into what NumPy would turn into an array: deques, arrays of objects and
    labelled arrays.
    """
    waiting: list[Iterable[Any]] = [x if type(x) is tuple else (x,)]
    seen = set()
    for items in waiting:
        for item in items:
            kind = type(item)
            if kind in ATOMS or (skips and skips(item)):
                continue
            if issubclass(kind, Handle):
                return item
            if id(item) not in seen and (held := _inside(item, kind)):
                seen.add(id(item))
                waiting.append(held)
    return None


def _inside(x: Any, kind: type) -> Iterable[Any]:
    if kind in _PLAIN:
        return x.values() if kind is dict else x  # type: ignore[no-any-return]
    if issubclass(kind, np.ndarray):
        return np.asarray(x).flat if x.dtype.kind == "O" else ()
    if issubclass(kind, collections.deque):
        return list(x)  # another thread may append to it
    if is_labelled(kind):
        return (inside(x),)
    return contents(x)[1] if is_container(kind) else ()


def map_leaves(
    function: Callable[[Any], Any],
    x: Any,
    of: Kinds = object,
    opens: Kinds = object,
    _done: dict[int, Any] | None = None,
    _depth: int = _DEPTH,
) -> Any:
    """`x` with `function` applied to its leaves of the classes `of`, except for `ATOMS`.

    A container in which nothing changes is not copied. One that is not `PLAIN` is a leaf unless its class is
    one that this `opens`, since whoever gets a copy could not write to the original.
    """
    kind = type(x)
    if kind in _PLAIN:
        items = x.values() if kind is dict else x
    elif issubclass(kind, opens) and is_container(kind):
        items = contents(x)[1]
    else:
        return function(x) if kind not in ATOMS and issubclass(kind, of) else x
    if not _depth or (len(items) > _FEW and ATOMS.issuperset(map(type, items))):
        return x
    new = None
    for at, item in enumerate(items):
        if (kind := type(item)) in ATOMS:
            continue
        if kind not in _PLAIN and not (issubclass(kind, opens) and is_container(kind)):
            mapped = function(item) if issubclass(kind, of) else item
        elif id(item) in (_done := _done or {id(x): x}):
            mapped = _done[id(item)]
        else:
            _done[id(item)] = item  # for where it contains itself
            mapped = _done[id(item)] = map_leaves(function, item, of, opens, _done, _depth - 1)
        if mapped is not item:
            new = new or list(items)
            new[at] = mapped
    return x if new is None else with_items(x, new)
