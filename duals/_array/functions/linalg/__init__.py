"""NumPy's linear algebra."""

from duals._array.functions.linalg import eigen, least_squares, norms, products, singular, systems  # noqa: F401
