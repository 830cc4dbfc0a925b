"""`solve_bvp` inside a differentiated function."""

import numpy as np
import pytest
from scipy.integrate import solve_bvp

import duals
from tests.scipy.solving import agrees, compiles, refuses, second_agrees

PLACES = np.array([0.25, 0.5, 0.9])


def fin(p, **options):
    def ends(left, right):
        return np.array([left[0] - p[1], right[1]])

    mesh = np.linspace(0, p[2], 11)
    return solve_bvp(
        lambda x, y: np.vstack([y[1], p[0] ** 2 * y[0]]), ends, mesh, np.ones((2, 11)), **options
    )


def profile(p, x=PLACES):
    return p[1] * np.cosh(p[0] * (p[2] - x)) / np.cosh(p[0] * p[2])


def test_by_the_equation_the_conditions_and_the_length():
    def f(p):
        return fin(p, tol=1e-7).sol(PLACES)[0]

    agrees(f, [2.0, 1.5, 1.0], profile, 1e-5)
    second_agrees(lambda p: f(p)[1], [2.0, 1.5, 1.0], lambda p: profile(p)[1], 1e-4)
    compiles(f, [[2.0, 1.5, 1.0], [1.0, 3.0, 2.0]], profile, 1e-5, modes=["reverse"])


def test_the_mesh_its_values_and_slopes():
    def f(p):
        run = fin(p, tol=1e-7)
        return np.array([run.x[-1], run.y[0, -1], run.yp[0, 0], run.sol(p[2] / 2, 1)[0]])

    def exact(p):
        slopes = -p[0] * p[1] * np.sinh(p[0] * p[2] * np.array([1, 0.5])) / np.cosh(p[0] * p[2])
        return np.array([p[2], profile(p, p[2]), *slopes])

    agrees(f, [2.0, 1.5, 1.0], exact, 1e-5)


def test_the_error_control_covers_the_derivative():
    agrees(
        lambda p: fin([20.0, p[0], 1.0], tol=1e-6).sol(0.05)[0],
        [0.0],
        lambda p: profile([20, p[0], 1], 0.05),
        1e-5,
    )


def test_an_unknown_parameter():
    def f(p):
        mesh = np.linspace(0, p[1], 9)
        guess = np.array([np.sin(np.linspace(0, np.pi, 9)), np.cos(np.linspace(0, np.pi, 9))])
        run = solve_bvp(
            lambda x, y, k: np.vstack([y[1], (p[0] - k[0]) * y[0]]),
            lambda left, right, k: np.array([left[0], right[0], left[1] - 1]),
            mesh,
            guess,
            p=[4.0],
            tol=1e-7,
        )
        return run.p[0]

    agrees(f, [0.5, 1.7], lambda p: p[0] + (np.pi / p[1]) ** 2, 1e-5)


def test_a_singular_term():
    def f(p):
        def rate(x, y):
            return np.vstack([y[1], p[0] ** 2 * y[0]])

        singular, mesh = np.array([[0, 0], [0, -2]]), np.linspace(0, 1, 11)
        run = solve_bvp(
            rate, lambda a, b: np.array([a[1], b[0] - 1]), mesh, np.ones((2, 11)), S=singular, tol=1e-7
        )
        return run.y[0, 0]

    agrees(f, [2.0], lambda p: p[0] / np.sinh(p[0]), 1e-5)


def test_a_failure_and_a_moving_jump_are_refused():
    def f(p):
        def rate(x, y):
            return np.vstack([y[1], np.where(x < p[0], 1.0, 0.0)])

        return solve_bvp(
            rate, lambda a, b: np.array([a[0], b[0]]), np.linspace(0, 1, 5), np.zeros((2, 5)), tol=0.9
        ).y

    refuses(lambda p: fin(p, tol=1e-9, max_nodes=12).y, [2.0, 1.5, 1.0], duals.ConvergenceError)
    with pytest.raises(duals.DualsError, match="jumps"):
        duals.jacobian(f)(np.array([0.4]))
