"""Python's floats, ints and bools mean under `jit` what they mean in the plain call."""

import itertools
import math
import numbers
import operator
import warnings

import numpy as np
import pytest

import duals
from tests.witness import each_mode

FLOATS = [1.5, -2.0, 0.0, -0.0, 1e200, math.inf, -math.inf, math.nan]
SINGLE = np.ones(2, np.float32)
pytestmark = pytest.mark.filterwarnings("ignore:duals.jit runs")


def outcome(f, *args):
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        try:
            y = f(*args)
        except Exception as error:
            return type(error)
    return type(y), getattr(y, "dtype", None), repr(np.asarray(y).tolist())


def matched(f, arguments):
    compiled = duals.jit(f)
    for args in arguments:
        assert outcome(compiled, *args) == outcome(f, *args), args
    return duals.jit_report(compiled)


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "lt", "eq"])
def test_operators_on_floats(name):
    operation = getattr(operator, name)
    assert not matched(lambda a, b: operation(a, b), itertools.product(FLOATS, FLOATS)).fallbacks


@pytest.mark.parametrize("exponent", [0.5, -1, 2, -2.0, 0])
@pytest.mark.parametrize("kind", [float, np.float64, np.float32])
def test_powers_of_scalars(kind, exponent):
    bases = [(kind(t),) for t in (4.0, 0.0, -0.0, math.inf, -math.inf, -4.0)]
    assert matched(lambda t: t**exponent, bases).variants


@pytest.mark.parametrize(
    "f",
    [
        lambda t: (t > 0) + (t > 1),
        lambda t: (t > 0) - (t < 0),
        lambda t: ((t > 0) & (t < 2)) + (t > -3),
        lambda t: t > 0,
        lambda t: -(t > 0),
        lambda t: (t > 0) * t // 0.4,
        lambda t: SINGLE * (t * (t > 0)),
        lambda t: SINGLE * np.abs(t),
        lambda t: SINGLE * abs(t),
        lambda t: np.greater(t, 0) + np.greater(t, 1),
        lambda t: t + hasattr(t, "shape") + 2 * hasattr(t, "__len__") + 4 * hasattr(t, "real"),
        lambda t: t + isinstance(t, np.generic) + 2 * isinstance(t, numbers.Real),
    ],
)
def test_what_needs_no_branch_takes_one_variant(f):
    report = matched(f, [(1.5,), (-1.0,), (0.5,)])
    assert (report.variants, report.fallbacks) == (1, ())


def guarded(t):
    try:
        return 1 / t
    except ZeroDivisionError:
        return -1.0


@pytest.mark.parametrize(
    "f",
    [
        guarded,
        lambda t: t**400,
        lambda t: 2 * t if type(t) is float else t,
        lambda t: 2 * t if (t > 0) is True else t,
        lambda t: t.sum(),
        lambda t: np.dot(SINGLE, t),
        lambda t: np.kron(t, SINGLE * t),
        lambda t: np.linspace(SINGLE, t, 2),
        lambda t: t + hasattr(t, "__array__") + 2 * hasattr(t, "__index__") + 4 * hasattr(t, "exp"),
        lambda t: t + hasattr(t, "value") + 2 * hasattr(SINGLE * t, "value"),
        lambda t: {0.0: 5.0}.get(t, t),
        lambda t: float(f"{t:.1f}"),
    ],
)
def test_what_only_python_can_answer(f):
    matched(f, [(2.0,), (0.0,), (-8.0,), (2.0,)])


def test_is_tells_the_same_arguments_from_equal_ones():
    x = np.ones(2)
    matched(lambda a, b: a + (a is b), [(x, x.copy()), (x, x), (x, x.copy())])


def test_a_counter_is_an_input():
    report = matched(lambda x, step: x / (1 + step) + step % 3 * (step > 7), [(SINGLE, n) for n in range(99)])
    assert report.variants <= 3
    assert not report.fallbacks


@pytest.mark.parametrize(
    "f",
    [
        lambda n: n * 2**62,
        lambda n: n**30,
        lambda n: 2 ** (3 - n),
        lambda n: 7 // (n - 4),
        lambda n: (-n) % 3 + ~n,
        lambda n: n << 2,
        lambda n: sum([1] * n),
        lambda n: {3: 1.0, 5: 2.0}.get(n, 0.0),
        lambda n: np.arange(9.0)[:n].sum(),
        lambda n: np.arange(6.0)[n],
        lambda n: np.zeros(n),
        lambda n: sum(range(n)),
        lambda n: np.ones(2, np.int8) * (40 * n),
        lambda n: SINGLE * n,
        lambda n: len(str(3 * n)),
        lambda n: n.bit_length(),
        lambda n: isinstance(n, int) + 2 * (type(n) is int),
    ],
)
def test_an_int_that_keeps_changing_is_still_an_int(f):
    matched(f, [(n,) for n in (0, 1, 2, 3, 4, 5, 6, 7, True, np.int64(3))])


def test_an_int_beyond_int64_after_small_ones():
    matched(lambda n: n + 1, [(n,) for n in (0, 1, 2, 3, 2**53 + 1, 2**63 - 1, 2**80, 4)])


@each_mode
@pytest.mark.parametrize("wrap", [lambda f: f, duals.jit])
def test_a_transform_keeps_the_meaning_too(wrap, mode):
    assert wrap(duals.grad(lambda t: t * ((t > 0) + (t > 1)), mode=mode))(1.5) == 2
    assert wrap(duals.grad(lambda t: t * (1 + hasattr(t, "shape")), mode=mode))(1.5) == 1
    assert wrap(duals.grad(lambda t: t * guarded(t - 1), mode=mode))(1.0) == -1
