"""Roots of equations, differentiated by the implicit function theorem.

The root z₀ is found on plain values. With J the constant Jacobian there, each step z ← z − J⁻¹ r(z)
on our numbers leaves the value alone and makes one more order of derivatives right. The steps are
ordinary operations, so they serve every mode, and whatever the residual closes over.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from duals._core.conventions import quiet
from duals._core.operations import Constant
from duals._core.tags import derivative_order, pin
from duals._core.types import Shape, Value
from duals._rules.constant import detach
from duals._rules.linalg import solve
from duals._rules.structure import converted, reshaped
from duals._solvers import slopes
from duals._solvers.callbacks import Callback, Function, Values, aside
from duals._solvers.linear import Direct, sparse_solve
from duals._solvers.root import driver, newton
from duals._solvers.root.driver import Way
from duals._solvers.slopes import MOST_DENSE, Slopes, dense_slope, flat
from duals._transforms import batches
from duals._transforms.running.repeats import precision
from duals.errors import ConvergenceError


def _newtons_method(
    start: Value, guess: Value, *parameters: Value, callback: Callback, batch: Shape, way: Way, slope: Slopes
) -> Value:
    return quiet().run(_found, np.asarray(start), guess, parameters, callback, batch, way, slope)[0]


def _found(
    start: Value, guess: Value, parameters: Values, callback: Callback, batch: Shape, way: Way, slope: Slopes
) -> tuple[Value, Any]:
    """A simple root, and the Jacobian there."""
    rows = math.prod(batch), math.prod(start.shape[len(batch) :])

    def shaped(z: Value) -> Value:
        return np.array(z, start.dtype).reshape(start.shape)[()]

    def f(z: Value) -> Value:
        with aside():
            return np.array(callback.plain(shaped(z), *(x[()] for x in parameters))).reshape(rows)

    def jacobian(z: Value) -> Any:
        return slope(shaped(z), *(x[()] for x in parameters))

    first, guess = start.reshape(rows), np.reshape(guess, rows)
    eps = precision(start, f(first))
    z = (last := newton.newton(f, jacobian, first, guess, eps)).z
    if way == "polish" and not newton.is_polished(f, jacobian, first, z, guess, eps):
        raise ConvergenceError(
            f"The solver returned a point that is no root: the residual there is {abs(f(first)).max():.3g}. "
            "Tighten its tolerance, start it closer, or keep poles and jumps out of its bracket."
        )
    last.confirm()
    if slopes.is_singular(last.slope, eps):
        raise newton.singular()
    if not np.all(newton.size_of(last.step) <= 2 * newton.tolerance(z, guess, eps)):
        raise ConvergenceError(
            "The residual is no longer zero at the root that was found. It must be deterministic."
        )
    return shaped(z), last


_search = Constant(
    _newtons_method, name="root", is_solver=True, form=lambda start, *_, **__: start, driver=driver.newton
)


class _Linearised(Direct):
    """The Jacobian at the values, or a given one. It is only ever a constant."""

    def __init__(self, matrix: Callable[..., Any]) -> None:
        super().__init__()
        self.matrix = matrix  # type: ignore[method-assign]

    def solved(self, rows: Value, values: Values, transposed: bool) -> Value:
        if slopes.is_dense(matrix := self.matrix(*(x[()] for x in values))):
            return np.linalg.solve(matrix[0].T if transposed else matrix[0], rows.T).T
        return self.solved_with(matrix, rows, values, transposed)


def implicit(z: Value, residual: Function, solved: Function) -> Value:
    """The constant root `z` of ``residual(z)``, with its derivatives. `solved` divides by the Jacobian."""
    r = residual(z)
    order = derivative_order(r)
    # Until its turn comes, a high derivative is far off, and an extra step removes what that rounds away.
    for turn in range(order + (order > 2)):
        r = residual(z) if turn else r
        z = z - converted(reshaped(solved(r - detach(r)), z.shape), z.dtype)
    return z


def root_of(
    callback: Callback, parameters: Values, start: Value, guess: Value, way: Way, batch: Shape = ()
) -> Value:
    """Of ``callback(z, *parameters)``, with its derivatives. The `guess` hints at the units."""
    systems, slope, fixed = math.prod(batch), Slopes(callback, 0, batch), list(map(detach, parameters))
    is_large = systems == 1 and start.size > MOST_DENSE
    if batch:
        batches.refuse_mixing(batches.pushing(flat(lambda z: callback(z, *fixed)), [start]), [start], batch)
    if callback.routine:
        z = _search(start, guess, *fixed, callback=callback, batch=batch, way=way, slope=slope)
        matrix = None if is_large else dense_slope(lambda z: callback(z, *fixed), z, batch)
        system = _Linearised(slope)
    else:
        plain = np.asarray(pin(start)), pin(guess), list(map(pin, fixed))
        z, last = quiet().run(_found, *plain, callback, batch, way, slope)
        matrix = last.slope if slopes.is_dense(last.slope) else None
        system = _Linearised(lambda *_: last.slope)  # which keeps the factors of the last step alive

    def solved(r: Value) -> Value:
        if matrix is None:
            return sparse_solve(reshaped(r, (r.size,)), z, *fixed, system=system)
        return solve(reshaped(r, (systems, r.size // systems, 1)), matrix)

    return implicit(z, lambda z: callback.with_doubts(z, *parameters), solved)
