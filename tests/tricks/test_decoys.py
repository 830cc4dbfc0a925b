"""SciPy's own `logsumexp` and its kin, which reach our composites through a decoy."""

import numpy as np
import pytest
import scipy
from scipy import special

import duals
from tests.scipy.checks import GRID, assert_derivatives

# Earlier versions strip every subclass from the arguments of logsumexp.
needs_subclasses = pytest.mark.skipif(
    np.lib.NumpyVersion(scipy.__version__) < "1.16.0", reason="SciPy before 1.16 needs duals.adapt"
)


@needs_subclasses
def test_logsumexp_of_hand_built_numbers():
    result = special.logsumexp(duals.Dual(np.zeros(2), np.array([1.0, 3.0])))
    assert (result.value, result.tangent) == (np.log(2), 2)


def test_softmax_of_a_list():
    assert_derivatives(lambda x: special.softmax([x[0], x[2], x[1]]), GRID[0])


@needs_subclasses
def test_one_call_leaves_nothing_for_the_next():
    for slopes in ([1.0, 3.0], [5.0, -1.0]):
        assert special.logsumexp(duals.Dual(np.zeros(2), np.array(slopes))).tangent == np.mean(slopes)
        assert special.logsumexp(np.zeros(2)) == pytest.approx(np.log(2))
