"""Reverse mode: what the tape keeps, and how it is swept."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import duals


@pytest.mark.parametrize("size", [3, 3000], ids=["small", "large"])  # only large copies are shared
@pytest.mark.parametrize("product", [lambda c, x: np.sum(c * x), np.matmul], ids=["elementwise", "bilinear"])
def test_a_constant_is_kept_as_it_was_at_each_use(product, size):
    def f(x):
        c = np.ones(size)
        total = product(c, x) + product(c, x)
        c[-1] = 10
        total = total + product(c, x)
        c[:] = np.nan
        return total

    assert_array_equal(duals.grad(f, mode="reverse")(np.ones(size)), [3] * (size - 1) + [12])


def test_a_sweep_writes_to_no_cotangent_of_the_caller():
    def f(x):
        y = x.copy()
        y[0] = 3 * x[1]
        return y

    seed = np.array([1.0, 2.0])
    assert_array_equal(duals.vjp(f, np.ones(2))[1](seed), [0, 5])
    assert_array_equal(seed, [1, 2])


def test_a_cotangent_that_two_parents_share_is_not_added_to_in_place():
    def f(a, b):
        first = a[0]
        return np.sum(np.array([1.0, 2.0]) * (a + b)) + first

    assert_array_equal(duals.grad(f, (0, 1), mode="reverse")(np.ones(2), np.ones(2)), [[2, 2], [1, 2]])


def test_dead_ends_are_freed_while_f_runs():
    def f(x):
        for _ in range(200):
            y = np.sin(x)
        return y.sum(), tracemalloc.get_traced_memory()[0]

    gradient, x = duals.grad(f, mode="reverse", has_aux=True), np.zeros(5000)
    gradient(x)  # so that imports are not counted
    tracemalloc.start()
    try:
        slope, held = gradient(x)
    finally:
        tracemalloc.stop()
    assert_array_equal(slope, 1)
    assert x.nbytes < held < 20 * x.nbytes


def test_a_tape_far_deeper_than_the_stack():
    assert duals.grad(lambda x: sum([x] * 50_000), mode="reverse")(1.0) == 50_000


def test_an_unpickled_constant_is_kept_too():
    weights = pickle.loads(pickle.dumps(np.ones(50_000)))

    def f(x):
        y = x @ weights
        weights[:] = 2
        return y

    assert np.all(duals.grad(f, mode="reverse")(np.zeros(50_000)) == 1)
