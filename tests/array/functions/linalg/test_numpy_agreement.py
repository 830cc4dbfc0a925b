"""Each function of np.linalg at ordinary matrices: NumPy's values, and the slopes of those values."""

import numpy as np
import pytest
from numpy import linalg
from numpy.testing import overrides

import duals
from duals._array.dispatch import FUNCTIONS
from tests.array.functions.linalg.checks import (
    assert_matches_differences,
    assert_matches_numpy,
    assert_same_values,
    random,
)

each_kind = pytest.mark.parametrize("kind", [float, complex])


def unsigned(factors):
    """LAPACK's signs jump between the points of a difference. Squares drop them, and keep the phases."""
    return tuple(factor**2 for factor in factors)


SQUARE = {
    "solve": lambda a: linalg.solve(a, a[0, :, :2] ** 2),
    "solve_vector": lambda a: linalg.solve(a, a[0, 0]),
    "solve_stacked_right": lambda a: linalg.solve(a[0], a**2),
    "solve_constant_right": lambda a: linalg.solve(a, [1, 2, 3, 4]),
    "solve_constant_matrix": lambda a: linalg.solve(random(2, 4, 4), a[0]),
    "inv": linalg.inv,
    "det": lambda a: tuple(linalg.det(a[:, :n, :n]) for n in range(5)),
    "slogdet": linalg.slogdet,
    "cholesky": lambda a: linalg.cholesky(a + 9 * np.eye(4, dtype=a.dtype)),
    "cholesky_upper": lambda a: linalg.cholesky(a + 9 * np.eye(4, dtype=a.dtype), upper=True),
    "eigh": lambda a: unsigned(linalg.eigh(a)),
    "eigh_upper": lambda a: unsigned(linalg.eigh(a, "U")),
    "eigvalsh": lambda a: (linalg.eigvalsh(a), linalg.eigvalsh(a, UPLO="u")),
    "eig": lambda a: unsigned(linalg.eig(a)),
    "eigvals": linalg.eigvals,
    "eigvals_real": lambda a: linalg.eigvals(a + a.mT),
    "svd_hermitian": lambda a: unsigned(linalg.svd(a, hermitian=True)),
    "pinv_hermitian": lambda a: linalg.pinv(a, hermitian=True),
    "matrix_power": lambda a: tuple(linalg.matrix_power(a / 2, n) for n in (-2, 0, 1, 2, 5)),
    "cond": lambda a: tuple(linalg.cond(a, p).real for p in (None, -2, "fro", 1)),  # complex in NumPy 2.2
    "multi_dot": lambda a: (
        linalg.multi_dot([a[0, 0], a[0, :, :2], a[1, :2], a[1], a[1, 0]]),
        linalg.multi_dot([a[0], a[1], a[1, 0]]),
        linalg.multi_dot([a[0], a[1]]),
    ),
    "tensorsolve": lambda a: linalg.tensorsolve(a[0].reshape(2, 4, 2), a[1, 0], axes=(0,)),
    "tensorinv": lambda a: linalg.tensorinv(a[0].reshape(4, 2, 2), ind=1),
    "array_api": lambda a: (
        linalg.outer(a[0, 0], a[1, 0, :2]),
        linalg.cross(a[0, :3], a[1, 1:], axis=0),
        linalg.trace(a, offset=1),
        linalg.diagonal(a, offset=-1),
        linalg.tensordot(a, a[0], axes=1),
        linalg.vecdot(a, a[0], axis=-2),
        linalg.matmul(a, a[0]),
        linalg.matrix_transpose(a),
    ),
}

ANY_SHAPE = {
    "qr": linalg.qr,
    "qr_complete": lambda a: linalg.qr(a, "complete"),
    "qr_r": lambda a: linalg.qr(a, mode="r"),
    "svd": lambda a: unsigned(linalg.svd(a, full_matrices=False)),
    "svdvals": linalg.svdvals,
    "pinv": linalg.pinv,
    "pinv_truncated": lambda a: linalg.pinv(a * np.geomspace(1, 0.1, a.shape[-1], dtype=a.real.dtype), 0.3),
    "lstsq": lambda a: linalg.lstsq(a[0], a[1, :, :2]),
    "lstsq_vector": lambda a: linalg.lstsq(a[0], a[1, :, 0], rcond=-1),
    "matrix_norms": lambda a: tuple(
        linalg.matrix_norm(a, ord=ord) for ord in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)
    ),
}

