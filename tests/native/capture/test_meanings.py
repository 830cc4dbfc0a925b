"""Python's own rules hold in a function whose loops and decisions have become blocks."""

import functools
import itertools
import warnings

import numpy as np
import pytest
from scipy.sparse.linalg import LinearOperator

import duals
from tests.native.capture.checks import Programs, assert_one_program, checked, inputs

program = Programs()
WEIGHTS = {"a": 1.0, "b": -2.0}


class Thing:
    def __init__(self, mass):
        self.mass = mass


@program
def objects_that_are_equal_by_identity(p, data):
    things, total = [Thing(x) for x in data[:34]], 0.0
    for a in things:
        chosen = things[0] if a.mass > 0 else things[1]
        total += p[0] * a.mass * (a != things[3]) + p[1] * (chosen == things[0])
    return total


@program
def division_by_pythons_zero(p, data):
    total = 0.0
    for y in data:
        try:
            total += 1.0 / (y * p[0] if y > 0 else 0.0)
        except ZeroDivisionError:
            total += p[1]
    return total


@program
def bools_of_both_kinds(p, data):
    total = 0.0
    for y in data:
        flag = True if y > 0 else y < -1
        total += p[0] * (flag + flag)
    return total


@program
def powers_of_integers_of_both_kinds(p, data):
    total = 0.0
    for y in data:
        total += p[0] * float((3 if y > 0 else np.argmax(p)) ** 50) / 1e24
    return total


@program
def roots_of_numbers_of_both_kinds(p, data):
    total = 0.0
    for y in data:
        total += p[0] * abs((-8.0 if y > 0 else -y) ** (1 / 3))
    return total


@program
def an_integer_zero_has_no_sign(p, data):
    total = 0.0
    for y in data:
        total += p[0] * np.arctan2(-(0 if y > 0 else 0.5), -1.0)
    return total


@program
def a_cache_that_no_trip_fills(p, data):
    settings, total = {"gain": 0.0}, 0.0
    gain = functools.cache(lambda: settings["gain"])
    for y in data:
        total += gain() if y > 100 else y
    settings["gain"] = 5.0
    return total + gain() * p[0]


@program
def an_index_beside_small_integers(p, data):
    levels, total = np.full(48, 100, np.uint8), 0.0
    for i in range(48):
        total += p[0] * (levels[i] > 10 * i)
    return total


@program
def patterns_and_types_of_a_filled_list(p, data):
    items = [y * p[0] for y in data]
    match items:
        case [*_, last] if type(items) is list:
            return last
    return p[1]


@program
def a_shuffle_of_a_filled_list(p, data):
    items = [y * p[0] for y in data]
    np.random.default_rng(0).shuffle(items)
    return items[0]


@program
def one_name_in_two_clauses(p, data):
    return np.sum([level for level in [0.0] for y in data for level in [level + y * p[0]]])


@program
def a_comprehension_has_its_own_variable(p, data):
    total = 0.0
    for y in data:
        positive = {name: (y if y > 0 else 0.0) for name, y in WEIGHTS.items()}
        total += y * p[0] + positive["a"]
    return total


@program
def pairs_are_taken_ahead(p, data):
    x, total = data * p[0], 0.0
    for i, (a, b) in enumerate(itertools.pairwise(x)):
        x[i + 1] = 0.0
        total += a * b
    return total


@program
def reversed_list_that_grows(p, data):
    items, total = list(data), None
    for y in reversed(items):
        if total is None:
            total = 0.0
            items.append(5.0)
        total += y * p[0]
    return total


@program
def a_default_that_assigns(p, data):
    last = 0.0
    for y in data:

        def unused(x=(last := y * p[0])):
            return x

    return last


@program
def a_method_that_only_a_library_calls(p, data):
    calls = [0.0]

    class Counting(LinearOperator):
        def _matvec(self, x):
            calls[0] += 1
            return x * calls[0]

    operator = Counting(float, (2, 2))
    return sum((operator @ np.ones(2))[0] * y * p[0] for y in data)


@program
def an_array_with_no_axes_on_a_branch(p, data):
    total = 0.0
    for y in data:
        a = np.array(y * p[0]) if y > 0 else np.array(2 * y)
        b = a
        b += 1
        total += a
    return total


@program
def the_largest_is_the_array_itself(p, data):
    a = p[:1].copy()
    largest = max(x for x in [a] * 40)
    largest += p[1]
    return a[0]


@pytest.mark.parametrize("transform", ["value", "grad"])
@pytest.mark.parametrize("f", program)
def test_as_in_python(f, transform):
    assert checked(f, transform, inputs(2))


@pytest.mark.parametrize(
    ("dtype", "last", "error"), [(np.int8, 300.0, OverflowError), (int, np.nan, ValueError)]
)
def test_a_number_that_an_integer_array_cannot_hold_raises(dtype, last, error):
    def f(data):
        whole = np.zeros(len(data), dtype)
        for i in range(len(data)):
            whole[i] = float(data[i])
        return whole

    compiled, data = duals.jit(f), np.linspace(-128.9, 127.9, 48)
    assert compiled(data).tolist() == list(map(int, data))
    assert not duals.jit_report(compiled).unrolled
    with pytest.raises(error):
        compiled(np.append(data[1:], last))


