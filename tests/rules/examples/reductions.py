"""Examples for the extremes, scans, diagonals, windows and convolution."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from duals._array.handle import unwrap, wrap
from duals._rules.windows import chain_convolve

EXAMPLES = {
    "amax": lambda x: np.max(x, axis=(0, 2)) * np.max(x, axis=1, keepdims=True),
    "amin": lambda x: np.min(x, axis=0) * np.min(x),
    "chain_convolve": lambda x: wrap(chain_convolve(unwrap(x), unwrap(x[0, 0, :2]), full=True)),
    "convolve": lambda x: (
        np.convolve(x[0].ravel(), x[1, :2].ravel(), "same") * np.convolve(x[2].ravel(), x[1].ravel(), "valid")
    ),
    "cumprod": lambda x: np.cumprod(x, axis=1) + np.cumprod(x[0]).reshape(3, 3),
    "cumsum": lambda x: np.cumsum(x, axis=0) + np.cumsum(x, axis=-1),
    "diagonal": lambda x: np.diagonal(x, 1, 2, 0),
    "prod": lambda x: np.prod(x, axis=(0, 2)) + np.prod(x, axis=1, keepdims=True),
    "windows": lambda x: sliding_window_view(x, (2, 3), axis=(0, 2)),
}
