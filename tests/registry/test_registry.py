"""Users' own operations."""

import ctypes
import ctypes.util
import itertools
import math
import pickle

import mpmath as mp
import numpy as np
import pytest
from scipy import linalg, sparse

import duals
from duals import registry
from tests.witness import MODES, differences, exact

each_way = pytest.mark.parametrize("compile_", [lambda f: f, duals.jit], ids=["plain", "jit"])
X = np.array([[0.3, -0.2, 0.5], [0.1, 0.7, -0.4], [0.9, 0.2, 0.6]])


@registry.elementwise(lambda y, x: 2 / math.sqrt(math.pi) * np.exp(-x * x))
def erf(x):
    return np.vectorize(math.erf)(x)


@registry.elementwise(lambda y, x, n: n * power(x, n - 1), None)
def power(x, n=3):
    return np.vectorize(math.pow)(x, n)


def solve_jvp(y, args, tangents):
    return np.linalg.solve(args[0], tangents[1] - tangents[0] @ y)


@registry.general(solve_jvp)
def solve(a, b):
    return linalg.solve(a, b, overwrite_a=True, overwrite_b=True)


def moments_jvp(y, args, tangents):
    (x,), (dx,) = args, tangents
    change = np.zeros_like(dx, shape=2)
    change[0] = dx.sum()
    change[1] = 2 * x[0] @ dx[0]
    change[1] += change[0]
    return change, dx.T[0], None


@registry.general(moments_jvp)
def moments(x):
    return np.array([x.sum(), x[0] @ x[0] + x.sum()]), x[:, 0], np.argmax(x)


@registry.black_box(lambda y, args, u: (linalg.expm_frechet(args[1] * args[0].T, u)[1] * args[1], None))
def expm(a, t):
    return linalg.expm(t * a)


@registry.black_box(lambda y, args, u: u[0] * np.cos(args[0]) + u[1])
def pair(x):
    return np.sin(x), x.sum()


def through_solve(x):
    return solve(x + 2 * np.eye(3), np.sin(x[0])) + solve(X, x[1])


def through_moments(x):
    sums, column, place = moments(np.sin(x))
    return sums[1] * column * x.ravel()[place]


SMOOTH = [lambda x: erf(x[0] * x) * power(x, n=2) + power(x), through_solve, through_moments]


@each_way
@pytest.mark.parametrize("f", SMOOTH)
def test_jacobians_in_both_modes(f, compile_):
    for mode, chunk in itertools.product(MODES, (None, 3)):
        jacobian = compile_(duals.jacobian(f, mode=mode, chunk=chunk))
        for x in (X.copy(), X.T + 0.1):
            np.testing.assert_allclose(jacobian(x), differences(f, x), atol=1e-9)


@pytest.mark.parametrize("f", SMOOTH)
def test_higher_orders(f):
    def g(t):
        return np.sum(f(X + X.T * t[0] + t[1] ** 2) ** 2)

    t = np.array([0.1, 0.2])
    expected = differences(lambda t: differences(g, t), t)
    for outer, inner in itertools.product(MODES, MODES):
        np.testing.assert_allclose(duals.jacobian(duals.grad(g, mode=inner), mode=outer)(t), expected, 1e-6)
    third = duals.derivative(duals.derivative(duals.derivative(g)))(t)
    assert duals.taylor(g, 12)(t)[3] == pytest.approx(third / 6, rel=1e-11)
    series = duals.taylor(lambda t: duals.grad(g, mode="reverse")(t).sum(), 4)(t)
    assert series[2] == pytest.approx(third / 2, rel=1e-11)


def test_elementwise_at_high_order():
    assert duals.derivative(erf, 12)(0.4) == pytest.approx(exact(mp.erf, [0.4], [12]), rel=1e-12)


def test_a_routine_of_libm():
    routine = ctypes.CDLL(ctypes.util.find_library("m") or "ucrtbase").cbrt
    routine.argtypes, routine.restype = [ctypes.c_double], ctypes.c_double
    cbrt = registry.elementwise(lambda y, x: y / (3 * x))(np.vectorize(routine))
    wrong = registry.elementwise(lambda y, x: y / (2 * x))(np.vectorize(routine))
    assert duals.check(cbrt, np.array([0.5, 8.0]), order=2)
    assert not duals.check(wrong, np.array([0.5, 8.0]))


@each_way
@pytest.mark.parametrize("mode", ["reverse", "auto"])
def test_black_box(mode, compile_):
    for f, x in [
        (lambda x: expm(x, 0.5), X),
        (lambda t: expm(t * X, 2), 0.3),
        (lambda x: np.append(x, pair(x)[1] ** 2), np.linspace(0, 1, 33)),  # "auto" tapes this first
        (lambda x: np.prod(pair(x)[0]) * pair(x * x)[1], X[0]),
    ]:
        jacobian = compile_(duals.jacobian(f, mode=mode))
        for point in (x, x * 0.5):
            np.testing.assert_allclose(jacobian(point), differences(f, point), atol=1e-9)