class Base:
    def rate(self, y):
        return 0.5 * y


class Derived(Base):
    __scale = 0.1

    def rate(self, y):
        for _ in range(40):
            step: float = self.__scale * super().rate(y)
            y = y - step if y > 0.2 else y
        return y


def test_methods_keep_super_private_names_and_annotations():
    assert_one_program(checked(lambda p, data: Derived().rate(p[0]), "grad"))


@pytest.mark.parametrize("ends", [(40, None), (np.array([40]),), (40.0,), (0, 40, 0)])
def test_a_range_raises_as_in_python(ends):
    def f(x):
        for _ in range(*ends):
            x = np.sin(x)
        return x

    with pytest.raises((TypeError, ValueError)):
        duals.jit(f)(1.0)


def test_a_function_that_outlives_its_trace_runs_its_loops_in_python():
    kept = []

    def f(x):
        def halved(y):
            while y > 1:
                y = y / 2
            return sum(y for _ in range(3))

        kept.append(halved)
        return halved(x)

    assert duals.jit(f)(5.0) == kept[0](5.0) == 1.875


def test_a_transform_inside_a_loop_gets_its_witness():
    def shortcut(k):
        return 1.0 if k == 0 else np.exp(k)

    def f(start):
        total = 0.0
        for i in range(60):
            total += duals.derivative(shortcut)(start - i)
        return total

    assert duals.jit(f)(0.5) == pytest.approx(np.exp(0.5 - np.arange(60)).sum())
    with pytest.raises(duals.DerivativeLostError, match="hidden"):
        duals.jit(f)(40.0)


def test_a_doubt_at_another_line_is_still_guarded():
    def f(k):
        x, change = 0.0, 1.0
        while abs(change) > 1e-12:
            change = 0.5 * (np.cos(x) - x) + (0.0 if k == 0 else 0.1 * k)
            x += change
        return x

    compiled = duals.jit(duals.grad(f))
    assert compiled(0.3) == pytest.approx(0.2 / (1 + np.sin(f(0.3))))
    with pytest.raises(duals.DerivativeLostError, match="hidden"):
        compiled(0.0)


def test_an_iteration_for_each_point_of_a_large_array_that_is_read_in_place():
    targets = np.linspace(1, 2, 15_000)

    def f(k):
        total = 0.0
        for y in targets:
            x, change = 1.0, 1.0
            while abs(change) > 1e-12:
                change = (k * y / x - x) / 2
                x += change
            total += x
        return total

    compiled = duals.jit(duals.grad(f))
    assert compiled(3.0) == pytest.approx(np.sqrt(targets / 3).sum() / 2)
    assert_one_program(compiled)


def test_state_that_outlives_the_call_gives_the_plain_call_and_names_the_loop():
    class Model:
        steps = 0

        def __call__(self, x):
            for _ in range(50):
                self.steps = self.steps + 1
                x = x + 1 / self.steps
            return x

    model = Model()
    model.steps, compiled = 0, duals.jit(model)
    with pytest.warns(UserWarning, match="plain call"):
        results = [compiled(0.0) for _ in range(3)]
    assert results == pytest.approx([np.sum(1 / np.arange(k + 1, k + 51)) for k in (0, 50, 100)])
    assert model.steps == 150
    assert "test_meanings.py, line" in duals.jit_report(compiled).unrolled[0]
    assert "changes steps" in duals.jit_report(compiled).unrolled[0]


def newton(f):
    """Unlike SciPy's, it keeps its function."""
    return lambda z: z - f(z)


@pytest.mark.parametrize("count", [3, 48])
def test_the_closures_of_a_comprehension_share_its_variables(count):
    def f(p, data):
        steps = [newton(lambda z: z * y * k) for k, (y, *_) in enumerate(data[:count, None])]  # noqa: B023
        return sum(step(p[0]) for step in steps)

    p, data = inputs()[0]
    assert duals.jit(f)(p, data) == pytest.approx(count * p[0] * (1 - data[count - 1] * (count - 1)))


def test_a_comprehension_is_recorded_whatever_takes_its_closures():
    runs = []

    def wave(x):
        runs.append(None)
        return np.sin(x)

    def f(p, y):
        return sum([duals.grad(lambda z: wave(z * y) * k)(p[0]) for y in y for k in (1, 2)])  # noqa: B023

    compiled = duals.jit(f)
    p, data = inputs(trips=200)[0]
    assert compiled(p, data) == pytest.approx(3 * np.sum(data * np.cos(p[0] * data)))
    assert_one_program(compiled)
    assert len(runs) < len(data) / 4


def test_a_closure_that_outlives_a_recorded_comprehension_sees_the_last_item():
    def f(p, data):
        kept = {}
        total = sum([p[0] * y + 0 * len([kept.setdefault(0, lambda: y)]) for y in data])  # noqa: B023
        return total + kept[0]()

    p, data = inputs()[0]
    with warnings.catch_warnings(action="ignore"):  # it may be a plain call
        assert duals.jit(f)(p, data) == pytest.approx(p[0] * data.sum() + data[-1])
