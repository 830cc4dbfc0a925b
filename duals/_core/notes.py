"""What a run of `f` leaves for its transform: refusals, and reasons to doubt the result.

A step only makes a note. `_transforms.running` decides whether to run `f` in another way, and whether a
doubt was justified.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple, Self

from duals._tricks.callers import users_line


class Doubt(NamedTuple):
    """A kind of step that can hide part of a slope.

    A `decision`, `text` or `foreign` code can also turn `f` into fine stairs, and the last can change its
    value. A `tolerance` is a decision that says by its name that the numbers it confuses are alike.
    """

    kind: Literal["foreign", "tolerance", "decision", "text", "convention", "spectrum"]
    what: str
    way_out: str


class Setting(NamedTuple):
    """How one attempt runs `f`."""

    # The "first" way refuses to make an array of objects, and so shows that `f` needs adapting.
    way: Literal["first", "adapted", "unadapted"] = "unadapted"
    splits: int = 0  # repeated eigenvalues are moved apart: with 1 slightly, and with 2 widely, both ways
    numpy_scalars: bool = False  # in place of Python's numbers, with which `f` has no value here


class Notes:
    """Of one attempt. Steps in this thread write here while it is open."""

    error: Exception | None = None  # the first that duals has raised, which `f` may have caught
    is_unread = False  # whether nobody reads the doubts
    has_objects = False  # whether our numbers have gone into an array of objects
    has_labels = False  # whether this attempt itself has taken another library's array as a plain one
    has_restarted = False  # whether an attempt inside this one has learned how to run its function
    has_own_rules = False  # whether one of the user's rules has run, which may differ from differences
    has_stops = False  # whether stop_gradient has run
    nan_mode: str | None = None  # the mode that has made a NaN of finite values
    signs = (0, 0.0)  # how many numbers have been tested for their sign, and the largest
    integers: tuple[object, ...] = ()  # each `unflatten` that has given `f` stand-ins for some
    tolerance = 0.0  # relative, of the loosest solver whose result `f` has used
    withheld: Callable[[], Exception] | None = None  # the error for a NaN that a solver has given as a slope
    has_stored = False  # whether the function of a solver has changed something outside itself
    # If a list, it is to leave other values there, in case the result depends on them. These undo that.
    jolts: list[Callable[[], None]] | None = None
    split_sign = 0  # once a wide split has moved eigenvalues: 1, and then -1 in a run that mirrors it
    shift = 0.0  # what stop_gradient adds, to show whether the result depends on it

    def __init__(self, setting: Setting, is_unread: bool = False) -> None:
        self.setting = setting
        self.outer = outer = current.notes
        if is_unread or (outer is not None and outer.is_unread):
            self.is_unread = True
        self.doubts: dict[Doubt, list[str]] = {}  # with the places in the user's code
        self.checks: list[Callable[[], None]] = []  # to be made once `f` has returned
        self.entered: set[str] = set()  # the functions of libraries whose Python has run on our numbers
        self.touched: dict[int, Callable[[], object]] = {}  # weakly, the objects that they may have stored in

    def is_blank(self) -> bool:
        """Whether the run has left nothing for its transform to do."""
        has_work = self.doubts or self.checks or self.entered or self.touched or self.integers
        return not (has_work or self.split_sign) and self.error is None

    def __enter__(self) -> Self:
        current.notes = self
        _open.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        current.notes = self.outer
        _open.discard(self)


class _Current(threading.local):
    notes: Notes | None = None  # of the innermost attempt in this thread


current = _Current()
_open: set[Notes] = set()


def unwitnessed() -> Notes:
    """For code that judges derivatives by itself, or only searches with them."""
    return Notes(Setting(), is_unread=True)


def apart(is_unread: bool = False) -> Notes:
    """For a part of the running attempt, whose own doubts are wanted, or are of no concern."""
    return Notes(current.notes.setting if current.notes else Setting(), is_unread)


def innermost() -> Iterable[Notes]:
    """A thread with no attempt of its own may be working for any other's `f`."""
    return (notes,) if (notes := current.notes) else tuple(_open)


def listeners() -> list[Notes]:
    """All the attempts whose result the running step may reach."""
    found = []
    notes: Notes | None
    for notes in innermost():
        while notes is not None:
            found.append(notes)
            notes = None if notes.is_unread else notes.outer
    return found


def is_watched() -> bool:
    """Whether it is worth testing for a doubt."""
    notes = current.notes
    return bool(_open) if notes is None else not notes.is_unread


def doubt(reason: Doubt, place: str = "") -> None:
    """The `place` is by default the line of the user's that is running."""
    for notes in listeners():
        places = notes.doubts.setdefault(reason, [])
        if (place := place or users_line()) not in places:
            places.append(place)
