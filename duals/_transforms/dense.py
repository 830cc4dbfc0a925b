"""Dense Jacobians of flat functions: the choice of mode, the seeds, and chunks that fit in memory."""

import itertools
import math
import os
from typing import NamedTuple

import numpy as np

from duals._rules.indexing import index
from duals._rules.structure import along, concatenate, converted, reshaped, transpose
from duals._transforms.call import Flat, Leaves
from duals._transforms.passes import OverBudget, Recording, push
from duals._typing import Mode, Value
from duals.errors import DualsMemoryError

# The most entries in any one tangent or cotangent, over all its directions: 10 MB of float64.
BUDGET = 1_250_000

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


def refuse_if_too_large(rows: int, columns: int) -> None:
    needed = 2 * 8 * rows * columns  # the chunks, and the result that they are joined into
    if needed > 2**30 and hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if needed > memory:
            raise DualsMemoryError(
                f"A dense {rows:,} x {columns:,} derivative needs {needed / 1e9:,.0f} GB, and this "
                f"machine has {memory / 1e9:,.0f} GB. Use duals.hvp, duals.jvp or duals.vjp for products "
                "with it, or duals.sparse_jacobian or duals.sparse_hessian."
            )


def jacobian(function: Flat, inputs: Leaves, mode: Mode, chunk: int | None, scalar: bool = False) -> Jacobian:
    """`scalar` says that the function is known to return one number."""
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
        seeds = unit_vectors(inputs, start, start + count)
        try:
            outputs, extras, tangents = push(function, inputs, seeds, (count,), limit)
        except OverBudget as over:
            step = max(1, min(BUDGET // over.size, (count + 1) // 2))
            continue
        if not passes:
            refuse_if_too_large(entries(outputs), total)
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
    step = chunk or max(1, BUDGET // max(recording.largest, total))
    sweeps = []
    for start in range(0, max(total, 1), step):
        stop = min(start + step, total)
        seeds = unit_vectors(outputs, start, stop)
        rows = recording.pull(seeds, (stop - start,), last=stop == total and not is_complex)
        if is_complex:  # the seed c gives Re(c J), so -i gives Im J
            imaginary = recording.pull([seed * -1j for seed in seeds], (stop - start,))
            rows = [real + 1j * imag for real, imag in zip(rows, imaginary, strict=True)]
        sweeps.append(rows)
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
    return converted(derivative, np.result_type(x.dtype, 1j) if y.dtype.kind == "c" else x.dtype)
