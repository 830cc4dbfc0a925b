"""One attempt at a step, in operations that `jit` compiles: by an explicit Runge-Kutta method, or by Radau IIA."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import integrate

from duals._core.types import Value
from duals._loops.loop import ZERO, Values, looped, row, with_row
from duals._rules.indexing import index
from duals._rules.piecewise import absolute, maximum
from duals._rules.powers import sqrt
from duals._rules.products import matmul
from duals._rules.structure import (
    along,
    concatenate,
    expanded,
    reshaped,
    sum_of_all,
    swapped,
    transpose,
    where,
)
from duals._solvers.callbacks import Function
from duals._solvers.drivers import inverse, iterated

_STAGES = 5  # of Radau's method, whose order is then 9, and that of its error estimate 5
_MOST_ITERATIONS, _CONVERGED = 12, 0.01
_DEFECT = 0.3  # of the collocation polynomial's defect at the start, this much counts as error


class Attempt(NamedTuple):
    y: Value
    error: Value  # acceptable below 1
    growth: Value  # the most by which the next step may be longer
    polynomial: Value  # the state at t + θ h is the old one and these times θ, θ² and so on


class Problem(NamedTuple):
    """``y' = rate(t, y)``. The first columns of each block have about the Jacobian ``slope(t, y)``."""

    rate: Function
    slope: Function
    rtol: Value
    atol: Value


class Method(NamedTuple):
    attempt: Callable[[Problem, Value, Value, Value], Attempt]
    order: int  # of the error estimate
    degree: int  # of the polynomial
    interpolates: bool  # whether that is as good as the step


def norm(x: Value) -> Value:
    return sqrt(sum_of_all(x * x) / x.size)


def combined(weights: Value, rows: Value) -> Value:
    """The weighted sums of the `rows`, which are states."""
    table = reshaped(rows, (rows.shape[0], rows.size // rows.shape[0]))
    found = matmul(reshaped(weights, (weights.size // rows.shape[0], rows.shape[0])), table)
    return reshaped(found, weights.shape[:-1] + rows.shape[1:])


def _error(problem: Problem, estimate: Value, old: Value, new: Value) -> Value:
    return norm(estimate / (problem.atol + problem.rtol * maximum(absolute(old), absolute(new))))


@functools.cache
def explicit(name: str) -> Method:
    """With SciPy's tableau. The end of the step is one more stage."""
    kind: Any = getattr(integrate, name)
    count = kind.n_stages + 1
    weights, nodes = np.zeros((count, count)), np.append(kind.C, 1)
    weights[:-1, : kind.A.shape[1]], weights[-1, :-1] = kind.A, kind.B

    def attempt(problem: Problem, t: Value, y: Value, h: Value) -> Attempt:
        def stage(at: Value, rates: Value, _: Value) -> Values:
            state = y + h * combined(row(weights, at), rates)
            return [with_row(rates, at, problem.rate(t + h * row(nodes, at), state)), state]

        rates, new = looped(stage, ZERO, np.int64(count), [np.zeros((count, *y.shape)), y])[1]
        return Attempt(
            new, _error(problem, h * combined(kind.E, rates), y, new), 10.0, h * combined(kind.P.T, rates)
        )

    return Method(attempt, kind.error_estimator_order, kind.P.shape[1], True)


class _Newton(NamedTuple):
    goes_on: Value
    count: Value
    stages: Value  # less the state at the start
    change: Value


@functools.cache
def radau() -> Method:
    """Collocation at the roots of Pₛ − Pₛ₋₁, solved by Newton's method with one Jacobian for all blocks."""
    nodes = (legendre.legroots([0] * (_STAGES - 1) + [-1, 1]) + 1) / 2
    powers = np.arange(1, _STAGES + 1)
    fitted = np.linalg.inv(nodes[:, None] ** powers)  # from the stages to the polynomial
    slopes = (powers * nodes[:, None] ** (powers - 1)) @ fitted  # and to its slopes there

    def attempt(problem: Problem, t: Value, y: Value, h: Value) -> Attempt:
        slope, (blocks, width), scale = (
            problem.slope(t, y),
            y.shape,
            problem.atol + problem.rtol * absolute(y),
        )
        size, slope = slope.shape[0], where(absolute(slope) < np.inf, slope, 0.0)
        spread = reshaped(
            np.eye(_STAGES)[:, None, :, None] * reshaped(slope, (size, 1, size)), (_STAGES * size,) * 2
        )
        solver = swapped(inverse(np.kron(slopes, np.eye(size)) - h * spread))

        def corrected(defects: Value) -> Value:
            own = transpose(index(defects, key=(..., slice(size))), axes=(-2, -3, -1))
            found = reshaped(matmul(reshaped(own, (blocks, _STAGES * size)), solver), own.shape)
            found = transpose(found, axes=(-2, -3, -1))
            if size == width:
                return found
            return concatenate(
                found, combined(np.linalg.inv(slopes), index(defects, key=(..., slice(size, None)))), axis=-1
            )

        def iteration(at: _Newton) -> _Newton:
            def stage(k: Value, rates: Value) -> Values:
                return [with_row(rates, k, problem.rate(t + h * row(nodes, k), y + row(at.stages, k)))]

            (rates,) = looped(stage, ZERO, np.int64(_STAGES), [np.zeros(at.stages.shape)])[1]
            step = corrected(h * rates - combined(slopes, at.stages))
            change = norm(step / (scale + problem.rtol * absolute(at.stages)))
            goes_on = (change > _CONVERGED) & ((change < at.change) | (at.count < 3))
            return _Newton(goes_on, at.count + 1, at.stages + step, change)

        last = iterated(
            iteration, _Newton(True, 0.0, np.zeros((_STAGES, *y.shape)), np.inf), _MOST_ITERATIONS
        )
        new, polynomial = y + index(last.stages, key=along(-3, -1)), combined(fitted, last.stages)
        defect = h * problem.rate(t, y) - index(polynomial, key=along(-3, 0))
        damped = index(
            corrected(expanded(defect, last.stages.shape)), key=along(-3, -1)
        )  # in the stiff parts
        error = where(last.change <= _CONVERGED, _error(problem, _DEFECT * damped, y, new), 2.0**_STAGES)
        return Attempt(new, error, _MOST_ITERATIONS / last.count, polynomial)

    return Method(attempt, _STAGES, _STAGES, False)
