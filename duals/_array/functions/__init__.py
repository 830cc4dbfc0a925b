"""NumPy's functions as composites, a file per family. Importing a file registers its functions."""

from duals._array.functions import creation, fft, joining, linalg, products, reductions, selection, shapes

__all__ = ["creation", "fft", "joining", "linalg", "products", "reductions", "selection", "shapes"]
