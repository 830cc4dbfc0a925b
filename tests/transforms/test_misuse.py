"""Misuse gets an error that says what to do, and nothing is lost or left behind."""

import math
import pickle
import struct
import traceback

import numpy as np
import pytest
from scipy import optimize

import duals
from tests.witness import MODES, differences, each_mode

X = np.array([1.0, 2.0])
MASKED, MATRIX = np.ma.array(X, mask=[0, 1]), np.eye(2).view(np.matrix)
total = duals.grad(np.sum)


@pytest.mark.parametrize(
    ("misuse", "kind", "words"),
    [
        (lambda: duals.grad(np.sin)(X), ValueError, "duals.jacobian"),
        (lambda: duals.grad(lambda x: (x, x))(1), ValueError, "has_aux"),
        (lambda: duals.grad(lambda x: None)(X), TypeError, "returned None"),
        (lambda: duals.grad(np.sum, has_aux=True)(X), TypeError, "pair"),
        (lambda: total("1.5"), TypeError, "text"),
        (lambda: total([[1, 2], [3]]), ValueError, "ragged"),
        (lambda: total(1j), TypeError, "real result"),
        (lambda: duals.jacobian(abs)(1j), TypeError, "real inputs"),
        (lambda: total(MASKED), TypeError, "MaskedArray"),
        (lambda: total(MATRIX), TypeError, "matrix"),
        (lambda: duals.jacobian(lambda x: MASKED * x)(X), TypeError, "MaskedArray"),
        (lambda: duals.jacobian(lambda x: x * MATRIX)(X), TypeError, "matrix"),
        (lambda: duals.jvp(np.sin, X, [1]), ValueError, "shape"),
        (lambda: duals.jvp(np.sin, {"a": 1}, {"b": 1}), ValueError, "structure"),
        (lambda: duals.jvp(3, X, X), TypeError, "function"),
        (lambda: duals.vjp(np.sin, X)[1](1), ValueError, "shape"),
        (lambda: duals.Dual(X, 1), ValueError, "shape"),
        (lambda: duals.grad(lambda x: x, 1)(X), IndexError, "argnums"),
        (lambda: duals.grad(np.sum, "x"), TypeError, "argnums"),
        (lambda: duals.grad(np.sum, mode="back"), ValueError, "mode"),
        (lambda: duals.grad(np.sum, chunk=0), ValueError, "chunk"),
        (lambda: duals.derivative(np.sin, -1), ValueError, "order"),
        (lambda: duals.jacobian_column(np.sin, 2)(X), IndexError, "j=2"),
        (lambda: duals.hessian(np.sum)(np.ones(10**6)), MemoryError, "hvp.*sparse"),
        (lambda: duals.jacobian(np.sin)(np.ones(10**6)), MemoryError, "hvp.*sparse"),
        (lambda: duals.jacobian(np.sin, mode="forward")(np.ones(10**6)), MemoryError, "hvp.*sparse"),
        (lambda: duals.Dual.variables(np.ones(10**6)), MemoryError, "hvp.*sparse"),
    ],
)
def test_misuse(misuse, kind, words):
    with pytest.raises(kind, match=words) as caught:
        misuse()
    assert isinstance(caught.value, duals.DualsError)
    assert b"duals._" not in pickle.dumps(caught.value.__reduce__())  # Dask would add the traceback


def stored(key):
    def f(x):
        out = np.zeros(2)
        out[key] = x[key]
        out += x
        return out

    return f


@pytest.mark.parametrize(
    "leave",
    [
        lambda x: float(x[0]),
        lambda x: math.sin(x[0]),
        lambda x: np.float64(x[0]),
        lambda x: np.asarray(x, dtype=float),
        lambda x: np.array([x[0], 1], dtype=float),
        stored(0),
        stored(slice(None)),
    ],
)
def test_leaving_the_system_needs_adapt_only_for_a_hand_built_number(leave):
    for mode in MODES:
        np.testing.assert_allclose(duals.jacobian(leave, mode=mode)(X), differences(leave, X), atol=1e-10)
    with pytest.raises((duals.DerivativeLostError, ValueError)) as caught:
        leave(duals.Dual.variables(X))
    assert "duals.adapt" in "".join(traceback.format_exception(caught.value))
    np.testing.assert_allclose(
        duals.adapt(leave)(duals.Dual.variables(X)).partials, differences(leave, X), atol=1e-10
    )


