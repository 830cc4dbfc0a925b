"""Products of vectors, matrices and tensors."""

from typing import Any

import numpy as np

from duals._array.dispatch import implements
from duals._array.handle import as_array


@implements(np.dot)
def dot(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    if not a.ndim or not b.ndim:
        return a * b
    if b.ndim <= 2:
        return a @ b
    columns = np.moveaxis(b, -2, 0)
    return (a @ columns.reshape(len(columns), -1)).reshape(a.shape[:-1] + columns.shape[1:])
