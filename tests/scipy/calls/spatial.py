import numpy as np
from scipy import spatial
from scipy.spatial import distance, transform
from scipy.spatial.transform import Rotation

from tests.scipy.calls import Case

POINTS = np.array([[0.1, 0.2], [1.3, 0.1], [0.2, 1.1], [1.2, 1.4], [0.6, 0.7]])
OTHERS = np.array([0.4, 0.55, 0.9, 1.0, 1.1, 0.3])
VECTORS = np.array([[2.0, 0.6, -0.3], [0.1, 3.1, 0.8], [0.5, -0.4, 4.3]])
TURN = [0.3, -0.5, 0.8]
TREE, MESH = spatial.KDTree(POINTS), spatial.Delaunay(POINTS)


def pairs(x):
    return x.reshape(-1, 2)


def hull(x):
    hull = spatial.ConvexHull(pairs(x))
    return np.array([hull.volume, hull.area])


def between_two(x):
    return distance.euclidean(x[:3], x[3:]) + distance.correlation(x[:3], x[3:])


def arc(t):
    return transform.Slerp([0, 1, 2], Rotation.from_rotvec(VECTORS / 5))(t).as_quat()


def screw(x):
    return transform.RigidTransform.from_exp_coords(np.r_[TURN, x]).apply(VECTORS[0])


WORKS = {
    "distance.cdist": Case(lambda x: distance.cdist(pairs(x), POINTS), OTHERS, is_native=True),
    "distance.pdist": (lambda x: distance.pdist(pairs(x), "cosine"), OTHERS),
    "distance.squareform": (lambda x: distance.squareform(x**2), OTHERS),
    "distance.euclidean: and the other metrics of two vectors": (between_two, OTHERS),
    "distance.directed_hausdorff": (lambda x: distance.directed_hausdorff(pairs(x), POINTS)[0], OTHERS),
    "KDTree.query: by the query": (lambda x: TREE.query(pairs(x))[0], OTHERS),
    "cKDTree.query: by the data": (lambda x: spatial.cKDTree(pairs(x)).query(POINTS, k=2)[0], OTHERS),
    "Delaunay.find_simplex": (lambda x: x * MESH.find_simplex(x) + x**2, [0.5, 0.3]),
    "ConvexHull: volume and area": (hull, POINTS.ravel()),
    "procrustes": (lambda x: spatial.procrustes(POINTS[:3], pairs(x))[2], OTHERS),
    "geometric_slerp": (lambda t: spatial.geometric_slerp([1, 0], [0.6, 0.8], t), [0.2, 0.7]),
    "transform.Rotation": Case(
        lambda v: Rotation.from_rotvec(v).apply(VECTORS), TURN, "1.17", is_native=True
    ),
    "transform.Rotation: angles": Case(
        lambda v: Rotation.from_euler("zyx", v).inv().as_rotvec(), TURN, "1.17"
    ),
    "transform.Slerp": Case(arc, [0.3, 1.6], "1.17"),
    "transform.RigidTransform": Case(screw, TURN, "1.17"),
}
REFUSED = {
    "Voronoi": (lambda x: spatial.Voronoi(pairs(x)).vertices, POINTS.ravel()),
    "ConvexHull: equations": (lambda x: spatial.ConvexHull(pairs(x)).equations, POINTS.ravel()),
}
