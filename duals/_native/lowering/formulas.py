"""Library routines that small formulas can stand in for, so that they fuse with their neighbours.

Each takes the traced operands and the result that NumPy gave, and returns None where it does not apply.
One for LAPACK takes LAPACK's steps, in double precision as NumPy does, and holds under a guard that
leaves to the library every matrix that is nearly singular, near the ends of the range, or not finite.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from duals._array.functions.constants import SEARCHES
from duals._core.conventions import quiet
from duals._core.tags import expect, is_hollow, peek, pin
from duals._core.types import Shape, Value
from duals._native.ir.graph import DOUBLE
from duals._native.lowering.step import Nodes, Step
from duals._rules.arithmetic import chain, multiply
from duals._rules.constant import isfinite, isnan
from duals._rules.exponential import log
from duals._rules.indexing import gather, index
from duals._rules.piecewise import absolute
from duals._rules.powers import sqrt
from duals._rules.reductions import amax, cumprod
from duals._rules.structure import concatenate, converted, reshaped, stack, sum_of_all, total, where
from duals._rules.windows import windows

ELIMINATIONS = ("cholesky", "solve", "linear_solve", "inv", "inverse_or_nan", "slogdet")
_ELIMINATION_NODES = 2_500  # a long loop of small solves turns to LAPACK after this many
_SMALL_MATRIX = 6  # the code for an elimination grows as the cube of this
_ALL = slice(None)
MARGIN = np.finfo(float).eps ** (2 / 3)  # a pivot of this relative size is far from rounding to 0
_VAST = 1e200  # between this and its reciprocal, no step overflows or loses digits to underflow


def lowered(step: Step) -> Nodes | None:
    trace, graph, name, before = step.trace, step.graph, step.operation.name, len(step.graph.nodes)
    if name in ELIMINATIONS and graph.elimination_nodes > _ELIMINATION_NODES:
        return None
    # Constants are traced too, or a view of one would become a constant of its own.
    operands = map(step.traced, map(peek, step.operands), step.args)
    if name == "opaque":  # whose formula is exact, and so no stand-in
        y = quiet().run(FORMULAS[name], step.y, *operands, function=step.params["function"])
    else:
        with graph.standing_in():
            y = quiet().run(FORMULAS[name], step.y, *operands, **step.params)
    if name in ELIMINATIONS:
        graph.elimination_nodes += len(graph.nodes) - before
    return None if y is None else tuple(map(trace.node, y)) if type(y) is tuple else trace.node(y)


def _holds(condition: Value) -> bool:
    """Whether `condition` is true throughout. If so, a guard keeps it so."""
    if is_hollow(condition):
        return bool(condition.tag.takes_formulas_on_trust) and expect(sum_of_all(~condition) == 0, True)
    return bool(np.all(peek(condition)) and pin(sum_of_all(~condition) == 0))


def _are_floats(y: Value, *operands: Value) -> bool:
    return all(x.size for x in (y, *operands)) and y.dtype.char in "fd"


def _searched(a: Value, v: Value, is_left: bool) -> Value:
    """By bisection, with no branches. NumPy puts NaN last, and has its own way with an unsorted `a`."""
    if not (a.dtype == v.dtype == DOUBLE and a.size and v.size):
        return None
    is_tested = a.size > 1 and not a.tag.is_a_body  # in which each trip would go through all of it
    if is_tested and not _holds(index(a, key=(..., slice(-1))) <= index(a, key=(..., slice(1, None)))):
        return None
    place, size = np.zeros(v.shape, np.intp)[()], a.size + 1
    while half := size // 2:
        entry = gather(a, place + (half - 1), trailing=0)
        is_before = (entry < v) | (isnan(v) & ~isnan(entry)) if is_left else (entry <= v) | isnan(v)
        place, size = where(is_before, place + half, place), size - half
    return place


def _of_values(y: Value, *operands: Value, function: Any) -> Value:
    if function in SEARCHES.values():
        return _searched(operands[0], operands[1], function is SEARCHES["left"])
    if function not in (np.any, np.all) or len(operands) != 1 or not operands[0].size:
        return None
    return sum_of_all(operands[0] != 0) > 0 if function is np.any else sum_of_all(operands[0] == 0) == 0


def _norm(y: Value, x: Value, *, axes: Shape) -> Value:
    """With a guard that no square leaves the range of floats."""
    if x.dtype.kind != "f" or not x.size:
        return None
    limits = np.finfo(x.dtype)
    low, high = np.sqrt(limits.tiny) / limits.eps, np.sqrt(limits.max) / 2
    length = sqrt(total(x * x, axes=axes))
    return length if _holds((length > low) & (length < high)) else None


def _prod(y: Value, x: Value) -> Value:
    return index(cumprod(x), key=(..., -1)) if _are_floats(y, x) else None


def _convolve(product: Callable[..., Value], y: Value, a: Value, b: Value, *, full: bool) -> Value:
    if not _are_floats(y, a, b):
        return None
    a, b = converted(a, y.dtype), converted(b, y.dtype)
    if full:
        a, b = (a, b) if a.shape[-1] >= b.shape[-1] else (b, a)
        if product is multiply and not _holds(isfinite(b)):  # or the padding would make NaN
            return None
        padding = np.zeros((*a.shape[:-1], b.shape[-1] - 1), a.dtype)
        a, b = concatenate(padding, a, padding, axis=-1), index(b, key=(..., slice(None, None, -1)))
    terms = product(windows(a, size=b.shape[-1]), index(b, key=(..., None, _ALL)))
    return total(terms, axes=(-1,))


def _eliminated(a: Value, *right: Value) -> tuple[list[list[Value]], Value] | None:
    """Elimination with partial pivoting: rows of coefficients and right-hand sides, and the swaps' sign."""
    size, sign = a.shape[-1], np.float64(1)
    a, *right_sides = (converted(x, DOUBLE) for x in (a, *right))
    largest, vast = amax(absolute(a), axes=(-2, -1), keepdims=True), _VAST ** (1 / size)
    is_sound, least = (largest > 1 / vast) & (largest < vast), largest * MARGIN
    rows = [
        [index(a, key=(..., slice(i, i + 1), slice(j, j + 1))) for j in range(size)]
        + [index(b, key=(..., slice(i, i + 1), _ALL)) for b in right_sides]
        for i in range(size)
    ]
    for k, pivot in enumerate(rows):
        for row in rows[k + 1 :]:
            swap = absolute(row[k]) > absolute(pivot[k])
            sign = where(swap, -sign, sign)
            for j in range(k, len(row)):
                pivot[j], row[j] = where(swap, row[j], pivot[j]), where(swap, pivot[j], row[j])
        is_sound = is_sound & (absolute(pivot[k]) > least)
        # A pivot that is small for its row magnifies the rounding errors in all later ones.
        least = least * absolute(functools.reduce(_larger, pivot[k:size]) * (1 / pivot[k]))
        for row in rows[k + 1 :]:
            factor = row[k] / pivot[k]
            for j in range(k + 1, len(row)):
                row[j] = row[j] - factor * pivot[j]
    return (rows, sign) if _holds(is_sound) else None


