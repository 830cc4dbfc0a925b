"""Distribution functions that are made of the incomplete gamma and beta functions, and their inverses."""

import math

import numpy as np
from scipy import special

from duals._core.operations import POSITIVE, REALS, Constant, Elementwise, Rule
from duals._core.types import Value
from duals._rules.arithmetic import chain
from duals._rules.constant import floor, isinf, trunc
from duals._rules.exponential import exp, log, log1p
from duals._rules.powers import power, sqrt, square
from duals._rules.revalued import revalued_exp
from duals._rules.structure import where
from duals._scipy.special.beta import betaln
from duals._scipy.special.formulas import constant, formulas, inverse
from duals._scipy.special.gamma import gammaln, rgamma
from duals._scipy.special.incomplete import BETA, GAMMA, ODDS, STUDENT, gamma_height


def negated(*partials: Rule) -> list[Rule]:
    """Those of the other tail."""
    return [lambda *operands, partial=partial: -partial(*operands) for partial in partials]


_gamma_height = Constant(gamma_height)


def _gamma_density(y: Value, a: Value, x: Value) -> Value:
    """As a power near 0, which is right at 0 to every order; beyond, by logarithms, which stay in range."""
    near = x < 1
    low, high = where(near, x, 0.5), where(near, 1.0, x)
    by_power = power(low, a - 1.0) * exp(-low) * rgamma(a)
    logarithm = (a - 1.0) * log(where(isinf(x), 1.0, high)) - high - gammaln(a)
    return where(near, by_power, revalued_exp(logarithm, _gamma_height(a, high)))


def _beta_density(a: Value, b: Value, x: Value) -> Value:
    """By logarithms only for large shapes. Their sum cancels, so the value is SciPy's."""
    scale = betaln(a, b)
    is_peaked = (a + b > 170) & (x * (1.0 - x) * (a + b) > 0.01)  # and SciPy's betaln has fewer digits
    by_logs = ((scale < -60) | is_peaked) & (x > 0) & (x < 1)
    inner = where(by_logs, x, 0.5)
    by_power = power(x, a - 1.0) * power(1.0 - x, b - 1.0) * exp(-where(scale < -60, 0.0, scale))
    logarithm = (a - 1.0) * log(inner) + (b - 1.0) * log1p(-inner) - scale
    return where(by_logs, revalued_exp(logarithm, constant("_beta_pdf")(inner, a, b)), by_power)


def _student_height(df: Value, t: Value) -> Value:
    df = np.minimum(df, 1e30)
    return (
        np.exp(-0.5 * (df + 1.0) * np.log1p(t * t / df)) * special.poch(0.5 * df, 0.5) / np.sqrt(math.pi * df)
    )


_student_density = Elementwise(
    _student_height,
    lambda y, df, t: STUDENT.rung((1, 1))(df, t),
    lambda y, df, t: -chain(y, t * (1.0 + 1.0 / df) / (1.0 + square(t) / df)),
)


def halved(*partials: Rule) -> list[Rule]:
    """Those of f(x / 2, y / 2, ...)."""
    return [lambda y, *operands, p=p: 0.5 * p(y, *(0.5 * x for x in operands)) for p in partials]


def by_variance_ratio(*partials: Rule) -> list[Rule]:
    """Those of f(m / 2, n / 2, ..., m x / n) by m, n, ... and x. Operands between are halved too."""

    def inner(at: int, m: Value, n: Value, *rest: Value) -> Value:
        return partials[at](None, 0.5 * m, 0.5 * n, *(0.5 * x for x in rest[:-1]), m * rest[-1] / n)

    def stretch(*operands: Value) -> Value:
        """The derivative by log x, which is 0 at both ends."""
        x = operands[-1]
        return chain(inner(-1, *operands), where(isinf(x), 0.0, x) * operands[0] / operands[1])

    return [
        lambda y, m, *rest: 0.5 * inner(0, m, *rest) + stretch(m, *rest) / m,
        lambda y, m, n, *rest: 0.5 * inner(1, m, n, *rest) - stretch(m, n, *rest) / n,
        *(lambda y, *operands, at=at: 0.5 * inner(at, *operands) for at in range(2, len(partials) - 1)),
        lambda y, m, n, *rest: inner(-1, m, n, *rest) * m / n,
    ]


_GAMMA = GAMMA.partials[0], _gamma_density
_BETA = *BETA.partials[:2], lambda y, a, b, x: _beta_density(a, b, x)
_FISHER = by_variance_ratio(*ODDS.partials)

gammainc = Elementwise(special.gammainc, *_GAMMA, domain=POSITIVE)
gammaincc = Elementwise(special.gammaincc, *negated(*_GAMMA), domain=POSITIVE)
chdtr = Elementwise(special.chdtr, *halved(*_GAMMA), domain=POSITIVE)
chdtrc = Elementwise(special.chdtrc, *negated(*halved(*_GAMMA)), domain=POSITIVE)
betainc = Elementwise(special.betainc, *_BETA, domain=(POSITIVE, POSITIVE, (0, 1)))
stdtr = Elementwise(
    special.stdtr, STUDENT.partials[0], lambda y, df, t: _student_density(df, t), domain=(POSITIVE, REALS)
)
_betaincc = Elementwise(special.betaincc, *negated(*_BETA))

