"""New arrays that can take our numbers."""

from typing import Any

import numpy as np

from duals._array.dispatch import implements
from duals._array.functions.common import as_shape
from duals._array.handle import Handle, as_array, wrap
from duals._array.views import glance, layout_of
from duals._core.tags import is_active
from duals._rules.structure import blank, transpose
from duals._typing import Shape


def _memory_order(a: Any, order: str, ndim: int) -> Shape:
    """The axes from slowest to fastest."""
    layout = layout_of(a)
    if order == "K" and ndim == a.ndim and not layout.flags.c_contiguous:
        if not layout.flags.f_contiguous:
            return tuple(sorted(range(ndim), key=lambda axis: -abs(layout.strides[axis])))
        order = "F"
    return tuple(range(ndim))[:: -1 if order == "F" or (order == "A" and layout.flags.fnc) else 1]


@implements(np.zeros_like, np.empty_like)
def zeros_like(a: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None) -> Any:
    shape = a.shape if shape is None else as_shape(shape)
    dtype = a.dtype if dtype is None else np.dtype(dtype)
    if dtype.kind not in "biufc" or (dtype.kind not in "fc" and is_active(glance(a))):
        return np.zeros(shape, dtype)
    axes = _memory_order(a, order, len(shape))
    zeros = blank(glance(a), ndim=a.ndim, shape=tuple(shape[axis] for axis in axes), dtype=dtype)
    if axes != tuple(range(len(axes))):
        zeros = transpose(zeros, axes=tuple(axes.index(axis) - len(axes) for axis in range(len(axes))))
    return wrap(zeros)


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Any:
    filled = zeros_like(a, dtype, order, subok, shape)
    filled[...] = as_array(fill_value) if isinstance(filled, Handle) else fill_value
    return filled


@implements(np.ones_like)
def ones_like(a: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None) -> Any:
    return full_like(a, 1, dtype, order, subok, shape)
