"""NumPy's functions as composites, a file per family. Importing a file registers its functions."""

from duals._array.functions import (  # noqa: F401
    calculus,
    constants,
    creation,
    diagonals,
    einsum,
    fft,
    folds,
    joining,
    linalg,
    nans,
    polynomials,
    products,
    ranges,
    reductions,
    selection,
    shapes,
    sorting,
    statistics,
    tiling,
    writing,
)
