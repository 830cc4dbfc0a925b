"""Roots and their derivatives, against closed forms and mpmath."""

import contextlib
import functools
import itertools
import math
import types

import mpmath as mp
import numpy as np
import pytest
from scipy import optimize

import duals
from tests.witness import MODES, differences, exact


def kepler(anomaly, e, mean):
    return anomaly - e * np.sin(anomaly) - mean


def by_params(e, mean):
    return duals.root(kepler, mean, e, mean)


def by_closure(e, mean):
    return duals.root(lambda z: kepler(z, e, mean), mean)


def by_partial(e, mean):
    return duals.root(functools.partial(kepler, e=e, mean=mean), mean)


def by_container(e, mean):
    return duals.root(lambda z, p, name: kepler(z, p[name][0], mean), mean, {"e": [e, None]}, "e")


def reference(e, mean):
    return mp.findroot(lambda z: z - e * mp.sin(z) - mean, mean)


each_form = pytest.mark.parametrize("form", [by_params, by_closure, by_partial, by_container])


@each_form
@pytest.mark.parametrize("mode", MODES)
def test_kepler(form, mode):
    assert duals.grad(form, mode=mode)(0.0, 1.2) == pytest.approx(math.sin(1.2), rel=1e-15)
    expected = [[exact(reference, (0.4, 1.2), (2 - i - j, i + j)) for j in (0, 1)] for i in (0, 1)]
    for outer in MODES:
        found = duals.jacobian(duals.grad(lambda p: form(*p), mode=mode), mode=outer)([0.4, 1.2])
        np.testing.assert_allclose(found, expected, rtol=1e-13)


@each_form
def test_compiles_once_whatever_the_iteration_count(form):
    compiled, value = duals.jit(duals.value_and_grad(form)), duals.jit(form)
    for e, mean in itertools.product([0.0, 0.1, 0.6, 0.95], [0.1, 1.2, 3.0]):
        z, slope = compiled(e, mean)
        assert kepler(z, e, mean) == pytest.approx(0, abs=1e-15)
        assert value(e, mean) == z
        assert slope == pytest.approx(math.sin(z) / (1 - e * math.cos(z)), rel=1e-13)
    assert duals.jit_report(compiled).variants == duals.jit_report(value).variants == 1


def test_series_of_lamberts_function():
    found = duals.taylor(lambda x: duals.root(lambda w: w * np.exp(w) - x, 0.5), 20)(0.0)
    expected = [0] + [(-n) ** (n - 1) / math.factorial(n) for n in range(1, 21)]
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-100)


def test_hand_built_numbers():
    def cube_root(a):
        return duals.root(lambda z: z**3 - a, 1)

    assert cube_root(duals.Dual(8.0, 1.0)).tangent == pytest.approx(1 / 12)
    assert cube_root(duals.HyperDual(8.0, 1.0, 1.0, 0.0)).eps12 == pytest.approx(-2 / 9 / 32)
    a = duals.reverse.Var(8.0)
    cube_root(a).backward()
    assert a.grad == pytest.approx(1 / 12)


def matrix_root(a):
    return duals.root(lambda x, a: x @ x - a, np.eye(2), a)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("compile_", [lambda f: f, duals.jit])
def test_array_of_unknowns(mode, compile_):
    def closed_form(a):
        s = np.sqrt(np.linalg.det(a))
        return (a + s * np.eye(2)) / np.sqrt(np.trace(a) + 2 * s)

    a = np.array([[4.0, 1.0], [0.5, 3.0]])
    value, slope = compile_(duals.value_and_jacobian(matrix_root, mode=mode))(a)
    np.testing.assert_allclose(value, closed_form(a), rtol=1e-14)
    np.testing.assert_allclose(slope, differences(closed_form, a), atol=1e-10)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("compile_", [lambda f: f, duals.jit])
def test_a_batch_of_equations(mode, compile_):
    mean = np.linspace(0, 6, 20_000).reshape(2, -1)  # one dense Jacobian would take 3 GB

    def total(e):
        z = duals.root(kepler, mean, e, mean, batch_ndim=2)
        return z.sum(), z

    slope, z = compile_(duals.grad(total, mode=mode, has_aux=True))(0.9)
    np.testing.assert_allclose(kepler(z, 0.9, mean), 0, atol=4e-15)
    assert slope == pytest.approx(np.sum(np.sin(z) / (1 - 0.9 * np.cos(z))), rel=1e-11)


