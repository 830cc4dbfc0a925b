"""Find the stiffest cantilever that fills 40% of a rectangle, and draw it to topology.svg.

This is topology optimisation by penalised densities (SIMP). The model filters, assembles and solves
with SciPy, and has no adjoint of its own.
"""

import itertools

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage, optimize, sparse
from scipy.sparse.linalg import spsolve

import duals

height, length = 32, 64  # square elements
fraction, iterations = 0.4, 50

# The stiffness of one bilinear element in plane stress, by Gauss's rule. Poisson's ratio is 0.3.
hooke, element = np.array([[1, 0.3, 0], [0.3, 1, 0], [0, 0, 0.35]]) / (1 - 0.3**2), np.zeros((8, 8))
for x, y in itertools.product(0.5 + np.array([-1, 1]) / np.sqrt(12), repeat=2):
    by_x, by_y = np.kron([1 - y, y], [-1, 1]), np.kron([-1, 1], [1 - x, x])
    strain = np.kron(by_x, [[1, 0], [0, 0], [0, 1]]) + np.kron(by_y, [[0, 0], [0, 1], [1, 0]])
    element += strain.T @ hooke @ strain / 4

# Each node moves in x and y. The left edge is clamped, and a load hangs from the middle of the right one.
unknowns = np.arange((height + 1) * (length + 1) * 2).reshape(height + 1, length + 1, 2)
cells = np.array([unknowns[i : i + 2, j : j + 2].ravel() for i, j in np.ndindex(height, length)])
rows, columns = cells.repeat(8), cells.repeat(8, axis=0).ravel()
free = unknowns[:, 1:].ravel()
load = np.where(free == unknowns[height // 2, -1, 1], -1.0, 0.0)

kernel = (1.8 - np.hypot(*np.ogrid[-1:2, -1:2])).clip(0)
kernel /= kernel.sum()


def density(design):
    """The filter rules out chequerboards. It reflects at the edges, so it keeps the volume."""
    return ndimage.convolve(design, kernel, mode="reflect")


def compliance(design):
    moduli = 1e-6 + density(design) ** 3
    stiffness = sparse.coo_array((np.outer(moduli, element).ravel(), (rows, columns))).tocsc()
    return load @ spsolve(stiffness[free][:, free], load)


def improve(design, gradient):
    """A step of the optimality criteria method: material moves to where it stiffens most."""

    def moved(scale):
        return np.clip(scale * design * np.sqrt(abs(gradient)), design - 0.2, design + 0.2).clip(1e-3, 1)

    return moved(optimize.brentq(lambda scale: moved(scale).mean() - fraction, 0, 1e6))


objective = duals.value_and_grad(compliance)
design, history = np.full((height, length), fraction), []
for _ in range(iterations):
    value, gradient = objective(design)
    history.append(value)
    design = improve(design, gradient)
print(f"Compliance: {history[0]:.1f} before, {compliance(design):.1f} after")
print(f"Volume: {density(design).mean():.1%}")

slope = np.sum(objective(design)[1] * design)
difference = (compliance(1.0001 * design) - compliance(0.9999 * design)) / 2e-4
print(f"The slope as all the densities grow: {slope:.3f}, and {difference:.3f} by differences")
np.testing.assert_allclose(slope, difference, rtol=1e-5)

figure, (beam, curve) = plt.subplots(1, 2, figsize=(8, 2.8), width_ratios=(2, 1), layout="constrained")
beam.imshow(density(design), cmap="gray_r", vmin=0, vmax=1, origin="lower", interpolation="none")
beam.set(title="Density", xticks=[], yticks=[])
curve.plot(history)
curve.set(title="Compliance", xlabel="Iteration", ylim=0)
curve.grid(alpha=0.3)
figure.savefig("topology.svg", metadata={"Date": None})
