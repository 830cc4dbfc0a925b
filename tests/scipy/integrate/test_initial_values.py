"""`solve_ivp` and `odeint` inside a differentiated function."""

import math
import warnings

import numpy as np
import pytest
from scipy import integrate, interpolate, linalg, optimize, sparse, special
from scipy.integrate import odeint, solve_ivp

import duals
from duals._scipy.integrate import marching, paths
from duals.reverse import Var
from tests.scipy.solving import MODES, TIGHT, agrees, assert_close, compiles, refuses, second_agrees, slopes

METHODS = ("RK23", "RK45", "DOP853", "Radau", "BDF", "LSODA")
TIMES = np.array([0.5, 1.0, 2.0])
POINTS = [[2.0, 0.8, 0.5], [1.0, 3.0, 2.0]]


def decay(t, y, rate, inflow):
    return inflow - rate * y


def decayed(p, t=TIMES):
    return p[2] / p[1] + (p[0] - p[2] / p[1]) * np.exp(-p[1] * t)


def by(method):
    def f(p):
        return solve_ivp(decay, (0, 2), p[:1], method, TIMES, args=p[1:], rtol=1e-8, atol=1e-10).y[0]

    return f


@pytest.mark.parametrize("method", METHODS)
def test_each_method(method):
    agrees(by(method), POINTS[0], decayed)
    compiles(by(method), POINTS, decayed, is_native=True, modes=["forward"])


def test_a_method_given_as_a_class():
    agrees(by(integrate.Radau), POINTS[0], decayed)
    compiles(by(integrate.RK45), POINTS, decayed, modes=["reverse"])


def predation(t, y, a, b):
    return [a * y[0] - y[0] * y[1], y[0] * y[1] - b * y[1]]


@pytest.mark.parametrize("method", ["RK45", "RK23"])
def test_compiled_code_takes_scipys_steps_so_a_loose_tolerance_gives_its_value(method):
    def f(p):
        return solve_ivp(predation, (0, 15), [1.0, 1.0], method, args=p, max_step=0.7).y[:, -1]

    p = np.array([1.5, 3.0])
    assert_close(duals.jit(f)(p), f(p), 1e-9)


def test_second_and_third_derivatives_by_everything():
    def f(p):
        return solve_ivp(lambda t, y: p[0] * t * y * (1 - y), (p[3], p[2]), [p[1]], **TIGHT).y[0, -1]

    def exact(p):
        return 1 / (1 + (1 / p[1] - 1) * np.exp(-p[0] * (p[2] ** 2 - p[3] ** 2) / 2))

    p = np.array([1.2, 0.2, 1.5, 0.3])
    second_agrees(f, p, exact)
    assert_close(duals.jit(duals.hessian(f))(p), duals.hessian(exact)(p), 1e-7)
    for order in (3, 4):
        got, want = (duals.derivative(lambda s, g=g: g(s * p), order)(1.0) for g in (f, exact))
        assert got == pytest.approx(want, rel=1e-6)


def test_a_hand_built_number():
    def f(rate):
        return solve_ivp(decay, (0, 2), [1.0], args=(rate, 0.0), **TIGHT).y[0, -1]

    assert duals.adapt(f)(duals.Dual(0.5, 1.0)).tangent == pytest.approx(-2 / math.e)
    rate = Var(0.5)
    duals.adapt(f)(rate).backward()
    assert rate.grad == pytest.approx(-2 / math.e)


def test_the_result_is_scipys_own():
    def f(p):
        run = solve_ivp(decay, (0, 2), p[:1], args=p[1:], dense_output=True)
        plain = solve_ivp(decay, (0, 2), [2.0], args=(0.8, 0.5))
        assert type(run) is type(plain) and isinstance(run.sol, integrate.OdeSolution)
        assert (run.nfev, run.message, run.y.shape, run.t_events) == (
            plain.nfev,
            plain.message,
            plain.y.shape,
            None,
        )
        return run.y[0] - decayed(p, run.t)

    assert abs(duals.jacobian(f)(np.array(POINTS[0]))).max() < 2e-3


