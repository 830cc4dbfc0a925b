"""Sorting, quantiles and sets. Each finds positions from the values, and takes the entries there."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from duals._array.decisions import note_match
from duals._array.dispatch import if_present, implements, on_values
from duals._array.functions.common import (
    as_dtype,
    as_rows,
    inexact,
    picked,
    reduced_axes,
    reuse_numpys,
    scalar_if_0d,
)
from duals._array.functions.selection import take_along_axis
from duals._array.functions.statistics import aligned_weights
from duals._array.handle import as_array, unwrap
from duals._core.conventions import policy, refusal
from duals._core.tags import is_active
from duals._core.wrapper import Function
from duals._rules.structure import kept_shape
from duals.errors import DualsValueError


def _refuse_ties(a: Any, chosen: Any, axis: int | None = -1) -> None:
    """Inside `strict`, refuse if a `chosen` entry has an equal, which could as well have taken its place."""
    if not policy.strict or not is_active(unwrap(a)):
        return

    def tied(a: Any, chosen: Any) -> Any:
        a, chosen = (x.ravel() if axis is None else np.moveaxis(x, axis, -1) for x in (a, chosen))
        return np.any(
            [np.isin(a[at], chosen[at]).sum() > len(set(chosen[at])) for at in np.ndindex(a.shape[:-1])]
        )

    if on_values(tied)(a, chosen):
        raise refusal("Equal entries are being put in order")


def _in_order(a: Any, order: Any, axis: int | None) -> Any:
    result = take_along_axis(a, order, axis)
    _refuse_ties(a, result, axis)
    return result


@implements(np.sort)
def sort(a: Any, axis: int | None = -1, kind: Any = None, order: None = None, **options: Any) -> Any:
    # Stable whatever was asked, so that tied entries get the same slopes on every machine.
    options["stable"] = True
    if axis is not None:
        normalize_axis_index(axis, a.ndim)
    return _in_order(a, np.argsort(a, axis, order=order, **options), axis)


@implements(np.sort_complex)
def sort_complex(a: Any) -> Any:
    return as_dtype(sort(a), a.dtype if a.dtype.kind == "c" else complex)


@implements(np.partition)
def partition(a: Any, kth: Any, axis: int | None = -1, *args: Any, **options: Any) -> Any:
    def positions(a: Any) -> Any:
        """NumPy's own arrangement, which `argpartition` need not repeat."""
        ranks = np.argsort(np.argsort(np.partition(a, kth, axis, *args, **options), axis, stable=True), axis)
        return np.take_along_axis(np.argsort(a, axis, stable=True), ranks, -1 if axis is None else axis)

    return _in_order(a, on_values(positions)(a), axis)


@implements(*if_present("top_k"))
def top_k(a: Any, k: int, /, *, axis: int | None = -1, **options: Any) -> Any:
    (numpys,) = if_present("top_k")
    _, order = on_values(numpys)(a, k, axis=axis, **options)
    return _in_order(a, order, axis), order


# The methods that interpolate put the quantile q at the rank q (n + 1 - α - β) + α - 1.
_PLOTTING_POSITIONS = {
    "linear": (1, 1),
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}


def _ranks(q: Any, count: Any, method: str) -> Any:
    """Where among `count` sorted entries each quantile falls, counted from 0."""
    if method in _PLOTTING_POSITIONS:
        alpha, beta = _PLOTTING_POSITIONS[method]
        rank = q * (count + 1 - alpha - beta) + (alpha - 1)
        return np.where(rank < 0, 0, np.where(rank > count - 1, np.maximum(count - 1, 0), rank))

    def stepped(q: Any, count: Any) -> Any:
        counts, lane = np.unique(count, return_inverse=True)
        table = [np.quantile(np.arange(max(n, 1.0)), q, method=method) for n in counts]  # type: ignore[call-overload]
        return np.array(table)[lane.reshape(np.shape(count)[:-1])]

    return on_values(stepped)(q, count)


def _weighted_ranks(ordered: Any, weights: Any, q: Any, method: Any) -> Any:
    weights = np.where(np.isnan(ordered), 0, weights)
    weights[..., 0] += ~weights.any(-1) & np.isnan(ordered[..., 0])
    ranks = np.broadcast_to(np.arange(ordered.shape[-1], dtype=float), ordered.shape)
    return np.moveaxis(np.quantile(ranks, q, -1, method=method, weights=weights), 0, -1)


