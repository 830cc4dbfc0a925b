"""Complex leaves in real coordinates: a real part for every leaf, then the imaginary parts that there are."""

from duals._core.types import Value
from duals._rules.structure import imag, real_part
from duals._transforms.running.call import Leaves


def owners(leaves: Leaves) -> Leaves:
    """For each part, the leaf to which it belongs. Real leaves give the very same list."""
    for x in leaves:
        if x.dtype.kind == "c":
            return leaves + [x for x in leaves if x.dtype.kind == "c"]
    return leaves


def split(leaves: Leaves) -> Leaves:
    return [*map(real_part, leaves), *map(imag, owners(leaves)[len(leaves) :])]


def joined(parts: Leaves, leaves: Leaves) -> Leaves:
    """The inverse of `split`, for anything that has a value for each part of `leaves`."""
    if len(parts) == len(leaves):
        return parts
    imaginary = iter(parts[len(leaves) :])

    def whole(real: Value, x: Value) -> Value:
        return real + 1j * next(imaginary) if x.dtype.kind == "c" else real

    return list(map(whole, parts, leaves))
