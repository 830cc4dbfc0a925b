"""Where `f` is smooth but hides its slope, an error names the line. On a true kink there is none."""

import functools
import inspect
import math
import pickle
import re

import numpy as np
import pytest

import duals
from tests.witness import MODES, differences, each_mode

X = np.array([0.7, 1.3, 0.4])


def skipped(k):
    total = 1.0
    if k != 0:
        total += 3 * k
    return total


def bisection(tolerance):
    def logarithm(a):
        low, high = 0.0, 4.0
        while high - low > tolerance:
            middle = (low + high) / 2
            low, high = (middle, high) if np.exp(middle) < a else (low, middle)
        return low + 0.1 * a

    return logarithm


def fixed_point(start, tolerance):
    def stock(survival):
        old, new = np.inf, start
        while abs(new - old) > tolerance:
            old, new = new, 1 + survival * new
        return new

    return stock


def limit_on_error(t):
    try:
        return (1 - math.cos(t)) / t
    except ZeroDivisionError:
        return 0.0


def limit_on_nan(t):
    with np.errstate(all="ignore"):
        y = np.expm1(np.float64(1) * t) / t
    return np.where(np.isnan(y), 1.0, y)


def rodrigues(r):
    angle = np.linalg.norm(r)
    if angle < 1e-8:
        return X
    axis = r / angle
    return X * np.cos(angle) + np.cross(axis, X) * np.sin(angle) + axis * (axis @ X) * (1 - np.cos(angle))


def by_unique(x):
    values, places = np.unique(x, return_inverse=True)
    return np.sin(values)[places]


def logged(k):
    duals.stop_gradient(k)
    return 3 * k if k else 0.0


def by_sign(is_below):
    def cube_root(a):
        low, high = 0.0, 4.0
        while high - low > 1e-10:
            middle = (low + high) / 2
            low, high = (middle, high) if is_below(middle**3 - a) else (low, middle)
        return low * a

    return cube_root


def all_at_once(a):
    low, high = np.zeros(3), np.full(3, 4.0)
    for _ in range(40):
        middle = (low + high) / 2
        is_below = np.sign(middle**3 - a) < 0
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return low * a


def log_mean(is_close):
    return lambda d: d[0] if is_close(d[0], d[1]) else (d[0] - d[1]) / np.log(d[0] / d[1])


def normalised(v):
    size = np.linalg.norm(v)
    return v / np.maximum(size, 1e-12) * np.sin(size)


def secant(a):
    z, last = 2.0, 2.1
    while abs(z * z - a) > 1e-10:
        z, last = z - (z * z - a) / (z + last), z
    return z


