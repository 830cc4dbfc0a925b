"""Peaks. Their places are piecewise constant, and their sizes follow from the samples at those places."""

from typing import Any

import numpy as np

from duals._array.dispatch import on_values
from duals._array.functions.common import picked
from duals._scipy.rules import formula, loaded, piecewise_constant

_HOME = "scipy.signal._peak_finding_utils"

piecewise_constant(f"{_HOME}._local_maxima_1d", f"{_HOME}._select_by_peak_distance")


@formula(f"{_HOME}._peak_prominences")
def _prominences(x: Any, peaks: Any, wlen: int) -> Any:
    _, left, right = on_values(loaded(f"{_HOME}._peak_prominences"))(x, peaks, wlen)
    return picked(x, peaks) - np.maximum(picked(x, left), picked(x, right)), left, right


@formula(f"{_HOME}._peak_widths")
def _widths(x: Any, peaks: Any, fraction: Any, prominences: Any, *bases: Any) -> Any:
    *_, left, right = on_values(loaded(f"{_HOME}._peak_widths"))(x, peaks, fraction, prominences, *bases)
    height = picked(x, peaks) - prominences * fraction

    def crossing(outer: Any, inwards: int) -> Any:
        """Where the line from that sample to the next reaches the height. It stops at a base above that."""
        at = outer.astype(np.intp)
        low, high = picked(x, at), picked(x, np.clip(at + inwards, 0, len(x) - 1))
        return outer + inwards * np.where(
            low < height, (height - low) / np.where(low < high, high - low, 1), 0
        )

    left, right = crossing(np.floor(left), 1), crossing(np.ceil(right), -1)
    return right - left, height, left, right
