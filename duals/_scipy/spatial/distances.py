"""Distances between points. Each metric acts along the last axis of two arrays, which broadcast."""

import functools
import math
from typing import Any

import numpy as np
from scipy import special

from duals._adapt.arrays.promotable import call
from duals._adapt.runtime import items
from duals._adapt.substitutes.faithful import faithful
from duals._array.dispatch import on_values
from duals._array.functions.common import inexact, picked
from duals._array.handle import as_array, as_value
from duals._array.magnitudes import magnitude
from duals._core.tags import is_active
from duals._core.wrapper import Function
from duals._rules.norms import norm
from duals._scipy.parts import fixed, guard, moves
from duals._scipy.rules import formula, loaded, replacement


def _total(terms: Any, w: Any) -> Any:
    return np.sum(terms if w is None else terms * inexact(w), -1)


def _root(square: Any) -> Any:
    """At zero this acts as a norm does: it is on a kink, and its square keeps its curvature."""
    is_zero = fixed(square) <= 0
    root = np.where(is_zero, 0.0, np.sqrt(np.where(is_zero, 1.0, square)))
    if is_active(as_value(square)):
        norm.check_kink(as_value(root), [as_value(square)], {"axes": ()})
    return magnitude(root, lambda: square, of=(square,), how="root")


def _sqeuclidean(u: Any, v: Any, w: Any = None) -> Any:
    return _total(np.square(u - v), w)


def _euclidean(u: Any, v: Any, w: Any = None) -> Any:
    return np.linalg.norm(u - v, axis=-1) if w is None else _root(_sqeuclidean(u, v, w))


def _cityblock(u: Any, v: Any, w: Any = None) -> Any:
    return _total(np.abs(u - v), w)


def _chebyshev(u: Any, v: Any, w: Any = None) -> Any:
    return np.max(np.abs(u - v) if w is None else np.abs(u - v) * (fixed(w) > 0), -1)


@formula("scipy.spatial.minkowski_distance")
def _minkowski_distance(x: Any, y: Any, p: Any = 2.0) -> Any:
    return minkowski(inexact(x), inexact(y), p=p)


def minkowski(u: Any, v: Any, w: Any = None, p: Any = 2.0) -> Any:
    for power, metric in ((2, _euclidean), (1, _cityblock), (math.inf, _chebyshev)):
        if not moves(p) and p == power:
            return metric(u, v, w)
    return _total(np.abs(u - v) ** p, w) ** (1 / p)


def _braycurtis(u: Any, v: Any, w: Any = None) -> Any:
    return _cityblock(u, v, w) / _cityblock(u, -v, w)


def _canberra(u: Any, v: Any, w: Any = None) -> Any:
    sizes = np.abs(u) + np.abs(v)
    return _total(np.abs(u - v) / np.where(sizes == 0, 1, sizes), w)


def _cosine(u: Any, v: Any) -> Any:
    u, v = (x / np.linalg.norm(x, axis=-1, keepdims=True) for x in (u, v))
    distance = 1 - np.sum(u * v, -1)
    return distance - np.minimum(fixed(distance), 0)  # only rounding takes it below zero


def _seuclidean(u: Any, v: Any, V: Any) -> Any:
    return np.linalg.norm((u - v) / np.sqrt(V), axis=-1)


def _mahalanobis(u: Any, v: Any, VI: Any) -> Any:
    square = np.sum((u - v) @ VI * (u - v), -1)
    return np.where(fixed(square) < 0, np.nan, _root(square))


def _jensenshannon(u: Any, v: Any) -> Any:
    u, v = (x / np.sum(x, -1, keepdims=True) for x in (u, v))
    mean = (u + v) / 2
    return _root(np.sum(special.rel_entr(u, mean) + special.rel_entr(v, mean), -1) / 2)


def _across(metric: Function, x: Any, y: Any, *_: Any, **options: Any) -> Any:
    return metric(inexact(x)[:, None], inexact(y), **options)


def _within(metric: Function, x: Any, *_: Any, **options: Any) -> Any:
    first, second = np.triu_indices(len(x), 1)
    return metric(picked(inexact(x), first, 0), picked(inexact(x), second, 0), **options)


def _with_out(pairs: Function, original: Function, /, *args: Any, out: Any = None, **options: Any) -> Any:
    if options.get("w") is not None:
        guard(fixed(options["w"]) >= 0)
    result = call(faithful(original, pairs), args, options)
    if out is None:
        return result
    items.put(out, ..., result)
    return out


_metric: Function
for _prefix, _pairs, _place in (("cdist", _across, 2), ("pdist", _within, 1)):
    for _metric in (_sqeuclidean, _euclidean, _cityblock, _chebyshev, minkowski, _braycurtis, _canberra):
        replacement(f"scipy.spatial._distance_pybind.{_prefix}_{_metric.__name__.lstrip('_')}")(
            functools.partial(_with_out, functools.partial(_pairs, _metric))
        )
    for _metric in (_cosine, _seuclidean, _mahalanobis, _jensenshannon):
        formula(f"scipy.spatial._distance_wrap.{_prefix}{_metric.__name__}_double_wrap", writes=_place)(
            functools.partial(_pairs, _metric)
        )


@formula("scipy.spatial.distance.squareform", agrees="everywhere")
def _squareform(X: Any, force: str = "no", checks: bool = True) -> Any:
    x = as_array(X)
    if x.ndim == 2:
        if checks:
            guard((fixed(x) == fixed(x).T) & (np.diagonal(fixed(x)) == 0))
        return x[np.triu_indices(len(x), 1)]
    places = loaded("scipy.spatial.distance.squareform")(np.arange(1, len(x) + 1))
    return picked(np.concatenate([np.zeros(1, x.dtype), x]), places)


@replacement("scipy.spatial._hausdorff.directed_hausdorff")
def _directed_hausdorff(original: Function, u: Any, v: Any, seed: Any) -> Any:
    def farthest(u: Any, v: Any) -> Any:
        return np.array(original(u, v, seed)[1:])

    i, j = call(on_values(farthest), (u, v), {})
    return np.linalg.norm(picked(u, i, 0) - picked(v, j, 0)), i, j
