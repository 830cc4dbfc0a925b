"""What the tests of SciPy's functions require, against differences of the plain function."""

import itertools

import numpy as np

import duals
from tests.witness import MODES, differences

GRID = np.array([[0.3, -1.2, 0.3], [2.0, 0.5, -0.7]])  # with a tie for the maximum of a row
WEIGHTS = np.array([0.5, 0.0, 2.0])


def assert_derivatives(f, x, reference=None):
    """To second order in every nesting, against differences of the plain function."""
    reference = reference or f
    for mode in MODES:
        value, jacobian = duals.value_and_jacobian(f, mode=mode)(x)
        np.testing.assert_allclose(value, reference(x), rtol=1e-13, strict=True)
        np.testing.assert_allclose(jacobian, differences(reference, x), rtol=1e-8, atol=1e-10)
    along = np.cos(np.arange(x.size)).reshape(x.shape)
    second = differences(lambda t: differences(lambda s: reference(x + s * along), t), 0.0)
    for outer, inner in itertools.product(MODES, MODES):
        got = duals.jacobian(duals.jacobian(lambda t: f(x + t * along), mode=inner), mode=outer)(0.0)
        np.testing.assert_allclose(got, second, rtol=1e-6, atol=1e-7)


def assert_compiles(f):
    value, jacobian = duals.jit(f), duals.jit(duals.jacobian(f))
    for x in (*GRID, 4 * GRID[1]):
        np.testing.assert_allclose(value(x), f(x), rtol=1e-12)
        np.testing.assert_allclose(jacobian(x), differences(f, x), rtol=1e-8, atol=1e-10)
