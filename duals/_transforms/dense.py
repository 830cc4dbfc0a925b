"""Dense Jacobians of flat functions: the choice of mode, the seeds, and chunks that fit in memory."""

from typing import NamedTuple

import numpy as np

from duals._array.boundary import refuse_if_too_large
from duals._core.session import session
from duals._core.tags import running_trace
from duals._core.types import Mode, Shape, Value
from duals._rules.indexing import index
from duals._rules.structure import along, concatenate, converted, copy, reshaped, transpose
from duals._transforms import batches
from duals._transforms.parts import joined, owners
from duals._transforms.passes import BUDGET, TapedCall, push
from duals._transforms.running.attempts import attempts
from duals._transforms.running.call import Flat, Leaves
from duals._transforms.running.repeats import agree, size_of_terms
from duals._transforms.vectors import entries, spans, unit_vectors
from duals._transforms.workers import SILENT, Progress, Workers, carry_derivatives
from duals.errors import DualsTypeError, DualsValueError

# The most entries in all the cotangents that a sweep holds at once.
SWEEP_BUDGET = 10 * BUDGET

# Up to these many inputs, mode="auto" is forward. docs/performance.md has the measurements.
FEW_FOR_A_SCALAR = 2
FEW_FOR_A_LOOP = 4  # a scalar under `jit`, since reverse mode would make the trips three times
FEW_FOR_AN_ARRAY = 32


class Jacobian(NamedTuple):
    outputs: Leaves
    extras: Leaves
    blocks: list[Leaves]  # blocks[i][j] is the derivative of output i by input j
    is_fresh: bool = False  # whether the caller may have the blocks without a copy


class Job(NamedTuple):
    """What a Jacobian may have besides its mode and chunks."""

    batch: Shape = ()  # leading axes of independent points, which each direction moves together
    probe: bool = False  # whether their independence is still to be shown
    workers: Workers | None = None
    progress: bool = False
    has_iterator: bool = False  # which the first run uses up, so that its tape must serve


_PLAIN = Job()


def jacobian(
    function: Flat, inputs: Leaves, mode: Mode, chunk: int | None, scalar: bool = False, job: Job = _PLAIN
) -> Jacobian:
    """`scalar` says that the function is likely to return one number, or one for each point.

    By a complex input, the outputs must be real, and each has the derivative ∂/∂Re + i ∂/∂Im.
    """
    return attempts(_in_mode, function, inputs, chunk, scalar, job, mode=mode)


def _in_mode(
    function: Flat, inputs: Leaves, chunk: int | None, scalar: bool, job: Job, mode: Mode
) -> Jacobian:
    if job.probe and not job.has_iterator and batches.is_proved(function, inputs, job.batch):
        job = job._replace(probe=False)
    columns = entries(parts := owners(inputs), job.batch)
    few = (FEW_FOR_A_LOOP if session.capture else FEW_FOR_A_SCALAR) if scalar else FEW_FOR_AN_ARRAY
    if mode == "forward" or (mode == "auto" and columns <= few):
        return by_columns(function, inputs, chunk, job)
    taped = TapedCall(function, inputs)
    if parts is not inputs:
        _require_real(taped.outputs)
    refuse_if_too_large(entries(taped.outputs), columns)
    has_few_rows = entries(taped.outputs, job.batch) <= max(columns, FEW_FOR_AN_ARRAY)
    if mode == "reverse" or has_few_rows or job.has_iterator:
        return _by_rows(taped, inputs, chunk, job)
    del taped
    return by_columns(function, inputs, chunk, job)


def _require_real(outputs: Leaves) -> None:
    for y in outputs:
        if y.dtype.kind == "c":
            raise DualsTypeError(
                f"A gradient by complex inputs needs a real result, but f returned {y.dtype}. Take its .real "
                "if it is real but for its dtype. For the complex derivative, use duals.derivative or "
                "duals.jvp."
            )


def by_columns(function: Flat, inputs: Leaves, chunk: int | None, job: Job = _PLAIN) -> Jacobian:
    batch, parts = job.batch, owners(inputs)
    total = entries(parts, batch)
    if job.probe:
        batches.refuse_mixing(batches.pushing(function, inputs), inputs, batch)
    with Progress(total, job.progress) as progress:
        passes = None
        if job.workers and total > 1:
            with job.workers.start(_pushes_elsewhere, total, chunk, inputs, chunk, batch) as chunks:
                # Meanwhile one column here gives the value, aux, and the structure of the result.
                outputs, extras, (first,) = _pushes(function, inputs, chunk, batch, range(1))
                if not carry_derivatives(first + outputs):
                    passes = chunks.gathered(progress, inputs, outputs, first, -1)
        if passes is None:
            outputs, extras, passes = _pushes(function, inputs, chunk, batch, range(total), progress)
    blocks = []
    for at, y in enumerate(outputs):
        row = joined(_by_leaf([tangents[at] for tangents in passes], parts, -1, batch), inputs)
        blocks.append([_block(part, y, x, batch) for part, x in zip(row, inputs, strict=True)])
    return Jacobian(outputs, extras, blocks)


