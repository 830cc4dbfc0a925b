"""The noncentral distributions. Chi-squared and F are Poisson mixtures of central ones, t an integral."""

import functools
import math

import numpy as np
from scipy import special

from duals._core.operations import Elementwise, Rule
from duals._core.types import Value
from duals._rules.powers import fixed_power, square
from duals._scipy.special import jets
from duals._scipy.special.distributions import by_variance_ratio, halved, negated
from duals._scipy.special.expansions import (
    MOST_TERMS,
    Family,
    Orders,
    OutOfReachError,
    by_jets,
    on_vectors,
    piecewise,
)
from duals._scipy.special.formulas import formulas, inverse, ufunc_named
from duals._scipy.special.gamma import poch
from duals._scipy.special.incomplete import GAMMA, ODDS
from duals._scipy.special.jets import Jet, value

_BATCH = 200_000  # terms at a time


def _weights(k: int, j: Value, mean: Value) -> Value:
    """Derivative k of Poisson's probabilities by their mean, which is their difference k in j."""
    masses = (
        np.exp(special.xlogy(np.abs(j - i), mean) - mean - special.gammaln(j - i + 1)) for i in range(k + 1)
    )
    return sum((-1) ** (k - i) * math.comb(k, i) * mass for i, mass in enumerate(masses))


