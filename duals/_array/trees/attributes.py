"""What the containers of a tree hold besides their items, and how their copies come to hold it.

An attribute is a constant, which the copy shares. But one that is also a part of the tree must follow that
part, or it would lose the derivative, and one of our numbers must not outlive its transform.
"""

import functools
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from duals._array.handle import Handle
from duals._array.trees import containers
from duals._array.trees.leaves import find_handle, map_leaves
from duals._array.views import borrow
from duals._core.tags import Tracer
from duals.errors import DerivativeLostError, DualsValueError

Path = tuple[Any, ...]  # keys and positions, from the root


class _Part(NamedTuple):
    """Stands for what the new tree has at `path`."""

    path: Path


class _Ours(NamedTuple):
    """Stands for a value that holds the handle `number`, or with none, for the next leaf."""

    value: Any = None
    number: Any = None


class State(NamedTuple):
    """Of the container at `path`."""

    path: Path
    is_its_own_dict: bool
    attributes: tuple[tuple[Any, Any], ...]


class Reader:
    """Finds the states in `root`. If `leaves` is given, our numbers in them join it."""

    def __init__(self, root: Any, tree: Any, leaves: list[Any] | None) -> None:
        self._leaves = leaves
        self._parts = list(_parts(root, tree, ()))
        # Equal numbers and tuples are often one object by chance, so their identity means nothing.
        self._places = {id(x): (path, is_leaf) for x, path, is_leaf in self._parts if _is_mutable(x)}

    def states(self) -> tuple[State, ...]:
        found = (self._state(x, path) for x, path, is_leaf in self._parts if not is_leaf)
        return tuple(state for state in found if state.is_its_own_dict or state.attributes)

    def _state(self, x: Any, path: Path) -> State:
        kept: list[tuple[Any, Any]] = []
        for name, value in containers.attributes(x).items():
            if isinstance(x, dict) and dict.get(x, name, self) is value:
                kept.append((name, _Part((*path, name))))
            elif not isinstance(getattr(type(x), str(name), None), functools.cached_property):  # it is redone
                kept.append((name, self._stand_in(value, f"{type(x).__name__}.{name}", ())))
        return State(path, containers.is_its_own_dict(x), tuple(kept))

    def _stand_in(self, value: Any, name: str, within: tuple[int, ...]) -> Any:
        if id(value) in self._places:
            path, is_leaf = self._places[id(value)]
            if is_leaf and self._leaves is None:
                raise DualsValueError(
                    f"The attribute {name} holds the same array as the item "
                    f"{''.join(f'[{key!r}]' for key in path)}, so it is unclear whether it varies with that. "
                    "Store a copy if it is a constant, and otherwise make it a property that reads the item."
                )
            return _Part(path)
        if isinstance(value, Handle | np.ndarray) and (number := find_handle(value)) is not None:
            if self._leaves is None:
                return _Ours(value, number)
            self._leaves.append(value)
            return _Ours()
        if type(value) in containers.PLAIN and id(value) not in within:
            items = containers.contents(value)[1]
            new = [self._stand_in(item, name, (*within, id(value))) for item in items]
            if not all(map(operator.is_, new, items)):
                return containers.with_items(value, new)
        return value


def _parts(x: Any, tree: Any, path: Path) -> Iterator[tuple[Any, Path, bool]]:
    """Each container and leaf, with its path, and whether it is a leaf."""
    yield x, path, tree is None
    if tree is not None:
        keys, items = containers.contents(x)
        for key, item, child in zip(keys or range(len(items)), items, tree.children, strict=True):
            yield from _parts(item, child, (*path, key))


def _is_mutable(x: object) -> bool:
    if isinstance(x, Handle):
        return bool(x.shape)  # type: ignore[attr-defined]
    return isinstance(x, dict | list | np.ndarray) or containers.is_record(type(x))


def restore(root: Any, states: tuple[State, ...], leaves: Iterator[Any]) -> None:
    """Give the containers in the new `root` their attributes."""
    for state in states:
        x = _at(root, state.path)
        if state.is_its_own_dict:
            object.__setattr__(x, "__dict__", x)
        for name, value in state.attributes:
            fill = functools.partial(_filled, f"{type(x).__name__}.{name}", root, leaves)
            containers.set_attribute(x, name, map_leaves(fill, value, (_Part, _Ours), opens=()))


def _at(x: Any, path: Path) -> Any:
    return functools.reduce(containers.item_of, path, x)


def _filled(name: str, root: Any, leaves: Iterator[Any], value: _Part | _Ours) -> Any:
    if isinstance(value, _Part):
        return _at(root, value.path)
    if value.number is None:
        return next(leaves)
    if isinstance(tracer := borrow(value.number), Tracer) and not tracer.tag.alive:
        raise DerivativeLostError(
            f"The attribute {name} depends on the input, but only the items of a result are differentiated. "
            "Make it an item, return it in aux, or store duals.stop_gradient of it."
        )
    return value.value
