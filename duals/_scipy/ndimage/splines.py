"""Formulas for scipy.ndimage's B-splines: their coefficients, and their values between the pixels."""

import functools
import math
from typing import Any

import numpy as np
import scipy.ndimage

from duals._adapt.runtime.libraries import refusal
from duals._array.dispatch import on_values
from duals._array.functions.common import as_dtype, picked
from duals._array.handle import as_value, wrap
from duals._core.forms import hollow
from duals._core.operations import Linear
from duals._core.types import Shape, Value
from duals._rules.structure import Shapes
from duals._scipy.ndimage.outputs import fills
from duals._scipy.ndimage.windows import extended, folded
from duals._scipy.rules import loaded

_MODES = ("nearest", "wrap", "reflect", "mirror", "constant", "grid-wrap", "grid-constant")  # by number
# How the coefficients go on beyond their ends, in the words of `np.pad`. The other modes have "reflect".
_BEYOND = {"nearest": "edge", "reflect": "symmetric", "grid-wrap": "wrap", "grid-constant": "edge"}
_SHORT = 48  # on a longer axis, SciPy's filter solves its equations to within rounding


def _prefilter(x: Value, *, order: int, axis: int, mode: str) -> Value:
    return scipy.ndimage.spline_filter1d(x, order, axis, mode=mode)


def _prefilter_back(cotangent: Value, shapes: Shapes, *, order: int, axis: int, mode: str) -> list[Value]:
    """Its matrix is symmetric, once the rows of entries that lie on a mirror are halved."""
    weights = np.ones((cotangent.shape[axis],) + (1,) * (-1 - axis))
    weights[[0, -1]] = 1 if mode in ("nearest", "reflect", "grid-wrap") else 0.5
    return [prefilter(cotangent / weights, order=order, axis=axis, mode=mode) * weights]


prefilter: Linear = Linear(
    _prefilter, _prefilter_back, coupling="axis", form=lambda x, **_: hollow(x.shape, x.dtype)
)


@fills(3, "spline_filter1d")
def _coefficients(x: Any, order: int, axis: int, out: Any, mode: int) -> Any:
    x = as_dtype(x, float)
    if x.shape[axis] > _SHORT:
        return wrap(prefilter(as_value(x), order=order, axis=axis - x.ndim, mode=_MODES[mode]))
    matrix = _prefilter(np.eye(x.shape[axis]), order=order, axis=-1, mode=_MODES[mode])
    return np.moveaxis(np.moveaxis(x, axis, -1) @ matrix, -1, axis)


@functools.cache
def _pieces(order: int) -> Any:
    """By Cox and de Boor, the B-splines that meet on [0, 1]: a column for each, from the highest power."""
    pieces = np.ones((1, 1))
    for degree in range(1, order + 1):
        place, wider = np.arange(degree + 1), np.pad(pieces, 1)
        before, own = wider[:, :-1], wider[:, 1:]
        pieces = ((before - own)[1:] + ((degree - place) * before + (place + 1) * own)[:-1]) / degree
    return pieces


