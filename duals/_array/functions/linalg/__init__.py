"""NumPy's linear algebra."""

from duals._array.functions.linalg import norms, systems

__all__ = ["norms", "systems"]
