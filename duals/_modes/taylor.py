"""Taylor mode: each value carries the coefficients of its power series in one variable, t.

No operation has a series of its own. Its first-order rule gives y' in terms of y and the operands,
so running that rule on series turns coefficient k - 1 of y' into coefficient k of y. The operations
that a rule calls are expanded likewise, each only as far as is asked of it, and equal calls share one
series. That closes the cycles (sin, cos, sin), and makes the work polynomial in the order.
"""

import functools
import threading
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from typing import Any, TypeGuard, TypeVar

import numpy as np

from duals._core.conventions import quiet
from duals._core.operations import Bilinear, Elementwise, General, Linear, Operation
from duals._core.tags import MakeHandle, Tag, Tracer, expect_large_passes
from duals._core.types import Operand, Operands, Params, Result, Shaped
from duals._rules.arithmetic import add_term, divide, reciprocal
from duals._rules.structure import converted, copy, expanded
from duals._tricks.allocator import LARGE

V = TypeVar("V")
# Appends a coefficient to its series, then yields None. To wait for another's, it yields (series, k).
Recurrence = Generator[tuple["Series", int] | None, None, None]
Expansion = Callable[[Any, "Series", Operands, Params], Recurrence]  # for one class of operation


class Series(Tracer):
    """`terms[k]` is the coefficient of tᵏ, in the shape and dtype of the primal, or None for zero."""

    __slots__ = ("recurrence", "terms")

    def __init__(self, tag: "Taylor", primal: Shaped, *terms: Shaped | None) -> None:
        self.tag = tag
        self.primal = primal
        self.terms = [primal, *terms]
        self.recurrence: Any = None

    def replace_parts(self, equal: Callable[[Shaped], Shaped]) -> None:
        self.primal = equal(self.primal)
        self.terms[:] = self.primal, *(None if term is None else equal(term) for term in self.terms[1:])

    def append(self, term: Shaped | None) -> None:
        self.terms.append(None if term is None else expanded(converted(term, self.dtype), self.shape))

    def term(self, k: int) -> Shaped:
        """Coefficient `k`, with fresh zeros for None."""
        term = self.terms[k]
        return np.zeros(self.shape, self.dtype)[()] if term is None else term


class _Step(threading.local):
    # While one step of `f` is expanded, the calls that rules have made: their results and operands.
    calls: dict[Hashable, tuple[Shaped, Operands]] | None = None


