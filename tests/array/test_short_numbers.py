"""Scalars of forward mode, whose methods are written from the table, beside arrays, whose are not."""

import itertools
import operator
import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import duals
from duals import Dual, HyperDual
from duals._array import ufuncs
from duals._array.handle import SCALARS

NUMPYS = sorted(
    (x for x in ufuncs.UFUNCS if getattr(np, x.__name__, None) is x and "d" * x.nin + "->d" in x.types),
    key=lambda x: x.__name__,
)
ELEMENTWISE = [x for x in NUMPYS if x.signature is None] + [special.erf, special.gammaln, special.xlogy]
VALUES = [0.6, -1.7, 1.0, 0.0, 1e200, 1e-200, np.inf, np.nan]
SEEDS = [(1.0, -0.5), (0.0, np.inf)]
KINDS = {
    "Dual": (Dual, ["value", "tangent"]),
    "HyperDual": (lambda x, s: HyperDual(x, s, s, s), ["value", "eps1", "eps2", "eps12"]),
}


def outcome(function, operands, parts):
    """The parts of the result, and what NumPy has warned of."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        y = function(*operands)
    found = [np.ravel(getattr(y, part, y if part == "value" else 0.0))[0] for part in parts]
    return found, {str(warning.message).partition(" encountered")[0] for warning in caught}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("ufunc", ELEMENTWISE, ids=lambda x: x.__name__)
def test_a_scalar_does_what_an_array_does(ufunc, kind):
    make, parts = KINDS[kind]
    moving = [(True,)] if ufunc.nin == 1 else [(True, True), (True, False), (False, True)]
    for point, seeds, moves in itertools.product(itertools.product(VALUES, repeat=ufunc.nin), SEEDS, moving):
        given = list(zip(point, seeds, moves, strict=False))
        short, caught = outcome(ufunc, [make(x, s) if m else x for x, s, m in given], parts)
        long, expected = outcome(ufunc, [make([x], [s]) if m else x for x, s, m in given], parts)
        assert_allclose(short, long, rtol=1e-14, err_msg=str(given))
        assert caught == expected, given


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "pow", "mod"])
@pytest.mark.parametrize("other", [2, 3, 0.7, np.float64(0.7), np.float32(0.5), True])
@pytest.mark.parametrize("x", [1.3, np.float64(1.3)], ids=["float", "float64"])
def test_an_operator_gives_the_type_and_the_bits_of_plain_numbers(name, other, x):
    function, found = getattr(operator, name), []

    def f(x):
        results = [function(x, other), function(other, x), function(x, x)]
        found.append([isinstance(y, np.generic) for y in results])
        return results[0], results[2]

    value, _ = duals.jvp(f, x, 1.0)
    if not isinstance(other, np.float32):
        assert_array_equal(value, f(x))
        assert found[0] == found[-1]
    assert_allclose(value, f(x), rtol=1e-6)


def test_ordinary_steps_take_no_general_route(monkeypatch):
    def f(x):
        return np.sqrt(x[0] ** 2 + 1) * np.exp(-x[1]) / (2 - np.sin(x[0] * x[1])) + 3 ** x[1]

    def steps():
        return f([Dual(0.3, 1.0), 0.4]), f([HyperDual(0.3, 1.0, 1.0, 0.0)] * 2), duals.grad(f)([0.3, 0.4])

    steps()
    monkeypatch.setattr("duals._modes.forward.Forward.elementwise", None)
    monkeypatch.setattr("duals._modes.forward.Forward.arithmetic", None)
    dual, _, gradient = steps()
    assert_allclose([dual.tangent, gradient[0]], (f([0.3 + 1e-30j, 0.4]) * 1e30).imag)


@pytest.mark.parametrize("size", [1, 2, 5, 32, 33, 40])
@pytest.mark.parametrize("join", [np.stack, list, tuple, np.array, lambda items: np.stack(items, axis=-1)])
def test_entries_are_read_and_joined(size, join):
    x = np.linspace(1, 2, size)
    jacobian = duals.jacobian(lambda x: join([x[0] * x[-1], x[size // 2] ** 3, -x[0]]), mode="forward")
    expected = np.zeros((3, size))
    np.add.at(expected, ([0, 0, 1, 2], [0, -1, size // 2, 0]), [x[-1], x[0], 3 * x[size // 2] ** 2, -1])
    for _ in range(2):
        assert_allclose(jacobian(x), expected)


def test_an_entry_is_a_copy_and_a_joined_vector_can_be_written():
    def f(x):
        v = np.stack([x[0] * 2, x[1] * 3])
        first = v[0]
        v[0] = x[1]
        v[::-1][0] += first
        return np.stack([first, v[0], v[1]])

    assert_array_equal(duals.jacobian(f)([1.0, 2.0]), [[2, 0], [0, 1], [2, 3]])
    for beyond in (2, 10**30):
        with pytest.raises(IndexError):
            duals.jacobian(lambda x, at: x[0] * x[at])([1.0, 2.0], beyond)


def test_numbers_of_two_transforms_do_not_mix_up():
    def inner(x):
        return duals.jacobian(lambda y: np.stack([x * y[0], y[0] * y[0], x * x]))(np.array([2.0]))[:, 0]

    assert_array_equal(duals.derivative(inner)(3.0), [1, 0, 0])
    assert duals.derivative(lambda x: x * duals.derivative(lambda y: x + y)(1.0))(1.0) == 1


@pytest.mark.parametrize("name", ["lt", "le", "eq", "ne", "ge", "gt"])
def test_comparisons_are_numpys(name):
    compare = getattr(operator, name)
    for a, b in itertools.product([1.0, np.nan, 2.0**53], [1, 1.0, -np.inf, np.nan, 2**53 + 1]):
        expected = compare(np.float64(a), b)
        assert compare(Dual(a, 1), b) is compare(HyperDual(a, 1, 1, 0), HyperDual(b, 0, 1, 0)) is expected
    with pytest.raises(TypeError, match="do not mix"):
        compare(Dual.variables(1.0), Dual.variables(1.0))


def test_a_constant_of_an_inner_transform_carries_no_derivative():
    assert type(duals.derivative(lambda x: 3 * x + 1)(Dual(2.0, 1.0))) is np.float64
    assert duals.grad(lambda a: a * float(duals.derivative(lambda x: 2 * (x + a))(1.0)))(1.5) == 2


def test_numpy_may_write_to_a_result_that_it_has_asked_for_as_an_array():
    y = np.percentile([HyperDual(1, 1, 1, 0), HyperDual(2, 3, 1, 0)], 30)
    assert_allclose([y.value, y.eps1, y.eps2, y.eps12], [1.3, 1.6, 1, 0])
    assert_allclose(np.percentile(list(Dual.variables([1.0, 2.0, 4.0])), 30).partials, [0.4, 0.6, 0])


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("write", [lambda x: np.add(x, 1, out=x), lambda x: operator.setitem(x, (), 1.0)])
def test_a_transforms_scalar_cannot_be_written_to(write, mode):
    with pytest.raises(TypeError):
        duals.grad(lambda x: write(x[0] * 2) or x[0], mode=mode)([1.0])


def test_writing_a_method_warns_of_nothing():
    with special.errstate(all="warn"):
        assert_allclose(special.expn(2.0, Dual(1.5, 1.0)).tangent, -special.exp1(1.5))
        assert_allclose(special.ndtri(Dual(0.5, 1.0)).tangent, np.sqrt(2 * np.pi))


@pytest.mark.parametrize("name", ["jv", "yv"])
def test_an_order_may_vary_beside_a_python_float(name):
    slopes = [getattr(special, x)(Dual([0.5], [1.0]), 1.0).tangent for x in (name, name + "e")]
    assert_allclose(*slopes)


def test_no_directions():
    assert duals.jacobian(lambda x: 2 * np.sum(x) + 1)(np.zeros(0)).shape == (0,)


@pytest.mark.parametrize(
    "use", [lambda x: x * 2.0, lambda x: x + x, np.exp, operator.neg, lambda x: np.stack([x, x])]
)
def test_a_leaked_number_is_refused(use):
    kept = []
    duals.derivative(lambda x: kept.append(use(x)) or kept.append(x * x) or x)(1.0)
    assert type(kept[1]) in SCALARS
    with pytest.raises(duals.errors.LeakedNumberError):
        use(kept[1])


def test_a_square_of_a_magnitude_keeps_its_curvature():
    assert duals.derivative(lambda x: abs(x) ** 2, order=2)(0.0) == 2
    assert (abs(HyperDual(0.0, 1.0, 1.0, 0.0)) ** 2).eps12 == 2


def test_they_are_of_their_class_and_pickle():
    x, y = Dual(2.0, 1.0) * 3, HyperDual(2.0, 1.0, 1.0, 0.0) ** 3
    assert isinstance(x, Dual) and isinstance(y, HyperDual)
    assert repr(pickle.loads(pickle.dumps((x, y)))) == "(Dual(6.0, 3.0), HyperDual(8.0, 12.0, 12.0, 12.0))"
    assert type(x)(1.0, 2.0).tangent == 2
