"""One attempt at a step, for `jit` to compile: by an explicit Runge-Kutta method, or by Radau IIA."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import integrate

from duals._core.types import Value
from duals._loops.lanes import moved
from duals._loops.loop import ZERO, Values, looped, row, with_row
from duals._rules.indexing import gather, index, scatter
from duals._rules.piecewise import absolute, maximum
from duals._rules.powers import sqrt
from duals._rules.products import matmul
from duals._rules.structure import (
    along,
    concatenate,
    reshaped,
    sum_of_all,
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
    stages: Value  # less the state at the start. A row for each block, since long rows make short code
    rates: Value
    change: Value


_NODES = (legendre.legroots([0] * (_STAGES - 1) + [-1, 1]).real + 1) / 2
_POWERS = np.arange(1, _STAGES + 1)
_FITTED = np.linalg.inv(_NODES[:, None] ** _POWERS)  # from the stages to the polynomial
_SLOPES = (_POWERS * _NODES[:, None] ** (_POWERS - 1)) @ _FITTED  # and to its slopes there


def _radau(problem: Problem, t: Value, y: Value, h: Value) -> Attempt:
    """Collocation at the roots of Pₛ − Pₛ₋₁, by Newton's method with one Jacobian for all blocks.

    Columns beyond that Jacobian are mere integrals of the others.
    """
    slope, (blocks, width) = problem.slope(t, y), y.shape
    size, slope = slope.shape[0], where(absolute(slope) < np.inf, slope, 0.0)
    column, stage = np.arange(_STAGES * size) % size, np.arange(_STAGES * size) // size
    spread = gather(slope, column, column[:, None], trailing=0) * (stage == stage[:, None])
    to_slopes = np.kron(_SLOPES, np.eye(size)).T
    solver = inverse(to_slopes - h * spread)
    scale = gather(problem.atol + problem.rtol * absolute(y), column, trailing=0)

    def by_stage(rows: Value) -> Value:
        return reshaped(rows, (blocks, _STAGES, size))

    def own(x: Value) -> Value:
        return x if size == width else index(x, key=(..., slice(size)))

    def whole(x: Value, rest: Value) -> Value:
        return x if size == width else concatenate(x, index(rest, key=(..., slice(size, None))), axis=-1)

    def iteration(at: _Newton) -> _Newton:
        def evaluate(k: Value, rates: Value) -> Values:
            state = y + whole(gather(by_stage(at.stages), k, trailing=1), np.zeros(y.shape))
            return [scatter(rates, problem.rate(t + h * row(_NODES, k), state), k, trailing=1)]

        (rates,) = looped(evaluate, ZERO, np.int64(_STAGES), [at.rates])[1]
        step = matmul(h * reshaped(own(rates), at.stages.shape) - matmul(at.stages, to_slopes), solver)
        change = norm(step / (scale + problem.rtol * absolute(at.stages)))
        goes_on = (change > _CONVERGED) & ((change < at.change) | (at.count < 3))
        return _Newton(goes_on, at.count + 1, at.stages + step, rates, change)

    first = _Newton(True, 0.0, np.zeros(scale.shape), np.zeros((blocks, _STAGES, width)), np.inf)
    last = iterated(iteration, first, _MOST_ITERATIONS)
    stages = whole(by_stage(last.stages), h * matmul(np.linalg.inv(_SLOPES), last.rates))
    new = y + index(stages, key=along(-2, -1))
    defect = h * problem.rate(t, y) - index(matmul(_FITTED[:1], stages), key=along(-2, 0))
    damped = matmul(gather(defect, column, trailing=0), index(solver, key=(..., slice(-size, None))))
    error = _error(problem, _DEFECT * whole(damped, defect), y, new)
    error = where(last.change <= _CONVERGED, error, 2.0**_STAGES)  # which halves the step
    return Attempt(new, error, _MOST_ITERATIONS / last.count, moved(matmul(_FITTED, stages), 1, 0))


RADAU = Method(_radau, _STAGES, _STAGES, False)
