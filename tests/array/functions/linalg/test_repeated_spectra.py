"""Repeated eigenvalues and singular values: what does not depend on the basis is right, or raises."""

import numpy as np
import pytest
from numpy import linalg

import duals
from duals.errors import SingularPointError
from tests.array.functions.linalg.checks import (
    NESTINGS,
    assert_matches_differences,
    assert_near,
    logarithm,
    random,
    rotation,
    second,
    through,
    with_spectrum,
)
from tests.witness import MODES, differences

EYE = np.eye(3)
TWIN = with_spectrum(2, 2, 6)

SQUARED_STRETCHES = {
    "eigvalsh": lambda f: linalg.eigvalsh(f.mT @ f),
    "eigh": lambda f: linalg.eigh(f.mT @ f)[0],
    "eigvals": lambda f: linalg.eigvals(f.mT @ f).real,
    "eig": lambda f: linalg.eig(f.mT @ f).eigenvalues.real,
    "svd": lambda f: linalg.svd(f)[1] ** 2,
    "strain": lambda f: 1 + 2 * linalg.eigvalsh((f.mT @ f - EYE) / 2),
}


def stretched(*stretches):
    return rotation(3, seed=1) @ np.diag(stretches) @ rotation(3, seed=2)


DEFORMATIONS = np.stack(
    [EYE, rotation(3), rotation(3, seed=3), np.diag([1.2, 0.9, 0.9]), stretched(1.5, 0.8, 0.8)]
    + [stretched(1, 1 + gap, 1.3) for gap in (1e-14, 1e-11, 1e-9, 2e-8, 1e-6)]
    + [stretched(1, 1 + gap, 1 - gap) for gap in (1e-4, 1e-8)]
    + [np.diag([1 + 2e-4, 1 - 1e-4, 1 - 1e-4]), stretched(3, 0.5, 1)]
)


def ogden(squares):
    stretch = np.sqrt(squares)
    terms = 0.63 * (stretch**1.3 - 1) / 1.3 + 0.012 * (stretch**5 - 1) / 5 + 0.1 * (stretch**-2 - 1) / 2
    return np.sum(terms, -1) + np.sum(np.log(stretch), -1) ** 2


def hessians_by_differences(g, x):
    """For a stack of problems, which all take each step at once."""
    return differences(lambda s: differences(lambda t: g(x + s + t), 0 * x[0], 3e-3), 0 * x[0], 3e-3)


@pytest.fixture(scope="module")
def ogden_hessians():
    return hessians_by_differences(lambda f: ogden(linalg.svdvals(f) ** 2), DEFORMATIONS)


@pytest.mark.parametrize("nesting", NESTINGS)
@pytest.mark.parametrize("route", SQUARED_STRETCHES)
def test_ogden_hessian(route, nesting, ogden_hessians):
    def energy(f):
        return ogden(SQUARED_STRETCHES[route](f))

    batched = second(lambda t: energy(DEFORMATIONS + t), 0 * EYE, *nesting)
    for f, together, expected in zip(DEFORMATIONS, batched, ogden_hessians, strict=True):
        assert_near(together, expected, 1e-6)
        assert_near(second(energy, f, *nesting), expected, 1e-6)


@pytest.mark.parametrize("nesting", NESTINGS)
def test_one_of_two_levels_that_symmetry_keeps_equal(nesting):
    def level(t):
        return linalg.eigvalsh(np.exp(t) * (1 - EYE))[0]

    assert second(level, 0.0, *nesting) == pytest.approx(-1, rel=1e-6)


def test_hyper_dual_built_by_hand():
    step = random(3, 3)
    energy = np.sum(linalg.svdvals(duals.HyperDual(EYE, step, step, 0 * EYE)) ** 2)
    assert energy.eps12 == pytest.approx(2 * np.sum(step**2), rel=1e-6)
    assert energy.value == pytest.approx(3, rel=1e-14)


