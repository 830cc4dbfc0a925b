"""What each script in `examples` prints, against the same problem solved without duals.

A solver often finds its answer with a wrong derivative too, so its steps or its Jacobian are also checked.
"""

import mpmath
import numpy as np
import pytest
from scipy import integrate, linalg, optimize, sparse, stats

from tests.processes import NIST_DATA, ROOT, printed_by
from tests.whole.texts import assert_shows, numbers
from tests.witness import differences, exact

EXAMPLES = ROOT / "examples"


@pytest.fixture
def run(request, tmp_path):
    """Gives the lines printed by the script that the test is named after, and `then` by one more line."""
    code = (EXAMPLES / f"{request.node.name.removeprefix('test_')}.py").read_text("utf-8")
    return lambda *args, then="": printed_by(code + then, tmp_path, *args).splitlines()


def test_every_script_has_a_test():
    scripts = {f"test_{path.stem}" for path in EXAMPLES.glob("*.py")}
    assert scripts and scripts <= globals().keys()


def test_bratu(run):
    *steps, summary = run()
    side = 101
    line = sparse.diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=(side, side)) * (side + 1) ** 2
    laplacian, u = sparse.csc_array(sparse.kronsum(line, line)), np.zeros(side**2)
    assert len(steps) == 6
    for at, step in enumerate(steps):
        residual = laplacian @ u + 6 * np.exp(u)
        assert_shows(step, [at, abs(residual).max()], atol=1e-9)
        u -= sparse.linalg.spsolve(laplacian + sparse.diags_array(6 * np.exp(u)), residual)
    assert_shows(summary.replace(",", ""), [5 * side**2 - 4 * side, side**4, u.max()])


def test_compiled_routine(run):
    *report, summary = run()
    assert "All methods agree" in "\n".join(report)

    # With a = 1 + 8x, -u'' + a u = 1 is its own adjoint problem, so the sensitivity is -u².
    def equation(x, y):
        return [y[1], (1 + 8 * x) * y[0] - 1]

    x = np.linspace(0, 1, 2001)
    u = integrate.solve_bvp(equation, lambda left, right: [left[0], right[0]], x, np.zeros((2, x.size))).sol
    assert_shows(summary, [x[u(x)[0].argmax()]], atol=5e-4)


@pytest.mark.heavy
def test_confidence_band(run, tmp_path):
    def model(t, amplitude, lifetime, background):
        return amplitude * np.exp(-t / lifetime) + background

    t = np.linspace(0, 6, 25)
    rates = model(t, 9, 2.2, 1) + np.random.default_rng(1).normal(0, 0.3, t.size)
    fit, covariance = optimize.curve_fit(model, t, rates, [5, 1, 0], xtol=1e-14, ftol=1e-14)
    lines = run(then="print(band.std.tolist())")
    for line, *expected in zip(lines, fit, np.sqrt(np.diag(covariance)), strict=False):
        assert_shows(line, expected, atol=1e-3)
    slopes = differences(lambda p: model(np.linspace(0, 9, 200), *p), fit)
    np.testing.assert_allclose(
        numbers(lines[-1]), np.sqrt(np.diag(slopes @ covariance @ slopes.T)), rtol=1e-4
    )
    assert (tmp_path / "confidence_band.svg").read_text().count("<svg") == 1


@pytest.mark.heavy
def test_digits(run, tmp_path):
    count, accuracy = numbers(run()[0])
    assert count == 1797 // 4
    assert accuracy >= 96
    assert (tmp_path / "digits_loss.png").read_bytes().startswith(b"\x89PNG")


def test_gaussian_process(run):
    rng = np.random.default_rng(0)
    t = np.sort(rng.uniform(0, 10, 60))
    y = np.sin(t) + rng.normal(0, 0.1, t.size)

    def gradient(logs):
        """Of the negative log likelihood: half the trace of (K⁻¹ - K⁻¹ y yᵀ K⁻¹) dK."""
        amplitude, length, noise = np.exp(logs)
        squares = (np.subtract.outer(t, t) / length) ** 2
        signal, scatter = amplitude**2 * np.exp(-squares / 2), noise**2 * np.eye(t.size)
        inverse = linalg.inv(signal + scatter)
        weights = inverse - np.outer(inverse @ y, inverse @ y)
        return np.array(
            [np.sum(weights * change) / 2 for change in (2 * signal, squares * signal, 2 * scatter)]
        )

    logs = optimize.root(gradient, np.log([1.5, 2, 0.1])).x
    errors = np.exp(logs) * np.sqrt(np.diag(linalg.inv(differences(gradient, logs))))
    for line, value, error in zip(run(), np.exp(logs), errors, strict=True):
        assert_shows(line, [value, error], rtol=1e-4)


