"""Dual and HyperDual, built by hand."""

import copy
import math
import operator
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import duals
from duals import Dual, HyperDual
from tests.witness import differences

POINTS = [(1.7, 0.6), (np.array([1.7, 2.3]), np.array([0.6, 0.9]))]
each_point = pytest.mark.parametrize(("a", "b"), POINTS, ids=["scalar", "array"])
UFUNCS = {
    ufunc.__name__: ufunc
    for ufunc in vars(np).values()
    if isinstance(ufunc, np.ufunc) and any(types.startswith("d") for types in ufunc.types)
}


def seeded(x, slope=1.0):
    return Dual(x, slope + 0 * x), HyperDual(x, slope + 0 * x, slope + 0 * x, 0 * x)


@each_point
@pytest.mark.parametrize("prefix", ["", "i"])
@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "pow", "mod", "floordiv"])
@pytest.mark.parametrize("slopes", [(1, 0), (0, 1), (1, -0.5)])
def test_operators(name, prefix, slopes, a, b):
    def plain(t):
        return getattr(operator, name)(a + slopes[0] * t, b + slopes[1] * t)

    first, second = differences(plain, 0.0), differences(lambda t: differences(plain, t), 0.0)
    for kind in (0, 1):
        left, right = (seeded(x, s)[kind] if s else copy.copy(x) for x, s in zip((a, b), slopes, strict=True))
        if prefix and not slopes[0] and np.ndim(a) and name != "floordiv":
            with pytest.raises(duals.DerivativeLostError):
                getattr(operator, prefix + name)(left, right)
            continue
        y = getattr(operator, prefix + name)(left, right)
        assert (y is left) == bool(prefix and np.ndim(a))
        assert_allclose(getattr(y, "value", y), plain(0))
        assert_allclose(getattr(y, "eps1" if kind else "tangent", 0), first, atol=1e-9)
        assert_allclose(getattr(y, "eps12", 0), kind * second, atol=1e-6)


def test_unary_operators_divmod_and_matmul():
    x = Dual(-2.5, 1.0)
    assert [y.tangent for y in (-x, +x, abs(x), divmod(x, 2)[1], divmod(6, -x)[1])] == [-1, 1, -1, 1, 2]
    a, v = np.array([[1.0, 2], [3, 4]]), np.array([[0.0, 1], [5, 2]])
    m = Dual(a, v)
    assert_array_equal((a @ m).tangent, a @ v)
    m @= m
    assert_array_equal(m.tangent, a @ v + v @ a)


@each_point
@pytest.mark.parametrize("name", ["lt", "le", "eq", "ne", "ge", "gt"])
def test_comparisons_see_values_only(name, a, b):
    compare = getattr(operator, name)
    for x, same in zip(seeded(a), seeded(a, 5.0), strict=True):
        assert_array_equal(compare(x, same), compare(a, a), strict=True)
        assert_array_equal(compare(b, x), compare(b, a), strict=True)
        with pytest.raises(TypeError, match="unhashable"):
            hash(x)


@pytest.mark.parametrize("name", UFUNCS)
def test_every_real_ufunc(name):
    ufunc = UFUNCS[name]
    x = np.array([[0.31, 0.43], [0.67, 0.83]]) + (name == "arccosh")

    def results(x):
        found = ufunc(*(x, 3 if name == "ldexp" else 0.9 - 0.7 * x)[: ufunc.nin])
        return found if isinstance(found, tuple) else (found,)

    for at, y in enumerate(results(Dual.variables(x))):
        assert_allclose(getattr(y, "value", y), results(x)[at], rtol=1e-14, strict=True)
        slopes = differences(lambda x, at=at: results(x)[at] * 1.0, x).reshape(*y.shape, 4)
        assert_allclose(getattr(y, "partials", 0), slopes, atol=1e-8)


@pytest.mark.parametrize("name", sorted({*duals.__all__} & {*UFUNCS, "abs"}))
def test_typed_functions_are_numpys(name):
    typed, ufunc = getattr(duals, name), getattr(np, name)
    x, rest = 1.4 if name == "arccosh" else 0.4, (0.3,) * (ufunc.nin - 1)
    assert typed(x, *rest) == ufunc(x, *rest)
    slope = differences(lambda x: ufunc(x, *rest), x)
    assert_allclose(typed(Dual(x, 1.0), *rest).tangent, slope, atol=1e-9)
    assert_allclose(typed([Dual(x, 1.0), x], *rest).tangent, [slope, 0], atol=1e-9)


def test_text():
    assert repr(Dual(1, 2)) == str(Dual(1, 2)) == "Dual(1.0, 2.0)"
    assert f"{HyperDual(1, 2, 3, 4):.1e}" == "HyperDual(1.0e+00, 2.0e+00, 3.0e+00, 4.0e+00)"
    assert f"{Dual([1, 2], [3, 4]):.1f}" == "Dual([1.0, 2.0], [3.0, 4.0])"
    assert repr(Dual.variables([1, 2])[0]) == "Dual(1.0, partials=array([1., 0.]))"


def test_scalars_divide_by_zero_as_numpy_does():
    with pytest.warns(RuntimeWarning, match="divide"):
        assert (1 / Dual(0.0, 1.0)).value == math.inf


def test_parts_are_copied_in_and_out():
    a = np.ones(2)
    x = Dual(a, a)
    a[0] = x.value[1] = x.tangent[1] = 9
    x[0] += 1
    assert (x.value.tolist(), x.tangent.tolist(), a.tolist()) == ([2, 1], [1, 1], [9, 1])


def test_only_a_dual_inside_another_nests():
    assert (Dual(2.0, 1.0) * Dual(3.0, 1.0)).tangent == 5
    assert (Dual(Dual(2.0, 1.0), 1.0) ** 3).tangent.tangent == 12
    assert duals.grad(lambda x: (x * Dual(x, 1.0) ** 2).tangent)(3.0) == 12
    assert duals.grad(lambda x: x**3)(Dual(2.0, 1.0)).tangent == 12


@pytest.mark.parametrize("other", [Dual.variables(1.0), Dual(1.0, 1.0), HyperDual(1, 1, 1, 0)], ids=repr)
def test_unrelated_perturbations_do_not_mix(other):
    with pytest.raises(duals.DualsError, match="do not mix"):
        Dual.variables(2.0) * other


@pytest.mark.parametrize(
    "x", [*seeded(2.0), *seeded(np.ones(2)), Dual.variables([1, 2]), Dual(Dual(1, 2), 3)], ids=repr
)
def test_copies_still_mix_and_pickles_name_public_classes(x):
    assert b"duals._" not in pickle.dumps(x)
    for twin in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x)):
        assert repr(twin * x) == repr(x * x)
