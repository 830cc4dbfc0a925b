"""A transform adapts `f` by itself, and nothing that `f` does on the way drops a derivative in silence."""

import contextvars
import copy
import ctypes
import functools
import json
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, optimize
from scipy.spatial import distance

import duals
from tests.witness import differences, each_mode

X = np.array([0.7, 1.3, 0.4])


def rates(c):
    out = np.zeros(2)
    out[0] = -math.exp(c[0]) * c[1]
    out[1] = float(c[2]) ** 2
    return out


def test_every_transform_adapts():
    jacobian, total = differences(rates, X), lambda c: rates(c).sum()
    hessian = differences(lambda c: differences(total, c), X)
    for found, expected in [
        (duals.jacobian(rates, mode="forward")(X), jacobian),
        (duals.jacobian(functools.partial(rates), mode="reverse")(X), jacobian),
        (duals.sparse_jacobian(rates)(X).toarray(), jacobian),
        (duals.jit(duals.jacobian(lambda c: rates(c)))(X), jacobian),
        (duals.jacobian(duals.jit(lambda c: rates(c)))(X), jacobian),
        (pickle.loads(pickle.dumps(duals.jacobian(rates)))(X), jacobian),
        (duals.jvp(lambda c: rates(c), X, X)[1], jacobian @ X),
        (duals.vjp(lambda c: rates(c), X)[1]([1, 1]), jacobian.sum(0)),
        (duals.taylor(lambda c: rates(c), 4)(X)[1], jacobian.sum(1)),
        (duals.curve_jacobian(lambda t, *c: t * rates(c))(1.0, *X), jacobian),
        (duals.hessian(total)(X), hessian),
        (duals.jacobian(duals.grad(lambda c: rates(c).sum()))(X), hessian),
        (duals.grad(lambda a: duals.root(lambda z: math.exp(z) - a, 0.0))(2.0), 0.5),
    ]:
        np.testing.assert_allclose(found, expected, atol=1e-7)
    assert duals.check(lambda c: rates(c), X, order=2)


def test_jit_alone_adapts():
    compiled = duals.jit(lambda c: rates(c) + np.array([c[0], c[1]]))
    for scale in range(1, 8):
        np.testing.assert_allclose(compiled(scale * X), rates(scale * X) + scale * X[:2])
    assert duals.jit_report(compiled).variants == 1


def test_workers_get_the_adapted_function():
    with ThreadPoolExecutor(2) as pool:
        found = duals.jacobian(lambda c: rates(c), mode="forward", chunk=1, executor=pool)(X)
    np.testing.assert_allclose(found, differences(rates, X), atol=1e-9)


def test_only_the_first_call_pays_for_the_failed_try():
    runs = []

    def f(c):
        runs.append(None)
        return rates(c)

    for _ in range(10):
        duals.jvp(f, X, X)
    assert len(runs) == 11


def test_a_failed_try_leaves_no_trace():
    class Clock:
        def step(self, k, u):
            self.time += 1
            u *= 0.5
            return math.exp(k) * u.sum() * self.time

    clock = Clock()
    clock.time = 0.0
    assert duals.value_and_grad(clock.step)(0.0, np.ones(2)) == (1, 1)
    moments = duals.value_and_grad(lambda t, data: sum(math.exp(t * v) for v in data))
    assert moments(0.0, iter([1.0, 2.0, 3.0])) == (3, 6)


def is_a_float(t):
    return type(t) is float


def test_a_helper_may_ask_for_the_type():
    assert duals.grad(lambda t: t * t if is_a_float(t) else t)(2.0) == 4


def test_numbers_can_be_copied_and_shown_as_floats():
    assert duals.grad(lambda t: copy.deepcopy(t) * len(repr(t)))(2.5) == 3


def test_a_network_trains_on_a_loss_that_needs_adapting():
    network = duals.nn.Network.random([1, 1], ["identity"], seed=0)
    x = np.linspace(-1, 1, 9)[:, None]
    history = duals.nn.train(
        network, x, 2 * x, loss=lambda y, z: math.log1p(np.mean((y - z) ** 2)), epochs=20
    )
    assert history[-1] < history[0]


def test_nested_transforms_do_not_multiply_their_tries():
    runs = []

    def f(t):
        runs.append(None)
        return len(pickle.dumps(t))

    for _ in range(6):
        f = (lambda inner: lambda t: duals.grad(inner)(t))(f)
    with pytest.raises(duals.DerivativeLostError):
        f(1.0)
    assert len(runs) <= 8


def test_the_users_own_error_is_raised_after_one_run():
    runs = []

    def f(t):
        runs.append(None)
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        duals.grad(f)(1.0)
    assert len(runs) == 1


@each_mode
@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.asarray(x) ** (2 if np.issubdtype(np.asarray(x).dtype, np.floating) else 1),
        lambda x: np.nan_to_num(np.array([x[0], np.nan])),
        lambda x: x * x if type(x) is np.ndarray else x,
        lambda x: x * getattr(x, "value", x) * getattr(x[0], "value", x[0]),
        lambda x: np.sort(np.roots([1, x[0], -x[1]])),  # from NumPy 2.6, it does not dispatch on a list
        optimize.rosen,
        lambda x: distance.sqeuclidean(x, X[::-1]),
    ],
)
def test_stand_ins_act_as_floats(f, mode):
    np.testing.assert_allclose(duals.jacobian(f, mode=mode)(X), differences(f, X), atol=1e-8)


def guarded(step):
    def f(x):
        try:
            term = step(x[0])
        except Exception:
            term = 1e10
        return term + x[1] * x[2]

    return f


def in_a_thread(f):
    def threaded(x):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(f, x).result()

    return threaded


