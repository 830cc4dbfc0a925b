"""The QR factors and the pseudoinverse, of matrices that are at least as tall as wide.

As in `spectra`, each operation is given its plain result beside the matrix.
"""

import numpy as np

from duals._core.operations import General
from duals._core.types import Value
from duals._rules.linalg import Tangents, adjoint, half_lower, inv, sandwich
from duals._rules.products import chain_matmul
from duals._rules.structure import swapped, where


def _qr(a: Value, q: Value, r: Value) -> tuple[Value, Value]:
    return q, r


def _qr_jvp(y: tuple[Value, Value], primals: list[Value], tangents: Tangents) -> tuple[Value, Value]:
    """Qᴴ dA R⁻¹ is the skew-Hermitian Qᴴ dQ plus the upper triangular dR R⁻¹, whose diagonal is real."""
    q, r = y
    scaled = chain_matmul(tangents[0], inv(r))
    inside = chain_matmul(adjoint(q), scaled)
    upper = swapped(half_lower(swapped(inside + adjoint(inside))))
    dr = where(np.tri(r.shape[-1], dtype=bool).T, chain_matmul(upper, r), 0.0)
    return scaled - chain_matmul(q, upper), dr


qr = General(_qr, _qr_jvp, coupling="factor")


def _pinv(a: Value, inverse: Value, scale: Value, *, doublings: int) -> Value:
    return inverse


def _pinv_jvp(p: Value, primals: list[Value], tangents: Tangents, *, doublings: int) -> Value:
    """dP = −P dA P + P Lᴴ + R P, where L and R turn the kept left and right singular subspaces.

    With E the part of A that the cutoff drops, and ⊥ what lies outside the kept subspace,

        L = ((dA)⊥ + E R) P        R = ((dAᴴ)⊥ + Eᴴ L) Pᴴ.

    So R = C + (EᴴE) R (P Pᴴ), a geometric series, of which each doubling sums twice as many terms.
    `scale` is the smallest kept singular value. With no doublings, nothing is dropped.
    """
    (a, _, scale), da = primals, tangents[0]
    inside = chain_matmul(p, da)
    change = -chain_matmul(inside, p)
    if not doublings and a.shape[-2] == a.shape[-1]:
        return change
    outside = da - chain_matmul(a, inside)
    if doublings:
        projector = chain_matmul(p, a)
        dropped = a - chain_matmul(a, projector)
        # E is projected from both sides, since otherwise P would magnify its rounding error.
        dropped = (dropped - sandwich(a, p, dropped)) / scale
        kept = p * scale
        weight = chain_matmul(kept, adjoint(kept))
        right = adjoint(inside - chain_matmul(inside, projector))
        right = right + sandwich(adjoint(dropped), outside, weight) / scale
        growth = chain_matmul(adjoint(dropped), dropped)
        for step in range(doublings):
            if step:
                growth, weight = chain_matmul(growth, growth), chain_matmul(weight, weight)
            right = right + sandwich(growth, right, weight)
        change = change + chain_matmul(right, p)
        outside = outside + chain_matmul(dropped, right) * scale
    # P Lᴴ = P Pᴴ (...)ᴴ, grouped so that no factor is tall on both sides.
    kept = p * scale
    return change + chain_matmul(chain_matmul(kept, adjoint(p)), adjoint(outside)) / scale


pinv = General(_pinv, _pinv_jvp, coupling="factor")
