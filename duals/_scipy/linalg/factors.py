"""The singular value, QR and LU decompositions. Each keeps the signs and pivots of SciPy's own call."""

from typing import Any

import numpy as np

from duals._adapt.runtime.libraries import refusal
from duals._array.dispatch import on_values
from duals._array.functions.common import inexact, picked
from duals._array.functions.linalg.least_squares import of_full_rank, qr_from
from duals._array.functions.linalg.singular import by_sides, svd_from
from duals._array.handle import as_array, as_value
from duals._scipy.linalg.common import Plain, adjoint, each, from_result, order_of, polished, require
from duals._scipy.rules import formula


@from_result("svd", a=2)
def svd(plain: Plain, a: Any, full_matrices: bool, compute_uv: bool, **_: Any) -> Any:
    if not order_of(a):
        return plain()
    s, u, v = map(as_value, plain(by_sides, compute_uv=True, full_matrices=full_matrices and compute_uv))
    return svd_from(as_value(a), as_value(a), s, u, v, compute_uv)


@from_result("qr", a=2)
def qr(plain: Plain, a: Any, mode: str, pivoting: bool, **_: Any) -> Any:
    if not order_of(a):
        return plain()
    if mode == "raw":
        raise refusal(plain.original, "which has no rule in the mode 'raw'")
    q, r, *order = plain(
        lambda q, r, *order: (*of_full_rank(q, r), *order), mode="economic" if mode == "r" else mode
    )
    q, r = qr_from(as_value(picked(a, order[0]) if pivoting else a), as_value(q), as_value(r))
    return (np.pad(r, [(0, len(a) - len(r)), (0, 0)]), *order) if mode == "r" else (q, r, *order)


def _turned(a: Any) -> Any:
    """The adjoint about the other diagonal, which keeps a matrix upper triangular."""
    return a[::-1, ::-1].conj().T


@from_result("rq", a=2)
def rq(plain: Plain, a: Any, mode: str, **_: Any) -> Any:
    if not order_of(a):
        return plain()
    q, r = plain(lambda r, q: of_full_rank(_turned(q), _turned(r)), mode="economic" if mode == "r" else mode)
    q, r = map(_turned, qr_from(as_value(_turned(a)), as_value(q), as_value(r)))
    return np.pad(r, [(0, 0), (a.shape[1] - r.shape[1], 0)]) if mode == "r" else (r, q)


def _rows_after(swaps: Any, size: int) -> Any:
    rows = np.arange(size)
    for at, other in enumerate(swaps):
        rows[at], rows[other] = rows[other], rows[at]
    return rows


def _unpacked(lu: Any) -> tuple[Any, Any]:
    size = min(lu.shape)
    return np.tril(lu[:, :size], -1) + np.eye(len(lu), size, dtype=lu.dtype), np.triu(lu[:size])


def _packed_factors(a: Any, lu: Any) -> Any:
    """L⁻¹ dA U⁻¹ is the strictly lower L⁻¹ dL plus the upper dU U⁻¹, once identities make L and U square."""
    if not order_of(a):
        return lu
    (height, width), (low, up) = lu.shape, _unpacked(lu)
    count = min(height - 1, width)  # the pivots that anything is divided by
    require(
        lambda up: up.diagonal()[:count].all(),
        up,
        otherwise="The LU factors have no derivative where a pivot is zero. Use svd, pinv or lstsq.",
    )
    low = np.hstack([low, np.eye(height, dtype=lu.dtype)[:, low.shape[1] :]])
    up = np.vstack([up[:count], np.eye(width, dtype=lu.dtype)[count:]])
    left, right = np.linalg.inv(low), np.linalg.inv(up)

    def step(lu: Any) -> Any:
        change = left @ (a - np.matmul(*_unpacked(lu))) @ right
        return low @ np.tril(change, -1) + np.triu(change) @ up

    return polished(lu, step, a)


@from_result("lu_factor", a=2)
def lu_factor(plain: Plain, a: Any, **_: Any) -> Any:
    lu, swaps = plain()
    return _packed_factors(picked(a, on_values(_rows_after)(swaps, len(a)), 0), lu), swaps


@from_result("lu", a=2)
def lu(plain: Plain, a: Any, permute_l: bool, p_indices: bool, **_: Any) -> Any:
    rows, low, up = plain(permute_l=False, p_indices=True)
    packed = np.pad(np.tril(low, -1), [(0, 0), (0, a.shape[1] - len(up))])
    packed = packed + np.pad(up, [(0, len(a) - len(up)), (0, 0)])
    low, up = _unpacked(_packed_factors(picked(a, np.argsort(rows), 0), packed))
    if permute_l:
        return picked(low, rows, 0), up
    return rows if p_indices else picked(np.eye(len(a), dtype=up.real.dtype), rows, 0), low, up


@formula("scipy.linalg.lu_solve")
def lu_solve(lu_and_piv: Any, b: Any, trans: int = 0, *_: Any, **__: Any) -> Any:
    def single(lu: Any, swaps: Any, b: Any) -> Any:
        (low, up), rows = _unpacked(lu), on_values(_rows_after)(swaps, len(lu))
        if not trans:
            return np.linalg.solve(up, np.linalg.solve(low, picked(b, rows, 0)))
        low, up = (low.T, up.T) if trans == 1 else (adjoint(low), adjoint(up))
        return picked(np.linalg.solve(low, np.linalg.solve(up, b)), np.argsort(rows), 0)

    arrays = {"lu": inexact(lu_and_piv[0]), "swaps": as_array(lu_and_piv[1]), "b": inexact(b)}
    return each(single, arrays, {"lu": 2, "swaps": 1, "b": 2})
