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
from duals._array.dispatch import on_values
from duals._array.functions.common import inexact
from duals._core.conventions import quiet
from duals._core.wrapper import Function
from duals._scipy.parts import fixed, moves
from duals._scipy.rules import formula, replacement
from duals._scipy.special.composites import dispatching
from duals._scipy.stats.near_zero import FAMILIES, expm1_over, log1p_over, near_zero, with_rough_value
from duals.errors import SingularPointError

_SMALL_POWER = 0.05  # beyond which SciPy's steps lose few digits, and cannot overflow as ours would


def _extreme_logpdf(x: Any, c: Any) -> Any:
    t = log1p_over(-c, x)
    return (c - 1) * t - np.exp(-t)


def _skewed_logpdf(x: Any, a: Any) -> Any:
    return math.log(2 / math.pi) / 2 - x * x / 2 + dispatching("log_ndtr")(a * x)


_METHODS: dict[str, Function] = {
    "genextreme_gen._logpdf": _extreme_logpdf,
    "genextreme_gen._loglogcdf": lambda x, c: -log1p_over(-c, x),
    "genextreme_gen._ppf": lambda q, c: expm1_over(-c, -np.log(-np.log(q))),
    "genextreme_gen._isf": lambda q, c: expm1_over(-c, -np.log(-np.log1p(-q))),
    "genpareto_gen._logpdf": lambda x, c: -(1 + c) * log1p_over(c, x),
    "genpareto_gen._logsf": lambda x, c: -log1p_over(c, x),
    "skewnorm_gen._logpdf": _skewed_logpdf,
    "skewnorm_gen._pdf": lambda x, a: np.exp(_skewed_logpdf(x, a)),
}
for _name, _method in _METHODS.items():
    formula(f"{FAMILIES}.{_name}")(lambda _, x, shape, f=_method: f(inexact(x), inexact(shape)))


def _gumbel_rule(c: Any, n: int) -> tuple[Any, Any]:
    """The trapezoid rule for moment n of the extreme values, as a function of a Gumbel variable."""
    t = np.arange(-5, 120 + 8 * n, 0.2)
    return expm1_over(-c[..., None], t), 0.2 * np.exp(-t - np.exp(-t))


@near_zero("genextreme_gen._stats", lambda c: abs(c) < 0.1)
def _extreme_stats(c: Any) -> Any:
    x, weights = _gumbel_rule(c, 4)
    gaps = x - (mean := x @ weights)[..., None]
    variance, third, fourth = (gaps**n @ weights for n in (2, 3, 4))
    return mean, variance, third / variance**1.5, fourth / variance**2 - 3


@near_zero("genextreme_gen._munp", lambda n, c: abs(n * c) < 0.5)
def _extreme_moment(n: Any, c: Any) -> Any:
    x, weights = _gumbel_rule(c, int(n))
    return x ** int(n) @ weights


@near_zero("genpareto_gen._munp", lambda n, c: abs(n * c) < 0.9)
def _pareto_moment(n: Any, c: Any) -> Any:
    return math.prod(k / (1 - k * c) for k in range(1, int(n) + 1))


def _is_small(*operands: Any) -> Any:
    """Whether either of the two shapes is, which come last."""
    return np.minimum(abs(operands[-2]), abs(operands[-1])) < _SMALL_POWER


@near_zero("kappa4_gen._logcdf", _is_small)
def _kappa_logcdf(x: Any, h: Any, k: Any) -> Any:
    return -log1p_over(-h, np.exp(-log1p_over(-k, x)))


@near_zero("kappa4_gen._logpdf", _is_small)
def _kappa_logpdf(x: Any, h: Any, k: Any) -> Any:
    return (k - 1) * log1p_over(-k, x) + (1 - h) * _kappa_logcdf(x, h, k)


@near_zero("kappa4_gen._ppf", _is_small)
def _kappa_ppf(q: Any, h: Any, k: Any) -> Any:
    return -expm1_over(k, np.log(-expm1_over(h, np.log(q))))