def test_heat_conduction(run):
    def profile(parameters):
        step = np.eye(20)
        step[1:-1] += parameters[0] * np.diff(np.eye(20), 2, axis=0)
        return np.linalg.matrix_power(step, 200) @ np.r_[parameters[1], np.full(19, 300)]

    measured = profile([0.21, 380]) + np.random.default_rng(0).normal(0, 0.05, 20)
    diffusivity, wall = fit = optimize.least_squares(lambda p: profile(p) - measured, [0.2, 380]).x
    summary, jacobian = run(then="print(fit.jac.tolist())")
    assert_shows(summary, [diffusivity, 0.21, wall, 380], rtol=1e-6)
    np.testing.assert_allclose(numbers(jacobian), differences(profile, fit).ravel(), rtol=1e-4, atol=1e-6)


def test_hyperelasticity(run):
    *steps, stretched, modulus = run()
    mu, lam = 0.4, 4.0

    def stress(stretch, volume):
        return mu * (stretch - 1 / stretch) + lam * np.log(volume) / stretch

    length, width = np.linspace(1, 2, 10_000), np.ones(10_000)
    for at, step in enumerate(steps):
        sideways = stress(width, length * width**2)
        assert_shows(step, [at, abs(sideways).max()], atol=1e-12)
        width -= sideways / (mu + (mu + lam * (2 - np.log(length * width**2))) / width**2)
    assert numbers(steps[-1])[1] <= 1e-12
    pull = stress(length, length * width**2)
    assert_shows(stretched, [width[-1], pull[-1]])
    assert_shows(modulus, [pull[1] / (length[1] - 1), mu * (3 * lam + 2 * mu) / (lam + mu)])


def test_kepler(run):
    def velocity(days, amplitude, period, e):
        anomaly = mean = 2 * np.pi * days / period
        for _ in range(60):
            anomaly = mean + e * np.sin(anomaly)
        true_anomaly = 2 * np.arctan(np.sqrt((1 + e) / (1 - e)) * np.tan(anomaly / 2))
        return amplitude * (np.cos(true_anomaly) + e)

    rng, truth = np.random.default_rng(0), [55, 31, 0.4]
    days = rng.uniform(0, 100, 200)
    fit, covariance = optimize.curve_fit(
        velocity, days, velocity(days, *truth) + rng.normal(0, 2, 200), truth
    )
    *lines, jacobian = run(then="print(duals.curve_jacobian(velocity)(days, 55.0, 31.0, 0.4).tolist())")
    slopes = differences(lambda parameters: velocity(days, *parameters), truth)
    np.testing.assert_allclose(numbers(jacobian), slopes.ravel(), atol=1e-7)
    for line, *expected in zip(lines, truth, fit, np.sqrt(np.diag(covariance)), strict=True):
        assert_shows(line, expected, atol=1e-4)


@pytest.mark.skipif(not NIST_DATA.is_dir(), reason=f"NIST's data sets are not in {NIST_DATA}")
def test_nist(run):
    _, _, *rows, summary = run(NIST_DATA)
    errors = np.array([row.split()[1:4] for row in rows], float)  # from the certified values
    assert errors.shape == (27, 3)
    assert (errors <= [1e-6, 1e-6, 1e-8]).all()
    assert summary.startswith("27 of 27")


