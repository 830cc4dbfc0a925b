"""Eigenproblems. NumPy's rules, with their care for repeated values, are given SciPy's own vectors."""

from typing import Any

import numpy as np
from scipy import linalg

from duals._adapt.runtime.libraries import refusal
from duals._array.dispatch import on_values
from duals._array.functions.common import conjugated, picked
from duals._array.functions.linalg.eigen import eig_from, eigh_from, in_order
from duals._array.functions.linalg.watched import mapped
from duals._array.handle import as_value
from duals._core.notes import Doubt, doubt
from duals._core.tags import pin
from duals._scipy.linalg import banded
from duals._scipy.linalg.common import Plain, adjoint, digits_lost, from_result, hermitian
from duals._scipy.parts import fixed, holds, order_of, polished, require

_LONG = 100  # from this size, a few eigenpairs of a banded matrix are followed without the others
_PHASE = Doubt(
    "spectrum",
    "the complex vectors of a generalised eigenproblem have arbitrary phases",
    "Divide each vector by one of its entries, or use its magnitudes.",
)


def _completed(a: Any, w: Any, v: Any) -> tuple[Any, Any]:
    """All the eigenpairs of a Hermitian matrix, beginning with the given ones."""
    rest = np.linalg.qr(v, "complete").Q[:, len(w) :]
    others, turn = np.linalg.eigh(rest.conj().T @ a @ rest)
    return np.concatenate([w, others]), np.hstack([v, rest @ turn])


def hermitian_pairs(a: Any, lower: bool, w: Any, v: Any, vectors: bool) -> list[Any]:
    """Some or all of the plain eigenpairs of `a`, with their derivatives."""
    count = len(w)
    if count < len(a):
        w, v = on_values(_completed)(hermitian(a, lower), w, v)
    pairs = eigh_from(as_value(a), "L" if lower else "U", as_value(w), as_value(v), vectors)
    return pairs if count == len(a) else [x[..., :count] for x in pairs]


@from_result("eigh", a=2, b=2)
def eigh(plain: Plain, a: Any, b: Any, lower: bool, eigvals_only: bool, type: int, **_: Any) -> Any:
    """With B = L Lᴴ, each `type` is a standard problem for Lᴴ v or L⁻¹ v, which is how LAPACK solves it."""
    if not order_of(a, b):
        return plain()
    w, v = plain(eigvals_only=False)
    if b is None:
        pairs = hermitian_pairs(a, lower, w, v, not eigvals_only)
        return pairs[0] if eigvals_only else tuple(pairs)
    factor = np.linalg.cholesky(hermitian(b, lower).astype(v.dtype))
    inverse = np.linalg.inv(factor)
    side = inverse if type == 1 else adjoint(factor)
    there, back = (inverse, factor) if type == 3 else (adjoint(factor), adjoint(inverse))
    standard = side @ hermitian(a, lower) @ adjoint(side)
    pairs = hermitian_pairs(standard, lower, w, on_values(np.matmul)(there, v), not eigvals_only)
    return pairs[0] if eigvals_only else (pairs[0], mapped(pairs[1], lambda y: back @ y))


def _deflated(bands: Any, w: Any, v: Any) -> Any:
    """The bands of A − w for each pair, end to end, with the largest entry of its vector held by a spring.

    That is regular if w is simple, and solves (A − w) y = r with that entry 0 for any r orthogonal to v.
    """
    blocks, middle = np.repeat(bands[:, None], len(w), 1), len(bands) // 2
    blocks[middle] -= w[:, None]
    blocks[middle, np.arange(len(w)), abs(v).argmax(0)] += abs(bands).max()
    return blocks.reshape(len(bands), -1)


def _is_simple(deflated: Any) -> Any:
    probe, width = np.cos(np.arange(deflated.shape[1]) ** 2.0), len(deflated) // 2
    try:
        growth = abs(linalg.solve_banded((width, width), deflated, probe)).max() * abs(deflated).max()
    except np.linalg.LinAlgError:
        return False
    return growth < np.finfo(deflated.dtype).eps ** -0.65


def _banded_pairs(bands: Any, w: Any, v: Any, vectors: bool) -> Any:
    """For all the `bands` of a Hermitian matrix. A few pairs of a long one cost as much as its entries."""
    size, width = bands.shape[1], len(bands) // 2
    if size >= _LONG and 0 < len(w) * 4 <= size and bands.dtype.kind == "f":
        deflated = on_values(_deflated)(bands, w, v)

        def step(pairs: Any) -> Any:
            x = pairs[:, 1:]
            residual = banded.times(bands, width, x) - pairs[:, :1] * x
            rise = np.sum(v.T * residual, 1, keepdims=True)
            y = banded.solved(deflated, width, (rise * v.T - residual).ravel()).reshape(x.shape)
            excess = np.sum(v.T * y + x * x / 2, 1, keepdims=True) - 0.5
            return np.hstack([rise, y - excess * v.T])

        if holds(_is_simple, deflated):
            pairs = polished(np.vstack([w, v]).T, step, bands).T
            return (pairs[0], pairs[1:]) if vectors else pairs[0]
    dense = sum(np.diag(bands[width + k, : size - k], -k) for k in range(min(width + 1, size)))
    result = hermitian_pairs(dense, True, w, v, vectors)
    return tuple(result) if vectors else result[0]


