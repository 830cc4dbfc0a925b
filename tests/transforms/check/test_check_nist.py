import runpy

import numpy as np
import pytest

import duals
from tests.processes import NIST_DATA, ROOT

NIST = runpy.run_path(str(ROOT / "examples" / "nist.py"))

pytestmark = pytest.mark.skipif(not NIST_DATA.is_dir(), reason=f"NIST's data sets are not in {NIST_DATA}")


@pytest.mark.parametrize("name", NIST["MODELS"])
def test_no_false_alarm_at_the_certified_parameters(name):
    problem = NIST["load"](NIST_DATA, name)
    # At the optimum, the gradient of the sum of squares is all cancellation.
    for f in (problem.residual, lambda b: np.sum(problem.residual(b) ** 2)):
        report = duals.check(f, problem.certified, order=2)  # which checks order 1 first
        assert report, report


@pytest.mark.parametrize("name", NIST["MODELS"])
def test_a_column_off_by_a_thousandth_is_found(name):
    problem = NIST["load"](NIST_DATA, name)

    def leaky(b):
        b[-1] = 0.999 * b[-1] + 0.001 * duals.stop_gradient(b[-1])
        return problem.residual(b)

    report = duals.check(leaky, problem.certified)
    assert (report.verdict, report.alone) == ("wrong", "differences")
    assert report.worst.endswith(f"x[{problem.certified.size - 1}]")
