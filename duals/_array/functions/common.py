"""What the composites share."""

import functools
import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from duals._array.dispatch import implements, on_values
from duals._array.handle import as_array, as_value, wrap
from duals._array.indexing import in_dtype
from duals._core.types import Shape, Value
from duals._core.wrapper import Function
from duals._rules.indexing import gather, index
from duals._rules.structure import reshaped, transpose


def reuse_numpys(*functions: Any) -> None:
    """Register NumPy's own code for `functions`, which converts nothing and only calls other composites."""
    for function in functions:
        implements(function)(function.__wrapped__)


def as_shape(shape: Any) -> Shape:
    return tuple(map(operator.index, shape)) if np.iterable(shape) else (operator.index(shape),)


@functools.lru_cache(maxsize=256)
def hollow(shape: Shape, dtype: Any = bool) -> Any:
    """An array with no memory behind it, on which NumPy can check arguments and work out shapes."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def as_dtype(a: Any, dtype: Any) -> Any:
    """`as_array`, converted unless `dtype` is None. Asking for objects changes nothing."""
    a = as_array(a)
    if dtype is None or np.dtype(dtype) in (a.dtype, object):
        return a
    return wrap(in_dtype(as_value(a), np.dtype(dtype)))


def inexact(a: Any) -> Any:
    """`as_array`, with integers made floats."""
    a = as_array(a)
    return a if a.dtype.kind in "fc" else as_dtype(a, float)


def conjugated(a: Any) -> Any:
    return np.conjugate(a) if a.dtype.kind == "c" else a


def named_axes(axis: Any, ndim: int) -> Shape:
    """The axes that `axis` names, in its order and counted from the front. None names all."""
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(axis, ndim)


def one_axis(a: Any, axis: int | None) -> tuple[Any, int]:
    """`a` and its `axis`, counted from the front. For None, or a scalar, that is of the flattened array."""
    if axis is None or not a.ndim:
        a, axis = np.ravel(a), axis or 0
    return a, normalize_axis_index(axis, a.ndim)


def reduced_axes(axis: Any, ndim: int) -> Shape:
    """The axes that `axis` names, counted from the end."""
    if axis is None:
        return tuple(range(-ndim, 0))
    if type(axis) is int:
        return (normalize_axis_index(axis, ndim) - ndim,) if ndim or axis not in (0, -1) else ()
    return tuple(sorted(at - ndim for at in normalize_axis_tuple(axis, ndim)))


def merged_last(x: Value, axes: Shape) -> Value:
    """`x` with the negative `axes` merged into one, which comes last."""
    others = tuple(axis for axis in range(-x.ndim, 0) if axis not in axes)
    shape = (*(x.shape[axis] for axis in others), math.prod(x.shape[axis] for axis in axes))
    if others + axes != tuple(range(-x.ndim, 0)):
        x = transpose(x, axes=others + axes)
    return reshaped(x, shape)


def as_rows(a: Any, axes: Shape) -> Any:
    """`merged_last`, of what a composite holds."""
    return wrap(merged_last(as_value(a), axes))


def scalar_if_0d(a: Any) -> Any:
    return a if a.ndim else wrap(index(as_value(a), key=(...,)))


def sliced(a: Any, axis: int, start: int | None, stop: int | None) -> Any:
    """A view of part of one axis."""
    return a[(slice(None),) * normalize_axis_index(axis, a.ndim) + (slice(start, stop),)]


def picked(a: Any, positions: Any, axis: int = -1) -> Any:
    """The entries at `positions` along `axis`. Under `jit` they stay data, even if `a` is a constant."""
    x = as_value(a)
    trailing = x.ndim - 1 - normalize_axis_index(axis, x.ndim)
    return wrap(gather(x, as_value(positions), trailing=trailing))


def rearranged(function: Function, sources: list[Any], *args: Any, **kwargs: Any) -> Any:
    """``function(*sources, *args, **kwargs)``, for a `function` that only moves and repeats entries.

    NumPy runs it on the entries' positions, and so decides every special case itself.
    """
    arrays, numbered, start = [as_array(source) for source in sources], [], 0
    for array in arrays:
        numbered.append(np.arange(start, start + array.size).reshape(array.shape))
        start += array.size
    pool = np.concatenate(arrays, axis=None) if len(arrays) > 1 else np.ravel(arrays[0])
    return picked(pool, on_values(function)(*numbered, *args, **kwargs))
