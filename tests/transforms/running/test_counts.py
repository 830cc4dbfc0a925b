"""An integer is differentiated as a float, unless `f` uses it as an integer."""

import math
import numbers
import random
import types
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special

import duals
from tests.witness import differences

DATA, TABLE = np.array([1.0, 2.0, 4.0, 8.0]), {2: 0.5, 3: 0.25}
USES = {
    "range": (3, lambda n: sum(range(n))),
    "arithmetic first": (3, lambda n: len(range(2 * n - 1))),
    "shape": (3, lambda n: np.ones((n, 2)).sum()),
    "tuple as a shape": ((2, 3), lambda shape: np.ones(shape).sum()),
    "index": (np.int64(2), lambda n: DATA[n]),
    "slice": (2, lambda n: DATA[:n].sum()),
    "list": (1, lambda n: [5.0, 7.0][n]),
    "repeat": (2, lambda n: sum([1.5] * n)),
    "key": (2, lambda n: TABLE[n]),
    "factorial": (4, math.factorial),
    "index array": (np.array([3, 0, 3], np.uint8), lambda at: DATA[at].sum()),
    "index list": ([3, 0], lambda at: DATA[at].sum()),
    "bincount": (np.array([1, 0, 1]), lambda at: np.bincount(at, DATA[:3])[1]),
}


@pytest.mark.parametrize("way", ["forward", "reverse", "jit"])
@pytest.mark.parametrize("name", USES)
def test_a_count_passes_through_and_the_other_integer_does_not(name, way):
    count, use = USES[name]

    def f(p):
        return use(p["n"]) * p["a"] ** 3 * p["b"]

    slope = duals.jit(duals.grad(f)) if way == "jit" else duals.grad(f, mode=way)
    for a in (2, 3, 4, 5):
        g = slope({"a": a, "n": count, "b": 0.5})
        assert_allclose([g["a"], g["b"]], use(count) * np.array([1.5 * a**2, a**3]))
        assert type(g["n"]) is type(count)
        assert_array_equal(g["n"], count)


def power(p):
    if p["by"] == "loop":
        return math.prod(p["x"] for _ in range(p["n"]))
    return p["x"] ** p["n"]


def test_an_earlier_call_does_not_decide():
    for slope in (duals.grad(power), duals.jit(duals.grad(power))):
        for _ in range(2):
            assert slope({"x": 2.0, "n": 3, "by": "loop"})["n"] == 3
            assert slope({"x": 2.0, "n": 3, "by": "power"})["n"] == pytest.approx(8 * math.log(2))


def test_an_integer_that_compiled_code_refuses_is_no_count():
    with pytest.raises(duals.DerivativeLostError):
        duals.grad(lambda p: p["a"] * integrate.tanhsinh(np.sin, 0, p["end"]).integral)({"a": 1.0, "end": 2})


def test_a_count_alone_is_refused():
    for x, f in ((3, lambda n: len(range(n))), ({"n": 3, "m": 2}, lambda p: len(range(p["m"], p["n"])))):
        with pytest.raises(duals.DualsError, match="as an integer"):
            duals.grad(f)(x)


def test_a_list_of_floats_and_counts_is_opened():
    def energy(p):
        return sum(k * (p["x"][i] - p["x"][j]) ** 2 for i, j, k in p["springs"])

    for slope in (duals.grad(energy), duals.jit(duals.grad(energy))):
        g = slope({"x": np.array([0.0, 1.0, 3.0]), "springs": [(0, 1, 0.5), (1, 2, 2)]})
        assert g["springs"] == [(0, 1, 1), (1, 2, 4)]
        assert_array_equal(g["x"], [-1, -7, 8])


def test_every_transform_passes_one_through():
    p = {"n": 3, "x": 2.0, "by": "loop"}
    assert duals.hessian(power)(p)["x"] == {"n": 3, "x": 12, "by": "loop"}
    assert duals.jvp(power, p, {"x": 1.0}) == duals.jvp(power, p, {**p, "x": 1.0}) == (8, 12)
    assert duals.vjp(power, p)[1](1.0) == {**p, "x": 12}
    assert duals.hvp(power)(p, {"x": 1.0, "n": None}) == {**p, "x": 12}
    assert duals.derivative(power, 2)(p) == 12
    assert_array_equal(duals.taylor(power, 4)(p), [8, 12, 6, 1, 0])
    assert duals.sparse_jacobian(power)(p)["x"].toarray() == 12
    assert duals.grad(lambda p: duals.grad(power)(p)["x"])(p) == {**p, "x": 12}
    assert_array_equal(duals.grad(power, batch_ndim=1)({**p, "x": np.array([1.0, 2.0])})["x"], [3, 12])
    assert duals.check(power, p)
    assert duals.grad(lambda x, n: x * len(range(n)), argnums=(0, 1))(1.0, 4) == (4, 4)


