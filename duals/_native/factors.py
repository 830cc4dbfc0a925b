"""Solves, inverses and determinants of one matrix, as calls that share one factorisation.

NumPy factors the matrix afresh for each, and does not know that a Cholesky factor is triangular.
SciPy offers LAPACK's separate steps. Without it, these stay NumPy's calls.
"""

import functools
import importlib
import importlib.util
from typing import Any

import numpy as np

from duals._native.graph import Graph, Node
from duals._typing import Value

NAMES = ("cholesky", "solve", "linear_solve", "inv", "inverse_or_nan", "slogdet")


def factored(graph: Graph, name: str, args: list[Node], y: Any) -> list[Node] | None:
    """A node for each part of `y`, the result of the operation `name`. None where this does not apply."""
    a, parts = args[-1], y if isinstance(y, tuple) else (y,)
    dtype = parts[0].dtype
    if len(a.shape) != 2 or dtype.char not in "fd" or any(x.dtype != dtype or not x.size for x in args):
        return None
    if not all(np.isfinite(part).all() for part in parts) or importlib.util.find_spec("scipy") is None:
        return None
    if name == "cholesky":
        graph.checked.append(graph.add(cholesky, [a], a.shape, dtype))
        return graph.checked[-1:]
    transposed = False
    while a.native and a.name == "transpose" and tuple(a.params["axes"]) == (-1, -2):
        a, transposed = a.args[0], not transposed
    solver: Any
    inverter: Any
    if a.evaluate is cholesky and name != "slogdet":
        factors, solver, inverter = a, triangular_solve, triangular_inverse
    else:
        factors, solver, inverter = graph.add(lu, [a], (), None), lu_solve, lu_inverse
        graph.checked.append(factors)
    if name == "slogdet":
        return [graph.add(part, [factors], (), dtype) for part in (lu_sign, lu_logdet)]
    if name.endswith("solve"):
        return [graph.add(solver, [factors, args[0]], y.shape, dtype, transposed=transposed)]
    inverse = graph.add(inverter, [factors], a.shape, dtype)
    return [graph.add("transpose", [inverse], a.shape, dtype, axes=(-1, -2)) if transposed else inverse]


@functools.cache
def _routine(name: str, dtype: Any) -> Any:
    return importlib.import_module("scipy.linalg").get_lapack_funcs(name, dtype=dtype)


def _lapack(name: str, a: Value, *others: Value, **options: Any) -> Any:
    *results, info = _routine(name, a.dtype)(a, *others, **options)
    if info:  # the plain call then gives its own answer or error
        raise np.linalg.LinAlgError(name)
    return results[0] if len(results) == 1 else results


def _solved(name: str, *factors: Value, b: Value, **options: Any) -> Value:
    """The leading axes of `b` become more columns."""
    if b.ndim == 2:
        return _lapack(name, *factors, b, **options)
    rows = b.swapaxes(-1, -2)
    x = _lapack(name, *factors, rows.reshape(-1, b.shape[-2]).T, **options)
    return x.T.reshape(rows.shape).swapaxes(-1, -2)


# LAPACK stores by columns, so our lower triangle is its upper one of the transpose, with no reordering.


def cholesky(a: Value) -> Value:
    return _lapack("potrf", a.T, lower=False).T


def triangular_inverse(factor: Value) -> Value:
    return _lapack("trtri", factor.T, lower=False).T


def triangular_solve(factor: Value, b: Value, *, transposed: bool) -> Value:
    return _solved("trtrs", factor.T, b=b, lower=False, trans=int(not transposed))


def lu(a: Value) -> Any:
    return _lapack("getrf", a)


def lu_inverse(factors: Any) -> Value:
    return _lapack("getri", *factors, lwork=64 * len(factors[1]))


def lu_solve(factors: Any, b: Value, *, transposed: bool) -> Value:
    return _solved("getrs", *factors, b=b, trans=int(transposed))


def lu_sign(factors: Any) -> Value:
    packed, pivots = factors
    flips = np.count_nonzero(packed.diagonal() < 0) + np.count_nonzero(pivots != np.arange(len(pivots)))
    return packed.dtype.type(-1 if flips % 2 else 1)


def lu_logdet(factors: Any) -> Value:
    return np.log(np.abs(factors[0].diagonal())).sum()
