"""Nested dicts, tuples and lists, taken apart into leaves and put together again."""

import collections
import numbers
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from duals._array.handle import Handle
from duals.errors import DualsValueError

_CONTAINERS = (dict, list, tuple)


class Tree(NamedTuple):
    """A container without its leaves. A leaf's own tree is None."""

    kind: Any
    keys: tuple[Any, ...] | None
    children: tuple["Tree | None", ...]


def is_array_literal(x: Any) -> bool:
    """Whether `x` is a list or tuple of bare numbers, or of such lists, and so stands for one array."""
    return type(x) in (list, tuple) and all(_is_number(item) or is_array_literal(item) for item in x)


def _is_number(x: Any) -> bool:
    if isinstance(x, Handle | np.ndarray | np.generic):
        return not x.shape  # type: ignore[union-attr]
    return isinstance(x, numbers.Number)


def flatten(
    x: Any, is_leaf: Callable[[Any], bool] | None = is_array_literal
) -> tuple[list[Any], Tree | None]:
    if not isinstance(x, _CONTAINERS):
        return [x], None
    leaves: list[Any] = []
    return leaves, _walk(x, is_leaf, leaves)


def _walk(x: Any, is_leaf: Callable[[Any], bool] | None, leaves: list[Any]) -> Tree | None:
    if isinstance(x, dict):
        kind = dict if isinstance(x, collections.defaultdict) else type(x)
        return Tree(kind, tuple(x), tuple(_walk(item, is_leaf, leaves) for item in x.values()))
    if isinstance(x, list | tuple) and not (is_leaf and is_leaf(x)):
        return Tree(type(x), None, tuple(_walk(item, is_leaf, leaves) for item in x))
    leaves.append(x)
    return None


def unflatten(tree: Tree | None, leaves: Iterable[Any]) -> Any:
    return next(iter(leaves)) if tree is None else _build(tree, iter(leaves))


def _build(tree: Tree | None, leaves: Iterator[Any]) -> Any:
    if tree is None:
        return next(leaves)
    items = [_build(child, leaves) for child in tree.children]
    if tree.keys is not None:
        return tree.kind(dict(zip(tree.keys, items, strict=True)))
    return tree.kind(*items) if hasattr(tree.kind, "_fields") else tree.kind(items)


def leaves_like(tree: Tree | None, x: Any, what: str) -> list[Any]:
    """The leaves of `x`, which must have the structure `tree`. Dicts may differ in order."""
    if tree is None:
        return [x]
    if tree.keys is not None and isinstance(x, dict) and set(x) == set(tree.keys):
        items = [x[key] for key in tree.keys]
    elif tree.keys is None and isinstance(x, list | tuple) and len(x) == len(tree.children):
        items = list(x)
    else:
        wanted = f"with the keys {list(tree.keys)}" if tree.keys else f"of {len(tree.children)} items"
        raise DualsValueError(f"{what} has the wrong structure: expected a {tree.kind.__name__} {wanted}.")
    return [
        leaf
        for child, item in zip(tree.children, items, strict=True)
        for leaf in leaves_like(child, item, what)
    ]
