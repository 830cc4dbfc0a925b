"""Behaviour that depends on which code is calling."""

import logging

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import duals
from tests.witness import each_mode

X = np.array([0.3, 0.7, 1.4])


def test_strides_of_a_whole_array():
    jacobian = duals.jacobian(lambda x: as_strided(x, (2, 2), 2 * x.strides))(X)
    np.testing.assert_array_equal(jacobian, np.eye(3)[[[0, 1], [1, 2]]])


@pytest.mark.parametrize("part", [lambda x: x[1:], lambda x: x[::-1], lambda x: x.astype(np.float32)])
def test_strides_that_would_leave_the_object_array_are_refused(part):
    with pytest.raises(duals.DerivativeLostError, match="sliding_window_view"):
        as_strided(part(duals.Dual(X, X)), (2,), (-X.itemsize,))


def test_the_norm_of_complex_hand_built_numbers_is_refused():
    t = duals.Dual(1.0, 1.0)
    with pytest.raises(duals.DerivativeLostError, match=r"np\.stack"):
        np.linalg.norm(np.array([1j * t, t]))


def test_the_root_in_numpys_norm_of_objects_has_the_slope_of_a_norm_at_zero():
    t = duals.Dual(0.0, 1.0)
    assert np.linalg.norm(np.array([t, 2 * t])).tangent == 0
    assert np.sqrt(t).tangent == np.inf
    h = duals.HyperDual(0.0, 1.0, 1.0, 0.0)
    assert (np.linalg.norm(np.array([h, 2 * h])) ** 2).eps12 == 10


@pytest.mark.parametrize("mean", [np.mean, np.nanmean])
def test_a_scalar_is_an_object_only_to_numpys_reductions(mean):
    t = duals.Dual(1.0, 2.0)
    assert mean([t, 3 * t]).tangent == 4
    assert t.dtype == np.float64


def test_only_formatting_may_convert_to_a_float():
    t = duals.Dual(1.5, 1.0)
    assert "%.2f" % t == "1.50"  # noqa: UP031
    with pytest.raises(duals.DerivativeLostError):
        "%.2f" % float(t)  # noqa: UP031


@each_mode
def test_a_python_float_has_a_shape_unless_asked_whether_it_has(mode):
    def f(t):
        return t * t, (hasattr(t, "shape"), getattr(t, "ndim", None), t.shape)

    assert duals.grad(f, mode=mode, has_aux=True)(3.0) == (6, (False, None, ()))
    assert duals.grad(f, mode=mode, has_aux=True)(np.float64(3)) == (6, (True, 0, ()))


@each_mode
def test_a_number_can_be_logged_with_percent(mode, caplog):
    def f(x):
        logging.getLogger().warning("x is %.2f", x[0])
        assert "%.1f and %g" % (x[0], x[1]) == "1.0 and 2"  # noqa: UP031
        return 7.0 % x[1] + x[0] % 5

    assert duals.grad(f, mode=mode)([1.0, 2.0]).tolist() == [1, -3]
    assert caplog.records[0].message == "x is 1.00"
    with pytest.raises(duals.DerivativeLostError):
        float(duals.Dual(1.0, 1.0)) % 2
