"""The options of scipy.linalg, and the points at which its steps are singular though the function is not."""

import numpy as np
import pytest
from scipy import linalg
from scipy.linalg import blas, lapack

import duals
from tests.scipy.calls.linalg import PUSH, RIGHT, X, bands, general, joined, positive, unsigned
from tests.witness import MODES, differences

AT, ZERO, EYE = np.array(X), np.zeros(3), np.eye(3)
MASS = positive(AT)


def change(x):
    return np.array([[x[0], x[1], x[2]], [x[1], -x[2], x[0]], [x[2], x[0], 2 * x[1]]])


def twisted(x):
    return general(x) + 0.4j * general(x[::-1]).T


def assert_slope(f, x=AT, like=None, tolerance=1e-7):
    expected = differences(like or f, x)
    for mode in MODES:
        np.testing.assert_allclose(duals.jacobian(f, mode=mode)(x), expected, atol=tolerance)


@pytest.mark.parametrize("kind", [1, 2, 3])
@pytest.mark.parametrize("lower", [True, False])
def test_complex_generalised_vectors_keep_scipys_phase(kind, lower):
    assert_slope(lambda x: unsigned(*linalg.eigh(twisted(x), positive(x), lower=lower, type=kind)))


@pytest.mark.parametrize("driver", ["ev", "evd", "evr", "evx"])
def test_vectors_keep_the_signs_of_each_driver(driver):
    def f(x):
        return linalg.eigh(general(x), driver=driver)[1]

    value, slope = duals.value_and_jacobian(f)(AT)
    np.testing.assert_array_equal(value, f(AT))
    np.testing.assert_allclose(2 * value[..., None] * slope, differences(lambda x: f(x) ** 2, AT), atol=1e-8)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: unsigned(*linalg.svd(twisted(x)[:2], full_matrices=False, lapack_driver="gesvd")),
        lambda x: joined(*linalg.rq(twisted(x)[:2], mode="economic"), *linalg.qr(twisted(x), mode="r")),
        lambda x: joined(*linalg.lstsq(twisted(x)[:, :2], PUSH), linalg.logm(twisted(x))),
        lambda x: joined(linalg.solve_banded((2, 0), twisted(x), PUSH), linalg.sqrtm(twisted(x))),
        lambda x: joined(linalg.solve_discrete_are(twisted(x), PUSH, EYE, np.eye(2))),
        lambda x: joined(linalg.fractional_matrix_power(general(x) - 1.7 * EYE, 0.3)),
    ],
)
def test_complex_results(f):
    assert_slope(f)


def cubed(w, v):
    return (v * w**3 @ np.linalg.inv(v)).real


@pytest.mark.parametrize(
    "f",
    [
        lambda x: cubed(*linalg.eigh(EYE + change(x))),
        lambda x: cubed(*linalg.eig(EYE + change(x))),
        lambda x: cubed(*linalg.eigh(MASS + MASS @ change(x) @ MASS, MASS)),
        lambda x: np.sum(linalg.svdvals(EYE + change(x)) ** 3),
    ],
)
def test_a_function_of_repeated_eigenvalues(f):
    assert_slope(f, ZERO, tolerance=1e-4)


def test_one_vector_of_a_repeated_eigenvalue_is_refused():
    with pytest.raises(duals.SingularPointError, match="single vector"):
        duals.jacobian(lambda x: linalg.eigh(MASS + change(x), MASS)[1][:, 0])(ZERO)


def test_a_subset_may_cut_a_cluster_that_is_not_used():
    def f(x, **subset):
        return linalg.eigh(np.diag([1.0, 2.0, 2.0]) + change(x), **subset)[1][:, 0] ** 2 + 1

    np.testing.assert_allclose(
        duals.hessian(lambda x: f(x, subset_by_index=[0, 1]))(ZERO), duals.hessian(f)(ZERO), atol=1e-12
    )


