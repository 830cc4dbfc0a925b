"""Every elementwise operation in the registry, against mpmath."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duals
from duals._array.handle import unwrap, wrap
from duals._core.tags import TABLE
from tests.rules import sweep
from tests.rules.elementwise_references import REFERENCES
from tests.witness import MODES, exact

OPERATIONS = [
    operation
    for operation in TABLE.values()
    if operation.kind == "elementwise"
    # SciPy's ufuncs name no module. Other tests add operations of their own.
    and getattr(operation.evaluate, "__module__", "scipy").partition(".")[0] in ("duals", "numpy", "scipy")
]
each_operation = pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.name)
few = settings(max_examples=3)  # the sweep in test_accuracy.py covers the domain
seeds = st.integers(0, 2**32 - 1)


def sample(operation, seed, shape=()):
    """Operands well inside the domain. Drawn from a continuum, they miss every kink."""
    rng = np.random.default_rng(seed)
    spans = [(max(low, -4) + 0.05, min(high, 4) - 0.05) for low, high in operation.domains]
    return np.array([rng.uniform(*span, shape) for span in spans])


def split(operation, point):
    """The operation as a function of its differentiable operands, and their values."""
    free = [at for at, able in enumerate(operation.differentiable) if able]

    def function(x):
        operands = list(point)
        for at, entry in zip(free, x, strict=True):
            operands[at] = unwrap(entry)
        return wrap(operation(*operands))

    return function, point[free], free


def reference(operation, point, *wrt):
    if wrt:
        return float(sweep.exact(operation, point.tolist(), wrt))
    return exact(REFERENCES[operation.name], point, [0] * len(point))


@each_operation
@few
@given(seed=seeds)
def test_value_is_numpys(operation, seed):
    point = sample(operation, seed)
    function, x, _ = split(operation, point)
    value = duals.jvp(function, x, np.ones_like(x))[0]
    assert value == operation.evaluate(*point)
    assert value == pytest.approx(reference(operation, point), rel=1e-12)


@each_operation
@few
@given(seed=seeds)
def test_first_derivatives_are_mpmaths(operation, seed):
    point = sample(operation, seed)
    function, x, free = split(operation, point)
    expected = [reference(operation, point, at) for at in free]
    for mode in MODES:
        np.testing.assert_allclose(duals.grad(function, mode=mode)(x), expected, rtol=1e-12, atol=1e-30)


@each_operation
@few
@given(seed=seeds)
def test_second_derivatives_are_mpmaths_in_all_four_nestings(operation, seed):
    point = sample(operation, seed)
    function, x, free = split(operation, point)
    expected = [[reference(operation, point, i, j) for j in free] for i in free]
    for outer, inner in itertools.product(MODES, MODES):
        second = duals.jacobian(duals.grad(function, mode=inner), mode=outer)(x)
        np.testing.assert_allclose(second, expected, rtol=1e-11, atol=1e-14)


@each_operation
@few
@given(seed=seeds)
def test_directions_together_equal_separate_passes(operation, seed):
    function, x, _ = split(operation, sample(operation, seed, (3,)))
    columns = [duals.jacobian_column(function, j)(x) for j in range(x.size)]
    together = duals.jacobian(function, mode="forward", chunk=3)(x)
    np.testing.assert_array_equal(together.reshape(3, -1), np.stack(columns, -1))


@each_operation
@few
@given(seed=seeds)
def test_adjoint_identity(operation, seed):
    function, x, _ = split(operation, sample(operation, seed, (3,)))
    rng = np.random.default_rng(seed)
    u, v = rng.normal(size=3), rng.normal(size=x.shape)
    forward = u @ duals.jvp(function, x, v)[1]
    assert np.sum(duals.vjp(function, x)[1](u) * v) == pytest.approx(forward, rel=1e-11, abs=1e-13)


@each_operation
def test_float32_stays_float32(operation):
    point = sample(operation, 0).astype(np.float32)
    function, x, free = split(operation, point)
    expected = [reference(operation, point.astype(float), at) for at in free]
    for mode in MODES:
        slope = duals.grad(function, mode=mode)(x)
        assert slope.dtype == np.float32
        np.testing.assert_allclose(slope, expected, rtol=1e-4, atol=1e-30)
