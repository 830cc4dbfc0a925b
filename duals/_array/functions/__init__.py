"""NumPy's functions as composites, a file per family. Importing a file registers its functions."""

from duals._array.functions import creation, joining, products, reductions, selection, shapes

__all__ = ["creation", "joining", "products", "reductions", "selection", "shapes"]