_gammaincinv = inverse("gammaincinv", gammainc.partials, "ax", "ap")
_gammainccinv = inverse("gammainccinv", gammaincc.partials, "ax", "ap")
_betaincinv = inverse("betaincinv", betainc.partials, "abx", "abp")
_betainccinv = inverse("betainccinv", _betaincc.partials, "abx", "abp")
# Those of pdtr, but for a count that is not rounded.
_SMOOTH = [lambda y, k, x, partial=partial: -partial(y, k + 1.0, x) for partial in _GAMMA]
_pdtrik = inverse("pdtrik", _SMOOTH, "kx", "px")


def _binomial(tail: Elementwise, k: Value, n: Value, p: Value) -> Value:
    """The tail above k, or its complement. Beyond the support it is constant."""
    inside = (k >= 0) & (k < n)
    return where(inside, tail(where(inside, k + 1.0, 1.0), where(inside, n - k, 1.0), p), 0.0)


def _negative_binomial_mass(k: Value, n: Value, p: Value) -> Value:
    """With the factor p inside the density, which is then right at p = 0."""
    return _beta_density(n + 1.0, k + 1.0, p) * (n / (n + k) / (n + k + 1.0))


RULES: dict[str, Rule] = {
    "betaincc": _betaincc,
    "fdtr": Elementwise(special.fdtr, *_FISHER),
    "fdtrc": Elementwise(special.fdtrc, *negated(*_FISHER)),
    "gammaincinv": _gammaincinv,
    "gammainccinv": _gammainccinv,
    "betaincinv": _betaincinv,
    "betainccinv": _betainccinv,
    "chdtri": inverse("chdtri", chdtrc.partials, "vx", "vp"),
    "stdtrit": inverse("stdtrit", stdtr.partials, "vt", "vp"),
    "fdtri": inverse("fdtri", _FISHER, "mnx", "mnp"),
    "_beta_ppf": inverse("_beta_ppf", betainc.partials, "abx", "pab"),
    **{name: constant(name) for name in ("_binom_ppf", "_binom_isf", "_nbinom_ppf", "_nbinom_isf")},
    # The public ufuncs round their counts, and Boost's do not.
    **formulas(
        gdtr=lambda rate, a, x: gammainc(a, rate * x),
        gdtrc=lambda rate, a, x: gammaincc(a, rate * x),
        gdtrix=lambda rate, a, p: _gammaincinv(a, p) / rate,
        gdtria=lambda p, a, x: _gammaincinv(a, p) / x,
        pdtr=lambda k, mean: gammaincc(floor(k) + 1.0, mean),
        pdtrc=lambda k, mean: gammainc(floor(k) + 1.0, mean),
        pdtri=lambda k, p: _gammainccinv(trunc(k) + 1.0, p),
        pdtrik=lambda p, mean: where((k := _pdtrik(p, mean)) > 0, k, 0.0),  # SciPy stops at 0
        bdtr=lambda k, n, p: _binomial(_betaincc, floor(k), trunc(n), p),
        bdtrc=lambda k, n, p: _binomial(betainc, floor(k), trunc(n), p),
        bdtri=lambda k, n, p: _betainccinv(floor(k) + 1.0, trunc(n) - floor(k), p),
        nbdtr=lambda k, n, p: betainc(trunc(n), trunc(k) + 1.0, p),
        nbdtrc=lambda k, n, p: _betaincc(trunc(n), trunc(k) + 1.0, p),
        nbdtri=lambda k, n, p: _betaincinv(trunc(n), trunc(k) + 1.0, p),
        _beta_pdf=lambda x, a, b: _beta_density(a, b, x),
        _binom_pmf=lambda k, n, p: _beta_density(k + 1.0, n - k + 1.0, p) / (n + 1.0),
        _binom_cdf=lambda k, n, p: _binomial(_betaincc, k, n, p),
        _binom_sf=lambda k, n, p: _binomial(betainc, k, n, p),
        _nbinom_pmf=_negative_binomial_mass,
        _nbinom_cdf=lambda k, n, p: betainc(n, k + 1.0, p),
        _nbinom_sf=lambda k, n, p: _betaincc(n, k + 1.0, p),
        _nbinom_mean=lambda n, p: n * (1.0 - p) / p,
        _nbinom_variance=lambda n, p: n * (1.0 - p) / square(p),
        _nbinom_skewness=lambda n, p: (2.0 - p) / sqrt(n * (1.0 - p)),
        _nbinom_kurtosis_excess=lambda n, p: (6.0 + square(p) / (1.0 - p)) / n,
    ),
}