HIDDEN = {
    "a slope where there is none": (lambda x: np.clip(x - x.max(), 0, 1), np.zeros(2)),
    "secant from its answer": (secant, 4.0),
    "bisection by sign": (by_sign(lambda r: r < 0), 2.0),
    "bisection by signbit": (by_sign(np.signbit), 2.0),
    "bisection of arrays": (all_at_once, X),
    "math in the other branch": (lambda r: 10.0 if r == 0 else (1 - math.exp(-10 * r)) / r, 0.0),
    "two close inputs": (log_mean(np.isclose), np.array([20.0, 20.0])),
    "two close inputs by math": (log_mean(math.isclose), np.array([20.0, 20.0])),
    "as a mask": (lambda x: np.where(x.astype(bool), np.sin(x), 0), np.zeros(2)),
    "normalised": (normalised, np.zeros(2)),
    "beside a large entry": (lambda x: sum(3 * k for k in x if k != 0) + x @ x, np.array([0.0, 1e4])),
    "beside a kink in another input": (lambda x: abs(x[0]) + skipped(x[1]), np.zeros(2)),
    "skipped term": (skipped, 0.0),
    "skipped in tiny units": (lambda k: np.sin(1e12 * k) if k != 0 else 0.0, 0.0),
    "skipped below a tolerance": (lambda k: 3 * k if abs(k) > 1e-12 else 0.0, 0.0),
    "skipped if close": (lambda k: 1.0 if np.isclose(k, 1, 1e-9) else k**2, 1.0),
    "three ways": (lambda k: 2 * k if k > 0 else 2 * k if k < 0 else 0.0, 0.0),
    "masked": (lambda x: np.sum(np.exp(x[x != 0])) + np.sum(x == 0), np.array([1.0, 0.0, 2.0])),
    "any": (lambda x: np.sin(x) if x.any() else np.zeros(3), np.zeros(3)),
    "beside a kink in another output": (lambda x: [abs(x[0]), skipped(x[1])], np.zeros(2)),
    "single precision": (lambda x: np.where(x == 0, 0, np.sin(x)), np.zeros(2, np.float32)),
    "bisection": (bisection(1e-13), 5.0),
    "coarse bisection": (bisection(1e-5), 5.0),
    "warm start": (fixed_point(10.0, 1e-12), 0.9),
    "coarse warm start": (fixed_point(10.0, 1e-6), 0.9),
    "text": (lambda k: float(f"{k}") ** 2 + k, 3.0),
    "rounded text": (lambda k: float("%.6f" % k) ** 2 + k, 3.1),  # noqa: UP031
    "limit on an error": (limit_on_error, 0.0),
    "limit on a NaN": (limit_on_nan, 0.0),
    "cosine of a root": (lambda t: np.cos(np.sqrt(t)), 0.0),
    "roots that cancel": (lambda t: (lambda r: np.expm1(r) - r)(np.sqrt(t)), 0.0),
    "signed logarithm": (lambda t: np.sign(t) * np.log1p(abs(t)), 0.0),
    "rotation by nothing": (rodrigues, np.zeros(3)),
    "equal entries": (by_unique, np.array([1.0, 1.0, 2.0])),
    "with a log": (logged, 0.0),
}


@each_mode
@pytest.mark.parametrize("name", HIDDEN)
def test_a_hidden_slope_is_an_error_that_names_a_line(name, mode):
    f, x = HIDDEN[name]
    with pytest.raises(duals.DualsError, match=r"(?s)hidden.*test_witness\.py, line \d+"):
        duals.jacobian(f, mode=mode)(x)


def test_the_line_is_that_of_the_decision():
    with pytest.raises(duals.DerivativeLostError) as caught:
        duals.grad(skipped)(0.0)
    lines, first = inspect.getsourcelines(skipped)
    assert "k != 0" in lines[int(re.search(r"line (\d+)", str(caught.value))[1]) - first]


@pytest.mark.parametrize(
    "transform",
    [
        duals.derivative,
        duals.value_and_grad,
        duals.sparse_jacobian,
        functools.partial(duals.jacobian_column, j=0),
        functools.partial(duals.taylor, order=5),
        lambda f: lambda x: duals.jvp(f, x, 2.0),
        lambda f: lambda x: duals.vjp(f, x)[1](1.0),
        lambda f: functools.partial(duals.curve_jacobian(lambda t, k: t * f(k)), X),
        lambda f: duals.grad(lambda x: x + duals.grad(lambda y: y * f(x))(1.0)),
        lambda f: duals.jit(duals.grad(f)),
    ],
)
@pytest.mark.parametrize(
    "f", [skipped, HIDDEN["three ways"][0], HIDDEN["signed logarithm"][0], lambda t: np.cos(np.sqrt(t))]
)
def test_every_transform_asks(transform, f):
    derivative = transform(f)
    derivative(0.5)
    with pytest.raises(duals.DualsError, match=r"hidden|This mode"):
        derivative(0.0)


@pytest.mark.parametrize(
    ("derivative", "x"),
    [
        (duals.hessian(lambda t: np.sin(t) / t if t != 0 else 1.0), 0.0),
        (duals.grad(duals.grad(lambda t: np.sin(t) / t if t != 0 else 1.0)), 0.0),
        (duals.hessian_entry(lambda x: x[0] * x[1] if x[0] else 0.0, 0, 1), np.zeros(2)),
        (duals.hessian(lambda x: np.sum(np.linalg.solve(np.eye(2), abs(x)) ** 2)), np.zeros(2)),
        (duals.sparse_hessian(lambda x: np.sum(np.maximum(x, -x) ** 2)), np.zeros(2)),
        (lambda x: duals.hvp(lambda x: np.sum(np.where(x == 0, 1, np.cos(x))))(x, x + 1), np.zeros(2)),
        (duals.derivative(lambda t: abs(t) ** 4, order=4), 0.0),
    ],
)
def test_hidden_curvature(derivative, x):
    with pytest.raises(duals.DualsError, match="hidden"):
        derivative(x)


