"""`quad` and its kin inside a differentiated function."""

import math
import warnings

import numpy as np
import pytest
from scipy import integrate, interpolate, special
from scipy.integrate import quad

import duals
from tests.scipy.solving import agrees, assert_close, compiles, refuses, second_agrees

POINTS = [[0.3, 1.4, 0.9], [-2.0, 0.5, 0.2]]


def bell(x, width):
    return math.exp(-((x / width) ** 2))


def areas(p):
    ranges = (p[0], p[1]), (p[1], p[0]), (p[0], np.inf), (-np.inf, p[1]), (np.inf, -np.inf), (p[0], p[0])
    return np.array([quad(bell, *x, args=(p[2],))[0] for x in ranges])


def exact_areas(p):
    low, high = special.erf(p[:2] / p[2])
    return np.array([high - low, low - high, 1 - low, 1 + high, -2, 0]) * p[2] * np.sqrt(np.pi) / 2


def test_by_limits_and_parameters():
    agrees(areas, POINTS[0], exact_areas)
    second_agrees(areas, POINTS[0], exact_areas)
    compiles(areas, POINTS, exact_areas, is_native=True, modes=["forward"])


def test_a_singular_end_that_moves():
    def period(p):
        return quad(lambda x: 1 / math.sqrt(2 * p[1] * (math.cos(x) - math.cos(p[0]))), 0, p[0])[0]

    def exact(p):
        return special.ellipk(np.sin(p[0] / 2) ** 2) / np.sqrt(p[1])

    agrees(period, [1.1, 2.0], exact)
    compiles(period, [[1.1, 2.0], [2.0, 0.5]], exact, is_native=True, modes=["forward"])
    assert duals.hessian(lambda p: quad(lambda x: x / np.sqrt(p - x), 0, p)[0])(4.0) == pytest.approx(0.5)


def test_singular_ends_under_jit():
    def f(p):
        return quad(lambda x: x ** (p[0] - 1) * (1 - x) ** (p[1] - 1), 0, 1)[0]

    compiled = duals.jit(duals.grad(f))
    for p in np.array([[0.6, 0.8], [0.1, 0.3], [2.0, 3.0]]):
        assert_close(compiled(p), special.beta(*p) * (special.digamma(p) - special.digamma(p.sum())), 1e-6)
    assert duals.jit_report(compiled).fallbacks == ()


def test_the_error_control_covers_the_derivative():
    def f(p):
        return quad(lambda x: x + (p[0] - 1) * 0.003 / ((x - 0.37) ** 2 + 0.003**2), 0, 1)[0]

    def exact(p):
        return 0.5 + (p[0] - 1) * (np.arctan(0.63 / 0.003) + np.arctan(0.37 / 0.003))

    agrees(f, [1.0], exact)
    compiles(f, [[1.0]], exact, is_native=True)


def test_a_moving_limit_beyond_a_jump_that_stays():
    def f(p):
        return quad(lambda x: p[0] * x if x < 1 else np.cos(p[0] * x), p[1], p[2], points=[1])[0]

    def exact(p):
        return p[0] * (1 - p[1] ** 2) / 2 + (np.sin(p[0] * p[2]) - np.sin(p[0])) / p[0]

    agrees(f, [0.7, 0.2, 2.0], exact)
    second_agrees(f, [0.7, 0.2, 2.0], exact)
    compiles(f, [[0.7, 0.2, 2.0], [1.0, 0.5, 3.0]], exact, modes=["forward"])


def test_a_jump_that_moves_is_refused_and_points_are_the_way_out():
    def f(p, points=None):
        return quad(lambda x: math.cos(x) if x < p[0] else 0.5, 0, 3, points=points)[0]

    def exact(p):
        return np.sin(p[0]) + (3 - p[0]) / 2

    for place in (1.2, 2.9999):
        refuses(f, [place], duals.DerivativeLostError, "points=")
    refuses(lambda p: f(p, [1.2]), [1.2], duals.DerivativeLostError, "points=")
    agrees(lambda p: f(p, [5, p[0], 0.1]), [1.2], exact)
    second_agrees(lambda p: f(p, p), [1.2], exact)


