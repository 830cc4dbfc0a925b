"""The trips of a loop from the last to the first, each with the carries that it began with.

The loop runs again, and stacks up what the way back needs of each trip. If that would be over budget, it
keeps the carries only at the start of each piece, and takes the pieces back one by one in the same way.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from duals._core.forms import hollow
from duals._core.tags import Tracer, is_active, running_trace, tags_of
from duals._core.types import Value
from duals._loops import logs
from duals._loops.constants import is_unset, unset
from duals._loops.loop import ZERO, Function, Values, loop, looped, repeat, routine_of, row, with_row
from duals._loops.pruning import effects, narrowed, nothing, pruned
from duals._loops.routine import Routine, Variable
from duals._loops.schedule import Unforeseen, call
from duals._loops.staging import Abandoned, forbid
from duals._rules.constant import floor_divide
from duals._rules.piecewise import minimum
from duals._rules.structure import where
from duals._tricks.callers import unwatched

BUDGET = 1 << 25  # bytes in the stacks of one level
_FEWEST_ROWS = 4
# With an unknown count: the rows of a level, which are touched only as far as they are used, and the most
# bytes that all the trips together can have had, which would take hours.
_OPEN_ROWS, _MOST_BYTES = range(8, 4097), 1 << 44

# From a function of some values, those values, and the cotangents after it, to those before it.
Pull = Callable[[Function, list[Value], Values], Values]


class Trips(NamedTuple):
    """A loop that has run from `start` to `end`. `marks` says which of its `values` have derivatives."""

    body: Routine
    start: Value
    end: Value
    values: list[Value]
    most: int | None
    marks: list[bool]


def reversed_trips(trips: Trips, pull: Pull, sums: Values) -> Values:
    """The cotangents `sums` of the marked carries and captures, pulled through every trip."""
    count = trips.end - trips.start
    if not isinstance(count, Tracer):
        trips = trips._replace(most=int(count))
    try:
        with unwatched(trips.body.is_ours):
            return _Reversal(trips, pull, sums).run(sums) if trips.most != 0 else sums
    except (Abandoned, Unforeseen):  # on account of a user's rule

        def unrolled(*values: Value) -> Values:
            params = {"body": trips.body, "most": trips.most, "exits": False}
            return loop.unrolled(trips.start, trips.end, *values, **params)[1:]  # type: ignore[no-any-return]

        return pull(unrolled, trips.values, sums)


def _rows(most: int | None, first: int, later: int) -> list[int]:
    """For each level from the lowest, whose rows have `first` bytes where the others' have `later`."""
    rows = [max(_FEWEST_ROWS, BUDGET // max(size, 1)) for size in (first, later)]
    if most is None:
        rows = [min(max(size, _OPEN_ROWS[0]), _OPEN_ROWS[-1]) for size in rows]
    wanted, levels = most or min(_MOST_BYTES // max(later, 1), _OPEN_ROWS[-1] ** 3), rows[:1]
    while math.prod(levels) < wanted:
        levels.append(rows[1])
    if most is None:
        return levels
    share = (most / math.prod(levels)) ** (1 / len(levels))  # of its room that each level needs
    levels = [math.ceil(size * share) for size in levels[:-1]]
    return [*levels, -(-most // math.prod(levels))]


class _Reversal:
    def __init__(self, trips: Trips, pull: Pull, sums: Values) -> None:
        self._trips = trips
        moving = [at for at, is_marked in enumerate(trips.marks) if is_marked]
        count = len(trips.body.outputs)
        body = pruned(trips.body, trips.body.outputs, nothing)  # the first run has made all its checks
        tables = logs.worth_logging(body) if trips.most != 1 else set()
        costly = logs.costly_products(body) if trips.most != 1 else frozenset()
        items = logs.entries(body, tables, costly)

        def back(number: Value, *given: Value) -> Values:
            values, log, after = (
                given[: len(trips.values)],
                given[len(trips.values) : -len(sums)],
                given[-len(sums) :],
            )
            function = functools.partial(logs.recalling, body, tables, iter(log), number, costly=costly)
            before = pull(
                function if items else lambda *values: call(body, [number, *values]), list(values), after
            )
            # No row of a stack is written twice, so its cotangent need not be cleared.
            stays = (at < count and is_unset(trips.values[at]) for at in moving)
            return [old if does else new for old, new, does in zip(after, before, stays, strict=True)]

        models = [ZERO, *trips.values, *(hollow(x.shape, x.dtype) for x in items), *sums]
        self._varies = any(map(is_active, models))
        adjoint, self._captured = routine_of(back, models, [self._varies] * len(models))
        adjoint = logs.resolved(adjoint)
        self._adjoint = adjoint = pruned(adjoint, adjoint.outputs, effects)

        def noting(*inputs: Value) -> Values:
            outputs, log = logs.logging(body, tables, *inputs, costly=costly)
            return [*outputs, *inputs[1 : 1 + count], *log]

        # The way back can use the carries and the log of its trip. `_saved` numbers those that it does.
        offered = [*adjoint.inputs[1 : 1 + count], *adjoint.inputs[1 + len(trips.values) :][: len(items)]]
        self._offered, self._saved = offered, [at for at, x in enumerate(offered) if x in adjoint.uses]
        if trips.most == 1 or not self._saved:
            return
        noted = Routine(body.inputs, body.steps, [*body.outputs, *body.carries])
        if items:
            noted = routine_of(noting, models[: len(body.inputs)], [False] * len(body.inputs))[0]
        noted = logs.resolved(noted)
        saved = [noted.outputs[count + at] for at in self._saved]
        used = pruned(noted, saved, nothing).uses
        plain = Routine(noted.inputs, noted.steps, noted.outputs[:count])
        self._advance, kept = narrowed(
            plain, [at for at, x in enumerate(noted.inputs[1 : 1 + count]) if x in used], nothing
        )
        self._carried, self._kept = kept[: len(self._advance.outputs)], kept[len(self._advance.outputs) :]
        self._noting = pruned(noted, [*(noted.outputs[at] for at in self._carried), *saved], nothing)

    def run(self, sums: Values) -> Values:
        trips = self._trips
        if trips.most == 1 or not self._saved:
            saved = [trips.values[at] for at in self._saved]
            return self._back(trips.start, trips.end, sums, saved, lambda x, _: x, trips.most)
        copies = math.prod(1 + math.prod(tag.directions) for tag in tags_of(trips.values))
        copies *= getattr(running_trace(), "lanes", 1) if trips.most is None else 1  # a map blocks the others
        first, later = (
            copies * sum(x.size * x.dtype.itemsize for x in forms)
            for forms in ([self._offered[at] for at in self._saved], self._advance.carries)
        )
        rows = _rows(trips.most, first, later)
        if trips.most is None:
            forbid(trips.end - trips.start > math.prod(rows), reason="it makes too many trips")
        return self._level(rows, trips.start, trips.end, [trips.values[at] for at in self._carried], sums)

    def _level(self, rows: list[int], start: Value, end: Value, state: Values, sums: Values) -> Values:
        """Take back the trips from `start` to `end`, which begin with the carries `state`."""
        captures, count = self._trips.values[len(self._trips.body.outputs) :], len(state)
        if len(rows) == 1:

            def note(number: Value, *given: Value) -> Values:
                carries = dict(zip(self._carried, given, strict=False))
                inputs = [carries.get(at) for at in range(len(self._trips.body.outputs))]
                results = call(self._noting, [number, *inputs, *given[count + len(self._saved) :]])
                pairs = zip(given[count:], results[count:], strict=False)
                return [*results[:count], *(with_row(stack, number - start, x) for stack, x in pairs)]

            empty = _stacks(rows[0], [self._offered[at] for at in self._saved])
            stacks = looped(note, start, end, [*state, *empty], captures, rows[0])[1][count:]
            return self._back(start, end, sums, stacks, lambda x, number: row(x, number - start), rows[0])

        stride = math.prod(rows[:-1])
        pieces = floor_divide(end - start + (stride - 1), stride)

        def checkpoint(piece: Value, *given: Value) -> Values:
            stacks = [
                with_row(stack, piece, x) for stack, x in zip(given[count:], given[:count], strict=True)
            ]
            first = start + piece * stride
            last = where(piece < pieces - 1, first + stride, first)  # no piece begins after the last
            values = [*given[:count], *(self._trips.values[at] for at in self._kept)]
            return [*repeat(self._advance, first, last, values, stride)[1], *stacks]

        def take_back(turn: Value, *sums: Value) -> Values:
            piece = pieces - 1 - turn
            first, state = start + piece * stride, [row(stack, piece) for stack in stacks]
            return self._level(rows[:-1], first, minimum(first + stride, end), state, sums)

        empty = _stacks(rows[-1], self._advance.carries)
        stacks = looped(checkpoint, ZERO, pieces, [*state, *empty], (), rows[-1])[1][count:]
        return looped(take_back, ZERO, pieces, sums, (), rows[-1])[1]

    def _back(
        self,
        start: Value,
        end: Value,
        sums: Values,
        saved: Values,
        pick: Callable[..., Value],
        most: int | None,
    ) -> Values:
        """`pick` takes from each of the `saved` what one trip needs."""
        count = len(self._trips.body.outputs)
        captures = [*self._trips.values[count:], *self._captured]
        final = start + end - 1

        def trip(turn: Value, *given: Value) -> Values:
            number, offered = final - turn, [None] * len(self._offered)
            for at, x in zip(self._saved, given[len(sums) :], strict=False):
                offered[at] = pick(x, number)
            fixed = given[len(sums) + len(saved) :]
            own, others = fixed[: len(fixed) - len(self._captured)], fixed[len(fixed) - len(self._captured) :]
            return call(
                self._adjoint,
                [number, *offered[:count], *own, *offered[count:], *given[: len(sums)], *others],
            )

        return looped(trip, start, end, sums, [*saved, *captures], most)[1]


def _stacks(rows: int, forms: list[Variable]) -> Values:
    return [unset((rows, *x.shape), x.dtype) for x in forms]
