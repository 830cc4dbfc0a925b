"""Writes through ``z.real`` and ``z.imag``, against differences of NumPy's own."""

import numpy as np
import pytest

import duals
from tests.witness import MODES, differences


def every_kind_of_write(x):
    z = (x + 1j * x**2).reshape(2, 3).copy()
    real, imag = z.real, z.T.imag
    real[0, 1] = x[0] ** 3
    imag[1:] *= x[:2]
    real[real > 1] = x[3]
    np.add.at(z.imag, ([0, 0], [1, 1]), x[2:4])
    real += imag.T
    np.multiply(real[0], real[1], out=z.imag[0])
    return np.stack([z.real, z.imag, real])


def into_a_new_array(x):
    z = np.zeros(6, complex)
    imag = z.imag
    for at in range(6):
        z.real[at] = x[at] ** 2
        imag[at] += x[at] * z[at].real
    return abs(z)


def with_no_axes(x):
    z = np.array(x[0] + 1j * x[1])
    z.real[...] = x[2] ** 2
    return abs(z) * x


def by_many_small_views(x):
    z = np.outer(np.tile(x, 6), np.tile(x, 6)) * (1 + 2j)
    imag = z.imag
    for at in range(36):
        imag[at] *= x[at % 6]
    return sum(imag[at][:3] for at in range(36)) + z.real[0, :3]


@pytest.mark.parametrize("f", [every_kind_of_write, into_a_new_array, with_no_axes, by_many_small_views])
@pytest.mark.parametrize("mode", MODES)
def test_a_write_to_one_part_leaves_the_other(f, mode):
    x = np.array([0.3, 0.7, 1.2, 0.4, 0.9, 1.5])
    value, jacobian = duals.value_and_jacobian(f, mode=mode)(x)
    np.testing.assert_allclose(value, f(x), rtol=1e-14)
    np.testing.assert_allclose(jacobian, differences(f, x), atol=1e-7)
