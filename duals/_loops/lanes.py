"""Many runs of a routine at once, as ordinary operations on arrays with one more axis in front.

Each run is a *lane*. Where a branch or a loop is for some lanes only, all compute and a mask picks the
results. The others first get operands on which no step can fail.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from duals._core.forms import is_sampled, sample
from duals._core.operations import REALS
from duals._core.types import Value
from duals._loops.constants import is_unset, unset
from duals._loops.loop import ENDLESS, ZERO, Function, Values, looped, only_if, row, with_row
from duals._loops.routine import Routine, Step, Variable, applied, form_of
from duals._loops.schedule import call
from duals._rules.constant import detach, logical_and
from duals._rules.indexing import gather, index, last_writes, scatter
from duals._rules.structure import (
    along,
    anywhere,
    copy,
    expanded,
    reshape,
    reshaped,
    swapped,
    transpose,
    where,
)


class Lanes(NamedTuple):
    """A value that has the axis. All others are shared."""

    value: Value


def is_lanes(x: Value) -> bool:
    return type(x) is Lanes


def bare(x: Value) -> Value:
    return x.value if is_lanes(x) else x


def marked(values: Values, marks: list[bool]) -> list[Value]:
    """Those that have the axis, as `Lanes`."""
    return [Lanes(x) if has else x for x, has in zip(values, marks, strict=True)]


def _inside(low: float, high: float) -> float:
    """A point of a domain that is not the whole line."""
    if math.isfinite(low + high):
        return (low + high) / 2
    return low + 1 if high > low + 1 > low else high - 1


def _padded(x: Value, ndim: int) -> Value:
    """For broadcasting against lanes that each have `ndim` axes."""
    if not is_lanes(x) or (own := x.value.ndim - 1) >= ndim:
        return bare(x)
    return reshape(x.value, ndim=own, shape=(1,) * (ndim - own) + x.value.shape[1:])


def moved(x: Value, source: int, target: int) -> Value:
    axes = list(range(-x.ndim, 0))
    axes.insert(target, axes.pop(source))
    return x if source == target else transpose(x, axes=tuple(axes))


def as_slice(indices: Values, size: int) -> slice | None:
    """For one plain vector of evenly spaced places on an axis, as ``i + 1`` gives. It needs no look-ups."""
    at = indices[0]
    if len(indices) > 1 or type(at) is not np.ndarray or at.ndim != 1 or at.size < 2:
        return None
    first, last, step = int(at[0]), int(at[-1]), int(at[1]) - int(at[0])
    is_even = step and min(first, last) >= 0 and max(first, last) < size and (np.diff(at) == step).all()
    return slice(first, last + step if last + step >= 0 else None, step) if is_even else None


def one_by_one(function: Function, count: int, values: Values, forms: Values) -> Values:
    """The results of `function`, which have these `forms`, from a loop over the lanes of `values`."""

    def trip(at: Value, *given: Value) -> Values:
        own = (
            row(x, at) if is_lanes(model) else x for x, model in zip(given[len(forms) :], values, strict=True)
        )
        return [with_row(stack, at, y) for stack, y in zip(given, function(*own), strict=False)]

    stacks = [unset((count, *x.shape), x.dtype) for x in forms]
    return looped(trip, ZERO, np.int64(count), stacks, list(map(bare, values)))[1]


class Batch:
    """`count` lanes, of which only those in `mask` matter, if there is one."""

    def __init__(self, count: int, mask: Value = None) -> None:
        self._count, self._mask = count, mask

    def run(self, routine: Routine, inputs: Values) -> Values:
        return call(routine, inputs, self._apply)

    def spread(self, x: Value) -> Value:
        """`x` with the axis."""
        if is_lanes(x):
            return x.value
        return (
            unset((self._count, *x.shape), x.dtype) if is_unset(x) else expanded(x, (self._count, *x.shape))
        )

    def _safe(self, x: Value, harmless: Value) -> Value:
        if self._mask is None:
            return x
        ndim = bare(x).ndim - is_lanes(x)
        return Lanes(
            where(_padded(Lanes(self._mask), ndim), bare(x), np.asarray(harmless, bare(x).dtype)[()])
        )

    def _apply(self, step: Step, operands: list[Value]) -> Values:
        operation = step.operation
        if step.body:
            return self._loop(step, *operands)
        if step.is_effect:
            ndim = max(x.ndim for x in step.operands)
            operation(*(_padded(x, ndim) for x in (self._safe(operands[0], 0), *operands[1:])), **step.params)
            return ()
        if step.indices:
            first = len(operands) - len(step.indices)
            pairs = zip(operands[first:], step.indices, strict=True)
            operands[first:] = [self._safe(x, 0) if type(old) is Variable else x for x, old in pairs]
        if not any(map(is_lanes, operands)):
            return applied(step, operands)
        if is_sampled(operation) or operation.is_solver or operation is last_writes:
            return list(map(Lanes, self._each(step, operands)))
        if any(map(is_lanes, operands[len(operands) - len(step.indices) :])):
            return [Lanes(self._indexed(step, operands))]
        if (
            operation.coupling == "product"
            and (product := self._with_one_matrix(step, *operands)) is not None
        ):
            return [Lanes(product)]
        return list(map(Lanes, applied(step, self._aligned(step, operands))))

    def _aligned(self, step: Step, operands: list[Value]) -> list[Value]:
        operation, ndim = step.operation, step.results[0].ndim
        is_solve = operation.name.endswith("solve")
        if operation.coupling == "factor" or operation.coupling == "matrices" or is_solve:
            at = 0 if operation.coupling == "factor" else -1
            if is_lanes(matrix := operands[at]):
                operands[at] = self._safe(matrix, np.eye(*matrix.value.shape[-2:]))
        for at, (low, high) in enumerate(getattr(operation, "domains", ())):
            if (low, high) != REALS and is_lanes(operands[at]) and operands[at].value.dtype.kind == "f":
                operands[at] = self._safe(operands[at], _inside(low, high))
        if operation.writes:
            base, part, *indices = operands
            return [base.value if is_lanes(base) else copy(self.spread(base)), self.spread(part), *indices]
        if step.indices:
            return list(map(bare, operands))
        if is_solve:  # whose first operand must have all the axes
            operands[0] = Lanes(self.spread(operands[0]))
        if (
            operation.kind in ("elementwise", "constant", "bilinear")
            or operation.coupling in ("choice", "matrices")
            or is_solve
        ):
            return [_padded(x, ndim) for x in operands]
        return list(map(self.spread, operands))

    def _with_one_matrix(self, step: Step, a: Value, b: Value) -> Value:
        """One product of two matrices, so that the shared one's cotangent is not formed lane by lane."""
        if not is_lanes(a) and a.ndim == 2:
            return swapped(self._with_one_matrix(step, Lanes(swapped(b.value)), swapped(a)))
        if is_lanes(b) or b.ndim != 2:
            return None
        *rows, inner = a.value.shape
        return reshaped(step.operation(reshaped(a.value, (math.prod(rows), inner)), b), (*rows, b.shape[1]))

    def _indexed(self, step: Step, operands: list[Value]) -> Value:
        """A gather or a scatter at places that differ between lanes."""
        x, indices = operands[0], operands[len(operands) - len(step.indices) :]
        ndim = max(at.ndim for at in step.indices)
        lead = step.operands[0].ndim - len(indices) - step.params["trailing"]
        indices = [_padded(at, ndim) for at in indices]
        if step.operation is gather and not is_lanes(x):
            if span := as_slice(indices, x.shape[lead]):
                return moved(index(x, key=along(lead - x.ndim, span)), lead, 0)
            return moved(gather(x, *indices, **step.params), lead, 0)
        own = np.arange(self._count).reshape(-1, *(1,) * ndim)
        whole = moved(x.value if is_lanes(x) else copy(self.spread(x)), 0, lead)
        if step.operation is gather:
            return moved(gather(whole, own, *indices, **step.params), lead, 0)
        params = step.params | ({"distinct": True} if not ndim else {})
        return moved(
            scatter(whole, moved(self.spread(operands[1]), 0, lead), own, *indices, **params), lead, 0
        )

    def _each(self, step: Step, operands: list[Value]) -> Values:
        """An operation that knows nothing of further axes, in those lanes that matter."""
        varying = [at for at, x in enumerate(step.operands) if type(x) is Variable]

        def single(*given: Value) -> Values:
            own = dict(zip(varying, given[-len(varying) :], strict=True))
            return applied(step, [own.get(at, x) for at, x in enumerate(operands)])

        def masked(is_wanted: Value, *given: Value) -> Values:
            return only_if(is_wanted, single, [sample(form_of(x)) for x in step.results], given)

        values = [operands[at] for at in varying]
        if self._mask is None:
            return one_by_one(single, self._count, values, step.results)
        return one_by_one(masked, self._count, [Lanes(self._mask), *values], step.results)

    def _loop(self, step: Step, start: Value, stop: Value, *values: Value) -> Values:
        body, most, exits = (step.params[name] for name in ("body", "most", "exits"))
        count = len(body.outputs)
        marks = body.settled([is_lanes(start), *map(is_lanes, values)], slopes=False)[1:]
        if is_lanes(start) or is_lanes(stop) or (exits and marks[0]):
            return self._uneven_loop(step, start, stop, values)
        if self._mask is not None:  # with the data of no lane, it might never end
            stop = where(anywhere(self._mask), stop, start)

        def trip(at: Value, *given: Value) -> Values:
            outputs = self.run(body, [at, *marked(given, marks)])
            return [self.spread(y) if has else bare(y) for y, has in zip(outputs, marks, strict=False)]

        if self._mask is not None and any(x.indices for x in body.all_steps()):  # which the mask gives lanes
            marks[exits:count] = [True] * (count - exits)
            if exits:
                return self._uneven_loop(step, start, stop, values)
        given = [self.spread(x) if has else x for x, has in zip(values, marks, strict=True)]
        end, results = looped(trip, start, stop, given[:count], given[count:], most, exits)
        return end, *marked(results, marks[:count])

    def _uneven_loop(self, step: Step, start: Value, stop: Value, values: Values) -> Values:
        """It runs until every lane is done."""
        body, exits = step.params["body"], step.params["exits"]
        count = len(body.outputs)

        def goes_on(at: Value, *carries: Value) -> Value:
            tests = [at < bare(stop), *carries[:exits], *([] if self._mask is None else [self._mask])]
            return functools.reduce(logical_and, tests)

        def advanced(mask: Value, at: Value, *carries: Value) -> Values:
            new = Batch(self._count, mask).run(body, [Lanes(at), *map(Lanes, carries), *values[count:]])
            chosen = (
                where(_padded(Lanes(mask), x.ndim - 1), bare(y), x) for x, y in zip(carries, new, strict=True)
            )
            return [at + detach(mask, dtype=at.dtype), *chosen]

        def trip(_: Value, __: Value, mask: Value, *state: Value) -> Values:
            state = tuple(advanced(mask, *state))
            return [anywhere(mask := goes_on(*state)), mask, *state]

        state = [self.spread(x) for x in (start, *values[:count])]
        mask = goes_on(*state)
        if step.params["most"] == 1:
            return list(map(Lanes, advanced(mask, *state)))
        first = [anywhere(mask), mask, *state]
        last = looped(trip, ZERO, ENDLESS, first, (), step.params["most"], exits=True)[1]
        return list(map(Lanes, last[2:]))
