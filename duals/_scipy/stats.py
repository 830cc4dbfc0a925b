"""Rules for scipy.stats, nearly all of which is Python on top of scipy.special and scipy.linalg."""

import math
from typing import Any

import numpy as np

from duals._adapt.runtime.calls import entered
from duals._array.functions.common import inexact
from duals._array.handle import as_value
from duals._core.tags import expect, is_hollow, peek
from duals._core.wrapper import Function
from duals._scipy.rules import formula, replacement
from duals._scipy.special.composites import dispatching, logsumexp

_LOG_ROOT_TAU = math.log(2 * math.pi) / 2
_MOST_CONDITION = 1e-6 / np.finfo(float).eps  # beyond which SciPy takes a covariance to be singular


def _seems_regular(m: Any) -> bool:
    if m.ndim != 2 or m.shape[0] != m.shape[1] or m.dtype != float:
        return False
    if is_hollow(value := as_value(m)):
        return True
    return bool(np.isfinite(peek(value)).all() and (s := np.linalg.eigvalsh(peek(value)))[0] > 1e-12 * s[-1])


@replacement("scipy.stats._multivariate._PSD.__init__")
def _whitening(original: Function, psd: Any, m: Any, *args: Any, **options: Any) -> Any:
    """SciPy whitens by eigenvectors, which have no slope where variances are equal. Cholesky's has."""
    m = inexact(m)
    if not args and options.keys() <= {"allow_singular"} and _seems_regular(m):
        factor = np.linalg.cholesky(m)
        u = np.linalg.inv(factor).T
        # The two traces bound the largest eigenvalue and the reciprocal of the least.
        if expect(as_value(np.trace(m) * np.sum(u * u) < _MOST_CONDITION), True):
            log_pdet = 2 * np.sum(np.log(np.diagonal(factor)))
            no_kernel = {"rank": len(m), "V": np.zeros((len(m), 0)), "eps": 1.0}
            return vars(psd).update(_M=m, U=u, log_pdet=log_pdet, _pinv=None, **no_kernel)
    return entered(original)(psd, m, *args, **options)


def _log_kernels(points: Any, xi: Any, factor: Any) -> Any:
    """A row for each of `xi`."""
    factor = np.tril(factor)
    points, xi = (np.linalg.solve(factor, inexact(x).T) for x in (points, xi))
    squares = sum(np.square(at[:, None] - centres) for at, centres in zip(xi, points, strict=True))
    return -squares / 2 - (np.sum(np.log(np.diagonal(factor))) + len(factor) * _LOG_ROOT_TAU)


@formula("scipy.stats._stats.gaussian_kernel_estimate")
def _density(points: Any, values: Any, xi: Any, cho_cov: Any, dtype: Any) -> Any:
    return np.exp(_log_kernels(points, xi, cho_cov)) @ values


@formula("scipy.stats._stats.gaussian_kernel_estimate_log")
def _log_density(points: Any, values: Any, xi: Any, cho_cov: Any, dtype: Any) -> Any:
    return logsumexp(_log_kernels(points, xi, cho_cov)[..., None], 1, values)


@formula("scipy.stats._stats.von_mises_cdf")
def _von_mises(kappa: Any, x: Any) -> Any:
    """The integral of the density's Fourier series, whose terms fall as exp(-j² / 2κ) at least."""
    kappa, x = inexact(kappa), inexact(x)
    orders = np.arange(1.0, 21 + 9 * math.ceil(np.sqrt(np.max(kappa))))
    ratios = dispatching("ive")(orders, kappa[..., None]) / dispatching("i0e")(kappa[..., None])
    return 0.5 + (x / 2 + np.sum(ratios * np.sin(orders * x[..., None]) / orders, -1)) / math.pi
