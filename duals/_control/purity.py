"""One run of a body stands for all its trips only if it changes nothing outside, and reads no clock."""

import contextlib
from collections.abc import Iterator

from duals._adapt.arrays.promotable import PromotableArray
from duals._array.handle import Handle
from duals._array.views import is_scalar, view_of
from duals._core.tags import running_trace
from duals._loops.paths import stage
from duals._loops.staging import Staging
from duals._native.state.facts import Slot
from duals._native.state.snapshot import Snapshot
from duals._tricks.trace_watch import Watch


class SavedCells:
    """The present values of our arrays in a `snapshot`, whose own facts could not undo a write to them."""

    def __init__(self, snapshot: Snapshot) -> None:
        things = (found.thing for found in snapshot.found.values())
        handles = (x for x in things if isinstance(x, Handle) and type(x) is not PromotableArray)
        cells = (view_of(x).cell for x in handles if not is_scalar(x))
        self._saved = [(cell, cell.value, cell.version) for cell in cells]
        for cell, *_ in self._saved:
            cell.owned = False  # so that a write leaves the old value whole

    def are_written(self) -> bool:
        return any(cell.version != version for cell, _, version in self._saved)

    def restore(self) -> None:
        for cell, value, _ in self._saved:
            if cell.value is not value:
                cell.rebind(value)


class Surroundings:
    """All that a body can reach, as a `snapshot` has found it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        snapshot.refuse_identity_of_truths()
        snapshot.keep()
        self._is_watched = running_trace() is not None
        self._cells = SavedCells(snapshot)

    @contextlib.contextmanager
    def unchanged(self, staging: Staging) -> Iterator[None]:
        """Around one run. If that has changed anything, it is undone, and the recording is given up."""
        watch = Watch(
            self._snapshot,
            lambda reason: staging.give_up(reason, is_final=True),
            stage.__module__,
            self._is_watched,
        )
        try:
            with watch():
                yield
            if watch.errors.seen:
                staging.give_up("it catches an error")
        finally:
            if changed := self._undone(staging):
                name = f" ({changed[0]})" if changed[0] else ""
                staging.give_up(f"it changes something outside itself{name}", is_final=True)

    def _undone(self, staging: Staging) -> list[str]:
        """The names of what has changed, where they are known."""
        snapshot = self._snapshot
        changes = snapshot.changes()
        tallies = [x for x in snapshot.moved_tallies() if changes or not staging.is_side_effect(x.place)]
        self._cells.restore()
        snapshot.undo(changes)
        snapshot.undo_tallies(tallies)
        return sorted(
            ((x.name or "") if isinstance(x, Slot) else "" for x in (*changes, *tallies)), reverse=True
        )
