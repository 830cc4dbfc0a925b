"""The error function as the standard library computes it, for users who have no SciPy."""

import math
from collections.abc import Callable

import numpy as np

from duals._core.operations import Elementwise
from duals._core.types import Value
from duals._rules.exponential import exp

_PEAK = 2 / math.sqrt(math.pi)  # the slope of erf at 0


def _each(function: Callable[[float], float]) -> Callable[[Value], Value]:
    loop = np.frompyfunc(function, 1, 1)
    return lambda x: np.asarray(loop(x), np.result_type(x, 1.0))[()]


# The table has SciPy's versions of these.
math_erf = Elementwise(_each(math.erf), lambda y, x: _PEAK * exp(-x * x), name="math_erf")
math_erfc = Elementwise(_each(math.erfc), lambda y, x: -_PEAK * exp(-x * x), name="math_erfc")