@pytest.mark.parametrize("method", ["RK45", "BDF"])
def test_the_error_control_covers_the_derivative(method):
    def f(p):
        run = solve_ivp(
            lambda t, y: [y[1], 25 * (p[1] - y[0])], (0, 4), [p[0], 0], method, rtol=1e-8, atol=1e-8
        )
        return run.y[0, -1]

    def exact(p):
        return p[1] + (p[0] - p[1]) * np.cos(20)

    agrees(f, [1.0, 1.0], exact, 1e-4)
    compiles(f, [[1.0, 1.0]], exact, 1e-4, is_native=True, modes=["forward"])


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_units_of_a_parameter_do_not_matter(unit):
    def f(k):
        return solve_ivp(lambda t, y: [y[1], 25 * (k / unit - y[0])], (0, 4), [1, 0], rtol=1e-8, atol=1e-8).y[
            0, -1
        ]

    for mode in MODES:
        assert duals.grad(f, mode=mode)(unit) * unit == pytest.approx(1 - np.cos(20), rel=1e-5)


def test_a_complex_state():
    def f(p):
        rate = p[0] + 1j * p[1]
        y = solve_ivp(lambda t, y: rate * y, (0, 1), [1 + 1j * p[2]], **TIGHT).y[0, -1]
        return np.array([y.real, y.imag])

    agrees(f, [0.3, 2.0, 0.5])
    compiles(f, [[0.3, 2.0, 0.5]], modes=["reverse"])


def test_vectorized_and_a_tolerance_for_each_entry():
    def f(p):
        def rate(t, y):
            return np.vstack([y[1], -p[0] * y[0]])

        return solve_ivp(rate, (0, 1), [1, 0], "Radau", vectorized=True, rtol=1e-9, atol=[1e-9, 1e-10]).y[
            0, -1
        ]

    agrees(f, [2.0], lambda p: np.cos(np.sqrt(p[0])))


FORCING = interpolate.interp1d([0, 1, 2.5], [0.0, 1.0, 0.5])


class Tank:
    def __init__(self, rate):
        self.rate, self.calls, self.seen = rate, 0, []

    def interpolated(self, t, y):
        return FORCING(t) - self.rate * y

    def masked(self, t, y):
        change = -self.rate * y
        change[y > 100] = 0
        return change + len(y[y < 100])

    def counting(self, t, y):
        self.calls += 1
        return -self.rate * y

    def logging(self, t, y):
        self.seen.append(t)
        return -self.rate * y

    def checking(self, t, y):
        if y[0] < 0:
            raise ValueError("empty")
        return -self.rate * math.sqrt(y[0])


@pytest.mark.parametrize("name", ["interpolated", "masked", "counting", "logging", "checking"])
def test_functions_that_are_hard_to_record(name):
    def f(p):
        return solve_ivp(getattr(Tank(p[0]), name), (0, 2), p[1:], rtol=1e-12, atol=1e-13).y[0, -1]

    agrees(f, [0.4, 2.0], rtol=1e-5)
    with warnings.catch_warnings(action="ignore"):
        assert_close(duals.jit(duals.grad(f))(np.array([0.4, 2.0])), slopes(f, [0.4, 2.0]), 1e-5)


def test_a_second_derivative_through_a_function_that_is_not_recorded():
    def f(p):
        return solve_ivp(Tank(p[0]).interpolated, (0, 0.9), p[1:], **TIGHT).y[0, -1]

    second_agrees(f, [0.4, 2.0])


def test_the_functions_own_error_comes_through():
    with pytest.raises(ValueError, match="empty"):
        duals.grad(lambda k: solve_ivp(Tank(k).checking, (0, 9), [1.0]).y[0, -1])(1.0)


@pytest.mark.parametrize("is_made_inside", [False, True])
@pytest.mark.parametrize("forcing", [np.sin, FORCING])
def test_a_function_that_fills_one_buffer(is_made_inside, forcing):
    outside = np.zeros(2)

    def f(p):
        out = np.zeros(2) if is_made_inside else outside

        def rate(y, t):
            out[0], out[1] = y[1] + 0 * forcing(t), -p[0] * y[0]
            return out

        return odeint(rate, [1, 0], [0, 1], rtol=1e-10, atol=1e-12)[-1, 0]

    agrees(f, [2.0], lambda p: np.cos(np.sqrt(p[0])))


