"""Integrate Robertson's stiff reactions with a compiled Jacobian."""

import numpy as np
from scipy.integrate import solve_ivp

import duals


def rates(t, y, k):
    slow, medium, fast = k[0] * y[0], k[1] * y[1] * y[2], k[2] * y[1] ** 2
    return np.array([medium - slow, slow - medium - fast, fast])


jac = duals.jit(duals.jacobian(rates, argnums=1))
constants = np.array([0.04, 1e4, 3e7])
for method in ("BDF", "Radau"):
    run = solve_ivp(rates, (0, 1e5), [1, 0, 0], method, jac=jac, args=(constants,), rtol=1e-6, atol=1e-10)
    print(f"{method}: {run.y[:, -1]} after {run.t.size - 1} steps and {run.njev} Jacobians")
