"""Distributions and line shapes that are made of the normal distribution, or of elementary functions."""

import math

import numpy as np
from scipy import special

from duals._core.operations import Elementwise, Rule
from duals._core.types import Value
from duals._rules.arithmetic import chain
from duals._rules.exponential import exp
from duals._rules.powers import sqrt, square
from duals._rules.structure import where
from duals._rules.trigonometric import cos, lorentzian
from duals._scipy.special.distributions import negated
from duals._scipy.special.error import erf, inverse_mills, log_ndtr, ndtr
from duals._scipy.special.expansions import Family, Orders, on_vectors
from duals._scipy.special.faddeeva import wofz_derivative
from duals._scipy.special.formulas import formulas, inverse, ufunc_named
from duals._scipy.special.logarithmic import sinpi

_ROOT_TURN = math.sqrt(2 * math.pi)


def _normal(x: Value) -> Value:
    return exp(-0.5 * square(x)) / _ROOT_TURN


def _owens_by_slope(y: Value, h: Value, a: Value) -> Value:
    return _normal(h) * _normal(chain(a, h)) * lorentzian(a)


_owens_t = Elementwise(
    special.owens_t, lambda y, h, a: -0.5 * _normal(h) * erf(chain(a, h) / math.sqrt(2)), _owens_by_slope
)


def _skewed_density(y: Value, x: Value, place: Value, scale: Value, a: Value) -> Value:
    z = (x - place) / scale
    return 2.0 * _normal(z) * ndtr(chain(a, z)) / scale


_SKEWED: list[Rule] = [
    _skewed_density,
    *negated(_skewed_density),
    lambda y, x, place, scale, a: chain(_skewed_density(y, x, place, scale, a), (place - x) / scale),
    lambda y, x, place, scale, a: -2.0 * _owens_by_slope(y, (x - place) / scale, a),
]


def _wald_quantile(name: str, sign: float) -> Elementwise:
    """Of the inverse Gaussian. The density cancels from the slopes by its parameters."""

    def by_mass(x: Value, p: Value, mean: Value, shape: Value) -> Value:
        return sign * x * sqrt(x / shape) / _normal(sqrt(shape / x) * (x / mean - 1.0))

    def by_mean(x: Value, p: Value, mean: Value, shape: Value) -> Value:
        slope = 2.0 * square(x / mean) * sqrt(shape / x) / inverse_mills(-sqrt(shape / x) * (x / mean + 1.0))
        return where(x == 0, 0.0, slope)

    def by_shape(x: Value, p: Value, mean: Value, shape: Value) -> Value:
        """The quantile is in proportion to both parameters together."""
        return (x - mean * by_mean(x, p, mean, shape)) / shape

    return Elementwise(ufunc_named(name), by_mass, by_mean, by_shape)


_cosine_cdf = Elementwise(
    ufunc_named("_cosine_cdf"),
    lambda y, x: where((x > -math.pi) & (x < math.pi), square(cos(0.5 * x)) / math.pi, 0.0),
)


def _cotangent(p: Value) -> Value:
    return sinpi(0.5 - p) / sinpi(p)


@on_vectors
def _voigt_derivative(orders: Orders, x: Value, sigma: Value, gamma: Value) -> Value:
    """The profile is the real part of an analytic function of x + i gamma."""
    k, z = orders[0] + orders[2], x + 1j * gamma
    width = math.sqrt(2) * sigma
    smooth = wofz_derivative(k, x / width + 1j * (gamma / width)) / math.sqrt(math.pi)
    sharp = math.prod((-j / z for j in range(1, k + 1)), start=1j / (math.pi * z))

    def part(w: Value) -> Value:
        return (w.real, -w.imag, -w.real, w.imag)[orders[2] % 4]

    result = np.where(width <= 1e-10 * np.abs(z), part(sharp), part(smooth) / width ** (k + 1))
    return np.where((sigma < 0) | (gamma < 0), np.nan, np.where(np.isinf(z), 0.0, result))


class _Voigt(Family):
    """By the heat equation, the slope in sigma is sigma times the curvature in x. Other forms cancel."""

    def _partials(self, orders: Orders) -> list[Rule]:
        by_x, _, by_gamma = super()._partials(orders)
        curved = orders[0] + 2, *orders[1:]
        return [by_x, lambda y, x, sigma, gamma: sigma * self.rung(curved)(x, sigma, gamma), by_gamma]


RULES: dict[str, Rule] = {
    "owens_t": _owens_t,
    "voigt_profile": Elementwise(
        special.voigt_profile, *_Voigt("voigt_profile", 3, _voigt_derivative).partials
    ),
    "ndtri_exp": inverse("ndtri_exp", log_ndtr.partials, "x", "p"),
    "_skewnorm_cdf": Elementwise(ufunc_named("_skewnorm_cdf"), *_SKEWED),
    "_skewnorm_ppf": inverse("_skewnorm_ppf", _SKEWED, "xlsa", "plsa"),
    "_skewnorm_isf": inverse("_skewnorm_isf", negated(*_SKEWED), "xlsa", "plsa"),
    "_invgauss_ppf": _wald_quantile("_invgauss_ppf", 1.0),
    "_invgauss_isf": _wald_quantile("_invgauss_isf", -1.0),
    "_cosine_cdf": _cosine_cdf,
    "_cosine_invcdf": inverse("_cosine_invcdf", _cosine_cdf.partials, "x", "p"),
    **formulas(
        _cauchy_ppf=lambda p, place, scale: place - scale * _cotangent(p),
        _cauchy_isf=lambda p, place, scale: place + scale * _cotangent(p),
    ),
}