def _quantiles(a: Any, q: Any, axis: Any, method: str, keepdims: bool, weights: Any, skip_nan: bool) -> Any:
    a, fractions = inexact(a), as_array(q)
    if not np.all((fractions >= 0) & (fractions <= 1)):
        raise DualsValueError("Quantiles lie between 0 and 1, and percentiles between 0 and 100.")
    axes = reduced_axes(axis, a.ndim)
    rows = as_rows(a, axes)
    shape = fractions.shape + (kept_shape(a.shape, axes) if keepdims else rows.shape[:-1])
    if not a.size:
        options = {"method": method, "keepdims": keepdims, "weights": weights}
        return on_values(np.nanquantile if skip_nan else np.quantile)(a, q, axis, **options)
    order, size = np.argsort(rows, stable=True), rows.shape[-1]
    count = np.sum(~np.isnan(rows), -1, keepdims=True)
    if weights is None:
        rank = _ranks(np.ravel(fractions), count, method)
    else:
        weights = take_along_axis(as_rows(aligned_weights(weights, a, axis), axes), order)
        rank = on_values(_weighted_ranks)(take_along_axis(rows, order), weights, np.ravel(fractions), method)
    below = as_dtype(np.floor(rank), np.intp)
    # Between two entries only if it must be, so that an unused neighbour is no tie and no infinity.
    moves = is_active(unwrap(fractions))
    if moves and policy.strict and np.any(rank == below):
        raise refusal("A quantile that varies is exactly on an entry")
    above = np.minimum(below + ((rank > below) | moves), np.maximum(count - 1, 0))
    low, high = (_in_order(rows, take_along_axis(order, at), -1) for at in (below, above))
    # The dtype of NumPy's result depends on its version, and on the types of `a` and `q`.
    sample = q if type(q) in (int, float) else np.zeros(fractions.shape, fractions.dtype)
    dtype = np.quantile(np.zeros(1, a.dtype), sample, method=method).dtype  # type: ignore[call-overload]
    share = as_dtype(rank - below, dtype)
    result = (
        np.where(above == below, low, low * (1 - share) + high * share) if moves else _blend(low, high, share)
    )
    result = np.where(count < (1 if skip_nan else size), np.nan, as_dtype(result, dtype))
    return scalar_if_0d(np.moveaxis(result, -1, 0).reshape(shape))


def _blend(low: Any, high: Any, share: Any) -> Any:
    """Exactly `low` for a share of 0, and when the two are equal."""
    with np.errstate(invalid="ignore"):
        between = np.where(np.isinf(high - low) | np.isinf(low), low + high, low + (high - low) * share)
    return np.where(share == 0, low, between)


def _quantile_family(skip_nan: bool, whole: int) -> Function:
    def composite(
        a: Any,
        q: Any,
        axis: Any = None,
        out: None = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: Any = None,
    ) -> Any:
        fractions = q / whole if type(q) in (int, float) else as_array(q) / whole
        return _quantiles(a, fractions, axis, method, keepdims, weights, skip_nan)

    return composite


def _median_family(skip_nan: bool) -> Function:
    def middle(rows: Any) -> Any:
        """The positions of the two middle entries, which may be one entry, or of a NaN that decides."""
        size, count = rows.shape[-1], np.sum(~np.isnan(rows), -1, keepdims=True)
        ranks = np.where(count < (1 if skip_nan else size), size - 1, (count - [1, 0]) // 2)
        return np.take_along_axis(np.argsort(rows, stable=True), ranks, -1)

    def composite(
        a: Any, axis: Any = None, out: None = None, overwrite_input: bool = False, keepdims: Any = False
    ) -> Any:
        if not np.size(a):
            return np.mean(a, axis, keepdims=keepdims)
        a = inexact(a)
        axes = reduced_axes(axis, a.ndim)
        rows = as_rows(a, axes)
        result = np.mean(_in_order(rows, on_values(middle)(rows), -1), -1)
        return result.reshape(kept_shape(a.shape, axes)) if keepdims else result

    return composite


implements(np.quantile)(_quantile_family(False, 1))
implements(np.nanquantile)(_quantile_family(True, 1))
implements(np.percentile)(_quantile_family(False, 100))
implements(np.nanpercentile)(_quantile_family(True, 100))
implements(np.median)(_median_family(False))
implements(np.nanmedian)(_median_family(True))


@implements(np.unique)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    **options: Any,
) -> Any:
    """Of equal entries, the first gives its derivative."""
    _, first, *others = on_values(np.unique)(ar, True, return_inverse, return_counts, axis, **options)
    source = np.ravel(ar) if axis is None else ar
    values = picked(source, first, axis or 0)
    if policy.strict and values.size < source.size and is_active(unwrap(ar)):
        raise refusal("unique keeps one of several equal entries")
    note_match(values.size < source.size, unwrap(ar))
    extras = (*[first] * return_index, *others)
    return (values, *extras) if extras else values


reuse_numpys(np.unique_values, np.unique_all, np.unique_inverse, np.unique_counts)


@implements(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Any:
    return unique(np.concatenate([as_array(ar1), as_array(ar2)], axis=None))


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    values = np.ravel(as_array(ar1)) if assume_unique else unique(as_array(ar1))
    return picked(values, np.flatnonzero(np.isin(values, ar2, invert=True)))


@implements(np.setxor1d)
def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    return union1d(setdiff1d(ar1, ar2), setdiff1d(ar2, ar1))


@implements(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False) -> Any:
    """The entries come from `ar1`."""
    _, first, second = on_values(np.intersect1d)(ar1, ar2, assume_unique, True)
    if policy.strict and first.size:
        raise refusal("intersect1d keeps one of two equal entries")
    values = as_dtype(picked(np.ravel(as_array(ar1)), first), np.result_type(as_array(ar1), as_array(ar2)))
    return (values, first, second) if return_indices else values