def test_option_greeks(run):
    spot, volatility, years, strike, rate = 105, 0.25, 0.5, 100, 0.03
    spread = volatility * years**0.5
    d1 = (np.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    delta, density = stats.norm.cdf(d1), stats.norm.pdf(d1)
    bond = strike * np.exp(-rate * years) * stats.norm.cdf(d1 - spread)
    theta = -spot * density * spread / (2 * years) - rate * bond
    price, greeks = run()
    assert_shows(price, [spot * delta - bond])
    assert_shows(greeks, [delta, density / (spot * spread), spot * density * years**0.5, theta])


def test_pade(run):
    def f(x):
        return mpmath.log1p(x) / mpmath.sqrt(1 + x / 2)

    with mpmath.workdps(60):
        series = mpmath.taylor(f, 0, 16)
        top, bottom = mpmath.pade(series, 8, 8)
        for line, x in zip(run(), (0.5, 2.0, 5.0), strict=True):
            above, below, total = (sum(c * x**k for k, c in enumerate(p)) for p in (top, bottom, series))
            assert_shows(line, np.array([x, f(x), above / below, total], float), rtol=1e-8)


def test_parallel_sensitivities(run):
    def spread(u):
        return 0.6 * u + 0.2 * (np.roll(u, 1) + np.roll(u, -1))

    states = [np.exp(-(np.linspace(-20, 20, 200) ** 2))]
    for _ in range(299):
        states.append(spread(u := states[-1]) + 0.05 * u * (1 - u))
    adjoint, effect = np.ones(200), np.zeros(200)
    for u in reversed(states):
        effect += adjoint * u * (1 - u)
        adjoint = spread(adjoint) + 0.05 * (1 - 2 * u) * adjoint
    summary, found = run(then="if __name__ == '__main__': print(effect.tolist())")
    assert_shows(summary, [effect[100:].argmax()])
    np.testing.assert_allclose(numbers(found), effect[100:], rtol=1e-10)


def test_pharmacokinetics(run):
    def level(t, doses, absorption, clearance, volume):
        """Bateman's function, summed over the doses."""
        since, elimination = np.subtract.outer(t, doses).clip(0), clearance / volume
        curves = np.exp(-elimination * since) - np.exp(-absorption * since)
        return 100 * absorption / (volume * (absorption - elimination)) * curves.sum(-1)

    def dose_times(p):
        doses = [0, 8, 16]
        for _ in range(3):
            doses.append(optimize.brentq(lambda t: level(t, doses, *p) - 2, doses[-1] + 2, 60, xtol=1e-14))
        return doses

    def logs(p):
        return np.log(level(np.arange(0.5, 60, 1.5), dose_times(p), *p))

    truth = [1.1, 2.8, 30]
    measured = logs(truth) + np.random.default_rng(0).normal(0, 0.05, 40)
    fit, covariance = optimize.curve_fit(lambda _, *p: logs(p), None, measured, truth, xtol=1e-14, ftol=1e-14)
    *lines, jacobian = run(then="print(duals.jacobian(residual)(truth).tolist())")
    for line, *expected in zip(lines[:3], fit, np.sqrt(np.diag(covariance)), truth, strict=True):
        assert_shows(line, expected, atol=1e-4)
    shifts = differences(dose_times, fit)[3:]
    errors = np.sqrt(np.diag(shifts @ covariance @ shifts.T))
    for line, *expected in zip(lines[3:], dose_times(fit)[3:], errors, strict=True):
        assert_shows(line, expected, atol=1e-4)
    np.testing.assert_allclose(numbers(jacobian), differences(logs, truth, 1e-4).ravel(), atol=1e-6)


def test_quickstart(run):
    lines = run()
    shown = (line for line in lines if line.startswith(("  duals", "  fitted")))
    first, second, gradient, fitted, epidemic = shown
    assert_shows(first, [exact(lambda t: mpmath.sin(t) ** 2 + 2 * mpmath.cos(t), [0.7], [1])])
    assert_shows(second, [exact(lambda t: mpmath.exp(t**2), [0.7], [2])])
    assert_shows(gradient, [-18, -8])

    def model(t, amplitude, decay, frequency):
        return amplitude * np.exp(-decay * t) * np.cos(frequency * t)

    t, truth = np.linspace(0, 5, 100), [2, 0.4, 3]
    measured = model(t, *truth) + np.random.default_rng(0).normal(0, 0.05, 100)
    np.testing.assert_allclose(numbers(fitted), optimize.curve_fit(model, t, measured, truth)[0], atol=6e-4)

    def ill(days, infection, recovery):
        def rates(y, t):
            return np.array([[-1, 0], [1, -1]]) @ [infection * y[0] * y[1], recovery * y[1]]

        return integrate.odeint(rates, [0.99, 0.01], np.r_[0, days], rtol=1e-12, atol=1e-12)[1:, 1]

    days, truth = np.arange(1, 41), [0.5, 0.15]
    measured = ill(days, *truth) + np.random.default_rng(0).normal(0, 0.01, 40)
    assert_shows(epidemic, optimize.curve_fit(ill, days, measured, truth)[0], atol=1e-5)


def test_stiff_kinetics(run):
    def rates(t, y):
        return np.array([[-1, 1, 0], [1, -1, -1], [0, 0, 1]]) @ [
            0.04 * y[0],
            1e4 * y[1] * y[2],
            3e7 * y[1] ** 2,
        ]

    end = integrate.solve_ivp(rates, (0, 1e5), [1, 0, 0], "LSODA", rtol=1e-9, atol=1e-15).y[:, -1]
    *lines, jacobian = run(then="print(jac(0.0, np.array([1.0, 2.0, 3.0]), constants).tolist())")
    for line, method in zip(lines, ("BDF", "Radau"), strict=True):
        assert line.startswith(method)
        np.testing.assert_allclose(numbers(line)[:3], end, rtol=1e-4)
    assert_shows(jacobian, [-0.04, 3e4, 2e4, 0.04, -3e4 - 12e7, -2e4, 0, 12e7, 0])


@pytest.mark.heavy
def test_topology(run, tmp_path):
    then = """
print(element[0].tolist())
filtered = density(design)
matrix = sparse.csc_array((np.kron(1e-6 + filtered.ravel() ** 3, element.ravel()), (rows, columns)))
u = np.zeros(unknowns.size)
u[free] = spsolve(matrix[np.ix_(free, free)], load)
energies = np.einsum("ei,ij,ej->e", u[cells], element, u[cells]).reshape(design.shape)
by_hand = density(-3 * filtered**2 * energies)  # the problem and the filter are both self-adjoint
print(abs(objective(design)[1] - by_hand).max() / abs(by_hand).max())
"""
    compliances, volume, slopes, stiffnesses, error = run(then=then)
    before, after = numbers(compliances)
    # Timoshenko's beam, twice as long as it is high, with a shear coefficient of 5/6.
    assert before == pytest.approx((4 * 2**3 + 2 * 2.6 * 6 / 5) / 0.4**3, rel=0.05)
    assert after <= before / 6
    assert_shows(volume, [40])
    assert_shows(slopes, [-3 * after] * 2, rtol=1e-3)  # the stiffness is cubic in the densities
    nu = 0.3
    closed_form = [
        12 - 4 * nu,
        3 + 3 * nu,
        -6 - 2 * nu,
        9 * nu - 3,
        4 * nu,
        3 - 9 * nu,
        2 * nu - 6,
        -3 - 3 * nu,
    ]
    np.testing.assert_allclose(numbers(stiffnesses), np.divide(closed_form, 24 * (1 - nu**2)))
    assert float(error) <= 1e-8
    assert (tmp_path / "topology.svg").read_text().count("<svg") == 1


@pytest.mark.heavy
def test_wave_inversion(run, tmp_path):
    then = """
report, direction = duals.jit_report(objective), (true - start).ravel()
print(report.variants, len(report.fallbacks), len(report.unrolled))
value, gradient = objective(start.ravel())
print(value, gradient @ direction)
print(*(misfit(start.ravel() + step * direction) for step in (0, 1e-4, -1e-4, 1)))
"""
    misfits, errors, *_, report, compiled, plain = run(then=then)
    value, ahead, behind, of_noise = numbers(plain)
    np.testing.assert_allclose(numbers(compiled), [value, (ahead - behind) / 2e-4], rtol=1e-6)
    assert_shows(report, [1, 0, 0])
    assert numbers(misfits)[0] == pytest.approx(value, abs=1e-3)
    assert numbers(misfits)[1] <= 1.5 * of_noise
    before, after = numbers(errors)
    assert after <= before / 5
    assert (tmp_path / "wave_inversion.png").read_bytes().startswith(b"\x89PNG")