def test_a_large_index_array_takes_no_directions():
    at = np.arange(300_000) % 2
    hessian = duals.hessian(lambda p: np.sum(p["x"][p["at"]] ** 2))({"x": np.ones(2), "at": at})
    assert_array_equal(hessian["x"]["x"], 300_000 * np.eye(2))


def test_the_extra_runs_leave_no_trace_in_the_state():
    state = np.zeros(1)

    def f(p):
        state[0] += 1
        return state[0] * p["x"] * len(range(p["n"]))

    assert [duals.grad(f)({"x": 1.0, "n": 2})["x"] for _ in range(3)] == [2, 4, 6]


def test_integers_that_are_numbers_cost_no_extra_run():
    runs = []
    duals.grad(lambda p: runs.append(1) or p["a"] * p["b"])({"a": 1, "b": 2})
    assert len(runs) == 1
    batches = iter([1.0, 2.0])
    slope = duals.grad(lambda p: p["a"] * next(batches) + p["b"])
    assert [slope({"a": 1, "b": 0}) for _ in range(2)] == [{"a": 1, "b": 1}, {"a": 2, "b": 1}]


def test_f_may_write_to_what_passes_through():
    def f(p):
        p["at"] -= 1
        p["mask"][0] = False
        return np.sum(p["x"][p["at"]] ** 2) + p["x"][p["stack"].pop()] + p["x"] @ p["mask"]

    p = {
        "x": np.arange(4.0),
        "at": np.array([1, 2]),
        "stack": [3],
        "mask": np.array([True, False, True, False]),
    }
    for slope in (duals.grad(f), duals.grad(f, mode="forward", chunk=1), duals.jit(duals.grad(f))):
        g = slope(p)
        assert_array_equal(g["x"], [0, 2, 1, 1])
        assert (
            (*p["at"], *p["stack"], p["mask"][0]) == (*g["at"], *g["stack"], g["mask"][0]) == (1, 2, 3, True)
        )
        assert not np.shares_memory(g["at"], p["at"])


@dataclass
class Wave:
    order: int
    x: float


@pytest.mark.parametrize(
    "f",
    [
        lambda n, x: special.eval_legendre(n + 2, x),
        lambda n, x: np.triu(x**2 * np.ones((3, 3)), n).sum(),
        lambda n, x: x**3 * {1: 2}.get(n),
    ],
)
def test_an_annotation_settles_an_integer_that_cannot_be_differentiated(f):
    def of_wave(p):
        return f(p.order, p.x)

    for slope in (duals.grad(of_wave), duals.jit(duals.grad(of_wave))):
        g = slope(Wave(1, 0.7))
        assert g.order == 1 and g.x == pytest.approx(differences(lambda x: f(1, x), 0.7))
    assert duals.grad(lambda t: duals.grad(of_wave)(Wave(1, t)).x)(0.7) == pytest.approx(
        duals.derivative(lambda x: f(1, x), 2)(0.7)
    )


def test_a_refusal_names_the_integers():
    with pytest.raises(duals.DerivativeLostError, match=r"differentiated as floats: x\['n'\]\."):
        duals.grad(lambda p: special.eval_legendre(p["n"], p["x"]))({"n": 1, "x": 0.7})


def scale_of(n):
    return n if isinstance(n, int) else 100.0


@dataclass
class Layers:
    n: int
    x: float

    @property
    def scale(self):
        return 100.0 if type(self.n) is not int else self.n


