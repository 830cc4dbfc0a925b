"""Each transform is linear, so its Jacobian is what SciPy makes of the unit vectors."""

import itertools

import numpy as np
import pytest
from scipy import fft, fftpack

import duals
from tests.witness import MODES

NORMS = ("backward", "ortho", "forward")


def assert_linear(transform, shape):
    def f(x):
        z = transform(x.reshape(shape))
        return np.concatenate([z.real, z.imag], axis=None)

    units = np.eye(np.prod(shape))
    for mode in MODES:
        jacobian = duals.jacobian(f, mode=mode)(np.cos(np.arange(len(units))))
        np.testing.assert_allclose(jacobian.T, [f(x) for x in units], atol=1e-13)


@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn", "hfftn", "ihfftn"])
@pytest.mark.parametrize("norm", NORMS)
def test_fourier_transforms(name, norm):
    transform, is_real = getattr(fft, name), name in ("rfftn", "ihfftn")
    for s in (None, (2, 5)):
        assert_linear(
            lambda x, s=s: transform(x[0] if is_real else x[0] + 1j * x[1], s, (1, 0), norm), (2, 4, 3)
        )


@pytest.mark.parametrize("transform", [fft.dct, fft.idct, fft.dst, fft.idst])
@pytest.mark.parametrize("kind", [1, 2, 3, 4])
def test_cosine_and_sine_transforms(transform, kind):
    for norm, ortho in itertools.product(NORMS, (False, True)):
        assert_linear(lambda x, n=norm, o=ortho: transform(x, kind, 4, 0, n, orthogonalize=o), (3, 2))


@pytest.mark.parametrize("transform", [fftpack.rfft, fftpack.irfft])
@pytest.mark.parametrize("n", [1, 4, 5])
def test_packed_spectra(transform, n):
    assert_linear(lambda x: transform(x, axis=0), (n, 2))


def test_single_precision_stays():
    value, change = duals.jvp(lambda x: fft.rfft(fft.dct(x)), *np.ones((2, 4), np.float32))
    assert value.dtype == change.dtype == np.complex64


def test_the_input_is_kept():
    def f(x):
        z = x * (1 + 2j)
        fft.fft(z), fft.dct(z)
        return z.imag

    np.testing.assert_array_equal(duals.jacobian(f)(np.ones(3)), 2 * np.eye(3))


def test_scipy_raises_its_own_errors():
    with pytest.raises(ValueError, match="norm"):
        duals.jacobian(lambda x: fft.dct(x, norm="none"))(np.ones(3))
