"""A user's function as SciPy's solver gets it, and tests of one that stores something between its calls."""

import contextlib
import copy
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from duals._adapt.runtime import calls
from duals._solvers.reach import Baseline

_SAMPLES = 32  # calls are kept, and then ever fewer
_ALIKE = 1e-5  # a warm start changes a result by less
_JOLTS = (0.25, -0.125)


class OnValues(calls.HandedOut):
    """Its results are `stripped` of their derivatives."""

    def __init__(self, f: Any, stripped: Callable[[Any], Any]) -> None:
        super().__init__(f)
        vars(self).update(_stripped=stripped, _count=itertools.count(), _samples=[])

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        at = next(self._count)
        kept = None if at % (1 + at // _SAMPLES) else [x.copy() if type(x) is np.ndarray else x for x in args]
        result = self._stripped(super().__call__(*args, **kwargs))
        if kept:
            self._samples.append((kept, copy.copy(result)))
        return result

    def has_a_memory(self, before: Baseline, after: Baseline) -> bool:
        """Whether some of its calls would go otherwise in the state `before` or `after` all of them."""
        pairs = []
        try:
            for state, (args, result) in itertools.product((before, after), self._samples):
                state.restore(tallies=False)
                pairs.append([np.asarray(x, complex).ravel() for x in (result, self(*args))])
        finally:
            after.restore()
        first, again = np.nan_to_num(np.concatenate(pairs, axis=1))
        return bool(np.any(abs(again - first) > _ALIKE * (abs(first) + abs(first).mean())))

    def jolt(self) -> None:
        """Make some calls again on other numbers, so that it stores other things."""
        for (args, _), size in itertools.product(self._samples, _JOLTS):
            with contextlib.suppress(Exception), np.errstate(all="ignore"):
                self(*_moved(args, size))


def _moved(x: Any, size: float) -> Any:
    if type(x) in (list, tuple):
        return type(x)(_moved(item, size) for item in x)
    is_float = isinstance(x, float) or (type(x) is np.ndarray and x.dtype.kind in "fc")
    return x * (1 + size) + size**2 / 100 if is_float else x
