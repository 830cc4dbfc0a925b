"""NumPy's ufuncs on handles."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from duals._array import decisions
from duals._array.dispatch import FUNCTIONS, call_unknown, implements, store
from duals._array.foreign.wrappers import has_wrapper
from duals._array.handle import as_array, as_value, unwrap, wrap
from duals._array.indexing import in_dtype
from duals._array.magnitudes import magnitude
from duals._core.operations import Rule
from duals._core.tags import TABLE
from duals._core.types import Value
from duals._rules import (
    arithmetic,
    constant,
    indexing,
    ladders,
    piecewise,
    powers,
    products,
    structure,
    trigonometric,
)
from duals._rules.structure import reshaped, where
from duals._tricks import callers
from duals.errors import DerivativeLostError, DualsTypeError, DualsValueError

# Each ufunc as a function of values. An operation that is evaluated by a ufunc stands for it.
UFUNCS: dict[Any, Rule] = {x.evaluate: x for x in TABLE.values() if isinstance(x.evaluate, np.ufunc)}

UFUNCS |= {x: UFUNCS[x].of_two for x in (np.add, np.subtract, np.multiply, np.divide)}  # type: ignore[attr-defined]


def implements_ufunc(*ufuncs: Any) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        UFUNCS.update(dict.fromkeys(ufuncs, function))
        return function

    return register


def call_ufunc(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """``__array_ufunc__``. A method such as `reduce` is a composite, registered as ``np.ufunc.reduce``."""
    if len(inputs) > 1 and has_wrapper(inputs):
        return NotImplemented
    function = UFUNCS.get(ufunc) or rule_of(ufunc)
    if function is None:
        return call_unknown(getattr(ufunc, method), f"The ufunc {ufunc.__name__}", inputs, options)
    if method != "__call__":
        composite = FUNCTIONS.get(getattr(np.ufunc, method))
        if composite is None:
            return call_unknown(getattr(ufunc, method), f"{ufunc.__name__}.{method}", inputs, options)
        return composite(ufunc, *inputs, **options)
    if options:
        return _call_with(function, ufunc, inputs, **options)
    if ufunc is np.sqrt:
        return call_sqrt(inputs[0])
    if ufunc in _MAGNITUDES:
        return call_magnitude(ufunc, *inputs)
    result = function(*map(unwrap, inputs))
    return tuple(map(wrap, result)) if type(result) is tuple else wrap(result)


def rule_of(ufunc: Any) -> Rule | None:
    """The rules for SciPy load at the first unknown ufunc that could be SciPy's."""
    if ufunc in UFUNCS or "scipy.special" not in sys.modules:
        return UFUNCS.get(ufunc)
    from duals._scipy.special.ufuncs import find

    function = find(ufunc)
    return function and UFUNCS.setdefault(ufunc, function)


_MAGNITUDES = {np.absolute, np.fabs, np.hypot}


def call_magnitude(ufunc: Any, *inputs: Any) -> Any:
    result = wrap(UFUNCS[ufunc](*map(unwrap, inputs)))
    return magnitude(result, lambda: sum(map(_squared_modulus, inputs)), inputs)


def call_sqrt(x: Any) -> Any:
    """When NumPy's own code takes the norm of an object array, its root has the norm's convention at 0."""
    value = unwrap(x)
    if value.shape or not callers.is_taking_a_norm():
        return wrap(powers.sqrt(value))
    if value.dtype.kind == "c":
        raise DerivativeLostError(
            "NumPy takes an array of objects to be real, so its norm of complex entries would be wrong. "
            "Build the array with np.stack([a, b]) or np.array([a, b], like=a)."
        )
    return magnitude(wrap(where(value == 0, 0.0, powers.sqrt(value))), lambda: x, of=[x])


def _squared_modulus(x: Any) -> Any:
    x = as_array(x)
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else np.square(x * 1.0)


def _call_with(
    function: Rule,
    ufunc: Any,
    inputs: tuple[Any, ...],
    out: tuple[Any, ...] = (),
    dtype: Any = None,
    casting: Any = "same_kind",
    subok: bool = True,
    **options: Any,
) -> Any:
    mask = unwrap(options.pop("where", True))
    params = {"axis": options.pop("axis")} if ufunc is np.vecdot and "axis" in options else {}
    order = options.pop("order", "K")
    if options:
        raise DerivativeLostError(
            f"duals cannot differentiate {ufunc.__name__} with the keyword {next(iter(options))!r}. "
            "Leave it out, or pass the inputs through duals.stop_gradient."
        )
    if isinstance(dtype, type) and issubclass(dtype, np.dtype):  # np.dtype would take this class for objects
        dtype = dtype.type
    values = [unwrap(x) if dtype is None else in_dtype(as_value(x), np.dtype(dtype)) for x in inputs]
    with np.errstate(**({} if mask is True else {"all": "ignore"})):  # type: ignore[arg-type]
        if ufunc in _MAGNITUDES:
            result = unwrap(call_magnitude(ufunc, *map(wrap, values)))
        else:
            result = function(*values, **params)
    results = []
    for at, value in enumerate(result if type(result) is tuple else (result,)):
        target = out[at] if out else None
        if mask is not True:
            value = where(mask, value, np.zeros((), value.dtype) if target is None else unwrap(target))
        if target is not None:
            results.append(store(target, value, casting))
        else:
            results.append(wrap(structure.copy(value, order=order) if order != "K" and value.ndim else value))
    return tuple(results) if type(result) is tuple else results[0]


