"""Fit a drug's absorption, clearance and volume to blood samples, through `solve_ivp` and its events.

The patient takes three tablets eight hours apart, then three more, each when the level falls to a trough.
Those later times depend on the parameters, and the derivatives follow them.
"""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

import duals

DOSE, TROUGH, END = 100.0, 2.0, 60.0  # mg, mg/L, h
samples = np.arange(0.5, END, 1.5)


def rates(t, y, absorption, clearance, volume):
    gut, level = y
    return [-absorption * gut, (absorption * gut - clearance * level) / volume]


def trough(t, y, *parameters):
    return y[1] - TROUGH


trough.terminal, trough.direction = True, -1
# After each tablet: the time to wait until, and the event that cuts the wait short.
waits = [(8.0, None), (16.0, None), (END, trough), (END, trough), (END, trough), (END, None)]


def simulate(parameters):
    """The level in each sample, and the time of each dose."""
    t, state, levels, doses = 0.0, np.zeros(2), [], []
    options = {"args": tuple(parameters), "dense_output": True, "rtol": 1e-8, "atol": 1e-10}
    for stop, event in waits:
        doses.append(t)
        run = solve_ivp(rates, (t, stop), state + np.array([DOSE, 0]), events=event, **options)
        levels += [run.sol(sample)[1] for sample in samples if t <= sample < run.t[-1]]
        t, state = run.t[-1], run.y[:, -1]
    return np.array(levels), np.array(doses)


truth = np.array([1.1, 2.8, 30.0])
measured = simulate(truth)[0] * np.random.default_rng(0).lognormal(0, 0.05, samples.size)


def residual(parameters):
    return np.log(simulate(parameters)[0] / measured)


# A guess that puts the doses hours from their true times can lead to another minimum.
fit = least_squares(residual, [1.5, 3.0, 35.0], duals.jacobian(residual), bounds=(0, np.inf))
covariance = duals.fit_covariance(residual, fit.x)
names = "Absorption, per h", "Clearance, L/h", "Volume, L"
for name, value, error, true in zip(names, fit.x, np.sqrt(np.diag(covariance)), truth, strict=True):
    print(f"{name:18} {value:6.3f} ± {error:.3f}  (true: {true})")
    assert abs(value - true) < 3 * error

redoses = duals.propagate(lambda parameters: simulate(parameters)[1][3:], fit.x, cov=covariance)
for time, error in zip(redoses.value, redoses.std, strict=True):
    print(f"A dose at the trough, at {time:.2f} ± {error:.2f} h")
