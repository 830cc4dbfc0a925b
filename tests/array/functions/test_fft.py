"""NumPy's Fourier transforms, which are linear: each column of a Jacobian is a transform of a unit vector."""

import numpy as np
import pytest

import duals
from tests.array.functions.linalg.checks import NESTINGS, assert_near, assert_same_values, random, second
from tests.witness import MODES

ONE_AXIS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
SEVERAL_AXES = [name + suffix for name in ONE_AXIS[:4] for suffix in "2n"]


def assert_is_numpys_map(name, **options):
    def f(x):
        real_only = name.startswith(("rfft", "ihfft"))
        return getattr(np.fft, name)(x if real_only else x[::-1] + 1j * x, **options)

    x = random(2, 3, 4)
    assert_same_values(f, x)
    assert_same_values(f, x.astype(np.float32))
    expected = np.stack([f(unit) for unit in np.eye(x.size).reshape(-1, *x.shape)], -1)
    for mode in MODES:
        assert_near(duals.jacobian(f, mode=mode)(x).reshape(expected.shape), expected, 1e-14)


@pytest.mark.parametrize("name", ONE_AXIS)
@pytest.mark.parametrize(
    "options",
    [{}, {"n": 1}, {"n": 7, "norm": "ortho"}, {"axis": 1, "norm": "forward"}, {"n": 6, "axis": -3}, {"n": 3}],
    ids=str,
)
def test_one_axis(name, options):
    assert_is_numpys_map(name, **options)


@pytest.mark.parametrize("name", SEVERAL_AXES)
@pytest.mark.parametrize(
    "options",
    [{}, {"s": (5, 2), "axes": (2, 0), "norm": "ortho"}, {"s": (-1, 5), "axes": (0, 1)}, {"axes": (1, 1)}],
    ids=str,
)
def test_several_axes(name, options):
    assert_is_numpys_map(name, **options)


@pytest.mark.parametrize("name", ["fftshift", "ifftshift"])
@pytest.mark.parametrize("axes", [None, 1, (0, -2)])
def test_shifts(name, axes):
    assert_is_numpys_map(name, axes=axes)


@pytest.mark.parametrize("nesting", NESTINGS)
def test_hessian_of_parsevals_sum(nesting):
    def energy(x):
        return np.sum(abs(np.fft.fft(x)) ** 2) + np.sum(np.fft.irfft(np.fft.rfft(x), 5) ** 2)

    assert_near(second(energy, random(5), *nesting), 12 * np.eye(5), 1e-14)


def test_out():
    def f(x):
        out = np.zeros_like(x, dtype=complex)
        np.fft.fft(x, None, -1, None, out)
        return out[0].real

    np.testing.assert_array_equal(duals.grad(f)(random(3)), np.ones(3))


@pytest.mark.parametrize("options", [{"n": 0}, {"norm": "unit"}])
def test_misuse(options):
    with pytest.raises(duals.DualsError):
        duals.jacobian(lambda x: np.fft.fft(x, **options))(np.ones(3))