def _taps(at: Any, size: int, order: int, mode: str) -> tuple[Any, Any]:
    """Along a new first axis, the places and weights of the coefficients that count `at` a coordinate."""
    if mode == "wrap" and size > 1:  # the two ends are one point
        turns = np.where(at < 0, np.ceil(at / (size - 1)) - 1, np.floor(at / (size - 1)))
        at = np.where((at < 0) | (at > size - 1), at - (size - 1) * turns, at)
    middle = at if order % 2 else at + 0.5
    cell = np.floor(middle)
    if order == 1:  # the last pixel has the slope from within
        cell = np.where(at == size - 1, cell - 1, cell)
    column = (-1, *(1,) * at.ndim)
    weights, *lower = (row.reshape(column) for row in _pieces(order))
    for row in lower:
        weights = weights * (middle - cell) + row
    places = np.where(np.isfinite(cell), cell, 0) + (np.arange(order + 1) - order // 2).reshape(column)
    if mode == "grid-constant":
        places, size = places + 1, size + 2
    return folded(places, size, _BEYOND.get(mode, "reflect")).astype(np.intp), weights


def _framed(x: Any, mode: str, cval: Any) -> Any:
    """In the mode "grid-constant", `cval` is the coefficient beyond each end."""
    x = as_dtype(x, float)
    for axis in range(x.ndim if mode == "grid-constant" else 0):
        x = extended(x, axis, 1, 1, "constant", cval)
    return x


def _cut_off(y: Any, at: Any, size: int, mode: str, cval: Any) -> Any:
    return np.where((at < 0) | (at > size - 1), cval, y) if mode == "constant" else y


def _sources(name: str, shape: Shape, out: Shape, code: int, where: Any, rest: Any) -> Any:
    """The flat place of the pixel that the routine `name` takes at order 0, or -1 for `cval`.

    Rounding decides between two pixels, or on an edge. So SciPy is asked, by an image of those places.
    """

    def nearest_pixels(*where: Any) -> Any:
        places, found = np.arange(math.prod(shape)).reshape(shape), np.zeros(out, np.intp)
        loaded(f"scipy.ndimage._nd_image.{name}")(places, *where, found, 0, code, -1, *rest)
        return found

    return on_values(nearest_pixels)(*where)


def _copied(x: Any, sources: Any, cval: Any) -> Any:
    return np.where(sources < 0, cval, picked(np.ravel(as_dtype(x, float)), sources))


@fills(3, "zoom_shift")
def _zoom_shift(
    x: Any, zoom: Any, shift: Any, out: Any, order: int, code: int, cval: Any, margin: int, by_edges: bool
) -> Any:
    if not order:
        return _copied(
            x, _sources("zoom_shift", x.shape, out.shape, code, (zoom, shift), (0, by_edges)), cval
        )
    shape, x = x.shape, _framed(x, mode := _MODES[code], cval)
    for axis, size in enumerate(shape):
        at = np.arange(float(out.shape[axis])) + (0 if shift is None else shift[axis])
        if zoom is not None:
            at = (at + 0.5) * zoom[axis] - 0.5 if by_edges else at * zoom[axis]
        at = at + margin
        places, weights = _taps(at, size, order, mode)
        after = (..., *(None,) * (x.ndim - 1 - axis))
        x = _cut_off(np.sum(picked(x, places, axis) * weights[after], axis), at[after], size, mode, cval)
    return x


@fills(5, "geometric_transform")
def _geometric_transform(
    x: Any,
    mapping: Any,
    coordinates: Any,
    matrix: Any,
    offset: Any,
    out: Any,
    order: int,
    code: int,
    cval: Any,
    margin: int,
    *_: Any,
) -> Any:
    if mapping is not None:
        raise refusal(loaded("scipy.ndimage._nd_image.geometric_transform"), "which calls your mapping")
    shape, where = x.shape, (None, coordinates, matrix, offset)
    sources = functools.partial(
        _sources, "geometric_transform", shape, out.shape, code, where, (0, None, None)
    )
    if not order:
        return _copied(x, sources(), cval)
    x = _framed(x, mode := _MODES[code], cval)
    if coordinates is None:
        grid = np.indices(out.shape, float, sparse=True)
        coordinates = [
            sum(map(np.multiply, grid, row), start) for row, start in zip(matrix, offset, strict=True)
        ]
    points = [as_dtype(at, float) + margin for at in coordinates]
    taps = [_taps(at, size, order, mode) for at, size in zip(points, shape, strict=True)]
    flat: Any = 0
    for axis, (places, _weights) in enumerate(taps):
        flat = flat * x.shape[axis] + places[(slice(None), *(None,) * (x.ndim - 1 - axis))]
    y = picked(np.ravel(x), flat)
    for _places, weights in reversed(taps):
        y = np.sum(y * weights, -1 - out.ndim)
    if mode == "constant" and type(matrix) is type(offset) is np.ndarray:  # a fixed map may land on an edge
        return np.where(sources() < 0, cval, y)
    for at, size in zip(points, shape, strict=True):
        y = _cut_off(y, at, size, mode, cval)
    return y
