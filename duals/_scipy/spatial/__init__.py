"""Rules for scipy.spatial."""

from duals._scipy.spatial import distances, rotations, shapes

__all__ = ["distances", "rotations", "shapes"]
