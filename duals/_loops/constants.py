"""Plain arrays that a record of steps keeps."""

import numpy as np

from duals._core.types import DType, Shape, Value
from duals._rules.arithmetic import without_repeats

_NOTHING: Value = bytes(32)


def distinct_part(array: Value) -> Value:
    """`array` without the repeats that broadcasting made, or its one value if all are the same."""
    part = without_repeats(array)
    first = part[(..., *(slice(1),) * part.ndim)]
    if part.size > 1 and part.flat[0] == part.flat[-1] and (part == first).all():
        zeros_differ = part.dtype.kind in "fc" and part.tobytes() != first.tobytes() * part.size
        return part if zeros_differ else first
    return part


def same_bits(a: Value, b: Value) -> bool:
    """So -0.0 is not 0.0, and NaN is itself. What broadcasting repeats in both is not spread out."""
    part = tuple(
        slice(None) if one or other else slice(1) for one, other in zip(a.strides, b.strides, strict=True)
    )
    bits = f"u{a.itemsize}" if a.itemsize in (1, 2, 4, 8) else f"V{a.itemsize}"
    return bool(np.array_equal(a[*part, ...].view(bits), b[*part, ...].view(bits)))


class _Frozen(bytes):
    """Plain bytes would not tell, since NumPy writes to those of an array that it has unpickled."""


def frozen(array: Value) -> Value:
    """A copy that nothing can write to, so that nothing need copy it again."""
    return np.ndarray(array.shape, array.dtype, _Frozen(array.tobytes()))


def is_frozen(array: Value) -> bool:
    owner = array.base.base if type(array.base) is np.ndarray else array.base
    return type(owner) is _Frozen and array.flags.c_contiguous


def compact(array: Value) -> Value:
    """A copy that stores no repeat."""
    if is_frozen(array):
        return array
    return np.broadcast_to(distinct_part(array).copy("K"), array.shape) if array.size > 1 else array.copy()


def zeros(shape: Shape, dtype: DType) -> Value:
    """With no memory."""
    return np.broadcast_to(dtype.type(0), shape) if shape else dtype.type(0)


def unset(shape: Shape, dtype: DType) -> Value:
    """The start of a *stack*: a carry whose rows a loop writes at most once each, and never reads.

    Nobody reads the rows that it leaves out, so native code need not touch their memory.
    """
    return np.ndarray(shape, dtype, _NOTHING, 0, (0,) * len(shape))


def is_unset(x: Value) -> bool:
    return type(x) is np.ndarray and x.base is _NOTHING
