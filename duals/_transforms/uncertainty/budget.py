"""The result of `propagate`, and how it prints."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from duals._array.boundary import refuse_if_too_large
from duals._transforms.uncertainty.spreads import Spread
from duals._transforms.vectors import Names, entry_name, spans

T = TypeVar("T", covariant=True)
Array = NDArray[np.float64]

_MOST_ENTRIES = 10  # of an input, beyond which it has one row
_ENDS = 3  # a long result shows this many entries at each end
_HEADINGS = ("input", "value", "std", "slope", "share")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Uncertain(Generic[T]):
    """What `propagate` returns. It prints as an error budget.

    Attributes
    ----------
    value
        ``f(x)``.
    std
        The standard deviations, in the structure of ``f(x)``.

    Examples
    --------
    >>> total = duals.propagate(np.sum, [1.0, 2.0], std=[0.3, 0.4])
    >>> print(total.value, total.std, total.cov)
    3.0 0.5 [[0.25]]
    """

    __module__ = "duals"  # for pickles, even if the name has not been asked for

    value: T
    std: T
    _slopes: Array
    _units: Array  # the parts of a `Spread`, so that a pickle names no private class
    _scaled: Array
    _point: Array
    _values: Array
    _inputs: Names
    _outputs: Names

    @property
    def _spread(self) -> Spread:
        return Spread(self._units, self._scaled)

    @property
    def cov(self) -> Array:
        """The covariance of the entries of ``f(x)``, leaf after leaf. It is made when asked for."""
        refuse_if_too_large(len(self._values), len(self._values))
        terms = self._slopes * self._units
        product: Array = self._spread.weighted(terms) @ terms.T
        return (product + product.T) / 2

    def __repr__(self) -> str:
        count = len(self._values)
        if count <= 2 * _ENDS + 1:
            return "\n\n".join(map(self._budget, range(count)))
        first, last = (map(self._budget, range(start, start + _ENDS)) for start in (0, count - _ENDS))
        return "\n\n".join([*first, f"... {count - 2 * _ENDS:,} more ...", *last])

    def _budget(self, at: int) -> str:
        unit, terms = self._spread.terms(self._slopes[at])
        variance = np.maximum(self._spread.weighted(terms) @ terms, 0)
        rows = [
            (*row, f"{part / variance:.1%}" if variance else "")
            for *row, part in self._rows(self._slopes[at], terms, variance)
        ]
        widths = [max(map(len, column)) for column in zip(_HEADINGS, *rows, strict=True)]
        result = _rounded(self._values[at], unit * math.sqrt(variance))
        lines = [f"{entry_name(self._outputs, at)} = {result}"]
        for name, *cells in (_HEADINGS, *rows):
            lines.append("  ".join(["", name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip())
        return "\n".join(lines)

    def _rows(self, slopes: Array, terms: Array, variance: float) -> Iterator[tuple[Any, ...]]:
        """The texts of each row, and its part of the variance."""
        variances = self._spread.diagonal
        parts = terms * variances * terms
        for (name, _), span in zip(self._inputs, spans(shape for _, shape in self._inputs), strict=True):
            if (size := span.stop - span.start) > _MOST_ENTRIES:
                yield f"{name} ({size:,} entries)", "", "", "", parts[span].sum()
                continue
            for at in range(span.start, span.stop):
                numbers = (
                    f"{self._point[at]:.6g}",
                    f"{self._units[at] * math.sqrt(variances[at]):.3g}",
                    f"{slopes[at] + 0.0:.4g}",
                )
                yield entry_name(self._inputs, at), *numbers, parts[at]
        if np.count_nonzero(self._scaled) > np.count_nonzero(variances):
            yield "(correlations)", "", "", "", variance - parts.sum()


def _rounded(value: float, std: float) -> str:
    """`std` to two digits, and `value` to the same place."""
    if not 0 < std < math.inf or not 0 < abs(value) < math.inf:
        return f"{value:.6g} ± {std:.2g}"
    digits = 2 + math.floor(math.log10(abs(value))) - math.floor(math.log10(float(f"{std:.2g}")))
    return " ± ".join(
        f"{x:#.{min(max(n, 1), 17)}g}".replace(".e", "e").rstrip(".") for x, n in ((value, digits), (std, 2))
    )
