"""Whether the inputs of a derivative can mix the vectors of close eigenvalues at all.

Often they cannot: the null space of X Xᵀ stays null, and the noise at the end of a kernel matrix's
spectrum stays noise. Then the term that splitting would supply is zero, and none is needed.
"""

import numpy as np

from duals._array.functions.linalg import gaps
from duals._array.functions.linalg.operands import decide
from duals._core.types import Value
from duals._modes.forward import ForwardTracer
from duals._modes.tape import Sweep, Taped
from duals._rules.constant import opaque


def _weights(a: Value, w: Value, together: Value) -> Value:
    """For each pair, the share of its term that is lost without splitting."""
    apart = np.where(together, 1, abs(w[..., None] - w[..., None, :]))
    rounding = np.finfo(w.dtype).eps * gaps.natural_size(w, a)[..., None] / apart
    return np.where(together, 1, rounding) * ~np.eye(w.shape[-1], dtype=bool)


def _is_slight(part: Value, whole: Value) -> Value:
    return np.all(abs(part) <= gaps.tolerance(part.dtype, 1) / 16 * abs(whole))


def _tangent_is_slight(tangent: Value, v: Value, weights: Value) -> Value:
    change = abs(v.conj().mT @ tangent @ v)
    return _is_slight((change * weights).max((-2, -1)), change.max((-2, -1)))


def _probes(v: Value, weights: Value) -> Value:
    """Two cotangents of the matrix: one that sees only the weighted pairs, and one that sees all."""
    real, imaginary = np.random.default_rng(0).normal(size=(2, *v.shape))
    generic = real + 1j * imaginary if v.dtype.kind == "c" else real
    return (v.conj() @ np.stack([generic * weights, generic]) @ v.mT).astype(v.dtype)


def is_uncoupled(a: Value, w: Value, v: Value, together: Value) -> bool:
    """For the newest derivative of the Hermitian `a`. In a second derivative, one of the two is enough."""
    weights = opaque(a, w, together, function=_weights, name="eigh")
    if isinstance(a, ForwardTracer):
        return decide(_tangent_is_slight, a.tangent, v, weights)
    if isinstance(a, Taped):
        reached = Sweep((2,)).run([(a.node, opaque(v, weights, function=_probes, name="eigh"))])
        return all(decide(lambda pair: _is_slight(*pair), pair) for pair in reached.values())
    return False
