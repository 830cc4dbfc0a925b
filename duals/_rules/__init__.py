"""The operations and their derivative rules, a file per family.

A rule calls only operations, and never branches in Python on a value, so that one rule serves
every mode and every order.
"""

from duals._rules import (
    arithmetic,
    constant,
    exponential,
    indexing,
    ladders,
    piecewise,
    powers,
    products,
    sparse,
    structure,
    trigonometric,
)

__all__ = [
    "arithmetic",
    "constant",
    "exponential",
    "indexing",
    "ladders",
    "piecewise",
    "powers",
    "products",
    "sparse",
    "structure",
    "trigonometric",
]
