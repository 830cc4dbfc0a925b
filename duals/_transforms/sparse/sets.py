"""Sets of inputs, each known by a number, so that moving an entry of an array moves only a number.

Set 0 is empty, and set j + 1 holds input j. A long set that many others include, such as that of a
mean, goes into them as one *symbol*. Symbols are spelt out at the very end, and only where they
reach a result, so a dense step in the middle costs no more than a sparse one.
"""

import math
import os
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from duals._core.extras import require
from duals._core.types import Value
from duals.errors import DualsMemoryError

_LONG, _OFTEN = 32, 32  # members and uses, from which a set becomes a symbol
_LONG_ALONE = 256  # members, from which it does so in a scalar step: a running sum would be quadratic
_SLACK = 1 << 22  # members that may be dead before any are dropped
_SAMPLE = 15  # rows from which the size of a large pattern is foreseen
_BYTES_PER_ENTRY = 64  # at the peak of colouring and assembly


def scipy_sparse() -> Any:
    return require("scipy.sparse", "scipy", "A sparse derivative")


def pattern_of(members: Value, starts: Value, columns: int) -> Any:
    """A boolean matrix, whose row i has ``members[starts[i] : starts[i + 1]]``."""
    shape = (len(starts) - 1, columns)
    return scipy_sparse().csr_array((np.ones(len(members), bool), members, starts), shape)


def starts_of(lengths: Value) -> Value:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def ranges(firsts: Value, lengths: Value) -> tuple[Value, Value]:
    """Runs of consecutive integers laid end to end, and where each starts."""
    starts = starts_of(lengths)
    return np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1]), starts


