"""A tour of duals: textbook derivatives beside their closed forms, then fits of a curve and an ODE."""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

import duals


def compare(title, found, expected):
    print(f"{title}\n  duals        {found}\n  closed form  {expected}")
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def textbook():
    t = 0.7
    x = duals.Dual(t, 1.0)
    y = np.sin(x) ** 2 + 2 * np.cos(x)
    compare("d/dt (sin(t)^2 + 2 cos t), by a dual number", y.tangent, np.sin(2 * t) - 2 * np.sin(t))

    h = duals.HyperDual(t, 1.0, 1.0, 0.0)
    compare("d2/dt2 exp(t^2), by a hyper-dual number", np.exp(h**2).eps12, (2 + 4 * t**2) * np.exp(t**2))

    features = np.vander([0.0, 1.0, 2.0, 3.0], 2)
    targets, theta = np.array([1.0, 3.0, 2.0, 5.0]), np.array([0.5, 1.0])
    gradient = duals.grad(lambda theta: np.sum((targets - features @ theta) ** 2))
    compare("The gradient of a squared error", gradient(theta), -2 * (targets - features @ theta) @ features)


def curve_fit():
    def model(p, t):
        amplitude, decay, frequency = p
        return amplitude * np.exp(-decay * t) * np.cos(frequency * t)

    truth, t = np.array([2.0, 0.4, 3.0]), np.linspace(0, 5, 100)
    measured = model(truth, t) + np.random.default_rng(0).normal(0, 0.05, t.size)

    def residual(p):
        return model(p, t) - measured

    fit = least_squares(residual, [1.0, 1.0, 2.5], jac=duals.jit(duals.jacobian(residual)))
    print(f"A damped cosine, fitted with a compiled Jacobian\n  fitted  {fit.x.round(3)}\n  true    {truth}")
    np.testing.assert_allclose(fit.x, truth, rtol=0.05)


def ode_fit():
    def rates(t, y, infection, recovery):
        susceptible, ill = y
        return [-infection * susceptible * ill, infection * susceptible * ill - recovery * ill]

    def model(p, days):
        run = solve_ivp(rates, (0, 40), [0.99, 0.01], t_eval=days, args=tuple(p), rtol=1e-8, atol=1e-10)
        return run.y[1]

    truth, days = np.array([0.5, 0.15]), np.arange(1.0, 41)
    measured = model(truth, days) + np.random.default_rng(0).normal(0, 0.01, days.size)

    def residual(p):
        return model(p, days) - measured

    fit = least_squares(residual, [0.8, 0.3], jac=duals.jit(duals.jacobian(residual)))
    print(f"An epidemic, fitted through solve_ivp\n  fitted  {fit.x.round(3)}\n  true    {truth}")
    np.testing.assert_allclose(fit.x, truth, rtol=0.05)


if __name__ == "__main__":
    textbook()
    curve_fit()
    ode_fit()
