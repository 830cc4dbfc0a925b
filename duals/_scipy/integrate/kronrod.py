"""Adaptive Gauss-Kronrod quadrature as a loop for `jit`."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from duals._core.tags import Tracer
from duals._core.types import Shape, Value
from duals._rules.constant import floor, isfinite, logical_not
from duals._rules.piecewise import absolute, maximum
from duals._rules.structure import reshaped, total, where
from duals._solvers.callbacks import Callback, Values
from duals._solvers.drivers import everywhere, if_sound, iterated

_GAUSS, _MOST_PANELS = 10, 400
_SHARE = 4  # a panel may have this part of the tolerance, as the one at a singular end needs
_ROUNDING = 50 * np.finfo(float).eps


@functools.cache
def _rule() -> tuple[Value, Value, Value]:
    """On [0, 1]: the 21 nodes, their weights, and those less Gauss's, which estimate the error.

    The new nodes are the roots of the polynomial of degree 11 that is orthogonal to P₁₀ times any lower one.
    """
    x, w = legendre.leggauss(3 * _GAUSS)
    basis = legendre.legvander(x, _GAUSS + 1)
    products = (basis[:, :-1] * (w * basis[:, _GAUSS])[:, None]).T @ basis
    added = legendre.legroots(np.append(np.linalg.solve(products[:, :-1], -products[:, -1]), 1)).real
    old, old_weights = legendre.leggauss(_GAUSS)
    nodes = np.concatenate([old, added])
    weights = np.linalg.solve(legendre.legvander(nodes, 2 * _GAUSS).T, np.eye(len(nodes))[0])
    return (nodes + 1) / 2, weights, weights - np.append(old_weights / 2, 0 * added)


class _State(NamedTuple):
    """The range is [0, 1], and is done up to `start`."""

    goes_on: Value
    start: Value
    width: Value
    sum: Value
    error: Value
    size: Value  # the largest sum that has been seen


def _is_infinite(x: Value) -> bool:
    return not isinstance(x, Tracer) and bool(np.isinf(x))


def _stretched(u: Value, a: Value, b: Value) -> tuple[Value, Value]:
    """The points for `u` in the range from `a` to `b`, and their slopes."""
    if _is_infinite(a) and _is_infinite(b):
        scale = (np.sign(b) - np.sign(a)) / 2
        return scale * (1 / (1 - u) - 1 / u), scale * (1 / ((1 - u) * (1 - u)) + 1 / (u * u))
    if _is_infinite(a) or _is_infinite(b):
        end, sign, turn = (a, np.sign(b), 1) if _is_infinite(b) else (b, np.sign(a), -1)
        return end + sign * (1 - u) / u, turn * sign / (u * u)
    return a + (b - a) * u, b - a


def integral(
    callback: Callback, parameters: Values, a: Value, b: Value, epsabs: Value, epsrel: Value, shape: Shape
) -> Value:
    nodes, weights, differences = _rule()

    def weighed(terms: Value, factors: Value) -> Value:
        return total(terms * reshaped(factors, factors.shape + (1,) * len(shape)), axes=(-1 - len(shape),))

    def panel(at: _State) -> _State:
        x, slope = _stretched(at.start + at.width * nodes, a, b)
        terms, scale = callback.over([x], *parameters), at.width * slope
        part, error = weighed(terms, weights * scale), absolute(weighed(terms, differences * scale))
        size = maximum(at.size, absolute(at.sum + part))
        is_good = everywhere(error <= maximum(epsabs, epsrel * size) / _SHARE + _ROUNDING * absolute(part))
        start, pairs = where(is_good, at.start + at.width, at.start), (at.start + at.width) / (2 * at.width)
        width = at.width * where(is_good, where(pairs == floor(pairs), 2.0, 1.0), 0.5)
        so_far, error = where(is_good, at.sum + part, at.sum), where(is_good, at.error + error, at.error)
        return _State((start < 1) & everywhere(isfinite(part)), start, width, so_far, error, size)

    last = iterated(panel, _State(True, 0.0, 1.0, *[np.zeros(shape)] * 3), _MOST_PANELS)
    allowed = _SHARE * maximum(epsabs, epsrel * absolute(last.sum)) + _ROUNDING * last.size
    return if_sound(logical_not(last.goes_on) & (last.start == 1) & (last.error <= allowed), last.sum)
