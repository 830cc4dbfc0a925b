"""FITPACK's splines in one and two variables: values, derivatives, integrals and roots."""

from typing import Any

import numpy as np

from duals._adapt.arrays.promotable import call
from duals._adapt.runtime import calls
from duals._adapt.substitutes.faithful import outcome
from duals._array.dispatch import on_values
from duals._core.conventions import quiet
from duals._core.wrapper import Function
from duals._scipy.interpolate.basis import Design, areas, clamped, crossings, design, doubles, product, within
from duals._scipy.parts import attached, fixed, guard
from duals._scipy.rules import formula, loaded, piecewise_constant, replacement

_FORTRAN, _C = "scipy.interpolate._dfitpack", "scipy.interpolate._fitpack"
_ZEROS, _RAISE, _CONSTANT = 1, 2, 3  # what `ext` asks for beyond the ends


def names(*lasts: str) -> list[str]:
    return [f"{home}.{last}" for home in (_FORTRAN, _C) for last in lasts]


piecewise_constant(*names("fpchec"))


@formula(f"{_FORTRAN}.splder")
def _splder(t: Any, c: Any, k: int, x: Any, nu: int, ext: int) -> Any:
    t, x = doubles(t), doubles(x)
    is_inside = within(t[k], t[-k - 1], x)
    if ext == _RAISE:
        guard(is_inside)
    y = design(t, k, clamped(t, k, x) if ext == _CONSTANT and not nu else x, nu).times(doubles(c))
    return np.where(is_inside, y, 0) if ext == _ZEROS else y, 0


formula(f"{_C}.splder")(lambda t, c, k, nu, x, ext: _splder(t, c, k, x, nu, ext))
formula(*names("splev"))(lambda t, c, k, x, ext: _splder(t, c, k, x, 0, ext))


@formula("scipy.interpolate._fitpack_impl.splder")
def _derivative(tck: Any, n: int = 1, **options: Any) -> Any:
    """SciPy's Python finds repeated knots by `np.errstate`, which `jit` cannot follow."""
    if n < 0:
        return calls.entered(loaded("scipy.interpolate._fitpack_impl.splantider"))(tck, -n)
    t, c, k = tck
    for degree in range(k, k - n, -1):
        slopes = degree * np.diff(c[: -1 - degree], axis=0).T / (t[degree + 1 : -1] - t[1 : -1 - degree])
        t, c = t[1:-1], np.concatenate([slopes.T, np.zeros((degree, *c.shape[1:]))])
    return t, c, k - n


@formula(*names("spalde"))
def _spalde(t: Any, c: Any, count: int, x: Any) -> Any:
    return np.concatenate([_splder(t, c, count - 1, x, nu, _RAISE)[0] for nu in range(count)]), 0


@replacement(*names("splint"))
def _splint(original: Function, *args: Any) -> Any:
    def splint(t: Any, c: Any, k: int, a: Any, b: Any) -> Any:
        each = areas(doubles(t), k, a, b)
        total = np.sum(each * doubles(c)[: len(each)])
        return (total, np.concatenate([each, expected[1][len(each) :]])) if type(expected) is tuple else total

    expected = outcome(original, args, {})
    return attached(expected, splint, *args)


@replacement(*names("sproot"))
def _sproot(original: Function, t: Any, c: Any, most: int) -> Any:
    def sproot(t: Any, c: Any) -> Any:
        roots, count, status = original(t, c, most)
        return roots[:count], np.int64(status)

    def roots_of(t: Any, c: Any) -> Any:
        t, c = doubles(t), doubles(c)
        roots, status = on_values(sproot)(t, c)
        if len(roots):
            roots = crossings(roots, lambda x, nu: design(t, 3, x, nu).times(c), t[-1] - t[0], t, c)
        return roots, len(roots), int(status)

    return quiet().run(call, roots_of, (t, c), {})


def _along(t: Any, k: int, x: Any, nu: int) -> Design:
    """A surface keeps the value of its edge beyond it."""
    return design(doubles(t), k, clamped(doubles(t), k, doubles(x)), nu)


def _table(tx: Any, ty: Any, c: Any, kx: int, ky: int) -> Any:
    rows, columns = len(tx) - kx - 1, len(ty) - ky - 1
    return doubles(c)[: rows * columns].reshape(rows, columns)


@formula(*names("parder"))
def _on_a_grid(tx: Any, ty: Any, c: Any, kx: int, ky: int, dx: int, dy: int, x: Any, y: Any) -> Any:
    for axis in (x, y):
        guard(np.diff(fixed(doubles(axis))) >= 0)
    rows = _along(tx, kx, x, dx).times(_table(tx, ty, c, kx, ky))
    return _along(ty, ky, y, dy).times(rows.T).T, 0


@formula(*names("pardeu"))
def _at_points(tx: Any, ty: Any, c: Any, kx: int, ky: int, dx: int, dy: int, x: Any, y: Any) -> Any:
    factors = _along(tx, kx, x, dx), _along(ty, ky, y, dy)
    return product(factors, (len(ty) - ky - 1, 1)).times(doubles(c)), 0


formula(*names("bispev"))(lambda tx, ty, c, kx, ky, x, y: _on_a_grid(tx, ty, c, kx, ky, 0, 0, x, y))
formula(*names("bispeu"))(lambda tx, ty, c, kx, ky, x, y: _at_points(tx, ty, c, kx, ky, 0, 0, x, y))


@formula(*names("dblint"))
def _dblint(tx: Any, ty: Any, c: Any, kx: int, ky: int, xa: Any, xb: Any, ya: Any, yb: Any) -> Any:
    return areas(doubles(tx), kx, xa, xb) @ _table(tx, ty, c, kx, ky) @ areas(doubles(ty), ky, ya, yb)
