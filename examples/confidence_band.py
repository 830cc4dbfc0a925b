"""Fit a decay, and plot the fitted curve with its 95% confidence band. It writes confidence_band.svg."""

from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
from scipy import optimize, stats

import duals


@dataclass(frozen=True)
class Decay:
    amplitude: float
    lifetime: float
    background: float

    def rate(self, t):
        return self.amplitude * np.exp(-t / self.lifetime) + self.background


t = np.linspace(0, 6, 25)
rates = Decay(9, 2.2, 1).rate(t) + np.random.default_rng(1).normal(0, 0.3, t.size)
start, unflatten = duals.flatten(Decay(amplitude=5, lifetime=1, background=0))


def residual(decay):
    return decay.rate(t) - rates


def of_vector(vector):
    return residual(unflatten(vector))


best = unflatten(optimize.least_squares(of_vector, start, duals.jacobian(of_vector)).x)
covariance = duals.fit_covariance(residual, best)
errors = unflatten(np.sqrt(np.diag(covariance)))
for name in ("amplitude", "lifetime", "background"):
    print(f"{name:10} {getattr(best, name):.3f} ± {getattr(errors, name):.3f}")

print("\nThe rate at t = 9, beyond the data:")
print(duals.propagate(Decay.rate, best, 9.0, cov=covariance))

grid = np.linspace(0, 9, 200)
band = duals.propagate(Decay.rate, best, grid, cov=covariance)
half_width = stats.t.ppf(0.975, t.size - start.size) * band.std

figure, axes = plt.subplots(figsize=(6, 3.6), layout="constrained")
axes.fill_between(grid, band.value - half_width, band.value + half_width, alpha=0.3, label="95% confidence")
axes.plot(grid, band.value, label="Fit")
axes.plot(t, rates, "k.", label="Data")
axes.set(xlabel="Time", ylabel="Rate")
axes.legend()
figure.savefig("confidence_band.svg", metadata={"Date": None})
