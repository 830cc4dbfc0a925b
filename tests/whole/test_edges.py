"""Small problems on which automatic differentiation tends to fail, in each mode and compiled.

Every expected value is a literal or a closed form.
"""

import copy
from math import exp, inf, log, nan, pi

import numpy as np
import pytest
from scipy import special

import duals
from tests.witness import MODES, each_mode

GAPPY = np.array([2.0, nan, 5.0])
EDGE = 1 - 7e-9
TWIN = np.diag([2.0, 2.0, 6.0])  # a repeated eigenvalue
COUPLING = np.array([[0.0, 0, 1], [0, 0, 2], [1, 2, 0]])
EYE = np.eye(2)


def cubic(x):
    return np.sum(np.array([7.0, -3.0, 5.0, 2.0]) * x ** np.arange(4.0))


def spectrum(x):
    return np.linalg.eigh((x + x.T) / 2)[0]


def top_projector_column(x):
    top = np.linalg.eigh(TWIN + x * COUPLING)[1][:, 2]
    return top * top[2]  # the same for either sign of the vector


def scratch_buffer(x):
    scratch, total = np.empty(2), 0.0
    for level in (1.0, 10.0):
        scratch[:] = level, 2 * level
        total = total + np.sum(x * scratch)
    return total


def moving_index(x):
    at = np.array([0])
    first = x[at]
    at += 2
    return np.sum(first + 5 * x[at])


def second_name(x):
    y = 2.0 * x
    same = y
    y += x
    return same


def overwritten_entry(x):
    y = 1.0 * x
    y[0] = y[0] * y[1]
    return y


def long_chain(x):
    for _ in range(2500):
        x = x * (1 + 2.0**-12)
    return x


def doubled_80_times(x):
    for _ in range(80):
        x = x + x
    return x


def newton_root(x):
    root = x
    for _ in range(120):
        root = (root + x / root) / 2
    return root


