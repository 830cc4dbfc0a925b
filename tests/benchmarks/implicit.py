"""Adjoints and roots, each over the plain solve that it is built on or replaces."""

import numpy as np
from scipy import integrate, optimize
from scipy.sparse.linalg import spsolve

import duals
from tests.benchmarks.sparse import padded
from tests.benchmarks.timing import best_times, row


def _compiled(f, *args):
    call = duals.jit(f)
    call(*args)
    if fallbacks := duals.jit_report(call).fallbacks:
        raise RuntimeError(f"fell back: {fallbacks[0]}")
    return call


def _adjoint(patches=1000):
    """Logistic growth on a ring of patches with migration, by the growth rate of each."""
    start, times = 0.3 + 0.2 * np.sin(np.arange(patches)), np.linspace(1, 10, 10)

    def rates(t, y, growth):
        return growth * y * (1 - y) + np.roll(y, 1) - 2 * y + np.roll(y, -1)

    def solve(growth):
        return integrate.solve_ivp(rates, (0, 10), start, t_eval=times, args=(growth,), rtol=1e-8, atol=1e-10)

    def loss(growth):
        return np.sum((solve(growth).y - 0.5) ** 2)

    growth, direction = np.random.default_rng(0).uniform(0.2, 1, (2, patches))
    slope = (loss(growth + 1e-4 * direction) - loss(growth - 1e-4 * direction)) / 2e-4
    ours = {"plain": duals.grad(loss), "jit": _compiled(duals.grad(loss), growth)}
    for gradient in ours.values():
        np.testing.assert_allclose(gradient(growth) @ direction, slope, rtol=1e-5)
    times_taken = best_times(ours | {"solve": solve}, growth)
    for name in ours:
        what = f"a gradient by {patches:,} parameters, {name}"
        yield what, times_taken[name], "one solve_ivp", times_taken["solve"], 10


def _large_root(side):
    """The 2-D Bratu problem. Newton's method finds the pattern once, before it is timed."""
    residual, guess = padded(side), np.zeros(side**2)
    jacobian = duals.sparse_jacobian(residual)

    def newton(u):
        while abs(r := residual(u)).max() > 1e-9:
            u = u - spsolve(jacobian(u), r)
        return u

    calls = {"root": lambda u: duals.root(residual, u), "Newton": newton}
    np.testing.assert_allclose(calls["root"](guess), newton(guess), atol=1e-8)
    times = best_times(calls, guess, rounds=5 if side < 100 else 1)
    yield f"duals.root, {guess.size:,} unknowns", times["root"], "Newton's method", times["Newton"], 2


def _small_root():
    """Where a sphere, a saddle and an exponential sheet meet."""
    guess, p = np.ones(3), np.array([6.0, 1.5, 0.8])

    def residual(z, p):
        x, y, w = z
        return np.array([x**2 + y**2 + w**2 - p[0], x * y - p[1] * w, np.exp(-x) + y - p[2] * x])

    def by_fsolve(p):
        return optimize.fsolve(residual, guess, args=(p,))

    ours = {"duals.root": _compiled(lambda p: duals.root(residual, guess, p), p)}
    ours["fsolve"] = _compiled(by_fsolve, p)
    for call in ours.values():
        np.testing.assert_allclose(call(p), by_fsolve(p), rtol=1e-7)
    times = best_times(ours | {"SciPy": by_fsolve}, p)
    for name in ours:
        yield f"{name}, 3 unknowns, jit", times[name], "SciPy's fsolve", times["SciPy"], 1


def ratios():
    row("Task", "Beside", "duals, ms", "The other, ms", "Ratio", head=True)
    targets = []
    for rows in (_adjoint(), _large_root(45), _large_root(317), _small_root()):
        for what, ours, other, theirs, limit in rows:
            row(what, other, f"{ours * 1e3:,.4g}", f"{theirs * 1e3:,.4g}", ours / theirs)
            targets.append((f"{what}, over {other}", ours / theirs, limit))
    return targets
