"""What users pass to a loop and get from its body, as values and the containers around them."""

import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from duals._adapt.arrays.promotable import adopt
from duals._array.boundary import as_owned_result
from duals._array.handle import Handle, as_value, wrap
from duals._array.python_numbers import is_pythons
from duals._array.trees import Tree, flatten, leaves_like, paths, unflatten
from duals._array.trees.containers import is_array_literal
from duals._array.trees.settings import number_kinds
from duals._core.forms import layout
from duals._core.notes import unwitnessed
from duals._core.tags import is_weak, peek, running
from duals._core.types import Shape, Value
from duals._loops.loop import Values
from duals._rules.indexing import index
from duals._rules.structure import along, cast, copy, stack
from duals.errors import DualsValueError

_NUMBER: Any = object()


def is_one_carry(x: Any) -> bool:
    """A list of bare numbers is one array, unless it has a count beside floats."""
    return type(x) is list and bool(x) and is_array_literal(x) and len(number_kinds(x)) == 1


def is_one_sequence(x: Any) -> bool:
    """A tuple of lists is several. One of text counts as one, so that it is refused and not passed whole."""
    if type(x) not in (list, tuple):
        return False
    if x and all(isinstance(item, str | bytes) or callable(item) for item in x):
        return True
    return is_array_literal(x) and (type(x) is list or (bool(x) and list not in map(type, x)))


def is_never_one(x: Any) -> bool:
    return False


def is_numeric(leaf: Any) -> bool:
    """Or else it passes through every trip as it is."""
    if isinstance(leaf, str | bytes | set | frozenset):
        return False
    return isinstance(leaf, Handle | numbers.Number | Iterable) or hasattr(type(leaf), "__array__")


def as_operand(leaf: Any) -> Value:
    """A Python number becomes NumPy's, and another library's array a plain one."""
    if type(leaf) is np.ndarray or isinstance(leaf, Handle | np.generic | numbers.Number):
        value = as_value(leaf)
    else:
        with unwitnessed():  # only its entries are taken, one after the other
            value = as_value(leaf)
    return cast(value, dtype=value.dtype) if is_weak(value) else value


def _in_c_order(value: Value) -> Value:
    """Whether `ravel` gives a view must not depend on how the loop is run."""
    return copy(value, order="C") if value.ndim and not layout(peek(value)).flags.c_contiguous else value


def for_user(value: Value) -> Any:
    """`value` for code that may write to it, and write our numbers."""
    return adopt([copy(value, order="C")]) if type(value) is np.ndarray else wrap(_in_c_order(value))


def as_result(value: Value) -> Any:
    """Adapted code may go on to write our numbers to it."""
    value = _in_c_order(value)
    return adopt([as_owned_result(value)]) if running.adapted else as_owned_result(value)


def rows_at(sequences: Values, at: int) -> list[Any]:
    return [for_user(index(x, key=along(-x.ndim, at))) for x in sequences]


class Structure(NamedTuple):
    """A nest of containers with gaps for its numbers. Text, None and the like stay in it."""

    tree: Tree | None
    leaves: list[Any]
    name: str

    @classmethod
    def of(cls, x: Any, is_leaf: Callable[[Any], bool], name: str) -> tuple["Structure", list[Any]]:
        """And what `x` has in the gaps."""
        leaves, tree = flatten(x, is_leaf)
        gaps = [_NUMBER if is_numeric(leaf) else leaf for leaf in leaves]
        return cls(tree, gaps, name), list(filter(is_numeric, leaves))

    def filled(self, items: Iterable[Any]) -> Any:
        given = iter(items)
        return unflatten(self.tree, (next(given) if leaf is _NUMBER else leaf for leaf in self.leaves))

    def result(self, values: Values) -> Any:
        return self.filled(map(as_result, values))

    def path(self, gap: int) -> str:
        pairs = zip(paths(self.tree, self.name), self.leaves, strict=True)
        return [path for path, leaf in pairs if leaf is _NUMBER][gap]

    def items_in(self, x: Any, shapes: Sequence[Shape]) -> list[Any]:
        """What `x` has in the gaps. It must have this structure, and these `shapes` there."""
        found = leaves_like(self.tree, x, f"The {self.name}")
        for at, (leaf, own) in enumerate(zip(found, self.leaves, strict=True)):
            if is_numeric(leaf) != (own is _NUMBER) or not (own is _NUMBER or leaf is own or leaf == own):
                before = "a number or an array" if own is _NUMBER else repr(own)
                raise DualsValueError(
                    f"{list(paths(self.tree, self.name))[at]} was {before}, and is now a "
                    f"{type(leaf).__name__}. Only numbers and arrays can change from trip to trip."
                )
        items = [leaf for leaf, own in zip(found, self.leaves, strict=True) if own is _NUMBER]
        for at, (item, shape) in enumerate(zip(items, shapes, strict=True)):
            if (now := shape_of(item)) != shape:
                raise DualsValueError(
                    f"{self.path(at)} had the shape {shape}, and now has {now}. It must keep one shape, so "
                    "start from an array of the full size. A list of numbers is passed as an array."
                )
        return items


def shape_of(leaf: Any) -> Shape:
    if isinstance(leaf, Handle | np.ndarray | np.generic | numbers.Number):
        return () if is_pythons(leaf) else getattr(leaf, "shape", ())
    shape: Shape = as_operand(leaf).shape
    return shape


class Carries:
    """Those of a loop. The body has arrays of its own, and one that it gives back is not copied."""

    def __init__(self, structure: Structure, items: Sequence[Any]) -> None:
        self.structure, self.shapes = structure, list(map(shape_of, items))
        self.items = list(items)
        self._are_own = False

    def given(self) -> Any:
        if not self._are_own:
            self.items, self._are_own = list(map(_own, self.items)), True
        return self.structure.filled(self.items)

    def items_in(self, carry: Any) -> list[Any]:
        return self.structure.items_in(carry, self.shapes)

    def take(self, carry: Any) -> None:
        pairs = zip(self.items_in(carry), self.items, strict=True)
        self.items = [new if new is old else _own(new) for new, old in pairs]

    def result(self) -> Any:
        return self.structure.filled(x if is_pythons(x) else as_result(as_operand(x)) for x in self.items)


def _own(leaf: Any) -> Any:
    return leaf if is_pythons(leaf) else for_user(as_operand(leaf))


class Rows:
    """The results of the trips, of which the first shows the structure."""

    def __init__(self, name: str) -> None:
        # With no trip and no recording, they are what np.array makes of an empty list.
        self.structure = Structure(None, [_NUMBER], name)
        self._shapes: list[Shape] | None = None
        self._rows: list[Values] = []

    def items_in(self, y: Any) -> list[Any]:
        if self._shapes is not None:
            return self.structure.items_in(y, self._shapes)
        self.structure, items = Structure.of(y, is_never_one, self.structure.name)
        self._shapes = list(map(shape_of, items))
        return items

    def add(self, y: Any) -> None:
        values = map(as_operand, self.items_in(y))
        self._rows.append([x.copy() if type(x) is np.ndarray else x for x in values])  # it may write again

    def stacked(self) -> Values:
        columns = zip(*self._rows, strict=True)
        return (
            [stack(*column, axis=-1 - column[0].ndim) for column in columns] if self._rows else [np.zeros(0)]
        )
