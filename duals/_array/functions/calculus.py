"""Differences, integrals, interpolation and phases of sampled data."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from duals._array.dispatch import implements, on_values
from duals._array.functions.common import as_dtype, inexact, named_axes, picked, reduced_axes, sliced
from duals._array.handle import as_array, unwrap
from duals._core.conventions import policy, refusal
from duals._core.tags import is_active
from duals._core.wrapper import Function
from duals._rules.structure import kept_shape
from duals.errors import DualsTypeError, DualsValueError


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n < 0:
        raise DualsValueError(f"The order of a difference cannot be negative, as {n} is.")
    a = as_array(a)
    if n and (prepend is not None or append is not None):
        edge = kept_shape(a.shape, reduced_axes(axis, a.ndim))
        parts = [as_array(part) for part in (prepend, a, append) if part is not None]
        a = np.concatenate([part if part.ndim else np.broadcast_to(part, edge) for part in parts], axis)
    for _ in range(n):
        later, earlier = sliced(a, axis, 1, None), sliced(a, axis, None, -1)
        a = later != earlier if a.dtype == bool else later - earlier
    return a


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    steps = diff(np.ravel(as_array(ary)))
    parts = [as_dtype(part, steps.dtype) for part in (to_begin, steps, to_end) if part is not None]
    return np.concatenate(parts, axis=None)


def _slopes(f: Any, spacing: Any, edge_order: int) -> Any:
    """Along the first axis, from the parabola through each point and its neighbours."""
    if len(f) <= edge_order:
        raise DualsValueError(f"gradient needs at least {edge_order + 1} points along each axis.")
    if not np.ndim(spacing):
        inside = (f[2:] - f[:-2]) / (2.0 * spacing)
        first, last = (f[1:2] - f[:1]) / spacing, (f[-1:] - f[-2:-1]) / spacing
    else:
        if np.shape(spacing) != f.shape[:1]:
            raise DualsValueError(f"gradient needs {len(f)} coordinates, not shape {np.shape(spacing)}.")
        steps = diff(inexact(spacing)).reshape(-1, *(1,) * (f.ndim - 1))
        chords = diff(f, axis=0) / steps
        inside = (chords[:-1] * steps[1:] + chords[1:] * steps[:-1]) / (steps[1:] + steps[:-1])
        first, last = chords[:1], chords[-1:]
    if edge_order == 2:  # a chord's slope is the mean of a parabola's slopes at its ends
        first, last = 2 * first - inside[:1], 2 * last - inside[-1:]
    return as_dtype(np.concatenate([first, inside, last]), f.dtype)


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = inexact(f)
    axes = named_axes(axis, f.ndim)
    spacings = [given if type(given) in (int, float) else as_array(given) for given in varargs or (1.0,)]
    if len(spacings) == 1 and not np.ndim(spacings[0]):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise DualsTypeError(f"gradient needs one spacing, or one for each of {len(axes)} axes.")
    if edge_order > 2:
        raise DualsValueError("edge_order is 1 or 2.")
    results = tuple(
        np.swapaxes(_slopes(np.swapaxes(f, 0, at), spacing, edge_order), 0, at)
        for at, spacing in zip(axes, spacings, strict=True)
    )
    return results[0] if len(results) == 1 else results


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = as_array(y)
    if x is not None and (x := as_array(x)).ndim == 1:
        dx = diff(x).reshape(-1, *(1,) * (y.ndim - 1 - normalize_axis_index(axis, y.ndim)))
    elif x is not None:
        dx = diff(x, axis=axis)
    return np.sum((sliced(y, axis, 1, None) + sliced(y, axis, None, -1)) * dx / 2.0, axis)


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    """On a knot the slope is that of the piece to the right, and on the last knot that of the last piece."""
    x, xp, fp = as_dtype(x, float), as_dtype(xp, float), as_array(fp)
    fp = as_dtype(fp, complex if fp.dtype.kind == "c" else float)
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise DualsValueError(f"interp needs xp and fp of one length, not shapes {xp.shape} and {fp.shape}.")
    if period is not None:
        if period == 0:
            raise DualsValueError("The period of interp cannot be zero.")
        period, left, right = abs(period), None, None
        x, order = x % period, np.argsort(xp % period)
        xp, fp = picked(xp % period, order), picked(fp, order)
        xp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = np.concatenate([fp[-1:], fp, fp[:1]])
    if policy.strict and any(is_active(unwrap(z)) for z in (x, xp)) and np.any(np.isin(x, xp)):
        raise refusal("interp is exactly on a knot")
    result = fp[0]
    if len(xp) > 1:
        piece = np.searchsorted(xp[1:-1], x, "right")
        with np.errstate(all="ignore"):
            slopes, start, low = diff(fp) / diff(xp), picked(xp, piece), picked(fp, piece)
            result = picked(slopes, piece) * (x - start) + low
            if not np.all(np.isfinite(slopes)):
                # A knot keeps its own value beside a NaN, an infinity or a piece of no width.
                high = picked(fp, piece + 1)
                beside = np.where(np.isinf(low + high), low + high, result)
                beside = np.where(x == xp[-1], high, np.where(x == start, low, beside))
                result = np.where(np.isfinite(picked(slopes, piece)), result, beside)
    result = np.where(x < xp[0], fp[0] if left is None else left, result)
    return np.where(x > xp[-1], fp[-1] if right is None else right, result)[()]


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Any:
    if z.dtype.kind != "c":
        return on_values(np.angle)(z, deg)
    radians = np.arctan2(z.imag, z.real)
    return radians * (180 / math.pi) if deg else radians


@implements(np.unwrap)
def unwrap_phase(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Any:
    def turns(p: Any, discont: Any, period: Any) -> Any:
        return np.rint((np.unwrap(p, discont, axis, period=period) - p) / period)

    result = p + on_values(turns)(p, discont, period) * period
    return as_dtype(result, np.result_type(p.dtype, period))


@implements(np.real_if_close)
def real_if_close(a: Any, tol: float = 100) -> Any:
    if a.dtype.kind != "c":
        return a
    limit = tol * np.finfo(a.dtype).eps if tol > 1 else tol
    return a.real if np.all(abs(a.imag) < limit) else a


def _widened(x: Any, outside: Function) -> Any:
    """`x`, made complex if any entry is `outside` the real domain, as np.emath does."""
    x = as_array(x)
    return as_dtype(x, np.result_type(x.dtype, 1j)) if x.dtype.kind != "c" and np.any(outside(x)) else x


def _negative(x: Any) -> Any:
    return x < 0


def _continued(ufunc: Any, outside: Function) -> Function:
    return lambda x: ufunc(_widened(x, outside))


for _name in ("sqrt", "log", "log2", "log10"):
    implements(getattr(np.emath, _name))(_continued(getattr(np, _name), _negative))
for _name in ("arcsin", "arccos", "arctanh"):
    implements(getattr(np.emath, _name))(_continued(getattr(np, _name), lambda x: abs(x) > 1))
implements(np.emath.logn)(lambda n, x: np.log(_widened(x, _negative)) / np.log(_widened(n, _negative)))
implements(np.emath.power)(lambda x, p: _widened(x, _negative) ** as_array(p))
