"""`flatten`: any input as one vector of float64, for optimisers."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from duals._array.boundary import as_float_input, as_owned_result
from duals._array.foreign.operands import is_foreign, note_foreign
from duals._array.handle import NUMBERS, Handle, unwrap, wrap
from duals._array.python_numbers import as_number
from duals._array.trees import Tree, paths, unflatten
from duals._array.trees.containers import copied
from duals._array.trees.parameters import split
from duals._array.trees.settings import number_kinds
from duals._core.notes import listeners, unwitnessed
from duals._core.tags import give_up, is_active
from duals._core.types import DType, Shape
from duals._rules.structure import converted
from duals._transforms import parts
from duals._transforms.running.call import Leaves, derive_attributes
from duals._transforms.running.counts import running_probe
from duals._transforms.running.lessons import adapted
from duals._transforms.vectors import entries, flattened, unflattened
from duals.errors import DualsValueError

T = TypeVar("T")
Vector = NDArray[np.float64]


class _Model(NamedTuple):
    shape: Shape
    dtype: DType

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Unflatten:
    """From a vector to the container. It learns from transforms which integers `f` uses as integers."""

    def __init__(self, leaves: list[Any], values: Leaves, tree: Tree | None) -> None:
        self._tree, self._size = tree, entries(parts.owners(values))
        self._models = [_Model(x.shape, x.dtype) for x in values]
        self._numbers = {at for at, x in enumerate(leaves) if type(x) in {float, int, complex, *NUMBERS}}
        self._integers = {
            at: x for at, x in enumerate(leaves) if number_kinds(x) == {"int"} and len(leaves) > 1
        }
        self._labelled = {at: (x == 0) | True for at, x in enumerate(leaves) if is_foreign(x)}  # as ones
        self._counts = frozenset[int]()

    def integers(self) -> dict[int, Any]:
        return {at: x for at, x in self._integers.items() if at not in self._counts}

    def path(self, at: int) -> str:
        return list(paths(self._tree, "x"))[at]

    def pass_through(self, places: set[int]) -> bool:
        self._counts |= places
        return True

    def __call__(self, vector: Any) -> Any:
        v = as_float_input(vector)
        if v.shape != (self._size,) or v.dtype.kind == "c":
            raise DualsValueError(
                f"unflatten takes a real vector of {self._size} entries, not {v.dtype} of shape {v.shape}."
            )
        for notes in listeners() if is_active(v) and self.integers() else ():
            notes.integers += (self,) * (self not in notes.integers)
        pieces = parts.joined(unflattened(wrap(v), parts.owners(self._models), float), self._models)
        return unflatten(self._tree, itertools.starmap(self._leaf, enumerate(pieces)), derive_attributes)

    def _leaf(self, at: int, piece: Any) -> Any:
        if at in self._counts:
            return copied(self._integers[at])
        if at in self._integers and not is_active(unwrap(piece)) and np.all(piece == self._integers[at]):
            given = self._integers[at]
            if probe := running_probe():
                return probe.given((self, at), given)
            if at in self._labelled:
                return given.copy()
            return np.copy(given) if piece.shape else given
        if piece.dtype != self._models[at].dtype:
            piece = piece.astype(self._models[at].dtype)
        if at in self._labelled:
            if not isinstance(piece, Handle):
                return self._labelled[at] * piece
            give_up(unwrap(piece), "unflatten has to give an array its labels")
            note_foreign(self._labelled[at])
        return as_number(piece) if at in self._numbers else piece


@overload
def flatten(x: float) -> tuple[Vector, Callable[[Any], float]]: ...
@overload
def flatten(x: list[float] | list[int]) -> tuple[Vector, Callable[[Any], Vector]]: ...
@overload
def flatten(x: T) -> tuple[Vector, Callable[[Any], T]]: ...
def flatten(x: Any) -> Any:
    """The numbers in `x` as one vector, and the function that puts such a vector back in their places.

    Parameters
    ----------
    x
        Anything that `grad` takes. Text, masks and a dataclass's fields of type `int` stay out of the vector.

    Returns
    -------
    vector
        Of float64, with the leaves in their order and each in C order. Any imaginary parts come last.
    unflatten
        It works on plain vectors, and inside a function that is differentiated or compiled.

    Examples
    --------
    >>> vector, unflatten = duals.flatten({"gain": 2.0, "poles": np.ones(2), "name": "filter"})
    >>> vector
    array([2., 1., 1.])
    >>> unflatten(10 * vector)
    {'gain': 20.0, 'poles': array([10., 10.]), 'name': 'filter'}
    """
    leaves, tree = split(x, adapted, fixes_ints=True)
    with unwitnessed():  # a Series is taken as its array
        values = list(map(as_float_input, leaves))
    vector = converted(flattened(parts.split(values)), np.dtype(np.float64))
    return as_owned_result(vector), Unflatten(leaves, values, tree)
