"""What all splines share: the piece that a point is in, and the B-splines that are not zero there.

On a knot the piece is that to the right, as for SciPy's own derivatives, and on the last knot the last piece.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from duals._array.functions.common import as_dtype, picked
from duals._array.handle import as_value, wrap
from duals._core.wrapper import Function
from duals._rules.indexing import scatter
from duals._scipy.parts import fixed, polished, require

_SETTLED = 1e-7  # of the spline's span: a Newton step from a simple root is far shorter


def doubles(x: Any) -> Any:
    """As a vector, which is how compiled code reads it."""
    return np.ravel(as_dtype(x, float))


def piece(edges: Any, x: Any) -> Any:
    """The first and the last reach to infinity."""
    return np.searchsorted(fixed(edges[1:-1]), fixed(x), "right")


def within(low: Any, high: Any, x: Any, extrapolate: Any = False) -> Any:
    x = fixed(x)
    return ~np.isnan(x) if extrapolate else (x >= fixed(low)) & (x <= fixed(high))


def clamped(t: Any, k: int, x: Any) -> Any:
    """At an end itself, the slope is that from inside."""
    return np.where(fixed(x) < fixed(t[k]), t[k], np.where(fixed(x) > fixed(t[-k - 1]), t[-k - 1], x))


def basis(t: Any, k: int, x: Any, first: Any, nu: int = 0) -> Any:
    """The `nu`-th derivatives of the B-splines `first` to ``first + k``, along a new last axis.

    By Cox and de Boor, each B-spline gives a share to two of the next degree. So does its derivative.
    """
    knots = {at: picked(t, first + at) for at in range(1, 2 * k + 1)}
    splines = [np.full(np.shape(x), float(nu <= k))]
    for degree in range(1, k + 1):
        raised: list[Any] = [0.0]
        for at, spline in enumerate(splines, k + 1):
            low, high = knots[at - degree], knots[at]
            share = spline / np.where(fixed(high) == fixed(low), np.inf, high - low)
            falling, rising = (-degree, degree) if degree > k - nu else (high - x, x - low)
            raised[-1:] = raised[-1] + share * falling, share * rising
        splines = raised
    return np.stack(splines, -1)


class Design(NamedTuple):
    """A matrix with a row for each point and a column for each B-spline, by its few entries in each row."""

    columns: Any
    entries: Any

    def times(self, c: Any) -> Any:
        entries = self.entries.reshape(self.entries.shape + (1,) * (c.ndim - 1))
        return np.sum(entries * picked(c, self.columns, 0), 1)


def design(t: Any, k: int, x: Any, nu: int = 0) -> Design:
    first = piece(t[k : len(t) - k], x)
    return Design(first[:, None] + np.arange(k + 1), basis(t, k, x, first, nu))


def product(factors: Sequence[Design], strides: Sequence[int]) -> Design:
    """That of a tensor product, whose coefficients lie these `strides` apart along each axis."""
    count = len(factors[0].columns)
    columns, entries = np.zeros((count, 1), np.intp), np.ones((count, 1))
    for factor, stride in zip(factors, strides, strict=True):
        columns = (columns[:, :, None] + int(stride) * factor.columns[:, None]).reshape(count, -1)
        entries = (entries[:, :, None] * factor.entries[:, None]).reshape(count, -1)
    return Design(columns, entries)


def areas(t: Any, k: int, a: Any, b: Any) -> Any:
    """Under each B-spline. Its antiderivative is a multiple of the sum of all later ones of degree k + 1."""
    ends = clamped(t, k, np.concatenate([doubles(a), doubles(b)]))
    columns, entries = design(np.concatenate([t[:1], t, t[-1:]]), k + 1, ends)
    is_later = columns > np.arange(len(t) - k - 1)[:, None, None]
    sums = np.sum(np.where(is_later, entries, 0), -1)
    return (sums[:, 1] - sums[:, 0]) * (t[k + 1 :] - t[: -k - 1]) / (k + 1)


def summed(shape: tuple[int, ...], terms: Any, *places: Any) -> Any:
    """An array of zeros, with the `terms` added at these `places` on its first axes."""
    base, trailing = np.zeros(shape, terms.dtype), len(shape) - len(places)
    return wrap(scatter(base, as_value(terms), *map(as_value, places), trailing=trailing, add=True))


def crossings(roots: Any, spline: Function, span: Any, *inputs: Any) -> Any:
    """The plain `roots` of ``spline(x, nu)``, with their derivatives by its `inputs`."""
    slopes = fixed(spline(roots, 1))
    require(
        lambda step, span: np.all(abs(step) <= _SETTLED * abs(span)),
        spline(roots, 0) / slopes,
        span,
        otherwise="A root of this spline is at a jump, or where its slope is zero, and so has no derivative.",
    )
    return polished(roots, lambda x: -spline(x, 0) / slopes, *inputs)
