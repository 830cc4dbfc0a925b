"""Splines that go through data, or fit them by least squares on given knots. Each is one banded solve.

A smoothing fit searches for its knots and its weight, and stops at a tolerance. It is refused.
"""

import functools
from typing import Any

import numpy as np

from duals._adapt.arrays.promotable import call
from duals._adapt.substitutes.faithful import outcome
from duals._array.dispatch import on_values
from duals._array.functions.common import picked
from duals._core.wrapper import Function
from duals._scipy.interpolate.basis import design, doubles, summed
from duals._scipy.interpolate.fitpack import names
from duals._scipy.linalg.banded import solved
from duals._scipy.parts import attached, decline, moves, ours, recheck, valued, withheld
from duals._scipy.rules import replacement

_SMOOTHS = "which with s > 0 chooses its knots by a search (s=0, given knots and make_smoothing_spline work)"
_FAILED = "which has found no spline for these data"


def _coefficients(t: Any, k: int, x: Any, y: Any, w: Any = None, periodic: bool = False) -> Any:
    """For each column of `y`. With no weights `w`, there is one coefficient for each point."""
    count = len(t) - k - 1
    size, places, reach = count, np.arange(count), k
    if periodic:  # which is banded too, if the unknowns are taken from both ends in turn
        size, x, y = count - k, x[:-1], y[:-1]
        places, reach = np.minimum(2 * (places % size), 2 * (size - places % size) - 1), 2 * k
    columns, entries = design(t, k, x)
    columns = picked(places, columns)
    if w is None:
        rows, terms, right = places[:size, None], entries, y[np.argsort(places[:size])]
    else:
        weighted = (entries * w[: len(x), None] ** 2)[:, :, None]
        right = summed((size, y.shape[1]), weighted * y[:, None], columns)
        rows, columns, terms = columns[:, :, None], columns[:, None], weighted * entries[:, None]
    bands = summed((2 * reach + 1, size), terms, reach + rows - columns, columns + 0 * rows)
    return solved(bands, reach, right)[places]


