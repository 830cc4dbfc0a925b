"""SciPy's sparse direct solvers, on our numbers."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from duals._array.handle import as_value, wrap
from duals._core.tags import is_active, is_staged, pin, running_trace
from duals._core.types import Value
from duals._rules.constant import detach
from duals._rules.structure import conjugated, converted, reshaped, swapped
from duals._scipy.sparse import entries
from duals._scipy.sparse.arithmetic import refusal
from duals._scipy.sparse.entries import Entries
from duals._scipy.sparse.matrix import as_matrix, entries_of
from duals._solvers.callbacks import Values, compiling
from duals._solvers.linear import Direct, System, by_superlu, sparse_solve
from duals._solvers.reach import HOLDERS
from duals._solvers.sensitivities import without_a_slope
from duals.errors import DerivativeLostError

_COSTLY = 2000  # unknowns, from which a factorisation takes longer than compiling the steps around it


class _Stored(Direct):
    """A matrix whose entries are the one value. If it `must_exist`, a singular one raises."""

    def __init__(self, a: Entries, must_exist: bool, **options: Any) -> None:
        super().__init__(**{name: x for name, x in options.items() if x is not None})
        self._entries, self._must_exist = a._replace(data=None), must_exist

    def matrix(self, *values: Value) -> Any:
        pattern = self._entries.pattern
        return entries.STORED[pattern.format]((values[0], pattern.indices, pattern.indptr), pattern.shape)

    def times(self, x: Value, *values: Value, transposed: bool) -> Value:
        return entries.times(self._entries._replace(data=values[0]), x, transposed)

    def when_singular(self, error: RuntimeError) -> None:
        if self._must_exist:
            raise RuntimeError(*error.args)
        super().when_singular(error)


class _Given(System):
    """SciPy's own factors, of a constant matrix."""

    def __init__(self, lu: Any) -> None:
        self._lu = lu

    def solved(self, rows: Value, values: Values, transposed: bool) -> Value:
        return by_superlu(self._lu, values[0].dtype, rows, transposed)


def _sorted(numbers: Any) -> Any:
    numbers = numbers if numbers.format in ("csr", "csc") else numbers.tocsc()
    numbers.sort_indices()
    numbers.indices, numbers.indptr = numbers.indices.astype(np.intc), numbers.indptr.astype(np.intc)
    return numbers


def _square(A: Any) -> Entries:
    a = entries.distinct(entries_of(A), sparse.csc_array)
    if a.pattern.format == "coo" or a.pattern.indices.dtype != np.intc or not a.pattern.has_sorted_indices:
        a = entries.rearranged(a, _sorted)
    if len(a.shape) != 2 or a.shape[0] != a.shape[1]:
        raise ValueError(f"matrix must be square (has shape {a.shape})")
    if is_staged(a.data) and is_active(a.data) and a.shape[0] >= _COSTLY:
        running_trace().give_up("each trip factorises a large matrix, which reverse mode would do again")  # type: ignore[union-attr]
    return a._replace(data=converted(a.data, np.result_type(a.data.dtype, np.float32)))


def _solved(system: System, data: Value, size: int, rhs: Any, trans: str = "N") -> Any:
    b = as_value(rhs)
    if b.ndim not in (1, 2) or b.shape[0] != size:
        raise ValueError(f"matrix - rhs dimension mismatch ({(size, size)} - {b.shape})")
    if trans not in ("N", "T", "H"):
        raise ValueError("trans must be N, T, or H")

    def turned(x: Value) -> Value:
        x = swapped(x) if x.ndim == 2 else x
        return conjugated(x) if trans == "H" else x

    return wrap(turned(sparse_solve(turned(b), data, system=system, transposed=trans != "N")))


def _incomplete() -> DerivativeLostError:
    return DerivativeLostError(
        "An incomplete factorisation has no derivative by its matrix. It can be the preconditioner M of an "
        "iterative solver. Otherwise use splu."
    )


class Factorised:
    """Stands for SciPy's `SuperLU`. Its factors are no function of the matrix, and are not to be had."""

    __class__ = property(lambda self: linalg.SuperLU)

    def __init__(self, A: Any, **options: Any) -> None:
        a, self._is_incomplete = _square(A), "incomplete" in options
        self.shape, self._data, self._system = a.shape, wrap(a.data), _Stored(a, must_exist=True, **options)
        if not compiling():  # for the error
            self._system.factors(self._system.matrix(data := pin(detach(a.data))), [data])

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        data = as_value(self._data)
        if not self._is_incomplete:
            return _solved(self._system, data, self.shape[0], rhs, trans)
        x = _solved(self._system, detach(data), self.shape[0], rhs, trans)
        return x + wrap(without_a_slope(np.zeros((), x.dtype), [data], _incomplete))

    def __getattr__(self, name: str) -> Any:
        raise (
            refusal(f"SuperLU.{name}")
            if name in ("L", "U", "perm_c", "perm_r", "nnz")
            else AttributeError(name)
        )


HOLDERS.add(Factorised)


def with_factors(lu: Any, rhs: Any, trans: str = "N") -> Any:
    """``lu.solve``, for SciPy's own."""
    return _solved(_Given(lu), lu.solve(np.zeros(lu.shape[0], np.float32))[:1], lu.shape[0], rhs, trans)


def spsolve(A: Any, b: Any, permc_spec: str | None = None, use_umfpack: bool = True) -> Any:
    a, is_sparse = _square(A), sparse.issparse(b)
    right = entries.as_dense(entries_of(b)) if is_sparse else as_value(b)
    right = reshaped(right, right.shape[:1]) if right.shape[1:] == (1,) else right
    data = converted(a.data, np.result_type(a.data.dtype, right.dtype))
    x = _solved(_Stored(a, must_exist=False, permc_spec=permc_spec), data, a.shape[0], wrap(right))
    return as_matrix(entries.from_dense(a.kind, as_value(x))) if is_sparse and x.ndim == 2 else x


def spsolve_triangular(
    A: Any,
    b: Any,
    lower: bool = True,
    overwrite_A: bool = False,
    overwrite_b: bool = False,
    unit_diagonal: bool = False,
) -> Any:
    offset = int(unit_diagonal)
    a = entries.rearranged(
        entries_of(A), lambda x: sparse.tril(x, -offset) if lower else sparse.triu(x, offset)
    )
    a = entries.added(a, entries_of(sparse.eye_array(*a.shape))) if unit_diagonal else a
    return Factorised(as_matrix(a), permc_spec="NATURAL", diag_pivot_thresh=0.0).solve(b)


def splu(
    A: Any,
    permc_spec: Any = None,
    diag_pivot_thresh: Any = None,
    relax: Any = None,
    panel_size: Any = None,
    options: Any = None,
) -> Any:
    return Factorised(
        A,
        permc_spec=permc_spec,
        diag_pivot_thresh=diag_pivot_thresh,
        relax=relax,
        panel_size=panel_size,
        options=options,
    )


def spilu(A: Any, drop_tol: Any = None, fill_factor: Any = None, **options: Any) -> Any:
    return Factorised(A, incomplete=True, drop_tol=drop_tol, fill_factor=fill_factor, **options)


def factorized(A: Any) -> Any:
    return Factorised(A).solve


def inv(A: Any) -> Any:
    return spsolve(A, sparse.eye_array(A.shape[0]))


FORMULAS: dict[str, Any] = {
    f.__name__: f for f in (spsolve, spsolve_triangular, splu, spilu, factorized, inv)
}
