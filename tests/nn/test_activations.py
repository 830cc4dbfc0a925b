"""Any function as an activation. The expected values come from its derivatives, written out by hand."""

import functools
import math
import pickle

import numpy as np
import pytest
import scipy.special

import duals
from duals import nn


def wave(z, rate):
    return np.sin(rate * z)


class Wave:
    def __init__(self, rate):
        self.rate = rate

    def __call__(self, z):
        return np.sin(self.rate * z)


def filled(z):
    out = np.zeros(z.shape)
    for at in np.ndindex(z.shape):
        out[at] = math.sin(z[at])
    return out


def in_place(z):
    z *= 2
    return np.sin(z, out=z)


def sine(rate):
    return lambda z, k: rate**k * np.sin(rate * z + k * np.pi / 2)


def logistic(z, k):
    s = 1 / (1 + np.exp(-z))
    return [s, s * (1 - s), s * (1 - s) * (1 - 2 * s), s * (1 - s) * (1 - 6 * s + 6 * s * s)][k]


# Each with its k-th derivative.
FUNCTIONS = {
    "ufunc": (np.sin, sine(1)),
    "scipy": (scipy.special.expit, logistic),
    "lambda": (lambda z: np.sin(3 * z), sine(3)),
    "partial": (functools.partial(wave, rate=2.0), sine(2)),
    "object": (Wave(2.0), sine(2)),
    "fill loop": (filled, sine(1)),
    "math": (math.sin, sine(1)),
    "vectorize": (np.vectorize(lambda t: math.sin(2 * t)), sine(2)),
    "frompyfunc": (np.frompyfunc(math.sin, 1, 1), sine(1)),
    "in place": (in_place, sine(2)),
    "transform": (duals.derivative(lambda z: -np.cos(z)), sine(1)),
}
each_function = pytest.mark.parametrize(("function", "exact"), FUNCTIONS.values(), ids=FUNCTIONS)
each_way = pytest.mark.parametrize("compiled", [False, True], ids=["plain", "jit"])

# The network is V σ(W x + B) + 0.1.
W, B, V = np.array([0.7, -1.2]), np.array([0.3, 0.5]), np.array([1.5, -0.4])
PARAMS = [{"weights": W[:, None], "bias": B}, {"weights": V[None], "bias": np.array([0.1])}]
X = np.array([[-0.5], [0.2], [0.9]])
Z = X * W + B


def result(f, compiled, *args):
    if not compiled:
        return f(*args)
    f = duals.jit(f)
    f(*args)
    found, report = f(*args), duals.jit_report(f)
    assert report.variants == 1 and not report.fallbacks
    return found


def assert_close(gradient, expected):
    found = np.concatenate([array.ravel() for layer in gradient for array in layer.values()])
    np.testing.assert_allclose(found, np.hstack(expected), rtol=1e-12, atol=1e-14)


def squared_gradient(exact):
    """Of the mean square of the output."""
    twice = 2 * (exact(Z, 0) @ V + 0.1) / len(X)
    return twice @ (V * exact(Z, 1) * X), twice @ (V * exact(Z, 1)), twice @ exact(Z, 0), twice.sum()


@each_way
@each_function
def test_prediction(function, exact, compiled):
    network = nn.Network(PARAMS, [function, "identity"])
    np.testing.assert_allclose(result(network, compiled, X)[:, 0], exact(Z, 0) @ V + 0.1, rtol=1e-13)
    np.testing.assert_allclose(result(network, compiled, X[0]), [exact(Z[0], 0) @ V + 0.1], rtol=1e-13)


@each_function
def test_a_step_of_training(function, exact):
    network = nn.Network(PARAMS, [function, "identity"])
    nn.train(network, X, np.zeros(3), optimizer=nn.SGD(1.0), epochs=1)
    steps = zip((W, B, V, 0.1), squared_gradient(exact), strict=True)
    assert_close(network.params, [start - slope for start, slope in steps])