@pytest.mark.parametrize(
    ("f", "terms"),
    [
        (linalg.sqrtm, (1 / 2, -1 / 4, 3 / 8)),
        (linalg.logm, (1, -1, 2)),
        (linalg.pinv, (-1, 2, -6)),
        (lambda a: linalg.fractional_matrix_power(a, 1.5), (3 / 2, 3 / 4, -3 / 8)),
    ],
)
def test_the_series_about_the_identity(f, terms):
    def g(t):
        return f(EYE + t * general(AT))

    for order, term in enumerate(terms, 1):
        g = duals.jacobian(g)
        np.testing.assert_allclose(g(0.0), term * np.linalg.matrix_power(general(AT), order), atol=1e-10)


def test_the_polar_factors_of_the_identity():
    curvature = duals.hessian(lambda x: linalg.polar(EYE + change(x))[1])(ZERO)
    np.testing.assert_allclose(curvature, 0, atol=1e-12)


@pytest.mark.parametrize("log", [5 * np.eye(3, k=1), np.diag([-8.0, 1.0, 9.0]), np.cross(EYE, [3.1, 0, 0])])
def test_logm_undoes_expm(log):
    assert_slope(lambda x: linalg.logm(linalg.expm(log + change(x))).real, ZERO, change, 1e-9)


def test_a_fractional_power_draws_only_scipys_random_numbers():
    def f(x):
        np.random.seed(0)  # noqa: NPY002
        return linalg.fractional_matrix_power(positive(x), 0.3).real + np.random.rand()  # noqa: NPY002

    np.testing.assert_allclose(duals.value_and_jacobian(f)(AT)[0], f(AT))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("f", [linalg.sqrtm, linalg.logm, lambda a: linalg.schur(a * [1, 1, 0])[1]])
def test_a_singular_point_is_refused(f):
    with pytest.raises(duals.SingularPointError):
        duals.jacobian(lambda x: f(np.diag([0.0, 1.0, 2.0]) + change(x)).real)(ZERO)


@pytest.mark.parametrize(
    "f", [lambda x: linalg.null_space(general(x)[:1]), lambda x: linalg.eig(general(x), MASS)[1].imag]
)
def test_an_arbitrary_basis_is_refused(f):
    with pytest.raises(duals.SingularPointError, match=r"basis|phases"):
        duals.jacobian(f)(AT)


def test_the_finite_eigenvalues_of_a_singular_pencil():
    def f(x):
        w = linalg.eigvals(general(x), np.diag([1, 1 + x[0], 0]))
        return np.prod(w[np.isfinite(w)]).real

    assert_slope(f, like=lambda x: np.linalg.det(general(x)) / general(x)[2, 2] / (1 + x[0]))


def test_least_squares_of_a_low_rank():
    def f(x):
        return linalg.lstsq(np.outer(x + 1, [1, 2]), RIGHT, cond=1e-10)[0]

    assert_slope(f, like=lambda x: np.array([1, 2]) * ((x + 1) @ RIGHT) / (5 * (x + 1) @ (x + 1)))


def test_long_banded_systems_are_never_dense():
    size = 100_000
    stencil, ones = np.array([[-1.0], [3.0], [-1.0]]) * np.ones(size), np.ones(size)
    total = linalg.solve_banded((1, 1), stencil, ones).sum()
    for solve in (
        lambda ab: linalg.solve_banded((1, 1), ab, ones),
        lambda ab: linalg.solveh_banded(ab[:2], ones),
        lambda ab: linalg.cho_solve_banded((linalg.cholesky_banded(ab[:2]), False), ones),
    ):
        for mode in MODES:
            slope = duals.jacobian(lambda k, solve=solve: solve(k * stencil).sum(), mode=mode)(1.0)
            assert slope == pytest.approx(-total)


