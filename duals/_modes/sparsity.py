"""An interpreter that notes all that the sparsity of a call depends on, and nothing else.

It rides on top of a forward pass or a tape, at the cost of a tuple for each step. Two calls with
the same `Outline` have the same pattern, which is how a pattern is reused and never stale.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from duals._core.operations import MOVING, Bilinear, Coupling, Linear, Operation
from duals._core.tags import MakeHandle, Tag, Tracer, look, pin
from duals._core.types import Operands, Params, Shape, Shaped
from duals._rules.structure import shape_of

_turns = itertools.count()


class Step(NamedTuple):
    name: str  # "input", "seed", or that of an operation which moves entries
    coupling: Coupling
    shape: Shape
    shapes: tuple[Shape, ...] = ()  # of the operands
    params: Params = {}  # noqa: RUF012
    parents: tuple[int | None, ...] = ()  # the step that made each operand; None for a constant


class Mask(NamedTuple):
    """The condition of a selection, or the nonzeros of a constant factor."""

    entries: Shaped | None  # None: it is data, and could be anything
    may_follow_data: bool  # whether it may have been computed from values that change with each call


_ANYTHING = Mask(None, True)


class Outline(NamedTuple):
    """The steps that lead to the results, inputs first. Index arrays and masks are by step number."""

    steps: list[Step]
    ends: list[tuple[int | None, Shape]]
    indices: dict[int, Operands]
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


def _same(a: object, b: object) -> bool:
    return a is b or (a is not None and b is not None and np.array_equal(look(a), look(b)))


class _Note:
    """A step as it is recorded. Nothing lists the notes, so those that lead nowhere are freed."""

    __slots__ = ("indices", "is_cotangent", "mask", "parents", "step", "turn")

    def __init__(
        self,
        step: Step,
        parents: Sequence["_Note | None"] = (),
        indices: Operands = (),
        mask: Mask | None = None,
    ) -> None:
        self.turn = next(_turns)
        self.step, self.parents, self.indices, self.mask = step, parents, indices, mask
        self.is_cotangent: bool = step.name == "seed" or any(note and note.is_cotangent for note in parents)


class Noted(Tracer):
    __slots__ = ("note",)
    tag: "Sparsity"

    def __init__(self, tag: "Sparsity", primal: Shaped, note: _Note) -> None:
        self.tag = tag
        self.primal = primal
        self.note = note


class Sparsity(Tag):
    """Follows the numbers of the tag just below it."""

    degree = 0  # it adds no order of derivative

    def __init__(self, make_handle: MakeHandle) -> None:
        super().__init__(make_handle)
        self.largest = 1  # entries in the largest value
        self._inputs: list[_Note] = []
        self._has_looked = False  # at a value, so that a constant may depend on the point
        self._decisions: set[int] = set()  # hashes of the results of comparisons

    def owns(self, value: object) -> TypeGuard[Noted]:
        return type(value) is Noted and value.tag is self

    def leaf(self, x: Tracer) -> Noted:
        self._below = x.tag
        self.largest = max(self.largest, x.size)
        self._inputs.append(_Note(Step("input", "none", x.shape)))
        return Noted(self, x, self._inputs[-1])

    def seed(self, cotangent: Shaped) -> Noted:
        """The start of a sweep. Following it shows which cotangents are zero at every point."""
        return Noted(self, cotangent, _Note(Step("seed", "none", cotangent.shape)))

    def outline(self, outputs: Sequence[Shaped]) -> Outline:
        ends = [y.note if self.owns(y) else None for y in outputs]
        live, waiting = set(self._inputs), list(ends)
        while waiting:
            if (note := waiting.pop()) is not None and note not in live:
                live.add(note)
                waiting += note.parents
        notes = sorted(live, key=lambda note: note.turn)
        number: dict[_Note | None, int] = {note: at for at, note in enumerate(notes)}
        return Outline(
            [Step._make((*note.step[:-1], tuple(map(number.get, note.parents)))) for note in notes],
            [(number.get(end), y.shape) for end, y in zip(ends, outputs, strict=True)],
            {at: note.indices for at, note in enumerate(notes) if note.indices},
            {at: note.mask for at, note in enumerate(notes) if note.mask},
        )

    def _record(
        self,
        operation: Operation,
        operands: Operands,
        params: Params,
        indices: Operands = (),
        mask: Mask | None = None,
    ) -> Shaped:
        y = operation(*self.primals(operands), **params)
        parents = [x.note if self.owns(x) else None for x in operands]
        coupling, shapes = operation.coupling, tuple(map(shape_of, operands))
        name = operation.name if coupling in MOVING else ""
        simple = {key: x for key, x in params.items() if coupling != "all" and isinstance(x, int | tuple)}

        def noted(part: Shaped) -> Shaped:
            note = _Note(Step(name, coupling, shape_of(part), shapes, simple), parents, indices, mask)
            if not (note.is_cotangent or self._below.owns(part)):
                return part
            self.largest = max(self.largest, part.size)
            return Noted(self, part, note)

        return tuple(map(noted, y)) if isinstance(y, tuple) else noted(y)

    elementwise = general = _record

    def linear(self, operation: Linear, operands: Operands, params: Params) -> Shaped:
        indices: Operands = ()
        mask = None
        if operation.coupling == "choice":
            condition: Any = self.primals(operands)[2] != 0
            is_data = self._has_looked and _digest(condition) in self._decisions
            mask = _ANYTHING if is_data else self._mask(condition)
        elif operation.coupling in MOVING and operation.arity:
            indices = tuple(x if isinstance(x, Tracer) else np.array(x) for x in operands[operation.arity :])
        elif operation.coupling == "sparse product":
            indices = params["factor"].matrix.indptr, params["factor"].matrix.indices
        return self._record(operation, operands, params, indices, mask)

    def bilinear(self, operation: Bilinear, operands: Operands, params: Params) -> Shaped:
        mask = None
        if operation.coupling == "product":
            constants = [x for x in operands if not self.owns(x)]
            # The zeros of a vector that weighs cotangents are multipliers', which the next call may lack.
            is_swept = any(self.owns(x) and x.note.is_cotangent for x in operands)
            is_fixed = constants and not (is_swept and 1 in shape_of(constants[0])[-2:])
            mask = self._nonzeros(constants[0]) if is_fixed else _ANYTHING
        return self._record(operation, operands, params, mask=mask)

    def constant(self, operation: Operation, operands: Operands, params: Params) -> Shaped:
        self._has_looked = True
        y = operation(*self.primals(operands), **params)
        if isinstance(plain := look(y), np.ndarray | np.generic) and plain.dtype == bool:
            self._decisions.add(_digest(plain))
        return y

    def pin(self, tracer: Tracer) -> Shaped:
        self._has_looked = True
        return tracer.primal

    def _mask(self, entries: Shaped) -> Mask:
        return Mask(entries, self._has_looked or isinstance(entries, Tracer))

    def _nonzeros(self, factor: Any) -> Mask:
        mask = self._mask(factor != 0)
        return mask._replace(entries=None) if np.all(look(mask.entries)) else mask


def _digest(condition: object) -> int:
    """Equal for a condition and its negation. A collision only makes a pattern wider."""
    flat = np.ravel(look(condition))
    return hash(np.packbits(flat ^ flat[:1]).tobytes()) + flat.size
