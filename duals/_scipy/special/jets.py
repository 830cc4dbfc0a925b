"""Truncated power series in several variables, for derivatives that have no closed form.

A jet lives inside the evaluation of one operation, on plain vectors, so its code may look at values.
Each function here takes a plain vector in place of a jet, as a constant.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from duals._core.types import Shape, Value
from duals._rules.ladders import horner


@functools.cache
def _shifts(box: Shape) -> list[tuple[Any, Any, Any]]:
    """Each monomial, with the terms that it moves others to, and those others."""
    return [
        (at, tuple(slice(k, None) for k in at), tuple(slice(n - k) for n, k in zip(box, at, strict=True)))
        for at in np.ndindex(box)
    ]


class Jet:
    """``terms[i, j, ..., entry]`` is the coefficient of sⁱ tʲ ... for that entry."""

    __slots__ = ("terms",)
    __array_ufunc__ = None

    def __init__(self, terms: Value) -> None:
        self.terms = terms

    def __getitem__(self, entries: Value) -> "Jet":
        return Jet(self.terms[..., entries])

    def __neg__(self) -> "Jet":
        return Jet(-self.terms)

    def __add__(self, other: Value) -> "Jet":
        if isinstance(other, Jet):
            return Jet(self.terms + other.terms)
        first = value(self) + other
        terms = self.terms.astype(first.dtype)
        terms[(0,) * (terms.ndim - 1)] = first
        return Jet(terms)

    def __mul__(self, other: Value) -> "Jet":
        if not isinstance(other, Jet):
            return Jet(self.terms * other)
        terms = value(self) * other.terms
        for at, to, source in _shifts(terms.shape[:-1])[1:]:
            terms[to] += self.terms[at] * other.terms[source]
        return Jet(terms)

    def __truediv__(self, other: Value) -> "Jet":
        if not isinstance(other, Jet):
            return Jet(self.terms / other)
        terms, rest = self.terms / value(other), change(other).terms / value(other)
        for at, to, source in _shifts(terms.shape[:-1])[:-1]:
            terms[to] -= terms[at] * rest[source]
        return Jet(terms)

    def __sub__(self, other: Value) -> "Jet":
        return self.__add__(-other)

    def __rsub__(self, other: Value) -> "Jet":
        return (-self).__add__(other)

    def __rtruediv__(self, other: Value) -> "Jet":
        return lifted(other, self) / self

    __radd__, __rmul__ = __add__, __mul__


def value(x: Value) -> Value:
    return x.terms[(0,) * (x.terms.ndim - 1)] if isinstance(x, Jet) else x


def change(x: Value) -> Value:
    """`x` less its value, even if that is not finite."""
    if not isinstance(x, Jet):
        return np.zeros_like(x)
    rest = Jet(x.terms.copy())
    value(rest)[...] = 0
    return rest


def degree(x: Value) -> int:
    return sum(x.terms.shape[:-1]) - (x.terms.ndim - 1) if isinstance(x, Jet) else 0


def lifted(x: Value, like: Jet) -> Jet:
    return x if isinstance(x, Jet) else Jet(np.zeros(like.terms.shape)) + x


def select(mask: Value, a: Value, b: Value) -> Value:
    like = a if isinstance(a, Jet) else b
    if not isinstance(like, Jet):
        return np.where(mask, a, b)
    return Jet(np.where(mask, lifted(a, like).terms, lifted(b, like).terms))


def composed(coefficient: Callable[[int], Value], x: Value) -> Value:
    """f(x), given each Taylor coefficient of f at the value of x."""
    return horner([coefficient(k) for k in range(degree(x) + 1)], change(x))


def growth(logarithm: Value) -> Value:
    """exp(logarithm) over its own value, which may be out of range."""
    return composed(lambda k: 1 / math.factorial(k), logarithm)


def exp(x: Value) -> Value:
    return growth(x) * np.exp(value(x))


def log(x: Value, known: Value = None) -> Value:
    """Its value may be `known` better than that of x tells."""
    first = np.log(value(x)) if known is None else known
    return composed(lambda k: -((-1) ** k) / k if k else first, x / value(x))


def power(x: Value, exponent: Value) -> Value:
    """At x = 0, the limits of the coefficients, or NaN where a logarithm may make one infinite."""
    base, fixed = value(x), value(exponent)

    def coefficient(k: int) -> Value:
        factor = math.prod((fixed - j) / (j + 1) for j in range(k))
        return np.where(factor == 0, 0.0, factor * base ** (fixed - k))

    result = composed(coefficient, x)
    if not isinstance(exponent, Jet):
        return result
    edge = np.where(fixed > degree(x), 1.0, np.nan)
    return result * growth(change(exponent) * log(select(base == 0, edge, x)))


def sinpi(x: Value, quarters: int = 0) -> Value:
    """sin(πx + quarters · π / 2), with exact zeros."""
    halves = np.rint(2 * value(x))
    angle = math.pi * (value(x) - halves / 2)
    cycle = [np.sin(angle), np.cos(angle), -np.sin(angle), -np.cos(angle)]
    start = np.nan_to_num(halves % 4).astype(int) + quarters
    return composed(lambda k: np.choose((start + k) % 4, cycle) * math.pi**k / math.factorial(k), x)


def gammaln_coefficient(x: Value, k: int) -> Value:
    return special.gammaln(x) if k == 0 else special.psi(x) if k == 1 else (-1) ** k * special.zeta(k, x) / k


def gammaln(x: Value) -> Value:
    return composed(functools.partial(gammaln_coefficient, value(x)), x)


def gamma(x: Value) -> Value:
    return growth(gammaln(x)) * special.gamma(value(x))


def rgamma(x: Value) -> Value:
    return select(value(x) < 0.5, gamma(1 - x) * sinpi(x) / math.pi, exp(-gammaln(x)))


def ndtr(x: Value) -> Value:
    at = np.clip(value(x), -40, 40)
    density = np.exp(-at * at / 2) / math.sqrt(2 * math.pi)

    def coefficient(k: int) -> Value:
        return density * special.eval_hermitenorm(k - 1, -at) / math.factorial(k) if k else special.ndtr(at)

    return composed(coefficient, x)