@each_function
def test_the_compiled_gradient_of_a_loss(function, exact):
    def loss(params):
        return nn.squared_loss(nn.Network(params, [function, "identity"])(X), np.zeros(3))

    assert_close(result(duals.grad(loss), True, PARAMS), squared_gradient(exact))


@each_way
@pytest.mark.parametrize("by", ["derivative", "hessian"])
@each_function
def test_a_loss_that_has_the_second_derivative_by_the_input(function, exact, by, compiled):
    def loss(params):
        network = nn.Network(params, [function, "identity"])
        curvature = (
            duals.derivative(network, 2) if by == "derivative" else duals.hessian(network, batch_ndim=1)
        )
        return np.sum(curvature(X) ** 2)

    second, third = exact(Z, 2), exact(Z, 3)
    twice = 2 * second @ (V * W**2)
    by_weights = twice @ (V * (2 * W * second + W**2 * third * X))
    expected = by_weights, twice @ (V * W**2 * third), twice @ (W**2 * second), 0
    assert_close(result(duals.grad(loss), compiled, PARAMS), expected)


def test_a_hand_built_number_goes_through_one_that_needs_adapting():
    found = nn.Network(PARAMS, [filled, "identity"])(duals.Dual(X, np.ones_like(X)))
    np.testing.assert_allclose(found.tangent[:, 0], np.cos(Z) @ (V * W))


@each_way
def test_the_derivative_by_a_number_that_only_the_activation_holds(compiled):
    def total(gain):
        return np.sum(nn.Network(PARAMS[:1], [lambda z: math.exp(gain) * z])(X))

    assert result(duals.grad(total), compiled, 0.5) == pytest.approx(math.exp(0.5) * Z.sum())


def test_a_compiled_network_sees_its_activation_change():
    network = nn.Network(PARAMS[:1], [Wave(1.0)])
    compiled = duals.jit(network)
    for rate in (1.0, 2.0, 3.0):
        network.activations[0].rate = rate
        np.testing.assert_allclose(compiled(X), np.sin(rate * Z))
    network.activations = (np.cos,)
    np.testing.assert_allclose(compiled(X), np.cos(Z))


def test_it_pickles_if_its_functions_do():
    network = pickle.loads(pickle.dumps(nn.Network(PARAMS[:1], [np.sin])))
    np.testing.assert_allclose(network(X), np.sin(Z))


def test_the_repr_names_each_function():
    network = nn.Network.random([1, 2, 3, 4], [np.sin, Wave(1.0), "relu"])
    assert repr(network) == "<Network 1 -> 2 sin -> 3 Wave -> 4 relu>"


@pytest.mark.parametrize("run", [lambda f: f, duals.derivative], ids=["plain", "derivative"])
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (np.sum, r"sum of layer 1 must return the shape that it is given, \(3, 1\), not \(\)"),
        (lambda z: z[:, 0], r"<lambda> of layer 1 .* not \(3,\)"),
        (lambda z: None, "must return an array, not NoneType"),
        (lambda z: (z, z), "must return an array, not tuple"),
    ],
)
def test_a_wrong_result_is_explained(function, message, run):
    with pytest.raises(duals.DualsError, match=message):
        run(nn.Network(PARAMS, ["tanh", function]))(X)


@pytest.mark.parametrize("function", [lambda t: math.sin(t), lambda t: t if t > 0 else 0.0])
def test_a_function_of_one_number_gets_advice(function):
    with pytest.raises((TypeError, ValueError), match=r"wrap it in np\.vectorize"):
        nn.train(nn.Network(PARAMS, [function, "identity"]), X, X)


@pytest.mark.parametrize("activation", [None, 2.0, np.ones(2), ["tanh"]], ids=repr)
def test_what_is_neither_a_name_nor_a_function_is_refused(activation):
    with pytest.raises(duals.DualsError, match="Give a function, or choose from identity"):
        nn.Network.random([1, 1], [activation])


def test_a_function_needs_a_list_around_it():
    for make in (lambda: nn.Network(PARAMS[:1], np.sin), lambda: nn.Network.random([1, 1], np.sin)):
        with pytest.raises(duals.DualsError, match="list"):
            make()
