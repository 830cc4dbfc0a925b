"""Piecewise polynomials. The axes of `c` are the power, from the highest; the piece; and the component."""

import math
from typing import Any

import numpy as np

from duals._adapt.arrays.promotable import call
from duals._adapt.runtime import items
from duals._array.dispatch import on_values
from duals._array.functions.common import picked
from duals._array.handle import as_array
from duals._core.conventions import quiet
from duals._core.wrapper import Function
from duals._scipy.interpolate.basis import crossings, doubles, piece, within
from duals._scipy.parts import fill, fixed
from duals._scipy.rules import formula, replacement

_HOME = "scipy.interpolate._ppoly"


def _located(edges: Any, x: Any, extrapolate: Any) -> tuple[Any, Any]:
    """The piece of each point, and a column that says whether it has a value."""
    if not fixed(edges[-1]) >= fixed(edges[0]):
        edges, x = -edges, -x
    return piece(edges, x), within(edges[0], edges[-1], x, extrapolate)[:, None]


def _horner(c: Any, s: Any, nu: int) -> Any:
    """The `nu`-th derivative, or for −1 the integral from 0."""
    result = np.zeros(c.shape[1:], c.dtype)
    for power in range(len(c) - 1, max(nu, 0) - 1, -1):
        factor = 1 / (power + 1) if nu < 0 else math.perm(power, nu)
        term = c[-1 - power] if factor == 1 else factor * c[-1 - power]
        result = term if power == len(c) - 1 else result * s[:, None] + term
    return result * s[:, None] if nu < 0 else result


@formula(f"{_HOME}.evaluate", agrees="everywhere", writes=5)
def _evaluate(c: Any, edges: Any, x: Any, nu: int, extrapolate: bool, out: Any = None) -> Any:
    at, has_value = _located(edges, x, extrapolate)
    return np.where(has_value, _horner(picked(c, at, 1), x - picked(edges, at), int(nu)), np.nan)


@formula(f"{_HOME}.evaluate_bernstein", agrees="everywhere", writes=5)
def _evaluate_bernstein(c: Any, edges: Any, x: Any, nu: int, extrapolate: bool, out: Any) -> Any:
    """By de Casteljau's steps, of which the last `nu` take differences."""
    at, has_value = _located(edges, x, extrapolate)
    widths = picked(np.diff(edges), at)[:, None]
    c, s = picked(c, at, 1), (x - picked(edges, at))[:, None] / widths
    factor = math.perm(len(c) - 1, nu)
    for degree in range(len(c) - 1, 0, -1):
        c = (c[1:] - c[:-1]) / widths if degree <= nu else (1 - s) * c[:-1] + s * c[1:]
    return np.where(has_value, factor * c[0], np.nan)


def _integral(c: Any, edges: Any, a: Any, b: Any, extrapolate: bool) -> Any:
    ends = np.concatenate([doubles(a), doubles(b)])
    at, has_value = _located(edges, ends, extrapolate)
    pieces = np.arange(len(edges) - 1)[:, None]
    wholes = np.where((pieces < at[0]) != (pieces < at[1]), _horner(c, np.diff(edges), -1), 0)
    parts = np.where(has_value, _horner(picked(c, at, 1), ends - picked(edges, at), -1), np.nan)
    return np.sign(at[1] - at[0]) * np.sum(wholes, 0) + (parts[1] - parts[0])


replacement(f"{_HOME}.integrate")(lambda original, *args, out: fill(original, _integral, *args, out=out))


@replacement(f"{_HOME}.fix_continuity")
def _fix_continuity(original: Function, c: Any, edges: Any, order: int) -> None:
    """From `order` down, each derivative is to start a piece where it ended the one before."""
    for nu in range(order, -1, -1):
        higher = np.concatenate([c[: -1 - nu], np.zeros((nu + 1, *c.shape[1:]))])
        rises = _horner(higher, np.diff(edges), nu)[:-1] / math.factorial(nu)
        items.put(c, (-1 - nu, slice(1, None)), c[-1 - nu, 0] + np.cumsum(rises, 0))


@replacement(f"{_HOME}.real_roots")
def _real_roots(original: Function, c: Any, edges: Any, y: Any, *options: bool) -> Any:
    def real_roots(*args: Any) -> Any:
        return original(*map(np.array, args), *options)[0]

    def roots_of(c: Any, edges: Any, y: Any) -> Any:
        def spline(x: Any, nu: int) -> Any:
            return _evaluate(c, edges, x, nu, True)[:, 0] - (0 if nu else y)

        roots = on_values(real_roots)(c, edges, y)
        return quiet().run(crossings, roots, spline, edges[-1] - edges[0], c, edges, as_array(y))

    return [call(roots_of, (c[..., at : at + 1], edges, y), {}) for at in range(c.shape[2])]
