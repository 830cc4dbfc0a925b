"""Operations for all the partial derivatives of a function, and the sums of jets that evaluate them."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from duals._core.conventions import quiet
from duals._core.operations import PYTHON_NUMBERS, Elementwise, Rule
from duals._core.types import Value
from duals._scipy.special.jets import Jet, lifted, select, value
from duals.errors import DerivativeLostError, DualsTypeError, DualsValueError

Orders = tuple[int, ...]  # how often a function is differentiated by each operand
MOST_TERMS = 50_000
_MOST_LOSS = 1e6  # the largest term of a series over its sum


class OutOfReachError(Exception):
    """No method here gives this derivative. Its argument says why."""


def real_only(name: str, x: Value) -> Value:
    if type(x) is complex or (type(x) not in PYTHON_NUMBERS and x.dtype.kind == "c"):
        raise DualsTypeError(
            f"duals has the derivative of {name} only for real arguments. "
            "Write it with other functions, or give it a rule in duals.registry."
        )
    return x


class Family:
    """A ladder in several variables: ``derivative(orders, *operands)`` as an operation for any orders."""

    def __init__(self, name: str, count: int, derivative: Rule, fixed: Sequence[int] = ()) -> None:
        self.name, self.derivative, self.fixed = name, derivative, fixed
        self.rung = functools.cache(self._rung)
        self.partials = self._partials((0,) * count)

    def _partials(self, orders: Orders) -> list[Any]:
        def partial(at: int) -> Rule:
            higher = (*orders[:at], orders[at] + 1, *orders[at + 1 :])
            return lambda y, *operands: self.rung(higher)(*operands)

        return [None if at in self.fixed else partial(at) for at in range(len(orders))]

    def _rung(self, orders: Orders) -> Elementwise:
        def evaluate(*operands: Value) -> Value:
            try:
                return quiet().run(self.derivative, orders, *operands)[()]
            except OverflowError as error:
                raise DualsValueError(
                    f"The formula for derivative {sum(orders)} of {self.name} leaves the range of floats. "
                    "Lower the order."
                ) from error
            except OutOfReachError as reason:
                raise DerivativeLostError(
                    f"duals has no accurate derivative of {self.name} at some of these arguments, since "
                    f"{reason}. If a parameter is meant as a constant, pass it through duals.stop_gradient."
                ) from None

        name = f"derivative_{'_'.join(map(str, orders))}_of_{self.name}"
        return Elementwise(evaluate, *self._partials(orders), name=name)


def on_vectors(function: Rule) -> Rule:
    """For any shapes and precision, a ``function(orders, *vectors)`` that takes doubles and no NaN."""

    @functools.wraps(function)
    def derivative(orders: Orders, *operands: Value) -> Value:
        dtype = np.result_type(1.0, *operands)
        if dtype.kind == "c":
            raise OutOfReachError("they are complex")
        whole = np.broadcast_arrays(*(np.asarray(x, float) for x in operands))
        known = ~functools.reduce(np.logical_or, map(np.isnan, whole))
        result = np.full(known.shape, np.nan, dtype)
        if known.any():
            result[known] = function(orders, *(x[known] for x in whole))
        return result

    return derivative


def by_jets(expand: Rule) -> Rule:
    """The ``derivative(orders, *operands)`` of a function of jets."""

    @on_vectors
    def derivative(orders: Orders, *vectors: Value) -> Value:
        blank = Jet(np.zeros((*(k + 1 for k in orders if k), len(vectors[0]))))
        operands = list(vectors)
        for axis, at in enumerate(np.flatnonzero(orders)):
            operands[at] = blank + vectors[at]
            operands[at].terms[tuple(int(j == axis) for j in range(blank.terms.ndim - 1))] = 1.0
        terms = lifted(expand(*operands), blank).terms
        return terms[(-1,) * (terms.ndim - 1)] * math.prod(map(float, map(math.factorial, orders)))

    return derivative


def _first_jet(operands: Sequence[Value]) -> Jet:
    return next((x for x in operands if isinstance(x, Jet)), None) or Jet(operands[0])


def piecewise(operands: Sequence[Value], *pieces: tuple[Value, Value]) -> Value:
    """For each entry, the first piece whose mask holds, or else NaN. A piece is a number or a function."""
    like = _first_jet(operands)
    terms, left = np.full(like.terms.shape, np.nan), np.ones(like.terms.shape[-1], bool)
    for mask, piece in pieces:
        chosen, left = left & mask, left & np.logical_not(mask)
        if chosen.any() and piece is not np.nan:
            part = piece(*(x[chosen] for x in operands)) if callable(piece) else piece
            part = lifted(part, like[chosen]).terms
            terms = terms.astype(np.result_type(terms, part), copy=False)
            terms[..., chosen] = part
    return Jet(terms) if terms.ndim > 1 else terms


def largest(x: Jet) -> Value:
    """Of each entry's coefficients."""
    return np.abs(x.terms).reshape(-1, x.terms.shape[-1]).max(0)


