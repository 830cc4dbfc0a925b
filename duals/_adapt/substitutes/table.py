"""The table of substitutes, and the choice between a substitute and its original."""

import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from duals._adapt.arrays.promotable import adopt, call, find_model
from duals._adapt.substitutes import constructors, scalars
from duals._array.handle import Handle
from duals._array.trees.containers import ATOMS
from duals._core.wrapper import Function

# By the identity of the original, since a callable need not be hashable.
SUBSTITUTES: dict[int, Function] = {id(f): new for f, new in (scalars.TABLE | constructors.TABLE).items()}
_TAKE_ITERABLES = {id(math.fsum), id(math.dist), id(np.fromiter)}


def substituted(original: Function, substitute: Function, /, *args: Any, **kwargs: Any) -> Any:
    if not kwargs and ATOMS.issuperset(map(type, args)):
        return adopt([original(*args)])
    if id(original) in _TAKE_ITERABLES:
        args = _listed(original, args, kwargs)
    if find_model((args, kwargs) if kwargs else args) is None:
        return call(original, args, kwargs)
    return call(substitute, args, kwargs)


def _listed(original: Function, args: Any, kwargs: dict[str, Any]) -> Any:
    """`args` with lists for iterables, in which `find_model` can look. No more is consumed than would be."""
    if original is not np.fromiter:
        return tuple(map(_items, args))
    if not args and "iter" in kwargs:
        args = (kwargs.pop("iter"),)
    count = kwargs.get("count", args[2] if len(args) > 2 else -1)
    return (*(_items(x, count if count >= 0 else None) for x in args[:1]), *args[1:])


def _items(x: Any, count: int | None = None) -> Any:
    if isinstance(x, Handle | np.ndarray) or not isinstance(x, Iterable):
        return x
    return list(itertools.islice(x, count))
