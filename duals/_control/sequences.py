"""`scan` and `while_loop`."""

import numbers
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from duals._array.handle import Handle
from duals._array.tracked import Tracked
from duals._control import recording
from duals._control.recording import Recorder, Unsettled, one_row, staged_or_stepwise
from duals._control.structure import (
    Carries,
    Rows,
    Structure,
    as_operand,
    is_one_carry,
    is_one_sequence,
    rows_at,
)
from duals._core.conventions import quiet
from duals._core.tags import OUTSIDE, Tracer, pin, running, running_trace
from duals._core.types import Value
from duals._core.wrapper import Function
from duals._loops.constants import unset
from duals._loops.lanes import Lanes
from duals._loops.loop import (
    ENDLESS,
    INDEX,
    MOST_PEELED,
    ZERO,
    Values,
    looped,
    require_kept,
    row,
    with_row,
    witnessed_stop,
)
from duals._loops.routine import Routine
from duals._loops.schedule import Unforeseen, call
from duals._loops.staging import forbid
from duals._loops.totals import independent_scan
from duals._rules.indexing import index
from duals._rules.structure import along, concatenate, converted, reshaped
from duals.errors import DualsTypeError, DualsValueError

Carry = TypeVar("Carry")


def _is_followed(items: Values) -> bool:
    """If not, the Python loop is as quick as a recording."""
    is_ours = any(isinstance(x, Handle | Tracer) for x in items)
    return is_ours or running.tag is not OUTSIDE or bool(running.engine)


def _length(structure: Structure, sequences: Values, length: Any) -> Value:
    """An int, or else a value that only the running loop knows."""
    for at in (at for at, x in enumerate(sequences) if not x.ndim):
        raise DualsValueError(
            f"scan goes through arrays, but {structure.path(at)} is one number. A count is a length=."
        )
    if length is None and not sequences:
        raise DualsValueError("scan needs arrays in xs, or a length.")
    if isinstance(length, Tracked) and isinstance(length, numbers.Integral) and not sequences:
        return as_operand(length)
    if length is not None and not hasattr(type(length), "__index__"):
        raise DualsTypeError(f"The length of a scan must be an int, not {length!r}.")
    lengths = [x.shape[0] for x in sequences] + ([] if length is None else [operator.index(length)])
    if len(set(lengths)) > 1 or lengths[0] < 0:
        raise DualsValueError(
            f"scan needs one length, which is not negative, but it has been given {lengths}."
        )
    return lengths[0]


def scan(
    f: Callable[[Carry, Any], tuple[Carry, Any]], init: Carry, xs: Any = None, length: int | None = None
) -> tuple[Carry, Any]:
    """The loop ``for x in xs: carry, y = f(carry, x)``. It gives the last carry, and the `y` stacked.

    Under `jit` it compiles once, however many trips it makes, and reverse mode keeps to a budget of memory.

    Parameters
    ----------
    f
        ``f(carry, x)`` returns ``(carry, y)``. It may use `if`, and write to the arrays that it is given.
    init
        The first carry: a number, an array, or a container of them. Each keeps its shape throughout.
    xs
        An array, or a container of arrays, whose rows go to `f` in turn. With None, `x` is None.
    length
        The number of trips, which is needed if there is no `xs`.

    Examples
    --------
    >>> def savings(rate):
    ...     return duals.scan(lambda total, paid: (total * (1 + rate) + paid, total), 0.0, [100, 100, 50])
    >>> savings(0.5)
    (np.float64(425.0), array([  0., 100., 250.]))
    >>> print(duals.grad(lambda rate: savings(rate)[0])(0.5))
    400.0
    """
    if not callable(f):
        raise DualsTypeError(f"scan takes a function first, not {type(f).__name__}.")
    loop = _Scan(f, init, xs, length)
    known = loop.trips if type(loop.trips) is int else 1
    is_worth_it = known > recording.FEW_TRIPS and _is_followed([*loop.first, *loop.sequences])
    return staged_or_stepwise([f], known, is_worth_it, loop.staged, loop.stepwise)  # type: ignore[no-any-return]


class _Scan:
    def __init__(self, f: Function, init: Any, xs: Any, length: Any) -> None:
        self._f = f
        self._carried, self.first = Structure.of(init, is_one_carry, "carry")
        self._sequenced, items = Structure.of(xs, is_one_sequence, "xs")
        self.sequences = list(map(as_operand, items))
        self.trips = _length(self._sequenced, self.sequences, length)

    def _step(self, f: Function, carry: Any, items: Values) -> Any:
        pair = f(carry, self._sequenced.filled(items))
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise DualsTypeError("The function of a scan must return a pair (carry, y). y may be None.")
        return pair

    def _in_python(self, carries: Carries, outputs: Rows, at: int) -> None:
        carry, y = self._step(self._f, carries.given(), rows_at(self.sequences, at))
        outputs.add(y)
        carries.take(carry)

    def stepwise(self) -> Any:
        carries, outputs = Carries(self._carried, self.first), Rows("y")
        for at in range(_length(self._sequenced, self.sequences, int(pin(self.trips)))):
            self._in_python(carries, outputs, at)
        return carries.result(), outputs.structure.result(outputs.stacked())

    def staged(self, recorder: Recorder) -> Any:
        carries, outputs, count = Carries(self._carried, self.first), Rows("y"), len(self.first)

        def body(f: Function, *given: Any) -> Values:
            carry, y = self._step(f, self._carried.filled(given[:count]), given[count:])
            return [*carries.items_in(carry), *outputs.items_in(y)]

        for done in range(MOST_PEELED + 1):
            try:
                recorded, start = recorder.record(
                    self._f, body, carries.items, list(map(one_row, self.sequences))
                )
                break
            except Unsettled:
                if done == MOST_PEELED or not pin(self.trips > done):
                    raise
            self._in_python(carries, outputs, done)
        rest = [index(x, key=along(-x.ndim, slice(done, None))) if done else x for x in self.sequences]
        with recorder.running():
            results = _scanned(recorded.routine, start, rest, recorded.captured, self.trips - done)
        ys = results[count:]
        if done:
            ys = [concatenate(*pair, axis=-pair[0].ndim) for pair in zip(outputs.stacked(), ys, strict=True)]
        return self._carried.filled(recorder.as_results(results[:count])), outputs.structure.result(ys)


