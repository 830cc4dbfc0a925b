import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from tests.scipy.calls import Case

X = [0.1, 0.2, -0.15]
RIGHT = np.array([1.0, -2.0, 0.5])
PUSH = np.array([[0.0, 1.0], [1.0, 0.5], [0.3, 0.0]])


def joined(*results):
    parts = [np.ravel(x) for x in results]
    return np.concatenate([y for x in parts for y in ([x.real, x.imag] if x.dtype.kind == "c" else [x])])


def unsigned(w, *vectors):
    """LAPACK's signs jump, and a square keeps the rest of a phase."""
    return joined(w, *(v * v for v in vectors))


def general(x):
    return np.array([[3.0, 1.0, -0.4], [-1.5, 2.0, 0.3], [0.7, 0.2, 1.0]]) + np.outer(x, [1.0, 0.5, -0.3])


def positive(x):
    return general(x) @ general(x[::-1] ** 2).T @ general(x[::-1] ** 2) @ general(x).T / 20 + np.eye(3)


def tall(x):
    return general(x)[:, :2]


def bands(x):
    return np.array([[0.5, -1.0, 0.3], [4.0, 5.0, 7.0], [1.0, 0.7, 0.2]]) + x


def vector(x):
    return np.exp(x) * [3.0, 1.0, 0.5]


def of_a_matrix(name, make=general):
    return lambda x: getattr(linalg, name)(make(x)), X


def projector(basis):
    return basis @ basis.T


def riccati(solver):
    mass = np.eye(3) + 0.1 * PUSH @ PUSH[::-1].T
    return lambda x: solver(general(x), PUSH, positive(x), 4 * np.eye(2), mass, PUSH * x[0], False)


