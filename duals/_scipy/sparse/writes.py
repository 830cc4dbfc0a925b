"""Small reads and writes of a sparse matrix, at a cost that does not grow with it, as filling one needs."""

from typing import Any

import numpy as np
from scipy import sparse

from duals._core.tags import Tracer
from duals._core.types import Value
from duals._rules.structure import converted, expanded, reshaped
from duals._scipy.sparse.entries import Entries, as_kind, assembled, joined, taken

_FEW = 4096  # entries


class Writes:
    """Those made to the matrix `base`. Each place has the number of a part and its own number in that."""

    def __init__(self, base: Entries) -> None:
        self.base, self.empty = base, base.empty()
        rows, columns = (as_rows := as_kind(base, sparse.csr_array)).places()
        self._parts = [as_rows.data]
        places = zip(rows.tolist(), columns.tolist(), strict=True)
        self._places = {place: (0, number) for number, place in enumerate(places, 1)}
        self._grids = np.broadcast_arrays(*np.indices(base.shape, sparse=True))

    def selected(self, key: Any) -> tuple[Value, Value] | None:
        """The rows and columns that `key` names, unless they are many."""
        if sparse.issparse(key):
            return None
        rows, columns = (np.asarray(grid[key]) for grid in self._grids)
        return (rows, columns) if rows.size <= _FEW else None

    def read(self, rows: Value, columns: Value) -> tuple[Value, Value]:
        """Where there are entries, and those."""
        found = [
            self._places.get(x) for x in zip(rows.ravel().tolist(), columns.ravel().tolist(), strict=True)
        ]
        return np.array([x is not None for x in found], bool), self._values(list(filter(None, found)))

    def entry(self, row: int, column: int) -> Value:
        part, number = self._places.get((row, column), (0, 0))
        values = self._parts[part]
        return taken(values, np.intp(number)) if values.ndim else values

    def _values(self, found: list[tuple[int, int]]) -> Value:
        used = list(dict.fromkeys(part for part, _ in found)) or [0]
        sizes = [self._parts[part].size for part in used]
        starts = dict(zip(used, np.cumsum([0, *sizes]).tolist(), strict=False))
        values = joined([self._parts[part] for part in used])
        return taken(values, np.array([starts[part] + number for part, number in found], np.intp))

    def write(self, rows: Value, columns: Value, value: Value) -> None:
        """A constant zero leaves no entry."""
        value = converted(value, self.base.data.dtype)
        if value.size > 1:
            value = reshaped(value, rows.shape) if value.size == rows.size else expanded(value, rows.shape)
        self._parts.append(
            reshaped(value if isinstance(value, Tracer) else value.copy(), (value.size,) * (value.size != 1))
        )
        numbers = np.broadcast_to(np.arange(1, value.size + 1), rows.size)
        numbers = numbers if isinstance(value, Tracer) else numbers * (np.ravel(value) != 0)
        for *place, number in zip(*(x.ravel().tolist() for x in (rows, columns, numbers)), strict=True):
            self._places[key := tuple(place)] = len(self._parts) - 1, number
            if not number:
                del self._places[key]

    def result(self) -> Entries:
        places = np.array(list(self._places), np.intp).reshape(-1, 2).T
        return assembled(
            self.base.kind, self.base.shape, tuple(places), self._values(list(self._places.values()))
        )
