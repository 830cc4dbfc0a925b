"""`eigsh`. Each eigenpair is a root of A v − w M v and of (1 − vᵀ M v) / 2."""

import functools
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from duals._array.handle import as_value, wrap
from duals._core.forms import hollow
from duals._core.operations import Constant
from duals._core.types import Value
from duals._loops.loop import row
from duals._rules.indexing import index
from duals._rules.structure import concatenate, reshaped, stack, sum_of_all
from duals._scipy.calls import Call
from duals._scipy.sparse.iterative import Operator, times
from duals._solvers.callbacks import Values, compiling
from duals._solvers.linear import Factors, System, sparse_solve
from duals._solvers.root.implicit import implicit
from duals._solvers.sensitivities import withhold
from duals._solvers.slopes import is_singular
from duals._solvers.sources import Source
from duals.errors import DerivativeLostError, SingularPointError

_REPEATED = 1e-12  # the relative gap below which ARPACK's vectors are an arbitrary basis


def _repeated() -> SingularPointError:
    return SingularPointError(
        "The derivative is NaN. If an eigenvalue from eigsh is repeated, its vector has no derivative, and "
        "it has no second one. Break the symmetry, or use np.linalg.eigh on the dense matrix."
    )


class _Pencil(System):
    """The Jacobian of those equations, which is symmetric. Its values are the pair, and those of A and M."""

    def __init__(self, A: Operator, M: Operator | None) -> None:
        self._A, self._M, self._count = A, M, len(A.values)

    def matrices(self, values: Values) -> tuple[Any, Any]:
        return self._A.plain(values[: self._count]), self._M and self._M.plain(values[self._count :])

    def solved(self, rows: Value, values: Values, transposed: bool) -> Value:
        (A, M), v, w = self.matrices(values[1:]), values[0][:-1], values[0][-1]
        M = sparse.eye_array(len(v), dtype=v.dtype) if M is None else M
        weighted, changes = M @ v, -rows[:, :-1] @ v
        y = right = rows[:, :-1] + changes[:, None] * weighted
        if right.any():
            y = (_by_factors if sparse.issparse(A) and sparse.issparse(M) else _by_minres)(A, M, w, v, right)
        return np.column_stack([y - (rows[:, -1] + y @ weighted)[:, None] * v, changes])


def _by_factors(A: Any, M: Any, w: Value, v: Value, right: Value) -> Value:
    """Nelson's method: A − w M is regular once the place of the largest entry of v is held at zero."""
    free = np.arange(len(v)) != abs(v).argmax()
    matrix, y = sparse.csr_array(A - w * M)[free][:, free], np.zeros_like(right)
    factors = Factors.of(matrix.T)  # which the test then shares
    is_repeated = is_singular(matrix, max(_REPEATED / 100, np.finfo(v.dtype).eps))
    y[:, free] = (
        np.where(right.any(1, keepdims=True), np.nan, 0)
        if is_repeated
        else factors.solved(right[:, free], True)
    )
    return y


def _by_minres(A: Any, M: Any, w: Value, v: Value, right: Value) -> Value:
    shifted, weighted = linalg.aslinearoperator(A) - w * linalg.aslinearoperator(M), M @ v
    size = np.linalg.norm(shifted @ np.cos(np.arange(len(v)) ** 2.0)) / len(v) ** 0.5 / (weighted @ weighted)
    regular = linalg.LinearOperator(
        A.shape, lambda x: shifted @ x + size * (weighted @ x) * weighted, dtype=v.dtype
    )
    y = np.array([linalg.minres(regular, b, rtol=_REPEATED / 100, maxiter=50 * len(v))[0] for b in right])
    is_solved = np.linalg.norm([regular @ x for x in y] - right, axis=1) <= 1e-6 * np.linalg.norm(
        right, axis=1
    )
    return np.where(is_solved[:, None], y, np.nan)


def _pairs(call: Call, **matrices: Any) -> Value:
    """A row for each, with its eigenvalue last, in the order that the call asks for."""
    w, v = call.plainly(**matrices, return_eigenvectors=True)
    if not call["return_eigenvectors"]:
        order = np.argsort(w)[np.argsort(np.argsort(call.plainly(**matrices)))]
        w, v = w[order], v[:, order]
    return np.column_stack([v.T, w])


def _eigsh(*values: Value, call: Call, pencil: _Pencil, form: Value) -> Value:
    return _pairs(call, **dict(zip("AM", pencil.matrices(values), strict=True)))


_found = Constant(_eigsh, is_solver=True, form=lambda *_, form, **__: form)


def _residual(A: Any, M: Any, pair: Value) -> Value:
    v, w = index(pair, key=(..., slice(-1))), index(pair, key=(..., -1))
    weighted = v if M is None else times((M,), v)
    return concatenate(
        times((A,), v) - w * weighted, reshaped((1 - sum_of_all(v * weighted)) / 2, (1,)), axis=-1
    )


def eigsh(call: Call) -> Any:
    A, M = (x if x is None or hasattr(x, "shape") else wrap(as_value(x)) for x in (call["A"], call["M"]))
    if not Source(call.name, times, (A, M)).has_our_numbers:
        return call.as_a_constant()
    if A.dtype.kind == "c" or call["mode"] == "buckling":
        raise DerivativeLostError(
            "duals differentiates eigsh only for real matrices, and a positive definite M. If the matrix is "
            "small, use np.linalg.eigh."
        )
    like = np.zeros(A.shape[0], np.result_type(A.dtype, np.float32))
    operators = Operator(call, A, like), None if M is None else Operator(call, M, like)
    pencil, values = _Pencil(*operators), [x for operator in operators if operator for x in operator.values]
    if compiling():
        call.require_none("OPinv", "Minv", "rng")
        form = hollow((min(int(call.number("k")), like.size), like.size + 1), like.dtype)
        pairs = _found(*values, call=call.frozen("A", "M"), pencil=pencil, form=form)
    else:
        pairs = _pairs(call)
    withhold(_repeated)
    moving = [
        implicit(
            pair,
            functools.partial(_residual, A, M),
            lambda r, pair=pair: sparse_solve(r, pair, *values, system=pencil),
        )
        for pair in (row(pairs, np.int64(at)) for at in range(pairs.shape[0]))
    ]
    table = wrap(stack(*moving, axis=-1))
    return (table[-1].copy(), table[:-1].copy()) if call["return_eigenvectors"] else table[-1].copy()
