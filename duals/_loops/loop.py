"""The operation `loop`, and the ways to make one from Python functions of values.

A branch is two loops, each of which makes one trip or none. So no mode needs a rule for it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from duals._core.conventions import quiet
from duals._core.forms import emptied
from duals._core.notes import current
from duals._core.operations import Control
from duals._core.tags import Tracer, is_active, peek, pin, running, running_trace, tags_of
from duals._core.types import Value
from duals._loops.constants import is_unset
from duals._loops.pruning import checks, narrowed, with_fixed_carries_captured
from duals._loops.routine import Routine, Step, applied
from duals._loops.schedule import Unforeseen, call, plain_function, tables
from duals._loops.staging import Staging
from duals._rules.constant import detach
from duals._rules.indexing import gather, scatter
from duals._rules.structure import converted, copy, expanded
from duals._tricks.callers import unwatched

INDEX = np.dtype(np.int64)
ZERO, ENDLESS = np.int64(0), np.int64(2**62)
MOST_PEELED = 3  # first trips that Python makes, until the carries have a fixed form
_WORTH_COMPILING = 20_000  # steps in Python
_WITNESSED_TRIPS = 10_000, 10_000_000  # in Python, and with native code

Values = Sequence[Value]
Function = Callable[..., Values]


def _owning(body: Routine, values: Values, owned: Sequence[int]) -> list[Value]:
    """The carries, with a copy of each table that the caller still needs."""
    carries = list(values[: len(body.outputs)])
    for at in tables(body).difference(owned):
        x = carries[at]
        carries[at] = np.zeros(x.shape, x.dtype) if is_unset(x) else copy(x, order="C")
    return carries


def _unrolling(step: Step, operands: list[Value]) -> Values:
    return _unrolled(*operands, **step.params) if step.body else applied(step, operands)


def _unrolled(
    start: Value,
    stop: Value,
    *values: Value,
    body: Routine,
    most: int | None,
    exits: bool,
    owned: Values = (),
) -> tuple[Value, ...]:
    carries, captures, at = _owning(body, values, owned), values[len(body.outputs) :], start
    while pin(at < stop) and (not exits or pin(carries[0])):
        carries = quiet().run(call, body, [at, *carries, *captures], _unrolling, is_a_body=True)
        at = at + 1
    return at, *carries


def _trips(body: Routine, at: int, stop: int, exits: bool, carries: Values, captures: Values) -> Values:
    trip = plain_function(body)
    while at < stop and (not exits or carries[0]):
        carries = trip(np.int64(at), *carries, *captures)
        at += 1
    return np.int64(at), *carries


def _loop(
    start: Value,
    stop: Value,
    *values: Value,
    body: Routine,
    most: int | None,
    exits: bool,
    owned: Values = (),
) -> Values:
    """``for i in range(start, stop): carries = body(i, *carries, *captures)``, on the carries and captures.

    There are at `most` so many trips, if that is known. If it `exits`, it also ends once its first carry is
    false. The tables whose numbers are `owned` may be overwritten.
    """
    carries, captures = _owning(body, values, owned), values[len(body.outputs) :]
    if most == 1 and body.work < _WORTH_COMPILING:  # an arm of a branch, of which there are many
        is_taken = start < stop and (not exits or carries[0])
        outputs = quiet().run(plain_function(body), start, *carries, *captures) if is_taken else carries
        return start + 1 if is_taken else start, *outputs
    pause = min(int(stop), int(start) + _WORTH_COMPILING // body.work) if running.engine else int(stop)
    at, *carries = quiet().run(_trips, body, int(start), pause, exits, carries, captures)
    if running.engine and at < stop and (not exits or carries[0]):
        results = running.engine(at, stop, *carries, *captures, body=body, most=most, exits=exits)
        at, *carries = results or quiet().run(_trips, body, int(at), int(stop), exits, carries, captures)
    return at, *carries


loop = Control(_loop, _unrolled)


def repeat(
    body: Routine, start: Value, stop: Value, values: Values, most: int | None = None, exits: bool = False
) -> tuple[Value, list[Value]]:
    """The index at which `loop` ends, and its carries."""
    carries = list(values[: len(body.outputs)])
    if not isinstance(start, Tracer) and not isinstance(stop, Tracer):
        if stop <= start:
            return np.int64(start), carries
        start, stop, most = np.int64(start), np.int64(stop), int(stop - start) if stop < ENDLESS else None
    with unwatched(body.is_ours):
        body, order = with_fixed_carries_captured(body, exits)
        body, kept = narrowed(body, range(len(body.outputs)), checks)
        operands = (values[order[at]] for at in kept)
        end, *results = loop(start, stop, *operands, body=body, most=most, exits=exits)
    for at, result in zip(order, results, strict=False):
        carries[at] = result
    return end, carries


def witnessed_stop() -> Value:
    """A loop that ends at the user's point may never end beside it, where only Python counts the work."""
    is_witnessed = current.notes is not None and current.notes.is_unread
    return np.int64(_WITNESSED_TRIPS[bool(running.engine)]) if is_witnessed else ENDLESS


def require_kept(values: Values) -> None:
    """A mode with no rule for loops gains nothing from a recording, unless a loop around this one does."""
    if not isinstance(running_trace(), Staging) and not all(tag.keeps_loops for tag in tags_of(values)):
        raise Unforeseen("sparsity patterns and derivatives above the third order follow each trip by itself")


def looped(
    function: Function,
    start: Value,
    stop: Value,
    carries: Values,
    captures: Values = (),
    most: int | None = None,
    exits: bool = False,
) -> tuple[Value, list[Value]]:
    """`repeat`, with ``function(i, *carries, *captures)`` as the body. It may close over other values."""

    def fitting(*values: Value) -> Values:
        pairs = zip(function(*values), carries, strict=True)
        return [converted(expanded(new, old.shape), old.dtype) for new, old in pairs]

    values = [*carries, *captures]
    varies = [any(map(is_active, values))] * len(carries) + list(map(is_active, captures))
    body, captured = routine_of(fitting, [ZERO, *values], [False, *varies])
    return repeat(body, start, stop, [*values, *captured], most, exits)


def routine_of(function: Function, models: Values, varies: Sequence[bool]) -> tuple[Routine, list[Value]]:
    """`function` on values like `models`, and those that it closes over, which are further inputs."""
    from duals._loops.paths import stage  # which joins paths with `only_if`

    staged = stage(Staging(tags_of(models)), function, [emptied(peek(x)) for x in models], varies)
    return staged.routine, staged.captured


def only_if(condition: Value, arm: Function, state: Values, captures: Values) -> list[Value]:
    trips = detach(condition, dtype=INDEX)
    return looped(lambda _, *values: arm(*values), ZERO, trips, state, captures, most=1)[1]


def row(x: Value, at: Any) -> Value:
    return gather(x, at, trailing=x.ndim - 1)


def with_row(x: Value, at: Any, part: Value) -> Value:
    """Inside a body, where a write harms nothing."""
    return scatter(x, part, at, trailing=x.ndim - 1)
