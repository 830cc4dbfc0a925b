"""Checks of a function that calls a solver, against differences of a plain function."""

import numpy as np
import pytest

import duals

MODES = ("forward", "reverse")
TIGHT = {"rtol": 1e-10, "atol": 1e-12}


def slopes(f, x, step=1e-3):
    """By fourth-order central differences."""
    x, columns = np.array(x, float), []
    for at in np.ndindex(x.shape):
        d = np.zeros(x.shape)
        d[at] = h = step * max(abs(x[at]), 0.1)
        values = {k: np.asarray(f(x + k * d)) for k in (-2, -1, 1, 2)}
        columns.append((8 * (values[1] - values[-1]) - values[2] + values[-2]) / (12 * h))
    return np.stack(columns, -1).reshape(columns[0].shape + x.shape)


def assert_close(got, want, rtol):
    assert np.shape(got) == np.shape(want)
    np.testing.assert_allclose(got, want, rtol=0, atol=rtol * np.abs(want).max())


def agrees(f, x, exact=None, rtol=1e-6):
    """In both modes, with the plain call's own value."""
    x = np.array(x, float)
    want = slopes(exact or f, x)
    assert want.any()
    for mode in MODES:
        value, jacobian = duals.value_and_jacobian(f, mode=mode)(x)
        assert_close(np.asarray(value), np.asarray(f(x)), 1e-9)
        assert_close(np.asarray(jacobian), want, rtol)


def second_agrees(f, x, exact=None, rtol=1e-5):
    """In all four nestings."""
    x = np.array(x, float)
    want = slopes(lambda x: slopes(exact or f, x, 3e-3), x, 3e-3)
    for outer in MODES:
        for inner in MODES:
            assert_close(duals.jacobian(duals.jacobian(f, mode=inner), mode=outer)(x), want, rtol)


def compiles(f, points, exact=None, rtol=1e-6, is_native=False, modes=MODES):
    """One variant serves all the points."""
    for mode in modes:
        compiled = duals.jit(duals.value_and_jacobian(f, mode=mode))
        for x in np.array(points, float):
            value, jacobian = compiled(x)
            assert_close(np.asarray(value), np.asarray((exact or f)(x)), rtol)
            assert_close(np.asarray(jacobian), slopes(exact or f, x), rtol)
        report = duals.jit_report(compiled)
        assert (report.variants, report.fallbacks) == (1, ())
        assert not is_native or report.numpy_calls == ()


def refuses(f, x, error=duals.DualsError, match=None):
    for mode in MODES:
        with pytest.raises(error, match=match):
            duals.jacobian(f, mode=mode)(np.array(x, float))
