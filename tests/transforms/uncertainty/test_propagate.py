"""`propagate`, against closed forms."""

import math
import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import duals

COV = np.array([[0.04, 0.003], [0.003, 0.001]])


def cartesian(p):
    return np.array([p[0] * math.cos(p[1]), p[0] * math.sin(p[1])])


def rotated(r, angle, cov):
    jacobian = np.array([[np.cos(angle), -r * np.sin(angle)], [np.sin(angle), r * np.cos(angle)]])
    return jacobian @ cov @ jacobian.T


@dataclass
class Cell:
    volts: float
    ohms: np.ndarray
    count: int = 2
    name: str = "cell"


def currents(cell, gain=1.0):
    each = gain * cell.volts / cell.ohms
    return {"each": each, "total": each[: cell.count].sum(), "unit": "A"}


def test_correlated_inputs():
    compiled = duals.jit(lambda x, cov: duals.propagate(cartesian, x, cov=cov))
    for r, cov in ((2.0, COV), (3.0, 2 * COV), (3.0, np.ones((2, 2)))):
        for result in (duals.propagate(cartesian, [r, 0.6], cov=cov), compiled(np.array([r, 0.6]), cov)):
            assert_allclose(result.value, cartesian([r, 0.6]))
            assert_allclose(result.cov, rotated(r, 0.6, cov))
            assert_allclose(result.std**2, np.diag(rotated(r, 0.6, cov)))
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


@pytest.mark.parametrize(
    "std", [Cell(0.3, 0.1), Cell(0.3, np.array([0.1, 0.1]), 0), {"ohms": [0.1, 0.1], "volts": 0.3}]
)
def test_containers_in_and_out(std):
    result = duals.propagate(currents, Cell(6, np.array([2.0, 3.0])), 2.0, std=std)
    slopes = 2 * np.array([[1 / 2, -6 / 4, 0], [1 / 3, 0, -6 / 9], [5 / 6, -6 / 4, -6 / 9]]) * [0.3, 0.1, 0.1]
    assert_allclose(result.cov, slopes @ slopes.T)
    assert_allclose([*result.std["each"], result.std["total"]], np.linalg.norm(slopes, axis=1))
    assert (result.value["total"], result.value["unit"]) == (10, "A")


def test_an_exact_input_does_no_harm_with_an_infinite_slope():
    result = duals.propagate(lambda p: np.sqrt(p["a"]) + p["b"], {"a": 0.0, "b": 1}, std={"a": None, "b": 2})
    assert result.std == 2


def test_a_count_has_a_place_in_cov_but_no_variance():
    x, f = {"n": 3, "a": 2.0}, lambda p: p["a"] * len(range(p["n"]))
    assert duals.propagate(f, x, cov=np.diag([0, 4])).std == duals.propagate(f, x, std={"a": 2}).std == 6
    for spread in ({"cov": np.eye(2)}, {"std": {"n": 1, "a": 2}}):
        with pytest.raises(duals.DualsError, match="make it a float"):
            duals.propagate(f, x, **spread)


def test_a_std_for_a_declared_int_is_refused_even_if_it_equals_that():
    with pytest.raises(duals.DualsError, match="make it a float"):
        duals.propagate(currents, Cell(1.0, np.ones(1), 1), std={"volts": 1, "ohms": 1, "count": 1})


def test_a_long_result_needs_no_covariance():
    t = np.linspace(0, 1, 200_000)
    result = duals.propagate(lambda p: p[0] + p[1] * t, [1, 2], std=0.5)
    assert_allclose(result.std, 0.5 * np.hypot(1, t))
    assert "199,994 more" in str(result) and "f[199999] = 3.00 ± 0.71" in str(result)


def test_it_is_differentiable():
    slope = duals.grad(lambda x: duals.propagate(np.prod, x, std=[0.4, 0.3]).std)([1.0, 1.0])
    assert_allclose(slope, [0.09 / 0.5, 0.16 / 0.5])


def test_the_budget():
    x = {"cell": Cell(1.0, np.ones(11)), "gain": [3.0]}
    cov = np.diag([1.0] + [1 / 11] * 11 + [4.0])
    cov[0, -1] = cov[-1, 0] = -1
    result = duals.propagate(lambda p: p["cell"].volts + p["cell"].ohms.sum() + p["gain"][0], x, cov=cov)
    assert [line.split() for line in str(result).splitlines()] == [
        ["f", "=", "15.0", "±", "2.0"],
        ["input", "value", "std", "slope", "share"],
        ["cell.volts", "1", "1", "1", "25.0%"],
        ["cell.ohms", "(11", "entries)", "25.0%"],
        ["gain[0]", "3", "2", "1", "100.0%"],
        ["(correlations)", "-50.0%"],
    ]


@pytest.mark.parametrize(
    ("value", "std", "text"),
    [
        (1234.5, 0.0996, "1234.50 ± 0.10"),
        (6.626e-34, 3e-37, "6.6260e-34 ± 3.0e-37"),
        (0, 1, "0 ± 1"),
        (2, 0, "2 ± 0"),
    ],
)
def test_a_value_is_rounded_to_its_uncertainty(value, std, text):
    assert str(duals.propagate(lambda x: x, value, std=std)).startswith(f"f = {text}\n")


