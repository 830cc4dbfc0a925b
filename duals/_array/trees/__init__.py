"""Nested dicts, tuples, lists and records, taken apart into leaves and put together again."""

import functools
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any, NamedTuple

from duals._array.trees import attributes, containers
from duals._array.trees.containers import PLAIN, contents, is_array_literal, is_container, is_record, made
from duals._array.trees.leaves import find_handle, map_leaves
from duals.errors import DualsValueError

__all__ = ["Tree", "find_handle", "flatten", "kinds_in", "leaves_like", "map_leaves", "paths", "unflatten"]

Finish = Callable[[Any, tuple[str, ...]], None]


class Tree(NamedTuple):
    """A container without its leaves. A leaf's own tree is None."""

    kind: Any
    keys: tuple[Any, ...] | None
    children: tuple["Tree | None", ...]
    states: tuple[attributes.State, ...] = ()  # at the root, of all the containers that have any
    derived: tuple[str, ...] = ()  # the attributes of a record that follow its fields


def flatten(
    x: Any, is_leaf: Callable[[Any], bool] | None = is_array_literal, opens: Container[type] = ()
) -> tuple[list[Any], Tree | None]:
    """The leaves and the tree.

    With no `is_leaf`, this is after our numbers. Those in attributes are leaves too, and come last. A record
    that holds none stays whole, unless its class is one that this `opens`.
    """
    if not is_container(type(x)):
        return [x], None
    leaves: list[Any] = []
    subclasses: list[Any] = []
    try:
        tree = _walk(x, is_leaf or functools.partial(_is_closed, opens), leaves, subclasses)
    except RecursionError:
        raise DualsValueError(
            f"This {type(x).__name__} contains itself, or is nested too deeply to be taken apart. "
            "Put the numbers in a container of their own."
        ) from None
    if tree is not None and subclasses:
        tree = tree._replace(states=attributes.Reader(x, tree, None if is_leaf else leaves).states())
    return leaves, tree


def _is_closed(opens: Container[type], x: Any) -> bool:
    return is_record(type(x)) and type(x) not in opens and find_handle(x) is None


def _walk(x: Any, is_leaf: Callable[[Any], bool], leaves: list[Any], subclasses: list[Any]) -> Tree | None:
    kind = type(x)
    if kind is dict:
        return Tree(dict, tuple(x), tuple([_walk(item, is_leaf, leaves, subclasses) for item in x.values()]))
    if not is_container(kind) or is_leaf(x):
        leaves.append(x)
        return None
    keys, items = (None, x) if kind in PLAIN else contents(x)
    if kind not in PLAIN and containers.can_have_attributes(kind):
        subclasses.append(x)
    elif keys and is_record(kind):
        containers.note_opened(x)
    return Tree(kind, keys, tuple([_walk(item, is_leaf, leaves, subclasses) for item in items]))


def unflatten(tree: Tree | None, leaves: Iterable[Any], finish: Finish | None = None) -> Any:
    """With `finish` this is for `f`, and it gets each record that has derived attributes, and their names."""
    return next(iter(leaves)) if tree is None else _build(tree, iter(leaves), finish)


def _build(tree: Tree | None, leaves: Iterator[Any], finish: Finish | None) -> Any:
    if tree is None:
        return next(leaves)
    kind, keys, children, states, derived = tree
    if kind is containers.Listed and keys:
        x = _build(children[0], leaves, finish)
        if not finish or type(x) in PLAIN:
            return x
        return unflatten(keys[0], x.ravel().tolist() if keys[1] else x.ravel())
    x = made(kind, keys, [_build(child, leaves, finish) for child in children])
    if states:
        attributes.restore(x, states, leaves)
    if derived and finish:
        finish(x, derived)
    return x


def kinds_in(tree: Tree | None) -> Iterator[type]:
    """The class of each container."""
    if tree is not None:
        yield tree.kind
        for child in tree.children:
            yield from kinds_in(child)


def paths(tree: Tree | None, name: str) -> Iterator[str]:
    """For each leaf, the expression that reads it from the variable `name`."""
    if tree is None:
        yield name
        return
    if tree.kind is containers.Listed:
        yield from paths(tree.children[0], name)
        return
    names = tree.keys if is_record(tree.kind) else getattr(tree.kind, "_fields", None)
    for at, child in enumerate(tree.children):
        step = f".{names[at]}" if names else f"[{tree.keys[at] if tree.keys else at!r}]"
        yield from paths(child, name + step)


def leaves_like(
    tree: Tree | None, x: Any, what: str, check: Callable[[Any, Any], None] | None = None
) -> list[Any]:
    """The leaves of `x`, which must have the structure `tree`.

    Keys may differ in order, and a dict may stand for a record. A part of the tree with no leaves may be left
    out. `check` gets each of its fixed values, and what `x` has there.
    """
    if tree is None:
        return [x]
    if tree.kind is containers.Listed:
        return leaves_like(tree.children[0], x, what, check)
    if tree.kind is containers.Fixed and check and tree.keys:
        check(tree.keys[0], x)
    if tree.kind is containers.Fixed or (x is None and not _has_leaves(tree)):
        return []
    items: list[Any] | None = None
    if tree.keys is None:
        if isinstance(x, list | tuple) and len(x) == len(tree.children):
            items = contents(x)[1] if is_container(type(x)) else list(x)
        wanted = f"of {len(tree.children)} items"
    else:
        needed = [key for key, child in zip(tree.keys, tree.children, strict=True) if _has_leaves(child)]
        if isinstance(x, dict) and set(needed) <= set(x) <= set(tree.keys) - set(tree.derived):
            items = [dict.get(x, key) for key in tree.keys]
        elif type(x) is tree.kind and is_record(tree.kind):
            items = [getattr(x, key, None) for key in tree.keys]
        wanted = f"with the keys {needed}"
    if items is None:
        raise DualsValueError(f"{what} has the wrong structure: expected a {tree.kind.__name__} {wanted}.")
    pairs = zip(tree.children, items, strict=True)
    return [leaf for child, item in pairs for leaf in leaves_like(child, item, what, check)]


def _has_leaves(tree: Tree | None) -> bool:
    return tree is None or any(map(_has_leaves, tree.children))
