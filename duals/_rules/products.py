"""Matrix products, on operands of at least two axes."""

import math

import numpy as np

from duals._core.conventions import POLE, policy, refusal
from duals._core.notes import doubt
from duals._core.operations import Bilinear
from duals._core.types import Value
from duals._rules.arithmetic import has_nan
from duals._rules.structure import swapped


def _matmul(a: Value, b: Value) -> Value:
    """A stack against one matrix is a single BLAS call, where NumPy would make one for each direction."""
    if a.shape[-1] == b.shape[-2] == 1:
        return a * b
    if b.ndim == 2 < a.ndim:
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        return (rows @ b).reshape(*a.shape[:-1], b.shape[-1])
    if a.ndim == 2 < b.ndim and b.shape[-1] == 1:
        return _matmul(b[..., 0], a.T)[..., None]
    return a @ b


def _meet(a: Value, b: Value) -> Value:
    """Where some term of the product has both factors marked."""
    return _matmul(a.astype(np.float32), b.astype(np.float32)) > 0


def _chain_matmul(a: Value, b: Value) -> Value:
    """The product in which, term by term, an exact zero beats inf and NaN."""
    product = _matmul(a, b)
    if not has_nan(product):
        return product
    wild_a, wild_b = ~np.isfinite(a), ~np.isfinite(b)
    if policy.strict and np.any(_meet(wild_a, b == 0) | _meet(a == 0, wild_b)):
        raise refusal("The chain rule multiplies zero by an infinity or NaN")
    if product.dtype.kind == "c" or np.any(_meet(np.isinf(a), b == 0) | _meet(a == 0, np.isinf(b))):
        doubt(POLE)
    product = _matmul(np.where(wild_a, 0, a), np.where(wild_b, 0, b))
    if product.dtype.kind != "c":
        for infinity, same in ((np.inf, b), (-np.inf, -1.0 * b)):
            reached = _meet(a == np.inf, same > 0) | _meet(a == -np.inf, same < 0)
            reached |= _meet(a > 0, same == np.inf) | _meet(a < 0, same == -np.inf)
            product[reached] += infinity
        wild_a, wild_b = np.isnan(a), np.isnan(b)
    product[_meet(wild_a, b != 0) | _meet(a != 0, wild_b)] = np.nan
    return product


def _left_back(cotangent: Value, b: Value) -> Value:
    return chain_matmul(cotangent, swapped(b))


def _right_back(cotangent: Value, a: Value) -> Value:
    return chain_matmul(swapped(a), cotangent)


chain_matmul = Bilinear(_chain_matmul, _left_back, _right_back, coupling="product")
matmul = Bilinear(_matmul, _left_back, _right_back, chained=chain_matmul, coupling="product")
