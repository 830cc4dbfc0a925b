"""The user's functions, when other code runs them."""

import math
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import numpy as np
import pandas as pd
import pytest
from scipy import integrate

import duals
from tests.adapt.derivatives import X, assert_followed


def wave(t):
    return math.sin(t)


class Wave:
    def __call__(self, t):
        return math.cos(t)


class Worker(threading.Thread):
    def __init__(self, t):
        super().__init__()
        self.t = t

    def run(self):
        self.t = math.exp(self.t)


def store(out, at, t):
    out[at] = math.sin(t)


def threads(x):
    out, worker = np.zeros(3), Worker(x[0])
    team = [worker, *(threading.Thread(target=store, args=(out, at, t)) for at, t in enumerate(x))]
    for thread in team:
        thread.start()
    for thread in team:
        thread.join()
    return out * worker.t


def pools(x):
    with ThreadPool(2) as pool, ThreadPoolExecutor(2) as executor:
        return [
            *pool.map(wave, list(x)),
            pool.apply(Wave(), (x[0],)),
            executor.submit(math.exp, x[1]).result(),
        ]


def length(row):
    return math.hypot(*row)


def residual(y, k):
    return math.exp(y) - k


EACH, VECTORIZED = np.frompyfunc(wave, 1, 1), np.vectorize(wave)
CASES = [
    lambda x: np.apply_along_axis(length, 1, np.outer(x, x)),
    lambda x: np.piecewise(x, [x < 1], [VECTORIZED, lambda t: t * wave(t[0])]),
    lambda x: VECTORIZED(x) + np.vectorize(Wave())(x),
    lambda x: EACH(x).astype(float) + np.frompyfunc(math.hypot, 2, 1).reduce(x),
    lambda x: np.fromfunction(lambda i: i * wave(x[0]), (2,)),
    lambda x: sorted(x, key=Wave()),
    threads,
    pools,
]


@pytest.mark.parametrize("f", CASES)
def test_callbacks_are_followed(f):
    assert_followed(f)


def test_our_own_functions_that_call_back():
    f = duals.adapt(lambda k: duals.root(residual, 0.0, k) + duals.jvp(wave, k, 1.0)[1])
    for slope in (duals.derivative(f), duals.grad(f, mode="reverse"), duals.jit(duals.grad(f))):
        assert slope(2.0) == pytest.approx(0.5 - math.sin(2.0))
    duals.adapt(lambda: duals.check(wave, 0.3))()


def test_a_loss_of_the_users():
    def loss(outputs, targets):
        return math.fsum(((outputs - targets) ** 2).ravel())

    def trained(loss):
        network = duals.nn.Network.random([3, 1], ["tanh"])
        duals.nn.train(network, np.eye(3), X[:, None], loss=loss, epochs=2)
        return network(X)

    np.testing.assert_allclose(duals.adapt(trained)(loss), trained(lambda y, t: np.sum((y - t) ** 2)))


def test_functions_that_are_data_stay_themselves():
    def f():
        table, waiting, chosen = {}, queue.Queue(), np.random.default_rng(0).choice([wave, wave])
        table.setdefault(wave, []).append(wave)
        waiting.put(wave)
        assert pd.Series([wave])[0] is wave
        assert {wave: 1}[pd.Series([wave])[0]] == 1
        return [*table, *table[wave], waiting.get(), chosen, np.array([wave])[0], np.vectorize(wave).pyfunc]

    assert all(x is wave for x in duals.adapt(f)())


def test_a_library_sees_a_callbacks_attributes_and_gets_real_arrays():
    def hit(t, y):
        return y[0] - 0.5

    hit.terminal = True

    def f():
        return integrate.solve_ivp(lambda t, y: -y * np.ones(1), (0, 5), [1.0], events=[hit]).t[-1]

    assert duals.adapt(f)() == f() < 1


@pytest.mark.heavy
def test_numba():
    numba = pytest.importorskip("numba")

    @numba.njit
    def kernel(x, out):
        for i in range(len(x)):
            out[i] = math.exp(x[i]) * x[0]

    ramp = numba.vectorize(lambda t: 0 if t < 0.5 else math.sin(t))

    def f(x):
        out, plain = np.empty(3), np.empty(3)
        kernel(x, out)
        kernel(np.ones(3), plain)
        return out * plain + ramp(x) + ramp(x[1])

    def compiles(x):
        @numba.njit
        def inner(t):
            return math.sin(t) + 1

        return inner(x) * inner(0.0)

    assert_followed(f)
    assert duals.grad(duals.adapt(compiles))(X[0]) == pytest.approx(math.cos(X[0]))
