"""Recover a map of wave speeds from the waves that crossed it, and plot it to wave_inversion.png.

This is full-waveform inversion. The solver is a plain NumPy time loop, and `jit` compiles it as a loop.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize
from tqdm import tqdm

import duals

n, dx = 120, 1 / 120  # cells a side, and km
steps, dt = 450, 0.0018  # s; the scheme is stable while speed * dt / dx < 1 / √2
iterations = 45

x, z = np.meshgrid(np.arange(n) * dx, np.arange(n) * dx)
start = 1.8 + 0.4 * z  # km/s
true = (
    start
    + 0.25 * np.exp(-((np.hypot(x - 0.40, z - 0.41) / 0.09) ** 4))
    - 0.20 * np.exp(-((np.hypot(x - 0.60, z - 0.58) / 0.07) ** 4))
)


def ring(count):
    """The rows and the columns of points on a circle."""
    angle = 2 * np.pi * np.arange(count) / count
    return np.rint(n / 2 + 0.34 * n * np.array([np.sin(angle), np.cos(angle)])).astype(int)


sources, (rows, columns) = ring(6).T, ring(48)
phase = (np.pi * 12 * (np.arange(steps) * dt - 0.1)) ** 2
wavelet = (1 - 2 * phase) * np.exp(-phase)  # Ricker's, at 12 Hz
edge = np.exp(-((0.024 * np.maximum(np.abs(np.arange(n) - (n - 1) / 2) - (n / 2 - 17), 0)) ** 2))
sponge = np.outer(edge, edge)  # absorbs the waves at the edges


def shoot(speed, i, j):
    """What the receivers record of a source in cell (i, j), where ∂²u/∂t² = speed² ∇²u + source."""
    courant2 = (speed[1:-1, 1:-1] * dt / dx) ** 2
    u, previous, traces = np.zeros((n, n)), np.zeros((n, n)), np.zeros((steps, len(rows)))
    for t in range(steps):
        laplacian = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        following = 2 * u - previous
        following[1:-1, 1:-1] += courant2 * laplacian
        following[i, j] += wavelet[t]
        previous, u = u * sponge, following * sponge
        traces[t] = u[rows, columns]
    return traces


observed = np.array([shoot(true, i, j) for i, j in sources])
observed += np.random.default_rng(0).normal(0, 0.002, observed.shape)


def misfit(speeds):
    speed, total = speeds.reshape(n, n), 0.0
    for (i, j), traces in zip(sources, observed, strict=True):
        total += 0.5 * np.sum((shoot(speed, i, j) - traces) ** 2)
    return total


objective = duals.jit(duals.value_and_grad(misfit))
history = [objective(start.ravel())[0]]

with tqdm(total=iterations, desc="L-BFGS-B") as bar:

    def advance(intermediate_result):
        history.append(intermediate_result.fun)
        bar.set_postfix(misfit=history[-1], refresh=False)
        bar.update()

    fit = minimize(
        objective,
        start.ravel(),
        jac=True,
        method="L-BFGS-B",
        bounds=[(1.4, 3.0)] * n**2,
        callback=advance,
        options={"maxiter": iterations},
    )

recovered = fit.x.reshape(n, n)
before, after = (1000 * np.sqrt(np.mean((speed - true) ** 2)) for speed in (start, recovered))
print(f"Misfit: {history[0]:.3f} before, {history[-1]:.3f} after")
print(f"RMS error of the speeds: {before:.1f} m/s before, {after:.1f} m/s after")
print(duals.jit_report(objective))

figure, (*maps, curve) = plt.subplots(1, 4, figsize=(14, 3.5), layout="constrained")
for axes, title, speed in zip(maps, ("True", "Start", "Recovered"), (true, start, recovered), strict=True):
    mesh = axes.pcolormesh(x, z, speed, vmin=true.min(), vmax=true.max(), cmap="RdYlBu_r")
    axes.plot(columns * dx, rows * dx, "k.", markersize=3, label="Receivers")
    axes.plot(*sources.T[::-1] * dx, "k*", markersize=9, label="Sources")
    axes.set(title=title, xlabel="Distance, km", aspect="equal")
    axes.invert_yaxis()
maps[0].set(ylabel="Depth, km")
maps[1].legend(loc="center")
figure.colorbar(mesh, ax=maps, label="Speed, km/s", pad=0.01)
curve.semilogy(history, marker=".")
curve.set(title="Misfit", xlabel="Iteration")
curve.grid(alpha=0.3)
figure.savefig("wave_inversion.png", dpi=120)
print("Saved wave_inversion.png")
