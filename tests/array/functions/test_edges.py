"""Zeros, ties, NaN, extreme ranges and misuse, against closed forms."""

import itertools
import math
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

import duals
from tests.witness import each_mode

NAN = math.nan


def product_without(x, *skipped):
    """A derivative of the product of `x`, in exact arithmetic."""
    if len(set(skipped)) < len(skipped) or max(skipped) >= len(x):
        return 0.0
    return float(math.prod(Fraction(entry) for at, entry in enumerate(x) if at not in skipped))


@each_mode
@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("x", [[5, 0, -3, 2, 7], [0, 7, 0, 2, 3], [0, 0, 4, 0, 2], [0] * 5, [0, 3], [0]])
def test_products_with_zeros_at_every_order(x, order, mode):
    prod, cumprod = np.prod, np.cumprod
    for _ in range(order):
        prod, cumprod = duals.jacobian(prod, mode=mode), duals.jacobian(cumprod, mode=mode)
    whole, running = prod(x), cumprod(x)
    for at in itertools.product(range(len(x)), repeat=order):
        assert whole[at] == product_without(x, *at)
        assert list(running[:, *at]) == [product_without(x[: end + 1], *at) for end in range(len(x))]


@each_mode
@pytest.mark.parametrize(
    "x",
    [
        [1e-200, 1e-100, 1e200, 1e200],
        [1e200, 1e100, 1e-200, 1e-200],
        [1e-200, 0, 1e200, 1e200],
        [1e-300, 1e-300, 2.0],
        [1e300, 1e-300, 1e300, 1e-300, 3.0],
    ],
)
def test_products_keep_the_range_of_numpys(x, mode):
    for f in (np.prod, lambda x: np.cumprod(x)[-1]):
        expected = [product_without(x, at) for at in range(1, len(x))]
        np.testing.assert_allclose(duals.grad(f, mode=mode)(x)[1:], expected, rtol=1e-14)


def test_long_products_and_convolutions_need_linear_memory():
    x = 1 + np.cos(np.arange(20_000)) / 1e3
    tracemalloc.start()
    slopes = duals.grad(lambda x: np.prod(x) + np.cumprod(x).sum() + np.convolve(x, x[:2000]).sum())(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    expected = (x.prod() + np.cumprod(x)[::-1].cumsum()[::-1]) / x + x[:2000].sum()
    expected[:2000] += x.sum()
    np.testing.assert_allclose(slopes, expected, rtol=1e-11)
    assert peak < 100 * x.nbytes


KINKS = [
    (np.max, [2, 1, 2, 2], [1 / 3, 0, 1 / 3, 1 / 3]),
    (np.min, [1, 1, 2], [0.5, 0.5, 0]),
    (np.nanmax, [2, NAN, 2], [0.5, 0, 0.5]),
    (np.maximum.reduce, [3, 3], [0.5, 0.5]),
    (np.ptp, [1, 1], [0, 0]),
    (np.std, [2, 2, 2], [0, 0, 0]),
    (np.median, [1, 1, 3], [0, 1, 0]),
    (lambda x: np.sum(np.sort(x) ** 2), [3, 1, 3], [6, 2, 6]),
    (lambda x: np.clip(x, 0, None).sum(), [0, 1, -1], [1, 1, 0]),
    (lambda x: np.interp(x, [0, 1, 2], [0, 1, 4]).sum(), [0, 1, 2], [1, 3, 3]),
]


@each_mode
@pytest.mark.parametrize(("f", "x", "expected"), KINKS)
def test_kinks_follow_the_convention_and_strict_refuses_them(f, x, expected, mode):
    np.testing.assert_allclose(duals.grad(f, mode=mode)(x), expected)
    with duals.strict(), pytest.raises(duals.DualsError, match="convention"):
        duals.grad(f, mode=mode)(x)


@each_mode
@pytest.mark.parametrize(
    "f",
    [np.max, np.median, np.std, np.prod, np.maximum.accumulate, lambda x: np.corrcoef(x, x**2), np.nanmean],
)
def test_strict_accepts_smooth_points(f, mode):
    x = [1.0, 0.0, 5.0, 0.0, 3.0]
    expected = duals.jacobian(f, mode=mode)(x)
    with duals.strict():
        np.testing.assert_array_equal(duals.jacobian(f, mode=mode)(x), expected)


@each_mode
def test_squared_std_has_its_curvature_at_zero_spread(mode):
    hessian = duals.hessian(lambda x: np.std(x) ** 2, mode=mode)([2.0, 2.0, 2.0])
    np.testing.assert_allclose(hessian, 2 / 3 * (np.eye(3) - 1 / 3))


DATA = np.array([2.0, NAN, 5.0, 3.0])
KNOWN = ~np.isnan(DATA)
SKIPPING = [(getattr(np, "nan" + name), getattr(np, name)) for name in ["sum", "prod", "mean", "var", "std"]]
SKIPPING += [(lambda x, f=f: f(x, where=KNOWN), f) for f in (np.sum, np.prod, np.mean, np.var, np.std)]
SKIPPING += [(np.nanmax, np.max), (np.nanmedian, np.median), (lambda x: np.nancumprod(x)[-1], np.prod)]


@each_mode
@pytest.mark.parametrize(("skipping", "ordinary"), SKIPPING)
def test_a_discarded_nan_poisons_nothing(skipping, ordinary, mode):
    x = np.array([1.0, 2.0, 3.0, 4.0])
    for transform in (duals.grad, duals.hessian):
        expected = transform(lambda x: ordinary(x[KNOWN] * DATA[KNOWN]) ** 2)(x)
        got = transform(lambda x: skipping(x * DATA) ** 2, mode=mode)(x)
        np.testing.assert_allclose(got, expected, atol=1e-12)


@each_mode
def test_a_nan_reaches_only_its_own_part_of_a_convolution(mode):
    signal = np.array([*range(1, 9), NAN])
    slopes = duals.grad(lambda k: np.convolve(signal, k, "valid")[0], mode=mode)(np.ones(6))
    np.testing.assert_array_equal(slopes, signal[5::-1])


@each_mode
@pytest.mark.parametrize("f", [np.sum, np.prod, np.cumsum, np.cumprod, np.sort, np.diff, np.diag, np.flip])
def test_empty_arrays(f, mode):
    value, jacobian = duals.value_and_jacobian(lambda x: f(x[:0]), mode=mode)(np.ones(2))
    np.testing.assert_array_equal(value, f(np.ones(0)), strict=True)
    np.testing.assert_array_equal(jacobian, np.zeros((*np.shape(value), 2)), strict=True)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.copyto(np.zeros(3), x),
        lambda x: np.add.at(np.zeros(3), [0, 0, 1], x),
        lambda x: np.maximum.at(np.zeros(3), [0, 0, 1], x),
        lambda x: np.putmask(np.zeros(3), [1, 0, 1], x),
        lambda x: np.put_along_axis(np.zeros(3), np.array([0]), x[0], 0),
        lambda x: np.cumsum(x, 0, None, np.zeros(3)),
        lambda x: np.pad(x, 1, lambda *arguments: None),
        lambda x: np.arange(x[0], 5, like=x),
        lambda x: x.tobytes(),
        lambda x: x.view(np.int64),
    ],
)
def test_a_step_that_would_drop_the_derivative_raises(f):
    with pytest.raises(duals.DerivativeLostError):
        f(duals.Dual(np.ones(3), np.ones(3)))


