"""Taylor mode, against mpmath, closed forms and nested first derivatives."""

import importlib
import itertools
import math
import pickle

import mpmath as mp
import numpy as np
import pytest

import duals
from duals._array.handle import unwrap, wrap
from duals._core.tags import TABLE
from duals._modes.taylor import Series
from tests.programs import view_program
from tests.rules.elementwise_references import REFERENCES, SPECIAL
from tests.rules.examples import EXAMPLES
from tests.witness import MODES

importlib.import_module("duals._scipy.special.ufuncs")
ORDER = 30


def exact(f, x, order=ORDER):
    """The coefficients of the polynomial through order + 1 very close points."""
    with mp.workprec(56 * (order + 3)):
        step = mp.ldexp(1, -56)
        values, terms = [f(mp.mpf(x) + k * step) for k in range(order + 1)], []
        for k in range(order + 1):
            terms.append(float(values[0] / step**k / mp.factorial(k)))
            values = [b - a for a, b in itertools.pairwise(values)]
    return np.array(terms)


def assert_series(found, expected, rtol=1e-10):
    """A coefficient that happens to be near zero is judged by its neighbours."""
    size = np.abs(expected)
    size[1:-1] = np.maximum(size[1:-1], np.sqrt(size[:-2] * size[2:]))
    assert np.all(np.abs(found - expected) <= rtol * size + 1e-50), (found - expected, size)


def nested(f, order):
    return f if not order else nested(duals.derivative(f), order - 1)


def on_a_line(name):
    """An elementwise operation and its mpmath reference, each as a function of one variable."""
    operation, rng = TABLE[name], np.random.default_rng(3)
    point = [rng.uniform(max(low, -2) + 0.3, min(high, 3) - 0.3) for low, high in operation.domains]
    slopes = [able * (1 - 0.375 * at) for at, able in enumerate(operation.differentiable)]

    def along(function, t):
        return function(*(x + slope * t if slope else x for x, slope in zip(point, slopes, strict=True)))

    def reference(*xs):
        return REFERENCES[name](*map(mp.mpf, xs))

    return lambda t: wrap(along(operation, unwrap(t))), lambda t: along(reference, t)


# For most special functions, mpmath takes seconds to find the digits that order 30 needs.
@pytest.mark.parametrize("name", sorted(REFERENCES.keys() - SPECIAL.keys() | {"erf", "expi"}))
def test_elementwise_operations_at_order_30(name):
    ours, theirs = on_a_line(name)
    assert_series(duals.taylor(ours, ORDER)(0.0), exact(theirs, 0))


@pytest.mark.parametrize("name", sorted(SPECIAL))
def test_special_functions_agree_with_nesting(name):
    f, _ = on_a_line(name)
    assert 6 * duals.taylor(f, 3)(0.0)[3] == pytest.approx(nested(f, 3)(0.0), rel=1e-10, abs=1e-14)


