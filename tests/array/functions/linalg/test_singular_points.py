"""Singular matrices, deficient ranks, the origin of a norm, and the ends of the range of floats."""

import itertools

import mpmath
import numpy as np
import pytest
from numpy import linalg

import duals
from duals.errors import SingularPointError
from tests.array.functions.linalg.checks import NESTINGS, assert_near, exact_slope, random, rotation, second
from tests.witness import MODES


def of_rank(size, rank, kind=float):
    return random(size, rank, kind=kind) @ random(rank, size, kind=kind, seed=1)


def minors(a, order):
    """The derivative of det by `order` entries, which is a signed minor."""
    size = len(a)
    result = np.zeros(a.shape * order, a.dtype)
    for rows, columns in itertools.product(itertools.permutations(range(size), order), repeat=2):
        replaced = a.copy()
        replaced[list(rows)] = np.eye(size)[list(columns)]
        result[tuple(itertools.chain(*zip(rows, columns, strict=True)))] = linalg.det(replaced)
    return result


@pytest.mark.parametrize(("size", "rank"), [(size, rank) for size in range(1, 6) for rank in range(size + 1)])
def test_det_of_every_rank(size, rank):
    a = of_rank(size, rank)
    for mode in MODES:
        np.testing.assert_allclose(duals.grad(linalg.det, mode=mode)(a), minors(a, 1), atol=1e-11)
    for nesting in NESTINGS:
        np.testing.assert_allclose(second(linalg.det, a, *nesting), minors(a, 2), atol=1e-11)


@pytest.mark.parametrize("rank", range(5))
@pytest.mark.parametrize("mode", MODES)
def test_det_beyond_second_order(rank, mode):
    a, step = of_rank(4, rank), random(4, 4, seed=5)

    def f(t):
        return linalg.det(a + t * step)

    for order in range(1, 6):
        f = duals.grad(f, mode=mode)
        assert f(0.0) == pytest.approx(exact_slope(mpmath.det, a, step, order), abs=1e-10)


def test_det_of_a_complex_stack_of_mixed_ranks():
    stack = np.stack([of_rank(4, rank, complex) for rank in range(5)])
    for nesting in NESTINGS:
        got = second(lambda t: linalg.det(stack + t), np.zeros((4, 4)), *nesting)
        assert_near(got, np.stack([minors(a, 2) for a in stack]), 1e-13)


@pytest.mark.parametrize(
    "a",
    [
        np.geomspace(1e-40, 1e40, 4)[:, None] * of_rank(4, 3),
        np.geomspace(1e20, 1e-20, 4) * of_rank(4, 2),
    ],
)
def test_det_is_indifferent_to_the_units_of_rows_and_columns(a):
    expected = minors(a, 2)
    units = np.multiply.outer(*[abs(a).max(0) * abs(a).max(1, keepdims=True) / abs(a).max()] * 2)
    assert_near(duals.hessian(linalg.det)(a) * units, expected * units, 1e-12)


def test_det_of_an_ill_conditioned_matrix_keeps_its_relative_accuracy():
    a = rotation(6) @ np.diag(np.geomspace(1, 1e-7, 6)) @ rotation(6, seed=1)
    step = random(6, 6)
    got = duals.derivative(lambda t: linalg.det(a + t * step), order=2)(0.0)
    assert got == pytest.approx(exact_slope(mpmath.det, a, step, 2), rel=1e-10, abs=0)


@pytest.mark.parametrize("last", [1.0, 0.0])
def test_det_of_a_large_matrix_stays_in_range(last):
    q = rotation(401)
    a, expected = q.copy(), q * last
    a[-1], expected[-1] = last * q[-1], q[-1]
    assert_near(duals.grad(linalg.det)(a), expected, 1e-10)


@pytest.mark.parametrize("mode", MODES)
def test_a_singular_matrix_in_a_stack_spoils_no_other_slogdet(mode):
    stack = np.stack([np.ones((2, 2)), np.diag([2.0, 4])])
    got = duals.grad(lambda a: linalg.slogdet(a)[1][1], mode=mode)(stack)
    np.testing.assert_array_equal(got, [np.zeros((2, 2)), np.diag([0.5, 0.25])])


def test_cholesky_and_eigh_read_one_triangle():
    a = np.array([[2.0, np.nan], [1, 3]])
    for f, mode in itertools.product([linalg.cholesky, linalg.eigvalsh], MODES):
        jacobian = duals.jacobian(f, mode=mode)(a)
        assert np.isfinite(jacobian).all()
        assert not jacobian[..., 0, 1].any()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("ord", [None, 1, 3, np.inf])
