"""The points of scipy.stats at which SciPy's own steps have another slope than the function."""

import mpmath
import numpy as np
import pytest
import scipy
from scipy import fft, linalg, special, stats

import duals
from tests.witness import MODES, differences, each_mode

X = np.array([0.3, 0.7, 1.4])


def summed(method):
    return lambda c: method(X / 2, c).sum()


THROUGH_ZERO = {
    **{
        f"{family}.{method}": summed(getattr(getattr(stats, family), method))
        for family in ("genextreme", "genpareto", "skewnorm")
        for method in ("logpdf", "pdf", "cdf", "logsf", "ppf", "isf")
    },
    "boxcox_llf": lambda c: stats.boxcox_llf(c, X),
    "yeojohnson_llf": lambda c: stats.yeojohnson_llf(c, X - 0.5),
    "yeojohnson at 2": lambda c: stats.yeojohnson(X - 0.5, 2 + c).sum(),
}


@pytest.mark.parametrize("name", THROUGH_ZERO)
def test_a_shape_of_zero_and_those_beside_it(name):
    f = THROUGH_ZERO[name]
    slope = differences(f, 0.0, 1e-2)
    curvature = differences(lambda c: differences(f, c, 0.0107), 0.0, 1e-2)
    for c in (0.0, 5.6e-17, -1e-9):
        for mode in MODES:
            np.testing.assert_allclose(duals.grad(f, mode=mode)(c), slope, rtol=1e-7)
        np.testing.assert_allclose(duals.hessian(f)(c), curvature, rtol=1e-5, atol=1e-7)
    np.testing.assert_allclose(duals.adapt(f)(duals.Dual(0.0, 1.0)).tangent, slope, rtol=1e-7)


def test_a_hidden_slope_is_found_beside_far_larger_ones():
    with pytest.raises(duals.DerivativeLostError, match="hidden"):
        duals.grad(lambda p: stats.power_divergence(X, lambda_=p[0])[0] + 1e7 * p[1] ** 2)([1.0, 2.0])


@each_mode
def test_a_bivariate_normal_box_with_an_open_side(mode):
    def box(p):
        cov = [[1, p[0]], [p[0], 1]]
        return stats.multivariate_normal.cdf([p[1], np.inf], [0, 0], cov, lower_limit=[-np.inf, 0])

    rho, h = 0.6, 0.4
    by_rho = -mpmath.npdf(0) * mpmath.npdf(h / (1 - rho**2) ** 0.5) / (1 - rho**2) ** 0.5
    by_h = mpmath.npdf(h) * mpmath.ncdf(rho * h / (1 - rho**2) ** 0.5)
    np.testing.assert_allclose(duals.grad(box, mode=mode)([rho, h]), [float(by_rho), float(by_h)], rtol=1e-12)


@pytest.mark.parametrize(
    "step",
    [
        lambda b: linalg.solve(np.eye(3) + 1, b, overwrite_b=True),
        lambda b: linalg.solve_banded((1, 1), np.outer([1, 4, 1], X), b, overwrite_b=True),
        lambda b: fft.dct(b, overwrite_x=True),
    ],
)
def test_a_result_that_scipy_leaves_in_its_argument(step):
    def f(x):
        b = x * x
        step(b)
        return b

    for transform in (duals.value_and_jacobian(f), duals.jit(duals.value_and_jacobian(f))):
        value, slope = transform(X)
        np.testing.assert_allclose(value, f(X))
        np.testing.assert_allclose(slope, differences(f, X), atol=1e-9)


@pytest.mark.parametrize(
    ("f", "end"),
    [
        (lambda kappa: stats.vonmises.logpdf(1.0, kappa), 0.0),
        (lambda b: stats.rice.pdf(1.0, b) + b, 0.0),
        (lambda centre: stats.ncx2.cdf(2, 3, centre), 0.0),
        (lambda mean: stats.poisson.pmf(1, mean), 0.0),
        (lambda p: stats.geom.cdf(1, p), 1.0),
    ],
)
@pytest.mark.filterwarnings("ignore:divide by zero")  # SciPy's own
def test_a_slope_that_is_hidden_at_the_end_of_a_range_is_refused(f, end):
    with pytest.raises(duals.DualsError, match="hidden"):
        duals.grad(f)(end)


def test_box_cox_of_zero_by_its_power():
    def f(power):
        return special.boxcox([0.0, 1.0], power).sum() + special.boxcox1p(-1.0, power)  # -2 / power

    assert [duals.derivative(f, order)(0.5) for order in (1, 2, 3)] == pytest.approx([8, -32, 192])


def test_a_rule_is_found_by_way_of_the_package():
    slope = duals.grad(lambda c: scipy.stats.boxcox_llf(c, X))(1e-13)
    np.testing.assert_allclose(slope, differences(THROUGH_ZERO["boxcox_llf"], 0.0, 1e-2), rtol=1e-7)
