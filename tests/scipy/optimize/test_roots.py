"""SciPy's root finders inside a differentiated function."""

import math
import warnings

import numpy as np
import pytest
from scipy import integrate, optimize, special

import duals
from tests.scipy.solving import agrees, assert_close, compiles, refuses, second_agrees

POINTS = [[0.7, 2.0], [0.5, 1.5]]


def lambert(x, a, b):
    return x * np.exp(a * x) - b


def slope(x, a, b):
    return (1 + a * x) * np.exp(a * x)


def solution(p):
    return special.lambertw(p[0] * p[1]).real / p[0]


NATIVE = {
    "brentq": lambda p: optimize.brentq(lambert, 0, p[1], args=tuple(p)),
    "brenth": lambda p: optimize.brenth(lambda x: x * math.exp(p[0] * x) - p[1], 5, 0),
    "bisect": lambda p: optimize.bisect(lambert, 0, 5, tuple(p), full_output=True)[1].root,
    "secant": lambda p: optimize.newton(lambert, 1.0, args=tuple(p)),
    "newton": lambda p: optimize.newton(lambert, 1.0, slope, args=tuple(p)),
    "bracket": lambda p: optimize.root_scalar(lambert, tuple(p), bracket=[0, 5]).root,
    "both": lambda p: optimize.root_scalar(lambda x: (lambert(x, *p), slope(x, *p)), x0=1, fprime=True).root,
    "fsolve": lambda p: optimize.fsolve(lambert, 1, tuple(p), full_output=True)[0][0],
    "hybr": lambda p: optimize.root(lambert, [1], tuple(p), jac=lambda x, *p: [slope(x, *p)]).x[0],
    "lm": lambda p: optimize.root(lambert, [1], tuple(p), "lm").x[0],
    "krylov": lambda p: optimize.root(lambert, [1.0], tuple(p), "krylov", tol=1e-10).x[0],
    "broyden1": lambda p: optimize.broyden1(lambda x: lambert(x, *p), [1.0], f_tol=1e-12)[0],
    "fixed_point": lambda p: optimize.fixed_point(lambda x: p[1] * np.exp(-p[0] * x), 1.0),
}
BY_SCIPY = {
    "ridder": lambda p: optimize.ridder(lambert, 0, p[1], args=tuple(p)),
    "toms748": lambda p: optimize.toms748(lambert, 0, 5, args=tuple(p)),
    "limited": lambda p: optimize.newton(lambert, 1.0, slope, args=tuple(p), maxiter=20),
}


@pytest.mark.parametrize("name", NATIVE | BY_SCIPY)
def test_each_finder(name):
    f = (NATIVE | BY_SCIPY)[name]
    agrees(f, POINTS[0], solution)
    compiles(f, POINTS, solution, is_native=name in NATIVE, modes=["reverse"])


def test_higher_derivatives():
    second_agrees(NATIVE["brentq"], POINTS[0], solution)
    p = np.array(POINTS[0])
    assert_close(duals.jit(duals.hessian(NATIVE["fsolve"]))(p), duals.hessian(solution)(p), 1e-10)


@pytest.mark.parametrize("finder", [optimize.brentq, optimize.brenth, optimize.bisect, optimize.ridder])
def test_compiled_code_finds_the_same_of_many_roots(finder):
    def f(k):
        return finder(lambda x: np.sin(k * x) + 0.1 * x - 0.2, -13.0, 15.0)

    compiled = duals.jit(f)
    for k in np.linspace(1, 9, 25):
        assert compiled(k) == pytest.approx(f(k), abs=1e-10)


def test_from_a_far_guess_compiled_code_finds_scipys_root():
    def f(guess):
        return np.array([optimize.fsolve(np.sin, guess)[0], optimize.newton(np.sin, guess)])

    compiled = duals.jit(f)
    for guess in np.linspace(0.1, 3, 20):
        np.testing.assert_allclose(compiled(guess), f(guess), atol=1e-7)


def test_a_guess_that_is_the_root():
    for finder in (optimize.newton, optimize.fsolve, lambda f, x: optimize.brentq(f, x, 3)):
        slope = duals.grad(lambda e, finder=finder: np.sum(finder(lambda x: x - e * np.sin(x) - 1.2, 1.2)))
        assert slope(0.0) == pytest.approx(np.sin(1.2))


def test_an_array_of_equations():
    levels = np.linspace(0.8, 1.5, 300)

    def f(p):
        return optimize.newton(lambert, np.ones(300), args=(p[0], p[1] * levels), tol=1e-12)

    agrees(f, POINTS[0], lambda p: solution([p[0], p[1] * levels]))
    compiles(f, POINTS, lambda p: solution([p[0], p[1] * levels]), modes=["forward"])


