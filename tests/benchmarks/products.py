"""Programs that spend their time on matrix products: networks, and a Gaussian process.

Each entry of PRODUCTS builds a Case. Data are arguments, so that no compiler can fold them.
"""

import itertools
from functools import partial

import numpy as np

import duals
from tests.benchmarks.cases import beside_jax, x64


def _weights(rng, shape, dtype):
    return (rng.normal(size=shape) / shape[0] ** 0.5).astype(dtype)


def classifier(widths, batch, dtype):
    """The gradient of the cross-entropy of a dense network with tanh units."""
    rng = np.random.default_rng(0)
    layers = [(_weights(rng, x, dtype), np.zeros(x[1], dtype)) for x in itertools.pairwise(widths)]
    inputs = rng.normal(size=(batch, widths[0])).astype(dtype)
    labels = np.eye(widths[-1], dtype=dtype)[rng.integers(widths[-1], size=batch)]

    def loss(layers, x, labels, np=np):
        for w, b in layers[:-1]:
            x = np.tanh(x @ w + b)
        scores = x @ layers[-1][0] + layers[-1][1]
        return np.mean(np.log(np.sum(np.exp(scores), axis=1)) - np.sum(scores * labels, axis=1))

    def for_jax():
        jax, jnp = x64()
        return jax.grad(partial(loss, np=jnp))

    rtol = 1e-8 if dtype is np.float64 else 1e-4
    return beside_jax((layers, inputs, labels), lambda: duals.grad(loss), for_jax, rtol)


def recurrent(width, batch, length, features=16):
    """The gradient of the squared error of an Elman network that predicts its next input."""
    rng = np.random.default_rng(1)
    shapes = (features, width), (width, width), (width, features)
    weights = (*(_weights(rng, shape, float) for shape in shapes), np.zeros(width))

    def step(weights, h, x, target, np=np):
        inward, around, outward, bias = weights
        h = np.tanh(x @ inward + h @ around + bias)
        return h, np.sum((h @ outward - target) ** 2)

    def loss(weights, xs):
        h, total = np.zeros((batch, width)), 0.0
        for t in range(length):
            h, error = step(weights, h, xs[t], xs[t + 1])
            total = total + error
        return total / length

    def for_jax():
        jax, jnp = x64()

        def scanned(weights, xs):
            start, pairs = jnp.zeros((batch, width)), (xs[:-1], xs[1:])
            return jax.lax.scan(lambda h, pair: step(weights, h, *pair, jnp), start, pairs)[1].mean()

        return jax.grad(scanned)

    args = (weights, rng.normal(size=(length + 1, batch, features)))
    return beside_jax(args, lambda: duals.grad(loss), for_jax)


def gaussian_process(count, features=4):
    """The gradient of the negative log marginal likelihood, by length scales, amplitude and noise."""
    rng = np.random.default_rng(2)
    points = rng.normal(size=(count, features))
    values = np.sin(points.sum(axis=1)) + 0.1 * rng.normal(size=count)

    def covariance(logs, x, np=np):
        z = x / np.exp(logs[2:])
        distances = np.sum((z[:, None] - z) ** 2, axis=2)
        return np.exp(logs[0] - distances / 2) + np.exp(logs[1]) * np.eye(count)

    def loss(logs, x, y):
        factor = np.linalg.cholesky(covariance(logs, x))
        return np.sum(np.linalg.solve(factor, y) ** 2) / 2 + np.sum(np.log(np.diag(factor)))

    def for_jax():
        jax, jnp = x64()

        def triangular(logs, x, y):
            factor = jnp.linalg.cholesky(covariance(logs, x, jnp))
            white = jax.scipy.linalg.solve_triangular(factor, y, lower=True)
            return jnp.sum(white**2) / 2 + jnp.sum(jnp.log(jnp.diag(factor)))

        return jax.grad(triangular)

    args = (np.r_[0.0, -3.0, np.zeros(features)], points, values)
    return beside_jax(args, lambda: duals.grad(loss), for_jax)


PRODUCTS = {
    "mlp_float32": partial(classifier, (784, 256, 256, 10), 256, np.float32),
    "mlp_float32_wide": partial(classifier, (1024, 1024, 1024, 10), 512, np.float32),
    "mlp_deep": partial(classifier, (32, *[128] * 16, 10), 256, np.float64),
    "mlp_wide": partial(classifier, (784, 512, 512, 10), 512, np.float64),
    "rnn": partial(recurrent, 128, 32, 100),
    "rnn_one_sequence": partial(recurrent, 64, 1, 500),
    "gp_1000": partial(gaussian_process, 1000),
    "gp_2000": partial(gaussian_process, 2000),
}
