"""Every elementwise operation again, in mpmath."""

import mpmath as mp


def _same(*names):
    return {name: getattr(mp, name) for name in names}


def _real(function):
    return lambda *operands: mp.re(function(*operands))


def _decay(x):
    """exp(-x). Far below the range of floats, mpmath is slow or overflows."""
    return mp.exp(-x) if x < 1e6 else mp.mpf(0)


def _erfc(x):
    return mp.erfc(x) if abs(x) < 1e3 else mp.mpf(2 * (x < 0))


def _erfcx(x):
    if x > 500:
        return mp.hyperu(0.5, 0.5, x * x) / mp.sqrt(mp.pi)
    return mp.exp(x * x) * mp.erfc(x) if x > -1e3 else mp.inf


def _inverse_mills(x):
    return mp.sqrt(2 / mp.pi) / _erfcx(-x / mp.sqrt(2))


def _log_ndtr(x):
    return mp.log1p(-_erfc(x / mp.sqrt(2)) / 2) if x > 0 else mp.log(_erfcx(-x / mp.sqrt(2)) / 2) - x * x / 2


def _erfcinv(x):
    """By Newton's method on log erfc, which is concave."""
    if x > 1:
        return -_erfcinv(2 - x)
    y, step = mp.sqrt(-mp.log(x)), 1
    while abs(step) > mp.sqrt(mp.eps) / 1024:
        tail = mp.erfc(y)
        step = mp.log(tail / x) * tail * mp.exp(y * y) * mp.sqrt(mp.pi) / 2
        y += step
    return y


def _ndtri(p):
    return -mp.sqrt(2) * _erfcinv(2 * p)


def _upper_gamma(a, x):
    """mpmath's own is slow for small x, and the complement cancels for large x."""
    return mp.gammainc(a, x, regularized=True) if x > 120 else 1 - mp.gammainc(a, 0, x, regularized=True)


def _student(df, t):
    height = mp.gamma((df + 1) / 2) / mp.gamma(df / 2) / mp.sqrt(mp.pi * df)
    return 0.5 + t * height * mp.hyp2f1(0.5, (df + 1) / 2, 1.5, -t * t / df)


def _boxcox(logarithm, power):
    return mp.expm1(power * logarithm) / power if power else logarithm


def _ive(order, x):
    return mp.re(mp.besseli(order, x)) * mp.exp(-abs(x))


def _kve(order, x):
    return mp.besselk(order, x) * mp.exp(x)


