"""What `jit` does with arguments, results, branches and code that it cannot compile."""

import collections
import concurrent.futures
import copy
import dataclasses
import gc
import inspect
import itertools
import math
import pickle
import sys
import weakref

import numpy as np
import pandas as pd
import pytest

import duals
from duals._native.cache import MOST_VARIANTS
from tests.witness import each_mode


def energy(x, scale=1.0):
    return scale * np.sum(np.sin(x) * x)


def slope(x, scale=1.0):
    x = np.asarray(x, float)
    return scale * (np.cos(x) * x + np.sin(x))


def variants(compiled):
    return duals.jit_report(compiled).variants


@pytest.mark.parametrize(
    "x",
    [
        np.arange(6.0)[::2],
        np.arange(6.0)[::-2],
        np.arange(3),
        np.arange(4.0),
        np.arange(3.0).reshape(3, 1),
        np.arange(3.0).astype(">f8"),
        np.arange(3, dtype=np.float32),
        np.arange(6.0).reshape(2, 3).T,
        np.broadcast_to(2.0, 3),
        np.frombuffer(b"\0" + np.arange(3.0).tobytes(), offset=1),
        np.zeros(0),
        np.array(0.5),
        [1, 2, 3],
        pd.Series([0.5, 1.5, 2.5], index=[7, 8, 9]),
        2,
        0.5,
    ],
    ids=repr,
)
def test_other_shapes_dtypes_and_strides_after_the_first(x):
    compiled = duals.jit(duals.grad(energy))
    compiled(np.ones(3))
    for _ in range(2):
        result = compiled(x)
        assert result.dtype == duals.grad(energy)(x).dtype
        np.testing.assert_allclose(result, slope(x), rtol=1e-6 if result.dtype == np.float32 else 1e-14)
        assert result.shape == np.shape(x)


def test_float_and_array_arguments_are_inputs():
    compiled = duals.jit(
        duals.jacobian(lambda t, y, k: np.array([y[1] * np.sin(t), -k[0] * y[0], t]), argnums=1)
    )
    for t in np.linspace(0, 1, 50).tolist():
        expected = [[0, math.sin(t)], [-t, 0], [0, 0]]
        np.testing.assert_allclose(compiled(t, np.ones(2), np.array([t])), expected, rtol=1e-14)
    assert variants(compiled) == 1


def test_other_arguments_select_a_variant():
    compiled = duals.jit(lambda x, n, how=None: x**n if how is None else how(x))
    assert [compiled(2.0, n) for n in (1, 2, 3, 2, True)] == [2, 4, 8, 4, 2]
    assert compiled(4.0, 0, how=np.sqrt) == 2
    assert variants(compiled) == 5


def test_an_object_argument_is_never_stale():
    @dataclasses.dataclass
    class Spring:
        stiffness: float

    spring, compiled = Spring(2.0), duals.jit(duals.grad(lambda x, spring: spring.stiffness * x**2))
    assert compiled(1.0, spring) == 4
    spring.stiffness = 3.0
    assert compiled(1.0, spring) == 6


def test_python_floats_take_the_precision_of_arrays():
    compiled = duals.jit(lambda x, t: x * (2 * t))
    x = np.ones(3, np.float32)
    assert compiled(x, 0.1).dtype == np.float32
    assert compiled(x, np.float64(0.1)).dtype == np.float64


def test_results_have_the_plain_calls_types_and_structure():
    Pair = collections.namedtuple("Pair", "first second")

    def f(p, t):
        return {
            "pair": Pair(p["a"] * t, np.sum(p["a"])),
            "list": [t / 2, p["a"] > 1, 7, "x", None, np.ones(2)],
        }

    compiled = duals.jit(f)
    for t in (1.0, 3.0):
        got, expected = compiled({"a": np.array([1.0, t])}, t), f({"a": np.array([1.0, t])}, t)
        np.testing.assert_equal(got, expected)
        assert list(map(type, [*got["pair"], *got["list"]])) == list(
            map(type, [*expected["pair"], *expected["list"]])
        )


@pytest.mark.parametrize(
    "f", [lambda x: x, lambda x: np.ones(20), lambda x: x[::-1], lambda x: x * 1j, np.sort]
)
def test_each_call_returns_fresh_arrays(f):
    compiled, x = duals.jit(f), np.arange(20.0)
    for _ in range(3):
        result = compiled(x)
        np.testing.assert_array_equal(result, f(np.arange(20.0)))
        result[...] = -1


def test_one_array_returned_twice_is_two_arrays():
    first, second = duals.jit(lambda x: (x + 1,) * 2)(np.zeros(20))
    first += 1
    np.testing.assert_array_equal(second, 1)