@each_mode
@pytest.mark.parametrize("where", [lambda f: f, in_a_thread])
def test_a_caught_refusal_is_mended_or_raised(where, mode):
    f = where(guarded(math.exp))
    np.testing.assert_allclose(duals.grad(f, mode=mode)(X), [math.exp(X[0]), X[2], X[1]])
    for step in (
        lambda t: pickle.loads(pickle.dumps(t)),
        lambda t: {t: t}[t],
        lambda t: optimize.brute(lambda z: (z[0] - t) ** 2, [(0, 9)])[0],
    ):
        with pytest.raises(duals.DerivativeLostError):
            duals.grad(where(guarded(step)), mode=mode)(X)
    with pytest.raises(duals.DualsError, match="hidden"):
        duals.grad(where(lambda x: x[1] if x[1] != 1.3 else 1.3), mode=mode)(X)


def test_a_caught_refusal_is_raised_from_compiled_code_too():
    with pytest.raises(duals.DerivativeLostError):
        duals.jit(duals.grad(guarded(lambda t: pickle.loads(pickle.dumps(t)))))(X)


def test_a_caught_error_of_another_library_is_noticed():
    def f(x):
        try:
            json.dumps(x.tolist())
        except Exception:
            return x[0]
        return x @ x

    for slope in (duals.jit(duals.grad(f)), duals.grad(f), duals.grad(f)):
        with pytest.raises(duals.DerivativeLostError, match="except clause"):
            slope(X)


def test_a_caught_refusal_that_does_no_harm_is_let_through():
    def f(t):
        try:
            pickle.dumps(t)
        except TypeError:
            return t * t
        return t**2

    assert duals.grad(f)(3.0) == 6


def test_mpmath_is_refused():
    with pytest.raises(duals.DerivativeLostError):
        duals.grad(lambda t: t + float(mpmath.sin(t)))(0.5)


@pytest.mark.parametrize("f", [distance.squareform, lambda x: ndimage.correlate1d(x, [1, 2, 1])])
def test_no_object_array_reaches_scipys_c(f):
    with pytest.raises(duals.DerivativeLostError):
        f(duals.Dual(X, X))
    np.testing.assert_allclose(duals.jacobian(f)(X) @ X, f(X))
    np.testing.assert_array_equal(duals.jit(lambda x: f(2 * x))(X), f(2 * X))


def test_no_object_array_reaches_ctypes():
    def f(x):
        return np.ascontiguousarray(x).ctypes.data_as(ctypes.POINTER(ctypes.c_double))[0]

    with pytest.raises(duals.DerivativeLostError, match=r"duals\.registry"):
        duals.grad(f)(X)


@each_mode
def test_f_may_overwrite_the_callers_array(mode):
    state = X.copy()

    def step(u):
        new = u + 0.1 * u * u
        state[:] = duals.stop_gradient(new)
        return new

    np.testing.assert_allclose(duals.jacobian(step, mode=mode, chunk=1)(state), np.diag(1 + X / 5))


def test_passes_that_see_another_state_are_not_joined():
    total = np.zeros(3)

    def f(x):
        total[:] += x
        return total**2

    with pytest.raises(duals.DualsError, match="two values"):
        duals.jacobian(f, mode="forward", chunk=1)(X)


@each_mode
def test_rules_and_residuals_see_context_variables(mode):
    scale = contextvars.ContextVar("scale", default=1.0)
    sine = duals.registry.elementwise(lambda y, x: scale.get() * np.cos(x))(lambda x: scale.get() * np.sin(x))
    double = duals.registry.general(lambda y, args, tangents: scale.get() * tangents[0])(
        lambda x: scale.get() * x
    )
    boxed = duals.registry.black_box(lambda y, args, u: scale.get() * u)(lambda x: scale.get() * x)
    scale.set(4.0)
    assert duals.grad(lambda t: sine(t) + double(t), mode=mode)(0.0) == 8
    assert duals.grad(boxed)(1.0) == duals.taylor(sine, 4)(0.0)[1] == 4
    root = duals.grad(lambda p: duals.root(lambda z, p: z * z - scale.get() * p, 1.0, p), mode=mode)
    assert root(9.0) == pytest.approx(1 / 3)


def test_an_operand_that_opts_out_of_ufuncs_goes_first():
    class Reversal:
        __array_ufunc__ = None

        def __array__(self, dtype=None, copy=None):
            return np.eye(3)

        def __rmul__(self, x):
            return x[::-1]

    np.testing.assert_array_equal(duals.jacobian(lambda x: x * Reversal())(X), np.eye(3)[::-1])


A, B = pd.Series([1.0, 2.0], index=["u", "v"]), pd.Series([10.0, 1.0], index=["v", "u"])


@pytest.mark.parametrize("t", [0.0, 2.0, 1e-30])
def test_labels_keep_their_meaning_or_are_refused(t):
    assert duals.grad(lambda t: (t * A * A).sum())(t) == 5
    for f in (lambda t: (t * A * B).sum(), lambda t: duals.stop_gradient(t) + (t * A * B).sum()):
        with pytest.raises(duals.DerivativeLostError, match="to_numpy"):
            duals.grad(f)(t)
    with pytest.raises(duals.DualsError, match="to_numpy"):
        duals.Dual(t, 1.0) * A
    assert (duals.Dual(t, 1.0) * A.reset_index(drop=True)).tangent.tolist() == [1, 2]


@pytest.mark.parametrize("compile_", [lambda f: f, duals.jit])
def test_a_series_as_the_input(compile_):
    np.testing.assert_array_equal(compile_(duals.grad(lambda s: (s * s).sum()))(A), [2, 4])
    with pytest.raises(duals.DerivativeLostError, match="to_numpy"):
        compile_(duals.grad(lambda s: s.std()))(A)
