"""Sparse solvers inside a differentiated function, against dense algebra."""

import gc
import warnings

import numpy as np
import pytest
import scipy.linalg
from scipy import ndimage, sparse
from scipy.sparse import linalg

import duals
from duals._solvers import linear
from tests.scipy.solving import agrees, assert_close, compiles, refuses, second_agrees

SIZE = 12
LOAD, RAMP = np.cos(np.arange(SIZE)), np.linspace(0, 1, SIZE)
POINTS = [[1.0, 0.3, 0.5], [2.0, 0.1, 0.2]]


def matrix(p, skew=1):
    return sparse.diags(
        [-p[0] - skew * p[1], 2.5 * p[0] + p[1] * RAMP, -p[0]], [-1, 0, 1], (SIZE, SIZE), "csc"
    )


def exact(p, skew=1):
    return np.linalg.solve(matrix(p, skew).toarray(), LOAD + p[2])


DIRECT = {
    "spsolve": lambda a, b: linalg.spsolve(a, b),
    "by rows": lambda a, b: linalg.spsolve(a.tocsr(), b[:, None], permc_spec="NATURAL"),
    "columns": lambda a, b: linalg.spsolve(a, np.column_stack([b, LOAD]))[:, 0],
    "sparse": lambda a, b: linalg.spsolve(a, sparse.csc_array(np.column_stack([b, LOAD]))).toarray()[:, 0],
    "complex": lambda a, b: linalg.spsolve(1j * a, 1j * b).real,
    "splu": lambda a, b: linalg.splu(a).solve(b),
    "transposed": lambda a, b: linalg.splu(a.T.tocsc()).solve(b, "T"),
    "adjoint": lambda a, b: linalg.splu((1j * a.T).tocsc()).solve(-1j * b, trans="H").real,
    "factorized": lambda a, b: linalg.factorized(a)(b),
    "inv": lambda a, b: linalg.inv(a) @ b,
}


@pytest.mark.parametrize("name", DIRECT)
def test_each_direct_solver(name):
    def f(p):
        return DIRECT[name](matrix(p), LOAD + p[2])

    agrees(f, POINTS[0], exact)
    second_agrees(f, POINTS[0], exact)
    compiles(f, POINTS, exact)


def test_a_triangular_solve():
    agrees(lambda p: linalg.spsolve_triangular(sparse.tril(matrix(p), format="csr"), LOAD + p[2]), POINTS[0])


def test_factors_of_a_constant_matrix_made_before_the_call():
    factors, solve = linalg.splu(matrix(POINTS[0])), linalg.factorized(matrix(POINTS[1]))

    def f(p):
        return factors.solve(solve(p[0] * LOAD + p[1]) ** 2, "T")

    agrees(f, [0.5, 2.0])
    compiles(f, [[0.5, 2.0], [1.0, 3.0]])


@pytest.fixture
def factorisations(monkeypatch):
    made = []
    monkeypatch.setattr(
        linear, "_factorised", lambda *args, f=linear._factorised, **kw: made.append(1) or f(*args, **kw)
    )
    gc.collect()
    return made


def stepping(p):
    solve, u = linalg.factorized(matrix(p)), LOAD
    for _ in range(50):
        u = solve(u + p[2]) / 3
    return u @ u


def test_one_factorisation_serves_all_steps_and_the_adjoint_and_no_later_call(factorisations):
    p = np.array(POINTS[0])
    for slope in (duals.grad(stepping), duals.hessian(stepping), duals.jit(duals.grad(stepping))):
        slope(p)
        gc.collect()
        factorisations.clear()
        slope(p)
        assert len(factorisations) == 1
    compiles(stepping, POINTS)


def test_factors_over_budget_are_found_again(factorisations, monkeypatch):
    def f(p):
        return linalg.spsolve(matrix(2 * p), linalg.spsolve(matrix(p), LOAD)).sum()

    monkeypatch.setattr(linear, "_MOST_ENTRIES", 0)
    agrees(f, POINTS[0])
    assert len(factorisations) > 4


def test_a_large_mesh_is_never_dense():
    line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(150, 150))
    laplacian, ones = sparse.kronsum(line, line).tocsc(), np.ones(150 * 150)

    def f(q):
        return linalg.spsolve(laplacian + sparse.diags_array(q), ones).sum()

    u = linalg.spsolve((laplacian + sparse.eye_array(len(ones))).tocsc(), ones)
    assert_close(duals.grad(f)(ones), -u * u, 1e-12)


def test_a_singular_matrix_is_as_in_scipy():
    def singular(k):
        return sparse.csc_array(np.ones((2, 2))) * k

    with pytest.raises(RuntimeError, match="singular"):
        duals.grad(lambda k: linalg.splu(singular(k)).solve(np.ones(2))[0])(1.0)
    with pytest.warns(linalg.MatrixRankWarning):
        assert np.isnan(duals.grad(lambda k: linalg.spsolve(singular(k), np.ones(2))[0])(1.0))


@pytest.mark.parametrize(
    "name", ["cg", "minres", "gmres", "lgmres", "bicg", "bicgstab", "cgs", "gcrotmk", "tfqmr"]
)
def test_each_iterative_solver(name):
    skew = name not in ("cg", "minres")

    def f(p):
        x, info = getattr(linalg, name)(matrix(p, skew), LOAD + p[2], rtol=1e-11)
        assert info == 0
        return x

    agrees(f, POINTS[0], lambda p: exact(p, skew))
    compiles(f, POINTS, lambda p: exact(p, skew), modes=["reverse"])


