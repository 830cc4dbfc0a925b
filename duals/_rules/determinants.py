"""Determinants, whose derivatives of every order hold at a singular matrix of any rank."""

import itertools

import numpy as np

from duals._core.operations import General
from duals._core.tags import Tracer
from duals._core.types import Value
from duals._rules.arithmetic import add_term, chain
from duals._rules.indexing import gather
from duals._rules.linalg import LinearInFirst, Tangents, aligned, inv
from duals._rules.minors import cofactors_by_minors
from duals._rules.structure import Shapes, imag, real_part, swapped, total

# A matrix and the logarithm of a factor, kept apart since a determinant soon leaves the range of floats.
Scaled = tuple[Value, Value]

# The second derivative by way of the inverse loses about this factor in accuracy, at worst.
_WELL_CONDITIONED = 1e3


def _adjugate_change(relative: list[Value], size: int) -> Value:
    """The mixed derivative of adj(I + Σ tᵢ Mᵢ) at 0, from adj(X) X = det(X) I, subset by subset."""
    identity = np.eye(size)
    found: dict[tuple[int, ...], Value] = {(): identity}
    for count in range(1, len(relative) + 1):
        for subset in itertools.combinations(range(len(relative)), count):
            terms = [found[subset[:at] + subset[at + 1 :]] @ relative[i] for at, i in enumerate(subset)]
            found[subset] = np.trace(terms[0], 0, -2, -1)[..., None, None] * identity - sum(terms)
    return found[tuple(range(len(relative)))]


def _diagonal_adjugate(sigma: Value, steps: list[Value]) -> Scaled:
    """The derivative along `steps` of the adjugate of diag(sigma), whose entries fall.

    The determinant is a polynomial, so it is the mean of its values on a circle. Only the last
    ``len(steps) + 1`` entries go round one, as wide as keeps them clear of zero and no wider.
    """
    size, moved = sigma.shape[-1], len(steps) + 1
    fixed = size - moved
    level = sigma[..., fixed - 1, None] if fixed else 1.0 + sigma[..., :1]
    vanishes = level == 0
    sigma, level = np.where(vanishes, 1.0, sigma), np.where(vanishes, 1.0, level)
    relative = sigma / level
    mean = 0.0
    for turn in np.exp(2j * np.pi * np.arange(moved + 1) / (moved + 1)):
        diagonal = relative + 2 * turn * (np.arange(size) >= fixed)
        change = _adjugate_change([step / diagonal[..., None] for step in steps], size)
        mean += change * (diagonal[..., fixed:].prod(-1, keepdims=True) / diagonal)[..., None, :]
    return np.where(vanishes[..., None], 0.0, mean / (moved + 1)), np.log(sigma[..., :fixed]).sum(-1)


def _adjugate_by_svd(a: Value, steps: list[Value]) -> Scaled:
    u, sigma, vh = np.linalg.svd(a)
    uh, v = u.conj().mT, vh.conj().mT
    rotated, logarithm = _diagonal_adjugate(sigma, [uh @ step @ v for step in steps])
    return np.linalg.det(u @ vh)[..., None, None] * (v @ rotated @ uh), logarithm


def _adjugate_by_inverse(a: Value, steps: list[Value]) -> Scaled | None:
    """None where the inverse would lose accuracy. For the adjugate itself it never does."""
    sign, logarithm = np.linalg.slogdet(a)
    if not sign.all():
        return None
    inverse = np.linalg.inv(a)
    if not np.all(abs(inverse) < (_WELL_CONDITIONED if steps else np.inf)):  # `a` is of order 1
        return None
    if steps:
        inverse = _adjugate_change([inverse @ step for step in steps], a.shape[-1]) @ inverse
    return sign[..., None, None] * inverse, logarithm


