"""What stands in for `math`, `cmath`, the number types and NumPy's constructors, given our numbers."""

import cmath
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from duals._adapt.buffers import ATOMS, Function, adopt, call, find, lend
from duals._adapt.numpy_calls import packed
from duals._array.dispatch import FUNCTIONS, on_values
from duals._array.handle import as_array, as_value, wrap
from duals._array.indexing import fresh, in_dtype
from duals._array.python_numbers import as_number
from duals._array.views import is_scalar, layout_of
from duals._core.conventions import quiet
from duals._core.tags import Tracer, pin
from duals._rules import constant
from duals._rules.error_function import math_erf, math_erfc
from duals.errors import DualsTypeError, DualsValueError

# By the identity of the original, since a callable need not be hashable.
SUBSTITUTES: dict[int, Function] = {}


def _replaces(*originals: Any) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        SUBSTITUTES.update(dict.fromkeys(map(id, originals), function))
        return function

    return register


def substituted(original: Any, substitute: Function, /, *args: Any, **kwargs: Any) -> Any:
    if not kwargs and ATOMS.issuperset(map(type, args)):
        return adopt([original(*args)])
    if (original is math.fsum or original is np.fromiter) and args and isinstance(args[0], Iterator):
        count = kwargs.get("count", args[2] if len(args) > 2 else -1)
        args = (list(itertools.islice(args[0], count if count >= 0 else None)), *args[1:])
    if find(args) is None and find(kwargs) is None:
        return call(original, args, kwargs, views=False)
    return call(substitute, args, kwargs, views=False)


def joined(target: Any, key: Any) -> Any:
    """``np.r_[key]`` or ``np.c_[key]``."""
    parts = [
        np.r_[x] if type(x) is slice else as_array(lend(x)) for x in (key if type(key) is tuple else (key,))
    ]
    return np.hstack(parts) if target is np.r_ else np.column_stack(parts)


def _scalar(x: Any, kind: Any = float) -> Any:
    x = as_array(x)
    if x.size != 1:
        raise DualsTypeError(f"An array of shape {x.shape} is not one number. Use NumPy's function.")
    return wrap(in_dtype(as_value(x[(0,) * x.ndim] if x.ndim or _is_0d(x) else x), np.dtype(kind)))


def _is_0d(x: Any) -> bool:
    return find(x) is not None and not is_scalar(x)


def _mimic(original: Function, formula: Function, kind: Any = float) -> None:
    """Where NumPy gives NaN or inf, `math` may raise, and the user's code may count on that."""

    def substitute(*args: Any) -> Any:
        numbers = [_scalar(x, kind) for x in args]
        result = quiet().run(formula, *numbers)
        if not pin(constant.isfinite(as_value(result))):
            original(*(pin(as_value(x)) for x in numbers))
        return as_number(result)

    _replaces(original)(substitute)


