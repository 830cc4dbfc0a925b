"""The derivatives by their shapes of the incomplete gamma and beta functions, and of Student's.

Each tail is SciPy's value, times the jet of a series or a continued fraction over its own value. The
smaller tail serves for both, so that derivatives keep their digits where the value has rounded to 1.
"""

import functools
import math

import numpy as np
from scipy import special

from duals._core.operations import Rule
from duals._core.types import Value
from duals._rules.ladders import horner, replaced
from duals._scipy.special import jets
from duals._scipy.special.expansions import (
    Family,
    Orders,
    OutOfReachError,
    by_jets,
    fraction,
    piecewise,
    series,
)
from duals._scipy.special.gamma import zeta_drop
from duals._scipy.special.jets import gammaln, growth, log, power, select, value

STIRLING = [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188]


def _distribution(name: str, count: int, function: Rule, density: Rule) -> Family:
    """A derivative by the last operand is one of the density."""
    whole, slope = by_jets(function), by_jets(density)

    def derivative(orders: Orders, *operands: Value) -> Value:
        return slope((*orders[:-1], orders[-1] - 1), *operands) if orders[-1] else whole(orders, *operands)

    return Family(name, count, derivative)


def _scaled(shape: Value, known: Value) -> Value:
    return shape * (known / value(shape))


def _lower_gamma(a: Value, x: Value) -> Value:
    total = series(lambda n, _, a, x: x / (a + (n + 1)), a, x)
    return _scaled(growth(a * np.log(x) - gammaln(a + 1)) * total, special.gammainc(value(a), x))


def _upper_gamma(a: Value, x: Value) -> Value:
    """By Legendre's fraction."""

    def numerator(n: int, a: Value, gap: Value) -> Value:
        return (n + 1) * (a - (n + 1)) / (gap + (2 * n + 1)) / (gap + (2 * n + 3))

    shape = growth(a * np.log(x) - gammaln(a + 1)) * a * fraction(numerator, a, x - a) / (x - a + 1)
    return _scaled(shape, special.gammaincc(value(a), x))


def _gammainc(a: Value, x: Value) -> Value:
    return piecewise(
        (a, x),
        ((value(a) <= 0) | (x < 0), np.nan),
        ((x == 0) | (x == np.inf) | (value(a) == np.inf), 0.0),
        (x < value(a) + 1, _lower_gamma),
        (True, lambda a, x: -_upper_gamma(a, x)),
    )


def _stirlings_rest(x: Value) -> Value:
    """Of log Γ(x), for x ≥ 20."""
    return horner(STIRLING, 1 / (x * x)) / x


def gamma_height(a: Value, x: Value) -> Value:
    """The density for x ≥ 1. For a large a, its logarithm cancels in all but Stirling's form."""
    large, gap = np.maximum(a, 20), (x - a) / a
    loss = a * (gap - np.where(gap < -0.5, np.log(x / a), np.log1p(gap))) + _stirlings_rest(large)
    stirling = np.exp(np.log(np.sqrt(large / (2 * math.pi)) / x) - loss)
    plain = np.exp((a - 1) * np.log(x) - x - special.gammaln(a))
    return np.where(x == np.inf, 0.0, np.where(a < 20, plain, stirling))[()]


def _gamma_density(a: Value, x: Value) -> Value:
    def far(a: Value, x: Value) -> Value:
        return _scaled(growth((a - 1) * log(x) - x - gammaln(a + 1)) * a, gamma_height(value(a), value(x)))

    return piecewise(
        (a, x),
        (value(x) == np.inf, 0.0),
        (value(x) < 1, lambda a, x: power(x, a - 1) * jets.exp(-x - gammaln(a + 1)) * a),
        (True, far),
    )


