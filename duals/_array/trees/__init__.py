"""Nested dicts, tuples and lists, taken apart into leaves and put together again."""

import numbers
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from duals._array.handle import Handle
from duals._array.trees import attributes
from duals._array.trees.containers import PLAIN, can_have_attributes, contents, is_container, made
from duals._array.trees.leaves import find_handle, map_leaves
from duals.errors import DualsValueError

__all__ = ["Tree", "find_handle", "flatten", "is_array_literal", "leaves_like", "map_leaves", "unflatten"]


class Tree(NamedTuple):
    """A container without its leaves. A leaf's own tree is None."""

    kind: Any
    keys: tuple[Any, ...] | None
    children: tuple["Tree | None", ...]
    states: tuple[attributes.State, ...] = ()  # at the root, of all the containers that have any


def is_array_literal(x: Any) -> bool:
    """Whether `x` is a list or tuple of bare numbers, or of such lists, and so stands for one array."""
    return type(x) in (list, tuple) and all(_is_number(item) or is_array_literal(item) for item in x)


def _is_number(x: Any) -> bool:
    if isinstance(x, (Handle, np.ndarray, np.generic)):
        return not x.shape  # type: ignore[union-attr]
    return isinstance(x, numbers.Number)


def flatten(
    x: Any, is_leaf: Callable[[Any], bool] | None = is_array_literal
) -> tuple[list[Any], Tree | None]:
    """The leaves and the tree. With no `is_leaf`, our numbers in attributes are leaves too, and come last."""
    if not is_container(type(x)):
        return [x], None
    leaves: list[Any] = []
    subclasses: list[Any] = []
    try:
        tree = _walk(x, is_leaf, leaves, subclasses)
    except RecursionError:
        raise DualsValueError(
            f"This {type(x).__name__} contains itself, or is nested too deeply to be taken apart. "
            "Put the numbers in a container of their own."
        ) from None
    if tree is not None and subclasses:
        tree = tree._replace(states=attributes.Reader(x, tree, None if is_leaf else leaves).states())
    return leaves, tree


def _walk(
    x: Any, is_leaf: Callable[[Any], bool] | None, leaves: list[Any], subclasses: list[Any]
) -> Tree | None:
    kind = type(x)
    if kind is dict:
        return Tree(dict, tuple(x), tuple([_walk(item, is_leaf, leaves, subclasses) for item in x.values()]))
    if not is_container(kind) or (is_leaf and is_leaf(x)):
        leaves.append(x)
        return None
    keys, items = (None, x) if kind in PLAIN else contents(x)
    if kind not in PLAIN and can_have_attributes(kind):
        subclasses.append(x)
    return Tree(kind, keys, tuple([_walk(item, is_leaf, leaves, subclasses) for item in items]))


def unflatten(tree: Tree | None, leaves: Iterable[Any]) -> Any:
    return next(iter(leaves)) if tree is None else _build(tree, iter(leaves))


def _build(tree: Tree | None, leaves: Iterator[Any]) -> Any:
    if tree is None:
        return next(leaves)
    kind, keys, children, states = tree
    x = made(kind, keys, [_build(child, leaves) for child in children])
    if states:
        attributes.restore(x, states, leaves)
    return x


def leaves_like(tree: Tree | None, x: Any, what: str) -> list[Any]:
    """The leaves of `x`, which must have the structure `tree`. Dicts may differ in order."""
    if tree is None:
        return [x]
    if tree.keys is not None and isinstance(x, dict) and set(x) == set(tree.keys):
        items = [dict.__getitem__(x, key) for key in tree.keys]
    elif tree.keys is None and isinstance(x, list | tuple) and len(x) == len(tree.children):
        items = contents(x)[1] if is_container(type(x)) else list(x)
    else:
        wanted = f"with the keys {list(tree.keys)}" if tree.keys else f"of {len(tree.children)} items"
        raise DualsValueError(f"{what} has the wrong structure: expected a {tree.kind.__name__} {wanted}.")
    return [
        leaf
        for child, item in zip(tree.children, items, strict=True)
        for leaf in leaves_like(child, item, what)
    ]
