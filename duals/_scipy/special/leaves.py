"""Rules for the functions of scipy.special that are not ufuncs, and that it would not do to enter."""

from duals._scipy.rules import formula
from duals._scipy.special import composites

# SciPy's own steps set the largest entry apart, which gives the wrong slope at a tie, and cancel in a tail.
for _composite in (composites.logsumexp, composites.softmax, composites.log_softmax):
    formula(f"scipy.special.{_composite.__name__}", agrees="everywhere")(_composite)
