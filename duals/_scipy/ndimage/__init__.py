"""Rules for scipy.ndimage."""

from duals._scipy.ndimage import filters, splines

__all__ = ["filters", "splines"]
