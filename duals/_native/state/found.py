"""What a walk keeps for each object that it has found."""

import dataclasses
from typing import Any

from duals._native.state.facts import ClassEntry, Entry, Fact, Slot


@dataclasses.dataclass
class Found:
    """An object that `f` can reach."""

    thing: Any
    is_excused: bool  # it belongs to an operation of the user's, which every call runs again
    can_be_copied: bool = False
    is_entered: bool = False
    slots: list[Slot] = dataclasses.field(default_factory=list)
    children: list[Any] = dataclasses.field(default_factory=list)  # held in some other way
    facts: list[Fact] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Namespace:
    """The attributes of an object, of which more may be followed as more names turn up."""

    owner: Found
    entries: dict[str, Any]
    inherited: set[str]  # which a new entry would hide
    is_whole: bool  # a library's code reads it, by names that we do not see
    done: set[str] = dataclasses.field(default_factory=set)
    has_keys: bool = False

    def __post_init__(self) -> None:
        self.before = set(self.entries)

    def entry(self, name: str) -> Entry:
        if isinstance(self.owner.thing, type):
            return ClassEntry(self.owner.thing, self.entries, name)
        return Entry(self.entries, name, None if self.is_whole else name)
