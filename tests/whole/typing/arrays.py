"""Array code against `duals.NumericArray`. It is checked and run as `sample.py` is."""

from typing import Any, TypeVar, assert_type

import numpy as np
from numpy.typing import NDArray

import duals
from duals import Dual, HyperDual, Numeric, NumericArray
from duals.reverse import Var

A = TypeVar("A", bound=NumericArray)
Array = NDArray[np.float64]

x: Array = np.array([1.0, 2.0, 3.0, 4.0])
x32: NDArray[np.float32] = x.astype(np.float32)
matrix: Array = np.eye(4)


def shaped(x: A) -> A:
    square = x.reshape(2, -1).T @ x.reshape((2, 2)).transpose()
    rows = square.sum(axis=1, keepdims=True) + square.mean(0) + square[:, :1] + square[..., None].sum(-1)
    out = rows.reshape(-1).copy()
    out[1:] += x[1:] - x[:-1]
    return out / (len(x) + x.shape[0] + x.ndim + x.size)


def mixed(x: A) -> A:
    constant = matrix[1:2].ravel()
    y = 2.0 * x + x / 3 - 1 + x**2 + 2**x - abs(-x) - x.mean()
    return matrix @ y + y @ matrix + matrix.diagonal() * x + x * constant + (matrix.diagonal() - x)


def chosen(x: A) -> A:
    mask = (x > 1.5) & (x <= matrix.diagonal() * 3) | (x >= 4) & (x < 9)
    return duals.where(mask, duals.sin(x), 0.0) + duals.maximum(x, 2.0) + (x > 0) * x * x[mask].sum()


def field(x: NumericArray) -> NumericArray:
    wave: NumericArray = np.sin(x[1:]) * x[0] + (x == 4)[1:]
    return duals.exp(-(matrix @ x))[1:] * x[:-1] + wave


def loss(x: NumericArray) -> Numeric:
    rest: Numeric = x.ravel().dot(x.flatten()) + x.dot(x.cumsum()) + x.prod() + x.max() - x.min(axis=0)
    return (x**2).sum() + rest + x @ x + duals.sum(x) + sum(entry for entry in x)


def everything(x: A) -> A:
    return chosen(mixed(shaped(x)) / 100)


assert_type(everything(x), Array)
assert_type(shaped(x32), NDArray[np.float32])
assert_type(everything(Dual(x, x)), Dual[Array])
assert_type(everything(HyperDual(x, x, x, x)), HyperDual[Array])
assert_type(everything(Var(x)), Var)

field(x)
field(np.array([1.0, 2.0, 3.0, 4.0]))
field(Dual(x, x))
field(Var(x))

assert_type(duals.grad(loss)(x), Array)
assert_type(duals.value_and_grad(loss)(x), tuple[Any, Array])
assert_type(duals.hessian(loss)(x), Array)
assert_type(duals.jacobian(field)(x), Array)
assert_type(duals.jit(duals.jacobian(everything))(x), Array)


def inside(x: A, y: NumericArray) -> None:
    assert_type(x[1:], A)
    assert_type(x[x > 0], A)
    assert_type(x[0], A)
    assert_type(np.sin(x), Any)
    assert_type(matrix @ x, A)
    assert_type(matrix * x, A)
    assert_type(x.sum(), Numeric)
    assert_type(x.shape, tuple[int, ...])
    assert_type(duals.stop_gradient(x), A)
    assert_type(duals.sin(y.T), NumericArray)
    assert_type(matrix @ y, NumericArray)
    assert_type(duals.stop_gradient(y), NumericArray)


def mistakes(y: NumericArray, waves: NDArray[np.complex128]) -> None:
    field(1.0)  # type: ignore[arg-type]
    field([1.0, 2.0])  # type: ignore[arg-type]
    field(waves)  # type: ignore[arg-type]
    shaped(1.0)  # type: ignore[type-var]
    y.reshaped(2)  # type: ignore[attr-defined]
    y.sum(axes=0)  # type: ignore[call-overload]
    _plain: Array = matrix @ y  # type: ignore[assignment]
    _number: float = y.sum()  # type: ignore[assignment]
