"""Which columns can share a forward direction, and which rows a reverse one.

Columns of one colour have no row in common, so their sum can be taken apart again. A colour of -1
means that a column or row is in no direction. Patterns are boolean CSR arrays with sorted indices.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np

from duals._core.types import Mode, Value

_TAPING = 2  # what reverse mode costs before its first sweep, in directions
_MOST_TRIALS = 20_000  # of the multipliers of a lattice


class Colouring(NamedTuple):
    """Entry e of the pattern is at place ``places[e]`` of direction ``directions[e]``.

    The forward directions come first. Their places are rows, and those of the others are columns.
    """

    columns: Value
    rows: Value
    directions: Value
    places: Value


def count(colours: Value) -> int:
    return int(colours.max(initial=-1)) + 1


def _lengths(pattern: Any) -> Value:
    return np.diff(pattern.indptr)


def _longest(pattern: Any) -> int:
    """No colouring of the columns has fewer colours than this."""
    return int(_lengths(pattern).max(initial=0))


def row_numbers(pattern: Any) -> Value:
    return np.repeat(np.arange(pattern.shape[0]), _lengths(pattern))


def colour_columns(pattern: Any) -> Value:
    least, used = _longest(pattern), np.bincount(pattern.indices, minlength=pattern.shape[1]) > 0
    if least == used.sum():
        return np.where(used, np.cumsum(used) - 1, -1)
    colours = _lattice(pattern, range(least, least + 1))
    if colours is None:
        greedy = _greedy(pattern)
        colours = _lattice(pattern, range(least + 1, min(count(greedy), 2 * least)))
        colours = greedy if colours is None else colours
    return np.where(used, colours, -1)


def _greedy(pattern: Any) -> Value:
    """Each column in turn takes the first colour that none of its rows has. The work is linear."""
    by_column = pattern.tocsc()
    rows, taken, colours = memoryview(by_column.indices), [0] * pattern.shape[0], []
    for start, stop in itertools.pairwise(by_column.indptr.tolist()):
        mine, forbidden = rows[start:stop], 0
        for row in mine:
            forbidden |= taken[row]
        bit = ~forbidden & (forbidden + 1)
        for row in mine:
            taken[row] |= bit
        colours.append(bit.bit_length() - 1)
    return np.array(colours, np.int64)


def _lattice(pattern: Any, counts: range) -> Value:
    """A colouring such as (i + 2 j) mod 5, if the columns are the points of a grid and one fits.

    Greedy colouring needs 7 directions for the five-point stencil, and 12 or more for the seven-point one.
    """
    longest = np.flatnonzero(_lengths(pattern) == _longest(pattern))
    middle = longest[len(longest) // 3]
    stencil = pattern.indices[pattern.indptr[middle] : pattern.indptr[middle + 1]].astype(np.int64)
    strides = [1]
    for offset in (stencil - stencil[len(stencil) // 2]).tolist():
        if offset > 3 * strides[-1] and offset % strides[-1] == 0:
            strides.append(offset)

    def coordinates(columns: Value) -> Value:
        wholes = [columns // stride for stride in strides]
        steps = zip(wholes, wholes[1:], strides, strides[1:], strict=False)
        return np.array([*(low - high * (long // short) for low, high, short, long in steps), wholes[-1]])

    sample = coordinates(stencil)
    for colours in counts:
        if colours ** (len(strides) - 1) * len(stencil) > _MOST_TRIALS:
            break
        trials = np.array([(1, *rest) for rest in itertools.product(range(colours), repeat=len(strides) - 1)])
        fits = np.diff(np.sort(trials @ sample % colours), axis=1).all(axis=1)
        if fits.any():
            found = trials[fits.argmax()] @ coordinates(np.arange(pattern.shape[1])) % colours
            keys = np.sort(row_numbers(pattern) * colours + found[pattern.indices], kind="stable")
            return found if np.diff(keys).all() else None
    return None


def _long_rows(pattern: Any, overhead: int) -> tuple[int, Value]:
    """The fewest directions to hope for, and the long rows that must go another way for that.

    That way has an `overhead`. The lengths to cut at are each less than half of the one before.
    """
    lengths, longest = _lengths(pattern), _longest(pattern)
    cuts: list[int] = []
    for length in np.flatnonzero(np.bincount(lengths))[::-1].tolist():
        if not cuts or 2 * length < cuts[-1]:
            cuts.append(length)
    options = [(cut + _height(pattern[lengths > cut]) + overhead, cut) for cut in cuts[1:]]
    cost, cut = min([(longest, longest), *options])
    return cost, lengths > cut


def _height(pattern: Any) -> int:
    """The most entries in one column."""
    return int(np.bincount(pattern.indices).max(initial=0))


def _split(pattern: Any, long: Value) -> tuple[Value, Value]:
    """Colours for the columns without the `long` rows, and for those rows."""
    rows = np.full(pattern.shape[0], -1)
    if not long.any():
        return colour_columns(pattern), rows
    rows[long] = colour_columns(pattern[long].T.tocsr())
    return colour_columns(pattern[~long]), rows


def for_jacobian(pattern: Any, mode: Mode) -> Colouring:
    """By columns, by rows, or the long rows in reverse and the rest forward, or the other way round."""
    if mode == "reverse":
        return _by_columns_and_rows(pattern, np.ones(pattern.shape[0], bool))
    cost, long = _long_rows(pattern, _TAPING)
    if mode == "forward" or _longest(pattern) <= 2 * _TAPING:
        return _by_columns_and_rows(pattern, np.zeros(pattern.shape[0], bool))
    best = None
    if _height(pattern) + _TAPING >= cost:
        best = _by_columns_and_rows(pattern, long)
        if (cost := _cost(best)) <= _longest(pattern) <= 3 * _TAPING:
            return best
    flipped = pattern.T.tocsr()
    hope, tall = _long_rows(flipped, _TAPING)
    if best is None or hope + _TAPING < cost:
        rows, columns = _split(flipped, tall)
        other = _entries(pattern, columns, rows, ~tall[pattern.indices])
        best = best if best is not None and cost <= _cost(other) else other
    return best


def _cost(colouring: Colouring) -> int:
    sweeps = count(colouring.rows)
    return count(colouring.columns) + (sweeps and sweeps + _TAPING)


def _by_columns_and_rows(pattern: Any, long: Value) -> Colouring:
    return _entries(pattern, *_split(pattern, long), np.repeat(long, _lengths(pattern)))


def _entries(pattern: Any, columns: Value, rows: Value, in_reverse: Value) -> Colouring:
    i, j = row_numbers(pattern), pattern.indices
    directions, places = columns[j], i.copy()
    directions[in_reverse], places[in_reverse] = count(columns) + rows[i[in_reverse]], j[in_reverse]
    return Colouring(columns, rows, directions, places)


def for_hessian(pattern: Any) -> Colouring:
    """Forward only. The long rows are read from their columns, which have colours of their own."""
    _, long = _long_rows(pattern, 0)
    colours = np.full(len(long), -1)
    colours[~long] = colour_columns(pattern[~long][:, ~long] if long.any() else pattern)
    if long.any():
        colours[long] = count(colours) + colour_columns(pattern[:, long])
    # An entry and its mirror image are read from one place, so the result is exactly symmetric.
    i, j = row_numbers(pattern), pattern.indices
    mirrored = np.where(long[i] == long[j], i > j, long[i])
    return Colouring(
        colours, np.full(len(long), -1), colours[np.where(mirrored, i, j)], np.where(mirrored, j, i)
    )
