"""Sparse derivatives at the limits of size and precision."""

import numpy as np
import pytest

import duals


@pytest.mark.parametrize(
    "derivative",
    [
        duals.sparse_jacobian(lambda x: np.sin(np.cumsum(2 * x))),
        duals.sparse_jacobian(lambda x: np.cumsum(x)[::-1]),
        duals.sparse_hessian(lambda x: np.sum(x) ** 2),
    ],
)
def test_a_huge_dense_pattern_is_refused(derivative):
    with pytest.raises(duals.DualsError, match="not sparse"):
        derivative(np.ones(500_000))


def test_a_mode_that_needs_a_direction_for_each_input_is_refused():
    with pytest.raises(duals.DualsError, match='mode="auto"'):
        duals.sparse_jacobian(lambda x: np.append(x, x.sum()), mode="forward")(np.ones(400_000))


def test_a_dense_scan_of_which_little_is_kept():
    assert duals.sparse_jacobian(lambda x: np.cumsum(x)[[2, -1]])(np.ones(100_000)).nnz == 100_003


@pytest.mark.parametrize("size", [1, 2, 4, 5, 17, 70])
def test_the_pattern_of_a_scan_is_its_triangle(size):
    found = duals.sparse_jacobian(lambda x: np.cumsum(x, 1))(np.ones((2, size)))
    np.testing.assert_array_equal(found.toarray(), np.kron(np.eye(2), np.tri(size)))
    assert found.nnz == size * (size + 1)


@pytest.mark.parametrize("sparsity", [None, np.eye(3)])
def test_half_precision_comes_back_in_single(sparsity):
    x = np.array([1, 2, 3], np.float16)
    jacobian = duals.sparse_jacobian(np.square, sparsity=sparsity)(x)
    hessian = duals.sparse_hessian(lambda x: np.sum(x**3) / 3, sparsity=sparsity)(x)
    for found in (jacobian, hessian):
        assert found.dtype == np.float32
        np.testing.assert_allclose(found.toarray(), np.diag(2 * x), rtol=1e-3)
