"""An input or a result taken apart into the leaves that are differentiated. Its tree keeps all the rest."""

import functools
from collections.abc import Container, Iterator
from typing import Any

import numpy as np

from duals._array.foreign.wrappers import bare
from duals._array.trees import Tree, containers, flatten, paths, records
from duals._array.trees.containers import is_array_literal
from duals._array.trees.derived import Adapter, following
from duals._array.trees.settings import is_numeric, is_setting, number_kinds
from duals._core.operations import PYTHON_NUMBERS
from duals.errors import DualsTypeError, DualsValueError

Parts = tuple[list[Any], Tree | None]


def _fixed(value: Any) -> Parts:
    return [], Tree(containers.Fixed, (value,), ())


def _listed(x: Any) -> Parts:
    """A record's methods take its lists as lists, which `+` joins. Ragged rows are each a leaf."""
    items, tree = flatten(x, lambda _: False)
    if _shape(tree) is None:
        rows = [_fixed(row) if is_setting(row) else _listed(row) for row in x]
        return _grafted(Tree(type(x), None, (None,) * len(x)), rows)
    are_pythons = all(item.__class__ in PYTHON_NUMBERS for item in items)
    return [x], tree and Tree(containers.Listed, (tree, are_pythons), (None,))


def _shape(tree: Tree | None) -> tuple[int, ...] | None:
    """Of the array that these nested lists would make, if any."""
    if tree is None:
        return ()
    row, *others = set(map(_shape, tree.children)) or {None}
    return None if others or row is None else (len(tree.children), *row)


def _grafted(tree: Tree | None, parts: list[Parts]) -> Parts:
    """`tree` with one of `parts` in place of each leaf."""

    def graft(tree: Tree | None, new: Iterator[Parts]) -> Tree | None:
        if tree is None:
            return next(new)[1]
        return tree._replace(children=tuple([graft(child, new) for child in tree.children]))

    return [leaf for leaves, _ in parts for leaf in leaves], graft(tree, iter(parts))


def are_floats(leaves: list[Any]) -> bool:
    for leaf in leaves:  # which is quicker than `all`
        if type(leaf) is not float and (type(leaf) is not np.ndarray or leaf.dtype.kind != "f"):
            return False
    return True


def _is_whole(x: Any) -> bool:
    return containers.is_record(type(x)) or is_array_literal(x)


def split_result(y: Any) -> Parts:
    leaves, tree = flatten(y)
    leaves = list(map(bare, leaves))
    if tree is None or not any(map(is_setting, leaves)):
        return leaves, tree
    return _grafted(tree, [_fixed(leaf) if is_setting(leaf) else ([leaf], None) for leaf in leaves])


def split(x: Any, adapt: Adapter, fixes_ints: bool = False) -> Parts:
    """For an input. If this `fixes_ints`, a record's fields that are annotated as ints pass through."""
    if not containers.is_container(type(x)):
        return [x], None
    try:
        return ([x], None) if is_array_literal(x) else _Splitter(adapt, fixes_ints).parts(x, "x")
    except RecursionError:
        raise DualsValueError(
            f"This {type(x).__name__} contains itself. Put the numbers in a container of their own."
        ) from None


def without(leaves: list[Any], tree: Tree | None, places: Container[int]) -> Parts:
    """The leaves at these `places` pass through too. A list of both ints and floats is opened instead."""

    def part(at: int, leaf: Any) -> Parts:
        if at not in places:
            return [leaf], None
        return _fixed(leaf) if number_kinds(leaf) == {"int"} else flatten(leaf, lambda _: False)

    return _grafted(tree, [part(at, leaf) for at, leaf in enumerate(leaves)])


class _Splitter:
    def __init__(self, adapt: Adapter, fixes_ints: bool) -> None:
        self._adapt, self._fixes_ints = adapt, fixes_ints

    def parts(self, x: Any, path: str, field: records.Field | None = None) -> Parts:
        leaves, tree = flatten(x, _is_whole)
        if not self._is_fixed(field) and are_floats(leaves):
            return leaves, tree
        found = zip(leaves, paths(tree, path), strict=True)
        return _grafted(tree, [self._leaf(leaf, path, field) for leaf, path in found])

    def _is_fixed(self, field: records.Field | None) -> bool:
        return self._fixes_ints and field is not None and field.is_int

    def _leaf(self, leaf: Any, path: str, field: records.Field | None) -> Parts:
        if containers.is_record(type(leaf)):
            return self._record(leaf, path)
        if is_setting(leaf) or self._is_fixed(field):
            return _fixed(leaf)
        if not is_numeric(leaf):
            raise DualsTypeError(
                f"{path} is a {type(leaf).__name__}, which is no number, array or container. If it holds "
                "parameters, make it a dataclass. If not, pass it to f as another argument."
            )
        if field is not None and not field.is_array and type(leaf) in (list, tuple):
            return _listed(leaf)
        return [leaf], None

    def _record(self, x: Any, path: str) -> Parts:
        kind, fields = type(x), records.fields(x)
        containers.note_opened(x)
        stored = containers.stored(x)
        items = {}
        for name in (*fields, *stored):
            entry = getattr(kind, name, None)
            if name in stored and not isinstance(entry, functools.cached_property):  # that is made again
                items[name] = stored[name]
            elif name in fields and hasattr(x, name):
                if hasattr(entry, "__set__"):
                    raise DualsTypeError(
                        f"{path}.{name} is a property, and only a plain field can be varied."
                    )
                items[name] = getattr(x, name)  # the class's default
        derived = following(x, items, self._adapt)

        def part(name: str, item: Any) -> Parts:
            if name in derived or name not in fields:
                is_kept = is_setting(item) and not (name in fields and fields[name].is_given)
                return _fixed(None if name in derived and not is_kept else item)
            return self.parts(item, f"{path}.{name}", fields[name])

        tree = Tree(kind, tuple(items), (None,) * len(items), derived=derived)
        return _grafted(tree, [part(name, item) for name, item in items.items()])
