"""An interpreter that notes all that the sparsity of a call depends on, and nothing else.

It rides on top of a forward pass or a tape, at the cost of a tuple for each step. Two calls with
the same `Outline` have the same pattern, which is how a pattern is reused and never stale.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from duals._core.operations import Operation
from duals._core.tags import TABLE, Tag, Tracer, peek, pin
from duals._core.types import Shape, Value
from duals._rules.indexing import gather, scatter
from duals._rules.products import chain_matmul, matmul
from duals._rules.sparse import sparse_product
from duals._rules.structure import select, shape_of

Operands = tuple[Value, ...]
_turns = itertools.count()


class Step(NamedTuple):
    name: str  # of an operation in the table, or else "input", "seed", "elementwise" or "unknown"
    shape: Shape
    shapes: tuple[Shape, ...]  # of the operands
    params: dict[str, Any]
    parents: tuple[int | None, ...]  # the step that made each operand; None for a constant


class Mask(NamedTuple):
    """The condition of a selection, or the nonzeros of a constant factor."""

    entries: Value  # None: it is data, and could be anything
    may_follow_data: bool  # whether it may have been computed from values that change with each call


_ANYTHING = Mask(None, True)


class Outline(NamedTuple):
    """The steps that lead to the results, inputs first. Index arrays and masks are by step number."""

    steps: list[Step]
    ends: list[tuple[int | None, Shape]]
    indices: dict[int, tuple[Value, ...]]
    masks: dict[int, Mask]

    def _has_steps_of(self, other: "Outline") -> bool:
        return self.ends == other.ends and self.steps == other.steps

    def _differing_masks(self, other: "Outline") -> list[int]:
        return [
            at
            for at, mask in other.masks.items()
            if not (mask.may_follow_data and self.masks[at].entries is None)
            and not _same(mask.entries, self.masks[at].entries)
        ]

    def covers(self, other: "Outline") -> bool:
        """Whether the pattern of this outline is also that of `other`."""
        return (
            self._has_steps_of(other)
            and all(all(map(_same, arrays, self.indices[at])) for at, arrays in other.indices.items())
            and not self._differing_masks(other)
        )

    def widened(self, earlier: "Outline") -> "Outline":
        """This outline without those masks that have turned out to follow the data."""
        if not self._has_steps_of(earlier):
            return self
        moved = {*earlier._differing_masks(self)}
        moved |= {at for at, mask in earlier.masks.items() if mask.entries is None}
        loose = {at: _ANYTHING for at in moved if self.masks[at].may_follow_data}
        return self._replace(masks=self.masks | loose)

    def pinned(self, cover: "Outline") -> "Outline":
        """This outline in plain arrays. Under `jit`, all that `cover` relies on becomes a guard."""
        indices = {at: tuple(map(pin, arrays)) for at, arrays in self.indices.items()}
        masks = {
            at: mask._replace(entries=None if cover.masks[at].entries is None else pin(mask.entries))
            for at, mask in self.masks.items()
        }
        return self._replace(indices=indices, masks=masks)


def _same(a: Value, b: Value) -> bool:
    return a is b or (a is not None and b is not None and np.array_equal(peek(a), peek(b)))


class _Note:
    """A step as it is recorded. Nothing lists the notes, so those that lead nowhere are freed."""

    __slots__ = ("head", "indices", "is_cotangent", "mask", "parents", "turn")

    def __init__(self, head: Any, parents: Sequence["_Note | None"], indices: Any, mask: Mask | None) -> None:
        self.turn = next(_turns)
        self.head, self.parents, self.indices, self.mask = head, parents, indices, mask
        self.is_cotangent: bool = head[0] == "seed" or any(note and note.is_cotangent for note in parents)


class Noted(Tracer):
    __slots__ = ("note",)

    def __init__(self, tag: "Sparsity", primal: Value, note: _Note) -> None:
        self.tag = tag
        self.primal = primal
        self.note = note


class Sparsity(Tag):
    """Follows the numbers of the tag just below it."""

    degree = 0  # it adds no order of derivative

    def __init__(self, make_handle: Callable[[Any], Any]) -> None:
        super().__init__(make_handle)
        self.largest = 1  # entries in the largest value
        self._inputs: list[_Note] = []
        self._has_looked = False  # at a value, so that a constant may depend on the point
        self._decisions: set[int] = set()  # hashes of the results of comparisons

    def leaf(self, x: Tracer) -> Noted:
        self._below = x.tag
        self.largest = max(self.largest, x.size)
        self._inputs.append(_Note(("input", x.shape, (), {}), (), (), None))
        return Noted(self, x, self._inputs[-1])

    def seed(self, cotangent: Value) -> Noted:
        """The start of a sweep. Following it shows which cotangents are zero at every point."""
        return Noted(self, cotangent, _Note(("seed", cotangent.shape, (), {}), (), (), None))

    def outline(self, outputs: Sequence[Value]) -> Outline:
        ends = [y.note if self.owns(y) else None for y in outputs]
        live, waiting = set(self._inputs), list(ends)
        while waiting:
            if (note := waiting.pop()) is not None and note not in live:
                live.add(note)
                waiting += note.parents
        notes = sorted(live, key=lambda note: note.turn)
        number: dict[_Note | None, int] = {note: at for at, note in enumerate(notes)}
        return Outline(
            [Step(*note.head, tuple(map(number.get, note.parents))) for note in notes],  # type: ignore[call-arg]
            [(number.get(end), y.shape) for end, y in zip(ends, outputs, strict=True)],
            {at: note.indices for at, note in enumerate(notes) if note.indices},
            {at: note.mask for at, note in enumerate(notes) if note.mask},
        )

    def _record(
        self,
        name: str,
        operation: Operation,
        operands: Operands,
        params: dict[str, Any],
        indices: tuple[Value, ...] = (),
        mask: Mask | None = None,
    ) -> Value:
        y = operation(*self.primals(operands), **params)
        parents = [x.note if type(x) is Noted and x.tag is self else None for x in operands]
        shapes = tuple(map(shape_of, operands))
        if name != "elementwise" and TABLE.get(name) is not operation:
            name, params = "unknown", {}
        simple = {key: value for key, value in params.items() if isinstance(value, int | tuple)}

        def noted(part: Value) -> Value:
            note = _Note((name, shape_of(part), shapes, simple), parents, indices, mask)
            if not (note.is_cotangent or self._below.owns(part)):
                return part
            self.largest = max(self.largest, part.size)
            return Noted(self, part, note)

        return tuple(map(noted, y)) if isinstance(y, tuple) else noted(y)

    def elementwise(self, operation: Operation, operands: Operands, params: dict[str, Any]) -> Value:
        return self._record("elementwise", operation, operands, params)

    def linear(self, operation: Operation, operands: Operands, params: dict[str, Any]) -> Value:
        indices: tuple[Value, ...] = ()
        mask = None
        if operation is gather or operation is scatter:
            given = operands[1 if operation is gather else 2 :]
            indices = tuple(x if isinstance(x, Tracer) else np.array(x) for x in given)
        elif operation is sparse_product:
            indices = params["factor"].matrix.indptr, params["factor"].matrix.indices
        elif operation is select:
            condition = self.primals(operands)[2] != 0
            is_data = self._has_looked and _digest(condition) in self._decisions
            mask = _ANYTHING if is_data else self._mask(condition)
        return self._record(operation.name, operation, operands, params, indices, mask)

    def bilinear(self, operation: Operation, operands: Operands, params: dict[str, Any]) -> Value:
        mask = None
        if operation is matmul or operation is chain_matmul:
            constants = [x for x in operands if not self.owns(x)]
            mask = self._nonzeros(constants[0]) if constants else _ANYTHING
        return self._record(operation.name, operation, operands, params, mask=mask)

    def general(self, operation: Operation, operands: Operands, params: dict[str, Any]) -> Value:
        return self._record(operation.name, operation, operands, params)

    def constant(self, operation: Operation, operands: Operands, params: dict[str, Any]) -> Value:
        self._has_looked = True
        y = operation(*self.primals(operands), **params)
        if isinstance(plain := peek(y), np.ndarray | np.generic) and plain.dtype == bool:
            self._decisions.add(_digest(plain))
        return y

    def pin(self, tracer: Tracer) -> Value:
        self._has_looked = True
        return tracer.primal

    def _mask(self, entries: Value) -> Mask:
        return Mask(entries, self._has_looked or isinstance(entries, Tracer))

    def _nonzeros(self, factor: Value) -> Mask:
        mask = self._mask(factor != 0)
        return mask._replace(entries=None) if np.all(peek(mask.entries)) else mask


def _digest(condition: Value) -> int:
    """Equal for a condition and its negation. A collision only makes a pattern wider."""
    flat = np.ravel(peek(condition))
    return hash(np.packbits(flat ^ flat[:1]).tobytes()) + flat.size
