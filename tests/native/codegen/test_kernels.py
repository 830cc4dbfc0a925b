"""Compiled loops: their arithmetic, their threads, and the portable path."""

import concurrent.futures
import multiprocessing
import os
import tracemalloc

import mpmath
import numpy as np
import pytest

import duals
from tests.benchmarks.more_workloads import MORE_WORKLOADS
from tests.benchmarks.workloads import WORKLOADS, rosenbrock
from tests.witness import each_mode


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [("exp", -700, 700), ("log", 0.5, 2), ("sin", -1e4, 1e4), ("cos", -1e4, 1e4), ("tanh", -3, 3)],
)
def test_vector_math_is_within_4_ulp(either_machine, name, low, high):
    x = np.random.default_rng(0).uniform(low, high, 1003)
    with mpmath.workdps(40):
        expected = np.array([float(getattr(mpmath, name)(mpmath.mpf(entry))) for entry in x])
    np.testing.assert_array_max_ulp(duals.jit(getattr(np, name))(x), expected, 4)


@pytest.mark.parametrize("name", ["exp", "cosh", "tanh"])
def test_our_own_exponentials_at_the_ends_of_their_range(name):
    tiny, far = np.logspace(-320, 0, 200), np.linspace(705, 750, 300)
    edges = [0, 709.78, 709.79, 710.47, 710.48, 745.1, 745.2, 1e300, np.inf]
    x = np.concatenate([tiny, far, np.linspace(0, 25, 300), edges])
    x = np.concatenate([x, -x])
    with mpmath.workdps(40):
        expected = np.array([float(getattr(mpmath, name)(min(max(entry, -800), 800))) for entry in x])
    compiled = duals.jit(getattr(np, name))
    assert np.isnan(compiled(np.full_like(x, np.nan))).all()
    np.testing.assert_array_max_ulp(compiled(x), expected, 3)
    assert np.array_equal(np.signbit(compiled(x)), np.signbit(x) & (name == "tanh"))


@pytest.mark.parametrize("f", [np.exp, np.cosh, np.tanh])
def test_an_exponential_has_the_same_bits_written_out_or_called(f):
    x = np.random.default_rng(0).normal(size=1003)
    called, _, first = duals.jit(lambda x: (f(x), np.sin(x), f(x[0])))(x)
    np.testing.assert_array_equal(duals.jit(f)(x), called)
    assert first == called[0]


@pytest.mark.parametrize("workload", WORKLOADS + MORE_WORKLOADS, ids=lambda workload: workload.name)
def test_workloads_equal_the_plain_call(either_machine, workload):
    f, x = workload.build(np)
    plain = getattr(duals, workload.task)(f)
    expected = plain(x)
    np.testing.assert_allclose(duals.jit(plain)(x), expected, rtol=1e-9, atol=1e-12 * np.abs(expected).max())


def waves(x):
    return np.sum(np.sin(x) ** 2 * np.exp(-x))


def test_results_do_not_depend_on_threads(monkeypatch):
    x = np.random.default_rng(0).random(300_001)
    results = []
    for threads in ("1", "2", "5"):
        monkeypatch.setenv("DUALS_NUM_THREADS", threads)
        compiled = duals.jit(duals.value_and_grad(waves))
        results += [compiled(x) for _ in range(3)]
    for result in results:
        np.testing.assert_equal(result, results[0])
    assert results[0][0] == pytest.approx(waves(x), rel=1e-13)


def test_long_float32_sums_keep_their_digits():
    x = np.full(3_000_000, 0.1, np.float32)
    assert duals.jit(np.sum)(x) == pytest.approx(3e5, rel=1e-6)


def test_many_threads_share_one_compiled_function():
    compiled = duals.jit(lambda x: waves(x) + np.sum(np.sort(x[:9] * 2)) if x[0] > 0.5 else waves(x))
    inputs = list(np.random.default_rng(0).random((8, 100_000))) * 8
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        results = list(pool.map(compiled, inputs))
    np.testing.assert_allclose(results, [compiled.__wrapped__(x) for x in inputs], rtol=1e-12)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_runs_and_compiles():
    x, compiled = np.linspace(0, 1, 300_000), duals.jit(waves)
    expected = compiled(x)
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put((compiled(x), duals.jit(waves)(x))))
    child.start()
    assert results.get(timeout=60) == (expected, expected)
    child.join()


