"""Every linear, bilinear and general operation in the registry, against differences of plain NumPy."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duals
from duals._core.tags import TABLE
from duals._modes.forward import Forward
from tests.rules.examples import EXAMPLES
from tests.witness import MODES, differences

KINDS = ("linear", "bilinear", "general")
NAMES = [
    name
    for name, operation in TABLE.items()
    if operation.kind in KINDS and operation.evaluate.__module__.partition(".")[0] in ("duals", "numpy")
]
each_operation = pytest.mark.parametrize("name", NAMES)
few = settings(max_examples=4)
# Entries 0.07 apart, so that no step of the differences reorders them.
points = st.integers(0, 2**32 - 1).map(
    lambda seed: (
        (rng := np.random.default_rng(seed)).permutation(27).reshape(3, 3, 3) * 0.07
        + rng.uniform(-0.91, -0.89, (3, 3, 3))
    )
)


@each_operation
def test_example_reaches_its_operation(name, monkeypatch):
    seen, kind = [], TABLE[name].kind
    method = getattr(Forward, kind)
    monkeypatch.setattr(Forward, kind, lambda tag, *step: seen.append(step[0].name) or method(tag, *step))
    x = np.random.default_rng(0).uniform(-1, 1, (3, 3, 3))
    duals.jvp(EXAMPLES[name], x, x)
    assert name in seen


@each_operation
@few
@given(x=points)
def test_value_and_jacobian_are_numpys(name, x):
    f = EXAMPLES[name]
    expected = differences(f, x)
    # Three directions at once, as many as each axis is long, would hide a misplaced direction axis.
    for mode, chunk in itertools.product(MODES, (None, 3, 1)):
        value, jacobian = duals.value_and_jacobian(f, mode=mode, chunk=chunk)(x)
        np.testing.assert_allclose(value, f(x), rtol=1e-13, atol=1e-14, strict=True)
        np.testing.assert_allclose(jacobian, expected, rtol=1e-7, atol=1e-8)


@each_operation
@few
@given(x=points)
def test_adjoint_identity(name, x):
    y, pullback = duals.vjp(EXAMPLES[name], x)
    rng = np.random.default_rng(1)
    u, v = rng.normal(size=y.shape), rng.normal(size=x.shape)
    forward = np.sum(u * duals.jvp(EXAMPLES[name], x, v)[1]).real
    assert np.sum(pullback(u) * v) == pytest.approx(forward, rel=1e-10, abs=1e-12)


@each_operation
@few
@given(x=points)
def test_second_order_in_all_four_nestings(name, x):
    basis = np.random.default_rng(2).uniform(-1, 1, (3, 3, 3, 3))

    def g(t):
        return np.sum(np.sin(EXAMPLES[name](x + basis @ t + (basis @ t) ** 2))).real

    expected = differences(lambda t: differences(g, t), np.zeros(3))
    for outer, inner in itertools.product(MODES, MODES):
        second = duals.jacobian(duals.grad(g, mode=inner), mode=outer)(np.zeros(3))
        np.testing.assert_allclose(second, expected, rtol=1e-6, atol=1e-6 * max(1, abs(expected).max()))
