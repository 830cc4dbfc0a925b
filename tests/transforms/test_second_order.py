"""Hessians of array functions, and the value and the gradient that come with them."""

import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from numpy.testing import assert_allclose

import duals
from tests.witness import MODES, differences, each_mode

every_mode = pytest.mark.parametrize("mode", [*MODES, "auto"])
each_way = pytest.mark.parametrize("way", [lambda f: f, duals.jit], ids=["plain", "jit"])

X = np.array([0.5, -1.0, 2.0])
W = np.random.default_rng(0).normal(size=(20, 2, 3))


def waves(x, count=2):
    return np.sin(np.tensordot(x, W[:count], (-1, -1)))


def expected(x, count=2):
    w, phase = W[:count], W[:count] @ x
    curvature = -np.sin(phase)[..., None, None] * w[..., None] * w[..., None, :]
    return np.sin(phase), np.cos(phase)[..., None] * w, curvature


def assert_all_close(found, wanted):
    for part, reference in zip(found, wanted, strict=True):
        assert_allclose(part, reference, 1e-12, 1e-14, strict=True)


@each_way
@every_mode
@pytest.mark.parametrize(("count", "chunk"), [(0, None), (1, None), (2, 2), (20, None)])
def test_an_array_function(way, mode, count, chunk):
    assert_all_close([way(duals.hessian(waves, mode=mode, chunk=chunk))(X, count)], expected(X, count)[2:])
    together = way(duals.value_grad_and_hessian(waves, mode=mode, chunk=chunk))
    assert_all_close(together(X, count), expected(X, count))


@each_mode
def test_a_result_of_one_entry_keeps_its_axes(mode):
    assert duals.hessian(lambda x: x[:1] ** 2, mode=mode)(X).shape == (1, 3, 3)
    assert duals.hessian(lambda x: x[:, :1] ** 2, mode=mode, batch_ndim=1)(W[0]).shape == (2, 1, 3, 3)


@each_way
@every_mode
def test_the_structure_of_the_output_is_outside(way, mode):
    def f(p, t):
        return {"curve": p["x"] * t**2, "area": t * np.sum(p["x"] ** 2)}, {"twice": 2 * t, "name": "aux"}

    options = {"argnums": (0, 1), "mode": mode, "has_aux": True}
    (value, aux), slope, second = way(duals.value_grad_and_hessian(f, **options))({"x": X}, 3.0)
    assert aux == {"twice": 6, "name": "aux"}
    assert_all_close(value.values(), [9 * X, 3 * X @ X])
    assert_all_close([slope["curve"][1], slope["area"][0]["x"]], [6 * X, 6 * X])
    alone, same_aux = way(duals.hessian(f, **options))({"x": X}, 3.0)
    assert same_aux == aux
    for found in (second, alone):
        curve, area = found["curve"], found["area"]
        assert_all_close([curve[0]["x"][0]["x"], curve[1][1]], [np.zeros((3, 3, 3)), 2 * X])
        assert_all_close([curve[0]["x"][1], curve[1][0]["x"], area[0]["x"][0]["x"]], [6 * np.eye(3)] * 3)
        assert_all_close([area[1][0]["x"], area[1][1]], [2 * X, 0.0])


@each_way
@every_mode
def test_batches(way, mode):
    points = np.array([X, 2 * X, X[::-1], -X])
    found = way(duals.value_grad_and_hessian(waves, mode=mode, batch_ndim=1))(points)
    assert_all_close(found, map(np.array, zip(*map(expected, points), strict=True)))
    with pytest.raises(ValueError, match="mixes"):
        duals.hessian(lambda x: x * x.sum(), mode=mode, batch_ndim=1)(points)


@each_way
@each_mode
def test_complex_results_in_single_precision(way, mode):
    def f(x):
        return np.exp(1j * x) * x[0]

    found = way(duals.value_grad_and_hessian(f, mode=mode))(X.astype(np.float32))
    wanted = f(X), differences(f, X), differences(lambda x: differences(f, x), X)
    for part, reference in zip(found, wanted, strict=True):
        assert_allclose(part, reference.astype(np.complex64), atol=1e-6, strict=True)


@each_mode
def test_executors_and_progress(mode, capsys):
    pytest.importorskip("tqdm")
    for pool in (ThreadPoolExecutor(2), ProcessPoolExecutor(1, get_context("spawn"))):
        with pool:
            together = duals.value_grad_and_hessian(
                np.cumprod, mode=mode, chunk=2, executor=pool, progress=True
            )
            value, slope, second = together(X)
        assert_allclose(value, np.cumprod(X))
        assert_allclose(slope, differences(np.cumprod, X), atol=1e-9)
        assert_allclose(second, differences(lambda x: differences(np.cumprod, x), X), atol=1e-7)
        assert "3/3" in capsys.readouterr().err


@every_mode
@pytest.mark.parametrize("f", [lambda x: np.sum(waves(x)), waves])
def test_f_runs_once(mode, f):
    runs = []
    duals.value_grad_and_hessian(lambda x: runs.append(1) or f(x), mode=mode)(X)
    assert len(runs) == 1


def test_an_iterator_is_not_used_up_by_the_choice_of_a_mode():
    def f(x, gains):
        return sum(gains) * waves(x[:3], 20)

    assert_allclose(duals.hessian(f)(X, iter([1, 2])), 3 * expected(X, 20)[2])
    assert_allclose(duals.jacobian(f)(np.tile(X, 11), iter([1, 2]))[..., :3], 3 * expected(X, 20)[1])


@each_way
def test_a_scalar_gives_scalars(way):
    found = way(duals.value_grad_and_hessian(lambda t: t**3))(2)
    assert found == (8, 12, 12) and {*map(type, found)} == {np.float64}


def test_the_results_share_no_memory():
    x = X.copy()
    parts = [x, *duals.value_grad_and_hessian(np.exp)(x)]
    assert not any(np.shares_memory(a, b) for at, a in enumerate(parts) for b in parts[:at])


@each_mode
def test_inside_another_transform(mode):
    together = duals.value_grad_and_hessian(lambda t: np.stack([t**4, np.sin(t)]))
    slopes = duals.jacobian(together, mode=mode)(2.0)
    assert_allclose(slopes, [[32, np.cos(2)], [48, -np.sin(2)], [48, -np.cos(2)]])


def test_it_pickles():
    copy = pickle.loads(pickle.dumps(duals.value_grad_and_hessian(waves, mode="reverse")))
    assert_all_close(copy(X), expected(X))


@pytest.mark.parametrize("transform", [duals.hessian, duals.value_grad_and_hessian])
def test_the_size_of_the_output_counts_in_a_refusal(transform):
    with pytest.raises(MemoryError, match="100,000,000 x 10,000"):
        transform(np.sin)(np.ones(10_000))


@each_mode
def test_the_witness_sees_each_output(mode):
    assert_allclose(duals.hessian(lambda t: np.stack([t, abs(t) ** 2]), mode=mode)(0.0), [0, 2])
    for transform in (duals.hessian, duals.value_grad_and_hessian):
        with pytest.raises(duals.DerivativeLostError, match="order 2"):
            transform(lambda t: np.stack([t, t * t if t != 0 else 0 * t]), mode=mode)(0.0)