def test_branches_and_loops_follow_the_data():
    def halvings(x):
        while x > 1:
            x = x / 2
        return x**2 if x > 0 else -x

    compiled = duals.jit(duals.grad(halvings))
    for _ in range(2):
        assert [compiled(x) for x in (0.5, 3.0, -1.0, 6.0, 3.5)] == [1, 6 / 16, -1, 12 / 64, 7 / 16]
    assert variants(compiled) == 2  # for the last test, which is outside the loop


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sum(np.sort(x) * np.arange(20)),
        lambda x: x[np.argmax(x)] ** 2,
        lambda x: np.sum(np.where(x > 0, x, 0.0) ** 2),
        lambda x: np.max(x) * np.min(x),
        lambda x: np.sum(x[np.argsort(x)[:3]] ** 3),
    ],
)
def test_order_and_masks_are_data(f):
    compiled = duals.jit(duals.grad(f))
    for x in np.random.default_rng(0).normal(size=(10, 20)):
        np.testing.assert_allclose(compiled(x), duals.grad(f)(x), rtol=1e-14)
    assert variants(compiled) == 1


def test_a_mask_may_change_the_shape():
    compiled = duals.jit(lambda x: (x[x > 0] * 2, len(x[x < 0])))
    for x in np.random.default_rng(0).normal(size=(12, 4)):
        np.testing.assert_equal(compiled(x), (x[x > 0] * 2, np.sum(x < 0)))


@pytest.mark.parametrize("size", [2, 30])
def test_an_index_out_of_range_raises_as_numpy_does(size):
    compiled = duals.jit(duals.grad(lambda x, at: np.sum(x[at] ** 2)))
    np.testing.assert_array_equal(compiled(np.ones(3), np.full(size, -1)), [0, 0, 2 * size])
    for bad in (3, -4, 2**40):
        with pytest.raises(IndexError):
            compiled(np.ones(3), np.full(size, bad))


def test_an_error_in_a_library_call_reaches_the_caller():
    compiled = duals.jit(lambda a: np.linalg.cholesky(a) * 2)
    np.testing.assert_array_equal(compiled(np.eye(2)), 2 * np.eye(2))
    with pytest.raises(np.linalg.LinAlgError):
        compiled(-np.eye(2))


@each_mode
@pytest.mark.parametrize("size", [2, 50])
def test_zero_beats_infinity_when_the_data_later_calls_for_it(mode, size):
    def f(x):
        with np.errstate(all="ignore"):
            return np.sum(np.where(x > 0, np.sqrt(x), 2 * x))

    compiled = duals.jit(duals.grad(f, mode=mode))
    for value, expected in [(4.0, 0.25), (-1.0, 2), (0.0, 2), (4.0, 0.25)]:
        np.testing.assert_array_equal(compiled(np.full(size, value)), np.full(size, expected))


def test_strict_applies_to_compiled_code():
    compiled = duals.jit(duals.grad(abs))
    assert compiled(0.0) == compiled(0.0) == 0
    with duals.strict(), pytest.raises(duals.DualsError, match="kink"):
        compiled(0.0)


def test_transforms_see_through_jit():
    compiled = duals.jit(energy)
    x = np.array([0.3, 0.7])
    compiled(x)
    np.testing.assert_allclose(duals.grad(compiled)(x), slope(x), rtol=1e-14)
    np.testing.assert_allclose(duals.jit(duals.grad(compiled))(x), slope(x), rtol=1e-14)
    assert compiled(duals.Dual(0.3, 1.0)).tangent == pytest.approx(slope(0.3))


def fell_back(compiled, reason, call):
    with pytest.warns(UserWarning, match=reason) as caught:
        call()
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert reason in str(duals.jit_report(compiled))


def test_closing_over_a_dual_runs_the_plain_call():
    a = duals.Dual(3.0, 1.0)
    compiled = duals.jit(lambda x: a * x)

    def call():
        assert [compiled(x).tangent for x in (2.0, 5.0)] == [2, 5]

    fell_back(compiled, "closes over", call)


def test_writing_to_an_argument_runs_the_plain_call():
    def step(x):
        x[1:] += 1
        return np.sum(x)

    compiled, x = duals.jit(step), np.zeros(2)
    fell_back(compiled, "changes one of its arguments", lambda: (compiled(x), compiled(x)))
    np.testing.assert_array_equal(x, [0, 2])


def test_catching_an_error_runs_the_plain_call():
    def size(a):
        try:
            return np.sum(np.linalg.cholesky(a))
        except np.linalg.LinAlgError:
            return 0.0

    compiled = duals.jit(size)

    def call():
        assert [compiled(sign * np.eye(2)) for sign in (1, -1, 1)] == [2, 0, 2]

    fell_back(compiled, "catching LinAlgError", call)


