"""A later call of a known function begins at once. It must do what the general route does."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy import optimize

import duals
from duals import Dual
from duals._transforms.running.call import BoundCall

ONE = Dual(2.0, 1.0)


def caught(x):
    try:
        return float(np.sum(x))
    except Exception:
        return np.sum(x)


def fails(x):
    raise KeyError("f's own")


# What each does at a later call, after one that has been ordinary.
LATER = {
    "ordinary": lambda x: np.sum(x * x),
    "a kink": lambda x: np.sum(abs(x - 1.5)),
    "a hidden slope": lambda x: np.sum(x) * 0 if np.all(x == 1.5) else np.sum(x),
    "zero times infinity": lambda x: np.sum(np.sqrt(0 * x) + x),
    "NaN": lambda x: np.sum(x * np.nan),
    "a constant": lambda x: 1.0,
    "an array": lambda x: x * np.ones((2, 1)),
    "one entry": lambda x: np.sum(x)[None],
    "no axes": lambda x: np.sum(x)[...],
    "a list": lambda x: [np.sum(x), np.sum(x * x)],
    "a list with a constant": lambda x: [np.sum(x), 2.0],
    "a dict": lambda x: {"y": np.sum(x)},
    "single precision": lambda x: np.sum(x).astype(np.float32),
    "complex": lambda x: np.sum(x) * 1j,
    "an outer number": lambda x: np.sum(x) * ONE,
    "a number of its own": lambda x: np.sum(x) * Dual(1.0, 1.0),
    "None": lambda x: None,
    "an error": fails,
    "a division by zero": lambda x: np.sum(1 / (x - 1.5)),
    "a conversion": lambda x: np.sum(np.array([np.sum(x), 1.0], float)),
    "a caught refusal": caught,
    "over budget": lambda x: np.sum(np.sum(x) * np.ones(700_000)),
    "a write": lambda x: np.sum(x.__imul__(2) if np.ndim(x) else x),
}
TRANSFORMS = ["derivative", "grad", "value_and_grad", "jacobian", "value_and_jacobian"]
POINTS = {"float": 1.5, "float64": np.float64(1.5), "2": np.full(2, 1.5), "5": np.full(10, 1.5)[::2]}


def second_call(transform, later, x, **options):
    """Its result or its error, and how often it has run `f`."""
    runs = []
    source = "def f(x):\n    runs.append(0)\n    return steps[0](x)"  # fresh code, which has no lesson
    names = {"runs": runs, "steps": [np.sum]}
    exec(source, names)
    g = getattr(duals, transform)(names["f"], **options)
    g(x)
    names["steps"][0] = later
    try:
        with np.errstate(all="ignore"):
            result = g(x)
    except Exception as error:
        return type(error), len(runs)
    return repr(result), len(runs)


@pytest.mark.parametrize("name", LATER)
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_the_result_and_the_runs_are_those_of_the_general_route(transform, name):
    for x in POINTS.values():
        expected = second_call(transform, LATER[name], x, argnums=np.int64(0))  # which has no head start
        assert second_call(transform, LATER[name], x) == expected
        assert np.all(x == 1.5)


@pytest.mark.parametrize("x", POINTS.values(), ids=POINTS)
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_an_ordinary_call_binds_nothing(monkeypatch, transform, x):
    g = getattr(duals, transform)(lambda x, a, b: np.sum(a * x**3) + b)
    first = g(x, 2.0, b=1.0)
    monkeypatch.setattr(BoundCall, "__init__", None)
    again = g(x, 2.0, b=1.0)
    assert_equal(again, first)
    slope = again[1] if transform.startswith("value") else again
    assert_allclose(slope, 13.5 * (np.size(x) if transform == "derivative" else np.ones_like(x)), strict=True)


@pytest.mark.parametrize("size", [2, 5])
def test_results_are_the_callers_own(size):
    x = np.ones(size)
    for g in (duals.jacobian(lambda x: x), duals.derivative(lambda x: x), duals.grad(lambda x: np.sum(x))):
        expected = g(x).copy()
        g(x)[...] = 7
        assert_equal(g(x), expected)


def test_a_rule_of_the_users_is_pulled_once():
    pulls = []
    same = duals.registry.black_box(lambda y, args, u: pulls.append(0) or u * np.nan)(np.copy)
    g = duals.grad(lambda x: np.sum(same(x)) * np.nan)
    for count in (1, 2, 3):
        assert np.isnan(g(np.ones(3))).all()
        assert len(pulls) == count


def test_an_iterator_is_used_once():
    g = duals.grad(lambda x, items: x * sum(items))
    assert [g(1.0, iter([1, 2])) for _ in range(3)] == [3, 3, 3]


def test_f_may_decide_while_a_solver_calls_its_gradient():
    def f(x):
        return np.sum((x - 3) ** 2) if x[0] > -10 else np.sum(x)

    assert_allclose(optimize.minimize(f, np.zeros(3), jac=duals.grad(f)).x, 3, rtol=1e-6)


@pytest.mark.parametrize("size", [2, 5])
def test_an_error_leaves_no_cycle_and_ends_the_numbers(size):
    kept = []

    def f(x, log):
        if log is not None:
            kept.append(x)
            raise KeyError
        return np.sum(x)

    class Log: ...

    g, log = duals.grad(f), Log()
    g(np.ones(size), None)
    gc.disable()
    try:
        try:
            g(np.ones(size), log)
        except KeyError:
            log = weakref.ref(log)
        assert log() is None
    finally:
        gc.enable()
    with pytest.raises(duals.errors.LeakedNumberError):
        kept[0] * 2