def test_a_closure_whose_variable_moves_on():
    def f(p):
        y = [1.0]
        for k in range(3):
            y = solve_ivp(lambda t, y: -(k + 1) * np.mean(p) * y, (0, 0.2), y, **TIGHT).y[:, -1]  # noqa: B023
        return y[0]

    agrees(f, np.linspace(1, 2, 40), lambda p: np.exp(-1.2 * np.mean(p)))


def test_solves_in_a_compiled_loop():
    def f(p):
        y, total = np.zeros(1), 0.0
        for dose in np.linspace(1, 2, 50):
            run = solve_ivp(decay, (0, 0.5), y + dose, args=p, **TIGHT)
            y = run.y[:, -1]
            total += y[0]
        return total

    def exact(p):
        y = total = 0.0
        for dose in np.linspace(1, 2, 50):
            total += (y := decayed([y + dose, *p], 0.5))
        return total

    compiles(f, [[0.8, 0.5], [2.0, 0.1]], exact, is_native=True)


def test_compiled_code_has_the_first_and_last_steps_and_leaves_the_others_to_python():
    def ends(p):
        run = solve_ivp(decay, (0, p[2]), p[:2], args=(0.8, 0.5), **TIGHT)
        first, second = run.y
        return np.array([run.y[0][-1], run.y.T[-1][1], run.y[..., 0][1], run.t[-1], first[-1] * second[0]])

    def peak(p):
        return solve_ivp(decay, (0, 1), p[:1], args=p[1:], **TIGHT).y[0].min()

    compiles(ends, POINTS, is_native=True)
    with pytest.warns(UserWarning, match="t_eval"):
        assert_close(duals.jit(duals.grad(peak))(np.array(POINTS[0])), slopes(peak, POINTS[0]), 1e-6)


def test_odeint_with_moving_and_repeated_times():
    def f(p):
        times = p[3] * np.array([0, 0, 0.5, 0.5, 2])
        y, _ = odeint(lambda y, t, *q: decay(t, y, *q), p[0], times, tuple(p[1:3]), full_output=True, **TIGHT)
        return y[:, 0]

    def exact(p):
        return decayed(p, p[3] * np.array([0, 0, 0.5, 0.5, 2]))

    agrees(f, [*POINTS[0], 1.1], exact)
    compiles(f, [[*POINTS[0], 1.1], [*POINTS[1], -0.3]], exact, is_native=True)


def robertson(t, y, k):
    slow, medium, fast = 0.04 * k[0] * y[0], 1e4 * k[1] * y[1] * y[2], 3e7 * k[2] * y[1] ** 2
    return [medium - slow, slow - medium - fast, fast]


def test_a_stiff_system_over_many_decades():
    def f(k, method="BDF", rtol=1e-7):
        run = solve_ivp(
            robertson, (0, 1e5), [1, 0, 0], method, [1, 1e5], args=(k,), rtol=rtol, atol=rtol / 1e5
        )
        return run.y.ravel() * np.repeat([1, 1e4, 1], 2)

    compiles(f, [[1, 1, 1]], lambda k: f(k, "LSODA", 1e-12), 1e-5, is_native=True, modes=["forward"])


@pytest.mark.parametrize("method", ["BDF", "LSODA"])
def test_a_large_stiff_system_with_a_sparse_matrix(method):
    line = sparse.diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=(150, 150)) * 1e3
    start = np.sin(np.linspace(0, 3, 150))

    def f(p):
        matrix = p[0] * line - p[1] * sparse.eye_array(150)
        return solve_ivp(lambda t, u: matrix @ u, (0, 1), start, method, rtol=1e-7, atol=1e-9).y[::30, -1]

    def exact(p):
        return (linalg.expm(p[0] * line.toarray() - p[1] * np.eye(150)) @ start)[::30]

    agrees(f, [0.7, 0.3], exact, 1e-4)


# Many parameters

WEIGHTS = np.cos(np.arange(200.0))


def many(method, span=(0, 2), times=(0, 0.5, 2)):
    def f(p):
        run = solve_ivp(
            lambda t, y: [y[1], -y[0] * np.sum(p**2) - y[1] * (WEIGHTS @ p)],
            span,
            p[:2],
            method,
            times,
            **TIGHT,
        )
        return np.sum(run.y**2)

    def exact(p):
        matrix = np.array([[0, 1], [-np.sum(p**2), -WEIGHTS @ p]])
        return sum(np.sum((linalg.expm(matrix * (t - span[0])) @ p[:2]) ** 2) for t in times)

    return f, exact