@pytest.mark.parametrize(
    "is_same",
    [
        lambda x, last: np.all(x == last),
        lambda x, last: np.array_equal(x, list(last)),
        lambda x, last: np.allclose(x, last, 1e-9),
        lambda x, last: list(x) == list(last),
        lambda x, last: not np.any(x - last),
        lambda x, last: np.linalg.norm(x - last) < 1e-10,
        lambda x, last: str(x) == str(last),
    ],
)
@pytest.mark.parametrize("rest", [0, 1])
def test_a_cache_is_found_and_left_plain(is_same, rest):
    kept = {}

    def f(x):
        if not kept or not is_same(x, kept["x"]):
            kept.update(x=x.copy(), y=np.sum(np.sin(x)))
        return kept["y"] + x @ x if rest else kept["y"]

    value = f(X)
    with pytest.raises(duals.DualsError, match="hidden"):
        duals.grad(f)(X)
    assert type(kept["x"]) is np.ndarray
    assert f(X) == value


def newton(a):
    z = 1.0
    while abs(z * z - a) > 1e-14:  # beside 100, rounding keeps this true for ever
        z = (z + a / z) / 2
    return z


def printing(f):
    return lambda x: (str(x), f(x))[1]


def minmod(x):
    return np.where(x[0] * x[1] > 0, np.sign(x[0]) * np.minimum(abs(x[0]), abs(x[1])), 0.0)


CALM = {
    "kink": (lambda t: 2 * t if t > 0 else -t, 0.0, -1),
    "jump": (lambda t: t + 1 if t >= 2 else 3 * t, 2.0, 1),
    "sign": (lambda t: np.sign(t) + t, 0.0, 1),
    "isolated value": (lambda t: 5.0 if t == 0 else t, 0.0, 0),
    "limiter": (minmod, np.zeros(2), [0, 0]),
    "middle of three": (lambda x: x.sum() - x.max() - x.min(), np.zeros(3), np.ones(3) / 3),
    "entropy": (lambda p: p * np.log(p) if p != 0 else 0.0, 0.0, 0),
    "soft threshold": (lambda t: np.sign(t) * np.maximum(abs(t) - 1e-3, 0), 0.0, 0),
    "narrow backlash": (lambda t: np.copysign(np.maximum(abs(t) - 1e-9, 0), t), 0.0, 0),
    "fine soft threshold": (lambda t: np.sign(t) * np.maximum(abs(t) - 1e-5, 0), 0.0, 0),
    "backlash": (lambda t: 0.0 * t if abs(t) < 2e-5 else t - np.sign(t) * 2e-5, 0.0, 0),
    "window": (lambda t: t + (3 * (t - 2459000.5) if 2459000.3 < t < 2459000.7 else 0), 2459000.6, 4),
    "narrow cone": (lambda x: x.sum() if (x <= 1).all() else 11 * x.sum() - 100, np.ones(10), np.ones(10)),
    "hard threshold": (lambda t: t if abs(t) > 1e-3 else 0.0, 0.0, 0),
    "power at zero": (lambda t: t * np.sqrt(t), 0.0, 0),
    "converged": (newton, 2.0, 0.5**1.5),
    "converged by luck": (newton, 100.0, 0.05),
    "cold start": (fixed_point(0.0, 1e-12), 0.9, 100),
    "fast wave": (printing(lambda t: np.sin(1e7 * t)), 0.7, 1e7 * np.cos(7e6)),
    "ripple": (printing(lambda t: t + 1e-8 * np.sin(1e8 * t)), 0.75, 1 + np.cos(7.5e7)),
    "regularised": (printing(lambda t: t * np.tanh(1e9 * t) ** 2), 0.0, 0),
    "fine rounding": (printing(lambda t: np.round(t, 8) + np.floor(1e7 * t)), 0.3, 0),
    "remainder far out": (printing(lambda t: t % 1 + t), 1e9 + 0.5, 2),
    "single precision inside": (printing(lambda x: x[0] + x[1].astype(np.float32)), X[:2], [1, 1]),
    "absorbed": (printing(lambda t: 1 - np.tanh(t)), 25.0, -4 * np.exp(-50)),
    "constant": (lambda t: 3.0, 1.0, 0),
    "stopped": (lambda t: t * duals.stop_gradient(t) if t == 3 else t * t, 3.0, 3),
    "straight through": (printing(lambda t: t * t + duals.stop_gradient(t**3 - t * t)), 1.0, 2),
    "fails nearby": (lambda t: t * t if t == 2 else 1 / 0, 2.0, 4),
}


