"""Products of vectors, matrices and tensors."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from duals._array.dispatch import implements
from duals._array.functions.common import as_dtype, conjugated, hollow, merged_last, scalar_if_0d
from duals._array.handle import as_array, as_value, wrap
from duals._rules import products, structure, windows
from duals.errors import DualsValueError

_FEW_TERMS = 5  # up to which a convolution is a sum of slices, which `jit` can fuse


@implements(np.dot)
def dot(a: Any, b: Any, out: None = None) -> Any:
    a, b = as_array(a), as_array(b)
    if not a.ndim or not b.ndim:
        return a * b
    return a @ b if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Any:
    return conjugated(np.ravel(as_array(a))) @ np.ravel(as_array(b))


@implements(np.inner)
def inner(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@implements(np.outer)
def outer(a: Any, b: Any, out: None = None) -> Any:
    a, b = as_array(a), as_array(b)
    return a.reshape(a.size, 1) * (b if b.ndim == 1 else b.reshape(b.size))


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    x, y = as_value(a), as_value(b)
    pairs = axes if np.iterable(axes) else (tuple(range(-axes, 0)), tuple(range(axes)))
    left, right = (
        tuple(axis - z.ndim for axis in normalize_axis_tuple(summed, z.ndim))
        for z, summed in zip((x, y), pairs, strict=True)
    )
    if [x.shape[axis] for axis in left] != [y.shape[axis] for axis in right]:
        raise DualsValueError(f"Cannot contract the shapes {x.shape} and {y.shape} over the axes {axes}.")
    x, y = merged_last(x, left), merged_last(y, right)
    rows, columns = (structure.reshaped(z, (math.prod(z.shape[:-1]), z.shape[-1])) for z in (x, y))
    product = products.matmul(rows, structure.swapped(columns))
    return scalar_if_0d(wrap(structure.reshaped(product, x.shape[:-1] + y.shape[:-1])))


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    if not a.ndim or not b.ndim:
        return a * b
    ndim = max(a.ndim, b.ndim)
    first, second = ((1,) * (ndim - x.ndim) + x.shape for x in (a, b))
    left = a.reshape([size for length in first for size in (length, 1)])
    right = b.reshape([size for length in second for size in (1, length)])
    return (left * right).reshape([m * n for m, n in zip(first, second, strict=True)])


@implements(np.cross)
def cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Any:
    a, b = as_array(a), as_array(b)
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = (
        list(x if x.ndim == 1 and at in (0, -1) else np.moveaxis(x, at, 0))
        for x, at in ((a, axisa), (b, axisb))
    )
    if (len(u), len(v)) != (3, 3):
        np.cross(hollow((len(u),), float), hollow((len(v),), float))  # warns or raises, by NumPy's version
        if len(u) == len(v):
            return u[0] * v[1] - u[1] * v[0]
        u, v = [*u, 0][:3], [*v, 0][:3]
    parts = [u[at - 2] * v[at - 1] - u[at - 1] * v[at - 2] for at in range(3)]
    return np.stack(parts, axisc)


def _convolved(a: Any, v: Any, mode: Any, late: bool = False) -> Any:
    """With `late`, an even kernel's "same" part starts one entry later."""
    a, v = np.atleast_1d(as_array(a), as_array(v))
    if a.ndim > 1 or v.ndim > 1 or not a.size or not v.size:
        raise DualsValueError(
            f"Convolution needs two vectors with entries, not shapes {a.shape} and {v.shape}."
        )
    dtype = np.result_type(a.dtype, v.dtype)
    a, v = sorted((as_dtype(a, dtype), as_dtype(v, dtype)), key=len, reverse=True)
    terms = len(v)
    margin = np.convolve([0] * 3, [0] * 3, mode).size // 2  # 0 for "valid", 1 for "same" and 2 for "full"
    start = (terms - 1, (terms - 1 + late) // 2, 0)[margin]
    size = len(a) + (margin - 1) * (terms - 1)
    if not margin and terms <= _FEW_TERMS:
        return sum((a[at : at + size] * v[-1 - at] for at in range(1, terms)), a[:size] * v[-1])
    if not margin:
        return wrap(windows.convolve(as_value(a), as_value(v[::-1]), full=False))
    if terms > _FEW_TERMS:
        return wrap(windows.convolve(as_value(a), as_value(v), full=True))[start : start + size]
    zeros = np.zeros(terms - 1, dtype)
    parts = [np.concatenate([zeros[:at], a * v[at], zeros[at:]]) for at in range(terms)]
    return sum(parts[1:], parts[0])[start : start + size]


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    return _convolved(a, v, mode)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = as_array(a), as_array(v)
    return _convolved(a, conjugated(v)[::-1], mode, late=v.size > a.size)