def test_a_kink_that_moves_needs_points_only_at_second_order():
    def f(p, points=None):
        return quad(lambda x: abs(x - p[0]), 0, 3, points=points)[0]

    assert duals.grad(f)(np.array([1.2])) == pytest.approx(-0.6)
    assert duals.hessian(lambda p: f(p, [p[0]]))(np.array([1.2])) == pytest.approx(2)
    with pytest.raises(duals.DerivativeLostError, match="points="):
        duals.hessian(f)(np.array([1.2]))


def test_an_integrand_that_is_not_recorded():
    table = interpolate.CubicSpline(np.arange(5.0), np.arange(5.0) ** 2)

    def f(p):
        return quad(lambda x: p[0] ** 2 * table(x), 0, 3)[0]

    agrees(f, [0.7], lambda p: 9 * p[0] ** 2)
    second_agrees(f, [0.7], lambda p: 9 * p[0] ** 2)
    agrees(lambda p: quad(table, 0, p[0])[0], [2.5], lambda p: p[0] ** 3 / 3)


WEIGHTED = {
    "cos": lambda p: quad(lambda x: np.exp(-p[0] * x), p[2], np.inf, weight="cos", wvar=p[1]),
    "sin": lambda p: quad(lambda x: np.exp(-p[0] * x), 0, 4 * p[2], weight="sin", wvar=30 * p[1]),
    "alg": lambda p: quad(lambda x: np.cos(p[0] * x), p[2], 2, weight="alg", wvar=(p[1] - 1.6, 0.5)),
    "alg-log": lambda p: quad(lambda x: np.cos(p[0] * x), 0, 1 + p[2], weight="alg-log", wvar=(0.5, p[1])),
    "constant alg": lambda p: quad(lambda x: np.cos(p @ p * x), 0, 1, weight="alg-loga", wvar=(-0.9, 0)),
    "cauchy": lambda p: quad(lambda x: np.cos(p @ p * x), 0, 1, weight="cauchy", wvar=0.3),
}


@pytest.mark.parametrize("name", WEIGHTED)
def test_weights(name):
    agrees(lambda p: WEIGHTED[name](p)[0], [0.8, 1.3, 0.4], rtol=1e-5)
    compiles(lambda p: WEIGHTED[name](p)[0], [[0.8, 1.3, 0.4], [0.9, 1.2, 0.3]], rtol=1e-5, modes=["forward"])


def test_a_moving_pole_is_refused():
    refuses(lambda p: quad(np.cos, 0, 1, weight="cauchy", wvar=p[0])[0], [0.3], match="cauchy")


def test_a_complex_integrand():
    def f(p):
        value, _ = quad(lambda x: np.exp(1j * p[0] * x), 0, p[1], complex_func=True)
        return np.array([value.real, value.imag])

    agrees(f, [0.7, 2.0], lambda p: np.array([np.sin(p[0] * p[1]), 1 - np.cos(p[0] * p[1])]) / p[0])


@pytest.mark.parametrize("compile_", [lambda f: f, duals.jit])
def test_many_parameters(compile_):
    def f(p):
        return quad(lambda x: np.sum(np.exp(p * x)), 0, 1)[0]

    def exact(p):
        return np.sum(np.expm1(p) / p)

    p = np.linspace(1, 2, 300)
    assert_close(compile_(duals.grad(f))(p), duals.grad(exact)(p), 1e-9)
    assert_close(compile_(duals.hvp(f))(p, p), duals.hvp(exact)(p, p), 1e-9)


def test_vectors():
    orders = np.arange(4).reshape(2, 2)

    def f(p):
        return integrate.quad_vec(lambda x: x**orders * np.exp(-p[0] * x), 0, p[1])[0]

    def exact(p):
        return special.gammainc(orders + 1, p[0] * p[1]) * special.factorial(orders) / p[0] ** (orders + 1)

    agrees(f, [1.2, 2.5], exact)
    compiles(f, [[1.2, 2.5], [3.0, 0.5]], exact, modes=["reverse"])


