"""From the outline of a call to the pattern of its Jacobian.

Each value is an array of the numbers of sets: the inputs on which each entry depends. An operation
that only moves entries is applied to those numbers as it is. Any other takes unions, by the
coupling that it declares. By default every result depends on every operand, so no entry is ever missed.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from duals._core.operations import Coupling
from duals._core.tags import TABLE
from duals._core.types import Shape, Value
from duals._modes.sparsity import Outline, Step
from duals._transforms.sparse.sets import Sets, pattern_of, ranges, refuse_if_too_dense, starts_of

_BLOCK = 4  # entries of a scan whose sets are written out in full


class _Case(NamedTuple):
    sets: Sets
    step: Step
    operands: list[Value]  # None for a constant
    indices: tuple[Value, ...]
    mask: Value

    @property
    def varying(self) -> list[Value]:
        return [x for x in self.operands if x is not None]

    def filled(self, count: int | None) -> list[Value]:
        """The first operands, with zeros for constants."""
        pairs = zip(self.operands[:count], self.step.shapes, strict=False)
        return [np.zeros(shape, np.int64) if x is None else x for x, shape in pairs]


def pattern(outline: Outline) -> Any:
    """A boolean CSR array, with a row for each entry of the results and a column for each of the inputs."""
    steps = outline.steps
    last_use = {parent: at for at, step in enumerate(steps) for parent in step.parents}
    last_use |= {end: len(steps) for end, _ in outline.ends}
    by_inputs = _Flow(outline, sum(math.prod(step.shape) for step in steps if step.name == "input"))
    by_seed = _Flow(outline, 1)
    first, whole = 1, _reaching_results(outline)
    for at, step in enumerate(steps):
        if step.name == "input":
            numbers = np.arange(first, first := first + math.prod(step.shape))
            by_inputs.values[at] = numbers.reshape(step.shape)
        elif step.name == "seed":
            by_inputs.values[at], by_seed.values[at] = np.zeros((), np.int64), np.ones((), np.int64)
        else:
            cotangents = [parent in by_seed.values for parent in step.parents if parent is not None]
            if step.coupling == "scan" and at in whole:  # the commonest dense step, and slow to write out
                refuse_if_too_dense(by_inputs.sets.least_in_scan(by_inputs.values[step.parents[0]]))
            by_inputs.take(at, last_use)
            if any(cotangents):
                by_seed.take(at, last_use)
                # A cotangent that the seed never reaches is zero, whatever its factor.
                if not all(cotangents):
                    by_inputs.values[at] = np.where(by_seed.values[at], by_inputs.values[at], 0)
    ends = [np.broadcast_to(by_inputs.values.get(end, 0), shape).ravel() for end, shape in outline.ends]
    found = by_inputs.sets.spelt_out(np.concatenate([np.zeros(0, np.int64), *ends]))
    found.sort_indices()
    return found


def _reaching_results(outline: Outline) -> set[int | None]:
    """Steps whose whole pattern is surely in that of the results. A seed's zeros could hide any part."""
    if any(step.name == "seed" for step in outline.steps):
        return set()
    whole: set[int | None] = {end for end, _ in outline.ends}
    for at, step in reversed(list(enumerate(outline.steps))):
        size = math.prod(step.shape)
        # Whether each entry of an operand reaches an entry of the result that is its own.
        rearranges = step.coupling == "move" and size == sum(map(math.prod, step.shapes))
        keeps = step.coupling in ("entry", "scan") or (rearranges and at not in outline.indices)
        if at in whole and size and keeps:
            whole.update(step.parents)
    return whole


class _Flow:
    """The sets of the values that are still needed, as the steps of an outline are taken in turn."""

    def __init__(self, outline: Outline, sources: int) -> None:
        self._outline, self.sets = outline, Sets(sources)
        self.values: dict[int | None, Value] = {}

    def take(self, at: int, last_use: dict[int | None, int]) -> None:
        outline, values = self._outline, self.values
        step, mask = outline.steps[at], outline.masks[at].entries if at in outline.masks else None
        case = _Case(self.sets, step, [*map(values.get, step.parents)], outline.indices.get(at, ()), mask)
        values[at] = np.asarray(_RULES[step.coupling](case))
        for parent in step.parents:
            if last_use[parent] == at:
                values.pop(parent, None)
        self.sets.tidy(values.values())


