"""Linear operations that rearrange, join, select or add up entries."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from duals._core.forms import hollow, in_miniature, layout, view_form
from duals._core.operations import Linear
from duals._core.tags import TABLE, expect
from duals._core.types import Shape, Value

Shapes = Sequence[Shape]
_SHORT_ROW = 128  # NumPy sums pairwise only beyond this, so any order is as accurate


def shape_of(x: Value) -> Shape:
    """The shape of any value, Python numbers included."""
    return getattr(x, "shape", ())


def leading(x: Value, ndim: int) -> Shape:
    """The axes of `x` before its last `ndim`."""
    shape: Shape = x.shape
    return shape[: len(shape) - ndim]


@functools.lru_cache(256)
def kept_shape(shape: Shape, axes: Shape) -> Shape:
    """The shape of a reduction over the negative `axes` with ``keepdims=True``."""
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape, -len(shape)))


def _unchanged(cotangent: Value, shapes: Shapes, **params: Any) -> list[Value]:
    return [cotangent]


def _cast(x: Value, *, dtype: Any) -> Value:
    """From complex to real, this keeps the real part."""
    x = np.asarray(x)
    return (x if dtype.kind == "c" else x.real).astype(dtype)[()]


def _copy(x: Value, *, order: Any = "K") -> Value:
    """Fresh, writable buffers at every level."""
    return np.array(x, order=order)


def _blank(x: Value, *, ndim: int, shape: Shape, dtype: Any) -> Value:
    """Zeros that belong to the same tags as `x`."""
    return np.zeros(leading(x, ndim) + shape, dtype)


cast = Linear(_cast, _unchanged, coupling="entry")
copy = Linear(_copy, _unchanged, coupling="move")
blank = Linear(
    _blank,
    lambda cotangent, shapes, **params: [None],
    coupling="none",
    form=lambda x, ndim, shape, dtype: hollow(leading(x, ndim) + shape, np.dtype(dtype)),
)

# A cotangent c stands for the real functional t -> Re(c t), so no product is ever conjugated.
conjugate: Linear = Linear(np.conjugate, lambda cotangent, shapes: [conjugate(cotangent)], coupling="entry")
real = Linear(np.real, _unchanged, coupling="entry", form=view_form(np.real))
imag = Linear(np.imag, lambda cotangent, shapes: [cotangent * -1j], coupling="entry", form=view_form(np.imag))


def _reshape(x: Value, *, ndim: int, shape: Shape) -> Value:
    """Give the last `ndim` axes the new `shape`."""
    return x.reshape(x.shape[: x.ndim - ndim] + shape)


def _reshape_form(x: Value, *, ndim: int, shape: Shape) -> Value:
    shape = leading(x, ndim) + shape
    try:
        return layout(x).reshape(shape, copy=False)
    except ValueError:  # it would be a copy
        return layout(hollow(x.shape, x.dtype)).reshape(shape)


def _reshape_back(cotangent: Value, shapes: Shapes, *, ndim: int, shape: Shape) -> list[Value]:
    return [reshape(cotangent, ndim=len(shape), shape=shapes[0][len(shapes[0]) - ndim :])]


def _transpose(x: Value, *, axes: Shape) -> Value:
    """Permute the last ``len(axes)`` axes."""
    return x.transpose(*range(x.ndim - len(axes)), *axes) if axes else x


def _transpose_back(cotangent: Value, shapes: Shapes, *, axes: Shape) -> list[Value]:
    return [transpose(cotangent, axes=tuple(axes.index(axis) - len(axes) for axis in range(-len(axes), 0)))]


def _broadcast(x: Value, *, shape: Shape) -> Value:
    """Stretch the unit axes among the last ``len(shape)``."""
    shape = leading(x, len(shape)) + shape
    if not x.size or not x.flags.c_contiguous:
        return np.broadcast_to(x, shape)
    # The same view, in a fifth of the time.
    return np.ndarray(shape, x.dtype, np.asarray(x), 0, _stretched(x.strides, x.shape, shape))


@functools.lru_cache(256)
def _stretched(strides: Shape, shape: Shape, full: Shape) -> Shape:
    return tuple(step if have == want else 0 for step, have, want in zip(strides, shape, full, strict=True))


def _total(x: Value, *, axes: Shape, keepdims: bool = False) -> Value:
    if axes == (-1,) and 0 < x.shape[-1] <= _SHORT_ROW < x.size // x.shape[-1] and x.dtype == np.float64:
        sums = np.einsum("...i->...", x)  # add.reduce starts its loop afresh for each row
        return sums[..., None] if keepdims else sums
    return np.add.reduce(x, axes, keepdims=keepdims)  # type: ignore[call-overload,unused-ignore]


def _spread(cotangent: Value, shapes: Shapes, *, axes: Shape, keepdims: bool = False) -> list[Value]:
    shape = shapes[0]
    if not keepdims:
        cotangent = reshape(cotangent, ndim=len(shape) - len(axes), shape=kept_shape(shape, axes))
    return [broadcast(cotangent, shape=shape)]


reshape = Linear(_reshape, _reshape_back, coupling="move", form=_reshape_form)
transpose = Linear(_transpose, _transpose_back, coupling="move", form=view_form(_transpose))
broadcast = Linear(_broadcast, _unchanged, coupling="move", form=view_form(_broadcast))
total = Linear(_total, _spread, name="sum", coupling="reduction")


def sum_of_all(x: Value) -> Value:
    return total(x, axes=tuple(range(-x.ndim, 0)))


def is_any(mask: Value) -> bool:
    """For a branch in Python that is seldom taken."""
    return expect(anywhere(mask), False)


def anywhere(mask: Value) -> Value:
    """As a sum, which `jit` computes in native code."""
    return sum_of_all(mask) > 0 if mask.ndim else mask


def along(axis: int, item: int | slice) -> tuple[Any, ...]:
    """The key that applies `item` to a negative `axis`."""
    return (..., item) + (slice(None),) * (-1 - axis)


def _concatenate(*parts: Value, axis: int) -> Value:
    return np.concatenate(parts, axis)


def _concatenate_form(*parts: Value, axis: int) -> Value:
    shape = list(parts[0].shape)
    shape[axis] = sum(x.shape[axis] for x in parts)
    return in_miniature(_concatenate, parts, {"axis": axis}, tuple(shape))


def _split(cotangent: Value, shapes: Shapes, *, axis: int) -> list[Value]:
    ends = itertools.accumulate((shape[axis] for shape in shapes), initial=0)
    return [TABLE["index"](cotangent, key=along(axis, slice(*span))) for span in itertools.pairwise(ends)]


def _stack(*parts: Value, axis: int) -> Value:
    # np.array is several times faster than np.stack on many small parts.
    if axis == -1 and parts[0].ndim <= 1:
        return np.ascontiguousarray(np.array(parts).T)
    return np.stack(parts, axis)


def _stack_form(*parts: Value, axis: int) -> Value:
    shape = list(parts[0].shape)
    shape.insert(len(shape) + 1 + axis, len(parts))
    return in_miniature(_stack, parts, {"axis": axis}, tuple(shape))


def _unstack(cotangent: Value, shapes: Shapes, *, axis: int) -> list[Value]:
    return [TABLE["index"](cotangent, key=along(axis, at)) for at in range(len(shapes))]


def _select(if_true: Value, if_false: Value, condition: Value) -> Value:
    chosen: Value = np.where(condition, if_true, if_false)
    return chosen[()]


def _route(cotangent: Value, shapes: Shapes, condition: Value) -> list[Value]:
    return [select(cotangent, 0.0, condition), select(0.0, cotangent, condition)]


concatenate = Linear(_concatenate, _split, arity=None, coupling="move", form=_concatenate_form)
stack = Linear(_stack, _unstack, arity=None, coupling="move", form=_stack_form)
select = Linear(_select, _route, arity=2, coupling="choice")


def where(condition: Value, if_true: Value, if_false: Value) -> Value:
    return select(if_true, if_false, condition)


def reshaped(x: Value, shape: Shape) -> Value:
    """`x` with all of its axes given a new shape."""
    return x if x.shape == shape else reshape(x, ndim=x.ndim, shape=shape)


def expanded(x: Value, shape: Shape) -> Value:
    """`x` broadcast to `shape`, which must be possible."""
    x = reshaped(x, (1,) * (len(shape) - x.ndim) + x.shape)
    return x if x.shape == shape else broadcast(x, shape=shape)


def converted(x: Value, dtype: Any) -> Value:
    return x if x.dtype == dtype else cast(x, dtype=dtype)


def conjugated(x: Value) -> Value:
    return conjugate(x) if x.dtype.kind == "c" else x


def real_part(x: Value) -> Value:
    return real(x) if x.dtype.kind == "c" else x


def swapped(x: Value) -> Value:
    """The transpose of each matrix in a stack."""
    return x.mT if type(x) is np.ndarray else transpose(x, axes=(-1, -2))
