"""Rules for the functions of scipy.special that are not ufuncs, and that it would not do to enter."""

from duals._scipy.rules import formula
from duals._scipy.special.composites import COMPOSITES

# SciPy's own steps set the largest entry apart, which gives the wrong slope at a tie, and cancel in a tail.
for _name, _composite in COMPOSITES.items():
    formula(f"scipy.special.{_name}", agrees="everywhere")(_composite)