@from_result("eig_banded", a_band=2)
def eig_banded(plain: Plain, a_band: Any, lower: bool, eigvals_only: bool, **_: Any) -> Any:
    if not order_of(a_band):
        return plain()
    w, v = plain(eigvals_only=False, **({"max_ev": 0} if eigvals_only else {}))
    return _banded_pairs(banded.hermitian_bands(a_band, lower), w, v, not eigvals_only)


@from_result("eigh_tridiagonal", d=1, e=1)
def eigh_tridiagonal(plain: Plain, d: Any, e: Any, eigvals_only: bool, lapack_driver: str, **_: Any) -> Any:
    if not order_of(d, e):
        return plain()
    w, v = plain(eigvals_only=False, lapack_driver="stev" if lapack_driver == "sterf" else lapack_driver)
    return _banded_pairs(np.stack([np.pad(e, (1, 0)), d, np.pad(e, (0, 1))]), w, v, not eigvals_only)


def _all_complex(w: Any, *vectors: Any) -> tuple[Any, ...]:
    return w, *(v.astype(w.dtype) for v in vectors)


def _matched(wanted: Any, w: Any, v: Any) -> Any:
    return in_order(np.nan_to_num(wanted), np.nan_to_num(w), v.copy())


def _are_regular(a: Any) -> Any:
    return digits_lost(a) < 0.45


def _finite_values(a: Any, b: Any, w: Any, v: Any) -> Any:
    """Each pair is a root of A v − w B v, with no change along its vector. Infinite values stay so."""
    finite = np.flatnonzero(pin(as_value(np.isfinite(w))))
    if not finite.size:
        return w
    values, vectors = w[finite], v[:, finite].T
    top = [fixed(a) - values[:, None, None] * fixed(b), -(vectors @ fixed(b).T)[..., None]]
    bottom = np.pad(conjugated(vectors), [(0, 0), (0, 1)])[:, None]
    jacobians = np.concatenate([np.concatenate(top, -1), bottom], 1)
    require(
        _are_regular,
        jacobians,
        otherwise="Where b is singular, eig has a derivative only if the finite eigenvalues are far apart.",
    )

    def step(pairs: Any) -> Any:
        residuals = pairs[:, -1:] * (pairs[:, :-1] @ b.T) - pairs[:, :-1] @ a.T
        return np.linalg.solve(jacobians, np.pad(residuals, [(0, 0), (0, 1)])[..., None])[..., 0]

    places = np.arange(len(w))
    places[finite] = len(w) + np.arange(finite.size)
    return picked(
        np.concatenate([w, polished(np.column_stack([vectors, values]), step, a, b)[:, -1]]), places
    )


@from_result("eig", a=2, b=2)
def eig(plain: Plain, a: Any, b: Any, left: bool, right: bool, homogeneous_eigvals: bool, **_: Any) -> Any:
    """The right vectors are those of B⁻¹ A, and the left ones those of B⁻ᴴ Aᴴ."""
    if not order_of(a, b):
        return plain()
    if homogeneous_eigvals:
        raise refusal(plain.original, "which has no rule for homogeneous_eigvals")
    if left or right:
        w, *bases = plain(_all_complex)
    else:
        w = plain()
        bases = [on_values(_matched)(w, *plain(_all_complex, right=True))]
    if b is not None and not holds(_are_regular, b):
        if left or right:
            raise refusal(plain.original, "which has no rule for the vectors if b is nearly singular")
        return _finite_values(a, b, w, bases[0])
    dtype = w.dtype
    if a.dtype.kind == "f" and (b is None or b.dtype.kind == "f") and not holds(lambda w: w.imag.any(), w):
        w, bases = w.real, [v.real for v in bases]
    elif b is not None and (left or right):
        doubt(_PHASE)

    def pairs(a: Any, b: Any, w: Any, v: Any) -> list[Any]:
        standard = a if b is None else np.linalg.solve(b, a)
        return eig_from(as_value(standard), as_value(w), as_value(v), vectors=left or right)

    lefts = pairs(adjoint(a), b if b is None else adjoint(b), conjugated(w), bases[0]) if left else []
    rights = pairs(a, b, w, bases[-1]) if right or not left else [conjugated(lefts[0])]
    w = mapped(rights[0], lambda w: w.astype(dtype))
    return (w, *lefts[1:], *rights[1:]) if left or right else w
