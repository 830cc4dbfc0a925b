"""Random NumPy programs of views and in-place writes."""

import numpy as np


def random_key(rng, shape):
    def basic(size):
        if rng.random() < 0.3:
            return int(rng.integers(-size, size))
        return slice(
            *sorted(map(int, rng.integers(0, size + 1, 2))) if rng.random() < 0.4 else (None, None),
            int(rng.choice([1, 1, 2, -1])),
        )

    kind = rng.random()
    if kind < 0.1:
        return rng.random(shape[: rng.integers(1, len(shape) + 1)]) < 0.6
    items = [basic(size) for size in shape[: rng.integers(1, len(shape) + 1)]]
    if kind < 0.4:
        for axis in rng.choice(len(items), rng.integers(1, len(items) + 1), replace=False):
            items[axis] = rng.integers(-shape[axis], shape[axis], 3)
    if rng.random() < 0.2:
        items.insert(rng.integers(len(items) + 1), None)
    return tuple(items)


def _view(rng, a):
    choice = rng.integers(8)
    if choice < 3:
        return a[random_key(rng, a.shape)]
    if choice == 3:
        return a.transpose(rng.permutation(a.ndim).tolist())
    if choice == 4:
        return a.reshape((-1, a.shape[0]), order=rng.choice(["C", "F"]))
    if choice == 5:
        return a.ravel(rng.choice(["C", "F"]))
    return a.reshape(-1) if choice == 6 else a.T


def _new(rng, a):
    return [lambda: np.sin(a), lambda: a * a.sum() / 9, a.copy, lambda: np.zeros_like(a), lambda: np.copy(a)][
        rng.integers(5)
    ]()


def _write(rng, a, other):
    source = other.flatten()[rng.integers(other.size)]
    key = random_key(rng, a.shape)
    choice = rng.integers(6)
    if choice == 0:
        a[key] = source
    elif choice == 1:
        a[key] = np.cos(a[key]) * source
    elif choice == 2:
        a[key] += source
    elif choice == 3:
        a *= np.cos(source)
    elif choice == 4:
        a[...] = a[::-1]
    else:
        np.add(a, np.sin(a[0]), out=a)


def view_program(seed, steps=14):
    """A function of one array that returns every array that it made, and an input for it."""

    def program(x):
        rng = np.random.default_rng(seed)
        pool = [x * 1.0]
        for _ in range(steps):
            a, other = (pool[rng.integers(len(pool))] for _ in range(2))
            action = rng.random()
            if action < 0.4:
                _write(rng, a, other)
                continue
            made = _view(rng, a) if action < 0.85 else _new(rng, a)
            if made.ndim and made.size:
                pool.append(made)
        return np.concatenate([a.flatten() for a in pool])

    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, [(4,), (3, 3), (2, 3), (2, 3, 2)][seed % 4])
    return program, np.asfortranarray(x) if rng.random() < 0.5 else x
