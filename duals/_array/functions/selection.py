"""Choosing between values."""

from typing import Any

import numpy as np

from duals._array.dispatch import implements, on_values
from duals._array.handle import as_value, unwrap, wrap
from duals._rules import constant, structure

implements(np.any)(on_values(np.any))
implements(np.all)(on_values(np.all))


@implements(np.where)
def where(condition: Any, *branches: Any) -> Any:
    if len(branches) != 2:
        return on_values(np.where)(condition, *branches)
    mask = as_value(condition)
    if mask.dtype != bool:
        mask = constant.not_equal(mask, 0)
    return wrap(structure.where(mask, *map(unwrap, branches)))