def _mixture(name: str, count: int, central: Family, tail: Rule, peak: Rule) -> Family:
    """Σ weight(j, mean) · central(a + j, ..., x), of the operands a, ..., mean, x.

    ``tail(upper, a, ..., x)`` is the central function, less 1 where `upper`. The terms that matter lie
    between the mean and ``peak(a, ..., mean, x)``, which is where a density's are largest.
    """

    def summed(orders: Orders, first: Value, lengths: Value, upper: Value, *operands: Value) -> Value:
        starts = np.cumsum(lengths) - lengths
        j = np.arange(lengths.sum()) + np.repeat(first - starts, lengths)
        upper, a, *others, mean, x = (np.repeat(x, lengths) for x in (upper, *operands))
        own = (*orders[:-2], orders[-1])
        part = functools.partial(central.derivative, own) if any(own) else functools.partial(tail, upper)
        weights = _weights(orders[-2], j, mean)
        return np.add.reduceat(np.where(weights == 0, 0.0, weights * part(a + j, *others, x)), starts)

    @on_vectors
    def derivative(orders: Orders, *operands: Value) -> Value:
        valid = (operands[-2] >= 0) & (operands[-2] < math.inf) & (operands[0] > 0) & (operands[-1] >= 0)
        mean = np.where(valid, operands[-2], 0.0)
        top = np.where(valid, np.nan_to_num(peak(*operands), posinf=0.0), 0.0)
        most = mean + 40 * np.sqrt(mean) + 200  # beyond which the weights underflow
        low, high = np.minimum(mean, top), np.clip(top, mean, most)
        first = np.floor(np.clip(low - 10 * np.sqrt(low), np.maximum(2 * mean - most, 0), None))
        lengths = np.ceil(high + 10 * np.sqrt(high) + 16 + 2 * sum(orders) - first)
        if lengths.max() > MOST_TERMS:
            raise OutOfReachError("its series is too long")
        lengths = lengths.astype(int)
        batches = np.split(np.arange(len(mean)), np.flatnonzero(np.diff(np.cumsum(lengths) // _BATCH)) + 1)
        sums = [summed(orders, *(x[at] for x in (first, lengths, top > mean, *operands))) for at in batches]
        return np.where(valid, np.concatenate(sums), np.nan)

    return Family(name, count, derivative)


def _root(linear: Value, fixed: Value) -> Value:
    """The positive one of j² + linear · j = fixed."""
    return np.sqrt(linear * linear / 4 + fixed) - linear / 2


def _beta_tail(upper: Value, a: Value, b: Value, odds: Value) -> Value:
    x = 1 / (1 + np.where(upper, odds, 1 / odds))
    return np.where(upper, -1.0, 1.0) * special.betainc(np.where(upper, b, a), np.where(upper, a, b), x)


_GAMMAS = _mixture(
    "chndtr",
    3,
    GAMMA,
    lambda upper, a, x: np.where(upper, -special.gammaincc(a, x), special.gammainc(a, x)),
    lambda a, mean, x: _root(a, mean * x),
)
_BETAS = _mixture(
    "ncfdtr",
    4,
    ODDS,
    _beta_tail,
    lambda a, b, mean, odds: _root(a - mean / (1 + 1 / odds), (a + b) * mean / (1 + 1 / odds)),
)

_BY_DF, _BY_NC, _BY_X = halved(*_GAMMAS.partials)
_CHI = [lambda y, x, df, nc, p=p: p(y, df, nc, x) for p in (_BY_X, _BY_DF, _BY_NC)]
_FISHER = by_variance_ratio(*_BETAS.partials)
_ncfdtr = Elementwise(special.ncfdtr, *_FISHER)


def _fisher_moment(k: int, m: Value, n: Value, nc: Value) -> Value:
    """About 0. The numerator's is a Laguerre polynomial in nc."""
    terms = (math.comb(k, j) * math.prod([nc] * j + [m + 2.0 * i for i in range(j, k)]) for j in range(k + 1))
    return math.prod((n / (m * (n - 2.0 * j)) for j in range(1, k + 1)), start=sum(terms))


def _student_mean(df: Value, nc: Value, t: Value) -> Value:
    """Of ndtr(t exp(u) - nc), where df exp(2u) is chi-squared, by the trapezoid rule. Or less 1."""
    n, shift, size = value(df), np.abs(value(nc)), np.abs(value(t))
    low = -np.log1p(size * (shift + 1) / np.sqrt(n)) - 45 / n - 7 / np.sqrt(n)
    high = np.log1p((shift + 11) / np.sqrt(n))
    count = np.max((high - low) * np.sqrt(100 + 8 * n + 4 * shift * shift))
    if count > MOST_TERMS:
        raise OutOfReachError("its integral is too long")
    count, sums = math.ceil(count), []
    for at in np.array_split(np.arange(len(n)), math.ceil(len(n) * count / _BATCH)):
        u, each = np.linspace(low[at], high[at], count, axis=1).ravel(), np.repeat(at, count)
        side = np.where(value(t) > value(nc), -1.0, 1.0)[each]
        weights = jets.lifted(jets.exp(df[each] * (u - np.expm1(2 * u) / 2)), (df + nc + t)[each])
        terms = weights * jets.ndtr((t[each] * np.exp(u) - nc[each]) * side) * side
        top, bottom = (
            Jet(np.add.reduceat(x.terms, count * np.arange(len(at)), -1)) for x in (terms, weights)
        )
        sums.append((top / bottom).terms)
    return Jet(np.concatenate(sums, -1))


def _student(df: Value, nc: Value, t: Value) -> Value:
    if np.any(value(df) > 1e8):
        raise OutOfReachError("df is too large")
    return piecewise(
        (df, nc, t), (value(df) <= 0, np.nan), (np.isinf(value(t - nc)), 0.0), (True, _student_mean)
    )


_STUDENT = Family("nctdtr", 3, by_jets(_student)).partials
_nctdtr = Elementwise(special.nctdtr, *_STUDENT)


def _student_moment(k: int, df: Value, nc: Value) -> Value:
    normal = [1.0, nc, square(nc) + 1.0, nc * (square(nc) + 3.0), square(square(nc) + 3.0) - 6.0]
    return normal[k] * fixed_power(0.5 * df, k / 2) * poch(0.5 * df, -k / 2)


def _moments(prefix: str, raw: Rule) -> dict[str, Rule]:
    """From ``raw(k, *parameters)``, the moments about 0."""

    def central(k: int, *parameters: Value) -> Value:
        shift = -raw(1, *parameters)
        return sum(
            math.prod([shift] * (k - j), start=math.comb(k, j) * raw(j, *parameters)) for j in range(k + 1)
        )

    def standard(k: int, *parameters: Value) -> Value:
        return central(k, *parameters) / fixed_power(central(2, *parameters), k / 2)

    kinds: dict[str, Rule] = {
        "mean": raw,
        "variance": central,
        "skewness": standard,
        "kurtosis_excess": standard,
    }
    return formulas(**{f"{prefix}_{x}": functools.partial(kinds[x], k) for k, x in enumerate(kinds, 1)})


RULES: dict[str, Rule] = {
    "chndtr": Elementwise(special.chndtr, *_CHI),
    "_ncx2_cdf": Elementwise(ufunc_named("_ncx2_cdf"), *_CHI),
    "_ncx2_sf": Elementwise(ufunc_named("_ncx2_sf"), *negated(*_CHI)),
    **{name: inverse(name, _CHI, "xvc", "pvc") for name in ("chndtrix", "_ncx2_ppf")},
    "_ncx2_isf": inverse("_ncx2_isf", negated(*_CHI), "xvc", "pvc"),
    "ncfdtr": _ncfdtr,
    "ncfdtri": inverse("ncfdtri", _FISHER, "mncx", "mncp"),
    "_ncf_isf": inverse("_ncf_isf", negated(*_FISHER), "mncx", "pmnc"),
    "nctdtr": _nctdtr,
    "nctdtrit": inverse("nctdtrit", _STUDENT, "vct", "vcp"),
    "_nct_ppf": inverse("_nct_ppf", _STUDENT, "vct", "pvc"),
    "_nct_isf": inverse("_nct_isf", negated(*_STUDENT), "vct", "pvc"),
    **formulas(
        _ncx2_pdf=lambda x, df, nc: _BY_X(None, df, nc, x),
        _ncf_pdf=lambda x, m, n, nc: _FISHER[-1](None, m, n, nc, x),
        _ncf_sf=lambda x, m, n, nc: -_ncfdtr(m, n, nc, x),
        _nct_pdf=lambda t, df, nc: _STUDENT[2](None, df, nc, t),
        _nct_sf=lambda t, df, nc: -_nctdtr(df, nc, t),
    ),
    **_moments("_ncf", _fisher_moment),
    **_moments("_nct", _student_moment),
}
