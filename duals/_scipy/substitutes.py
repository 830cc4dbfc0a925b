"""What adapted code calls in place of SciPy's Python functions. They are known by name.

A formula has the name and the arguments of its original. It runs under `faithful`: SciPy itself has
accepted those arguments, and settles the result's form.
"""

import functools
import sys
from typing import Any

from duals._adapt.arrays.numpy_calls import call_numpy
from duals._adapt.substitutes.faithful import Agreement, faithful
from duals._core.wrapper import Function
from duals._scipy import linalg, ndimage, stats
from duals._scipy.integrate import samples
from duals._scipy.special.composites import COMPOSITES, behind_wrapper

BY_NAME: dict[str, tuple[dict[str, Any], Agreement]] = {
    "scipy.special": (COMPOSITES, "everywhere"),
    "scipy.integrate": ({f.__name__: f for f in samples.FORMULAS}, "everywhere"),
    "scipy.ndimage": ({f.__name__: f for f in ndimage.FORMULAS}, "where finite"),
    "scipy.linalg": ({f.__name__: f for f in linalg.FORMULAS}, "where finite"),
}


def substitute_for(function: Any) -> Function | None:
    name = getattr(function, "__name__", "")
    for module, (table, agrees) in BY_NAME.items():
        if name in table and getattr(sys.modules.get(module), name, None) is function:
            return faithful(function, table[name], agrees)
    if (inner := behind_wrapper(function)) is not None:
        return functools.partial(call_numpy, inner)
    return stats.substitute_for(function)
