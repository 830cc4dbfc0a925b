"""The setting of `debug_nans`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import duals

slope = duals.grad(np.sqrt)


def test_it_nests_and_is_restored_after_an_error():
    with duals.debug_nans():
        with pytest.raises(duals.SingularPointError), duals.debug_nans():
            slope(0.0)
        with pytest.raises(duals.SingularPointError):
            slope(0.0)
    assert slope(0.0) == np.inf


def test_it_holds_for_one_thread():
    with ThreadPoolExecutor(1) as pool, duals.debug_nans():
        assert pool.submit(slope, 0.0).result() == np.inf


def test_a_compiled_function_is_checked_inside_and_native_again_after():
    compiled = duals.jit(duals.grad(np.sqrt))
    assert compiled(0.0) == np.inf
    entry = compiled.__call__
    with duals.debug_nans(), pytest.raises(duals.SingularPointError, match="sqrt"):
        compiled(0.0)
    assert compiled(0.0) == np.inf
    assert compiled.__call__ is entry
    assert not duals.jit_report(compiled).fallbacks


def test_a_block_inside_a_compiled_function_is_not_compiled_away():
    @duals.jit
    def f(x):
        with duals.debug_nans():
            return slope(x)

    with pytest.warns(UserWarning, match="debug_nans"):
        assert f(4.0) == 0.25
    with pytest.raises(duals.SingularPointError, match="sqrt"):
        f(0.0)


def test_a_part_of_a_hand_built_number_is_checked_when_it_is_read():
    with duals.debug_nans():
        first, second = np.sqrt(duals.Dual(0.0, 1.0)), duals.HyperDual(0.0, 1.0, 1.0, 0.0) ** 1.5
        assert (first.value, second.eps1, repr(first)) == (0, 0, "Dual(0.0, inf)")
        for number, part in ((first, "tangent"), (second, "eps12")):
            with pytest.raises(duals.SingularPointError, match=r"duals\.jvp"):
                getattr(number, part)


def test_an_input_is_named_by_its_path():
    def f(p):
        return np.sum(p["w"][: p["n"]])

    with duals.debug_nans(), pytest.raises(duals.SingularPointError, match=r"x\['w'\] was already nan"):
        duals.propagate(f, {"n": 2, "w": np.array([1.0, np.nan])}, std={"w": 1})


def test_a_nan_that_pandas_would_skip_is_explained_as_outside_the_block():
    column = pd.Series([1.0, np.nan])
    with duals.debug_nans(), pytest.raises(duals.DerivativeLostError, match="skipping of NaN"):
        duals.grad(lambda t: np.sum(t * column))(2.0)
