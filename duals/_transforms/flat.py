"""`flatten`: any input as one vector of float64, for optimisers."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from duals._array.boundary import as_float_input, as_owned_result
from duals._array.handle import unwrap, wrap
from duals._array.python_numbers import TrackedNumber, as_number
from duals._array.trees import Tree, unflatten
from duals._array.trees.parameters import split
from duals._array.trees.settings import number_kinds
from duals._core.notes import listeners, unwitnessed
from duals._core.tags import is_active
from duals._core.types import DType, Shape, Value
from duals._rules.structure import converted
from duals._transforms.running.call import Leaves, derive_attributes
from duals._transforms.running.counts import as_floats, running_probe
from duals._transforms.running.lessons import adapted
from duals._transforms.vectors import flattened
from duals.errors import DualsValueError

T = TypeVar("T")
Vector = NDArray[np.float64]


class _Leaf(NamedTuple):
    span: slice
    shape: Shape
    dtype: DType
    is_number: bool  # one of Python's


def real_vector(values: Leaves) -> Value:
    """A complex leaf gives its real parts, and then its imaginary parts."""
    parts = [part for x in values for part in (_parts(x) if x.dtype.kind == "c" else (x,))]
    return converted(flattened(parts), np.dtype(np.float64))


def _parts(z: Value) -> tuple[Value, Value]:
    return unwrap(np.real(wrap(z))), unwrap(np.imag(wrap(z)))


class Unflatten:
    """From a vector to the container. It learns from transforms which integers `f` uses as integers."""

    def __init__(self, leaves: list[Any], values: Leaves, tree: Tree | None) -> None:
        self._tree, self._leaves, self._size = tree, list[_Leaf](), 0
        for leaf, x in zip(leaves, values, strict=True):
            span = slice(self._size, self._size + x.size * (1 + (x.dtype.kind == "c")))
            self._leaves.append(
                _Leaf(span, x.shape, x.dtype, type(leaf) in (float, int, complex, TrackedNumber))
            )
            self._size = span.stop
        is_whole = (len(leaves) > 1 and number_kinds(leaf) == {"int"} for leaf in leaves)
        self._integers = {at: leaves[at] for at, is_int in enumerate(is_whole) if is_int}
        self._counts = frozenset[int]()

    def integers(self) -> list[int]:
        return [at for at in self._integers if at not in self._counts]

    def pass_through(self, places: set[int]) -> bool:
        self._counts |= places
        return True

    def __call__(self, vector: Any) -> Any:
        v = as_float_input(vector)
        if v.shape != (self._size,) or v.dtype.kind == "c":
            raise DualsValueError(
                f"unflatten takes a real vector of {self._size} entries, not {v.dtype} of shape {v.shape}."
            )
        if is_active(v) and self.integers():
            for notes in listeners():
                notes.integers += (self,) * (self not in notes.integers)
        parts = (self._leaf(at, wrap(v), is_active(v)) for at in range(len(self._leaves)))
        return unflatten(self._tree, parts, derive_attributes)

    def _leaf(self, at: int, vector: Any, varies: bool) -> Any:
        span, shape, dtype, is_number = self._leaves[at]
        if at in self._counts:
            return self._integers[at]
        part = vector[span]
        if dtype.kind == "c":
            part = part[: math.prod(shape)] + 1j * part[math.prod(shape) :]
        part = (part.reshape(shape) if shape else part[0]).astype(dtype)
        if at in self._integers and not varies and np.all(part == (given := self._integers[at])):
            if probe := running_probe():
                return as_floats(given) if probe.place == (self, at) else given
            return np.copy(given) if shape else given
        return as_number(part) if is_number else part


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
        Of float64, with the leaves in their order and each in C order. A complex leaf gives its real parts,
        and then its imaginary parts.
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
    return as_owned_result(real_vector(values)), Unflatten(leaves, values, tree)
