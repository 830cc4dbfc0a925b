"""Whole models as their authors write them, with Python's own loops. Each entry of LOOPS builds a Case.

The NumPy side is not to be edited to suit duals. The peers are written as an expert in each tool would.
"""

from functools import partial

import numpy as np
from scipy import sparse

import duals
from tests.benchmarks.cases import Case, casadi_call, jax_jit, x64


def rk4_step(rhs, y, h, *args):
    a = rhs(y, *args)
    b = rhs(y + h / 2 * a, *args)
    c = rhs(y + h / 2 * b, *args)
    d = rhs(y + h * c, *args)
    return y + h / 6 * (a + 2 * b + 2 * c + d)


def rk4(steps=100_000):
    """Lotka-Volterra by hand, keeping a hundred states in a list."""
    h, every, data = 20 / steps, steps // 100, 2 + np.sin(np.arange(200.0)).reshape(100, 2)

    def rhs(y, p, np=np):
        return np.array([p[0] * y[0] - p[1] * y[0] * y[1], p[3] * y[0] * y[1] - p[2] * y[1]])

    def loss(p):
        y, kept = np.array([1.0, 1.0]), []
        for n in range(steps):
            y = rk4_step(rhs, y, h, p)
            if n % every == 0:
                kept.append(y)
        return np.sum((np.array(kept) - data) ** 2)

    def peer():
        jax, jnp = x64()

        def g(p):
            path = jax.lax.scan(lambda y, _: (rk4_step(rhs, y, h, p, jnp),) * 2, jnp.ones(2), length=steps)[1]
            return jnp.sum((path[::every] - data) ** 2)

        return jax_jit(jax.jacfwd(g))

    return Case((np.array([1.4, 1.1, 2.9, 0.9]),), lambda: duals.grad(loss), {"jax": peer})


def nbody(steps=5000, dt=2e-3):
    """Leapfrog for ten bodies, with writes in place: a final distance by the initial velocities."""
    rng, radius = np.random.default_rng(0), np.r_[0, 1.4 ** np.arange(9)]
    phase, mass = rng.uniform(0, 6.28, 10), np.r_[1, rng.uniform(1e-5, 1e-3, 9)]
    start = radius[:, None] * np.c_[np.cos(phase), np.sin(phase), 0.01 * phase]
    speeds = np.r_[0, radius[1:] ** -0.5][:, None] * np.c_[-np.sin(phase), np.cos(phase), 0 * phase]

    def acceleration(x):
        d = x[None] - x[:, None]
        r2 = np.sum(d**2, -1)
        np.fill_diagonal(r2, 1.0)
        return np.einsum("j,ijk,ij->ik", mass, d, r2**-1.5)

    def miss(v0):
        x, v = start.copy(), v0.copy()
        for _ in range(steps):
            x = x + dt / 2 * v
            v += dt * acceleration(x)
            x = x + dt / 2 * v
        return np.sum((x[1] - x[3]) ** 2)

    def peer():
        jax, jnp = x64()

        def step(state, _):
            x = state[0] + dt / 2 * state[1]
            d = x[None] - x[:, None]
            v = state[1] + dt * jnp.einsum("j,ijk,ij->ik", mass, d, (jnp.sum(d**2, -1) + jnp.eye(10)) ** -1.5)
            return (x + dt / 2 * v, v), None

        def g(v):
            x = jax.lax.scan(step, (start, v), length=steps)[0][0]
            return jnp.sum((x[1] - x[3]) ** 2)

        return jax_jit(jax.grad(g))

    return Case((speeds,), lambda: duals.grad(miss), {"jax": peer})


