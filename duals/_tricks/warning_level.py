"""Where a warning should point, when the number of our own frames above it varies.

docs/jit.md promises one warning for a fallback, and it names the user's line. The call may have come through
a builtin, through a generated entry or through another `jit`, and `warnings.warn` can skip frames by their
file only from Python 3.12 on.
"""

import sys


def level_outside(*filenames: str) -> int:
    """For the caller's warning, the `stacklevel` of the first frame that is in none of these files."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename in filenames:
        level, frame = level + 1, frame.f_back
    return level