class Stencil(linalg.LinearOperator):
    def __init__(self, p):
        super().__init__(float, (SIZE, SIZE))
        self.p = p

    def _matvec(self, x):
        p, padded = self.p, np.pad(x, 1)
        return (2.5 * p[0] + p[1] * RAMP) * x - (p[0] + p[1]) * padded[:-2] - p[0] * padded[2:]


def by_function(p):
    return linalg.LinearOperator((SIZE, SIZE), lambda x: matrix(p) @ x)


OPERATORS = {
    "function": by_function,
    "subclass": Stencil,
    "wrapped": lambda p: linalg.aslinearoperator(matrix(p).T).T,
    "algebra": lambda p: (
        (p[0] * Stencil(p) + by_function(p) @ linalg.aslinearoperator(np.eye(SIZE))) / (p[0] + 1)
    ),
    "dense": lambda p: matrix(p).toarray(),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_operators(name):
    def f(p):
        return linalg.gmres(OPERATORS[name](p), LOAD + p[2], rtol=1e-12)[0]

    agrees(f, POINTS[0], exact)
    second_agrees(f, POINTS[0], exact)
    agrees(lambda p: OPERATORS[name](p) @ (LOAD + p[2]), POINTS[0], lambda p: matrix(p) @ (LOAD + p[2]))
    with warnings.catch_warnings(action="ignore" if name == "subclass" else "error"):
        assert_close(
            duals.jit(duals.jacobian(f))(np.array(POINTS[1])),
            duals.jacobian(exact)(np.array(POINTS[1])),
            1e-8,
        )


PRECONDITIONERS = {
    "jacobi": lambda a: sparse.diags_array(1 / a.diagonal()),
    "incomplete": lambda a: linalg.LinearOperator(a.shape, linalg.spilu(a, drop_tol=0.1).solve),
}


@pytest.mark.parametrize("name", PRECONDITIONERS)
def test_a_preconditioner_made_from_the_matrix(name):
    def f(p):
        return linalg.gmres(a := matrix(p), LOAD + p[2], M=PRECONDITIONERS[name](a), rtol=1e-12)[0]

    agrees(f, POINTS[0], exact)
    compiles(f, POINTS, exact, modes=["reverse"])


def test_an_iterative_solve_that_starts_at_its_answer_or_fails():
    agrees(lambda p: linalg.gmres(matrix(p), LOAD + p[2], exact(POINTS[0]), rtol=1e-10)[0], POINTS[0], exact)
    refuses(lambda p: linalg.cg(matrix(p, 0), LOAD, maxiter=2)[0], POINTS[0], duals.ConvergenceError)
    refuses(lambda p: linalg.spilu(matrix(p)).solve(LOAD), POINTS[0], match="incomplete")
    refuses(lambda p: linalg.lsqr(matrix(p), LOAD)[0], POINTS[0], match="lsqr")


def mass(p):
    return sparse.diags_array(1 + p[2] * RAMP, format="csc")


def modes(w, v):
    return np.append(np.sort(w), RAMP @ v[:, np.argsort(w)] ** 2)


@pytest.mark.parametrize("wrapped", [lambda a: a, linalg.aslinearoperator])
def test_eigenpairs(wrapped):
    def f(p):
        return modes(*linalg.eigsh(wrapped(matrix(p, 0)), 2, mass(p), which="SA", v0=LOAD))

    def dense(p):
        return modes(*scipy.linalg.eigh(matrix(p, 0).toarray(), mass(p).toarray(), subset_by_index=[0, 1]))

    agrees(f, POINTS[0], dense)
    second_agrees(f, POINTS[0], dense)
    compiles(f, POINTS, dense, modes=["reverse"])


def test_eigenvalues_alone_keep_scipys_order():
    agrees(lambda p: linalg.eigsh(matrix(p, 0), 3, sigma=p[2], return_eigenvectors=False, v0=LOAD), POINTS[0])


def test_a_repeated_eigenvalue_has_a_slope_and_its_vector_none():
    def pairs(p):
        return linalg.eigsh(
            sparse.kronsum(a := matrix([p[0], 0, 0], 0), a), 3, sigma=0, v0=np.cos(np.arange(144.0) ** 2)
        )

    agrees(lambda p: pairs(p)[0].sum(), [1.5])
    with pytest.raises(duals.SingularPointError, match="repeated"):
        duals.grad(lambda p: pairs(p)[1][5, 2] ** 2)(np.array([1.5]))


@pytest.mark.parametrize("function", [ndimage.convolve, ndimage.correlate])
@pytest.mark.parametrize("mode", ["reflect", "constant", "nearest", "mirror", "wrap", "grid-constant"])
@pytest.mark.parametrize("origin", [0, (-1, 1)])
def test_filters_by_their_input_and_their_weights(function, mode, origin):
    def f(p):
        return function(p[:12].reshape(4, 3), p[12:].reshape(2, 5), mode=mode, cval=p[0], origin=origin)

    agrees(f, np.cos(np.arange(22.0)))


@pytest.mark.parametrize("name", ["cg", "gmres"])
def test_an_absolute_tolerance_alone(name):
    def f(p, solve=lambda A, b: getattr(sparse.linalg, name)(A, b, atol=1e-11, rtol=0)[0]):
        return solve(sparse.diags([-1.0, 2 + p[0], -1.0], [-1, 0, 1], (8, 8), "csr"), np.arange(1.0, 9))

    agrees(f, [1.0], lambda p: f(p, sparse.linalg.spsolve))
