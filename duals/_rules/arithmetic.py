"""The four operations of arithmetic, and the product that the chain rule uses."""

from math import isfinite, isnan, pi

import numpy as np
from numpy import float64, ndarray

from duals._core.conventions import POLE, policy, refusal
from duals._core.notes import doubt
from duals._core.operations import POSITIVE, REALS, Elementwise
from duals._core.types import DOUBLE, Value

LONG = 8192  # entries from which a pass over an array costs more than the Python around it
vdot = np.vdot.__wrapped__  # type: ignore[attr-defined]  # without its dispatch, which takes half the time

add = Elementwise(np.add, lambda y, a, b: 1.0, lambda y, a, b: 1.0, linear="jointly")
subtract = Elementwise(np.subtract, lambda y, a, b: 1.0, lambda y, a, b: -1.0, linear="jointly")
multiply = Elementwise(np.multiply, lambda y, a, b: b, lambda y, a, b: a, linear="in each")
# -y / b, not -a / b²: the square overflows long before the slope does.
divide = Elementwise(
    np.divide,
    lambda y, a, b: 1.0 / b,
    lambda y, a, b: -y / b,
    domain=(REALS, POSITIVE),
    linear="in the first",
)
negative = Elementwise(np.negative, lambda y, x: -1.0, linear="jointly")
positive = Elementwise(np.positive, lambda y, x: 1.0, linear="jointly")
reciprocal = Elementwise(np.reciprocal, lambda y, x: -y * y, domain=POSITIVE)
deg2rad = Elementwise(np.deg2rad, lambda y, x: pi / 180, linear="jointly")
rad2deg = Elementwise(np.rad2deg, lambda y, x: 180 / pi, linear="jointly")


def has_nan(x: Value) -> bool:
    """One cheap pass. For complex infinities it may say yes in error."""
    # A dot product has the least overhead, but on long arrays BLAS would wake its threads.
    if x.size < LONG and x.dtype is DOUBLE:
        return isnan(vdot(x, x))
    summary = x.ravel("K").max(initial=0)
    return bool(summary != summary)


def without_repeats(x: Value) -> Value:
    """`x` with one entry along each axis that is only broadcast."""
    return x[(..., *(slice(None if step else 1) for step in x.strides))]


def is_all_ones(x: Value, like: Value) -> bool:
    """Whether `x` is a seed of ones in the shape of the long array `like`, which is then their product."""
    if type(x) is not ndarray or x.size < LONG or any(x.strides) or type(like) is not ndarray:
        return False
    return bool(x.shape == like.shape and x.dtype == like.dtype and x.flat[0] == 1)


def _is_tame(factor: Value, product: Value) -> bool:
    """Whether `factor` is a few numbers, broadcast, none of them zero, infinite or NaN."""
    distinct = without_repeats(np.asarray(factor))
    return bool(8 * distinct.size <= product.size and distinct.all() and np.isfinite(distinct).all())


def _chain(a: Value, b: Value) -> Value:
    """The product in which an exact zero beats inf and NaN."""
    if type(a) is type(b) is float64 and (product := a * b) == product:
        return product
    product = multiply.evaluate(a, b)
    if (product.size >= LONG and (_is_tame(b, product) or _is_tame(a, product))) or not has_nan(product):
        return product
    rescued = np.isnan(product) & ((a == 0) | (b == 0))
    if policy.strict and rescued.any():
        raise refusal("The chain rule multiplies zero by an infinity or NaN")
    # Complex arithmetic turns an infinity into NaN at once, as in inf * (1 + 0j), so any NaN may be a pole.
    if product.dtype.kind == "c" or np.any(rescued & (np.isinf(a) | np.isinf(b))):
        doubt(POLE)
    return np.where(rescued, 0, product)[()]


chain = Elementwise(_chain, lambda y, a, b: b, lambda y, a, b: a, linear="in each")


def add_term(total: Value, partial: Value, change: Value) -> Value:
    """``total + partial * change`` by the chain rule's product. None stands for zero."""
    if type(total) is np.ndarray and total.size >= LONG and _are_seeds(total, partial, change):
        distinct = add_term(without_repeats(total), partial, without_repeats(change))
        return np.broadcast_to(distinct, total.shape)
    kind = type(partial)
    if kind is float and partial == 1.0:  # the commonest, from a sum
        return change if total is None else total + change
    if kind is ndarray and type(change) is ndarray:
        change = _chain(partial, change)
    elif (kind is not float64 and kind is not float) or not (partial and isfinite(partial)):
        if kind is float and partial == 0.0:  # the rule's literal, not a value that happens to be 0
            return total
        change = chain.of_two(partial, change)  # in which zero may meet infinity
    elif total is not None and kind is float and partial == -1.0:
        return total - change
    elif type(change) is ndarray and change.size >= LONG and 0 in change.strides:
        change = np.broadcast_to(without_repeats(change) * partial, change.shape)  # a seed stays small
    else:
        change = change * partial
    if total is None:
        return change
    if type(total) is type(change) is ndarray and change.size >= LONG and _can_hold_the_sum(change, total):
        return np.add(total, change, out=change)  # the product is our own, and fresh memory is slow
    return total + change


def _are_seeds(total: Value, partial: Value, change: Value) -> bool:
    """Whether their sum only repeats itself, as it does for each point of a batch."""
    if type(change) is not np.ndarray or type(partial) is not float or change.shape != total.shape:
        return False
    return any(
        n > 1 and a == b == 0 for n, a, b in zip(total.shape, total.strides, change.strides, strict=True)
    )


def _can_hold_the_sum(a: Value, b: Value) -> bool:
    return bool(a.flags.writeable and a.shape == b.shape and a.dtype == b.dtype)
