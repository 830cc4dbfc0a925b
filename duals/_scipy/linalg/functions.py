"""Functions of a matrix. None but `funm` is found from eigenvectors, so eigenvalues may repeat."""

from collections.abc import Iterator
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
from duals._scipy.linalg.common import Plain, digits_lost, from_result, matrix
from duals._scipy.linalg.equations import OnMatrices, by_schur, sylvester
from duals._scipy.parts import fixed, holds, order_of, polished, require, valued
from duals._scipy.rules import formula, replacement

_SMALL = 0.25  # a norm at which eight nodes give a logarithm to full precision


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


def _resolvents(root: Value) -> Iterator[tuple[float, Value]]:
    """The weights and values of Gauss's rule for (I + t Y)⁻¹ from 0 to 1, where I + Y is `root`."""
    identity = np.eye(len(root))
    for node, weight in zip(*np.polynomial.legendre.leggauss(8), strict=True):
        yield weight / 2, np.linalg.inv(identity + (1 + node) / 2 * (root - identity))


class _Exponential(OnMatrices):
    """The derivative of exp at a matrix. Its inverse is that of log, by inverse scaling and squaring."""

    def each_solved(self, changes: Value, *values: Value) -> Value:
        (log,) = values
        for k in range(1, max(np.frexp(np.linalg.norm(log, 1) / _SMALL)[1], 1) + 1):
            root = linalg.expm(log * 0.5**k)
            changes = 2 * by_schur(root, root, changes)
        return sum(weight * inverse @ changes @ inverse for weight, inverse in _resolvents(root))


def _plain_log(a: Value) -> Value:
    """SciPy's own would draw from the user's random numbers, and may warn."""
    root, identity, power = a, np.eye(len(a)), 1.0
    while np.linalg.norm(root - identity, 1) > _SMALL:
        root, power = linalg.sqrtm(root), 2 * power
    log = power * sum(weight * inverse for weight, inverse in _resolvents(root)) @ (root - identity)
    return log.astype(np.result_type(a, root.dtype))


def _is_regular(a: Any) -> Any:
    return digits_lost(a) < 0.97


def _logarithm(a: Any, log: Any = None) -> Any:
    require(_is_regular, a, otherwise="logm and fractional powers have no derivative at a singular matrix.")
    log = on_values(_plain_log)(a) if log is None else log
    # Only the derivatives of a step count, and the first exponential has none.
    return polished(log, lambda x: _Exponential()(a - expm(x) if order_of(x) else a, log), a)


@from_result("logm", A=2)
def logm(plain: Plain, A: Any, **_: Any) -> Any:
    return _with_estimate(plain, lambda log: _logarithm(matrix(A), log) if order_of(A) else log)


@from_result("fractional_matrix_power", A=2, t=0)
def fractional_matrix_power(plain: Plain, A: Any, t: Any) -> Any:
    power = plain(t=t[()])
    if not order_of(A, t):
        return power
    if not order_of(t) and holds(lambda t: t == np.round(t), t):
        return valued(np.linalg.matrix_power(A, int(t)), power)
    return valued(expm(t * _logarithm(A)), power)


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