@pytest.mark.parametrize("scale", [1e-100, 1e-9, 1e12])
def test_units_do_not_matter(scale):
    got = duals.hessian(lambda t: np.sum(np.log(linalg.eigvalsh(scale * (TWIN + t + t.T)))))(0 * EYE)
    assert_near(got, duals.hessian(lambda t: linalg.slogdet(TWIN + t + t.T)[1])(0 * EYE), 1e-6)


@pytest.mark.parametrize("nesting", NESTINGS)
@pytest.mark.parametrize(
    "a", [np.zeros((3, 2)), np.outer([1.0, 2, 3], [1.0, -1, 2, 1]), np.diag([1.0, 2, 0])]
)
def test_even_function_of_zero_singular_values(a, nesting):
    def g(a):
        return np.sum(np.cos(linalg.svdvals(a) / 4), -1)

    assert_near(second(g, a, *nesting), hessians_by_differences(g, a[None])[0], 1e-6)


@pytest.mark.parametrize("nesting", NESTINGS)
@pytest.mark.parametrize("values", [linalg.eigvalsh, linalg.svdvals, lambda a: linalg.eigvals(a + a.T)])
def test_splitting_moves_no_zero_across_a_threshold(values, nesting):
    def pseudo_determinant(a, threshold=1e-12):
        w = values(a)
        return np.prod(w[abs(w) > threshold * np.max(w)]) + np.sum(w > threshold) * np.sum(w**2)

    a = np.diag([0.0, 0, 2])
    expected = hessians_by_differences(lambda a: pseudo_determinant(a[0], 0.2), a[None])
    assert_near(second(pseudo_determinant, a, *nesting), expected, 1e-6)


@pytest.mark.parametrize("nesting", NESTINGS)
def test_small_repeated_singular_values(nesting):
    a = np.diag([1, 1e-7, 1e-7])
    assert_near(
        second(lambda a: np.sum(linalg.svdvals(a) ** 2), a, *nesting).reshape(9, 9), 2 * np.eye(9), 1e-6
    )
    inverse = linalg.inv(a)
    got = second(lambda a: np.sum(np.log(linalg.svdvals(a))), a, *nesting)
    assert_near(got, -np.einsum("jk,li->ijkl", inverse, inverse), 1e-6)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("values", [lambda a: linalg.eigh(a)[0], linalg.eigvals, linalg.svdvals])
def test_first_order_is_exact(values, mode):
    assert_near(
        duals.grad(lambda a: np.sum(values((a + a.T) / 2) ** 2).real, mode=mode)(TWIN), 2 * TWIN, 1e-14
    )


def projector(v):
    return v @ v.conj().mT


def polar(a):
    u, _, vh = linalg.svd(a, full_matrices=False)
    return u @ vh


COMPLEX_TWIN = rotation(3, kind=complex) @ np.diag([2.0, 2, 6]) @ rotation(3, kind=complex).conj().T
BASIS_FREE = {
    "isolated_vector": (lambda a: projector(linalg.eigh(a)[1][:, 2:]), TWIN),
    "cluster": (lambda a: projector(linalg.eigh(a)[1].T[:2].T), TWIN),
    "complex_cluster": (lambda a: projector(linalg.eigh(a)[1][:, :2]), COMPLEX_TWIN),
    "complex_diagonal": (lambda a: projector(linalg.eigh(a)[1][:, 1:2]), np.diag([1 + 0j, 2, 3])),
    "polar_at_identity": (polar, EYE),
    "polar_at_rotation": (polar, rotation(3)),
    "polar_tall": (polar, rotation(4)[:, :3] @ TWIN),
    "polar_complex_wide": (polar, COMPLEX_TWIN @ rotation(4, kind=complex)[:3]),
    "rank_one_vector": (lambda a: projector(linalg.svd(a)[0][:, :1]), np.outer([1.0, 2, 3, 1], [1.0, 2, 1])),
    "null_vector": (lambda a: projector(linalg.svd(a)[2][-1:].T), stretched(2, 1, 0)),
}