def series(ratio: Rule, *operands: Value, least: Value = 0) -> Value:
    """1 + r₀ + r₀r₁ + ..., with ``r[n] = ratio(n, r[n - 1], *operands)``, to at `least` so many terms."""
    term = total = lifted(1.0, _first_jet(operands))
    factor: Value = 0.0
    peak, places = total.terms, np.arange(total.terms.shape[-1])
    result, least = np.empty(peak.shape, complex), np.broadcast_to(least, places.shape)
    for n in range(MOST_TERMS):
        factor = ratio(n, factor, *operands)
        term = term * factor
        total = total + term
        if n % 4 < 3 and n:
            continue
        size = np.abs(term.terms)
        peak = np.maximum(peak, size)
        is_slight = ~(size > 1e-18 * peak).reshape(-1, len(places)).any(0)
        done = is_slight & (n > least) & ~((np.abs(value(factor)) >= 1) & (largest(term) > 0))
        done |= ~np.isfinite(largest(total))
        if 4 * done.sum() < len(done):  # dropping entries costs more than a few terms
            continue
        if np.any(done & (largest(Jet(peak)) > _MOST_LOSS * largest(total))):
            raise OutOfReachError("its series cancels")
        result[..., places[done]] = total.terms[..., done]
        if done.all():
            result = result if total.terms.dtype.kind == "c" else result.real
            return Jet(result) if result.ndim > 1 else result
        left = ~done
        term, total, factor, places, least = (x[left] for x in (term, total, factor, places, least))
        peak, operands = peak[..., left], tuple(x[left] for x in operands)
    raise OutOfReachError("its series is too long")


def fraction(numerator: Rule, *operands: Value) -> Value:
    """1 / (1 + a₀ / (1 + a₁ / ...)) with ``a[n] = numerator(n, *operands)``.

    Euler's series finds the depth. Where it cancels, the fraction is taken again from there upwards.
    """
    depth = 0

    def ratio(n: int, before: Value, *operands: Value) -> Value:
        nonlocal depth
        depth, product = n, numerator(n, *operands) * (1 + before)
        return -product / (1 + product)

    def upwards(_: Value, *operands: Value) -> Value:
        rest: Value = 1.0
        for n in range(depth, -1, -1):
            rest = 1 + numerator(n, *operands) / rest
        return 1 / rest

    total = series(ratio, *operands)
    return piecewise((total, *operands), (np.abs(value(total)) < 0.1, upwards), (True, lambda x, *_: x))


def repeated(step: Callable[..., Sequence[Value]], counts: Value, *state: Value) -> Sequence[Value]:
    """The state after ``step(n, *state)`` for n = 0, 1, ..., with a count of steps for each entry."""
    if counts.max() > MOST_TERMS:
        raise OutOfReachError("its recurrence is too long")
    for n in range(int(counts.max())):
        after, going = step(n, *state), n < counts
        state = tuple(after if going.all() else map(functools.partial(select, going), after, state))
    return state