WORKS = {
    "solve": Case(lambda x: linalg.solve(positive(x), x, assume_a="pos"), X, is_native=True),
    "solve_triangular": Case(lambda x: linalg.solve_triangular(general(x), x, "T"), X, is_native=True),
    "inv": of_a_matrix("inv"),
    "det": of_a_matrix("det"),
    "norm": Case(lambda x: linalg.norm(vector(x)), X, is_native=True),
    "cholesky": of_a_matrix("cholesky", positive),
    "cho_factor": (lambda x: linalg.cho_factor(positive(x), lower=True)[0], X),
    "cho_solve": Case(lambda x: linalg.cho_solve(linalg.cho_factor(positive(x)), x), X, is_native=True),
    "lu": (lambda x: joined(*linalg.lu(tall(x)[::-1])), X),
    "lu_factor": (lambda x: linalg.lu_factor(general(x)[::-1])[0], X),
    "lu_solve": (lambda x: linalg.lu_solve(linalg.lu_factor(general(x)[[1, 2, 0]]), x, trans=1), X),
    "ldl": (lambda x: joined(*linalg.ldl(general(x) - np.diag([3.0, 2.0, 0.0]))), X),
    "qr": (lambda x: joined(*linalg.qr(tall(x)[:, ::-1], pivoting=True)), X),
    "rq": (lambda x: joined(*linalg.rq(tall(x).T)), X),
    "svd": (lambda x: unsigned(*linalg.svd(tall(x), full_matrices=False)), X),
    "svdvals": of_a_matrix("svdvals"),
    "polar": (lambda x: joined(*linalg.polar(tall(x))), X),
    "orthogonal_procrustes": (lambda x: joined(*linalg.orthogonal_procrustes(tall(x), PUSH)), X),
    "lstsq": (lambda x: joined(*linalg.lstsq(tall(x), RIGHT + x)), X),
    "pinv": of_a_matrix("pinv", tall),
    "pinvh": of_a_matrix("pinvh"),
    "null_space": (lambda x: projector(linalg.null_space(general(x)[:1])), X),
    "orth": (lambda x: projector(linalg.orth(tall(x))), X),
    "subspace_angles": (lambda x: linalg.subspace_angles(tall(x), PUSH[:, :1]), X),
    "eigh": (lambda x: unsigned(*linalg.eigh(general(x), positive(x), subset_by_index=[0, 1])), X),
    "eigvalsh": (lambda x: linalg.eigvalsh(general(x), lower=False), X),
    "eig": (lambda x: unsigned(*linalg.eig(general(x), left=True)), X),
    "eigvals": (lambda x: joined(np.poly(linalg.eigvals(general(x), positive(x))).real), X),
    "schur": (lambda x: np.sort(np.diag(linalg.schur(general(x))[0])), X),
    "hessenberg": (lambda x: joined(*linalg.hessenberg(general(x), calc_q=True)), X),
    "matrix_balance": (lambda x: linalg.matrix_balance(general(x) * [1, 50, 1] / [[1], [50], [1]])[0], X),
    "solve_banded": (lambda x: linalg.solve_banded((1, 1), bands(x), RIGHT * x), X),
    "solveh_banded": (lambda x: linalg.solveh_banded(bands(x)[:2], tall(x)), X),
    "cholesky_banded": (lambda x: linalg.cholesky_banded(bands(x)[:2]), X),
    "cho_solve_banded": (lambda x: linalg.cho_solve_banded((bands(x)[1:], True), x), X),
    "eig_banded": (lambda x: unsigned(*linalg.eig_banded(bands(x)[:2])), X),
    "eigvals_banded": (lambda x: linalg.eigvals_banded(bands(x)[1:], lower=True), X),
    "eigh_tridiagonal": (lambda x: unsigned(*linalg.eigh_tridiagonal(vector(x), x[1:] + 1)), X),
    "eigvalsh_tridiagonal": (lambda x: linalg.eigvalsh_tridiagonal(vector(x), [1, 2], "i", (0, 1)), X),
    "solve_toeplitz": (lambda x: linalg.solve_toeplitz((vector(x), x), RIGHT), X),
    "solve_circulant": (lambda x: linalg.solve_circulant(vector(x), RIGHT), X),
    "matmul_toeplitz": (lambda x: linalg.matmul_toeplitz(vector(x), x), X),
    **{
        name: of_a_matrix(name, lambda x: general(x) / 4)
        for name in ("expm", "sqrtm", "logm", "cosm", "sinm", "tanm", "coshm", "sinhm", "tanhm")
    },
    "signm": of_a_matrix("signm", lambda x: general(x) - 1.7 * np.eye(3)),
    "fractional_matrix_power": (lambda x: linalg.fractional_matrix_power(positive(x), x[0]).real, X),
    "funm": (lambda x: linalg.funm(general(x), np.sin), X),
    "expm_frechet": (lambda x: joined(*linalg.expm_frechet(general(x) / 4, positive(x))), X),
    "solve_sylvester": (lambda x: linalg.solve_sylvester(general(x), tall(x)[:2], PUSH * x[0]), X),
    "solve_continuous_lyapunov": (lambda x: linalg.solve_continuous_lyapunov(general(x), positive(x)), X),
    "solve_discrete_lyapunov": (lambda x: linalg.solve_discrete_lyapunov(general(x) / 5, positive(x)), X),
    "solve_continuous_are": (riccati(linalg.solve_continuous_are), X),
    "solve_discrete_are": (riccati(linalg.solve_discrete_are), X),
    **{
        name: of_a_matrix(name, vector)
        for name in ("toeplitz", "circulant", "hankel", "companion", "fiedler", "fiedler_companion")
    },
    "block_diag": (lambda x: linalg.block_diag(tall(x), x[0], [1, 2]), X),
    "khatri_rao": (lambda x: linalg.khatri_rao(tall(x), PUSH), X),
    "leslie": (lambda x: linalg.leslie(vector(x), x[1:]), X),
    "convolution_matrix": (lambda x: linalg.convolution_matrix(vector(x), 4, "same"), X),
    "diagsvd": (lambda x: linalg.diagsvd(vector(x), 3, 4), X),
    "issymmetric": (lambda x: x * linalg.issymmetric(positive(x), atol=1e-9), X),
    "ishermitian": (lambda x: x + linalg.ishermitian(general(x)), X),
    "bandwidth": (lambda x: x * linalg.bandwidth(general(x))[0], X),
    "blas.dnrm2": (lambda x: blas.dnrm2(vector(x)), X),
    "blas.dasum": (lambda x: blas.dasum(x), X),
    "blas.ddot": (lambda x: blas.ddot(x, vector(x)), X),
    "blas.dscal": (lambda x: blas.dscal(x[0], vector(x)), X),
    "blas.daxpy": (lambda x: blas.daxpy(x, vector(x), a=x[1]), X),
    "blas.dgemv": (lambda x: blas.dgemv(2.0, general(x), x, trans=1), X),
    "blas.dger": (lambda x: blas.dger(2.0, x, RIGHT, a=general(x)), X),
    "blas.dgemm": (lambda x: blas.dgemm(x[0], general(x), tall(x), 0.5, PUSH, trans_a=1), X),
    "blas.dsyrk": (lambda x: blas.dsyrk(1.0, tall(x), lower=1), X),
    "blas.dtrmm": (lambda x: blas.dtrmm(2.0, general(x), tall(x), diag=1), X),
    "blas.dtrsm": (lambda x: blas.dtrsm(2.0, general(x), tall(x).T, side=1, lower=1), X),
    "lapack.dtrtrs": (lambda x: lapack.dtrtrs(general(x), x)[0], X),
    "lapack.dtrtri": (lambda x: lapack.dtrtri(general(x), lower=1)[0], X),
    "lapack.dpotrf": (lambda x: lapack.dpotrf(positive(x), clean=0)[0], X),
    "lapack.dpotrs": (lambda x: lapack.dpotrs(general(x), x)[0], X),
    "lapack.dpotri": (lambda x: lapack.dpotri(general(x))[0], X),
    "lapack.dposv": (lambda x: joined(*lapack.dposv(positive(x), x)), X),
    "lapack.dgetrf": (lambda x: lapack.dgetrf(tall(x))[0], X),
    "lapack.dgetrs": (lambda x: lapack.dgetrs(general(x), [2, 2, 2], x)[0], X),
    "lapack.dgetri": (lambda x: lapack.dgetri(general(x), [1, 2, 2])[0], X),
    "lapack.dgesv": (lambda x: joined(*lapack.dgesv(general(x), x)), X),
    "lapack.dgtsv": (lambda x: lapack.dgtsv(x[1:], vector(x), x[:2], RIGHT)[3], X),
}

REFUSED = {
    "qz": (lambda x: linalg.qz(general(x), positive(x))[0], X),
    "ordqz": (lambda x: linalg.ordqz(general(x), positive(x))[0], X),
    "qr: in the mode 'raw'": (lambda x: linalg.qr(general(x), mode="raw")[1], X),
    "qr_multiply": (lambda x: linalg.qr_multiply(general(x), RIGHT)[0], X),
    "qr_update": (lambda x: linalg.qr_update(np.eye(3), np.eye(3), x, RIGHT)[1], X),
    "cossin": (lambda x: linalg.cossin(linalg.qr(general(x))[0], 1, 1)[1], X),
    "eig: with homogeneous_eigvals": (lambda x: linalg.eig(general(x), homogeneous_eigvals=True)[0].real, X),
    "cholesky_banded: of a complex matrix": (lambda x: linalg.cholesky_banded(bands(x)[:2] + 0j).real, X),
}
