"""Newton's method on the Bratu problem, Δu + 6 exp(u) = 0 on the unit square, with 10,000 unknowns."""

import numpy as np
from scipy.sparse.linalg import spsolve

import duals

SIDE = 101


def residual(u):
    p = np.pad(u, 1)
    laplacian = (p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * u) * (SIDE + 1) ** 2
    return laplacian + 6 * np.exp(u)


jacobian = duals.jit(duals.sparse_jacobian(residual))
u = np.zeros((SIDE, SIDE))
for step in range(6):
    r, J = residual(u), jacobian(u)
    print(f"step {step}: the largest residual is {abs(r).max():.1e}")
    u -= spsolve(J, r.ravel()).reshape(u.shape)

print(f"The Jacobian stores {J.nnz:,} of {u.size**2:,} entries. At the centre, u = {u.max():.4f}.")
assert abs(residual(u)).max() < 1e-9
