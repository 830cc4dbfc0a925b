"""Which step `debug_nans` names, and in which words."""

import inspect
import math

import numpy as np
import pytest
from scipy import linalg, special, stats

import duals
from duals.reverse import Var
from tests.witness import each_mode

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

X = np.array([-1.0, -2.0, 0.0, 4.0])
GAPS = np.array([np.nan, 1.0, np.nan, 2.0])


def message(run, *args):
    with duals.debug_nans(), pytest.raises(duals.SingularPointError) as caught:
        run(*args)
    return str(caught.value)


def marked(f):
    """The place of the line of `f` that ends in "# here"."""
    lines, first = inspect.getsourcelines(f)
    return (
        f"{__file__}:{first + next(at for at, line in enumerate(lines) if line.endswith('# here' + chr(10)))}"
    )


@each_mode
def test_the_whole_message(mode):
    def f(p):
        unused = np.where(X > 0, np.sqrt(p * X), 0)
        return np.sum(unused + np.array([1.0, 2.0, -0.5, 3.0]) ** p)  # here

    assert message(duals.grad(f, mode=mode), 2.0) == (
        f"The slope becomes nan in power at {marked(f)}, in entry [2], where the operands are -0.5 and 2.0. "
        "It reaches the derivative."
    )


def filled(x):
    out = np.zeros(4)
    for at in range(4):
        out[at] = np.log(x[at])
    out[0] = 1.0
    return out[:2].sum()


def accumulated(x):
    out = np.zeros_like(x)
    np.add.at(out, [0, 1, 1, 1], np.log(x))
    return out[1]


def assigned(x):
    x[0] = x[1] = np.nan
    return x[1:].sum()


@duals.registry.elementwise(lambda y, x: 1 / (3 * y * y))
def cube_root(x):
    return np.cbrt(x)


@duals.registry.general(lambda y, args, tangents: np.cumsum(tangents[0]))
def running_total(x):
    return np.cumsum(x)


SECOND_LOG = "value becomes nan in log at", "operand is -2.0"
CASES = {
    "sliced": (lambda x: np.log(x)[1], *SECOND_LOG, "entry [1]"),
    "masked": (lambda x: np.sum(np.where(x == -1, 0, np.log(x))), *SECOND_LOG),
    "overwritten": (filled, *SECOND_LOG),
    "accumulated": (accumulated, *SECOND_LOG),
    "in a row": (lambda x: np.log(x.reshape(2, 2).T[::-1]).sum(1)[0], *SECOND_LOG, "entry [0, 0]"),
    "in a product": (lambda x: (np.log(x[:2])[:, None] @ np.ones((1, 3)))[1, 2], *SECOND_LOG),
    "in a stack": (lambda x: np.linalg.inv(np.log(x)[:, None, None])[1, 0, 0], *SECOND_LOG),
    "in a user's step": (lambda x: running_total(np.log(x[[3, 1, 0]]))[1], *SECOND_LOG),
    "as a constant": (lambda x: x[3] * duals.stop_gradient(np.log(x))[1], *SECOND_LOG),
    "beaten": (lambda x: np.max(np.stack([np.log(x[2]), np.exp(x[3] * 200)])), "inf in exp", "800.0"),
    "ignored": (lambda x: np.fmax(np.log(x[0]), 1 / x[2]), "inf in divide"),
    "slope": (lambda x: np.sqrt(x)[2:].sum(), "slope becomes inf in sqrt", "entry [2]", "operand is 0.0"),
    "overflow": (lambda x: x[2] * 1e200 * 1e200, "slope overflows to inf in the chain rule of multiply"),
    "value only": (lambda x: x[0] + np.nan, "Operand 2 was already nan", "reaches the value"),
    "data": (lambda x: (x * GAPS)[1:].sum(), "Operand 2 was already nan", "multiply", "entry [2]"),
    "matrix": (lambda x: (np.diag(GAPS) @ x)[2], "Operand 1 was already nan in its entry [2, 2]", "matmul"),
    "assigned": (assigned, "already nan when it entered assignment", "entry [1]"),
    "returned": (lambda x: np.inf, "The value is inf", "plain data"),
    "composite": (lambda x: np.var(x * 1e200), "square, inside var,"),
    "linalg": (lambda x: np.linalg.slogdet(np.diag(x))[1], "-inf in slogdet"),
    "special": (lambda x: special.gammaln(x)[2], "inf in gammaln", "entry [2]"),
    "logsumexp": (lambda x: special.logsumexp(x, b=-np.ones(4)), "inside logsumexp"),
    "expm": (lambda x: linalg.expm(np.diag(x) * 1e3)[3, 3], "value becomes inf", "inside expm"),
    "domain": (lambda x: stats.norm.logpdf(1.0, 0.0, x[0]), "value becomes nan", "inside logpdf"),
    "math": (lambda x: math.sqrt(x[2]), "slope becomes inf in sqrt"),
    "user's rule": (lambda x: cube_root(x).sum(), "slope becomes inf", "cube_root", "entry [2]"),
    "float32": (lambda x: np.exp(x.astype(np.float32) * 30).sum(), "inf in exp", "120.0"),
    "complex": (lambda x: np.log(x * 1j).sum().real, "in log", "entry [2]"),
    "inner": (lambda x: duals.grad(lambda y: np.sqrt(y).sum())(x)[2], "slope becomes inf in sqrt", "[2]"),
}


@each_mode
@pytest.mark.parametrize("case", CASES)
def test_the_one_that_reaches_the_result_is_named(case, mode):
    f, *words = CASES[case]
    text = message(duals.grad(f, mode=mode), X)
    assert [word for word in words if word not in text] == [], text


@each_mode
def test_a_nan_in_the_input(mode):
    def f(x):
        return np.sum(2 * x[1:])  # here

    text = message(duals.grad(f, mode=mode), GAPS)
    assert text.startswith(f"The input was already nan in entry [2]. It enters multiply at {marked(f)}")


def test_an_overflow_is_where_the_mode_meets_it():
    def first(x):
        return x * 1e200  # here

    def second(x):
        return first(x) * 1e200  # here

    assert marked(second) in message(duals.grad(second, mode="forward"), 0.0)
    assert marked(first) in message(duals.grad(second, mode="reverse"), 0.0)


def test_a_rule_that_needs_real_memory():
    @duals.registry.general(lambda y, args, tangents: np.frombuffer(np.asarray(tangents[0]).tobytes()).copy())
    def same(x):
        return x

    assert "inf in sqrt" in message(duals.jvp, lambda x: same(np.sqrt(x)), np.zeros(2), np.ones(2))


@each_mode
def test_magnitudes_are_followed_meanwhile(mode):
    """The curvature is 2e308 only if that of the square is not lost."""
    assert "slope" in message(duals.hessian(lambda x: (abs(x) * 1e154) ** 2, mode=mode), 0.0)


def test_backward():
    def f(x):
        y = np.sqrt(Var(x, name="x"))  # here
        y[2:].sum().backward()

    assert f"slope becomes inf in sqrt at {marked(f)}, in entry [2]" in message(f, X)
    assert message(f, GAPS).startswith(f"The input x at {marked(f)} was already nan in entry [2].")
    x = Var(X)
    with duals.debug_nans():
        np.sqrt(x)[3].backward()
    assert x.grad.tolist() == [0, 0, 0, 0.25]
