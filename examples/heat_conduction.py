"""Recover a rod's diffusivity and wall temperature from its final profile, through a PDE solver."""

import numpy as np
from scipy.optimize import least_squares

import duals


def profile(parameters, cells=20, steps=200):
    diffusivity, wall = parameters
    T = 300 * np.ones(cells)
    T[0] = wall
    for _ in range(steps):
        T[1:-1] += diffusivity * (T[2:] - 2 * T[1:-1] + T[:-2])
    return T


measured = profile([0.21, 380.0]) + np.random.default_rng(0).normal(0, 0.05, 20)
fit = least_squares(
    lambda parameters: profile(parameters) - measured,
    [0.1, 350.0],
    jac=duals.jacobian(profile),
    bounds=([0, 0], [0.5, 1000]),  # the scheme is stable up to 0.5
)
print(f"diffusivity {fit.x[0]:.3f} (true 0.210), wall {fit.x[1]:.1f} K (true 380.0)")
