"""Sparse Jacobians of the 2-D Bratu problem, beside SciPy's grouped differences."""

import numpy as np
from scipy.optimize._numdiff import approx_derivative, group_columns

import duals
from tests.benchmarks.timing import best_times, once, row


def assigned(side):
    def residual(x):
        u = x.reshape(side, side)
        r = np.zeros_like(u)
        inner = u[1:-1, 1:-1]
        laplacian = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * inner
        r[1:-1, 1:-1] = laplacian * (side - 1) ** 2 + 6.0 * np.exp(inner)
        r[0], r[-1], r[:, 0], r[:, -1] = u[0], u[-1], u[:, 0], u[:, -1]
        return r.ravel()

    return residual


def padded(side):
    def residual(x):
        u = x.reshape(side, side)
        p = np.pad(u, 1)
        laplacian = p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * u
        return (laplacian * (side + 1) ** 2 + 6.0 * np.exp(u)).ravel()

    return residual


def _repeated_calls(f, x):
    plain, compiled = duals.sparse_jacobian(f), duals.jit(duals.sparse_jacobian(f))
    pattern = plain(x)
    compiled(x)
    groups = group_columns(pattern)
    calls = {
        "f": f,
        "plain": plain,
        "jit": compiled,
        "SciPy": lambda x: approx_derivative(f, x, "2-point", sparsity=(pattern, groups)),
    }
    return best_times(calls, x, rounds=6, budget=0.1)


def bratu():
    heads = "f, ms", "Plain / f", "jit / f", "SciPy's differences / f", "Set-up, s", "Set-up at 10⁶, s"
    row("Bratu, 10⁵ unknowns", *heads, head=True)
    targets = []
    for name, build in {"slice assignment": assigned, "np.pad": padded}.items():
        points = {side: np.random.default_rng(0).random(side**2) for side in (317, 1000)}
        times = _repeated_calls(build(317), points[317])
        ratios = [times[call] / times["f"] for call in ("plain", "jit", "SciPy")]
        small, large = (
            min(once(duals.sparse_jacobian(build(side)), x) for _ in range(2)) for side, x in points.items()
        )
        row(name, times["f"] * 1e3, *ratios, small, large)
        targets += [
            (f"{name}: a plain call over f", ratios[0], 25),
            (f"{name}: a compiled call over f", ratios[1], 5),
            (f"{name}: set-up at 10⁶ unknowns over 10⁵", large / small, 20),
        ]
    return targets
