"""What stands in for SciPy's Python functions. They are known by name, so SciPy is never imported.

These are formulas for `faithful`: SciPy itself has accepted their arguments, and settles the result's form.
"""

import functools
import inspect
import math
import sys
from typing import Any

import numpy as np

from duals._adapt.arrays.numpy_calls import call_numpy
from duals._adapt.arrays.promotable import Function, call
from duals._adapt.substitutes.faithful import Agreement, faithful, is_traced
from duals._array.functions.common import inexact
from duals._array.handle import as_array, as_value, wrap
from duals._core.tags import pin
from duals._rules.constant import opaque
from duals._rules.linalg import mirrored
from duals._scipy.special.composites import COMPOSITES, behind_wrapper, dispatching
from duals.errors import DerivativeLostError, DualsAttributeError

_LOG_ROOT_TAU = math.log(2 * math.pi) / 2


def _checked(scale: Any) -> Any:
    scale = inexact(scale)
    return np.where(scale > 0, scale, np.nan)


def _density(name: str, x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    scale = _checked(scale)
    z = (inexact(x) - as_array(loc)) / scale
    if name == "pdf":
        return np.exp(-z * z / 2 - _LOG_ROOT_TAU) / scale
    if name == "logpdf":
        return -z * z / 2 - _LOG_ROOT_TAU - np.log(scale)
    return dispatching("log_ndtr" if name.startswith("log") else "ndtr")(-z if name.endswith("sf") else z)


def _quantile(sign: float, q: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return as_array(loc) + _checked(scale) * dispatching("ndtri")(inexact(q)) * sign


def _moment(name: str, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    loc, scale = inexact(loc), inexact(scale)
    moment = scale * scale if name == "var" else scale if name == "std" else loc
    return np.where((scale > 0) & (loc == loc), moment, np.nan)


NORMAL: dict[str, Function] = {
    **{name: functools.partial(_density, name) for name in ("pdf", "logpdf", "cdf", "logcdf", "sf", "logsf")},
    **{name: functools.partial(_moment, name) for name in ("mean", "median", "std", "var")},
    "ppf": functools.partial(_quantile, 1.0),
    "isf": functools.partial(_quantile, -1.0),
}


@functools.cache
def _standard() -> Any:
    return sys.modules["scipy.stats"].norm()


def _frozen(frozen: Any, name: str) -> Function:
    """A method of a frozen normal distribution, ours or SciPy's."""
    general = faithful(getattr(frozen.dist, name), NORMAL[name], "everywhere")
    bound = functools.partial(inspect.signature(getattr(type(_standard()), name)).bind, frozen)
    return lambda *args, **kwargs: general(*bound(*args, **kwargs).args[1:], *frozen.args, **frozen.kwds)


class FrozenNormal:
    """``scipy.stats.norm(loc, scale)``."""

    def __init__(self, *args: Any, **kwds: Any) -> None:
        self.dist, self.args, self.kwds = sys.modules["scipy.stats"].norm, args, kwds
        (lambda loc=0, scale=1: None)(*args, **kwds)  # all that freezing checks, which takes a millisecond

    def __getattr__(self, name: str) -> Any:
        if name in NORMAL:
            return lambda *args, **kwargs: call(_frozen(self, name), args, kwargs, views=False)
        if name.startswith("_") or not hasattr(_standard(), name):
            raise DualsAttributeError(f"A frozen normal distribution has no attribute {name!r}.")
        raise DerivativeLostError(
            f"duals cannot differentiate {name} of scipy.stats.norm. Write it with NumPy, as in "
            f"loc + scale * rng.standard_normal(n), or use one of {', '.join(NORMAL)}."
        )


def _matrix(a: Any) -> Any:
    return np.atleast_2d(inexact(a))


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
    a, b = _matrix(a), np.atleast_1d(inexact(b))
    if a.size == 1:
        return b / a
    a = _as_read(a, assume_a, lower)
    return np.linalg.solve(a.mT if transposed else a, b)


def _as_read(a: Any, structure: str | None, lower: bool) -> Any:
    """The matrix that LAPACK sees, when told to assume a `structure`."""
    structure = (structure or "general").lower()
    if structure in ("sym", "symmetric"):
        return _triangle(a, lower) + _triangle(a, lower, 1).mT
    if structure in ("pos", "her", "positive definite", "hermitian"):
        a = wrap(mirrored(as_value(a if lower else _adjoint(a))))
        if structure.startswith("pos") and is_traced(as_value(a)):
            np.linalg.cholesky(a)  # so that compiled code, too, stops at an indefinite matrix
        return a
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
    a = _triangle(_matrix(a), lower, int(unit_diagonal))
    if unit_diagonal:
        a = a + np.eye(a.shape[-1], dtype=a.dtype)
    return np.linalg.solve(
        a.mT if trans in (1, "T") else _adjoint(a) if trans in (2, "C") else a, as_array(b)
    )


def _cholesky(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    a = _matrix(a)
    return np.linalg.cholesky(a) if lower else _adjoint(np.linalg.cholesky(_adjoint(a)))


@functools.cache
def _keeps_the_rest(name: str, **options: Any) -> bool:
    """Whether this version of SciPy leaves its input in the entries that it does not compute."""
    result = getattr(sys.modules["scipy.linalg"], name)(np.eye(2) + 1, **options)
    return bool((result[0] if type(result) is tuple else result)[1, 0])


def _cho_factor(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    factor, keeps = _cholesky(a, lower), _keeps_the_rest("cho_factor")
    return factor + _triangle(_matrix(a), not lower, 1) if keeps else factor, lower


def _cho_solve(c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True) -> Any:
    c, lower = _matrix(c_and_lower[0]), np.asarray(c_and_lower[1], bool)  # a batch has a flag for each
    if lower.ndim:
        factor = np.where(lower[..., None, None], np.tril(c), np.tril(_adjoint(c)))
    else:
        factor = np.tril(c if lower else _adjoint(c))
    b = inexact(b)
    return np.linalg.solve(_adjoint(factor), np.linalg.solve(factor, b[:, None] if b.ndim == 1 else b))


def _inv(
    a: Any, overwrite_a: bool = False, check_finite: bool = True, *, assume_a: Any = None, lower: bool = False
) -> Any:
    a = _matrix(a)
    inverse = np.linalg.inv(_as_read(a, assume_a, lower))
    if assume_a == "diagonal" and _keeps_the_rest("inv", assume_a=assume_a):
        return np.where(np.eye(a.shape[-1], dtype=bool), inverse, a)
    return inverse


def _det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return np.linalg.det(_matrix(a))


def _halvings(a: Any) -> Any:
    return np.maximum(np.frexp(np.abs(a).sum(-2).max(initial=0) / 2)[1], 0)


def _expm(A: Any) -> Any:
    """Halve until the norm is under 2, take the [13/13] Padé approximant, and square back."""
    a = _matrix(A)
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


def _grid(y: Any, x: Any, axis: int) -> Any:
    """The widths of the intervals, along the last axis."""
    x = inexact(x)
    return np.diff(x if x.ndim == 1 else np.moveaxis(np.broadcast_to(x, y.shape), axis, -1))


def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = inexact(y)
    if x is None:
        return np.trapezoid(y, dx=as_array(dx), axis=axis)
    widths, y = _grid(y, x, axis), np.moveaxis(y, axis, -1)
    return np.sum(widths * (y[..., 1:] + y[..., :-1]), -1) / 2


def _ratio(a: Any, b: Any) -> Any:
    """An interval of no width counts for nothing."""
    return np.where(b == 0, 0.0, a / np.where(b == 0, 1.0, b))


def _simpson(y: Any, x: Any = None, *, dx: Any = 1.0, axis: int = -1) -> Any:
    """A parabola over each pair of intervals. An odd last one takes that of the last three points."""
    y = inexact(y)
    count = y.shape[axis] - 1
    widths, y = np.ones(count) if x is None else _grid(y, x, axis), np.moveaxis(y, axis, -1)
    a, b = widths[..., : count - count % 2 : 2], widths[..., 1::2]
    left, middle, right = (y[..., at : at + 2 * (count // 2) : 2] for at in range(3))
    heights = (2 - _ratio(b, a)) * left + _ratio((a + b) ** 2, a * b) * middle + (2 - _ratio(a, b)) * right
    total = np.sum((a + b) / 6 * heights, -1)
    if count == 1:
        total = widths[..., 0] * (y[..., 0] + y[..., 1]) / 2
    elif count % 2:
        a, b = widths[..., -2], widths[..., -1]
        last = _ratio(2 * b + 3 * a, a + b) * y[..., -1] + _ratio(b + 3 * a, a) * y[..., -2]
        total = total + b / 6 * (last - _ratio(b * b, a * (a + b)) * y[..., -3])
    return total * as_array(dx) if x is None else total


def _named(*formulas: Function) -> dict[str, Function]:
    return {formula.__name__[1:]: formula for formula in formulas}


BY_NAME: dict[str, tuple[dict[str, Any], Agreement]] = {
    "scipy.special": (COMPOSITES, "everywhere"),
    "scipy.integrate": (_named(_trapezoid, _simpson), "everywhere"),
    "scipy.linalg": (
        _named(_solve, _solve_triangular, _cholesky, _cho_factor, _cho_solve, _inv, _det, _expm),
        "where finite",
    ),
}


def substitute_for(function: Any) -> Function | None:
    name = getattr(function, "__name__", "")
    for module, (table, agrees) in BY_NAME.items():
        if name in table and getattr(sys.modules.get(module), name, None) is function:
            return faithful(function, table[name], agrees)
    if (inner := behind_wrapper(function)) is not None:
        return functools.partial(call_numpy, inner)
    norm = getattr(sys.modules.get("scipy.stats"), "norm", None)
    owner: Any = getattr(function, "__self__", None)
    if function is norm or (name == "freeze" and owner is norm):
        return FrozenNormal
    if norm is None or name not in NORMAL:
        return None
    if type(owner) is type(norm):
        return faithful(function, NORMAL[name], "everywhere")
    return _frozen(owner, name) if type(getattr(owner, "dist", None)) is type(norm) else None
