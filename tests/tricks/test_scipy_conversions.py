"""What SciPy's Python functions get when they convert our numbers, which depends on the calling frames."""

import numpy as np
import pytest
import scipy
from scipy import linalg, sparse, special, stats

import duals
from tests.witness import differences


@pytest.mark.parametrize(
    "f",
    [
        lambda x: special.polygamma(1, x),
        lambda x: special.logsumexp([x, 2 * x]),
        lambda x: special.softmax([x, 1.0]),
        stats.norm.cdf,
        lambda x: linalg.solve(x * np.eye(2), [1, 1]),
        lambda x: linalg.det(x * np.eye(2)),
    ],
)
def test_what_dispatch_cannot_reach_is_adapted(f):
    np.testing.assert_allclose(duals.derivative(f)(1.0), differences(f, 1.0), atol=1e-9)
    with pytest.raises(duals.DerivativeLostError, match=r"duals\.adapt"):
        f(duals.Dual(1.0, 1.0))


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (lambda x: scipy.interpolate.CubicSpline([0, 1, 2], x)(0.5), "scipy.interpolate's CubicSpline"),
        (lambda x: scipy.ndimage.shift(x, 0.5), "scipy.ndimage's shift"),
        (lambda x: scipy.linalg.circulant(x), "as_strided"),
    ],
)
def test_code_that_is_not_adapted_says_what_it_cannot_take(f, words):
    with pytest.raises(duals.DerivativeLostError, match=words):
        f(duals.Dual(np.arange(3.0), np.ones(3)))


def test_a_sparse_matrix_leaves_its_product_to_a_hand_built_number():
    y = sparse.csr_array([[1.0, 0], [2, 3]]) @ duals.Dual(np.ones(2), np.array([1.0, -1.0]))
    assert (y.value.tolist(), y.tangent.tolist()) == ([1, 5], [1, -1])
