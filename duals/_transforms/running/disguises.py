"""The forms in which a plain call gets an integer, to show what `f` does with it."""

from typing import Any

import numpy as np

from duals._array.python_numbers import EXACT_INTS
from duals._array.trees.containers import copied
from duals._array.trees.settings import number_kinds

_STEP = 0.01


class _NoKey(float):
    """An int that selects from a dict is an index too, although an equal float would find the entry."""

    def __hash__(self) -> int:
        return hash(self + 0.5)


def as_floats(x: Any) -> Any:
    if type(x) in (list, tuple):
        return type(x)(map(as_floats, x))
    return _NoKey(x) if type(x) is int else x * 1.0


def off_zero(x: Any) -> Any:
    if type(x) in (list, tuple):
        return type(x)(map(off_zero, x))
    if number_kinds(x) == {"int"}:
        return x + (x == 0)
    return (x or _STEP) if type(x) is float else np.where(x == 0, _STEP, x)[()]


def is_rounded(x: Any) -> bool:
    """Whether a float has too few digits for `x`."""
    return bool(np.any(abs(np.asarray(x)) >= EXACT_INTS))


def _in_place(name: str) -> Any:
    """A scalar is never changed, so ``x -= 0.5`` gives a float."""
    return lambda self, other: getattr(np.ndarray, name)(self, other) if self.ndim else NotImplemented


class Disguised(np.ndarray[Any, Any]):
    """Integers to NumPy's arithmetic, which truncates and overflows, but floats to type tests and in text."""

    __class__ = property(lambda self: type(self) if self.ndim else np.float64)
    __iadd__, __isub__, __imul__ = _in_place("__iadd__"), _in_place("__isub__"), _in_place("__imul__")
    __itruediv__ = _in_place("__itruediv__")

    @classmethod
    def of(cls, x: Any) -> Any:
        if type(x) in (list, tuple):
            return type(x)(map(cls.of, x))
        if is_rounded(x):  # here the float is the one at fault
            return as_floats(x)
        return np.array(x).view(cls) if isinstance(x, int | np.integer | np.ndarray) else copied(x)

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(super().__getitem__(key)).view(type(self))

    def tolist(self) -> Any:
        return [x.tolist() for x in self] if self.ndim else self

    def __format__(self, spec: str) -> str:
        return format(np.asarray(self, float), spec)

    def __repr__(self) -> str:
        return format(self)

    __str__ = __repr__

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(_NoKey(self))


class Retyped(Disguised):
    """For code that tests a dtype. Other code may make an array of that dtype, which must still truncate."""

    dtype = property(lambda self: np.result_type(np.asarray(self), 1.0))