def test_each_system_of_a_batch_has_its_own_safeguards():
    def residual(z):
        return np.array([np.arctan(z[0]), np.log(z[1]) + 3, z[2] ** 2 - 4, z[3] - 1, np.log(z[4] * 1e30)])

    found = duals.root(residual, [30, 10, 0, 1, 1e-29], batch_ndim=1)
    np.testing.assert_allclose(found, [0, math.exp(-3), 2, 1, 1e-30], rtol=1e-14, atol=1e-50)
    a = np.array([[[4.0, 1.0], [0.5, 3.0]], [[9.0, 0.0], [2.0, 1.0]]])
    found = duals.root(lambda x: x @ x - a, np.array([np.eye(2)] * 2), batch_ndim=1)
    np.testing.assert_allclose(found @ found, a, atol=1e-14)


@pytest.mark.parametrize(
    ("residual", "ndim", "message"),
    [
        (lambda z: z * z - [4, -1, 9], 1, "point 1 of the batch"),
        (lambda z: z * z - [4, 0, 9], 1, "singular"),
        (lambda z: z + z.sum() - 1, 1, "mixes"),
        (np.sin, 2, "leading axes"),
    ],
)
def test_failures_in_a_batch_raise(residual, ndim, message):
    with pytest.raises(duals.DualsError, match=message):
        duals.root(residual, np.ones(3), batch_ndim=ndim)


def test_closures_made_in_a_loop_compile():
    def implicit_euler(rate):
        y = 1.0
        for k in range(1, 4):
            y = duals.root(lambda z: z - y + k * rate * z, y)  # noqa: B023
        return y

    compiled = duals.jit(duals.grad(implicit_euler))
    for rate in (0.1, 0.7):
        assert compiled(rate) == pytest.approx(
            exact(lambda r: 1 / ((1 + r) * (1 + 2 * r) * (1 + 3 * r)), [rate], [1])
        )
    assert duals.jit_report(compiled).variants == 1


def test_a_number_on_an_object_is_an_input():
    def f(a):
        model = types.SimpleNamespace(a=a)
        return duals.root(lambda z: z * z - model.a, 1.0)

    compiled = duals.jit(duals.grad(f))
    assert [compiled(4.0), compiled(16.0)] == pytest.approx([1 / 4, 1 / 8])
    assert duals.jit_report(compiled).variants == 1


def test_root_inside_a_residual():
    def f(a):
        return duals.root(lambda y: duals.root(lambda z: z * z - y, 1.0) - a, 1.0)

    assert duals.derivative(f, 2)(3.0) == pytest.approx(2)
    assert duals.jit(duals.grad(f))(3.0) == pytest.approx(6)


@pytest.mark.parametrize(
    ("residual", "guess", "expected"),
    [
        (np.arctan, 30.0, 0.0),  # plain Newton diverges
        (lambda z: np.log(z) + 3, 10.0, math.exp(-3)),  # it leaves the domain
        (lambda z: z * z - 4, 0, 2.0),  # it starts on a stationary point
        (lambda z: z * z - 1e-20, 1.0, 1e-10),
        (lambda z: np.exp(z) - 1e6, 0.0, math.log(1e6)),
        (lambda z: z + 0.1 + 0.2 - 0.3, 0.0, 0.0),
        (lambda z: 1e-30 * (z - 3e12), 0.0, 3e12),
        (lambda z: [1e9 * (z[1] - z[0] ** 2), 1e-9 * (1 - z[0])], [-1.2, 1], [1, 1]),
        (lambda z: [z[0] * z[1] - 2, z[0] + 2 * z[1] - 5], [0, 0], [1, 2]),
    ],
)
def test_safeguards(residual, guess, expected):
    np.testing.assert_allclose(duals.root(residual, guess), expected, rtol=1e-14, atol=1e-16)


@pytest.mark.parametrize("unit", [1e-30, 1e-12, 1e20])
def test_units_of_the_unknown_do_not_matter(unit):
    assert duals.root(lambda z: np.log(z / unit), 10 * unit) / unit == pytest.approx(1, rel=1e-14)
    assert duals.root(lambda z: np.arctan(z / unit - 2), 30 * unit) / unit == pytest.approx(2, rel=1e-14)
    with pytest.raises(duals.DualsError, match="did not converge"):
        duals.root(lambda z: z * z + unit**2, 3 * unit)


def test_noise_in_the_residual_is_no_failure():
    assert duals.root(lambda z: (z + 1e6 + 0.1) - 1e6 - 0.1, 1.0) == pytest.approx(0, abs=1e-9)


