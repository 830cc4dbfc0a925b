"""Fit a Gaussian process's hyperparameters, differentiating through SciPy's Cholesky solver."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

import duals

rng = np.random.default_rng(0)
t = np.sort(rng.uniform(0, 10, 60))
y = np.sin(t) + rng.normal(0, 0.1, t.size)


def negative_log_likelihood(logs):
    amplitude, length, noise = np.exp(logs)
    K = amplitude**2 * np.exp(-0.5 * (np.subtract.outer(t, t) / length) ** 2)
    K[np.diag_indices_from(K)] += noise**2
    factor = cho_factor(K)
    return 0.5 * y @ cho_solve(factor, y) + np.log(np.diag(factor[0])).sum()


fit = minimize(duals.value_and_grad(negative_log_likelihood), np.zeros(3), jac=True)
errors = np.sqrt(np.diag(np.linalg.inv(duals.hessian(negative_log_likelihood)(fit.x))))
for name, value, error in zip(("amplitude", "length", "noise"), np.exp(fit.x), errors, strict=True):
    print(f"{name:9} {value:.3f} ± {value * error:.3f}")