@pytest.mark.parametrize("wrap", [lambda f: f, duals.jit])
def test_an_integer_whose_type_decides_the_result_is_a_count(wrap):
    def by_helper(p):
        return scale_of(p["n"]) * p["a"] * p["x"] ** 2

    def by_dtype(p):
        return p["x"] ** 2 * (np.sum(p["n"]) if np.issubdtype(p["n"].dtype, np.integer) else 100.0)

    start, unflatten = duals.flatten({"n": 3, "a": 1, "x": 2.0})
    functions = by_helper, by_dtype, lambda p: p.scale * p.x**2, lambda v: by_helper(unflatten(v))
    helper, dtype, record, vector = (wrap(duals.value_and_grad(f)) for f in functions)
    for _ in range(2):
        assert helper({"n": 3, "a": 1, "x": 2.0}) == (12, {"n": 3, "a": 12, "x": 12})
        assert dtype({"n": np.array([3]), "x": 2.0}) == (12, {"n": 3, "x": 12})
        assert record(Layers(3, 2.0)) == (12, Layers(3, 12))
        value, slopes = vector(start)
        assert (value, *slopes) == (12, 0, 12, 12)


@pytest.mark.parametrize("noise", [0, 1e-6, 1e-3])
def test_a_test_for_an_integer_that_changes_nothing_makes_no_count(noise):
    draw = random.Random(0).random

    def f(p):
        a = float(p["a"]) if isinstance(p["a"], int) else p["a"]
        return a**2 * p["b"] + noise * draw()

    for _ in range(50):
        assert duals.grad(f)({"a": 3, "b": 2.0}) == {"a": 12, "b": 9}


def test_an_array_of_integers_that_would_truncate_is_no_count():
    def f(p):
        halves = np.zeros_like(p["x"])
        halves[:] = p["a"] * p["x"]
        return halves.sum()

    assert_array_equal(duals.grad(f)({"a": 0.5, "x": np.array([1, 3])})["x"], [0.5, 0.5])


def test_a_state_that_begins_as_integers_is_no_count():
    def fall(p):
        state = np.array([p["height"], p["speed"]])
        state[0] = state[0] + 0.25 * state[1]
        return f"{state}" and state[0] ** 2

    for slope in (duals.grad(fall), duals.jit(duals.grad(fall))):
        assert slope({"height": 2, "speed": 1}) == {"height": 4.5, "speed": 1.125}


ELSEWHERE = {"__name__": "elsewhere", "numbers": numbers}
WEIGHTS = {"mode3": 3.0, "mode4": 3.0, "(3, 4)": 3.0}
TELLS = {
    "text": (3, lambda n: WEIGHTS.get(f"mode{n}", 0.0)),
    "text after arithmetic": (3, lambda n: WEIGHTS.get("mode" + str(n + 1), 0.0)),
    "text of a NumPy integer": (np.int32(3), lambda n: WEIGHTS.get("mode%s" % n, 0.0)),  # noqa: UP031
    "text of entries": (np.array([3, 9]), lambda ns: sum(WEIGHTS.get(f"mode{n}", 0.0) for n in ns)),
    "text of a list": (np.array([3, 9]), lambda ns: sum(WEIGHTS.get(f"mode{n}", 0.0) for n in ns.tolist())),
    "text of a tuple": ((3, 4), lambda ns: WEIGHTS.get(str(ns), 0.0)),
    "beyond a float's digits": (np.array([1, 4]) + 1_700_000_000 * 10**9, lambda times: times[1] - times[0]),
    "key with a default": (3, lambda n: {3: 3.0}.get(n, 0.0)),
    "isinstance": (3, eval("lambda n: n if isinstance(n, int) else 100.0", ELSEWHERE)),
    "type": (3, eval("lambda n: n if type(n) is int else 100.0", ELSEWHERE)),
    "integral": (3, eval("lambda n: n if isinstance(n - 1, numbers.Integral) else 100.0", ELSEWHERE)),
}


@pytest.mark.filterwarnings("ignore:duals.jit runs .* calls type")
@pytest.mark.parametrize("wrap", [lambda f: f, duals.jit])
@pytest.mark.parametrize("name", TELLS)
def test_an_integer_that_any_code_tells_from_a_float_is_a_count(name, wrap):
    count, use = TELLS[name]
    p = {"n": count, "a": 1, "x": 2.0}
    start, unflatten = duals.flatten(p)

    def f(p):
        return use(p["n"]) * p["a"] * p["x"] ** 2

    value, slopes = wrap(duals.value_and_grad(f))(p)
    assert (value, slopes["a"], slopes["x"]) == (12, 12, 12)
    assert_array_equal(slopes["n"], count)
    value, slopes = wrap(duals.value_and_grad(lambda v: f(unflatten(v))))(start)
    assert (value, *slopes) == (12, *np.zeros(np.size(count)), 12, 12)