def test_single_precision_stays():
    found = duals.root(lambda z: z * z - 2, np.float32(1))
    assert found.dtype == np.float32
    assert found == pytest.approx(math.sqrt(2), rel=2e-7)


@pytest.mark.parametrize(
    "solver",
    [
        lambda f, guess: optimize.brentq(f, 0, 4),
        lambda f, guess: optimize.brentq(f, 0, 4, full_output=True),
        lambda f, guess: optimize.bisect(f, 0, 4, xtol=1e-4),
        lambda f, guess: optimize.root_scalar(f, bracket=(0, 4)),
        optimize.root,
        optimize.fsolve,
        optimize.newton,
        optimize.least_squares,
    ],
)
def test_scipys_solvers(solver):
    slope = duals.grad(lambda e: duals.root(kepler, 1.0, e, 1.2, solver=solver))
    expected = exact(reference, (0.4, 1.2), (1, 0))
    assert [slope(0.4), duals.jit(slope)(0.4)] == pytest.approx([expected] * 2, rel=1e-14)


@pytest.mark.parametrize(
    ("residual", "guess", "solver", "message"),
    [
        (lambda z: z * z + 1, 1.0, None, "did not converge"),
        (np.exp, 1.0, None, "did not converge"),
        (lambda z: np.sign(z - 1) + 0.5, 0.0, None, "did not converge"),
        (np.log, -1.0, None, "not finite at the guess"),
        (lambda z: z * z, 0.0, None, "singular"),
        (lambda z: z * z, 1.0, None, "singular"),
        (lambda z: (z - 1) ** 2, 3.0, None, "singular"),
        (lambda z: z * z - 2 * z + 1, 3.3, None, "singular"),
        (lambda z: (z - 1) ** 3, 3.0, None, "singular"),
        (lambda z: [z[0] + z[1] - 1, 2 * z[0] + 2 * z[1] - 2], [0, 0], None, "singular"),
        (lambda z: z * z + 1, 1.0, optimize.root, "solver did not converge"),
        (lambda z: z - 5, 1.0, lambda f, guess: guess, "no root"),
        (lambda z: z - 5, 1.0, lambda f, guess: None, "must return the root"),
        (np.sum, [1, 2], None, "as many equations"),
        (np.sin, 1j, None, "real"),
        (np.sin, {"a": 1.0}, None, "one real number or array"),
    ],
)
def test_failures_raise(residual, guess, solver, message):
    with pytest.raises(duals.DualsError, match=message):
        duals.root(residual, guess, solver=solver)


def test_failure_raises_from_compiled_code_too():
    compiled = duals.jit(duals.grad(lambda a: duals.root(lambda z: z * z - a, 1.0)))
    assert compiled(4.0) == 0.25
    with pytest.raises(duals.DualsError, match="did not converge"):
        compiled(-4.0)
    assert compiled(16.0) == 0.125


# Each residual has a bracket, for a solver. None of these has a root.
NO_ROOT = {
    "a jump at zero": (lambda t: t + np.sign(t) - 0.5, (-2, 3)),
    "a small jump": (lambda t: np.sinh(t - 1) + np.where(t > 1, 2e-4, -1e-4), (-2, 3)),
    "a staircase": (lambda t: t + 5 * np.floor(t) - 9, (-2, 3)),
    "a jump with curved sides": (lambda t: np.arctan(1 / (t - 1.1)) + 2 * (t - 1.1), (-2, 3)),
    "a pole": (lambda t: 1 / (t - 1.1) + (t - 1.1), (-2, 3)),
    "a pole between two floats": (lambda t: 1 / (t * t - 2) + (t * t - 2), (0, 3)),
    "a pole in a rounded argument": (lambda t: 1 / ((t + 64) - 65 - 0.1) + (t - 1.1), (-2, 3)),
}
ROOTS = {
    "ordinary": (lambda t: t**3 + t - 4.875, 1.5),
    "at zero": (lambda t: np.sinh(t) + t**3, 0),
    "at zero, where the residual is flat": (lambda t: np.exp(t) - 1, 0),
    "at zero, where one term is flat": (lambda t: t + 0.4 * (np.exp(t) - 1), 0),
    "beside a kink": (lambda t: np.maximum(t - 0.7, 0.01 * (t - 0.7)) - 1e-3, 0.701),
    "with a rounded term": (lambda t: t + 0.5 * ((t + 30) - 30) - 1.05, 0.7),
}


