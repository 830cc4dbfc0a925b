"""The Sylvester, Lyapunov and Riccati equations. Each derivative costs one more Sylvester equation."""

from typing import Any

import numpy as np
from scipy import linalg

from duals._array.handle import as_value, wrap
from duals._core.types import Value
from duals._scipy.linalg.common import Plain, adjoint, from_result, matrix
from duals._scipy.parts import fixed, polished, require
from duals._solvers.callbacks import Values
from duals._solvers.linear import System, sparse_solve
from duals.errors import SingularPointError


class OnMatrices(System):
    """A linear map of matrices that depends on constant ones. Transposing those transposes the map."""

    def each_solved(self, changes: Value, *values: Value) -> Value:
        raise NotImplementedError

    def solved(self, rows: Value, values: Values, transposed: bool) -> Value:
        if not rows.any():
            return rows
        changes = rows.reshape(-1, len(values[0]), len(values[-1]))
        return self.each_solved(changes, *(x.T if transposed else x for x in values)).reshape(rows.shape)

    def __call__(self, right: Any, *constants: Any) -> Any:
        x = sparse_solve(as_value(right.ravel()), *map(as_value, constants), system=self)
        return wrap(x).reshape(right.shape)


def by_schur(a: Value, b: Value, rights: Value) -> Value:
    """The X for which A X + X B is each of the plain `rights`."""
    dtype = np.result_type(a, b, rights)
    (s, u), (t, v) = (linalg.schur(x.astype(dtype)) for x in (a, b))
    solve, solutions = linalg.get_lapack_funcs("trsyl", dtype=dtype), []
    for right in u.conj().T @ rights @ v:
        x, scale, info = solve(s, t, right)
        if info:
            raise SingularPointError(
                "This has no derivative, since it solves a singular Sylvester equation: two eigenvalues sum "
                "to zero, as those of the square root of a singular matrix do."
            )
        solutions.append(x / scale)
    return u @ np.array(solutions) @ v.conj().T


class _Sylvester(OnMatrices):
    def each_solved(self, changes: Value, *values: Value) -> Value:
        return by_schur(values[0], values[1], changes)


def sylvester(a: Any, b: Any, right: Any) -> Any:
    """The X for which A X + X B is `right`, where only that carries a derivative."""
    return _Sylvester()(right, a, b)


def _solves(a: Any, b: Any, q: Any, x: Any) -> Any:
    return abs(a @ x + x @ b - q).max() <= 1e-4 * (abs(a) @ abs(x) + abs(x) @ abs(b)).max()


def _solution(x: Any, a: Any, b: Any, q: Any) -> Any:
    if x.dtype.kind == "c" and "f" in (a.dtype.kind, b.dtype.kind):
        mixed = "SciPy's result does not solve this equation. Make all its matrices complex."
        require(_solves, a, b, q, x, otherwise=mixed)
    return polished(x, lambda x: sylvester(fixed(a), fixed(b), q - a @ x - x @ b), a, b, q)


@from_result("solve_sylvester", a=2, b=2, q=2)
def solve_sylvester(plain: Plain, a: Any, b: Any, q: Any) -> Any:
    return _solution(plain(), a, b, q)


@from_result("solve_continuous_lyapunov", a=2, q=2)
def solve_continuous_lyapunov(plain: Plain, a: Any, q: Any) -> Any:
    return _solution(plain(), matrix(a), adjoint(matrix(a)), matrix(q))


def _hermitian_part(x: Any) -> Any:
    return (x + adjoint(x)) / 2


def _riccati(
    solution: Any, is_discrete: bool, *, a: Any, b: Any, q: Any, r: Any, e: Any, s: Any, **_: Any
) -> Any:
    """With the closed loop F = A − B K, a change D of X changes the left side by

        Fᴴ D E + Eᴴ D F, or in discrete time by Fᴴ D F − Eᴴ D E.

    The second is half the first, with F − E for F and F + E for E.
    """
    a, b, q, r = matrix(a), matrix(b), _hermitian_part(matrix(q)), _hermitian_part(matrix(r))
    e = np.eye(len(a), dtype=a.dtype) if e is None else matrix(e)
    s = np.zeros(b.shape, b.dtype) if s is None else matrix(s)

    def residual_and_gain(x: Any) -> tuple[Any, Any]:
        if is_discrete:
            rest = adjoint(a) @ x @ a - adjoint(e) @ x @ e
            cross, weight = adjoint(a) @ x @ b + s, r + adjoint(b) @ x @ b
        else:
            rest = adjoint(a) @ x @ e + adjoint(e) @ x @ a
            cross, weight = adjoint(e) @ x @ b + s, r
        gain = np.linalg.solve(weight, adjoint(cross))
        return rest - cross @ gain + q, gain

    loop, mass = fixed(a - b @ residual_and_gain(solution)[1]), fixed(e)
    loop, mass = ((loop - mass) / 2, loop + mass) if is_discrete else (loop, mass)
    inverse = np.linalg.inv(mass)
    loop = loop @ inverse

    def step(x: Any) -> Any:
        return -sylvester(adjoint(loop), loop, adjoint(inverse) @ residual_and_gain(x)[0] @ inverse)

    return polished(solution, step, a, b, q, r, e, s)


@from_result("solve_continuous_are", a=2, b=2, q=2, r=2, e=2, s=2)
def solve_continuous_are(plain: Plain, **arguments: Any) -> Any:
    return _riccati(plain(), False, **arguments)


@from_result("solve_discrete_are", a=2, b=2, q=2, r=2, e=2, s=2)
def solve_discrete_are(plain: Plain, **arguments: Any) -> Any:
    return _riccati(plain(), True, **arguments)