_ufunc: Any
for _ufunc in (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal):
    UFUNCS[_ufunc] = decisions.comparison(UFUNCS[_ufunc], _ufunc not in (np.equal, np.not_equal))
for _ufunc in (np.logical_and, np.logical_or, np.logical_xor, np.logical_not):
    UFUNCS[_ufunc] = decisions.noting(decisions.note_truth, UFUNCS[_ufunc])
for _ufunc in (np.isnan, np.isinf, np.isfinite):
    UFUNCS[_ufunc] = decisions.noting(decisions.note_nan, UFUNCS[_ufunc])
UFUNCS[np.signbit] = decisions.noting(decisions.note_sign, constant.signbit)
UFUNCS[np.copysign] = lambda a, b: decisions.note_sign(b) or piecewise.copysign(a, b)  # type: ignore[func-returns-value]
UFUNCS[np.power] = powers.power
UFUNCS[np.ldexp] = piecewise.ldexp
UFUNCS[np.degrees] = arithmetic.rad2deg
UFUNCS[np.radians] = arithmetic.deg2rad


@implements_ufunc(np.absolute)
def _absolute(x: Value) -> Value:
    if x.dtype.kind == "c":
        return trigonometric.hypot(structure.real(x), structure.imag(x))
    return piecewise.absolute(x)


@implements_ufunc(np.fabs)
def _fabs(x: Value) -> Value:
    return piecewise.absolute(x * 1.0 if x.dtype.kind != "f" else x)


@implements_ufunc(np.sign)
def _sign(x: Value) -> Value:
    if x.dtype.kind != "c":
        decisions.note_sign(x)
        return constant.sign(x)
    return where(x == 0, 0.0, x / where(x == 0, 1.0, _absolute(x)))  # the phase, which does vary


@implements_ufunc(np.float_power)
def _float_power(base: Value, exponent: Value) -> Value:
    one = np.float64(1)  # promotes to at least double precision
    return powers.power(base * one, exponent * one)


@implements_ufunc(np.divmod)
def _divmod(a: Value, b: Value) -> Value:
    return constant.floor_divide(a, b), piecewise.remainder(a, b)


@implements_ufunc(np.modf)
def _modf(x: Value) -> Value:
    whole = constant.trunc(x)
    infinite = constant.isinf(x)
    return where(infinite, 0.0, x - where(infinite, 0.0, whole)), whole


@implements_ufunc(np.frexp)
def _frexp(x: Value) -> Value:
    exponent = constant.opaque(x, function=np.frexp, name="frexp")[1]
    return piecewise.ldexp(x, -exponent), exponent


@implements(np.sinc)
def _sinc(x: Any) -> Any:
    return wrap(ladders.sinc(unwrap(x)))


@implements(np.i0)
def _i0(x: Any) -> Any:
    if x.dtype.kind == "c":
        raise DualsTypeError("np.i0 takes no complex numbers. Use scipy.special.iv(0, x).")
    return wrap(ladders.i0(unwrap(x)))


@implements_ufunc(np.matmul)
def _matmul(a: Value, b: Value) -> Value:
    if len(structure.shape_of(a)) == len(structure.shape_of(b)) == 2 and a.shape[1] == b.shape[0]:
        return products.matmul(a, b)
    if not structure.shape_of(a) or not structure.shape_of(b):
        raise DualsValueError("matmul needs arrays on both sides. Use * to multiply by a scalar.")
    left = a if a.ndim > 1 else reshaped(a, (1, a.size))
    right = b if b.ndim > 1 else reshaped(b, (b.size, 1))
    if left.shape[-1] != right.shape[-2]:
        raise DualsValueError(f"matmul cannot multiply the shapes {a.shape} and {b.shape}.")
    product = products.matmul(left, right)
    *batch, rows, columns = product.shape
    shape = (*batch, *(rows,) * (a.ndim > 1), *(columns,) * (b.ndim > 1))
    return reshaped(product, shape) if shape else indexing.index(product, key=(..., 0, 0))


@implements_ufunc(np.matvec)
def _matvec(a: Value, x: Value) -> Value:
    product = _matmul(a, reshaped(x, (*x.shape, 1)))
    return reshaped(product, product.shape[:-1])


@implements_ufunc(np.vecmat)
def _vecmat(x: Value, a: Value) -> Value:
    return _matvec(structure.swapped(a), structure.conjugated(x))


@implements_ufunc(np.vecdot)
def _vecdot(a: Value, b: Value, axis: int = -1) -> Value:
    a, b = (unwrap(np.moveaxis(wrap(x), axis, -1)) for x in (a, b))
    if a.shape[-1] != b.shape[-1]:
        raise DualsValueError(f"vecdot needs vectors of one length, not {a.shape[-1]} and {b.shape[-1]}.")
    return structure.total(structure.conjugated(a) * b, axes=(-1,))