@near_zero("kappa4_gen._get_support", lambda h, k: (h > 0) & (abs(k) < _SMALL_POWER))
def _kappa_support(h: Any, k: Any) -> Any:
    return expm1_over(-k, np.log(h)), 1 / np.where(fixed(k) > 0, k, np.inf)


# From SciPy's logarithms, these would have the error of those in their slopes.
near_zero("kappa4_gen._cdf", _is_small)(lambda *operands: np.exp(_kappa_logcdf(*operands)))
near_zero("kappa4_gen._pdf", _is_small)(lambda *operands: np.exp(_kappa_logpdf(*operands)))


@replacement("scipy.stats.pmean")
def _power_mean(original: Function, a: Any, p: Any, **options: Any) -> Any:
    """A decorator sees to NaN and to several axes. It then calls the function itself, which comes here."""
    if hasattr(original, "__wrapped__") or not moves(p) or not abs(fixed(p)) < _SMALL_POWER:
        return entered(original)(a, p, **options)

    def mean(a: Any, p: Any, axis: Any = 0, dtype: Any = None, weights: Any = None) -> Any:
        value = on_values(lambda a, p, w: original(a, float(p), **options | {"weights": w}))(a, p, weights)
        scale = np.max(fixed(a := inexact(a)), axis, keepdims=True)
        terms = dispatching("boxcox")(a / scale, p)
        weights = np.broadcast_to(1.0 if weights is None else inexact(weights), terms.shape)
        smooth = np.squeeze(scale, axis) * np.exp(log1p_over(p, np.average(terms, axis, weights)))
        return with_rough_value(np.where(value == 0, 0.0, smooth), value)

    return quiet().run(call, mean, (a, p), options)


@replacement("scipy.stats.power_divergence")
def _power_divergence(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    power: Any = args[4] if len(args) > 4 else kwargs.get("lambda_")
    if moves(power) and np.any(abs(fixed(power * (power + 1))) < _SMALL_POWER):
        raise SingularPointError(
            "scipy.stats.power_divergence has no accurate derivative by a lambda_ near 0 or -1, where its "
            "terms cancel. Write them with scipy.special.boxcox."
        )
    return entered(original)(*args, **kwargs)


@formula("scipy.stats._morestats._yeojohnson_transform")
def _yeo_johnson(x: Any, lmbda: Any, xp: Any = None) -> Any:
    sign = np.where(fixed(x := inexact(x)) < 0, -1, 1).astype(x.dtype)
    return sign * expm1_over(1 + sign * (lmbda - 1), np.log1p(sign * x))


def _box_cox_likelihood(lmb: Any, data: Any, axis: Any = 0) -> Any:
    logs = np.log(inexact(data))
    variance = np.var(expm1_over(lmb, logs), axis)
    return (lmb - 1) * np.sum(logs, axis) - logs.size / variance.size / 2 * np.log(variance)


@replacement("scipy.stats.boxcox_llf")
def _box_cox(original: Function, lmb: Any, data: Any, **options: Any) -> Any:
    if options.keys() <= {"axis"} and np.all(abs(fixed(lmb)) < _SMALL_POWER):
        return call(faithful(original, _box_cox_likelihood), (lmb, data), options)
    return entered(original)(lmb, data, **options)


@formula("scipy.stats._stats.von_mises_cdf", agrees="in slope only")  # SciPy approximates from κ = 50 on
def _von_mises(kappa: Any, x: Any) -> Any:
    """The integral of the density's Fourier series, whose terms fall as exp(-j² / 2κ) at least."""
    kappa, x = inexact(kappa), inexact(x)
    orders = np.arange(1.0, 21 + 9 * math.ceil(np.sqrt(np.max(kappa))))
    ratios = dispatching("ive")(orders, kappa[..., None]) / dispatching("i0e")(kappa[..., None])
    return 0.5 + (x / 2 + np.sum(ratios * np.sin(orders * x[..., None]) / orders, -1)) / math.pi
