"""Normal distributions in several variables, and kernel estimates."""

import math
from typing import Any

import numpy as np
from scipy import special

from duals._adapt.runtime.calls import entered
from duals._array.functions.common import inexact
from duals._array.handle import as_value, wrap
from duals._core.operations import REALS, Elementwise
from duals._core.tags import expect, is_hollow, peek
from duals._core.types import Value
from duals._core.wrapper import Function
from duals._rules.exponential import exp
from duals._rules.powers import sqrt
from duals._scipy.parts import fixed
from duals._scipy.rules import formula, replacement
from duals._scipy.special.composites import logsumexp
from duals._scipy.special.error import ndtr
from duals.errors import DerivativeLostError

LOG_ROOT_TAU = math.log(2 * math.pi) / 2
_FAR = 40.0  # standard deviations, at which a tail has no mass that a float could hold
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
    return -squares / 2 - (np.sum(np.log(np.diagonal(factor))) + len(factor) * LOG_ROOT_TAU)


@formula("scipy.stats._stats.gaussian_kernel_estimate")
def _density(points: Any, values: Any, xi: Any, cho_cov: Any, dtype: Any) -> Any:
    return np.exp(_log_kernels(points, xi, cho_cov)) @ values


@formula("scipy.stats._stats.gaussian_kernel_estimate_log")
def _log_density(points: Any, values: Any, xi: Any, cho_cov: Any, dtype: Any) -> Any:
    return logsumexp(_log_kernels(points, xi, cho_cov)[..., None], 1, values)


def _quadrant(h: Value, k: Value, rho: Value) -> Value:
    """The chance that two standard normal variables with the correlation `rho` lie below `h` and `k`."""
    h, k = (np.where(x == 0, 1e-150, x) for x in (h, k))
    wedges = sum(special.owens_t(a, (b / a - rho) / np.sqrt(1 - rho * rho)) for a, b in ((h, k), (k, h)))
    return (special.ndtr(h) + special.ndtr(k) - (h * k < 0)) / 2 - wedges


def _on_an_edge(h: Value, k: Value, rho: Value) -> Value:
    return exp(-h * h / 2 - LOG_ROOT_TAU) * ndtr((k - rho * h) / sqrt(1 - rho * rho))


def _at_the_corner(y: Value, h: Value, k: Value, rho: Value) -> Value:
    rest = 1 - rho * rho
    return exp((2 * rho * h * k - h * h - k * k) / (2 * rest) - 2 * LOG_ROOT_TAU) / sqrt(rest)


quadrant = Elementwise(
    _quadrant,
    lambda y, h, k, rho: _on_an_edge(h, k, rho),
    lambda y, h, k, rho: _on_an_edge(k, h, rho),
    _at_the_corner,
    domain=(REALS, REALS, (-1, 1)),
)


@formula("scipy.stats._multivariate.multivariate_normal_gen._cdf", agrees="in slope only")
def _normal_cdf(_: Any, x: Any, mean: Any, cov: Any, *options: Any) -> Any:
    if len(cov) > 2:
        raise DerivativeLostError(
            "SciPy estimates a normal distribution function of more than two variables from random draws, "
            "which have no derivative. Integrate over all but two with fixed nodes."
        )
    lower, spread = options[3], np.sqrt(np.diagonal(cov))

    def standard(limit: Any) -> Any:
        is_far = abs(fixed(gap := inexact(limit) - mean)) > _FAR * fixed(spread)
        return np.where(is_far, np.copysign(_FAR, fixed(gap)), np.where(is_far, 0.0, gap) / spread)

    ends = [(1, standard(x))] + ([] if lower is None else [(-1, standard(lower))])
    if len(cov) == 1:
        return sum(sign * wrap(ndtr(as_value(z[..., 0]))) for sign, z in ends)
    rho = as_value(cov[1, 0] / (spread[0] * spread[1]))
    corners = ((a * b, h[..., 0], k[..., 1]) for a, h in ends for b, k in ends)
    return sum(sign * wrap(quadrant(as_value(h), as_value(k), rho)) for sign, h, k in corners)
