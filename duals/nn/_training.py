"""Optimisers, and the minibatch training loop."""

import contextlib
import functools
import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import duals
from duals._core.extras import require
from duals.errors import DualsError, DualsTypeError, DualsValueError
from duals.nn._network import Network, Params, as_numbers, is_count, squared_loss


class DivergedError(DualsError, FloatingPointError):
    """The loss is no longer finite."""

    history: NDArray[np.float64]


def _each(function: Callable[..., Any], *trees: Params) -> Params:
    """`function` of the arrays in the same place in each of `trees`."""
    return [
        {key: function(*(as_numbers(layer[key]) for layer in layers)) for key in layers[0]}
        for layers in zip(*trees, strict=True)
    ]


def _in_range(name: str, value: Any, limit: float) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < limit:
        raise DualsValueError(
            f"{name} must be a number from 0 up to but not including {limit}, not {value!r}."
        )
    return float(value)


def _resumed(state: Params | None, gradient: Params) -> Params:
    """An optimiser's running average, which starts at zero."""
    if state is not None and _each(np.shape, state) != _each(np.shape, gradient):
        raise DualsValueError("This optimiser holds the state of another network. Make a new one.")
    return state or _each(np.zeros_like, gradient)


class SGD:
    """Gradient descent with momentum: v ← momentum·v + g, and then p ← p − learning_rate·v.

    Examples
    --------
    >>> duals.nn.SGD(0.25).step([{"bias": 1.0}], [{"bias": 2.0}])
    [{'bias': np.float64(0.5)}]
    """

    def __init__(self, learning_rate: float = 0.01, momentum: float = 0.9) -> None:
        self.learning_rate = _in_range("learning_rate", learning_rate, math.inf)
        self._momentum = _in_range("momentum", momentum, 1)
        self._velocity: Params | None = None

    def step(self, params: Params, gradient: Params) -> Params:
        """The next parameters. Those given are left as they are."""
        self._velocity = _each(
            lambda v, g: self._momentum * v + g, _resumed(self._velocity, gradient), gradient
        )
        return _each(lambda p, v: p - self.learning_rate * v, params, self._velocity)


class Adam:
    """Steps by the running mean of the gradient over its running root mean square.

    `beta1` and `beta2` are the decay rates of the two averages, and `eps` is added to the divisor.

    Examples
    --------
    >>> duals.nn.Adam(0.25, eps=0.0).step([{"bias": 1.0}], [{"bias": 8.0}])
    [{'bias': np.float64(0.75)}]
    """

    def __init__(
        self, learning_rate: float = 0.001, beta1: float = 0.9, beta2: float = 0.999, eps: float = 1e-8
    ) -> None:
        self.learning_rate = _in_range("learning_rate", learning_rate, math.inf)
        self._betas = _in_range("beta1", beta1, 1), _in_range("beta2", beta2, 1)
        self._eps = _in_range("eps", eps, math.inf)
        self._mean: Params | None = None
        self._square: Params | None = None
        self._steps = 0

    def step(self, params: Params, gradient: Params) -> Params:
        """The next parameters. Those given are left as they are."""
        beta1, beta2 = self._betas
        self._mean = _each(lambda m, g: beta1 * m + (1 - beta1) * g, _resumed(self._mean, gradient), gradient)
        self._square = _each(
            lambda s, g: beta2 * s + (1 - beta2) * g * g, _resumed(self._square, gradient), gradient
        )
        self._steps += 1
        # Both averages started at zero, so their weights add up to only 1 - beta**steps.
        weight1, weight2 = 1 - beta1**self._steps, 1 - beta2**self._steps

        def moved(p: Any, mean: Any, square: Any) -> Any:
            return p - self.learning_rate * (mean / weight1) / (np.sqrt(square / weight2) + self._eps)

        return _each(moved, params, self._mean, self._square)