@pytest.mark.parametrize("name", BASIS_FREE)
def test_functions_of_subspaces(name):
    assert_matches_differences(*BASIS_FREE[name])


@pytest.mark.parametrize("nesting", NESTINGS)
def test_third_order_of_subspaces_and_isolated_values(nesting):
    step = random(3, 3)

    def f(t):
        w, v = linalg.eigh(TWIN + t * step)
        return w[2] + projector(v[:, :2])[0, 1] + polar(TWIN + t * step)[0, 1]

    def slope(g):
        return lambda t: differences(g, t, 2e-2)

    got = duals.grad(lambda t: second(f, t, *nesting))(0.0)
    assert got == pytest.approx(slope(slope(slope(f)))(0.0), rel=1e-6)


def exponential(a):
    w, v = linalg.eig(a)
    return (v @ (np.exp(w)[:, None] * linalg.inv(v))).real


def shrunk(a):
    u, s, vh = linalg.svd(a)
    return u * np.tanh(s) @ vh


def from_separate_calls(a):
    return sum(
        np.sqrt(w) * v[:, None] * v for w, v in zip(linalg.eigvalsh(a), linalg.eigh(a)[1].T, strict=True)
    )


MATRIX_FUNCTIONS = [logarithm, exponential, shrunk, from_separate_calls]


@pytest.mark.parametrize(
    "a", [EYE, TWIN / 2, stretched(1, 1, 1).T @ stretched(1, 1, 1), np.diag([1, 1 + 1e-12, 2])]
)
@pytest.mark.parametrize("f", MATRIX_FUNCTIONS)
def test_matrix_functions_to_first_order(f, a):
    g, origin = through(f, a), np.zeros(2)
    for mode in MODES:
        assert_near(duals.jacobian(g, mode=mode)(origin), differences(g, origin), 1e-6)


POINTS = random(30)


def kernel(length):
    return np.exp(-((POINTS - POINTS[:, None]) ** 2) / length)


@pytest.mark.parametrize("mode", MODES)
def test_noise_at_the_end_of_a_kernels_spectrum_does_no_harm(mode):
    def fit(length):
        w, v = linalg.eigh(kernel(length))
        return np.sum((POINTS @ v) ** 2 / (w + 0.01))

    expected = differences(
        lambda length: POINTS @ linalg.solve(kernel(length) + 0.01 * np.eye(30), POINTS), 2.0
    )
    assert duals.grad(fit, mode=mode)(2.0) == pytest.approx(expected, rel=1e-8)
    expected = duals.derivative(lambda length: linalg.slogdet(kernel(length) + 1e-3 * np.eye(30))[1], 2)(2.0)
    for outer in MODES:
        got = second(lambda length: np.sum(np.log(linalg.eigvalsh(kernel(length)) + 1e-3)), 2.0, outer, mode)
        assert got == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("kind", [float, complex])
def test_null_space_of_a_gram_matrix_dropped_by_a_threshold(kind):
    def inverse(a):
        w, v = linalg.eigh(a)
        return v * np.where(w > 1e-10, 1 / np.where(w > 1e-10, w, 1), 0) @ v.conj().T

    x = random(5, 2, kind=kind)
    assert_matches_differences(lambda x: inverse(x @ x.conj().T), x, order=1)
    for mode in MODES:  # these directions do leave the null space, and splitting would cross the threshold
        with pytest.raises(SingularPointError):
            duals.jacobian(through(inverse, x @ x.conj().T), mode=mode)(np.zeros(2))


@pytest.mark.parametrize("nesting", NESTINGS)
@pytest.mark.parametrize("a", [EYE, TWIN])
@pytest.mark.parametrize("f", MATRIX_FUNCTIONS)
def test_matrix_functions_at_second_order(f, a, nesting):
    g = through(lambda a: f((a + a.T) / 2), a)
    expected = differences(lambda t: differences(g, t, 0.02), np.zeros(2), 0.02)
    assert_near(second(g, np.zeros(2), *nesting), expected, 1e-6)