def test_a_loose_tolerance_keeps_scipys_value_and_the_exact_slope():
    def f(p):
        return optimize.bisect(lambert, 0, 5, tuple(p), xtol=1e-3)

    agrees(f, POINTS[0], solution)


def test_the_result_is_scipys_own():
    def f(p):
        found = optimize.root(lambert, [1], tuple(p))
        assert (
            type(found) is optimize.OptimizeResult
            and found.success
            and found.nfev > 2
            and "fjac" in repr(found)
        )
        assert type(optimize.root_scalar(lambert, tuple(p), bracket=[0, 5])) is optimize.RootResults
        return found.x + found.fun

    agrees(f, POINTS[0], lambda p: solution(p)[None])
    refuses(lambda p: optimize.root(lambert, [1], tuple(p)).r, POINTS[0], duals.DerivativeLostError, "field")


def test_shooting():
    def f(p):
        def miss(speed):
            run = integrate.solve_ivp(
                lambda t, y: [y[1], -p[0] * y[0]], (0, 1), [0, speed], rtol=1e-9, atol=1e-11
            )
            return run.y[0, -1] - p[1]

        return optimize.brentq(miss, 0, 9)

    def exact(p):
        return p[1] * np.sqrt(p[0]) / np.sin(np.sqrt(p[0]))

    agrees(f, POINTS[0], exact)
    compiles(f, POINTS, exact, is_native=True, modes=["forward"])


def test_a_root_inside_a_differential_equation():
    def f(p):
        def rate(t, y):
            return [-optimize.brentq(lambda r: r**3 - (p[0] * y[0]) ** 3, -9, 9)]

        return integrate.solve_ivp(rate, (0, 1), p[1:], rtol=1e-7, atol=1e-9).y[0, -1]

    agrees(f, POINTS[0], lambda p: p[1] * np.exp(-p[0]), 1e-5)
    compiles(f, POINTS, lambda p: p[1] * np.exp(-p[0]), 1e-5, is_native=True, modes=["forward"])


NO_ROOTS = {
    "pole": lambda p: optimize.brentq(lambda x: np.tan(x + p[0]), 1, 2),
    "jump": lambda p: optimize.brentq(lambda x: x - p[0] + (1 if x > 0.3 else -1), 0, 1),
    "step": lambda p: optimize.brentq(lambda x: 1.0 if x > p[0] else -1.0, 0, 1),
    "triple": lambda p: optimize.brentq(lambda x: (x - 0.5) ** 3 - (p[0] - 0.1), 0, 1.1, maxiter=500),
    "least": lambda p: optimize.root(lambda x: x**2 + p[0], [1.0], method="lm").x[0],
    "failed": lambda p: optimize.root(lambda x: x**2 + p[0], [1.0]).x[0],
    "warned": lambda p: optimize.fsolve(lambda x: x**2 + p[0], [1.0])[0],
    "cut short": lambda p: optimize.root_scalar(lambda x: x**3 - p[0], x0=9, x1=8, maxiter=2).root,
}


@pytest.mark.parametrize("name", NO_ROOTS)
def test_what_is_no_simple_root_has_no_derivative(name):
    with warnings.catch_warnings(action="ignore"):
        refuses(NO_ROOTS[name], [0.1])
        with pytest.raises(duals.DualsError):
            duals.jit(duals.grad(NO_ROOTS[name]))(np.array([0.1]))


def test_scipys_own_errors_come_through():
    for compile_ in (lambda f: f, duals.jit):
        with pytest.raises(ValueError, match="different signs"):
            compile_(duals.grad(lambda k: optimize.brentq(lambda x: x + k, 0, 1)))(1.0)


def test_a_failed_result_can_be_the_next_guess():
    def f(p):
        first = optimize.root(lambert, [4.0], tuple(p), options={"maxfev": 3})
        return (first if first.success else optimize.root(lambert, first.x, tuple(p))).x[0]

    agrees(f, POINTS[0], solution)


@pytest.mark.parametrize("search", [optimize.bisect, optimize.brentq])
def test_a_search_that_only_decides_on_the_parameter_gives_no_silent_zero(search):
    refuses(lambda p: search(lambda x: 1.0 if x * x > p[0] else -1.0, 0, 3), [2.0])


def test_a_solver_with_no_rule_is_refused():
    refuses(
        lambda p: optimize.brute(lambda x: (x[0] - p[0]) ** 2, [(0, 3)], finish=None), [2.0], match="brute"
    )


def test_the_first_attempt_prints_nothing(capfd):
    assert duals.grad(lambda p: optimize.fsolve(lambda x: x**2 - p, 1.0)[0])(4.0) == pytest.approx(0.25)
    assert capfd.readouterr().err == ""
