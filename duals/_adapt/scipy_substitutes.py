"""What stands in for SciPy's Python functions. They are known by name, so SciPy is never imported."""

import functools
import math
import sys
from typing import Any

import numpy as np

from duals._adapt.buffers import Function
from duals._adapt.numpy_calls import call_numpy
from duals._array.handle import as_array, as_value
from duals._array.scipy_special import COMPOSITES
from duals._core.tags import pin
from duals._rules.constant import opaque
from duals.errors import DerivativeLostError

_LOG_ROOT_TAU = math.log(2 * math.pi) / 2


def _normal(name: str, x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    special = sys.modules["scipy.special"]
    x, loc, scale = map(as_array, (x, loc, scale))
    scale = np.where(scale > 0, scale, np.nan)
    if name in ("ppf", "isf"):
        return loc + scale * special.ndtri(x) * (1.0 if name == "ppf" else -1.0)
    z = (x - loc) / scale
    if name == "pdf":
        return np.exp(-z * z / 2 - _LOG_ROOT_TAU) / scale
    if name == "logpdf":
        return -z * z / 2 - _LOG_ROOT_TAU - np.log(scale)
    return (special.log_ndtr if name.startswith("log") else special.ndtr)(-z if name.endswith("sf") else z)


class FrozenNormal:
    """``scipy.stats.norm(loc, scale)``."""

    def __init__(self, loc: Any = 0.0, scale: Any = 1.0) -> None:
        for name in _NORMAL:
            setattr(self, name, functools.partial(_normal, name, loc=loc, scale=scale))
        self.mean = self.median = lambda: loc
        self.std, self.var = lambda: scale, lambda: scale * scale


_NORMAL = ("pdf", "logpdf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf")


def _triangle(a: Any, lower: bool, offset: int = 0) -> Any:
    return np.tril(a, -offset) if lower else np.triu(a, offset)


def _adjoint(a: Any) -> Any:
    return np.conjugate(a.mT) if a.dtype.kind == "c" else a.mT


def _solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Any:
    a = _as_read(as_array(a), assume_a, lower)
    return np.linalg.solve(a.mT if transposed else a, as_array(b))


def _as_read(a: Any, structure: str | None, lower: bool) -> Any:
    """The matrix that LAPACK sees, when told to assume a `structure`."""
    if structure in ("sym", "symmetric"):
        return _triangle(a, lower) + _triangle(a, lower, 1).mT
    if structure in ("pos", "her", "positive definite", "hermitian"):
        return _triangle(a, lower) + _adjoint(_triangle(a, lower, 1))
    if structure in ("lower triangular", "upper triangular"):
        return _triangle(a, structure.startswith("lower"))
    if structure in ("diagonal", "tridiagonal"):
        width = int(structure == "tridiagonal")
        return np.tril(np.triu(a, -width), width)
    return a


def _solve_triangular(
    a: Any,
    b: Any,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    a = _triangle(as_array(a), lower, int(unit_diagonal))
    if unit_diagonal:
        a = a + np.eye(a.shape[-1], dtype=a.dtype)
    return np.linalg.solve(
        a.mT if trans in (1, "T") else _adjoint(a) if trans in (2, "C") else a, as_array(b)
    )


def _cholesky(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    a = as_array(a)
    return np.linalg.cholesky(a) if lower else _adjoint(np.linalg.cholesky(_adjoint(a)))


def _cho_factor(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return _cholesky(a, lower), lower


def _cho_solve(c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True) -> Any:
    factor, lower = c_and_lower
    half = _solve_triangular(factor, b, 0 if lower else 2, lower)
    return _solve_triangular(factor, half, 2 if lower else 0, lower)


def _inv(
    a: Any, overwrite_a: bool = False, check_finite: bool = True, *, assume_a: Any = None, lower: bool = False
) -> Any:
    return np.linalg.inv(_as_read(as_array(a), assume_a, lower))


def _det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return np.linalg.det(as_array(a))


def _halvings(a: Any) -> Any:
    return np.maximum(np.frexp(np.abs(a).sum(-2).max(initial=0) / 2)[1], 0)


def _expm(A: Any) -> Any:
    """Halve until the norm is under 2, take the [13/13] Padé approximant, and square back."""
    a = as_array(A)
    halvings = int(pin(opaque(as_value(a), function=_halvings, name="expm")))
    a = a * 0.5**halvings
    power = even = np.eye(a.shape[-1], dtype=a.dtype)
    odd, term = 0.0, 1.0
    for k in range(1, 14):
        power, term = power @ a, term * (14 - k) / (k * (27 - k))
        odd, even = (odd + term * power, even) if k % 2 else (odd, even + term * power)
    result = np.linalg.solve(even - odd, even + odd)
    for _ in range(halvings):
        result = result @ result
    return result


def _simpson(y: Any, x: Any = None, *, dx: Any = 1.0, axis: int = -1) -> Any:
    """On a fixed grid the rule is linear in `y`, so SciPy's own weights serve."""
    y = np.moveaxis(as_array(y), axis, -1)
    if x is not None and (np.ndim(x) != 1 or type(as_array(x)) is not np.ndarray):
        raise DerivativeLostError("duals.adapt needs a constant 1-D x in simpson. Pass dx, or use trapezoid.")
    size, simpson = y.shape[-1], sys.modules["scipy.integrate"].simpson
    rows = (np.eye(min(64, size - start), size, start) for start in range(0, size, 64))
    return y @ np.concatenate([simpson(units, x=x) for units in rows]) * (dx if x is None else 1.0)


_BY_NAME: dict[str, dict[str, Any]] = {
    "scipy.special": COMPOSITES,
    "scipy.integrate": {"trapezoid": functools.partial(call_numpy, np.trapezoid), "simpson": _simpson},
    "scipy.linalg": {
        function.__name__[1:]: function
        for function in (_solve, _solve_triangular, _cholesky, _cho_factor, _cho_solve, _inv, _det, _expm)
    },
}


def substitute_for(function: Any) -> Function | None:
    name = getattr(function, "__name__", "")
    for module, table in _BY_NAME.items():
        if name in table and getattr(sys.modules.get(module), name, None) is function:
            return table[name]  # type: ignore[no-any-return]
    norm = getattr(sys.modules.get("scipy.stats"), "norm", None)
    owner: Any = getattr(function, "__self__", None)
    if function is norm:
        return FrozenNormal
    if norm is None or name not in _NORMAL:
        return None
    if owner is norm:
        return functools.partial(_normal, name)
    if type(getattr(owner, "dist", None)) is type(norm):
        return lambda x: _normal(name, x, *owner.args, **owner.kwds)
    return None
