"""A compiled call gives what the plain call would, whatever has changed since the last one.

A scenario is source text, run twice, so that the plain and the compiled function share nothing.
"""

import collections
import concurrent.futures
import cProfile
import decimal
import gc
import linecache
import logging
import sys
import textwrap
import time
import tracemalloc
import types

import numpy as np
import pytest

import duals
from tests.native.state.state_programs import CHANGES, HIDDEN, STATEFUL

X = np.array([0.5, 1.0, 2.0])
PRELUDE = """
import collections, dataclasses, datetime, enum, functools, itertools
import math, os, random, sys, time, types, weakref
import numpy as np
import duals
LARGE = np.linspace(1, 2, 15000).reshape(5000, 3)
"""


def world(source):
    module = types.ModuleType("scenario")
    sys.modules["scenario"] = module  # dataclasses look there
    text = PRELUDE + textwrap.dedent(source) + "\n"
    name = f"<scenario {hash(text)}>"
    linecache.cache[name] = len(text), None, text.splitlines(True), name  # as in a notebook
    exec(compile(text, name, "exec"), vars(module))
    del sys.modules["scenario"]
    return vars(module)


def compare(source, change="", transform=lambda f: f, rounds=3):
    """The compiled function, after it has matched the plain one through some rounds of `change`."""
    results = []
    for wrap in (lambda f: f, duals.jit):
        np.random.seed(0)  # noqa: NPY002
        variables = world(source)
        variables["random"].seed(0)
        f, seen = wrap(transform(variables["f"])), []
        for variables["n"] in range(2, 2 + rounds):
            seen += [np.copy(f(X * scale)) for scale in (1, 1.5, 1)]
            exec(change, variables)
        results.append(seen)
    for expected, got in zip(*results, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-12, strict=True)
    return f


@pytest.fixture(autouse=True)
def no_trace_in_the_environment(monkeypatch):
    monkeypatch.setenv("A_GAIN", "")
    monkeypatch.setitem(sys.modules, "a_users_settings", None)


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_followed_in_compiled_code(name):
    report = duals.jit_report(compare(*CHANGES[name]))
    assert report.variants
    assert not report.fallbacks


@pytest.mark.parametrize(
    "name", ["float", "refilled", "large", "attribute", "adapted", "user's rule", "root"]
)
def test_a_change_is_followed_under_a_transform(name):
    assert not duals.jit_report(compare(*CHANGES[name], duals.jacobian)).fallbacks


def test_a_sparse_pattern_follows_the_data():
    a = np.eye(100)
    compiled = duals.jit(duals.sparse_jacobian(lambda x: a @ x))
    for a[0, 1] in (0.0, 2.0, 3.0):
        jacobian = compiled(np.ones(100))
        np.testing.assert_array_equal(jacobian.toarray(), a)
        assert jacobian.nnz <= 101


@pytest.mark.parametrize(
    "name",
    ["float", "int", "cell", "refilled", "large", "large, reduced", "attribute", "rebuilt tree", "network"],
)
def test_what_keeps_changing_becomes_an_input(name):
    assert duals.jit_report(compare(*CHANGES[name], rounds=12)).variants <= 4


@pytest.mark.parametrize("name", STATEFUL)
def test_state_advances_once_a_call(name):
    with pytest.warns(UserWarning, match="plain call") as caught:
        compare(STATEFUL[name])
    assert len(caught) == 1


@pytest.mark.parametrize("name", HIDDEN)
def test_what_cannot_be_watched_runs_the_plain_call(name):
    with pytest.warns(UserWarning, match="plain call"):
        compare(*HIDDEN[name])


def test_entries_that_f_does_not_name_may_change_freely():
    source = "s = {'k': 2.0, 'losses': [], 'draws': itertools.count()}\ndef f(x): return s['k'] * x"
    assert duals.jit_report(compare(source, "s['losses'].append(n)\ns[n] = n")).variants == 1


def test_a_status_that_f_assigns_is_never_stale():
    out = types.SimpleNamespace(status=0)

    def f(t):
        out.status = 1 if t > 1 else 0
        return t

    compiled, seen = duals.jit(f), []
    with pytest.warns(UserWarning, match="status"):
        for t in (0.5, 2.0, 0.5, 0.5, 2.0, 2.0, 0.5):
            seen.append((compiled(t), out.status))
    assert all(status == (t > 1) for t, status in seen)


