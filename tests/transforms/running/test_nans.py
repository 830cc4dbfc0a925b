"""Every transform is checked inside `debug_nans`, and only for what it returns."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import duals
from tests.witness import each_mode

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ONES = np.ones(2)


def total(f):
    return lambda x: np.sum(f(x))


def in_threads(f, x):
    with ThreadPoolExecutor(2) as pool:
        return duals.jacobian(f, executor=pool)(x)


TRANSFORMS = {
    "grad": lambda f, x: duals.grad(total(f))(x),
    "value_and_grad": lambda f, x: duals.value_and_grad(total(f), mode="reverse")(x)[1],
    "chunks": lambda f, x: duals.jacobian(f, chunk=1)(x),
    "executor": in_threads,
    "batch": lambda f, x: duals.grad(f, batch_ndim=1)(x),
    "containers": lambda f, x: duals.jacobian(lambda p: {"y": f(p["x"])})({"a": 1.0, "x": x})["y"]["x"],
    "hessian": lambda f, x: duals.hessian(total(f), mode="reverse")(x),
    "hessian_entry": lambda f, x: duals.hessian_entry(total(f), 1, 1)(x),
    "hvp": lambda f, x: duals.hvp(total(f))(x, ONES),
    "jvp": lambda f, x: duals.jvp(f, x, ONES)[1],
    "pullback": lambda f, x: duals.vjp(f, x)[1](ONES),
    "derivative": lambda f, x: duals.derivative(f, 2)(x),
    "high derivative": lambda f, x: duals.derivative(f, 6)(x),
    "taylor": lambda f, x: duals.taylor(f, 3)(x),
    "sparse_jacobian": lambda f, x: duals.sparse_jacobian(f)(x).toarray(),
    "sparse_hessian": lambda f, x: duals.sparse_hessian(total(f))(x).toarray(),
    "curve_jacobian": lambda f, x: duals.curve_jacobian(lambda t, a: f(t + a))(x, 0.0),
}
each_transform = pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)


def rooted(x):
    return np.where(x < 0, np.log(x - 9), 1.0) * np.sqrt(x)


@each_transform
def test_an_infinite_slope_is_named(transform):
    place = rf"test_nans.py:{rooted.__code__.co_firstlineno + 1}, in entry \[1\]"
    with duals.debug_nans(), pytest.raises(duals.SingularPointError, match=f"slope .* sqrt at .*{place}"):
        transform(rooted, np.array([4.0, 0.0]))


@each_transform
def test_a_finite_result_is_as_outside(transform):
    expected = transform(rooted, np.array([4.0, 1.0]))
    with duals.debug_nans():
        np.testing.assert_array_equal(transform(rooted, np.array([4.0, 1.0])), expected, strict=True)


@pytest.mark.parametrize(
    "transform",
    [
        duals.grad,
        duals.hessian,
        duals.sparse_jacobian,
        duals.derivative,
        lambda f, **o: duals.taylor(f, 4, **o),
    ],
)
def test_aux_is_not_checked(transform):
    with duals.debug_nans():
        _, aux = transform(lambda x: (x @ x, {"log": np.log(x)}), has_aux=True)(-ONES)
    assert np.isnan(aux["log"]).all()


@each_mode
def test_an_inner_nan_that_is_masked_does_no_harm(mode):
    def f(x):
        with duals.debug_nans():
            return duals.grad(total(np.sqrt))(x)[1]

    with duals.debug_nans():
        assert duals.grad(f, mode=mode)([-1.0, 4.0]).tolist() == [0, -1 / 32]


def test_a_pullback_is_checked_for_its_own_cotangent():
    _, pullback = duals.vjp(np.sqrt, [0.0, 4.0])
    with duals.debug_nans():
        assert pullback([0.0, 1.0]).tolist() == [0, 0.25]
        with pytest.raises(duals.SingularPointError, match=r"cotangent was already nan in entry \[1\]"):
            pullback([0.0, np.nan])


def test_a_series_may_overflow_on_its_way_to_a_derivative():
    with duals.debug_nans():
        assert duals.derivative(lambda t: np.exp(30 * t), 200)(0.0) == pytest.approx(30.0**200)
        with pytest.raises(duals.SingularPointError, match="after the last step"):
            duals.derivative(lambda t: 1 / (1 - t), 200)(0.0)  # 200!


@pytest.mark.parametrize("transform", [duals.grad, duals.derivative])
def test_a_derivative_too_large_for_its_input(transform):
    with duals.debug_nans(), pytest.raises(duals.SingularPointError, match="precision"):
        transform(lambda t: t * np.float64(1e300))(np.float32(1))


def test_no_step_is_named_if_f_cannot_repeat_itself():
    signs = iter([-1, 1])
    with duals.debug_nans():
        with pytest.raises(duals.SingularPointError, match="another result"):
            duals.grad(lambda t: np.log(t * next(signs)))(1.0)
        with pytest.raises(duals.SingularPointError, match="iterator"):
            duals.grad(lambda t, items: np.log(t * next(items)))(1.0, iter([-1, -1]))


def test_the_second_run_starts_from_the_state_of_the_first_and_leaves_no_trace():
    state = np.array([-1.0])

    def f(t):
        y = np.log(t * state[0])
        state[0] += 2
        return y

    with duals.debug_nans(), pytest.raises(duals.SingularPointError, match=r"operand is -1\.0"):
        duals.grad(f)(1.0)
    assert state[0] == 1
