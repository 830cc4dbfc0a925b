"""Matrices that are similar to a given one: its balanced, Hessenberg and Schur forms."""

import itertools
from typing import Any

import numpy as np

from duals._array.functions.common import picked
from duals._array.handle import as_value
from duals._core.notes import Doubt, doubt
from duals._core.tags import pin
from duals._scipy.linalg.common import Plain, adjoint, from_result, matrix
from duals._scipy.linalg.equations import sylvester
from duals._scipy.parts import order_of, polished, require, valued

_PHASE = Doubt(
    "spectrum",
    "complex Schur vectors have arbitrary phases",
    "Use only what does not depend on those, such as the diagonal of T.",
)


@from_result("matrix_balance", A=2)
def matrix_balance(plain: Plain, A: Any, separate: bool, **_: Any) -> Any:
    """The permutation and the powers of two are piecewise constant."""
    balanced, scale, order = plain(lambda balanced, parts: (balanced, *parts), separate=True)
    moved = picked(picked(matrix(A), order, 0), order, 1) * scale / scale[:, None]
    return valued(moved, balanced), (scale, order) if separate else plain()[1]


@from_result("hessenberg", a=2)
def hessenberg(plain: Plain, a: Any, calc_q: bool, **_: Any) -> Any:
    """Q has the vectors of Arnoldi's method, from the first unit vector."""
    h, q = plain(calc_q=True)
    if order_of(a) and len(a) > 2:
        require(
            lambda h: np.all(abs(h.diagonal(-1)) > 100 * np.finfo(h.dtype).eps * abs(h).max()),
            h,
            otherwise="The Hessenberg form has no derivative where it has a zero just below the diagonal.",
        )
        basis = q[:, :1]
        for j in range(1, len(a)):
            x = a @ basis[:, -1]
            x = x - basis @ (adjoint(basis) @ x)
            basis = np.column_stack(
                [basis, valued(x * np.sign(h[j, j - 1].real) / np.linalg.norm(x), q[:, j])]
            )
        q = basis
    h = valued(np.triu(adjoint(q) @ a @ q, -1), h)
    return (h, q) if calc_q else h


def _is_unique(t: Any) -> Any:
    """Whether the eigenvalues differ, and no 2 × 2 block stays as it is when it is turned."""
    w, least = np.linalg.eigvals(t), np.finfo(t.dtype).eps ** 0.45 * abs(t).max()
    turning = abs(t.diagonal(1) + t.diagonal(-1))[t.diagonal(-1) != 0]
    return np.count_nonzero(abs(w[:, None] - w) <= least) == len(w) and np.all(turning > least)


@from_result("schur", a=2)
def schur(plain: Plain, a: Any, **_: Any) -> Any:
    """dZ = Z W for the skew W that keeps E + T W − W T in the form of T, where E = Zᴴ dA Z."""
    t, z, *count = plain(lambda t, z, *count: (t, z, *map(np.intp, count)))
    if not order_of(a):
        return t, z, *count
    require(
        _is_unique,
        t,
        otherwise="The Schur form has no derivative where eigenvalues repeat, or a 2 × 2 block is a multiple "
        "of a rotation. Use eig, eigh or a function of the matrix.",
    )
    if t.dtype.kind == "c":
        doubt(_PHASE)
    size, is_paired = len(t), pin(as_value(np.diagonal(t, -1) != 0))
    edges = [0, *np.flatnonzero(~is_paired) + 1, size]

    def step(x: Any) -> Any:
        stretch = (np.eye(size, dtype=t.dtype) - adjoint(x) @ x) / 2
        y = x + x @ stretch
        change, turn = adjoint(y) @ a @ y, np.zeros((size, 0), t.dtype)
        for start, stop in itertools.pairwise(edges):
            block, column = slice(start, stop), np.zeros((0, stop - start), t.dtype)
            if stop < size:
                right = turn[stop:] @ t[:start, block] - change[stop:, block]
                column = sylvester(t[stop:, stop:], -t[block, block], right)
            turn = np.hstack([turn, np.pad(column, [(stop, 0), (0, 0)])])
        turn = turn - adjoint(turn)
        # LAPACK gives each 2 × 2 block equal entries on its diagonal.
        uneven = np.diff(np.diagonal(change + t @ turn - turn @ t))
        rates = np.where(is_paired, 2 * (np.diagonal(t, 1) + np.diagonal(t, -1)), 1)
        angles = np.diag(np.where(is_paired, uneven / rates, 0), -1)
        return x @ (stretch + turn + angles - angles.T)

    z = polished(z, step, a)
    return (
        valued(np.where(np.diag(is_paired, -1) | np.tri(size, dtype=bool).T, adjoint(z) @ a @ z, 0), t),
        z,
        *count,
    )