class Taylor(Tag):
    """A step of `f` is expanded to `degree` at once, so it keeps nothing of the steps before it."""

    def __init__(self, make_handle: MakeHandle, degree: int) -> None:
        super().__init__(make_handle)
        self.degree = degree
        self._step = _Step()

    def owns(self, value: object) -> TypeGuard[Series]:
        return type(value) is Series and value.tag is self

    def line(self, x: Shaped, slope: Shaped) -> Series:
        """The series of x + slope · t."""
        return Series(self, x, slope, *[None] * (self.degree - 1))

    def elementwise(self, operation: Elementwise, operands: Operands, params: Params) -> Shaped:
        if any(x.size > LARGE for x in operands if isinstance(x, Tracer)):
            expect_large_passes()
        if operation is divide and self._step.calls is not None and self.owns(operands[1]):
            # A quotient's rule makes another quotient, without end. A reciprocal's closes the cycle.
            return operands[0] * reciprocal(operands[1])
        return self._apply(self._by_partials, operation, operands, params)

    def linear(self, operation: Linear, operands: Operands, params: Params) -> Shaped:
        if operation.writes and self._step.calls is not None:
            # A series yet to be expanded may read the old value, so write to a copy that no call shares.
            base = operands[0]
            base = self._begin(self._by_linearity, copy, (base,), {}) if self.owns(base) else copy(base)
            operands = (base, *operands[1:])
        return self._apply(self._by_linearity, operation, operands, params)

    def bilinear(self, operation: Bilinear, operands: Operands, params: Params) -> Shaped:
        return self._apply(self._by_convolution, operation, operands, params)

    def general(self, operation: General, operands: Operands, params: Params) -> Shaped:
        return self._apply(self._by_jvp, operation, operands, params)

    def _apply(self, rule: Expansion, operation: Operation, operands: Operands, params: Params) -> Shaped:
        calls = self._step.calls
        if calls is not None:
            key = _key((operation, operands, *params.items()))
            if key not in calls:  # a user's rule may go on to write to its constants
                kept = tuple(x.copy("K") if type(x) is np.ndarray else x for x in operands)
                calls[key] = self._begin(rule, operation, kept, params), operands
            return calls[key][0]
        y = self._begin(rule, operation, operands, params)
        calls = self._step.calls = {}
        if operation.kind in ("elementwise", "general"):
            calls[_key((operation, operands, *params.items()))] = y, operands
        try:
            quiet().run(_expand, _series_in(y), self.degree)
        finally:
            self._step.calls = None
            for result in (y, *(result for result, _ in calls.values())):
                for series in _series_in(result):
                    series.recurrence = None  # it refers to its series, and the cycle would hold memory
        return y

    def _begin(self, rule: Expansion, operation: Operation, operands: Operands, params: Params) -> Shaped:
        """The result, of which only the primal is known so far."""
        primals = self.primals(operands)
        y = operation(*primals, **params)
        if operation.kind == "general":
            operation.check_kink(y, primals, params)
        if not isinstance(y, tuple):
            series = Series(self, y)
            series.recurrence = rule(operation, series, operands, params)
            return series
        parts = tuple(Series(self, part) if part.dtype.kind in "fc" else part for part in y)
        changes = functools.cache(lambda: self._change(operation, parts, operands, params))
        for at, part in enumerate(parts):
            if self.owns(part):
                part.recurrence = self._integral(part, operands, lambda at=at: changes()[at])
        return parts

    def _orders(self) -> range:
        return range(1, self.degree + 1)

    def _awaited(self, operands: Iterable[object], k: int) -> list[tuple[Series, int]]:
        return [(x, k) for x in operands if self.owns(x) and len(x.terms) <= k]

    def _terms(self, x: V) -> Sequence[V | Shaped | None]:
        """The coefficients known so far. A constant has just one."""
        return x.terms if self.owns(x) else [x]

    def _by_partials(self, operation: Elementwise, y: Series, operands: Operands, _: Params) -> Recurrence:
        """y' = Σ partial · x'."""
        yield from self._awaited(operands, 1)
        primals = operation.prepare(y, list(operands))
        rules = zip(operation.partials, operands, strict=False)
        pairs = [(rule(y, *primals), x) for rule, x in rules if self.owns(x)]
        varying = [(partial, self._slope(x)) for partial, x in pairs if self.owns(partial)]
        for k in self._orders():
            yield from self._awaited(operands, k)
            term = None
            for partial, slope in varying:
                yield from self._awaited((partial, slope), k - 1)
                for a, b in _pairs(partial.terms, slope.terms, k - 1):
                    term = add_term(term, a, b)
            if term is not None and k > 1:
                term = term / k
            for partial, x in pairs:
                if not self.owns(partial) and x.terms[k] is not None:
                    term = add_term(term, partial, x.terms[k])
            y.append(term)
            yield None

    def _by_linearity(self, operation: Linear, y: Series, operands: Operands, params: Params) -> Recurrence:
        varying = operands[: operation.arity]
        fixed = self.primals(operands[len(varying) :])
        for k in self._orders():
            yield from self._awaited(varying, k)
            terms = [x.terms[k] if self.owns(x) else None for x in varying]
            if all(term is None for term in terms):
                y.append(None)
            else:
                pairs = zip(terms, varying, strict=True)
                whole = [_zero(x, operation) if term is None else term for term, x in pairs]
                y.append(operation(*whole, *fixed, **params))
            yield None

    def _by_convolution(
        self, operation: Bilinear, y: Series, operands: Operands, params: Params
    ) -> Recurrence:
        left, right = map(self._terms, operands)
        for k in self._orders():
            yield from self._awaited(operands, k)
            term = None
            for a, b in _pairs(left, right, k):
                term = add_term(term, 1.0, operation.chained(a, b, **params))
            y.append(term)
            yield None

    def _by_jvp(self, operation: General, y: Series, operands: Operands, params: Params) -> Recurrence:
        return self._integral(y, operands, lambda: self._change(operation, y, operands, params))

    def _change(self, operation: Any, y: Result, operands: Operands, params: Params) -> Any:
        slopes = [self._slope(x) if self.owns(x) else None for x in operands]
        return operation.jvp(y, list(operands), slopes, **params)

    def _integral(self, y: Series, operands: Operands, derivative: Callable[[], Shaped]) -> Recurrence:
        yield from self._awaited(operands, 1)
        change = derivative()
        terms = self._terms(change)
        for k in self._orders():
            yield from self._awaited([change], k - 1)
            term = terms[k - 1] if k <= len(terms) else None
            y.append(term if term is None or k == 1 else term / k)
            yield None

    def _slope(self, x: Series) -> Series:
        """The series of x'. Coefficient 1 of `x` must be known."""
        calls: Any = self._step.calls
        if id(x) not in calls:
            slope = Series(self, x.term(1))
            slope.recurrence = self._differentiated(slope, x)
            calls[id(x)] = slope, (x,)
        found: Series = calls[id(x)][0]
        return found

    def _differentiated(self, slope: Series, x: Series) -> Recurrence:
        for k in range(2, self.degree + 1):
            yield x, k
            slope.append(None if (term := x.terms[k]) is None else term * k)
            yield None


def _expand(results: list[Series], degree: int) -> None:
    """With a stack of its own, since rules nest as deep as the order is high."""
    wanted = [(series, degree) for series in results]
    while wanted:
        series, k = wanted[-1]
        if len(series.terms) > k:
            wanted.pop()
        elif awaited := next(series.recurrence):
            wanted.append(awaited)


def _pairs(left: Sequence[Operand | None], right: Sequence[Operand | None], k: int) -> list[Operands]:
    """The factors of each term in coefficient `k` of a product."""
    places = range(max(0, k + 1 - len(right)), min(k + 1, len(left)))
    return [(a, b) for j in places if (a := left[j]) is not None and (b := right[k - j]) is not None]


def _zero(x: Any, operation: Linear) -> Operand:
    return 0.0 if operation.broadcasts else np.zeros(x.shape, x.dtype)


def _series_in(y: Result) -> list[Series]:
    return [part for part in (y if isinstance(y, tuple) else (y,)) if type(part) is Series]


def _key(item: object) -> Hashable:
    """Equal for equal plain values. A tracer counts by its identity, and must be kept alive."""
    if isinstance(item, Tracer):
        return id(item)
    if isinstance(item, tuple):
        return tuple(map(_key, item))
    if isinstance(item, np.ndarray | np.generic):
        return item.dtype, item.shape, item.tobytes()
    return repr(item) if isinstance(item, slice | float | int | complex | list) else item
