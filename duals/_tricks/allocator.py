"""The one thing that duals does to the process's allocator, which the speed of large passes needs."""

import functools

import numpy as np

LARGE = 4096  # entries in a tangent or cotangent, over all its directions, from which page faults show


@functools.cache
def keep_freed_memory() -> None:
    """Spare large passes their page faults, which cost up to four times the arithmetic.

    glibc gives memory back to the system once twice the largest block yet freed lies unused, which in a
    new process is after nearly every step on a large tangent. Freeing one block, never touched, moves
    that bound to 64 MB for the whole process, as freeing any array of that size does.
    """
    np.empty(32_000_000, np.uint8)
