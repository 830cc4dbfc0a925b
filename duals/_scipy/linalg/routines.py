"""The commonest routines of BLAS and LAPACK. SciPy's own Python reaches some, and users call them too.

Each formula has the arguments of its wrapper in their order, as far as it follows them.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg

from duals._adapt.arrays.promotable import call
from duals._adapt.runtime import items
from duals._adapt.runtime.libraries import refusal
from duals._adapt.substitutes.faithful import faithful, outcome, pin_all
from duals._array.dispatch import on_values
from duals._array.functions.common import as_dtype, conjugated, picked
from duals._array.handle import as_array
from duals._core.wrapper import Function
from duals._scipy.linalg import banded
from duals._scipy.linalg.common import adjoint, triangle
from duals._scipy.linalg.factors import pivoted_factors, rows_after, unpacked
from duals._scipy.parts import ours, recheck, withheld
from duals._scipy.rules import F, replacement

_DTYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}
_ARRAYS = {"a", "b", "c", "x", "y", "lu", "dl", "d", "du", "alpha", "beta"}


def _routine(name: str, prefixes: str = "s d c z", may_fail: bool = False, **writes: int) -> Callable[[F], F]:
    """`writes` has the result that replaces each argument, if the flag `overwrite_...` is set or is absent.

    One that `may_fail` says so in its last result, on which `jit` must then guard.
    """

    def register(function: F) -> F:
        package, _, last = name.partition(".")
        for prefix in prefixes.split():
            rule = functools.partial(_run, function, _DTYPES[prefix[-1]], may_fail, writes)
            replacement(f"scipy.linalg.{package}.{prefix}{last}")(rule)
        return function

    return register


def _run(
    function: Function,
    dtype: Any,
    may_fail: bool,
    writes: dict[str, int],
    original: Any,
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    try:
        bound = inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        raise refusal(original, "which has no rule for these arguments") from None
    # As the wrappers do, take the first of an array of flags, which is what cho_factor gives for a batch.
    given = {key: int(np.ravel(x)[0]) if key == "lower" else x for key, x in bound.arguments.items()}

    def composite(**arguments: Any) -> Any:
        arrays = {
            key: _converted(x, dtype) for key, x in arguments.items() if key in _ARRAYS and x is not None
        }
        try:
            return function(**arguments | arrays)
        except np.linalg.LinAlgError:  # the routine only reports that, and its caller may try something else
            pin_all([] if may_fail else ours(*arrays.values()))
            *results, info = outcome(original, (), arguments)
            return *(
                withheld(original, x, *arrays.values()) if x.dtype == dtype else x for x in results
            ), info

    if may_fail:
        recheck(original, lambda result: result[-1], **given)
    result = call(faithful(original, composite), (), given)
    parts = list(result) if type(result) is tuple else [result]
    for key, at in writes.items():
        flag, x = f"overwrite_{key}", given.get(key)
        is_asked = given.get(flag, flag not in bound.signature.parameters)
        if is_asked and isinstance(x, np.ndarray) and x.dtype == dtype and x.flags.f_contiguous:
            items.put(x, ..., parts[at])
            parts[at] = x
    return tuple(parts) if type(result) is tuple else parts[0]


def _converted(x: Any, dtype: Any) -> Any:
    x = as_array(x)
    return as_dtype(x if np.dtype(dtype).kind == "c" else x.real, dtype)


def _columns(x: Any) -> Any:
    return x.reshape(-1, 1) if x.ndim < 2 else x


def _applied(a: Any, trans: int) -> Any:
    return _columns(a) if not trans else _columns(a).T if trans == 1 else adjoint(_columns(a))


def _triangular(a: Any, lower: int, is_unit: int = 0) -> Any:
    return (
        triangle(a, bool(lower), 1) + np.eye(len(a), dtype=a.dtype) if is_unit else triangle(a, bool(lower))
    )


def _plus(product: Any, beta: Any, old: Any) -> Any:
    """Where `beta` is zero, BLAS does not read the old entries."""
    return product if old is None else product + beta * np.where((beta == 0) & ~np.isfinite(old), 0, old)


@_routine("blas.nrm2", "s d sc dz")
def nrm2(x: Any) -> Any:
    return np.linalg.norm(x)


@_routine("blas.asum", "s d")
def asum(x: Any) -> Any:
    return np.sum(abs(x))


@_routine("blas.dot", "s d")
@_routine("blas.dotu", "c z")
def dot(x: Any, y: Any) -> Any:
    return x.ravel("F") @ y.ravel("F")[: x.size]


@_routine("blas.dotc", "c z")
def dotc(x: Any, y: Any) -> Any:
    return dot(conjugated(x), y)


@_routine("blas.scal", x=0)
def scal(a: Any, x: Any) -> Any:
    return a * x


@_routine("blas.axpy", y=0)
def axpy(x: Any, y: Any, n: int | None = None, a: Any = 1) -> Any:
    count = len(x) if n is None else n
    return np.concatenate([a * x[:count] + y[:count], y[count:]])


@_routine("blas.gemv", y=0)
def gemv(
    alpha: Any, a: Any, x: Any, beta: Any = 0, y: Any = None, *, trans: int = 0, overwrite_y: int = 0
) -> Any:
    return _plus(alpha * (_applied(a, trans) @ x), beta, y)


@_routine("blas.ger", "s d", a=0)
@_routine("blas.geru", "c z", a=0)
def ger(alpha: Any, x: Any, y: Any, *, a: Any = 0, overwrite_a: int = 0) -> Any:
    return a + alpha * np.outer(x, y)


@_routine("blas.gemm", c=0)
def gemm(
    alpha: Any,
    a: Any,
    b: Any,
    beta: Any = 0,
    c: Any = None,
    trans_a: int = 0,
    trans_b: int = 0,
    overwrite_c: int = 0,
) -> Any:
    return _plus(alpha * (_applied(a, trans_a) @ _applied(b, trans_b)), beta, c)


@_routine("blas.syrk", "s d")
def syrk(alpha: Any, a: Any, *, trans: int = 0, lower: int = 0) -> Any:
    return triangle(alpha * (_applied(a, trans) @ _applied(a, trans).T), bool(lower))


@_routine("blas.trmm", b=0)
def trmm(
    alpha: Any,
    a: Any,
    b: Any,
    side: int = 0,
    lower: int = 0,
    trans_a: int = 0,
    diag: int = 0,
    overwrite_b: int = 0,
) -> Any:
    a = _applied(_triangular(a, lower, diag), trans_a)
    return alpha * (_columns(b) @ a if side else a @ b)


@_routine("blas.trsm", b=0)
def trsm(
    alpha: Any,
    a: Any,
    b: Any,
    side: int = 0,
    lower: int = 0,
    trans_a: int = 0,
    diag: int = 0,
    overwrite_b: int = 0,
) -> Any:
    a = _applied(_triangular(a, lower, diag), trans_a)
    return alpha * (np.linalg.solve(a.T, _columns(b).T).T if side else np.linalg.solve(a, b))


@_routine("lapack.trtrs", b=0)
def trtrs(a: Any, b: Any, lower: int = 0, trans: int = 0, unitdiag: int = 0, *, overwrite_b: int = 0) -> Any:
    return np.linalg.solve(_applied(_triangular(a, lower, unitdiag), trans), b), 0


@_routine("lapack.trtri", may_fail=True, c=0)
def trtri(c: Any, lower: int = 0, unitdiag: int = 0, overwrite_c: int = 0) -> Any:
    computed = triangle(np.ones(c.shape, bool), bool(lower), int(unitdiag))
    return np.where(computed, np.linalg.inv(_triangular(c, lower, unitdiag)), c), 0


@_routine("lapack.potrf", may_fail=True, a=0)
def potrf(a: Any, lower: int = 0, clean: int = 1, overwrite_a: int = 0) -> Any:
    factor = np.linalg.cholesky(a, upper=not lower)
    return factor if clean else factor + triangle(a, not lower, 1), 0


@_routine("lapack.potrs", b=0)
def potrs(c: Any, b: Any, lower: int = 0, overwrite_b: int = 0) -> Any:
    factor = np.tril(c if lower else adjoint(c))
    return np.linalg.solve(adjoint(factor), np.linalg.solve(factor, b)), 0


@_routine("lapack.potri", may_fail=True, c=0)
def potri(c: Any, lower: int = 0, overwrite_c: int = 0) -> Any:
    inverse = np.linalg.inv(np.tril(c if lower else adjoint(c)))
    return triangle(adjoint(inverse) @ inverse, bool(lower)) + triangle(c, not lower, 1), 0


@_routine("lapack.posv", may_fail=True, a=0, b=1)
def posv(a: Any, b: Any, lower: int = 0, overwrite_a: int = 0, overwrite_b: int = 0) -> Any:
    factor = potrf(a, lower, clean=0)[0]
    return factor, *potrs(factor, b, lower)


@_routine("lapack.getrf", may_fail=True, a=0)
def getrf(a: Any, overwrite_a: int = 0) -> Any:
    lu, swaps = on_values(linalg.lu_factor)(a, check_finite=False)
    return pivoted_factors(a, lu, swaps), swaps, 0


@_routine("lapack.getrs", b=0)
def getrs(lu: Any, piv: Any, b: Any, trans: int = 0, overwrite_b: int = 0) -> Any:
    low, up = (_applied(x, trans) for x in unpacked(lu))
    rows = on_values(rows_after)(piv, len(lu))
    if trans:
        return picked(np.linalg.solve(low, np.linalg.solve(up, b)), np.argsort(rows), 0), 0
    return np.linalg.solve(up, np.linalg.solve(low, picked(b, rows, 0))), 0


@_routine("lapack.getri", may_fail=True, lu=0)
def getri(lu: Any, piv: Any, lwork: int = 0, overwrite_lu: int = 0) -> Any:
    return getrs(lu, piv, np.eye(len(lu), dtype=lu.dtype))


@_routine("lapack.gesv", may_fail=True, a=0, b=2)
def gesv(a: Any, b: Any, overwrite_a: int = 0, overwrite_b: int = 0) -> Any:
    return *getrf(a)[:2], np.linalg.solve(a, b), 0


@_routine("lapack.gtsv", may_fail=True, b=3)
def gtsv(dl: Any, d: Any, du: Any, b: Any, *, overwrite_b: int = 0) -> Any:
    routine = linalg.get_lapack_funcs("gtsv", dtype=d.dtype)
    factors = on_values(functools.wraps(routine)(lambda *x: routine(*x)[:3]))(dl, d, du, b)
    x = banded.solved(np.stack([np.pad(du, (1, 0)), d, np.pad(dl, (0, 1))]), 1, b)
    return *(withheld(routine, part, dl, d, du) for part in factors), x, 0
