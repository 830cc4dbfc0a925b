"""The Jacobian of a callback, for a solver's own use: dense if it is small or full, and otherwise sparse.

Dense ones come in stacks, of one for each row of unknowns. A sparse one stands for a stack of one.
"""

import importlib.util
import math
from typing import Any

import numpy as np

from duals._core.tags import pin
from duals._core.types import Shape, Value
from duals._rules.constant import detach
from duals._rules.determinants import inverse_or_nan
from duals._rules.products import matmul
from duals._rules.structure import reshaped
from duals._solvers.callbacks import Callback, Function, aside
from duals._solvers.linear import Factors, sparse_linalg
from duals._transforms import dense
from duals._transforms.running.call import Flat
from duals._transforms.sparse.plans import Plans

MOST_DENSE = 100  # unknowns
_PROBES = 3


def flat(function: Function) -> Flat:
    return lambda leaves: ([function(*leaves)], [])


def dense_slope(function: Function, z: Value, batch: Shape = ()) -> Value:
    """By operations, with the axes (systems, equations, unknowns) and no derivative of its own."""
    found = dense.jacobian(flat(function), [z], "auto", None, job=dense.Job(batch))
    systems = math.prod(batch)
    return reshaped(
        detach(found.blocks[0][0]), (systems, found.outputs[0].size // systems, z.size // systems)
    )


class Slopes:
    """Of `callback` by its input number `at`, on plain values."""

    def __init__(self, callback: Callback, at: int = 0, batch: Shape = ()) -> None:
        self._callback, self._at, self._batch = callback, at, batch
        self._plans: Plans | None = None
        self._is_dense: bool | None = None

    def _of_one(self, values: tuple[Value, ...]) -> Function:
        return lambda z: self._callback(*values[: self._at], z, *values[self._at + 1 :])

    def _dense(self, *values: Value) -> Value:
        return dense_slope(self._of_one(values), values[self._at], self._batch)

    def __call__(self, *values: Value) -> Any:
        z = values[self._at]
        with aside():
            if self._is_dense is None:
                self._is_dense = (
                    z.size <= MOST_DENSE or math.prod(self._batch) > 1 or self._looks_full(values)
                )
            if self._is_dense and z.size > MOST_DENSE:
                return pin(self._dense(*values))
            if self._is_dense:
                return self._callback.derived(("slope", self._at), self._dense, values).plain(*values)
            self._plans = self._plans or Plans("auto", None, symmetric=False, values_only=True)
            return self._plans.derivative(flat(self._of_one(values)), [z])[1][0][0]

    def _looks_full(self, values: tuple[Value, ...]) -> bool:
        """By a few columns. The pattern of a full matrix takes longer than its entries."""
        z, function = values[self._at], self._of_one(values)
        columns = np.zeros((_PROBES, z.size), z.dtype)
        columns[np.arange(_PROBES), np.linspace(0, z.size, _PROBES + 2, dtype=int)[1:-1]] = 1

        def moved(steps: Value) -> Value:
            return function(z + reshaped(matmul(reshaped(steps, (1, _PROBES)), columns), z.shape))

        found = pin(dense_slope(moved, np.zeros(_PROBES, z.dtype)))
        return importlib.util.find_spec("scipy") is None or np.count_nonzero(found) > found.size / 4


def is_dense(matrix: Any) -> bool:
    return type(matrix) is np.ndarray


def times(matrix: Any, x: Value) -> Value:
    return np.matvec(matrix, x) if is_dense(matrix) else (matrix @ x[0])[None]


def larger(a: Any, b: Any) -> Any:
    return np.maximum(a, b) if is_dense(a) else a.maximum(b)


class SparseInverse:
    def __init__(self, matrix: Any) -> None:
        self._factors = Factors.of(matrix.T) if np.isfinite(matrix.data).all() else None
        self.exists = self._factors is not None and self._factors.lu is not None

    def __matmul__(self, x: Value) -> Value:
        return self._factors.solved(x[None], True)[0] if self._factors and self.exists else x * np.nan


def inverted(slope: Any) -> Any:
    """NaN where the Jacobian is singular or not finite."""
    if not is_dense(slope):
        return SparseInverse(slope)
    return np.where(np.isfinite(slope).all((-2, -1), keepdims=True), inverse_or_nan(slope), np.nan)


def exists(inverse: Any) -> Value:
    return np.isfinite(inverse).all((1, 2)) if is_dense(inverse) else np.array([inverse.exists])


def least_squares(slope: Any, rows: Value, r: Value) -> Value:
    """The shortest of the best solutions for these `rows`, as if what is not finite were zero."""
    if is_dense(slope):
        return np.matvec(np.linalg.pinv(np.nan_to_num(slope[rows], posinf=0, neginf=0)), r[rows])
    finite = slope.copy()
    finite.data = np.nan_to_num(finite.data, posinf=0, neginf=0)
    return sparse_linalg().lsmr(finite, r[0])[0][None]


def drift(slope: Any, later: Any, inverse: Any, step: Value) -> Value:
    """The relative change to the `later` Jacobian, which has this `inverse`, over this `step`.

    It is the trace of J⁻¹ ΔJ, which no choice of units affects; or if sparse, its effect on the step.
    """
    if is_dense(slope):
        return abs((inverse.mT * (slope - later)).sum((1, 2)))
    return np.nan_to_num(abs(times(inverse, times(slope - later, step))).max(1) / abs(step).max(1))


def is_singular(slope: Any, eps: float) -> bool:
    """In any row, to working precision, whatever the units of the equations and the unknowns."""
    if is_dense(slope):
        for axis in (-1, -2):
            slope = slope / np.abs(slope).max(axis, keepdims=True)
        return not np.isfinite(slope).all() or not np.all(np.linalg.cond(slope, 1) * eps < 0.1)
    rows = abs(slope).max(1).toarray().ravel()
    columns = abs(slope).multiply(1 / rows[:, None]).max(0).toarray().ravel()
    x, inverse = np.cos(np.arange(len(rows)) ** 2.0), SparseInverse(slope)
    for _ in range(2):  # of inverse iteration, on the matrix with those sizes divided out
        x = columns * (inverse @ (rows * x / abs(x).max()))
    return not abs(x).max() * eps < 0.01
