"""Random compositions of NumPy's functions, against differences of plain NumPy."""

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import duals
from tests.witness import MODES, differences

# Each takes two matrices of any shapes, and an axis, to a matrix.
STEPS = [
    "np.sin(a) * np.mean(b)",
    "a - np.max(a, k, keepdims=True) / 3",
    "a / (1 + np.var(b))",
    "np.cumsum(a, k) / 2",
    "np.cumprod(np.cos(a), k)",
    "a + np.prod(np.tanh(a), k, keepdims=True)",
    "np.sort(a, k)",
    "a * np.median(b)",
    "np.roll(a, 1, k) * a",
    "np.flip(a, k).T",
    "np.pad(a, ((1, 0), (0, 1)), 'wrap')[:4, :4]",
    "np.diff(a, axis=k, prepend=b[0, 0] / 2)",
    "np.concatenate([a, np.resize(b, a.shape) ** 2], k)[-4:, -4:]",
    "np.outer(a[0], b[:, -1])",
    "np.einsum('ij,kj,l->ik', a, a[::-1], b[0]) / 4",
    "np.kron(a, b)[:3, -4:]",
    "np.tril(a) + np.trace(b) * np.cos(a)",
    "np.convolve(a.ravel(), b.ravel())[None, -5:]",
    "np.where(a > 0.1, a**2, np.exp(a / 4))",
    "np.abs(np.cumsum(np.exp(1j * a), k) + 9) / 9",
    "np.logaddexp.accumulate(a, k)",
    "np.polyval(b[0], np.tanh(a))",
    "np.linspace(a[0], b[0, 0], 3, axis=k)",
    "np.interp(a, [-9, 0.05, 9], np.resize(b, 3))",
    "np.take(a, [0, -1, 0], k) * np.trapezoid(b.ravel())",
]
programs = st.lists(
    st.tuples(st.sampled_from(STEPS), st.integers(0, 5), st.integers(0, 1)), min_size=2, max_size=6
)


@settings(max_examples=60)
@given(program=programs, seed=st.integers(0, 999))
def test_random_compositions(program, seed):
    steps = [(compile(step, step, "eval"), other, axis) for step, other, axis in program]

    def f(x):
        made = [x]
        for step, other, axis in steps:
            made.append(eval(step, {"np": np, "a": made[-1], "b": made[other % len(made)], "k": axis}))
        return np.sum(np.sin(made[-1] + np.arange(made[-1].shape[1])))

    x, way = np.random.default_rng(seed).uniform(-1, 1, (2, 2, 3))
    expected = differences(f, x, 1e-4)
    assume(np.allclose(expected, differences(f, x, 2e-4), rtol=1e-9, atol=1e-9))  # no kink within reach
    curvature = differences(lambda s: differences(lambda t: f(x + (s + t) * way), 0.0, 1e-4), 0.0, 1e-4)
    for mode in MODES:
        np.testing.assert_allclose(duals.grad(f, mode=mode)(x), expected, rtol=1e-7, atol=1e-8)
        second = np.einsum("ij,ijkl,kl", way, duals.hessian(f, mode=mode)(x), way)
        np.testing.assert_allclose(second, curvature, rtol=1e-4, atol=1e-4)
