"""Textbook derivatives against their closed forms."""

import numpy as np
import pytest
from numpy import cos, exp, sin, sqrt
from numpy.testing import assert_allclose

import duals
from tests.witness import each_mode

CASES = {
    "sum": (lambda t: sin(t) + t**3, lambda t: cos(t) + 3 * t**2),
    "product": (lambda t: t * exp(t), lambda t: (1 + t) * exp(t)),
    "chain": (lambda t: (2 * t + 1) ** 4, lambda t: 8 * (2 * t + 1) ** 3),
    "two inner variables": (lambda t: sin(t) ** 2 + 2 * cos(t), lambda t: 2 * sin(t) * cos(t) - 2 * sin(t)),
    "spiral": (
        lambda t: exp(t * cos(t) * (t * sin(t)) ** 2),
        lambda t: (
            exp(t**3 * cos(t) * sin(t) ** 2)
            * (3 * t**2 * cos(t) * sin(t) ** 2 + t**3 * (2 * sin(t) * cos(t) ** 2 - sin(t) ** 3))
        ),
    ),
    "shared intermediates": (
        lambda x: sqrt(x**2 + exp(x**2)) + cos(x**2 + exp(x**2)),
        lambda x: 2 * x * (1 + exp(x**2)) * (0.5 / sqrt(x**2 + exp(x**2)) - sin(x**2 + exp(x**2))),
    ),
}


@each_mode
@pytest.mark.parametrize("name", CASES)
def test_rules_of_calculus(name, mode):
    (f, slope), t = CASES[name], np.array([-1.1, 0.4, 0.9])
    assert_allclose(duals.derivative(f)(t), slope(t), rtol=1e-13)
    assert_allclose(f(duals.Dual(0.4, 1.0)).tangent, slope(0.4), rtol=1e-13)
    assert_allclose(duals.grad(f, mode=mode)(0.4), slope(0.4), rtol=1e-13)


@each_mode
def test_hessian_is_symmetric(mode):
    expected = [[2 * sin(2), 6 * cos(2)], [6 * cos(2), -9 * sin(2)]]
    assert_allclose(duals.hessian(lambda x: x[0] ** 2 * sin(x[1]), mode=mode)([3, 2]), expected, rtol=1e-14)


@each_mode
def test_least_squares(mode):
    rng = np.random.default_rng(0)
    phi, y, theta = rng.normal(size=(9, 4)), rng.normal(size=9), rng.normal(size=4)
    gradient = duals.grad(lambda theta: np.sum((y - phi @ theta) ** 2), mode=mode)
    assert_allclose(gradient(theta), -2 * (y - phi @ theta) @ phi, rtol=1e-13)
    assert_allclose(gradient(np.linalg.solve(phi.T @ phi, phi.T @ y)), 0, atol=1e-13)
