"""What users hold: operators, views and writes, NumPy's dispatch, and composite functions."""

from duals._array import functions

__all__ = ["functions"]
