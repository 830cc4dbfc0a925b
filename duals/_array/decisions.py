"""Tests of a number that carries a derivative. One that is too close to call leaves a doubt.

Whatever follows from ``k != 0`` at 0, or from ``abs(step) > 1e-12`` at the end of a loop, holds for this
point, but perhaps not for the points beside it, on which the slope depends.
"""

from collections.abc import Callable

import numpy as np

from duals._core.conventions import doubt_if, quiet
from duals._core.notes import Doubt, doubt, is_watched
from duals._core.tags import Tracer, is_active, without_derivatives
from duals._rules.constant import isnan
from duals._rules.piecewise import absolute
from duals._typing import Value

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

_CLOSE = 1e-4  # relative, as the last steps of a bisection leave two numbers
_SMALL = 1e-3  # up to this, a bound may be a tolerance
_FAR_BELOW = 1e-9  # a number this much below any bound may have converged

Test = Callable[..., Value]


def _is_near(size: Value, gap: Value, bound: Value) -> Value:
    """Whether a number of this `size` is close to a `bound`, or within it as within a tolerance."""
    is_within = ((size <= bound) & (bound <= _SMALL)) | ((size < _FAR_BELOW * bound) & (size > 0))
    return ((gap <= _CLOSE * bound) | is_within) & (bound < np.inf)


def _near(a: Value, b: Value) -> Value:
    """For an `a` that carries the derivative."""
    size = absolute if isinstance(a, Tracer) or isinstance(b, Tracer) else abs
    return _is_near(size(a), size(a - b), size(b))


def _weigh(a: Value, b: Value, is_ordering: bool) -> None:
    if not is_active(a) or (is_active(b) and is_ordering and np.ndim(b) > np.ndim(a)):
        if not is_active(b):
            return
        a, b = b, a
    is_mutual = is_active(b)
    a, b = without_derivatives(a), without_derivatives(b)
    if not is_ordering or (not isinstance(b, Tracer) and np.ndim(b) == 0 and b == 0):
        return doubt_if(a == b, TIE)
    if type(a) is np.float64 and isinstance(b, float | int):  # in a tenth of the time
        a, b = float(a), float(b)
        is_near = _near(a, b) or (is_mutual and _near(b, a))
        return doubt(TIE if a == b else MARGIN) if is_near else None
    doubt_if(quiet().run(_near, a, b), MARGIN)
    if is_mutual:
        doubt_if(quiet().run(_near, b, a), MARGIN)


def comparison(operation: Test, is_ordering: bool) -> Test:
    def compare(a: Value, b: Value) -> Value:
        result = operation(a, b)
        if is_watched():
            _weigh(a, b, is_ordering)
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


def note_nan(x: Value) -> None:
    """`x` is being tested for NaN, as after sin(t) / t, which is then given its limit."""
    if is_active(x) and is_watched():
        doubt_if(isnan(without_derivatives(x)), TIE)


def note_match(found: Value, *values: Value, reason: Doubt = TIE) -> None:
    """`found` marks where a test has taken `values` to be equal."""
    if any(map(is_active, values)) and is_watched():
        doubt_if(found, reason)
