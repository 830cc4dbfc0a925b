"""Fit a planet's orbit to its star's radial velocity, through Kepler's equation."""

import numpy as np
from scipy.optimize import curve_fit

import duals


def kepler(anomaly, e, mean):
    return anomaly - e * np.sin(anomaly) - mean


def velocity(days, amplitude, period, e):
    mean = 2 * np.pi * days / period
    anomaly = duals.root(kepler, mean, e, mean, batch_ndim=1)  # an equation for each day
    return amplitude * (1 - e**2) * np.cos(anomaly) / (1 - e * np.cos(anomaly))


rng = np.random.default_rng(0)
days = rng.uniform(0, 100, 200)
observed = velocity(days, 55.0, 31.0, 0.4) + rng.normal(0, 2, days.size)

fit, covariance = curve_fit(
    velocity, days, observed, [50, 30, 0.1], jac=duals.curve_jacobian(velocity), bounds=(0, [200, 200, 0.95])
)
names = ["amplitude (true 55)", "period (true 31)", "eccentricity (true 0.4)"]
for name, value, error in zip(names, fit, np.sqrt(np.diag(covariance)), strict=True):
    print(f"{name}: {value:.3f} ± {error:.3f}")
