"""The singular value, polar, QR, LU and LDL decompositions. They keep SciPy's own signs and pivots."""

from typing import Any

import numpy as np
from scipy import linalg

from duals._adapt.runtime.libraries import refusal
from duals._array.dispatch import on_values
from duals._array.functions.common import conjugated, picked
from duals._array.functions.linalg.least_squares import of_full_rank, qr_from
from duals._array.functions.linalg.singular import by_sides, svd_from
from duals._array.handle import as_value
from duals._scipy.linalg.common import Plain, adjoint, from_result, triangle
from duals._scipy.parts import order_of, polished, require, valued


@from_result("svd", a=2)
def svd(plain: Plain, a: Any, full_matrices: bool, compute_uv: bool, **_: Any) -> Any:
    if not order_of(a):
        return plain()
    s, u, v = map(as_value, plain(by_sides, compute_uv=True, full_matrices=full_matrices and compute_uv))
    return svd_from(as_value(a), as_value(a), s, u, v, compute_uv)


def _unitary_part(a: Any, unitary: Any) -> Any:
    """This uses all the vectors and no values, and so is exact where those repeat."""
    u, _, vh = svd(Plain(linalg.svd, {"a": a, "full_matrices": False}), a, False, True)
    return valued(u @ vh, unitary)


@from_result("polar", a=2)
def polar(plain: Plain, a: Any, side: str) -> Any:
    u, p = plain()
    u = _unitary_part(a, u)
    return u, valued(adjoint(u) @ a if side == "right" else a @ adjoint(u), p)


@from_result("orthogonal_procrustes", A=2, B=2)
def orthogonal_procrustes(plain: Plain, A: Any, B: Any, **_: Any) -> Any:
    (rotation, scale), product = plain(), adjoint(A) @ B
    rotation = _unitary_part(product, rotation)
    return rotation, valued(np.sum(conjugated(rotation) * product), scale)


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


def rows_after(swaps: Any, size: int) -> Any:
    rows = np.arange(size)
    for at, other in enumerate(swaps):
        rows[at], rows[other] = rows[other], rows[at]
    return rows


def unpacked(lu: Any) -> tuple[Any, Any]:
    size = min(lu.shape)
    return np.tril(lu[:, :size], -1) + np.eye(len(lu), size, dtype=lu.dtype), np.triu(lu[:size])


def _packed_factors(a: Any, lu: Any) -> Any:
    """L⁻¹ dA U⁻¹ is the strictly lower L⁻¹ dL plus the upper dU U⁻¹, once identities make L and U square."""
    if not order_of(a):
        return lu
    (height, width), (low, up) = lu.shape, unpacked(lu)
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
        change = left @ (a - np.matmul(*unpacked(lu))) @ right
        return low @ np.tril(change, -1) + np.triu(change) @ up

    return polished(lu, step, a)


def pivoted_factors(a: Any, lu: Any, swaps: Any) -> Any:
    return _packed_factors(picked(a, on_values(rows_after)(swaps, len(a)), 0), lu)


@from_result("lu_factor", a=2)
def lu_factor(plain: Plain, a: Any, **_: Any) -> Any:
    lu, swaps = plain()
    return pivoted_factors(a, lu, swaps), swaps


@from_result("lu", a=2)
def lu(plain: Plain, a: Any, permute_l: bool, p_indices: bool, **_: Any) -> Any:
    rows, low, up = plain(permute_l=False, p_indices=True)
    packed = np.pad(np.tril(low, -1), [(0, 0), (0, a.shape[1] - len(up))])
    packed = packed + np.pad(up, [(0, len(a) - len(up)), (0, 0)])
    low, up = unpacked(_packed_factors(picked(a, np.argsort(rows), 0), packed))
    if permute_l:
        return picked(low, rows, 0), up
    return rows if p_indices else picked(np.eye(len(a), dtype=up.real.dtype), rows, 0), low, up


@from_result("ldl", A=2)
def ldl(plain: Plain, A: Any, lower: bool, hermitian: bool, **_: Any) -> Any:
    """L⁻¹ dA L⁻ᴴ = M D + dD + D Mᴴ, where M = L⁻¹ dL lies on one side of the blocks of D."""
    factor, d, order = plain()
    if not order_of(A):
        return factor, d, order
    require(
        lambda d: np.linalg.slogdet(d).sign != 0,
        d,
        otherwise="The factors from ldl have no derivative where a pivot is zero.",
    )
    flipped = adjoint if hermitian else np.transpose
    side = triangle(A, lower, 1)
    a = side + flipped(side) + np.diag(np.diag(A).real if hermitian else np.diag(A))
    blocks = (d != 0) | np.eye(len(d), dtype=bool)
    left, right = np.linalg.inv(factor), np.linalg.inv(d)

    def step(both: Any) -> Any:
        change = left @ (a - both[0] @ both[1] @ flipped(both[0])) @ flipped(left)
        inside = np.where(blocks, change, 0)
        return np.stack([factor @ triangle(change - inside, lower) @ right, inside])

    return *polished(np.stack([factor, d]), step, a), order
