"""Means, variances, covariances and histograms."""

import math
import warnings
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from duals._array.dispatch import implements, on_values
from duals._array.functions.common import as_dtype, conjugated, inexact, reduced_axes
from duals._array.functions.reductions import total
from duals._array.handle import as_array, as_value, wrap
from duals._core.wrapper import Function
from duals._rules.indexing import scatter
from duals._rules.structure import blank
from duals.errors import DualsError, DualsTypeError, DualsValueError


class ZeroWeightError(DualsError, ZeroDivisionError):
    """An average whose weights cancel."""


def _count(a: Any, axis: Any, keepdims: bool, where: Any) -> Any:
    """How many entries each result is made from."""
    if where is True:
        return math.prod([a.shape[at] for at in reduced_axes(axis, a.ndim)])
    return total(np.broadcast_to(as_array(where), a.shape), axis, np.finfo(a.dtype).dtype, keepdims=keepdims)


@implements(np.mean)
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    a = inexact(as_dtype(a, dtype))
    if a.dtype == np.float16:  # whose sums, and even counts, soon overflow
        return as_dtype(mean(a, axis, np.float32, keepdims=keepdims, where=where), np.float16)
    if not a.size and where is True and not _count(a, axis, keepdims, where):
        warnings.warn("Mean of empty slice", RuntimeWarning, stacklevel=4)
    result = total(a, axis, keepdims=keepdims, where=where) / _count(a, axis, keepdims, where)
    return result if dtype is None else as_dtype(result, dtype)


_mean = mean  # the name is a keyword of `var` and `std`


def _of_deviations(measure: Function) -> Function:
    """`measure` gets the distances from the mean, zero where left out, and the degrees of freedom."""

    def composite(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: None = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = None,
        correction: Any = None,
    ) -> Any:
        if correction is not None and ddof:
            raise DualsValueError("Give ddof or correction, not both.")
        a, lost = inexact(as_dtype(a, dtype)), ddof if correction is None else correction
        gaps = a - (_mean(a, axis, keepdims=True, where=where) if mean is None else mean)
        count = _count(a, axis, keepdims, where)
        if where is not True:
            return measure(np.where(where, gaps, 0), np.maximum(count - float(lost), 0), axis, keepdims)
        if count <= lost:
            warnings.warn("Degrees of freedom <= 0 for slice", RuntimeWarning, stacklevel=4)
        return measure(gaps, max(count - float(lost), 0), axis, keepdims)

    return composite


@implements(np.var)
@_of_deviations
def var(gaps: Any, freedom: Any, axis: Any, keepdims: bool) -> Any:
    squares = gaps.real**2 + gaps.imag**2 if gaps.dtype.kind == "c" else gaps**2
    return total(squares, axis, keepdims=keepdims) / freedom


@implements(np.std)
@_of_deviations
def std(gaps: Any, freedom: Any, axis: Any, keepdims: bool) -> Any:
    # Through the norm, which has the convention for zero spread.
    length = np.linalg.vector_norm(gaps, axis=axis, keepdims=keepdims)
    return length / np.sqrt(as_dtype(freedom, length.dtype))


def aligned_weights(weights: Any, a: Any, axis: Any) -> Any:
    """`weights`, which have the shape of `a` or of its `axis`, in the shape of `a`."""
    weights = as_array(weights)
    if weights.shape == a.shape:
        return weights
    if axis is None:
        raise DualsTypeError("Weights of another shape than the array need axis=.")
    axes = normalize_axis_tuple(axis, a.ndim)
    if weights.shape != tuple(a.shape[at] for at in axes):
        raise DualsValueError(f"Weights of shape {weights.shape} do not fit axis {axis} of {a.shape}.")
    shape = [size if at in axes else 1 for at, size in enumerate(a.shape)]
    return np.broadcast_to(weights.transpose(np.argsort(axes)).reshape(shape), a.shape)


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    a = inexact(a)
    if weights is None:
        result = mean(a, axis, keepdims=keepdims)
        weight = np.full(result.shape, _count(a, axis, keepdims, True), result.dtype)[()]
    else:
        weights = aligned_weights(weights, a, axis)
        weight = total(weights, axis, np.result_type(a.dtype, weights.dtype), keepdims=keepdims)
        if np.any(weight == 0):
            raise ZeroWeightError("The weights sum to zero, so they give no average.")
        result = total(a * weights, axis, keepdims=keepdims) / weight
    return (result, weight) if returned else result


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    parts = [as_array(part) for part in (m, y) if part is not None]
    if any(part.ndim > 2 for part in parts):
        raise DualsValueError("cov takes arrays of at most two axes.")
    rows = [part if rowvar or (at and len(part) == 1) else part.T for at, part in enumerate(parts)]
    data = np.vstack(rows)
    data = as_dtype(data, dtype or np.result_type(data.dtype, float))
    lost = (0 if bias else 1) if ddof is None else ddof
    given = [as_dtype(weights, float) for weights in (fweights, aweights) if weights is not None]
    if not given:
        gaps = data - mean(data, 1, keepdims=True)
        return np.squeeze(gaps @ conjugated(gaps).T / max(data.shape[1] - lost, 0))
    if any(np.any(weights < 0) for weights in given):
        raise DualsValueError("The weights of cov cannot be negative.")
    weights = math.prod(given)
    gaps, weight = data - average(data, 1, weights, keepdims=True), total(weights)
    if aweights is not None:
        lost = lost * total(weights * given[-1]) / weight
    return np.squeeze(gaps @ conjugated(gaps * weights).T / np.maximum(weight - lost, 0))


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    spread = np.sqrt(np.diagonal(c).real)
    r = c / spread[:, None] / spread
    # Only rounding can take a coefficient past ±1, so bringing it back is no kink.
    return r if r.dtype.kind == "c" else r + on_values(lambda r: np.clip(r, -1, 1) - r)(r)


def _binned(bins: Any, weights: Any, size: int) -> Any:
    """The sum of the `weights` in each bin."""
    part = as_value(weights)
    sums = blank(part, ndim=1, shape=(size,), dtype=part.dtype)
    return wrap(scatter(sums, part, as_value(bins), trailing=0, add=True))


@implements(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    counts = on_values(np.bincount)(x, minlength=minlength)
    if weights is None:
        return counts
    x, weights = as_dtype(x, np.intp), as_dtype(weights, float)
    if weights.shape != x.shape:
        raise DualsValueError(f"bincount needs weights of shape {x.shape}, not {weights.shape}.")
    return _binned(x, weights, len(counts))


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    edges = on_values(np.histogram_bin_edges)(a, bins, range, weights)
    if not isinstance(bins, str) and as_array(bins).ndim:
        return as_array(bins).copy()
    if range is None and not np.size(a):
        return edges
    low, high = (np.min(a), np.max(a)) if range is None else range
    margin = np.where(low == high, 0.5, 0.0)
    return as_dtype(np.linspace(low - margin, high + margin, len(edges)), edges.dtype)


@implements(np.histogram)
def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    """The counts are piecewise constant in `a`, but edges that follow its extremes are not."""
    a = as_array(a)
    edges = histogram_bin_edges(a, bins, range, weights)
    if weights is None:
        counts = on_values(np.histogram)(a, bins, range)[0]
    else:
        # The first and the last bin here collect what falls outside.
        slots = on_values(lambda a, edges: np.searchsorted(edges, a, "right") - (a == edges[-1]))(a, edges)
        counts = _binned(np.ravel(slots), np.ravel(as_array(weights)), len(edges) + 1)[1:-1]
    return counts / np.diff(edges) / total(counts) if density else counts, edges
