"""xarray and pint around our arrays."""

import math

import numpy as np
import pytest

import duals
from tests.witness import MODES, differences

pytestmark = pytest.mark.heavy

T = np.array([0.5, 1.0, 2.0, 3.5])
X = np.array([0.4, 0.9, 1.3, 0.7])


@pytest.fixture(scope="module")
def line():
    import xarray

    return xarray.DataArray(T, dims="t", coords={"t": T})


@pytest.fixture(scope="module")
def units():
    import pint

    return pint.UnitRegistry()


def filled(x, line):
    out = np.zeros(4)
    out[:] = x * line
    return out + np.stack([x * line, line])[0]


def added_in_place(x, line):
    y = x * 1
    y += line
    return y.sum("t")


LABELLED = {
    "broadcasting by name": lambda x, line: (x * line * line.rename(t="s")).sum("t"),
    "alignment": lambda x, line: (x * line)[1:] * line[::-1],
    "skipping of NaN": lambda x, line: (x[0] * line.where(line > 1)).mean().values,
    "a ufunc": lambda x, line: np.sqrt(np.hypot(x, line).sum("t")),
    "a reduction of NumPy's": lambda x, line: np.mean(x[0] * line.where(line > 1)),
    "a method behind a function": lambda x, line: np.clip(line, x[0] + 0.3, None).sel(t=0.5),
    "a function that converts": lambda x, line: np.linalg.norm(x * line) + math.exp((x * line).sum()),
    "interp": lambda x, line: (x**2 * line).interp(t=[0.7, 2.5]),
    "integrate": lambda x, line: (x**2 * line).integrate("t"),
    "rolling": lambda x, line: (x**2 * line).rolling(t=2).mean()[1:],
    "groupby": lambda x, line: (x**2 * line).groupby(line.copy(data=[0, 1, 0, 1]).rename("g")).mean(),
    "a Dataset": lambda x, line: (x[0] * line.to_dataset(name="a")).sum("t").a,
    "a buffer": filled,
    "in place": added_in_place,
}
WITH_UNITS = {
    "conversion": lambda x, u: (x[0] * (T * u.km)).to("m").magnitude,
    "degrees": lambda x, u: np.sin(x * (T * u.deg)),
    "an offset": lambda x, u: u.Quantity(x, "degC").to("K").magnitude ** 2,
    "a function": lambda x, u: np.concatenate([x * u.m, T * u.cm]),
    "a method": lambda x, u: (x * u.m).var().m_as("cm**2"),
    "an array on the left": lambda x, u: x + 50 * u.percent,
    "float": lambda x, u: float(x[0] * u.m / (30 * u.cm)),
}


def assert_like_differences(f, data, mode):
    def plain(x):
        y = f(x, data)
        return np.asarray(getattr(y, "magnitude", y))

    value, slope = duals.value_and_jacobian(f, mode=mode)(X, data)
    np.testing.assert_allclose(value, plain(X))
    np.testing.assert_allclose(slope, differences(plain, X), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", LABELLED)
def test_a_data_array_keeps_its_meaning(name, mode, line):
    assert_like_differences(LABELLED[name], line, mode)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", WITH_UNITS)
def test_a_quantity_keeps_its_meaning(name, mode, units):
    assert_like_differences(WITH_UNITS[name], units, mode)


def test_a_data_array_as_the_input(line):
    def f(x):
        return (x**3).sel(t=2.0) + x.where(x > 1).mean()

    np.testing.assert_allclose(duals.grad(f)(line), [0, 0, 12.5, 0.5])
    np.testing.assert_allclose(duals.jit(duals.grad(f))(line), [0, 0, 12.5, 0.5])
    np.testing.assert_allclose(duals.hessian(f)(line), np.diag([0, 0, 12, 0]))


def test_a_quantity_as_the_input_is_refused(units):
    with pytest.raises(duals.DualsError, match="units that you mean"):
        duals.grad(lambda x: x * x)(2.0 * units.m)


def test_jit_compiles_a_fit_to_a_data_array(line):
    slope = duals.jit(duals.grad(lambda x: np.sum((x[0] * np.exp(-x[1] * line) - line) ** 2)))
    for x in (X, 2 * X):
        expected = differences(lambda x: np.sum((x[0] * np.exp(-x[1] * T) - T) ** 2), x)
        np.testing.assert_allclose(slope(x), expected, atol=1e-8)


def test_hand_built_numbers_are_wrapped_too(line, units):
    k = duals.Dual(2.0, 1.0)
    assert (k * line * line.rename(t="s")).sum().data.tangent == pytest.approx(T.sum() ** 2)
    assert (k * (3 * units.km)).to("m").magnitude.tangent == pytest.approx(3000)


def test_aux_and_stop_gradient_reach_inside(line, units):
    def f(k):
        parts = k * line, (k * line).to_dataset(name="a"), k * units.m
        array, dataset, length = duals.stop_gradient(parts)
        return k + array.sum() + dataset.a.sum() + length.magnitude, parts

    slope, (array, dataset, length) = duals.grad(f, has_aux=True)(2.0)
    assert slope == 1
    assert array.equals(2 * line)
    assert type(dataset.a.data) is np.ndarray
    assert length == 2 * units.m


def test_a_package_that_tells_our_numbers_from_floats_is_found_out(units):
    ratio = 2.0 * units.m / (30 * units.cm)
    with pytest.raises(duals.DerivativeLostError, match="another value"):
        duals.jacobian(lambda x: ratio ** x[0])(X)
