"""Patterns against dense derivatives: never an entry missing, and none to spare where that is promised."""

import typing

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import duals
from duals._core.operations import Coupling
from duals._core.tags import TABLE
from duals._transforms.sparse import assembly, colouring, pattern, sets
from tests.programs import view_program

X = np.random.default_rng(1).uniform(0.5, 1.5, 36)
BAND = np.triu(np.tril(np.random.default_rng(2).uniform(1, 2, (36, 36)), 1), -2)
SPARSE = scipy.sparse.csr_array(BAND[:30])
PICKS = np.array([3, 3, -1, 7, 20, 7])
EVEN = np.arange(36) % 2 == 0


def stored(matrix):
    return (
        scipy.sparse.csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape).toarray()
        > 0
    )


def overwritten(x):
    y = x * x[::-1]
    y[::3] = x[:12] ** 2
    y[PICKS] = x[10:16]
    y[EVEN] = 0.0
    y[1:5] += x[30:34]
    return y


def accumulated(x):
    y = np.zeros_like(x).reshape(18, 2)
    np.add.at(y, PICKS % 18, x[:12].reshape(6, 2) ** 2)
    return y


def filled(x):
    y = np.zeros_like(x)
    for at in range(1, 35):
        y[at] = x[at - 1] * np.sin(x[at + 1])
    return y


def stack(x):
    return x.reshape(4, 3, 3) + 3 * np.eye(3)


TIGHT = {
    "slices": lambda x: x[2:] * np.sin(x[:-2]) / x[1:-1],
    "gather": lambda x: x[PICKS] * x.reshape(6, 6)[PICKS % 6, PICKS // 6],
    "writes": overwritten,
    "add.at": accumulated,
    "fill loop": filled,
    "roll and pad": lambda x: np.pad(np.roll(x.reshape(6, 6), 1, 0) * x.reshape(6, 6).T, 1, mode="wrap"),
    "broadcast": lambda x: x[:4, None] * x[5:8] * x[-1],
    "constant mask": lambda x: np.where(EVEN, x**2, x[::-1] ** 3),
    "sums": lambda x: np.sum(x.reshape(3, 4, 3) ** 2, axis=(0, 2)) * x[:4],
    "cumsum": lambda x: np.cumsum(x.reshape(4, 9) ** 2, axis=1),
    "products": lambda x: np.cumprod(x.reshape(6, 6), axis=0) * np.prod(x.reshape(6, 6), axis=0),
    "norms": lambda x: np.linalg.norm(x.reshape(12, 3), axis=1),
    "band on the left": lambda x: BAND @ x**2,
    "band on the right": lambda x: np.sin(x.reshape(3, 12)) @ BAND[:12, :10],
    "two varying factors": lambda x: x[:12].reshape(3, 4) @ x[12:].reshape(2, 4, 3),
    "sparse factor": lambda x: np.exp(SPARSE @ x) @ SPARSE,
    "convolve": lambda x: np.convolve(x**2, [1.0, 2.0, 4.0], "same"),
    "varying kernel": lambda x: np.convolve(x[:30], x[-3:]),
    "windows": lambda x: np.lib.stride_tricks.sliding_window_view(x, 3).prod(-1),
    "diagonal": lambda x: np.diag(np.diag(x.reshape(6, 6), 1) ** 2),
    "sort": lambda x: np.sort(x) * x,
    "det": lambda x: np.linalg.det(stack(x)),
    "inv": lambda x: np.linalg.inv(stack(x)),
    "solve": lambda x: np.linalg.solve(stack(x), np.ones((4, 3, 1))),
    "constant solve": lambda x: np.linalg.solve(BAND[:6, :6] + 1, x.reshape(6, 6) ** 2),
    "svd": lambda x: np.linalg.svd(stack(x), compute_uv=False),
    "complex": lambda x: np.exp(1j * x[1:]) * x[:-1],
    "mean": lambda x: np.append((x - x.mean())[:2] ** 2, x),
    "list": lambda x: [x[0] * x[1], 2.0, x[5] ** 2],
    "scalar": lambda x: x[3] * x[4],
    "constant": lambda x: np.ones(3),
    "nothing": lambda x: x[:0],
}
# How many times the true number of entries these may store.
WIDE = {
    "where": (lambda x: np.where(x > 1, x**2, x[::-1] ** 3), 2),
    "max": (lambda x: x.reshape(12, 3).max(1) * np.maximum(x[:12], x[12:24]), 3),
    "fft": (lambda x: np.fft.irfft(np.fft.rfft(x.reshape(6, 6)) ** 2), 1.1),
    "eigh": (lambda x: np.linalg.eigh(stack(x))[1] ** 2, 1.5),
    "cholesky": (lambda x: np.linalg.cholesky(stack(x)), 5),
    "qr": (lambda x: np.linalg.qr(stack(x))[1], 3),
    "pinv": (lambda x: np.linalg.pinv(x.reshape(3, 4, 3)), 1),
    "slogdet": (lambda x: np.linalg.slogdet(stack(x))[1], 1),
    "einsum": (lambda x: np.einsum("eij,ej->ei", BAND[:6].reshape(24, 3, 3)[:12], x.reshape(12, 3) ** 2), 36),
    "root": (lambda x: duals.root(lambda z: z**3 + z - x[:3], np.ones(3)), 3),
    "interp": (lambda x: np.interp(x[:9], np.linspace(0, 2, 27), x[9:]), 2),
}
CASES = {name: (f, 1) for name, f in TIGHT.items()} | WIDE


@pytest.mark.parametrize("name", CASES)
def test_jacobian_has_every_entry_and_few_others(name):
    f, excess = CASES[name]
    dense = duals.jacobian(f)(X).reshape(-1, X.size)
    for mode in ("auto", "reverse"):
        found = duals.sparse_jacobian(f, mode=mode)(X)
        assert type(found) is scipy.sparse.csr_array
        np.testing.assert_allclose(found.toarray(), dense, rtol=1e-10, atol=1e-12)
        assert found.nnz <= excess * np.count_nonzero(dense)


@pytest.mark.parametrize("name", CASES)
def test_hessian_has_every_entry(name):
    def energy(x):
        return np.sum(np.sin(np.real(np.stack(y) if type(y := CASES[name][0](x)) is list else y)))

    dense, found = duals.hessian(energy)(X), duals.sparse_hessian(energy)(X).toarray()
    np.testing.assert_allclose(found, dense, rtol=1e-9, atol=1e-10)
    assert np.array_equal(found, found.T)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2),
        lambda x: np.sum(x[1:] * x[:-1]) + x.sum(),
        lambda x: np.sum(np.exp(x * x[::-1])[:5]),
        lambda x: np.sum(np.where(EVEN, np.sin(x * x[::-1]), x**2)),
        lambda x: np.sin(np.cos(x[1:] * x[:-1]) * x[0])[::7].sum(),
        lambda x: x @ (BAND @ x),
        lambda x: np.sum(overwritten(x) ** 3),
        lambda x: np.sum(np.linalg.det(stack(x)) ** 2),
        lambda x: np.sum(np.sin(x[0] * x)) * 1j,
    ],
)
def test_hessian_is_tight(f):
    dense, found = duals.hessian(f)(X), duals.sparse_hessian(f)(X)
    np.testing.assert_allclose(found.toarray(), dense, rtol=1e-12)
    assert np.array_equal(stored(found), dense != 0)


