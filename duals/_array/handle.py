"""Handles, and the conversions between what users pass and the values that operations take.

A handle is what user code holds. It stands for an immutable value, and a write rebinds it.
"""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from duals._array.foreign.operands import note_foreign
from duals._array.foreign.wrappers import inside, is_labelled
from duals._core.operations import PYTHON_NUMBERS
from duals._core.tags import Tracer
from duals._core.types import Value
from duals._rules.structure import reshaped, stack
from duals.errors import DualsValueError, NotNumericError

_NUMERIC_KINDS = "biufc"


class Handle:
    """Holds its value in `_value` until it is first viewed or written, and in `_view` from then on."""

    __slots__ = ("_value", "_view")
    _value: Value
    _view: Any


# The classes of a transform's handles that are never viewed or written, and those for Python's own numbers.
SCALARS: set[type] = set()
NUMBERS: set[type] = set()
# For a class of short number, what makes a vector of many at once, or else gives None.
STACKERS: dict[type, Callable[[Any], Value]] = {}
_get = object.__getattribute__


def stored_value(x: Any) -> Value:
    """Of one of the `SCALARS`, past its test of each attribute's name."""
    return _get(x, "_value")


def new_handle(kind: Any, value: Value) -> Any:
    handle = object.__new__(kind)
    handle._value = value
    handle._view = None
    return handle


def wrap(value: Value) -> Any:
    """What the user gets for `value`: a handle for a tracer, and anything else as it is."""
    return value.tag.make_handle(value) if isinstance(value, Tracer) else value


def unwrap(x: Any) -> Value:
    """The current value of anything numeric. Python numbers stay, so they promote as in NumPy."""
    kind = type(x)
    if kind in SCALARS:
        return _get(x, "_value")
    if isinstance(x, Handle):
        view = x._view
        return x._value if view is None else view.read()
    if kind in PYTHON_NUMBERS:
        return x
    if (kind is ndarray or isinstance(x, np.generic)) and x.dtype.kind in _NUMERIC_KINDS:
        return x
    return _convert(x)


def as_value(x: Any) -> Value:
    """`unwrap`, with a Python number made a NumPy scalar, so that the result has a shape and a dtype."""
    if type(x) in SCALARS:
        return _get(x, "_value")
    if isinstance(x, Handle) and x._view is None:
        return x._value
    value = unwrap(x)
    if type(value) not in PYTHON_NUMBERS:
        return value
    array = np.array(value)
    return np.float64(value) if array.dtype == object else array[()]  # an int beyond 64 bits


def as_array(x: Any) -> Any:
    """`np.asarray` for composites: a handle if `x` holds any of our numbers, and otherwise NumPy's own."""
    return x if isinstance(x, Handle) else wrap(as_value(x))


def _convert(x: Any) -> Value:
    if isinstance(x, list | tuple) and not PYTHON_NUMBERS.issuperset(map(type, x)):
        from duals._array.trees.leaves import find_handle  # which needs `Handle`

        if find_handle(x) is not None:
            return _stacked(x)
    if isinstance(x, numbers.Real):
        return float(x)
    if is_labelled(type(x)):
        return unwrap(inside(x))
    note_foreign(x)
    try:
        array = np.asarray(x)
    except ValueError as error:
        raise _ragged() from error
    if array.dtype.kind in _NUMERIC_KINDS:
        return array
    if array.dtype != object or (not array.ndim and array[()] is x):
        text = " (text)" if array.dtype.kind in "SUT" else ""
        text += ". Multiply a sparse matrix with @" if hasattr(x, "tocsr") else ""
        raise NotNumericError(f"Expected a number or an array of numbers, but got {type(x).__name__}{text}.")
    entries = _stacked(array.ravel().tolist())
    if entries.ndim != 1:
        raise _ragged()
    return reshaped(entries, array.shape)


def short_vector(items: Any) -> Value:
    """The value of a list or a tuple of short numbers that are all alike. Of anything else, None."""
    if (type(items) is list or type(items) is tuple) and items and (stacked := STACKERS.get(type(items[0]))):
        return stacked(items)
    return None


def _stacked(items: Any) -> Value:
    if (vector := short_vector(items)) is not None:
        return vector
    values = [as_value(item) for item in items]
    if not values:
        return np.zeros(0)
    shape = values[0].shape
    if any(value.shape != shape for value in values):
        raise _ragged()
    return stack(*values, axis=-1 - len(shape))


def _ragged() -> DualsValueError:
    return DualsValueError(
        "This sequence is ragged: its items differ in shape, so it is not an array. "
        "To pass arrays of different shapes, make each one an np.array."
    )
