"""SciPy's minimisers and fits inside a differentiated function."""

import warnings

import numpy as np
import pytest
from scipy import optimize, sparse

import duals
from tests.scipy.solving import agrees, assert_close, compiles, refuses, second_agrees, slopes

POINTS = [[0.8, 2.0], [1.1, 3.0]]


def cost(x, p):
    return np.sum(np.exp(p[0] * x) - p[1] * x)


def gradient(x, p):
    return p[0] * np.exp(p[0] * x) - p[1]


def hessian(x, p):
    return np.diag(p[0] ** 2 * np.exp(p[0] * x))


def least(p):
    x = np.log(p[1] / p[0]) / p[0]
    return np.array([x, p[1] / p[0] - p[1] * x])


def fields(found):
    return np.array([np.sum(found.x), found.fun])


def by(method, **options):
    return lambda p: fields(optimize.minimize(cost, [0.5], (p,), method, **options))


MINIMISERS = {
    **{name: by(name) for name in ("BFGS", "CG", "Powell", "L-BFGS-B", "TNC")},
    **{name: by(name, tol=1e-9) for name in ("Nelder-Mead", "SLSQP", "trust-constr")},
    "jac": by("BFGS", jac=gradient),
    "hess": by("trust-exact", jac=gradient, hess=hessian),
    "hessp": by("Newton-CG", jac=gradient, hessp=lambda x, v, p: hessian(x, p) @ v),
    "both": lambda p: fields(optimize.minimize(lambda x: (cost(x, p), gradient(x, p)), [0.5], jac=True)),
    "scalar": lambda p: fields(optimize.minimize_scalar(cost, args=(p,))),
    "bounded": lambda p: fields(optimize.minimize_scalar(cost, bounds=(0, 5), args=(p,))),
    "golden": lambda p: np.array([x := optimize.golden(lambda x: cost(x, p)), cost(x, p)]),
    "fmin": lambda p: np.append(x := optimize.fmin(cost, [0.5], (p,), 1e-7, disp=False), cost(x, p)),
}


@pytest.mark.filterwarnings("ignore:delta_grad")
@pytest.mark.parametrize("name", MINIMISERS)
def test_each_minimiser(name):
    agrees(MINIMISERS[name], POINTS[0], least, 1e-4)
    compiles(MINIMISERS[name], POINTS, least, 1e-4, modes=["reverse"])


def test_second_derivatives():
    second_agrees(MINIMISERS["jac"], POINTS[0], least)


def test_a_guess_that_is_the_minimum():
    slope = duals.grad(lambda a: optimize.minimize(lambda x: (x[0] - a) ** 2, [1.0]).x[0])
    assert slope(1.0) == pytest.approx(1)


def valley(z, p):
    return (z[0] - 2) ** 2 + (z[1] - p[0] * z[0]) ** 2 + z[1] ** 2


@pytest.mark.parametrize("method", ["L-BFGS-B", "SLSQP", "trust-constr"])
@pytest.mark.parametrize(
    "form", [lambda top: [(None, top), (-5, 5)], lambda top: optimize.Bounds(-5, [top, 5])]
)
def test_an_active_bound_that_moves(method, form):
    def f(p):
        return optimize.minimize(valley, [0.0, 0.0], (p,), method, bounds=form(p[1]), tol=1e-10).x

    def exact(p):
        return np.array([p[1], p[0] * p[1] / 2])

    with warnings.catch_warnings(action="ignore"):
        agrees(f, [0.7, 0.5], exact)
        compiles(f, [[0.7, 0.5], [0.3, 1.0]], exact, 1e-3, modes=["forward"])


def test_a_bound_that_is_near_in_small_units_is_not_active():
    def f(p):
        return (
            1e7
            * optimize.minimize_scalar(
                lambda x: (1e7 * x - p[0]) ** 2, bounds=(0, 1e-6), options={"xatol": 1e-14}
            ).x
        )

    agrees(f, [0.7], lambda p: p[0])


