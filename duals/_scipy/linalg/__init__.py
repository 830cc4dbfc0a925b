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
