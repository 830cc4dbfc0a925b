"""What the functions of np.linalg do with their arguments and results."""

import functools
from typing import Any

import numpy as np

from duals._array.boundary import as_float_input
from duals._array.handle import wrap
from duals._core.tags import pin
from duals._core.types import Value
from duals._core.wrapper import Function
from duals._rules.constant import opaque
from duals.errors import DualsError


class DualsLinAlgError(DualsError, np.linalg.LinAlgError):
    """An array of a shape that this function of np.linalg does not take."""


def matrices(x: Any, square: bool = False) -> Value:
    """The value of a matrix, or of a stack of them."""
    value = as_float_input(x)
    if value.ndim < 2 or (square and value.shape[-1] != value.shape[-2]):
        wanted = "square matrix" if square else "matrix"
        raise DualsLinAlgError(f"Expected a {wanted}, or a stack of them, but got shape {value.shape}.")
    return value


@functools.cache
def _result_class(function: Function) -> Any:
    """NumPy exports no name for its named tuples."""
    return type(function(np.ones((1, 1))))


def named(function: Function, *values: Value) -> Any:
    """`values`, or their handles, in the named tuple that `function` returns."""
    return _result_class(function)(*map(wrap, values))


def decide(test: Function, *values: Value) -> bool:
    """A test of the plain values, for a branch in Python. `jit` guards on the answer alone."""
    return bool(pin(opaque(*values, function=test, name="tests of eigenvalues or rank")))
