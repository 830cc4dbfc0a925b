"""Programs written with no thought for derivatives, against differences of the plain function."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import duals
from tests.whole.fields import physical, statistical
from tests.witness import MODES, differences

PLAIN, ADAPTED = physical.PLAIN + statistical.PLAIN, physical.ADAPTED + statistical.ADAPTED
X = np.array([1.05, 0.93, 1.12])


@pytest.mark.parametrize("program", PLAIN + ADAPTED)
def test_two_orders_in_both_modes_and_compiled(program):
    def plain(x):
        y = np.ravel(np.array(program(x)))
        return np.sum(y * np.arange(1, y.size + 1))

    slope = differences(plain, X)
    curvature = differences(lambda x: differences(plain, x, 5e-3), X, 5e-3)
    assert duals.adapt(plain)(X) == plain(X)
    for mode in MODES:
        assert_allclose(duals.grad(plain, mode=mode)(X), slope, rtol=1e-8, atol=1e-9)
        assert_allclose(duals.hessian(plain, mode=mode)(X), curvature, rtol=1e-6, atol=1e-7)
    compiled = duals.jit(duals.grad(plain))
    assert_allclose(compiled(X), slope, rtol=1e-8, atol=1e-9)
    assert_allclose(compiled(X[::-1].copy()), differences(plain, X[::-1]), rtol=1e-8, atol=1e-9)
