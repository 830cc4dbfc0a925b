"""Entering a library's Python, and stopping at its compiled code."""

import importlib
import sys
import types

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from scipy import integrate, interpolate, linalg, ndimage, optimize, special, stats

import duals
from duals._scipy import rules
from tests.witness import differences, each_mode

X = np.array([0.7, 1.9, 1.2, 3.4])
SOURCE = """
import numpy as np

def halving(target):
    low, high = 0.0, 4.0
    for _ in range(45):
        middle = (low + high) / 2
        is_above = np.clip((middle**2 - target) * 1e200, 0, 1)
        low, high = middle + is_above * (low - middle), high + is_above * (middle - high)
    return low

def scaled(alpha, x):
    x = np.asarray(x, float)
    return x if alpha == 0 else x * np.exp(alpha)

def checked(x):
    if np.any(x < 0):
        raise ValueError("negative")
    return memoryview(x)[0]

class Model:
    def fit(self, x):
        self.mean, self.cache = np.asarray(x, float).mean(), {"parts": [x[1:]]}
        self.buffer = np.zeros(2)
        self.buffer[0] = x[0]
        return self
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """A module that counts as a part of SciPy."""
    path = tmp_path_factory.mktemp("library") / "sample.py"
    path.write_text(SOURCE)
    sys.modules["scipy.sample"] = module = types.ModuleType("scipy.sample")
    exec(compile(SOURCE, str(path), "exec"), vars(module))
    yield module
    del sys.modules["scipy.sample"]


def test_a_short_cut_in_a_library_gets_the_witness(library):
    slope = duals.jacobian(lambda alpha: library.scaled(alpha, [alpha, 2.0]))
    np.testing.assert_allclose(slope(0.5), np.exp(0.5) * np.array([1.5, 2]))
    with pytest.raises(duals.DerivativeLostError, match="at a tie"):
        slope(0.0)


@pytest.mark.parametrize("wrapped", [lambda f: f, duals.jit])
def test_a_search_that_leaves_no_doubt_is_refused_in_every_call(library, wrapped):
    slope = wrapped(duals.grad(lambda target: library.halving(float(target))))
    for _ in range(2):
        with pytest.raises(duals.DerivativeLostError, match=r"scipy\.sample\.halving"):
            slope(2.0)


def test_only_the_first_use_pays_for_the_witness():
    runs = []
    slope = duals.grad(lambda p: runs.append(0) or stats.norm.logpdf(X, *p).sum())
    slope([0.3, 1.2])
    runs.clear()
    slope([0.4, 1.1])
    assert len(runs) == 1


@each_mode
def test_a_fitted_object_is_left_as_a_plain_call_leaves_it(library, mode):
    model = library.Model()
    np.testing.assert_allclose(duals.grad(lambda x: model.fit(x).mean, mode=mode)(X), 0.25)
    kept = model.mean, model.cache["parts"][0], model.buffer
    assert list(map(type, kept)) == [np.float64, np.ndarray, np.ndarray]
    np.testing.assert_allclose(np.hstack(kept), [X.mean(), *X[1:], X[0], 0])


def test_an_error_that_is_about_our_numbers_is_a_refusal(library):
    with pytest.raises(duals.DerivativeLostError, match=r"scipy\.sample\.checked"):
        duals.grad(library.checked)(X)
    with pytest.raises(ValueError, match="negative"):
        duals.grad(library.checked)(-X)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: ndimage.shift(X, x[0]),
        lambda x: ndimage.gaussian_filter1d(X, x[0]),
        lambda x: linalg.eigh(np.diag(x))[0],
        lambda x: interpolate.CubicSpline(np.arange(4), x)(0.5),
    ],
)
def test_compiled_code_whose_rule_has_lost_its_name_is_refused(f, monkeypatch):
    duals.jacobian(f)(X)
    for module in rules.MODULES.values():  # or one would load later, and register in the empty table
        importlib.import_module(f"duals._scipy.{module}")
    monkeypatch.setattr(rules, "RULES", {})
    with pytest.raises(duals.DerivativeLostError, match="compiled code"):
        duals.jacobian(f)(X)


def test_compiled_code_takes_data_under_jit():
    def f(p, data):
        return p * p * optimize.linear_sum_assignment(np.outer(data, X))[1][0]

    slope = duals.jit(duals.grad(f))
    for data in (X, 1 / X, X[::-1].copy()):
        assert slope(1.5, data) == 3 * f(1.0, data)


def test_hand_built_numbers_enter_adapted_code():
    y = duals.adapt(lambda a: stats.gamma.logpdf(2.0, a))(duals.HyperDual(2.5, 1.0, 1.0, 0.0))
    assert np.isclose(y.eps1, np.log(2) - special.psi(2.5))
    assert np.isclose(y.eps12, -special.polygamma(1, 2.5))


def decay(p):
    rate = interpolate.CubicSpline(np.arange(4), p)
    # The mask keeps the function from being recorded, so that it runs on a copy of the spline.
    return integrate.solve_ivp(lambda t, y: -rate(t) * y[y > -p[0]], (0, 1), [1.0], rtol=1e-8).y[0, -1]


@each_mode
@pytest.mark.parametrize(
    ("f", "exact"),
    [
        (decay, lambda p: np.exp(-interpolate.CubicSpline(np.arange(4), p).integrate(0, 1))),
        (
            lambda p: integrate.quad(stats.norm(*p[:2]).pdf, 0, 2)[0],
            lambda p: special.ndtr((2 - p[0]) / p[1]) - special.ndtr(-p[0] / p[1]),
        ),
        (
            lambda p: optimize.fmin(lambda z: -stats.norm.logpdf(p, z[0]).sum(), [p[0]], disp=False)[0],
            np.mean,
        ),
    ],
)
def test_a_solver_works_on_a_librarys_objects(f, exact, mode):
    np.testing.assert_allclose(duals.grad(f, mode=mode)(X), differences(exact, X), atol=1e-5)


def test_a_loop_with_densities_is_compiled_as_a_loop():
    def filtered(p):
        total, state = 0.0, X.copy()
        for i in range(60):
            state = 0.9 * state + p[0] * np.sin(i)
            total = total + stats.norm.logpdf(np.cos(i), state, p[1]).sum() + stats.t.logpdf(state[0], p[3])
        return total

    compiled = duals.jit(duals.grad(filtered))
    np.testing.assert_allclose(compiled(X), differences(filtered, X), rtol=1e-8)
    report = duals.jit_report(compiled)
    assert (report.numpy_calls, report.fallbacks, report.unrolled) == ((), (), ())


@each_mode
@pytest.mark.parametrize(
    "f",
    [
        lambda x: as_strided(x[2:], (3, 2), (-8, 8)),
        lambda x: as_strided(np.outer(x, x).T, (4,), (40,)),
        lambda x: as_strided(x[::-1], (2, 2), (0, -16)),
        lambda x: np.array([a * b for a, b in np.broadcast(x[:, None], [1, x[0]])]),
        lambda x: np.ones(np.broadcast(x, X[:, None]).shape) * x,
    ],
)
def test_strides_and_broadcasts_as_libraries_use_them(f, mode):
    value, slope = duals.value_and_jacobian(duals.adapt(f), mode=mode)(X)
    np.testing.assert_array_equal(value, f(X))
    np.testing.assert_allclose(slope, differences(f, X), atol=1e-10)


@pytest.mark.parametrize("strides", [(-8,), (4,), (32,)])
def test_strides_that_leave_the_entries_are_refused(strides):
    with pytest.raises(duals.DerivativeLostError, match="no entry"):
        duals.jacobian(duals.adapt(lambda x: as_strided(x, (2,), strides)))(X)


def masked(x):
    out = np.zeros_like(x)
    out[x > 1] = x[x > 1] ** 2
    np.place(out, x > 2, np.sin(x[x > 2]))
    np.putmask(out, x < 0, x[:2])
    return out


def test_masks_whose_entries_agree_and_those_that_do_not():
    compiled = duals.jit(duals.value_and_jacobian(masked))
    for x in (X + 3, X, -X, X + 2, X * [-1, 1, -1, 1]):
        value, slope = compiled(x)
        np.testing.assert_allclose(value, masked(x))
        np.testing.assert_allclose(slope, differences(masked, x), atol=1e-9)


def test_the_witness_leaves_no_trace_in_a_librarys_object():
    spline, density = interpolate.CubicSpline([0, 1, 2], [0, 1, 0]), stats.gaussian_kde(X)

    def f(p):
        spline.c = spline.c * p
        density.set_bandwidth(p)
        return spline(0.5) + density(0.5)[0]

    duals.grad(f)(2.0)
    assert spline(0.5) == pytest.approx(1.5)
    duals.grad(f)(0.5)
    assert (spline(0.5), density.covariance_factor()) == pytest.approx((0.75, 0.5))


class Sample(np.ndarray):
    def std(self):
        return np.asarray(self).std(ddof=1)


def test_a_subclass_that_would_lose_its_methods_is_refused():
    data = X.view(Sample)
    with pytest.raises(duals.DerivativeLostError, match="subclass of ndarray"):
        duals.grad(lambda p: (data * p).std())(2.0)
    with pytest.raises(duals.DerivativeLostError, match="subclass of ndarray"):
        duals.grad(lambda x: x.std())(data)
    assert duals.grad(lambda p: (data * p).sum())(2.0) == pytest.approx(X.sum())
