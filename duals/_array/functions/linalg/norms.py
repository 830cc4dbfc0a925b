"""Norms of vectors and matrices, and condition numbers."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from duals._array.dispatch import implements
from duals._array.functions.linalg.operands import inexact
from duals._array.handle import wrap
from duals._rules import norms
from duals._typing import Shape


def _euclidean(x: Any, axes: Shape) -> Any:
    return wrap(norms.norm(inexact(x), axes=tuple(sorted(axis - x.ndim for axis in axes))))


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if ord is not None and ord != (2 if len(axes) == 1 else "fro"):
        raise NotImplementedError
    result = _euclidean(x, axes)
    return np.expand_dims(result, axes) if keepdims else result