def test_a_later_integer_may_be_the_first_to_matter():
    def f(p):
        return WEIGHTS.get(f"mode{p['n']}", 0.0) * p["x"]

    for slope in (duals.grad(f), duals.jit(duals.grad(f))):
        assert [slope({"n": n, "x": 2.0})["x"] for n in (9, 8, 7, 6, 5, 4, 3, 2)] == [0] * 5 + [3, 3, 0]


@pytest.mark.parametrize("zero", [0, 0.0, np.float32(0), np.zeros(2), np.zeros(2, int), [0, 0.0]])
def test_a_factor_of_zero_does_not_hide_a_count(zero):
    def f(p):
        return WEIGHTS.get(f"mode{p['n']}", 0.0) * np.sum(p["x"])

    p = {"n": 3, "x": zero}
    start, unflatten = duals.flatten(p)
    for wrap in (lambda f: f, duals.jit):
        assert_array_equal(wrap(duals.grad(f))(p)["x"], 3)
        assert_array_equal(wrap(duals.grad(lambda v: f(unflatten(v))))(start)[1:], 3)


def test_integers_that_matter_only_together():
    def f(p):
        return p["x"] * (3.0 if isinstance(p["m"], int) or isinstance(p["n"], int) else 100.0)

    assert duals.grad(f)({"m": 1, "n": 2, "x": 2.0})["x"] == 3


def test_an_integer_that_is_both_text_and_truncated_is_refused():
    def f(p):
        half = np.array([p["n"]])
        half[0] = half[0] / 2
        return (half[0] + WEIGHTS.get(f"mode{p['n']}", 0.0)) * p["x"]

    with pytest.raises(duals.DualsError, match=r"another result for the integer x\['n'\]"):
        duals.grad(f)({"n": 3, "x": 2.0})


def test_an_integer_does_not_repeat_a_list_that_stands_for_an_array():
    def f(p):
        return np.sum(np.sin(p["a"] * p["w"])) * len(range(p["n"]))

    for _ in range(2):
        g = duals.grad(f)({"a": 2, "w": [3, 4], "n": 1})
        assert_allclose([g["a"], *g["w"]], [np.cos([6, 8]) @ [3, 4], *(2 * np.cos([6, 8]))])


def test_a_random_batch_makes_no_count():
    draw = random.Random(0).choice

    def f(p):
        assert isinstance(p["b"], int | float)
        return p["w"] * draw([1.0, 2.0, 3.0, 4.0]) + 0.5 * p["b"]

    assert {duals.grad(f)({"w": 0.5, "b": 0})["b"] for _ in range(300)} == {0.5}


def test_what_f_stores_is_of_the_users_point():
    seen = []

    def f(p):
        seen.append(p["x"])
        return p["x"] * p["a"] if isinstance(p["a"], int | float) else 0.0

    assert duals.grad(f)({"a": 2, "x": 0.0}) == {"a": 0, "x": 2}
    assert seen[-1] == 0


def test_a_test_of_another_type_makes_no_count_of_what_truncates():
    def f(p, t):
        assert np.issubdtype(t.dtype, np.floating) and isinstance(p["k"], int | float)
        y = p["y"].copy()
        y[0] -= t[0] * p["k"] * y[0]
        return y.sum()

    g = duals.grad(f)({"y": np.array([10, 20]), "k": 1}, np.array([0.15]))
    assert_allclose([*g["y"], g["k"]], [0.85, 1, -1.5])


class Material:
    def scale(self, n):
        return scale_of(n)


def test_a_test_for_an_integer_is_found_through_modules_and_attributes():
    module, part = types.ModuleType("elsewhere"), Layers(Material(), 0.0)
    module.scale = TELLS["isinstance"][1]
    p = {"n": 3, "x": 2.0}
    assert duals.grad(lambda p: module.scale(p["n"]) * p["x"])(p)["x"] == 3
    assert duals.grad(lambda p, part: part.n.scale(p["n"]) * p["x"])(p, part)["x"] == 3
