"""SciPy's solvers take the transforms as they are, plain or compiled."""

import numpy as np
import pytest
from scipy import integrate, linalg, optimize

import duals
from tests.models import rosenbrock

pytestmark = pytest.mark.parametrize("compile_", [lambda f: f, duals.jit], ids=["plain", "jit"])


def test_minimize_takes_the_steps_that_it_takes_with_scipys_own_derivatives(compile_):
    transforms = {"jac": duals.grad, "hess": duals.hessian, "hessp": duals.hvp}
    ours = {key: compile_(transform(rosenbrock)) for key, transform in transforms.items()}
    theirs = {"jac": optimize.rosen_der, "hess": optimize.rosen_hess, "hessp": optimize.rosen_hess_prod}
    start = [1.3, 0.7, 0.8, 1.2]
    for method, keys in [
        ("BFGS", ["jac"]),
        ("L-BFGS-B", ["jac"]),
        ("trust-exact", ["jac", "hess"]),
        ("Newton-CG", ["jac", "hessp"]),
        ("trust-krylov", ["jac", "hessp"]),
    ]:
        found = optimize.minimize(rosenbrock, start, (100,), method, **{key: ours[key] for key in keys})
        expected = optimize.minimize(optimize.rosen, start, (), method, **{key: theirs[key] for key in keys})
        assert (found.success, found.nit) == (True, expected.nit), method
        np.testing.assert_allclose(found.x, expected.x, rtol=1e-7)


def test_minimize_with_the_value_and_gradient_together(compile_):
    both = compile_(duals.value_and_grad(rosenbrock))
    fit = optimize.minimize(both, np.zeros(3), (10.0,), "L-BFGS-B", jac=True, tol=1e-14)
    np.testing.assert_allclose(fit.x, 1, rtol=1e-6)


@pytest.mark.parametrize("method", ["SLSQP", "trust-constr"])
def test_constraints(method, compile_):
    """The least of x + y + z² on the unit sphere, with x ≥ 0, is at (0, -1, 0)."""

    def cost(x):
        return x[0] + x[1] + x[2] ** 2

    def limits(x):
        return np.array([x @ x, np.expm1(x[0])])

    def sphere(x):
        return limits(x)[0] - 1

    def side(x):
        return limits(x)[1]

    if method == "SLSQP":
        options = {}
        constraints = [
            {"type": kind, "fun": f, "jac": compile_(duals.grad(f))}
            for kind, f in [("eq", sphere), ("ineq", side)]
        ]
    else:
        options = {"hess": compile_(duals.hessian(cost))}
        constraints = optimize.NonlinearConstraint(
            limits,
            [1, 0],
            [1, np.inf],
            jac=compile_(duals.jacobian(limits)),
            hess=compile_(duals.hessian(lambda x, v: v @ limits(x))),
        )
    jac = compile_(duals.grad(cost))
    fit = optimize.minimize(
        cost, [0.5, -0.5, 0.2], method=method, jac=jac, constraints=constraints, tol=1e-10, **options
    )
    assert fit.success
    np.testing.assert_allclose(fit.x, [0, -1, 0], atol=1e-4)


def decay(t, height, rate, floor):
    return height * np.exp(-rate * t) + floor


def decay_slopes(t, height, rate, floor):
    return np.column_stack([np.exp(-rate * t), -height * t * np.exp(-rate * t), np.ones_like(t)])


T = np.linspace(0, 4, 30)
Y = decay(T, 2.5, 1.3, 0.5) + np.random.default_rng(0).normal(0, 0.02, 30)


def test_least_squares(compile_):
    def residuals(p, t, *, y):
        return decay(t, *p) - y

    jac = compile_(duals.jacobian(residuals))
    for method in ("trf", "dogbox", "lm"):
        fit = optimize.least_squares(residuals, [1, 1, 0], jac, method=method, args=(T,), kwargs={"y": Y})
        slopes = decay_slopes(T, *fit.x)
        np.testing.assert_allclose(fit.jac, slopes, rtol=1e-13)
        np.testing.assert_allclose(slopes.T @ fit.fun, 0, atol=1e-6)


def test_curve_fit(compile_):
    jac = compile_(duals.curve_jacobian(decay))
    for options in ({}, {"sigma": 1 + T}, {"bounds": (0, 5)}):
        found = optimize.curve_fit(decay, list(T), Y, jac=jac, **options)
        expected = optimize.curve_fit(decay, T, Y, jac=decay_slopes, **options)
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-9)


def test_curve_jacobian_of_unusual_models(compile_):
    plane = compile_(duals.curve_jacobian(lambda xy, a, b: a * xy[0] + b * xy[1]))
    np.testing.assert_array_equal(plane(([1, 2], [3, 4]), 1, 2.0), [[1, 3], [2, 4]])
    level = compile_(duals.curve_jacobian(lambda x, c: c**2))
    np.testing.assert_array_equal(level(np.zeros(2), 3.0), [[6], [6]])
    with pytest.raises(duals.DualsError, match="argnums=1"):
        level(T, np.ones(2))


def test_root(compile_):
    def equations(x, radius):
        return [x[0] ** 2 + x[1] ** 2 - radius**2, x[0] - x[1] - 1]

    jac, both = compile_(duals.jacobian(equations)), compile_(duals.value_and_jacobian(equations))
    for method in ("hybr", "lm"):
        np.testing.assert_allclose(optimize.root(equations, [3, 1], (5,), method, jac).x, [4, 3])
        np.testing.assert_allclose(optimize.root(both, [3, 1], (5,), method, True).x, [4, 3])
    np.testing.assert_allclose(optimize.fsolve(equations, [3, 1], (5,), jac), [4, 3])


def test_root_scalar(compile_):
    def f(x):
        return np.exp(x) - 3

    slopes = {"fprime": compile_(duals.derivative(f)), "fprime2": compile_(duals.derivative(f, 2))}
    assert optimize.root_scalar(f, x0=1, method="halley", **slopes).root == pytest.approx(np.log(3))


@pytest.mark.parametrize("method", ["BDF", "Radau", "LSODA"])
def test_solve_ivp(method, compile_):
    """Stiff, and linear in the logarithms of y, which gives the exact answer."""
    rates = np.array([[-1000.0, 1.0], [2.0, -1.0]])

    def rhs(t, y, rates):
        u = rates @ np.log(y)
        return np.array([y[0] * u[0], y[1] * u[1]])

    jac = compile_(duals.jacobian(rhs, argnums=1))
    start = np.array([1.5, 2.0])
    run = integrate.solve_ivp(rhs, (0, 2), start, method, jac=jac, args=(rates,), rtol=1e-6, atol=1e-9)
    assert run.success
    assert run.njev > 0
    np.testing.assert_allclose(run.y[:, -1], np.exp(linalg.expm(2 * rates) @ np.log(start)), rtol=1e-5)
