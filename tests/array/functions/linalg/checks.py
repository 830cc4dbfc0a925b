"""Comparisons of a function of a matrix with differences of plain NumPy, or with mpmath."""

import itertools

import mpmath
import numpy as np

import duals
from tests.witness import MODES, differences

NESTINGS = list(itertools.product(MODES, MODES))


def random(*shape, kind=float, seed=0):
    rng = np.random.default_rng([seed, *shape])
    real = rng.normal(size=shape)
    return real + 1j * rng.normal(size=shape) if kind is complex else real


def rotation(size, seed=0, kind=float):
    q = np.linalg.qr(random(size, size, kind=kind, seed=seed)).Q
    return q * np.linalg.det(q) if size % 2 and kind is float else q


def flat(result):
    parts = result if isinstance(result, tuple) else (result,)
    return np.concatenate([np.ravel(part) for part in parts])


def through(f, a):
    """`f` on a curved surface through `a`, as a function of two coordinates."""
    basis = 0.3 * random(*a.shape, 2, kind=complex if a.dtype.kind == "c" else float, seed=7)
    return lambda t: f(a + basis @ t + (basis @ t) ** 2)


def second(g, x, outer, inner):
    return duals.jacobian(duals.jacobian(g, mode=inner), mode=outer)(x)


def assert_near(got, expected, tolerance):
    scale = np.abs(expected).max(initial=0) or 1
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * scale)


def assert_same_values(f, a):
    got, expected = duals.jvp(f, a, a)[0], f(a)
    pairs = zip(got, expected, strict=True) if isinstance(expected, tuple) else [(got, expected)]
    for ours, numpys in pairs:
        assert np.shape(ours) == np.shape(numpys)
        if numpys.dtype.kind in "fc":
            assert ours.dtype == numpys.dtype
            assert_near(ours, numpys, 1e3 * np.finfo(numpys.dtype).eps)


def assert_matches_differences(f, a, order=2, tolerance=1e-8):
    g, origin = through(lambda x: flat(f(x)), a), np.zeros(2)
    assert_same_values(g, origin)
    expected = differences(g, origin)
    for mode in MODES:
        assert_near(duals.jacobian(g, mode=mode)(origin), expected, tolerance)
    if order > 1:
        expected = differences(lambda t: differences(g, t), origin)
        for nesting in NESTINGS:
            assert_near(second(g, origin, *nesting), expected, max(tolerance, 1e-6))


def assert_matches_numpy(f, a):
    """Values, shapes and dtypes in both precisions, and derivatives to second order."""
    assert_same_values(f, a)
    assert_same_values(f, a.astype(np.complex64 if a.dtype.kind == "c" else np.float32))
    assert_matches_differences(f, a)


def exact_slope(f, a, step, order):
    """A derivative of the mpmath function `f` along ``a + t * step``."""
    with mpmath.workdps(50):
        a, step = mpmath.matrix(a.tolist()), mpmath.matrix(step.tolist())
        return float(mpmath.diff(lambda t: f(a + t * step), 0, order))


def logarithm(a):
    w, v = np.linalg.eigh(a)
    return (v * np.log(w)[..., None, :]) @ v.mT


def with_spectrum(*values):
    q = rotation(len(values))
    return q @ np.diag(np.array(values, float)) @ q.T
