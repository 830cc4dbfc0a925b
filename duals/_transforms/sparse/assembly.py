"""The compressed passes that a colouring calls for, and the matrices made from their results."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from duals._core.tags import Tracer, is_active
from duals._core.types import Shape, Value
from duals._rules.constant import NO_ARRAY, opaque
from duals._rules.indexing import gather
from duals._rules.structure import concatenate, reshaped
from duals._transforms.dense import in_precision
from duals._transforms.passes import TapedCall, push
from duals._transforms.running.call import Flat, Leaves
from duals._transforms.sparse.colouring import Colouring, count, row_numbers
from duals._transforms.sparse.sets import scipy_sparse, starts_of
from duals._transforms.vectors import flattened, spans, unflattened
from duals.errors import DerivativeLostError, DualsValueError

# The most entries in one tangent, over all its directions. The allocator maps anything above
# 32 MB afresh each time, and the page faults then cost more than the arithmetic.
BUDGET = 4_000_000
_MOST_WORK = 10**11  # directions times the length of one


class _Chunk(NamedTuple):
    """Directions that go through `f` together, and where their entries are in what comes out."""

    forward: bool
    colours: range
    places: Value


class _Block(NamedTuple):
    """The derivative of one leaf of the result by one leaf of the input."""

    indices: Value
    indptr: Value
    shape: Shape
    entries: Value  # which entries of the whole it has, or None for all


class Assembly:
    """All that is fixed by a pattern. It is never changed, so threads can share it."""

    def __init__(
        self, pattern: Any, colouring: Colouring, outputs: list[Shape], inputs: list[Shape], largest: int
    ) -> None:
        self.pattern = pattern
        self._columns, self._rows = colouring.columns, colouring.rows
        self.directions = count(self._columns), count(self._rows)
        _refuse_if_too_long(sum(self.directions), max(pattern.shape))
        self._chunks, self._order = _chunks(colouring, pattern.shape, max(largest, *pattern.shape))
        self._blocks = _blocks(pattern, outputs, inputs)
        self._seeds: dict[Any, Leaves] = {}

    def entries(self, function: Flat, first: Flat, inputs: Leaves) -> tuple[Leaves, Leaves, Value]:
        """The outputs, the extras, and the pattern's entries. The first pass runs `first` for `function`."""
        pieces: Leaves = []
        taped = None
        for chunk in self._chunks:
            directions, run = (len(chunk.colours),), function if pieces else first
            if chunk.forward:
                outputs, extras, results = push(run, inputs, self._seeded(chunk, inputs), directions)
            else:
                taped = taped or TapedCall(run, inputs)
                outputs, extras = taped.outputs, taped.extras
                results = taped.rows(self._seeded(chunk, outputs), directions)
            table = flattened(results, directions)
            pieces.append(gather(reshaped(table, (table.size,)), chunk.places, trailing=0))
        if len(pieces) > 1:
            return outputs, extras, gather(concatenate(*pieces, axis=-1), self._order, trailing=0)
        return outputs, extras, pieces[0]

    def _seeded(self, chunk: _Chunk, leaves: Leaves) -> Leaves:
        key = (chunk.forward, chunk.colours, *(x.dtype for x in leaves))
        seeds = self._seeds.get(key)
        if seeds is None:
            colours = self._columns if chunk.forward else self._rows
            seeds = unflattened(colours == np.array(chunk.colours)[:, None], leaves)
            if len(self._chunks) <= 2:
                self._seeds[key] = seeds
        return seeds

    def matrices(self, entries: Value, outputs: Leaves, inputs: Leaves) -> list[list[Any]]:
        """A matrix for each leaf of the result and each of the input."""
        if is_active(entries):
            raise DerivativeLostError(
                "A sparse matrix cannot hold derivatives, so it cannot be differentiated again. Use "
                "duals.sparse_hessian, or duals.jvp and duals.vjp for products with the Jacobian."
            )

        def matrix(block: _Block, y: Value, x: Value) -> Any:
            data = entries if block.entries is None else gather(entries, block.entries, trailing=0)
            return called(functools.partial(_matrix, block), inputs, in_precision(data, y, x))

        return [
            [matrix(block, y, x) for block, x in zip(row, inputs, strict=True)]
            for row, y in zip(self._blocks, outputs, strict=True)
        ]


