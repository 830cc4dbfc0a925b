"""The compiled steps of `RegularGridInterpolator`. Its splines are those of `NdBSpline`."""

from typing import Any

import numpy as np

from duals._adapt.runtime import items
from duals._array.functions.common import as_dtype, picked
from duals._array.handle import as_array
from duals._core.wrapper import Function
from duals._scipy.interpolate.basis import Design, piece, product
from duals._scipy.parts import fixed
from duals._scipy.rules import formula, replacement

_HOME = "scipy.interpolate._rgi_cython"


@formula("scipy.interpolate._interpnd._ndim_coords_from_arrays", agrees="everywhere")
def coordinates(points: Any, ndim: int | None = None) -> Any:
    """Along the last axis. A tuple has an array for each."""
    if isinstance(points, tuple) and len(points) == 1:
        points = points[0]
    if isinstance(points, tuple):
        return np.stack(np.broadcast_arrays(*(as_dtype(x, float) for x in points)), -1)
    points = as_array(points)
    return points.reshape(-1, ndim or 1) if points.ndim == 1 else points


@formula(f"{_HOME}.find_indices", agrees="everywhere")
def _find_indices(grid: Any, xi: Any) -> Any:
    """An axis with one point has the cell −1."""
    cells, shares = [], []
    for edges, x in zip(grid, xi, strict=True):
        at = piece(edges, x)
        cells.append(at - (len(edges) == 1))
        if len(edges) == 1:
            shares.append(np.where(np.isnan(fixed(x)), np.nan, 0.0))
        else:
            shares.append((x - picked(edges, at)) / picked(np.diff(edges), at))
    return np.stack(cells), np.stack(shares)


@replacement(f"{_HOME}.evaluate_linear_2d")
def _bilinear(original: Function, values: Any, cells: Any, shares: Any, grid: Any, out: Any) -> Any:
    factors = [
        Design(np.stack([at, at + 1], -1) % size, np.stack([1 - share, share], -1))
        for at, share, size in zip(cells, shares, values.shape, strict=True)
    ]
    items.put(out, ..., product(factors, (values.shape[1], 1)).times(np.ravel(values)))
    return out
