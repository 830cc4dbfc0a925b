"""The kernel for products of matrices, beside plain NumPy."""

import itertools

import numpy as np
import pytest

import duals

SHAPES = [
    ((5, 13), (13, 67)),
    ((37, 19), (19, 7)),
    ((13, 517), (517, 21)),
    ((263, 15), (15, 131)),
    ((3, 11, 29), (29, 17)),
    ((23, 14), (2, 3, 14, 19)),
    ((2, 1, 17, 21), (3, 21, 15)),
    ((70, 9, 40), (70, 40, 13)),
    ((9, 14), (14, 301)),
    ((45, 5), (5, 33)),
    ((70, 19, 21), (70, 21, 1)),
    ((67, 9, 11), (67, 11, 10)),
    ((1, 61), (61, 2203)),
    ((2, 3, 403), (403, 331)),
    ((2, 1301, 101), (2, 101, 1)),
    ((517, 259), (259, 2)),
]
SPELLINGS = {
    "transposed": lambda a, b: (a.T @ b.T, b @ a, (a.T @ a).T),
    "strided": lambda a, b: (a[::2, 1:] @ b[:0:-1, ::2], a[3:, 2:] @ b[2:, :-1]),
    "computed": lambda a, b: np.tanh(np.sin(a) @ (b - a[0, :, None])) @ (a + 1),
    "broadcast": lambda a, b: (
        np.broadcast_to(a[0], a.shape) @ b,
        a @ np.ones(b.shape),
        a @ (b[:, :1] + 0 * b[:1]),
    ),
    "einsum": lambda a, b: np.einsum("ij,kj,li->lk", a, a, b),
    "joined": lambda a, b: np.concatenate([a @ b, b.T @ a.T]) @ np.concatenate([a, b.T], axis=1),
    "integers": lambda a, b: (a > 0) @ b + np.arange(a.size).reshape(a.shape) @ b,
    "narrow": lambda a, b: (np.tile(a, (9, 1)) @ b[:, :6]).sum(axis=1),
    "empty": lambda a, b: (a[:0] @ b, a[:, :0] @ b[:0], a @ b[:, :0]),
}


def compiled(f, *args):
    function = duals.jit(f)
    result = function(*args)
    assert not duals.jit_report(function).fallbacks
    return result


def normal(*shapes, dtype=float):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(dtype) for shape in shapes]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("shapes", SHAPES, ids=str)
def test_sizes_that_fill_no_tile(either_machine, shapes, dtype):
    a, b = normal(*shapes, dtype=dtype)
    turned = [x.mT.copy() for x in (a, b)]
    results = compiled(lambda a, b, at, bt: (a @ b, at.mT @ bt.mT, -(a @ bt.mT)), a, b, *turned)
    for result, sign in zip(results, (1, 1, -1), strict=True):
        assert result.dtype == dtype
        np.testing.assert_allclose(sign * result, a.astype(float) @ b, 0, 1000 * np.finfo(dtype).eps)


@pytest.mark.parametrize("name", SPELLINGS)
def test_operands_in_any_layout(name):
    a, b = normal((37, 29), (29, 37))
    results, expected = compiled(SPELLINGS[name], a, b), SPELLINGS[name](a, b)
    for pair in zip(results, expected, strict=True):
        np.testing.assert_allclose(*pair, 1e-11, 1e-11, strict=True)


@pytest.mark.parametrize("count", [6006, 6007])
def test_a_tall_matrix_from_either_side(count):
    a, v = normal((count, 23), (3, count))
    results = compiled(lambda a, v: (v[0] @ a, a.T @ np.sin(v.T), v @ a[::-1]), a, v)
    for result, expected in zip(results, (v[0] @ a, a.T @ np.sin(v.T), v @ a[::-1]), strict=True):
        np.testing.assert_allclose(result, expected, 0, 1e-11, strict=True)


