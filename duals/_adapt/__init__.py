"""`adapt`: derivatives through calls that NumPy's dispatch cannot reach."""

from duals._adapt.runtime.calls import adapt

__all__ = ["adapt"]
