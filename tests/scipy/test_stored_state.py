"""Functions of solvers that store something between their calls."""

import types

import numpy as np
import pytest
from scipy import integrate, optimize, special

import duals
from tests.scipy.solving import MODES, TIGHT, agrees, refuses, second_agrees

P = [1.3, 0.7]
FINDERS = {
    "brentq": lambda f: optimize.brentq(f, 0, 10),
    "newton": lambda f: optimize.newton(f, 1.0, tol=1e-13),
    "fsolve": lambda f: optimize.fsolve(lambda z: f(z[0]), 1.0, xtol=1e-13)[0],
    "root": lambda f: optimize.root(lambda z: f(z[0]), 1.0, tol=1e-13).x[0],
    "least_squares": lambda f: optimize.least_squares(lambda z: f(z[0]), 1.0, jac="cs", gtol=1e-15).x[0],
    "duals.root": lambda f: duals.root(f, 1.0),
}


class Tank:
    def __init__(self, supply, valve):
        self.supply, self.valve = supply, valve

    def residual(self, level):
        self.flow = self.valve * level**2
        return self.flow + level - self.supply


@pytest.mark.parametrize("name", FINDERS)
def test_what_a_residual_stores_follows_the_root(name):
    def f(p):
        tank = Tank(*p)
        level = FINDERS[name](tank.residual)
        return np.real(tank.flow) * level

    def exact(p):
        level = (np.sqrt(1 + 4 * p[0] * p[1]) - 1) / (2 * p[1])
        return (p[0] - level) * level

    agrees(f, P, exact)
    second_agrees(f, P, exact)


@pytest.mark.parametrize("name", FINDERS)
def test_a_residual_that_stores_nothing_at_the_guess(name):
    def f(p):
        kept = {"power": 0.0}

        def residual(z):
            if np.real(z) > 1.1:
                kept["power"] = p[1] * z
            return z * z - p[0]

        FINDERS[name](residual)
        return np.real(kept["power"])

    agrees(f, P, lambda p: p[1] * np.sqrt(p[0]))


def test_root_leaves_what_one_call_at_the_root_stores():
    def f(p):
        log = []
        duals.root(lambda z: log.append(z) or z * z - p, 1.0)
        (z,) = log
        return z

    assert f(4.0) == pytest.approx(2.0)
    for g in (f, duals.adapt(f)):
        assert duals.value_and_grad(g)(4.0) == pytest.approx((2.0, 0.25))


def test_shooting_keeps_its_last_trajectory():
    def f(p):
        kept = {}

        def miss(v):
            kept["y"] = integrate.odeint(lambda y, t: [y[1], -p[0] * y[0]], [0, v[0]], [0, 0.5, 1], **TIGHT)
            return kept["y"][-1, 0] - p[1]

        optimize.fsolve(miss, 1.0)
        return kept["y"][1, 0]

    assert duals.derivative(lambda b: f([1.0, b]))(0.7) == pytest.approx(0.5 / np.cos(0.5))


@pytest.mark.parametrize(
    "solve",
    [
        lambda f: optimize.fsolve(f, [0.0, 0.0]),
        lambda f: optimize.least_squares(f, [0.0, 0.0]).x,
        lambda f: optimize.minimize(lambda z: np.sum(f(z) ** 2), [0.0, 0.0]).x,
    ],
)
def test_a_work_array(solve):
    def f(p):
        work = np.zeros(2)

        def residual(z):
            work[0], work[1] = z[0] - p[0], z[1] - p[1] * z[0]
            return work.copy()

        return solve(residual)[1]

    for gradient in (duals.grad(f, mode="forward"), duals.grad(f, mode="reverse"), duals.jit(duals.grad(f))):
        np.testing.assert_allclose(gradient(np.array(P)), P[::-1])


def test_a_warm_start_and_a_log_in_a_rate_of_change():
    def f(k):
        guess, log = [0.0], []

        def rate(t, y):
            guess[0] = optimize.newton(lambda z: 2 * z - 2 * k * y[0], guess[0])
            log.append(t)
            return [-guess[0]]

        return integrate.solve_ivp(rate, (0, 1), [1.0], rtol=1e-6).y[0, -1]

    assert duals.grad(f)(1.0) == pytest.approx(-np.exp(-1), rel=1e-4)


class Monitor:
    def __init__(self):
        self.peak, self.log, self.rates = 0.0, [], np.zeros(2)

    def rate(self, t, y, a, b):
        self.rates[:] = -a * y[0], a * y[0] - b * y[1]
        self.peak = max(self.peak, y[1])
        self.log.append(a * y[0])
        return self.rates.copy()


@pytest.mark.parametrize("read", [lambda m: m.peak, lambda m: m.log[-1], lambda m: m.rates[1]])
def test_what_follows_the_steps_has_no_derivative(read):
    def f(p):
        monitor = Monitor()
        return integrate.solve_ivp(monitor.rate, (0, 5), [1.0, 0.0], args=p).y[1, -1] + read(monitor)

    refuses(f, P, duals.DerivativeLostError, "stores something")


