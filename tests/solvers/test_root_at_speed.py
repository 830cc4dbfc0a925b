"""`root` on large systems, and its native search."""

import numpy as np
import pytest

import duals
from tests.witness import MODES


def bratu(u, heat):
    return np.diff(np.pad(u, 1), 2) * (u.size + 1) ** 2 + heat * np.exp(u)


def peak(heat, size):
    return duals.root(bratu, np.zeros(size), heat)[size // 2]


def heat_and_slope(theta):
    """The solution with the peak 2 log cosh(theta / 4), and that peak's slope by the heat."""
    heat = theta**2 / (2 * np.cosh(theta / 4) ** 2)
    return heat, np.tanh(theta / 4) / 2 / (heat * (2 / theta - np.tanh(theta / 4) / 2))


@pytest.mark.parametrize("mode", MODES)
def test_a_system_too_large_to_be_dense(mode):
    heat, slope = heat_and_slope(1.5)
    assert duals.grad(peak, mode=mode)(heat, 99_999) == pytest.approx(slope, rel=1e-6)


def test_a_large_system_compiled_and_at_second_order():
    compiled = duals.jit(duals.grad(lambda heat: peak(heat, 1999)))
    for theta in (1.0, 2.0):
        heat, slope = heat_and_slope(theta)
        assert compiled(heat) == pytest.approx(slope, rel=1e-5)
    assert duals.jit_report(compiled).variants == 1
    (a, first), (b, last) = heat_and_slope(1.499), heat_and_slope(1.501)
    curvature = duals.hessian(lambda heat: peak(heat, 1999))(heat_and_slope(1.5)[0])
    assert curvature == pytest.approx((last - first) / (b - a), rel=1e-4)


def test_a_large_system_with_a_full_jacobian():
    b = np.linspace(0, 1, 150)
    found = duals.jacobian(lambda b: duals.root(lambda z: z + z.sum() - b, np.zeros(150)))(b)
    np.testing.assert_allclose(found, np.eye(150) - 1 / 151, atol=1e-12)


def test_a_large_singular_system_has_no_derivative():
    def ring(u, load):
        return np.roll(u, 1) - 2 * u + np.roll(u, -1) + load

    with pytest.raises(duals.SingularPointError):
        duals.grad(lambda load: duals.root(ring, np.zeros(500), load)[0])(0.0)


def test_a_small_search_is_native():
    def corner(p):
        return duals.root(lambda z: np.array([z @ z - p[0], z[0] - p[1] * z[1]]), np.ones(2))[1]

    compiled = duals.jit(duals.value_and_grad(corner))
    for a, b in [(2.0, 1.0), (50.0, 0.1), (0.01, 3.0)]:
        y = np.sqrt(a / (1 + b * b))
        value, slopes = compiled(np.array([a, b]))
        np.testing.assert_allclose([value, *slopes], [y, y / (2 * a), -y * b / (1 + b * b)], rtol=1e-13)
    report = duals.jit_report(compiled)
    assert (report.variants, report.fallbacks, report.numpy_calls) == (1, (), ())
