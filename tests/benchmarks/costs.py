"""Costs other than the race: scalar arithmetic, memory, growth with size, import time, and the modes."""

import functools
import os
import subprocess
import sys

import numpy as np

import duals
from tests.benchmarks import peers, workloads
from tests.benchmarks.timing import best_times, once, peak_bytes, row


def _helmholtz(t, v):
    """The free energy of an equation of state."""
    attraction = (1 + 0.4 * (1 - np.sqrt(t / 190))) ** 2 / 8.5e-5
    return -8.3 * t * np.log(1 - 3e-5 / v) - attraction * np.log((v + 7e-5) / (v - 1e-5))


def scalars():
    import num_dual

    row("Number", "duals, µs", "num-dual, µs", "Ratio", "Making one, µs", "num-dual's, µs", head=True)
    targets = []
    for ours, theirs, state, limit in (
        (duals.Dual, num_dual.Dual64, [(300.0, 1.0), (1e-3, 0.0)], 1.5),
        (duals.HyperDual, num_dual.HyperDual64, [(300.0, 1.0, 0.0, 0.0), (1e-3, 0.0, 1.0, 0.0)], 2.5),
    ):
        calls = {k: functools.partial(_helmholtz, *(k(*parts) for parts in state)) for k in (ours, theirs)}
        y, expected = (call() for call in calls.values())
        if ours is duals.Dual:
            np.testing.assert_allclose(y.tangent, expected.first_derivative, 1e-12)
        else:
            np.testing.assert_allclose(y.eps12, expected.second_derivative, 1e-12)
        times, making = best_times(calls), best_times({ours: ours, theirs: theirs}, *state[0])
        ratio = times[ours] / times[theirs]
        row(ours.__name__, *(x * 1e6 for x in times.values()), ratio, *(x * 1e6 for x in making.values()))
        targets.append((f"{ours.__name__} over num-dual's", ratio, limit))
    return targets


def memory():
    row("Peak memory", "duals, MB", "Beside", "MB", head=True)
    targets = []
    for workload in workloads.WORKLOADS:
        if workload.task == "grad":
            x = workload.build(np)[1]
            calls = [make(workload) for make in (peers.duals_plain, peers.autograd_)]
            ours, theirs = (min(peak_bytes(call, x) for _ in range(2)) for call in calls)
            row(f"grad, {workload.name}", ours / 1e6, "autograd", theirs / 1e6)
            targets.append((f"{workload.name} over autograd", ours / theirs, 1.0))
    f, x = workloads.rosenbrock(np, 1_000_000)
    fused = duals.jit(duals.grad(f))
    fused(x)
    row("jit, rosenbrock_1e6", (peak := peak_bytes(fused, x)) / 1e6, "its input", x.nbytes / 1e6)
    targets.append(("the fused gradient over its input", peak / x.nbytes, 4.0))
    dense = duals.jacobian(lambda x: np.sin(x) * np.sum(x**2) + np.exp(x[::-1]), mode="forward")
    peak, allowed = peak_bytes(dense, np.linspace(0, 1, 3000)), 3 * 8 * 3000**2 + 200e6
    row("3,000 x 3,000 Jacobian", peak / 1e6, "3 x the result + 200 MB", allowed / 1e6)
    return [*targets, ("the dense Jacobian over its allowance", peak / allowed, 1.0)]


def _steps(count):
    def final_state(p):
        u, v = 10.0, 5.0
        for _ in range(count):
            u, v = u + 0.01 * (p[0] * u - p[1] * u * v), v + 0.01 * (p[3] * u * v - p[2] * v)
        return np.stack([u, v])

    return duals.jacobian(final_state), np.array([1.1, 0.4, 0.4, 0.1])


def _fill(count):
    def recurrence(x):
        y = np.zeros_like(x)
        for at in range(1, count):
            y[at] = 0.5 * y[at - 1] + x[at]
        return np.sum(y)

    return duals.grad(recurrence), np.ones(count)


def _of(transform, build, keyword):
    def make(size):
        f, x = build(np, **{keyword: size})
        return transform(f), x

    return make


def scaling():
    """Ten times the size should cost ten times as much, or a hundred where the work is quadratic."""
    row("Ten times the size", "Work", "Run time", "First call", "Memory", head=True)
    cases = {
        "jit, rosenbrock from 10⁶": (_of(duals.grad, workloads.rosenbrock, "n"), 10**6, 10),
        "np.copy alone, from 10⁶": (lambda size: (np.copy, np.ones(size)), 10**6, 10),
        "jit, mixture": (_of(duals.grad, workloads.mixture, "n"), 1000, 10),
        "jit, mlp": (_of(duals.grad, workloads.mlp, "batch"), 256, 10),
        "jit, helmholtz (a Hessian)": (_of(duals.hessian, workloads.helmholtz, "n"), 20, 1000),
        "jit, scalar loop from 100 steps": (_steps, 100, 10),
        "plain reverse, fill loop from 10⁵ steps": (_fill, 100_000, 10),
    }
    for name, (make, size, work) in cases.items():
        figures = []
        for f, x in (make(size), make(10 * size)):
            call = duals.jit(f) if name.startswith("jit") else f
            first = once(call, x)
            run = best_times({name: call}, x, rounds=3)[name] if first < 1 or call is not f else first
            figures.append(np.array([run, first, peak_bytes(call, x)]))
        row(name, work, *figures[1] / figures[0])


def import_time():
    script = "from time import perf_counter as t; a = t(); import numpy; b = t(); import duals"
    script += "; print(b - a, t() - b)"
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    runs = [subprocess.check_output([sys.executable, "-c", script], env=env).split() for _ in range(12)]
    theirs, ours = np.array(runs, float).min(axis=0)
    row("import numpy, ms", "then import duals, ms", head=True)
    row(theirs * 1e3, ours * 1e3)
    return [("import duals over import numpy", ours / theirs, 0.5)]


def modes():
    """Forward mode's time over reverse mode's, from which mode="auto" is set."""
    t = np.linspace(0, 1, 200)
    functions = {
        "grad, scalar steps": (
            duals.grad,
            lambda x: functools.reduce(lambda a, i: np.sin(a) * x[i % len(x)], range(40), 1.0),
        ),
        "grad, fit of 200 points": (duals.grad, lambda x: np.sum((np.exp(-x[:, None] * t).sum(0) - t) ** 2)),
        "grad, fit of 20,000 points": (
            duals.grad,
            lambda x: np.sum((np.exp(-x[0] * np.tile(t, 100)) * x[-1] - 1) ** 2),
        ),
        "jacobian, square": (duals.jacobian, lambda x: np.sin(x) * np.sum(x**2) + x[::-1] ** 3),
        "jacobian, two rows": (duals.jacobian, lambda x: np.stack([np.sum(np.sin(x) * x), np.sum(x**2)])),
    }
    sizes = [1, 2, 4, 8, 32, 128]
    row("Inputs", *sizes, head=True)
    for name, (transform, f) in functions.items():
        calls = {mode: transform(f, mode=mode) for mode in ("forward", "reverse")}
        times = [best_times(calls, np.linspace(1, 2, n), rounds=2, budget=0.03) for n in sizes]
        row(name, *(time["forward"] / time["reverse"] for time in times))