def test_every_operation_declares_a_coupling_and_each_coupling_has_a_rule():
    assert [name for name, op in TABLE.items() if op.coupling == "all" and op.kind != "constant"] == []
    assert set(pattern._RULES) == set(typing.get_args(Coupling))


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.sampled_from(["auto", "forward", "reverse"]))
def test_random_programs_agree_with_the_dense_jacobian(seed, mode):
    f, x = view_program(seed)
    jacobian = duals.sparse_jacobian(f, mode=mode)
    jacobian(x * 0)
    dense = duals.jacobian(f)(x).reshape(-1, x.size)
    np.testing.assert_allclose(jacobian(x).toarray(), dense, rtol=1e-12, atol=1e-13)


@given(st.integers(0, 10**6))
def test_random_programs_agree_with_the_dense_hessian_when_every_limit_is_small(seed):
    f, x = view_program(seed)

    def energy(x):
        return np.sum(np.sin(f(x)[-9:]))

    with pytest.MonkeyPatch.context() as patch:
        for name in ("_LONG", "_OFTEN", "_LONG_ALONE", "_SLACK"):
            patch.setattr(sets, name, 1)
        patch.setattr(assembly, "BUDGET", 100)
        found = duals.sparse_hessian(energy)(x).toarray()
    np.testing.assert_allclose(found, duals.hessian(energy)(x).reshape(found.shape), atol=1e-12)


