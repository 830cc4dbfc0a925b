"""The public classes, as annotations. It is checked and run as `sample.py` is."""

import dataclasses
from collections.abc import Callable
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import duals
from duals import nn

Array = NDArray[np.float64]


def loss(x: Array) -> float:
    return duals.sum(duals.square(x))


def field(x: Array) -> Array:
    return np.sin(x)


def anything(x: Any, y: float = 0.0) -> object:
    return x


def looped(x: Array) -> None:
    assert_type(duals.scan(lambda carry, row: (carry, row), x, x), tuple[Array, Any])
    assert_type(duals.while_loop(lambda carry: False, field, x), Array)
    mapped: duals.Transformed = duals.vmap(loss)
    assert_type(mapped(np.ones((2, 3))), Any)


looped(np.ones(2))


def make() -> duals.Transformed:
    return duals.grad(loss)


@dataclasses.dataclass
class Problem:
    slope: duals.Transformed


class Solver:
    def __init__(self) -> None:
        self.slope: duals.Transformed = duals.jit(duals.grad(loss))


every: list[duals.Transformed] = [
    *(duals.grad(loss), duals.grad(anything, 1)),
    *(duals.value_and_grad(loss), duals.value_and_grad(anything, has_aux=True)),
    *(duals.jacobian(field), duals.jacobian(anything)),
    *(duals.value_and_jacobian(field), duals.value_and_jacobian(anything)),
    *(duals.hessian(loss), duals.hessian(anything)),
    *(duals.derivative(field), duals.derivative(anything)),
    *(duals.jacobian_column(field, 0), duals.jacobian_column(anything, 0)),
    *(duals.hessian_entry(loss, 0, 0), duals.hessian_entry(anything, 0, 0)),
    *(duals.hvp(loss), duals.hvp(anything)),
    *(duals.taylor(field, 2), duals.taylor(anything, 2)),
    *(duals.sparse_jacobian(field), duals.sparse_hessian(loss), duals.curve_jacobian(anything)),
    *(duals.jit(duals.grad(loss)), duals.jit(duals.sparse_jacobian(field)), duals.adapt(make())),
    duals.grad(lambda x: x**2),
    duals.jacobian(make()),
]
for each in every:
    assert_type(each, duals.Transformed)

x: Array = np.ones(2)
for_a_solver: Callable[[Array], Array] = make()
assert_type(Problem(make()).slope(x), Any)
assert_type(Solver().slope(x), Any)
assert_type(duals.check(loss, x), duals.CheckReport)
assert_type(duals.jit_report(Solver().slope), duals.JitReport)
assert_type(duals.__version__, str)
assert_type(nn.Network.random([1, 2, 2, 1], [np.sin, lambda z: z * z, "identity"]), nn.Network)


def mistakes() -> None:
    _plain: duals.Transformed = loss  # type: ignore[assignment]
    _result: duals.Transformed = duals.grad(loss)(x)  # type: ignore[assignment]
    _report: duals.JitReport = duals.check(loss, x)  # type: ignore[assignment]
    nn.Network.random([1, 1], [2.0])  # type: ignore[list-item]
