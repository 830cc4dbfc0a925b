"""A sparse matrix as one vector of values on a constant pattern.

SciPy does all the work on patterns, by acting on matrices whose entries are the *numbers* 1, 2, 3 and so on.
Its result has the right class, shape and errors, and tells which value goes where. The values then move by
ordinary operations, so no mode needs a rule. An entry whose value is zero stays, since its slope may not be.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from duals._core.tags import Tracer
from duals._core.types import Shape, Value
from duals._loops.constants import frozen
from duals._loops.lanes import moved
from duals._rules.indexing import gather, scatter
from duals._rules.structure import concatenate, converted, expanded, reshaped

STORED = {"csr": sparse.csr_array, "csc": sparse.csc_array, "coo": sparse.coo_array}


class Entries(NamedTuple):
    kind: Any  # SciPy's class
    pattern: Any  # in a format that is `STORED`, whose own data mean nothing. Nothing writes to it
    data: Value
    may_repeat: bool = False  # whether one place may have several entries, which add up

    @property
    def shape(self) -> Shape:
        return self.pattern.shape  # type: ignore[no-any-return]

    def places(self) -> tuple[Value, ...]:
        """Of each entry, along each axis."""
        return self.pattern.tocoo(copy=False).coords  # type: ignore[no-any-return]

    def filled(self, data: Value) -> Any:
        """A SciPy array of its own with this plain `data`."""
        pattern = self.pattern
        parts = (pattern.coords,) if pattern.format == "coo" else (pattern.indices, pattern.indptr)
        return STORED[pattern.format]((data, *parts), shape=pattern.shape, copy=True)

    def numbered(self, first: float = 1, step: float = 1) -> Any:
        return self.kind(self.filled(first + step * np.arange(self.data.size, dtype=float)))

    def empty(self) -> Any:
        return self.kind(self.shape, dtype=self.data.dtype)


def stored(matrix: Any) -> Any:
    return matrix if matrix.format in STORED else matrix.tocsr()


def _indices(places: Value) -> Value:
    return frozen(places.astype(np.intp, copy=False)) if places.ndim else places[()]


def taken(values: Value, numbers: Value) -> Value:
    """The values with these `numbers`, of which 0 stands for zero."""
    places = np.asarray(numbers).astype(np.intp)
    if places.shape == values.shape and np.array_equal(places, np.arange(1, values.size + 1)):
        return values
    if places.all():
        return (
            gather(values, _indices(places - 1), trailing=0)
            if places.size
            else np.zeros(places.shape, values.dtype)
        )
    return gather(concatenate(np.zeros(1, values.dtype), values, axis=-1), _indices(places), trailing=0)


def without_zeros(numbers: Any) -> Any:
    """The pattern of a matrix of `numbers`."""
    if not (pattern := stored(numbers)).data.all():
        (pattern := pattern.copy()).eliminate_zeros()
    return pattern


def decoded(result: Any, values: Value) -> Entries:
    """The sparse `result` of numbers, with those `values`."""
    return Entries(type(result), pattern := without_zeros(result), taken(values, pattern.data))


def added_up(size: int, places: Value, values: Value) -> Value:
    """The sums of the `values` for each place, along the last axis."""
    base = np.zeros((*values.shape[:-1], size), values.dtype)
    return scatter(base, values, _indices(places), trailing=0, add=True) if values.size else base


def assembled(kind: Any, shape: Shape, places: tuple[Value, ...], values: Value) -> Entries:
    """With the sum of the values at each place."""
    rows, columns = places if len(shape) == 2 else (0 * places[0], places[0])
    layout = sparse.csc_array if kind in (sparse.csc_array, sparse.csc_matrix) else sparse.csr_array
    pattern = layout((np.ones(len(rows), bool), (rows, columns)), shape=(1, *shape)[-2:])
    pattern.data = np.arange(pattern.nnz)
    targets = pattern[rows, columns] if len(rows) else rows
    if pattern.nnz == len(rows):
        order = np.empty(len(rows), np.intp)
        order[targets] = np.arange(1, len(rows) + 1)
        data = taken(values, order)
    else:
        data = added_up(pattern.nnz, targets, values)
    is_listed = len(shape) == 1 or kind in (sparse.coo_array, sparse.coo_matrix)
    return Entries(kind, pattern.tocoo().reshape(shape) if is_listed else pattern, data)


def distinct(a: Entries, kind: Any = None) -> Entries:
    """With one entry in each place. If it has to add any up, it becomes of this `kind`."""
    return assembled(kind or a.kind, a.shape, a.places(), a.data) if a.may_repeat else a


def rearranged(a: Entries, function: Callable[[Any], Any]) -> Entries:
    """For a `function` that only moves, repeats or drops entries."""
    a = distinct(a)
    return decoded(function(a.numbered()), a.data)


def as_kind(a: Entries, kind: Any) -> Entries:
    return distinct(a, kind) if a.may_repeat else a if a.kind is kind else rearranged(a, kind)


def from_dense(kind: Any, x: Value) -> Entries:
    numbers = np.arange(1.0, x.size + 1).reshape(x.shape)
    return decoded(kind(numbers if isinstance(x, Tracer) else numbers * (x != 0)), reshaped(x, (x.size,)))


def as_dense(a: Entries) -> Value:
    flat = np.ravel_multi_index(a.places(), a.shape)
    return reshaped(added_up(int(np.prod(a.shape)), flat, a.data), a.shape)


def added(a: Entries, b: Entries) -> Entries:
    """On the union of the patterns, whose numbers have a digit for each."""
    a, b, base = distinct(a), distinct(b), a.data.size + 1
    pattern = without_zeros(both := a.numbered() + b.numbered(base, base))
    total: Value = np.zeros(pattern.data.size, np.result_type(a.data.dtype, b.data.dtype))
    terms = zip((b.data, a.data), np.divmod(pattern.data.astype(np.intp), base), strict=True)
    for values, numbers in sorted(terms, key=lambda term: isinstance(term[0], Tracer)):
        places = np.flatnonzero(numbers)
        if len(places) == len(numbers):
            total = total + taken(values, numbers)
        elif len(places):
            total = scatter(total, taken(values, numbers[places]), _indices(places), trailing=0, add=True)
    return Entries(type(both), pattern, total)


def multiplied(a: Entries, b: Entries) -> Entries:
    """Entry by entry, with SciPy's broadcasting."""
    a, b = distinct(a), distinct(b)
    first = decoded(a.numbered().multiply(b.numbered(1, 0)), a.data)
    return first._replace(data=first.data * decoded(a.numbered(1, 0).multiply(b.numbered()), b.data).data)