@settings(max_examples=60)
@given(st.integers(0, 10**6))
def test_any_pattern_is_recovered_from_its_colours(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 60, 2)
    a = rng.normal(size=shape) * (rng.random(shape) < rng.choice([0.01, 0.05, 0.3]))
    a[rng.random(shape[0]) < 0.03] = 2.0
    a[:, rng.random(shape[1]) < 0.03] = 3.0
    assert np.array_equal(duals.sparse_jacobian(lambda x: a @ x)(np.ones(shape[1])).toarray(), a)
    a = a[: min(shape), : min(shape)]
    found = duals.sparse_hessian(lambda x: x @ (a @ x))(np.ones(len(a)))
    np.testing.assert_allclose(found.toarray(), a + a.T)


def directions(matrix, symmetric=False):
    matrix = scipy.sparse.csr_array(matrix).astype(bool)
    found = colouring.for_hessian(matrix) if symmetric else colouring.for_jacobian(matrix, "auto")
    return colouring.count(found.columns), colouring.count(found.rows)


@pytest.mark.parametrize("sides", [(40,), (20, 20), (17, 23), (9, 10, 11)])
def test_a_star_stencil_takes_as_many_directions_as_it_has_points(sides):
    laplacian = scipy.sparse.linalg.LaplacianNd(sides, boundary_conditions="dirichlet").tosparse()
    assert directions(laplacian) == directions(laplacian, symmetric=True) == (2 * len(sides) + 1, 0)


def test_dense_rows_and_columns_take_a_direction_each():
    arrow = np.eye(200)
    arrow[:, 0] = 1
    assert directions(arrow) == (2, 0)
    assert directions(arrow.T) == (1, 1)
    assert sum(directions(arrow + arrow.T)) == 3
    assert directions(arrow + arrow.T, symmetric=True) == (2, 0)
    assert directions(np.kron(np.eye(5), np.ones(40))) == (0, 1)


def test_large_arrows_are_exact_and_take_few_passes():
    calls, x = [], np.linspace(1, 2, 50_000)

    def arrow(x):
        calls.append(None)
        return np.concatenate([[np.sum((x - x.mean()) ** 2)], x[0] * x[1:]])

    found = duals.sparse_jacobian(arrow)(x)
    assert (found.nnz, len(calls)) == (3 * x.size - 2, 3)
    np.testing.assert_allclose(found[[0]].toarray()[0], 2 * (x - x.mean()), atol=1e-12)
    assert np.array_equal(found[:, [0]].toarray()[1:, 0], x[1:])
    found = duals.sparse_hessian(lambda x: x[0] * np.sum(x[1:] ** 2))(x)
    assert found.nnz == 3 * x.size - 3
    assert np.array_equal(found[[0]].toarray()[0, 1:], 2 * x[1:])


def test_a_long_running_sum_stays_sparse():
    x = np.linspace(1, 2, 20_000)
    assert np.allclose(duals.sparse_jacobian(lambda x: np.cumsum(x**2)[-1])(x).toarray(), 2 * x)
    assert np.allclose(duals.sparse_jacobian(lambda x: sum(x**2))(x[:1000]).toarray(), 2 * x[:1000])


@pytest.mark.parametrize("f", [lambda x: x / x.sum(), np.cumsum])
def test_a_pattern_too_dense_for_memory_is_refused(f, monkeypatch):
    monkeypatch.setattr(sets, "_BYTES_PER_ENTRY", 10**6)
    with pytest.raises(MemoryError, match="not sparse"):
        duals.sparse_jacobian(f)(np.ones(20_000))


@pytest.mark.parametrize("compile_", [lambda f: f, duals.jit])
@pytest.mark.parametrize("weigh", [np.matmul, np.dot, lambda v, c: c @ v, lambda v, c: np.sum(v * c)])
def test_a_lagrangian_keeps_its_pattern_when_multipliers_are_zero(weigh, compile_):
    hessian = compile_(duals.sparse_hessian(lambda x, v, s: s * x @ x + weigh(v, x[:-1] * x[1:])))
    for x, v, s in [
        (np.ones(4), [0, 0, 0], 0.0),
        (np.zeros(4), [1, 0, 3], 1.0),
        (np.ones(4), [1, 2, 3], 0.0),
    ]:
        found = hessian(x, np.array(v, float), s)
        assert found.indptr.tolist() == [0, 2, 5, 8, 10]
        assert found.indices.tolist() == [0, 1, 0, 1, 2, 1, 2, 3, 2, 3]
        np.testing.assert_array_equal(found.toarray(), 2 * s * np.eye(4) + np.diag(v, 1) + np.diag(v, -1))