# Name: (f, x, derivative).
JACOBIANS = {
    # Powers of a zero or negative base
    "polynomial at zero": (cubic, 0.0, -3),
    "zero base": (lambda x: 0.0**x, 1.75, 0),
    "negative base": (lambda x: x ** np.array([2.0, 3.0]), -2.0, [-4, 12]),
    "root at zero": (lambda x: x**0.25, 0.0, inf),
    # An infinity or NaN that cannot reach the result
    "unused root": (lambda x: np.where(x > 0, np.sqrt(x), 2 * x), [-9.0, 4.0], [[2, 0], [0, 0.25]]),
    "unused overflow": (lambda x: np.where(x > 35, x, np.log1p(np.exp(x))), 900.0, 1),
    "missing data": (lambda x: np.sum(np.where(np.isnan(GAPPY), 0.0, x * GAPPY)), 1.5, 7),
    "discarded entry": (lambda x: np.log(x)[1], [0.0, 8.0], [0, 0.125]),
    "clipped arccos": (lambda x: np.arccos(np.clip(x, -1.0, 1.0)), 1.25, 0),
    # Saturation, and squares out of range
    "tanh tail": (np.tanh, 25.0, 4 * exp(-50)),
    "huge quotient": (lambda x: x[0] / x[1], [3e200, 2e200], [5e-201, -7.5e-201]),
    "tiny quotient": (lambda x: x[0] / x[1], [3e-200, 2e-200], [5e199, -7.5e199]),
    "tiny hypot": (lambda x: np.hypot(x[0], x[1]), [3e-200, 4e-200], [0.6, 0.8]),
    "huge arcsinh": (np.arcsinh, 1e180, 1e-180),
    # Sums in log space
    "equal and large": (lambda x: np.logaddexp(x[0], x[1]), [4e17, 4e17], [0.5, 0.5]),
    "impossible paths": (lambda x: np.logaddexp(np.logaddexp(x - inf, -inf), 3 * x), 0.5, 3),
    # Cancellation
    "sinc beside zero": (np.sinc, 2e-9, -(pi**2) / 3 * 2e-9),
    "arcsin beside one": (np.arcsin, EDGE, ((1 - EDGE) * (1 + EDGE)) ** -0.5),
    # Polynomials whose usual rule divides
    "prod with a zero": (np.prod, [5.0, 0.0, -3.0], [0, -15, 0]),
    "cumprod with a zero": (np.cumprod, [3.0, 0.0, 5.0], [[1, 0, 0], [0, 3, 0], [0, 15, 0]]),
    "det of rank one": (np.linalg.det, np.outer([1.0, 2, 4, 8], [1.0, -1, 2, 4]), np.zeros((4, 4))),
    # Repeated eigenvalues
    "sum of squared eigenvalues": (lambda x: np.sum(spectrum(x) ** 2), TWIN, 2 * TWIN),
    "isolated eigenvalue": (lambda x: spectrum(x)[2], TWIN, np.diag([0, 0, 1])),
    "isolated eigenvector": (top_projector_column, 0.0, [0.25, 0.5, 0]),
    # A smooth whole with a step on its kink
    "squared norm": (lambda x: np.linalg.norm(x) ** 2 + x[1], [0.0, 0.0], [0, 1]),
    "max plus min": (lambda x: np.maximum(x[0], x[1]) + np.minimum(x[0], x[1]), [2.0, 2.0], [1, 1]),
    "sorted squares": (lambda x: np.sum(np.sort(x) ** 2), [3.0, 1.0, 3.0], [6, 2, 6]),
    # Broadcasting and axes
    "broadcast where": (lambda x: np.sum(np.where(np.tri(2) > 0, x, 0.0)), [4.0, 5.0], [2, 1]),
    "einsum unit axis": (lambda x: np.einsum("k,k->", x, np.array([3.0])), [1.0, 2.0, 4.0], [3, 3, 3]),
    "negative axes": (
        lambda x: np.sum(np.transpose(x, (-1, 0, 1)) * np.arange(1.0, 9.0).reshape(2, 2, 2)),
        np.ones((2, 2, 2)),
        [[[1, 5], [2, 6]], [[3, 7], [4, 8]]],
    ),
    "new leading axis": (lambda x: np.sum(np.broadcast_to(x, (5, 2)) ** 2), [1.0, -2.0], [10, -20]),
    # An entry read several times
    "repeated index": (lambda x: np.sum(x[np.array([2, 0, 2, 2])]), [1.0, 2.0, 3.0], [1, 0, 3]),
    "negative alias": (lambda x: x[np.array([1, -2])] @ np.array([2.0, 5.0]), [1.0, 2.0, 3.0], [0, 7, 0]),
    "einsum diagonal": (lambda x: np.einsum("ii->", x * x), [[1.0, 2.0], [3.0, 4.0]], [[2, 0], [0, 8]]),
    # Writes
    "scratch buffer": (scratch_buffer, [1.0, 1.0], [11, 22]),
    "moving index": (moving_index, [1.0, 2.0, 3.0], [1, 0, 5]),
    "second name": (second_name, [1.0, 2.0], 3 * EYE),
    "overwritten entry": (overwritten_entry, [3.0, 5.0], [[5, 3], [0, 1]]),
    # Other dtypes
    "float32 input": (lambda x: np.max(x) * np.sum(x), np.array([1.5, 0.25], np.float32), [3.25, 1.5]),
    "unsigned exponent": (lambda x: np.sum(x ** np.array([0, 1, 2], np.uint8)), 20.0, 41),
    "float32 base": (lambda x: np.array([3.0], np.float32) ** x, [2.0], [[9 * log(3)]]),
    # Empty arrays
    "no inputs": (lambda x: np.sum(x * x), np.zeros(0), np.zeros(0)),
    "no outputs": (np.diff, [4.0], np.zeros((0, 1))),
    "empty selection": (lambda x: np.sum(x[x > 99]) + 2 * x[0], [2.0, 3.0], [2, 0]),
    # Routes that could drop a derivative
    "deepcopy": (lambda x: np.sum(copy.deepcopy(x) * x), [2.0, -3.0], [4, -6]),
    "dot method of a constant": (lambda x: np.array([2.0, 7.0]).dot(x) + x[0], [1.0, 1.0], [3, 7]),
    "linspace ends": (lambda x: np.linspace(x[0], x[1], 3), [1.0, 5.0], [[1, 0], [0.5, 0.5], [0, 1]]),
    "max norm": (lambda x: np.linalg.norm(x, inf), [1.0, -4.0], [0, -1]),
    # Long or heavily shared graphs
    "long chain": (long_chain, 1.0, (1 + 2.0**-12) ** 2500),
    "shared nodes": (doubled_80_times, 1.0, 2.0**80),
}

