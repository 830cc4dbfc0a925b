"""Extremes, products and running totals."""

from typing import Any

import numpy as np

from duals._core.operations import General, Linear
from duals._core.types import Shape, Value
from duals._rules.arithmetic import LONG, chain
from duals._rules.constant import detach, isnan
from duals._rules.indexing import index
from duals._rules.piecewise import absolute
from duals._rules.structure import (
    Shapes,
    concatenate,
    converted,
    kept_shape,
    reshape,
    reshaped,
    stack,
    total,
    where,
)

_SHORT_ROW = 32


def _reduced(ufunc: Any, x: Value, axes: Shape, keepdims: bool) -> Value:
    if axes == (-1,) and 0 < x.shape[-1] <= _SHORT_ROW and x.size >= LONG:
        # `reduce` starts its loop afresh for each row, which costs several times this copy.
        extremes = ufunc.reduce(np.ascontiguousarray(np.moveaxis(x, -1, 0)), 0)
        return extremes[..., None] if keepdims else extremes
    return ufunc.reduce(x, axes, keepdims=keepdims)


def _amax(x: Value, *, axes: Shape, keepdims: bool = False) -> Value:
    return _reduced(np.maximum, x, axes, keepdims)


def _amin(x: Value, *, axes: Shape, keepdims: bool = False) -> Value:
    return _reduced(np.minimum, x, axes, keepdims)


def _winners(y: Value, x: Value, axes: Shape) -> Value:
    return (x == reshaped(y, kept_shape(x.shape, axes))) | isnan(x)


def _extreme_jvp(
    y: Value, primals: list[Value], tangents: list[Value], *, axes: Shape, **params: Any
) -> Value:
    """Tied entries share equally."""
    winners = _winners(y, primals[0], axes)
    count = converted(total(winners, axes=axes, **params), y.dtype)
    return total(where(winners, tangents[0], 0.0), axes=axes, **params) / count


def _tied(y: Value, x: Value, *, axes: Shape, keepdims: bool = False) -> Value:
    return total(_winners(y, x, axes), axes=axes) > 1


amax = General(_amax, _extreme_jvp, kink=_tied, coupling="reduction")
amin = General(_amin, _extreme_jvp, kink=_tied, coupling="reduction")


def _span(x: Value, start: int | None, stop: int | None, step: int | None = None) -> Value:
    return index(x, key=(..., slice(start, stop, step)))


def _reversed(x: Value) -> Value:
    return _span(x, None, None, -1)


def _delayed(x: Value, first: float) -> Value:
    """`x` moved one place along its last axis."""
    return concatenate(np.full((*x.shape[:-1], 1), first, x.dtype), _span(x, None, -1), axis=-1)


# The scans and `prod` act on the last axis.


def _cumsum(x: Value) -> Value:
    return np.add.accumulate(x, -1)


def _cumsum_back(cotangent: Value, shapes: Shapes) -> list[Value]:
    return [_reversed(cumsum(_reversed(cotangent)))]


cumsum = Linear(_cumsum, _cumsum_back, coupling="scan")


def _cumprod(x: Value) -> Value:
    return np.multiply.accumulate(x, -1)


def _prod(x: Value) -> Value:
    return np.multiply.reduce(x, -1)


def _balanced(x: Value, running: Value) -> tuple[Value, Value, Value]:
    """The rule dy[k] = x[k] dy[k-1] + y[k-1] dx[k], as z[k] = carry[k] z[k-1] + gain[k] dx[k], dy = scale z.

    The scale is 1, except where the running product y stays in range but swings so widely that
    the product of a stretch of factors would not. There it follows y, and each carry is near 1.
    """
    gain, limits = _delayed(running, 1), np.finfo(x.dtype)
    if x.shape[-1] < 3:
        return x, gain, np.ones(x.shape, x.dtype)
    size = absolute(detach(x))
    size = cumprod(where(size == 0, 1.0, size))
    high, low = amax(size, axes=(-1,), keepdims=True), amin(size, axes=(-1,), keepdims=True)
    swings = (high * limits.tiny > low) & (high <= limits.max) & (low >= limits.tiny)
    scale = where(swings, size, 1.0)
    return x * (_delayed(scale, 1) / scale), gain / scale, scale


def _recurrence(carry: Value, source: Value) -> Value:
    """z[k] = carry[k] z[k-1] + source[k]. Merging neighbours halves the problem, so the work is linear."""
    size = source.shape[-1]
    if size < 2:
        return source
    paired = size - size % 2
    carry_odd, source_odd = _span(carry, 1, None, 2), _span(source, 1, None, 2)
    merged = chain(carry_odd, _span(source, 0, paired, 2)) + source_odd
    odd = _recurrence(chain(carry_odd, _span(carry, 0, paired, 2)), merged)
    even = chain(_span(carry, 2, None, 2), _span(odd, 0, (size - 1) // 2)) + _span(source, 2, None, 2)
    even = concatenate(_span(source, 0, 1), even, axis=-1)
    woven = reshape(stack(_span(even, 0, size // 2), odd, axis=-1), ndim=2, shape=(paired,))
    return concatenate(woven, _span(even, -1, None), axis=-1) if size % 2 else woven


def _cumprod_jvp(y: Value, primals: list[Value], tangents: list[Value]) -> Value:
    if not y.size:
        return tangents[0]
    carry, gain, scale = _balanced(primals[0], y)
    return _recurrence(carry, chain(gain, tangents[0])) * scale


def _prod_jvp(y: Value, primals: list[Value], tangents: list[Value]) -> Value:
    """Each slope is the product before an entry times the product after it, so a zero needs no division."""
    (x,) = primals
    if not x.size:
        return None
    carry, gain, scale = _balanced(x, cumprod(x))
    after = _reversed(_delayed(cumprod(_reversed(carry)), 1))
    return total(chain(chain(gain, after) * _span(scale, -1, None), tangents[0]), axes=(-1,))


cumprod: General = General(_cumprod, _cumprod_jvp, coupling="scan", passes_nan=True)
prod = General(_prod, _prod_jvp, coupling="reduction")