def test_a_fused_gradient_allocates_only_its_result():
    f, x = rosenbrock(np, 200_000)
    compiled = duals.jit(duals.grad(f))
    compiled(x)
    tracemalloc.start()
    compiled(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.1 * x.nbytes


@each_mode
def test_time_stepping_that_fills_an_array(mode):
    def history(p):
        u = np.zeros_like(p, shape=(25, 20))
        u[0] = np.linspace(0, 1, 20) ** 2
        for n in range(24):
            u[n + 1, 1:-1] = u[n, 1:-1] + p[0] * (u[n, 2:] - 2 * u[n, 1:-1] + u[n, :-2])
            u[n + 1, -1] = p[1]
        return np.sum(u**2)

    gradient, p = duals.grad(history, mode=mode), np.array([0.2, 0.7])
    np.testing.assert_allclose(duals.jit(gradient)(p), gradient(p), rtol=1e-12)


@pytest.mark.parametrize(
    "sizes", [(37, 50, 41), (100, 3, 33), (13, 200, 10), (1, 300, 70), (90, 70, 1), (300, 300, 400)]
)
def test_matrix_products_of_ragged_sizes(either_machine, sizes):
    rng, (n, m, p) = np.random.default_rng(0), sizes
    a, b, c = rng.normal(size=(n, m)), rng.normal(size=(m, p)), rng.normal(size=(n, p))

    def products(a, b, c):
        return a @ b, a.T @ c, c @ b.T, np.max(a, axis=0), np.sum(c * c, axis=1)

    for got, expected in zip(duals.jit(products)(a, b, c), products(a, b, c), strict=True):
        np.testing.assert_allclose(got, expected, rtol=0, atol=1e-11)


def test_threads_never_add_into_one_place(monkeypatch):
    monkeypatch.setenv("DUALS_NUM_THREADS", "4")
    group, weights = np.zeros(500_000, int), np.random.default_rng(0).random(500_000)
    compiled = duals.jit(duals.grad(lambda x: np.sum(np.sin(x[group] * weights))))
    for _ in range(5):
        np.testing.assert_allclose(compiled(np.ones(2)), [np.sum(np.cos(weights) * weights), 0], rtol=1e-11)


@pytest.mark.parametrize("shape", [(5,), (41,), (3001,), (50, 3), (2, 64)])
@pytest.mark.parametrize("step", [2, 3, -1, -4])
def test_evenly_spaced_entries(either_machine, shape, step):
    def f(x):
        y = np.zeros_like(x)
        y[1::step] = np.sin(x[1::step])
        return np.sum(x[::step] ** 3) + np.sum(x[..., ::step] ** 2) + np.sum(x * y)

    x = np.random.default_rng(0).normal(size=shape)
    np.testing.assert_allclose(duals.jit(duals.grad(f))(x), duals.grad(f)(x), rtol=1e-12, atol=1e-14)


def test_repeated_steps_keep_their_own_data():
    rng = np.random.default_rng(0)
    batches, rows = rng.normal(size=(5, 20, 16)), rng.integers(0, 16, 20)

    def loss(weights):
        state = weights[rows]
        for batch in batches:
            state = np.tanh(state @ weights + batch) / np.sum(state**2)
        return np.sum(state)

    weights, gradient = rng.normal(size=(16, 16)), duals.grad(loss)
    np.testing.assert_allclose(duals.jit(gradient)(weights), gradient(weights), rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize("size", [128, 131, 1003, 40_013])
def test_long_chains_of_steps(either_machine, size):
    rng = np.random.default_rng(0)
    p, t = rng.normal(size=40), rng.uniform(-1, 1, size)
    compiled = duals.jit(duals.value_and_grad(lambda p, t: np.sum(np.polyval(p, t)[1:] ** 2), argnums=(0, 1)))
    value, (by_p, by_t) = compiled(p, t)
    fit = np.polyval(p, t) * (np.arange(size) > 0)
    np.testing.assert_allclose(value, fit @ fit, rtol=1e-12)
    np.testing.assert_allclose(by_p, 2 * fit @ np.vander(t, 40), rtol=1e-9)
    np.testing.assert_allclose(by_t, 2 * fit * np.polyval(np.polyder(p), t), rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("f", [np.max, np.min, np.sum])
def test_a_long_reduction_sees_every_place(either_machine, f, dtype):
    compiled = duals.jit(f)
    for place in [*range(20), *range(1020, 1043)]:
        for odd in (np.nan, np.inf, -np.inf, 7, -7):
            x = np.ones(1043, dtype)
            x[place] = odd
            np.testing.assert_equal(compiled(x), f(x))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, bool])
@pytest.mark.parametrize("width", [5, 6, 11])
def test_neighbours_in_rows(either_machine, dtype, width):
    def f(x, places):
        return x[:, ::-1].copy(), x[places, 1:], x[::-1, :-1].T.copy(), np.stack([x[:, 0]] * width, axis=1)

    rng = np.random.default_rng(0)
    x, places = rng.integers(-2, 50, (1027, width)), rng.integers(0, 1027, 1030)
    x = (x > 20 if dtype is bool else x).astype(dtype)
    np.testing.assert_equal(duals.jit(f)(x, places), f(x, places))
