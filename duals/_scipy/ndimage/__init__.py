"""Rules for scipy.ndimage."""

from duals._scipy.ndimage import filters, masks, splines

__all__ = ["filters", "masks", "splines"]
