"""The ufuncs of scipy.special by their parameters, and those that are formulas or inverses, in mpmath.

Each case has a reference and the candidates for each operand. Those in a tuple are constants.
"""

import mpmath as mp
from scipy import special

from tests.rules.elementwise_references import SPECIAL


def _gamma(a, x):
    if x > a + 60 + 12 * mp.sqrt(a):
        return 1 - _gamma_above(a, x)
    return x**a * mp.exp(-x) * mp.rgamma(a + 1) * mp.hyp1f1(1, a + 1, x, maxterms=10**6)


def _gamma_above(a, x):
    with mp.extraprec(int(1.5 * (x - a - a * mp.log(x / a))) + 20 if x > a else 0):
        return 1 - x**a * mp.exp(-x) * mp.rgamma(a + 1) * mp.hyp1f1(1, a + 1, x, maxterms=10**6)


def _beta(a, b, x):
    """By a series of positive terms, from the nearer end."""
    if x > 0.5:
        return 1 - _beta(b, a, 1 - x)
    return x**a * (1 - x) ** b / (a * mp.beta(a, b)) * mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**6)


def _beta_above(a, b, x):
    return _beta(b, a, 1 - x)


def _student(df, t):
    return 0.5 + mp.sign(t) * _beta(mp.mpf(0.5), df / 2, t * t / (df + t * t)) / 2


def _fisher(m, n, x):
    return _beta(m / 2, n / 2, m * x / (m * x + n))


def _mixed(nc, tail, drop, ratio, j=0):
    """Poisson's mixture of tails, from each of which the next is less by a `drop`."""
    total, weight = 0, mp.exp(-nc / 2) * (nc / 2) ** j * mp.rgamma(j + 1)
    while j < nc or weight > mp.eps * total:
        total, tail, drop = total + weight * tail, tail - drop, drop * ratio(j)
        j += 1
        weight *= nc / (2 * j)
    return total


def _chndtr(x, df, nc):
    a, x = df / 2, x / 2
    return _mixed(nc, _gamma(a, x), x**a * mp.exp(-x) * mp.rgamma(a + 1), lambda j: x / (a + j + 1))


def _ncx2_pdf(x, df, nc):
    central = (x / 2) ** (df / 2) * mp.exp(-x / 2) * mp.rgamma(df / 2) / x
    return central * mp.exp(-nc / 2) * mp.hyp0f1(df / 2, nc * x / 4)


def _ncfdtr(m, n, nc, x, start=0):
    a, b, y = m / 2, n / 2, m * x / (m * x + n)
    drop = y ** (a + start) * (1 - y) ** b / ((a + start) * mp.beta(a + start, b))
    return _mixed(nc, _beta(a + start, b, y), drop, lambda j: y * (a + b + j) / (a + j + 1), start)


def _nctdtr(df, nc, t):
    even, odd = (_ncfdtr(mp.mpf(1), df, nc * nc, t * t, start) for start in (0, 0.5))
    return mp.ncdf(-nc) + (mp.sign(t) * even + mp.sign(nc) * odd) / 2


def _nct_pdf(t, df, nc):
    return df / t * (_nctdtr(df + 2, nc, t * mp.sqrt(1 + 2 / df)) - _nctdtr(df, nc, t))


def _ncf_pdf(x, m, n, nc):
    y = m * x / (m * x + n)
    central = y ** (m / 2) * (1 - y) ** (n / 2) / (x * mp.beta(m / 2, n / 2))
    return central * mp.exp(-nc / 2) * mp.hyp1f1((m + n) / 2, m / 2, nc * y / 2)


def _ncf_moment(k, m, n, nc):
    return (n / m) ** k * mp.rf(m / 2, k) / mp.rf(n / 2 - k, k) * mp.hyp1f1(-k, m / 2, -nc / 2)


def _nct_moment(k, df, nc):
    normal = mp.re(mp.hermite(k, 1j * nc / mp.sqrt(2)) * (-1j / mp.sqrt(2)) ** k)
    return normal * (df / 2) ** (k / 2) * mp.gamma((df - k) / 2) / mp.gamma(df / 2)


