"""Who else refers to an object, by its reference count. It comes in a box, since a variable would count."""

import collections
import sys
from typing import Any


def _count(box: Any, at: int) -> int:
    return sys.getrefcount(box[at])


_ALONE = _count([object()], 0)


def holders(box: Any, at: int) -> int:
    """Of ``box[at]``, besides the box."""
    return _count(box, at) - _ALONE


def is_held(box: Any, at: int) -> bool:
    return _count(box, at) != _ALONE


def family(root: Any) -> list[Any]:
    """A promotable array that owns its memory, and its views."""
    return [root, *(root._views.values() if root._views else ())]


def is_aliased(members: list[Any]) -> bool:
    arrays = [member._array for member in members]
    expected = collections.Counter(map(id, arrays))
    expected.update(id(array.base) for array in arrays if array.base is not None)
    if arrays[0].base is not None:
        arrays.append(arrays[0].base)
    return any(holders(arrays, at) != expected[id(arrays[at])] for at in range(len(arrays)))
