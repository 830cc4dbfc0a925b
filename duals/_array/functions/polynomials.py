"""Polynomials as arrays of coefficients, highest power first."""

import functools
import warnings
from typing import Any

import numpy as np

from duals._array.dispatch import implements
from duals._array.functions.common import as_dtype, inexact, picked
from duals._array.handle import as_array
from duals._core.wrapper import Function
from duals.errors import DualsTypeError, DualsValueError


def _coefficients(p: Any) -> Any:
    return np.atleast_1d(as_array(p.coeffs if isinstance(p, np.poly1d) else p))


def _keeping_poly1d(composite: Function) -> Function:
    def call(first: Any, second: Any) -> Any:
        result = composite(_coefficients(first), _coefficients(second))
        if not isinstance(first, np.poly1d) and not isinstance(second, np.poly1d):
            return result
        return tuple(map(np.poly1d, result)) if type(result) is tuple else np.poly1d(result)

    return call


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    if isinstance(x, np.poly1d):  # a composition
        return functools.reduce(lambda outer, term: outer * x + np.poly1d([term]), p, np.poly1d([0.0]))
    p, x = _coefficients(p), as_array(x)
    result = np.zeros(x.shape, x.dtype)[()]
    for coefficient in p:
        result = result * x + coefficient
    return result


def _sum(first: Any, second: Any) -> Any:
    size = max(len(first), len(second))
    return sum(np.pad(p, (size - len(p), 0)) for p in (first, second))


def _quotient(u: Any, v: Any) -> Any:
    rest, v = as_dtype(u, np.result_type(u.dtype, v.dtype, 1.0)), inexact(v)
    terms = []
    while len(rest) >= len(v):
        terms.append(rest[0] / v[0])
        rest = np.concatenate([rest[1 : len(v)] - terms[-1] * v[1:], rest[len(v) :]])
    while len(rest) > 1 and abs(rest[0]) <= 1e-8:  # NumPy's threshold for a leading zero
        rest = rest[1:]
    zero = np.zeros(1, rest.dtype)
    return np.stack(terms) if terms else zero, rest if len(rest) else zero


def _product(first: Any, second: Any) -> Any:
    first, second = (np.trim_zeros(p, "f") if np.any(p) else p[-1:] for p in (first, second))
    return np.convolve(first, second)


implements(np.polyadd)(_keeping_poly1d(_sum))
implements(np.polysub)(_keeping_poly1d(lambda first, second: _sum(first, -second)))
implements(np.polymul)(_keeping_poly1d(_product))
implements(np.polydiv)(_keeping_poly1d(_quotient))


@implements(np.polyder)
def polyder(p: Any, m: int = 1) -> Any:
    if m < 0:
        raise DualsValueError("The order of a derivative cannot be negative. Use np.polyint.")
    for _ in range(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@implements(np.polyint)
def polyint(p: Any, m: int = 1, k: Any = None) -> Any:
    p, constants = _coefficients(p), np.atleast_1d(as_array(0.0 if k is None else k))
    if m < 0 or 1 != len(constants) < m:
        raise DualsValueError("polyint needs an order of 0 or more, and one constant or one for each order.")
    for at in range(m):
        p = np.append(p / np.arange(len(p), 0, -1), constants[at % len(constants)])
    return p


@implements(np.poly)
def poly(seq_of_zeros: Any) -> Any:
    a = np.atleast_1d(as_array(seq_of_zeros))
    if a.ndim == 2:
        # By Faddeev and LeVerrier, so that repeated eigenvalues do no harm.
        terms, product = [np.ones((), a.dtype)[()]], np.zeros(a.shape, a.dtype)
        for k in range(1, len(a) + 1):
            product = a @ (product + terms[-1] * np.eye(len(a), dtype=a.dtype))
            terms.append(-np.trace(product) / k)
        return np.stack(terms)
    if not a.size:
        return 1.0
    p = functools.reduce(np.convolve, (np.stack([a.dtype.type(1), -root]) for root in a))
    return p.real.copy() if a.dtype.kind == "c" and np.all(np.sort(a) == np.sort(a.conj())) else p


@implements(np.roots)
def roots(p: Any) -> Any:
    """A zero constant term stays in the companion matrix, since the root at zero moves with it."""
    p = _coefficients(p)
    if p.ndim != 1:
        raise DualsValueError(f"roots needs a vector of coefficients, not shape {p.shape}.")
    p = np.trim_zeros(p, "f")
    if len(p) < 2:
        return np.zeros(0)
    found = np.linalg.eigvals(np.vstack([-p[1:] / p[0], np.eye(len(p) - 2, len(p) - 1, dtype=p.dtype)]))
    if p.dtype.kind != "c" and not np.any(found.imag):
        found = found.real
    return picked(found, np.argsort(found == 0, stable=True))  # NumPy lists zeros last


@implements(np.vander)
def vander(x: Any, N: int | None = None, increasing: bool = False) -> Any:
    x = as_array(x)
    if x.ndim != 1:
        raise DualsValueError(f"vander needs a vector, not shape {x.shape}.")
    count = len(x) if N is None else N
    columns = [np.ones(len(x), np.promote_types(x.dtype, int))]
    while len(columns) < count:
        columns.append(columns[-1] * x)
    return np.stack(columns if increasing else columns[::-1], 1)[:, :count]


@implements(np.polyfit)
def polyfit(
    x: Any, y: Any, deg: int, rcond: Any = None, full: bool = False, w: Any = None, cov: Any = False
) -> Any:
    x, y = inexact(x), inexact(y)
    if deg < 0 or x.ndim != 1 or y.shape[:1] != x.shape:
        raise DualsTypeError(
            "polyfit needs a degree of 0 or more, a vector x, and a row of y for each entry."
        )
    design, column = vander(x, int(deg) + 1), (-1, *(1,) * (y.ndim - 1))
    if w is not None:
        design, y = design * as_array(w)[:, None], y * as_array(w).reshape(column)
    rcond = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond
    norms = np.sqrt(np.sum(design * design, 0))  # columns of one length keep the problem well conditioned
    design = design / norms
    solution, residuals, rank, singular = np.linalg.lstsq(design, y, rcond)
    p = solution / norms.reshape(column)
    if full:
        return p, residuals, rank, singular, rcond
    if rank < len(p):
        warnings.warn("Polyfit may be poorly conditioned", np.exceptions.RankWarning, stacklevel=4)
    if not cov:
        return p
    if cov != "unscaled" and len(x) <= len(p):
        raise DualsValueError("Scaling the covariance needs more points than coefficients.")
    spread = np.linalg.inv(design.T @ design) / np.outer(norms, norms)
    variance = 1 if cov == "unscaled" else residuals / (len(x) - len(p))
    return p, (spread if y.ndim == 1 else spread[..., None]) * variance
