"""The compiled routines of scipy.ndimage each fill an array, which may hold integers."""

from collections.abc import Callable
from typing import Any

from duals._adapt.arrays.promotable import real_arrays
from duals._adapt.runtime import items
from duals._adapt.substitutes.faithful import pin_all, values
from duals._core.types import Value
from duals._core.wrapper import Function
from duals._scipy.rules import RULES, F, formula, replacement


def fills(at: int, name: str, module: str = "_nd_image") -> Callable[[F], F]:
    """A `formula` for the routine that writes to its argument `at`. Integers there are piecewise constant."""

    def register(function: F) -> F:
        formula(whole := f"scipy.ndimage.{module}.{name}", writes=at)(function)
        for_floats = RULES[name][whole]

        @replacement(whole)
        def rule(original: Function, /, *args: Any) -> None:
            if args[at].dtype.kind in "fc":
                for_floats(original, *args)
                return
            found: list[Value] = []
            plain = values(real_arrays(args), found)
            pin_all(found)
            original(*plain)
            items.put(args[at], ..., plain[at])

        return function

    return register