def test_a_history_of_floats_misses_no_call():
    history = []
    compiled = duals.jit(lambda x: history.append(float(x.sum())))
    with pytest.warns(UserWarning, match="changes"):
        for _ in range(4):
            compiled(X)
    assert history == [3.5] * 4


def test_an_object_argument_that_keeps_changing_stays_compiled():
    model = types.SimpleNamespace(w=np.ones(3))
    compiled = duals.jit(lambda x, model: model.w * x)
    for step in range(20):
        model.w = np.full(3, float(step))
        np.testing.assert_array_equal(compiled(X, model), step * X)
    assert duals.jit_report(compiled).variants == 2


def test_a_memory_map_is_read_in_place(tmp_path):
    a = np.memmap(tmp_path / "data", float, "w+", shape=(5000, 3))
    compiled = duals.jit(lambda x: (a @ x)[-1])
    for a[-1] in (1.0, 2.0):
        assert compiled(X) == 3.5 * a[-1, 0]
    assert duals.jit_report(compiled).variants == 1


def test_a_setting_of_the_thread_is_followed():
    compiled = duals.jit(lambda t: t * float(decimal.Decimal(1) / 3))
    assert compiled(1.0) == 1 / 3
    with decimal.localcontext(prec=2):
        assert compiled(1.0) == 0.33


def test_a_log_record_can_be_read_after_the_trace(caplog):
    duals.jit(lambda x: logging.getLogger("a model").warning("%s", 2 * x))(X)
    assert caplog.records[0].getMessage() == "[1. 2. 4.]"


def test_a_tracer_goes_on_after_a_trace():
    def f(t):
        try:
            return len(t)
        except TypeError:
            return t

    before = sys.gettrace()
    sys.settrace(tracer := lambda *_: None)
    try:
        assert duals.jit(f)(1.0) == 1
        assert sys.gettrace() is tracer
    finally:
        sys.settrace(before)


def test_a_value_that_is_only_stored_is_stored_by_every_call():
    seen, out = [], types.SimpleNamespace()

    def logs(x):
        seen.append({"x": 2 * x})
        return x

    def keeps(x):
        out.last = 2 * x
        return x

    for f in (logs, keeps):
        compiled = duals.jit(f)
        with pytest.warns(UserWarning, match="changes"):
            for scale in (1, 2, 3):
                compiled(scale * X)
    np.testing.assert_array_equal([entry["x"] for entry in seen], [2 * X, 4 * X, 6 * X])
    np.testing.assert_array_equal(out.last, 6 * X, strict=True)


def test_counters_and_logs_are_side_effects(capsys):
    count, tally, log, stats = 0, [0], [], collections.Counter(f=0)
    holder, logger = types.SimpleNamespace(calls=0), logging.getLogger("a model")

    def f(x):
        nonlocal count
        count += 1
        tally[0] += 1
        stats["f"] += 1
        holder.calls += 1
        log.append(x.shape)
        logger.warning("called")
        print("called", file=sys.stdout)
        return 2 * x

    compiled = duals.jit(f)
    for _ in range(4):
        np.testing.assert_array_equal(compiled(X), 2 * X)
        log.append("from outside")
    assert (count, tally, stats["f"], holder.calls, capsys.readouterr().out) == (1, [1], 1, 1, "called\n")


def test_a_cache_that_fills_once_is_compiled_afterwards():
    source = """
    class A:
        @functools.cached_property
        def table(self): return np.arange(3.0)
        def f(self, x): return self.table * x
    f = A().f
    """
    assert duals.jit_report(compare(source)).variants == 1


def test_a_generator_that_is_not_drawn_from_is_no_obstacle():
    source = "r, noisy = np.random.default_rng(0), False\ndef f(x): return x + r.normal() if noisy else x"
    assert duals.jit_report(compare(source, "r.normal()")).variants == 1


def test_a_generator_made_from_a_seed_is_constant():
    assert duals.jit_report(compare("def f(x): return np.random.default_rng(1).normal() * x")).variants == 1


@pytest.mark.parametrize(
    ("read", "source"),
    [
        (lambda path: time.perf_counter_ns(), "clock"),
        (lambda path: np.random.default_rng().normal(), "random"),
        (lambda path: float(path.read_text()), "file"),
        (np.loadtxt, "file"),
    ],
)
def test_the_world_outside_is_read_by_every_call(read, source, tmp_path):
    path, results = tmp_path / "gain.txt", set()
    compiled = duals.jit(lambda x: x * read(path))
    with pytest.warns(UserWarning, match=source):
        for gain in range(4):
            path.write_text(str(gain))
            results.add(compiled(1.0))
    assert len(results) == 4