NORMS = {
    "vectors": lambda a: tuple(
        linalg.norm(a, ord, axis=1) for ord in (None, 0, 1, 2, 3, 0.5, -1, -2.5, np.inf, -np.inf)
    ),
    "keepdims": lambda a: tuple(
        linalg.norm(a, ord, axis=(2, 0), keepdims=True) for ord in (None, 1, 2, np.inf)
    ),
    "whole": lambda a: (
        linalg.norm(a),
        linalg.norm(a, keepdims=True),
        linalg.norm(a[0], 2),
        linalg.norm(a[0, 0, 0]),
    ),
    "vector_norm": lambda a: (
        linalg.vector_norm(a),
        linalg.vector_norm(a, ord=3),
        linalg.vector_norm(a, axis=(0, -1), ord=1, keepdims=True),
    ),
}


def test_every_function_is_registered():
    public = {getattr(module, name) for module in (linalg, np.fft) for name in module.__all__}
    assert public & overrides.get_overridable_numpy_array_functions() <= set(FUNCTIONS)


@each_kind
@pytest.mark.parametrize("name", SQUARE)
def test_square(name, kind):
    assert_matches_numpy(SQUARE[name], random(2, 4, 4, kind=kind))


@each_kind
@pytest.mark.parametrize("shape", [(3, 3), (5, 2), (3, 4)], ids=str)
@pytest.mark.parametrize("name", ANY_SHAPE)
def test_any_shape(name, shape, kind):
    assert_matches_numpy(ANY_SHAPE[name], random(2, *shape, kind=kind))


@each_kind
@pytest.mark.parametrize("name", NORMS)
def test_norms(name, kind):
    assert_matches_numpy(NORMS[name], random(2, 3, 4, kind=kind))


@pytest.mark.parametrize("shape", [(40, 3), (3, 40), (30, 28), (28, 30)], ids=str)
def test_complex_singular_vectors_have_lapacks_phase_on_each_of_its_routes(shape):
    a = random(*shape, kind=complex)
    assert_matches_differences(lambda a: linalg.svd(a, full_matrices=False), a, order=1, tolerance=1e-6)


@pytest.mark.parametrize("shape", [(4, 3), (3, 4)], ids=str)
def test_one_further_real_singular_vector_is_unique(shape):
    assert_matches_numpy(linalg.svd, random(*shape))


@each_kind
@pytest.mark.parametrize("f", [linalg.eigh, linalg.eig, lambda a: linalg.svd(a, False)])
def test_vectors_have_lapacks_signs(f, kind):
    assert_same_values(f, random(2, 4, 4, kind=kind))


def test_eigvals_of_a_large_matrix_keeps_an_order_that_is_not_eigs():
    a = random(200, 200)
    values, slopes = duals.jvp(linalg.eigvals, a, a)
    np.testing.assert_array_equal(values, linalg.eigvals(a))
    np.testing.assert_allclose(slopes, values, atol=1e-10)


def test_results_have_numpys_field_names():
    def f(a):
        results = linalg.eigh(a), linalg.eig(a), linalg.qr(a), linalg.svd(a), linalg.slogdet(a)
        names.extend(type(result) for result in results)
        return results[3].S[0] + results[4].logabsdet

    names = []
    f(random(3, 3))
    duals.grad(f)(random(3, 3))
    assert names[:5] == names[5:]


def test_matrix_rank_is_constant():
    a = np.outer([1.0, 2, 3], [1.0, 1])
    np.testing.assert_array_equal(duals.grad(lambda a: linalg.matrix_rank(a) * a[0, 0])(a)[0], [1, 0])


@pytest.mark.parametrize("shape", [(0, 0), (0, 3, 3), (1, 1)], ids=str)
@pytest.mark.parametrize(
    "f",
    [
        linalg.inv,
        linalg.det,
        linalg.slogdet,
        linalg.cholesky,
        linalg.eigh,
        linalg.eig,
        linalg.qr,
        linalg.pinv,
        linalg.svdvals,
        linalg.norm,
        lambda a: linalg.solve(a, a),
    ],
)
def test_empty_and_single_entries(f, shape):
    assert_matches_differences(f, np.full(shape, 2.0))


@pytest.mark.parametrize(
    "f",
    [
        lambda a: linalg.inv(a[:2]),
        lambda a: linalg.det(a[0]),
        lambda a: linalg.solve(a, a[0, :2]),
        lambda a: linalg.norm(a[0], "fro"),
        lambda a: linalg.norm(a, 3),
        lambda a: linalg.lstsq(a, a[:2]),
        lambda a: linalg.multi_dot([a]),
        lambda a: linalg.matrix_power(a, 0.5),
    ],
)
def test_misuse_raises_what_numpy_raises(f):
    with pytest.raises((ValueError, TypeError)) as numpys:
        f(np.eye(3))
    with pytest.raises(numpys.type) as ours:
        duals.jacobian(f)(np.eye(3))
    assert isinstance(ours.value, duals.DualsError)