MULTIPLE = {
    "dblquad": lambda p: integrate.dblquad(
        lambda y, x, k: k * x * y, 0, p[0], 0, lambda x: p[1] * x, (p[2],)
    ),
    "tplquad": lambda p: integrate.tplquad(
        lambda z, y, x: x, 0, p[0], 0, lambda x: p[1] * x, 0, lambda x, y: p[2] * y
    ),
    "nquad": lambda p: integrate.nquad(
        lambda y, x, k: k * x * y, [lambda x, k: (0, p[1] * x), (0, p[0])], args=(p[2],)
    ),
}


@pytest.mark.parametrize("name", MULTIPLE)
def test_multiple_integrals(name):
    def exact(p):
        return p[2] * p[1] ** 2 * p[0] ** 4 / 8

    agrees(lambda p: MULTIPLE[name](p)[0], [1.5, 0.8, 0.6], exact)
    compiles(
        lambda p: MULTIPLE[name](p)[0], [[1.5, 0.8, 0.6], [1, 2, 3]], exact, is_native=True, modes=["forward"]
    )


def test_a_comprehension_of_integrals_compiles_as_a_loop():
    ends = np.linspace(0.1, 2, 100)

    def f(p):
        return np.sum(np.array([quad(lambda x: np.exp(p[0] * x), 0, end)[0] for end in ends]) ** 2)

    compiles(f, [[0.5], [-1.0]], lambda p: np.sum((np.expm1(p[0] * ends) / p[0]) ** 2), is_native=True)


def test_the_rest_of_the_result_is_scipys():
    def f(k):
        value, error, report = quad(lambda x: k * x, 0, 1, full_output=1)
        assert isinstance(value, float) and error < 1e-10 and report["neval"] == 21
        return value

    assert duals.grad(f)(2.0) == pytest.approx(0.5)
    with pytest.warns(UserWarning, match="abserr"):
        assert duals.jit(duals.grad(f))(2.0) == pytest.approx(0.5)


def test_an_integral_that_diverges_has_no_derivative():
    with pytest.warns(integrate.IntegrationWarning):
        refuses(lambda p: quad(lambda x: p[0] * x**-1.5, 0, 1)[0], [1.0], duals.ConvergenceError, "divergent")
    refuses(
        lambda p: quad(lambda x: 1 + (p[0] - 1) / x, 0, 1)[0], [1.0], duals.ConvergenceError, "derivative"
    )
    with warnings.catch_warnings(action="ignore"), pytest.raises(duals.ConvergenceError):
        duals.jit(duals.grad(lambda k: quad(lambda x: k / x, 0, 1)[0]))(1.0)


def test_a_solver_with_no_rule_is_refused_unless_it_is_a_constant():
    refuses(lambda p: integrate.tanhsinh(lambda x: p[0] * x, 0, 1).integral, [1.0], match="tanhsinh")
    assert duals.grad(lambda k: float(k * integrate.tanhsinh(np.sin, 0, np.pi).integral))(
        1.0
    ) == pytest.approx(2)


SIGNS = [
    lambda v: v / abs(v),
    lambda v: abs(v) / v,
    lambda v: v / np.sqrt(v * v),
    lambda v: v * (v**2) ** -0.5,
    lambda v: v / (abs(v) + 1e-300),
]


@pytest.mark.parametrize("sign", SIGNS)
def test_a_moving_jump_that_is_written_as_a_ratio(sign):
    def friction(p):
        return integrate.odeint(lambda y, t: [y[1], -p[0] * y[0] - 0.1 * sign(y[1])], [1, -0.1], [0, 4])[1, 0]

    refuses(lambda p: quad(lambda x: sign(x - p[0]), 0, 3.1)[0], [1.3], match="jumps at 1.3")
    refuses(friction, [1.3], match="jumps at t = ")


def test_a_ratio_with_a_size_may_have_only_a_kink():
    def f(p):
        return quad(lambda x: (x - p[0]) / (abs(x - p[0]) + 1), 0, 3, epsrel=1e-12)[0]

    agrees(f, [1.3], lambda p: 3 - 2 * p[0] - np.log((4 - p[0]) / (1 + p[0])))
