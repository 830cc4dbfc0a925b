"""Incomplete elliptic integrals and Jacobi's functions, whose derivatives are integrals like Carlson's."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from duals._core.operations import Elementwise, Rule
from duals._core.types import Value
from duals._rules.powers import fixed_power, square
from duals._rules.structure import where
from duals._rules.trigonometric import cos, sin
from duals._scipy.special.expansions import Family, Orders, OutOfReachError, on_vectors
from duals._scipy.special.formulas import formulas


def _integral(powers: Sequence[float], points: Sequence[Value]) -> Value:
    """∫ Π (t + point)^-power dt over t > 0, by the trapezoid rule in log t, stretched beyond the points."""
    logs = np.log(np.broadcast_arrays(*points))
    low, high = (
        pick(np.where(np.isfinite(logs), logs, np.nan), axis=0) for pick in (np.fmin.reduce, np.fmax.reduce)
    )
    low, span = np.nan_to_num(low), np.nan_to_num(high - low)
    step, total = 1.1 / math.sqrt(10 + sum(map(abs, powers))), 0.0
    for u in np.arange(-8, span.max() + 8, step):
        left, right = math.exp(-3 - u), np.exp(np.minimum(u - span - 3, 6))
        s = low + (u - left + right)
        size = s - sum(power * np.logaddexp(s, at) for power, at in zip(powers, logs, strict=True))
        total = total + np.exp(size) * (1 + left + right)
    at_zero = sum(power * (at == -np.inf) for power, at in zip(powers, logs, strict=True))
    return np.where(at_zero >= 1, np.inf, step * total)


def _symmetric(ufunc: np.ufunc, factor: float, *powers: float) -> Elementwise:
    """A multiple of `_integral`."""

    @on_vectors
    def derivative(orders: Orders, *points: Value) -> Value:
        if powers[-1] == 1 and np.any(points[-1] < 0):
            raise OutOfReachError("it is a principal value there")
        falls = (-power - j for power, k in zip(powers, orders, strict=True) for j in range(k))
        raised = [power + k for power, k in zip(powers, orders, strict=True)]
        if ufunc is special.elliprg:  # whose integrand is t times that of RF, once it is differentiated
            raised, points = [*raised, -1], (*points, 0.0)
        return math.prod(falls, start=factor) * _integral(raised, points)

    return Elementwise(ufunc, *Family(ufunc.__name__, len(powers), derivative).partials)


_elliprf = _symmetric(special.elliprf, 0.5, 0.5, 0.5, 0.5)


@functools.cache
def _legendre(k: int, power: float, ufunc: np.ufunc | None = None) -> Elementwise:
    """∫ sin(θ)^2k (1 - m sin² θ)^-power dθ from 0 to φ."""

    def quarter(sine: Value, cosine: Value, m: Value) -> Value:
        rest = np.where(m > 0, cosine**2 + (1 - m) * sine**2, 1 - m * sine**2)
        return sine ** (2 * k + 1) / 2 * _integral((0.5, power, k + 1 - power), (cosine**2, rest, 1.0))

    @on_vectors
    def integral(_: Orders, phi: Value, m: Value) -> Value:
        if np.any((m == 1) & (np.abs(np.cos(phi)) < 1e-7)):
            raise OutOfReachError("m is 1 and the angle is within rounding of the pole")
        turns = np.rint(phi / math.pi)
        turns += (np.cos(phi) * (1 - 2 * (turns % 2)) < 0) * np.sign(phi - turns * math.pi)  # rounded wrongly
        part = quarter(np.sin(phi) * (1 - 2 * (turns % 2)), np.cos(phi), m)
        return part + np.where(turns == 0, 0.0, 2 * turns * quarter(1.0, 0.0, m)) if turns.any() else part

    def by_angle(y: Value, phi: Value, m: Value) -> Value:
        return fixed_power(sin(phi), 2 * k) * fixed_power(_rest(phi, m), -power)

    name = f"elliptic_integral_{k}_{power}"
    evaluate = ufunc or Family(name, 2, integral).rung((0, 0)).evaluate
    return Elementwise(evaluate, by_angle, lambda y, phi, m: power * _legendre(k + 1, power + 1)(phi, m))


def _rest(phi: Value, m: Value) -> Value:
    """1 - m sin² φ, in a form that does not cancel for m near 1."""
    return where(m > 0.5, square(cos(phi)) + (1.0 - m) * square(sin(phi)), 1.0 - m * square(sin(phi)))


def _jacobi(at: int, by_u: Rule, by_m: Rule = lambda u, m: 0.0) -> Elementwise:
    """Result `at` of ellipj, given its slope in u, and that in m at a constant amplitude φ."""

    def lag(u: Value, m: Value) -> Value:
        """The slope in m of u = ellipkinc(φ, m)."""
        return 0.5 * _legendre(1, 1.5)(_amplitude(u, m), m)

    return Elementwise(
        lambda u, m: special.ellipj(u, m)[at],
        lambda y, u, m: by_u(u, m),
        lambda y, u, m: by_m(u, m) - by_u(u, m) * lag(u, m),
        name="ellipj",
    )


_sn: Elementwise = _jacobi(0, lambda u, m: _cn(u, m) * _dn(u, m))
_cn: Elementwise = _jacobi(1, lambda u, m: -_sn(u, m) * _dn(u, m))
_dn: Elementwise = _jacobi(
    2, lambda u, m: -m * _sn(u, m) * _cn(u, m), lambda u, m: -0.5 * square(_sn(u, m)) / _dn(u, m)
)
_amplitude = _jacobi(3, _dn)

RULES: dict[str, Rule] = {
    "elliprf": _elliprf,
    "elliprc": _symmetric(special.elliprc, 0.5, 0.5, 1.0),
    "elliprd": _symmetric(special.elliprd, 1.5, 0.5, 0.5, 1.5),
    "elliprj": _symmetric(special.elliprj, 1.5, 0.5, 0.5, 0.5, 1.0),
    "elliprg": _symmetric(special.elliprg, -0.25, 0.5, 0.5, 0.5),
    "ellipkinc": _legendre(0, 0.5, special.ellipkinc),
    "ellipeinc": _legendre(0, -0.5, special.ellipeinc),
    "ellipj": lambda u, m: tuple(part(u, m) for part in (_sn, _cn, _dn, _amplitude)),
    **formulas(
        ellipkm1=lambda p: _elliprf(0.0, p, 1.0),
        agm=lambda a, b: a * (math.pi / 2) / _elliprf(0.0, 1.0, square(b / a)),
    ),
}
