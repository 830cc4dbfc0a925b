"""Which values of a spectrum are equal or close, and how to move them apart. All on plain arrays.

A derivative that divides `depth` times by a gap g, and then cancels, has a rounding error of about
eps / g^depth. Moving the values apart by δ instead costs an error of about δ.
"""

import math

import numpy as np

from duals._core.types import Value

# A cluster this far below the largest value can't be split both finely enough for a function that
# varies on the cluster's scale, like log, and widely enough for one that varies on the matrix's.
_TOO_SMALL = 1e-6


def tolerance(dtype: Value, depth: int) -> float:
    """The relative gap at which the error reaches eps^(3/8): 1e-6 in double precision."""
    return float(float(np.finfo(dtype).eps) ** (5 / 8 / min(depth, 4)))


def _largest(w: Value) -> Value:
    return abs(w).max(-1, keepdims=True, initial=0)


def noise(w: Value, largest: Value = None) -> Value:
    """The rounding error of a spectrum."""
    return 8 * math.sqrt(w.shape[-1]) * np.finfo(w.dtype).eps * (_largest(w) if largest is None else largest)


def within(w: Value, reach: Value) -> Value:
    """The pairs no further apart than the larger of their reaches, each value with itself included."""
    close = abs(w[..., None] - w[..., None, :]) <= np.maximum(reach[..., None], reach[..., None, :])
    return close | np.eye(w.shape[-1], dtype=bool)


def crowded(pairs: Value) -> Value:
    """The values that are paired with another."""
    return np.count_nonzero(pairs, axis=-1) > 1


def equal_pairs(w: Value) -> Value:
    """The pairs that count as equal, which form whole clusters."""
    return _clustered(within(w, tolerance(w.dtype, 1) * abs(w) + noise(w)))


def _clustered(pairs: Value) -> Value:
    """`pairs`, and all that a chain of them joins."""
    while np.count_nonzero(pairs) > math.prod(pairs.shape[:-1]):
        links = pairs.astype(np.float32)
        wider = links @ links > 0
        if np.array_equal(wider, pairs):
            break
        pairs = wider
    return pairs


def _on_grid(x: Value, step: float) -> Value:
    return (np.fmod(x, step) == 0).all(-1, keepdims=True)


def natural_size(w: Value, a: Value) -> Value:
    """The size on which a function of the spectrum of `a` is taken to vary.

    That is the largest value, unless `a` is zero or a small difference from the identity, as a
    strain is: 1 is likely to be added back. Such a difference lies on the grid of floats near 1.
    """
    largest, eps = _largest(w), float(np.finfo(w.dtype).eps)
    small = largest < 2.0**-8
    if not small.any():
        return largest
    diagonal = np.where(small, np.diagonal(a, 0, -2, -1).real, 0)
    difference = small & _on_grid(diagonal, eps / 8) & ~_on_grid(diagonal, eps * 2**12)
    return np.where(difference | (largest == 0), 1, largest)


def may_be_rounding(w: Value, a: Value) -> Value:
    """Whether `a` could as well be what rounding left of I − I as a matrix in small units."""
    largest, eps = _largest(w), np.finfo(w.dtype).eps
    hollow = ~np.diagonal(a, 0, -2, -1).any(-1, keepdims=True)
    return hollow & (largest > eps * eps) & (largest < 4 * eps)


def negligible(w: Value, size: Value) -> Value:
    """The values that count as 0 for a function of the spectrum.

    Tiny values count if one of them is rounding error, or if they differ in sign, or are all there
    is: a function that varies on their own scale, like log, would be singular among them.
    """
    tiny = abs(w) <= math.sqrt(np.finfo(w.dtype).eps) * size
    reach = noise(w, size)
    below, above = ((tiny & (sign * w.real <= reach)).any(-1, keepdims=True) for sign in (1, -1))
    return tiny & ((below & above) | tiny.all(-1, keepdims=True))


def _units(w: Value, size: Value) -> Value:
    """The scale of each value's gaps: midway, by ratio, between its own size and the natural one."""
    return np.where(negligible(w, size), size, np.sqrt(abs(w)) * np.sqrt(size))


def close_pairs(w: Value, size: Value, depth: int) -> Value:
    return within(w, tolerance(w.dtype, depth) * _units(w, size) + noise(w))


def neighbours(w: Value, size: Value, order: int) -> Value:
    """The groups within which vectors turn so fast that they would cost other values their digits."""
    reach = min(float(np.finfo(w.dtype).eps) ** (5 / 8 / order), max(0.1, tolerance(w.dtype, order)))
    return _clustered(within(w, reach * _units(w, size) + noise(w)))


def steps(w: Value, size: Value) -> Value:
    """How far each value must be from the others. The two errors balance at the root of eps."""
    return math.sqrt(np.finfo(w.dtype).eps) * _units(w, size)


def too_small(w: Value, size: Value) -> Value:
    return ~negligible(w, size) & (abs(w) < _TOO_SMALL * size)


def is_fine_shift(shift: Value, size: Value) -> Value:
    """Whether adding `shift` to a zero, as in log(w + 1e-9), sets a scale that its step would disturb."""
    return (shift != 0) & (abs(shift) < math.sqrt(_TOO_SMALL) * size)


def fine_steps(s: Value, size: Value) -> Value:
    """Steps for a function of singular values alone, which is even in each and so has no scale near 0.

    Zeros then stay at the level of rounding error, where a test of rank still finds them.
    """
    eps = np.finfo(s.dtype).eps
    return math.sqrt(eps) * s + eps * size / (16 * max(s.shape[-1], 1))


def split(w: Value, step: Value, singular: bool) -> Value:
    """`w` with values that are within a `step` moved apart along the real axis, about their mean.

    Singular values also move away from 0, where they meet their own negatives.
    """
    count = crowded(within(w, step)).sum(-1, keepdims=True)
    order = np.argsort(w.real, -1, kind="stable")
    rising, step = (np.take_along_axis(x, order, -1).astype(float) for x in (w.real, step))
    step /= np.sqrt(np.maximum(count / 3, 1))  # the steps of a large cluster add up
    step[..., 1:] = np.maximum(step[..., 1:], step[..., :-1])
    slack = rising - step.cumsum(-1)  # this must not fall
    up = np.maximum.accumulate(slack, -1) - slack
    down = np.minimum.accumulate(slack[..., ::-1], -1)[..., ::-1] - slack
    moves = (up + down) / 2 * (count > 0)
    if singular:
        moves = np.maximum(moves, -slack)
    shift = np.empty(w.shape, w.real.dtype)
    np.put_along_axis(shift, order, moves, -1)
    return w + shift


def wide_pairs(w: Value) -> Value:
    """The clusters for a split of depth 2, whose error is of the order of its step squared."""
    return _clustered(within(w, float(np.finfo(w.dtype).eps) ** 0.25 / 4 * _units(w, _largest(w))))


def wide_moves(w: Value) -> tuple[Value, Value]:
    """Moves that part each cluster whether they are added or subtracted, and the values that they fail."""
    pairs, eps = wide_pairs(w), float(np.finfo(w.dtype).eps)
    step = eps**0.25 * _units(w, _largest(w))
    moves = (step * (np.tril(pairs, -1).sum(-1) - (pairs.sum(-1) - 1) / 2)).astype(w.real.dtype)
    collide = crowded(within(w + moves, step / 8)) | crowded(within(w - moves, step / 8))
    return moves, collide | (crowded(pairs) & ~(np.maximum(abs(moves), step) < 10 * eps**0.25 * abs(w)))