def _pushes(
    function: Flat, inputs: Leaves, chunk: int | None, batch: Shape, span: range, progress: Progress = SILENT
) -> tuple[Leaves, Leaves, list[Leaves]]:
    """The outputs, the extras, and the tangents of each pass over `span`, with their directions last."""
    size = entries(parts := owners(inputs))
    total = entries(parts, batch) if batch else size
    fewest = FEW_FOR_A_LOOP if running_trace() else 1  # each pass would be traced, and run the loops, again
    count, start = chunk or max(fewest, BUDGET // max(size, 1)), span.start
    passes: list[Leaves] = []

    def next_pass(count: int) -> tuple[int, tuple[Leaves, Leaves, Leaves]]:
        refuse_if_too_large(count, size)
        seeds = joined(unit_vectors(parts, start, start + count, batch), inputs)
        return count, push(function, inputs, seeds, (count,), may_shrink=count > fewest and chunk is None)

    while start < span.stop or not passes:
        count, (outputs, extras, tangents) = attempts(next_pass, count=min(count, span.stop - start))
        if not passes:
            if parts is not inputs:
                _require_real(outputs)
            refuse_if_too_large(entries(outputs), total)
            first = outputs
        elif start + count == span.stop and not agree(outputs, first, size_of_terms(inputs, first, tangents)):
            raise DualsValueError(
                "f has given two values at one point, so its passes do not make one derivative. It may draw "
                "random numbers, or add to an array that it has not reset. Pass such state in."
            )
        if count < total:
            tangents = list(map(copy, tangents))  # a view would keep a larger buffer alive
        passes.append(list(map(_directions_last, tangents)))
        progress.advance(count)
        start += count
    return outputs, extras, passes


def _directions_last(tangent: Value) -> Value:
    ndim = tangent.ndim
    if ndim <= 2 and type(tangent) is np.ndarray:
        return tangent.T
    return transpose(tangent, axes=(*range(1 - ndim, 0), -ndim))


def _pushes_elsewhere(
    function: Flat, inputs: Leaves, chunk: int | None, batch: Shape, span: range
) -> tuple[Leaves, list[Leaves]]:
    outputs, _, passes = _pushes(function, inputs, chunk, batch, span)
    return outputs, passes


def _by_rows(taped: TapedCall, inputs: Leaves, chunk: int | None, job: Job) -> Jacobian:
    batch, outputs = job.batch, taped.outputs
    total = entries(outputs, batch)
    if job.probe:
        batches.refuse_mixing(lambda seeds, count: taped.pull(seeds, (count,)), outputs, batch)
    if total == 1 == len(outputs) and outputs[0].dtype.kind != "c":  # a gradient needs no direction axis
        one = outputs[0].dtype.type(1)
        rows = taped.gradients([np.full(outputs[0].shape, one) if outputs[0].shape else one], last=True)
        blocks = [[_block(row, outputs[0], x, batch) for row, x in zip(rows, inputs, strict=True)]]
        return Jacobian(outputs, taped.extras, blocks, taped.has_pulled_fresh)
    with Progress(total, job.progress) as progress:
        if job.workers and total > 1 and not carry_derivatives(outputs):
            with job.workers.start(_sweeps_elsewhere, total, chunk, inputs, chunk, batch) as chunks:
                (first,) = _sweeps(taped, chunk, batch, range(1))
                sweeps = chunks.gathered(progress, inputs, outputs, first, len(batch))
        else:
            sweeps = _sweeps(taped, chunk, batch, range(total), progress)
    columns = []
    for at, x in enumerate(inputs):
        axis = len(batch) - 1 - x.ndim
        parts = _by_leaf([rows[at] for rows in sweeps], outputs, axis, batch)
        columns.append([_block(part, y, x, batch) for part, y in zip(parts, outputs, strict=True)])
    return Jacobian(outputs, taped.extras, [[column[at] for column in columns] for at in range(len(outputs))])


def _sweeps(
    taped: TapedCall, chunk: int | None, batch: Shape, span: range, progress: Progress = SILENT
) -> list[Leaves]:
    """For each sweep over the rows in `span`, cotangents with their directions after the batch axes."""
    outputs, total = taped.outputs, entries(taped.outputs, batch)
    step = max(1, min(len(span), BUDGET // max(taped.largest, entries(outputs))))
    step = chunk or taped.most_directions(step, SWEEP_BUDGET)
    sweeps = []
    for start in range(span.start, max(span.stop, 1), step):
        stop = min(start + step, span.stop)
        rows = taped.rows(unit_vectors(outputs, start, stop, batch), (stop - start,), stop == span.stop)
        if step < total:
            rows = list(map(copy, rows))
        sweeps.append([_after_batch(row, len(batch)) for row in rows] if batch else rows)
        progress.advance(stop - start)
    return sweeps


def _sweeps_elsewhere(
    function: Flat, inputs: Leaves, chunk: int | None, batch: Shape, span: range
) -> tuple[Leaves, list[Leaves]]:
    taped = TapedCall(function, inputs)
    return taped.outputs, _sweeps(taped, chunk, batch, span)


def _after_batch(row: Value, ndim: int) -> Value:
    first, *rest = range(-row.ndim, 0)
    return transpose(row, axes=(*rest[:ndim], first, *rest[ndim:]))


def _by_leaf(chunks: Leaves, leaves: Leaves, axis: int, batch: Shape) -> Leaves:
    """The `chunks` joined along their direction `axis`, and cut into the directions of each leaf."""
    table = chunks[0] if len(chunks) == 1 else concatenate(*chunks, axis=axis)
    if len(leaves) == 1:
        return [table]
    return [index(table, key=along(axis, span)) for span in spans(x.shape[len(batch) :] for x in leaves)]


def _block(part: Value, y: Value, x: Value, batch: Shape) -> Value:
    shape = y.shape + x.shape[len(batch) :]
    if part.shape == shape and part.dtype is x.dtype is y.dtype:
        return part
    part = reshaped(part, shape)
    return converted(part, x.dtype) if x.dtype.kind == "c" else in_precision(part, y, x)


def in_precision(derivative: Value, y: Value, x: Value) -> Value:
    """A derivative has the precision of its input in every mode, and is complex if its output is."""
    dtype = x.dtype
    if dtype.kind != y.dtype.kind:
        dtype = np.result_type(dtype, 1j) if y.dtype.kind == "c" else np.finfo(dtype).dtype
    return converted(derivative, dtype)