def test_a_float_that_leaves_the_trace_stays_right():
    compiled = duals.jit(duals.grad(lambda x, t: x * math.sin(float(f"{t}"))))

    def call():
        assert [compiled(1.0, t / 7) for t in range(10)] == [math.sin(t / 7) for t in range(10)]

    fell_back(compiled, "text or compiled code", call)


def test_many_shapes_evict_the_oldest_variants():
    runs = []
    compiled = duals.jit(lambda x: runs.append(None) or np.sum(x))
    sizes = range(1, MOST_VARIANTS + 4)
    assert [compiled(np.ones(n)) for n in sizes] == list(sizes)
    assert variants(compiled) == MOST_VARIANTS
    assert [compiled(np.ones(n)) for n in sizes[3:]] == list(sizes[3:])
    assert len(runs) == len(sizes)


def test_a_full_cache_compiles_only_what_recurs(capsys):
    def f(x, start):
        print("ran")
        return np.sum(x[start : start + 2])

    x, compiled = np.arange(200.0), duals.jit(f)
    for start in [*range(100)] * 3:
        assert compiled(x, start) == 2 * start + 1
    seconds = duals.jit_report(compiled).compile_time
    assert [compiled(x, start) for start in range(100)] == list(range(1, 200, 2))
    assert duals.jit_report(compiled).compile_time == seconds
    for _ in range(10):
        compiled(x, 150)
    capsys.readouterr()
    assert (compiled(x, 150), capsys.readouterr().out) == (301, "")
    assert not duals.jit_report(compiled).fallbacks


@pytest.mark.parametrize("wrap", [duals.jit, duals.adapt])
def test_attributes_of_the_function_show_through(wrap):
    def event(t, y):
        return y[0] - 0.5

    wrapped, event.terminal = wrap(event), True
    assert wrapped.terminal
    assert not hasattr(wrapped, "direction")


def test_endless_branches_end_in_the_plain_call():
    compiled = duals.jit(lambda x: sum(map(lambda entry: 1.0 if entry > 0 else 0.0, x)))  # noqa: C417
    signs = np.array(list(itertools.product([-1.0, 1.0], repeat=6)))

    def call():
        assert [compiled(x) for x in signs] == np.sum(signs > 0, axis=1).tolist()

    fell_back(compiled, "branches", call)
    assert variants(compiled) == MOST_VARIANTS


def test_an_error_in_f_is_its_own_and_is_not_remembered():
    compiled = duals.jit(lambda x: x if x > 0 else {}["missing"])
    with pytest.raises(KeyError):
        compiled(-1.0)
    assert compiled(1.0) == 1
    assert not duals.jit_report(compiled).fallbacks


def test_report_names_the_calls_left_to_numpy():
    compiled = duals.jit(lambda a: np.linalg.solve(a, a[0]) + 1)
    np.testing.assert_allclose(compiled(np.eye(20)), [2] + [1] * 19)
    report = duals.jit_report(compiled)
    assert report.numpy_calls == ("lu", "lu_solve")
    assert report.compile_time > 0


@pytest.mark.parametrize(
    ("f", "name"),
    [
        (lambda a: np.argsort(a[0]), "argsort"),
        (lambda a: np.linalg.eigvalsh(a + a.T), "eigvalsh"),
        (lambda a: np.linalg.svd(a)[1], "svd"),
        (lambda a: np.linalg.matrix_rank(a), "matrix_rank"),
        (lambda a: np.searchsorted(np.arange(3), a), "searchsorted"),
        (lambda a: round(a[0, 0], 2), "round"),
    ],
)
def test_report_uses_the_names_that_users_know(f, name):
    compiled = duals.jit(f)
    compiled(np.random.default_rng(0).random((9, 9)))
    calls = duals.jit_report(compiled).numpy_calls
    assert any(name in call for call in calls), calls
    assert not any("opaque" in call or "lambda" in call or call.startswith("_") for call in calls)


def test_signature_pickle_and_methods():
    compiled = duals.jit(duals.grad(energy))
    assert inspect.signature(compiled) == inspect.signature(energy)
    for same in (compiled, pickle.loads(pickle.dumps(compiled)), copy.deepcopy(compiled)):
        assert same(x=0.3, scale=2.0) == pytest.approx(slope(0.3, 2))

    class Model:
        gain = 3.0

        @duals.jit
        def output(self, x):
            return self.gain * x

    assert Model().output(2.0) == 6


def test_dropping_it_frees_its_code():
    compiled = duals.jit(duals.grad(energy))
    compiled(np.ones(3))
    ((variant,),) = compiled._cache.variants.values()
    code = weakref.ref(variant.program._regions[0].keep[0])
    del compiled, variant
    gc.collect()
    assert code() is None


