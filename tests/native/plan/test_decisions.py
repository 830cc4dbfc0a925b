"""Comparisons, signs and roundings go as in the plain call, also on a tie."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import duals
from duals._native.lowering.primitives import ELEMENTARY
from duals._native.lowering.ufuncs import inner_loop

FUNCTIONS = [getattr(np, name) for name in sorted(ELEMENTARY) if hasattr(np, name)]


def natively(f):
    """``jit(f)``, which must answer each call after its first without running `f`."""
    runs = []
    compiled = duals.jit(lambda *args: runs.append(None) or f(*args))

    def call(*args):
        compiled(*args)
        runs.clear()
        result = compiled(*args)
        assert not runs
        return result

    return call


@pytest.mark.parametrize("size", [3, 13, 17, 1025])
def test_the_gradient_of_a_maximum_finds_its_entry(size):
    slope = natively(duals.grad(lambda x: np.max(np.exp(x))))
    for x in np.random.default_rng(0).normal(size=(30, size)):
        assert_allclose(slope(x), np.where(x == x.max(), np.exp(x), 0), rtol=1e-15)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_equal_operands_give_equal_bits(either_machine, dtype):
    """With no decision in sight: in a loop, in its tail, unrolled, and on a constant."""
    x = np.random.default_rng(0).uniform(0.1, 0.9, 43).astype(dtype)

    def ways(x):
        results = []
        for f in (np.exp, np.log, np.sin, np.tanh, special.erf, lambda x: x**1.7, lambda x: x**-3):
            y, mixed = f(x), f(np.concatenate([x[:1], fixed]))
            results.append(np.concatenate([y[:5] - f(x[:5]), y[-3:] - f(x[-3:]), y[:6] - mixed[1:]]))
        return np.stack(results)

    fixed = x[:6].copy()
    assert_array_equal(natively(ways)(x), 0)


def test_an_exponent_has_one_formula_in_a_loop_and_unrolled():
    exponents = np.resize([3, 7, -2, 1.5, 0.3], 20)

    def gaps(x):
        y = x**exponents
        return y[:10] - (x[:10] ** exponents[:10])

    assert_array_equal(natively(gaps)(np.random.default_rng(0).uniform(0.5, 2, 20)), 0)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("size", [4, 301])
def test_a_function_that_is_compared_has_numpys_bits(dtype, size):
    def values(x):
        operands = [[x + 1 if f is np.arccosh else x, x * x][: f.nin] for f in FUNCTIONS]
        return np.stack([f(*args) for f, args in zip(FUNCTIONS, operands, strict=True)])

    x = np.random.default_rng(0).uniform(0.01, 0.99, size).astype(dtype)
    assert natively(lambda x, y: values(x) == y)(x, values(x)).all()


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.log(np.exp(1e-7 * x)) >= 1e-7 * x,
        lambda x: np.floor(np.log10(10.0 ** np.rint(20 * x))),
        lambda x: np.sign(np.sin(x) ** 2 + np.cos(x) ** 2 - 1),
        lambda x: np.argmax(np.exp(x) * np.exp(-x)),
        lambda x: (np.exp(np.log(np.ceil(99 * x)))).astype(int),
        lambda x: np.exp(np.log(np.ceil(99 * x))) // 1,
        lambda x: np.where(np.tan(np.arctan(x)) - x, 1, 2),
    ],
)
def test_identities_hold_just_where_they_do_in_numpy(f):
    x = np.random.default_rng(0).uniform(0.01, 0.99, 203)
    assert_array_equal(natively(f)(x), f(x))


@pytest.mark.parametrize(
    "f",
    [
        np.sum,
        np.linalg.norm,
        np.linalg.det,
        np.linalg.inv,
        special.expit,
        lambda a: np.mean(a, axis=0),
        lambda a: a @ a,
        lambda a: a**5,
        lambda a: a[0, 0] ** 1.7,
        lambda a: np.abs(np.exp(1j * a) * (a + 2j)),
    ],
)
def test_a_tie_on_a_value_that_rounds_otherwise_is_the_plain_calls(f):
    def sides(a, y):
        return np.stack([f(a) < y, f(a) == y, np.sign(f(a) - y) > 0, np.floor(f(a) / y) == 1])

    compiled = duals.jit(sides)
    for a in np.random.default_rng(0).uniform(0.1, 1, (10, 4, 4)) + 2 * np.eye(4):
        for y in (f(a), f(a) * 1.001):
            assert_array_equal(compiled(a, y), sides(a, y))
    assert duals.jit_report(compiled).variants == 1


def test_a_sum_that_is_whole_but_for_rounding():
    def tenths(x):
        return (10 * np.sum(x)).astype(int), np.floor(10 * np.sum(x))

    for at in range(2):
        compiled = duals.jit(lambda x, at=at: tenths(x)[at])
        for x in 0.1 * np.random.default_rng(0).integers(9, size=(100, 203)):
            assert compiled(x) == tenths(x)[at]


def test_a_branch_on_a_sum_that_cancels():
    compiled = duals.jit(lambda x: 1.0 if np.sum(x) > 0 else 2.0)
    for x in np.random.default_rng(0).normal(size=(40, 50)):
        x -= x.mean()
        assert compiled(x) == (1 if np.sum(x) > 0 else 2)
    assert duals.jit_report(compiled).variants == 1


@pytest.mark.parametrize(
    "f",
    [
        duals.grad(lambda a: np.max(a @ a.T)),
        duals.grad(lambda a: np.sum(np.maximum(a @ a.T, 0))),
        duals.grad(duals.adapt(lambda a: np.sum(special.logsumexp(a @ a.T, axis=0)))),
        duals.grad(lambda a: np.sum(np.abs(a.sum(1)[:, None] - a.sum(1)))),
        duals.hessian(lambda a: np.sum(a**3, axis=-1) ** 2, batch_ndim=1),
        lambda a: a.sum(1) / np.max(a.sum(1)) >= 1,
        lambda a: np.clip(a.sum(1), -0.5, 0.5) == 0.5,
        lambda a: np.concatenate([np.ones(1), a.sum(1)]) > 1,
    ],
)
def test_ties_that_no_rounding_can_break_stay_compiled(f):
    a = np.random.default_rng(0).normal(size=(15, 3))
    a[0] = 0
    assert_allclose(natively(f)(a), f(a), rtol=1e-12, atol=1e-14)


def test_only_numpys_own_loops_are_called():
    double = np.dtype(float)
    assert inner_loop(np.hypot, double, [False, True]).steps == (8, 0, 8)
    assert inner_loop(special.erf, double, [False]) is None
    assert inner_loop(np.isnan, double, [False]) is None
