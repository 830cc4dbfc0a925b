"""Values and gradients of code that calls SciPy: likelihoods beside jax.scipy.stats, and two fits."""

import math

import numpy as np
from scipy import interpolate, signal, stats

import duals
from tests.benchmarks.timing import best_times, once, row


def _likelihoods(size):
    """Each takes the module of distributions, and that of arrays."""
    rng = np.random.default_rng(0)
    waits, returns, points = rng.gamma(2, 1.5, size), rng.standard_t(5, size), rng.normal(size=(size, 5))

    def gamma(st, xp):
        return lambda p: st.gamma.logpdf(waits, p[0], scale=p[1]).sum()

    def gamma_regression(st, xp):
        return lambda p: st.gamma.logpdf(waits, p[0], scale=xp.exp(p[1] + p[2] * points[:, 0])).sum()

    def student(st, xp):
        return lambda p: st.t.logpdf(returns, p[0], loc=p[1], scale=p[2]).sum()

    def normal(st, xp):
        def f(p):
            factor = p[5:].reshape(5, 5)
            return st.multivariate_normal.logpdf(points, p[:5], factor @ factor.T + xp.eye(5)).sum()

        return f

    yield "gamma.logpdf", gamma, np.array([2.2, 1.4])
    yield "gamma.logpdf, a regression", gamma_regression, np.array([2.2, 0.3, 0.1])
    yield "t.logpdf", student, np.array([4.5, 0.1, 1.1])
    yield "multivariate_normal.logpdf", normal, 0.3 * rng.normal(size=30)


def _fits(size):
    rng = np.random.default_rng(0)
    knots, times, (drive, seen) = np.linspace(0, 1, 20), rng.random(size), rng.normal(size=(2, size))

    def spline(p):
        return np.sum((interpolate.CubicSpline(knots, p)(times) - seen) ** 2)

    def recursion(p):
        return np.sum((signal.lfilter([1, p[0]], [1, -p[1], -p[2]], drive) - seen) ** 2)

    yield "CubicSpline", spline, np.cos(knots)
    yield "lfilter", recursion, np.array([0.4, 0.5, -0.2])


def _by_jax(make, p):
    import jax
    import jax.scipy.stats

    jax.config.update("jax_enable_x64", True)
    compiled, at = jax.jit(jax.value_and_grad(make(jax.scipy.stats, jax.numpy))), jax.numpy.array(p)
    return lambda _: jax.block_until_ready(compiled(at))


def _timed(name, f, p, theirs=None):
    calls = {"jit": duals.jit(duals.value_and_grad(f)), "plain": duals.value_and_grad(f), "f": f}
    first = once(calls["jit"], p)
    along = np.cos(np.arange(p.size))
    slope = (f(p + 1e-6 * along) - f(p - 1e-6 * along)) / 2e-6
    for call in (calls["jit"], calls["plain"], *[theirs] * bool(theirs)):
        np.testing.assert_allclose(call(p)[1] @ along, slope, rtol=1e-5)
    times = best_times(calls | ({"JAX": theirs} if theirs else {}), p)
    report = duals.jit_report(calls["jit"])
    row(name, *(1e6 * times.get(x, math.nan) for x in ("jit", "JAX", "plain", "f")), first)
    targets = [(f"{name}: calls of NumPy, and fallbacks", len(report.numpy_calls + report.fallbacks), 0)]
    return targets + ([(f"{name}, over JAX", times["jit"] / times["JAX"], 1)] if theirs else [])


def likelihoods_and_fits():
    row("Call, and data", "jit, µs", "JAX, µs", "Plain, µs", "`f` alone, µs", "First call, s", head=True)
    targets = []
    for size in (1000, 200_000):
        for name, make, p in _likelihoods(size):
            targets += _timed(f"{name}, {size:,}", make(stats, np), p, _by_jax(make, p))
        for name, f, p in _fits(size):
            targets += _timed(f"{name}, {size:,}", f, p)
    return targets