SPECIAL = {
    **_same("erf", "erfi", "erfinv", "gamma", "rgamma", "beta", "zeta", "hyp0f1", "hyp1f1", "hyp2f1"),
    **_same("ellipk", "ellipe"),
    "erfcx": _erfcx,
    "erfcinv": _erfcinv,
    "dawsn": lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x),
    "erfc": _erfc,
    "ndtr": lambda x: _erfc(-x / mp.sqrt(2)) / 2,
    "log_ndtr": _log_ndtr,
    "inverse_mills": _inverse_mills,
    "ndtri": _ndtri,
    "ndtri_slope": lambda p: 1 / mp.npdf(_ndtri(p)),
    "psi": mp.digamma,
    "gammaln": _real(mp.loggamma),
    "loggamma": mp.loggamma,
    "gammasgn": lambda x: mp.mpf(1),
    "zeta_drop": lambda s, q, step: mp.zeta(s, q) - mp.zeta(s, q + step),
    "betaln": lambda a, b: mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b),
    "poch": mp.rf,
    "gammainc": lambda a, x: mp.gammainc(a, 0, x, regularized=True),
    "gammaincc": _upper_gamma,
    "chdtr": lambda v, x: mp.gammainc(v / 2, 0, x / 2, regularized=True),
    "chdtrc": lambda v, x: _upper_gamma(v / 2, x / 2),
    "betainc": lambda a, b, x: mp.betainc(a, b, 0, x, regularized=True),
    "stdtr": _student,
    "expit": lambda x: 1 / (1 + mp.exp(-x)),
    "log_expit": lambda x: -mp.log1p(mp.exp(-x)),
    "logit": lambda p: mp.log(p / (1 - p)),
    "exp10": lambda x: 10**x,
    "cosm1": lambda x: -2 * mp.sin(x / 2) ** 2,
    "xlogy": lambda a, b: a * mp.log(b),
    "xlog1py": lambda a, b: a * mp.log1p(b),
    "entr": lambda p: -p * mp.log(p),
    "log_ratio": lambda p, q: mp.log(p / q),
    "rel_entr": lambda p, q: p * mp.log(p / q),
    "kl_div": lambda p, q: p * mp.log(p / q) - p + q,
    "exprel": lambda x: mp.expm1(x) / x,
    "boxcox": lambda x, power: _boxcox(mp.log(x), power),
    "boxcox1p": lambda x, power: _boxcox(mp.log1p(x), power),
    "huber": lambda delta, r: r * r / 2 if abs(r) <= delta else delta * (abs(r) - delta / 2),
    "pseudo_huber": lambda delta, r: r * r / (mp.hypot(1, r / delta) + 1),
    "jv": mp.besselj,
    "yv": mp.bessely,
    "iv": mp.besseli,
    "kv": mp.besselk,
    "ive": _ive,
    "kve": _kve,
    "j0": mp.j0,
    "j1": mp.j1,
    "y0": lambda x: mp.bessely(0, x),
    "y1": lambda x: mp.bessely(1, x),
    "k0": lambda x: mp.besselk(0, x),
    "k1": lambda x: mp.besselk(1, x),
    "i1": lambda x: mp.besseli(1, x),
    "i0e": lambda x: _ive(0, x),
    "i1e": lambda x: _ive(1, x),
    "k0e": lambda x: _kve(0, x),
    "k1e": lambda x: _kve(1, x),
    "airy_ai": mp.airyai,
    "airy_bi": mp.airybi,
    "airy_ai_slope": lambda x: mp.airyai(x, 1),
    "airy_bi_slope": lambda x: mp.airybi(x, 1),
    "exp1": mp.e1,
    "expi": mp.ei,
    "sine_integral": mp.si,
    "cosine_integral": mp.ci,
    "fresnel_sine": mp.fresnels,
    "fresnel_cosine": mp.fresnelc,
}

REFERENCES = {
    **SPECIAL,
    "times_log": lambda factor, x: factor * mp.log(x),
    "direction_cosine": lambda a, b: a / mp.hypot(a, b),
    "inversion": lambda a, b: a / (a * a + b * b),
    "lorentzian": lambda x: 1 / (1 + x * x),
    "one_minus_square": lambda x: 1 - x * x,
    "sinc": mp.sincpi,
    "i0": lambda x: mp.besseli(0, x),
    **_same("exp", "expm1", "log", "log10", "log1p", "sqrt", "cbrt", "hypot"),
    **_same("sin", "cos", "tan", "sinh", "cosh", "tanh"),
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "chain": lambda a, b: a * b,
    "divide": lambda a, b: a / b,
    "negative": lambda x: -x,
    "positive": lambda x: x,
    "reciprocal": lambda x: 1 / x,
    "deg2rad": mp.radians,
    "rad2deg": mp.degrees,
    "exp2": lambda x: 2**x,
    "log2": lambda x: mp.log(x, 2),
    "sech_squared": lambda x: mp.sech(x) ** 2,
    "logistic": lambda x: 1 / (1 + mp.exp(-x)),
    "logaddexp": lambda a, b: max(a, b) + mp.log1p(_decay(abs(a - b))),
    "logaddexp2": lambda a, b: max(a, b) + mp.log1p(_decay(abs(a - b) * mp.ln2)) / mp.ln2,
    "square": lambda x: x * x,
    "power": lambda a, b: a**b,
    "fixed_power": lambda a, b: a**b,
    "arcsin": mp.asin,
    "arccos": mp.acos,
    "arctan": mp.atan,
    "arctan2": mp.atan2,
    "arcsinh": mp.asinh,
    "arccosh": mp.acosh,
    "arctanh": mp.atanh,
    "absolute": abs,
    "copysign": lambda a, b: abs(a) * mp.sign(b),
    "maximum": max,
    "minimum": min,
    "fmax": max,
    "fmin": min,
    "clip": lambda x, low, high: min(max(x, low), high),
    "remainder": lambda a, b: a - b * mp.floor(a / b),
    "fmod": lambda a, b: a - b * int(a / b),
    "heaviside": lambda x, h: mp.mpf(x > 0),
    "nextafter": lambda a, b: a,
    "ldexp": lambda x, n: x * 2 ** int(n),
}