@each_mode
@pytest.mark.parametrize(
    "leave", [pickle.dumps, lambda x: x.tobytes(), lambda x: struct.pack("d", x[0]), hash]
)
def test_what_adapting_cannot_mend_raises_at_the_users_line(leave, mode):
    def f(x):
        return leave(x[0] if leave is hash else x)

    with pytest.raises(duals.DerivativeLostError) as caught:
        duals.jacobian(f, mode=mode)(X)
    shown = "".join(traceback.format_exception(caught.value))
    assert "return leave(x" in shown
    assert "duals.adapt" not in str(caught.value)


@each_mode
@pytest.mark.parametrize(
    "use",
    [
        lambda a, b: np.linalg.det(np.array([[a, 1], [2, b]])),
        lambda a, b: np.linalg.solve(np.array([[a, 1], [3, b]]), [1, 2]),
        lambda a, b: np.log([a, 0.3]),
        lambda a, b: np.arctan2(np.array([1.0, a]), 2.0),
        lambda a, b: a * np.isnan(np.array([a, b])),
        lambda a, b: np.fft.rfft(np.array([a, b])).real,
    ],
)
def test_what_numpy_would_refuse_on_an_object_array_works(use, mode):
    def f(x):
        return use(*x)

    np.testing.assert_allclose(duals.jacobian(f, mode=mode)(X), differences(f, X), atol=1e-9)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("key", [5, [5], (..., 5)], ids=str)
def test_an_index_out_of_bounds_names_the_users_axis(key, mode):
    with pytest.raises(IndexError, match="axis 0 with size 2"):
        duals.grad(lambda x: np.sum(x[key]), mode=mode)(np.ones(2))


def test_the_users_own_type_error_is_left_alone():
    with pytest.raises(TypeError, match=r"^ufunc 'isnan'"):
        duals.grad(lambda x: x * np.isnan("text"))(1.0)


class Cached:
    def __init__(self, is_same):
        self.is_same, self.x, self.y = is_same, None, None

    def __call__(self, x):
        if self.x is None or not self.is_same(x, self.x):
            self.x, self.y = x.copy(), np.sum(x**3)
        return self.y


@each_mode
@pytest.mark.parametrize(
    ("is_same", "weight"),
    [(np.array_equal, 0), (np.array_equal, 1), (np.allclose, 0), (lambda a, b: np.all(a == b), 0)],
)
def test_a_cached_result_is_refused(is_same, weight, mode):
    cached = Cached(is_same)
    cached(X)
    with pytest.raises(duals.DerivativeLostError, match="cache"):
        duals.grad(lambda x: cached(x) + x @ x if weight else cached(x), mode=mode)(X)
    assert cached(X) == 9
    with pytest.raises(duals.DerivativeLostError, match="cache"):
        duals.jit(duals.grad(cached, mode=mode))(X)
    assert cached(X) == 9


@each_mode
def test_a_branch_at_one_point_is_no_cache(mode):
    slope, aux = duals.grad(lambda x: (0.0 if np.array_equal(x, X) else x @ x, x), mode=mode, has_aux=True)(X)
    np.testing.assert_array_equal([slope, aux], [0 * X, X])
    slope = duals.grad(lambda x: x @ x if np.array_equal(x, X) else 0.0, mode=mode)(X)
    np.testing.assert_array_equal(slope, 2 * X)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    "solve",
    [
        lambda p: optimize.brute(lambda z: (z[0] - p) ** 2, [(0, 3)], finish=None),
        lambda p: optimize.direct(lambda z: (z[0] - p) ** 2, [(0, 3)], maxfun=50).x[0],
        lambda p: optimize.fmin_l_bfgs_b(lambda z: (z[0] - p) ** 2, [0.0], approx_grad=True)[0][0],
    ],
)
def test_a_solver_with_no_rule_names_root(solve):
    with pytest.raises(duals.DerivativeLostError, match=r"duals\.root"):
        duals.grad(solve)(2.0)


def test_a_label_as_an_index_names_the_way_out():
    with pytest.raises(duals.DualsError, match="to_dict"):
        duals.grad(lambda p: p["rate"])(X)
