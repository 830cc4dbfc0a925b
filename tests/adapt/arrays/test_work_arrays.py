"""Arrays that were made before the call, and that the call writes our numbers to."""

import copy
import itertools
import math
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import duals
from tests.adapt.derivatives import X, assert_followed
from tests.witness import MODES

pytestmark = pytest.mark.filterwarnings("ignore:duals.jit runs .* as a plain call")

WORK, GRID = np.zeros(3), np.zeros((4, 3), order="F")
HELD = {"row": GRID[1], "corner": GRID[::-2, 1:]}


class Model:
    def __init__(self):
        self.work, self.spare, self.lazy = np.zeros(3), np.zeros(3), None
        self.tail = self.work[1:]

    def filled(self, x):
        for i in range(3):
            self.work[i] = x[i] ** 2
        return self.work

    def aliases(self, x):
        total = np.sum(self.filled(x)) + self.tail @ self.tail
        self.tail *= x[0]
        self.work[0] += total
        a, b, c = self.work
        return self.work * a + max(self.work) + sum(self.work) * b + np.concatenate([self.work])[2] * c

    def swaps(self, x):
        self.work[:] = x
        for _ in range(3):
            np.multiply(self.work, x, out=self.spare)
            self.work, self.spare = self.spare, self.work
        return self.work.copy()

    def reads_first(self, x):
        self.work.fill(2.0)
        before = x * self.work
        for i, entry in enumerate(self.work):
            self.work[i] = entry * x[i]
        return before * self.work

    def makes_its_own(self, x):
        if self.lazy is None:
            self.lazy = np.zeros(3)
            self.head = self.lazy[:2]
        self.lazy[:] = x * x
        return self.head * x[2]

    def nests(self, x):
        self.spare[:] = x * x
        slope = duals.grad(duals.adapt(lambda y: self.filled(y * self.spare).sum()))(x)
        return slope * self.spare + self.work

    def shares(self, x):
        def part(i):
            self.work[i] = x[i] * x[0]

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(part, range(3)))
        return self.work**2


def views(x):
    GRID[:] = 1.0
    HELD["row"][:] = x
    HELD["corner"] *= x[1]
    GRID.T[0, 2:] = x[:2] ** 2
    GRID.flat[0] = x[2]
    np.fill_diagonal(GRID[1:], GRID[1] * x)
    return GRID @ x + GRID.diagonal().sum() + GRID.ravel()[4] + GRID[[1, 2], 0].sum()


def written_by_numpy(x):
    np.copyto(WORK, x)
    assert np.sin(WORK, WORK) is np.asarray(WORK) is WORK
    np.add.at(WORK, [0, 0], x[1:])
    first = np.array(WORK)
    x.cumsum(out=WORK)
    local = np.zeros(3)
    local[:] = WORK
    return first * np.dot(np.eye(3), local, out=WORK) * copy.deepcopy(WORK)


def unpacks_rows(x):
    GRID[:] = x
    (a, _, _), *_ = GRID
    flat = list(itertools.chain.from_iterable(GRID))
    total = math.fsum(t * t for t in GRID[0]) + (x * [GRID[1]]).sum()
    return [a * b * c + flat[at] * total for at, (_, b, c) in enumerate(GRID)]


@np.errstate(all="ignore")
def with_out(x, out=np.zeros(3)):  # noqa: B008
    out[...] = np.cos(x)
    return {"out": out}["out"]


METHODS = ["filled", "aliases", "swaps", "reads_first", "makes_its_own", "nests", "shares"]


@pytest.mark.parametrize("name", METHODS)
def test_attributes(name):
    assert_followed(getattr(Model(), name))


@pytest.mark.parametrize("f", [views, written_by_numpy, unpacks_rows, with_out])
def test_globals_items_and_arguments(f):
    assert_followed(f)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", METHODS)
