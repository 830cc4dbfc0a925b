"""Examples for the operations of linear algebra."""

import numpy as np
from numpy import linalg

from duals._array.handle import unwrap, wrap
from duals._rules import determinants

SHIFT = 4 * np.eye(3)
SPREAD = np.diag([6.0, 12.0, 18.0])


def wide(x):
    """A 4 x 4 matrix, too large for the written-out cofactors."""
    return x.reshape(-1)[:16].reshape(4, 4)


def direct(operation, *operands, **params):
    """Call an operation that NumPy code reaches only from inside a rule."""
    return wrap(operation(*map(unwrap, operands), **params))


EXAMPLES = {
    "eigenvalues": lambda x: linalg.eigvalsh(x + SPREAD),
    "eigenvectors": lambda x: linalg.eigh(x + SPREAD)[1] ** 2,
    "fft": lambda x: np.fft.fft(x, 4, axis=0) + np.fft.ifft(x[0], norm="ortho"),
    "irfft": lambda x: np.fft.irfft(x + 1j * x[0], 3) + np.fft.irfft(x + 1j * x[1])[..., 1:],
    "pinv": lambda x: linalg.pinv((x + SHIFT)[:, :2]),
    "qr": lambda x: linalg.qr(x + SHIFT + 2)[0] + linalg.qr(x + SHIFT + 2)[1],
    "rfft": lambda x: np.fft.rfft(x, axis=1) + np.fft.rfft(x, 2, axis=1),
    "singular_values": lambda x: linalg.svdvals(x + SPREAD),
    "singular_vectors": lambda x: linalg.svd(x + SPREAD)[0] ** 2 + linalg.svd(x + SPREAD)[2] ** 2,
    "cholesky": lambda x: linalg.cholesky(x + SHIFT) + linalg.cholesky(x + SHIFT, upper=True),
    "cofactors": lambda x: direct(determinants.cofactors_along, x, x[0]),
    "linear_cofactors": lambda x: direct(determinants.cofactors_along, x, np.tri(3, k=-1)),
    "det": lambda x: linalg.det(x) + linalg.det(x[:, :2, :2]) + linalg.det(wide(x)),
    "inv": lambda x: linalg.inv(x + SHIFT),
    "inverse_or_nan": lambda x: direct(determinants.inverse_or_nan, x + SHIFT),
    "linear_solve": lambda x: linalg.solve(SHIFT + np.tri(3), x),
    "norm": lambda x: linalg.norm(x, axis=1) + linalg.norm(x) + linalg.norm(x, axis=(0, 2)),
    "slogdet": lambda x: linalg.slogdet(x + SHIFT)[1] + linalg.slogdet(1j * x + SHIFT)[0],
    "solve": lambda x: linalg.solve(x[0] + SHIFT, x) + linalg.solve(x + SHIFT, x[1]),
}
