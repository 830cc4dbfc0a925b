import contextvars
import multiprocessing
import os
import pickle
import threading
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import duals
from tests.witness import MODES

X = np.linspace(0.5, 2, 7)
JACOBIAN = np.diag(np.cos(X) * X.sum()) + np.sin(X)[:, None]
HESSIAN = np.diag(-np.sin(X) * X.sum()) + np.cos(X) + np.cos(X)[:, None]


def field(x):
    return np.sin(x) * x.sum()


def total(x):
    return field(x).sum()


def structured(scale, p):
    return {"y": scale * p["a"] * p["b"], "z": p["b"] ** 2}, {"mean": p["a"].mean(), "name": "run"}


def elsewhere(home):
    return home != (os.getpid(), threading.get_ident())


def here():
    return os.getpid(), threading.get_ident()


def fails_elsewhere(x, home):
    if elsewhere(home):
        raise TypeError("the mesh is tangled")
    return x**2


def kink_elsewhere(x, home):
    return x + 0 * abs(x - x[0] * elsewhere(home))


def divides_elsewhere(x, home):
    return x + 1 / np.exp(1 / np.float64(not elsewhere(home)))


GAIN = contextvars.ContextVar("gain", default=1.0)
SETTINGS = {"gain": 1.0}


def by_context(x):
    return GAIN.get() * x


def by_global(x):
    return SETTINGS["gain"] * x


def rounds_otherwise_elsewhere(x, home):
    return (x + 0.1 + 0.2 if elsewhere(home) else x + 0.3) - (X + 0.3)


@pytest.fixture(scope="module")
def threads():
    with ThreadPoolExecutor(2) as pool:
        yield pool


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.fixture(scope="module")
def dask():
    import distributed

    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}  # 0: no fixed port to collide on
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": no_dashboard}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client.get_executor()


@pytest.fixture(params=["threads", "processes", pytest.param("dask", marks=pytest.mark.heavy)])
def executor(request):
    return request.getfixturevalue(request.param)


class Held(Executor):
    """Runs its first `running` tasks at once, and leaves the others waiting."""

    def __init__(self, running=np.inf):
        self.running, self.futures = running, []

    def submit(self, task):
        self.futures.append(future := Future())
        if len(self.futures) <= self.running:
            with ThreadPoolExecutor(1) as pool:
                done = pool.submit(task)
            future.set_exception(done.exception()) if done.exception() else future.set_result(done.result())
        return future


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("chunk", [None, 3])
def test_results(executor, mode, chunk):
    options = {"mode": mode, "chunk": chunk, "executor": executor}
    np.testing.assert_allclose(duals.jacobian(field, **options)(X), JACOBIAN, rtol=1e-13)
    np.testing.assert_allclose(duals.hessian(total, **options)(X), HESSIAN, rtol=1e-13)


@pytest.mark.parametrize("mode", MODES)
def test_containers_aux_and_batches(executor, mode):
    transform = duals.value_and_jacobian(structured, 1, mode=mode, has_aux=True, chunk=1, executor=executor)
    (value, aux), found = transform(2, {"a": X, "b": 3.0})
    assert (value["z"], aux, found["z"]["b"]) == (9, {"mean": X.mean(), "name": "run"}, 6)
    np.testing.assert_allclose(found["y"]["a"], 6 * np.eye(7))
    np.testing.assert_allclose(found["y"]["b"], 2 * X)
    x = X[:6].reshape(2, 3).astype(np.float32)
    batched = duals.jacobian(np.square, mode=mode, batch_ndim=1, executor=executor)(x)
    np.testing.assert_array_equal(batched, 2 * x[:, None] * np.eye(3, dtype=np.float32), strict=True)


@pytest.mark.parametrize("mode", MODES)
def test_an_error_of_f_reaches_the_caller_as_it_is(executor, mode):
    with pytest.raises(TypeError, match="tangled") as caught:
        duals.jacobian(fails_elsewhere, mode=mode, executor=executor)(X, here())
    assert type(caught.value) is TypeError


@pytest.mark.parametrize("mode", MODES)
def test_a_failure_cancels_the_rest(mode):
    held = Held(running=1)
    with pytest.raises(TypeError, match="tangled"):
        duals.jacobian(fails_elsewhere, mode=mode, chunk=2, executor=held)(X, here())
    assert [future.cancelled() for future in held.futures] == [False, True, True, True]


def test_a_failure_in_the_caller_cancels_all():
    held = Held(running=0)
    with pytest.raises(TypeError, match="must return a pair"):
        duals.hessian(field, has_aux=True, chunk=4, executor=held)(X)
    assert [future.cancelled() for future in held.futures] == [True, True]


def test_a_lambda_goes_to_threads_and_not_to_processes(threads, processes):
    np.testing.assert_array_equal(duals.jacobian(lambda x: x**2, executor=threads)(X), np.diag(2 * X))
    with pytest.raises(duals.DualsError, match="top level of a module"):
        duals.jacobian(lambda x: x**2, executor=processes)(X)


