"""Large linear systems, as one operation. Sparse ones share a factorisation among all solves and modes."""

import math
import threading
import warnings
import weakref
from collections.abc import Hashable
from typing import Any, ClassVar

import numpy as np

from duals._core.extras import require
from duals._core.forms import hollow
from duals._core.types import Value
from duals._rules.arithmetic import add_term
from duals._rules.linalg import LinearInFirst
from duals._rules.structure import Shapes
from duals._solvers.callbacks import Values, compiling
from duals._solvers.sensitivities import pushed

_MOST_ENTRIES = 1 << 26  # in all the factors that are kept, beyond which the oldest are found again if needed
_SAMPLE, _LARGE = 64, 1000
# On a mesh, these halve the size and the time of SuperLU's factors.
_SYMMETRIC = {
    "permc_spec": "MMD_AT_PLUS_A",
    "diag_pivot_thresh": 0.1,
    "panel_size": 8,
    "options": {"SymmetricMode": True},
}


def sparse_linalg() -> Any:
    return require("scipy.sparse.linalg", "scipy", "A sparse solve")


class System:
    """A square matrix, which depends on some values. Vectors lie along the last axis."""

    _is_sealed = True

    def times(self, x: Value, *values: Value, transposed: bool) -> Value:
        """The product with one vector, by operations."""
        raise NotImplementedError

    def solved(self, rows: Value, values: Values, transposed: bool) -> Value:
        """On plain values, for each row of a matrix."""
        raise NotImplementedError

    def driven(self, b: Value, values: Values, transposed: bool) -> Value:
        """Under `jit`, by loops of operations; or None."""
        return None


def _sparse_solve(b: Value, *values: Value, system: System, transposed: bool = False) -> Value:
    rows = np.asarray(b, np.result_type(b, *values, np.float32)).reshape(math.prod(b.shape[:-1]), b.shape[-1])
    x = system.solved(rows, values, transposed) if rows.size else rows
    return np.ascontiguousarray(x, rows.dtype).reshape(b.shape)


def _form(b: Value, *values: Value, **_: Any) -> Value:
    return hollow(b.shape, np.result_type(b, *values, np.float32))


def _back(
    cotangent: Value, shapes: Shapes, *values: Value, system: System, transposed: bool = False
) -> Values:
    return [sparse_solve(cotangent, *values, system=system, transposed=not transposed)]


def _jvp(x: Value, primals: Values, tangents: Values, *, system: System, transposed: bool = False) -> Value:
    """dx = A⁻¹ (db − dA x)."""
    (_, *values), (change, *changes) = primals, tangents
    if any(t is not None for t in changes):
        moved = pushed(lambda *values: system.times(x, *values, transposed=transposed), values, changes)[1]
        change = add_term(change, -1.0, moved)
    return sparse_solve(change, *values, system=system, transposed=transposed)


def _driver(b: Value, *values: Value, system: System, transposed: bool = False) -> Value:
    return system.driven(b, values, transposed)


# A⁻¹ b for each vector along the last axis of `b`.
sparse_solve: LinearInFirst = LinearInFirst(
    _sparse_solve, _back, _jvp, form=_form, is_solver=True, driver=_driver
)


def _factorised(matrix: Any, incomplete: bool = False, **options: Any) -> Any:
    if incomplete:
        return sparse_linalg().spilu(matrix, **options)
    return sparse_linalg().splu(matrix, **options or (_SYMMETRIC if _is_a_mesh(matrix) else {}))


def _is_a_mesh(matrix: Any) -> bool:
    """Whether it is large, has a symmetric pattern with no long column, and can pivot on its diagonal."""
    lengths = np.diff(matrix.indptr)
    if len(lengths) < _LARGE or not lengths.all() or lengths.max() ** 2 > len(lengths):
        return False
    largest = np.maximum.reduceat(abs(matrix.data), matrix.indptr[:-1])
    return bool(np.all(abs(matrix.diagonal()) >= largest / 2)) and np.array_equal(
        matrix.tocsr().indices, matrix.indices
    )


