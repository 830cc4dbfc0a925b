"""What may sit beside the numbers in a container, and passes through a transform as it is."""

import datetime
import enum
import functools
import inspect
import numbers
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from duals._array.handle import Handle

_SETTINGS = (str, bytes, bool, type(None), enum.Enum, slice, range, type(...), os.PathLike, datetime.date)
_CODE = (type, np.dtype, np.ufunc, functools.partial)


def is_setting(leaf: Any) -> bool:
    """Text, None, a mask, a function or the like. Any other object might hold numbers that matter."""
    if type(leaf) in (list, tuple):
        return all(map(is_setting, leaf))
    if issubclass(type(leaf), _SETTINGS + _CODE):
        return True
    if type(leaf) in (float, int, complex):
        return False
    if hasattr(type(leaf), "dtype"):
        return _kind(leaf) in "bSUTM" or (_kind(leaf) == "O" and _is_text(leaf))
    return inspect.isroutine(leaf) or isinstance(leaf, np.random.Generator)


def _kind(array: Any) -> str:
    return str(getattr(array.dtype, "kind", "V"))


def _is_text(array: Any) -> bool:
    entries = np.asarray(array).flat
    return len(entries) > 0 and all(isinstance(entry, str) for entry in entries)


def is_numeric(leaf: Any) -> bool:
    """Whether NumPy might take `leaf`, which is no setting, as a number or an array."""
    return isinstance(leaf, Handle | numbers.Number | Sequence) or hasattr(leaf, "__array__")


def number_kinds(leaf: Any) -> set[str]:
    """Which of "int" and "float" a number, an array or a list of them holds."""
    if type(leaf) in (list, tuple):
        return {"float"} if set(map(type, leaf)) == {float} else set().union(*map(number_kinds, leaf))
    is_int = isinstance(leaf, numbers.Integral) or (hasattr(type(leaf), "dtype") and _kind(leaf) in "iu")
    return {"int" if is_int else "float"}
