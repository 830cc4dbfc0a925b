"""Dense Jacobians of flat functions: the choice of mode, the seeds, and chunks that fit in memory."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from duals._array.boundary import refuse_if_too_large as refuse_if_too_large
from duals._rules.indexing import index
from duals._rules.structure import along, concatenate, converted, copy, reshaped, transpose
from duals._transforms.call import Flat, Leaves
from duals._transforms.passes import OverBudget, Recording, push
from duals._typing import Mode, Value
from duals.errors import ReverseOnlyError

# The most entries in any one tangent or cotangent, over all its directions: 10 MB of float64.
BUDGET = 1_250_000
# The most in all the cotangents that a sweep holds at once.
SWEEP_BUDGET = 10 * BUDGET

# Up to these many inputs, mode="auto" is forward. docs/architecture.md has the measurements.
FEW_FOR_A_SCALAR = 2
FEW_FOR_AN_ARRAY = 32


class Jacobian(NamedTuple):
    outputs: Leaves
    extras: Leaves
    blocks: list[Leaves]  # blocks[i][j] is the derivative of output i by input j


def entries(leaves: Leaves) -> int:
    return sum(leaf.size for leaf in leaves)


def unit_vectors(leaves: Leaves, start: int, stop: int) -> Leaves:
    """Rows `start` to `stop` of the identity, in the shapes of `leaves`, after a direction axis."""
    vectors, count = [], stop - start
    for leaf in leaves:
        vectors.append(np.eye(count, leaf.size, start, leaf.dtype).reshape((count, *leaf.shape)))
        start -= leaf.size
    return vectors


def jacobian(function: Flat, inputs: Leaves, mode: Mode, chunk: int | None, scalar: bool = False) -> Jacobian:
    """`scalar` says that the function is known to return one number."""
    try:
        return _in_mode(function, inputs, mode, chunk, scalar)
    except ReverseOnlyError:
        if mode != "auto":
            raise
    return _in_mode(function, inputs, "reverse", chunk, scalar)


def _in_mode(function: Flat, inputs: Leaves, mode: Mode, chunk: int | None, scalar: bool) -> Jacobian:
    few = FEW_FOR_A_SCALAR if scalar else FEW_FOR_AN_ARRAY
    if mode == "forward" or (mode == "auto" and entries(inputs) <= few):
        return by_columns(function, inputs, chunk)
    recording = Recording(function, inputs)
    refuse_if_too_large(entries(recording.outputs), entries(inputs))
    if mode == "reverse" or entries(recording.outputs) <= entries(inputs):
        return _by_rows(recording, inputs, chunk)
    del recording
    return by_columns(function, inputs, chunk)


def by_columns(function: Flat, inputs: Leaves, chunk: int | None) -> Jacobian:
    total = entries(inputs)
    step = chunk or max(1, BUDGET // max(total, 1))
    start = 0
    passes: list[Leaves] = []
    while start < total or not passes:
        count = min(step, total - start)
        limit = BUDGET // count if count > 1 and chunk is None else math.inf
        refuse_if_too_large(count, total)
        seeds = unit_vectors(inputs, start, start + count)
        try:
            outputs, extras, tangents = push(function, inputs, seeds, (count,), limit)
        except OverBudget as over:
            step = max(1, min(BUDGET // over.size, (count + 1) // 2))
            continue
        if not passes:
            refuse_if_too_large(entries(outputs), total)
        if count < total:
            tangents = list(map(copy, tangents))  # a view would keep a larger buffer alive
        passes.append([transpose(t, axes=(*range(1 - t.ndim, 0), -t.ndim)) for t in tangents])
        start += count
    blocks = []
    for at, y in enumerate(outputs):
        parts = _split(_joined([tangents[at] for tangents in passes], -1), inputs, -1)
        blocks.append([_block(part, y, x) for part, x in zip(parts, inputs, strict=True)])
    return Jacobian(outputs, extras, blocks)


def _by_rows(recording: Recording, inputs: Leaves, chunk: int | None) -> Jacobian:
    outputs, total = recording.outputs, entries(recording.outputs)
    is_complex = any(y.dtype.kind == "c" for y in outputs)
    if total == 1 == len(outputs) and not is_complex:  # a gradient needs no direction axis
        rows = recording.pull([np.ones(outputs[0].shape, outputs[0].dtype)[()]], last=True)
        blocks = [[_block(row, outputs[0], x) for row, x in zip(rows, inputs, strict=True)]]
        return Jacobian(outputs, recording.extras, blocks)
    step = max(1, min(total, BUDGET // max(recording.largest, total)))
    step = chunk or recording.most_directions(step, SWEEP_BUDGET)
    sweeps = []
    for start in range(0, max(total, 1), step):
        stop = min(start + step, total)
        seeds = unit_vectors(outputs, start, stop)
        rows = recording.pull(seeds, (stop - start,), last=stop == total and not is_complex)
        if is_complex:  # the seed c gives Re(c J), so -i gives Im J
            imaginary = recording.pull([seed * -1j for seed in seeds], (stop - start,))
            rows = [real + 1j * imag for real, imag in zip(rows, imaginary, strict=True)]
        sweeps.append(rows if step >= total else list(map(copy, rows)))
    columns = []
    for at, x in enumerate(inputs):
        parts = _split(_joined([rows[at] for rows in sweeps], -1 - x.ndim), outputs, -1 - x.ndim)
        columns.append([_block(part, y, x) for part, y in zip(parts, outputs, strict=True)])
    return Jacobian(
        outputs, recording.extras, [[column[at] for column in columns] for at in range(len(outputs))]
    )


def _joined(parts: Leaves, axis: int) -> Value:
    return parts[0] if len(parts) == 1 else concatenate(*parts, axis=axis)


def _split(table: Value, leaves: Leaves, axis: int) -> Leaves:
    if len(leaves) == 1:
        return [table]
    ends = itertools.accumulate((leaf.size for leaf in leaves), initial=0)
    return [index(table, key=along(axis, slice(*span))) for span in itertools.pairwise(ends)]


def _block(part: Value, y: Value, x: Value) -> Value:
    return in_precision(reshaped(part, y.shape + x.shape), y, x)


def in_precision(derivative: Value, y: Value, x: Value) -> Value:
    """A derivative has the precision of its input in every mode, and is complex if its output is."""
    dtype = x.dtype
    if dtype.kind != y.dtype.kind:
        dtype = np.result_type(dtype, 1j) if y.dtype.kind == "c" else np.finfo(dtype).dtype
    return converted(derivative, dtype)
