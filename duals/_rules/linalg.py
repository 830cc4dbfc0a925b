"""Linear systems, inverses and triangular factors, on stacks of matrices."""

import math
from typing import Any, Unpack

import numpy as np

from duals._core.operations import General, Linear, Rule, Traits
from duals._core.tags import Tracer
from duals._core.types import Value
from duals._rules.arithmetic import add_term
from duals._rules.products import chain_matmul
from duals._rules.structure import Shapes, conjugated, real, reshape, swapped, where

Tangents = list[Value]


class LinearInFirst(Linear):
    """Linear in its first operand, and smooth in the others.

    A tape can transpose only an operation that is linear in all that the tape follows. So a tag
    that owns just the first operand sees this operation, and any other sees its twin `general`.
    """

    def __init__(self, evaluate: Rule, transpose: Rule, jvp: Rule, **traits: Unpack[Traits]) -> None:
        super().__init__(evaluate, transpose, **traits)
        self.general = General(evaluate, jvp, **traits)
        self.name, self.passes_nan = f"linear_{self.name}", False
        if not self.is_solver:
            self.general.coupling = "matrices"

    def __call__(self, *operands: Value, **params: Any) -> Value:
        first, *others = (x.tag.order if isinstance(x, Tracer) else -1 for x in operands)
        if first > max(others, default=-1):
            return super().__call__(*operands, **params)
        return self.general(*operands, **params)


def adjoint(x: Value) -> Value:
    """The conjugate transpose of each matrix."""
    return swapped(conjugated(x))


def sandwich(left: Value, middle: Value, right: Value) -> Value:
    return chain_matmul(left, chain_matmul(middle, right))


def half_lower(x: Value) -> Value:
    """The lower triangle, with half the diagonal: the L for which L + Lᴴ is a Hermitian `x`."""
    size = x.shape[-1]
    lower = np.tri(size, dtype=bool)
    return where(lower, x, 0.0) * (1 - np.eye(size, dtype=np.finfo(x.dtype).dtype) / 2)


def mirrored(x: Value) -> Value:
    """The Hermitian matrix that LAPACK sees when it reads the lower triangle of `x`."""
    size = x.shape[-1]
    full = where(np.tri(size, dtype=bool), x, adjoint(x))
    return where(np.eye(size, dtype=bool), real(x), full) if x.dtype.kind == "c" else full


def _solve(b: Value, a: Value) -> Value:
    """Axes that only `b` has, such as directions, become more columns, so `a` is factored once."""
    extra = b.ndim - a.ndim
    if extra <= 0:
        return np.linalg.solve(a, b)
    lead, shape = b.shape[:extra], b.shape[extra:]
    count = math.prod(lead)
    columns = np.moveaxis(b.reshape(count, *shape), 0, -2).reshape(*shape[:-1], count * shape[-1])
    x = np.linalg.solve(a, columns)
    x = np.moveaxis(x.reshape(*x.shape[:-1], count, shape[-1]), -2, 0)
    return x.reshape(lead + x.shape[1:])


def _solve_back(cotangent: Value, shapes: Shapes, a: Value) -> list[Value]:
    return [solve(cotangent, swapped(a))]


def _solve_jvp(x: Value, primals: list[Value], tangents: Tangents) -> Value:
    """dx = A⁻¹ (db − dA x)."""
    (b, a), (db, da) = primals, tangents
    if db is not None:
        db = aligned(db, b, x)
    if da is not None:
        db = add_term(db, -1.0, chain_matmul(aligned(da, a, x), x))
    return solve(db, a)


def aligned(tangent: Value, primal: Value, y: Value) -> Value:
    """`tangent` padded to the rank of `y`, so that broadcasting misses its direction axes."""
    missing = y.ndim - primal.ndim
    return reshape(tangent, ndim=primal.ndim, shape=(1,) * missing + primal.shape) if missing else tangent


# solve(b, a) is A⁻¹ b. `b` has at least as many axes as `a`.
solve: LinearInFirst = LinearInFirst(_solve, _solve_back, _solve_jvp, name="solve", coupling="axis")
general_solve = solve.general  # named, so that it enters the table


inv = General(np.linalg.inv, lambda y, primals, tangents: sandwich(-y, tangents[0], y), coupling="factor")


def _cholesky_jvp(factor: Value, primals: list[Value], tangents: Tangents) -> Value:
    """L⁻¹ dA L⁻ᴴ is the sum of the lower triangular L⁻¹ dL and its adjoint."""
    inverse = inv(factor)
    change = chain_matmul(factor, half_lower(sandwich(inverse, mirrored(tangents[0]), adjoint(inverse))))
    return where(np.tri(factor.shape[-1], dtype=bool), change, 0.0)


cholesky = General(np.linalg.cholesky, _cholesky_jvp, coupling="factor")