def waveform(steps=2000, n=200):
    """Acoustic inversion: a misfit by 40,000 wave speeds. Every step's field would take 640 MB."""
    a = (np.pi * 15 * (np.arange(steps) * 1e-3 - 0.08)) ** 2
    wavelet = (1 - 2 * a) * np.exp(-a)
    edge = np.exp(-((0.015 * np.maximum(20 - np.minimum(np.arange(n), np.arange(n)[::-1]), 0)) ** 2))
    sponge, observed = np.outer(edge, edge), 0.01 * np.sin(np.arange(steps * 80.0)).reshape(steps, 80)

    def misfit(speed):
        k = (speed * 1e-4) ** 2
        u, old, traces = np.zeros((n, n)), np.zeros((n, n)), np.zeros((steps, 80))
        for t in range(steps):
            lap = np.zeros((n, n))
            lap[1:-1, 1:-1] = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
            new = 2 * u - old + k * lap
            new[22, 100] += wavelet[t]
            old, u = u * sponge, new * sponge
            traces[t] = u[22, 20:180:2]
        return 0.5 * np.sum((traces - observed) ** 2)

    def peer():
        jax, jnp = x64()

        def g(speed):
            k = (speed * 1e-4) ** 2

            def step(state, pulse):
                old, u = state
                lap = jnp.pad(u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1], 1)
                new = (2 * u - old + k * lap).at[22, 100].add(pulse) * sponge
                return (u * sponge, new), new[22, 20:180:2]

            block = jax.checkpoint(lambda state, pulses: jax.lax.scan(step, state, pulses))
            traces = jax.lax.scan(block, (jnp.zeros((n, n)),) * 2, wavelet.reshape(-1, 50))[1]
            return 0.5 * jnp.sum((traces.reshape(steps, 80) - observed) ** 2)

        return jax_jit(jax.grad(g))

    speed = 1500 + 8.0 * np.arange(n)[:, None] + np.zeros((n, n))
    return Case((speed,), lambda: duals.grad(misfit), {"jax": peer})


def kalman(steps=20_000):
    """The likelihood of a tracking filter, which skips missing observations with an `if`."""
    rng = np.random.default_rng(1)
    seen = np.cumsum(rng.normal(size=(steps, 2)), axis=0)
    seen[rng.random(steps) < 0.05] = np.nan
    move, look = np.eye(4) + np.eye(4, k=2), np.eye(2, 4)

    def update(x, P, y, R, np=np):
        S, e = look @ P @ look.T + R, y - look @ x
        K = np.linalg.solve(S, look @ P).T
        return x + K @ e, P - K @ S @ K.T, 0.5 * (np.log(np.linalg.det(S)) + e @ np.linalg.solve(S, e))

    def cost(p, seen):
        Q, R = np.diag(np.exp(p[:4])), np.diag(np.exp(p[4:]))
        x, P, total = np.zeros(4), np.eye(4), 0.0
        for y in seen:
            x, P = move @ x, move @ P @ move.T + Q
            if np.isnan(y[0]):
                continue
            x, P, term = update(x, P, y, R)
            total += term
        return total

    def peer():
        jax, jnp = x64()

        def g(p, seen):
            Q, R = jnp.diag(jnp.exp(p[:4])), jnp.diag(jnp.exp(p[4:]))

            def step(state, y):
                x, P = move @ state[0], move @ state[1] @ move.T + Q
                x, P, term = jax.lax.cond(
                    jnp.isnan(y[0]), lambda: (x, P, 0.0), lambda: update(x, P, y, R, jnp)
                )
                return (x, P), term

            return jnp.sum(jax.lax.scan(step, (jnp.zeros(4), jnp.eye(4)), seen)[1])

        return jax_jit(jax.grad(g))

    return Case((np.array([-1.0, -1.2, -3, -3.1, -0.5, -0.7]), seen), lambda: duals.grad(cost), {"jax": peer})


def orbits(points=20_000):
    """A Newton iteration for each point, which stops when it has converged."""
    times = np.sort(np.random.default_rng(2).uniform(0, 50, points))
    measured = np.cos(times)

    def anomaly(mean, e):
        E, change = mean + e * np.sin(mean), 1.0
        while abs(change) > 1e-12:
            change = (E - e * np.sin(E) - mean) / (1 - e * np.cos(E))
            E -= change
        return E

    def loss(p):
        total = 0.0
        for t, y in zip(times, measured, strict=True):
            total += (p[2] * np.cos(anomaly(p[0] * t, p[1])) - y) ** 2
        return total

    def peer():
        jax, jnp = x64()

        def solve(mean, e):
            def step(state):
                change = (state[0] - e * jnp.sin(state[0]) - mean) / (1 - e * jnp.cos(state[0]))
                return state[0] - change, change

            return jax.lax.while_loop(lambda s: abs(s[1]) > 1e-12, step, (mean + e * jnp.sin(mean), 1.0))[0]

        def g(p):
            return jnp.sum((p[2] * jnp.cos(jax.vmap(solve, (0, None))(p[0] * times, p[1])) - measured) ** 2)

        return jax_jit(jax.jacfwd(g))

    return Case((np.array([1.1, 0.6, 0.9]),), lambda: duals.grad(loss), {"jax": peer})


