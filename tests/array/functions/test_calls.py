"""Every call in the table against plain NumPy: values, shapes, dtypes, and two orders of derivative."""

import itertools

import numpy as np
import pytest

import duals
from tests.array.functions.calls import CALLS, NUMPY_DTYPES, results
from tests.witness import MODES, differences

_rng = np.random.default_rng(4)
# Entries well apart and off round numbers, so that no step of the differences meets a kink.
POINT = _rng.permutation(24) * 0.08 - 0.925 + _rng.uniform(-0.003, 0.003, 24)
BASIS = _rng.uniform(-1, 1, (24, 3))
ORIGIN = np.zeros(3)
STEP = 1e-4


def flattened(call):
    """The results as one real vector, along three curved directions: as many as some axes are long."""

    def f(t):
        shift = BASIS @ t
        parts = np.concatenate(
            [np.ravel(part) for part in results(call, POINT + shift + shift**2)] + [t * 0j]
        )
        return np.concatenate([parts.real, parts.imag])

    return f


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[:40])
def test_values_and_derivatives_are_numpys(call):
    whole = flattened(call)
    defined = ~np.isnan(whole(ORIGIN))  # a NaN of NumPy's own has no derivative to compare

    def f(t):
        return whole(t)[defined]

    expected = differences(f, ORIGIN, STEP)
    for mode in MODES:
        value, jacobian = duals.value_and_jacobian(whole, mode=mode)(ORIGIN)
        np.testing.assert_allclose(value, whole(ORIGIN), rtol=1e-11, atol=1e-12)
        np.testing.assert_allclose(jacobian[defined], expected, rtol=1e-7, atol=1e-8, equal_nan=False)

    weights = np.cos(np.arange(defined.sum()))

    def g(t):
        return weights @ f(t)

    way = np.array([0.3, -0.8, 0.5])
    curvature = differences(lambda p: differences(lambda q: g(way * p + BASIS[0] * q), 0.0, STEP), 0.0, STEP)
    for outer, inner in itertools.product(MODES, MODES):
        second = duals.jacobian(duals.grad(g, mode=inner), mode=outer)(ORIGIN)
        assert way @ second @ BASIS[0] == pytest.approx(curvature, rel=1e-5, abs=1e-4)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("call", NUMPY_DTYPES, ids=lambda call: call[:40])
def test_shapes_and_dtypes_are_numpys(call, dtype):
    def outlines(x):
        plain = [
            np.asarray(duals.stop_gradient(part) if hasattr(part, "value") else part)
            for part in results(call, x)
        ]
        return [(part.shape, part.dtype) for part in plain]

    x, seen = POINT.astype(dtype), []
    duals.jvp(lambda x: seen.append(outlines(x)) or x, x, x)
    assert seen[0] == outlines(x)


@pytest.mark.parametrize("call", CALLS[::12], ids=lambda call: call[:40])
def test_jit_follows_data_that_changes_order(call):
    def whole(x):
        parts = np.concatenate([np.ravel(part) for part in results(call, x)] + [x * 0j])
        return parts.real + 2 * parts.imag

    def f(x, defined):
        y = whole(x)
        return np.cos(np.arange(len(y))) @ np.where(defined, y, 0), y

    gradient = duals.grad(f, has_aux=True)
    compiled = duals.jit(gradient)
    for x in (POINT, POINT[::-1]):
        expected = whole(x)
        defined = ~np.isnan(expected)
        slope, value = compiled(x, defined)
        np.testing.assert_allclose(value, expected, rtol=1e-11, atol=1e-12)
        np.testing.assert_allclose(slope, gradient(x, defined)[0], rtol=1e-9, atol=1e-10, equal_nan=False)