@pytest.mark.heavy
def test_a_lambda_goes_to_dask_unless_it_holds_what_does_not_pickle(dask):
    np.testing.assert_array_equal(duals.jacobian(lambda x: x**2, executor=dask)(X), np.diag(2 * X))
    lock = threading.Lock()
    with pytest.raises(duals.DualsError, match="top level of a module"):
        duals.jacobian(lambda x: x * lock.locked(), executor=dask)(X)


def test_strict_and_errstate_carry_to_workers_and_end_there(executor):
    kinked = duals.jacobian(kink_elsewhere, executor=executor)
    with duals.strict(), pytest.raises(duals.DualsError, match="kink"):
        kinked(X, here())
    assert kinked(X, here())[0, 0] == 1
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError, match="divide"):
        duals.jacobian(divides_elsewhere, executor=executor)(X, here())


@pytest.mark.parametrize("mode", MODES)
def test_under_jit_and_inside_a_transform_the_work_stays_here(mode):
    held = Held()
    shared = duals.jacobian(field, mode=mode, executor=held)
    np.testing.assert_allclose(duals.jit(shared)(X), JACOBIAN, rtol=1e-13)
    np.testing.assert_allclose(duals.jacobian(lambda x: shared(x).sum(0))(X), HESSIAN, rtol=1e-13)
    np.testing.assert_allclose(shared(duals.Dual(X, np.ones(7))).tangent.sum(0), HESSIAN.sum(1), rtol=1e-13)
    assert not held.futures


def test_the_late_error_of_a_failed_call_is_nothing_to_the_next(threads):
    """A pool of processes unpickles it in a thread of its own, whenever its task ends."""
    error = duals.SingularPointError("a kink")
    error.add_note("in a worker")
    late, arrived = pickle.dumps(error), []

    def f(x):
        arrived.append(threads.submit(pickle.loads, late).result())
        return total(x)

    np.testing.assert_allclose(duals.grad(f)(X), JACOBIAN.sum(0), rtol=1e-13)
    assert [(type(x), x.args, x.__notes__) for x in arrived] == [(type(error), error.args, error.__notes__)]


@pytest.mark.parametrize("mode", MODES)
def test_a_dual_among_the_other_arguments_keeps_its_tangent(executor, mode):
    found = duals.jacobian(np.multiply, mode=mode, executor=executor)(X, duals.Dual(2.0, 3.0))
    np.testing.assert_array_equal(found.tangent, 3 * np.eye(7))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("pool", [None, Held()])
def test_progress(mode, pool, capsys):
    for transform, f in ((duals.jacobian, field), (duals.hessian, total)):
        transform(f, mode=mode, chunk=2, executor=pool)(X)
        assert not capsys.readouterr().err
        transform(f, mode=mode, chunk=2, executor=pool, progress=True)(X)
        assert "7/7" in capsys.readouterr().err


@pytest.mark.parametrize("wrong", [4, ThreadPoolExecutor, "threads"])
def test_what_is_no_executor(wrong):
    with pytest.raises(duals.DualsError, match="get_executor"):
        duals.jacobian(field, executor=wrong)


@pytest.mark.parametrize("mode", MODES)
def test_threads_see_the_callers_context(threads, mode):
    def run(gain):
        GAIN.set(gain)
        return duals.jacobian(by_context, mode=mode, chunk=2, executor=threads)(X)

    for gain in (2.0, 3.0):
        np.testing.assert_array_equal(contextvars.copy_context().run(run, gain), gain * np.eye(7))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("x", [X, 0 * X])  # at zero, only the slope differs
@pytest.mark.parametrize("f", [by_context, by_global])
def test_processes_that_compute_something_else_are_an_error(processes, monkeypatch, f, x, mode):
    monkeypatch.setitem(SETTINGS, "gain", 2.0)
    context = contextvars.copy_context()
    context.run(GAIN.set, 2.0)
    with pytest.raises(duals.DualsError, match="another function"):
        context.run(duals.jacobian(f, mode=mode, executor=processes), x)


@pytest.mark.parametrize("mode", MODES)
def test_other_rounding_at_a_root_is_no_error(threads, mode):
    found = duals.jacobian(rounds_otherwise_elsewhere, mode=mode, executor=threads)(X, here())
    np.testing.assert_array_equal(found, np.eye(7))


def test_no_task_equals_an_earlier_one():
    """Dask names a task by its pickle, and reuses the result of one with the same name."""
    tasks = []

    class Noting(Held):
        def submit(self, task):
            tasks.append(pickle.dumps(task))
            return super().submit(task)

    slopes = duals.jacobian(field, chunk=4, executor=Noting())
    slopes(X), slopes(X)
    assert len(set(tasks)) == len(tasks) == 4
