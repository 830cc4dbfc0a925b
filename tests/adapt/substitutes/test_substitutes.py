"""Each substitute against its original: types, values, errors, warnings, aliasing and slopes.

A sample is a call on plain data. Every float in it, unless `Fixed`, is moved along two seeded directions.
"""

import math
import os
import subprocess
import sys
import warnings
from collections.abc import Iterator

import numpy as np
import pytest
from scipy import linalg, special, stats

import duals
from duals._adapt.substitutes.table import SUBSTITUTES
from duals._array.foreign import objects
from duals._modes.forward import Forward
from tests.adapt.substitutes.substitute_samples import HOLED, INF, NAN, SAMPLES, A, Fixed, M, V
from tests.witness import MODES, differences


def is_variable(x):
    return isinstance(x, float | complex | np.ndarray | np.generic) and np.result_type(x).kind in "fc"


def prepared(x, rng):
    """A function of the two steps that gives the sample `x`, moved."""
    if type(x) in (list, tuple, dict):
        parts = [prepared(item, rng) for item in (x.values() if type(x) is dict else x)]
        if type(x) is dict:
            return lambda t: {name: part(t) for name, part in zip(x, parts, strict=True)}
        return lambda t: type(x)([part(t) for part in parts])
    if not is_variable(x):
        constant = x.value if type(x) is Fixed else x
        return lambda t: constant
    directions, dtype = rng.uniform(-1, 1, (*np.shape(x), 2)), np.result_type(x)
    if isinstance(x, np.generic):
        return lambda t: np.add(x, directions @ t).astype(dtype)
    if type(x) is not np.ndarray:
        return lambda t: np.add(x, directions @ t).item()
    order = "F" if x.flags.fnc else "C"
    return lambda t: np.copy(np.add(x, directions @ t).astype(dtype), order)


def described(y, given, numbers):
    """All that a caller can tell of `y` but its numbers, which go to `numbers`."""
    if type(y) in (list, tuple):
        return type(y), [described(item, given, numbers) for item in y]
    if isinstance(y, Iterator):
        return described(list(y), None, numbers)
    if type(y) is np.poly1d:
        return described(y.coeffs, None, numbers)
    if np.result_type(y).kind not in "biufc":
        return y.tolist()
    numbers += [np.ravel(part(y)).astype(float) for part in (np.real, np.imag)]
    form = type(y), np.shape(y), np.result_type(y)
    if type(y) is not np.ndarray or type(given) is not np.ndarray or not y.size:
        return form
    return *form, y is given, np.shares_memory(y, given)


def run(t, f, sample, report):
    args, kwargs = sample(t)
    numbers = [0 * t[:0]]
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            y = f(*args, **kwargs)
        except Exception as error:
            report.append(error)
            return numbers[0]
    is_constructor = f in (np.array, np.asarray, np.asfortranarray, np.full, np.full_like, np.require)
    layout = is_constructor and (y.flags.c_contiguous, y.flags.f_contiguous)
    warned = {warning.category for warning in caught} - {RuntimeWarning}
    report.append((described(y, args[0] if args else None, numbers), layout, warned))
    return np.concatenate(numbers)


ADAPTED = duals.adapt(run)


def slopes(f, sample, here, step):
    """Central differences, with NaN where the function is not smooth over the step."""
    columns = []
    for h in step * np.eye(2):
        after, before = run(h, f, sample, []), run(-h, f, sample, [])
        if not after.shape == before.shape == here.shape:
            return np.full((len(here), 2), NAN)
        is_smooth = abs(after - 2 * here + before) <= 0.01 * abs(after - before) + 1e-13 * abs(here)
        columns.append(np.where(is_smooth & (abs(here) < 1e6), (after - before) / (2 * step), NAN))
    return np.stack(columns, -1)


def leaves(x):
    if isinstance(x, list | tuple | dict):
        return [leaf for item in (x.values() if type(x) is dict else x) for leaf in leaves(item)]
    return [x]


def compare(f, sample):
    report, results, data = [], [], list(filter(is_variable, leaves(sample)))
    sample = prepared(sample, np.random.default_rng(1))
    value = run(np.zeros(2), f, sample, report)
    # Zero is a kink of many, and no step moves a huge number.
    has_slope = (
        value.size and np.isfinite(value).all() and all(np.any(x) and np.all(abs(x) < 1e9) for x in data)
    )
    for mode in MODES if has_slope else MODES[:1]:
        results.append(duals.value_and_jacobian(ADAPTED, mode=mode)(np.zeros(2), f, sample, report))
        if isinstance(report[0], Exception):
            assert isinstance(report[-1], type(report[0])), report
            assert not isinstance(report[-1], duals.DerivativeLostError), report
        else:
            assert report[-1] == report[0]
            assert np.allclose(results[-1][0], value, 1e-15, 0, equal_nan=True), (results[-1][0], value)
    if not has_slope:
        return
    dtypes = [*map(np.result_type, data), *(x for x in leaves(report[0]) if isinstance(x, np.dtype))]
    is_narrow = any(dtype.char in "efF" for dtype in dtypes)
    slope, tolerance = slopes(f, sample, value, 1e-2 if is_narrow else 1e-6), 0.05 if is_narrow else 1e-5
    for _, jacobian in results:
        assert np.all(np.isnan(slope) | np.isclose(jacobian, slope, tolerance, tolerance)), (jacobian, slope)


