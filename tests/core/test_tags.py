"""Each run of an interpreter has numbers of its own, which end with it."""

import numpy as np
import pytest

import duals

SLOPES = {
    "forward": lambda f: duals.grad(f, mode="forward"),
    "reverse": lambda f: duals.grad(f, mode="reverse"),
    "series": lambda f: lambda x: duals.taylor(f, 3)(x)[1],
    "hand-built": lambda f: lambda x: f(duals.Dual(x, 1.0)).tangent,
}


@pytest.mark.parametrize("outer", SLOPES)
@pytest.mark.parametrize("inner", ["forward", "reverse", "series"])
def test_an_older_number_is_a_constant_to_a_newer_run(inner, outer):
    def f(x):
        return x * SLOPES[inner](lambda y: x * y * y + y * x + x)(2.0)  # 5 x²

    assert SLOPES[outer](f)(3.0) == 30


@pytest.mark.parametrize("way", ["forward", "reverse", "series"])
def test_a_run_that_fails_ends_its_numbers_and_no_others(way):
    kept = []

    def failing(y):
        kept.append(y)
        raise KeyError

    def f(x):
        with pytest.raises(KeyError):
            SLOPES[way](failing)(x)
        return x * x

    assert SLOPES[way](f)(3.0) == 6
    with pytest.raises(duals.DualsError, match="already returned"):
        np.sin(kept[0])
