"""What transforms take and give, and how they nest."""

import collections
import inspect
import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import duals
from tests.witness import MODES, differences

each_mode = pytest.mark.parametrize("mode", [*MODES, "auto"])
Pair = collections.namedtuple("Pair", "a b")


def cubes(x):
    return np.sum(x**3)


@each_mode
@pytest.mark.parametrize(
    "x",
    [
        2,
        np.float32(2),
        np.array(2.0),
        [1, 2],
        ((1, 2.0), (3, 4)),
        [],
        np.arange(6, dtype=np.uint8)[::-2],
        np.broadcast_to(2.0, (2, 3)),
        np.ones(3, np.float32),
        np.ones(3, ">f8"),
        pd.Series([1.0, 2.0], index=[7, 3]),
    ],
    ids=repr,
)
def test_inputs(x, mode):
    plain = np.asarray(x, np.float32 if np.asarray(x).dtype == np.float32 else float)
    assert_array_equal(duals.grad(cubes, mode=mode)(x), 3 * plain**2, strict=True)


@each_mode
@pytest.mark.parametrize("chunk", [None, 1, 2])
def test_containers_nest_the_output_outside_the_input(mode, chunk):
    jacobian = duals.jacobian(lambda p: {"y": p["s"] * p["t"].a, "z": p["t"].b}, mode=mode, chunk=chunk)
    found = jacobian({"s": 2, "t": Pair([3, 4], 5)})
    np.testing.assert_equal(found["y"], {"s": [3, 4], "t": (2 * np.eye(2), [0, 0])})
    np.testing.assert_equal(found["z"], {"s": 0, "t": ([0, 0], 1)})
    assert type(found["y"]["t"]) is Pair


@each_mode
def test_argnums_and_aux(mode):
    def f(a, b, *, c):
        return a * b**2 * c, {"twice": 2 * a, "note": "text"}

    aux, options = {"twice": 4, "note": "text"}, {"mode": mode, "has_aux": True}
    assert duals.grad(f, 1, **options)(2, b=3, c=1) == (12, aux)
    assert duals.jacobian(f, **options)(2, 3, c=1) == (9, aux)
    assert duals.hessian(f, (0, 1), **options)(2, 3, c=1) == (((0, 6), (6, 4)), aux)
    for transform in (duals.value_and_grad, duals.value_and_jacobian):
        assert transform(f, (1, 0), **options)(2, 3, c=1) == ((18, aux), (12, 9))
    assert duals.derivative(f, 2, argnums=1, has_aux=True)(2, 3, c=1) == (4, aux)
    assert inspect.signature(duals.grad(f)) == inspect.signature(f)


@each_mode
def test_directional_transforms(mode):
    def f(x):
        return np.sin(x) * x[0, 1]

    def g(x):
        return cubes(f(x))

    x, v = np.random.default_rng(0).normal(size=(2, 2, 3))
    jacobian, hessian = differences(f, x), differences(lambda x: differences(g, x), x)
    assert_allclose(duals.jvp(f, x, v)[1], np.tensordot(jacobian, v), atol=1e-9)
    assert_allclose(duals.vjp(f, x)[1](v), np.tensordot(v, jacobian), atol=1e-9)
    assert_allclose(duals.jacobian_column(f, 4)(x), jacobian[..., 1, 1], atol=1e-9)
    assert_allclose(duals.hessian(g, mode=mode, chunk=4)(x), hessian, atol=1e-7)
    assert_allclose(duals.hessian_entry(g, 1, -1)(x), hessian[0, 1, 1, 2], atol=1e-7)
    assert_allclose(duals.hvp(g, mode=mode)(x, v), np.tensordot(hessian, v), atol=1e-7)


def test_derivative_of_any_order():
    assert [duals.derivative(lambda x: x**4, n)(2) for n in range(6)] == [16, 32, 48, 48, 24, 0]
    assert_array_equal(duals.derivative(abs)(3 + 4j), np.float64(0.6), strict=True)


@each_mode
@pytest.mark.parametrize(
    "build", [list, tuple, np.array, lambda y: np.sqrt(np.array(y[:1] * 2)) * [0, 0] + y]
)
def test_outputs_built_from_scalars(build, mode):
    jacobian = duals.jacobian(lambda x: build([x[0] * x[1], 1.0]), mode=mode)
    assert_array_equal(jacobian([2, 3]), [[3, 2], [0, 0]])


@each_mode
def test_constants_and_stopped_values_have_slope_zero(mode):
    assert_array_equal(duals.jacobian(lambda x: np.ones(3), mode=mode)([1, 2]), np.zeros((3, 2)))
    assert duals.grad(lambda x: x * duals.stop_gradient(x) ** 2, mode=mode)(3) == 9


@each_mode
def test_results_belong_to_the_caller(mode):
    x = np.ones(3)
    for result in (*duals.value_and_jacobian(lambda x: x, mode=mode)(x), duals.grad(np.sum, mode=mode)(x)):
        assert type(result) is np.ndarray and result.flags.writeable and not np.shares_memory(result, x)


def test_pullback_survives_changes_to_inputs_and_constants():
    x, c = np.array([1.0, 2.0]), np.array([3.0, 4.0])
    pullback = duals.vjp(lambda x: x * x * c, x)[1]
    x[:] = c[:] = 0
    assert [pullback([1, 1]).tolist() for _ in range(2)] == [[6, 16]] * 2


@each_mode
def test_broadcasting_of_every_shape_is_undone(mode):
    c = np.arange(6.0).reshape(1, 2, 1, 3)
    for shape in [(2, 1, 1), (1, 1), (4, 1), (1, 3), (2, 4, 1), (2, 1, 1, 1), (1,)]:

        def f(x):
            return np.sum(x * c) + np.sum(x)

        assert_allclose(duals.grad(f, mode=mode)(np.ones(shape)), differences(f, np.ones(shape)))


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(MODES, MODES)))
def test_no_perturbation_confusion(outer, inner):
    assert duals.grad(lambda x: x * duals.grad(lambda y: x + y, mode=inner)(x), mode=outer)(3) == 1
    assert duals.grad(lambda x: x * duals.grad(lambda y: x * y, mode=inner)(2), mode=outer)(3) == 6
    third = duals.jacobian(duals.hessian(cubes, mode=inner), mode=outer)([1, 2])
    assert_array_equal(third.ravel(), [6, 0, 0, 0, 0, 0, 0, 6])
