"""What the tests of adapted code require of a function of three numbers."""

import numpy as np

import duals
from tests.witness import MODES, differences

X = np.array([0.3, 0.7, 1.2])


def assert_followed(f):
    """On floats, in each mode, nested, and compiled."""
    adapted, value, slope = duals.adapt(f), np.copy(f(X)), differences(lambda x: np.copy(f(x)), X)
    np.testing.assert_array_equal(adapted(X), value)
    for mode in MODES:
        got = duals.value_and_jacobian(adapted, mode=mode)(X)
        np.testing.assert_allclose(got[0], value, rtol=1e-12, atol=1e-14)
        np.testing.assert_allclose(got[1], slope, rtol=1e-7, atol=1e-8)
    first = duals.jacobian(adapted)
    np.testing.assert_allclose(duals.jacobian(first)(X), differences(first, X), rtol=1e-6, atol=1e-7)
    for g, want in ((adapted, f), (first, first)):
        compiled = duals.jit(g)
        for x in (X, X, 1.1 * X):
            np.testing.assert_allclose(np.copy(compiled(x)), want(x), rtol=1e-11, atol=1e-13)