class Sets:
    def __init__(self, inputs: int) -> None:
        self._inputs = inputs
        self._members: Value = np.arange(inputs)  # inputs, and after them symbols
        self._starts: Value = np.concatenate([[0], np.arange(inputs + 1)])
        self._count = inputs + 1
        self._meanings: list[int] = []  # the set that each symbol stands for
        self._aliases: dict[int, int] = {}  # from a set to the one that holds just its symbol
        self._tidy_at = _SLACK + 2 * inputs

    def unions(self, parts: Value, starts: Value) -> Value:
        """The union of each run of `parts`."""
        if len(starts) == 2 and len(parts) <= 8:
            return np.array([self.union(parts.tolist())])
        long = np.flatnonzero(self._starts[parts + 1] - self._starts[parts] > _LONG)
        if long.size:
            distinct, back, uses = np.unique(parts[long], return_inverse=True, return_counts=True)
            chosen = uses > _OFTEN
            distinct[chosen] = self._abbreviated(distinct[chosen].tolist())
            parts = parts.copy()
            parts[long] = distinct[back]
        joined = _product(pattern_of(parts, starts, self._count), self._table())
        lengths = np.diff(joined.indptr)
        numbers = np.zeros(len(lengths), np.int64)
        numbers[lengths > 0] = self._append(joined.indices, lengths[lengths > 0])
        return numbers

    def union(self, parts: Iterable[int]) -> int:
        """The union of a few sets, without the overhead of a matrix."""
        distinct = set(parts) - {0}
        if len(distinct) < 2:
            return distinct.pop() if distinct else 0
        members: set[int] = set()
        for part in distinct:
            if self._starts[part + 1] - self._starts[part] > _LONG_ALONE:
                (part,) = self._abbreviated([part])
            members.update(self._members[self._starts[part] : self._starts[part + 1]].tolist())
        return int(self._append(list(members), [len(members)])[0])

    def symbols(self, numbers: Value) -> Value:
        """Sets with the meanings of `numbers`, which hold one member at most."""
        distinct, back = np.unique(numbers, return_inverse=True)
        several = self._starts[distinct + 1] - self._starts[distinct] > 1
        distinct[several] = self._abbreviated(distinct[several].tolist())
        return distinct[back].reshape(numbers.shape)

    def least_in_scan(self, numbers: Value) -> int:
        """A lower bound on the members of all the running unions along the last axis."""
        distinct, firsts = np.unique(numbers, return_index=True)
        size = max(numbers.shape[-1], 1)
        return int(np.sum(size - firsts[(distinct > 0) & (distinct <= self._inputs)] % size))

    def tidy(self, live: Iterable[Value]) -> None:
        """Now and then, empty the sets that no array in `live` names."""
        if self._starts[self._count] < self._tidy_at:
            return
        kept = np.zeros(self._count, bool)
        for numbers in (*live, self._meanings, list(self._aliases.values())):
            kept[numbers] = True
        lengths = np.diff(self._starts[: self._count + 1])
        self._members = self._members[: self._starts[self._count]][np.repeat(kept, lengths)]
        self._starts = starts_of(lengths * kept)
        self._tidy_at = _SLACK + 2 * len(self._members) + self._count

    def spelt_out(self, numbers: Value) -> Any:
        """The matrix with a row for each of `numbers`, and a column for each input."""
        if self._meanings and len(numbers) > 100 * _SAMPLE:
            # Half the rows are as long as the median one, and a few dense rows do not move it.
            sample = self.spelt_out(np.random.default_rng(0).choice(numbers, _SAMPLE))
            refuse_if_too_dense(int(np.median(np.diff(sample.indptr))) * len(numbers) // 2)
        table, inputs = self._table(), self._inputs
        rows = _product(pattern_of(numbers, np.arange(len(numbers) + 1), self._count), table)
        if not self._meanings:
            return rows
        meanings = table[np.array(self._meanings)]
        further = meanings[:, inputs:]
        reached = fresh = rows[:, inputs:]
        while fresh.nnz:
            fresh = _product(fresh, further) > reached
            reached = reached + fresh
        return rows[:, :inputs] + _product(reached, meanings[:, :inputs])

    def _table(self) -> Any:
        starts = self._starts[: self._count + 1]
        return pattern_of(self._members[: starts[-1]], starts, self._inputs + len(self._meanings))

    def _abbreviated(self, numbers: list[int]) -> list[int]:
        new = [number for number in numbers if number not in self._aliases]
        symbols = self._inputs + len(self._meanings) + np.arange(len(new))
        self._meanings += new
        self._aliases.update(zip(new, self._append(symbols, np.ones(len(new), int)).tolist(), strict=True))
        return [self._aliases[number] for number in numbers]

    def _append(self, members: Value, lengths: Value) -> Value:
        first, used = self._count, self._starts[self._count]
        self._members = _written(self._members, used, members)
        self._starts = _written(self._starts, first + 1, used + np.cumsum(lengths))
        self._count += len(lengths)
        return np.arange(first, self._count)


def _written(buffer: Value, at: int, items: Value) -> Value:
    end = at + len(items)
    if end > len(buffer):
        buffer, old = np.empty(end + end // 2, buffer.dtype), buffer
        buffer[:at] = old[:at]
    buffer[at:end] = items
    return buffer


def _product(left: Any, right: Any) -> Any:
    """``left @ right``, refused beforehand if it cannot fit in memory."""
    if left.nnz and left.shape[0] * right.shape[1] > 1 << 26:
        lengths = right.indptr[left.indices + 1] - right.indptr[left.indices]
        if lengths.sum(dtype=np.int64) > 1 << 26:
            # A symbol's own parts overlap little, but a stencil's overlap much: take the middle.
            firsts = left.indptr[:-1][np.diff(left.indptr) > 0]
            sums = np.minimum(np.add.reduceat(lengths, firsts, dtype=np.int64), right.shape[1])
            refuse_if_too_dense(int(np.sqrt(sums * np.maximum.reduceat(lengths, firsts)).sum()))
    return left @ right


def _memory() -> float:
    """In bytes: this machine's, or the limit that this process is under."""
    if sys.platform == "win32":
        return math.inf
    import resource

    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *(x for x in limits if x > 0)])


def refuse_if_too_dense(entries: int) -> None:
    if entries > _SLACK and _BYTES_PER_ENTRY * entries > _memory():
        raise DualsMemoryError(
            f"This derivative is not sparse: its pattern has some {entries:,} entries, too many for this "
            "machine. A sum, a solve or an FFT may couple all the unknowns. Use duals.jvp, duals.vjp or "
            "duals.hvp for products with it, or pass sparsity= if you know that most entries cancel."
        )