def _refuse_if_too_long(directions: int, length: int) -> None:
    if directions * length > _MOST_WORK:
        raise DualsValueError(
            f"This derivative needs {directions:,} directions of {length:,} entries each, since a row or a "
            'column is that dense. If you chose the mode, try mode="auto". Otherwise use duals.jvp, '
            "duals.vjp or duals.hvp for products with it."
        )


def called(function: Callable[..., Any], inputs: Leaves, *values: Value) -> Any:
    """``function(*values)``. Under `jit` it runs in every call, even if all of `values` are constants."""
    traced = [x for x in inputs if isinstance(x, Tracer)]
    if not traced or any(isinstance(x, Tracer) for x in values):
        return opaque(*values, function=function, name="csr_array", gives=NO_ARRAY)
    return opaque(
        traced[0], *values, function=lambda _, *values: function(*map(np.array, values)), name="csr_array"
    )


def widened(data: Value) -> Value:
    """SciPy's sparse matrices have no half precision."""
    return data.astype(np.float32) if data.dtype == np.float16 else data


def _matrix(block: _Block, data: Value) -> Any:
    data = widened(data)
    # Compiled code shares equal small arrays between results. A large one is this matrix's alone.
    data = np.require(data, requirements=["O", "W", "C"]) if data.size > 4096 else np.array(data)
    matrix = scipy_sparse().csr_array((data, block.indices.copy(), block.indptr.copy()), block.shape)
    matrix.has_canonical_format = True
    return matrix


def _chunks(colouring: Colouring, shape: Shape, largest: int) -> tuple[list[_Chunk], Value]:
    """The chunks, and where each entry of the pattern is once theirs are laid end to end."""
    forward, reverse = count(colouring.columns), count(colouring.rows)
    groups = [(True, colours) for colours in _evenly(forward, largest)]
    groups += [(False, colours) for colours in _evenly(reverse, largest)]
    groups = groups or [(True, range(1))]  # the pattern is empty, but f must still run
    numbers = np.repeat(np.arange(len(groups)), [len(colours) for _, colours in groups])
    firsts = starts_of([len(colours) for _, colours in groups])
    number = numbers[colouring.directions]
    width = np.where(colouring.directions < forward, *shape)
    places = (colouring.directions - firsts[number]) * width + colouring.places
    if len(groups) == 1:
        return [_Chunk(*groups[0], places)], None
    by_chunk, order = np.argsort(number, kind="stable"), np.empty(len(places), np.intp)
    order[by_chunk] = np.arange(len(places))
    parts = np.split(places[by_chunk], np.cumsum(np.bincount(number, minlength=len(groups)))[:-1])
    return [_Chunk(*group, part) for group, part in zip(groups, parts, strict=True)], order


def _evenly(colours: int, largest: int) -> list[range]:
    chunks = min(colours, -(-colours * largest // BUDGET))
    return [range(colours * at // chunks, colours * (at + 1) // chunks) for at in range(chunks)]


def _blocks(pattern: Any, outputs: list[Shape], inputs: list[Shape]) -> list[list[_Block]]:
    # SciPy's direct solvers take only 32-bit indices.
    dtype = np.int32 if max(pattern.nnz, *pattern.shape) < 2**31 else np.int64
    if len(outputs) == len(inputs) == 1:
        return [[_Block(pattern.indices.astype(dtype), pattern.indptr.astype(dtype), pattern.shape, None)]]
    i, j = row_numbers(pattern), pattern.indices

    def block(rows: slice, columns: slice) -> _Block:
        entries = np.arange(pattern.indptr[rows.start], pattern.indptr[rows.stop])
        entries = entries[(columns.start <= j[entries]) & (j[entries] < columns.stop)]
        shape = (rows.stop - rows.start, columns.stop - columns.start)
        indptr = starts_of(np.bincount(i[entries] - rows.start, minlength=shape[0]))
        return _Block((j[entries] - columns.start).astype(dtype), indptr.astype(dtype), shape, entries)

    return [[block(rows, columns) for columns in spans(inputs)] for rows in spans(outputs)]