def dense(method):
    """As `many`, but the parameters cannot be summed up before the solve."""

    def f(p):
        def rate(t, y):
            return [y[1], -np.sum(p**2 * y[0]) - WEIGHTS @ (p * y[1])]

        return np.sum(solve_ivp(rate, (0, 2), p[:2], method, [0, 0.5, 2], rtol=1e-9, atol=1e-11).y ** 2)

    return f, many(method)[1]


MANY = np.sin(np.arange(1.0, 201)) / 8


@pytest.mark.parametrize("method", ["RK45", "BDF", "LSODA"])
def test_the_adjoint(method, monkeypatch):
    f, exact = dense(method)
    want, runs = duals.grad(exact)(MANY), []
    monkeypatch.setattr(
        paths, "pulled_back", lambda *args, run=paths.pulled_back: runs.append(1) or run(*args)
    )
    assert_close(duals.grad(f)(MANY), want, 1e-6)
    assert runs == [1]
    assert_close((compiled := duals.jit(duals.grad(f)))(MANY), want, 1e-6)
    assert duals.jit_report(compiled).numpy_calls == duals.jit_report(compiled).fallbacks == ()


@pytest.mark.parametrize("compile_", [lambda f: f, duals.jit])
def test_the_adjoint_in_pieces(compile_, monkeypatch):
    monkeypatch.setattr(paths, "BUDGET", 0)
    monkeypatch.setattr(marching, "BUDGET", 0)
    f, exact = dense("RK45")
    assert_close(compile_(duals.grad(f))(MANY), duals.grad(exact)(MANY), 1e-6)


@pytest.mark.parametrize("compile_", [lambda f: f, duals.jit])
def test_the_adjoint_differentiated_again(compile_):
    f, exact = dense("RK45")
    assert_close(compile_(duals.hvp(f))(MANY, WEIGHTS), duals.hvp(exact)(MANY, WEIGHTS), 1e-6)


def test_the_adjoint_of_a_directional_derivative():
    def slope(g):
        return duals.grad(lambda p: duals.jvp(g, p, WEIGHTS)[1])(MANY)

    assert_close(*map(slope, dense("RK45")), 1e-6)


def test_the_adjoint_backwards_in_time_and_for_several_results():
    def f(p):
        return solve_ivp(lambda t, y: p * t * y, (1, 0), np.ones(60), t_eval=[0.7, 0.7 - 1e-9], **TIGHT).y[
            :2, 0
        ]

    p, want = np.linspace(1, 2, 60), np.eye(2, 60)
    for compile_ in (lambda f: f, duals.jit):
        assert_close(compile_(duals.jacobian(f, mode="reverse"))(p), want * -0.255 * np.exp(-0.255 * p), 1e-7)


def test_the_adjoint_of_a_dissipative_system_does_not_blow_up():
    def f(p):
        return (
            solve_ivp(lambda t, y: -p * (y - np.cos(t)), (0, 3), np.zeros(50), rtol=1e-8, atol=1e-10)
            .y[:, -1]
            .sum()
        )

    def exact(p):
        return np.sum(p * (p * np.cos(3) + np.sin(3) - p * np.exp(-3 * p)) / (1 + p**2))

    p = np.linspace(1, 100, 50)
    assert_close(duals.grad(f)(p), duals.grad(exact)(p), 1e-6)


# Dense output and events


def test_dense_output_at_times_in_any_order():
    def f(p):
        run = solve_ivp(decay, (0, 4), p[:1], args=p[1:], dense_output=True, **TIGHT)
        return np.append(run.sol(p[0] * TIMES[[1, 2, 0]] / 2)[0], run.sol(run.sol.t_max))

    def exact(p):
        return decayed(p, np.append(p[0] * TIMES[[1, 2, 0]] / 2, 4))

    agrees(f, POINTS[0], exact)
    compiles(f, POINTS, exact)
    refuses(
        lambda p: solve_ivp(decay, (0, 1), p[:1], args=p[1:], dense_output=True).sol(2.0),
        POINTS[0],
        match="span",
    )


