"""Second derivatives of smooth functions of a magnitude that is exactly zero."""

import itertools
import math

import numpy as np
import pytest

import duals
from tests.witness import MODES

EYE = np.eye(2)


def in_place(x):
    r = abs(x)
    r /= 2
    r **= 2
    return np.sum(r)


def overwritten(x):
    r = abs(x)
    r[:] = 3 * x
    return np.sum(r**2)


def huber(x):
    r = abs(x)
    return np.sum(np.where(r < 1, 0.5 * r * r, r - 0.5))


def matern(x):
    r = np.sqrt(3) * np.hypot(x[0], x[1])
    return (1 + r) * np.exp(-r)


def stored(x):
    lengths = np.zeros_like(x)
    for at in range(2):
        lengths[at] = np.linalg.norm(x * (at + 1))
    lengths[:1] *= 2
    return lengths @ lengths


def through_a_view(x):
    grid = np.zeros_like(x, shape=(2, 2))
    grid.T[0] = abs(x)
    np.add.at(grid, ([0, 0], [1, 1]), abs(x[0]))
    grid[1, 1] = x[1]
    return np.sum(grid**2)


@duals.adapt
def in_a_buffer(x):
    r = np.zeros(2)
    r[0], r[1] = math.hypot(x[0], x[1]), abs(x[1])
    return np.sum(np.array([r[0], r[1], 1.0]) ** 2)


AT_ZERO = {
    "power": (lambda x: np.sum(abs(x) ** 2), 2 * EYE),
    "float power": (lambda x: np.sum(np.power(np.fabs(x), 2.0)), 2 * EYE),
    "array power": (lambda x: np.sum(np.abs(x) ** np.array([2, 3])), np.diag([2, 0])),
    "square": (lambda x: np.square(np.hypot(x[0], x[1])), 2 * EYE),
    "nested": (lambda x: np.hypot(np.hypot(x[0], x[1]), x[0]) ** 2, np.diag([4, 2])),
    "complex": (lambda x: abs(x[0] + 2j * x[1]) ** 2, np.diag([2, 8])),
    "scaled": (lambda x: np.sum((abs(x) / np.array([1, 2])) ** 2), np.diag([2, 0.5])),
    "scaled by a variable": (lambda x: np.sum(((2 + x[0]) * abs(x)) ** 2), 8 * EYE),
    "taken twice": (lambda x: np.sum(abs(x) * abs(x)), 2 * EYE),
    "inner product": (lambda x: abs(x) @ abs(x) + abs(x).dot(abs(x)), 4 * EYE),
    "indexed": (lambda x: abs(x)[1] ** 2 + sum(r * r for r in abs(x)), np.diag([2, 4])),
    "moved": (lambda x: np.sum(np.concatenate([abs(x), x]).reshape(2, 2).T ** 2), 4 * EYE),
    "capped": (lambda x: np.sum(np.minimum(abs(x), 1.0) ** 2), 2 * EYE),
    "one entry on the kink": (lambda x: np.sum(abs(x + np.array([0, -1])) ** 2), 2 * EYE),
    "cosine": (lambda x: np.cos(np.hypot(x[0], x[1])), -EYE),
    "softplus": (lambda x: np.sum(np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))), EYE / 4),
    "norm": (lambda x: np.linalg.norm(x) ** 2 + (np.linalg.norm(x) / 2) ** 2, 2.5 * EYE),
    "norm twice": (lambda x: np.linalg.norm(x) * np.linalg.norm(x), 2 * EYE),
    "norms of rows": (lambda x: np.mean(np.linalg.norm(x * EYE, axis=1, keepdims=True) ** 2), EYE),
    "clipped": (lambda x: np.sum(np.clip(abs(x), 0, 1) ** 2 + abs(x).clip(None, 1) ** 2), 4 * EYE),
    "sinc": (lambda x: np.sinc(np.linalg.norm(x) / np.pi), -EYE / 3),
    "in place": (in_place, EYE / 2),
    "overwritten": (overwritten, 18 * EYE),
    "stored": (stored, 16 * EYE),
    "stored through a view": (through_a_view, np.diag([10, 4])),
    "stored in a buffer": (in_a_buffer, np.diag([2, 4])),
    "out": (lambda x: np.sum(np.abs(x, out=np.zeros_like(x)) ** 2), 2 * EYE),
    "list": (lambda x: np.sum(np.multiply([abs(x[0]), abs(x[1])], 2 + x) ** 2), 8 * EYE),
    "object array": (lambda x: np.sum(np.asarray(abs(x)) ** 2), 2 * EYE),
    "norm of a list": (lambda x: np.linalg.norm([x[0], 2 * x[1]]) ** 2, np.diag([2, 8])),
    "norms of objects": (lambda x: np.sum(np.cos(np.linalg.norm(np.asarray(x * EYE), axis=0))), -EYE),
    "sizes of objects": (lambda x: np.sum(np.hypot(np.asarray(x), 0) ** 2 + np.fabs(list(x)) ** 2), 4 * EYE),
    "sum of one": (lambda x: np.sum(abs(x[:1])) ** 2, np.diag([2, 0])),
    "sum of the same": (lambda x: np.mean(np.linalg.norm(x) * np.array([1, 3])) ** 2, 8 * EYE),
    "sum of each row": (lambda x: np.sum(np.sum(EYE * abs(x), 1) ** 2), 2 * EYE),
    "running sum": (lambda x: np.cumsum(abs(x))[0] ** 2, np.diag([2, 0])),
    "largest": (lambda x: np.max(abs(x) - EYE[1]) ** 2 + np.min(abs(x) + EYE[0]) ** 2, 2 * EYE),
    "sorted": (lambda x: np.sum(np.sort(abs(x)) ** 2), 2 * EYE),
    "product": (
        lambda x: np.prod(abs(x + 3 * EYE[1])) ** 2 + np.prod(np.tile(abs(x[1]), 2)),
        np.diag([18, 2]),
    ),
    "weighted": (lambda x: np.sum((np.diag([1, 2]) @ abs(x)) ** 2), np.diag([2, 8])),
    "matrix product": (lambda x: np.sum(abs(x)[None] @ abs(x)[:, None]), 2 * EYE),
    "einsum": (lambda x: np.einsum("i,i", *[abs(x)] * 2), 2 * EYE),
    "convolved": (lambda x: np.sum(np.convolve(np.pad(abs(x[:1]), 3), np.ones(6)) ** 2), np.diag([12, 0])),
    "norm of sizes": (lambda x: np.linalg.norm(abs(x + 2 * EYE[1])), np.diag([0.5, 0])),
    "norm of norms": (lambda x: np.linalg.norm(np.linalg.norm(x * EYE, axis=0)) ** 2, 2 * EYE),
    "made complex": (lambda x: np.sum(abs(abs(x).astype(complex) * 1j) ** 2), 2 * EYE),
    "spread": (lambda x: np.std(x) ** 2, EYE - 0.5),
    "two different": (lambda x: np.sum(abs(x)) ** 2, 0 * EYE),
    "huber": (huber, EYE),
    "matern": (matern, -3 * EYE),
    "the kink itself": (lambda x: np.sum(abs(x)) + np.hypot(x[0], x[1]) + x[0] * abs(x[0]), 0 * EYE),
}


