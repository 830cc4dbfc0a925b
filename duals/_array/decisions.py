"""Tests of a number that carries a derivative. One that is too close to call leaves a doubt.

Whatever follows from ``k != 0`` at 0, or from ``abs(step) > 1e-12`` at the end of a loop, holds for this
point, but perhaps not for the points beside it, on which the slope depends.
"""

from collections.abc import Callable

import numpy as np

from duals._core.conventions import doubt_if, sealed
from duals._core.notes import Doubt, doubt, innermost, is_watched
from duals._core.operations import Effect
from duals._core.tags import Tracer, is_active, peek, running_trace, without_derivatives
from duals._core.types import Value
from duals._rules.constant import isfinite
from duals._rules.piecewise import absolute

TIE = Doubt(
    "decision",
    "a test of a number that carries a derivative is at a tie",
    "Drop the special case, or give it the first terms of the series. If it is a cache, differentiate the "
    "function behind it, and use duals.value_and_grad to get both results from one run.",
)
MARGIN = Doubt(
    "decision",
    "a test of a number that carries a derivative is within a tolerance",
    "If it ends a search or an iteration, solve the equation with duals.root. If it skips a small term, "
    "keep the first terms of the series. If it is a cache, differentiate the function behind it.",
)
CLOSE = Doubt(
    "tolerance",
    "a number that carries a derivative is rounded to many digits, or found to be close to another",
    "If that selects a special case, give it the first terms of the series. If it is a cache, differentiate "
    "the function behind it.",
)
TEXT = Doubt(
    "text",
    "a number that carries a derivative becomes text, which holds none",
    "Pass the number itself. If another program reads the text, give that step a rule in duals.registry.",
)

_CLOSE = 1e-4  # relative, as the last steps of a bisection leave two numbers
_SMALL = 1e-3  # up to this, a bound may be a tolerance
_FAR_BELOW = 1e-9  # a number this much below a bound of up to 1 may have converged too
MANY_SIGNS = 8
_MANY_DIGITS = 5

Test = Callable[..., Value]


def _near(a: Value, b: Value, count: int) -> Value:
    """Where `a` is close to `b`, or within it as a tolerance. Of many entries, some are close by chance."""
    is_traced = isinstance(a, Tracer) or isinstance(b, Tracer)
    size = absolute if is_traced else abs
    bound = size(b)
    crowd = getattr(running_trace(), "crowd", 1) if is_traced else 1
    near = size(a - b) < bound * (_CLOSE / count / crowd)
    if count == 1:
        near = near | ((size(a) < _FAR_BELOW * bound) & (a != 0) & (bound <= 1))
    if type(bound) is float and bound > _SMALL:
        return near
    return near | ((size(a) <= bound) & (bound <= _SMALL))


def _weigh_sign(x: Value) -> None:
    doubt_if(x == 0, TIE)
    if x.dtype.kind == "f" and x.size:
        weigh_size(x) if isinstance(x, Tracer) else _weigh_size(x)


def has_shrunk(size: Value, count: Value, largest: Value) -> Value:
    """Zero gives no scale, but the residuals of a search shrink far below those that it began with."""
    return (count >= MANY_SIGNS) & (size * count < 10 * _CLOSE * largest)


def _weigh_size(x: Value) -> None:
    if isinstance(x, Tracer) and x.is_hollow:
        return x.tag.note_sign(x)
    x = peek(x)
    size = float(max(x.max(), -x.min()) if x.ndim else abs(x))
    for notes in innermost() if size < np.inf else ():
        count, largest = notes.signs
        notes.signs = count + 1, max(size, largest)
        if has_shrunk(size, count, largest):
            doubt(MARGIN)


weigh_size = Effect(_weigh_size)


def _weigh(a: Value, b: Value, is_ordering: bool, count: int) -> None:
    is_mutual = is_active(b)
    if not is_active(a):
        if not is_mutual:
            return
        a, b, is_mutual = b, a, False
    a, b = without_derivatives(a), without_derivatives(b)
    if isinstance(b, float | int):
        if is_ordering and not b:
            return _weigh_sign(a)
        a, b = float(a) if type(a) is np.float64 else a, float(b)  # Python's floats take a tenth of the time
    if not is_ordering or (type(a) is type(b) is float and a == b):
        return doubt_if(a == b, TIE)
    if count:
        doubt_if(sealed().run(_near, a, b, count), MARGIN)
    if count and is_mutual:
        doubt_if(sealed().run(_near, b, a, count), MARGIN)


def comparison(operation: Test, is_ordering: bool) -> Test:
    def compare(a: Value, b: Value) -> Value:
        result = operation(a, b)
        if is_watched():
            _weigh(a, b, is_ordering, result.size)
        return result

    return compare


def noting(note: Callable[[Value], None], operation: Test) -> Test:
    def test(*values: Value) -> Value:
        for x in values:
            note(x)
        return operation(*values)

    return test


def note_truth(x: Value) -> None:
    """`x` is being tested for zero."""
    if is_active(x) and is_watched():
        doubt_if(without_derivatives(x) == 0, TIE)


def note_sign(x: Value) -> None:
    if is_active(x) and is_watched():
        _weigh_sign(without_derivatives(x))


def note_rounding(x: Value, digits: int) -> None:
    if digits >= _MANY_DIGITS and is_active(x):
        doubt(CLOSE)


def note_nan(x: Value) -> None:
    """`x` is being tested for NaN or infinity, as after sin(t) / t, which is then given its limit."""
    if is_active(x) and is_watched():
        doubt_if(~isfinite(without_derivatives(x)), TIE)


def note_match(found: Value, *values: Value, reason: Doubt = TIE) -> None:
    """`found` marks where a test has taken `values` to be equal."""
    if any(map(is_active, values)) and is_watched():
        doubt_if(found, reason)