def test_dense_output_inside_other_solvers():
    def f(p):
        run = solve_ivp(lambda t, y: -p[0] * y, (0, 4), [1.0], dense_output=True, **TIGHT)
        half_life = optimize.brentq(lambda t: run.sol(t)[0] - p[1], 0, 4)
        return np.array([half_life, integrate.quad(lambda t: run.sol(t)[0], 0, half_life)[0]])

    def exact(p):
        return np.array([-np.log(p[1]), 1 - p[1]]) / p[0]

    agrees(f, [0.8, 0.5], exact)
    compiles(f, [[0.8, 0.5], [1.0, 0.3]], exact, modes=["forward"])


def ground(t, y):
    return y[0]


ground.terminal, ground.direction = True, -1


def fall(p):
    run = solve_ivp(lambda t, y: [y[1], -p[1]], (0, 9), [p[0], 0.0], events=ground, **TIGHT)
    assert run.status == 1
    return np.array([run.t_events[0][0], run.y_events[0][0, 1], run.t[-1], run.y[1, -1]])


def fallen(p):
    return np.tile([np.sqrt(2 * p[0] / p[1]), -np.sqrt(2 * p[0] * p[1])], 2)


def test_a_terminal_event():
    agrees(fall, [2.0, 9.81], fallen)
    second_agrees(fall, [2.0, 9.81], fallen)
    compiles(fall, [[2.0, 9.81], [5.0, 1.6]], fallen)


def test_several_events_of_which_one_never_happens():
    def f(p):
        events = [lambda t, y: y[0], lambda t, y: y[0] - 9, lambda t, y: t - p[2]]
        run = solve_ivp(
            lambda t, y: [y[1], -p[0] * np.sin(y[0])], (0, 5), [p[1], 0], t_eval=[1], events=events, **TIGHT
        )
        assert run.t_events[1].shape == (0,)
        return np.concatenate(run.t_events)

    def exact(p):
        return np.append(special.ellipk(np.sin(p[1] / 2) ** 2) / np.sqrt(p[0]) * np.array([1, 3]), p[2])

    agrees(f, [2.0, 1.1, 0.7], exact)
    compiles(f, [[2.0, 1.1, 0.7], [2.1, 1.0, 3.0]], exact, modes=["reverse"])


def test_an_event_function_that_jumps_has_a_time_with_no_derivative():
    def run(p):
        return solve_ivp(lambda t, y: [-p[0]], (0, 2), [1.0], events=lambda t, y: 1.0 if y[0] > 0 else -1.0)

    refuses(lambda p: run(p).t_events[0], [1.0], duals.SingularPointError, "signed distance")
    assert duals.grad(lambda p: run(p).y[0, -1])(np.ones(1)) == pytest.approx(-2)


# Jumps and failures


def dosed(p):
    return (1 - np.exp(-0.5 * p[0])) / 0.5 * np.exp(-0.5 * (3 - p[0]))


SWITCHES = {
    "if": lambda t, y, p: (1.0 if t < p[0] else 0.0) - 0.5 * y,
    "where": lambda t, y, p: np.where(t <= p[0], 1.0, 0.0) - 0.5 * y,
    "heaviside": lambda t, y, p: np.heaviside(p[0] - t, 0.0) - 0.5 * y,
    "floor": lambda t, y, p: 1.0 - min(np.floor(t / p[0]), 1) - 0.5 * y,
    "unrecorded": lambda t, y, p: (t < p[0]) + 0 * FORCING(t / 2) - 0.5 * y,
}


@pytest.mark.parametrize("name", SWITCHES)
def test_a_jump_that_moves_is_refused_and_the_way_out_works(name):
    def run(span, y, p):
        return solve_ivp(SWITCHES[name], span, y, args=(p,), **TIGHT).y[:, -1]

    refuses(lambda p: run((0, 3), [0.0], p), [1.2], duals.DerivativeLostError, "events")
    refuses(lambda p: run((1.2, 3), run((0, 1.2), [0.0], p), p), [1.2], duals.DerivativeLostError, "events")
    with pytest.raises(duals.DerivativeLostError, match="events"):
        duals.jit(duals.grad(lambda p: run((0, 3), [0.0], p)[0]))(np.array([1.2]))
    agrees(lambda p: run((p[0], 3), run((0, p[0]), [0.0], p), p)[0], [1.2], dosed)


