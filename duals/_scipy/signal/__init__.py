"""Rules for scipy.signal."""

from duals._scipy.signal import convolution, recursion

__all__ = ["convolution", "recursion"]