def test_a_concave_cost_on_its_bound():
    agrees(lambda p: optimize.fminbound(lambda x: -p[0] * x * x, 0.1, p[1]), [0.7, 2.0], lambda p: p[1])


def test_constraints_are_refused_only_where_active():
    def f(p, top):
        constraint = {"type": "ineq", "fun": lambda z: top - z[0]}
        return optimize.minimize(valley, [0.0, 0.0], (p,), constraints=[constraint], tol=1e-12).x

    agrees(lambda p: f(p, 9), [0.7], lambda p: np.array([2, p[0]]) * 2 / (2 + p[0] ** 2), 1e-5)
    refuses(lambda p: f(p, 0.5), [0.7], duals.DerivativeLostError, "constraint")


def test_many_unknowns_with_a_sparse_hessian():
    def f(data):
        def energy(u):
            return np.sum((u - data) ** 2) + np.sum(np.diff(u) ** 2)

        return optimize.minimize(
            energy, np.zeros(3000), jac=duals.grad(energy), method="L-BFGS-B", tol=1e-14
        ).x[0]

    line = sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(2999, 3000))
    want = sparse.linalg.spsolve((sparse.eye_array(3000) + line.T @ line).tocsc(), np.eye(3000, 1))
    assert_close(duals.grad(f)(np.sin(np.arange(3000.0))), want, 1e-9)


NO_MINIMA = {
    "cut short": lambda p: optimize.minimize(cost, [9.0], (p,), options={"maxiter": 1}).x[0],
    "maximum": lambda p: optimize.minimize(lambda x: np.cos(x[0] - p[0]), [0.8]).x[0],
    "flat": lambda p: optimize.minimize(lambda x: (x[0] + x[1] - p[0]) ** 2, [0.0, 0.0]).x[0],
    "kink": lambda p: optimize.minimize_scalar(lambda x: (x - 0.8001) ** 2 + 0.01 * abs(x - p[0])).x,
    "hess_inv": lambda p: optimize.minimize(cost, [0.5], (p,)).hess_inv[0, 0],
    "operator": lambda p: optimize.minimize(cost, [0.5], (p,), "L-BFGS-B").hess_inv.todense()[0, 0],
    "no rule": lambda p: optimize.brute(cost, [(0, 2)], (p,), finish=None),
}


@pytest.mark.parametrize("name", NO_MINIMA)
def test_what_has_no_derivative(name):
    refuses(NO_MINIMA[name], POINTS[0])
    with pytest.raises(duals.DualsError):
        duals.jit(duals.grad(NO_MINIMA[name]))(np.array(POINTS[0]))


def test_a_callback_sees_scipys_own_steps():
    seen = []
    duals.grad(
        lambda p: (
            optimize.minimize(
                cost, [0.5], (p,), callback=lambda intermediate_result: seen.append(intermediate_result.fun)
            ).fun
        )
    )(np.array(POINTS[0]))
    assert seen[-1] == pytest.approx(least(POINTS[0])[1]) and all(isinstance(x, float) for x in seen)


T = np.linspace(0, 3, 7)
DATA = [2.6, 1.0, 0.9, 0.3, 0.9, 0.5, 0.9]
EXACTLY = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}


def model(t, height, rate):
    return height * np.exp(-rate * t)


def model_slopes(t, height, rate):
    return np.column_stack([np.exp(-rate * t), -t * model(t, height, rate)])


@pytest.mark.parametrize("loss", ["linear", "soft_l1", "huber", "cauchy", "arctan"])
def test_least_squares_with_large_residuals(loss):
    def f(y):
        found = optimize.least_squares(
            lambda q, y: model(T, *q) - y,
            [2, 1],
            lambda q, y: model_slopes(T, *q),
            loss=loss,
            f_scale=y[3],
            kwargs={"y": y},
            **EXACTLY,
        )
        return np.concatenate([found.x, [found.cost], found.fun, found.jac[1] if loss == "linear" else []])

    agrees(f, DATA, rtol=2e-4)
    compiles(f, [DATA], rtol=2e-4, modes=["forward"])


