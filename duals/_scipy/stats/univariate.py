"""Distributions and transformations of one variable.

At a shape of 0, where many a fit starts, SciPy takes a limit that hides the slope. Beside it, its quotients
cancel in theirs. The forms here are the same functions, and go smoothly through that point.
"""

import math
from typing import Any

import numpy as np

from duals._adapt.arrays.promotable import call
from duals._adapt.runtime.calls import entered
from duals._adapt.substitutes.faithful import faithful
from duals._array.functions.common import inexact
from duals._core.wrapper import Function
from duals._scipy.parts import fixed
from duals._scipy.rules import formula, replacement
from duals._scipy.special.composites import dispatching

_FAMILIES = "scipy.stats._continuous_distns"
_SMALL_POWER = 0.05  # beyond which SciPy's steps lose few digits, and cannot overflow as ours would


def _expm1_over(c: Any, x: Any) -> Any:
    """expm1(c x) / c."""
    return x * dispatching("exprel")(c * x)


def _log1p_over(c: Any, x: Any) -> Any:
    """log1p(c x) / c."""
    return x / dispatching("exprel")(np.log1p(c * x))


def _extreme_logpdf(x: Any, c: Any) -> Any:
    t = _log1p_over(-c, x)
    return (c - 1) * t - np.exp(-t)


def _skewed_logpdf(x: Any, a: Any) -> Any:
    return math.log(2 / math.pi) / 2 - x * x / 2 + dispatching("log_ndtr")(a * x)


_METHODS: dict[str, Function] = {
    "genextreme_gen._logpdf": _extreme_logpdf,
    "genextreme_gen._loglogcdf": lambda x, c: -_log1p_over(-c, x),
    "genextreme_gen._ppf": lambda q, c: _expm1_over(-c, -np.log(-np.log(q))),
    "genextreme_gen._isf": lambda q, c: _expm1_over(-c, -np.log(-np.log1p(-q))),
    "genpareto_gen._logpdf": lambda x, c: -(1 + c) * _log1p_over(c, x),
    "genpareto_gen._logsf": lambda x, c: -_log1p_over(c, x),
    "skewnorm_gen._logpdf": _skewed_logpdf,
    "skewnorm_gen._pdf": lambda x, a: np.exp(_skewed_logpdf(x, a)),
}
for _name, _method in _METHODS.items():
    formula(f"{_FAMILIES}.{_name}")(lambda _, x, shape, f=_method: f(inexact(x), inexact(shape)))


@formula("scipy.stats._morestats._yeojohnson_transform")
def _yeo_johnson(x: Any, lmbda: Any, xp: Any = None) -> Any:
    sign = np.where(fixed(x := inexact(x)) < 0, -1, 1).astype(x.dtype)
    return sign * _expm1_over(1 + sign * (lmbda - 1), np.log1p(sign * x))


def _box_cox_likelihood(lmb: Any, data: Any, axis: Any = 0) -> Any:
    logs = np.log(inexact(data))
    variance = np.var(_expm1_over(lmb, logs), axis)
    return (lmb - 1) * np.sum(logs, axis) - logs.size / variance.size / 2 * np.log(variance)


@replacement("scipy.stats.boxcox_llf")
def _box_cox(original: Function, lmb: Any, data: Any, **options: Any) -> Any:
    if options.keys() <= {"axis"} and np.all(abs(fixed(lmb)) < _SMALL_POWER):
        return call(faithful(original, _box_cox_likelihood), (lmb, data), options, views=False)
    return entered(original)(lmb, data, **options)


@formula("scipy.stats._stats.von_mises_cdf", agrees="in slope only")  # SciPy approximates from κ = 50 on
def _von_mises(kappa: Any, x: Any) -> Any:
    """The integral of the density's Fourier series, whose terms fall as exp(-j² / 2κ) at least."""
    kappa, x = inexact(kappa), inexact(x)
    orders = np.arange(1.0, 21 + 9 * math.ceil(np.sqrt(np.max(kappa))))
    ratios = dispatching("ive")(orders, kappa[..., None]) / dispatching("i0e")(kappa[..., None])
    return 0.5 + (x / 2 + np.sum(ratios * np.sin(orders * x[..., None]) / orders, -1)) / math.pi
