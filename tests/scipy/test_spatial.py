"""Each metric, distances of zero, and rotations at the identity."""

import numpy as np
import pytest
import scipy
from scipy import spatial
from scipy.spatial import distance
from scipy.spatial.transform import Rotation

import duals
from tests.scipy.calls.spatial import OTHERS, POINTS, TURN, VECTORS, pairs
from tests.witness import differences

HAS_PYTHON = np.lib.NumpyVersion(scipy.__version__) >= "1.17.0"
in_python = pytest.mark.skipif(not HAS_PYTHON, reason="Rotation is a compiled class")
WEIGHTS = np.array([0.5, 2.0])
SPREAD = np.array([[0.1, 0.9, 0.5], [1.3, 0.2, 2.2], [0.6, 2.9, 1.1], [2.8, 1.5, 0.1], [2.0, 4.0, 3.3]])


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        *((name, {}) for name in ("sqeuclidean", "cityblock", "chebyshev", "correlation", "mahalanobis")),
        *((name, {}) for name in ("seuclidean", "braycurtis", "canberra", "jensenshannon")),
        ("minkowski", {"p": 3, "w": [1, 2, 0.5]}),
        ("cosine", {"w": np.array([1, 2, 0.5])}),
    ],
)
def test_each_metric(metric, options):
    def f(x):
        x = x.reshape(5, 3)
        across = distance.cdist(x[:2], x[2:], metric, **options)
        return np.r_[across.ravel(), distance.pdist(x, metric, **options)]

    np.testing.assert_allclose(duals.jacobian(f)(SPREAD.ravel()), differences(f, SPREAD.ravel()), atol=1e-6)


@pytest.mark.parametrize(
    ("metric", "options", "form"),
    [
        ("euclidean", {}, np.eye(2)),
        ("euclidean", {"w": WEIGHTS}, np.diag(WEIGHTS)),
        ("seuclidean", {"V": WEIGHTS}, np.diag(1 / WEIGHTS)),
        ("mahalanobis", {"VI": np.eye(2) + 0.2}, np.eye(2) + 0.2),
    ],
)
def test_a_matern_kernel_keeps_its_curvature_at_zero(metric, options, form):
    def kernel(x):
        r = distance.cdist([x], POINTS[:1], metric, **options)
        return np.sum((1 + r) * np.exp(-r))  # 1 − r² / 2 + ...

    np.testing.assert_allclose(duals.grad(kernel)(POINTS[0]), 0, atol=1e-15)
    np.testing.assert_allclose(duals.hessian(kernel)(POINTS[0]), -form)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_distance_matrix_with_its_diagonal():
    f = lambda x: np.sum(spatial.distance_matrix(x[:, None], x[:, None]) ** 2)  # noqa: E731
    np.testing.assert_allclose(duals.hessian(f)(np.array(TURN)), 12 * np.eye(3) - 4)


def test_a_weight_of_zero_has_a_slope():
    slope = duals.grad(lambda w: distance.pdist([[0, 0], [3, 4]], w=w)[0])(np.array([1.0, 0.0]))
    np.testing.assert_allclose(slope, [9 / 6, 16 / 6])


def test_neighbours_that_are_missing_or_across_a_wall():
    tree = spatial.cKDTree(POINTS, boxsize=1.5)
    f = lambda x: np.exp(-tree.query(pairs(x), 3, distance_upper_bound=0.6)[0])  # noqa: E731
    np.testing.assert_allclose(duals.jacobian(f)(OTHERS), differences(f, OTHERS), atol=1e-7)


@pytest.mark.heavy
def test_a_compiled_hull_follows_a_point_that_leaves_it():
    area = lambda x: spatial.ConvexHull(x).volume  # noqa: E731
    compiled = duals.jit(duals.value_and_grad(area))
    for points in (POINTS, np.r_[POINTS[:4], [[0.6, 2.0]]]):
        assert compiled(points)[0] == pytest.approx(area(points))


@in_python
def test_the_exponential_at_zero():
    skews = -np.cross(np.eye(3)[:, None], np.eye(3))  # by the entry of the vector, the row and the column
    products = np.einsum("aik,bkj->ijab", skews, skews)
    f = lambda v: Rotation.from_rotvec(v).as_matrix()  # noqa: E731
    np.testing.assert_allclose(duals.jacobian(f)(np.zeros(3)), np.moveaxis(skews, 0, -1), atol=1e-15)
    second = duals.jacobian(duals.jacobian(f))(np.zeros(3))
    np.testing.assert_allclose(second, (products + products.mT) / 2, atol=1e-15)
    angle_squared = lambda v: Rotation.from_rotvec(v).magnitude() ** 2  # noqa: E731
    np.testing.assert_allclose(duals.hessian(angle_squared)(np.zeros(3)), 2 * np.eye(3))


@in_python
@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda m: Rotation.from_matrix(m.reshape(3, 3)).as_rotvec(), Rotation.from_rotvec(TURN).as_matrix()),
        (lambda m: Rotation.from_matrix(m.reshape(3, 3)).as_quat(), VECTORS),
        (lambda q: Rotation.from_quat(q).as_euler("ZYX", degrees=True), [0, 0, 0, 1]),
        (lambda n: (Rotation.from_mrp(n[1:]) ** n[0]).as_mrp(), [1, *TURN]),
        (lambda v: Rotation.from_rotvec(v.reshape(3, 3)).mean().as_matrix(), VECTORS / 5),
        (lambda a: Rotation.align_vectors(a.reshape(3, 3), VECTORS)[0].as_rotvec(), VECTORS),
    ],
    ids=["a rotation", "no rotation", "the identity", "the first power", "mean", "aligned already"],
)
def test_rotations_where_scipy_takes_a_short_cut(f, x):
    x = np.ravel(x).astype(float)
    np.testing.assert_allclose(duals.jacobian(f)(x), differences(f, x), atol=1e-6)


@in_python
def test_half_a_turn_keeps_its_sign():
    f = lambda x: Rotation.from_quat(x * np.array([0, 0, 1, 0])).as_euler("xyz")  # noqa: E731
    np.testing.assert_array_equal(duals.value_and_jacobian(f)(2.0)[0], f(2.0))


@in_python
@pytest.mark.parametrize("first", [np.nan, np.inf])
def test_a_quaternion_that_scipy_rejects_is_rejected(first):
    f = lambda q: (Rotation.from_quat(q) * Rotation.from_rotvec(TURN)).as_quat()  # noqa: E731
    compiled = duals.jit(f)
    np.testing.assert_allclose(compiled(np.ones(4)), f(np.ones(4)))
    for g in (f, compiled, duals.jacobian(f), duals.jit(duals.jacobian(f))):
        with np.errstate(invalid="ignore"), pytest.raises(ValueError, match="zero norm"):
            g(np.array([first, 1, 1, 1]))


@pytest.mark.skipif(HAS_PYTHON, reason="Rotation is in Python")
def test_a_compiled_rotation_is_refused():
    with pytest.raises(duals.DerivativeLostError):
        duals.jacobian(lambda v: Rotation.from_rotvec(v).as_quat())(np.array(TURN))
