"""`fit_covariance`, against SciPy's `curve_fit` and exact linear algebra."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import duals

T = np.linspace(0.1, 3, 12)
SIGMA = 0.05 + 0.02 * T
Y = 2 * np.exp(-0.7 * T) + np.random.default_rng(0).normal(0, SIGMA)


def decay(t, a, k):
    return a * np.exp(-k * t)


@pytest.mark.parametrize("absolute_sigma", [False, True])
def test_as_curve_fit(absolute_sigma):
    def covariance(p, y):
        return duals.fit_covariance(
            lambda p, y: (decay(T, **p) - y) / SIGMA, p, y, absolute_sigma=absolute_sigma
        )

    compiled = duals.jit(covariance)
    for y in (Y, Y + 0.1):
        (a, k), want = optimize.curve_fit(decay, T, y, sigma=SIGMA, absolute_sigma=absolute_sigma, xtol=1e-13)
        for f in (covariance, compiled):
            assert_allclose(f({"a": a, "k": k}, y), want, rtol=1e-4)


def test_where_the_normal_equations_lose_every_digit():
    design = np.vander(np.linspace(3, 9, 40), 11) * np.logspace(-60, 60, 11)
    with mpmath.workdps(400):
        matrix = mpmath.matrix(design.tolist())
        want = np.array(((matrix.T * matrix) ** -1).tolist(), float)
    assert_allclose(
        duals.fit_covariance(lambda p: design @ p, np.ones(11), absolute_sigma=True), want, rtol=1e-5
    )


def test_complex_residuals_count_twice():
    z = np.array([1 + 2j, 3 - 1j, 2 + 2j])
    cov = duals.fit_covariance(lambda p: z - p[0] - 1j * p[1], [2, 1])
    assert_allclose(cov, np.eye(2) * (2 + 6) / (6 - 2) / 3, atol=1e-15)
    assert_allclose(duals.fit_covariance(lambda mean: z - mean, 2 + 1j), cov, atol=1e-15)


def test_a_count_has_no_variance_and_costs_no_degree_of_freedom():
    cov = duals.fit_covariance(lambda p: Y[: p["n"]] - p["mean"], {"n": 5, "mean": Y[:5].mean()})
    assert_allclose(cov, np.diag([0, Y[:5].var(ddof=1) / 5]))


def test_it_is_differentiable():
    slope = duals.grad(lambda t: duals.fit_covariance(lambda a: a * t, 1.0, absolute_sigma=True)[0, 0])(T)
    assert_allclose(slope, -2 * T / (T @ T) ** 2)


@pytest.mark.parametrize(
    ("residual", "message"),
    [
        (lambda a, b, c: 1e9 * a * np.exp(b - c * T), "cannot tell a and b apart"),
        (lambda a, b, c: a + b * (1 + T) + c * T / 3, "cannot tell a, b and c apart"),
        (lambda a, b, c: np.array([a, b + c]), "cannot tell b and c apart"),
        (lambda a, b, c: a + c * T, "do not depend on b here"),
        (lambda a, b, c: np.array([a, b, c]), "absolute_sigma=True"),
        (
            lambda a, b, c: a + b * T + c * np.where(T > 2.9, np.nan, T**2),
            r"f\[11\] or its slope is not finite",
        ),
    ],
)
def test_what_the_data_cannot_tell(residual, message):
    def covariance(p):
        return duals.fit_covariance(lambda p: residual(**p), p)

    for f in (covariance, duals.jit(covariance)):
        with pytest.raises(duals.DualsError, match=message):
            f({"a": 1.0, "b": 0.3, "c": 0.7})
