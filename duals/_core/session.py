"""The adapted calls that are open in each thread."""

import threading
from collections.abc import Callable
from typing import Any

from duals._core.tags import Tag, running


class AdaptedCall:
    """One run of an adapted function. That of a callback has a `parent`, perhaps in another thread."""

    __slots__ = ("is_open", "lent", "memo", "parent", "root", "tag", "tidyings")

    def __init__(self, parent: "AdaptedCall | None") -> None:
        self.parent, self.tag, self.is_open = parent, running.tag, True
        self.root: AdaptedCall | None = parent and (parent.root or parent)  # None for the outermost: no cycle
        self.memo: dict[object, dict[object, object]] = parent.memo if parent else {}  # for `lru_cache`
        # The promotable arrays whose memory other code has seen, by the identity of the array that owns it.
        self.lent: dict[int, Callable[[], object]] = parent.lent if parent else {}
        self.tidyings: list[Callable[[], None]] = parent.tidyings if parent else []  # for the outermost's end

    def own_tags(self) -> list[Tag]:
        """Those of the transforms that began after the parent call, which end when this one does."""
        tags, tag = [], self.tag
        while tag.order > (self.parent.tag.order if self.parent else 0):
            tags.append(tag)
            tag = tag.outer
        return tags


class _Session(threading.local):
    call: AdaptedCall | None = None  # the innermost
    library = ""  # the function of a library's that the user's code has entered, while that runs
    capture: Any = None  # while `jit` runs `f` so as to record its loops: see `_native.capture`


session = _Session()
