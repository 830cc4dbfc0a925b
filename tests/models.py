"""Functions that tests in several folders differentiate."""

import numpy as np


def rosenbrock(x, stiffness=100):
    return np.sum(stiffness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)