@pytest.mark.parametrize("nesting", NESTINGS)
@pytest.mark.parametrize("a", [np.diag([1e-4, 1e-4, 1]), np.diag([1, 1 + 1e-7, 2])])
@pytest.mark.parametrize("f", MATRIX_FUNCTIONS)
def test_matrix_functions_of_small_or_nearly_equal_values_raise_at_second_order(f, a, nesting):
    with pytest.raises(SingularPointError):
        second(f, a, *nesting)


def test_matrix_function_of_a_dual_built_by_hand_names_the_transforms():
    with pytest.raises(SingularPointError, match=r"duals\.jvp"):
        logarithm(duals.Dual(EYE, random(3, 3)))
    assert_near(polar(duals.Dual(EYE, np.tri(3))).tangent, (np.tri(3) - np.tri(3).T) / 2, 1e-15)


REFUSED = {
    "single vector": (lambda a: linalg.eigh(a)[1][:, 0], TWIN),
    "defective": (linalg.eigvals, np.array([[1.0, 1], [0, 1]])),
    "is defective": (linalg.eigvals, rotation(2) @ np.array([[1.0, 1], [0, 1]]) @ rotation(2).T),
    "or nearly": (duals.grad(lambda a: np.sum(linalg.eigvals(a) ** 2)), np.array([[1, 1], [0, 1 + 1e-6]])),
    "rounding error": (duals.grad(lambda a: ogden(1 + linalg.eigvalsh(a))), 1e-18 * (1 - EYE)),
    "by itself": (duals.grad(lambda a: linalg.eigvalsh(a)[0]), np.diag([1, 1 + 1e-9, 2])),
    "A single vector": (lambda a: linalg.eigvalsh(a)[0] * linalg.eigh(a)[1][:, 0], TWIN),
    "complete the basis": (lambda a: linalg.svd(a)[0], random(5, 2)),
    "zero singular value": (polar, np.ones((3, 2))),
    "too small": (lambda a: shrunk(a @ a.T + 1e-9 * EYE), np.ones((3, 1))),
    "depends on those before": (lambda a: linalg.qr(a)[0], np.ones((3, 2))),
    "complete Q": (lambda a: linalg.qr(a, "complete")[0], np.eye(3, 2)),
    "beyond the second": (duals.hessian(lambda a: np.sum(linalg.eigvalsh(a) ** 3)), TWIN),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("message", REFUSED)
def test_what_has_no_derivative_raises(message, mode):
    f, a = REFUSED[message]
    with pytest.raises(SingularPointError, match=message):
        duals.jacobian(f, mode=mode)(a)


@pytest.mark.parametrize("kind", [float, complex])
def test_arbitrary_columns_of_a_full_decomposition_spoil_nothing(kind):
    def f(a):
        u, s, vh = linalg.svd(a)
        wide = linalg.svd(a.T).Vh
        return u[:, :2] * s @ vh, wide.conj().T[:, :2] @ wide[:2]

    assert_matches_differences(f, random(5, 2, kind=kind))


def test_a_write_to_a_part_of_a_factor_reaches_its_other_views():
    def f(a):
        u = linalg.svd(a)[0]
        both, first = u[:, :2], u[:, 0]
        first *= 3
        return both**2

    assert_matches_differences(f, random(5, 2))


def test_strict_refuses_only_what_uses_a_repeated_value():
    with duals.strict():
        assert_near(duals.grad(lambda a: linalg.eigvalsh(a)[2])(np.diag([2.0, 2, 6])), np.diag([0, 0, 1]), 0)
        with pytest.raises(SingularPointError):
            duals.grad(lambda a: linalg.eigvalsh(a)[0])(TWIN)
