"""A library's own value, with the derivatives of a formula that equals it but for rounding."""

from duals._core.operations import Elementwise

# The second operand, with the derivatives of the first, or of its exponential.
revalued = Elementwise(lambda x, known: known, lambda y, x, known: 1.0, None, name="revalued")
revalued_exp = Elementwise(lambda x, known: known, lambda y, x, known: y, None, name="revalued_exp")
