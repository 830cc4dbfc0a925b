"""Which integers in the input `f` uses as integers: those for which a plain call tells the equal float apart.

No step could tell, since ``range(n - 1)`` and NumPy's indexing refuse a stand-in in their own ways. And a
failure of the stand-in alone shows nothing, for compiled code refuses it where a float would do.

Another result for the float has two causes. If `f` tests the type or makes text of it, the integer is a
count. If an array of integers has truncated or overflowed, the float is what was meant. A disguise shows
which. Results are compared only where there is a sign of the first, since each call disturbs an `f` that has
state, such as one that draws a batch.
"""

import copy
from collections.abc import Callable, Iterator
from typing import Any

from duals._array.boundary import as_float_input, own_copy
from duals._array.handle import NUMBERS, Handle, as_value
from duals._array.trees import kinds_in, map_leaves
from duals._array.trees.containers import copied
from duals._array.trees.parameters import split_result
from duals._core.conventions import quiet
from duals._core.notes import Notes, Setting, current
from duals._core.tags import look
from duals._transforms.running.call import BoundCall, Leaves
from duals._transforms.running.disguises import Disguised, Retyped, as_floats, is_rounded, off_zero
from duals._transforms.running.lessons import integer_tests
from duals._transforms.running.repeats import agree, largest
from duals._transforms.running.saved import Saved
from duals.errors import DualsValueError

Place = tuple[Any, int]  # a `BoundCall` or an `Unflatten`, and one of its leaves
Forms = dict[Place, Callable[[Any], Any]]

_REPEATS = 3
_AMBIGUOUS = (
    "f gives another result for the integer {} than for the equal float. To differentiate by it, make it a "
    "float. If it is a setting, pass it as another argument, or in a dataclass, annotate it as int."
)


class Probe(Notes):
    """Of a plain call in which all integers are as the user gave them, but for those that have `forms`."""

    def __init__(self, setting: Setting, forms: Forms) -> None:
        super().__init__(setting, is_unread=True)
        self._forms = forms

    def given(self, place: Place, x: Any) -> Any:
        return self._forms.get(place, copied)(x)


def running_probe() -> Probe | None:
    notes = current.notes
    while notes is not None and not isinstance(notes, Probe):
        notes = notes.outer
    return notes


def _plain(x: Handle) -> Any:
    value = own_copy(look(as_value(x)))
    return value.item() if type(x) in NUMBERS else value


def find_counts(
    call: BoundCall, others: tuple[Any, ...] = (), saved: Saved | None = None, found: Leaves | None = None
) -> bool:
    """Make them pass through `call`, and the `others` that have given `f` integers. True if any do.

    If a run with floats has `found` a result, there are plain calls only where that may be another.
    """
    leaves = {(x, at): leaf for x in (call, *others) for at, leaf in x.integers().items()}
    if not leaves or call.has_iterator:
        return False
    leaves = {place: map_leaves(_plain, leaf, Handle) for place, leaf in leaves.items()}
    tests = integer_tests(call.original, (*call.args, *call.kwargs.values()), kinds_in(call.input_tree))
    compares = bool(tests) or any(map(is_rounded, leaves.values()))
    if found is not None and not compares:
        return False
    search = _Search(call, leaves, saved or Saved(call), Retyped if "dtype" in tests else Disguised)
    counts = search.counts(compares, found)
    holders = {holder: {at for other, at in counts if other is holder} for holder, _ in counts}
    return any([holder.pass_through(own) for holder, own in holders.items()])  # noqa: C419  (all must run)


def _same(other: Leaves | None, expected: Leaves, is_strict: bool = False) -> bool:
    return other is not None and agree(other, expected, largest(expected), is_strict)


class _Search:
    def __init__(
        self, call: BoundCall, leaves: dict[Place, Any], saved: Saved, disguise: type[Disguised]
    ) -> None:
        self._call, self._leaves, self._saved, self._disguise = call, leaves, saved, disguise
        self._point = list(map(look, call.inputs))
        self._moves: set[int] = set()  # the leaves whose zeros are replaced

    def counts(self, compares: bool, found: Leaves | None) -> list[Place]:
        try:
            expected = self._values({})
            self._call.is_counted = expected is not None
            if expected is None:
                return []
            compares = compares and self._is_steady({}, expected)
            is_settled = found is not None and (not compares or _same([x.ravel() for x in found], expected))
            counts = [] if is_settled else list(self._among(list(self._leaves), expected, compares))
            return counts + (self._hidden_by_zeros(counts) if compares else [])
        finally:
            self._saved.restore()

    def _hidden_by_zeros(self, counts: list[Place]) -> list[Place]:
        """A factor of zero hides a difference from the value, but not from the slope."""
        places = [place for place in self._leaves if place not in counts]
        self._moves = {
            at for at, x in enumerate(self._point) if (self._call, at) not in counts and not x.all()
        }
        if not places or not self._moves:
            return []
        hidden: list[Place] = []
        expected = self._values({})
        if expected is not None and not _same(self._values(dict.fromkeys(places, as_floats)), expected):
            hidden += self._among(places, expected, compares=True)
        self._moves = set()
        self._values({})  # last, so that whatever `f` stores is of the user's point
        return hidden

    def _among(self, places: list[Place], expected: Leaves, compares: bool) -> Iterator[Place]:
        """Each in turn becomes a float, and stays one unless it is a count."""
        forms: Forms = {}
        # `f` gets an array for a list, which an integer does not repeat. So the lists go first.
        lists = {place for place in places if type(self._leaves[place]) in (list, tuple)}
        for place in sorted(places, key=lambda place: place not in lists):
            other = self._values(forms | {place: as_floats})
            if other is None or (compares and self._is_told_apart(place, forms, expected, other)):
                yield place
                continue
            forms[place], expected = as_floats, other
            if place in lists and (other := self._values(forms | {place: as_float_input})) is not None:
                forms[place], expected = as_float_input, other

    def _is_told_apart(self, place: Place, forms: Forms, whole: Leaves, floating: Leaves) -> bool:
        if _same(floating, whole):
            return False
        if not (self._is_steady(forms, whole) and self._is_steady(forms | {place: as_floats}, floating)):
            return False
        disguised = self._values(forms | {place: self._disguise.of})
        if not _same(disguised, floating) and not _same(disguised, whole):
            raise DualsValueError(_AMBIGUOUS.format(place[0].path(place[1])))
        return _same(disguised, floating)

    def _is_steady(self, forms: Forms, expected: Leaves) -> bool:
        """An `f` that draws random numbers differs even from itself, and must not come close by chance."""
        return all(_same(self._values(forms), expected, is_strict=True) for _ in range(_REPEATS))

    def _values(self, forms: Forms) -> Leaves | None:
        """None if `f` fails."""
        self._saved.restore()
        call, plain = self._call, copy.copy(self._call)
        plain.args, plain.kwargs = map_leaves(_plain, (call.args, call.kwargs), Handle)
        given = call.as_given(
            [off_zero(x) if at in self._moves else own_copy(x) for at, x in enumerate(self._point)]
        )
        try:
            with Probe(call.setting, forms) as probe:
                for (holder, at), x in self._leaves.items():
                    if holder is call:
                        given[at] = probe.given((call, at), off_zero(x) if at in self._moves else x)
                result = quiet().run(plain.result_for, given)
                leaves = split_result(result[0] if call.has_aux else result)[0]
                return [own_copy(look(as_float_input(leaf))).ravel() for leaf in leaves]
        except Exception:
            return None
