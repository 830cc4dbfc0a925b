"""SciPy's sparse matrices as constants."""

import numpy as np
import pytest
from scipy import sparse

import duals
from tests.scipy.checks import GRID, WEIGHTS, assert_compiles, assert_derivatives

DENSE = np.array([[1.0, 0, 2], [0, 0, -3]])


KINDS = [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.dia_matrix, sparse.lil_array]


@pytest.mark.parametrize("kind", KINDS)
def test_sparse_products(kind):
    def f(x, a):
        parts = [a @ x[0], a @ x.T, x[:, 0] @ a, x.T @ a, a.dot(x[1]), a.T.dot(x), x[0, 0] * a @ x[1]]
        return np.sin(np.concatenate([part.ravel() for part in [*parts, -(x[1, 1] * a) / 2 @ WEIGHTS]]))

    assert_derivatives(lambda x: f(x, kind(DENSE)), GRID, lambda x: f(x, DENSE))


def test_star_is_the_product_for_a_sparse_matrix():
    a = sparse.csr_matrix(DENSE.astype(int))
    assert_derivatives(lambda x: (a * x[0]) * a + x[0, 0] * a.T * x[:, 1], GRID)


def test_a_sparse_vector():
    row = sparse.coo_array(WEIGHTS)
    assert_derivatives(
        lambda x: row @ x.T + x @ row + row @ x[0], GRID, lambda x: 2 * x @ WEIGHTS + WEIGHTS @ x[0]
    )


def test_a_sparse_matrix_is_never_made_dense():
    size = 300_000
    a = sparse.eye_array(size, k=1, format="csr")
    gradient = duals.grad(lambda x: x @ (a @ x))(np.ones(size))
    np.testing.assert_array_equal(gradient, np.r_[1, np.full(size - 2, 2), 1])


def test_the_tape_is_safe_from_changes_to_the_matrix():
    def f(x):
        a = sparse.csr_array(DENSE)
        first = a @ x
        a.data *= 10
        second = a @ x
        a.data[:] = 0
        return first + second

    np.testing.assert_array_equal(duals.jacobian(f, mode="reverse")(WEIGHTS), 11 * DENSE)


def test_a_list_of_numbers_is_a_vector():
    np.testing.assert_array_equal(duals.jacobian(lambda x: sparse.csr_array(DENSE) @ list(x))(WEIGHTS), DENSE)


def test_a_sparse_result_is_refused():
    with pytest.raises(duals.DerivativeLostError, match="toarray"):
        duals.jacobian(sparse.diags_array)(WEIGHTS)


def test_sparse_shapes_must_fit():
    with pytest.raises(duals.DualsError, match=r"\(2, 3\) and \(2,\)"):
        duals.jacobian(lambda x: sparse.csr_array(DENSE) @ x)(np.ones(2))


def test_compiled():
    assert_compiles(lambda x: np.sin(sparse.csr_array(DENSE) @ x))