def _knots(x: Any, k: int, low: Any, high: Any, inner: Any = None, periodic: bool = False) -> Any:
    """To interpolate, FITPACK has them on the points for an odd degree, and else halfway between."""
    if inner is None:
        inner = x[1:-1] if k % 2 else (x[1:] + x[:-1]) / 2
        inner = inner[: len(x) - 2] if periodic else inner[k // 2 : len(inner) - k // 2]
    low = x[:1] if low is None or periodic else doubles(low)
    high = x[-1:] if high is None or periodic else doubles(high)
    if not periodic:
        return np.concatenate([*[low] * (k + 1), doubles(inner), *[high] * (k + 1)])
    turns, at = np.divmod(np.arange(-k, len(inner) + k + 2), len(inner) + 1)
    return np.concatenate([low, doubles(inner)])[at] + turns * (high - low)


def _curve(k: int, periodic: bool, x: Any, y: Any, w: Any, low: Any, high: Any, inner: Any) -> Any:
    """The knots, the coefficients for one component after another, and the sum of squared residuals."""
    x, y = doubles(x), doubles(y).reshape(len(x), -1)
    t = _knots(x, k, low, high, inner, periodic)
    if inner is None:
        return t, np.ravel(_coefficients(t, k, x, y, None, periodic).T), 0.0
    w = np.ones(len(x)) if w is None else doubles(w)
    c = _coefficients(t, k, x, y, w, periodic)
    residuals = w[:, None] * (design(t, k, x).times(c) - y)
    return t, np.ravel(c.T), np.sum(np.square(residuals[:-1] if periodic else residuals))


def _fitted(expected: tuple[Any, ...], k: int, periodic: bool, *data: Any) -> Any:
    def fit(*data: Any) -> Any:
        return tuple(map(_padded, _curve(k, periodic, *data), expected))

    return attached(expected, fit, *data)


def _padded(part: Any, expected: Any) -> Any:
    return np.concatenate([part, expected[len(part) :]]) if np.ndim(part) else part


def _declines(original: Function, status: int, s: Any, is_free: bool, *given: Any) -> bool:
    """Whether the result is to have no derivative. If it `is_free` to choose knots, `s` must be zero."""
    smooths = is_free and (s is None or moves(s) or s != 0)
    if smooths or status > 0:
        decline(original, _SMOOTHS if smooths else _FAILED, s, *given)
    return bool(smooths or status > 0)


@replacement("scipy.interpolate.splrep")
def _splrep(original: Function, *args: Any, **kwargs: Any) -> Any:
    expected = outcome(original, args, kwargs)
    return _splrep_by_name(original, expected, *args, **kwargs)


def _splrep_by_name(
    original: Function,
    expected: Any,
    /,
    x: Any,
    y: Any,
    w: Any = None,
    xb: Any = None,
    xe: Any = None,
    k: int = 3,
    task: int = 0,
    s: Any = None,
    t: Any = None,
    full_output: int = 0,
    per: int = 0,
    quiet: int = 1,
) -> Any:
    tck, squares, status = expected[:3] if full_output else (expected, 0.0, 0)
    s, data = 0 if s is None and w is None else s, (x, y, w, xb, xe, t)
    if _declines(original, status, s, t is None, *data):
        return expected
    recheck(original, lambda result: result[2], x, np.zeros(len(y)), w, xb, xe, k, task, s, t, 1, per)
    t, c, squares = _fitted((*tck[:2], squares), k, bool(per), *data)
    return ((t, c, k), squares, *expected[2:]) if full_output else (t, c, k)


@replacement(*names("fpcurf0", "fpcurfm1"), "scipy.interpolate._fitpack2._curfit")
def _curfit(original: Function, x: Any, y: Any, k: int, *knots: Any, **options: Any) -> Any:
    """It returns all that it was given as well, from which `set_smoothing_factor` goes on."""
    expected = outcome(original, (x, y, k, *knots), options)
    t = knots[0] if knots else options.get("t") if options.get("iopt") == -1 else None
    s = None if options.get("iopt") == 1 else options.get("s")
    if _declines(original, expected[-1], s, t is None, x, y, knots, options):
        return expected
    recheck(original, lambda result: result[-1], x, np.zeros(np.shape(y)), k, *knots, **options)
    data = x, y, *map(options.get, ("w", "xb", "xe"))
    fit = _fitted(expected[8:11], k, False, *data, None if t is None else t[k + 1 : -k - 1])
    given = (new if ours(new) else old for new, old in zip(data, expected, strict=False))
    return *given, *expected[5:8], *fit, *expected[11:]


@replacement("scipy.interpolate._fitpack._parcur", "scipy.interpolate._fitpack.parcur")
def _parcur(original: Function, *args: Any) -> Any:
    y, w, u, low, high, k, task, has_u, s, t, *_, periodic = args
    knots, c, details = expected = outcome(original, args, {})
    if _declines(original, details["ier"], None if task == 1 else s, task != -1, args):
        return expected
    recheck(original, lambda result: result[2]["ier"], *args)
    if not has_u:
        u, low, high = attached(details["u"], _chord_lengths, y.reshape(len(w), -1)), 0.0, 1.0
    data = u, y, w, low, high, t[k + 1 : -k - 1] if task == -1 else None
    knots, c, squares = _fitted((knots, c, details["fp"]), k, bool(periodic), *data)
    return knots, c, details | {"u": doubles(u), "fp": squares}


def _chord_lengths(points: Any) -> Any:
    lengths = np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))
    return np.concatenate([[0.0], lengths / lengths[-1]])


@replacement(*names("regrid_smth"), "scipy.interpolate._fitpack2._regrid_smth")
def _regrid(original: Function, x: Any, y: Any, z: Any, *args: Any) -> Any:
    def surface(x: Any, y: Any, z: Any, xb: Any, xe: Any, yb: Any, ye: Any) -> Any:
        x, y = doubles(x), doubles(y)
        tx, ty = _knots(x, kx, xb, xe), _knots(y, ky, yb, ye)
        c = _coefficients(ty, ky, y, _coefficients(tx, kx, x, doubles(z).reshape(len(x), -1)).T).T
        return tuple(map(_padded, (tx, ty, np.ravel(c)), parts))

    nx, tx, ny, ty, c, squares, status = expected = outcome(original, (x, y, z, *args), {})
    parts, (kx, ky, s) = (tx, ty, c), args[4:7]
    if _declines(original, status, s, True, x, y, z, args):
        return expected
    recheck(original, lambda result: result[-1], x, y, np.zeros(len(z)), *args)
    tx, ty, c = attached(parts, surface, x, y, z, *args[:4])
    return nx, tx, ny, ty, c, squares, status


@replacement("scipy.interpolate._bsplines._lsq_solve_qr")
def _lsq_solve_qr(original: Function, x: Any, y: Any, t: Any, k: int, w: Any, periodic: bool = False) -> Any:
    """Its third result has the coefficients. Only smoothing uses the others."""
    run = functools.wraps(original)(lambda *args: outcome(original, args + (True,) * periodic, {}))
    results = on_values(run)(x, y, t, k, w)
    c = valued(call(_coefficients, (t, k, x, y, w, periodic), {}), results[2])
    return tuple(c if at == 2 else withheld(original, part, x, y, t, w) for at, part in enumerate(results))
