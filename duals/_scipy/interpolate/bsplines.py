"""The compiled steps of `BSpline`, `NdBSpline` and `make_interp_spline`."""

import functools
from typing import Any

import numpy as np

from duals._adapt.substitutes.faithful import outcome
from duals._array.dispatch import on_values
from duals._core.wrapper import Function
from duals._scipy.interpolate.basis import Design, basis, design, doubles, product, summed, within
from duals._scipy.linalg.banded import solved
from duals._scipy.parts import attached, decline, fill, guard, ours, withheld
from duals._scipy.rules import formula, piecewise_constant, replacement

_HOME = "scipy.interpolate._dierckx"
_OLD_HOME = "scipy.interpolate._bspl"

piecewise_constant(f"{_HOME}.find_interval")


def _spline(t: Any, c: Any, k: int, x: Any, nu: int, extrapolate: Any) -> Any:
    has_value = within(t[k], t[-k - 1], x, extrapolate)
    return np.where(has_value[:, None], design(t, int(k), x, int(nu)).times(c), np.nan)


def _factors(x: Any, t: Any, lengths: Any, degrees: Any, orders: Any) -> list[Design]:
    return [
        design(t[at, :size], int(degrees[at]), x[:, at], int(orders[at])) for at, size in enumerate(lengths)
    ]


def _tensor_spline(
    x: Any, t: Any, lengths: Any, k: Any, nu: Any, extrapolate: Any, c: Any, width: int, strides: Any, *_: Any
) -> Any:
    axes = np.arange(len(k))
    has_value = within(t[axes, k], t[axes, lengths - k - 1], x, extrapolate)
    rows = product(_factors(x, t, lengths, k, nu), strides[: len(k)] // width)
    return np.where(np.min(has_value, 1, keepdims=True), rows.times(c.reshape(-1, width)), np.nan)


def _returning_or_writing(function: Function, count: int, original: Function, /, *args: Any) -> Any:
    """Older versions take one more than that `count` of arguments, which they fill."""
    if len(args) > count:
        return fill(original, function, *args[:count], out=args[count])
    return attached(outcome(original, args, {}), function, *args, agrees="everywhere")


replacement(f"{_HOME}.evaluate_spline")(functools.partial(_returning_or_writing, _spline, 6))
replacement(f"{_HOME}.evaluate_ndbspline", f"{_OLD_HOME}.evaluate_ndbspline")(
    functools.partial(_returning_or_writing, _tensor_spline, 10)
)


@formula(f"{_HOME}.evaluate_all_bspl")
def _evaluate_all_bspl(t: Any, k: int, x: Any, left: Any, nu: int = 0) -> Any:
    return basis(t, k, doubles(x), np.reshape(left - k, 1), int(nu))[0]


@formula(f"{_HOME}.data_matrix")
def _data_matrix(x: Any, t: Any, k: int, w: Any, extrapolate: bool = False) -> Any:
    guard(within(t[k], t[-k - 1], x, extrapolate))
    columns, entries = design(t, k, x)
    return entries * w[:, None], columns[:, 0], len(t) - k - 1


@formula(f"{_HOME}._coloc", writes=3)
def _collocation(x: Any, t: Any, k: int, bands: Any, offset: int = 0) -> Any:
    """In LAPACK's banded form, transposed."""
    columns, entries = design(t, k, x)
    rows = np.arange(len(x))[:, None] + offset
    return summed(bands.shape, entries, columns, 2 * k + rows - columns)


@replacement("scipy.linalg.lapack.dgbsv", "scipy.linalg.lapack.zgbsv")
def _gbsv(original: Function, kl: int, ku: int, ab: Any, b: Any, *_: Any, **__: Any) -> Any:
    lu, pivots, x, info = expected = outcome(original, (kl, ku, ab, b), {})
    if info:
        decline(original, "which has found its matrix singular", ab, b)
        return expected

    def factors(ab: Any) -> Any:
        return original(kl, ku, ab, np.zeros(ab.shape[1]))[:2]

    if ours(ab):
        lu, pivots = on_values(factors)(ab)
    return withheld(original, lu, ab), pivots, attached(x, lambda ab, b: solved(ab[kl:], ku, b), ab, b), info