def test_a_jump_in_the_state_is_refused_and_an_event_is_the_way_out():
    def rate(t, y, p):
        return [p[0] if y[0] < 1 else 3.0]

    def full(t, y, p):
        return y[0] - 1

    def f(p):
        first = solve_ivp(rate, (0, 2), [0.0], events=full, args=(p,), **TIGHT)
        return solve_ivp(rate, (first.t[-1], 2), first.y[:, -1], args=(p,), **TIGHT).y[0, -1]

    full.terminal = True
    refuses(lambda p: solve_ivp(rate, (0, 2), [0.0], args=(p,)).y[0, -1], [0.8], match="jumps at t = 1")
    agrees(f, [0.8], lambda p: 1 + 3 * (2 - 1 / p[0]))


def test_a_sawtooth_of_a_moving_period_is_refused():
    refuses(lambda p: solve_ivp(lambda t, y: t % p[0] - y, (0, 3), [0.0]).y[0, -1], [1.3], match="jumps")


def test_a_jump_at_a_constant_time_and_a_kink_anywhere_are_no_obstacle():
    def f(p):
        def rate(t, y):
            return (p[0] if t < 1 else -p[0]) - (p[1] * y[0] if y[0] > 0 else 0.0) - abs(y[0]) * y[0]

        return solve_ivp(rate, (0, 3), [0.0], rtol=1e-11, atol=1e-13).y[0, -1]

    agrees(f, [0.7, 0.4], rtol=1e-5)
    compiles(f, [[0.7, 0.4]], rtol=1e-5, modes=["forward"])
    with pytest.raises(duals.DerivativeLostError, match="or its slope"):
        duals.hessian(f)(np.array([0.7, 0.4]))


def test_a_tie_that_lasts_is_not_missed():
    def f(y0):
        return solve_ivp(lambda t, y: [-y[0] if y[0] != 0 else 0.0], (0, 1), [y0], **TIGHT).y[0, -1]

    with pytest.raises(duals.DerivativeLostError, match="hidden"):
        duals.grad(f)(0.0)


def test_the_witness_allows_for_a_loose_tolerance():
    def f(p):
        return solve_ivp(predation, (0, 15), [1.0, 1.0], args=p[:2]).y[0, -1] + (
            p[2] if p[2] != 0 else p[2] * 1
        )

    assert duals.grad(f)(np.array([1.5, 3.0, 0.0]))[2] == 1


def explosion(p):
    return solve_ivp(lambda t, y: p[0] * y**2, (0, 2), [1.0])


def test_a_failed_solve_has_no_derivative_but_can_be_tested_for():
    def guarded(p):
        return run.y[0, -1] if (run := explosion(p)).success else 1e9 + p[0]

    refuses(lambda p: explosion(p).y[0, -1], [1.0], duals.ConvergenceError, "step size")
    for slope in (duals.grad(guarded), duals.jit(duals.grad(guarded))):
        with warnings.catch_warnings(action="ignore"):
            got = [slope(np.array([k]))[0] for k in (0.1, 1.0, 0.1)]
        assert got == pytest.approx([2 / 0.64, 1, 2 / 0.64], rel=1e-3)
    with pytest.warns(integrate.ODEintWarning):
        refuses(lambda p: odeint(lambda y, t: p[0] * y**2, 1.0, [0, 2]), [1.0], duals.ConvergenceError)


def test_a_loop_that_starts_again_at_each_event_compiles():
    def trough(t, y):
        return y[0] - 0.5

    trough.terminal = True

    def f(k):
        t, y = 0.0, np.zeros(1)
        while t < 5:
            run = solve_ivp(lambda t, y: -k * y, (t, 5), y + 1, events=trough, rtol=1e-8, atol=1e-10)
            t, y = run.t[-1], run.y[:, -1]
        return y[0]

    compiled = duals.jit(duals.grad(f))
    for k in (0.7, 0.72):  # with three events, 27 exp(-5 k)
        assert compiled(k) == pytest.approx(-135 * np.exp(-5 * k), rel=1e-7)
    assert duals.jit_report(compiled).fallbacks == ()
