"""Derivatives from sources that share no code with duals."""

import mpmath
import numpy as np
import pytest

MODES = ["forward", "reverse"]
each_mode = pytest.mark.parametrize("mode", MODES)


def differences(f, x, step=1e-3):
    """The Jacobian of plain NumPy code by eighth-order central differences: good to about 1e-11."""
    x = np.asarray(x, float)
    weights = {1: 4 / 5, 2: -1 / 5, 3: 4 / 105, 4: -1 / 280}
    columns = []
    for unit in np.eye(x.size).reshape((x.size, *x.shape)):
        gaps = (
            w * (np.array(f(x + k * step * unit)) - np.array(f(x - k * step * unit)))
            for k, w in weights.items()
        )
        columns.append(sum(gaps) / step)
    return np.stack(columns, -1).reshape(np.shape(columns[0]) + x.shape)


def exact(f, point, orders):
    """A partial derivative of an mpmath function, rounded to a float."""
    with mpmath.workdps(60):
        return float(mpmath.diff(f, tuple(map(mpmath.mpf, point)), tuple(orders)))