def test_norm_has_slope_zero_at_the_origin(ord, mode):
    slope = duals.grad(lambda x: linalg.norm(x, ord), mode=mode)
    np.testing.assert_array_equal(slope(np.zeros(3)), np.zeros(3))
    with duals.strict(), pytest.raises(SingularPointError):
        slope(np.zeros(3))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("ord", ["fro", "nuc", 2])
def test_matrix_norm_has_slope_zero_at_the_origin(ord, mode):
    assert not duals.grad(lambda a: linalg.norm(a, ord), mode=mode)(np.zeros((2, 2))).any()


@pytest.mark.parametrize("nesting", NESTINGS)
def test_hessian_of_a_squared_norm_at_the_origin(nesting):
    x = np.array([[0.0, 0], [3, 4]])
    expected = 2 * np.eye(4).reshape(2, 2, 2, 2)
    assert_near(second(lambda x: linalg.norm(x) ** 2, 0 * x, *nesting), expected, 1e-15)
    assert_near(second(lambda x: linalg.norm(abs(x)) ** 2, 0 * x, *nesting), expected, 1e-15)
    for keepdims in (False, True):
        got = second(lambda x, k=keepdims: np.sum(linalg.norm(1j * x, axis=1, keepdims=k) ** 2), x, *nesting)
        assert_near(got, expected, 1e-15)


@pytest.mark.parametrize("nesting", NESTINGS)
@pytest.mark.parametrize("scale", [1e-300, 1e-170, 1e170, 1e300])
def test_norm_across_the_range_of_floats(scale, nesting):
    x = scale * np.array([3.0, 4.0])
    assert_near(duals.grad(linalg.norm, mode=nesting[0])(x), [0.6, 0.8], 1e-15)
    assert_near(second(linalg.norm, x, *nesting) * scale, np.array([[16, -12], [-12, 9]]) / 125, 1e-14)
    cubic = duals.grad(lambda x: linalg.norm(x, 3), mode=nesting[0])(x)
    assert_near(cubic, np.array([9, 16]) / 91 ** (2 / 3), 1e-14)


def truncated_inverse(a, rank):
    u, s, vh = mpmath.svd_r(a)
    return sum((vh[at, :].T * u[:, at].T / s[at] for at in range(rank)), mpmath.zeros(a.cols, a.rows))


@pytest.mark.parametrize("dropped", [0, 0.95])
@pytest.mark.parametrize("wide", [False, True])
def test_pinv_and_lstsq_keep_their_rank(wide, dropped):
    a = rotation(4)[:, :3] @ np.diag([1, 1, dropped]) @ rotation(3)
    a = a.T if wide else a
    step, b, cutoff = random(*a.shape), random(len(a)), 0.97 if dropped else None
    functions = [
        lambda t: (linalg.pinv(a + t * step, cutoff) @ b)[0],
        lambda t: linalg.lstsq(a + t * step, b, cutoff)[0][0],
    ]
    for order in (1, 2, 3):
        expected = exact_slope(lambda a: (truncated_inverse(a, 2) * mpmath.matrix(b))[0], a, step, order)
        functions = [duals.grad(f, mode=mode) for f, mode in zip(functions, MODES, strict=True)]
        assert [f(0.0) for f in functions] == pytest.approx([expected] * 2, rel=1e-9)


def test_lstsq_of_deficient_rank_has_no_residuals():
    def f(a):
        x, residuals, rank, _ = linalg.lstsq(a, [1, 2, 3])
        assert (residuals.shape, rank) == ((0,), 1)
        return x

    assert_near(duals.jvp(f, np.ones((3, 2)), np.ones((3, 2)))[1], [-1, -1], 1e-14)


def test_lstsq_in_an_ill_conditioned_basis():
    a = np.vander(np.linspace(0, 1, 20), 9)
    step, b = a * random(20, 9), np.exp(a[:, -2])

    def first(a):
        return mpmath.lu_solve(a.T * a, a.T * mpmath.matrix(b))[0]

    for mode in MODES:
        got = duals.grad(lambda t: linalg.lstsq(a + t * step, b)[0][0], mode=mode)(0.0)
        assert got == pytest.approx(exact_slope(first, a, step, 1), rel=1e-7)