def _joined(sets: Sets, parts: list[Value], shape: Shape) -> Value:
    """The union of `parts`, entry by entry, as a new array."""
    if math.prod(shape) == 1:
        return np.full(shape, sets.union([part.item() for part in parts]))
    result = np.array(np.broadcast_to(parts[0], shape), order="C")
    for part in parts[1:]:
        part = np.broadcast_to(part, shape)
        np.copyto(result, part, where=result == 0)
        both = (result != part) & (part != 0)
        if both.any():
            pairs = np.stack([result[both], part[both]], -1).ravel()
            result[both] = sets.unions(pairs, np.arange(0, len(pairs) + 1, 2))
    return result


def _reduced(sets: Sets, x: Value, axes: Shape) -> Value:
    """The union over `axes`, which stay as unit axes."""
    axes = tuple(axis % x.ndim for axis in axes)
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    starts = np.arange(math.prod(kept) + 1) * math.prod(x.shape[axis] for axis in axes)
    return sets.unions(np.moveaxis(x, axes, range(-len(axes), 0)).ravel(), starts).reshape(kept)


def _mapped(sets: Sets, x: Value, places: Value, starts: Value) -> Value:
    """Along the last axis, the union over each run of `places`."""
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    refuse_if_too_dense(len(rows) * len(places) // 2)
    everywhere = starts_of(np.tile(np.diff(starts), len(rows)))
    return sets.unions(rows[:, places].ravel(), everywhere).reshape(*x.shape[:-1], len(starts) - 1)


def _elementwise(case: _Case) -> Value:
    return _joined(case.sets, case.varying, case.step.shape)


def _select(case: _Case) -> Value:
    branches = case.filled(2)
    parts = branches if case.mask is None else [np.where(case.mask, *branches)]
    return _joined(case.sets, parts, case.step.shape)


def _move(case: _Case) -> Value:
    moved = case.filled(len(case.operands) - len(case.indices))
    return TABLE[case.step.name].evaluate(*moved, *case.indices, **case.step.params)


def _update(case: _Case) -> Value:
    (base, part), key = case.filled(2), case.step.params["key"]
    if case.step.params.get("add"):
        part = _joined(case.sets, [base[key], part], base[key].shape)
    base[key] = part
    return base


def _scatter(case: _Case) -> Value:
    if not case.step.params.get("add"):
        return _move(case)
    base, part = case.filled(2)
    if not part.size:
        return base
    trailing = case.step.params["trailing"]
    key = (..., *case.indices, *[slice(None)] * trailing)
    # Coordinates from views, so that a small write into a large array stays cheap.
    grid = [np.broadcast_to(axis, base.shape)[key] for axis in np.indices(base.shape, sparse=True)]
    places = np.ravel_multi_index(grid, base.shape)
    targets, groups = np.unique(places.ravel(), return_inverse=True)
    where = np.unravel_index(targets, base.shape)
    groups = np.concatenate([np.arange(len(targets)), groups])
    terms = np.concatenate([base[where], np.broadcast_to(part, places.shape).ravel()])
    base[where] = case.sets.unions(terms[np.argsort(groups, kind="stable")], starts_of(np.bincount(groups)))
    return base


def _reduction(case: _Case) -> Value:
    return _reduced(case.sets, case.operands[0], case.step.params.get("axes", (-1,))).reshape(case.step.shape)


def _along_an_axis(case: _Case) -> Value:
    # A solve with a constant matrix mixes each column of the right-hand side.
    mixed = _reduced(case.sets, case.operands[0], (case.step.params.get("axis", -2),))
    return _joined(case.sets, [mixed], case.step.shape)


def _prefixes(sets: Sets, x: Value) -> Value:
    """Running unions along the last axis: within each block, and then of all the blocks before it."""
    size = x.shape[-1]
    width = min(size, _BLOCK)
    if width < 2:
        return np.array(x)
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -size % width)])
    triangle = ranges(np.zeros(width, np.int64), np.arange(1, width + 1))
    blocks = _mapped(sets, padded.reshape(*x.shape[:-1], padded.shape[-1] // width, width), *triangle)
    later = blocks[..., 1:, :]
    before = _prefixes(sets, blocks[..., :-1, -1])[..., None]
    later[...] = _joined(sets, [later, sets.symbols(before)], later.shape)
    return blocks.reshape(padded.shape)[..., :size].copy()


def _matmul(case: _Case) -> Value:
    (a, b), sets = case.operands, case.sets
    if case.mask is None:
        parts = [_reduced(sets, x, (axis,)) for x, axis in ((a, -1), (b, -2)) if x is not None]
        return _joined(sets, parts, case.step.shape)
    mask = case.mask.any(tuple(range(case.mask.ndim - 2)))
    mask = mask if a is None else mask.T
    runs = np.nonzero(mask)[1], starts_of(mask.sum(1))
    product = _mapped(sets, b.mT, *runs).mT if a is None else _mapped(sets, a, *runs)
    return _joined(sets, [product], case.step.shape)


def _sparse_product(case: _Case) -> Value:
    starts, places = case.indices
    if case.step.params["transposed"]:
        columns = pattern_of(places, starts, case.step.shape[-1]).tocsc()
        starts, places = columns.indptr, columns.indices
    return _mapped(case.sets, case.operands[0], places, starts)


def _convolve(case: _Case) -> Value:
    signal, kernel = (shape[-1] for shape in case.step.shapes)
    at = np.arange(case.step.shape[-1])
    if case.step.params["full"]:
        spans = [(at - kernel + 1, at + 1), (at - signal + 1, at + 1)]
    else:
        spans = [(at, at + kernel), (0 * at, 0 * at + kernel)]
    parts = []
    for x, span in zip(case.operands, spans, strict=True):
        if x is not None:
            low, high = np.clip(span, 0, x.shape[-1])
            refuse_if_too_dense(int((high - low).sum()) // 2)
            parts.append(_mapped(case.sets, x, *ranges(low, high - low)))
    return _joined(case.sets, parts, case.step.shape)


def _each_matrix(case: _Case) -> Value:
    """Operands are stacks of matrices, and each result has the stack's axes first."""
    parts = [_reduced(case.sets, x, (-2, -1)) for x in case.varying]
    return _joined(case.sets, parts, case.step.shape)


def _factor(case: _Case) -> Value:
    """A function of the matrices in the first operand. Other operands hold what LAPACK found for them."""
    x, shape = case.operands[0], case.step.shape
    if x is None or len(case.varying) > 1 or shape[: x.ndim - 2] != x.shape[:-2]:
        return _couple_all(case)
    each = _reduced(case.sets, x, (-2, -1)).reshape(x.shape[:-2] + (1,) * (len(shape) + 2 - x.ndim))
    return _joined(case.sets, [each], shape)


def _couple_all(case: _Case) -> Value:
    everything = np.concatenate([x.ravel() for x in case.varying])
    return np.full(case.step.shape, _reduced(case.sets, everything, (0,)).item())


_RULES: dict[Coupling, Callable[[_Case], Value]] = {
    "none": lambda case: np.zeros(case.step.shape, np.int64),
    "entry": _elementwise,
    "move": _move,
    "choice": _select,
    "write": lambda case: _scatter(case) if case.indices else _update(case),
    "reduction": _reduction,
    "axis": _along_an_axis,
    "scan": lambda case: _prefixes(case.sets, case.operands[0]),
    "product": _matmul,
    "sparse product": _sparse_product,
    "convolution": _convolve,
    "matrices": _each_matrix,
    "factor": _factor,
    "all": _couple_all,
}
