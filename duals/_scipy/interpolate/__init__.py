"""Rules for scipy.interpolate."""

from duals._scipy.interpolate import bsplines, fitpack, fits, grids, polynomials, scattered

__all__ = ["bsplines", "fitpack", "fits", "grids", "polynomials", "scattered"]
