"""Long chains of views: their results, and what they cost."""

import tracemalloc

import numpy as np
import pytest

import duals
from duals._array import chains, views
from duals._array.handle import wrap
from duals._core.operations import Linear
from duals._native.trace.interpreter import Trace
from duals._native.trace.loops import Trust
from duals._rules.indexing import index
from tests.array import test_random_programs
from tests.witness import MODES


def shrinking(x, steps):
    total = 0.0
    for _ in range(steps):
        x = x[1:]
        total = total + x[0] + x[:2].sum()
    return total


def filling(x, steps):
    u = rest = x.copy()
    for _ in range(steps):
        rest[1] += 0.5 * rest[0]
        rest = rest[1:]
    return u.sum()


def reshaping(x, steps):
    u = x[:16].copy()
    for _ in range(steps):
        grid = u.reshape(4, 4)
        grid[1:] += 0.01 * grid[:-1]
        u = grid.ravel()
    return u.sum()


def turning(x, steps):
    """No two neighbouring steps are of one kind."""
    grid = x[:16].reshape(4, 4).copy()
    for _ in range(steps):
        grid = np.rot90(grid)
        grid[0] += 0.01 * grid[1]
    return grid[1].sum()


def in_pairs(x, steps):
    x, total = np.broadcast_to((x * (1 + 2j)).imag, x.shape), 0.0
    for _ in range(steps):
        x = x.reshape(-1, 2)[1:].reshape(-1)
        total = total + x[0]
    return total + x.sum()


each_loop = pytest.mark.parametrize("loop", [shrinking, filling, reshaping, turning, in_pairs])


def traced(f, x):
    with Trace(Trust(), {}) as trace:
        f(wrap(trace.input(x)))


WAYS = {
    "forward": lambda f, x: duals.jvp(f, x, x),
    "reverse": lambda f, x: duals.grad(f, mode="reverse")(x),
    "nested": lambda f, x: duals.hvp(f)(x, x),
    "traced": traced,
}


@each_loop
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("compile_", [lambda f: f, duals.jit])
def test_results(loop, mode, compile_):
    x = np.linspace(1, 2, 48)
    value, slope = compile_(duals.value_and_grad(loop, mode=mode))(x, 20)
    assert value == pytest.approx(loop(x, 20), rel=1e-13)
    np.testing.assert_allclose(slope, [loop(unit, 20) for unit in np.eye(48)], rtol=1e-13)  # each is linear


@each_loop
@pytest.mark.parametrize("way", WAYS)
def test_operations_grow_with_the_steps(loop, way, monkeypatch):
    counts, call = [], Linear.__call__

    def counted(*args, **params):
        counts[-1] += 1
        return call(*args, **params)

    monkeypatch.setattr(Linear, "__call__", counted)
    for steps in (40, 160):
        counts.append(0)
        WAYS[way](lambda x, steps=steps: loop(x, steps), np.ones(2 * steps + 2))
    assert counts[1] < 6 * counts[0]


@each_loop
@pytest.mark.parametrize("way", MODES)
def test_memory_grows_with_the_steps(loop, way):
    peaks = []
    for steps in (2, 100, 400):
        tracemalloc.start()
        WAYS[way](lambda x, steps=steps: loop(x, steps), np.ones(2 * steps + 16))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 6 * peaks[1] + 200_000  # Python keeps freed tuples


@pytest.mark.parametrize("most", [0, 16])
def test_random_programs_with_every_chain_taken_for_a_long_one(monkeypatch, most):
    monkeypatch.setattr(views, "_FEW_STEPS", 1)
    monkeypatch.setattr(views, "_MOST_STEPS", most)
    for seed in range(150):
        test_random_programs.test_views_and_writes_match_plain_numpy.hypothesis.inner_test(seed)


def test_merged_keys_select_what_numpy_does():
    random = np.random.default_rng(0)

    def key_for(shape):
        key = []
        for size in shape:
            ends = [None if end == 5 else end for end in random.integers(-5, 6, 2).tolist()]
            part = slice(*ends, int(random.choice([1, 1, 2, -1, -2])))
            key += [None] * (random.random() < 0.2)
            key.append(int(random.integers(-size, size)) if size and random.random() < 0.2 else part)
        return (..., *key, None)

    whole = np.arange(120).reshape(4, 5, 6)
    for _ in range(1000):
        first = key_for(whole.shape)
        second, found = key_for(whole[first].shape), whole
        for _, params in chains.shortened(((index, {"key": first}), (index, {"key": second})), whole.shape):
            found = found[params["key"]]
        np.testing.assert_array_equal(found, whole[first][second], strict=True)


def test_hand_built_numbers():
    x = duals.reverse.Var(np.arange(40.0))
    rest = x
    for _ in range(15):
        rest = rest.reshape(-1, 2)[1:].reshape(-1)
    (rest**2).sum().backward()
    np.testing.assert_array_equal(rest.grad, 2 * np.arange(30.0, 40))
