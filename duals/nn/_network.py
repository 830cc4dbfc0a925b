"""Layers, activations and losses."""

import itertools
import numbers
from collections.abc import Sequence, Sized
from typing import Any, Self, TypeAlias

import numpy as np

import duals
from duals.errors import DualsTypeError, DualsValueError
from duals.nn._activations import Activation, activated, check_activation, label, name_of

Params: TypeAlias = list[dict[str, Any]]


def as_numbers(x: Any) -> Any:
    """Lists and pandas objects as arrays. Arrays, and numbers that carry a derivative, stay."""
    if _is_masked(x):
        raise _missing()
    if not hasattr(x, "__array_function__") or isinstance(x, np.ma.MaskedArray | np.matrix):
        x = np.asarray(x)
    if type(x) is np.ndarray and x.dtype == object:  # as from pandas, for mixed or nullable columns
        kinds = set(map(type, x.flat))
        if any(kind.__name__ in ("NoneType", "NAType", "MaskedConstant") for kind in kinds):
            raise _missing()
        if all(issubclass(kind, int | float | np.integer | np.floating | np.bool_) for kind in kinds):
            return np.array(x.tolist())
    return x


def _is_masked(x: Any) -> bool:
    if isinstance(x, list | tuple):
        return any(_is_masked(item) for item in x if type(item) is not float)
    return isinstance(x, np.ma.MaskedArray) and bool(np.ma.is_masked(x))


def _missing() -> DualsTypeError:
    return DualsTypeError(
        "duals.nn takes no masked or missing entries. Drop those examples, or fill the entries in."
    )


def _floating(x: Any, other: Any) -> Any:
    """`x`, so that arithmetic with `other` is not in integers, which wrap around, or in booleans."""
    return x.astype(float) if x.dtype.kind in "biu" and other.dtype.kind in "biu" else x


def is_count(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) > 0


def _is_list(activations: object) -> bool:
    return isinstance(activations, Sized) and not isinstance(activations, str)


class Network:
    """The layers fᵢ = σᵢ(Aᵢ₋₁ fᵢ₋₁ + bᵢ₋₁). Call it on one input, or on a batch with an input in each row.

    Parameters
    ----------
    params
        For each layer, a dict of ``"weights"``, of shape (outputs, inputs), and ``"bias"``.
    activations
        For each layer, ``"tanh"``, ``"sigmoid"``, ``"relu"``, ``"softplus"``, ``"identity"``, or any
        function from an array to one of the same shape, such as `numpy.sin`.

    Examples
    --------
    >>> params = [{"weights": np.array([[1.0, 2.0]]), "bias": np.array([0.5])}]
    >>> duals.nn.Network(params, ["relu"])([1.0, 1.0])
    array([3.5])
    >>> duals.grad(lambda p: duals.nn.Network(p, ["relu"])([3.0, 4.0]))(params)
    [{'weights': array([[3., 4.]]), 'bias': array([1.])}]
    >>> duals.nn.Network(params, [np.square])([1.0, 1.0])
    array([12.25])
    """

    def __init__(self, params: Params, activations: Sequence[Activation]) -> None:
        if not _is_list(activations) or not len(params) == len(activations) > 0:
            raise DualsValueError(
                f"A network needs a list with an activation for each layer, and at least one layer, "
                f"but got {len(params)} layers and {activations!r}."
            )
        self.params: Params = []
        self.activations = tuple(activations)
        for at, (layer, activation) in enumerate(zip(params, activations, strict=True)):
            check_activation(activation)
            if not isinstance(layer, dict) or set(layer) != {"weights", "bias"}:
                raise DualsValueError(f"Layer {at} must be a dict with the keys 'weights' and 'bias'.")
            weights, bias = as_numbers(layer["weights"]), as_numbers(layer["bias"])
            inputs = self.params[-1]["bias"].shape if at else weights.shape[-1:]
            if weights.ndim != 2 or bias.ndim != 1 or weights.shape != bias.shape + inputs:
                raise DualsValueError(
                    f"Layer {at} has weights of shape {weights.shape} and a bias of shape {bias.shape}. They "
                    "must be (outputs, inputs) and (outputs,), and fit the layer before."
                )
            self.params.append({"weights": weights, "bias": bias})

    @classmethod
    def random(cls, sizes: Sequence[int], activations: Sequence[Activation], *, seed: Any = 0) -> Self:
        """A network with the widths `sizes`, from input to output, ready to train.

        Biases are zero. Weights are normal, with variance 2 / inputs before relu and softplus,
        and otherwise 2 / (inputs + outputs). `seed` is as for `numpy.random.default_rng`.

        Examples
        --------
        >>> duals.nn.Network.random([4, 8, 2], ["tanh", "identity"])
        <Network 4 -> 8 tanh -> 2 identity>
        """
        if not all(map(is_count, sizes)) or not _is_list(activations) or len(sizes) != len(activations) + 1:
            raise DualsValueError(
                "sizes must be positive ints, one for the input and one for each activation in a list, "
                f"but got {sizes!r} and {activations!r}."
            )
        random, params = np.random.default_rng(seed), []
        for (inputs, outputs), activation in zip(itertools.pairwise(sizes), activations, strict=True):
            variance = 2 / (inputs if name_of(activation) in ("relu", "softplus") else inputs + outputs)
            weights = random.normal(0, variance**0.5, (outputs, inputs))
            params.append({"weights": weights, "bias": np.zeros(outputs)})
        return cls(params, activations)

    def __call__(self, x: Any) -> Any:
        x, width = as_numbers(x), self.params[0]["weights"].shape[1]
        if x.shape[-1:] != (width,):
            raise DualsValueError(
                f"This network takes {width} inputs on the last axis, but got the shape {x.shape}. "
                f"A batch has the shape (examples, {width})."
            )
        for at, (layer, activation) in enumerate(zip(self.params, self.activations, strict=True)):
            # They may have been edited.
            weights, bias = as_numbers(layer["weights"]), as_numbers(layer["bias"])
            x = as_numbers(activated(activation, _floating(x, weights) @ weights.T + bias, at))
        return x

    def __repr__(self) -> str:
        layers = (f"{p['bias'].size} {label(f)}" for p, f in zip(self.params, self.activations, strict=True))
        return f"<Network {self.params[0]['weights'].shape[1]} -> {' -> '.join(layers)}>"