def test_calls_leak_no_references():
    compiled, x = duals.jit(duals.value_and_grad(energy)), np.ones(3)
    compiled(x)
    before = sys.getrefcount(x), sys.getallocatedblocks()
    for _ in range(5000):
        compiled(x)
    assert sys.getrefcount(x) == before[0]
    assert sys.getallocatedblocks() < before[1] + 500


def test_missing_llvmlite_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "llvmlite.binding", None)
    with pytest.raises(ImportError, match=r"\.\[jit\]") as caught:
        duals.jit(energy)
    assert isinstance(caught.value, duals.DualsError)


def test_int_of_a_float_is_an_ordinary_guard():
    compiled = duals.jit(lambda t: t * [1, 2, 3, 4, 5, 6, 7][int(t)])
    for t in np.arange(0, 7, 0.25).tolist():
        assert compiled(t) == t * (int(t) + 1)
    assert variants(compiled) == 7


class Counter:
    total = 0

    def count(self, x):
        self.total += 1
        return self.total * x

    def add(self, x):
        self.total += x
        return self.total


@pytest.mark.parametrize("method", [Counter.count, Counter.add])
def test_an_object_that_f_changes_is_changed_once_a_call(method):
    compiled, counter = duals.jit(method), Counter()

    def call():
        assert [compiled(counter, 2.0) for _ in range(3)] == [2, 4, 6]

    fell_back(compiled, "changes one of its arguments", call)


def test_a_generator_argument_gives_the_plain_calls_draws():
    compiled, rng = duals.jit(lambda x, rng: x + rng.normal()), np.random.default_rng(0)

    def call():
        assert [compiled(0.0, rng) for _ in range(3)] == list(np.random.default_rng(0).normal(size=3))

    fell_back(compiled, "changes one of its arguments", call)


def test_sentinels_and_equal_keys_are_told_apart():
    up, down = object(), object()
    signed = duals.jit(lambda x, way: x if way is up else -x)
    assert [signed(1.0, way) for way in (up, down, up)] == [1, -1, 1]
    named = duals.jit(lambda table: [str(key) for key in table])
    assert [named({key: 0.5}) for key in (1, 1.0, True)] == [["1"], ["1.0"], ["True"]]


def test_a_container_with_attributes_runs_the_plain_call():
    class Settings(dict):
        gain = 1.0

    compiled, settings = duals.jit(lambda s: s["x"] * s.gain), Settings(x=2.0)
    assert compiled(settings) == compiled(settings) == 2
    settings.gain = 3.0

    def call():
        assert compiled(settings) == 6

    fell_back(compiled, "holds more than its items", call)


@pytest.mark.parametrize(
    "other",
    [
        {"w": [np.ones(2), 2.0], "n": 3},
        {"w": [np.ones(3), 2.0], "n": 2},
        {"w": [np.ones(2, np.float32), 2.0], "n": 2},
        {"w": [np.arange(4.0)[::2], 2.0], "n": 2},
        {"w": [np.ones(2), 2], "n": 2},
        {"w": (np.ones(2), 2.0), "n": 2},
        {"w": [np.ones(2), 2.0, 5.0], "n": 2},
        {"n": 2, "w": [np.ones(2), 2.0]},
    ],
)
def test_other_containers_after_the_first(other):
    def f(p, *, shift=0.0):
        return [(p["w"][0] * p["w"][-1]) ** p["n"] + shift, isinstance(p["w"], list), *p]

    compiled = duals.jit(f)
    for p, keywords in [({"w": [np.ones(2), 2.0], "n": 2}, {}), (other, {}), (other, {"shift": 1.0})] * 2:
        got, expected = compiled(p, **keywords), f(p, **keywords)
        np.testing.assert_array_equal(got[0], expected[0], strict=True)
        assert got[1:] == expected[1:]


def test_strict_applies_to_a_call_with_containers():
    compiled = duals.jit(duals.grad(lambda p: abs(p["x"])))
    assert compiled({"x": 0.0}) == compiled({"x": 0.0}) == {"x": 0}
    with duals.strict(), pytest.raises(duals.DualsError, match="kink"):
        compiled({"x": 0.0})


@duals.jit
def decorated(x):
    return 2 * x


@duals.jit
@duals.grad
def decorated_twice(x):
    return x**2


@pytest.mark.parametrize("compiled", [decorated, decorated_twice])
def test_a_decorated_function_pickles(compiled):
    assert pickle.loads(pickle.dumps(compiled))(3.0) == 6


def test_f_may_wait_for_a_thread_that_compiles():
    inner = duals.jit(lambda x: x + 1)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        outer = duals.jit(lambda x: x * pool.submit(inner, 1.0).result(timeout=30))
        assert outer(3.0) == 6
    assert variants(outer) == 1
