"""Kernels that share a pass over memory, and those that must not."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import duals


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def by_columns(x):
    e = np.exp(x)
    return e / e.sum(axis=0)


def shifted(x):
    e = np.exp(np.sin(x))
    return e * np.sum(e * e[::-1]) + np.sum(e * np.roll(e, 1, -1))


def centred_twice(x):
    e = np.exp(x)
    return (e - e.mean()) / np.sum((e - e.mean()) ** 2)


def overwritten(x):
    e = np.exp(np.cos(x))
    before = e.sum()
    e[::3] = 2.0
    e[[1, 4]] += before
    return e / e.sum()


def past_a_call(x):
    e = np.exp(x)
    return e * np.sum(e * np.sort(e, axis=-1)) / e.max()


@pytest.mark.parametrize("f", [softmax, by_columns, shifted, centred_twice, overwritten, past_a_call])
@pytest.mark.parametrize("shape", [(1003,), (70, 131), (301, 3), (40_001, 13)])
def test_values_are_numpys(f, shape):
    x = np.random.default_rng(0).normal(size=shape)
    expected = f(x)
    assert_allclose(duals.jit(f)(x), expected, rtol=1e-11, atol=1e-13 * np.abs(expected).max())


def test_rows_that_are_added_to_scattered_places(either_machine):
    rng = np.random.default_rng(0)
    table, places, weights = rng.normal(size=(9, 8)), rng.integers(0, 9, 301), rng.normal(size=(301, 8))
    expected = np.zeros_like(table)
    np.add.at(expected, places, weights)
    slope = duals.jit(duals.grad(lambda table, places: np.sum(table[places] * weights)))
    assert_allclose(slope(table, places), expected, atol=1e-13)


def test_an_array_that_is_only_summed_is_not_stored():
    def f(x):
        e = np.exp(np.sin(x))
        return np.sum(x * e.sum()) + np.sum(e * x)

    x = np.random.default_rng(0).normal(size=500_000)
    duals.jit(np.sin)(x)
    tracemalloc.start()
    compiled = duals.jit(f)
    found, kept = compiled(x), tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert_allclose(found, f(x), rtol=1e-9)
    assert kept < x.nbytes / 2


def test_a_softmax_works_in_its_result():
    x = np.random.default_rng(0).normal(size=500_000)
    duals.jit(np.sin)(x)
    tracemalloc.start()
    compiled = duals.jit(softmax)
    found, kept = compiled(x), tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert_allclose(found, softmax(x), rtol=1e-12)
    assert kept < 1.5 * x.nbytes


@pytest.mark.parametrize("place", [np.flip, np.transpose, lambda e: e * e[0], lambda e: np.roll(e, 1, 0)])
def test_a_result_does_not_overwrite_what_it_still_needs(place):
    def f(x):
        e = np.exp(np.sin(x))
        return place(e) / e.sum(), e / e.sum()

    x = np.random.default_rng(0).normal(size=(150, 150))
    assert_allclose(duals.jit(f)(x), f(x), rtol=1e-12)
