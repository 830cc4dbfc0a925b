"""Slopes by a shape near 0, where SciPy's values are too rough for differences. The witness is mpmath."""

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

import duals
from tests.witness import MODES

X, WEIGHTS = np.array([0.3, 0.7, 1.4]), np.array([1.0, 3.0, 2.0])
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:scipy")  # at 0, from its own quotients


def exact(f, at, order=1):
    """By central differences just beside it, with digits to spare for what cancels."""
    with mp.workdps(150):
        return float(mp.diff(f, at + mp.mpf(10) ** -16, order, h=mp.mpf(10) ** -12))


def pearson_logpdf(x, skew):
    shape, rate = 4 / skew**2, 2 / skew
    y = shape + rate * x
    return mp.log(abs(rate)) + (shape - 1) * mp.log(y) - y - mp.loggamma(shape)


def kappa_logcdf(x, h, k):
    return mp.log(1 - h * (1 - k * x) ** (1 / k)) / h


def kappa_pdf(x, h, k):
    return (1 - k * x) ** (1 / k - 1) * mp.exp((1 - h) * kappa_logcdf(x, h, k))


def kappa_ppf(q, h, k):
    return (1 - ((1 - mp.mpf(q) ** h) / h) ** k) / k


def moment(n, c, sign):
    """Of genextreme, or with the sign -1 of genpareto."""
    terms = (mp.gamma(1 + k * c) if sign > 0 else 1 / (1 - k * c) for k in range(n + 1))
    return sum(mp.binomial(n, k) * (-1) ** k * term for k, term in enumerate(terms)) / (sign * c) ** n


def extreme_kurtosis(c):
    a, b, t, f = (moment(n, c, 1) for n in (1, 2, 3, 4))
    return (f - 4 * a * t + 6 * a * a * b - 3 * a**4) / (b - a * a) ** 2


def power_mean(p, weights):
    return (sum(w * mp.mpf(x) ** p for x, w in zip(X, weights, strict=True)) / sum(weights)) ** (1 / p)


