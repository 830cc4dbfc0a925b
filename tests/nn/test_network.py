import numpy as np
import pytest

import duals
from duals import nn
from tests.witness import MODES

# Each activation with its slope.
BY_HAND = {
    "tanh": (np.tanh, lambda z: 1 - np.tanh(z) ** 2),
    "sigmoid": (lambda z: 1 / (1 + np.exp(-z)), lambda z: np.exp(-z) / (1 + np.exp(-z)) ** 2),
    "relu": (lambda z: z * (z > 0), lambda z: 1.0 * (z > 0)),
    "softplus": (lambda z: np.log(1 + np.exp(z)), lambda z: 1 / (1 + np.exp(-z))),
    "identity": (lambda z: z, np.ones_like),
}


def backpropagated(network, x, y):
    layers, sums = [x], []
    for layer, name in zip(network.params, network.activations, strict=True):
        sums.append(layer["weights"] @ layers[-1] + layer["bias"])
        layers.append(BY_HAND[name][0](sums[-1]))
    adjoint, gradient = 2 * (layers[-1] - y), []
    for at in reversed(range(len(sums))):
        delta = adjoint * BY_HAND[network.activations[at]][1](sums[at])
        gradient.insert(0, {"weights": np.outer(delta, layers[at]), "bias": delta})
        adjoint = network.params[at]["weights"].T @ delta
    return gradient


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("names", [("tanh", "sigmoid", "identity"), ("relu", "softplus", "tanh")])
def test_the_gradient_is_that_of_the_backpropagation_recurrence(names, mode):
    network, random = nn.Network.random([4, 6, 5, 2], names), np.random.default_rng(1)
    x, y = random.normal(size=(3, 4)), random.normal(size=(3, 2))
    found = duals.grad(lambda p: nn.squared_loss(nn.Network(p, names)(x), y), mode=mode)(network.params)
    each = [backpropagated(network, *example) for example in zip(x, y, strict=True)]
    for at, layer in enumerate(found):
        for key, array in layer.items():
            np.testing.assert_allclose(array, np.mean([g[at][key] for g in each], axis=0), atol=1e-14)


def test_initialisation_follows_the_seed():
    a, b, c = (nn.Network.random([200, 100], ["relu"], seed=s).params[0]["weights"] for s in (1, 1, 2))
    assert np.array_equal(a, b)
    assert not np.array_equal(a, c)
    assert a.std() == pytest.approx(0.1, rel=0.03)


@pytest.mark.parametrize(("name", "slopes"), [("sigmoid", [0, 0]), ("softplus", [0, 1])])
def test_activations_do_not_overflow(name, slopes):
    network = nn.Network([{"weights": [[1]], "bias": [0]}], [name])
    assert duals.derivative(network)([[-1e4], [1e4]]).ravel().tolist() == slopes


@pytest.mark.parametrize("targets", [[0, 1], [0.0, 1.0], np.eye(3)[:2]])
def test_cross_entropy_is_stable(targets):
    logits = np.array([[0.0, 0.0, -np.inf], [1e4, -1e4, 0.0]])
    value, gradient = duals.value_and_grad(nn.cross_entropy)(logits, targets)
    assert value == pytest.approx((np.log(2) + 2e4) / 2)
    assert gradient.tolist() == [[-0.25, 0.25, 0], [0.5, -0.5, 0]]


def test_cross_entropy_has_right_second_derivatives_at_a_tie():
    assert duals.check(nn.cross_entropy, np.zeros((2, 3)), [2, 0], order=2)


def test_a_column_of_outputs_meets_flat_targets():
    assert nn.squared_loss([[1.0], [2.0]], [1.0, 4.0]) == 2


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda: nn.Network.random([2, 3], ["swish"]), "Unknown activation"),
        (lambda: nn.Network.random([2, 3], "tanh"), "sizes must be"),
        (lambda: nn.Network.random([2, 0], ["tanh"]), "sizes must be"),
        (lambda: nn.Network([], []), "at least one layer"),
        (lambda: nn.Network([{"weights": np.eye(2)}], ["tanh"]), "keys"),
        (lambda: nn.Network([{"weights": np.eye(2), "bias": [0]}], ["tanh"]), "Layer 0"),
        (lambda: nn.Network.random([2, 3], ["tanh"])(np.ones(3)), "takes 2 inputs"),
        (lambda: nn.squared_loss(np.ones((2, 2)), np.ones(2)), "one shape"),
        (lambda: nn.cross_entropy(np.ones((2, 3)), [0, 3]), "from 0 to 2"),
        (lambda: nn.cross_entropy(np.ones((2, 3)), [[0], [1]]), "needs labels"),
        (lambda: nn.cross_entropy(np.ones((2, 1)), [0, 0]), "two classes"),
    ],
)
def test_bad_input_is_explained(step, message):
    with pytest.raises(duals.DualsError, match=message):
        step()
