"""The part of a grid in which a kernel needs no masks."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import duals
from duals._native.plan.nest import Nest


def stencil(row, column):
    def f(u):
        lap = np.zeros_like(u)
        lap[1:-1, 1:-1] = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        new = 2 * u + lap
        new[row, column] += 1
        return new * u

    return f


@pytest.mark.parametrize("shape", [(64, 64), (50, 67)])
@pytest.mark.parametrize("place", [(0, 0), (3, 32), (25, 5), (25, 33), (-1, -2), (slice(None), 32)])
def test_a_source_anywhere_gives_numpys_result(shape, place):
    u, f = np.random.default_rng(0).normal(size=shape), stencil(*place)
    assert_allclose(duals.jit(f)(u), f(u), atol=1e-14)
    gradient = duals.grad(lambda u: np.sum(f(u)))
    assert_allclose(duals.jit(gradient)(u), gradient(u), atol=1e-13)


def test_one_entry_in_the_middle_column_leaves_most_of_the_interior(monkeypatch):
    nests, find = [], Nest._find_interior
    monkeypatch.setattr(Nest, "_find_interior", lambda nest, pool: find(nest, pool) or nests.append(nest))
    duals.jit(stencil(3, 32))(np.ones((64, 64)))
    sizes = [math.prod(map(len, nest.interior.values())) for nest in nests if nest.interior]
    assert sizes and min(sizes) > 0.8 * 64 * 64
