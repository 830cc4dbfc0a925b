import math

import numpy as np
import pytest
from scipy import sparse

import duals
from duals import check, stop_gradient
from duals._core.tags import TABLE
from tests.models import rosenbrock

POINT = np.array([0.7, 1.3, -0.4])
LARGE = np.random.default_rng(0).uniform(0.5, 1.5, 300)
UNRELIABLE = "differences unreliable here"


def rosenbrock_gradient(x):
    gradient = np.zeros_like(x)
    gradient[:-1] = -400 * x[:-1] * (x[1:] - x[:-1] ** 2) - 2 * (1 - x[:-1])
    gradient[1:] += 200 * (x[1:] - x[:-1] ** 2)
    return gradient


def guarded_log(x):
    if x < 1:
        raise ValueError("below 1")
    return np.log(x)


def overwriting(x):
    x[0] *= x[1]
    return np.sin(x)


SMOOTH = {
    "rosenbrock": (rosenbrock, POINT),
    "a minimum": (rosenbrock, [1, 1, 1]),
    "all zero": (rosenbrock, np.zeros(3)),
    "constant": (lambda x: 5e20, 1.0),
    "constant by cancellation": (lambda x: np.sin(x) ** 2 + np.cos(x) ** 2 - 1, 0.3),
    "saturated": (np.tanh, 30.0),
    "containers": (lambda p: {"y": p["a"] * np.sin(p["b"][0]), "z": p["b"][1]}, {"a": 2, "b": (POINT, 1.5)}),
    "complex": (lambda x: np.exp(1j * x) * x[0], POINT),
    "float32": (rosenbrock, POINT.astype("f4")),
    "float32 at a minimum": (lambda x: np.sum((x * x - 2) ** 2), np.full(2, 2**0.5, "f4")),
    "float32 inside": (lambda x: np.exp(x.astype("f4")).astype("f8"), POINT),
    "badly scaled": (lambda p: p[0] * 1e-12 * np.exp(-p[1] * 1e15) + np.sin(p[2]), [3e12, 2e-15, 1e-30]),
    "a tiny scale at zero": (lambda x: np.tanh(x * 1e19 + 0.3), 0.0),
    "a timestamp": (lambda t: np.sin(t - 1.7e9), 1.7e9 + 0.4),
    "an offset": (lambda x: 1e7 + np.sin(x), 0.5),
    "small steps round away": (lambda x: np.log(1 + x) + x, 1e-20),
    "a narrow peak": (lambda x: np.exp(-(((x - 1) / 1e-6) ** 2)), 1 + 3e-7),
    "fast waves": (lambda x: np.sin(2 * np.pi * 4096 * x), 0.50003),
    "near zero": (np.log, 1e-200),
    "near an edge": (np.arcsin, 1 - 1e-8),
    "near a pole": (np.tan, math.pi / 2 - 1e-6),
    "on an edge": (guarded_log, 1.0),
    "beside a kink": (lambda x: abs(x - 1), 1 + 1e-7),
    "between jumps": (lambda x: x * np.floor(x), 2.5),
    "writes to x": (overwriting, POINT),
    "large": (rosenbrock, LARGE),
    "large both ways": (lambda x: np.exp(30 * x) * x[::-1], LARGE),
    "large float32": (rosenbrock, LARGE.astype("f4")),
    "large and badly scaled": (lambda x: np.sum(np.log(x) ** 2), LARGE**40),
    "many outputs": (lambda p: p[0] * np.exp(-p[1] * np.linspace(0, 5, 6000)), [2.0, 0.3]),
}


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("name", SMOOTH)
def test_no_false_alarm(name, order):
    f, x = SMOOTH[name]
    if name == "near zero" and order == 2:
        x = 1e-100  # the second derivative must not overflow
    report = check(f, x, order=order)
    assert report, report


@pytest.mark.parametrize("name", [name for name in SMOOTH if "constant" not in name])
def test_a_small_dropped_share_is_found_in_the_same_places(name):
    f, x = SMOOTH[name]

    def leaky(x):
        y = f(x)
        y = y["y"] if isinstance(y, dict) else y
        return 0.99 * y + 0.01 * stop_gradient(y)

    has_no_slope = "minimum" in name or name == "saturated"
    assert check(leaky, x).verdict == ("agree" if has_no_slope else "wrong")


@pytest.mark.parametrize("x", [POINT, LARGE])
def test_a_wrong_partial_is_found(monkeypatch, x):
    monkeypatch.setattr(TABLE["sin"], "partials", (lambda y, x: 1.001 * TABLE["cos"](x),))
    report = check(lambda x: np.sum(x) + np.sin(x)[2], x)
    assert (report.verdict, report.worst, report.alone) == ("wrong", "d f / d x[2]", "differences")


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("size", [3, 150])
def test_a_wrong_transpose_is_found(monkeypatch, size, order):
    matrix = np.random.default_rng(0).normal(size=(size, size))
    left, _ = TABLE["matmul"].transposes
    monkeypatch.setattr(TABLE["matmul"], "transposes", (left, lambda cotangent, a: a @ cotangent))
    report = check(lambda x: np.tanh(matrix @ x / size), LARGE[:size], order=order)
    assert (report.verdict, report.alone) == ("wrong", "reverse")


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("x", [POINT, LARGE])
def test_a_gradient_off_by_a_thousandth_in_one_entry_is_found(x, dtype):
    x, factor = x.astype(dtype), np.where(np.arange(x.size) == 1, 1.001, 1)
    assert check(rosenbrock, x, against=rosenbrock_gradient)
    report = check(rosenbrock, x, against=lambda x: rosenbrock_gradient(x) * factor)
    assert (bool(report), report.worst, report.alone) == (False, "d f / d x[1]", "against")
    assert "'against' stands alone" in str(report)


