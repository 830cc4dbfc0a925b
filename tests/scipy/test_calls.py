"""Each call in the table of what works, against differences of the plain call; and each that is refused."""

import numpy as np
import pytest
import scipy

import duals
from tests.scipy.calls import SUBPACKAGES, table
from tests.witness import MODES, differences

VERSION = np.lib.NumpyVersion(scipy.__version__)


def each(which):
    cases = {f"{x}.{name}": case for x in SUBPACKAGES for name, case in table(x, which).items()}
    return pytest.mark.parametrize("case", cases.values(), ids=list(cases))


def assert_close(got, want, tolerance):
    assert np.shape(got) == np.shape(want)
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * (np.abs(want).max() + 1e-2))


def point(case):
    if f"{case.since}.0" > VERSION:
        pytest.skip(f"needs SciPy {case.since}")
    return np.array(case.x, float)


@each("WORKS")
def test_the_slope_and_the_curvature(case):
    f, x = case.f, point(case)
    slope = differences(f, x)
    assert slope.any()
    for mode in MODES:
        value, jacobian = duals.value_and_jacobian(f, mode=mode)(x)
        assert_close(value, f(x), 1e-11)
        assert_close(jacobian, slope, case.tolerance)
    along, weights = np.cos(1.0 + np.arange(x.size)), np.cos(np.arange(value.size)).reshape(value.shape)
    steps = np.array([-3, -2, -1, 0, 1, 2, 3]) * (step := 2e-3)
    samples = [np.sum(weights * f(x + t * along)) for t in steps]
    second = np.dot([2, -27, 270, -490, 270, -27, 2], samples) / (180 * step**2)
    curvature = duals.hvp(lambda x: np.sum(weights * f(x)))(x, along) @ along
    assert abs(curvature - second) <= 100 * case.tolerance * (abs(second) + np.abs(value).max() + 1e-2)


@pytest.mark.heavy
@each("WORKS")
def test_compiled_code_serves_other_points(case):
    f, x = case.f, point(case)
    compiled = duals.jit(duals.value_and_jacobian(f))
    for at in (x, x * 1.001 + 1e-4):
        value, jacobian = compiled(at)
        assert_close(value, f(at), 1e-10)
        assert_close(jacobian, differences(f, at), case.tolerance)
    report = duals.jit_report(compiled)
    assert (report.variants, report.fallbacks) == (1, ())
    assert not (case.is_native and report.numpy_calls)


@each("REFUSED")
def test_what_has_no_rule_is_refused(case):
    x = point(case)
    case.f(x)
    for mode in MODES:
        with pytest.raises(duals.DerivativeLostError):
            duals.jacobian(case.f, mode=mode)(x)