def test_least_squares_on_a_bound():
    def f(p):
        return optimize.least_squares(
            lambda q: model(T, *q) - DATA, [2, 1], bounds=([0, p[0]], 9), **EXACTLY
        ).x

    agrees(f, [0.9], lambda p: np.array([np.exp(-p[0] * T) @ DATA / np.sum(np.exp(-2 * p[0] * T)), p[0]]))


@pytest.mark.parametrize("sigma", [None, np.linspace(1, 2, 7), np.eye(7) + 0.2])
def test_curve_fit_and_its_covariance(sigma):
    def f(data):
        best, covariance = optimize.curve_fit(
            model, data[:7], data[7:], sigma=sigma, jac=model_slopes, **EXACTLY
        )
        return np.append(best, covariance)

    agrees(f, [*T, *DATA], rtol=2e-4)
    compiles(f, [[*T, *DATA]], rtol=2e-4, modes=["reverse"])


def test_leastsq():
    def f(y):
        return optimize.leastsq(
            lambda q: model(T, *q) - y, [2, 1], Dfun=lambda q: model_slopes(T, *q), **EXACTLY
        )[0]

    agrees(f, DATA, rtol=2e-4)


def basis(p):
    return np.stack([np.exp(-p[0] * T), np.ones(7), T], axis=1)


LINEAR = {
    "nnls": lambda p: np.append(*optimize.nnls(basis(p), p[1] * np.cos(T / 2) + 0.9)),
    "bvls": lambda p: optimize.lsq_linear(basis(p), DATA, (-1, p[1]), "bvls").x,
    "trf": lambda p: optimize.lsq_linear(basis(p), DATA, (-1, p[1]), tol=1e-14).x,
    "free": lambda p: optimize.lsq_linear(basis(p), p[1] * T**2).fun,
}


@pytest.mark.parametrize("name", LINEAR)
def test_linear_least_squares(name):
    agrees(LINEAR[name], [0.9, 1.5], rtol=1e-5)
    compiles(LINEAR[name], [[0.9, 1.5], [0.8, 1.4]], rtol=1e-5, modes=["reverse"])


def test_a_fit_through_a_differential_equation_by_its_data():
    from scipy.integrate import odeint

    def fit(y, curve):
        return optimize.least_squares(lambda q: curve(q) - y, [2, 1], xtol=1e-12, ftol=1e-12).x

    def solved(q):
        return odeint(lambda y, t: -q[1] * y, q[0], T, rtol=1e-11, atol=1e-12)[:, 0]

    want = slopes(lambda y: fit(y, lambda q: model(T, *q)), DATA, 1e-2)
    assert_close(duals.jacobian(lambda y: fit(y, solved))(np.array(DATA)), want, 1e-3)


def test_missing_data_and_more_equations_than_unknowns():
    x = np.linspace(0.1, 3, 12)
    y = np.where(np.arange(12) == 3, np.nan, 2 * np.exp(-0.8 * x))

    def fitted(p):
        options = {"nan_policy": "omit", "sigma": 1 + x}
        return optimize.curve_fit(lambda x, a, b: a * np.exp(-b * x * p[0]), x, y * p[1], **options)[0]

    def solved(p):
        data = 2 * p[1] * np.exp(-0.8 * x)
        return optimize.root(lambda z: z[0] * np.exp(-z[1] * x * p[0]) - data, [1, 1], method="lm").x

    for f in (fitted, solved):
        agrees(f, [1.1, 0.9], lambda p: np.array([2 * p[1], 0.8 / p[0]]))
        compiles(f, [[1.1, 0.9], [1.0, 1.2]], lambda p: np.array([2 * p[1], 0.8 / p[0]]))


def test_a_value_alone_compiles_once():
    compiled = duals.jit(lambda p: optimize.minimize(lambda z: np.cosh(z[0] - p), [1.0]).x[0])
    for p in (0.3, 0.5, 2.0):
        assert compiled(p) == pytest.approx(p, abs=1e-4)
    assert (duals.jit_report(compiled).variants, duals.jit_report(compiled).fallbacks) == (1, ())
