"""The Python functions of `scipy.special`: our own composite of each, and SciPy's, which leads to it."""

import numpy as np
import pytest
from scipy import special

import duals
from duals._scipy.special.composites import COMPOSITES
from tests.scipy.checks import GRID, WEIGHTS, assert_compiles, assert_derivatives
from tests.witness import MODES

LOG_SUMS = {
    "all": lambda lse, x: lse(x),
    "scalar": lambda lse, x: lse(x[0, 0]),
    "rows": lambda lse, x: lse(x, axis=1),
    "kept": lambda lse, x: x - lse(x, axis=-1, keepdims=True),
    "two axes": lambda lse, x: lse(x[None], (0, 2)),
    "weighted": lambda lse, x: lse(x, axis=1, b=WEIGHTS),
    "variable weights": lambda lse, x: lse(x[0], b=x[1] ** 2 - 0.25),
    "only the weights": lambda lse, x: lse(WEIGHTS, b=x**2, axis=1),
    "signed": lambda lse, x: np.multiply(*lse(x, axis=1, b=[1, 1, -3], return_sign=True)),
    "impossible terms": lambda lse, x: lse(x + np.array([0, -np.inf, 0]), axis=1),
}


@pytest.mark.parametrize("name", LOG_SUMS)
def test_logsumexp(name):
    call = LOG_SUMS[name]
    assert_derivatives(lambda x: call(COMPOSITES["logsumexp"], x), GRID, lambda x: call(special.logsumexp, x))
    assert_derivatives(lambda x: call(special.logsumexp, x), GRID)


def test_logsumexp_keeps_a_dwarfed_term():
    x, tiny, logsumexp = np.array([0.0, -200.0]), np.exp(-200), COMPOSITES["logsumexp"]
    assert duals.value_and_grad(logsumexp)(x)[0] == pytest.approx(tiny, rel=1e-14, abs=0)
    for mode in MODES:
        hessian = duals.hessian(logsumexp, mode=mode)(x)
        np.testing.assert_allclose(hessian, [[tiny, -tiny], [-tiny, tiny]], rtol=1e-14)
        np.testing.assert_array_equal(duals.grad(logsumexp, mode=mode)(np.full(2, 4e300)), 0.5)


@pytest.mark.parametrize("axis", [None, 0, -1, 1])
@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax(name, axis):
    function = getattr(special, name)
    assert_derivatives(lambda x: COMPOSITES[name](x, axis), GRID, lambda x: function(x, axis))
    assert_derivatives(lambda x: function(x, axis), GRID)


def test_polygamma():
    orders = np.arange(3)
    assert_derivatives(lambda x: special.polygamma(orders, x), GRID + 2)


def test_compiled():
    assert_compiles(lambda x: special.logsumexp(x))
