"""The table of what works in SciPy, a file for each subpackage. docs/scipy.md prints its names.

Each file has two dicts, `WORKS` and `REFUSED`. A key is the public name, as the manual is to print it, and
perhaps a colon and a remark that tells calls apart. Its value is ``(f, x)``: a function of a float vector,
with a real result that is smooth near `x`; or a `Case`. `test_calls.py` tests each of them.
"""

import importlib
from typing import Any, NamedTuple

SUBPACKAGES = [
    "stats",
    "linalg",
    "interpolate",
    "integrate",
    "special",
    "signal",
    "ndimage",
    "fft",
    "spatial",
]


class Case(NamedTuple):
    f: Any
    x: Any
    since: str = "1.15"  # an older SciPy lacks the function, or has it in compiled code that is refused
    tolerance: float = 1e-7  # of the slope, against differences
    is_native: bool = False  # whether `jit` makes no call of NumPy for its Jacobian


def table(subpackage, which):
    calls = getattr(importlib.import_module(f"{__name__}.{subpackage}"), which)
    return {name: Case(*case) for name, case in calls.items()}
