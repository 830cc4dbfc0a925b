"""Rows that an index array picks, beside plain NumPy."""

import tracemalloc

import numpy as np
import pytest

import duals

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(400, 24)), RNG.normal(size=(24, 18))
ROWS = RNG.integers(-400, 400, 30)


def shared(x, w, rows):
    y = np.sin(x @ w)
    return (2 * y)[rows] + y.mean(axis=0) + np.cos(y)[rows[::-1]]


def filled(x, w, rows):
    y = np.zeros_like(x, shape=(3, 400, 24))
    y[0], y[2] = np.sin(x), x * w[:, 0]
    return y[:, rows]


PROGRAMS = {
    "product": lambda x, w, rows: np.tanh(x @ w + w[0])[rows],
    "columns": lambda x, w, rows: (w.T @ np.sin(x).T)[:, rows],
    "stack": lambda x, w, rows: (x.reshape(400, 4, 6) @ w[:6] * x[:, :1, None])[rows],
    "joined": lambda x, w, rows: np.stack([np.c_[x, x**2], np.c_[x, -x]], axis=2)[rows],
    "joined along the rows": lambda x, w, rows: np.concatenate([x[:100], 2 * x[100:]])[rows],
    "sliced": lambda x, w, rows: np.exp(x)[None, :, 2:][:, rows] + np.sin(x)[::-1, 2:][rows],
    "merged": lambda x, w, rows: np.cos(x).reshape(800, 12)[rows] + np.sin(x).T.reshape(400, 24)[rows, :12],
    "reduced": lambda x, w, rows: (np.sum(x[..., None] * w, axis=1) - x.max(axis=1, keepdims=True))[rows],
    "scanned": lambda x, w, rows: np.cumsum(x.T, axis=1)[:, rows],
    "for a call": lambda x, w, rows: np.sort((x @ w)[rows], axis=0),
    "many times": lambda x, w, rows: np.sin(w)[:, np.tile(rows % 18, (2, 3))],
    "shared": shared,
    "filled": filled,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_values_and_slopes(name):
    f = PROGRAMS[name]
    compiled = duals.jit(lambda x, w, rows: duals.jvp(lambda x: f(x, w, rows), x, np.ones(x.shape)))
    for rows in (ROWS, ROWS[::-1] // 2):
        value, slope = compiled(X, W, rows)
        np.testing.assert_allclose(value, f(X, W, rows), 1e-11, 1e-11, strict=True)
        np.testing.assert_allclose(slope, (f(X + 1e-6, W, rows) - f(X - 1e-6, W, rows)) / 2e-6, 1e-5, 1e-5)
    assert not duals.jit_report(compiled).fallbacks


def test_a_row_out_of_range_raises():
    compiled = duals.jit(PROGRAMS["product"])
    compiled(X, W, ROWS)
    with pytest.raises(IndexError):
        compiled(X, W, ROWS + 400)


def test_the_other_rows_take_no_memory():
    x, compiled = np.linspace(0, 1, 3000), duals.jit(lambda x, rows: np.sin(x[:, None] - x)[rows])
    compiled(x[:500], ROWS)
    tracemalloc.start()
    try:
        result, peak = compiled(x, ROWS), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(result, np.sin(x[ROWS, None] - x), 0, 1e-15)
    assert peak < x.size * x.nbytes / 4
