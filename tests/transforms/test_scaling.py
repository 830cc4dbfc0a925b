"""Work and memory grow as they should. Nothing here is timed."""

import gc
import sys
import tracemalloc

import numpy as np
import pytest

import duals
from duals._modes.tape import Sweep
from duals._rules.structure import copy
from tests.witness import MODES


def entries(x):
    y = np.zeros_like(x)
    for i in range(1, len(x)):
        y[i] = y[i - 1] / 2 + x[i]
    return y.sum()


def rows(x):
    y = np.zeros_like(x).reshape(2, -1).T
    for i in range(1, len(y)):
        y[i] = y[i - 1] / 2 + x.reshape(-1, 2)[i]
    return y.sum()


@pytest.mark.parametrize(("f", "width"), [(entries, 1), (rows, 2)])
def test_loops_over_an_array_do_linear_work(f, width, monkeypatch):
    work, add, evaluate = [], Sweep._add, copy.evaluate

    def counted(sweep, node, term, fresh=False):
        # A dense term, or a new buffer for a sparse one, costs the size of its node.
        is_new = node not in sweep._cotangents
        work.append(0 if fresh else np.prod(node.shape) if is_new else getattr(term, "size", 1))
        add(sweep, node, term, fresh)

    monkeypatch.setattr(Sweep, "_add", counted)
    monkeypatch.setattr(copy, "evaluate", lambda x, **how: work.append(x.size) or evaluate(x, **how))
    totals = []
    for n in (200, 800):
        work.clear()
        expected = np.repeat([0, *(2 - 0.5 ** np.arange(n // width - 1))[::-1]], width)
        np.testing.assert_allclose(duals.grad(f, mode="reverse")(np.ones(n)), expected)
        totals.append(sum(work))
    assert totals[1] < 5 * totals[0]


@pytest.mark.parametrize("mode", MODES)
def test_dense_jacobian_with_many_live_values_stays_in_budget(mode):
    def f(x):
        terms = [k * x for k in range(40)]
        return sum(2 * term for term in terms)

    tracemalloc.start()
    try:
        jacobian = duals.jacobian(f, mode=mode)(np.ones(1000))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(jacobian, 1560 * np.eye(1000))
    assert peak < 3 * jacobian.nbytes + 200e6


@pytest.mark.parametrize("mode", MODES)
def test_memory_is_flat_over_many_calls(mode):
    gradient = duals.grad(lambda x: (duals.Dual.variables(x) * x).partials.sum() + x[0], mode=mode)
    blocks = []
    for _ in range(3):
        for _ in range(300):
            gradient([1.0, 2.0])
        gc.collect()
        blocks.append(sys.getallocatedblocks())
    assert blocks[2] - blocks[1] < 150
