"""A tour of duals: textbook derivatives beside their closed forms, then a curve fit."""

import numpy as np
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


if __name__ == "__main__":
    textbook()
    curve_fit()
