"""What users pass to a loop and get from its body, as values and the containers around them."""

import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from duals._adapt.arrays.promotable import adopt
from duals._array.boundary import as_owned_result
from duals._array.handle import Handle, as_value, wrap
from duals._array.trees import Tree, flatten, leaves_like, paths, unflatten
from duals._array.trees.containers import is_array_literal
from duals._array.trees.settings import number_kinds
from duals._core.notes import unwitnessed
from duals._core.tags import is_weak
from duals._core.types import Value
from duals._rules.structure import cast, copy
from duals.errors import DualsValueError

_NUMBER: Any = object()


def is_one_carry(x: Any) -> bool:
    """A list of bare numbers is one array, unless it has a count beside floats."""
    return type(x) is list and bool(x) and is_array_literal(x) and len(number_kinds(x)) == 1


def is_one_sequence(x: Any) -> bool:
    """A tuple of lists is several."""
    return is_array_literal(x) and (
        type(x) is list or (bool(x) and not any(type(item) is list for item in x))
    )


def is_never_one(x: Any) -> bool:
    return False


def is_numeric(leaf: Any) -> bool:
    return isinstance(leaf, Handle | numbers.Number | list | tuple | range) or hasattr(
        type(leaf), "__array__"
    )


def as_operand(leaf: Any) -> Value:
    """A Python number becomes NumPy's, and another library's array a plain one."""
    if type(leaf) is np.ndarray or isinstance(leaf, Handle | np.generic | numbers.Number):
        value = as_value(leaf)
    else:
        with unwitnessed():  # only its entries are taken, one after the other
            value = as_value(leaf)
    return cast(value, dtype=value.dtype) if is_weak(value) else value


def for_user(value: Value) -> Any:
    """`value` for code that may write to it, and write our numbers."""
    return adopt([copy(value)]) if type(value) is np.ndarray else wrap(value)


class Structure(NamedTuple):
    """A nest of containers with gaps for its numbers. Text, None and the like stay in it."""

    tree: Tree | None
    leaves: list[Any]

    @classmethod
    def of(cls, x: Any, is_leaf: Callable[[Any], bool]) -> tuple["Structure", Sequence[Value]]:
        leaves, tree = flatten(x, is_leaf)
        gaps = [_NUMBER if is_numeric(leaf) else leaf for leaf in leaves]
        return cls(tree, gaps), [as_operand(leaf) for leaf in leaves if is_numeric(leaf)]

    def filled(self, items: Sequence[Any]) -> Any:
        given = iter(items)
        return unflatten(self.tree, (next(given) if leaf is _NUMBER else leaf for leaf in self.leaves))

    def result(self, values: Sequence[Value]) -> Any:
        return self.filled(list(map(as_owned_result, values)))

    def names(self, name: str) -> Iterator[str]:
        return (
            path for path, leaf in zip(paths(self.tree, name), self.leaves, strict=True) if leaf is _NUMBER
        )

    def items_in(self, x: Any, name: str) -> list[Any]:
        """What `x`, which must have this structure, has in the gaps."""
        found = leaves_like(self.tree, x, f"The {name}")
        for at, (leaf, own) in enumerate(zip(found, self.leaves, strict=True)):
            if is_numeric(leaf) != (own is _NUMBER) or not (own is _NUMBER or leaf is own or leaf == own):
                before = "a number or an array" if own is _NUMBER else repr(own)
                raise DualsValueError(
                    f"{list(paths(self.tree, name))[at]} was {before}, and is now a {type(leaf).__name__}. "
                    "Only numbers and arrays can change from trip to trip."
                )
        return [leaf for leaf, own in zip(found, self.leaves, strict=True) if own is _NUMBER]

    def require_shapes(self, values: Sequence[Value], models: Sequence[Value], name: str) -> None:
        for at, (value, model) in enumerate(zip(values, models, strict=True)):
            if value.shape != model.shape:
                raise DualsValueError(
                    f"{list(self.names(name))[at]} had the shape {model.shape}, and now has {value.shape}. "
                    "It must have one shape on every trip, so start from an array of the full size."
                )


class Rows:
    """The results of the trips, one after the other."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.structure: Structure | None = None
        self._first: Sequence[Value] = []

    def values_in(self, y: Any) -> Sequence[Value]:
        if self.structure is None:
            self.structure, self._first = Structure.of(y, is_never_one)
            return self._first
        values = list(map(as_operand, self.structure.items_in(y, self._name)))
        self.structure.require_shapes(values, self._first, self._name)
        return values