def test_a_few_levels_of_a_long_oscillator():
    grid, step = np.linspace(-8, 8, 20_000, retstep=True)

    def levels(k):
        diagonal, beside = 1 / step**2 + k * grid**2 / 2, np.full(grid.size - 1, -0.5 / step**2)
        w, v = linalg.eigh_tridiagonal(diagonal, beside, select="i", select_range=(0, 1))
        return np.concatenate([w, grid**2 @ v**2])  # (n + ½) √k and (n + ½) / √k

    np.testing.assert_allclose(duals.jacobian(levels)(1.0), [0.25, 0.75, -0.25, -0.75], rtol=1e-5)
    np.testing.assert_allclose(duals.hessian(levels)(1.0), [-0.125, -0.375, 0.375, 1.125], rtol=1e-4)


def test_the_unused_corners_of_bands_are_not_read():
    corners = np.zeros((3, 3))
    corners[0, 0] = corners[2, 2] = np.nan
    assert_slope(lambda x: linalg.solve_banded((1, 1), bands(x) + corners, RIGHT, check_finite=False))


@pytest.mark.skipif(not hasattr(linalg.eigh, "__wrapped__"), reason="needs SciPy 1.16")
def test_batches():
    def f(x):
        a = np.stack([positive(x), positive(-x)])
        return joined(linalg.eigvalsh(a), linalg.sqrtm(a), linalg.cho_solve(linalg.cho_factor(a), x))

    assert_slope(f)


@pytest.mark.filterwarnings("ignore:logm result may be inaccurate")
@pytest.mark.parametrize("f", [linalg.sqrtm, linalg.logm, linalg.pinv, linalg.eigvalsh, linalg.svdvals])
def test_single_precision(f):
    single = MASS.astype(np.float32)
    value, slope = duals.jvp(f, single, single)
    assert value.dtype == slope.dtype == f(single).dtype
    np.testing.assert_allclose(slope, duals.jvp(f, MASS, MASS)[1], atol=1e-4)


def test_blas_writes_where_it_would():
    def f(x):
        y, by_columns, by_rows = np.ones(3), np.asfortranarray(general(x)), general(x)
        blas.daxpy(x, y, a=x[0])
        for c in (by_columns, by_rows):
            blas.dgemm(1.0, positive(x), EYE, 2.0, c, overwrite_c=1)
        return joined(y, by_columns, by_rows)

    assert_slope(f)


def test_a_routine_reports_its_failure():
    def f(x):
        for shift in (-9, 0):
            factor, info = lapack.dpotrf(positive(x) + shift * EYE)
            if not info:
                break
        return factor

    assert_slope(f)
    with pytest.raises(linalg.LinAlgError, match="singular"):
        duals.jacobian(lambda x: linalg.solve_triangular(np.diag(x), RIGHT))(ZERO)


@pytest.mark.heavy
@pytest.mark.parametrize(
    "f",
    [
        lambda x: linalg.lu_solve(linalg.lu_factor([[x[0], 1], [x[1], x[2]]]), [1, 2]),
        lambda x: linalg.eigvalsh(np.diag(x), subset_by_value=(0, 9)).sum(),
        lambda x: abs(linalg.eig([[0, x[0]], [x[1], 0.3]])[1]),
        lambda x: abs(linalg.sqrtm(np.diag(x))),
    ],
)
def test_compiled_code_follows_pivots_counts_and_dtypes(f):
    compiled = duals.jit(duals.jacobian(f))
    for x in np.array([[1.0, 2.0, 3.0], [3.0, -2.0, 1.0]]):
        np.testing.assert_allclose(compiled(x), differences(f, x), atol=1e-8)


@pytest.mark.parametrize("is_special", [linalg.issymmetric, lambda a: linalg.bandwidth(a) == (0, 0)])
def test_a_structure_that_holds_at_one_point_alone_hides_no_slope(is_special):
    def f(t):
        a = np.diag([2.0, 3.0]) + t * np.eye(2, k=1)
        return np.trace(a) if is_special(a) else np.sum(a)

    assert duals.grad(f)(0.5) == 1
    with pytest.raises(duals.DerivativeLostError, match="hidden"):
        duals.grad(f)(0.0)
