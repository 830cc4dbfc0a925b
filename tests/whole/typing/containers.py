"""Which containers keep their type. It is checked and run as `sample.py` is."""

from typing import Any, NamedTuple, TypeVar, assert_type

import numpy as np
from numpy.typing import NDArray

import duals
from duals import Dual, HyperDual

T = TypeVar("T", bound=duals.Numeric)
Array = NDArray[np.float64]


class Point(NamedTuple):
    a: float
    b: float


def area(p: Point, scale: float = 1.0) -> float:
    return scale * p.a * p.b


x: Array = np.array([1.0, 2.0])
point, floats, arrays, ints = Point(1.0, 2.0), {"a": 1.0}, {"a": x}, {"a": 1}
d = Dual(0.5, 1.0)

assert_type(duals.grad(area)(point, 2.0), Point)
assert_type(duals.jit(duals.grad(area))(point), Point)
assert_type(duals.value_and_grad(area)(point), tuple[float, Point])
assert_type(duals.grad(lambda p: p.a * p.b)(point), Point)
assert_type(duals.grad(lambda p: p["a"] ** 2)(floats), dict[str, float])
assert_type(duals.grad(lambda p: p["a"] @ p["a"])(arrays), dict[str, Array])

# These have another structure than x, or other entries.
assert_type(duals.hessian(area)(point), Any)
assert_type(duals.jacobian(lambda p: x * p.a)(point), Any)
assert_type(duals.value_and_jacobian(area)(point), tuple[Any, Any])
assert_type(duals.derivative(lambda p: p.a)(point), Any)
assert_type(duals.grad(area, has_aux=False, argnums=1)(point, 2.0), Any)
assert_type(duals.grad(lambda p: p["a"] ** 2)(ints), Any)
assert_type(duals.grad(lambda p: p[0] * p[1])((1.0, 2.0)), Any)

assert_type(duals.stop_gradient(0.5), float)
assert_type(duals.stop_gradient(point), Point)
assert_type(duals.stop_gradient(arrays), dict[str, Array])
assert_type(duals.stop_gradient([1.0, 2.0]), list[float])
assert_type(duals.stop_gradient((x, 1.0)), tuple[Array, float])
assert_type(duals.stop_gradient([arrays]), list[dict[str, Array]])

# A hand-built number loses its class.
assert_type(duals.stop_gradient(d), float)
assert_type(duals.stop_gradient(Dual(x, x)), Array)
assert_type(duals.stop_gradient(HyperDual(0.5, 1.0, 1.0, 0.0)), float)
assert_type(duals.stop_gradient(Dual(d, d)), Any)
assert_type(duals.stop_gradient(duals.reverse.Var(x)), Any)
assert_type(duals.stop_gradient([d, d]), Any)
assert_type(duals.stop_gradient((x, d)), Any)
assert_type(duals.stop_gradient({"a": [d]}), Any)


def frozen(x: T, many: list[T], params: list[dict[str, Any]]) -> T:
    assert_type(duals.stop_gradient(many), list[T])
    assert_type(duals.stop_gradient(params), list[dict[str, Any]])
    return x * assert_type(duals.stop_gradient(x), T)


def mistakes() -> None:
    _ = duals.grad(area)(point).c  # type: ignore[attr-defined]
    _ = duals.stop_gradient(d).tangent  # type: ignore[attr-defined]
    duals.grad(area)(point, "twice")  # type: ignore[call-overload]