def _scanned(routine: Routine, carries: Values, sequences: Values, captured: Values, trips: Value) -> Values:
    count = len(carries)
    if type(trips) is not int:
        forbid(trips < 0, reason="its length is negative")
        is_a_shape = len(routine.outputs) > count
        trips = int(pin(trips)) if is_a_shape else converted(trips, INDEX)
    stacks = [unset((trips, *y.shape), y.dtype) for y in routine.outputs[count:]]
    if type(trips) is int:
        if not trips:
            return [*carries, *stacks]
        others = [*map(Lanes, sequences), *captured]
        if (results := quiet().run(independent_scan, routine, ZERO, carries, others, trips)) is not None:
            return results
    require_kept([*carries, *sequences, *captured])

    def trip(at: Value, *given: Value) -> Values:
        fixed = given[count + len(stacks) :]
        rows = [row(x, at) for x in fixed[: len(sequences)]]
        results = call(routine, [at, *given[:count], *rows, *fixed[len(sequences) :]])
        return [
            *results[:count],
            *(with_row(x, at, y) for x, y in zip(given[count:], results[count:], strict=False)),
        ]

    return looped(trip, ZERO, trips, [*carries, *stacks], [*sequences, *captured])[1]


def while_loop(cond: Callable[[Carry], Any], body: Callable[[Carry], Carry], init: Carry) -> Carry:
    """The loop ``while cond(carry): carry = body(carry)``, from `init`. It gives the last carry.

    It is as `scan` in all else, and has a reverse mode too. The derivative is that of the trips it makes.
    For that of the solution to which an iteration converges, use `root`.

    Examples
    --------
    >>> def grown(rate):
    ...     return duals.while_loop(lambda s: s[1] < 10, lambda s: (s[0] + 1, s[1] * rate), (0, 1.0))
    >>> grown(2.0)
    (4, 16.0)
    >>> print(duals.grad(lambda rate: grown(rate)[1])(2.0))
    32.0
    """
    if not callable(cond) or not callable(body):
        raise DualsTypeError("while_loop takes two functions and a start: while_loop(cond, body, init).")
    loop = _While(cond, body, init)
    is_worth_it = _is_followed(loop.carries.items)
    if is_worth_it and not running_trace() and not loop.goes_on_after(recording.FEW_TRIPS):
        return loop.carries.result()  # type: ignore[no-any-return]
    return staged_or_stepwise([cond, body], 1, is_worth_it, loop.staged, loop.stepwise)  # type: ignore[no-any-return]


def _truth(result: Any) -> Any:
    if result is None or np.size(result) != 1:
        got = "None" if result is None else f"the shape {np.shape(result)}"
        raise DualsValueError(
            f"cond must return one truth value, not {got}. Reduce it with np.any or np.all."
        )
    return result


class _While:
    def __init__(self, cond: Function, body: Function, init: Any) -> None:
        self._cond, self._body = cond, body
        self.carries = Carries(*Structure.of(init, is_one_carry, "carry"))

    def goes_on_after(self, trips: Value) -> bool:
        """Make so many in Python."""
        for _ in range(trips):
            if not _truth(self._cond(self.carries.given())):
                return False
            self.carries.take(self._body(self.carries.given()))
        return True

    def stepwise(self) -> Any:
        self.goes_on_after(ENDLESS)
        return self.carries.result()

    def _advanced(self, body: Function, *given: Any) -> Values:
        return self.carries.items_in(body(self.carries.structure.filled(given)))

    def _tested(self, cond: Function, *given: Any) -> Values:
        truth = _truth(cond(self.carries.structure.filled(given)))
        if any(
            x._view and x._view.cell.version for x in given if x.__class__ not in (int, float, bool, complex)
        ):
            raise Unforeseen("its cond writes to the carry")
        return [truth if as_operand(truth).dtype == bool else truth != 0]

    def staged(self, recorder: Recorder) -> Any:
        for done in range(MOST_PEELED + 1):
            try:
                step, carries = recorder.record(self._body, self._advanced, self.carries.items)
                break
            except Unsettled:
                if done == MOST_PEELED:
                    raise
            if not self.goes_on_after(1):
                return self.carries.result()
        check, _ = recorder.record(self._cond, self._tested, (), recorder.carries)
        captured = [*step.captured, *check.captured]
        require_kept([*carries, *captured])
        split = len(carries) + len(step.captured)

        def goes_on(*given: Value) -> Value:
            return reshaped(call(check.routine, given)[0], ())

        def trip(at: Value, _: Value, *given: Value) -> Values:
            new = list(map(converted, call(step.routine, [at, *given[:split]]), (x.dtype for x in carries)))
            return [goes_on(at, *new, *given[split:]), *new]

        stop = witnessed_stop()
        with recorder.running():
            start = [quiet().run(goes_on, ZERO, *carries, *check.captured), *carries]
            has_more, *last = looped(trip, ZERO, stop, start, captured, exits=True)[1]
        if stop is not ENDLESS:
            forbid(has_more, reason="it makes too many trips")
        return self.carries.structure.filled(recorder.as_results(last))
