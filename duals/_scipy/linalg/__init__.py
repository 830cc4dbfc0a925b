"""Rules for scipy.linalg. Importing a file registers its rules."""

from duals._scipy.linalg import banded, eigen, factors, least_squares, systems

__all__ = ["banded", "eigen", "factors", "least_squares", "systems"]