@pytest.mark.parametrize("x", [POINT, LARGE[:40]])
def test_a_hessian_is_compared(x):
    def f(x, power):
        return np.sum(x**power)

    right = np.diag(6 * x)
    assert check(f, x, 3, order=2, against=lambda x, power: right)
    right[0, 1] = 0.01
    report = check(f, x, 3, order=2, against=right)
    assert (report.worst, report.alone) == ("d2 f / d x[0] d x[1]", "against")


def test_against_follows_containers_and_complex_results():
    def f(p):
        return p["a"] * np.exp(1j * p["b"])

    def slopes(p, sign=1):
        return {"b": sign * 1j * np.diag(f(p)), "a": np.exp(1j * p["b"])}

    p = {"a": 2.0, "b": np.array([0.0])}
    assert check(f, p, against=slopes)
    assert check(f, p, against=slopes(p, -1)).worst == "d f[0].imag / d x['b'][0]"


def test_against_may_be_sparse():
    assert check(np.sin, LARGE, against=lambda x: sparse.diags_array(np.cos(x)))


@pytest.mark.parametrize(
    ("f", "x", "order"),
    [
        (lambda x: x * stop_gradient(x), 3.0, 1),
        (lambda x: stop_gradient(np.exp(x.astype("f4"))), 0.3, 1),
        (lambda t: stop_gradient(np.sin(t)), 1.7e9, 1),
        (lambda x: stop_gradient(x) ** 2, 0.0, 2),
        (lambda x: x * stop_gradient(x), 0.0, 2),
        (lambda x: np.cos(np.sqrt(x)), 0.0, 1),
        (lambda x: np.cos(np.sqrt(x)) - 1 + x, 0.0, 1),
        (lambda x: np.where(x == 0, 1.0, np.expm1(x) / x), 0.0, 1),
    ],
)
def test_an_error_that_both_modes_share_is_found(f, x, order):
    report = check(f, x, order=order)
    assert report.verdict == "wrong", report
    assert report.alone == "differences"


def test_a_singular_point_is_named_with_the_true_slope():
    text = str(check(lambda x: np.cos(np.sqrt(x)), 0.0))
    assert "-0.5" in text
    assert "singular point" in text


@pytest.mark.parametrize(
    ("f", "x", "options"),
    [
        (abs, 0.0, {}),
        (abs, 0.0, {"order": 2}),
        (lambda x: np.maximum(x, 1), 1.0, {"against": 0.0}),
        (lambda x: np.maximum(x, 0) ** 2, 0.0, {"order": 2}),
        (np.sign, 0.0, {}),
        (np.floor, 2.0, {}),
        (np.sqrt, 0.0, {}),
        (lambda x: np.sum(abs(x - LARGE[7])), LARGE, {}),
    ],
)
def test_a_kink_is_not_called_wrong(f, x, options):
    report = check(f, x, **options)
    assert (bool(report), report.verdict) == (False, "near a kink"), report


@pytest.mark.parametrize(
    ("f", "x"), [(lambda x: 1e15 + np.sin(x), 1.0), (lambda x: np.sin(1e18 * x), 1.0), (np.log, -1.0)]
)
def test_unreliable_differences_are_not_called_wrong(f, x):
    report = check(f, x)
    assert (bool(report), report.verdict) == (False, UNRELIABLE), report


def test_the_modes_still_outvote_against_where_differences_fail():
    assert check(lambda x: 1e18 + np.sin(x), 1.0, against=np.sin).alone == "against"


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("x", [POINT, LARGE])
def test_a_mode_that_refuses_f_is_left_out(monkeypatch, x, order):
    def refuse(*args, **params):
        raise NotImplementedError("no transpose")

    monkeypatch.setattr(TABLE["sum"], "transpose", refuse)
    report = check(rosenbrock, x, order=order)
    assert report, report
    assert "Left out reverse mode" in str(report)


def test_a_function_that_no_mode_follows_needs_against():
    with pytest.raises(duals.DerivativeLostError):
        check(math.sin, 1.0)
    assert check(math.sin, 1.0, against=math.cos)
    assert check(math.sin, 1.0, against=math.sin).alone == "against"


def test_the_point_is_left_alone_and_the_report_repeats():
    x = LARGE.copy()
    assert str(check(overwriting, x)) == str(check(overwriting, x))
    assert x.tolist() == LARGE.tolist()


@pytest.mark.parametrize(
    ("f", "x", "options", "message"),
    [
        (np.sin, 1.0, {"order": 3}, "1 or 2"),
        (1.0, 1.0, {}, "takes a function"),
        (np.sin, 1j, {"against": np.cos}, "first derivative of a real f"),
        (np.sin, [1.0, np.nan], {}, r"x\[1\] is nan"),
        (np.sin, [], {}, "no entries"),
        (lambda x: None, 1.0, {}, "returned None"),
        (np.sin, duals.Dual(1.0, 1.0), {}, "plain values"),
        (np.sin, POINT, {"against": np.cos}, r"\(3, 3\) is needed"),
        (lambda p: p["a"], {"a": 1.0}, {"against": 1.0}, "wrong structure"),
    ],
)
def test_bad_input_is_explained(f, x, options, message):
    with pytest.raises(duals.DualsError, match=message):
        check(f, x, **options)
