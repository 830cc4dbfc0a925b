"""`flatten`."""

import pickle
from dataclasses import dataclass, make_dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from numpy.typing import NDArray
from scipy import optimize

import duals


@dataclass
class Model:
    gain: float
    w: NDArray[np.float64]
    at: NDArray[np.int64]
    power: "int" = 2
    shape: tuple[int, ...] = (1, 2)
    name: str = "fit"


def test_the_order_and_the_way_back():
    x = {"b": np.arange(6.0).reshape(2, 3).T, "a": (7.0, {"z": 1 + 2j}), "s": np.float32(8), "off": None}
    vector, unflatten = duals.flatten(x)
    assert vector.dtype == np.float64
    assert_array_equal(vector, [0, 3, 1, 4, 2, 5, 7, 1, 8, 2])
    back = pickle.loads(pickle.dumps(unflatten))(2 * vector)
    assert_array_equal(back["b"], 2 * x["b"])
    assert (back["a"], back["s"], back["off"]) == ((14, {"z": 2 + 4j}), 16, None)
    assert (type(back["a"][0]), type(back["s"])) == (float, np.float32)


@pytest.mark.parametrize(
    "x", [3, 3.0, [3], np.array([[3]]), pd.Series([3], ["a"])], ids=lambda x: type(x).__name__
)
def test_any_input(x):
    vector, unflatten = duals.flatten(x)
    assert vector.dtype == np.float64 and vector.shape == (1,)
    assert np.shape(unflatten([0.5])) == np.shape(x) and np.all(unflatten([0.5]) == 0.5)


def test_nothing_is_shared():
    x = np.ones(2)
    vector, unflatten = duals.flatten(x)
    assert not np.shares_memory(vector, x) and not np.shares_memory(unflatten(vector), vector)


def test_an_empty_one():
    vector, unflatten = duals.flatten({"name": "x"})
    assert vector.shape == (0,) and unflatten(vector) == {"name": "x"}


@pytest.mark.parametrize("vector", [np.ones(3), np.ones((2, 1)), np.ones(2) * 1j])
def test_another_vector_is_refused(vector):
    with pytest.raises(duals.DualsError, match="real vector of 2 entries"):
        duals.flatten([1.0, 2.0])[1](vector)


def test_fields_declared_as_ints_stay_out():
    vector, unflatten = duals.flatten(Model(1, np.array([2, 3]), np.array([1, 0])))
    assert_array_equal(vector, [1, 2, 3])
    back = unflatten(vector + 0.5)
    assert (back.gain, *back.w, *back.at, back.power, back.shape) == (1.5, 2.5, 3.5, 1, 0, 2, (1, 2))


@pytest.mark.parametrize("wrap", [lambda f: f, duals.jit], ids=["plain", "jit"])
def test_undeclared_integers_are_fitted_unless_they_are_counts(wrap):
    start, unflatten = duals.flatten({"sum": 1, "years": 4, "rate": 0.05, "at": np.array([0, 1])})

    def residual(vector):
        p = unflatten(vector)
        total = p["sum"] * np.prod([1 + p["rate"] for _ in range(p["years"])])
        return np.array([total, p["rate"]])[p["at"]] - [3, 0.1]

    best = unflatten(optimize.least_squares(residual, start, wrap(duals.jacobian(residual)), gtol=1e-14).x)
    assert_allclose([best["sum"], best["rate"]], [3 / 1.1**4, 0.1], rtol=1e-6)
    assert unflatten(start + 0.3)["years"] == best["years"] == 4


def test_it_is_differentiated_both_ways():
    _, unflatten = duals.flatten({"z": np.ones(1) * 1j, "a": 1.0})

    def f(vector):
        p = unflatten(vector)
        again, _ = duals.flatten({"square": p["z"] ** 2, "twice": 2 * p["a"], "name": "x"})
        return again

    for jacobian in (duals.jacobian(f), duals.jacobian(f, mode="reverse"), duals.jit(duals.jacobian(f))):
        assert_array_equal(jacobian(np.array([1.0, 2.0, 3.0])), [[2, 0, -6], [0, 2, 0], [6, 0, 2]])


def test_compiled_code_sees_a_mask_change():
    mask = np.array([True, False])
    vector, unflatten = duals.flatten({"w": np.array([1.0, 2.0]), "mask": mask})
    total = duals.jit(lambda v: np.sum(unflatten(v)["w"] * unflatten(v)["mask"]))
    assert total(vector) == 1
    mask[1] = True
    assert total(vector) == 3


def test_a_gradient_lines_up_with_its_input():
    x = Model(3.0, np.ones(2), np.array([1, 0]))
    slopes = duals.grad(lambda p: p.gain**p.power + p.w[p.at[0]])(x)
    assert_array_equal(duals.flatten(slopes)[0], [6, 0, 1])


@pytest.mark.parametrize(
    ("annotation", "size"),
    [
        *((x, 1) for x in (int, "int | None", list[int], "npt.NDArray[np.uint8]", NDArray[np.integer])),
        *(
            (x, 2)
            for x in (float, int | float, dict[int, float], tuple[np.ndarray, int], np.ndarray, "Point")
        ),
    ],
)
def test_which_annotations_declare_an_int(annotation, size):
    assert duals.flatten(make_dataclass("P", [("a", float), ("b", annotation)])(1.0, 2))[0].size == size


@pytest.mark.filterwarnings("ignore:duals.jit runs")
@pytest.mark.parametrize("dtype", [int, float])
def test_a_series_keeps_its_meaning_or_is_refused(dtype):
    column = pd.Series([1, 2, 3], list("abc"), dtype)
    start, unflatten = duals.flatten({"column": column, "scale": 2.0})
    pd.testing.assert_series_equal(unflatten(start)["column"], column)
    pd.testing.assert_series_equal(unflatten(start + 0.5)["column"], column + 0.5)

    def spread(v):
        return unflatten(v)["column"].std()

    assert duals.jit(spread)(2 * start) == 2
    for wrap in (lambda f: f, duals.jit):
        assert_allclose(wrap(duals.grad(lambda v: np.sum(unflatten(v)["column"] ** 2)))(start), [2, 4, 6, 0])
        with pytest.raises(duals.DualsError, match="another value on plain floats"):
            wrap(duals.grad(spread))(start)
