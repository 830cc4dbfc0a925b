"""Forward mode: the shapes, dtypes and memory of tangents."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import duals


def test_long_tangents_are_added_without_harm_to_their_terms():
    def f(t):
        u = 3 * t
        v = u + 2 * np.sin(u)
        u[0] = 0
        return u + v * t

    t = np.linspace(0, 1, 10_000)
    expected = 3 * (t > 0) + 6 * t + 2 * np.sin(3 * t) + 6 * t * np.cos(3 * t)
    assert_allclose(duals.derivative(f)(t), expected)


@pytest.mark.parametrize(("chunk", "passes"), [(None, 1), (6, 1), (4, 2), (1, 6)])
def test_a_pass_carries_a_chunk_of_directions(chunk, passes):
    runs, x = [], np.arange(6.0)
    jacobian = duals.jacobian(lambda x: runs.append(None) or x * x[::-1], mode="forward", chunk=chunk)(x)
    assert_array_equal(jacobian, np.diag(x[::-1]) + np.diag(x)[:, ::-1])
    assert len(runs) == passes


def test_broadcasting_misses_the_axis_of_directions():
    """Every axis is as long as there are directions, so a mix-up would raise nothing."""
    c = np.arange(9.0).reshape(3, 3)
    jacobian = duals.jacobian(lambda x: x * c + x[0], mode="forward")(np.ones(3))
    assert_array_equal(jacobian, c[:, :, None] * np.eye(3) + [1, 0, 0])


@pytest.mark.parametrize("constant", [np.zeros((2, 3)), np.zeros(3, complex)], ids=["wider", "complex"])
def test_a_tangent_takes_the_shape_and_dtype_of_its_value(constant):
    x = np.ones(3, np.float32)
    assert_array_equal(duals.jvp(lambda x: x + constant, x, x)[1], constant + 1, strict=True)


def test_an_entry_that_was_read_survives_a_write():
    def f(x):
        y = 2 * x
        y[1] = x[1]  # the first write copies, and later ones are in place
        first = y[0]
        y[0] = y[1]
        return first

    assert_array_equal(duals.grad(f, mode="forward")(np.ones(2)), [2, 0])
