"""Which integers in the input `f` uses as integers: those for which a plain call tells the equal float apart.

No step could tell, since ``range(n - 1)`` and NumPy's indexing refuse a stand-in in their own ways. And a
failure of the stand-in alone shows nothing, for compiled code refuses it where a float would do.

Another result for the float has two causes. If `f` tests the type or makes text of it, the integer is a
count. If an array of integers has truncated or overflowed, the float is what was meant. A disguise shows
which.
"""

import copy
import functools
from collections.abc import Callable, Container, Iterator
from typing import Any

import numpy as np

from duals._array.boundary import as_float_input, own_copy
from duals._array.handle import Handle, as_value
from duals._array.python_numbers import EXACT_INTS, TrackedNumber
from duals._array.trees import map_leaves
from duals._array.trees.containers import copied
from duals._array.trees.parameters import split_result
from duals._array.trees.settings import number_kinds
from duals._core.conventions import quiet
from duals._core.notes import Notes, Setting, current
from duals._core.tags import peek
from duals._transforms.running.call import BoundCall, Leaves
from duals._transforms.running.lessons import tests_dtype
from duals._transforms.running.repeats import agree, largest
from duals._transforms.running.saved import Saved
from duals.errors import DualsValueError

Place = tuple[Any, int]  # a `BoundCall` or an `Unflatten`, and one of its leaves
Forms = dict[Place, Callable[[Any], Any]]

_STEP = 0.01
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


class _NoKey(float):
    """An int that selects from a dict is an index too, although an equal float would find the entry."""

    def __hash__(self) -> int:
        return hash(self + 0.5)


def _as_floats(x: Any) -> Any:
    if type(x) in (list, tuple):
        return type(x)(map(_as_floats, x))
    return _NoKey(x) if type(x) is int else x * 1.0


class _Disguised(np.ndarray[Any, Any]):
    """Integers to NumPy's arithmetic, which truncates and overflows, but floats to type tests and in text."""

    __class__ = property(lambda self: type(self) if self.ndim else np.float64)

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(super().__getitem__(key)).view(_Disguised)

    def tolist(self) -> Any:
        return [x.tolist() for x in self] if self.ndim else self

    def __format__(self, spec: str) -> str:
        return format(np.asarray(self, float), spec)

    def __repr__(self) -> str:
        return format(self)

    __str__ = __repr__

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(_NoKey(self))


def _disguised(x: Any) -> Any:
    if type(x) in (list, tuple):
        return type(x)(map(_disguised, x))
    if number_kinds(x) == {"int"} and np.any(
        abs(x * 1.0) >= EXACT_INTS
    ):  # here the float is the one at fault
        return _as_floats(x)
    return np.array(x).view(_Disguised) if isinstance(x, int | np.integer | np.ndarray) else copied(x)


def _off_zero(x: Any) -> Any:
    if type(x) in (list, tuple):
        return type(x)(map(_off_zero, x))
    if number_kinds(x) == {"int"}:
        return x + (x == 0)
    return (x or _STEP) if type(x) is float else np.where(x == 0, _STEP, x)[()]


def _plain(x: Handle) -> Any:
    value = own_copy(peek(as_value(x)))
    return value.item() if type(x) is TrackedNumber else value


def find_counts(
    call: BoundCall, others: tuple[Any, ...] = (), saved: Saved | None = None, found: Leaves | None = None
) -> bool:
    """Make them pass through `call`, and the `others` that have given `f` integers. True if any do.

    If a run with floats has `found` a result, a plain call that agrees with it spares those for each integer.
    """
    leaves = {(x, at): leaf for x in (call, *others) for at, leaf in x.integers().items()}
    if not leaves or call.has_iterator:
        return False
    lists = {place for place, leaf in leaves.items() if type(leaf) in (list, tuple)}
    places = sorted(leaves, key=lambda place: place not in lists)
    integers, saved, point = call.integers(), saved or Saved(call), list(map(peek, call.inputs))

    def values(forms: Forms, moves: Container[int] = ()) -> Leaves | None:
        """None if `f` fails. The leaves that it `moves` have no zeros."""
        saved.restore()
        plain = copy.copy(call)
        plain.args, plain.kwargs, ints = map_leaves(_plain, (call.args, call.kwargs, integers), Handle)
        given = call.as_given([_off_zero(x) if at in moves else own_copy(x) for at, x in enumerate(point)])
        try:
            with Probe(call.setting, forms) as probe:
                for at, x in ints.items():
                    given[at] = probe.given((call, at), _off_zero(x) if at in moves else x)
                result = quiet().run(plain.result_for, given)
                leaves = split_result(result[0] if call.has_aux else result)[0]
                return [own_copy(peek(as_float_input(leaf))).ravel() for leaf in leaves]
        except Exception:
            return None

    expected, counts = values({}), list[Place]()
    call.is_counted = expected is not None
    try:
        if expected is not None and not _same(found and [x.ravel() for x in found], expected):
            counts += _counts(places, lists, values, expected, call)
        # A factor of zero hides a difference from the value, but not from the slope.
        places = [place for place in places if place not in counts]
        zeros = {at for at, x in enumerate(point) if (call, at) not in counts and not x.all()}
        nearby = functools.partial(values, moves=zeros)
        if call.is_counted and places and zeros and (expected := nearby({})) is not None:
            is_alike = _same(nearby(dict.fromkeys(places, _as_floats)), expected)
            counts += () if is_alike else _counts(places, lists, nearby, expected, call)
    finally:
        saved.restore()
    holders = {holder: {at for other, at in counts if other is holder} for holder, _ in counts}
    return any([holder.pass_through(own) for holder, own in holders.items()])  # noqa: C419  (all must run)


def _same(other: Leaves | None, expected: Leaves, is_strict: bool = False) -> bool:
    return other is not None and agree(other, expected, largest(expected), is_strict)


def _counts(
    places: list[Place],
    lists: set[Place],
    values: Callable[[Forms], Leaves | None],
    expected: Leaves,
    call: BoundCall,
) -> Iterator[Place]:
    """Each in turn becomes a float, and stays one unless it is a count."""
    forms: Forms = {}
    for place in places:
        other = values(forms | {place: _as_floats})
        if other is None:
            yield place
            continue
        # An `f` that draws random numbers differs even from itself, and must not come close by chance.
        if not _same(other, expected) and _same(values(forms), expected, is_strict=True):
            disguised = other if tests_dtype(call.original) else values(forms | {place: _disguised})
            if _same(disguised, other):
                yield place
                continue
            if not _same(disguised, expected):
                raise DualsValueError(_AMBIGUOUS.format(place[0].path(place[1])))
        forms[place], expected = _as_floats, other
        # `f` gets an array for a list, which an integer does not repeat. So `lists` must come first.
        if place in lists and (other := values(forms | {place: as_float_input})) is not None:
            forms[place], expected = as_float_input, other
