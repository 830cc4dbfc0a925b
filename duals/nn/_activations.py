"""A layer's activation: one of a few names, which a file can hold, or any function."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

import duals
from duals._core.tags import running
from duals.errors import DualsError, DualsTypeError, DualsValueError

Activation: TypeAlias = str | Callable[[Any], Any]

NAMED: dict[str, Callable[[Any], Any]] = {
    "identity": lambda z: z,
    "relu": lambda z: np.maximum(z, 0.0),
    "sigmoid": lambda z: np.exp(-np.logaddexp(0.0, -z)),  # 1 / (1 + exp(-z)) overflows
    "softplus": lambda z: np.logaddexp(0.0, z),
    "tanh": np.tanh,
}
_WHOLE = "An activation gets a whole array. If it is a function of one number, wrap it in np.vectorize."


def check_activation(activation: object) -> None:
    if not (activation in NAMED if isinstance(activation, str) else callable(activation)):
        raise DualsValueError(
            f"Unknown activation {activation!r}. Give a function, or choose from {', '.join(NAMED)}."
        )


def name_of(activation: Activation) -> str | None:
    """The name that stands for exactly this activation, if there is one."""
    if isinstance(activation, str):
        return activation
    return "tanh" if activation is np.tanh or activation is duals.tanh else None


def label(activation: Activation) -> str:
    """What messages call it."""
    if isinstance(activation, str):
        return activation
    return getattr(activation, "__name__", type(activation).__name__)


def activated(activation: Activation, z: Any, at: int) -> Any:
    """The output of layer `at`, whose weighted sums are `z`."""
    check_activation(activation)  # it may have been edited
    if isinstance(activation, str):
        return NAMED[activation](z)
    function, shape = activation, z.shape
    if getattr(function, "__module__", None) == "math":  # whose functions take one number
        function = np.vectorize(function, otypes=[float])
    # Adapting does not follow the library's own code, so a transform's second attempt would not get here.
    if type(z) is not np.ndarray or running.adapted:
        function = duals.adapt(function)
    try:
        result = function(z)
    except (TypeError, ValueError) as error:
        if not isinstance(error, DualsError):
            error.add_note(_WHOLE)
        raise
    subject = f"The activation {label(activation)} of layer {at}"
    if not hasattr(result, "__array_function__") and not np.isscalar(result):
        raise DualsTypeError(f"{subject} must return an array, not {type(result).__name__}.")
    if np.shape(result) != shape:
        raise DualsValueError(
            f"{subject} must return the shape that it is given, {shape}, not {np.shape(result)}."
        )
    return result
