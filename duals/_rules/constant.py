"""Piecewise constant operations: comparisons, logic and rounding."""

from collections.abc import Callable
from typing import Any

import numpy as np

from duals._core.operations import Constant
from duals._core.types import Value

less, less_equal = Constant(np.less), Constant(np.less_equal)
greater, greater_equal = Constant(np.greater), Constant(np.greater_equal)
equal, not_equal = Constant(np.equal), Constant(np.not_equal)
isnan, isinf, isfinite = Constant(np.isnan), Constant(np.isinf), Constant(np.isfinite)

logical_and, logical_or = Constant(np.logical_and), Constant(np.logical_or)
logical_xor, logical_not = Constant(np.logical_xor), Constant(np.logical_not)
bitwise_and, bitwise_or = Constant(np.bitwise_and), Constant(np.bitwise_or)
bitwise_xor, invert = Constant(np.bitwise_xor), Constant(np.invert)

floor, ceil = Constant(np.floor), Constant(np.ceil)
trunc, rint = Constant(np.trunc), Constant(np.rint)
sign, signbit = Constant(np.sign), Constant(np.signbit)
floor_divide, spacing = Constant(np.floor_divide), Constant(np.spacing)


NO_ARRAY = object()  # for a result that compiled code can only return, such as a sparse matrix


def _detach(x: Value, *, dtype: Any = None) -> Value:
    """A fresh copy, perhaps in another dtype."""
    return np.array(x, dtype=dtype)[()]


def _opaque(*operands: Value, function: Callable[..., Any], name: str, gives: Value = None) -> Value:
    """Any function of the values alone, such as `argsort`. `jit` calls it again, and reports it by `name`.

    One that would fail on made-up values says what it `gives`: an array of the same form, or `NO_ARRAY`.
    """
    return function(*operands)


detach = Constant(_detach)
opaque = Constant(_opaque)
