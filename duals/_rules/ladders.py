"""Functions whose derivatives each have a formula of their own, and NumPy's two: sinc and i0.

Differentiating ``(cos(t) - sinc(t)) / t`` again would cancel near 0. In a ladder, rung k evaluates the
k-th derivative directly and has rung k + 1 as its slope, so every order is as accurate as the first.
"""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from duals._core.operations import Elementwise
from duals._core.types import Value
from duals.errors import DualsValueError


def ladder(name: str, derivative: Callable[..., Value], fixed: int = 0) -> Callable[[int], Elementwise]:
    """The rungs of ``derivative(k, *parameters, x)``, which has `fixed` parameters."""

    @functools.cache
    def rung(k: int) -> Elementwise:
        def evaluate(*operands: Value) -> Value:
            try:
                return derivative(k, *operands)[()]
            except OverflowError as error:
                raise DualsValueError(
                    f"The formula for derivative {k} of {name} leaves the range of floats. Lower the order."
                ) from error

        def slope(y: Value, *operands: Value) -> Value:
            return rung(k + 1)(*operands)

        return Elementwise(evaluate, *[None] * fixed, slope, name=f"derivative_{k}_of_{name}")

    return rung


def horner(coefficients: Sequence[Value], x: Value) -> Value:
    """The polynomial with these coefficients, the constant first."""
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def replaced(values: Value, mask: Value, function: Callable[..., Value], *operands: Value) -> Value:
    """`values`, but ``function(*operands)`` where `mask` holds. Only those entries pay for it."""
    if not np.any(mask):
        return values
    mask, *whole = np.broadcast_arrays(mask, *operands)
    values = np.where(mask, 0.0, values)
    values[mask] = function(*(x[mask] for x in whole))
    return values


def on_circle(function: Callable[[Value], Value], k: int, x: Value, radius: Value, count: int) -> Value:
    """Derivative k of an analytic `function` at the vector `x`, by Cauchy's integral on `count` points.

    For a real `x` the function must be real there, so that half of the circle mirrors the other.
    """
    is_real = x.dtype.kind != "c"
    turns = np.exp(2j * math.pi / count * (np.arange(count // 2 if is_real else count) + 0.5))
    mean = sum(function(x + radius * turn) * turn**-k for turn in turns) / len(turns)
    return math.prod((j / radius for j in range(1, k + 1)), start=np.real(mean) if is_real else mean)


def quotient_derivative(k: int, t: Value, top: Value, slopes: Sequence[Value]) -> Value:
    """Derivative k ≥ 1 of f = top(t) / t, where top(0) = 0 and the derivatives of top cycle through `slopes`.

    By Leibniz's rule, t·f[j] + j·f[j - 1] = top[j]. That is stable upwards for |t| ≥ j, and else downwards.
    """
    near = np.abs(t) < k
    small, large = np.where(near, t, 0.0), np.where(near, 1.0, t)
    up, down = top / large, 0.0
    for j in range(1, k + 1):
        up = (slopes[(j - 1) % len(slopes)] - j * up) / large
    for j in range(3 * k + 18, k, -1):
        down = (slopes[(j - 1) % len(slopes)] - small * down) / j
    return np.where(near, down, up)


def _sinc(x: Value) -> Value:
    t = np.where(x == 0, 1.0, math.pi * x)
    return np.where(x == 0, 1.0, np.sin(t) / t)[()]


def _sinc_derivative(k: int, x: Value) -> Value:
    t = math.pi * x
    sine, cosine = np.sin(t), np.cos(t)
    return math.pi**k * quotient_derivative(k, t, sine, (cosine, -sine, -cosine, sine))


_sinc_rung = ladder("sinc", _sinc_derivative)
sinc = Elementwise(_sinc, lambda y, x: _sinc_rung(1)(x))


def hankel_terms(order: Value, sign: float, count: int) -> list[Value]:
    """The c[j] in Σ c[j] / x^(j + 1/2), which is K (sign 1) or I (sign -1) without its exponential."""
    terms = [math.sqrt(math.pi / 2) if sign > 0 else 1 / math.sqrt(2 * math.pi)]
    for j in range(1, count):
        terms.append(terms[-1] * ((4 * order * order - (2 * j - 1) ** 2) * (sign / (8 * j))))
    return terms


def _i0_derivative(k: int, x: Value) -> Value:
    """By the power series, whose terms have one sign, or for large x by the asymptotic one."""
    reach = 22 + 2 * k
    near = np.abs(x) < reach
    # In units of the reach, so that no coefficient underflows in single precision.
    small, large = np.where(near, x, 0.0) / reach, np.where(near, reach, np.abs(x))
    first = (k + 1) // 2
    series = [
        math.perm(2 * m, k) * reach ** (2 * m - k) / (4**m * math.factorial(m) ** 2)
        for m in range(first, first + reach + 16)
    ]
    terms = hankel_terms(0, -1.0, 24 + k)
    for _ in range(k):
        terms = [terms[0], *(terms[j] - (j - 0.5) * terms[j - 1] for j in range(1, len(terms)))]
    inside, outside = (
        horner(series, small * small),
        np.exp(large) * (horner(terms, 1 / large) / np.sqrt(large)),
    )
    return np.where(near, inside * small, outside * np.sign(x)) if k % 2 else np.where(near, inside, outside)


def _i0(x: Value) -> Value:
    return _i0_derivative(0, x * 1.0)[()]


_i0_rung = ladder("i0", _i0_derivative)
i0 = Elementwise(_i0, lambda y, x: _i0_rung(1)(x))
