"""Functions of a matrix. None but `funm` is found from eigenvectors, so eigenvalues may repeat."""

import warnings
from typing import Any

import numpy as np
from scipy import linalg

from duals._adapt.runtime.libraries import refusal
from duals._adapt.runtime.outside import with_callbacks
from duals._array.dispatch import on_values
from duals._array.handle import as_value, wrap
from duals._array.python_numbers import as_number
from duals._core.tags import is_staged, pin
from duals._core.types import Value
from duals._core.wrapper import Function
from duals._loops.loop import ZERO, looped
from duals._rules.constant import opaque
from duals._rules.products import matmul
from duals._scipy.linalg.common import Plain, from_result, holds, matrix, order_of, polished, require, valued
from duals._scipy.linalg.equations import OnMatrices, by_schur, sylvester
from duals._scipy.parts import fixed
from duals._scipy.rules import formula, replacement


def _halvings(a: Any) -> Any:
    return np.int64(max(np.frexp(np.abs(a).sum(-2).max(initial=0) / 2)[1], 0))


@formula("scipy.linalg.expm")
def expm(A: Any) -> Any:
    """Halve until the norm is under 2, take the [13/13] Padé approximant, and square back."""
    a = matrix(A)
    halvings = opaque(as_value(a), function=_halvings, name="expm")
    a = a * 0.5 ** (as_number(wrap(halvings)) if is_staged(halvings) else int(pin(halvings)))
    power = even = np.eye(a.shape[-1], dtype=a.dtype)
    odd, term = 0.0, 1.0
    for k in range(1, 14):
        power, term = power @ a, term * (14 - k) / (k * (27 - k))
        odd, even = (odd + term * power, even) if k % 2 else (odd, even + term * power)
    result = np.linalg.solve(even - odd, even + odd)
    if is_staged(halvings):
        return wrap(looped(lambda _, x: [matmul(x, x)], ZERO, halvings, [as_value(result)])[1][0])
    for _ in range(pin(halvings)):
        result = result @ result
    return result


def _with_estimate(plain: Plain, rule: Function) -> Any:
    """``rule(result)``. Under ``disp=False`` there is also an estimate of rounding error, which is noise."""
    if plain.arguments.get("disp", True):
        return rule(plain())
    result, error = plain(lambda result, error: (result, np.float64(error)))
    return rule(result), error


def _root(a: Any, root: Any) -> Any:
    return polished(root, lambda x: sylvester(root, root, a - x @ x), a)


@from_result("sqrtm", A=2)
def sqrtm(plain: Plain, A: Any, **_: Any) -> Any:
    if A.ndim < 2:
        raise refusal(plain.original, "which has a rule only for a matrix")
    return _with_estimate(plain, lambda root: _root(A, root))


@from_result("signm", A=2)
def signm(plain: Plain, A: Any, **_: Any) -> Any:
    """S A is the principal root of A²."""

    def rule(sign: Any) -> Any:
        require(
            lambda s: np.allclose(s @ s, np.eye(len(s)), atol=1e-3),
            sign,
            otherwise="signm jumps where an eigenvalue is on the imaginary axis, and has no derivative.",
        )
        return valued(np.linalg.solve(_root(A @ A, sign @ fixed(A)), A), sign)

    return _with_estimate(plain, rule)


class _Exponential(OnMatrices):
    """The derivative of exp at a matrix X. Its inverse is that of log, by inverse scaling and squaring."""

    def each_solved(self, changes: Value, *values: Value) -> Value:
        (x,) = values
        halvings = max(np.frexp(4 * np.linalg.norm(x, 1))[1], 0)
        root = linalg.expm(x) if not halvings else x
        for k in range(1, halvings + 1):
            root = linalg.expm(x * 0.5**k)
            changes = 2 * by_schur(root, root, changes)
        # d log(I + Y) = ∫ (I + t Y)⁻¹ dY (I + t Y)⁻¹ dt from 0 to 1, where now ‖Y‖ < 0.3.
        identity, (nodes, weights) = np.eye(len(x)), np.polynomial.legendre.leggauss(8)
        inverses = (np.linalg.inv(identity + (1 + t) / 2 * (root - identity)) for t in nodes)
        return sum(weight / 2 * y @ changes @ y for weight, y in zip(weights, inverses, strict=True))


def _is_regular(a: Any) -> Any:
    """By a measure that ignores the units of the rows and columns."""
    for axis in (0, 1):
        a = a / np.maximum(abs(a).max(axis, keepdims=True), np.finfo(a.dtype).tiny)
    return np.linalg.matrix_rank(a) == len(a)


def _logarithm(a: Any, log: Any) -> Any:
    if order_of(a):
        require(
            _is_regular, a, otherwise="A singular matrix has no logarithm or fractional power with a slope."
        )
    # Only the derivatives of a step count, and the first exponential has none.
    return polished(log, lambda x: _Exponential()(a - expm(x) if order_of(x) else a, log), a)


@from_result("logm", A=2)
def logm(plain: Plain, A: Any, **_: Any) -> Any:
    return _with_estimate(plain, lambda log: _logarithm(matrix(A), log))


def _log_quietly(a: Any) -> Any:
    """Complex, since a matrix can come to have a negative eigenvalue."""
    with warnings.catch_warnings(action="ignore"):
        return linalg.logm(a).astype(np.result_type(a, 1j))


@from_result("fractional_matrix_power", A=2, t=0)
def fractional_matrix_power(plain: Plain, A: Any, t: Any) -> Any:
    power = plain(t=t[()])
    if not order_of(A, t):
        return power
    if not order_of(t) and holds(lambda t: t == np.round(t), t):
        return valued(np.linalg.matrix_power(A, int(t)), power)
    return valued(expm(t * _logarithm(A, on_values(_log_quietly)(A))), power)


@replacement("scipy.linalg.funm")
def _funm(original: Function, *args: Any, **kwargs: Any) -> Any:
    def single(A: Any, func: Function, disp: bool = True) -> Any:
        a = matrix(A)
        if a.ndim > 2 or not disp:
            raise refusal(original, "which has no rule for a batch or for disp=False")
        w, v = np.linalg.eig(a)
        result = (v * func(w + 0j)) @ np.linalg.inv(v)
        tolerance = np.finfo(a.dtype).eps * (1e6 if a.dtype == float else 1e3)  # as SciPy has it
        is_real = a.dtype.kind == "f" and holds(lambda x: np.all(abs(x.imag) <= tolerance), result)
        return result.real if is_real else result

    return with_callbacks(single, *args, **kwargs)
