"""Interpolation of scattered data: by radial functions, on a triangulation, or by the nearest point."""

import inspect
import math
from typing import Any

import numpy as np
from scipy import interpolate, spatial, special

from duals._adapt.arrays.promotable import call
from duals._adapt.substitutes.faithful import outcome
from duals._array.dispatch import on_values
from duals._array.functions.common import as_dtype, picked
from duals._core.wrapper import Function
from duals._scipy.interpolate.grids import coordinates
from duals._scipy.parts import decline, fixed, ours
from duals._scipy.rules import formula, replacement
from duals._scipy.spatial.shapes import Triangulation
from duals.errors import DualsValueError

_BASE = "scipy.interpolate._interpnd.NDInterpolatorBase"
_TOLERANCE = 100 * float(np.finfo(float).eps)  # Qhull's, for a point on the border of a simplex

# Of the squared distance, in which they are as smooth at zero as they can be.
_KERNELS: dict[str, Function] = {
    "thin_plate_spline": lambda s: -special.entr(s) / 2,
    "cubic": lambda s: s**1.5,
    "quintic": lambda s: -(s**2.5),
    "multiquadric": lambda s: -np.sqrt(s + 1),
    "inverse_multiquadric": lambda s: 1 / np.sqrt(s + 1),
    "inverse_quadratic": lambda s: 1 / (s + 1),
    "gaussian": lambda s: np.exp(-s),
}


def _radial(kernel: str, steps: Any) -> Any:
    if kernel == "linear":
        return -np.linalg.norm(steps, axis=-1)
    return _KERNELS[kernel](np.sum(np.square(steps), -1))


def _monomials(x: Any, powers: Any) -> Any:
    ones = np.ones((len(x), 1))
    columns = [
        math.prod((x[:, at, None] for at in np.repeat(range(len(row)), row)), start=ones) for row in powers
    ]
    return np.concatenate([x[:, :0], *columns], 1)


@formula("scipy.interpolate._rbfinterp_pythran._build_evaluation_coefficients")
def _radial_rows(x: Any, y: Any, kernel: str, epsilon: Any, powers: Any, shift: Any, scale: Any) -> Any:
    radial = _radial(kernel, epsilon * (x[:, None] - y))
    return np.concatenate([radial, _monomials((x - shift) / scale, powers)], 1)


@formula(*(f"scipy.interpolate.{home}._build_and_solve_system" for home in ("_rbfinterp", "_rbfinterp_np")))
def _radial_fit(
    y: Any, d: Any, smoothing: Any, kernel: str, epsilon: Any, powers: Any, xp: Any = None
) -> Any:
    """No shift or scale changes what the monomials span, so those count as constants."""
    low, high = np.min(fixed(y), 0), np.max(fixed(y), 0)
    shift, scale = (high + low) / 2, np.where(high == low, 1, (high - low) / 2)
    is_own = np.eye(len(y), dtype=bool)  # those distances stay zero, and so are on no kink
    radial = _radial(kernel, np.where(is_own[..., None], 1, epsilon * (y[:, None] - y)))
    radial = np.where(is_own, _radial(kernel, np.zeros(1)) + smoothing, radial)
    monomials, count = _monomials((y - shift) / scale, powers), len(powers)
    system = np.block([[radial, monomials], [monomials.T, np.zeros((count, count))]])
    return shift, scale, np.linalg.solve(system, np.concatenate([d, np.zeros((count, d.shape[1]))]))


def _hold(
    self: Any, points: Any, values: Any, fill_value: Any = np.nan, rescale: bool = False, **_: Any
) -> None:
    """Puts our numbers in the attributes that SciPy has made of their values."""
    if ours(points):
        self.points = as_dtype(coordinates(points), float)
        if rescale:
            self.offset, spans = np.mean(self.points, 0), np.ptp(self.points, 0)
            self.scale = np.where(fixed(spans) > 0, spans, 1)
            self.points = _scaled(self, self.points)
    if ours(values, fill_value) and getattr(self, "values", None) is not None:
        self.values = as_dtype(values, self.values.dtype).reshape(self.values.shape)
        self.fill_value = fill_value


def _scaled(self: Any, xi: Any) -> Any:
    return xi if self.scale is None else (xi - self.offset) / self.scale


@replacement(f"{_BASE}.__init__", "scipy.interpolate.LinearNDInterpolator.__init__")
def _initialise(original: Function, /, *args: Any, **kwargs: Any) -> None:
    given = inspect.signature(original).bind(*args, **kwargs).arguments
    self, triangulation = given["self"], given["points"]
    if isinstance(triangulation, Triangulation):
        given["points"] = triangulation.points
    outcome(original, (), given)
    call(_hold, (), given)
    if isinstance(triangulation, Triangulation):
        self.tri = triangulation
    elif ours(given["points"]) and self.tri is not None:
        self.tri = Triangulation(spatial.Delaunay, self.points)


@replacement(f"{_BASE}._check_call_shape")
def _checked(original: Function, self: Any, xi: Any) -> Any:
    outcome(original, (self, xi), {})
    return xi


replacement(f"{_BASE}._scale_x")(lambda original, self, xi: _scaled(self, xi))


@replacement(f"{_BASE}.__call__")
def _interpolate(original: Function, self: Any, *args: Any, **options: Any) -> Any:
    if not isinstance(self, interpolate.LinearNDInterpolator):
        decline(original, "which has a rule only for linear interpolation", args, vars(self))
        return outcome(original, (self, *args), options)
    xi = call(coordinates, (args, self.points.shape[1]), {})
    outcome(self._check_call_shape, (xi,), {})
    rows = call(_barycentric, (self, _scaled(self, xi.reshape(-1, xi.shape[-1]))), options)
    return rows.reshape(xi.shape[:-1] + self.values_shape)


def _barycentric(self: Any, x: Any, simplex_tolerance: float = 1.0) -> Any:
    if simplex_tolerance <= 0:
        raise DualsValueError("simplex_tolerance must be positive.")
    find = self.tri.find_simplex if isinstance(self.tri, Triangulation) else on_values(self.tri.find_simplex)
    at = as_dtype(find(x, tol=simplex_tolerance * _TOLERANCE), np.intp)
    transform = np.nan_to_num(picked(self.tri.transform, at, 0))
    shares = np.sum(transform[:, :-1] * (x - transform[:, -1])[:, None], -1)
    shares = np.concatenate([shares, 1 - np.sum(shares, 1, keepdims=True)], 1)
    corners = picked(self.values, picked(self.tri.simplices, at, 0), 0)
    return np.where(at[:, None] < 0, self.fill_value, np.sum(shares[..., None] * corners, 1))
