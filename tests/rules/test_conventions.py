"""Elementwise rules exactly on their singular points, beside them, and off the real axis."""

import itertools
import warnings

import mpmath as mp
import numpy as np
import pytest

import duals
from duals._array.handle import unwrap, wrap
from duals._core.notes import unwitnessed
from tests.rules.elementwise_references import REFERENCES
from tests.rules.sweep import swept
from tests.rules.test_elementwise import each_operation
from tests.witness import MODES, differences, each_mode

KINKS = {
    "abs": (abs, 0),
    "complex abs": (lambda x: abs(x * 1j), 0),
    "hypot": (lambda x: np.hypot(x, 0), 0),
    "maximum": (lambda x: np.maximum(x, 0), 0.5),
    "minimum": (lambda x: np.minimum(0, x), 0.5),
    "fmax": (lambda x: np.fmax(x, 3 * x), 2),
    "fmin": (lambda x: np.fmin(x, -x), 0),
    "clip": (lambda x: np.clip(x, 0, 1), 1),
    "copysign": (lambda x: np.copysign(x, -1), 0),
    "remainder": (lambda x: (x + 2) % 1, 1),
    "fmod": (lambda x: np.fmod(x + 2, 1), 1),
    "heaviside": (lambda x: np.heaviside(x, 0.5), 0),
    "zero times infinity": (lambda x: np.sqrt(x * x), 0),
}


@each_mode
@pytest.mark.parametrize("name", KINKS)
def test_convention_at_zero_which_strict_refuses(name, mode):
    f, slope = KINKS[name]
    gradient = duals.grad(f, mode=mode)
    assert gradient(0.0) == slope
    beside = gradient(0.25)
    with duals.strict():
        assert gradient(0.25) == beside
        with pytest.raises(duals.DualsError, match="convention"):
            gradient(0.0)


@each_mode
def test_powers_of_zero_need_no_convention(mode):
    times = np.array([0.0, 2.0])
    with duals.strict():
        assert duals.grad(lambda p: np.sum(times**p), mode=mode)(3.0) == pytest.approx(8 * np.log(2))
        assert duals.grad(lambda x: np.sum(x ** np.arange(3)), mode=mode)(0.0) == 1


@pytest.mark.parametrize("order", range(1, 6))
@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32, float])
def test_every_derivative_of_a_polynomial_at_zero(order, dtype):
    slope = duals.derivative(lambda x: np.sum(x ** np.arange(5, dtype=dtype)), order=order)(0.0)
    assert slope == [1, 2, 6, 24, 0][order - 1]


@each_mode
def test_hessian_of_a_power_in_both_arguments(mode):
    hessian = duals.hessian(lambda x: x[0] ** x[1], mode=mode)
    np.testing.assert_array_equal(hessian(np.array([0.0, 2.0])), [[2, 0], [0, 0]])
    np.testing.assert_allclose(hessian(np.array([2.0, 0.0])), [[0, 0.5], [0.5, np.log(2) ** 2]])


@pytest.mark.parametrize(
    ("name", "x"),
    [*itertools.product(["arcsin", "arccos", "arctanh"], [1 - 2e-16, -1 + 1e-12]), ("arccosh", 1 + 4e-16)],
)
def test_no_digit_is_lost_beside_a_branch_point(name, x):
    for order in (1, 2):
        with mp.workdps(60):
            expected = float(mp.diff(REFERENCES[name], x, order))
        assert duals.derivative(getattr(np, name), order=order)(x) == pytest.approx(expected, rel=1e-14)


@each_mode
def test_slopes_vanish_at_infinity(mode):
    for f in (np.arctan, np.tanh, lambda x: np.exp(-x), lambda x: 1 / x, lambda x: np.logaddexp(0, -x)):
        assert duals.grad(f, mode=mode)(np.inf) == duals.hessian(f, mode=mode)(np.inf) == 0


HOLOMORPHIC = "sqrt log log2 log10 log1p exp expm1 exp2 reciprocal square sin cos tan sinh cosh tanh sinc"
HOLOMORPHIC += " arcsin arccos arctan arcsinh arccosh arctanh"
# Each quadrant, and both sides of each cut. A step of t stays on the cut, zero's sign and all.
PLACES = [complex(a, b) for a in (2.0, -2.0) for b in (0.7, -0.7, 0.0, -0.0)]
PLACES += [complex(a, b) for a in (0.0, -0.0) for b in (2.0, -2.0)]


@pytest.mark.parametrize("name", HOLOMORPHIC.split())
def test_complex_slopes_follow_the_branch_of_the_value(name):
    function, z = getattr(np, name), np.array(PLACES)

    def scaled(t):
        parts = z.copy()
        parts.real, parts.imag = z.real * t, z.imag * t
        return function(parts)

    step = 1e-5
    expected = (scaled(1 + step) - scaled(1 - step)) / (2 * step) / z
    np.testing.assert_allclose(duals.jvp(function, z, np.ones_like(z))[1], expected, rtol=1e-7)

    def along_the_real_axis(x):
        y = function(x + 0j)
        return y.real + 2 * y.imag

    x = np.array([-2.0, 0.5, 2.0])
    for mode in MODES:
        jacobian = duals.jacobian(along_the_real_axis, mode=mode)(x)
        np.testing.assert_allclose(jacobian, differences(along_the_real_axis, x), rtol=1e-9, atol=1e-11)


def test_complex_tails():
    assert duals.derivative(lambda x: np.tanh(x * (1 + 1j)).real)(900.0) == 0
    assert duals.derivative(lambda x: np.tan(1j * x).imag)(25.0) == pytest.approx(4 * np.exp(-50), abs=0)


@each_operation
def test_differentiating_adds_no_warning(operation):
    """Wherever the operation itself is silent, at zeros, poles, infinities and NaN."""
    entries = [0.0, 1.0, -1.0, 1e-200, 700.0, np.inf, np.nan]
    operation = swept(operation.name)  # a parameter of a special function may be refused at such points
    free = np.flatnonzero(operation.differentiable)
    silent = []
    for point in itertools.product(*(entries if able else [2.0] for able in operation.differentiable)):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            operation.evaluate(*np.array(point)[:, None])
        if not caught:
            silent.append(point)
    grid = np.array(silent).T

    def f(x):
        return wrap(operation(*(unwrap(x[at]) if at in free else row for at, row in enumerate(grid))))

    with unwitnessed():  # which would refuse a NaN where the operation is smooth
        forward = duals.jvp(lambda x: duals.jvp(f, x, np.ones_like(grid))[1], grid, np.ones_like(grid))[0]
        reverse = duals.vjp(f, grid)[1](np.ones(len(silent)))
    with np.errstate(all="ignore"):
        both = np.isfinite(forward) & np.isfinite(reverse).all(axis=0)
        np.testing.assert_allclose(forward[both], reverse.sum(axis=0)[both], rtol=1e-12)