def _moments(prefix, raw, *axes):
    excess = 0 if prefix == "_ncf" else 3  # whatever the name says

    def central(k, *x):
        return sum(mp.binomial(k, j) * raw(j, *x) * (-raw(1, *x)) ** (k - j) for j in range(k + 1))

    return {
        f"{prefix}_mean": (lambda *x: raw(1, *x), *axes),
        f"{prefix}_variance": (lambda *x: central(2, *x), *axes),
        f"{prefix}_skewness": (lambda *x: central(3, *x) / central(2, *x) ** 1.5, *axes),
        f"{prefix}_kurtosis_excess": (lambda *x: central(4, *x) / central(2, *x) ** 2 - excess, *axes),
    }


def _owens_t(h, a):
    """By its series, whose terms are incomplete gamma functions, for |a| < 1."""
    if abs(a) > 1:
        p, q = mp.ncdf(h), mp.ncdf(h * abs(a))
        return mp.sign(a) * ((p + q) / 2 - p * q - _owens_t(h * abs(a), 1 / abs(a)))
    total, term = 0, mp.exp(-h * h / 2)
    tail = term
    for j in range(int(mp.mp.prec / -mp.log(a * a, 2) + h * h) + 9):
        total += (-1) ** j * tail * a ** (2 * j + 1) / (2 * j + 1)
        term *= h * h / (2 * j + 2)
        tail += term
    return total / (2 * mp.pi)


def _skewed(x, place, scale, a):
    return mp.ncdf((x - place) / scale) - 2 * _owens_t((x - place) / scale, a)


def _wald(x, mean, shape):
    root = mp.sqrt(shape / x)
    return mp.ncdf(root * (x / mean - 1)) + mp.exp(2 * shape / mean) * mp.ncdf(-root * (x / mean + 1))


def _voigt(x, sigma, gamma):
    z = mp.mpc(x, gamma) / (sigma * mp.sqrt(2))
    return mp.re(mp.exp(-z * z) * mp.erfc(-1j * z)) / (sigma * mp.sqrt(2 * mp.pi))


def _root(name, residual):
    """The x at which ``residual(x, *operands)`` is 0, by the secant method from SciPy's answer."""

    def reference(*operands):
        x = mp.mpf(getattr(special._ufuncs, name)(*(int(v) if v == int(v) else float(v) for v in operands)))
        before, last = x * (1 - mp.mpf(1e-17)), residual(x * (1 - mp.mpf(1e-17)), *operands)
        while (now := residual(x, *operands)) != last and abs(x - before) > abs(x) * mp.eps**0.7:
            before, last, x = x, now, x - now * (x - before) / (now - last)
        return x

    return reference


def _spherical(function, sign=0):
    """With a `sign`, the derivative, in which the next order has that sign."""

    def plain(n, x):
        return mp.sqrt(mp.pi / (2 * x)) * function(n + 0.5, x)

    return (lambda n, x: n / x * plain(n, x) + sign * plain(n + 1, x)) if sign else plain


def _amplitude(u, m):
    angle = mp.atan2(mp.re(mp.ellipfun("sn", u, m)), mp.re(mp.ellipfun("cn", u, m)))
    return angle + 2 * mp.pi * mp.nint((special.ellipj(float(u), float(m))[3] - angle) / (2 * mp.pi))


def _scaled_airy(function, sign, order):
    return lambda x: function(x, order) * mp.exp(sign * 2 * max(x, 0) ** 1.5 / 3)


def _kelvin(function, order, part, factor):
    return lambda x: part(factor * mp.expjpi(order / 4) * function(order, mp.expjpi(0.25) * x))


_SHAPES, _MASSES, _UNIT = [0.02, 1, 7.5, 300], [1e-30, 0.3, 0.999], [1e-20, 0.02, 0.45, 0.97]
_ORDERS, _X = [-7.3, -2, 0.01, 0.5, 1, 2.3, 40], [1e-4, 0.3, 2.5, 27, 45, 600]
_DEGREES, _INSIDE, _COUNTS = (2, 3, 30), [-0.99, 0.3, 0.8], (0, 3, 11)
_TWO, _POINTS = [0.4, 12], [1e-6, 1.3, 50]

