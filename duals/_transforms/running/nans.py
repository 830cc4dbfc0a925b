"""Inside `debug_nans`: checking the result of a call, and running it again to find what has spoiled it."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from duals._array.tracked import make_handle
from duals._array.trees import paths
from duals._core.debugging import checking, debugging, is_to_be_checked
from duals._core.notes import unwitnessed
from duals._core.tags import peek, without_derivatives
from duals._modes.blame import Blame, Results, require_finite
from duals._transforms.running.call import BoundCall, Leaves
from duals._transforms.running.saved import Saved
from duals.errors import DualsValueError

T = TypeVar("T")


def debugged(
    call: BoundCall, run: Callable[[], T], order: int = 1, again: Callable[[], T] | None = None
) -> T:
    """``run()``, whose result has the derivatives of `call`, of this `order`, in nested lists and tuples.

    If it only sweeps a tape that was made before, `again` must do the same from the start.
    """
    if not debugging.is_on or not is_to_be_checked():
        return run()

    def followed(blame: Blame) -> Results:
        if call.has_iterator:
            raise DualsValueError("f has used up an iterator among its arguments. Pass a list.")
        inputs, after = call.inputs, Saved(call)
        try:
            before.restore()
            names = (f"The input {x}".removesuffix(" x") for x in paths(call.input_tree, "x"))
            call.inputs = list(map(blame.input, inputs, names))
            with unwitnessed():
                return _results(call, again or run, order)[1]
        finally:
            call.inputs = inputs
            after.restore()

    before = Saved(call)
    with checking():
        result, results = _results(call, run, order)
        require_finite(results, followed, make_handle)
    return result


def _results(call: BoundCall, run: Callable[[], T], order: int) -> tuple[T, Results]:
    values: Leaves = []
    aux: dict[int, Any] = {}

    def keep(outputs: Leaves, extras: Leaves) -> None:
        values[:] = map(without_derivatives, outputs)
        aux.update((id(x), x) for x in map(peek, extras))

    call.on_result = keep
    try:
        result = run()
    finally:
        call.on_result = None
    return result, (values, [x for x in _leaves(result) if id(peek(x)) not in aux] if order else [])


def _leaves(result: Any) -> Iterator[Any]:
    if isinstance(result, list | tuple):
        for item in result:
            yield from _leaves(item)
    elif isinstance(result, dict):
        yield from _leaves(list(result.values()))
    elif hasattr(result, "dtype"):
        yield result