@each_mode
@pytest.mark.parametrize("name", CALM)
def test_no_false_alarm(name, mode):
    f, x, slope = CALM[name]
    np.testing.assert_allclose(duals.grad(f, mode=mode)(x), slope, rtol=1e-6)


def test_a_random_function_is_not_accused():
    random = np.random.default_rng(0)
    slope = duals.derivative(lambda x: np.maximum(x, 0) * random.integers(1, 3, x.size))(np.zeros(5000))
    assert set(slope) == {0.5, 1}


def test_a_rule_of_the_users_may_differ_from_differences():
    halved = duals.registry.elementwise(lambda y, x: 0.5)(lambda x: x)
    assert duals.grad(lambda t: halved(t) if t == 1 else t)(1.0) == 0.5


@pytest.mark.parametrize("seed", range(10))
def test_a_network_of_kinks_at_zero_raises_nothing(seed):
    random = np.random.default_rng(seed)
    first, second = random.normal(size=(2, 6, 6))

    def f(x):
        hidden = np.where(first @ x > 0, first @ x, 0)
        return np.maximum(second @ hidden, 0) + np.clip(second @ x, 0, 1) + np.sort(x)

    forward, reverse = (duals.jacobian(f, mode=mode)(np.zeros(6)) for mode in MODES)
    np.testing.assert_allclose(forward, reverse)


@pytest.mark.parametrize(
    ("f", "runs"),
    [
        (lambda x: np.sum(np.maximum(x, 1) + abs(x) + np.where(x > 0.5, x, 0)) if x[0] < 2 else 0.0, 1),
        (lambda x: np.nansum(x * np.array([1, np.nan, 2])) + np.std(x) + np.max(x), 1),
        (lambda x: newton(x[0]), 4),
    ],
)
def test_what_a_call_pays(f, runs):
    calls = []
    slope = duals.grad(lambda x: calls.append(None) or f(x))(X)
    assert len(calls) == runs
    np.testing.assert_allclose(slope, differences(f, X), atol=1e-9)


def test_the_last_run_is_at_the_users_point():
    seen = []
    duals.grad(lambda a: seen.append(duals.stop_gradient(a)) or newton(a))(2.0)
    assert seen[-1] == 2


def test_modes_do_not_disagree_in_silence():
    def total_distance(x):
        return np.sum(np.sqrt(x[:, None] ** 2 + x**2 - 2 * np.outer(x, x)))

    x = np.array([1.0, 2.0, 4.0])
    np.testing.assert_allclose(duals.grad(total_distance, mode="forward")(x), [-4, 0, 4])
    with pytest.raises(duals.SingularPointError, match=r"line \d+.*mode='forward'"):
        duals.grad(total_distance, mode="reverse")(x)


def test_forward_mode_makes_no_nan_in_silence():
    def f(x):
        root = np.sqrt(x)
        return 2 * root - root

    assert duals.grad(f, mode="reverse")(0.0) == np.inf
    with pytest.raises(duals.SingularPointError, match="mode='reverse'"):
        duals.grad(f, mode="forward")(0.0)


