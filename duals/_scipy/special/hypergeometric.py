"""Hypergeometric functions. Their derivatives by parameters are jets of series."""

import math

import numpy as np
from scipy import special

from duals._core.operations import POSITIVE, REALS, Elementwise, Rule
from duals._core.types import Value
from duals._rules.structure import real
from duals._scipy.special import jets, orders
from duals._scipy.special.expansions import (
    Family,
    Orders,
    OutOfReachError,
    by_jets,
    largest,
    piecewise,
    repeated,
    series,
)
from duals._scipy.special.jets import gamma, power, rgamma, select, value


def _sum(above: tuple[Value, ...], below: tuple[Value, ...], x: Value) -> Value:
    def ratio(n: int, _: Value, x: Value, *parameters: Value) -> Value:
        factor = x / (n + 1)
        for at, parameter in enumerate(parameters):
            factor = factor * (parameter + n) if at < len(above) else factor / (parameter + n)
        return factor

    # Terms may shrink and then grow again, as a denominator passes 0.
    return series(ratio, x, *above, *below, least=np.maximum(2, 2 - value(below[0])) if below else 2)


def _limit(b: Value, x: Value) -> Value:
    def by_bessel(b: Value, x: Value) -> Value:
        size = jets.exp(jets.gammaln(b) - (b - 1) * (np.log(-x) / 2)) * special.gammasgn(value(b))
        return size * orders.jv(b - 1, 2 * np.sqrt(-x))

    return piecewise((b, x), (x < -1 - np.abs(value(b)), by_bessel), (True, lambda b, x: _sum((), (b,), x)))


def _confluent(a: Value, b: Value, x: Value) -> Value:
    def asymptotic(a: Value, b: Value, x: Value) -> Value:
        return gamma(b) * rgamma(b - a) * power(-x, -a) * _sum((a, a - b + 1), (), -1 / x)

    return piecewise(
        (a, b, x),
        (x > -0.1, lambda a, b, x: _sum((a,), (b,), x)),
        (x > -600 - np.abs(value(b)), lambda a, b, x: _sum((b - a,), (b,), -x) * np.exp(x)),
        (True, asymptotic),
    )


def _continued(a: Value, b: Value, c: Value, gap: Value) -> Value:
    """At 1 - gap, by Taylor steps of the differential equation in w = 1 - x, each of which halves w.

    The usual formula in 1 - x has poles wherever c - a - b is whole.
    """
    start, total, shifted = np.full_like(gap, 0.25), a + b + 1, a + b + 1 - c
    count = 60 + 6 * max(map(jets.degree, (a, b, c))) + 4 * int(np.max(np.abs(value(shifted))))
    steps = np.ceil(np.log2(start / gap))
    if count * steps.max() > 100_000:
        raise OutOfReachError("its series is too long")

    def step(_: int, w: Value, f: Value, slope: Value) -> tuple[Value, ...]:
        """`slope` is w df/dw."""
        end = np.maximum(w / 2, gap)
        share, drift = (end - w) / w, shifted - total * w
        before, now = f, slope * share
        f, slope = f + now, now
        for n in range(count):
            after = (a + n) * (b + n) * before * (share * w / (n + 1)) - (drift + (1 - 2 * w) * n) * now
            before, now = now, after * (share / ((1 - w) * (n + 2)))
            f, slope = f + now, slope + now * (n + 2)
        return end, f, slope * (end / (end - w))

    slope = -start * a * b / c * _sum((a + 1, b + 1), (c + 1,), 1 - start)
    return repeated(step, steps, start, _sum((a, b), (c,), 1 - start), slope)[1]


def _from_zero(a: Value, b: Value, c: Value, x: Value, gap: Value) -> Value:
    """For x ≥ 0, with gap = 1 - x. Beyond 1 only a polynomial has a finite sum."""
    return piecewise(
        (a, b, c, x, gap),
        ((gap > 0.1) | (gap < 0) | (value(c - a - b) > 20), lambda a, b, c, x, gap: _sum((a, b), (c,), x)),
        (gap > 0, lambda a, b, c, x, gap: _continued(a, b, c, gap)),
        (True, lambda a, b, c, x, gap: gamma(c) * gamma(c - a - b) * rgamma(c - a) * rgamma(c - b)),
    )


def _gauss(a: Value, b: Value, c: Value, x: Value) -> Value:
    def by_pfaff(a: Value, b: Value, c: Value, x: Value) -> Value:
        a, b = select(value(a) > value(b), a, b), select(value(a) > value(b), b, a)
        return jets.exp(-a * np.log1p(-x)) * _from_zero(a, c - b, c, x / (x - 1), 1 / (1 - x))

    return piecewise(
        (a, b, c, x), (x < 0, by_pfaff), (True, lambda a, b, c, x: _from_zero(a, b, c, x, 1 - x))
    )


def _hypergeometric(ufunc: np.ufunc, expand: Rule, *domain: tuple[float, float]) -> Elementwise:
    """With one parameter below. The slope in x is the function with each parameter one higher."""

    def checked(*operands: Value) -> Value:
        """SciPy's value is a witness that no digits were lost on the way.

        It may have lost some itself. The witness is then a second run, which rounds in other ways.
        """
        known = ufunc(*map(value, operands))
        exists = np.isfinite(known) & np.isfinite(operands[-1])
        result = piecewise(operands, (exists, expand))
        error = np.abs(value(result) - known) / largest(result)
        doubtful = exists & ~(error <= 1e-10) & (largest(result) != 0)
        again = piecewise([x * (1 + 1e-15) for x in operands[:-1]] + [operands[-1]], (doubtful, expand))
        is_stable = (largest(again - result) <= 1e-10 * largest(result)) & (error < 1e-3)
        if np.any((doubtful & ~is_stable) | (exists & ~np.isfinite(largest(result)))):
            raise OutOfReachError("its series does not give SciPy's value")
        return result

    def derivative(counts: Orders, *operands: Value) -> Value:
        def shifted(*operands: Value) -> Value:
            *above, below, x = operands
            factors = (math.prod(a + j for a in above) / (below + j) for j in range(counts[-1]))
            return math.prod(factors, start=checked(*(p + counts[-1] for p in (*above, below)), x))

        return by_jets(shifted)((*counts[:-1], 0), *operands)

    def slope(y: Value, *operands: Value) -> Value:
        # Partials get every operand in the dtype of the result, and SciPy takes only real parameters.
        *above, below, x = operands
        return math.prod(above) / below * operation(*(real(p) + 1.0 for p in (*above, below)), x)

    partials = Family(ufunc.__name__, len(domain), derivative).partials[:-1]
    operation = Elementwise(ufunc, *partials, slope, domain=domain)
    return operation


hyp0f1 = _hypergeometric(special.hyp0f1, _limit, POSITIVE, REALS)
hyp1f1 = _hypergeometric(special.hyp1f1, _confluent, POSITIVE, POSITIVE, REALS)
hyp2f1 = _hypergeometric(special.hyp2f1, _gauss, POSITIVE, POSITIVE, POSITIVE, (-1, 1))

_hyperu: Elementwise = Elementwise(
    special.hyperu, None, None, lambda y, a, b, x: -a * _hyperu(a + 1.0, b + 1.0, x)
)
RULES: dict[str, Rule] = {"hyperu": _hyperu}