@pytest.mark.parametrize("seed", range(20))
def test_random_views_and_writes_agree_with_nesting(seed):
    program, x = view_program(seed)

    def f(t):
        return np.sin(program(x + np.sin(t) * np.cos(3 * x)))

    np.testing.assert_allclose(6 * duals.taylor(f, 3)(0.0)[3], nested(f, 3)(0.0), rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("name", sorted(EXAMPLES))
def test_every_other_operation_agrees_with_nesting(name):
    rng = np.random.default_rng(0)
    x, v, w = rng.uniform(-1, 1, (3, 3, 3, 3))

    def f(t):
        return EXAMPLES[name](x + v * t + w * np.sin(t) ** 2)

    for k, term in enumerate(duals.taylor(f, 4)(0.0)):
        expected = nested(f, k)(0.0) / math.factorial(k)
        np.testing.assert_allclose(term, expected, rtol=1e-8, atol=1e-10 * np.abs(expected).max())


def pencil(size, deficiency=0):
    rng = np.random.default_rng(size)
    root, b = rng.integers(-3, 4, (2, size, size)) / 4
    a = root @ root.T + np.eye(size)
    a[:deficiency] = a[size - deficiency :]
    return a, (b + b.T) / 2


def larger_eigenvalue(a):
    return (a[2, 2] + a[3, 3]) / 2 + mp.hypot((a[2, 2] - a[3, 3]) / 2, a[2, 3])


MATRIX_FUNCTIONS = {
    "solve": (lambda a: np.linalg.solve(a, np.ones(4))[1], lambda a: mp.lu_solve(a, mp.ones(4, 1))[1]),
    "inv": (lambda a: np.linalg.inv(a)[1, 2], lambda a: (a**-1)[1, 2]),
    "pinv": (lambda a: np.linalg.pinv(a)[1, 2], lambda a: (a**-1)[1, 2]),
    "cholesky": (lambda a: np.linalg.cholesky(a)[3, 2], lambda a: mp.cholesky(a)[3, 2]),
    "det": (np.linalg.det, mp.det),
    "slogdet": (lambda a: np.linalg.slogdet(a)[1], lambda a: mp.log(mp.det(a))),
    "qr": (lambda a: np.linalg.qr(a)[1][3, 3] ** 2, lambda a: mp.cholesky(a.T * a)[3, 3] ** 2),
    "eigvalsh": (lambda a: np.linalg.eigvalsh(a[2:, 2:])[1], larger_eigenvalue),
    "svdvals": (lambda a: np.linalg.svdvals(a[2:, 2:])[0], larger_eigenvalue),
    "prod": (lambda a: np.prod(a + 1), lambda a: mp.fprod(a + 1)),
    "norm": (np.linalg.norm, lambda a: mp.mnorm(a, "f")),
}


@pytest.mark.parametrize("name", MATRIX_FUNCTIONS)
def test_general_operations_at_order_30(name):
    (ours, theirs), (a, b) = MATRIX_FUNCTIONS[name], pencil(4)
    found = duals.taylor(lambda t: ours(a + b * np.log1p(t)), ORDER)(0.0)
    assert_series(found, exact(lambda t: theirs(mp.matrix(a) + mp.matrix(b) * mp.log1p(t)), 0), 1e-8)


@pytest.mark.parametrize(("size", "deficiency"), [(4, 0), (5, 2), (7, 1), (10, 0), (10, 3)])
def test_determinant_of_any_rank(size, deficiency):
    a, b = pencil(size, deficiency)
    found = duals.taylor(lambda t: np.linalg.det(a + b * t), 12)(0.0)
    expected = exact(lambda t: mp.det(mp.matrix(a) + mp.matrix(b) * t), 0, 12)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-13 * np.abs(expected).max())


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x**x / np.hypot(x, np.arctan2(x, 2.0)),
        lambda x: np.linalg.solve(np.eye(4) + x * pencil(4)[0], np.ones(4)),
        lambda x: np.linalg.det(np.eye(9) + np.sin(x) * pencil(9)[0]),
        lambda x: np.prod(x + np.arange(5.0)),
    ],
)
def test_work_is_polynomial_in_the_order(f, monkeypatch):
    made, append = [], Series.append
    monkeypatch.setattr(Series, "append", lambda *args: made.append(1) or append(*args))
    duals.taylor(f, 10)(0.5)
    count = len(made)
    duals.taylor(f, 20)(0.5)
    assert len(made) - count <= 9 * count


def filled(x):
    z = np.zeros_like(x, shape=4)
    view = z[1:]
    z[0] = 1.0
    for k in range(3):
        view[k] = z[k] * x
    before = z.copy()
    z[[0, 0, 2]] += x
    view *= 2
    return z + before


@pytest.mark.parametrize("compile_", [lambda f: f, duals.jit])
def test_writes_and_views(compile_):
    expected = [[2, 0, 0, 0], [1, 3, 2, 0], [0, 0, 3, 0], [0, 0, 0, 3], [0, 0, 0, 0]]
    np.testing.assert_array_equal(compile_(duals.taylor(filled, 4))(0.0), expected)


def test_powers_at_zero_and_the_unused_branch():
    np.testing.assert_array_equal(duals.taylor(lambda x: x**3 + x**0, 5)(0), [1, 0, 0, 1, 0, 0])
    found = duals.taylor(lambda x: np.where(x > 1, np.sqrt(x), x * x), 4)(0.0)
    np.testing.assert_array_equal(found, [0, 0, 1, 0, 0])
    np.testing.assert_array_equal(duals.taylor(lambda x: abs(x) ** 2, 3)(0.0), [0, 0, 1, 0])
    with pytest.raises(duals.DualsError, match="kink"), duals.strict():
        duals.taylor(abs, 3)(0.0)


