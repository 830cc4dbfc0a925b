"""Each run of an interpreter has numbers of its own, which end with it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import duals
from tests.witness import MODES, each_mode

X = np.array([1.0, 2.0])
total = duals.grad(np.sum)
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


@each_mode
@pytest.mark.parametrize("use", [np.sin, float, bool, total, lambda x: duals.grad(lambda y: x)(1)])
def test_leaked_numbers_raise(use, mode):
    kept = []
    duals.grad(lambda x: kept.extend([x, duals.Dual(1, 1)]) or x, mode=mode)(1)
    for number in kept:
        assert "leaked" in repr(number)
        with pytest.raises(duals.DualsError, match="already returned"):
            use(number)


@each_mode
@pytest.mark.parametrize("kind", [KeyboardInterrupt, ValueError])
def test_an_interruption_leaves_the_library_and_the_input_intact(kind, mode):
    def f(x):
        x[0] = 9
        raise kind

    before, x = duals.Dual(2, 1), X.copy()
    with pytest.raises(kind) as caught:
        duals.hessian(f, mode=mode)(x)
    assert caught.traceback[-1].name == "f"
    assert x.tolist() == [1, 2] and total(x).tolist() == [1, 1]
    assert (before * duals.Dual(3, 1)).tangent == 5


def test_eight_threads_of_nested_transforms():
    def slope(n):
        def f(x):
            inner = duals.grad(lambda y: sum(x * y**2 for _ in range(30)), mode=MODES[n % 2])
            return inner(x) + (x * duals.Dual(x, 1.0)).tangent

        return duals.grad(f, mode=MODES[n // 2 % 2])(n)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(slope, range(64))) == [120 * n + 1 for n in range(64)]