def elements(n=100):
    """The tangent matrix of nonlinear diffusion, assembled in a loop over 20,000 triangles."""
    xy = np.stack(np.meshgrid(*[np.linspace(0, 1, n + 1)] * 2, indexing="ij"), -1).reshape(-1, 2)
    ids = np.arange(len(xy)).reshape(n + 1, n + 1)
    a, b, c, d = (part.ravel() for part in (ids[:-1, :-1], ids[1:, :-1], ids[1:, 1:], ids[:-1, 1:]))
    triangles = np.r_[np.c_[a, b, c], np.c_[a, c, d]]

    def residual(u):
        r = np.zeros(len(u))
        for corners in triangles:
            M = np.column_stack([np.ones(3), xy[corners]])
            B, area, local = np.linalg.inv(M)[1:], abs(np.linalg.det(M)) / 2, u[corners]
            r[corners] += area * ((1 + local.mean() ** 2) * B.T @ (B @ local) - 10 / 3)
        return r

    def by_hand():
        M = np.concatenate([np.ones((len(triangles), 3, 1)), xy[triangles]], axis=2)
        B = np.linalg.inv(M)[:, 1:]
        stiffness = np.einsum("e,eki,ekj->eij", abs(np.linalg.det(M)) / 2, B, B)
        places = np.repeat(triangles, 3, 1).ravel(), np.tile(triangles, 3).ravel()

        def tangent(u):
            local = u[triangles]
            mean = local.mean(1)[:, None, None]
            blocks = (1 + mean**2) * stiffness + 2 * mean / 3 * (stiffness @ local[:, :, None])
            return sparse.coo_array((blocks.ravel(), places)).tocsr()

        return tangent

    u = np.sin(np.pi * xy[:, 0]) * np.sin(np.pi * xy[:, 1])
    return Case((u,), lambda: duals.sparse_jacobian(residual), {"by hand": by_hand})


def shooting(order, intervals=200):
    """A cart-pole by multiple shooting: the constraints' sparse Jacobian, or the Lagrangian's Hessian."""
    h, goal = 2.0 / intervals, np.array([1.0, np.pi, 0, 0])

    def dynamics(x, u, np=np, join=np.array):
        s, c = np.sin(x[1]), np.cos(x[1])
        d = 1 + 0.3 * s**2
        push = (u + 0.3 * s * (0.5 * x[3] ** 2 + 9.81 * c)) / d
        return join([x[2], x[3], push, -(u * c + 0.15 * x[3] ** 2 * c * s + 1.3 * 9.81 * s) / (0.5 * d)])

    def gaps(z):
        x, u = z[: 4 * intervals + 4].reshape(-1, 4), z[4 * intervals + 4 :]
        return np.concatenate([x[k + 1] - rk4_step(dynamics, x[k], h, u[k]) for k in range(intervals)])

    def lagrangian(z, multipliers):
        return h * np.sum(z[4 * intervals + 4 :] ** 2) + multipliers @ gaps(z)

    def peer():
        import casadi

        z, m = casadi.SX.sym("z", 5 * intervals + 4), casadi.SX.sym("m", 4 * intervals)
        x, u = [z[4 * k : 4 * k + 4] for k in range(intervals + 1)], z[4 * intervals + 4 :]
        g = casadi.vcat(
            [x[k + 1] - rk4_step(dynamics, x[k], h, u[k], casadi, casadi.vcat) for k in range(intervals)]
        )
        if order == 1:
            return casadi_call([z], casadi.jacobian(g, z))
        return casadi_call([z, m], casadi.hessian(h * casadi.sumsqr(u) + m.T @ g, z)[0])

    z = np.r_[np.linspace(0, goal, intervals + 1).ravel(), np.sin(np.arange(intervals))]
    if order == 1:
        return Case((z,), lambda: duals.sparse_jacobian(gaps), {"casadi": peer})
    args = (z, np.cos(np.arange(4.0 * intervals)))
    return Case(args, lambda: duals.sparse_hessian(lagrangian), {"casadi": peer})


LOOPS = {f.__name__: f for f in (rk4, nbody, waveform, kalman, orbits, elements)}
LOOPS |= {"shooting_jacobian": partial(shooting, 1), "shooting_hessian": partial(shooting, 2)}