def test_what_changes_in_every_call_and_is_no_input_ends_in_the_plain_call():
    class Settings:
        gain = 0.0

    compiled = duals.jit(lambda x: Settings.gain * x)
    with pytest.warns(UserWarning, match="changes in every call"):
        for Settings.gain in np.arange(40.0).tolist():
            assert compiled(2.0) == 2 * Settings.gain
    before = duals.jit_report(compiled).variants
    assert before < 12
    assert {compiled(2.0) for _ in range(100)} == {78}
    assert duals.jit_report(compiled).variants == before + 1  # now that it has stopped changing


def test_a_sweep_with_several_calls_for_each_value_stays_compiled():
    assert not duals.jit_report(compare(*CHANGES["class attribute"], rounds=12)).fallbacks


def test_an_argument_that_is_an_object_is_matched_by_identity_or_by_state():
    class Spring:
        def __init__(self, k):
            self.k = k

    compiled = duals.jit(lambda x, spring: spring.k * x)
    soft, stiff = Spring(1.0), Spring(5.0)
    assert [compiled(2.0, spring) for spring in (soft, stiff, soft, Spring(5.0))] == [2, 10, 2, 10]
    assert duals.jit_report(compiled).variants == 2
    soft.k, Spring.k = 3.0, 7.0
    del stiff.k
    assert [compiled(2.0, spring) for spring in (soft, stiff, Spring(1.0))] == [6, 14, 2]


def test_equal_objects_that_f_can_tell_apart():
    class Node:
        pass

    a, b = Node(), Node()
    weights = {a: 1.0, b: 2.0}
    by_key, by_equality = duals.jit(lambda x, p: x * weights[p]), duals.jit(lambda x, p, q: x + (p == q))
    assert [by_key(1.0, p) for p in (a, b, a)] == [1, 2, 1]
    assert [by_equality(1.0, a, q) for q in (a, b, a)] == [2, 1, 2]


def test_a_function_argument_is_followed_too():
    gains = [1.0]

    def scaled(x):
        return gains[0] * x

    compiled = duals.jit(lambda x, g: g(x))
    for gains[0] in (1.0, 2.0, 3.0):
        assert compiled(2.0, scaled) == 2 * gains[0]


def test_a_large_array_is_read_in_place():
    a = np.random.default_rng(0).normal(size=(600, 600)) / 25

    def f(x):
        for _ in range(5):
            x = np.tanh(a @ x)
        return np.sum(x)

    x, compiled = np.ones(600), duals.jit(duals.grad(f))
    duals.jit(np.sin)(X)
    tracemalloc.start()
    compiled(x)
    gc.collect()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < a.nbytes / 2
    a *= -1.5
    np.testing.assert_allclose(compiled(x), duals.grad(f)(x), rtol=1e-9)
    assert duals.jit_report(compiled).variants == 1


def test_work_on_unchanged_data_alone_is_done_once():
    a = np.eye(200) + 0.001
    compiled = duals.jit(lambda x: np.linalg.inv(a) @ x)
    np.testing.assert_allclose(compiled(np.ones(200)), 1 / 1.2)
    assert not duals.jit_report(compiled).numpy_calls


def test_other_threads_never_see_a_stand_in():
    model = types.SimpleNamespace(data=np.ones(15000))
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        outside = []
        pool.outside = lambda: outside.append(type(model.data))
        compiled = duals.jit(lambda x: (pool.submit(pool.outside).result(), model.data[0] * x)[-1])
        assert compiled(2.0) == 2
    assert outside == [np.ndarray]


def test_a_profiler_goes_on_after_a_trace():
    def afterwards():
        pass

    with cProfile.Profile() as profile:
        assert duals.jit(lambda x: 2 * x)(1.0) == 2
        afterwards()
    assert afterwards.__code__ in [entry.code for entry in profile.getstats()]


def test_a_collection_during_a_trace_is_not_part_of_f():
    class Timed:
        def __del__(self):
            time.time()

    def callback(phase, info):
        time.time()

    def f(x):
        Timed()
        gc.collect(0)
        return x

    gc.callbacks.append(callback)
    compiled = duals.jit(f)
    assert compiled(1.0) == 1
    gc.callbacks.remove(callback)
    assert duals.jit_report(compiled).variants == 1
