"""Solves, inverses and determinants of one matrix, as calls that share one factorisation.

NumPy factors the matrix afresh for each, and does not know that a Cholesky factor is triangular.
SciPy offers LAPACK's separate steps. Without it, these stay NumPy's calls. Like NumPy, they work in
double precision, and wherever sharing could cost accuracy or change an error, they ask NumPy.
"""

import functools
import importlib
import importlib.util
from typing import Any

import numpy as np

from duals._core.types import Value
from duals._native.lowering.formulas import MARGIN
from duals._native.lowering.step import Nodes, Step
from duals._rules import linalg

_TINY = 1e-200  # a pivot above this has lost no digits to underflow
_EVEN = 1e-3  # the least ratio of the sizes of two rows that counts as well scaled


def lowered(step: Step) -> Nodes | None:
    graph, name, args = step.graph, step.operation.name, step.args
    a, parts = args[-1], step.y if isinstance(step.y, tuple) else (step.y,)
    dtype = parts[0].dtype
    if len(a.shape) != 2 or dtype.char not in "fd" or any(x.dtype != dtype or not x.size for x in args):
        return None
    if not all(np.isfinite(part).all() for part in parts) or importlib.util.find_spec("scipy") is None:
        return None
    with graph.standing_in():
        if name == "cholesky":
            graph.checked.append(step.result(cholesky, [a]))
            return graph.checked[-1]
        transposed = False
        while a.native and a.name == "transpose" and tuple(a.params["axes"]) == (-1, -2):
            a, transposed = a.args[0], not transposed
        is_triangular = a.evaluate is cholesky and name != "slogdet"
        factors = a if is_triangular else graph.add(lu, [a], (), None)
        if not is_triangular:
            graph.checked.append(factors)
        if name == "slogdet":
            both = graph.add(lu_slogdet, [factors], (2,), dtype, transposed=transposed)
            return tuple(graph.add("index", [both], (), dtype, key=(..., at)) for at in range(2))
        if name.endswith("solve"):
            solver = triangular_solve if is_triangular else lu_solve
            return step.result(solver, [factors, args[0]], transposed=transposed)
        inverter = triangular_inverse if is_triangular else lu_inverse
        return step.result(inverter, [factors], transposed=transposed)


@functools.cache
def _routine(name: str) -> Any:
    return importlib.import_module("scipy.linalg").get_lapack_funcs(name, dtype=np.float64)


def _solved(name: str, *factors: Value, b: Value, **options: Any) -> Value:
    """The leading axes of `b` become more columns. None unless all went well."""
    rows = b.swapaxes(-1, -2)
    x, info = _routine(name)(*factors, b if b.ndim == 2 else rows.reshape(-1, b.shape[-2]).T, **options)
    return _accepted(x.T.reshape(rows.shape).swapaxes(-1, -2), info, b.dtype)


def _accepted(x: Value, info: int, dtype: Any) -> Value:
    return None if info or not np.isfinite(x).all() else x.astype(dtype, copy=False)


# LAPACK stores by columns, so our lower triangle is its upper one of the transpose, with no reordering.


def cholesky(a: Value) -> Value:
    upper, info = _routine("potrf")(a.T, lower=False)
    if info or not (upper.diagonal() ** 2 > MARGIN * a.diagonal() + _TINY).all():
        return np.linalg.cholesky(a)
    return upper.T.astype(a.dtype, copy=False)


def triangular_inverse(factor: Value, *, transposed: bool) -> Value:
    upper, info = _routine("trtri")(factor.T, lower=False)
    if (upper := _accepted(upper, info, factor.dtype)) is None:
        return np.linalg.inv(factor.T if transposed else factor)
    return upper if transposed else upper.T


def triangular_solve(factor: Value, b: Value, *, transposed: bool) -> Value:
    x = _solved("trtrs", factor.T, b=b, lower=False, trans=int(not transposed))
    return linalg.solve.evaluate(b, factor.T if transposed else factor) if x is None else x


def det(a: Value) -> Value:
    """NumPy's determinant, unless a column spans so much that LAPACK's multipliers would underflow.

    Rows and columns are then scaled by powers of two, and the determinant takes those back.
    """
    sizes = np.abs(a, dtype=float)
    underflows = (sizes > 0) & (sizes < sizes.max(-2, keepdims=True) * _TINY)
    if not underflows.any():
        return np.linalg.det(a)
    exponents = np.where(sizes > 0, np.frexp(sizes)[1], -5000)
    rows = exponents.max(-1, keepdims=True)
    columns = (exponents - rows).max(-2, keepdims=True)
    sign, logarithm = np.linalg.slogdet(np.ldexp(a, -rows - columns))
    scaled = sign * np.exp(logarithm + np.log(2) * (rows.sum((-2, -1)) + columns.sum((-2, -1))))
    return np.where(underflows.any((-2, -1)) & np.isfinite(a).all((-2, -1)), scaled, np.linalg.det(a))


class Factors:
    """The LU factors of `matrix`. They `serve` it unless rounding decides whether it is singular."""

    def __init__(self, matrix: Value) -> None:
        self.matrix = matrix
        self.packed, self.pivots, info = _routine("getrf")(matrix)
        if info:  # the plain call then gives its own answer or error
            raise np.linalg.LinAlgError("getrf")
        self.sizes = np.abs(self.packed.diagonal())
        largest = self.sizes.max()
        self._is_sound = _TINY < largest < 1 / _TINY and self.sizes.min() > MARGIN * largest

    def serve(self, transposed: bool) -> bool:
        return bool(self._is_sound and (not transposed or self._suit_the_transpose))

    @functools.cached_property
    def _suit_the_transpose(self) -> bool:
        """Pivoting is blind to the scales of columns, but misled by those of rows."""
        if (self.matrix == self.matrix.T).all():
            return True
        rows = np.abs(self.matrix).sum(1, dtype=float)
        largest = rows.max()
        if not rows.min() > _EVEN * largest:
            return False
        return bool(_routine("gecon")(self.packed, largest, norm="I")[0] > MARGIN)

    def original(self, transposed: bool) -> Value:
        return self.matrix.T if transposed else self.matrix


def lu(a: Value) -> Factors:
    return Factors(a)


def lu_inverse(factors: Factors, *, transposed: bool) -> Value:
    if factors.serve(transposed):
        inverse, info = _routine("getri")(factors.packed, factors.pivots, lwork=64 * len(factors.pivots))
        if (inverse := _accepted(inverse, info, factors.matrix.dtype)) is not None:
            return inverse.T if transposed else inverse
    return np.linalg.inv(factors.original(transposed))


def lu_solve(factors: Factors, b: Value, *, transposed: bool) -> Value:
    if factors.serve(transposed):
        x = _solved("getrs", factors.packed, factors.pivots, b=b, trans=int(transposed))
        if x is not None:
            return x
    return linalg.solve.evaluate(b, factors.original(transposed))


def lu_slogdet(factors: Factors, *, transposed: bool) -> Value:
    if not factors.serve(transposed):
        return np.array(np.linalg.slogdet(factors.original(transposed)))
    diagonal, pivots = factors.packed.diagonal(), factors.pivots
    flips = np.count_nonzero(diagonal < 0) + np.count_nonzero(pivots != np.arange(len(pivots)))
    return np.array([-1 if flips % 2 else 1, np.log(factors.sizes).sum()], factors.matrix.dtype)
