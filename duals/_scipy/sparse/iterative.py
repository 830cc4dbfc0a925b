"""SciPy's Krylov solvers. The derivative is that of the root of A x − b, by further such solves."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from duals._array.handle import as_value, wrap
from duals._core.tags import Tracer
from duals._core.types import Value
from duals._rules.constant import detach
from duals._rules.structure import converted, reshaped
from duals._scipy.calls import Call, failure
from duals._scipy.sparse.matrix import entries_of
from duals._scipy.sparse.operators import applied
from duals._solvers.callbacks import Values, compiling, for_user
from duals._solvers.linear import System, sparse_solve
from duals._solvers.root.implicit import implicit
from duals._solvers.sensitivities import note_tolerance, pulled
from duals._solvers.sources import Source
from duals.errors import ConvergenceError

_LEAST_RTOL = 1e-11
_HERMITIAN = ("cg", "minres")
_SETTINGS = ("rtol", "maxiter", "restart", "shift", "inner_m", "outer_k", "m", "k")
NAMES = (*_HERMITIAN, "gmres", "lgmres", "bicg", "bicgstab", "cgs", "gcrotmk", "tfqmr")


def times(things: tuple[Any, ...], x: Value) -> Value:
    return as_value(applied(things[0], for_user(x)))


def _source(call: Call, A: Any) -> Source:
    return Source(call.name, times, (A,)).note_state(call.before)


class Operator:
    """Any kind of matrix `A`, which can be made again from the plain `values`, at any later time."""

    def __init__(self, call: Call, A: Any, like: Value) -> None:
        self._like, self._entries = like, entries_of(A) if sparse.issparse(A) else None
        if self._entries is None:
            self._callback, parameters = _source(call, A).lifted([like])
        self.values = list(map(detach, parameters if self._entries is None else [self._entries.data]))
        self._entries = self._entries and self._entries._replace(data=None)

    def plain(self, values: Values, transposed: bool = False) -> Any:
        if self._entries is not None:
            matrix = self._entries.filled(values[0]).tocsr()
            return matrix.T if transposed else matrix
        callback, like, values = self._callback, self._like, [x[()] for x in values]
        callback.require_unchanged()

        def back(x: Value, *values: Value) -> Value:
            return pulled(callback, [np.zeros(like.shape, like.dtype), *values], [0], x)[0]

        def product(is_back: bool) -> Callable[[Value], Value]:
            def run(x: Value) -> Value:
                chosen = callback.derived("transposed", back, [like, *values]) if is_back else callback
                return np.array(chosen.plain(np.asarray(x, like.dtype).ravel(), *values))

            return run

        adjoint = product(not transposed)
        shape = (like.size, like.size)
        return LinearOperator(
            shape, product(transposed), lambda x: adjoint(x.conj()).conj(), dtype=like.dtype
        )


class _Krylov(System):
    """Its values are those of the matrix, and then those of the preconditioner."""

    def __init__(self, call: Call, A: Operator, M: Operator | None, is_the_users: bool) -> None:
        self._method = call.original
        self._name = call.name
        self._A = A
        self._M = M
        self._count = len(A.values)
        names = (*_SETTINGS, "atol") if is_the_users else _SETTINGS
        self._settings = call.stripped({name: call[name] for name in names if name in call.given})
        if not is_the_users and call.get("atol", 0):  # which was meant for another right side
            self._settings["rtol"] = max(call.number("rtol"), _LEAST_RTOL)
        self._is_the_users = is_the_users

    def solved(self, rows: Value, values: Values, transposed: bool) -> Value:
        if transposed and self._name in _HERMITIAN:
            return self.solved(rows.conj(), values, False).conj()
        A = self._A.plain(values[: self._count], transposed)
        M = self._M and self._M.plain(values[self._count :], transposed)
        return np.array(
            [self._one(A, M, b) if b.any() and np.isfinite(b).all() else b * b.sum() for b in rows]
        )

    def _one(self, A: Any, M: Any, b: Value) -> Value:
        size = 1 if self._is_the_users else abs(b).max()  # some methods test for breakdown on a fixed scale
        x, info = self._method(A, b / size, M=M, **self._settings)
        if info and not self._is_the_users:  # the user's limit was meant for another right side
            x, info = self._method(A, b / size, x, M=M, **(self._settings | {"maxiter": 10 * len(b) + 1000}))
        if info:
            raise ConvergenceError(f"{self._name} did not converge on a system that the derivative needs.")
        return x * size


def solve(call: Call) -> Any:
    A, M, b = call["A"], call["M"], as_value(call["b"])
    is_traced = bool(compiling()) and (
        isinstance(b, Tracer) or Source(call.name, times, (A, M)).has_our_numbers
    )
    if is_traced:
        call.require_none("callback")
    else:
        x, info = call.plainly()
        if not call.has_met_ours:
            return x, info
    b = reshaped(b, (b.size,))
    like = np.zeros(
        b.size, np.result_type(b.dtype, as_value(A).dtype if type(A) is list else A.dtype, np.float32)
    )

    product = _source(call, A).live()

    def residual(x: Value) -> Value:
        return product(x) - b - call["shift"] * x if call.get("shift") else product(x) - b

    if not is_traced and info:
        return call.unknown(x, call.met, failure(call.name, f"it returned info={info}")), info
    operators = Operator(call, A, like), None if M is None else Operator(call, M, like)
    values = [x for operator in operators if operator for x in operator.values]
    if is_traced:
        x = sparse_solve(converted(detach(b), like.dtype), *values, system=_Krylov(call, *operators, True))
    system = _Krylov(call, *operators, False)
    note_tolerance(call.number("rtol"))
    return wrap(implicit(x, residual, lambda r: sparse_solve(r, *values, system=system))), 0