@pytest.mark.parametrize("key", [str, lambda x: tuple(np.round(x, 10))])
def test_a_cache_with_a_key(key):
    kept = {}

    def f(x):
        if key(x) not in kept:
            kept[key(x)] = np.sum(np.sin(x))
        return kept[key(x)] + x @ x

    f(X)
    with pytest.raises(duals.DualsError, match="hidden"):
        duals.grad(f)(X)


def test_a_branch_that_cannot_be_followed_is_not_skipped_in_silence():
    with pytest.raises(duals.DerivativeLostError, match="pickled"):
        duals.grad(lambda k: pickle.loads(pickle.dumps(k)) if k != 0 else 0.0)(0.0)


def test_a_compiled_kink_does_not_excuse_another_doubt():
    slope = duals.jit(duals.grad(lambda x: abs(x[0]) + np.where(x[1] != 0, 3 * x[1], 0)))
    np.testing.assert_array_equal(slope(np.array([0.0, 1.0])), [0, 3])
    with pytest.raises(duals.DualsError, match="hidden"):
        slope(np.array([1.0, 0.0]))


def test_a_converged_iteration_stays_compiled():
    def f(p):
        z, step = p, np.inf
        while np.max(abs(step)) > 1e-12:
            step = (z**3 + z - p) / (3 * z * z + 1)
            z = z - step
        return z.sum()

    slope, random = duals.jit(duals.grad(f)), np.random.default_rng(0)
    for x in np.arange(1, 9) + 0.01 * random.random((40, 8)):
        found = slope(x)
    np.testing.assert_allclose(found, differences(f, x), rtol=1e-8)
    assert duals.jit_report(slope).fallbacks == ()


def test_the_witness_leaves_the_callers_state_alone():
    def step(k, u):
        u *= 0.5
        return abs(k) * u.sum()

    u = np.ones(2)
    duals.grad(step)(0.0, u)
    np.testing.assert_array_equal(u, 0.5)


def test_check_gives_its_own_report():
    assert duals.check(skipped, 0.0).verdict == "wrong"


COUPLED = np.eye(30) + 0.01


@each_mode
@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.linalg.solve(COUPLED, np.cos(np.sqrt(x))),
        lambda x: np.cos(np.sqrt(np.linalg.solve(COUPLED, x))),
        lambda x: np.linalg.solve(COUPLED, np.cos(COUPLED @ np.sqrt(x))),
        lambda x: np.linalg.solve(COUPLED, np.cos(np.sqrt(x + 0j))).real,
    ],
)
def test_compiled_code_sees_a_pole_whose_nan_would_not_reach_the_result(f, mode):
    """Each slope at zero is finite and not zero, since cos(sqrt(x)) = 1 - x/2 + ..."""
    slope = duals.jit(duals.jacobian(f, mode=mode))
    np.testing.assert_allclose(slope(np.ones(30)), differences(f, np.ones(30)), atol=1e-7)
    with pytest.raises(duals.SingularPointError):
        slope(np.zeros(30))


def test_compiled_code_sees_a_pole_in_a_sparse_result():
    slope = duals.jit(duals.sparse_jacobian(lambda x: np.cos(np.sqrt(x))))
    np.testing.assert_allclose(slope(np.ones(3)).diagonal(), -np.sin(1) / 2)
    with pytest.raises(duals.SingularPointError):
        slope(np.zeros(3))


def test_a_harmless_pole_before_a_solve_stays_compiled():
    def masked(x):
        return np.linalg.solve(COUPLED, np.sqrt(np.maximum(x, 0)))

    slope, points = duals.jit(duals.jacobian(masked, mode="forward")), np.linspace(-1, 1, 30)
    for x in (np.ones(30), points, points[::-1].copy(), np.ones(30)):
        partials = np.where(x > 0, 0.5 / np.sqrt(abs(x)), 0)
        np.testing.assert_allclose(slope(x), np.linalg.inv(COUPLED) * partials, atol=1e-12)
    assert (duals.jit_report(slope).variants, duals.jit_report(slope).fallbacks) == (2, ())
