"""`scan` and `while_loop`."""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from duals._array.handle import as_value, wrap
from duals._array.tracked import Tracked
from duals._control import recording
from duals._control.recording import Recorder, require_kept, staged_or_stepwise
from duals._control.structure import Rows, Structure, as_operand, for_user, is_one_carry, is_one_sequence
from duals._core.conventions import quiet
from duals._core.notes import current
from duals._core.tags import OUTSIDE, Tracer, pin, running, running_trace
from duals._core.types import Value
from duals._core.wrapper import Function
from duals._loops.constants import unset
from duals._loops.lanes import Lanes
from duals._loops.loop import ENDLESS, INDEX, ZERO, Values, looped, row, with_row
from duals._loops.maps import independent_scan
from duals._loops.routine import Routine
from duals._loops.schedule import call
from duals._loops.staging import forbid
from duals._rules.indexing import index
from duals._rules.structure import along, converted, reshaped, stack
from duals.errors import DualsTypeError, DualsValueError

Carry = TypeVar("Carry")

# In Python, and with native code. A loop that ends at the user's point may never end beside it, and only
# its Python form counts the witness's work.
_WITNESSED_TRIPS = 10_000, 10_000_000


def _is_followed(values: Values) -> bool:
    """If not, the Python loop is as quick as a recording."""
    return running.tag is not OUTSIDE or bool(running.engine) or any(isinstance(x, Tracer) for x in values)


class _Carries:
    """Those of a loop in Python. The body has its own arrays, and one that it gives back is not copied."""

    def __init__(self, structure: Structure, values: Values) -> None:
        self._structure, self._models = structure, values
        self._items = list(map(for_user, values))

    def given(self) -> Any:
        return self._structure.filled(self._items)

    def take(self, carry: Any) -> None:
        pairs = zip(self._structure.items_in(carry, "carry"), self._items, strict=True)
        self._items = [new if new is old else for_user(as_operand(new)) for new, old in pairs]
        self._structure.require_shapes(self._items, self._models, "carry")

    def values(self) -> Values:
        return list(map(as_value, self._items))


def _staged_carries(structure: Structure, carry: Any, models: Values) -> Values:
    values = list(map(as_operand, structure.items_in(carry, "carry")))
    structure.require_shapes(values, models, "carry")
    return values


def rows_at(sequences: Values, at: int) -> list[Any]:
    return [for_user(index(x, key=along(-x.ndim, at))) for x in sequences]


def stacked(rows: list[Values]) -> Values:
    return [stack(*column, axis=-1 - column[0].ndim) for column in zip(*rows, strict=True)]


def kept(values: Values) -> Values:
    """Safe from the trips to come."""
    return [x.copy() if type(x) is np.ndarray else x for x in values]


def _length(structure: Structure, sequences: Values, length: Any) -> Value:
    """An int, or else a value that only the running loop knows."""
    if any(not x.ndim for x in sequences):
        name = next(name for name, x in zip(structure.names("xs"), sequences, strict=True) if not x.ndim)
        raise DualsValueError(
            f"scan needs arrays to go through, but {name} is one number. For a count, use length=."
        )
    if length is None and not sequences:
        raise DualsValueError("scan needs arrays in xs, or a length.")
    if isinstance(length, Tracked) and length.dtype.kind in "iu" and not length.shape and not sequences:
        return converted(as_operand(length), INDEX)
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
    (carried, first), (sequenced, sequences) = (
        Structure.of(init, is_one_carry),
        Structure.of(xs, is_one_sequence),
    )
    trips, count = _length(sequenced, sequences, length), len(first)

    def step(f: Function, carry: Any, items: Values) -> Any:
        pair = f(carry, sequenced.filled(items))
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise DualsTypeError("The function of a scan must return a pair (carry, y). y may be None.")
        return pair

    def stepwise() -> tuple[Structure, Values, Values]:
        carries, outputs, rows = _Carries(carried, first), Rows("y"), []
        for at in range(_length(sequenced, sequences, trips if type(trips) is int else int(pin(trips)))):
            carry, y = step(f, carries.given(), rows_at(sequences, at))
            rows.append(kept(outputs.values_in(y)))
            carries.take(carry)
        if outputs.structure is None:  # only a trip can show the form of y
            _, y = quiet().run(
                step, f, carries.given(), [np.zeros(x.shape[1:], x.dtype)[()] for x in sequences]
            )
            empty = [np.zeros((0, *x.shape), x.dtype) for x in outputs.values_in(y)]
            return outputs.structure or carried, first, empty
        return outputs.structure, carries.values(), stacked(rows)

    def staged(recorder: Recorder) -> tuple[Structure, Values, Values]:
        outputs = Rows("y")

        def body(f: Function, *given: Any) -> Values:
            carry, y = step(f, carried.filled(given[:count]), given[count:])
            return [*_staged_carries(carried, carry, first), *outputs.values_in(y)]

        recorded, carries = recorder.record(f, body, first, [recording.one_row(x) for x in sequences])
        with recorder.running():
            results = _scanned(recorded.routine, carries, sequences, recorded.captured, trips)
        return outputs.structure or carried, results[:count], results[count:]

    known = trips if type(trips) is int else 1
    is_worth_it = not known or (known > recording.FEW_TRIPS and _is_followed([*first, *sequences]))
    structure, last, ys = staged_or_stepwise([f], known, is_worth_it, staged, stepwise)
    return carried.result(last), structure.result(ys)