@pytest.mark.parametrize("name", AT_ZERO)
def test_hessian_at_zero(name):
    f, expected = AT_ZERO[name]
    for outer, inner in itertools.product(MODES, MODES):
        second = duals.jacobian(duals.grad(f, mode=inner), mode=outer)(np.zeros(2))
        np.testing.assert_allclose(second, expected, rtol=1e-14)


@pytest.mark.parametrize("name", ["norm", "scaled", "huber", "stored", "sum of the same", "weighted"])
def test_compiled_on_and_off_the_kink(name):
    f, expected = AT_ZERO[name]
    compiled = duals.jit(duals.hessian(f))
    for x in (np.full(2, 0.25), np.zeros(2), np.zeros(2), np.array([0, 0.5])):
        np.testing.assert_allclose(compiled(x), expected, atol=1e-14)


def test_hand_built_numbers():
    square = abs(duals.HyperDual(0.0, 2.0, 3.0, 0.0)) ** 2
    assert (square.value, square.eps1, square.eps2, square.eps12) == (0, 0, 0, 12)
    assert repr(abs(duals.HyperDual(0.0, 2.0, 3.0, 0.0))) == "HyperDual(0.0, 0.0, 0.0, 0.0)"


def test_third_derivative():
    assert duals.derivative(lambda x: x * abs(x) * abs(x), order=3)(0.0) == 6


@pytest.mark.parametrize(
    "f", [lambda x: abs(x[0] - 0.0) * abs(x[0] + 0.0), lambda x: abs(x - 0.0) @ abs(x + 0.0)]
)
def test_a_product_that_may_be_a_square_is_refused(f):
    with pytest.raises(duals.DualsError, match=r"r\*\*2"):
        duals.hessian(f)(np.zeros(2))


def test_a_masked_diagonal_of_distances_stays_harmless():
    def energy(x):
        with np.errstate(divide="ignore"):
            return np.sum(np.where(EYE > 0, 0.0, 1 / abs(x[:, None] - x)))

    np.testing.assert_allclose(duals.hessian(energy)(np.array([0.0, 2.0])), [[0.5, -0.5], [-0.5, 0.5]])
