"""SciPy's functions and sparse matrices, called directly on our numbers."""

import itertools
import subprocess
import sys

import mpmath as mp
import numpy as np
import pytest
import scipy
from scipy import linalg, sparse, special, stats

import duals
from duals._scipy.special.composites import COMPOSITES
from tests.witness import MODES, differences

GRID = np.array([[0.3, -1.2, 0.3], [2.0, 0.5, -0.7]])  # with a tie for the maximum of a row
WEIGHTS = np.array([0.5, 0.0, 2.0])
# Earlier versions strip every subclass from the arguments of logsumexp.
DIRECT = np.lib.NumpyVersion(scipy.__version__) >= "1.16.0"
DENSE = np.array([[1.0, 0, 2], [0, 0, -3]])


def assert_derivatives(f, x, reference=None):
    """To second order in every nesting, against differences of the plain function."""
    reference = reference or f
    for mode in MODES:
        value, jacobian = duals.value_and_jacobian(f, mode=mode)(x)
        np.testing.assert_allclose(value, reference(x), rtol=1e-13, strict=True)
        np.testing.assert_allclose(jacobian, differences(reference, x), rtol=1e-8, atol=1e-10)
    along = np.cos(np.arange(x.size)).reshape(x.shape)
    second = differences(lambda t: differences(lambda s: reference(x + s * along), t), 0.0)
    for outer, inner in itertools.product(MODES, MODES):
        got = duals.jacobian(duals.jacobian(lambda t: f(x + t * along), mode=inner), mode=outer)(0.0)
        np.testing.assert_allclose(got, second, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("imports", ["duals, sys; assert 'scipy' not in sys.modules", "scipy.special, duals"])
def test_either_import_order(imports):
    code = f"import {imports}; import scipy.special; assert duals.grad(scipy.special.expit)(0.0) == 0.25"
    subprocess.run([sys.executable, "-c", code], check=True)


UFUNC_CALLS = {
    "aliases": lambda x: (
        special.cbrt(x) + special.exp2(x) + special.expm1(x) + special.log1p(x) + special.i0(x)
    ),
    "integer orders": lambda x: special.kn(2, x) + special.yn(1, x) + special.jn(3, x),
    "scaled": lambda x: special.jve(0.5, x) + special.yve(2, x) + special.ive([1, 2], -x),
    "complex bessel": lambda x: abs(special.jv(1, x * (1 + 1j)) + special.kve(0.5, x * (30 + 1j))),
    "voigt": lambda x: special.wofz(x[0] + 1j * x[1]).real + special.wofz(x[1] + 4j * x[0]).imag,
    "several results": lambda x: np.stack([*special.airy(x), *special.sici(x), *special.fresnel(x)]),
    "lambertw": lambda x: special.lambertw(x**4).real + special.lambertw(-x / 9, -1).real,
    "zeta": lambda x: special.zeta(3, x) + special.digamma(-x),
    "numpy": lambda x: np.sinc(x) + np.i0(x),
}


@pytest.mark.parametrize("name", UFUNC_CALLS)
def test_ufuncs_by_their_public_names(name):
    assert_derivatives(UFUNC_CALLS[name], np.array([0.7, 1.6]))


@pytest.mark.parametrize(
    ("f", "x", "slope", "curvature"),
    [
        (special.rgamma, 0.0, 1, 2 * np.euler_gamma),
        (special.rgamma, -2.0, 2, 4 * np.euler_gamma - 6),
        (special.exprel, 0.0, 1 / 2, 1 / 3),
        (special.j1, 0.0, 0.5, 0),
        (special.ellipk, 0.0, np.pi / 8, 9 * np.pi / 64),
        (np.i0, 0.0, 0, 0.5),
        (lambda x: np.log(special.i0e(x)) + abs(x), 0.0, 0, 0.5),
        (lambda x: special.gammainc(2, x), 0.0, 0, 1),
        (lambda x: special.gammainc(1, x), 0.0, 1, -1),
        (lambda x: special.betainc(2, 1, x), 0.0, 0, 2),
        (lambda x: special.xlogy(0, x), 0.0, 0, 0),
        (lambda x: special.xlog1py(0, x), -1.0, 0, 0),
        (lambda x: special.boxcox(np.e, x), 0.0, 1 / 2, 1 / 3),
        (lambda x: special.lambertw(x).real, 0.0, 1, -2),
        (special.ndtri, 0.0, np.inf, -np.inf),
    ],
)
def test_points_where_the_usual_formula_fails(f, x, slope, curvature):
    for mode in MODES:
        assert duals.grad(f, mode=mode)(x) == pytest.approx(slope, rel=1e-14)
        assert duals.hessian(f, mode=mode)(x) == pytest.approx(curvature, rel=1e-14)


@pytest.mark.parametrize(
    ("f", "reference"),
    [
        (np.sinc, mp.sincpi),
        (np.i0, lambda x: mp.besseli(0, x)),
        (special.exprel, lambda x: mp.expm1(x) / x),
        (special.erfcx, lambda x: mp.exp(x * x) * mp.erfc(x)),
    ],
)
@pytest.mark.parametrize("x", [1e-3, 1.3, 40.1])
def test_high_orders_keep_their_digits(f, reference, x):
    with mp.workdps(60):
        expected = float(mp.diff(reference, x, 7))
    assert duals.derivative(f, order=7)(x) == pytest.approx(expected, rel=1e-12, abs=0)


def test_a_constant_parameter_is_refused_as_a_variable():
    with pytest.raises(duals.DerivativeLostError, match="argument 2"):
        duals.grad(lambda order: special.jv(order, 1.0))(1.0)


def test_a_ufunc_without_a_rule_is_refused():
    with pytest.raises(duals.DerivativeLostError, match="struve"):
        duals.grad(lambda x: special.struve(0, x))(1.0)


LOG_SUMS = {
    "all": lambda lse, x: lse(x),
    "scalar": lambda lse, x: lse(x[0, 0]),
    "rows": lambda lse, x: lse(x, axis=1),
    "kept": lambda lse, x: x - lse(x, axis=-1, keepdims=True),
    "two axes": lambda lse, x: lse(x[None], (0, 2)),
    "weighted": lambda lse, x: lse(x, axis=1, b=WEIGHTS),
    "variable weights": lambda lse, x: lse(x[0], b=x[1] ** 2 - 0.25),
    "only the weights": lambda lse, x: lse(WEIGHTS, b=x**2, axis=1),
    "signed": lambda lse, x: np.multiply(*lse(x, axis=1, b=[1, 1, -3], return_sign=True)),
    "impossible terms": lambda lse, x: lse(x + np.array([0, -np.inf, 0]), axis=1),
}


@pytest.mark.parametrize("name", LOG_SUMS)
def test_logsumexp(name):
    call = LOG_SUMS[name]
    assert_derivatives(lambda x: call(COMPOSITES["logsumexp"], x), GRID, lambda x: call(special.logsumexp, x))
    assert_derivatives(lambda x: call(special.logsumexp, x), GRID)


def test_logsumexp_keeps_a_dwarfed_term():
    x, tiny, logsumexp = np.array([0.0, -200.0]), np.exp(-200), COMPOSITES["logsumexp"]
    assert duals.value_and_grad(logsumexp)(x)[0] == pytest.approx(tiny, rel=1e-14, abs=0)
    for mode in MODES:
        hessian = duals.hessian(logsumexp, mode=mode)(x)
        np.testing.assert_allclose(hessian, [[tiny, -tiny], [-tiny, tiny]], rtol=1e-14)
        np.testing.assert_array_equal(duals.grad(logsumexp, mode=mode)(np.full(2, 4e300)), 0.5)


@pytest.mark.skipif(not DIRECT, reason="needs duals.adapt")
def test_logsumexp_of_hand_built_numbers():
    result = special.logsumexp(duals.Dual(np.zeros(2), np.array([1.0, 3.0])))
    assert (result.value, result.tangent) == (np.log(2), 2)


@pytest.mark.parametrize("axis", [None, 0, -1, 1])
@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax(name, axis):
    function = getattr(special, name)
    assert_derivatives(lambda x: COMPOSITES[name](x, axis), GRID, lambda x: function(x, axis))
    assert_derivatives(lambda x: function(x, axis), GRID)


def test_softmax_of_a_list():
    assert_derivatives(lambda x: special.softmax([x[0], x[2], x[1]]), GRID[0])


def test_polygamma():
    orders = np.arange(3)
    assert_derivatives(
        lambda x: COMPOSITES["polygamma"](orders, x), GRID + 2, lambda x: special.polygamma(orders, x)
    )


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


@pytest.mark.parametrize(
    "f",
    [
        lambda a, x: a * x,
        lambda a, x: x + a,
        lambda a, x: a @ list(x),
        lambda a, x: a * x[0],
        lambda a, x: sparse.diags_array(x),
    ],
)
def test_a_sparse_matrix_cannot_hold_derivatives(f):
    with pytest.raises(duals.DerivativeLostError, match="A @ x"):
        duals.jacobian(lambda x: f(sparse.csr_array(DENSE), x))(WEIGHTS)


def test_a_sparse_solve_is_refused():
    with pytest.raises(duals.DerivativeLostError, match=r"np\.linalg\.solve"):
        duals.jacobian(lambda x: sparse.linalg.spsolve(sparse.eye_array(3, format="csr"), x))(WEIGHTS)


def test_sparse_shapes_must_fit():
    with pytest.raises(duals.DualsError, match=r"\(2, 3\) and \(2,\)"):
        duals.jacobian(lambda x: sparse.csr_array(DENSE) @ x)(np.ones(2))


COMPILED = {
    "ufuncs": lambda x: special.log_ndtr(x) + special.betaln(x * x, 2) + special.i0e(x) + special.erfcx(x),
    "numpy": lambda x: np.sinc(x) + np.i0(x),
    "logsumexp": lambda x: special.logsumexp(x),
    "sparse": lambda x: np.sin(sparse.csr_array(DENSE) @ x),
}


@pytest.mark.parametrize("name", COMPILED)
def test_compiled(name):
    f = COMPILED[name]
    value, jacobian = duals.jit(f), duals.jit(duals.jacobian(f))
    for x in (*GRID, 4 * GRID[1]):
        np.testing.assert_allclose(value(x), f(x), rtol=1e-12)
        np.testing.assert_allclose(jacobian(x), differences(f, x), rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (lambda x: scipy.integrate.quad(lambda t: t * x[0], 0, 1)[0], "scipy.integrate's quad"),
        (lambda x: scipy.interpolate.CubicSpline([0, 1, 2], x)(0.5), "scipy.interpolate's CubicSpline"),
        (lambda x: scipy.spatial.distance.pdist(x[:, None]), "duals.registry"),
        (lambda x: scipy.linalg.circulant(x), "as_strided"),
    ],
)
def test_a_function_without_a_rule_says_so(f, words):
    with pytest.raises(duals.DerivativeLostError, match=words):
        duals.jacobian(f)(np.arange(3.0))