def test_arguments_and_results():
    def f(scale, x):
        return {"y": scale * x**2, "c": 7}, x + 1

    series, aux = duals.taylor(f, 2, argnums=1, has_aux=True)(2, [1, 3])
    np.testing.assert_array_equal(series["y"], [[2, 18], [4, 12], [2, 2]])
    np.testing.assert_array_equal(series["c"], [7, 0, 0])
    np.testing.assert_array_equal(aux, [2, 4])
    assert duals.taylor(np.exp, 0)(0.0).tolist() == [1]
    assert duals.taylor(np.tanh, 5)(np.ones(2, np.float32)).dtype == np.float32
    assert pickle.loads(pickle.dumps(duals.taylor(np.exp, 2)))(0.0).tolist() == [1, 1, 0.5]
    np.testing.assert_allclose(duals.taylor(lambda x: np.exp(1j * x), 2)(0.0), [1, 1j, -0.5])
    with pytest.raises(duals.DualsError, match="at least 0"):
        duals.taylor(np.exp, -1)


@pytest.mark.parametrize("mode", MODES)
def test_nests_either_way(mode):
    def f(x):
        return np.sum(np.exp(np.sin(x * np.ones(2)))[[0, 0]]) / (2 + x)

    terms = exact(lambda x: 2 * mp.exp(mp.sin(x)) / (2 + x), 0.4, 7)
    slopes = terms[1:] * np.arange(1, 8)
    assert_series(duals.taylor(duals.grad(f, mode=mode), 6)(0.4), slopes)
    assert_series(duals.jacobian(duals.taylor(f, 6), mode=mode)(0.4), slopes)
    assert_series(duals.taylor(duals.taylor(f, 6), 1)(0.4)[1], slopes)


def test_compiles_once():
    compiled = duals.jit(duals.taylor(lambda x: np.exp(np.sin(x)) / (2 + x), 10))
    for x in (0.3, 1.1):
        assert_series(compiled(x), exact(lambda x: mp.exp(mp.sin(x)) / (2 + x), x, 10))
    report = duals.jit_report(compiled)
    assert (report.variants, report.numpy_calls) == (1, ())


@pytest.mark.parametrize(("order", "dtype"), [(4, float), (40, float), (200, float), (40, np.float32)])
def test_derivative_of_high_order(order, dtype):
    found = duals.derivative(lambda x: x * np.exp(x), order)(dtype(0.5))
    assert found.dtype == dtype
    assert found == pytest.approx((0.5 + order) * math.exp(0.5), rel=200 * float(np.finfo(dtype).eps))


def test_derivative_near_the_largest_float():
    assert duals.derivative(lambda x: 1 / (1 - x), 170)(0.0) == pytest.approx(math.factorial(170), rel=1e-12)


@pytest.mark.parametrize(
    ("rate", "height", "order"),
    [(1e-2, 1, 100), (1e-3, 1, 100), (1e-2, 1e200, 100), (100, 1, 153), (1e5, 1e-300, 100), (1, 1, 600)],
)
def test_a_derivative_in_range_whose_coefficients_are_not(rate, height, order):
    expected = float(height * mp.mpf(rate) ** order)
    found = duals.derivative(lambda t: height * np.exp(rate * t), order)(0.0)
    assert found == pytest.approx(expected, rel=1e-12, abs=0)


def test_each_entry_finds_its_own_range():
    rates = np.array([1e-3, 1, 1e3, -1e4])
    found = duals.derivative(lambda t: np.exp(rates * t), 99)(0.0)
    np.testing.assert_allclose(found, [1e-297, 1, 1e297, -np.inf], rtol=1e-12)


def test_compiled_code_shortens_the_step_when_the_data_asks():
    compiled = duals.jit(duals.derivative(lambda t, rate: np.exp(rate * t), 4))
    assert compiled(0.0, 2.0) == 16
    assert duals.jit_report(compiled).numpy_calls == ()
    assert compiled(0.0, 1e77) == pytest.approx(1e308)


def test_steps_that_share_no_range_are_refused():
    with pytest.raises(duals.DualsError, match="range of floats"):
        duals.derivative(lambda t: 1e-300 * (1e-300 * np.exp(1e5 * t)), 100)(0.0)


@pytest.mark.parametrize(("transform", "order"), [(duals.derivative, 1001), (duals.taylor, 10**9)])
def test_an_impossible_order_is_refused_before_f_runs(transform, order):
    with pytest.raises(duals.DualsError, match="order of at most"):
        transform(pytest.fail, order)(0.5)
