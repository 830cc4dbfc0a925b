"""Conversions between real and complex numbers in compiled code."""

import numpy as np
import pytest

import duals


def test_a_gradient_through_complex_steps_needs_no_call_of_numpy():
    w = np.linspace(1, 9, 20)
    compiled = duals.jit(duals.grad(lambda t: np.sum(np.exp(1j * w * t).imag), mode="reverse"))
    for t in (0.3, 0.7):
        assert compiled(t) == pytest.approx(w @ np.cos(w * t))
    assert not duals.jit_report(compiled).numpy_calls


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("source", [float, complex, np.float32, np.complex64])
@pytest.mark.parametrize("target", [float, complex, np.float32, np.complex64, int, bool])
def test_conversions(source, target):
    def f(z):
        return (z * z).astype(target)

    compiled = duals.jit(f)
    for z in np.array([[1.5 + 2j, 0, 1 + 1j], [3, -2j, 0.5]]).astype(source):
        np.testing.assert_array_equal(compiled(z), f(z), strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64, float])
def test_a_python_complex_takes_the_precision_of_what_it_meets(dtype):
    def f(t, x):
        return (1 + 2j * t) * x

    compiled, x = duals.jit(f), np.arange(3, dtype=dtype)
    for t in (0.5, 3.0):
        np.testing.assert_array_equal(compiled(t, x), f(t, x), strict=True)
    assert duals.jit_report(compiled).variants == 1


def test_a_nan_in_a_complex_loop_leaves_it_compiled():
    def f(w):
        return np.sum(duals.scan(lambda z, _: (z * w, None), np.full(2, 1 + 2j), None, 30)[0].imag)

    compiled = duals.jit(duals.grad(f))
    for w in np.array([[0.9, 1.1], [np.nan, 1.1], [1.2, 0.8]]):
        np.testing.assert_allclose(compiled(w), 60 * w**29)
    report = duals.jit_report(compiled)
    assert not report.fallbacks and not report.unrolled
