"""Sparse derivatives as a user calls them: again and again, compiled, with a given pattern, in solvers."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, optimize

import duals
from duals._transforms.sparse import plans
from tests.models import rosenbrock
from tests.programs import view_program

both = pytest.mark.parametrize("compile_", [lambda f: f, duals.jit], ids=["plain", "jit"])
X = np.linspace(0.5, 2.0, 8)


def chain(x):
    return np.concatenate([x[:1], x[1:] * x[:-1] ** 2])


def chain_jacobian(x):
    return np.diag(np.append(1, x[:-1] ** 2)) + np.diag(2 * x[1:] * x[:-1], -1)


def same(found, expected):
    assert type(found) is scipy.sparse.csr_array
    np.testing.assert_allclose(found.toarray(), expected, rtol=1e-12, atol=1e-13)


@both
def test_closed_forms(compile_):
    jacobian, hessian = compile_(duals.sparse_jacobian(chain)), compile_(duals.sparse_hessian(rosenbrock))
    for x in (X, -X, np.linspace(1, 2, 300), X**2):
        same(jacobian(x), chain_jacobian(x))
        same(hessian(x), optimize.rosen_hess(x))


@both
def test_an_entry_that_is_zero_at_first_is_in_the_pattern(compile_):
    jacobian = compile_(duals.sparse_jacobian(chain))
    assert jacobian(0 * X).nnz == 2 * len(X) - 1
    same(jacobian(X), chain_jacobian(X))


def stored_by_mask(x):
    y = x**2
    y[x > 1] = x[0] * x[x > 1]
    return y


def shifted(x):
    shift = 0
    while x[0] * 2**shift < 2:
        shift += 1
    return x * np.roll(x, shift)


MOVING = {
    "if": lambda x: x**2 if x[0] > 1 else x[::-1] * x[0],
    "while": shifted,
    "where": lambda x: np.where(x > 1, x**2, np.roll(x, 1) ** 3),
    "where on two conditions": lambda x: np.where((x > 1) & (x[::-1] < 1.5), x**2, np.roll(x, 1) ** 3),
    "mask as a factor": lambda x: (x > 1) * np.roll(x, 2) ** 2,
    "mask in a matrix": lambda x: (abs(x[:, None] - x) < 0.3) @ x**2,
    "mask as an index": lambda x: x[x > 1] ** 2,
    "store by mask": stored_by_mask,
    "maximum": lambda x: np.maximum(x, np.roll(x, 3)) ** 2,
    "clip": lambda x: np.clip(x, 0.8, x[::-1]) ** 2,
    "builtin max": lambda x: [max(x[0], x[1]) ** 2, min(x) * x[2]],
    "argmax": lambda x: x * x[np.argmax(x)],
    "sort": lambda x: np.sort(x) ** 2,
    "int": lambda x: x * x[int(3 * x[0])],
    "interp": lambda x: np.interp(x[:3], np.linspace(0, 3, 5), x[3:]) ** 2,
    "stop_gradient": lambda x: np.diag(np.maximum(duals.stop_gradient(x) - 1, 0))[::-1] @ x**2,
}


@both
@pytest.mark.parametrize("name", MOVING)
def test_a_pattern_is_never_stale(name, compile_):
    f = MOVING[name]

    def energy(x):
        return sum(np.sin(y) for y in f(x))

    jacobian, hessian = compile_(duals.sparse_jacobian(f)), compile_(duals.sparse_hessian(energy))
    points = np.random.default_rng(0).uniform(0.2, 2.0, (4, 8))
    for x in (0.3 + X / 10, *points, points[0]):
        same(jacobian(x), duals.jacobian(f)(x))
        same(hessian(x), duals.hessian(energy)(x))


@both
def test_other_arguments_may_change_the_pattern(compile_):
    def f(x, matrix, picks, mask, shift):
        return np.where(mask, matrix @ x**2, x[picks] * np.roll(x, shift))

    jacobian, rng = compile_(duals.sparse_jacobian(f)), np.random.default_rng(0)
    arguments = [np.eye(8), np.arange(8), np.ones(8, bool), 0]
    for at, new in [
        (0, np.eye(8)[::-1] * 2),
        (2, X > 1),
        (1, rng.permutation(8)),
        (3, 2),
        (0, np.ones((8, 8))),
    ]:
        same(jacobian(X, *arguments), duals.jacobian(f)(X, *arguments))
        arguments[at] = new
    same(jacobian(X, *arguments), duals.jacobian(f)(X, *arguments))


def test_what_f_closes_over_may_change_in_place():
    picks, matrix, factor = np.arange(8), np.eye(8), scipy.sparse.csr_array(np.eye(8))
    jacobian = duals.sparse_jacobian(lambda x: x[picks] + matrix @ x + factor @ x)
    for change in (lambda: picks.__setitem__(0, 5), lambda: matrix.__setitem__((1, 6), 2.0)):
        jacobian(X)
        change()
        same(jacobian(X), np.eye(8)[picks] + matrix + factor.toarray())
    factor.indices[2] = 7
    same(jacobian(X), np.eye(8)[picks] + matrix + factor.toarray())


@pytest.mark.parametrize("name", ["where", "maximum", "clip", "mask as a factor", "if"])
def test_a_pattern_is_found_once_for_each_path(name, monkeypatch):
    found = []
    pattern = plans.pattern
    monkeypatch.setattr(plans, "pattern", lambda outline: found.append(None) or pattern(outline))
    jacobian = duals.sparse_jacobian(MOVING[name])
    for x in np.random.default_rng(0).uniform(0.2, 2.0, (12, 8)):
        jacobian(x)
    assert len(found) == (2 if name == "if" else 1)


def test_compiled_code_is_reused_when_a_condition_changes():
    jacobian = duals.jit(duals.sparse_jacobian(MOVING["where"]))
    for x in np.random.default_rng(0).uniform(0.2, 2.0, (6, 8)):
        jacobian(x)
    assert duals.jit_report(jacobian).variants == 1


@pytest.mark.parametrize("size", [4, 200_000])
@pytest.mark.parametrize("is_first", [True, False])
def test_zero_beats_infinity_in_a_compiled_matrix(size, is_first):
    jacobian, x = duals.jit(duals.sparse_jacobian(lambda x: np.sqrt(x[:-1]) + x[1:])), np.full(size, 4.0)
    if not is_first:
        jacobian(x)
    x[1] = 0.0
    matrix = jacobian(x)
    assert np.array_equal(matrix.diagonal(), np.where(x[:-1], 0.25, np.inf))
    assert np.array_equal(matrix.diagonal(1), np.ones(size - 1))
    assert not duals.jit_report(jacobian).fallbacks


@settings(max_examples=20)
@given(st.integers(0, 10**6))
def test_compiled_random_programs(seed):
    f, x = view_program(seed)
    jacobian = duals.jit(duals.sparse_jacobian(f))
    jacobian(x / 2)
    same(jacobian(x), duals.jacobian(f)(x).reshape(-1, x.size))


@both
@pytest.mark.parametrize("size", [8, 5000])
def test_each_matrix_is_the_callers_own(compile_, size):
    jacobian, x = compile_(duals.sparse_jacobian(lambda x: 2 * x[::-1])), np.ones(size)
    for _ in range(3):
        found = jacobian(x)
        assert np.array_equal(found @ np.arange(size), 2 * np.arange(size)[::-1])
        found.data[:], found.indices[:] = 0, 0
        found.eliminate_zeros()


@both
def test_inputs_as_users_pass_them(compile_):
    jacobian, whole = compile_(duals.sparse_jacobian(chain)), np.arange(1, 9)
    strided = np.repeat(whole, 2).astype(float)[::2]
    strided.flags.writeable = False
    for x in (whole, whole.tolist(), strided, whole.astype(np.float32)):
        same(jacobian(x), chain_jacobian(whole))
    assert jacobian(whole.astype(np.float32)).dtype == np.float32
    column = pd.Series(whole, index=whole[::-1])
    same(compile_(duals.sparse_jacobian(np.square))(column), np.diag(2 * whole))
    with pytest.raises(duals.DerivativeLostError, match="to_numpy"):  # x[1:] * x[:-1] aligns by label
        jacobian(column)
    grid = np.asfortranarray(whole.reshape(2, 4))
    same(compile_(duals.sparse_jacobian(np.square))(grid), np.diag(2 * whole))


@both
def test_containers_and_aux(compile_):
    def f(scale, p):
        return {"y": scale * p["u"] ** 2 + p["c"]}, p["c"] * 2

    found, aux = compile_(duals.sparse_jacobian(f, argnums=1, has_aux=True))(3.0, {"u": X, "c": 5.0})
    same(found["y"]["u"], np.diag(6 * X))
    same(found["y"]["c"], np.ones((8, 1)))
    assert aux == 10
    blocks = compile_(duals.sparse_hessian(lambda a, b: a @ b**2, (0, 1)))(X, 2 * X)
    same(blocks[0][1], np.diag(4 * X))
    same(blocks[1][1], np.diag(2 * X))
    assert blocks[0][0].nnz == 0


@both
def test_adapted_code(compile_):
    def f(x):
        y = np.zeros(len(x))
        y[0], y[1:] = x[0], x[1:] * x[:-1] ** 2
        return y

    found = compile_(duals.sparse_jacobian(duals.adapt(f)))(X)
    same(found, chain_jacobian(X))
    assert found.nnz == 15


@both
@pytest.mark.parametrize("mode", ["auto", "forward", "reverse"])
def test_a_given_pattern_is_used_and_probed(compile_, mode):
    band = chain_jacobian(X) != 0
    for sparsity in (band, band.tolist(), scipy.sparse.coo_matrix(band), scipy.sparse.dia_array(band * 1.0)):
        same(compile_(duals.sparse_jacobian(chain, sparsity=sparsity, mode=mode))(X), chain_jacobian(X))
    band[5, 4] = False
    jacobian = compile_(duals.sparse_jacobian(chain, sparsity=band, mode=mode))
    harmless = np.where(np.arange(8) == 5, 0, X)
    same(jacobian(harmless), chain_jacobian(harmless))
    with pytest.raises(duals.DualsError, match="misses entries"):
        jacobian(X)


def test_a_given_pattern_of_a_hessian():
    lower = np.eye(8) + np.eye(8, k=-1)
    same(duals.sparse_hessian(rosenbrock, sparsity=lower)(X), optimize.rosen_hess(X))
    with pytest.raises(duals.DualsError, match="misses entries"):
        duals.sparse_hessian(rosenbrock, sparsity=np.eye(8))(X)


@pytest.mark.parametrize("size", [1e-3, 1e-6])
def test_the_probe_sees_a_small_missing_entry(size):
    with pytest.raises(duals.DualsError, match="row 3"):
        duals.sparse_jacobian(lambda x: x + size * x[0] * (np.arange(8) == 3), sparsity=np.eye(8))(X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: duals.sparse_jacobian(chain, sparsity=np.eye(7))(X), r"shape \(7, 7\).*\(8, 8\)"),
        (lambda: duals.sparse_jacobian(chain, sparsity="banded"), "sparse matrix or a 2-D array"),
        (lambda: duals.sparse_jacobian(chain, sparsity=[[1], [1, 0]]), "ragged"),
        (lambda: duals.sparse_jacobian(chain, mode="rows"), "mode must be"),
        (lambda: duals.sparse_jacobian(chain)(1j * X), "real inputs"),
        (lambda: duals.sparse_hessian(chain)(X), "returns a scalar"),
        (lambda: duals.grad(lambda x: duals.sparse_jacobian(chain)(x).sum())(X), "differentiated again"),
    ],
)
def test_misuse(call, message):
    with pytest.raises(duals.DualsError, match=message):
        call()


def test_a_function_that_draws_its_own_indices_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(duals.DualsError, match="deterministic"):
        duals.sparse_jacobian(lambda x: x[rng.permutation(8)])(X)


def test_pickle_and_threads():
    jacobian = duals.sparse_jacobian(shifted)
    jacobian(X)
    jacobian = pickle.loads(pickle.dumps(jacobian))
    points = np.random.default_rng(0).uniform(0.1, 2.5, (32, 8))
    with ThreadPoolExecutor(8) as pool:
        for x, found in zip(points, pool.map(jacobian, points), strict=True):
            same(found, duals.jacobian(shifted)(x))


@both
def test_least_squares(compile_):
    wanted = np.linspace(1, 1.2, 200)

    def residual(x):
        return np.concatenate([chain(x) - chain(wanted), x - wanted])

    fit = optimize.least_squares(residual, np.ones(200), jac=compile_(duals.sparse_jacobian(residual)))
    assert scipy.sparse.issparse(fit.jac)
    np.testing.assert_allclose(fit.x, wanted, rtol=1e-6)


@both
@pytest.mark.parametrize("method", ["BDF", "Radau"])
def test_solve_ivp(method, compile_):
    """The heat equation, in which a sine decays at a known rate."""
    nodes = np.linspace(0, np.pi, 52)[1:-1]
    step = nodes[0]

    def rhs(t, u):
        return np.diff(np.pad(u, 1), 2) / step**2

    jac = compile_(duals.sparse_jacobian(rhs, argnums=1))
    run = integrate.solve_ivp(rhs, (0, 1), np.sin(nodes), method, jac=jac, rtol=1e-8, atol=1e-10)
    rate = (2 * np.sin(step / 2) / step) ** 2
    np.testing.assert_allclose(run.y[:, -1], np.exp(-rate) * np.sin(nodes), rtol=1e-6)


@both
def test_minimize(compile_):
    derivatives = {"jac": duals.grad(rosenbrock), "hess": compile_(duals.sparse_hessian(rosenbrock))}
    fit = optimize.minimize(rosenbrock, np.full(20, 1.2), method="trust-constr", **derivatives)
    np.testing.assert_allclose(fit.x, 1, rtol=1e-5)


def test_a_rule_for_reverse_mode_alone_overrules_the_plan():
    @duals.registry.black_box(lambda y, args, u: 2 * args[0] * u)
    def square(x):
        return x * x

    found = duals.sparse_jacobian(lambda x, boxed: square(x) if boxed else x * x)
    for boxed in (False, True, True, False, True):
        np.testing.assert_array_equal(found(X, boxed).toarray(), np.diag(2 * X))
    with pytest.raises(duals.DualsError, match="reverse"):
        duals.sparse_jacobian(square, mode="forward")(X)