def test_the_witness_leaves_no_false_peak():
    monitor = Monitor()

    def f(p):
        return integrate.solve_ivp(monitor.rate, (0, 1), [1.0, 0.0], args=p, rtol=1e-8).y[0, -1]

    f(P)
    peak = monitor.peak
    np.testing.assert_allclose(duals.grad(f)(np.array(P)), [-np.exp(-1.3), 0], atol=1e-5)
    assert monitor.peak == pytest.approx(peak, rel=0.02)


def test_the_iterates_of_a_minimiser_have_no_derivative():
    def f(p):
        path = []
        optimize.minimize(lambda z: (z[0] - p[0]) ** 2, [0.0], callback=lambda z: path.append(z[0]))
        return path[-1] + p[1]

    refuses(f, P, duals.DerivativeLostError, "stores something")


def latched(p):
    switch = {"on": False}

    def rate(t, y):
        switch["on"] |= t > 1
        return -p[0] * y + p[1] * switch["on"]

    return integrate.solve_ivp(rate, (0, 2), [1.0]).y[0, -1]


def delayed(p):
    times, past = [0.0], [1.0]

    def rate(t, y):
        if t > times[-1]:
            times.append(t)
            past.append(y[0])
        return -p[0] * y + p[1] * np.interp(t - 0.5, times, past)

    return integrate.solve_ivp(rate, (0, 2), [1.0], max_step=0.1).y[0, -1]


@pytest.mark.parametrize("f", [latched, delayed])
def test_a_rate_of_change_with_a_memory_is_refused(f):
    refuses(f, P, duals.DerivativeLostError, "depends on its earlier calls")


def best_so_far(p):
    best = {"cost": np.inf}

    def cost(z):
        if (value := (z[0] - p[0]) ** 2 + p[1] * z[0] ** 2) < best["cost"]:
            best.update(cost=value, z=z.copy())
        return value

    optimize.minimize(cost, [0.0])
    return best["z"][0]


def memoised(p):
    known = {}

    def residual(z):
        if (key := tuple(np.round(duals.stop_gradient(z), 12))) not in known:
            known[key] = p[1] * z
        return known[key] + z - p[0]

    return optimize.fsolve(residual, [0.0])[0]


def shared_by_cost_and_slope(p):
    last = {"z": None}

    def both(z):
        if last["z"] is None or not np.array_equal(z, last["z"]):
            last.update(
                z=z.copy(), cost=(z[0] - p[0]) ** 2 + p[1] * z[0] ** 2, slope=2 * (z - p[0] + p[1] * z)
            )
        return last

    return optimize.minimize(lambda z: both(z)["cost"], [0.0], jac=lambda z: both(z)["slope"]).x[0]


def lazy(p):
    known = {}

    def integrand(x):
        if "height" not in known:
            known["height"] = 2 * p[0] / (1 + p[1])
        return known["height"] * x

    return integrate.quad(integrand, 0, 1)[0]


@pytest.mark.parametrize("f", [memoised, shared_by_cost_and_slope, lazy])
@pytest.mark.parametrize("mode", MODES)
def test_caches_hide_no_slope(f, mode):
    for a, b in (P, (2.0, 1.0), (0.7, 1.0)):
        found = duals.grad(f, mode=mode)(np.array([a, b]))
        np.testing.assert_allclose(found, [1 / (1 + b), -a / (1 + b) ** 2], rtol=1e-7)


@pytest.mark.parametrize("a", [1.3, 0.7, 2.0, 3.1])
def test_the_best_point_so_far_is_right_or_refused(a):
    try:
        outcome = duals.grad(best_so_far)(np.array([a, 1.0]))[0]
    except duals.DerivativeLostError as error:
        outcome = "stores something" in str(error)
    assert outcome is True or outcome == pytest.approx(0.5)


def test_what_an_event_stores_has_no_derivative():
    def f(p):
        seen = {}

        def low(t, y):
            seen["t"] = t
            return y[0] - 0.3

        low.terminal = True
        integrate.solve_ivp(lambda t, y: -p[1] * y, (0, 20), [p[0]], events=low)
        return seen["t"] * p[0]

    refuses(f, P, duals.DerivativeLostError, "stores something")


@pytest.mark.parametrize("name", ["fsolve", "newton", "duals.root"])
def test_a_guess_may_be_left_from_an_earlier_call(name):
    model = types.SimpleNamespace(z=1.0)

    def f(p):
        model.z = {"duals.root": duals.root, **vars(optimize)}[name](lambda z: z * z - p, model.z)
        return np.sum(model.z)

    for p in (4.0, 9.0, 16.0):
        assert duals.grad(f)(p) == pytest.approx(0.5 / np.sqrt(p))


def test_a_refusal_inside_minpack_is_no_zero():
    refuses(lambda p: optimize.fsolve(lambda z: special.kolmogorov(z) + 2 * z - p[0], [0.5])[0], [1.0])
