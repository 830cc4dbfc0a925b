"""Stress and tangent of a rubber from its energy alone, and Newton's method at 10,000 points at once."""

import numpy as np

import duals


def energy(F, mu, lam):
    """Neo-Hookean, for deformation gradients of shape (..., 3, 3)."""
    log_J = np.log(np.linalg.det(F))
    return mu / 2 * (np.sum(F * F, axis=(-2, -1)) - 3) - mu * log_J + lam / 2 * log_J**2


stress = duals.jit(duals.grad(energy, batch_ndim=1))  # (points, 3, 3)
tangent = duals.jit(duals.hessian(energy, batch_ndim=1))  # (points, 3, 3, 3, 3)

# Pull each sample along its first axis, and find the sideways stretch that leaves its sides free.
mu, lam = 0.4, 4.0  # MPa
F = np.tile(np.eye(3), (10_000, 1, 1))
F[:, 0, 0] = np.linspace(1, 2, len(F))
for step in range(20):
    P, A = stress(F, mu, lam), tangent(F, mu, lam)
    residual = P[:, 1, 1]
    print(f"step {step}: largest sideways stress {abs(residual).max():.1e} MPa")
    if abs(residual).max() < 1e-12:
        break
    F[:, 1, 1] = F[:, 2, 2] = F[:, 1, 1] - residual / (A[:, 1, 1, 1, 1] + A[:, 1, 1, 2, 2])

print(f"at twice the length: width {F[-1, 1, 1]:.4f}, nominal stress {P[-1, 0, 0]:.4f} MPa")
modulus = P[1, 0, 0] / (F[1, 0, 0] - 1)
print(f"Young's modulus {modulus:.3f} MPa (theory {mu * (3 * lam + 2 * mu) / (lam + mu):.3f})")
