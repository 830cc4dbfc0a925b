"""Splines at their knots and ends, with each option, and under `jit` on other data."""

import numpy as np
import pytest
from scipy import interpolate as si
from scipy import linalg

import duals
from tests.scipy.calls.interpolate import DENSE, GRID, POINTS, TABLE, Q, X, Y
from tests.witness import MODES, differences

WIDE = np.r_[-0.5, X, Q, 4.5]


def closed(y):
    return np.r_[y[:-1], y[0]]


BUILDERS = {
    "CubicSpline": si.CubicSpline,
    "periodic": lambda x, y: si.CubicSpline(x, closed(y), bc_type="periodic"),
    "BSpline": lambda x, y: si.make_interp_spline(x, y, k=4),
    "periodic BSpline": lambda x, y: si.make_interp_spline(x, closed(y), bc_type="periodic"),
    "FITPACK": lambda x, y: si.UnivariateSpline(x, y, s=0, bbox=[-1, 5]),
    "periodic FITPACK": lambda x, y: si.BSpline(*si.splrep(x, closed(y), k=4, per=True)),
    "Bernstein": lambda x, y: si.BPoly.from_power_basis(si.CubicSpline(x, y)),
}


@pytest.mark.parametrize("build", BUILDERS.values(), ids=list(BUILDERS))
def test_the_slope_on_knots_and_beyond_the_ends_is_scipys(build):
    spline = build(X, Y)
    slope = duals.grad(lambda x: spline(x).sum())
    np.testing.assert_allclose(slope(WIDE), spline(WIDE, 1), atol=1e-12)
    np.testing.assert_allclose(duals.grad(lambda x: slope(x).sum())(WIDE), spline(WIDE, 2), atol=1e-11)


@pytest.mark.parametrize("build", BUILDERS.values(), ids=list(BUILDERS))
def test_by_values_and_knots(build):
    columns = np.transpose([build(X, unit)(WIDE) for unit in np.eye(len(Y))])
    np.testing.assert_allclose(duals.jacobian(lambda y: build(X, y)(WIDE))(Y), columns, atol=1e-11)
    by_knots = lambda x: build(x, Y)(Q)  # noqa: E731
    np.testing.assert_allclose(duals.jacobian(by_knots)(X), differences(by_knots, X), atol=1e-6)


@pytest.mark.parametrize("ext", [0, 1, 3])
@pytest.mark.parametrize("der", [0, 1])
def test_what_fitpack_does_beyond_the_ends(ext, der):
    tck, x = si.splrep(X, Y), np.array([-0.5, 1.2, 4.5])
    f = lambda x: si.splev(x, tck, der, ext)  # noqa: E731
    np.testing.assert_allclose(duals.jacobian(f)(x), differences(f, x), atol=1e-7)


def test_pieces_that_descend():
    def f(p):
        line = si.PPoly(np.stack([p[:5], p[1:]]), X[::-1])
        return np.r_[line(Q), line.antiderivative(2)(Q), line.integrate(p[0], p[3])]

    np.testing.assert_allclose(duals.jacobian(f)(Y), differences(f, Y), atol=1e-7)


def test_a_peak_moves_with_the_data():
    f = lambda y: si.CubicSpline(X, y).derivative().roots(extrapolate=False)  # noqa: E731
    np.testing.assert_allclose(duals.jacobian(f)(Y), differences(f, Y), rtol=1e-5, atol=1e-6)


def test_a_root_at_a_jump_is_refused():
    with pytest.raises(duals.SingularPointError):
        duals.jacobian(lambda c: si.PPoly(c.reshape(2, 2), [0, 1, 2]).roots())(np.array([0.1, 0.1, -1, 1]))