def _log_choices(a: Value, b: Value) -> Value:
    """log Γ(a + b + 1) / (Γ(a + 1) Γ(b + 1)), in which a small one of the two is not lost."""
    large, small = select(value(a) > value(b), a, b) + 1, select(value(a) > value(b), b, a)
    start, step = value(large), value(small)
    top = [jets.gammaln_coefficient(start + step, k) for k in range(jets.degree(large) + 1)]

    def rise(k: int) -> Value:
        return -((-1) ** k) * zeta_drop.evaluate(float(k), start, step) / k if k else 0.0

    by_small = jets.composed(top.__getitem__, large + small) - jets.composed(top.__getitem__, large)
    total = jets.change(by_small + jets.composed(rise, large) - gammaln(small + 1))
    # SciPy's betaln subtracts two large logarithms.
    stirling = (start - 0.5) * np.log1p(step / start) + step * (np.log(start + step) - 1)
    stirling = stirling + (_stirlings_rest(start + step) - _stirlings_rest(start))
    return total + (
        np.where(start < 20, top[0] - special.gammaln(start), stirling) - special.gammaln(step + 1)
    )


def _logarithms(x: Value, y: Value) -> tuple[Value, Value]:
    """Of two numbers whose sum is 1."""
    first, second = value(x), value(y)
    return (
        log(x, np.where(first < 0.5, np.log(first), np.log1p(-second))),
        log(y, np.where(second < 0.5, np.log(second), np.log1p(-first))),
    )


def _lower_beta(a: Value, b: Value, x: Value, y: Value) -> Value:
    """By the even part of the usual fraction, which does not cancel for a large a and x near 1."""

    def below(m: int, a: Value, b: Value, x: Value, gap: Value) -> Value:
        if m == 0:
            return gap / (a + 1)
        return m + m * (b - m) * x / (a + (2 * m - 1)) + (a + m) / (a + (2 * m + 1)) * (gap + m * (2 - x))

    def numerator(n: int, a: Value, b: Value, x: Value, gap: Value) -> Value:
        share = x / (a + (2 * n + 1))
        above = (a + n if n else 1.0) * share * ((a + b + n) * share) * (n + 1) * (b - (n + 1))
        return above / (below(n, a, b, x, gap) * below(n + 1, a, b, x, gap))

    gap, (log_x, log_y) = a * y - b * x + 1, _logarithms(x, y)
    shape = growth(a * log_x + b * log_y + _log_choices(a, b)) * (b / (a + b))
    shape = shape * fraction(numerator, a, b, x, gap) / below(0, a, b, x, gap)
    a, b, x, y = map(value, (a, b, x, y))
    known = piecewise(
        (a, b, x, y),
        ((x < 0.5) | ((x < 0.999) & (a < 30)), lambda a, b, x, y: special.betainc(a, b, x)),
        (True, lambda a, b, x, y: special.betaincc(b, a, y)),  # which is slower
    )
    return _scaled(shape, known)


def _betainc(a: Value, b: Value, x: Value, y: Value) -> Value:
    """With y = 1 - x, which the caller may know better."""
    first, second, least = value(a), value(b), np.minimum(value(x), value(y))
    if any(
        jets.degree(own) and np.any((other > 0) & (other < 1e-9)) for own, other in ((a, second), (b, first))
    ):
        raise OutOfReachError("the other shape is too small")
    return piecewise(
        (a, b, x, y),
        ((first <= 0) | (second <= 0) | (least < 0), np.nan),
        ((least == 0) | (first + second == np.inf), 0.0),
        (value(x) * (second + 1) < value(y) * (first + 1), _lower_beta),
        (True, lambda a, b, x, y: -_lower_beta(b, a, y, x)),
    )


def _over_beta(a: Value, b: Value, x: Value, y: Value, p: Value, q: Value) -> Value:
    """xᵖ y^q / B(a, b), by logarithms only where the beta function leaves the range of floats."""
    scale, (log_x, log_y) = _log_choices(a, b), _logarithms(x, y)
    is_large, inner = value(scale) > 30, (value(x) > 0) & (value(y) > 0)
    by_power = jets.exp(select(is_large, 0.0, scale))
    for base, exponent, logarithm in ((x, p, log_x), (y, q, log_y)):  # a base near 1 has been rounded
        by_power = by_power * select(value(base) < 0.5, power(base, exponent), jets.exp(exponent * logarithm))
    return select(is_large & inner, jets.exp(p * log_x + q * log_y + scale), by_power) * (a * (b / (a + b)))


