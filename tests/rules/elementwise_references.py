"""Every elementwise operation again, in mpmath."""

import mpmath as mp


def _same(*names):
    return {name: getattr(mp, name) for name in names}


REFERENCES = {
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
    "logaddexp": lambda a, b: mp.log(mp.exp(a) + mp.exp(b)),
    "logaddexp2": lambda a, b: mp.log(2**a + 2**b, 2),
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
