"""Whole programs written with `scan`, beside the same in JAX. Each entrant gets a process of its own."""

import multiprocessing
import time
from pathlib import Path

import numpy as np

import duals
from tests.benchmarks.timing import best_times, once, row


def _jax():
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax, jax.numpy


def _rk4_step(rhs, y, h):
    a = rhs(y)
    b = rhs(y + h / 2 * a)
    c = rhs(y + h / 2 * b)
    d = rhs(y + h * c)
    return y + h / 6 * (a + 2 * b + 2 * c + d)


def rk4(steps=100_000):
    """Lotka-Volterra, against a hundred observations."""
    h, every, data = 20 / steps, steps // 100, 2 + np.sin(np.arange(200.0)).reshape(100, 2)

    def model(np, scan):
        def loss(p):
            def rhs(y):
                return np.array([p[0] * y[0] - p[1] * y[0] * y[1], p[3] * y[0] * y[1] - p[2] * y[1]])

            path = scan(lambda y, _: (_rk4_step(rhs, y, h),) * 2, np.ones(2), length=steps)[1]
            return np.sum((path[::every] - data) ** 2)

        return loss

    def peer():
        jax, jnp = _jax()
        return jax.jacfwd(model(jnp, jax.lax.scan))  # its quicker mode here

    return model(np, duals.scan), peer, (np.array([1.4, 1.1, 2.9, 0.9]),)


def kalman(steps=20_000):
    """The likelihood of a tracking filter, which skips missing observations."""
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

        def step(state, y):
            x, P = move @ state[0], move @ state[1] @ move.T + Q
            if np.isnan(y[0]):
                return (x, P), 0.0
            x, P, term = update(x, P, y, R)
            return (x, P), term

        return np.sum(duals.scan(step, (np.zeros(4), np.eye(4)), seen)[1])

    def peer():
        jax, jnp = _jax()

        def cost(p, seen):
            Q, R = jnp.diag(jnp.exp(p[:4])), jnp.diag(jnp.exp(p[4:]))

            def step(state, y):
                x, P = move @ state[0], move @ state[1] @ move.T + Q
                x, P, term = jax.lax.cond(
                    jnp.isnan(y[0]), lambda: (x, P, 0.0), lambda: update(x, P, y, R, jnp)
                )
                return (x, P), term

            return jnp.sum(jax.lax.scan(step, (jnp.zeros(4), jnp.eye(4)), seen)[1])

        return jax.grad(cost)

    return cost, peer, (np.array([-1.0, -1.2, -3, -3.1, -0.5, -0.7]), seen)


def waveform(steps=2000, n=200):
    """Acoustic inversion by 40,000 wave speeds. The fields of all the steps would take 640 MB."""
    a = (np.pi * 15 * (np.arange(steps) * 1e-3 - 0.08)) ** 2
    wavelet = (1 - 2 * a) * np.exp(-a)
    edge = np.exp(-((0.015 * np.maximum(20 - np.minimum(np.arange(n), np.arange(n)[::-1]), 0)) ** 2))
    sponge, observed = np.outer(edge, edge), 0.01 * np.sin(np.arange(steps * 80.0)).reshape(steps, 80)

    def stencil(u):
        return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]

    def misfit(speed):
        k = (speed * 1e-4) ** 2

        def step(state, pulse):
            old, u = state
            lap = np.zeros((n, n))
            lap[1:-1, 1:-1] = stencil(u)
            new = 2 * u - old + k * lap
            new[22, 100] += pulse
            old, u = u * sponge, new * sponge
            return (old, u), u[22, 20:180:2]

        traces = duals.scan(step, (np.zeros((n, n)), np.zeros((n, n))), wavelet)[1]
        return 0.5 * np.sum((traces - observed) ** 2)

    def peer():
        jax, jnp = _jax()

        def misfit(speed):
            k = (speed * 1e-4) ** 2

            def step(state, pulse):
                old, u = state
                new = (2 * u - old + k * jnp.pad(stencil(u), 1)).at[22, 100].add(pulse) * sponge
                return (u * sponge, new), new[22, 20:180:2]

            block = jax.checkpoint(lambda state, pulses: jax.lax.scan(step, state, pulses))
            traces = jax.lax.scan(block, (jnp.zeros((n, n)),) * 2, wavelet.reshape(-1, 50))[1]
            return 0.5 * jnp.sum((traces.reshape(steps, 80) - observed) ** 2)

        return jax.grad(misfit)

    return misfit, peer, (1500 + 8.0 * np.arange(n)[:, None] + np.zeros((n, n)),)


def _megabytes(field):
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def _measure(program, entrant):
    """The answer, the seconds of the first call and the best later one, and the growth of memory."""
    f, peer, args = program()
    jit = duals.jit if entrant == "duals" else _jax()[0].jit
    jit(lambda x: x + 1)(1.0)  # loads the compiler
    before, start = _megabytes("VmRSS"), time.perf_counter()
    gradient = jit(duals.grad(f) if entrant == "duals" else peer())
    answer = np.asarray(gradient(*args))
    first, grown = time.perf_counter() - start, _megabytes("VmHWM") - before
    if entrant == "duals" and ((report := duals.jit_report(gradient)).fallbacks or report.unrolled):
        raise RuntimeError(str(report))
    return answer, first, min(once(lambda: np.asarray(gradient(*args))) for _ in range(5)), grown


def against_jax():
    row("Gradient of", "duals, ms", "JAX, ms", "First call, s", "JAX, s", "Memory, MB", "JAX, MB", head=True)
    targets = []
    for program in (rk4, kalman, waveform):
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            ours, theirs = (pool.apply(_measure, (program, entrant)) for entrant in ("duals", "jax"))
        np.testing.assert_allclose(ours[0], theirs[0], rtol=0, atol=1e-8 * abs(theirs[0]).max())
        row(program.__name__, ours[2] * 1e3, theirs[2] * 1e3, ours[1], theirs[1], ours[3], theirs[3])
        targets.append((f"{program.__name__}'s time over JAX's", ours[2] / theirs[2], 1.0))
        targets.append((f"{program.__name__}'s memory over JAX's", ours[3] / theirs[3], 1.0))
    return targets


def by_trips():
    duals.jit(np.sin)(1.0)
    row("Gradient of", "Trips", "Compiling, s", "A trip, ns", head=True)
    targets = []
    for program in (rk4, kalman):
        compiling, running = [], []
        for steps in (100, 10_000, 1_000_000):
            f, _, args = program(steps)
            gradient = duals.jit(duals.grad(f))
            gradient(*args)
            compiling.append(duals.jit_report(gradient).compile_time)
            running.append(best_times({"": gradient}, *args, rounds=3)[""] / steps)
            row(program.__name__, f"{steps:,}", compiling[-1], running[-1] * 1e9)
        targets.append(
            (f"{program.__name__}'s compile time for 10⁶ trips over 10²", compiling[-1] / compiling[0], 2.0)
        )
        targets.append(
            (f"{program.__name__}'s time for a trip of 10⁶ over one of 10⁴", running[-1] / running[1], 2.0)
        )
    return targets
