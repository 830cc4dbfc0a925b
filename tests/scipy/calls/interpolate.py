import numpy as np
from scipy import interpolate as si

from tests.scipy.calls import Case

X = np.array([0.0, 0.7, 1.5, 2.1, 3.2, 4.0])
Y = np.array([0.2, 0.9, 1.3, 2.4, 1.8, 0.6])
Q = np.array([0.27, 1.17, 2.5, 3.7])
DENSE = np.linspace(0, 4, 9)
KNOTS = np.r_[[0.0] * 4, 1.7, [4.0] * 4]
GRID = X[:4], np.array([0.0, 1.0, 2.5, 3.0, 4.2])
TABLE = np.sin(GRID[0][:, None] + 0.3) * np.cos(0.5 * GRID[1])
POINTS = np.array([[0.1, 0.2], [1.3, 0.1], [0.2, 1.1], [1.2, 1.4], [0.6, 0.7], [0.7, 1.6]])
INSIDE = np.array([[0.5, 0.3], [0.9, 0.8]])

SPLINE = si.CubicSpline(X, Y)
SMOOTH = si.UnivariateSpline(DENSE, np.sin(DENSE), s=0.01)


def moved(inner):
    return np.r_[0.0, inner, 4.0]


def shifted(p):
    return SPLINE(Q - p[0]) * p[1]


def between(y):
    return np.stack([y[:-1], y[1:] ** 2, y[1:]])


WORKS = {
    "interp1d: linear": (lambda y: si.interp1d(X, y, fill_value="extrapolate")(Q + y[0]), Y + 0.25),
    "interp1d: cubic": (lambda y: si.interp1d(X, y, kind="cubic")(Q), Y),
    "CubicSpline: by its values": Case(lambda y: si.CubicSpline(X, y)(Q), Y, is_native=True),
    "CubicSpline: by a shift": Case(shifted, [0.1, 1.4], is_native=True),
    "CubicSpline: by its knots": (lambda x: si.CubicSpline(moved(x), Y, bc_type="natural")(Q), X[1:-1]),
    "CubicHermiteSpline": (lambda y: si.CubicHermiteSpline(X, y, y**2)(Q, 1), Y),
    "PchipInterpolator": (lambda y: si.PchipInterpolator(X, y)(Q), Y),
    "Akima1DInterpolator": (lambda y: si.Akima1DInterpolator(X, y)(Q), Y),
    "PPoly": (lambda y: si.PPoly(between(y), X).antiderivative().integrate(y[0], y[3]), Y),
    "BPoly": (lambda y: si.BPoly(between(y), X)(Q + y[0], 1), Y),
    "BSpline": (lambda p: si.BSpline(np.r_[KNOTS[:4], p[0], KNOTS[5:]], p[1:], 3)(Q), np.r_[1.7, Y[:5]]),
    "NdBSpline": (lambda x: si.NdBSpline((X, X), TABLE[:, :3], (1, 2))(x), [1.2, 1.8]),
    "make_interp_spline": (lambda y: si.make_interp_spline(X, y, bc_type="clamped").derivative()(Q), Y),
    "make_lsq_spline": (lambda y: si.make_lsq_spline(DENSE, y, KNOTS)(Q), np.sin(DENSE)),
    "make_smoothing_spline: with lam": (lambda p: si.make_smoothing_spline(X, Y, lam=p[0])(Q), [0.3]),
    "splrep: s=0": (lambda y: si.splev(Q, si.splrep(X, y, k=2)), Y),
    "splprep: s=0": (lambda y: np.array(si.splev(0.4, si.splprep([X, y], k=1, s=0)[0])), Y),
    "splev": (lambda x: si.splev(x, si.splrep(X, Y), der=1), Q),
    "splder": (lambda c: si.splder((KNOTS, c, 3))[1], np.sin(DENSE)),
    "splint": (lambda p: si.splint(p[0], p[1], si.splrep(X, Y)), [0.3, 4.5]),
    "sproot": (lambda c: si.sproot((KNOTS, c, 3)), np.cos(np.arange(9))),
    "UnivariateSpline: by the query": (lambda x: SMOOTH(x), Q),
    "InterpolatedUnivariateSpline": (lambda y: si.InterpolatedUnivariateSpline(X, y)(Q), Y),
    "LSQUnivariateSpline": (lambda y: si.LSQUnivariateSpline(DENSE, y, [1.7]).get_residual(), np.sin(DENSE)),
    "RegularGridInterpolator": (lambda x: si.RegularGridInterpolator(GRID, TABLE * x[0])(x), [1.3, 2.6]),
    "interpn": (lambda x: si.interpn(GRID, TABLE, x, method="cubic"), [1.3, 2.6]),
    "RectBivariateSpline": (lambda x: si.RectBivariateSpline(*GRID, TABLE).ev(*x), [1.3, 2.6]),
    "RBFInterpolator": (lambda y: si.RBFInterpolator(POINTS, y)(INSIDE * y[1]), Y),
    "griddata: linear": (lambda y: si.griddata(POINTS, y, tuple(INSIDE.T)), Y),
    "LinearNDInterpolator": (lambda x: si.LinearNDInterpolator(x.reshape(6, 2), Y)(INSIDE), POINTS.ravel()),
    "NearestNDInterpolator": (lambda y: si.NearestNDInterpolator(POINTS, y)(INSIDE), Y),
    "BarycentricInterpolator": (lambda y: si.BarycentricInterpolator(X, y, wi=[1, -2, 2, -2, 2, -1])(Q), Y),
    "KroghInterpolator": (lambda y: si.KroghInterpolator(X[:4], y)(Q), Y[:4]),
}
REFUSED = {
    "UnivariateSpline: s > 0, by its data": (lambda y: si.UnivariateSpline(X, y, s=0.01)(Q), Y),
    "splrep: s > 0, by its data": (lambda y: si.splev(Q, si.splrep(X, y, s=0.01)), Y),
    "make_splrep: s > 0, by its data": (lambda y: si.make_splrep(DENSE, y, s=0.001)(Q), np.sin(DENSE)),
    "griddata: cubic": (lambda y: si.griddata(POINTS, y, INSIDE, method="cubic"), Y),
    "CloughTocher2DInterpolator": (lambda x: si.CloughTocher2DInterpolator(POINTS, Y)(x), INSIDE[0]),
    "BSpline: complex": (lambda y: si.make_interp_spline(X, y * (1 + 1j))(Q).real, Y),
}
