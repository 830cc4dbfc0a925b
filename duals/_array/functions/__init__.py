"""NumPy's functions as composites, a file per family. Importing a file registers its functions."""

from duals._array.functions import (
    calculus,
    constants,
    creation,
    diagonals,
    einsum,
    fft,
    joining,
    linalg,
    products,
    ranges,
    reductions,
    selection,
    shapes,
    sorting,
    statistics,
    tiling,
)

__all__ = [
    "calculus",
    "constants",
    "creation",
    "diagonals",
    "einsum",
    "fft",
    "joining",
    "linalg",
    "products",
    "ranges",
    "reductions",
    "selection",
    "shapes",
    "sorting",
    "statistics",
    "tiling",
]