def name_of(f):
    return f"{getattr(f, '__module__', '')}.{f.__name__}"


@pytest.mark.parametrize("f", SAMPLES, ids=name_of)
def test_a_substitute_gives_what_its_original_gives(f):
    failures = []
    for sample in SAMPLES[f]:
        try:
            with np.errstate(all="ignore"):
                compare(f, sample)
        except Exception as error:
            failures.append(f"{sample}: {error!r}")
    assert not failures, "\n".join(failures)


def test_every_substitute_has_samples():
    assert set(SUBSTITUTES) - {id(np.broadcast), id(np.lib.stride_tricks.as_strided)} <= set(map(id, SAMPLES))


def guarded(f, *args):
    try:
        return f(*args)
    except (ArithmeticError, ValueError) as error:
        return -1.0 * len(type(error).__name__)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("f", "points"),
    [
        (math.sqrt, [0.4, -1.0, 0.9]),
        (lambda x: math.log(2.0, x), [0.4, 0.0, 1.0]),
        (math.gamma, [0.4, 5.0, -1.0, 200.0]),
        (lambda x: np.float64(x) * np.float32(0.1), [0.4, 0.7]),
        (math.fsum, [V, np.array([1e100, 1.0, -1e100])]),
        (np.arange, [2.5, -1.0, 3.5]),
        (lambda x: np.r_["0,2", x, [x[0], 1, 2]], [V, -V]),
        (lambda a: linalg.solve(a, V, assume_a="pos"), [A, M - 1, HOLED, 2 * A]),
        (linalg.cholesky, [-A, A, HOLED.T]),
        (special.softmax, [V, V * [1, INF, 1], V * [1, -INF, 1]]),
        (lambda s: stats.norm(0.3, s).logpdf(V), [1.2, -1.0, 0.5]),
    ],
)
def test_compiled_code_follows_the_original_to_other_data(f, points):
    pytest.importorskip("llvmlite")
    compiled = duals.jit(duals.adapt(lambda x: guarded(f, x)))
    for x in points:
        np.testing.assert_allclose(compiled(x), guarded(f, x), rtol=1e-13, strict=True)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.array([x, V, [x[0], 1, 2]]) @ np.asarray(x) + np.require([x[0], 1, 2], float),
        lambda x: np.mean([x[0], x[1]]) * np.max([x[0], 0.1]) + np.sum([x, x], 0) + np.dot([x[0], 1, 2], V),
        lambda x: np.linalg.solve([[x[0], 1], [2, x[1]]], [1, x[2]]) * np.linalg.norm([x[0], 1]),
        lambda x: np.interp(V, [0, 1], [x[0], x[1]]) + M.dot([x[0], 1, 2]) + np.linspace(x[0], 2, 3),
        lambda x: np.hstack([x[0], 1.0, np.atleast_1d(x[1]), np.pad([x[2], 1], 1)]),
        lambda x: np.poly1d([x[0], 1.0]).deriv()(V) + np.vectorize(lambda t, k: t * k * x[0])(V, k=x),
    ],
)
def test_everyday_calls_make_no_array_of_objects(f, monkeypatch):
    monkeypatch.setattr(objects, "_note_objects", pytest.fail)
    np.testing.assert_allclose(duals.jacobian(duals.adapt(f))(V), differences(f, V), rtol=1e-8, atol=1e-9)


def test_rows_are_joined_in_one_step(monkeypatch):
    steps, linear = [], Forward.linear
    monkeypatch.setattr(Forward, "linear", lambda *args: steps.append(args[1].name) or linear(*args))
    duals.adapt(lambda x: np.array([np.asarray(x), x], dtype=float))(duals.Dual(V, V))
    assert steps == ["stack"]


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.r_["r", x, x],
        lambda x: np.full(2, x[0], "U8"),
        lambda x: np.vectorize(abs, "U")(x),
        lambda x: linalg.cho_solve((np.zeros((3, 3)), True), x),
    ],
)
def test_what_cannot_be_honoured_is_refused(f):
    with pytest.raises(duals.DerivativeLostError):
        duals.jacobian(duals.adapt(f))(V)


WRAPPED = """
import numpy as np, duals
from scipy import special

def f(x):
    out = np.zeros(2)
    special.expit(x, out=out)
    scores = special.softmax(x) + special.log_softmax(x) + special.logsumexp([x[0], 1.0])
    return out + scores + special.erf([x[0], 1.0]) * special.xlogy(x, x) + special.polygamma(1, x)

x = np.array([0.3, 0.7])
slope = np.transpose([(f(x + h) - f(x - h)) / 2e-6 for h in 1e-6 * np.eye(2)])
for mode in ("forward", "reverse"):
    np.testing.assert_allclose(duals.jacobian(duals.adapt(f), mode=mode)(x), slope, 1e-6)
"""


def test_special_functions_behind_the_array_api(tmp_path):
    (tmp_path / "run.py").write_text(WRAPPED)
    settings = {"SCIPY_ARRAY_API": "1", "PYTHONPATH": os.path.dirname(duals.__path__[0])}
    subprocess.run([sys.executable, tmp_path / "run.py"], env=os.environ | settings, check=True)