def test_the_real_arrays_end_as_after_a_plain_call(name, mode):
    ours, plain = Model(), Model()
    arrays = {id(ours.work), id(ours.spare)}
    duals.jacobian(duals.adapt(getattr(ours, name)), mode=mode)(X)
    getattr(plain, name)(X)
    assert {id(ours.work), id(ours.spare)} == arrays
    for key, want in vars(plain).items():
        assert type(vars(ours)[key]) is type(want)
        if want is not None:
            np.testing.assert_allclose(vars(ours)[key], want, rtol=1e-14)


def test_any_sliced_view_sees_the_derivative():
    rng = np.random.default_rng(0)
    for _ in range(60):
        whole = np.zeros((3, 4, 5), order=rng.choice(["C", "F"]))
        keys = [slice(None), slice(1, None), slice(None, None, -1), slice(None, None, 2), 1, slice(2, 3)]
        view = whole[(*(keys[at] for at in rng.integers(len(keys), size=3)), ...)]
        view, weights = view.transpose(rng.permutation(view.ndim)), rng.normal(size=whole.shape)

        def f(t, whole=whole, view=view, weights=weights):
            whole[...] = t * weights
            view *= t
            return whole.copy(), view.copy()

        want = [a - b for a, b in zip(f(1.5), f(0.5), strict=True)]
        for got, slope in zip(duals.derivative(duals.adapt(f))(1.0), want, strict=True):
            np.testing.assert_allclose(got, slope)


def test_hand_built_numbers():
    model = Model()
    np.testing.assert_allclose(duals.adapt(model.filled)(duals.Dual(X, np.ones(3))).tangent, 2 * X)
    np.testing.assert_allclose(model.work, X**2)


def test_an_error_midway_leaves_the_values_so_far():
    def f(x):
        WORK[:] = 7.0
        WORK[0] = x
        raise KeyError

    with pytest.raises(KeyError):
        duals.grad(duals.adapt(f))(2.0)
    np.testing.assert_array_equal(WORK, [2, 7, 7])


SERIES = pd.Series(WORK, copy=False)
MATRIX = sparse.csr_array(np.eye(3))
UNSEEN = eval("lambda: np.nanmax(WORK) > 0")
VIEW = memoryview(WORK)


@pytest.mark.parametrize(
    "read",
    [
        lambda: SERIES.sum(),
        lambda: (2 * SERIES).sum(),
        lambda: np.nansum(SERIES),
        lambda: MATRIX.T.sum(),
        lambda: UNSEEN(),
        lambda: VIEW[0],
    ],
)
def test_code_that_is_not_followed_cannot_read_in_silence(read):
    def f(x):
        WORK[:] = MATRIX.data[:] = x
        return x * read()

    with pytest.raises(duals.DerivativeLostError, match="made earlier"):
        duals.grad(duals.adapt(f))(2.0)
    np.testing.assert_array_equal(WORK, 2)


def test_a_write_through_a_librarys_alias_is_refused():
    def f(x):
        out = np.zeros(2)
        sparse.csr_array((out, [0, 1], [0, 2])).data[0] = x
        return x * (np.nanmax(out) > 0)

    with pytest.raises(duals.DerivativeLostError):
        duals.grad(duals.adapt(f))(2.0)


def test_a_caller_that_is_not_adapted_cannot_read_in_silence():
    model = Model()

    def outer(x):
        duals.adapt(model.filled)(x)
        return model.work.sum()

    np.testing.assert_allclose(duals.grad(outer)(X), 2 * X)


def test_two_calls_at_once_do_not_mix():
    model, written, done = Model(), threading.Event(), threading.Event()

    def slow(x):
        model.filled(x)
        written.set()
        done.wait(30)
        return model.work.sum()

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(duals.grad(duals.adapt(slow)), X)
        written.wait(30)
        try:
            np.testing.assert_allclose(duals.jacobian(duals.adapt(Model().filled))(X), np.diag(2 * X))
            with pytest.raises(duals.DerivativeLostError, match="another thread"):
                duals.jacobian(duals.adapt(model.filled))(2 * X)
        finally:
            done.set()
        np.testing.assert_allclose(first.result(), 2 * X)
