"""The operations and their derivative rules, a file per family.

A rule calls only operations, and never branches in Python on a value, so that one rule serves
every mode and every order. The table gets the public operations of the families named here.
"""

import importlib

from duals._core.operations import enter

for _family in (
    *("arithmetic", "constant", "exponential", "ladders", "piecewise", "powers", "trigonometric"),
    *("structure", "indexing", "reductions", "products", "windows", "fourier"),
    *("linalg", "determinants", "least_squares", "norms", "spectra"),
):
    _members = vars(importlib.import_module(f"{__name__}.{_family}"))
    enter(member for name, member in _members.items() if not name.startswith("_"))
