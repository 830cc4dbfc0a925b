"""Derivatives of minima and maxima, which compiled code takes through the winners' indices."""

import gc
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import duals
from duals._native.plan import winners


def data(k=20, n=301, d=5, dtype=float):
    rng = np.random.default_rng(0)
    return rng.normal(size=(k, d)).astype(dtype), rng.normal(size=(n, d)).astype(dtype)


def inertia(centres, points):
    return np.sum(np.min(np.sum((points[:, None] - centres) ** 2, axis=2), axis=1))


def inertia_slopes(centres, points):
    gaps = points[:, None].astype(float) - centres
    squares = np.sum(gaps**2, axis=2)
    wins = squares == squares.min(axis=1, keepdims=True)
    terms = 2 * gaps * (wins / wins.sum(axis=1, keepdims=True))[..., None]
    return -terms.sum(axis=0), terms.sum(axis=1)


@pytest.fixture
def rewritten(monkeypatch):
    """The shapes of the terms of each sum that has gone by index."""
    found, total = [], winners._Rewriter._total

    def noting(self, x, *args):
        result = total(self, x, *args)
        found.append(x.shape)
        return result

    monkeypatch.setattr(winners._Rewriter, "_total", noting)
    return found


@pytest.mark.parametrize("sizes", [(20, 301, 5), (9, 200, 8), (70, 50, 19), (8, 600, 2)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_nearest_centres(either_machine, rewritten, sizes, dtype):
    centres, points = data(*sizes, dtype)
    slopes = duals.jit(duals.grad(inertia, argnums=(0, 1)))
    for shift in (0, 1):
        given = centres + shift
        for found, expected in zip(slopes(given, points), inertia_slopes(given, points), strict=True):
            assert found.dtype == dtype
            assert_allclose(found, expected, atol=1000 * np.finfo(dtype).eps)
    assert len(rewritten) == 2


def test_a_later_tie_is_shared_and_a_later_nan_spreads():
    centres, points = data()
    slope = duals.jit(duals.grad(inertia))
    slope(centres, points)
    centres[-1] = centres[-2]
    assert_allclose(slope(centres, points), inertia_slopes(centres, points)[0], atol=1e-11)
    centres, points = data()
    centres[3, 1] = np.nan
    expected = np.zeros_like(centres)
    expected[3] = 2 * np.sum(centres[3] - points, axis=0)
    assert_allclose(slope(centres, points), expected, atol=1e-11)


def test_an_infinite_loser_has_no_slope():
    centres, points = data()
    slope = duals.jit(duals.grad(inertia))
    slope(centres, points)
    centres[0] = np.inf
    expected = np.vstack([np.zeros(5), inertia_slopes(centres[1:], points)[0]])
    assert_allclose(slope(centres, points), expected, atol=1e-11)


def chamfer(a, b):
    distances = np.linalg.norm(a[:, None] - b, axis=-1)
    return np.mean(distances.min(axis=0)) + np.mean(distances.min(axis=1))


def scaled(a, b):
    return np.sum(np.max(-np.sum(np.abs(b - a[:, None]) * np.exp(a)[:, None], axis=2), axis=0) ** 2)


def batched(a, b):
    gaps = b.reshape(7, 43, 1, 5) - a
    return np.sum(np.sqrt(np.min(np.sum(gaps * gaps * np.arange(1, 6), axis=-1), axis=-1, keepdims=True)))


def features_first(a, b):
    return np.sum(np.sin(np.min(np.sum((a.T[:, :, None] - b.T[:, None]) ** 4, axis=0), axis=0)))


def nested(a, b):
    return np.sum(np.min(np.max(np.tile(b, 2)[:, None] * np.tile(a, 2) + np.arange(10), axis=2), axis=1))


def joined(a, b):
    gaps = np.concatenate([b[:, None] - a, b[:, None] * a], axis=2)
    return np.sum(np.min(np.sum(np.tanh(gaps), axis=2), axis=1))


@pytest.mark.parametrize("f", [chamfer, scaled, batched, features_first, nested, joined])
def test_other_spellings_and_orders(f):
    a, b = data()

    def derivatives(a, b):
        curved = duals.jvp(lambda a: duals.grad(f)(a, b), a, np.cos(a))
        return *curved, duals.grad(f, argnums=1)(a, b), duals.jvp(lambda a: f(a, b), a, np.sin(a))[1]

    compiled = duals.jit(derivatives)
    for found, expected in zip(compiled(a, b), derivatives(a, b), strict=True):
        assert_allclose(found, expected, rtol=1e-9, atol=1e-11)
    assert not duals.jit_report(compiled).fallbacks


def test_one_long_maximum_needs_no_array_of_indices():
    x = np.random.default_rng(0).normal(size=500_000)
    duals.jit(np.sin)(x)
    tracemalloc.start()
    gc.disable()  # the graph is held by cycles
    try:
        slope = duals.jit(duals.grad(lambda x: x.max() + np.log(np.sum(np.exp(x - x.max())))))(x)
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        gc.enable()
    tracemalloc.stop()
    assert_allclose(slope, np.exp(x) / np.exp(x).sum(), rtol=1e-9)
    assert kept < 1.9 * x.nbytes
