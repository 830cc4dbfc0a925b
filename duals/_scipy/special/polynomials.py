"""Orthogonal polynomials. The slope of each is one of a lower degree, in another family."""

from typing import Any

import numpy as np
from scipy import special

from duals._core.operations import Elementwise, Rule
from duals._core.types import Value
from duals._rules.structure import real, where
from duals._scipy.special.expansions import Family, OutOfReachError, by_jets, repeated
from duals._scipy.special.formulas import formulas
from duals._scipy.special.gamma import poch
from duals._scipy.special.jets import lifted


def _by_degree(ufunc: np.ufunc) -> Rule:
    """Partials get the degree as a float, for which SciPy has a less accurate method, or none."""

    def evaluate(n: Value, *operands: Value) -> Value:
        *parameters, x = operands
        n, parameters, dtype = np.real(n), list(map(np.real, parameters)), np.result_type(n, *operands, 1.0)
        if dtype.kind != "c" and np.all(np.abs(n) < 2**31) and np.all(n % 1 == 0):
            n = np.asarray(n).astype(np.long)
        return ufunc(n, *parameters, x).astype(dtype)

    evaluate.__name__ = ufunc.__name__
    return evaluate


def _lower(function: Rule, n: Value, *operands: Value) -> Value:
    """One degree down, where there is such a polynomial."""
    return where(n == 0, 0.0, function(where(n == 0, 0.0, n - 1.0), *operands))


def _polynomial(ufunc: np.ufunc, slope: Rule, after: Rule | None = None) -> Any:
    """The operation that rules call, and the one for SciPy's ufunc.

    ``slope(n, ..., x)`` is the derivative by x. Those by parameters come from the recurrence
    ``p[k + 1] = after(k, p[k - 1], p[k], ..., x)``.
    """

    def expand(n: Value, *operands: Value) -> Value:
        if np.any((n < 0) | (n % 1 != 0)):
            raise OutOfReachError("the degree is not a whole number")
        assert after is not None
        one = lifted(1.0, next(x for x in operands if type(x) is not np.ndarray))
        return repeated(lambda k, p, q: (q, after(k, p, q, *operands)), n, 0 * one, one)[1]

    by_parameters = Family(ufunc.__name__, ufunc.nin, by_jets(expand), fixed=(0,)).partials[1:-1]
    partials = None, *by_parameters, lambda y, *operands: slope(*operands)
    return Elementwise(_by_degree(ufunc), *partials), Elementwise(ufunc, *partials)


def _next_jacobi(k: int, p: Value, q: Value, a: Value, b: Value, x: Value) -> Value:
    if k == 0:
        return (a - b + (a + b + 2) * x) / 2
    s = a + b + 2 * k
    above = (s + 1) * ((a * a - b * b) / s + (s + 2) * x) * q - 2 * (a + k) * (b + k) * (s + 2) / s * p
    return above / (2 * (k + 1) * (a + b + (k + 1)))


_jacobi: Rule
_gegenbauer: Rule
_laguerre: Rule
_hermite: Rule
_hermitenorm: Rule
_jacobi, _eval_jacobi = _polynomial(
    special.eval_jacobi,
    lambda n, a, b, x: 0.5 * (n + a + b + 1.0) * _lower(_jacobi, n, a + 1.0, b + 1.0, x),
    _next_jacobi,
)
_gegenbauer, _eval_gegenbauer = _polynomial(
    special.eval_gegenbauer,
    lambda n, a, x: 2.0 * a * _lower(_gegenbauer, n, a + 1.0, x),
    lambda k, p, q, a, x: (2 * (a + k) * x * q - (2 * a + (k - 1)) * p) / (k + 1),
)
_laguerre, _eval_genlaguerre = _polynomial(
    special.eval_genlaguerre,
    lambda n, a, x: -_lower(_laguerre, n, a + 1.0, x),
    lambda k, p, q, a, x: ((a - x + (2 * k + 1)) * q - (a + k) * p) / (k + 1),
)
_hermite, _eval_hermite = _polynomial(special.eval_hermite, lambda n, x: 2.0 * n * _lower(_hermite, n, x))
_hermitenorm, _eval_hermitenorm = _polynomial(
    special.eval_hermitenorm, lambda n, x: n * _lower(_hermitenorm, n, x)
)


def _mirrored(n: Value, centre: float) -> Value:
    return where(real(n) < centre, 2 * centre - n, n)


def ultraspherical(n: Value, a: Value, x: Value) -> Value:
    return _gegenbauer(n, a, x)


def _legendre_slope(n: Value, x: Value) -> Value:
    return _lower(_gegenbauer, _mirrored(n, -0.5), 1.5, x)


def _first_kind_slope(n: Value, x: Value) -> Value:
    return _mirrored(n, 0.0) * _lower(_gegenbauer, _mirrored(n, 0.0), 1.0, x)


def _second_kind_slope(n: Value, x: Value) -> Value:
    slope = 2.0 * _lower(_gegenbauer, where(n == -1, 0.0, _mirrored(n, -1.0)), 2.0, x)
    return where(real(n) < -1, -slope, slope)


_SLOPES: dict[str, Rule] = {
    "eval_legendre": _legendre_slope,
    "eval_chebyt": _first_kind_slope,
    "eval_chebyu": _second_kind_slope,
    "eval_chebyc": lambda n, x: _first_kind_slope(n, 0.5 * x),
    "eval_chebys": lambda n, x: 0.5 * _second_kind_slope(n, 0.5 * x),
    "eval_sh_legendre": lambda n, x: 2.0 * _legendre_slope(n, 2.0 * x - 1.0),
    "eval_sh_chebyt": lambda n, x: 2.0 * _first_kind_slope(n, 2.0 * x - 1.0),
    "eval_sh_chebyu": lambda n, x: 2.0 * _second_kind_slope(n, 2.0 * x - 1.0),
    "eval_laguerre": lambda n, x: -_lower(_laguerre, n, 1.0, x),
}
RULES: dict[str, Rule] = {
    **{name: _polynomial(getattr(special._ufuncs, name), slope)[1] for name, slope in _SLOPES.items()},
    **{
        x.name: x
        for x in (_eval_jacobi, _eval_gegenbauer, _eval_genlaguerre, _eval_hermite, _eval_hermitenorm)
    },
    **formulas(
        eval_sh_jacobi=lambda n, p, q, x: (
            _jacobi(n, p - q, q - 1.0, 2.0 * x - 1.0) * (poch(1.0, real(n)) / poch(real(n + p), real(n)))
        )
    ),
}