def _examples(name: str, data: Any) -> NDArray[Any]:
    array = np.asarray(as_numbers(data))
    if array.dtype.kind not in "biuf":
        try:
            array = array.astype(float, casting="unsafe" if array.dtype == object else "safe")
        except (TypeError, ValueError) as error:
            raise DualsTypeError(f"{name} must hold real numbers. Number any classes from 0.") from error
    if not array.ndim or not array.size:
        raise DualsValueError(f"{name} must have a row for each example, but has the shape {array.shape}.")
    if not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(array))[0, 0]
        raise DualsValueError(f"Row {row} of {name} has a NaN or an infinity. Drop or fill such rows.")
    return array


def train(
    network: Network,
    x: Any,
    y: Any,
    *,
    loss: Callable[[Any, Any], Any] = squared_loss,
    optimizer: SGD | Adam | None = None,
    epochs: int = 10,
    batch_size: int = 32,
    seed: Any = 0,
    progress: bool = False,
) -> NDArray[np.float64]:
    """Fit `network` to the examples in the rows of `x` and `y`, replacing its `params`.

    Parameters
    ----------
    loss
        Any scalar function of ``(outputs, targets)`` for a batch.
    optimizer
        By default, a new `Adam`.
    epochs
        Each goes through all examples, `batch_size` at a time, in an order drawn from `seed`.
    progress
        Whether to show a bar. It needs the extra ``progress``.

    Returns
    -------
    ndarray
        The mean loss of each epoch.

    Raises
    ------
    FloatingPointError
        If the loss stops being finite. `network` keeps the last parameters whose loss was finite,
        and the error's ``history`` has the losses of the finished epochs.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 20)[:, None]
    >>> network = duals.nn.Network.random([1, 1], ["identity"])
    >>> history = duals.nn.train(network, x, 2 * x + 1, optimizer=duals.nn.SGD(0.1), epochs=200)
    >>> network([3.0]).round(2)
    array([7.])
    """
    x, y = _examples("x", x), _examples("y", y)
    if x.ndim < 2 or len(x) != len(y):
        raise DualsValueError(
            f"x must have the shape (examples, inputs), and y as many rows, but got {x.shape} and {y.shape}."
        )
    if not is_count(epochs) or not is_count(batch_size):
        raise DualsValueError(
            f"epochs and batch_size must be positive ints, not {epochs!r} and {batch_size!r}."
        )
    optimizer = optimizer or Adam()
    random = np.random.default_rng(seed)
    history: list[float] = []

    @functools.wraps(loss)  # so that a transform can find and adapt it
    def batch_loss(params: Params, batch: Any) -> Any:
        return loss(Network(params, network.activations)(x[batch]), y[batch])

    def accept(params: Params, value: Any) -> None:
        arrays = (a for layer in params for a in layer.values())
        if not np.isfinite(value) or not all(np.isfinite(a).all() for a in arrays):
            error = DivergedError(
                f"Training stopped in epoch {epoch + 1}: the loss is {value}"
                f"{' but a parameter is not finite' if np.isfinite(value) else ''}. The network keeps "
                "its last good parameters. Make a new optimiser with a lower rate, or scale the data."
            )
            error.history = np.array(history)
            raise error
        network.params = params

    value_and_grad = duals.value_and_grad(batch_loss, mode="reverse")
    tqdm = require("tqdm.auto", "progress", "A progress bar").tqdm if progress else None
    params = network.params
    with (
        tqdm(total=epochs, unit="epoch") if tqdm else contextlib.nullcontext() as bar,
        np.errstate(all="ignore"),  # an overflow is reported once, as the error above
    ):
        for epoch in range(epochs):
            order, total = random.permutation(len(x)), 0.0
            for start in range(0, len(x), batch_size):
                batch = order[start : start + batch_size]
                value, gradient = value_and_grad(params, batch)
                accept(params, value)
                params = optimizer.step(params, gradient)
                total += float(value) * len(batch)
            history.append(total / len(x))
            if bar is not None:
                bar.set_postfix(loss=history[epoch], refresh=False)
                bar.update()
        accept(params, batch_loss(params, batch))
    return np.array(history)