def squared_loss(outputs: Any, targets: Any) -> Any:
    """The squared distance from output to target, averaged over the examples.

    Examples
    --------
    >>> print(duals.nn.squared_loss([[1.0, 2.0], [0.0, 0.0]], [[0.0, 0.0], [0.0, 1.0]]))
    3.0
    """
    outputs, targets = as_numbers(outputs), as_numbers(targets)
    if outputs.shape == (*targets.shape, 1):  # broadcasting would pair every output with every target
        targets = targets[..., None]
    if outputs.shape != targets.shape or not outputs.ndim:
        raise DualsValueError(
            f"squared_loss needs arrays of one shape, but got {outputs.shape} and {targets.shape}. "
            "For class labels, use cross_entropy."
        )
    return np.mean(np.sum((_floating(outputs, targets) - targets) ** 2, axis=-1))


def cross_entropy(logits: Any, targets: Any) -> Any:
    """The mean cross-entropy of ``softmax(logits)``, with no overflow however large they are.

    `targets` has a class number for each example, or probabilities in the shape of `logits`.

    Examples
    --------
    >>> print(duals.nn.cross_entropy([[1000.0, 0.0], [0.0, 1000.0]], [0, 0]))
    500.0
    """
    logits, targets = as_numbers(logits), as_numbers(targets)
    if not logits.ndim or logits.shape[-1] < 2:
        raise DualsValueError(
            "cross_entropy needs a logit for each of at least two classes, on the last axis."
        )
    if targets.shape == logits.shape[:-1]:
        classes = logits.shape[-1]
        targets = np.arange(classes) == targets[..., None]
        if not np.all(np.any(targets, axis=-1)):
            raise DualsValueError(
                f"With {classes} logits, labels must be whole numbers from 0 to {classes - 1}."
            )
    elif targets.shape != logits.shape:
        raise DualsValueError(
            f"For logits of shape {logits.shape}, cross_entropy needs labels of shape {logits.shape[:-1]} "
            f"or probabilities of shape {logits.shape}, not {targets.shape}."
        )
    logits = _floating(logits, logits)
    # Softmax does not depend on the shift, so holding it constant drops nothing.
    shifted = logits - np.max(duals.stop_gradient(logits), axis=-1, keepdims=True)
    surprise = np.log(np.sum(np.exp(shifted), axis=-1, keepdims=True)) - shifted
    # A logit of -inf rules a class out, and costs nothing if that class has no probability.
    return np.mean(np.sum(targets * np.where((targets == 0) & (surprise == np.inf), 0.0, surprise), axis=-1))
