"""A user's script. It passes `mypy --strict`, and when it runs, every `assert_type` is held to the value.

A line marked `type: ignore` is an expected error: mypy reports the mark if there is none.
"""

from collections.abc import Callable
from typing import Any, TypeVar, assert_type

import numpy as np
from numpy.typing import NDArray

import duals
from duals import Dual, HyperDual

T = TypeVar("T", bound=duals.Numeric)
Array = NDArray[np.float64]
Array32 = NDArray[np.float32]


def generic(x: T) -> T:
    return 2 * x * duals.exp(-(x**2)) / (1 + abs(x))


def scalar(x: float) -> float:
    return x**3


def loss(x: Array, weight: float = 1.0) -> float:
    return weight * duals.sum(duals.power(x, 3))


def field(x: Array) -> Array:
    return np.sin(x)


def loose(x: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    return x[::-1]


def curve(t: float) -> Array:
    return np.array([t, t**2])


def listed(x: Array) -> list[float]:
    return [x[0] * x[1], x[1]]


def second(t: float, y: Array) -> float:
    return t * duals.sum(duals.square(y))


def model(t: Array, rate: float) -> Array:
    return duals.power(t, rate)


def with_aux(x: Array) -> tuple[float, str]:
    return loss(x), "aux"


def named(x: Array) -> dict[str, Array]:
    return {"y": duals.square(x)}


def wave(t: float) -> complex:
    return 1j * t


x: Array = np.array([1.0, 2.0])
x32: Array32 = x.astype(np.float32)
whole: NDArray[np.int64] = np.arange(2, dtype=np.int64)
untyped: NDArray[Any] = np.array([1.0, 2.0])

# Numbers keep their type.
d = Dual(0.5, 1.0)
assert_type(generic(0.5), float)
assert_type(generic(x), Array)
assert_type(generic(d), Dual[float])
assert_type(generic(Dual(x, x)), Dual[Array])
assert_type(generic(Dual(d, d)).tangent, Dual[float])
assert_type(generic(HyperDual(0.5, 1.0, 1.0, 0.0)), HyperDual[float])
assert_type((1 - d * d / 2 + abs(-d) ** 3).tangent, float)
assert_type(d * x, Any)
assert_type(Dual(1, 0).value, float)
assert_type(Dual([1, 2], [0, 1]).value, Array)
assert_type(duals.sqrt(2), float)
assert_type(duals.sum(x), np.float64)
assert_type(duals.sum(Dual(x, x)), Dual[np.float64])
assert_type(duals.sum(Dual(x, x), 0, keepdims=True), Dual[Array])

# A float gives a float, and an array or a list gives an array.
assert_type(duals.derivative(generic)(0.5), float)
assert_type(duals.derivative(generic, 2)(x), Array)
assert_type(duals.derivative(scalar)(1), float)
assert_type(duals.derivative(lambda t: t**2)(0.5), float)
assert_type(duals.derivative(duals.sin)(0.5), float)
assert_type(duals.derivative(np.sin)(0.5), float)
assert_type(duals.derivative(duals.derivative(scalar))(0.5), float)
assert_type(duals.grad(scalar)(0.5), float)
assert_type(duals.grad(loss)(x), Array)
assert_type(duals.grad(loss, 0, mode="reverse", has_aux=False)(whole, weight=2.0), Array)
assert_type(duals.grad(loss)([1, 2.0]), Array)
assert_type(duals.grad(loss)([[1, 2], [3, 4]]), Array)
assert_type(duals.grad(loss)(untyped), Array)
assert_type(duals.grad(lambda x: np.sum(x**2))(x), Array)
assert_type(duals.grad(field, batch_ndim=1)(x), Array)
assert_type(duals.hessian(loss, executor=None)(x, 2.0), Array)
assert_type(duals.hessian(generic)(0.5), float)
assert_type(duals.jacobian(field)(x), Array)
assert_type(duals.jacobian(generic)(x), Array)
assert_type(duals.jacobian(loose)(x), Array)
assert_type(duals.jacobian(listed)(x), Array)
assert_type(duals.jacobian(scalar)(0.5), float)
assert_type(duals.jacobian(duals.grad(loss))(x), Array)
assert_type(duals.value_and_grad(loss)(x), tuple[float, Array])
assert_type(duals.value_and_grad(scalar)(0.5), tuple[float, float])
assert_type(duals.value_and_jacobian(field)(x), tuple[Array, Array])
assert_type(duals.hvp(loss)(x, x, 2.0), Array)
assert_type(duals.hessian_entry(loss, 0, 1)(x), float)
assert_type(duals.jacobian_column(field, 0)(x), Array)
assert_type(duals.hessian_entry(duals.grad(loss), 0, 1)(x), Array)
assert_type(duals.jvp(loss, x, x), tuple[float, float])
assert_type(duals.jvp(loss, x, [1, 0], 2.0), tuple[float, float])
assert_type(duals.jvp(generic, 0.5, 1.0), tuple[float, float])
assert_type(duals.jvp(duals.grad(loss), x, x), tuple[Array, Array])
assert_type(duals.vjp(field, x)[1](x), Array)
assert_type(duals.sparse_jacobian(field)(x), Any)  # SciPy ships no types
assert_type(duals.taylor(generic, 3)(0.5), Array)
assert_type(duals.root(lambda z, a: z**2 - a, 1.0, 2.0), float)
assert_type(duals.root(lambda z, a: z**2 - a, [1, 1], x), Array)
assert_type(duals.curve_jacobian(model)(x, 2.0), Array)
assert_type(duals.jacobian(field)(np.array([1.0, 2.0])), Array)
assert_type(duals.value_and_grad(loss)(untyped), tuple[float, Array])
assert_type(duals.stop_gradient(x), Array)
assert_type(duals.check(loss, x).verdict, str)
assert_type(duals.jit(duals.grad(duals.adapt(loss)))(x, 2.0), Array)
assert_type(duals.adapt(duals.hessian(duals.jit(loss)))(x), Array)
assert_type(duals.jit(generic)(0.5), float)
assert_type(duals.jit_report(duals.jit(loss)).variants, int)
assert_type(duals.registry.operations(), dict[str, str])
assert_type(duals.reverse.Var(1.0), duals.reverse.Var)
for_a_solver: Callable[[Array], Array] = duals.grad(loss)

# float32 stays float32.
assert_type(duals.grad(loss)(x32), Array32)
assert_type(duals.jacobian(generic)(x32), Array32)
assert_type(duals.derivative(generic)(np.float32(1)), np.float32)

# A curve has a vector at a float.
assert_type(duals.jacobian(curve)(0.5), Array)
assert_type(duals.derivative(curve)(0.5), Array)
assert_type(duals.derivative(lambda t: np.array([t, t**2]))(0.5), Array)
assert_type(duals.value_and_jacobian(curve)(0.5), tuple[Array, Array])

# Where nothing fits, there is no claim.
assert_type(duals.grad(second, argnums=1)(0.5, x), Any)
assert_type(duals.grad(second, (0, 1))(0.5, x), Any)
assert_type(duals.grad(with_aux, has_aux=True)(x), Any)
assert_type(duals.jacobian(named)(x), Any)
assert_type(duals.jacobian(lambda t: t * x)(0.5), Any)
assert_type(duals.derivative(loss)(x), Any)
assert_type(duals.derivative(wave)(0.5), Any)
assert_type(duals.grad(lambda p: p[0] @ p[1])([x, x]), Any)
assert_type(duals.grad(generic)(d), Any)
assert_type(duals.value_and_jacobian(duals.grad(loss))(x), tuple[Any, Array])
assert_type(duals.root(lambda z, a: z**2 - a, 1.0, d), Any)
assert_type(duals.jacobian_column(duals.grad(loss), 0)(x), Any)


def mistakes() -> None:
    duals.grad(loss)(x, "heavy")  # type: ignore[call-overload]
    duals.grad(loss)(x, wieght=2.0)  # type: ignore[call-overload]
    duals.jit(duals.hessian(loss))(x, 1.0, 2.0)  # type: ignore[call-overload]
    duals.grad(second, argnums=1)(0.5)  # type: ignore[call-arg]
    duals.grad(loss, mode="backward")  # type: ignore[call-overload]
    duals.hvp(loss, mode="backward")  # type: ignore[call-overload]
    duals.grad(loss, executor=None)  # type: ignore[call-overload]
    duals.jacobian(field, executor=4)  # type: ignore[call-overload]
    duals.derivative(scalar, order=1.5)  # type: ignore[call-overload]
    duals.jvp(loss, x, x, "heavy")  # type: ignore[arg-type]
    duals.check(loss, x, "heavy")  # type: ignore[arg-type]
    duals.grad(x)  # type: ignore[call-overload]
    duals.gradient(loss)  # type: ignore[attr-defined]
    generic("text")  # type: ignore[type-var]