HESSIANS = {
    "polynomial at zero": (cubic, 0.0, 10),
    "tanh tail": (np.tanh, -250.0, 8 * exp(-500)),
    "expit beside zero": (special.expit, 1e-9, -1e-9 / 8),
    "huge arctan": (np.arctan, 1e90, -2e-270),
    "softplus at zero": (lambda x: np.logaddexp(0.0, x), 0.0, 0.25),
    "sinc at zero": (np.sinc, 0.0, -(pi**2) / 3),
    "prod with two zeros": (np.prod, [0.0, 7.0, 0.0], [[0, 0, 7], [0, 0, 0], [7, 0, 0]]),
    "singular det": (
        np.linalg.det,
        [[2.0, 6.0], [1.0, 3.0]],
        np.einsum("ij,kl->ijkl", EYE, EYE) - np.einsum("il,jk->ijkl", EYE, EYE),
    ),
    "shifted logsumexp": (
        lambda x: np.max(x) + np.log(np.sum(np.exp(x - np.max(x)))),
        [1.0, 1.0],
        [[0.25, -0.25], [-0.25, 0.25]],
    ),
    "newton iteration": (newton_root, 4.0, -1 / 32),
}

# These give a NumPy warning on plain floats as well. The others must give none.
NOISY = {"unused root", "unused overflow", "discarded entry"}


def assert_right(transform, name, case, way):
    f, x, expected = case
    derivative = duals.jit(transform(f)) if way == "jit" else transform(f, mode=way)
    x = x if isinstance(x, float) else np.array(x)
    expected = np.array(expected, float)
    # An expected zero is judged by the largest entry.
    scale = np.max(abs(expected), where=np.isfinite(expected), initial=0) or 1.0
    for _ in range(2 if way == "jit" else 1):  # the first call traces, and the second runs native code
        with np.errstate(all="ignore" if name in NOISY else None):
            got = np.asarray(derivative(x), float)
        assert got.shape == expected.shape
        np.testing.assert_allclose(got[expected != 0], expected[expected != 0], rtol=1e-12)
        np.testing.assert_allclose(got[expected == 0], 0, atol=1e-12 * scale)


each_way = pytest.mark.parametrize("way", [*MODES, "jit"])


@each_way
@pytest.mark.parametrize("name", JACOBIANS)
def test_jacobian(name, way):
    assert_right(duals.jacobian, name, JACOBIANS[name], way)


@each_way
@pytest.mark.parametrize("name", HESSIANS)
def test_hessian(name, way):
    assert_right(duals.hessian, name, HESSIANS[name], way)


@each_mode
@pytest.mark.parametrize("name", ["max", "min"])
def test_extremes_of_many_short_rows(mode, name):
    a = np.random.default_rng(0).normal(size=(40, 50, 5))
    extreme = getattr(np, name)
    value, slope = duals.value_and_grad(lambda w: np.sum(extreme(w * a, axis=-1)), mode=mode)(np.ones(5))
    assert value == pytest.approx(extreme(a, axis=-1).sum())
    np.testing.assert_allclose(slope, np.sum(a * (a == extreme(a, axis=-1, keepdims=True)), axis=(0, 1)))
