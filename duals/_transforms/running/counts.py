"""Which integers in the input `f` uses as integers: those that a plain call cannot take as floats.

No step could tell, since ``range(n - 1)`` and NumPy's indexing refuse a stand-in in their own ways. And a
failure of the stand-in alone shows nothing, for compiled code refuses it where a float would do.

Code that tests for an integer must also give the same result for the float. Other code need not: there the
difference comes from an array of integers that truncates or overflows, and the float is what was meant.
"""

import copy
from typing import Any

from duals._array.boundary import as_float_input, own_copy
from duals._array.handle import Handle, as_value
from duals._array.python_numbers import TrackedNumber
from duals._array.trees import map_leaves
from duals._array.trees.containers import copied
from duals._array.trees.parameters import split_result
from duals._core.conventions import quiet
from duals._core.notes import Notes, current
from duals._core.tags import peek
from duals._transforms.running.call import BoundCall, Leaves
from duals._transforms.running.lessons import function_in, is_discerning
from duals._transforms.running.repeats import agree, largest
from duals._transforms.running.saved import Saved

Place = tuple[Any, int]  # a `BoundCall` or an `Unflatten`, and one of its leaves


class Probe(Notes):
    """Of a plain call in which all integers are as the user gave them, but for the one at `place`."""

    place: Place | None = None


def running_probe() -> Probe | None:
    notes = current.notes
    while notes is not None and not isinstance(notes, Probe):
        notes = notes.outer
    return notes


class _NoKey(float):
    """An int that selects from a dict is an index too, although an equal float would find the entry."""

    def __hash__(self) -> int:
        return hash(self + 0.5)


def as_floats(x: Any) -> Any:
    if type(x) in (list, tuple):
        return type(x)(map(as_floats, x))
    return _NoKey(x) if type(x) is int else x * 1.0


def _plain(x: Handle) -> Any:
    value = own_copy(peek(as_value(x)))
    return value.item() if type(x) is TrackedNumber else value


def find_counts(call: BoundCall, others: tuple[Any, ...] = (), saved: Saved | None = None) -> bool:
    """Make them pass through `call`, and the `others` that have given `f` integers. True if any do."""
    integers = call.integers()
    places = [*((call, at) for at in integers), *((x, at) for x in others for at in x.integers())]
    if not places or call.has_iterator:
        return False
    saved, compares = saved or Saved(call), is_discerning(function_in(call.original)[0])

    def values(place: Place | None) -> Leaves | None:
        """None if `f` fails."""
        saved.restore()
        plain = copy.copy(call)
        plain.args, plain.kwargs, ints = map_leaves(_plain, (call.args, call.kwargs, integers), Handle)
        given = call.as_given([own_copy(peek(x)) for x in call.inputs])
        for at, x in ints.items():
            given[at] = as_floats(x) if place == (call, at) else copied(x)
        try:
            with Probe(call.setting, is_unread=True) as probe:
                probe.place = place
                result = quiet().run(plain.result_for, given)
                leaves = split_result(result[0] if call.has_aux else result)[0] if compares else []
                return [own_copy(peek(as_float_input(leaf))) for leaf in leaves]
        except Exception:
            return None

    def matters(place: Place, expected: Leaves) -> bool:
        if (other := values(place)) is None:
            return True
        size = largest(expected)
        if agree(other, expected, size):
            return False
        # An `f` that draws random numbers differs even from itself, and must not come close by chance.
        return agree(values(None) or [], expected, size, is_strict=True)

    expected = values(None)
    call.is_counted = expected is not None
    found = [] if expected is None else [place for place in places if matters(place, expected)]
    saved.restore()
    holders = {holder: {at for other, at in found if other is holder} for holder, _ in found}
    return any([holder.pass_through(own) for holder, own in holders.items()])  # noqa: C419  (all must run)