def _cofactors(*operands: Value) -> Value:
    """The matrix of cofactors of the last operand, differentiated once along each of the others."""
    *steps, a = operands
    dtype = np.result_type(*operands)
    if len(steps) >= a.shape[-1]:
        return np.zeros(np.broadcast_shapes(*(x.shape for x in operands)), dtype)
    finite = np.isfinite(a).all((-2, -1), keepdims=True)
    a = np.where(finite, a, 0).astype(np.result_type(a, np.float64))
    # Rows and columns are scaled by powers of two, so that their units cost no accuracy.
    rows = np.frexp(abs(a).max(-1, keepdims=True))[1].clip(-1000, 1000)
    columns = np.frexp((abs(a) * np.exp2(-rows)).max(-2, keepdims=True))[1].clip(-1000, 1000)
    a, *steps = (x * np.exp2(-rows) * np.exp2(-columns) for x in (a, *steps))
    adjugate, logarithm = _adjugate_by_inverse(a, steps) or _adjugate_by_svd(a, steps)
    octaves, rest = np.divmod(logarithm[..., None, None], np.log(2))
    scaled = adjugate.mT * np.exp(rest)
    exponents = rows.sum(-2, keepdims=True) + columns.sum(-1, keepdims=True) - rows - columns
    exponents += octaves.astype(int)
    result = np.ldexp(scaled.real, exponents)
    if dtype.kind == "c":
        result = result + 1j * np.ldexp(scaled.imag, exponents)
    return np.where(finite, result, np.nan).astype(dtype, copy=False)


def _cofactors_back(cotangent: Value, shapes: Shapes, *others: Value) -> list[Value]:
    """Mixed derivatives of the determinant are symmetric in their directions."""
    return [cofactors_along(cotangent, *others)]


def _cofactors_jvp(y: Value, primals: list[Value], tangents: Tangents) -> Value:
    change = None
    for at, tangent in enumerate(tangents):
        if tangent is not None:
            others = primals if at == len(primals) - 1 else primals[:at] + primals[at + 1 :]
            change = add_term(change, 1.0, cofactors_along(aligned(tangent, primals[at], y), *others))
    return change


cofactors_along: LinearInFirst = LinearInFirst(
    _cofactors, _cofactors_back, _cofactors_jvp, name="cofactors", coupling="matrices"
)
cofactors = cofactors_along.general


def _is_long_series(a: Value) -> bool:
    return isinstance(a, Tracer) and (a.tag.degree > 3 or _is_long_series(a.primal))


def _cofactor_matrix(a: Value) -> Value:
    """Up to 3 x 3 the cofactors are written out, which is exact and which `jit` can unroll."""
    size = a.shape[-1]
    if size > 3:
        return cofactors_by_minors(a, slogdet) if _is_long_series(a) else cofactors(a)
    if size < 2:
        return np.ones(a.shape, a.dtype)
    rows, columns = np.indices((size, size))

    def shifted(down: int, across: int) -> Value:
        return gather(a, (rows + down) % size, (columns + across) % size, trailing=0)

    if size == 2:
        return shifted(1, 1) * np.array([[1, -1], [-1, 1]], a.dtype)
    return shifted(1, 1) * shifted(2, 2) - shifted(1, 2) * shifted(2, 1)


def _det_jvp(y: Value, primals: list[Value], tangents: Tangents) -> Value:
    return total(chain(_cofactor_matrix(primals[0]), tangents[0]), axes=(-2, -1))


det = General(np.linalg.det, _det_jvp, coupling="factor")


def _inverse_or_nan(a: Value) -> Value:
    """One singular matrix in a stack must not stop the others, since slogdet accepts it."""
    try:
        return np.linalg.inv(a)
    except np.linalg.LinAlgError:
        singular = (np.linalg.slogdet(a).sign == 0)[..., None, None]
        inverse = np.linalg.inv(np.where(singular, np.eye(a.shape[-1], dtype=a.dtype), a))
        return np.where(singular, np.nan, inverse)


inverse_or_nan = General(_inverse_or_nan, inv.jvp, coupling="factor")


def _slogdet(a: Value) -> tuple[Value, Value]:
    sign, logarithm = np.linalg.slogdet(a)
    return sign, logarithm


def _slogdet_jvp(y: Value, primals: list[Value], tangents: Tangents) -> tuple[Value, Value]:
    """d log det A = tr(A⁻¹ dA), whose imaginary part turns the sign of a complex determinant."""
    change = total(chain(swapped(inverse_or_nan(primals[0])), tangents[0]), axes=(-2, -1))
    return 1j * y[0] * imag(change) if change.dtype.kind == "c" else None, real_part(change)


slogdet = General(_slogdet, _slogdet_jvp, coupling="factor")
