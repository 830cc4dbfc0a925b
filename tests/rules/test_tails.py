"""Derivatives of orders 1 to 4 in far tails, off the real axis and at infinity."""

import itertools
import math

import mpmath as mp
import numpy as np
import pytest
from scipy import special

import duals
from tests.rules.elementwise_references import REFERENCES
from tests.witness import MODES


def exact(f, x, order=4):
    """Orders 1 to `order`, by differences."""
    with mp.workprec(250 + 110 * order):
        step = mp.ldexp(abs(x), -100)
        values, found = [f(mp.mpmathify(x) + j * step) for j in range(order + 1)], []
        for _ in range(order):
            values = [(b - a) / step for a, b in itertools.pairwise(values)]
            found.append(complex(values[0]))
    return np.array(found)


def orders(f, x):
    return np.array([duals.derivative(f, order)(x) for order in (1, 2, 3, 4)])


def wofz(z):
    with mp.extraprec(int(1.5 * z.imag**2)):
        return mp.exp(-z * z) * (1 + 1j * mp.erfi(z))


TAILS = {
    "log_ndtr": [-1e8, -3000, -27, -9, -2.1, -1.9, 0.5, 6],
    "erfcx": [-5, 1.3, 9, 1e6],
    "dawsn": [-1e6, 2.4, 2.6, 5, -6.9, 7.4, 7.6],
    "ellipk": [-1e30, -1e6, -31, -29, 0.89, 0.91, 1 - 1e-15],
    "ellipe": [-1e30, -1e6, -31, -29, 0.89, 0.91, 1 - 1e-15],
    "i0e": [-17, 5.5, 9.9, 22, 1e6],
    "i1e": [-17, 5.5, 9.9, 22, 1e6],
    "log_expit": [-60, 60],
}


@pytest.mark.parametrize("name", TAILS)
def test_real_tails(name):
    expected = np.transpose([exact(REFERENCES[name], x).real for x in TAILS[name]])
    found = orders(getattr(special, name), np.array(TAILS[name], float))
    np.testing.assert_allclose(found, expected, rtol=5e-11)


@pytest.mark.parametrize(("name", "order", "x"), [("ive", 2.3, 17), ("ive", 40, 700), ("kve", 10.5, 60)])
def test_scaled_bessel_functions_before_their_series_begins(name, order, x):
    found = orders(lambda x: getattr(special, name)(order, x), float(x))
    np.testing.assert_allclose(found, exact(lambda x: REFERENCES[name](mp.mpf(order), x), x).real, rtol=1e-10)


COMPLEX = {
    "wofz": (special.wofz, wofz),
    "erfcx": (special.erfcx, lambda z: wofz(1j * z)),
    "dawsn": (special.dawsn, REFERENCES["dawsn"]),
}


@pytest.mark.parametrize("name", COMPLEX)
@pytest.mark.parametrize("radius", [1, 3, 6.5, 8])
def test_all_round_the_complex_plane(name, radius):
    ours, theirs = COMPLEX[name]
    points = radius * np.exp(1j * (0.03 + math.pi / 4 * np.array([0, 0.4, 1, 2, 2.3, 3.7, 4, 5.4, 6, 7.6])))
    expected = np.transpose([exact(theirs, z) for z in points.tolist()])
    np.testing.assert_allclose(orders(lambda t: ours(points + t), 0.0), expected, rtol=2e-10)


@pytest.mark.parametrize(("x", "width"), [(1e6, 0.5), (-300, 1e-6), (8, 1e-25), (9, 0), (12, 2), (40, -0.5)])
def test_each_part_of_a_voigt_profile_keeps_its_own_digits(x, width):
    found, expected = orders(lambda t: special.wofz(t + 1j * width), float(x)), exact(wofz, x + 1j * width)
    np.testing.assert_allclose([found.real, found.imag], [expected.real, expected.imag], rtol=1e-12)


