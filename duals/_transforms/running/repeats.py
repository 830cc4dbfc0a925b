"""Whether two runs of `f` at one point have computed the same, so that their columns may be joined."""

import numpy as np

from duals._core.tags import peek
from duals._transforms.running.call import Leaves


def largest(leaves: Leaves) -> float:
    return max(
        (float(np.max(abs(x), initial=0, where=np.isfinite(x))) for x in map(peek, leaves)), default=0.0
    )


def size_of_terms(inputs: Leaves, outputs: Leaves, slopes: Leaves) -> float:
    """At a root, the value is all rounding, of terms whose size only the slope shows."""
    return max(largest(outputs), largest(slopes) * largest(inputs))


def agree(theirs: Leaves, ours: Leaves, size: float) -> bool:
    """But for rounding among numbers of this `size`: a worker may have another BLAS, or fewer threads."""
    if [x.shape for x in theirs] != [x.shape for x in ours]:
        return False
    eps = max((float(np.finfo(x.dtype).eps) for x in ours), default=0.0)
    with np.errstate(all="ignore"):
        return all(
            np.allclose(peek(a), peek(b), eps**0.5, 1000 * eps * size, equal_nan=True)
            for a, b in zip(theirs, ours, strict=True)
        )
