import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

import duals
from duals._array import views
from tests.programs import in_layout_of, view_program
from tests.witness import MODES, differences


@settings(max_examples=300)
@example(seed=5521)  # an integer beside an index array in Fortran order
@given(seed=st.integers(0, 2**32 - 1))
def test_views_and_writes_match_plain_numpy(seed):
    program, x = view_program(seed)
    before = x.copy()
    v = np.random.default_rng(seed).uniform(-1, 1, x.shape)
    slope = differences(lambda t: program(in_layout_of(x, x + t * v)), 0.0)
    for mode in MODES:
        value, jacobian = duals.value_and_jacobian(program, mode=mode)(x)
        np.testing.assert_allclose(value, program(in_layout_of(x, x)), rtol=1e-12, atol=1e-13)
        np.testing.assert_allclose(np.tensordot(jacobian, v, x.ndim), slope, rtol=1e-7, atol=1e-8)
    np.testing.assert_array_equal(x, before)


def test_slivers_gathered_from_the_cell_match_plain_numpy(monkeypatch):
    monkeypatch.setattr(views, "_FEW_SLIVERS", 0)
    monkeypatch.setattr(views, "_SLIVER_RATIO", 1)
    for seed in range(150):
        test_views_and_writes_match_plain_numpy.hypothesis.inner_test(seed)


@settings(max_examples=60)
@given(seed=st.integers(0, 2**32 - 1))
def test_views_and_writes_nest(seed):
    program, x = view_program(seed)

    def f(x):
        return np.sum(np.sin(program(x)))

    expected = duals.hessian(f, mode="forward")(x)
    for outer, inner in [("forward", "reverse"), ("reverse", "forward"), ("reverse", "reverse")]:
        second = duals.jacobian(duals.grad(f, mode=inner), mode=outer)(x)
        np.testing.assert_allclose(second, expected, rtol=1e-9, atol=1e-10)
