"""Indices that are affine in the variables of a loop nest."""

from collections.abc import Iterable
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


def divided(position: Affine, divisor: int) -> tuple[Position, int] | None:
    """The quotient and the remainder, if the remainder is the same in every pass."""
    if any(step % divisor for _, step in position.terms):
        return None
    offset, remainder = divmod(position.offset, divisor)
    return Affine(offset, tuple((loop, step // divisor) for loop, step in position.terms)), remainder


def bounds(position: Position) -> tuple[int, int]:
    """The least and the greatest value."""
    if isinstance(position, int):
        return position, position
    reaches = [step * (loop.extent - 1) for loop, step in position.terms]
    return position.offset + sum(min(r, 0) for r in reaches), position.offset + sum(
        max(r, 0) for r in reaches
    )


def step_of(position: Position, loop: Loop) -> int:
    return 0 if isinstance(position, int) else dict(position.terms).get(loop, 0)


def moved(position: Position, by: dict[Loop, int]) -> Position:
    """`position` some passes further on."""
    return scaled(position, 1, sum(step_of(position, loop) * passes for loop, passes in by.items()))


def loops_of(position: Position) -> frozenset[Loop]:
    return frozenset() if isinstance(position, int) else frozenset(loop for loop, _ in position.terms)


def is_fixed(index: Index) -> bool:
    return all(type(position) is int for position in index)
