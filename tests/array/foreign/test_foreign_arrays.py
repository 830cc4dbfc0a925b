"""Arrays whose behaviour is not that of a float ndarray: objects and pandas."""

import numpy as np
import pandas as pd
import pytest

import duals
from duals._array.ufuncs import UFUNCS
from tests.witness import MODES, differences

X = np.array([0.3, 0.7, 1.4])

TAKEN_FOR_REAL = {
    "imag": lambda x: np.array([x[0] * 1j, x[1] + 2j * x[2]]).imag,
    "real": lambda x: np.real(np.asarray(x * (1 + 2j))) ** 2,
    "made complex later": lambda x: np.exp(1j * np.asarray(x)).imag,
    "norm": lambda x: abs(np.linalg.norm(np.array([x[0] + 1j, 2 + x[1] * 1j]))),
}


@pytest.mark.parametrize("x", [X, np.zeros(3)])
@pytest.mark.parametrize("name", TAKEN_FOR_REAL)
def test_complex_entries_are_not_taken_for_real(name, x):
    f = TAKEN_FOR_REAL[name]
    for transform in (duals.jacobian(f, mode="forward"), duals.jacobian(f, mode="reverse")):
        for call, of in ((transform, f), (duals.jacobian(transform), transform), (duals.jit(transform), f)):
            np.testing.assert_allclose(call(x), differences(of, x), atol=1e-9)


@pytest.mark.parametrize("mode", MODES)
def test_complex_objects_that_are_read_by_entry_work(mode):
    def transmitted(x):
        layer = np.array([[np.cos(x[0]), 1j * np.sin(x[0]) / x[1]], [1j * x[1], x[2]]])
        return abs((layer @ layer)[0, 1]) ** 2

    slope, aux = duals.grad(lambda x: (transmitted(x), duals.stop_gradient(x)), mode=mode, has_aux=True)(X)
    np.testing.assert_allclose(slope, differences(transmitted, X))
    np.testing.assert_array_equal(aux, X)


@pytest.fixture
def table():
    return pd.DataFrame({"t": [1.0, 2, 4], "y": [2.0, np.nan, 1]})


@pytest.mark.parametrize(
    "f",
    [
        lambda x, table: (table.t * x).std(),
        lambda x, table: (table.y * x).sum(),
        lambda x, table: (table * x[0]).mean(),
        lambda x, table: table.t * x * table.t[::-1],
        lambda x, table: (table.t * x).to_numpy(),
    ],
)
@pytest.mark.parametrize("mode", MODES)
def test_what_pandas_does_differently_is_refused(f, mode, table):
    with pytest.raises(duals.DualsError, match="Convert your data"):
        duals.jacobian(f, mode=mode)(X, table)


def test_plain_arithmetic_on_columns_works(table):
    def fit(x):
        return np.sum((x[0] * np.exp(-table.t * x[1]) - x[2]) ** 2), 2 * x

    for transform in (duals.grad(fit, has_aux=True), duals.jit(duals.grad(fit, has_aux=True))):
        for x in (X, 2 * X):
            slope, aux = transform(x)
            np.testing.assert_allclose(slope, differences(lambda x: fit(x)[0], x), atol=1e-9)
            np.testing.assert_array_equal(aux, 2 * x)


def test_random_batches_are_not_taken_for_a_difference(table):
    random = np.random.default_rng(0)
    slope = duals.grad(lambda x: np.sum(table.t * x) + random.normal(), mode="reverse")(X)
    np.testing.assert_array_equal(slope, table.t)


def test_jit_alone_compiles_complex_entries():
    np.testing.assert_allclose(duals.jit(TAKEN_FOR_REAL["made complex later"])(X), np.sin(X))


OBJECT_UFUNCS = [
    ufunc
    for ufunc in UFUNCS
    if {"O->O", "OO->O"} & set(ufunc.types) and {"d->d", "dd->d"} & set(ufunc.types) and not ufunc.signature
]


@pytest.mark.parametrize("ufunc", OBJECT_UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_each_ufunc_finds_what_it_needs_on_an_entry(ufunc):
    def f(x):
        entries = np.asarray(x)
        return ufunc(*(entries, entries[::-1])[: ufunc.nin])

    x = np.array([0.3, 0.7]) + (ufunc is np.arccosh)
    entries = f(duals.Dual.variables(x))
    np.testing.assert_allclose(
        [getattr(y, "partials", [0, 0]) for y in entries], differences(f, x), atol=1e-9
    )
    np.testing.assert_allclose(duals.jacobian(f)(x), differences(f, x), atol=1e-9)


def test_the_conjugate_of_a_real_array_is_that_array():
    def f(x):
        x = x.copy()
        x.conj()[0] = 1
        return x

    np.testing.assert_allclose(duals.jacobian(f)(X), differences(f, X), atol=1e-9)


def test_jit_leaves_pandas_its_own_meanings(table):
    compiled = duals.jit(lambda k: (table["t"] * k).std())
    with pytest.warns(UserWarning, match="to_numpy"):
        assert compiled(2.0) == pytest.approx(np.std([2, 4, 8], ddof=1))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: pd.Series(x).groupby([0, 1, 0]).sum().to_numpy(),
        lambda x: pd.Series(x).rolling(2).mean().to_numpy(),
    ],
)
def test_an_error_that_only_our_numbers_cause_is_a_refusal(f):
    with pytest.raises(duals.DerivativeLostError, match="cannot follow pandas"):
        duals.jacobian(f)(X)


def test_an_error_that_floats_cause_too_stays_as_it_is():
    with pytest.raises(KeyError):
        duals.jacobian(lambda x: pd.Series(x)["missing"])(X)


def test_a_nan_that_pandas_does_not_know_is_found_out():
    with pytest.raises(duals.DerivativeLostError, match="another value"):
        duals.grad(lambda x: x[0] * (2 if pd.isna(x[1] * np.nan) else 3))(X)


@pytest.mark.parametrize("dtype", [object, type(np.dtype(float))])
def test_no_dtype_of_a_ufunc_drops_the_derivative(dtype):
    np.testing.assert_array_equal(duals.jacobian(lambda x: x + np.add(x, 1, dtype=dtype))(X), 2 * np.eye(3))


def test_flat_compares_entry_by_entry():
    def f(x):
        return float(x[0]) * x * (x.flat > 0.5) * (np.arange(3.0).flat != 1) * np.isfinite(x.flat)

    np.testing.assert_allclose(duals.jacobian(f)(X), differences(f, X), atol=1e-9)