@pytest.mark.parametrize(
    ("f", "kind"),
    [
        (lambda x: np.max(x, where=x > 0), ValueError),
        (lambda x: np.max(x[:0]), ValueError),
        (lambda x: np.sum(x, where=np.ones((2, 3), bool)), ValueError),
        (lambda x: np.mean(x, 1), np.exceptions.AxisError),
        (lambda x: np.average(x, weights=[1, -1, 0]), ZeroDivisionError),
        (lambda x: np.einsum("i,i", x, x[:2]), ValueError),
        (lambda x: np.tensordot(x, x[:2], 1), ValueError),
        (lambda x: np.quantile(x, 1.5), ValueError),
        (lambda x: np.split(x, 2), ValueError),
        (lambda x: np.take(x, 3), IndexError),
        (lambda x: np.pad(x, -1), ValueError),
        (lambda x: np.diag(x).diagonal().fill(0), ValueError),
    ],
)
def test_what_numpy_refuses_is_refused_alike(f, kind):
    with pytest.raises(kind):
        f(np.ones(3))
    with pytest.raises(kind):
        duals.jvp(f, np.ones(3), np.ones(3))


def test_mean_of_a_list_of_hand_built_numbers():
    mean = np.mean([duals.Dual(1.0, 1.0), duals.Dual(3.0, 0.0)])
    assert (mean.value, mean.tangent) == (2.0, 0.5)


def test_setting_the_shape_keeps_the_memory():
    x = duals.Dual(np.arange(4.0), np.ones(4))
    alias = x[:]
    x.shape = (2, -1)
    x[1] *= 3
    assert (x.shape, alias.shape) == ((2, 2), (4,))
    np.testing.assert_array_equal(alias.tangent, [1, 1, 3, 3])


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.interp([0, 0.5, 1, 1.5, 2.5, 3], [0, 1, 2, 3], x * [1, np.inf, np.inf, 1]),
        lambda x: np.interp([0, 0.5, 1, 3], [0, 1, 2, 3], x * DATA),
        lambda x: np.interp([1, 2], [0, 1, 2, 2], x),
        lambda x: np.median(x * [1, 1, np.inf, np.inf]),
        lambda x: np.nanvar(x * DATA, ddof=3),
    ],
)
@pytest.mark.filterwarnings("ignore:Degrees of freedom")
def test_values_beside_infinities_and_nan_are_numpys(f):
    x = np.array([1.0, 2.0, 4.0, 8.0])
    np.testing.assert_array_equal(duals.jvp(f, x, x)[0], f(x))
