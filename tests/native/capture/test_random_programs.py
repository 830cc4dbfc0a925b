"""Random programs with Python's loops give the results of the plain call."""

import runpy
import warnings

import numpy as np
import pytest

import duals
from tests.native.capture.checks import assert_close, differences, inputs, second_differences
from tests.native.capture.programs import loop_source
from tests.staging import assert_compiled_whole


def loaded(source, path):
    path.write_text(source)
    return runpy.run_path(str(path))["f"]


def compiled_and_checked(f, seed):
    """`f` itself, and one of its derivatives."""

    def total(p, data):
        return np.sum(np.sin(f(p, data)))

    derivative, of, reference, step, tolerance = {
        3: (duals.jacobian, f, differences, 1e-6, 1e-5),
        6: (duals.hessian, total, second_differences, 1e-4, 1e-3),
    }.get(seed % 8, (duals.grad, total, differences, 1e-6, 1e-5))
    calls, value, slope = inputs(3, seed, trips=36), duals.jit(f), duals.jit(derivative(of))
    for call in calls:
        assert_close(value(*call), f(*call), 1e-9)
    for call in calls[:2]:
        got, (coarse, fine) = slope(*call), (reference(of, *call, step=h) for h in (step, step / 3))
        if np.allclose(coarse, fine, rtol=0, atol=tolerance / 3):  # or else a branch changes within the step
            assert_close(got, fine, tolerance)
    return value, slope


@pytest.mark.parametrize("seed", range(7))
@pytest.mark.parametrize("style", ["plain", "branches", "jumps"])
def test_compiles_whole(style, seed, tmp_path):
    for compiled in compiled_and_checked(loaded(loop_source(seed, style), tmp_path / "program.py"), seed):
        assert_compiled_whole(compiled)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("style", ["aliases", "hidden"])
def test_right_in_any_way(style, seed, tmp_path):
    f = loaded(loop_source(seed, style), tmp_path / "program.py")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "duals.jit runs")
        reports = list(map(duals.jit_report, compiled_and_checked(f, seed)))
    assert all(report.variants or report.fallbacks for report in reports)