_INVERSES = {
    "gammaincinv": (lambda x, a, p: _gamma(a, x) - p, [0.3, 7.5, 100], _MASSES),
    "gammainccinv": (lambda x, a, p: _gamma_above(a, x) - p, [0.3, 7.5, 100], _MASSES),
    "chdtri": (lambda x, v, p: _gamma_above(v / 2, x / 2) - p, _TWO, _MASSES),
    "betaincinv": (lambda x, a, b, p: _beta(a, b, x) - p, _TWO, [2, 90], _MASSES),
    "betainccinv": (lambda x, a, b, p: _beta_above(a, b, x) - p, _TWO, [20, 90], _MASSES),
    "_beta_ppf": (lambda x, p, a, b: _beta(a, b, x) - p, _MASSES, _TWO, [2]),
    "stdtrit": (lambda t, df, p: _student(df, t) - p, [1, 4.5, 60], [1e-9, 0.3, 0.999]),
    "fdtri": (lambda x, m, n, p: _fisher(m, n, x) - p, [1, 12], [3, 40], [0.01, 0.95]),
    "gdtrix": (lambda x, rate, a, p: _gamma(a, rate * x) - p, [0.7], _TWO, [0.3]),
    "gdtria": (lambda rate, p, a, x: _gamma(a, rate * x) - p, [0.3], _TWO, [0.7]),
    "pdtri": (lambda x, k, p: _gamma_above(k + 1, x) - p, _COUNTS, _MASSES),
    "pdtrik": (lambda k, p, x: _gamma_above(k + 1, x) - p, [0.3, 0.9], [4, 50]),
    "bdtri": (lambda x, k, n, p: _beta_above(k + 1, n - k, x) - p, _COUNTS, (12,), [0.3]),
    "nbdtri": (lambda x, k, n, p: _beta(n, k + 1, x) - p, _COUNTS, (12,), [0.3]),
    "ndtri_exp": (lambda x, p: SPECIAL["log_ndtr"](x) - p, [-1e4, -30, -0.5, -1e-9]),
    "chndtrix": (lambda x, p, df, nc: _chndtr(x, df, nc) - p, [0.01, 0.9], [3], [1.5]),
    "_ncx2_ppf": (lambda x, p, df, nc: _chndtr(x, df, nc) - p, [0.3], [3], [1.5]),
    "_ncx2_isf": (lambda x, p, df, nc: 1 - _chndtr(x, df, nc) - p, [1e-6], [3], [1.5]),
    "ncfdtri": (lambda x, m, n, nc, p: _ncfdtr(m, n, nc, x) - p, [3], [9], [0.5], [0.3]),
    "_ncf_isf": (lambda x, p, m, n, nc: 1 - _ncfdtr(m, n, nc, x) - p, [0.7], [3], [9], [0.5]),
    "nctdtrit": (lambda t, df, nc, p: _nctdtr(df, nc, t) - p, [9], [0.5], [0.1]),
    "_nct_ppf": (lambda t, p, df, nc: _nctdtr(df, nc, t) - p, [0.1], [9], [0.5]),
    "_nct_isf": (lambda t, p, df, nc: 1 - _nctdtr(df, nc, t) - p, [0.1], [9], [0.5]),
    "_skewnorm_ppf": (lambda x, p, *rest: _skewed(x, *rest) - p, [0.01, 0.7], (0.2,), (1.3,), [-3, 0.4]),
    "_skewnorm_isf": (lambda x, p, *rest: 1 - _skewed(x, *rest) - p, [0.01], (0.2,), (1.3,), [-3, 0.4]),
    "_invgauss_ppf": (lambda x, p, *rest: _wald(x, *rest) - p, [1e-6, 0.7], [0.1, 4], [1.3]),
    "_invgauss_isf": (lambda x, p, *rest: 1 - _wald(x, *rest) - p, [1e-6, 0.7], [0.1, 4], [1.3]),
    "_cosine_invcdf": (lambda x, p: (mp.pi + x + mp.sin(x)) / (2 * mp.pi) - p, [1e-4, 0.3, 0.9]),
}