class Factors:
    """The LU factors of a CSC `matrix` that nothing else writes to. They are None if it is singular."""

    _known: ClassVar[weakref.WeakValueDictionary[Hashable, "Factors"]] = weakref.WeakValueDictionary()
    _kept: ClassVar[list[weakref.ref["Factors"]]] = []
    _lock = threading.Lock()

    def __init__(self, matrix: Any, options: dict[str, Any]) -> None:
        self.matrix, self._options = matrix, options
        self._lu: Any = None
        self.error: RuntimeError | None = None

    @classmethod
    def of(cls, matrix: Any, **options: Any) -> "Factors":
        """Those of an equal matrix, if any are alive."""
        key = matrix.shape, matrix.dtype, matrix.data[:: matrix.nnz // _SAMPLE + 1].tobytes(), repr(options)
        known, parts = cls._known.get(key), ("data", "indices", "indptr")
        if known is None or not all(
            np.array_equal(getattr(known.matrix, x), getattr(matrix, x)) for x in parts
        ):
            known = cls._known[key] = cls(matrix.copy(), options)
        return known

    @property
    def lu(self) -> Any:
        if (lu := self._lu) is None and self.error is None:
            try:
                lu = self._lu = _factorised(self.matrix, **self._options)
            except RuntimeError as error:
                self.error = error.with_traceback(None)
            else:
                self._make_room()
        return lu

    def _make_room(self) -> None:
        with self._lock:
            others = [x for reference in self._kept if (x := reference()) and x._lu]
            excess = sum(x._lu.nnz for x in others) - _MOST_ENTRIES
            while excess > 0:
                oldest = others.pop(0)
                excess, oldest._lu = excess - oldest._lu.nnz, None
            self._kept[:] = [weakref.ref(x) for x in (*others, self)]

    def solved(self, rows: Value, transposed: bool = False) -> Value:
        """NaN if the matrix is singular, but for rows of zeros."""
        if self.lu is None:
            return np.where(rows.any(-1, keepdims=True), np.nan, rows)
        return by_superlu(self.lu, self.matrix.dtype, rows, transposed)


def by_superlu(lu: Any, dtype: Any, rows: Value, transposed: bool) -> Value:
    if rows.dtype.kind == "c" and dtype.kind != "c":
        return by_superlu(lu, dtype, rows.real, transposed) + 1j * by_superlu(
            lu, dtype, rows.imag, transposed
        )
    return lu.solve(rows.T.astype(dtype, copy=False), "T" if transposed else "N").T if rows.any() else rows


_held: dict[int, list[Factors]] = {}  # by the identity of an array, for as long as that lives


class Direct(System):
    """Solved by its factors, which a subclass finds from the values. `options` are those of `splu`, or
    if it is `incomplete`, of `spilu`.

    A tape keeps the system, and so the factors. Compiled code keeps it for good, and there the factors live
    as long as the array of the first value.
    """

    def __init__(self, **options: Any) -> None:
        self._options, self._is_compiled = options, bool(compiling())
        self._factors: Factors | None = None

    def matrix(self, *values: Value) -> Any:
        """A SciPy sparse matrix in the format CSC or CSR."""
        raise NotImplementedError

    def when_singular(self, error: RuntimeError) -> None:
        warnings.warn("Matrix is exactly singular", sparse_linalg().MatrixRankWarning, stacklevel=2)

    def factors(self, matrix: Any, values: Values) -> Factors:
        """If the matrix is stored by rows, they are those of its transpose."""
        factors = Factors.of(matrix.T if matrix.format == "csr" else matrix, **self._options)
        if not self._is_compiled:
            self._factors = factors
        elif type(owner := values[0] if values[0].base is None else values[0].base) is np.ndarray:
            if id(owner) not in _held:
                weakref.finalize(owner, _held.pop, id(owner), None)
            _held[id(owner)] = [factors]
        if factors.lu is None and factors.error:
            self.when_singular(factors.error)
        return factors

    def solved(self, rows: Value, values: Values, transposed: bool) -> Value:
        return self.solved_with(self.matrix(*values), rows, values, transposed)

    def solved_with(self, matrix: Any, rows: Value, values: Values, transposed: bool) -> Value:
        return self.factors(matrix, values).solved(rows, transposed != (matrix.format == "csr"))