def test_black_box_raises_elsewhere():
    def f(t):
        return expm(t * X, 1.0).sum()

    reverse = duals.grad(f, mode="reverse")
    twice = duals.grad(reverse, mode="reverse")
    for refused in (duals.grad(f, mode="forward"), duals.hessian(f), duals.taylor(f, 2), twice):
        with pytest.raises(duals.DerivativeLostError, match="only a VJP"):
            refused(0.3)
    with pytest.raises(duals.DerivativeLostError, match="argument 2"):
        duals.grad(lambda t: expm(X, t).sum())(0.3)


@each_way
def test_names_do_not_clash_and_can_be_redefined(compile_):
    before = registry.operations()
    for factor in (2.0, 3.0):

        @registry.elementwise(lambda y, x, factor=factor: factor)
        def sin(x):
            return factor * x  # noqa: B023

        found = compile_(duals.value_and_grad(lambda x: sin(x) + np.sin(x)))(0.0 + factor)
        assert found == pytest.approx((factor**2 + math.sin(factor), factor + math.cos(factor)))
    after = registry.operations()
    assert after[f"{__name__}.sin"] == "elementwise"
    assert after[f"{__name__}.expm"] == "black_box"
    assert {name for name in after if "." not in name} == {name for name in before if "." not in name}


@each_way
@pytest.mark.filterwarnings("ignore:Calling .* with arguments of dtype=object")
def test_a_jvp_that_calls_compiled_code_works_forwards(compile_):
    exponential = registry.general(lambda y, args, tangents: linalg.expm_frechet(*args, *tangents)[1])(
        linalg.expm
    )

    def f(x):
        return exponential(x)[0, 1]

    np.testing.assert_allclose(compile_(duals.grad(f))(X), differences(f, X), atol=1e-10)
    with pytest.raises(duals.DerivativeLostError, match="mode='forward'"):
        compile_(duals.grad(f, mode="reverse"))(X)


class Spring:
    stiffness = 3.0

    @registry.elementwise(None, lambda y, self, x, law: self.force(x, law) + self.force(x, law), None)
    def force(self, x, law="exponential"):
        return self.stiffness * {"exponential": np.exp}[law](2 * x)


@each_way
def test_arguments_that_are_no_numbers_pass_through(compile_):
    @registry.black_box(lambda y, args, u: (None, sparse.linalg.spsolve(args[0].T, u), None))
    def spsolve(a, b, order=None):
        return sparse.linalg.spsolve(a, b, order)

    a = sparse.csr_array(X)
    np.testing.assert_allclose(compile_(duals.jacobian(lambda b: spsolve(a, b)))(X[0]), np.linalg.inv(X))
    spring = Spring()
    assert compile_(duals.derivative(lambda x: spring.force(x), 25))(0.0) == pytest.approx(3 * 2**25)


def test_a_number_hidden_in_an_argument_is_not_dropped():
    scaled = registry.elementwise(lambda y, x, p: 1.0, None)(lambda x, p: x + p["shift"])
    with pytest.raises(duals.DerivativeLostError, match="Pass that number as an argument"):
        duals.grad(lambda x: scaled(x, {"shift": x}))(1.0)


def test_pickles_by_name():
    assert pickle.loads(pickle.dumps(erf)) is erf
    assert pickle.loads(pickle.dumps(duals.grad(erf)))(0.0) == 2 / math.sqrt(math.pi)


def test_a_buffer_that_the_routine_reuses():
    buffer = np.empty(3)
    exp = registry.elementwise(lambda y, x: y)(lambda x: np.exp(x, out=buffer))
    found = duals.grad(lambda x: np.sum(exp(x) * exp(2 * x)))(X[0])
    np.testing.assert_allclose(found, 3 * np.exp(3 * X[0]))


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: power(2.0, x), "only in argument 1"),
        (lambda x: registry.elementwise(lambda y, z: x)(lambda z: z * x)(x), "closes over"),
        (lambda x: registry.elementwise(lambda y, z: x)(np.sin)(x), "closes over"),
        (registry.elementwise(lambda y, x: 1)(np.sum), "not elementwise"),
        (registry.elementwise(lambda y, x: X)(np.sin), "shape"),
        (registry.elementwise(lambda y, x: None)(np.sin), "None"),
        (lambda x: registry.elementwise(lambda y, a, b: 1)(np.add)(x, x), "partials"),
        (lambda x: registry.elementwise(lambda y, x: 1)(np.sin)(x, dtype=float), "keyword"),
        (registry.general(lambda y, args, tangents: tangents[0])(np.sum), "shape"),
        (registry.black_box(lambda y, args, u: u)(np.sum), "shape"),
        (lambda x: registry.elementwise(1.0), "functions as rules"),
        (registry.general(np.sin), "above the function"),
    ],
)
def test_mistakes_are_named(f, message):
    with pytest.raises(duals.DualsError, match=message):
        duals.jacobian(f)(X[0])