def in_units(f, bracket, form):
    """Calls that solve ``f(t) = 0`` for `t`, with the unknown and the equation in seeded units."""
    random, most = np.random.default_rng(0), 10 if form == "float32" else 60

    def solved(guess, unit, size, other):
        def residual(z):
            return size * f(z / unit)

        def system(z):
            return np.stack([residual(z[0]), (z[1] / other) ** 3 - 8 + 0.1 * np.tanh(z[0] / unit)])

        def brent(g, _):
            return optimize.brentq(g, bracket[0] * unit, bracket[1] * unit, xtol=1e-12 * unit, maxiter=500)

        def batch(z):
            return np.stack([z[0] * z[0] - 2, residual(z[1])])

        with np.errstate(all="ignore"):
            if form == "batch":
                return duals.root(batch, [1, guess * unit], batch_ndim=1)[1] / unit
            if form == "system":
                z = duals.root(system, [guess * unit, other]) / [unit, other]
                assert z[1] == pytest.approx(np.cbrt(8 - 0.1 * np.tanh(z[0])), rel=1e-12)
                return z[0]
            start = np.float32(guess * unit) if form == "float32" else guess * unit
            return duals.root(residual, start, solver=brent if form == "solver" else None) / unit

    for units in ([1.0] * 3, *(10 ** random.uniform(-most, most, (3, 3))).tolist()):
        yield functools.partial(solved, random.uniform(0.1, 3), *units)


each_way = pytest.mark.parametrize("form", ["plain", "float32", "solver", "batch", "system"])


@each_way
@pytest.mark.parametrize("name", NO_ROOT)
def test_a_pole_or_a_jump_is_no_root_in_any_units(name, form):
    for call in in_units(*NO_ROOT[name], form):
        with pytest.raises(duals.DualsError):
            call()


@each_way
@pytest.mark.parametrize("name", ROOTS)
def test_a_root_is_found_in_any_units(name, form):
    f, expected = ROOTS[name]
    for call in in_units(f, (-2, 3), form):
        assert call() == pytest.approx(expected, abs=1e-5 if form == "float32" else 1e-13)


@pytest.mark.parametrize("form", ["plain", "solver", "batch", "system"])
@pytest.mark.parametrize(
    "noise",
    [
        lambda t: (t + 1e6) - 1e6 - t,
        lambda t: (t + 1e5) - (t + 3e5) + 2e5,
        lambda t: 1e-10 * np.sin(1e17 * duals.stop_gradient(t)),
    ],
)
def test_noise_is_no_jump_in_any_units(noise, form):
    for call in in_units(lambda t: t + noise(t) - 0.7, (-2, 3), form):
        assert call() == pytest.approx(0.7, abs=1e-8)


def test_a_search_among_poles_ends_on_a_root_or_raises():
    def residual(z):
        return np.tan(z) - z / 2 - 1

    found = []
    for guess in (0.05, 8.25, 10.2, 1.0):
        with contextlib.suppress(duals.DualsError):
            found.append(duals.root(residual, guess))
    assert found and abs(residual(np.array(found))).max() < 1e-8
    with pytest.raises(duals.DualsError, match="pole"):
        duals.root(residual, 1.5, solver=lambda f, _: optimize.brentq(f, 1.4, 2))


@pytest.mark.parametrize("unit", [1e-30, 1e-12])
def test_waves_in_small_units_are_no_noise(unit):
    found = []
    for guess in np.linspace(0, 12, 15):
        with contextlib.suppress(duals.DualsError):
            t = duals.root(lambda z: np.tan(z / unit + 100) - z / unit / 2 - 1, guess * unit) / unit
            assert np.tan(t + 100) == pytest.approx(t / 2 + 1)
            found.append(t)
    assert found


def test_a_small_jump_raises_from_compiled_code():
    slope = duals.jit(duals.grad(lambda a: duals.root(lambda z, a: z + 1e-9 * np.sign(z) - a, 1e-9, a)))
    assert slope(3e-9) == 1
    with pytest.raises(duals.DualsError, match="jumps"):
        slope(0.5e-9)


def test_an_unknown_at_zero_beside_one_in_other_units():
    units = np.array([7.697285515119487e34, 3887321266.755565])  # pivoting then mixes their rounding

    def residual(z):
        s, t = z / units
        return np.stack([6.933018027065604e-44 * (np.sinh(s) + s * s * s), t**3 + t - 3 - 0.1 * np.tanh(s)])

    found = duals.root(residual, units * [2.349727938780907, 1]) / units
    np.testing.assert_allclose(found, [0, float(mp.findroot(lambda t: t**3 + t - 3, 1))], atol=1e-15)
