"""A gradient by a dataclass or an attrs class has that class. It is checked as `sample.py` is."""

import dataclasses
from typing import Any, assert_type

import attrs
import numpy as np
from numpy.typing import NDArray

import duals


@dataclasses.dataclass(frozen=True)
class Line:
    weights: NDArray[np.float64]
    bias: float


@attrs.define
class Spring:
    stiffness: float


def loss(line: Line, scale: float = 1.0) -> float:
    return scale * duals.sum(line.weights) * line.bias


def energy(spring: Spring) -> float:
    return spring.stiffness**2


line, spring = Line(np.ones(2), 0.5), Spring(2.0)

assert_type(duals.grad(loss)(line, scale=2.0), Line)
assert_type(duals.grad(lambda p: p.bias**2)(line), Line)
assert_type(duals.jit(duals.value_and_grad(loss))(line), tuple[float, Line])
assert_type(duals.grad(energy)(spring), Spring)
assert_type(duals.value_and_grad(energy)(spring), tuple[float, Spring])
assert_type(duals.stop_gradient(line), Line)
assert_type(duals.stop_gradient(spring), Spring)
assert_type(duals.hessian(loss)(line), Any)
assert_type(duals.hessian(energy)(spring), Any)


def mistakes() -> None:
    _ = duals.grad(loss)(line).slope  # type: ignore[attr-defined]
    _other: Spring = duals.grad(loss)(line)  # type: ignore[assignment]


@dataclasses.dataclass
class Rod:
    length: float


def area(rod: Rod, sides: int) -> float:
    return sides * rod.length**2


vector, unflatten = duals.flatten(Rod(2.0))
assert_type(unflatten(vector), Rod)
budget: duals.Uncertain[float] = duals.propagate(area, Rod(2.0), 6, std=Rod(0.1))
assert_type(duals.propagate(area, Rod(2.0), 6, std=0.1).std, float)
assert_type(budget.cov, NDArray[np.float64])
