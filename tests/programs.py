"""Random NumPy programs of views and in-place writes."""

import numpy as np


def random_key(rng, shape):
    if not shape:
        return [..., ..., (), None][rng.integers(4)]

    def basic(size):
        if rng.random() < 0.3:
            return int(rng.integers(-size, size))
        return slice(
            *sorted(map(int, rng.integers(0, size + 1, 2))) if rng.random() < 0.4 else (None, None),
            int(rng.choice([1, 1, 2, -1])),
        )

    kind = rng.random()
    if kind < 0.1:
        start = rng.integers(len(shape)) if kind < 0.03 else 0
        mask = rng.random(shape[start : rng.integers(start + 1, len(shape) + 1)]) < 0.6
        return (slice(None),) * start + (mask,) if start else mask
    items = [basic(size) for size in shape[: rng.integers(1, len(shape) + 1)]]
    if kind < 0.4:
        for axis in rng.choice(len(items), rng.integers(1, len(items) + 1), replace=False):
            table = rng.integers(-shape[axis], shape[axis], (3, 2)).T
            items[axis] = table if rng.random() < 0.2 else table[0]
    if rng.random() < 0.2:
        items.insert(rng.integers(len(items) + 1), None)
    if rng.random() < 0.2:
        items.append(...)  # after integers alone, this gives a 0-d view
    return tuple(items)


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def _view(rng, a):
    if rng.random() < 0.4:
        return a[random_key(rng, a.shape)]
    return pick(
        rng,
        lambda: a.transpose(rng.permutation(a.ndim).tolist()),
        lambda: a.reshape((-1, *a.shape[:1]), order=pick(rng, "C", "F", "A")),
        lambda: a.ravel(pick(rng, "C", "F", "A")),
        lambda: a.reshape(-1),
        lambda: a.T,
        a.squeeze,
    )()


def _new(rng, a):
    axis = int(rng.integers(a.ndim + 1))
    return pick(
        rng,
        lambda: np.sin(a),
        lambda: a * np.cos(a.sum()),
        a.copy,
        lambda: np.zeros_like(a),
        lambda: np.copy(a),
        lambda: np.stack([a, np.cos(a)], axis),
        lambda: np.concatenate([a, np.ones(a.shape), a], axis % a.ndim if a.ndim else None),
        lambda: np.where(rng.random(a.shape or 1) < 0.5, a, 0.5),
        lambda: a[None].sum(axis) / 9,
    )()


def _write(rng, a, other):
    source = other.flatten()[rng.integers(other.size)]
    key = random_key(rng, a.shape)
    choice = rng.integers(10 if a.ndim else 6)
    if choice == 0:
        a[key] = source
    elif choice == 1:
        a[key] = np.cos(a[key]) * source
    elif choice == 2:
        a[key] += source
    elif choice == 3:
        a *= np.cos(source)
    elif choice == 4:
        a[...] = a
    elif choice == 5:
        a[key] = 0.25
    elif choice == 6:
        a[...] = a[::-1]
    elif choice == 7:
        a[1:] = a[:-1]
    elif choice == 8:
        a[:-1] -= a[1:]
    else:
        np.add(a, np.sin(a[0]), out=a)


def _start(rng, shape):
    """An input that is in C order, in Fortran order, or strided."""
    layout = rng.integers(4)
    if layout < 2:
        return np.asarray(rng.uniform(-1, 1, shape), order="CF"[layout])
    key = tuple(slice(None, None, pick(rng, 2, -2)) for _ in shape)
    return np.asarray(rng.uniform(-1, 1, 2 * np.array(shape)), order="CF"[layout - 2])[key]


def in_layout_of(x, values):
    """`values` with the strides of `x`, which decide what is a view."""
    memory = np.zeros(32 * x.size)
    result = np.ndarray(x.shape, float, memory, memory.nbytes // 2, x.strides)
    result[...] = values
    return result


def view_program(seed, steps=14):
    """A function of one array that returns every array that it made, and an input for it.

    It may write to its argument, so give plain NumPy `in_layout_of(x, x)`.
    """

    def program(x):
        rng = np.random.default_rng(seed)
        pool, aliases = [x if rng.random() < 0.5 else x * 1.0], []
        for _ in range(steps):
            a, other = (pool[rng.integers(len(pool))] for _ in range(2))
            action = rng.random()
            if action < 0.4:
                _write(rng, a, other)
            elif action < 0.42:
                aliases.append(np.asarray(a))
            else:
                made = _view(rng, a) if action < 0.82 else _new(rng, a)
                if isinstance(made, np.ndarray) and 0 < made.size < 100:
                    pool.append(made)
        return np.concatenate([a.flatten() for a in pool + aliases])

    return program, _start(np.random.default_rng(seed), [(4,), (3, 3), (2, 3), (2, 3, 2)][seed % 4])
