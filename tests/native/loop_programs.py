"""Random programs on arrays long enough to stay loops, with branches, masks and writes."""

import numpy as np

from tests.programs import pick

SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 12, 13, 15, 16, 17, 21, 40]


def _span(rng, size):
    start, stop = sorted(rng.choice(size + 1, 2, replace=False).tolist())
    spaced = slice(start % 2, None, 2), slice(start, None, 3), slice(None, None, -2)
    return pick(
        rng, slice(None), slice(start, stop), slice(start, stop, 2), slice(None, None, -1), start, *spaced
    )


def _key(rng, a):
    return tuple(_span(rng, size) for size in a.shape[: rng.integers(1, a.ndim + 1)])


def _fitted(b, shape):
    """Entries of `b`, in any shape."""
    count = int(np.prod(shape))
    if b.size >= count:
        return b.ravel()[:count].reshape(shape)
    return b.ravel()[np.arange(count) % b.size].reshape(shape)


def _make(rng, a, b):
    axis = int(rng.integers(a.ndim))
    same, constant = _fitted(b, a.shape), rng.uniform(-1, 1, a.shape[-1])
    return pick(
        rng,
        lambda: np.sin(a) * same,
        lambda: np.tanh(a + constant) / (2 + np.cos(same)),
        lambda: np.where(a > 0.1, np.sqrt(np.abs(a) + 0.1), a * same),
        lambda: np.maximum(a, 0.3 * same + 0.01) ** 2,
        lambda: a[_key(rng, a)],
        lambda: a[rng.integers(-len(a), len(a), pick(rng, 2, 15))],
        lambda: a.T,
        lambda: a.reshape(-1, a.shape[0]),
        lambda: np.sin(a.sum(axis, keepdims=bool(rng.integers(2)))),
        lambda: a - np.max(a + 1e-3 * rng.random(a.shape), axis, keepdims=True),
        lambda: a * np.cos(np.mean(b)),
        lambda: np.sin(a @ _fitted(b, (a.shape[-1], pick(rng, *SIZES)))),
        lambda: np.concatenate([a, np.exp(-same * same), a][: rng.integers(2, 4)], axis),
        lambda: np.stack([a, same, a * same, a - 1, 2 * a][: rng.integers(2, 6)], axis),
        lambda: np.sin(np.cumsum(a, axis) / a.shape[axis]),
        lambda: np.cumprod(1 + np.sin(a) / (2 * a.shape[axis]), axis),
        lambda: np.sin(np.convolve(a.ravel(), b.ravel()[:15], pick(rng, "full", "same", "valid")) / 15),
        lambda: a[..., None] * constant[:3],
        lambda: np.zeros_like(a) + constant,
        lambda: a.flatten()[np.argsort(a.ravel() + 1e-3 * rng.random(a.size))],
        lambda: np.cos(a) if b.flatten()[0] > 0.05 else np.log(1 + a * a),
    )()


def _write(rng, a, b):
    key, choice = _key(rng, a), rng.integers(6)
    if choice == 0:
        a[key] = np.cos(_fitted(b, np.shape(a[key])))
    elif choice == 1:
        a[key] += np.sin(b.flatten()[-1])
    elif choice == 2:
        a[a > 0.51] = 0.25
    elif choice == 3:
        for row in range(1, min(len(a), 7)):
            a[row] = np.sin(a[row - 1]) + a[row]
    elif choice == 4:
        rows = rng.integers(0, len(a), 14)
        a[rows] = _fitted(b, (14, *a.shape[1:])) * 0.5
    else:
        a *= np.cos(a)


def loop_program(seed, steps=9):
    """A function of one array, and a way to draw inputs for it."""

    def program(x):
        rng = np.random.default_rng(seed)
        pool = [x * 1.0]
        for _ in range(steps):
            a, b = (pool[-1 if rng.random() < 0.5 else rng.integers(len(pool))] for _ in range(2))
            if rng.random() < 0.3:
                _write(rng, a, b)
            elif (made := _make(rng, a, b)).ndim and 0 < made.size < 20_000:
                pool.append(made)
        return pool[-1], pool[rng.integers(len(pool))]

    rng = np.random.default_rng(seed)
    shape = pick(rng, (1500,), (37, 45), tuple(rng.choice(SIZES, rng.integers(1, 4))), (pick(rng, *SIZES),))
    return program, lambda: rng.uniform(-1, 1, shape)