CASES = {
    "pearson3.logpdf": (lambda s: stats.pearson3.logpdf(-2.5, s), lambda s: pearson_logpdf(-2.5, s)),
    "kappa4.logcdf": (
        lambda h: stats.kappa4.logcdf(0.7, h, 0.2),
        lambda h: kappa_logcdf(0.7, h, mp.mpf(0.2)),
    ),
    "kappa4.sf": (lambda k: stats.kappa4.sf(0.7, k, k), lambda k: -mp.exp(kappa_logcdf(0.7, k, k))),
    "kappa4.pdf": (lambda k: stats.kappa4.pdf(0.7, -0.5, k), lambda k: kappa_pdf(0.7, mp.mpf(-0.5), k)),
    "kappa4.ppf": (lambda h: stats.kappa4.ppf(0.7, h, -h), lambda h: kappa_ppf(0.7, h, -h)),
    "kappa4.support": (lambda k: stats.kappa4.support(2.0, k)[0], lambda k: kappa_ppf(0, 2, k)),
    "genextreme.mean": (stats.genextreme.mean, lambda c: moment(1, c, 1)),
    "genextreme.var": (stats.genextreme.var, lambda c: moment(2, c, 1) - moment(1, c, 1) ** 2),
    "genextreme.kurtosis": (lambda c: stats.genextreme.stats(c, moments="k"), extreme_kurtosis),
    "genpareto.moment": (lambda c: stats.genpareto.moment(5, c), lambda c: moment(5, c, -1)),
    "pmean": (lambda p: stats.pmean(X, p), lambda p: power_mean(p, [1, 1, 1])),
    "pmean with weights and NaN": (
        lambda p: stats.pmean([[*X, np.nan]], p=p, axis=1, weights=[*WEIGHTS, 1], nan_policy="omit")[0],
        lambda p: power_mean(p, WEIGHTS),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_at_zero_and_on_both_sides_of_each_change_of_formula(name):
    f, reference = CASES[name]
    for at in (1e-9, 0.0, -2e-5, 1e-3, -0.049, 0.051, -0.11, 0.19):
        for mode in MODES:
            value, slope = duals.value_and_grad(f, mode=mode)(at)
            assert value == pytest.approx(f(at), rel=1e-9)
            assert slope == pytest.approx(exact(reference, at), rel=1e-8), at
        assert duals.hessian(f)(at) == pytest.approx(exact(reference, at, 2), rel=1e-7), at


def test_a_power_mean_that_is_zero():
    assert [duals.grad(lambda p: stats.pmean([0.0, 1.0], p))(at) for at in (0.0, -0.01)] == [0, 0]


def test_a_high_moment_of_extreme_values():
    slope = duals.grad(lambda c: stats.genextreme.moment(6, c))(0.01)
    assert slope == pytest.approx(exact(lambda c: moment(6, c, 1), 0.01), rel=1e-10)


@pytest.mark.parametrize("skew", [0.0, 1e-12, -1e-7])
def test_pearson_at_no_skew_has_the_terms_of_edgeworth_and_of_cornish_and_fisher(skew):
    x, q = np.array([-6.0, 0.4, 3.0]), np.array([1e-9, 0.3, 0.999])
    z, density = stats.norm.ppf(q), stats.norm.pdf(x)
    first = -density * (x**2 - 1) / 6
    second = -density * ((x**3 - 3 * x) / 8 + (x**5 - 10 * x**3 + 15 * x) / 36)
    for f, slopes in [
        (lambda s: stats.pearson3.cdf(x, s), (first, second)),
        (lambda s: stats.pearson3.sf(x, s), (-first, -second)),
        (lambda s: stats.pearson3.ppf(q, s), ((z**2 - 1) / 6, (z**3 - 7 * z) / 72)),
    ]:
        for order, slope in enumerate(slopes, 1):
            np.testing.assert_allclose(duals.derivative(f, order)(skew), slope, rtol=1e-12 + 100 * abs(skew))


def test_pearson_with_small_and_large_skews_in_one_array():
    x, skews = np.array([-4.9, 2.0, 0.3, 9.0]), np.array([0.199, 0.8, -0.05, 0.15])

    def below(x, skew):
        ends = (0, 4 / skew**2 + 2 * x / skew) if skew > 0 else (4 / skew**2 + 2 * x / skew, mp.inf)
        return mp.gammainc(4 / skew**2, *ends, regularized=True)

    slopes = np.array([exact(lambda s, x=x: below(x, s), s) for x, s in zip(x, skews, strict=True)])
    found = duals.jacobian(lambda s: stats.pearson3.cdf(x, s))(skews)
    np.testing.assert_allclose(found, np.diag(slopes), rtol=1e-9)
    q = stats.pearson3.cdf(x[:3], skews[:3])
    found = duals.grad(lambda s: stats.pearson3.ppf(q, s).sum())(skews[:3])
    np.testing.assert_allclose(found, -slopes[:3] / stats.pearson3.pdf(x[:3], skews[:3]), rtol=1e-9)


@pytest.mark.parametrize("name", ["pearson3.logpdf", "kappa4.ppf", "pmean"])
def test_compiled_code_changes_its_formula_too(name):
    f, reference = CASES[name]
    compiled = duals.jit(duals.value_and_grad(f))
    for at in (0.3, 1e-6, 0.0, -0.01, -0.3):
        assert compiled(at) == pytest.approx((f(at), exact(reference, at)), rel=1e-8)


@pytest.mark.parametrize("power", [0.0, 1e-9, -1.0, -1.001])
def test_a_power_divergence_that_cancels_is_refused(power):
    with pytest.raises(duals.SingularPointError, match="near 0 or -1"):
        duals.grad(lambda p: stats.power_divergence(X, lambda_=p)[0])(power)
