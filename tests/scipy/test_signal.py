"""The options and the special points of scipy.signal's filters."""

import itertools
import math

import numpy as np
import pytest
from scipy import signal

import duals

RANDOM = np.random.default_rng(0).normal(size=(3, 64))


def assert_slope(g, size):
    """Along one direction, and in the real and imaginary parts of every result."""

    def f(x):
        z = np.concatenate(y if isinstance(y := g(x), tuple) else [y], axis=None)
        return np.concatenate([z.real, z.imag])

    x, along = RANDOM[:2, :size]
    slope = (f(x + 1e-6 * along) - f(x - 1e-6 * along)) / 2e-6
    weights = np.cos(np.arange(slope.size))
    tolerance = 1e-6 * (1 + abs(slope).max())
    np.testing.assert_allclose(duals.jvp(f, x, along)[1], slope, atol=tolerance)
    assert duals.grad(lambda x: f(x) @ weights)(x) @ along == pytest.approx(slope @ weights, abs=tolerance)


@pytest.mark.parametrize(("zeros", "poles"), [(0, 0), (3, 0), (0, 3), (4, 1), (2, 2)])
@pytest.mark.parametrize("n", [1, 7])
@pytest.mark.parametrize("unit", [1, 1 + 0.5j])
def test_lfilter_by_all_its_arguments(zeros, poles, n, unit):
    def f(p):
        b, a = p[: zeros + 1], np.r_[3 + p[5], p[6 : 6 + poles] * unit]
        return signal.lfilter(b, a, p[10 : 10 + 2 * n].reshape(n, 2), 0, p[30 : 30 + max(zeros, poles), None])

    assert_slope(f, 34)


def test_sosfilt_by_all_its_arguments():
    def f(p):
        sections = np.c_[p[:6].reshape(2, 3), [1, 1], p[6:10].reshape(2, 2) / 3]
        return signal.sosfilt(sections, p[10:25].reshape(5, 3), 0, p[25:37].reshape(2, 2, 3))

    assert_slope(f, 37)


@pytest.mark.parametrize("pole", [0.0, 0.7])
def test_lfilter_at_any_order(pole):
    def f(r):
        return signal.lfilter([1], [1, -r], [1, 0, 0, 0, 0, 0])[-1]  # r⁵

    for order in range(1, 6):
        f = duals.grad(f) if order % 2 else duals.derivative(f)
        assert f(pole) == pytest.approx(math.perm(5, order) * pole ** (5 - order))


def test_lfilter_in_a_map_and_in_single_precision():
    slope = duals.grad(lambda r: signal.lfilter([1], [1, -r], [1, 0, 0, 0])[-1])
    np.testing.assert_allclose(duals.vmap(slope)(RANDOM[0]), 3 * RANDOM[0] ** 2)
    b, a, x = (np.array(x, np.float32) for x in ([1, 2], [1, 0.5], [1, 2, 3]))
    assert duals.jvp(lambda x: signal.lfilter(b, a, x), x, x)[1].dtype == np.float32


@pytest.mark.heavy
def test_a_fit_through_a_long_filter_is_native():
    u, y = np.random.default_rng(1).normal(size=(2, 200_000))
    gradient = duals.grad(lambda p: np.sum((signal.lfilter(p[:2], [1, *p[2:]], u) - y) ** 2))
    compiled = duals.jit(gradient)
    for p in np.array([[1, 0.3, -0.5, 0.2], [0.4, 0, 0, 0.7]]):
        np.testing.assert_allclose(compiled(p), gradient(p), rtol=1e-9)
    report = duals.jit_report(compiled)
    assert (report.variants, report.fallbacks, report.numpy_calls) == (1, (), ())


@pytest.mark.heavy
def test_compiled_sections_are_still_checked():
    compiled = duals.jit(duals.grad(lambda sos: signal.sosfilt(sos, RANDOM[0]).sum()))
    compiled(sections := signal.butter(2, 0.3, output="sos"))
    with pytest.raises(ValueError, match="ones"):
        compiled(2 * sections)


@pytest.mark.parametrize("name", ["convolve", "correlate"])
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("shape", [(2, 3), (4, 5)])
def test_convolutions(name, mode, shape):
    def operands(p):
        return p[:12].reshape(3, 4), (p[12:] + 1j * p[:-12]).reshape(shape)

    size = 12 + math.prod(shape)
    assert_slope(lambda p: getattr(signal, name)(*operands(p), mode, "direct"), size)
    for edge in ("fill", "wrap", "symm"):
        assert_slope(lambda p, e=edge: getattr(signal, f"{name}2d")(*operands(p), mode, e, p[0]), size)


@pytest.mark.parametrize(
    "mode",
    ["constant", "wrap", "edge", "smooth", "symmetric", "reflect", "antisymmetric", "antireflect", "line"],
)
def test_upfirdn(mode):
    for up, down in ((1, 2), (3, 2)):
        assert_slope(
            lambda p, r=(up, down): signal.upfirdn(p[:11], p[11:].reshape(4, 2), *r, 0, mode, p[0]), 19
        )


@pytest.mark.parametrize("padding", ["zeros", "edge", "even", "odd"])
def test_short_time_transforms(padding):
    transform = signal.ShortTimeFFT(signal.windows.hamming(7), 3, 1.0, mfft=8)
    for trend, axis in itertools.product((None, "constant", lambda x: x - x.mean()), (0, -1)):

        def f(p, trend=trend, axis=axis):
            return transform.stft_detrend(p.reshape(8, 8), trend, k_offset=1, padding=padding, axis=axis)

        assert_slope(f, 64)
        np.testing.assert_allclose(duals.jvp(f, *RANDOM[:2])[0], f(RANDOM[0]), atol=1e-13)


def test_peaks():
    def f(p):
        at = signal.find_peaks(p)[0]
        return signal.peak_prominences(p, at, 7)[0], *signal.peak_widths(p, at, 0.6 + p[0] / 10)

    assert_slope(f, 40)


def test_the_loop_of_a_simulation_is_recorded():
    times = np.linspace(0, 3, 400)

    def f(p):
        return signal.step(([1], [1, p[0]]), T=times)[1].sum()

    compiled = duals.jit(duals.grad(f))
    exact = np.sum(times * np.exp(-2 * times) / 2 - (1 - np.exp(-2 * times)) / 4)
    np.testing.assert_allclose(compiled(np.array([2.0])), [exact])
    report = duals.jit_report(compiled)
    assert (report.fallbacks, report.unrolled) == ((), ())