@pytest.mark.parametrize("mode", MODES)
def test_least_squares_by_knots_and_weights(mode):
    def f(p):
        tck, squares, *_ = si.splrep(DENSE, np.sin(2 * DENSE), w=p[1:], t=p[:1], full_output=True)
        return np.r_[si.splev(Q, tck), squares]

    p = np.r_[1.7, 1 + DENSE / 4]
    np.testing.assert_allclose(duals.jacobian(f, mode=mode)(p), differences(f, p), atol=1e-7)


def test_a_surface_by_its_table():
    def f(z):
        surface = si.RectBivariateSpline(*GRID, z.reshape(TABLE.shape), ky=2)
        return np.r_[surface([0.4, 3], [1, 2], dx=1).ravel(), surface.integral(0.2, 1.8, 0.5, 6)]

    columns = np.transpose([f(unit) for unit in np.eye(TABLE.size)])
    np.testing.assert_allclose(duals.jacobian(f)(TABLE.ravel()), columns, atol=1e-12)


@pytest.mark.parametrize("kernel", ["linear", "thin_plate_spline", "cubic", "multiquadric", "gaussian"])
def test_radial_functions_by_their_centres(kernel):
    def f(p):
        return si.RBFInterpolator(p[1:].reshape(6, 2), Y, kernel=kernel, epsilon=p[0])([[0.5, 0.3]])

    p = np.r_[1.3, POINTS.ravel()]
    np.testing.assert_allclose(duals.jacobian(f)(p), differences(f, p), atol=1e-6)


def test_smoothing_a_spline_later_is_refused():
    def f(y):
        spline = si.UnivariateSpline(X, y, s=0)
        spline.set_smoothing_factor(0.1)
        return spline(Q)

    with pytest.raises(duals.DerivativeLostError):
        duals.jacobian(f)(Y)


@pytest.mark.heavy
def test_compiled_queries_change_pieces_and_leave_the_range():
    spline = si.CubicSpline(X, Y, extrapolate=False)
    compiled = duals.jit(lambda x: duals.jvp(spline, x, np.ones(len(x))))
    for x in (WIDE, WIDE[::-1].copy(), WIDE / 2):
        value, slope = compiled(x)
        np.testing.assert_allclose(value, spline(x), atol=1e-13)
        np.testing.assert_allclose(slope[~np.isnan(value)], spline(x, 1)[~np.isnan(value)], atol=1e-13)


@pytest.mark.heavy
def test_compiled_fits_still_refuse_unsorted_data():
    compiled = duals.jit(duals.grad(lambda y, x: si.splev(1.2, si.splrep(x, y, k=1))))
    np.testing.assert_allclose(compiled(Y, X), [0, 3 / 8, 5 / 8, 0, 0, 0], atol=1e-14)
    with pytest.raises(ValueError, match="input data"):
        compiled(Y, X[[0, 2, 1, 3, 4, 5]])


@pytest.mark.heavy
@pytest.mark.parametrize("side", ["left", "right"])
def test_compiled_searches(side):
    compiled = duals.jit(lambda a, v: np.searchsorted(a, v, side))
    a, v = np.array([0.0, 1, 1, 1, 2.5, 3]), np.r_[np.arange(-1, 4, 0.5), np.nan, np.inf]
    np.testing.assert_array_equal(compiled(a, v), np.searchsorted(a, v, side))
    assert not duals.jit_report(compiled).numpy_calls
    np.testing.assert_array_equal(compiled(-a, v), np.searchsorted(-a, v, side))


@pytest.mark.heavy
def test_a_compiled_banded_solve_leaves_a_zero_pivot_to_lapack():
    compiled = duals.jit(lambda bands, b: linalg.solve_banded((2, 1), bands, b))
    bands = np.random.default_rng(0).normal(size=(4, 6)) + np.array([[0], [6], [0], [0]])
    np.testing.assert_allclose(compiled(bands, Y), linalg.solve_banded((2, 1), bands, Y))
    assert not duals.jit_report(compiled).numpy_calls
    bands[1, 0] = 0
    np.testing.assert_allclose(compiled(bands, Y), linalg.solve_banded((2, 1), bands, Y))