def _log(x: Any, base: Any = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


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


_SHARED = {name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
_SHARED |= {f"a{name}": getattr(np, f"arc{name}") for name in _SHARED}
_SHARED |= {"exp": np.exp, "sqrt": np.sqrt, "log": _log, "log10": np.log10}
_REAL = {name: getattr(np, name) for name in ("cbrt", "copysign", "degrees", "radians", "exp2", "expm1")}
_REAL |= {name: getattr(np, name) for name in ("fabs", "fmod", "log1p", "log2", "nextafter")}
_REAL |= {"atan2": np.arctan2, "pow": np.power, "hypot": _hypot, "gamma": _gamma, "lgamma": _lgamma}
_REAL |= {"erf": lambda x: wrap(math_erf(as_value(x))), "erfc": lambda x: wrap(math_erfc(as_value(x)))}
_REAL |= {"remainder": lambda x, y: x - np.rint(x / y) * y, "fma": lambda x, y, z: x * y + z}
for _name, _formula in (_SHARED | _REAL).items():
    if hasattr(math, _name):
        _mimic(getattr(math, _name), _formula)
for _name, _formula in (_SHARED | {"phase": np.angle}).items():
    _mimic(getattr(cmath, _name), _formula, complex)
for _module in (math, cmath):
    for _test in (np.isnan, np.isinf, np.isfinite):
        _replaces(getattr(_module, _test.__name__))(lambda x, test=_test: bool(test(x)))
    _replaces(_module.isclose)(lambda *a, test=_module.isclose, **k: bool(on_values(test)(*a, **k)))
for _kind in (float, np.float64, np.float32, np.complex128, np.complex64):
    _replaces(_kind)(
        (lambda x: as_number(_scalar(x)))
        if _kind is float
        else lambda x, kind=_kind: wrap(in_dtype(as_value(x), np.dtype(kind)))
    )

_replaces(math.fsum)(lambda items: as_number(np.sum(as_array([_scalar(x) for x in items]))))
_replaces(math.dist)(lambda p, q: _hypot(*(_scalar(a) - _scalar(b) for a, b in zip(p, q, strict=True))))
_replaces(math.modf)(lambda x: np.modf(_scalar(x)))
_replaces(math.ldexp)(lambda x, i: np.ldexp(_scalar(x), i))
_replaces(math.ulp)(lambda x: np.spacing(abs(_scalar(x))))
_replaces(cmath.polar)(lambda z: (abs(z), np.angle(z)))
_replaces(cmath.rect)(lambda r, phi: r * np.exp(1j * phi))
_replaces(complex)(lambda real=0.0, imag=0.0: _scalar(real, complex) + 1j * _scalar(imag, complex))


@_replaces(math.frexp)
def _frexp(x: Any) -> Any:
    mantissa, exponent = np.frexp(_scalar(x))
    return mantissa, int(exponent)


@_replaces(np.array)
def _array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0, **_: Any
) -> Any:
    x = packed(object)
    if (dtype is not None and np.dtype(dtype).kind not in "biufc") or find(x) is not x:
        return np.array(object, dtype, copy=copy, order=order, ndmin=ndmin)
    if dtype is not None and x.dtype != dtype:
        x = wrap(in_dtype(as_value(x), np.dtype(dtype)))
        if not isinstance(as_value(x), Tracer):
            return np.array(x, order=order, ndmin=ndmin)
    if copy or is_scalar(x) or (order in ("C", "F") and not layout_of(x).flags[f"{order}_CONTIGUOUS"]):
        x = fresh(x, order or "K")
    return x.reshape((1,) * (ndmin - x.ndim) + x.shape) if x.ndim < ndmin else x


@_replaces(np.asarray, np.asanyarray)
def _asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None, **_: Any) -> Any:
    return _array(a, dtype, copy=copy, order=order)


_replaces(np.ascontiguousarray)(lambda a, dtype=None: _array(a, dtype, copy=None, order="C", ndmin=1))
_replaces(np.asfortranarray)(lambda a, dtype=None: _array(a, dtype, copy=None, order="F", ndmin=1))


@_replaces(np.asarray_chkfinite)
def _asarray_chkfinite(a: Any, dtype: Any = None, order: Any = None) -> Any:
    array = _asarray(a, dtype, order)
    if not np.all(np.isfinite(array)):
        raise DualsValueError("This array must be finite, but holds inf or NaN.")
    return array


@_replaces(np.fromiter)
def _fromiter(iter: Any, dtype: Any, count: int = -1) -> Any:
    return _array(iter, dtype)


@_replaces(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", **_: Any) -> Any:
    if find(fill_value) is None:
        return np.full(shape, fill_value, dtype, order)  # type: ignore[call-overload]
    fill = as_array(fill_value)
    return FUNCTIONS[np.full_like](fill, fill, dtype, order, shape=shape)


@_replaces(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None, *args: Any, **options: Any) -> Any:
    if find(a) is not None:
        return np.full_like(as_array(a), fill_value, dtype, *args, **options)
    model = np.empty_like(a, dtype, *args, **options)
    return _full(model.shape, fill_value, model.dtype, "F" if model.flags.fnc else "C")


@_replaces(np.arange)
def _arange(start: Any = 0, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    if stop is None:
        start, stop = 0, start
    return _array(start + step * np.arange(math.ceil((stop - start) / step)), dtype)
