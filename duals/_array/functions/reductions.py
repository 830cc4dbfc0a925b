"""Sums, products, extremes and their running forms."""

import operator
from typing import Any

import numpy as np

from duals._array.dispatch import if_present, implements
from duals._array.functions.common import as_dtype, hollow, merged_last, one_axis, reduced_axes
from duals._array.handle import as_array, as_value, unwrap, wrap
from duals._core.types import Shape, Value
from duals._core.wrapper import Function
from duals._rules import reductions, structure
from duals._rules.structure import kept_shape
from duals.errors import DualsValueError


def _terms(a: Any, dtype: Any, where: Any, neutral: Any) -> Value:
    x = as_value(a if dtype is None else as_dtype(a, dtype))
    if where is True:
        return x
    mask = as_value(where)
    np.broadcast_to(hollow(mask.shape), x.shape)  # raises if the mask does not fit
    return structure.where(mask, x, unwrap(as_dtype(neutral, x.dtype)))


def _with_identity(operation: Function, pairwise: Function, identity: int) -> Function:
    def composite(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        x = _terms(a, dtype, where, identity)
        result = wrap(operation(x, axes=reduced_axes(axis, x.ndim), keepdims=bool(keepdims)))
        if initial is not None:
            result = pairwise(result, as_dtype(initial, result.dtype))
        return result if dtype is None else as_dtype(result, dtype)

    return composite


def _product(x: Value, axes: Shape, keepdims: bool) -> Value:
    y = reductions.prod(merged_last(x, axes))
    return structure.reshaped(y, kept_shape(x.shape, axes)) if keepdims else y


total = implements(np.sum)(_with_identity(structure.total, operator.add, 0))
prod = implements(np.prod)(_with_identity(_product, operator.mul, 1))


def _extreme(operation: Function, pairwise: np.ufunc) -> Function:
    def composite(
        a: Any,
        axis: Any = None,
        out: None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        if initial is None and where is not True:
            raise DualsValueError(f"{pairwise.__name__} has no identity, so where= needs initial= as well.")
        x = _terms(a, None, where, initial)
        axes = reduced_axes(axis, x.ndim)
        if initial is None:
            return wrap(operation(x, axes=axes, keepdims=bool(keepdims)))
        initial = as_dtype(initial, x.dtype)
        if not x.size:
            return total(wrap(x), axis, x.dtype, keepdims=keepdims, initial=initial)
        return pairwise(wrap(operation(x, axes=axes, keepdims=bool(keepdims))), initial)

    return composite


amax = implements(np.max, np.amax)(_extreme(reductions.amax, np.maximum))
amin = implements(np.min, np.amin)(_extreme(reductions.amin, np.minimum))


@implements(*if_present("minmax"))
def minmax(
    a: Any, axis: Any = None, out: None = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Any:
    low, high = initial if isinstance(initial, tuple) else (initial, initial)
    return amin(a, axis, None, keepdims, low, where), amax(a, axis, None, keepdims, high, where)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, out: None = None, keepdims: bool = False) -> Any:
    return amax(a, axis, keepdims=keepdims) - amin(a, axis, keepdims=keepdims)


def _scan(operation: Function, a: Any, axis: int | None, dtype: Any) -> Any:
    a, axis = one_axis(as_dtype(a, dtype), axis)
    if axis == a.ndim - 1:
        return as_dtype(wrap(operation(as_value(a))), dtype)
    return np.swapaxes(_scan(operation, np.swapaxes(a, axis, -1), -1, dtype), axis, -1).copy()


@implements(np.cumsum)
def cumsum(a: Any, axis: int | None = None, dtype: Any = None, out: None = None) -> Any:
    return _scan(reductions.cumsum, a, axis, dtype)


@implements(np.cumprod)
def cumprod(a: Any, axis: int | None = None, dtype: Any = None, out: None = None) -> Any:
    return _scan(reductions.cumprod, a, axis, dtype)


def _cumulative(scan: Function, neutral: int) -> Function:
    def composite(
        x: Any, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
    ) -> Any:
        x = as_array(x)
        if axis is None and x.ndim > 1:
            raise DualsValueError("An array of several axes needs axis= here.")
        result, axis = scan(x, axis, dtype), axis or 0
        if not include_initial:
            return result
        first = np.full(kept_shape(result.shape, reduced_axes(axis, result.ndim)), neutral, result.dtype)
        return np.concatenate([first, result], axis)

    return composite


implements(np.cumulative_sum)(_cumulative(cumsum, 0))
implements(np.cumulative_prod)(_cumulative(cumprod, 1))
