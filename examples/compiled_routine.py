"""Differentiate through LAPACK's tridiagonal solver, by giving it its adjoint."""

import numpy as np
from scipy.linalg import solveh_banded

import duals


def adjoint(u, args, cotangent):
    """With A u = b and A symmetric, b gets A⁻¹ times the cotangent, and the diagonal minus that times u."""
    pulled = solve(args[0], cotangent)
    return -pulled * u, pulled


@duals.registry.black_box(adjoint)
def solve(diagonal, b):
    return solveh_banded([-np.ones_like(diagonal), diagonal], b)


def mean_concentration(absorption):
    """Of the steady state of -u'' + absorption · u = 1, with u = 0 at both ends."""
    step = 1 / (absorption.size + 1)
    return np.mean(solve(2 + step**2 * absorption, np.full(absorption.size, step**2)))


report = duals.check(mean_concentration, np.linspace(1, 9, 4))
print(report)
assert report

absorption = np.linspace(1, 9, 10_000)
gradient = duals.grad(mean_concentration)(absorption)  # two solves, for all 10,000 entries
print(f"More absorption lowers the mean most at x = {(gradient.argmin() + 1) / (absorption.size + 1):.3f}")
