"""The gamma function."""

import math

import numpy as np
from scipy import special

from duals._array.trees import find_handle
from duals._core.operations import POSITIVE, Elementwise
from duals._core.types import Value
from duals._loops.constants import distinct_part
from duals._rules.arithmetic import chain
from duals._rules.structure import where
from duals._rules.trigonometric import cos, sin
from duals._scipy.special.expansions import real_only
from duals._scipy.special.zeta import BERNOULLI, zeta

psi = Elementwise(special.psi, lambda y, x: zeta(2.0, real_only("digamma", x)), domain=POSITIVE)
gamma = Elementwise(special.gamma, lambda y, x: y * psi(x), domain=POSITIVE)
gammaln = Elementwise(special.gammaln, lambda y, x: psi(x), domain=POSITIVE)
loggamma = Elementwise(special.loggamma, lambda y, x: psi(x), domain=POSITIVE)
gammasgn = Elementwise(special.gammasgn, lambda y, x: 0.0, domain=POSITIVE)


def _rgamma_slope(y: Value, x: Value) -> Value:
    """-y psi(x) is 0 · inf at the poles of gamma, so on the left use y = gamma(1 - x) sin(πx) / π."""
    left = x < 0.5
    mirrored, angle = where(left, 1.0 - x, 1.0), math.pi * where(left, x, 0.0)
    reflected = gamma(mirrored) * (cos(angle) - psi(mirrored) * sin(angle) / math.pi)
    return where(left, reflected, -chain(y, psi(where(left, 1.0, x))))


rgamma = Elementwise(special.rgamma, _rgamma_slope)


def _zeta_drop(s: Value, q: Value, step: Value) -> Value:
    """zeta(s, q) - zeta(s, q + step), which for s = 1 is psi(q + step) - psi(q).

    A small step would cancel, so then the Euler-Maclaurin sum is differenced term by term.
    """
    if type(q) is np.ndarray and q.size > 1 and find_handle((s, step)) is None:  # scipy.stats repeats shapes
        parts = [distinct_part(x) if type(x) is np.ndarray else x for x in (s, q, step)]
        if all(np.size(x) == 1 for x in parts):
            return np.full(np.broadcast(s, q, step).shape, _zeta_drop(*parts))
    small = np.abs(step) < 0.5 * q
    start, change = np.where(small, q, 1.0), np.where(small, step, 0.0)

    def drop(power: Value, z: Value) -> Value:
        return -(z**-power) * np.expm1(-power * np.log1p(change / z))

    end, above = start + 10.0, np.where(s == 1, 2.0, s)
    total = np.where(s == 1, np.log1p(change / end), drop(above - 1.0, end) / (above - 1.0))
    total = total + 0.5 * drop(s, end) + sum(drop(s, start + j) for j in range(10))
    rising = s
    for j, weight in enumerate(BERNOULLI[:7]):
        total = total + weight * rising * drop(s + 2 * j + 1, end)
        rising = rising * (s + 2 * j + 1) * (s + 2 * j + 2)
    direct = np.where(
        s == 1, special.psi(q + step) - special.psi(q), special.zeta(above, q) - special.zeta(above, q + step)
    )
    return np.where(small, total, direct)[()]


zeta_drop: Elementwise = Elementwise(
    _zeta_drop,
    None,
    lambda y, s, q, step: -s * zeta_drop(s + 1.0, q, step),
    lambda y, s, q, step: s * zeta(s + 1.0, q + step),
    domain=((1, math.inf), POSITIVE, POSITIVE),
)


def psi_rise(x: Value, step: Value) -> Value:
    """psi(x + step) - psi(x)."""
    return zeta_drop(x.dtype.type(1), x, step)


def _poch_slope(y: Value, x: Value, m: Value) -> Value:
    """Near 0 the zero of y meets the pole of psi, so there use y = poch(x + 1, m) · x / (x + m)."""
    near = (x > -0.1) & (x < 0.1) & (x + m != 0)
    start, total = where(near, x + 1.0, x), where(near, x + m, 1.0)
    rise = psi_rise(start, m)
    return where(near, poch(start, m) * (m / total + x * rise) / total, y * rise)


poch: Elementwise = Elementwise(special.poch, _poch_slope, lambda y, x, m: y * psi(x + m), domain=POSITIVE)
