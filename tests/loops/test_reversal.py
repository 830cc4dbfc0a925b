"""The way back keeps to its budget, and takes time in proportion to the trips."""

import tracemalloc

import numpy as np
import pytest

import duals
from duals._loops import loop, reversal
from tests.control.meanings import PYTHON
from tests.staging import always_staged  # noqa: F401

pytestmark = pytest.mark.usefixtures("always_staged")


def peak_of(f, *args):
    f(*args)
    tracemalloc.start()
    try:
        return f(*args), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def counted(start):
    return duals.scan(lambda x, _: (np.sin(x), None), start, length=1000)[0].sum()


def open_ended(start):
    return duals.while_loop(lambda s: s[0] < 1000, lambda s: (s[0] + 1, np.sin(s[1])), (0, start))[1].sum()


@pytest.mark.parametrize("f", [counted, open_ended])
@pytest.mark.parametrize("wrap", [lambda f: f, duals.jit], ids=["plain", "jit"])
def test_checkpoints_keep_to_the_budget(f, wrap, monkeypatch):
    x = start = np.linspace(0.1, 1, 2000)
    expected = 1
    for _ in range(1000):
        x, expected = np.sin(x), expected * np.cos(x)
    monkeypatch.setattr(reversal, "BUDGET", 16 * start.nbytes)
    slopes, peak = peak_of(wrap(duals.grad(f, mode="reverse")), start)
    np.testing.assert_allclose(slopes, expected, rtol=1e-11)
    assert peak < 200 * start.nbytes


@pytest.mark.parametrize("most", [1, 2, 5, 1000, 10**6 + 1, 10**12])
@pytest.mark.parametrize("size", [8, 10**5, 10**9])
def test_the_levels_cover_the_trips_within_the_budget(most, size):
    rows = reversal._rows(most, size, size)
    assert np.prod(rows, dtype=object) >= most
    assert max(rows) <= max(4, reversal.BUDGET // size)


def recurrence(p, size, loops=duals):
    def step(v, i):
        v[i] = np.tanh(p * v[i - 1] + v[i // 2])
        return v, None

    return loops.scan(step, np.ones(size) + 0 * p, np.arange(1, size))[0].sum()


def sweeps(p, size, loops=duals):
    def sweep(v, _):
        def step(v, i):
            v[i] = np.tanh(p * v[i - 1] + v[i])
            return v, None

        return loops.scan(step, v, np.arange(1, size))[0], None

    return loops.scan(sweep, np.ones(size) + 0 * p, length=3)[0].sum()


@pytest.mark.parametrize("f", [recurrence, sweeps])
def test_an_array_that_is_touched_in_few_places_is_not_copied_for_each_trip(f, monkeypatch):
    size, trips = 3000, []
    make = loop._trips

    def counting(body, start, stop, *others):
        trips.append(stop - start)
        return make(body, start, stop, *others)

    slope, peak = peak_of(duals.grad(f, mode="reverse"), 0.3, size)
    assert peak < 200 * 8 * size
    monkeypatch.setattr(loop, "_trips", counting)
    assert slope == pytest.approx(f(0.3 + 1e-30j, size, PYTHON).imag * 1e30, rel=1e-11)
    f(0.3, size)
    once = sum(trips)
    duals.grad(f, mode="reverse")(0.3, size)
    assert once < sum(trips) - once <= 5 * once
