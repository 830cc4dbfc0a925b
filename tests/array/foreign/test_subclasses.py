"""Subclasses of ndarray, for which adapted code has stand-ins."""

import numpy as np
import pytest

import duals
from tests.witness import MODES, differences

X = np.array([0.4, 0.9, 1.3])


class Named(np.ndarray):
    def __new__(cls, array, names):
        self = np.asarray(array).view(cls)
        self.names = names
        return self

    def __array_finalize__(self, model):
        self.names = getattr(model, "names", "")

    def __getitem__(self, key):
        return super().__getitem__(self.names.index(key) if isinstance(key, str) else key)


class Scaled(np.ndarray):
    """Its entries are multiples of `scale`."""

    scale = 1.0

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        arrays = [x.view(np.ndarray) * x.scale if isinstance(x, Scaled) else x for x in inputs]
        return super().__array_ufunc__(ufunc, method, *arrays, **options)


TENS = np.array([1.0, 2.0, 3.0]).view(Scaled)
TENS.scale = 10.0
WORKS = {
    "attributes follow arithmetic": lambda x: np.sin(Named(x, "abc") * x)["b"],
    "and methods": lambda x: Named(x**2, "abc").cumsum()["c"],
    "as the result": lambda x: Named(x, "abc") ** 2,
    "its type": lambda x: x * isinstance(np.asanyarray(Named(x, "")), Named) + (type(Named(x, "")) is Named),
    "on the left": lambda x: TENS * x,
    "on the right": lambda x: x / TENS + np.hypot(x, TENS),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", WORKS)
def test_a_subclass_keeps_its_meaning(name, mode):
    f = WORKS[name]
    np.testing.assert_allclose(duals.jacobian(f, mode=mode)(X), differences(f, X), atol=1e-8)


def test_at_second_order_and_under_jit():
    def f(x):
        return (Named(x, "abc") ** 3)["b"]

    np.testing.assert_allclose(duals.hessian(f)(X), np.diag([0, 5.4, 0]))
    slope = duals.jit(duals.grad(f))
    for x in (X, 2 * X):
        np.testing.assert_allclose(slope(x), [0, 3 * x[1] ** 2, 0])


def test_aux_is_a_real_instance():
    _, aux = duals.grad(lambda x: (x.sum(), Named(2 * x, "abc")), has_aux=True)(X)
    assert type(aux) is Named
    assert aux["b"] == 1.8


def test_where_the_imitation_differs_it_is_refused():
    def f(x):
        y = (x * 1).view(Scaled)
        y.scale = 10.0
        return y.clip(5.0, 10.0)  # NumPy's own method calls a ufunc

    with pytest.raises(duals.DerivativeLostError, match="imitates"):
        duals.jacobian(f)(X)


def test_a_hand_built_number_has_no_witness_and_is_refused():
    with pytest.raises(duals.DualsError):
        duals.adapt(WORKS["as the result"])(duals.Dual.variables(X))
