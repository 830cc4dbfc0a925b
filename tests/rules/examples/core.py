"""Examples for the operations that rearrange, index and multiply."""

import numpy as np

from duals._array.handle import unwrap, wrap
from duals._rules.products import chain_matmul


def written(x, key, part):
    y = x * 1.0
    y[key] = part
    return y


EXAMPLES = {
    "blank": lambda x: np.zeros_like(x, shape=(2, 3)) + x[0, 0],
    "broadcast": lambda x: np.broadcast_to(x[:, :1], (2, 3, 3, 3)),
    "cast": lambda x: x.astype(complex) * 1j,
    "chain_matmul": lambda x: wrap(chain_matmul(unwrap(x), unwrap(x[0]))),
    "concatenate": lambda x: np.concatenate([x, np.ones((3, 1, 3)), x[:, 1:]], axis=1),
    "conjugate": lambda x: np.conj(x[0] + 1j * x[1]) * (1 + 2j),
    "copy": lambda x: x.T.copy(),
    "gather": lambda x: x[[0, 2, 0], :, [1, 1, -2]] + x[:, [1, 1, 0], 2],
    "imag": lambda x: (x[0] * np.exp(1j * x[1])).imag,
    "index": lambda x: x[1, None, ::-2],
    "matmul": lambda x: x @ x[0] + x[1] @ x + x[0, 0] @ x + x @ x[0, 1],
    "real": lambda x: (x[0] * np.exp(1j * x[1])).real,
    "reshape": lambda x: x.reshape(9, 3, order="F"),
    "scatter": lambda x: written(x, (slice(None), [0, 2, 0]), x * x[0]),
    "select": lambda x: np.where(np.eye(3) > 0, x, x[0, 0]),
    "stack": lambda x: np.stack([x[0], np.eye(3), x[2]], axis=1),
    "sum": lambda x: np.sum(x, axis=(0, 2)) * np.sum(x, axis=1, keepdims=True),
    "transpose": lambda x: np.transpose(x, (-1, 0, 1)),
    "update": lambda x: written(x, (0, slice(1, None)), x[1, 0] * x[2, 0]),
}
