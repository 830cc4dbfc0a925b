"""Sum a Taylor series far outside its radius of convergence, by a Padé approximant."""

import numpy as np
from scipy.linalg import solve, toeplitz

import duals


def f(x):
    return np.log1p(x) / np.sqrt(1 + x / 2)


degree = 8
series = duals.taylor(f, 2 * degree)(0.0)

# The denominator makes terms degree + 1 to 2 · degree of its product with the series vanish.
system = toeplitz(series[degree:-1], series[degree:0:-1])
bottom = np.r_[1, solve(system, -series[degree + 1 :])]
top = np.convolve(series, bottom)[: degree + 1]

polynomial = np.polynomial.Polynomial
for x in (0.5, 2.0, 5.0):
    pade = polynomial(top)(x) / polynomial(bottom)(x)
    print(f"x = {x}: f {f(x):.8f}, Padé {pade:.8f}, series {polynomial(series)(x):.8g}")
