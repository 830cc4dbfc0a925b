"""The modes, orders and dtypes of scipy.ndimage."""

import numpy as np
import pytest
from scipy import ndimage

import duals
from tests.scipy.test_signal import RANDOM, assert_slope

EDGES = ["reflect", "mirror", "nearest", "wrap", "constant", "grid-wrap", "grid-constant"]
IMAGE = RANDOM[2, :20].reshape(4, 5)


def image(p):
    return p[:20].reshape(4, 5)


@pytest.mark.parametrize("mode", EDGES)
def test_filters(mode):
    def f(p):
        options = {"mode": mode, "cval": p[20], "origin": -1}
        return (
            ndimage.convolve1d(image(p), p[20:30], 0, **options),
            ndimage.correlate(image(p), p[20:32].reshape(4, 3), **options),
            ndimage.uniform_filter(image(p), (3, 40), **options),
            ndimage.median_filter(image(p), (4, 3), **options),
            ndimage.grey_erosion(image(p), structure=p[20:26].reshape(2, 3), **options),
            ndimage.maximum_filter(image(p), 3, **options),
        )

    assert_slope(f, 32)


@pytest.mark.parametrize(("mode", "order"), [(x, (at + k) % 6) for at, x in enumerate(EDGES) for k in (0, 3)])
def test_splines(mode, order):
    halves = np.mgrid[-9:9:0.5, -2:7:4.5]  # on pixels, on the ends, and at the ties between them

    def f(p):
        options = {"mode": mode, "cval": p[20], "order": order}
        return (
            ndimage.map_coordinates(image(p), halves, **options),
            ndimage.map_coordinates(image(p), 5 * p[20:40].reshape(2, 10), **options),
            ndimage.shift(image(p), 2 * p[21:23], **options),
            ndimage.zoom(p, 1.3, **options),
            ndimage.rotate(image(p), 45, **options),
        )

    assert_slope(f, 50)


def test_the_ends_of_a_linear_image_have_the_slope_from_within():
    slopes = duals.grad(lambda at: ndimage.map_coordinates([1.0, 3, 8], [at], order=1).sum())
    np.testing.assert_array_equal(slopes(np.array([0.0, 2.0])), [2, 5])


def test_integers_are_piecewise_constant():
    counts = np.arange(20).reshape(4, 5) ** 2

    def f(sigma):
        return sigma * ndimage.gaussian_filter(counts, sigma)

    compiled = duals.jit(duals.derivative(f))
    for sigma in (0.8, 1.3):
        np.testing.assert_array_equal(duals.derivative(f)(sigma), ndimage.gaussian_filter(counts, sigma))
        np.testing.assert_array_equal(compiled(sigma), ndimage.gaussian_filter(counts, sigma))


def test_single_precision_stays():
    x = IMAGE.astype(np.float32)
    value, change = duals.jvp(lambda x: ndimage.shift(ndimage.laplace(x), 0.3), x, x)
    assert change.dtype == np.float32
    np.testing.assert_allclose(change, value, atol=1e-5)


def test_a_window_that_scipy_reflects_wrongly_is_refused():
    with pytest.raises(duals.DerivativeLostError, match="too far"):
        duals.jacobian(lambda x: ndimage.correlate(x, np.ones((40, 1))))(IMAGE)


def test_compiled_labels_follow_the_data():
    compiled = duals.jit(duals.grad(lambda x: np.sum(x * ndimage.label(np.maximum(x, 0))[0])))
    for x in (IMAGE, -IMAGE):
        np.testing.assert_array_equal(compiled(x), ndimage.label(x > 0)[0])
    assert duals.jit_report(compiled).variants == 1