_POLYNOMIALS = {
    "eval_legendre": mp.legendre,
    "eval_chebyt": mp.chebyt,
    "eval_chebyu": mp.chebyu,
    "eval_chebyc": lambda n, x: 2 * mp.chebyt(n, x / 2),
    "eval_chebys": lambda n, x: mp.chebyu(n, x / 2),
    "eval_sh_legendre": lambda n, x: mp.legendre(n, 2 * x - 1),
    "eval_sh_chebyt": lambda n, x: mp.chebyt(n, 2 * x - 1),
    "eval_sh_chebyu": lambda n, x: mp.chebyu(n, 2 * x - 1),
    "eval_laguerre": lambda n, x: mp.laguerre(n, 0, x),
    "eval_hermite": mp.hermite,
    "eval_hermitenorm": lambda n, x: mp.hermite(n, x / mp.sqrt(2)) / mp.sqrt(2) ** n,
}
_CIRCULAR = {"sin": mp.sin, "cos": mp.cos, "tan": mp.tan, "cot": mp.cot}
_SPHERICAL = {"jn": (mp.besselj, -1), "yn": (mp.bessely, -1), "in": (mp.besseli, 1), "kn": (mp.besselk, -1)}

# A name with [k] stands for result k.
CASES = {
    "gammainc": (_gamma, _SHAPES, [1e-30, 0.3, 2.5, 9, 280, 500]),
    "gammaincc": (_gamma_above, [1e-6, 2.5, 550], [1e-3, 3, 600]),
    "chdtr": (lambda v, x: _gamma(v / 2, x / 2), _TWO, _POINTS),
    "chdtrc": (lambda v, x: _gamma_above(v / 2, x / 2), _TWO, _POINTS),
    "betainc": (_beta, _SHAPES, [0.5, 2, 90], _UNIT),
    "betaincc": (_beta_above, [0.4, 3000], [12, 4000], [0.003, 0.42, 0.995]),
    "stdtr": (_student, [0.5, 4.5, 60, 2000, 1e9], [-30, -2.5, 1e-8, 0.7, 6]),
    "fdtr": (_fisher, [1, 12], [3, 1e3], _POINTS),
    "fdtrc": (lambda m, n, x: 1 - _fisher(m, n, x), [5], [3, 40], [0.7, 1e9]),
    "gdtr": (lambda rate, a, x: _gamma(a, rate * x), [0.7], _TWO, _POINTS),
    "gdtrc": (lambda rate, a, x: _gamma_above(a, rate * x), [0.7], _TWO, _POINTS),
    "pdtr": (lambda k, x: _gamma_above(k + 1, x), _COUNTS, _POINTS),
    "pdtrc": (lambda k, x: _gamma(k + 1, x), _COUNTS, _POINTS),
    "bdtr": (lambda k, n, p: _beta_above(k + 1, n - k, p), _COUNTS, (12,), _UNIT),
    "bdtrc": (lambda k, n, p: _beta(k + 1, n - k, p), _COUNTS, (12,), _UNIT),
    "nbdtr": (lambda k, n, p: _beta(n, k + 1, p), _COUNTS, (12,), _UNIT),
    "nbdtrc": (lambda k, n, p: _beta_above(n, k + 1, p), _COUNTS, (12,), _UNIT),
    "_beta_pdf": (
        lambda x, a, b: x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b),
        _UNIT,
        _SHAPES,
        [0.5, 90],
    ),
    "_binom_pmf": (
        lambda k, n, p: mp.binomial(n, k) * p**k * (1 - p) ** (n - k),
        (0, 3, 4400),
        (1e4,),
        _UNIT,
    ),
    "_binom_cdf": (lambda k, n, p: _beta_above(k + 1, n - k, p), _COUNTS, (12,), _UNIT),
    "_binom_sf": (lambda k, n, p: _beta(k + 1, n - k, p), _COUNTS, (12,), _UNIT),
    "_nbinom_pmf": (lambda k, n, p: mp.binomial(n + k - 1, k) * p**n * (1 - p) ** k, _COUNTS, _TWO, _UNIT),
    "_nbinom_cdf": (lambda k, n, p: _beta(n, k + 1, p), _COUNTS, _TWO, [0.45]),
    "_nbinom_sf": (lambda k, n, p: _beta_above(n, k + 1, p), _COUNTS, _TWO, [0.45]),
    "_nbinom_mean": (lambda n, p: n * (1 - p) / p, _TWO, [0.45]),
    "_nbinom_variance": (lambda n, p: n * (1 - p) / p**2, _TWO, [0.45]),
    "_nbinom_skewness": (lambda n, p: (2 - p) / mp.sqrt(n * (1 - p)), _TWO, [0.45]),
    "_nbinom_kurtosis_excess": (lambda n, p: 6 / n + p * p / (n * (1 - p)), _TWO, [0.45]),
    "chndtr": (_chndtr, [1e-3, 6, 150], [0.7, 5], [0.01, 30]),
    "_ncx2_cdf": (_chndtr, [2], [3], [1.5]),
    "_ncx2_sf": (lambda x, df, nc: 1 - _chndtr(x, df, nc), [2, 90], [3], [1.5]),
    "_ncx2_pdf": (_ncx2_pdf, [1e-3, 6, 400], [0.7, 5], [0.01, 300]),
    "ncfdtr": (_ncfdtr, [3], [9], [0.5, 12], [0.01, 40]),
    "_ncf_sf": (lambda x, m, n, nc: 1 - _ncfdtr(m, n, nc, x), [2], [3], [9], [0.5]),
    "_ncf_pdf": (_ncf_pdf, [0.01, 40], [3], [9], [0.5, 12]),
    **_moments("_ncf", _ncf_moment, [3], [11], [0.5]),
    "nctdtr": (_nctdtr, [0.7, 9, 300], [-0.5, 6], [-8, 0.3, 15]),
    "_nct_sf": (lambda t, df, nc: 1 - _nctdtr(df, nc, t), [2], [9], [0.5]),
    "_nct_pdf": (_nct_pdf, [-2, 7], [3], [0.5]),
    **_moments("_nct", _nct_moment, [9], [0.5]),
    "owens_t": (_owens_t, [-7, 0.01, 0.7], [-0.4, 1e-3, 3]),
    "_skewnorm_cdf": (_skewed, [-2, 0.7], [0.2], [1.3], [-3, 0.4]),
    "_cauchy_ppf": (lambda p, place, scale: place - scale * mp.cot(mp.pi * p), _MASSES, (0.2,), [1.3]),
    "_cauchy_isf": (lambda p, place, scale: place + scale * mp.cot(mp.pi * p), _MASSES, (0.2,), [1.3]),
    "_cosine_cdf": (lambda x: (mp.pi + x + mp.sin(x)) / (2 * mp.pi), [-3.1, 0.4, 2]),
    "voigt_profile": (_voigt, [-40, 0.1, 2.5], [1e-3, 0.6], [1e-6, 0.4, 30]),
    **{name: (_root(name, residual), *axes) for name, (residual, *axes) in _INVERSES.items()},
    "inv_boxcox": (lambda y, power: mp.exp(mp.log1p(power * y) / power), [-0.3, 2], [-0.2, 1e-9, 2.5]),
    "inv_boxcox1p": (lambda y, power: mp.expm1(mp.log1p(power * y) / power), [-0.3, 2], [-0.2, 1e-9, 2.5]),
    **{name: (SPECIAL[name], _ORDERS, _X) for name in ("jv", "yv", "iv", "kv")},
    **{name: (SPECIAL[name], [-1.5, 0.3, 7.2], [0.3, 27, 70, 1e6]) for name in ("ive", "kve")},
    "hyp0f1": (mp.hyp0f1, [-2.5, 0.3, 12], [-900, -5, 1e-3, 200]),
    "hyp1f1": (mp.hyp1f1, [-3, 0.5, 12], [1.5, 20], [-2000, -25, -0.01, 3, 300]),
    "hyp2f1": (mp.hyp2f1, [-1.8, 4], [1.3], [2.1, 7.7], [-1e3, -0.7, 0.3, 0.85, 0.999]),
    "hyperu": (mp.hyperu, (0.5, 3), (1.3,), [0.01, 1.3, 50]),
    "_zeta": (mp.zeta, [1.001, 2, 30], [1e-3, 1, 45, 1e9]),
    "_riemann_zeta": (mp.zeta, [-41, -2, -0.3, -0.2, 1e-9, 0.5, 1.001, 3, 200]),
    "zetac": (lambda s: mp.zeta(s) - 1, [-3.5, 2, 60]),
    "binom": (mp.binomial, [-2.5, 3, 7.6, 1e3], [-1.5, 0.3, 2, 5]),
    "_lgam1p": (lambda x: mp.loggamma(1 + x), [-0.5, 1e-9, 3]),
    **{name: (reference, _DEGREES, _INSIDE) for name, reference in _POLYNOMIALS.items()},
    "eval_gegenbauer": (mp.gegenbauer, _DEGREES, [0.3, 4], _INSIDE),
    "eval_genlaguerre": (mp.laguerre, _DEGREES, [-0.5, 4], [0.3, 25]),
    "eval_jacobi": (mp.jacobi, _DEGREES, [-0.5, 4], [1.5], _INSIDE),
    "eval_sh_jacobi": (
        lambda n, p, q, x: mp.jacobi(n, p - q, q - 1, 2 * x - 1) / mp.binomial(2 * n + p - 1, n),
        *((3, 8), [2.5], [1.2], [0.3]),
    ),
    "lpmv": (lambda m, v, x: mp.legenp(v, m, x), (-2, 0, 1, 3), (-4.5, 3, 20), _INSIDE),
    **{
        f"_spherical_{name}{end}": (_spherical(function, sign * bool(end)), (0, 1, 12), [1e-3, 2.5, 60])
        for name, (function, sign) in _SPHERICAL.items()
        for end in ("", "_d")
    },
    "struve": (mp.struveh, (0, 1, 2.5), [0.01, 2.5, 60]),
    "modstruve": (mp.struvel, (0, 1, 2.5), [0.01, 2.5, 60]),
    **{
        f"airye[{at}]": (_scaled_airy(function, sign, at % 2), [-4, 0.3, 1.2, 40, 1e4])
        for at, (function, sign) in enumerate([(mp.airyai, 1)] * 2 + [(mp.airybi, -1)] * 2)
    },
    **{
        f"{letter}{name}{'p' * order}": (_kelvin(function, order, part, sign**order), [0.3, 2.5, 20])
        for letter, function, sign in (("b", mp.besseli, 1), ("k", mp.besselk, -1))
        for name, part in (("er", mp.re), ("ei", mp.im))
        for order in (0, 1)
    },
    "elliprf": (mp.elliprf, _POINTS, [0.4], [0.4, 1e5]),
    "elliprd": (mp.elliprd, _POINTS, [0.4], [0.4, 1e5]),
    "elliprg": (mp.elliprg, _POINTS, [0.4], [0.4, 1e5]),
    "elliprc": (mp.elliprc, _POINTS, [0.4, 1e5]),
    "elliprj": (mp.elliprj, [1e-6, 50], [0.4], [2], [0.3, 1e3]),
    "ellipkinc": (mp.ellipf, [-8, 1e-3, 0.9, 1.57], [-50, 1e-9, 0.4, 0.999999]),
    "ellipeinc": (mp.ellipe, [-8, 1e-3, 0.9, 1.57], [-50, 1e-9, 0.4, 0.999999]),
    "ellipkm1": (lambda p: mp.ellipk(1 - p), [1e-30, 0.3, 50]),
    "agm": (mp.agm, _POINTS, [0.4, 1e5]),
    **{
        f"ellipj[{at}]": (
            lambda u, m, kind=kind: mp.re(mp.ellipfun(kind, u, m)),
            [-9, 0.1, 1.3],
            [0.01, 0.99],
        )
        for at, kind in enumerate(("sn", "cn", "dn"))
    },
    "ellipj[3]": (_amplitude, [-9, 0.1, 1.3], [0.01, 0.99]),
    "expn": (mp.expint, (0, 1, 2, 9), [1e-6, 1.3, 300]),
    "shichi[0]": (mp.shi, [-30, 1e-6, 1.3]),
    "shichi[1]": (mp.chi, _POINTS),
    "spence": (lambda x: mp.re(mp.polylog(2, 1 - x)), [1e-6, 0.7, 1 + 1e-9, 50]),
    "wrightomega": (lambda x: mp.lambertw(mp.exp(x)), [-40, 0.3, 50]),
    "powm1": (mp.powm1, [0.3, 1 + 1e-9, 50], [-2, 1e-9]),
    "_log1pmx": (lambda x: mp.log1p(x) - x, [-0.9, 1e-9, 50]),
    "_log1mexp": (lambda x: mp.log(-mp.expm1(x)), [-40, -0.3, -1e-9]),
    "_sinpi": (mp.sinpi, [-7.3, 0.1]),
    "_cospi": (mp.cospi, [-7.3, 0.1]),
    **{f"{name}dg": (lambda x, f=f: f(mp.radians(x)), [-400, 20]) for name, f in _CIRCULAR.items()},
    "radian": (lambda d, m, s: mp.radians(d + m / 60 + s / 3600), [20], [3], [40]),
}