def _parts(odds: Value) -> tuple[Value, Value]:
    """x and 1 - x, for these odds x / (1 - x)."""
    y = 1 / (1 + odds)
    return select(value(odds) < 1, odds * y, 1 - y), y


def _odds(a: Value, b: Value, odds: Value) -> Value:
    """F's odds vary with its shapes, which for a large one all but cancels this derivative."""
    if any(jets.degree(shape) and np.any(value(shape) > 1e9) for shape in (a, b)):
        raise OutOfReachError("it has too many degrees of freedom")
    return _betainc(a, b, *_parts(odds))


def _odds_density(a: Value, b: Value, odds: Value) -> Value:
    return select(value(odds) == np.inf, 0.0, _over_beta(a, b, *_parts(odds), a - 1, b + 1))


def _is_nearly_normal(df: Value, t: Value) -> Value:
    return (df > 1000 + 100 * t * t) & (df < np.inf)


def _nearly_normal(df: Value, t: Value) -> Value:
    """By Hill's expansion of the normal deviate with this probability. Other ways cancel as df grows."""
    ratio = t * t / df
    shrinking = (1 - 0.5 / df) * horner([(-1) ** k / (k + 1) for k in range(20)], ratio)
    square, small = t * t * shrinking, 1 / (df - 0.5) / (df - 0.5) / 48
    correction = square + 3 - small * horner([85.5, 24, 3.3, 0.4], square)
    return jets.ndtr(t * power(shrinking, 0.5) * (1 + small * correction))


def _student(df: Value, t: Value) -> Value:
    def by_beta(df: Value, t: Value) -> Value:
        return _betainc(np.full_like(t, 0.5), df / 2, *_parts(t * t / df)) * (np.sign(t) / 2)

    def by_first_term(df: Value, t: Value) -> Value:
        start = np.copysign(1e50, t)
        return -_student_density(df, start) * start / df * power(t / start, -df)

    return piecewise(
        (df, t),
        (value(df) <= 0, np.nan),
        ((value(df) == np.inf) | np.isinf(t), 0.0),
        (np.abs(t) > 1e100, by_first_term),  # where t² may overflow
        (_is_nearly_normal(value(df), t), _nearly_normal),
        (np.abs(t) < 1e-100, lambda df, t: _student_density(df, t) * t),
        (True, by_beta),
    )


def _student_density(df: Value, t: Value) -> Value:
    spread = t * t / df
    far = 2 * log(t * np.sign(value(t))) - log(df)
    logarithm = select(np.abs(value(t)) > 1e100, far, log(1 + spread, np.log1p(value(spread))))
    height = jets.exp(_log_choices(df / 2, np.full_like(value(t), 0.5)) - (df + 1) / 2 * logarithm)
    return select(np.isinf(value(t)) | np.isinf(value(df)), 0.0, height * power(df, 0.5) / (2 * (df + 1)))


GAMMA = _distribution("gammainc", 2, _gammainc, _gamma_density)
BETA = _distribution(
    "betainc",
    3,
    lambda a, b, x: _betainc(a, b, x, 1 - x),
    lambda a, b, x: _over_beta(a, b, x, 1 - x, a - 1, b - 1),
)
ODDS = _distribution("fdtr", 3, _odds, _odds_density)
_STUDENT = _distribution("stdtr", 2, _student, _student_density)


def _student_derivative(orders: Orders, df: Value, t: Value) -> Value:
    """The density's own formula also cancels as df grows."""
    near = _is_nearly_normal(df, t) & (orders[1] > 0)
    by_hill = functools.partial(by_jets(_nearly_normal), orders)
    return replaced(_STUDENT.derivative(orders, df, t), near, by_hill, df, t)


STUDENT = Family("stdtr", 2, _student_derivative)
