"""Indices that are affine in the variables of a loop nest."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Loop(NamedTuple):
    """A variable from 0 to `extent`. Loops of one extent in a nest are told apart by `rank`."""

    extent: int
    rank: int


class Affine(NamedTuple):
    offset: int
    terms: tuple[tuple[Loop, int], ...]


Position = int | Affine  # along one axis; an int wherever no loop is involved
Index = tuple[Position, ...]


def variable(loop: Loop) -> Affine:
    return Affine(0, ((loop, 1),))


def scaled(position: Position, factor: int, offset: int = 0) -> Position:
    """``position * factor + offset``."""
    if isinstance(position, int):
        return position * factor + offset
    return linear([position], [factor], offset)


def linear(positions: Iterable[Position], factors: Iterable[int], offset: int = 0) -> Position:
    terms: dict[Loop, int] = {}
    for position, factor in zip(positions, factors, strict=True):
        if isinstance(position, int):
            offset += position * factor
            continue
        offset += position.offset * factor
        for loop, step in position.terms:
            terms[loop] = terms.get(loop, 0) + step * factor
    kept = tuple(sorted(term for term in terms.items() if term[1]))
    return Affine(offset, kept) if kept else offset


def divided(position: Position, divisor: int) -> tuple[Position, int] | None:
    """The quotient and the remainder, if the remainder is the same in every pass."""
    if isinstance(position, int):
        return divmod(position, divisor)
    if any(step % divisor for _, step in position.terms):
        return None
    offset, remainder = divmod(position.offset, divisor)
    return Affine(offset, tuple((loop, step // divisor) for loop, step in position.terms)), remainder


def bounds(position: Position) -> tuple[int, int]:
    """The least and the greatest value."""
    if isinstance(position, int):
        return position, position
    start, reaches = position.offset, [step * (loop.extent - 1) for loop, step in position.terms]
    return start + sum(min(r, 0) for r in reaches), start + sum(max(r, 0) for r in reaches)


def step_of(position: Position, loop: Loop) -> int:
    return 0 if isinstance(position, int) else dict(position.terms).get(loop, 0)


def moved(position: Position, by: dict[Loop, int]) -> Position:
    """`position` some passes further on."""
    return scaled(position, 1, sum(step_of(position, loop) * passes for loop, passes in by.items()))


def loops_of(position: Position) -> frozenset[Loop]:
    return frozenset() if isinstance(position, int) else frozenset(loop for loop, _ in position.terms)


def is_fixed(index: Index) -> bool:
    return all(type(position) is int for position in index)


def along(index: Index, axis: int, factor: int, offset: int) -> Index:
    """`index`, scaled on one axis."""
    return (*index[:axis], scaled(index[axis], factor, offset), *index[axis + 1 :])


def aligned(index: Index, shape: Sequence[int]) -> Index:
    """`index` as broadcasting passes it on to an array of `shape`."""
    return tuple(p if n > 1 else 0 for p, n in zip(index[len(index) - len(shape) :], shape, strict=True))


def c_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