@pytest.mark.parametrize(("name", "x"), [("dawsn", 5.0), ("dawsn", 8.0), ("log_ndtr", -6.0)])
def test_order_12(name, x):
    expected = exact(REFERENCES[name], x, 12)[-1].real
    assert duals.derivative(getattr(special, name), 12)(x) == pytest.approx(expected, rel=1e-9)


LIMITS = {
    "log_ndtr": (special.log_ndtr, np.inf, [0, 0, 0, 0]),
    "log_ndtr_below": (special.log_ndtr, -np.inf, [np.inf, -1, 0, 0]),
    "ndtr": (special.ndtr, -np.inf, [0, 0, 0, 0]),
    "wofz": (lambda x: special.wofz(x + 0.5j), np.inf, [0, 0, 0, 0]),
    "dawsn": (special.dawsn, -np.inf, [0, 0, 0, 0]),
    "gammainc": (lambda x: special.gammainc(2.5, x), np.inf, [0, 0, 0, 0]),
    "rgamma": (special.rgamma, np.inf, [0, 0, 0, 0]),
    "sici": (lambda x: sum(special.sici(x)), np.inf, [0, 0, 0, 0]),
    "ellipk": (special.ellipk, -np.inf, [0, 0, 0, 0]),
    "hypot": (lambda x: np.hypot(2.0, x), -np.inf, [-1, 0, 0, 0]),
    "arctan2": (lambda x: np.arctan2(2.0, x), np.inf, [0, 0, 0, 0]),
}


@pytest.mark.parametrize("name", LIMITS)
def test_limits_at_infinity(name):
    f, x, expected = LIMITS[name]
    np.testing.assert_array_equal(orders(f, x), expected)


@pytest.mark.parametrize("outer", MODES)
@pytest.mark.parametrize("inner", MODES)
def test_a_bound_at_infinity_adds_no_curvature(outer, inner):
    def likelihood(p):
        return np.sum(special.log_ndtr((np.array([1.5, np.inf]) - p[0]) / p[1]))

    def reference(mean, scale):
        return mp.log(mp.ncdf((1.5 - mean) / scale))

    expected = [[float(mp.diff(reference, (0.4, 1.3), (2 - i - j, i + j))) for j in (0, 1)] for i in (0, 1)]
    found = duals.jacobian(duals.grad(likelihood, mode=inner), mode=outer)(np.array([0.4, 1.3]))
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_poles_that_cancel():
    assert duals.grad(special.poch)(0.0, 3.0) == pytest.approx(2)  # x (x + 1) (x + 2)
    assert duals.derivative(lambda x: special.poch(x, 3.0), 2)(1e-30) == pytest.approx(6)
    with mp.workdps(80):
        expected = float(mp.diff(mp.beta, (1e-12, 2.5), (1, 1)))
    assert duals.hessian(lambda p: special.beta(*p))([1e-12, 2.5])[0, 1] == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize(
    "f",
    [special.log_ndtr, special.dawsn, special.i0e, lambda x: special.wofz(x + 0.5j).real, special.ellipk],
)
def test_compiled_code_follows_the_data_into_every_region(f):
    plain = duals.derivative(lambda x: f(-x), 3)
    compiled = duals.jit(plain)
    for x in (0.5, 5.0, 3000.0, np.inf):
        np.testing.assert_allclose(compiled(np.array([x, 1.0])), plain(np.array([x, 1.0])), rtol=1e-12)
    assert duals.jit_report(compiled).variants == 1


@pytest.mark.parametrize("f", [special.dawsn, special.i1e, special.wofz, special.log_ndtr, special.ellipe])
def test_single_precision(f):
    x = np.array([-40, -5, 0.5])
    for order in (1, 3):
        found = duals.derivative(f, order)(x.astype(np.float32))
        assert found.real.dtype == np.float32
        np.testing.assert_allclose(found, duals.derivative(f, order)(x), rtol=1e-3)
