"""A value that stands alone is exact, however close the others are to one another."""

import mpmath as mp
import numpy as np
import pytest
from numpy import linalg

import duals
from duals.errors import SingularPointError
from tests.array.functions.linalg.checks import NESTINGS, random, rotation, second

STEP = random(3, 3) + random(3, 3).T

LARGEST = {
    "eigvalsh": lambda a: linalg.eigvalsh(a)[-1],
    "max": lambda a: linalg.eigh(a)[0].max(),
    "sort": lambda a: np.sort(linalg.eigvals(a).real)[-1],
    "argmax": lambda a: (w := linalg.eigvals(a))[np.argmax(abs(w))].real,
    "svdvals": lambda a: linalg.svdvals(a)[0],
    "norm": lambda a: linalg.norm(a, 2),
    "vector": lambda a: (v := linalg.eigh(a)[1][:, -1]) @ a @ v,
    "singular_vectors": lambda a: (f := linalg.svd(a)).U[:, 0] @ a @ f.Vh[0],
}


def matrix(gap):
    a = rotation(3) @ np.diag([2, 2 + gap, 3]) @ rotation(3).T
    return (a + a.T) / 2


def exact(a, order):
    with mp.workdps(30):
        return float(mp.diff(lambda t: max(mp.eigsy(mp.matrix(a) + t * mp.matrix(STEP))[0]), 0, order))


@pytest.mark.parametrize("gap", [0, 1e-9, 1e-7])
@pytest.mark.parametrize("route", LARGEST)
def test_orders_2_to_4(route, gap):
    a = matrix(gap)

    def f(t):
        return LARGEST[route](a + t * STEP)

    assert [second(f, 0.0, *modes) for modes in NESTINGS] == pytest.approx([exact(a, 2)] * 4, rel=1e-12)
    for order in (3, 4):
        assert duals.derivative(f, order)(0.0) == pytest.approx(exact(a, order), rel=1e-11)


def test_a_wider_gap_matters_at_a_higher_order():
    a = matrix(0.02)
    found = duals.derivative(lambda t: linalg.eigvalsh(a + t * STEP)[-1], 10)(0.0)
    assert found == pytest.approx(exact(a, 10), rel=1e-10)


def test_compiled():
    compiled = duals.jit(duals.hessian(lambda t, a: np.max(linalg.eigvalsh(a + t * STEP))))
    for a in map(matrix, (0.5, 0, 1e-9)):
        assert compiled(0.0, a) == pytest.approx(exact(a, 2), rel=1e-12)


@pytest.mark.parametrize("nesting", NESTINGS)
def test_a_cluster_that_is_used_after_a_value_beside_it(nesting):
    a = rotation(3) @ np.diag([2.001, 2.001, 2]) @ rotation(3).T
    found = second(lambda t: sum(w**2 for w in linalg.eigvalsh(a + t * STEP)), 0.0, *nesting)
    assert found == pytest.approx(2 * np.sum(STEP**2), rel=1e-6)


@pytest.mark.parametrize("nesting", NESTINGS)
@pytest.mark.parametrize("shifted", [lambda w: w + 1e-9, lambda w: np.add(1e-6, w), lambda w: 1e-9 - w[::-1]])
def test_zeros_that_are_regularised_on_a_finer_scale_than_their_step(shifted, nesting):
    with pytest.raises(SingularPointError, match="diagonal"):
        second(lambda t: np.sum(np.log(shifted(linalg.eigvalsh(t * STEP)))), 0.0, *nesting)
    advised = second(lambda t: np.sum(np.log(linalg.eigvalsh(t * STEP + 1e-9 * np.eye(3)))), 0.0, *nesting)
    assert advised == pytest.approx(-1e18 * np.sum(STEP**2), rel=1e-6)


def test_differences_of_split_zeros_set_no_scale():
    def spread(t):
        w = linalg.eigvalsh(t * STEP)
        return np.sum((w[:, None] - w) ** 2)

    assert duals.hessian(spread)(0.0) == pytest.approx(
        12 * np.sum(STEP**2) - 4 * np.trace(STEP) ** 2, rel=1e-6
    )
