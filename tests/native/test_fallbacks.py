"""When `jit` runs the plain call, what it says, and what it remembers."""

import warnings

import numpy as np
import pytest

import duals
from duals._native.lowering import rewrites
from duals._native.run import program

X = np.array([1.0, 2.0])


def fallbacks(compiled):
    return duals.jit_report(compiled).fallbacks


@pytest.mark.parametrize("f", [np.log, duals.grad(lambda x: np.sum(np.log(x)))])
def test_errstate_around_the_call_is_honoured(f):
    compiled = duals.jit(f)
    np.testing.assert_allclose(compiled(X), f(X))
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        compiled(X - 1)
    seen = []
    with np.errstate(all="call", call=lambda kind, flag: seen.append(kind)):
        compiled(X - 1)
    assert "divide by zero" in seen
    np.testing.assert_allclose(compiled(X), f(X))
    assert duals.jit_report(compiled).variants == 1


def raising(x):
    with np.errstate(divide="raise"):
        try:
            return 1 / x
        except FloatingPointError:
            return 0 * x


def warning(x):
    with warnings.catch_warnings(action="error"):
        try:
            return 1 / x
        except RuntimeWarning:
            return 0 * x


@pytest.mark.parametrize("f", [raising, warning])
def test_errors_that_f_asks_for_are_honoured(f):
    compiled = duals.jit(f)
    with warnings.catch_warnings(action="ignore"):
        assert compiled(X).tolist() == [1, 0.5]
        assert compiled(X - 1).tolist() == [0, 0]
    assert fallbacks(compiled)


def test_errstate_that_ignores_still_compiles():
    def f(x):
        with np.errstate(all="ignore"):
            return 1 / x

    compiled = duals.jit(f)
    assert compiled(X - 1).tolist() == [np.inf, 1]
    assert not fallbacks(compiled)


@pytest.mark.parametrize(("owner", "name"), [(rewrites, "lowered"), (program.Program, "__init__")])
def test_a_fault_in_the_compiler_is_ours(monkeypatch, owner, name):
    def broken(*args, **kwargs):
        raise KeyError("broken")

    def f(x):
        try:
            return np.sin(x)
        except KeyError:
            return x

    monkeypatch.setattr(owner, name, broken)
    with pytest.warns(UserWarning, match="a fault in duals and not in your code.*broken"):
        np.testing.assert_array_equal(duals.jit(f)(X), np.sin(X))


def test_a_fallback_is_remembered(capsys):
    def f(x):
        print(type(x).__name__ == "ndarray")
        return {np.sum(x) > 0}

    compiled = duals.jit(f)
    with pytest.warns(UserWarning, match="plain call"):
        compiled(X)
    capsys.readouterr()
    assert [compiled(X) for _ in range(100)] == [{True}] * 100
    assert capsys.readouterr().out.split() == ["True"] * 100


def test_ties_are_reported_once_they_keep_coming():
    def f(x):
        return np.where(np.sum(x) == np.sum(x[::-1]), x, -x)

    compiled = duals.jit(f)
    for x in np.random.default_rng(0).random((40, 300)):
        np.testing.assert_array_equal(compiled(x), f(x))
    assert duals.jit_report(compiled).variants == 1
    assert "rounded" in fallbacks(compiled)[0]


@pytest.mark.filterwarnings("ignore:duals.jit runs")
@pytest.mark.parametrize(
    "f",
    [
        lambda a: a * np.shares_memory(a, a[:1]),
        lambda a: a * (a[:1].base is None),
        lambda a: a.T.ravel("K"),
        lambda a: a * (np.asarray(a).dtype == float),
        lambda a: np.array([a[0, 0], a[1, 1]]).max(),
        lambda a: np.isnan(np.asarray(a)),
    ],
)
def test_what_a_stand_in_cannot_tell(f):
    compiled = duals.jit(f)
    for corner in (1.0, 9.0, np.nan):
        a = np.array([[corner, 2.0], [3.0, 4.0]])
        np.testing.assert_array_equal(compiled(a), f(a), strict=True)


def test_a_call_method_that_was_kept_stays_right():
    scale = [1.0]
    compiled = duals.jit(lambda x: scale[0] * x)
    compiled(X)
    kept = compiled.__call__
    scale[0] = 3.0
    assert kept(X).tolist() == [3, 6]
    del compiled
    assert kept(np.ones(3)).tolist() == [3, 3, 3]


def test_tracing_ends_even_if_each_trace_meets_new_code():
    def f(x):
        return duals.grad(eval("lambda y: np.array([y[0], y[1] ** 2]).sum()"))(x)

    compiled = duals.jit(f)
    assert compiled(X).tolist() == [1, 4]
    with pytest.warns(UserWarning, match="each trace of it shows something new"):
        assert compiled(X).tolist() == [1, 4]
