"""Rules for scipy.signal."""

from duals._scipy.signal import convolution, peaks, recursion, segments, systems

__all__ = ["convolution", "peaks", "recursion", "segments", "systems"]
