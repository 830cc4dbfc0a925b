"""Trees, triangulations and hulls. SciPy says which points belong together, and formulas give the sizes.

Their compiled classes cannot hold our numbers, so one that is built on those has a stand-in.
"""

import functools
import math
from typing import Any, ClassVar

import numpy as np

from duals._adapt.arrays.promotable import call
from duals._adapt.runtime.libraries import refusal
from duals._adapt.substitutes.faithful import is_traced, outcome, pin_all
from duals._array.dispatch import on_values
from duals._array.functions.common import as_dtype, picked
from duals._array.handle import as_value
from duals._core.wrapper import Function
from duals._scipy.parts import fixed, guard, ours
from duals._scipy.rules import piecewise_constant, replacement
from duals._scipy.spatial.distances import minkowski

_LISTINGS = ("query_ball_point", "query_pairs")

piecewise_constant("scipy.spatial.Delaunay.find_simplex")


@replacement(*(f"scipy.spatial.cKDTree.{name}" for name in _LISTINGS))
def _listing(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Lists of indices, whose lengths depend on the values."""
    pin_all(ours(args, kwargs))
    return outcome(original, args, kwargs)


def _distances(
    data: Any, box: Any, found: Any, x: Any, k: Any = 1, eps: Any = 0, p: Any = 2, *_: Any, **__: Any
) -> Any:
    """To the points that a query has `found`. One past the last stands for none."""
    x, is_missing = as_dtype(x, float), found == len(data)
    steps = picked(data, np.where(is_missing, 0, found), 0) - (x if found.ndim < x.ndim else x[..., None, :])
    if box is not None:
        steps = steps - box * np.rint(fixed(steps) / np.where(box > 0, box, np.inf))
    return np.where(is_missing, np.inf, minkowski(np.where(is_missing[..., None], 1, steps), 0, p=p))[()]


def _indices(result: tuple[Any, Any]) -> Any:
    return np.asarray(result[1])[()]


@replacement("scipy.spatial.cKDTree.query")
def _query(original: Function, tree: Any, /, *args: Any, **kwargs: Any) -> Any:
    query = functools.wraps(original)(lambda *args, **kwargs: _indices(original(tree, *args, **kwargs)))
    found = call(on_values(query), args, kwargs)
    return call(_distances, (tree.data, tree.boxsize, found, *args), kwargs), found


class _Built:
    """It has those attributes of SciPy's object that are `_KEPT`, and refuses the rest."""

    _KEPT: ClassVar[tuple[str, ...]]
    __class__ = property(lambda self: self._kind)

    def __init__(self, kind: Any, points: Any, /, *args: Any, **kwargs: Any) -> None:
        pin_all(ours(args, kwargs))
        self._kind, self._points = kind, as_dtype(points, float).copy()
        self._build = functools.partial(_build, kind, args, kwargs)
        self._plain = self._build(points)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in self._KEPT or not hasattr(self._plain, name):
            return getattr(object.__getattribute__(self, "_plain"), name)
        raise refusal(self._kind, f"whose {name} has no rule by the points")

    def _ask(self, name: str, question: Function, /, *args: Any, **kwargs: Any) -> Any:
        """``question(SciPy's object, *args)`` on the values. Compiled code builds that object again."""
        build, plain, is_stale = self._build, self._plain, is_traced(as_value(self._points))

        def answer(points: Any, /, *args: Any, **kwargs: Any) -> Any:
            return question(build(points) if is_stale else plain, *args, **kwargs)

        answer.__name__ = name
        return on_values(answer)(self._points, *args, **kwargs)


def _build(kind: Any, args: Any, kwargs: dict[str, Any], points: Any) -> Any:
    return outcome(kind, (points, *args), kwargs)


class Tree(_Built):
    _KEPT = ("n", "m", "leafsize", "boxsize")
    data = property(lambda self: self._points)

    def query(self, *args: Any, **kwargs: Any) -> Any:
        found = self._ask("query", lambda tree, *a, **k: _indices(tree.query(*a, **k)), *args, **kwargs)
        return _distances(self.data, self.boxsize, found, *args, **kwargs), found

    def __getattr__(self, name: str) -> Any:
        if name not in _LISTINGS:
            return super().__getattr__(name)
        pin_all(ours(self.data))
        return functools.partial(_listing, getattr(self._plain, name))


class _Simplices(_Built):
    """`jit` guards on which points make up each simplex."""

    _KEPT: ClassVar[tuple[str, ...]] = ("simplices", "neighbors", "ndim", "npoints", "nsimplex")
    points = property(lambda self: self._points)

    def __init__(self, kind: Any, points: Any, /, *args: Any, **kwargs: Any) -> None:
        super().__init__(kind, points, *args, **kwargs)
        simplices = self._plain.simplices
        guard(self._ask(kind.__name__, lambda new: np.bool_(np.array_equal(new.simplices, simplices))))


class Triangulation(_Simplices):
    _KEPT = (*_Simplices._KEPT, "convex_hull", "vertex_neighbor_vertices")

    def find_simplex(self, *args: Any, **kwargs: Any) -> Any:
        return self._ask("find_simplex", self._kind.find_simplex, *args, **kwargs)

    @property
    def transform(self) -> Any:
        """The inverse of the edges from the last corner, and then that corner. It is NaN if they are flat."""
        corners = self.points[self.simplices]
        is_flat = np.isnan(self._plain.transform[:, :1, :1])
        edges = np.where(is_flat, np.eye(self.ndim), corners[:, :-1] - corners[:, -1:])
        return np.where(is_flat, np.nan, np.concatenate([np.linalg.inv(edges.mT), corners[:, -1:]], 1))


class Hull(_Simplices):
    _KEPT = (*_Simplices._KEPT, "vertices")

    @property
    def volume(self) -> Any:
        """Of the cones from a point inside to each facet."""
        centre = np.mean(fixed(self.points)[self.vertices], 0)
        return np.sum(np.abs(np.linalg.det(self.points[self.simplices] - centre))) / math.factorial(self.ndim)

    @property
    def area(self) -> Any:
        corners = self.points[self.simplices]
        edges = corners[:, 1:] - corners[:, :1]
        return np.sum(np.sqrt(np.linalg.det(edges @ edges.mT))) / math.factorial(self.ndim - 1)


def _construct(stand_in: type[_Built], name: str, kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    args = (kwargs.pop(name),) if name in kwargs and not args else args
    if not ours(args[:1]):
        return _listing(kind, *args, **kwargs)
    return call(stand_in, (kind, *args), kwargs)


replacement("scipy.spatial.KDTree", "scipy.spatial.cKDTree")(functools.partial(_construct, Tree, "data"))
replacement("scipy.spatial.Delaunay")(functools.partial(_construct, Triangulation, "points"))
replacement("scipy.spatial.ConvexHull")(functools.partial(_construct, Hull, "points"))