@pytest.mark.parametrize(
    ("spread", "message"),
    [
        ({}, "either"),
        ({"std": 1, "cov": np.eye(3)}, "either"),
        ({"std": [1, -1, 1]}, r"x\[1\] is -1"),
        ({"std": [1, 1, np.nan]}, r"x\[2\] is nan"),
        ({"std": [1, 1]}, "shape"),
        ({"std": 1j}, "real"),
        ({"cov": [1, 1, 1]}, "use std="),
        ({"cov": np.eye(2)}, "has 3 entries"),
        ({"cov": np.diag([1, -1e-30, 1])}, r"x\[1\] is a negative"),
        ({"cov": np.diag([1, np.inf, 1])}, "not finite"),
        ({"cov": np.tril(np.ones((3, 3)))}, "not symmetric"),
        ({"cov": [[1e9, 0, 0], [0, 1e-9, 3e-9], [0, 3e-9, 1e-9]]}, r"x\[1\] and x\[2\] means a correlation"),
        ({"cov": [[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]]}, "contradict"),
    ],
)
def test_a_false_spread_is_refused(spread, message):
    compiled = duals.jit(lambda x, spread: duals.propagate(np.sum, x, **spread).std)
    assert compiled(np.ones(3), {"cov": np.eye(3) / 3}) == compiled(np.ones(3), {"std": [1.0, 0.0, 0.0]}) == 1
    with pytest.raises(duals.DualsError, match=message):
        duals.propagate(np.sum, np.ones(3), **spread)
    with pytest.raises(duals.DualsError, match=message):
        compiled(np.ones(3), spread)


def test_pandas_labels_must_be_in_order():
    x, std = pd.Series({"a": 1.0, "b": 2.0}), pd.Series({"a": 0.1, "b": 0.2})
    assert_array_equal(duals.propagate(lambda x: 1 * x, x, std=std).std, std)
    table = pd.DataFrame(np.eye(2), ["b", "a"], ["b", "a"])
    for given, spread in ((x, {"std": std[::-1]}), (x.to_dict(), {"cov": table})):
        with pytest.raises(duals.DualsError, match="another order"):
            duals.propagate(lambda x: x, given, **spread)


def test_none_in_a_list_and_a_series_for_a_dict():
    assert duals.propagate(np.sum, [1.0, 2.0], std=[0.5, None]).std == 0.5
    assert duals.propagate(lambda p: p["a"], {"a": 1.0, "b": 2.0}, std=pd.Series({"b": 3, "a": 4})).std == 4


def test_a_complex_number_has_two_parts():
    x, f = {"z": 1 + 2j, "n": 2, "gain": 3.0}, lambda p: p["gain"] * p["z"].conjugate() * len(range(p["n"]))
    for spread in ({"std": {"z": 0.5 + 1j, "gain": 2}}, {"cov": np.diag([0.25, 0, 4, 1])}):
        result = duals.propagate(f, x, **spread)
        assert (result.value, result.std) == (6 - 12j, 5 + 10j)
        assert_allclose(result.cov, [[25, -32], [-32, 100]])
        assert "f.imag = -12 ± 10" in str(result) and "z.imag" in str(result)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_a_deviation_whose_square_is_out_of_range(size):
    def scaled(x):
        return duals.propagate(lambda p: size * (p[0] + p[1]) + p[2], x, cov=np.diag([0.09, 0.16, 0]))

    x = np.array([1.0, 2.0, 0.0])
    for result in (
        duals.propagate(np.sum, size * x, std=[0.3 * size, 0.4 * size, 0]),
        scaled(x),
        duals.jit(scaled)(x),
    ):
        assert_allclose(result.std, 0.5 * size)
        assert "36.0%" in str(result) and f"± {0.5 * size:.1e}" in str(result)


def test_the_slope_by_a_variance_that_is_zero():
    def std(variances):
        return duals.propagate(lambda p: 3 * p[0] + 2 * p[1], [1.0, 1.0], cov=np.diag(variances)).std

    assert_allclose(duals.grad(std)([0.0, 4.0]), [9 / 8, 4 / 8])


@pytest.mark.filterwarnings("ignore:duals.jit runs")
@pytest.mark.parametrize("wrap", [lambda f: f, duals.jit])
@pytest.mark.parametrize("degree", [1, 2, 3, 4])
def test_a_variance_that_cancels_is_right_or_refused(degree, wrap):
    years, y = np.arange(1990, 2021.0), np.random.default_rng(0).normal(size=31)
    best = np.polyfit(years, y, degree)
    cov = duals.fit_covariance(lambda p: np.polyval(p, years) - y, best)
    std = wrap(lambda p, cov: duals.propagate(lambda p: np.polyval(p, 2005.0), p, cov=cov).std)
    if degree > 2:
        with pytest.raises(duals.DualsError, match="lost in the rounding of cov"):
            std(best, cov)
    else:
        centred = np.polyfit(years - 2005, y, degree, cov=True)[1]
        assert std(best, cov) == pytest.approx(np.sqrt(centred[-1, -1]), rel=1e-4)


@pytest.mark.parametrize("f", [np.sum, lambda x: np.sum(x) - 1])
def test_a_constraint_has_no_variance(f):
    shares = np.array([0.1, 0.2, 0.7])
    assert duals.propagate(f, shares, cov=(np.diag(shares) - np.outer(shares, shares)) / 30).std < 1e-8


def test_a_common_error_leaves_the_residuals():
    found = duals.propagate(lambda x: x - x.mean(), np.array([1.0, 2.0, 3.0001]), cov=np.full((3, 3), 0.3))
    assert np.all(found.std < 1e-14)