def _scanned(routine: Routine, carries: Values, sequences: Values, captured: Values, trips: Value) -> Values:
    count = len(carries)
    if type(trips) is not int:
        forbid(trips < 0, reason="its length is negative")
        trips = int(pin(trips)) if len(routine.outputs) > count else trips  # which is then a shape
    if type(trips) is int and trips > 0:
        unindexed = Routine([*routine.inputs[1:], routine.inputs[0]], routine.steps, routine.outputs)
        others = [*map(Lanes, sequences), *captured, ZERO]
        if (results := quiet().run(independent_scan, unindexed, carries, others, trips)) is not None:
            return results
    require_kept([*carries, *sequences, *captured])
    stacks = [unset((trips, *y.shape), y.dtype) for y in routine.outputs[count:]]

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
    (np.int64(4), np.float64(16.0))
    >>> print(duals.grad(lambda rate: grown(rate)[1])(2.0))
    32.0
    """
    if not callable(cond) or not callable(body):
        raise DualsTypeError("while_loop takes two functions and a start: while_loop(cond, body, init).")
    carried, first = Structure.of(init, is_one_carry)

    def test(cond: Function, carry: Any) -> Any:
        truth = cond(carry)
        if truth is None or np.size(truth) != 1:
            got = "None" if truth is None else f"the shape {np.shape(truth)}"
            raise DualsValueError(
                f"cond must return one truth value, not {got}. Reduce it with np.any or np.all."
            )
        return truth

    def stepwise(values: Values, most: Value = ENDLESS) -> tuple[Values, bool]:
        """And whether it has ended."""
        carries = _Carries(carried, values)
        for _ in range(most):
            if not test(cond, carries.given()):
                return carries.values(), True
            carries.take(body(carries.given()))
        return carries.values(), False

    def staged(recorder: Recorder) -> Values:
        def advanced(body: Function, *given: Any) -> Values:
            return _staged_carries(carried, body(carried.filled(given)), first)

        def tested(cond: Function, *given: Any) -> Values:
            truth = wrap(as_operand(test(cond, carried.filled(given))))
            return [reshaped(as_value(truth if truth.dtype == bool else truth != 0), ())]

        step, carries = recorder.record(body, advanced, first)
        check, _ = recorder.record(cond, tested, (), recorder.carries)
        require_kept([*carries, *step.captured, *check.captured])
        split = len(carries) + len(step.captured)

        def trip(at: Value, _: Value, *given: Value) -> Values:
            new = list(map(converted, call(step.routine, [at, *given[:split]]), (x.dtype for x in carries)))
            return [*call(check.routine, [at, *new, *given[split:]]), *new]

        is_witnessed = current.notes is not None and current.notes.is_unread
        stop = np.int64(_WITNESSED_TRIPS[bool(running.engine)]) if is_witnessed else ENDLESS
        with recorder.running():
            start = [*quiet().run(call, check.routine, [ZERO, *carries, *check.captured]), *carries]
            goes_on, *last = looped(trip, ZERO, stop, start, [*step.captured, *check.captured], exits=True)[1]
        if is_witnessed:
            forbid(goes_on, reason="it makes too many trips")
        return last

    is_worth_it, has_ended = _is_followed(first), False
    if is_worth_it and not running_trace():
        first, has_ended = stepwise(first, recording.FEW_TRIPS)
    if not has_ended:
        first = staged_or_stepwise([cond, body], 1, is_worth_it, staged, lambda: stepwise(first)[0])
    last: Carry = carried.result(first)
    return last
