"""Zeros of either sign, infinities, NaN and the ends of the range give what they give in NumPy."""

import itertools

import numpy as np
import pytest

import duals
from duals._array.handle import unwrap, wrap
from duals._core.tags import TABLE
from duals._native.lowering.primitives import PRIMITIVES

NAMES = [name for name in PRIMITIVES if name in TABLE]
FLOATS = pytest.mark.parametrize("dtype", [np.float64, np.float32])


def special(dtype):
    if dtype is bool:
        return np.array([False, True])
    if dtype is np.int64:
        return np.array([0, 1, -1, 2, -3, 2**53 + 1, 2**62, 2**63 - 1, -(2**63)])
    limits = np.finfo(dtype)
    sizes = [0, 1, 0.1, 0.5, 2.5, 3, 1e-30, 1e30, np.inf, limits.max, limits.tiny, 1.5 / limits.eps]
    sizes += [3 * limits.smallest_subnormal, 9 * np.sqrt(limits.max), np.log(limits.max) + 0.3]
    return np.array([*sizes, *np.negative(sizes), np.nan], dtype)


def assert_plain(f, *inputs, ulps=40, plain=None, signs=True):
    """Equal to rounding, with the same infinities, NaNs and signs of zero."""
    compiled = duals.jit(f)
    with np.errstate(all="ignore"):
        got, expected = compiled(*inputs), (plain or f)(*inputs)
    if expected.dtype.kind == "c":
        got, expected = got.view(float), expected.view(float)
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(got, expected, strict=True)
        return compiled
    limits, is_number = np.finfo(expected.dtype), ~np.isnan(expected)
    rtol, atol = ulps * limits.eps, ulps * limits.smallest_subnormal
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(got, expected, rtol=rtol, atol=atol, strict=True)
    if signs:
        np.testing.assert_array_equal(np.signbit(got[is_number]), np.signbit(expected[is_number]))
    return compiled


@pytest.mark.parametrize("name", NAMES)
def test_each_primitive(name):
    operation = TABLE[name]
    arity = len(operation.partials) if operation.kind == "elementwise" else operation.evaluate.nin
    dtypes = [bool] if name.startswith(("bitwise", "invert", "logical")) else [np.float64, np.float32]
    if name in ("add", "subtract", "multiply", "negative", "square", "absolute", "sign", "clip", "less"):
        dtypes.append(np.int64)
    for dtype in dtypes:
        operands = np.tile(np.array(list(itertools.product(special(dtype), repeat=arity))).T, 2).copy()
        compiled = assert_plain(
            lambda x: wrap(operation(*map(unwrap, x))),
            operands,
            plain=lambda x: operation.evaluate(*x),
            signs=name not in ("maximum", "minimum", "fmax", "fmin", "clip"),  # NumPy leaves a tie open
        )
        assert not duals.jit_report(compiled).numpy_calls


@FLOATS
@pytest.mark.parametrize("step", [np.add, np.subtract, np.multiply, np.divide])
def test_no_constant_folds_away_a_sign(step, dtype):
    def steps(x):
        ways = [[step(x, c), step(c, x), step(-x, c), -step(c, -x), step(step(x, c), c)] for c in constants]
        return np.stack(list(itertools.chain(*ways)))

    constants = (0.0, -0.0, 1, -1, 0.25, np.inf)
    assert_plain(steps, special(dtype), ulps=0)


@FLOATS
def test_factors_merge_only_where_every_bit_stays(dtype):
    pairs = list(itertools.product((4, 0.25, 3, 1.5, -2), repeat=2))
    assert_plain(lambda x: np.stack([x * a * b for a, b in pairs]), special(dtype), ulps=0)


@FLOATS
def test_choices_merge_only_on_opposite_conditions(dtype):
    def choices(x):
        above = x > 1  # at NaN, x <= 1 is not its opposite
        tests = [above, ~above, x <= 1, above.astype(int) > 0, above.astype(int) > 1]
        pairs = itertools.product(tests, repeat=2)
        return np.stack([np.where(a, x, np.where(b, -x, 7)) for a, b in pairs])

    assert_plain(choices, special(dtype), ulps=0)


@FLOATS
def test_whole_and_half_powers(dtype):
    exponents = [-16, -3, -2, -1, 0, 1, 3, 4, 16, 0.5, 1.5, 2.5, -0.5, -1.5]
    assert_plain(lambda x: np.stack([x**n for n in exponents]), special(dtype))
    assert_plain(lambda x: x[:, None] ** np.array([0.5, -0.5, 3, 0.3], dtype), special(dtype))
    assert_plain(lambda x, n: x**n, special(dtype), 0.5)


@pytest.mark.parametrize("size", [1, 2, 5, 20, 1025])
def test_sums_of_negative_zeros(size):
    assert_plain(lambda x: np.stack([x.sum(1), x[:, ::-1].cumsum(1)[:, -1]]), np.full((3, size), -0.0))


def test_constants_that_differ_only_in_the_sign_of_a_zero():
    first, second = np.arange(20.0), np.arange(20.0)
    second[0] = -0.0
    assert_plain(lambda x: np.stack([x / first, x / second]), np.ones(20))


def test_the_products_in_a_sum_overflow():
    x = np.full(32, 1e200)
    assert_plain(lambda x, y: np.sum(x * y), x, x * np.repeat([1, -1], 16))


def test_a_zero_slope_keeps_its_sign_where_that_decides_an_angle():
    def heading(t):
        return np.arctan2(duals.derivative(np.cos)(t), -1.0)

    assert_plain(heading, np.array([0.0, -0.0, 1.0]))


def test_complex_exp_and_division():
    z = np.array([complex(*parts) for parts in itertools.product(special(np.float64), repeat=2)])
    assert_plain(np.exp, z[np.isfinite(z.imag) | (z.real != np.inf)], signs=False)
    assert_plain(np.abs, z)
    assert_plain(np.divide, np.repeat(z, 40), np.resize(z, 40 * z.size))
