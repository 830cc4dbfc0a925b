"""The functions of scipy.ndimage that only ask which pixels are zero."""

import inspect
from typing import Any

import numpy as np

from duals._adapt.arrays.promotable import call
from duals._adapt.runtime import calls
from duals._array.dispatch import on_values
from duals._core.wrapper import Function
from duals._scipy.rules import replacement

_BINARY = ("erosion", "dilation", "opening", "closing", "hit_or_miss", "propagation", "fill_holes")


@replacement("scipy.ndimage.label", *(f"scipy.ndimage.binary_{name}" for name in _BINARY))
def _of_a_mask(original: Function, /, input: Any, *args: Any, **kwargs: Any) -> Any:
    """`jit` calls it again, unless it is to fill an array. Then a guard holds the mask fixed."""
    args = (calls.callee(np.not_equal)(input, 0), *args)
    if isinstance(inspect.signature(original).bind(*args, **kwargs).arguments.get("output"), np.ndarray):
        return calls.entered(original)(*args, **kwargs)
    return call(on_values(original), args, kwargs)
