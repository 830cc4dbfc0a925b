"""Joining arrays."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from duals._array.dispatch import implements
from duals._array.handle import as_value, wrap
from duals._array.indexing import in_dtype
from duals._rules import structure
from duals._typing import Value


def _parts(arrays: Any, dtype: Any) -> list[Value]:
    parts = [as_value(array) for array in arrays]
    return parts if dtype is None else [in_dtype(part, np.dtype(dtype)) for part in parts]


@implements(np.concatenate)
def concatenate(arrays: Any, axis: int | None = 0, *, dtype: Any = None) -> Any:
    parts = _parts(arrays, dtype)
    if axis is None:
        parts, axis = [structure.reshaped(part, (part.size,)) for part in parts], 0
    ndim = parts[0].ndim
    return wrap(structure.concatenate(*parts, axis=normalize_axis_index(axis, ndim) - ndim))


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Any:
    parts = _parts(arrays, dtype)
    ndim = parts[0].ndim + 1
    return wrap(structure.stack(*parts, axis=normalize_axis_index(axis, ndim) - ndim))
