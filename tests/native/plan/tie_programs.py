"""Random programs whose decisions fall on ties, at sizes where loops, tails and unrolled code meet."""

import numpy as np

from tests.programs import pick

# Around vectors of 2, 4 and 8, the limits of unrolling at 12, 16 and 150, and a second loop body at 1024.
LENGTHS = [1, 2, 3, 4, 5, 7, 8, 9, 11, 12, 13, 15, 16, 17, 23, 24, 25, 31, 33, 149, 151, 1023, 1025]
TABLES = [(2, 13), (13, 2), (3, 17), (17, 3), (12, 12), (12, 13), (9, 16), (4, 4), (33, 33), (2, 3, 15)]

_BOUNDED = [np.sin, np.cos, np.tanh, np.arctan, np.cbrt, np.arcsinh]


def _entrywise(rng):
    """A smooth function that keeps its values modest."""
    bounded = pick(rng, *_BOUNDED)
    return pick(
        rng,
        bounded,
        lambda a: np.exp(bounded(a)),
        lambda a: np.log(2 + a * a),
        lambda a: np.log10(1 + a * a) - np.expm1(-a * a),
        lambda a: np.hypot(a, 0.3) + np.arctan2(a, 0.7),
        lambda a: np.logaddexp(a, 0.1),
        lambda a: (1 + a * a) ** -0.7,
        lambda a: bounded(a) ** 3,
        lambda a: 0.1 * a + 0.2,
    )


def _sides(rng, a, fixed, sums):
    """Two ways to the same numbers, in at least some entries. `fixed` is a plain array like `a`."""
    f, at = _entrywise(rng), tuple(int(rng.integers(size)) for size in a.shape)
    y, axis, row = f(a), int(rng.integers(a.ndim)), slice(at[0], at[0] + 1)
    ways = [
        lambda: (y, y[at]),
        lambda: (y, f(a[row])),
        lambda: (y, y[::-1]),
        lambda: (y, f(fixed)),
        lambda: (y, np.max(y, axis, keepdims=True)),
        lambda: (y, y.ravel()[np.argmin(y)]),
        lambda: (f(np.concatenate([a, fixed]))[len(a) :], y),
        lambda: (np.log(np.exp(a)), a),
    ]
    with_sums = [
        lambda: (y.sum(axis, keepdims=True), y.sum(axis, keepdims=True).max()),
        lambda: (y.sum(axis), f(fixed).sum(axis)),
        lambda: (np.sum(y), np.sum(y[::-1])),
        lambda: (y, np.mean(y[row] + 0 * y, 0)),
        lambda: (y @ fixed.reshape(-1, a.shape[-1])[0], f(fixed) @ fixed.reshape(-1, a.shape[-1])[0]),
    ]
    return pick(rng, *ways, *with_sums * sums)()


def _decision(rng, left, right):
    relation = pick(rng, np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
    return pick(
        rng,
        lambda: np.where(relation(left, right), left, 2 - right),
        lambda: relation(left, right) * left,
        lambda: np.sign(left - right) + left,
        lambda: np.abs(left - right),
        lambda: np.maximum(left, right) + left,
        lambda: np.floor(left - right) + right,
        lambda: np.max(left) + right,
        lambda: left if np.all(relation(left, right)) else 3 + right,
    )()


def tie_program(seed, steps=3):
    """A function of one array, and inputs for it that repeat a few values."""
    rng = np.random.default_rng(seed)
    shape = (pick(rng, *LENGTHS),) if rng.random() < 0.6 else pick(rng, *TABLES)
    values = rng.uniform(-1.5, 1.5, 5).astype(pick(rng, np.float64, np.float64, np.float32))
    fixed, sums = rng.choice(values, shape), bool(rng.random() < 0.4)

    def program(x):
        rng, total = np.random.default_rng([seed, 1]), 0 * x
        for _ in range(steps):
            made = _decision(rng, *_sides(rng, x, fixed, sums))
            total = total + (made if np.shape(made) == shape else np.sum(made))
        return total

    return program, [rng.choice(values, shape), fixed.copy(), np.full(shape, values[0])]
