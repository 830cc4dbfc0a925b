"""The problems with loops of GradBench (github.com/gradbench/gradbench), in plain NumPy with seeded inputs.

Each entry of LOOPS builds a Case. Data are arguments, so that no compiler can fold them. The NumPy side is
not to be edited to suit duals.
"""

from functools import partial

import numpy as np

import duals
from tests.benchmarks.cases import beside_jax, x64


def _jax():
    jax, jnp = x64()
    return jax, jnp, jax.lax


def lstm(layers, length, bits=14):
    """The gradient of the loss of an LSTM with diagonal weights."""
    rng = np.random.default_rng(2)
    args = (
        rng.random((layers, 2, 4, bits)),
        rng.random((3, bits)),
        rng.random((layers, 2, bits)),
        rng.integers(0, 2, (length, bits)).astype(float),
    )

    def cell(W, b, h, c, x, np=np):
        def sigmoid(z):
            return 1 / (1 + np.exp(-z))

        forget, ingate = sigmoid(x * W[0] + b[0]), sigmoid(h * W[1] + b[1])
        outgate, change = sigmoid(x * W[2] + b[2]), np.tanh(h * W[3] + b[3])
        c = c * forget + ingate * change
        return outgate * np.tanh(c), c

    def f(main, extra, state, sequence):
        h, c, total = list(state[:, 0]), list(state[:, 1]), 0.0
        for t in range(length - 1):
            x = sequence[t] * extra[0]
            for i in range(layers):
                h[i], c[i] = cell(main[i, 0], main[i, 1], h[i], c[i], x)
                x = h[i]
            y = x * extra[1] + extra[2]
            total = total + np.sum(sequence[t + 1] * (y - np.log(np.sum(np.exp(y)) + 2)))
        return -total / ((length - 1) * bits)

    def for_jax():
        jax, jnp, lax = _jax()

        def g(main, extra, state, sequence):
            def step(states, x):
                new = []
                for i, (h, c) in enumerate(states):
                    x, c = cell(main[i, 0], main[i, 1], h, c, x, jnp)
                    new.append((x, c))
                return new, x

            step = jax.checkpoint(step)
            y = (
                lax.scan(step, [(s[0], s[1]) for s in state], sequence[:-1] * extra[0])[1] * extra[1]
                + extra[2]
            )
            return -jnp.mean(sequence[1:] * (y - jnp.log(jnp.sum(jnp.exp(y), axis=1, keepdims=True) + 2)))

        return jax.grad(g, (0, 1))

    return beside_jax(args, lambda: duals.grad(f, argnums=(0, 1)), for_jax)


def ode(n, steps):
    """A gradient after RK4, of the states' sum. That of the last state, which GradBench takes, underflows."""
    h = 2 / steps

    def rk4(x, y, np=np):
        def rhs(y):
            return np.concatenate([x[:1], x[1:] * y[:-1]])

        k1 = rhs(y)
        k2 = rhs(y + h / 2 * k1)
        k3 = rhs(y + h / 2 * k2)
        k4 = rhs(y + h * k3)
        return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)

    def f(x):
        y = np.zeros(n)
        for _ in range(steps):
            y = rk4(x, y)
        return np.sum(y)

    def for_jax():
        jax, jnp, lax = _jax()
        return jax.grad(
            lambda x: lax.scan(lambda y, _: (rk4(x, y, jnp), None), jnp.zeros(n), length=steps)[0].sum()
        )

    return beside_jax((np.random.default_rng(3).random(n),), lambda: duals.grad(f), for_jax)


def descend(f, gradient, x):
    """Gradient descent, whose step doubles after ten successes and halves on a failure."""
    fx, g, eta, streak = f(x), gradient(x), 1e-5, 0
    while np.sum(g**2) > 1e-10:
        if streak == 10:
            eta, streak = 2 * eta, 0
        if eta**2 * np.sum(g**2) <= 1e-10:
            break
        trial = x - eta * g
        f_trial = f(trial)
        if f_trial < fx:
            x, fx, g, streak = trial, f_trial, gradient(trial), streak + 1
        else:
            eta, streak = eta / 2, 0
    return x


def jax_descend(f, x):
    jax, jnp, lax = _jax()

    def step(state):
        x, fx, g, eta, streak = state
        trial = x - eta * g
        f_trial = f(trial)
        x, fx, g, eta, streak = lax.cond(
            f_trial < fx,
            lambda: (trial, f_trial, jax.jacfwd(f)(trial), eta, streak + 1),
            lambda: (x, fx, g, eta / 2, 0 * streak),
        )
        return x, fx, g, jnp.where(streak == 10, 2 * eta, eta), streak % 10

    def going(s):
        return (jnp.sum(s[2] ** 2) > 1e-10) & (s[3] ** 2 * jnp.sum(s[2] ** 2) > 1e-10)

    return lax.while_loop(going, step, (x, f(x), jax.jacfwd(f)(x), 1e-5, 0))[0]


def particle():
    """Descent on a charge's position, through an Euler integration whose force is itself a gradient."""

    def potential(x, w, np=np):
        return 1 / np.sqrt((x[0] - 10) ** 2 + (x[1] - 10 + w) ** 2) + 1 / np.sqrt(
            (x[0] - 10) ** 2 + x[1] ** 2
        )

    def derive():
        slope = duals.grad(potential)

        def miss(w):
            x, v = np.array([0.0, 8.0]), np.array([0.75, 0.0])
            while True:
                force, x = -slope(x, w[0]), x + 0.1 * v
                if x[1] <= 0:
                    return (x[0] - x[1] / v[1] * v[0]) ** 2
                v = v + 0.1 * force

        return lambda w: descend(miss, duals.grad(miss), w)

    def for_jax():
        jax, jnp, lax = _jax()

        def miss(w):
            def step(s):
                return (s[0] + 0.1 * s[1], s[1] - 0.1 * jax.grad(partial(potential, np=jnp))(s[0], w[0]))

            x, v = lax.while_loop(
                lambda s: s[0][1] + 0.1 * s[1][1] > 0, step, (jnp.array([0.0, 8.0]), jnp.array([0.75, 0.0]))
            )
            return (x[0] - x[1] / v[1] * v[0]) ** 2

        return partial(jax_descend, miss)

    return beside_jax((np.zeros(1),), derive, for_jax)


def saddle():
    """A minimum over x of a maximum over y, both by descent: the outer one differentiates the inner."""

    def payoff(x, y):
        return (x**2).sum() - (y**2).sum()

    def derive():
        def solve(start):
            def best_reply(x):
                def loss(y):
                    return -payoff(x, y)

                return descend(loss, duals.grad(loss), start)

            def worst(x):
                return payoff(x, best_reply(x))

            x = descend(worst, duals.grad(worst), start)
            return x, best_reply(x)

        return solve

    def for_jax():
        def solve(start):
            def best_reply(x):
                return jax_descend(lambda y: -payoff(x, y), start)

            x = jax_descend(lambda x: payoff(x, best_reply(x)), start)
            return x, best_reply(x)

        return solve

    return beside_jax((np.ones(2),), derive, for_jax, rtol=1e-5)


LOOPS = {
    "lstm_small": partial(lstm, 2, 1024),
    "lstm_large": partial(lstm, 4, 4096),
    "ode_small": partial(ode, 1000, 10),
    "ode_large": partial(ode, 10000, 100),
    "particle": particle,
    "saddle": saddle,
}
