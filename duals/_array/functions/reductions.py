"""Reductions."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from duals._array.dispatch import implements
from duals._array.handle import as_value, unwrap, wrap
from duals._array.indexing import in_dtype
from duals._rules import structure
from duals._typing import Shape


def reduced_axes(axis: Any, ndim: int) -> Shape:
    """The axes that `axis` names, counted from the end."""
    return tuple(
        sorted(at - ndim for at in (range(ndim) if axis is None else normalize_axis_tuple(axis, ndim)))
    )


@implements(np.sum)
def total(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    x = as_value(a) if dtype is None else in_dtype(as_value(a), np.dtype(dtype))
    if where is not True:
        x = structure.where(unwrap(where), x, x.dtype.type(0))
    result = wrap(structure.total(x, axes=reduced_axes(axis, x.ndim), keepdims=bool(keepdims)))
    return result if initial is None else result + initial
