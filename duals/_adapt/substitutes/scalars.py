"""What stands in for `math`, `cmath`, `float` and `complex`, given our numbers."""

import cmath
import functools
import math
from typing import Any

import numpy as np

from duals._adapt.substitutes.faithful import Agreement, faithful, is_finite, is_traced, outcome
from duals._array.decisions import CLOSE
from duals._array.dispatch import on_values
from duals._array.functions.constants import matching
from duals._array.handle import Handle, as_value, wrap
from duals._array.python_numbers import as_number
from duals._core.conventions import quiet
from duals._core.tags import peek
from duals._core.types import Value
from duals._core.wrapper import Function
from duals._rules.error_function import math_erf, math_erfc
from duals._rules.indexing import index
from duals._rules.structure import converted

TABLE: dict[Any, Function] = {}
_REAL, _COMPLEX = np.dtype(float), np.dtype(complex)


def _scalar(x: Any, dtype: Any = _REAL) -> Any:
    """The one number in `x`, which the original has accepted."""
    value = as_value(x if isinstance(x, (Handle, np.ndarray, np.generic)) else dtype.type(x))
    if type(peek(value)) is np.ndarray:
        value = index(value, key=(..., *(0,) * value.ndim))
    return wrap(converted(value, dtype))


def _on_scalars(original: Any, formula: Function, dtype: Any, agrees: Agreement = "where finite") -> Function:
    return faithful(original, lambda *args, **_: formula(*(_scalar(x, dtype) for x in args)), agrees)


def _elementary(original: Function, formula: Function) -> Function:
    """Where NumPy's result is finite, it is that of `math`. These are called in loops, so that must do."""
    careful = _on_scalars(original, formula, _REAL)

    def substitute(*args: Any, **kwargs: Any) -> Any:
        found: list[Value] = []
        expected = outcome(original, args, kwargs, found, off_domain=0.0)
        if math.isfinite(expected):
            result = quiet().run(formula, *map(_scalar, args))
            if not is_traced(value := as_value(result)) or is_finite(value):
                return as_number(result)
        return careful(*args)

    return substitute


def _log(x: Any, base: Any = None) -> Any:
    if base is None:
        return np.log(x)
    divisor = np.log(base)
    return np.log(x) / np.where(base == 0, np.nan, divisor)[()]  # so that a guard on the result sees it


# B[2j] / (2j (2j - 1)), with B the Bernoulli numbers: Stirling's series.
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)


def _lgamma(x: Any) -> Any:
    """Without SciPy: reflect to the right half line, step up by 12, and sum the series."""
    left = x < 0
    z = np.where(left, 1.0 - x, x)
    up = z + 12.0
    series = sum(term * up ** (-1.0 - 2 * j) for j, term in enumerate(_STIRLING))
    right = (up - 0.5) * np.log(up) - up + math.log(2 * math.pi) / 2 + series
    right = right - np.sum(np.log(z + np.arange(12.0)))
    sine = np.sin(math.pi * np.where(left, x - np.rint(x), 0.5))
    return np.where(left, np.log(math.pi / abs(sine)) - right, right)[()]


def _gamma(x: Any) -> Any:
    return np.where((x < 0) & (np.floor(x) % 2 == 1), -1.0, 1.0)[()] * np.exp(_lgamma(x))


def _hypot(*sides: Any) -> Any:
    return functools.reduce(np.hypot, sides) if len(sides) > 1 else abs(sides[0])


def _dist(p: Any, q: Any) -> Any:
    return _hypot(*(_scalar(a) - _scalar(b) for a, b in zip(p, q, strict=True)))


def _frexp(x: Any) -> Any:
    mantissa, exponent = np.frexp(x)
    return mantissa, int(exponent)


def _ldexp(x: Any, i: int) -> Any:
    return np.ldexp(_scalar(x), max(-5000, min(i, 5000)))  # NumPy wants a C int, and more changes nothing


def _float(*args: Any, **kwargs: Any) -> Any:
    outcome(float, args, kwargs)
    return as_number(_scalar(*args))


def from_parts(real: Any = 0.0, imag: Any = 0.0) -> Any:
    return _scalar(real, _COMPLEX) + 1j * _scalar(imag, _COMPLEX)


def _verdict(original: Function, test: Function, dtype: Any) -> Function:
    def substitute(*args: Any, **kwargs: Any) -> bool:
        outcome(original, args, kwargs)
        return bool(test(_scalar(args[0], dtype)))

    return substitute


_SHARED: dict[str, Any] = {name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
_SHARED |= {f"a{name}": getattr(np, f"arc{name}") for name in _SHARED}
_SHARED |= {"exp": np.exp, "sqrt": np.sqrt, "log": _log, "log10": np.log10}
_ONLY_REAL = {name: getattr(np, name) for name in ("cbrt", "copysign", "degrees", "radians", "exp2", "expm1")}
_ONLY_REAL |= {name: getattr(np, name) for name in ("fabs", "fmod", "log1p", "log2")}
_ONLY_REAL |= {"atan2": np.arctan2, "pow": np.power, "hypot": _hypot, "ulp": lambda x: np.spacing(abs(x))}
_ONLY_REAL |= {"erf": lambda x: wrap(math_erf(as_value(x))), "erfc": lambda x: wrap(math_erfc(as_value(x)))}
_ONLY_COMPLEX: dict[str, Function] = {"phase": np.angle, "polar": lambda z: (abs(z), np.angle(z))}
# These are chosen for their last bits, which the formulas do not have.
_EXACT: dict[str, Function] = {"gamma": _gamma, "lgamma": _lgamma, "nextafter": lambda x, y: x + 0 * y}
_EXACT |= {"remainder": lambda x, y: x - np.rint(x / y) * y, "fma": lambda x, y, z: x * y + z}

for _name, _formula in (_SHARED | _ONLY_REAL).items():
    TABLE[getattr(math, _name)] = _elementary(getattr(math, _name), _formula)
for _name, _formula in _EXACT.items():
    if _original := getattr(math, _name, None):
        TABLE[_original] = _on_scalars(_original, _formula, _REAL, "in slope only")
for _name, _formula in (_SHARED | _ONLY_COMPLEX).items():
    TABLE[getattr(cmath, _name)] = _on_scalars(getattr(cmath, _name), _formula, _COMPLEX)
for _module, _dtype in ((math, _REAL), (cmath, _COMPLEX)):
    for _test in (np.isnan, np.isinf, np.isfinite):
        _original = getattr(_module, _test.__name__)
        TABLE[_original] = _verdict(_original, _test, _dtype)
    TABLE[_module.isclose] = matching(
        lambda *a, _test=_module.isclose, **k: bool(on_values(_test)(*a, **k)), CLOSE
    )

TABLE[float] = _float
TABLE[complex] = faithful(complex, from_parts)
TABLE[cmath.rect] = _on_scalars(cmath.rect, lambda r, phi: r * np.exp(1j * phi), _REAL)
TABLE[math.modf] = _on_scalars(math.modf, np.modf, _REAL)
TABLE[math.frexp] = _on_scalars(math.frexp, _frexp, _REAL)
TABLE[math.ldexp] = faithful(math.ldexp, _ldexp)
TABLE[math.dist] = faithful(math.dist, _dist)
TABLE[math.fsum] = faithful(math.fsum, lambda xs: np.sum(np.stack([*map(_scalar, xs)])), "in slope only")