def scaled(a: Entries, x: Value) -> Entries:
    """Likewise by a dense array, which is read only where there are entries."""
    if x.ndim:
        a = rearranged(a, lambda numbers: numbers.multiply(np.broadcast_to(1.0, x.shape)))
        places = (
            at.astype(np.intp) * (size > 1) for at, size in zip(a.places()[::-1], x.shape[::-1], strict=False)
        )
        x = gather(x, *reversed(list(places)), trailing=0)
    return a._replace(data=a.data * x)


def times(a: Entries, x: Value, transposed: bool = False) -> Value:
    """The matrix times each vector along the last axis of `x`."""
    rows, columns = a.places()[:: -1 if transposed else 1]
    return added_up(a.shape[transposed], rows, a.data * gather(x, _indices(columns), trailing=0))


def with_dense(a: Entries, x: Value, is_first: bool) -> Value:
    """``a @ x`` if `a` `is_first`, or else ``x @ a``."""
    if len(a.shape) == 1:
        row = with_dense(rearranged(a, lambda m: m.reshape((1, -1) if is_first else (-1, 1))), x, is_first)
        return reshaped(row, tuple(np.delete(row.shape, -min(x.ndim, 2) if is_first else -1).tolist()))
    if is_first and x.ndim > 1:
        return moved(times(a, moved(x, x.ndim - 2, x.ndim - 1)), x.ndim - 1, x.ndim - 2)
    return times(a, x, transposed=not is_first)


def product(a: Entries, b: Entries) -> Entries:
    if a.shape[-1] != b.shape[0]:
        raise ValueError(f"matmul: dimension mismatch between the shapes {a.shape} and {b.shape}")
    kind, b = type(a.kind([[1.0]]) @ b.kind([[1.0]])), as_kind(b, sparse.csr_array)
    rows, inner = a.places()
    counts = np.diff(b.pattern.indptr)[inner]
    first = np.repeat(np.arange(len(inner)), counts)
    second = np.arange(len(first)) + np.repeat(b.pattern.indptr[inner] - np.cumsum(counts) + counts, counts)
    terms = taken(a.data, first + 1) * taken(b.data, second + 1)
    return assembled(kind, (a.shape[0], b.shape[1]), (rows[first], b.pattern.indices[second]), terms)


def kronecker(a: Entries, b: Entries, format: str | None) -> Entries:
    a, b = distinct(a), distinct(b)
    first = decoded(sparse.kron(a.numbered(), b.numbered(1, 0), format), a.data)
    second = decoded(sparse.kron(a.numbered(1, 0), b.numbered(), format), b.data)
    return first._replace(data=first.data * second.data)


def joined(parts: list[Value]) -> Value:
    dtype = np.result_type(*(x.dtype for x in parts))
    return concatenate(*(converted(expanded(x, x.shape or (1,)), dtype) for x in parts), axis=-1)
