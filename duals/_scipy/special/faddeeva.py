"""The Faddeeva function w(z) = exp(-z²) + 2i D(z) / √π, and its relatives erfcx and Dawson's D.

Each has a recurrence for its derivatives, which cancels away from 0, where they fall as powers of 1 / z.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
from scipy import special

from duals._core.operations import Elementwise
from duals._core.types import Value
from duals._rules.ladders import horner, ladder, on_circle, replaced

PEAK = 2 / math.sqrt(math.pi)  # the slope of erf at 0


def erfcx_ratios(k: int, x: Value) -> tuple[Value, list[Value]]:
    """Where x is in the tail, and there f[j] / f[j - 1] for j = 1..k, with f[j] derivative j of erfcx.

    f[j + 1] = 2x f[j] + 2j f[j - 1] loses about exp(2x √(2j)) upwards, and gains as much downwards.
    """
    start = 2 / math.sqrt(max(k / 2, 1))
    tail = np.real(x) > start
    twice, ratios = 2.0 * np.where(tail, x, start), []
    ratio: Value = 0.0
    for j in range(math.ceil((20 / start + math.sqrt(2 * k)) ** 2 / 2), 0, -1):
        ratio = 2 * j / (ratio - twice)
        if j <= k:
            ratios.append(ratio)
    return tail, ratios[::-1]


def _erfcx_derivative(k: int, x: Value) -> Value:
    if x.dtype.kind == "c":
        return _turned(k, wofz_derivative(k, _turned(1, x)))
    tail, ratios = erfcx_ratios(k, x)
    value = special.erfcx(x)
    before, now = value, 2.0 * x * value - PEAK
    for j in range(1, k):
        before, now = now, 2.0 * x * now + 2 * j * before
    return np.where(tail, math.prod(ratios, start=value), now)


def _turned(quarters: int, z: Value) -> Value:
    """z · i^quarters. A product would turn an infinite part into NaN."""
    if quarters % 2:
        z, before = np.empty_like(z), z
        z.real, z.imag = -before.imag, before.real
    return -z if quarters % 4 > 1 else z


def _upwards(k: int, z: Value, value: Value, source: complex) -> Value:
    """Derivative k of the solution of f' = source - 2z f that has this `value`."""
    before, now = value, source - 2.0 * z * value
    for j in range(1, k):
        before, now = now, -2.0 * z * now - 2 * j * before
    return now


def _gaussian(k: int, z: Value, weight: Value) -> Value:
    """Derivative k of weight · exp(-z²), and 0 wherever that is."""
    live = (weight != 0) & (np.abs(np.real(z)) < np.hypot(np.imag(z), 30))
    z = np.where(live, z, 0.0)
    return _upwards(k, z, np.where(live, weight, 0.0) * np.exp(-z * z), 0.0).astype(z.dtype)


def _dawsn_series(k: int, z: Value) -> Value:
    """Derivative k of the asymptotic series Σ (2j - 1)!! / (2^(j + 1) z^(2j + 1))."""
    inverse = 1.0 / z
    # In powers of 36 / z², so that no coefficient overflows in single precision.
    terms = [math.prod(range(1, 2 * j, 2)) * math.comb(2 * j + k, k) / (2 * 72**j) for j in range(40)]
    leading = math.prod((-j * inverse for j in range(1, k + 1)), start=inverse)
    return horner(terms, 36.0 * inverse * inverse) * leading


def _side(z: Value) -> Value:
    """1 above the real axis, -1 below it, and 0 near it, where exp(-z²) is below the series' own error."""
    return np.sign(np.imag(z)) * (np.abs(np.imag(z)) > 1)


def _within_reach(function: Callable[[Value], Value], source: complex, k: int, z: Value) -> Value:
    """Where exp(-z²) is small, upwards loses about (2z²)^k / k!. A circle loses little if it stays there."""

    def around(z: Value) -> Value:
        room = (np.abs(z.real) - np.abs(z.imag)) / math.sqrt(2) + 0.5 * k / np.abs(z)
        radius = np.minimum(np.maximum(0.6 * np.abs(z), math.sqrt(k / 2)), room)
        return on_circle(function, k, z, radius, 96 + 8 * k)

    result = _upwards(k, z, function(z), source)
    return result if k < 3 else replaced(result, (np.real(z * z) > 6) & ~_is_far(k, z), around, z)


def _is_far(k: int, z: Value) -> Value:
    return np.abs(z) > 6.4 + k / 5


def _dawsn_derivative(k: int, z: Value) -> Value:
    far = _is_far(k, z)
    large = np.where(far, z, 8.0)
    outside = _dawsn_series(k, large)
    if z.dtype.kind == "c":
        outside = outside + _gaussian(k, large, 1j / PEAK * _side(large))
    return np.where(far, outside, _within_reach(special.dawsn, 1.0, k, z))


def _wofz_far(k: int, z: Value) -> Value:
    return 1j * PEAK * _dawsn_series(k, z) + _gaussian(k, z, 1.0 - _side(z))


def _wofz_above(k: int, z: Value) -> Value:
    ratios = erfcx_ratios(k, -1j * z)[1]
    return math.prod((-1j * ratio for ratio in ratios), start=special.wofz(z))


def wofz_derivative(k: int, z: Value) -> Value:
    far, above = _is_far(k, z), np.imag(z) > 2 / math.sqrt(max(k / 2, 1))
    result = _within_reach(special.wofz, 1j * PEAK, k, z)
    result = replaced(result, above & ~far, functools.partial(_wofz_above, k), z)
    return replaced(result, far, functools.partial(_wofz_far, k), z)


_erfcx_rung, _dawsn_rung = ladder("erfcx", _erfcx_derivative), ladder("dawsn", _dawsn_derivative)
_wofz_rung = ladder("wofz", wofz_derivative)
erfcx = Elementwise(special.erfcx, lambda y, x: _erfcx_rung(1)(x))
dawsn = Elementwise(special.dawsn, lambda y, x: _dawsn_rung(1)(x))
wofz = Elementwise(special.wofz, lambda y, z: _wofz_rung(1)(z))