def test_threads_change_no_bit(monkeypatch):
    a, b = normal((301, 512), (512, 259))
    results = []
    for threads in "13":
        monkeypatch.setenv("DUALS_NUM_THREADS", threads)
        results.append(compiled(np.matmul, a, b))
    np.testing.assert_array_equal(*results)
    np.testing.assert_allclose(results[0], a @ b, 0, 1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("wild", [1.0, np.inf, np.nan])
def test_zeros_at_the_ends_of_rows_are_skipped_only_beside_finite_numbers(wild, dtype):
    full, b = normal((41, 300), (300, 43), dtype=dtype)
    b[[0, 150, 299], [2, 20, 42]] = wild
    function = duals.jit(np.matmul)
    for a in (np.tril(full), np.triu(full, 270), np.triu(np.tril(full, 160), 140), -0.0 * full):
        with np.errstate(invalid="ignore"):
            np.testing.assert_allclose(function(a, b), np.sum(a[..., None] * b, axis=1), 0, 1e-4)


@pytest.mark.parametrize("wild", [1.0, np.inf, np.nan])
def test_so_are_zeros_at_the_ends_of_columns(wild):
    a, full = normal((259, 300), (300, 261))
    a[[0, 150, 258], [2, 170, 299]] = wild
    function = duals.jit(np.matmul)
    for left, right in itertools.product((a, np.triu(a)), (np.tril(full), np.triu(full), 0 * full)):
        with np.errstate(invalid="ignore"):
            np.testing.assert_allclose(function(left, right), np.einsum("ij,jk", left, right), 0, 1e-11)


def chained(a, b):
    """The product in which an exact zero beats an infinity or NaN."""
    with np.errstate(invalid="ignore"):
        return np.where((a[..., None] == 0) | (b == 0), 0, a[..., None] * b).sum(axis=1)


@pytest.mark.parametrize("wild", [1.0, np.inf, np.nan])
def test_a_zero_cotangent_beats_what_is_not_finite(wild):
    x, w, cotangent = normal((19, 23), (23, 300), (19, 300))
    w[3, 5] = w[22, 299] = cotangent[7, 100] = wild
    cotangent[:9, 5] = cotangent[::2, 299] = w[:4, 100] = 0
    result = compiled(lambda x, w, c: duals.vjp(lambda x: x @ w, x)[1](c), x, w, cotangent)
    np.testing.assert_allclose(np.reshape(result, x.shape), chained(cotangent, w.T), 0, 1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("wild", [1.0, np.inf, np.nan])
def test_the_adjoint_of_a_shift_sums_before_it_multiplies(wild, dtype):
    x, w, cotangent = normal((31, 23), (23, 17), (31, 17), dtype=dtype)
    w[[0, 1, 2, 3], [0, 1, 2, 3]] = wild
    cotangent[:, 0], cotangent[:, 1], cotangent[:, 2] = 0, abs(cotangent[:, 1]), np.r_[1, -1, [0] * 29]

    def both(shift, c):
        by_rows = duals.vjp(lambda s: (x + s) @ w, shift)[1](c)
        return by_rows, duals.vjp(lambda s: w.T @ (x.T + s[:, None]), shift)[1](c.T)

    with np.errstate(invalid="ignore"):
        expected = chained(cotangent, w.T).sum(axis=0)
    for result in compiled(both, x[0], cotangent):
        np.testing.assert_allclose(np.ravel(result), expected, 0, 1e-4, strict=True)


STACKED = {
    "kept apart": lambda q, x: np.sum((q @ np.sin(x)) ** 2, axis=1),
    "returned": lambda q, x: np.tanh(q @ (x + 1)) @ x.mT,
    "used again": lambda q, x: (y := q @ np.cos(x)) / np.sum(y**2, axis=0),
    "neighbours": lambda q, x: np.diff(q @ np.cos(x), axis=0, prepend=0.0),
    "reversed": lambda q, x: q @ (q @ np.cos(x))[::-1],
    "one of them": lambda q, x: (y := q @ np.cos(x)) * y[3] - y[20, 1, 2],
    "gathered": lambda q, x: np.exp(q @ np.cos(x))[np.arange(len(q)) * 2 % len(q)],
    "two stacks": lambda q, x: np.sin(q[:, None] @ np.stack([x, -x], axis=1)).sum(axis=(1, 3)),
}


@pytest.mark.parametrize("name", STACKED)
def test_a_large_stack_goes_one_matrix_at_a_time(name):
    q, x = normal((23, 17, 17), (23, 17, 401))
    np.testing.assert_allclose(compiled(STACKED[name], q, x), STACKED[name](q, x), 1e-11, 1e-11, strict=True)


def test_products_in_a_loop():
    w, h = normal((21, 21), (14, 21))

    def power(w, h):
        for _ in range(300):
            h = h @ w
        return h

    w = np.linalg.qr(w)[0]
    np.testing.assert_allclose(compiled(power, w, h), h @ np.linalg.matrix_power(w, 300), 0, 1e-11)