def _larger(a: Value, b: Value) -> Value:
    return where(absolute(a) > absolute(b), a, b)


def _is_small(y: Value, a: Value, *others: Value) -> bool:
    return a.shape[-1] <= _SMALL_MATRIX and _are_floats(y, a, *others)


def _solve(y: Value, b: Value, a: Value) -> Value:
    size = a.shape[-1]
    if not _is_small(y, a, b) or (eliminated := _eliminated(a, b)) is None:
        return None
    x: list[Value] = []
    for k, row in reversed(list(enumerate(eliminated[0]))):
        x.insert(0, _less_products(row[size], row[k + 1 : size], x) * (1 / row[k]))
    return converted(stack(*(index(row, key=(..., 0, _ALL)) for row in x), axis=-2), y.dtype)


def _det(y: Value, a: Value) -> Value:
    if not _is_small(y, a) or (eliminated := _eliminated(a)) is None:
        return None
    rows, product = eliminated
    for k, row in enumerate(rows):
        product = product * row[k]
    return converted(index(product, key=(..., 0, 0)), y.dtype)


def _slogdet(y: Value, a: Value) -> Value:
    if not _is_small(y[0], a) or (eliminated := _eliminated(a)) is None:
        return None
    rows, sign = eliminated
    logarithm: Value = 0.0
    for k, row in enumerate(rows):
        sign, logarithm = where(row[k] < 0, -sign, sign), logarithm + log(absolute(row[k]))
    return tuple(converted(index(part, key=(..., 0, 0)), y[0].dtype) for part in (sign, logarithm))


def _inv(y: Value, a: Value) -> Value:
    size = a.shape[-1]
    if size > _SMALL_MATRIX:
        return None
    return _solve(y, reshaped(np.eye(size), (1,) * (a.ndim - 2) + (size, size)), a)


def _cholesky(y: Value, a: Value) -> Value:
    size = a.shape[-1]
    if not _is_small(y, a):
        return None
    a, zero = converted(a, DOUBLE), np.zeros(a.shape[:-2])
    is_sound, kept = True, 1.0  # each pivot that cancels magnifies the rounding errors in all later ones
    rows: list[list[Value]] = []
    for i in range(size):
        row: list[Value] = []
        for j, above in enumerate(rows):
            row.append(_less_products(index(a, key=(..., i, j)), row, above[:j]) / above[j])
        entry = index(a, key=(..., i, i))
        square = _less_products(entry, row, row)
        is_sound, kept = (square > 1 / _VAST) & is_sound, kept * (square / entry)
        rows.append([*row, sqrt(square)])
    if not _holds(is_sound & (kept > MARGIN)):
        return None
    factor = stack(*(stack(*row, *[zero] * (size - len(row)), axis=-1) for row in rows), axis=-2)
    return converted(factor, y.dtype)


def _less_products(start: Value, first: list[Value], second: list[Value]) -> Value:
    for a, b in zip(first, second, strict=True):
        start = start - a * b
    return start


FORMULAS: dict[str, Callable[..., Value]] = {
    "opaque": _of_values,
    "norm": _norm,
    "det": _det,
    "prod": _prod,
    "convolve": functools.partial(_convolve, multiply),
    "chain_convolve": functools.partial(_convolve, chain),
    "solve": _solve,
    "linear_solve": _solve,
    "inv": _inv,
    "inverse_or_nan": _inv,
    "slogdet": _slogdet,
    "cholesky": _cholesky,
}
