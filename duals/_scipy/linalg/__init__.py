"""Rules for scipy.linalg. Importing a file registers its rules."""

from duals._scipy.linalg import (
    banded,
    eigen,
    equations,
    factors,
    functions,
    least_squares,
    routines,
    similar,
    systems,
)
from duals._scipy.rules import piecewise_constant

__all__ = [
    "banded",
    "eigen",
    "equations",
    "factors",
    "functions",
    "least_squares",
    "routines",
    "similar",
    "systems",
]

piecewise_constant("scipy.linalg.bandwidth", "scipy.linalg.ishermitian", "scipy.linalg.issymmetric")
