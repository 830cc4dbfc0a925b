"""Reverse mode transposes a user's JVP only if it is linear in its tangents."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import duals
from duals import registry

X = np.array([0.3, -0.2, 0.5])


@pytest.mark.parametrize(
    "rule",
    [
        lambda t: t * t,
        lambda t: t + 1,
        lambda t: t @ np.outer(t, X),
        lambda t: np.ones(3),
        lambda t: np.sin(t),
        lambda t: abs(t),
        lambda t: 1 / t,
        lambda t: np.where(t > 0, t, 0),
        lambda t: t if t.any() else 0 * t,
        lambda t: t * t.max(),
        lambda t: duals.stop_gradient(t),
        lambda t: np.concatenate([t[:2], [1.0]]),
    ],
)
def test_a_rule_that_is_not_linear_is_refused_in_reverse(rule):
    f = registry.general(lambda y, args, tangents: rule(*tangents))(np.negative)
    with pytest.raises(duals.DualsError, match="not linear"):
        duals.jacobian(f, mode="reverse")(X)


@pytest.mark.parametrize(
    "rule",
    [
        lambda t: -t / 2 + 3 * t,
        lambda t: t[::-1] - t.sum(),
        lambda t: np.outer(X, X) @ t,
        lambda t: np.where(X > 0, t, 0),
        lambda t: np.concatenate([t[1:], [0.0]]),
        np.cumsum,
        np.deg2rad,
    ],
)
def test_a_linear_rule_is_transposed(rule):
    f = registry.general(lambda y, args, tangents: rule(*tangents))(rule)
    expected = np.transpose([rule(unit) for unit in np.eye(3)])
    assert_allclose(duals.jacobian(f, mode="reverse")(X), expected, rtol=1e-15)
