"""Whether two runs of `f` at one point have computed the same, but for rounding."""

import numpy as np

from duals._core.tags import peek
from duals._core.types import Value
from duals._transforms.running.call import Leaves


def precision(*values: Value) -> float:
    """The eps of the narrowest."""
    return max((float(np.finfo(x.dtype).eps) for x in values), default=0.0)


def largest(leaves: Leaves) -> float:
    sizes = (float(np.max(abs(x), initial=0, where=np.isfinite(x))) for x in map(peek, leaves))
    return max(sizes, default=0.0)


def size_of_terms(inputs: Leaves, outputs: Leaves, slopes: Leaves) -> float:
    """At a root, the value is all rounding, of terms whose size only the slope shows."""
    return max(largest(outputs), largest(slopes) * largest(inputs))


def is_close(a: Value, b: Value, relative: float, absolute: float) -> bool:
    with np.errstate(all="ignore"):
        return a.shape == b.shape and np.allclose(peek(a), peek(b), relative, absolute, equal_nan=True)


def agree(theirs: Leaves, ours: Leaves, size: float, is_strict: bool = False) -> bool:
    """But for rounding among numbers of this `size`: a worker may have another BLAS, or fewer threads."""
    eps = precision(*ours)
    relative = 0 if is_strict else eps**0.5
    return len(theirs) == len(ours) and all(
        is_close(a, b, relative, 1000 * eps * size) for a, b in zip(theirs, ours, strict=True)
    )
