"""How each elementwise operation computes its value in native code.

An operation that is not here but is written with NumPy's ufuncs is traced through that code.
Any other stays a call.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from duals._core.operations import Operation
from duals._core.tags import TABLE
from duals._native.graph import Node
from duals._native.scalars import TYPES, Expr

Primitive = Callable[..., Expr]


def _function(name: str) -> Primitive:
    return lambda x, *others: x.call(name, *others)


def _comparison(relation: str) -> Primitive:
    return lambda a, b: a.compare(relation, b)


def _isnan(x: Expr) -> Expr:
    return x.compare("ne", x)


def _absolute(x: Expr) -> Expr:
    return x.call("llvm.fabs") if x.is_float else x.compare("lt", 0).select(-x, x)


def _extreme(relation: str, nan_wins: bool) -> Primitive:
    return lambda a, b: (a.compare(relation, b) | _isnan(a if nan_wins else b)).select(a, b)


_maximum, _minimum = _extreme("gt", True), _extreme("lt", True)


def _sign(x: Expr) -> Expr:
    return x.compare("gt", 0).select(x.like(1), x.compare("lt", 0).select(x.like(-1), _absolute(x)))


def chain(a: Expr, b: Expr, careful: bool = True) -> Expr:
    """Zero beats inf and NaN. Unless `careful`, only a constant zero does, and the caller watches for NaN."""
    if a.holds(0) or b.holds(0):
        return a.like(0)
    if not careful or any(x.op == "const" and np.isfinite(x.data) for x in (a, b)):
        return a * b
    return (a.compare("eq", 0) | b.compare("eq", 0)).select(a.like(0), a * b)


def _power(x: Expr, exponent: Expr) -> Expr:
    n = float(exponent.data) if exponent.op == "const" else math.nan
    if n in (0.5, 1.5, 2.5, -0.5, -1.5):
        power = x.call("llvm.sqrt") * _whole_power(x, int(abs(n)))
    elif n.is_integer() and abs(n) <= 16:
        power = _whole_power(x, int(abs(n)))
    else:
        return x.call("libm.pow", exponent)
    return x.like(1) / power if n < 0 else power


def _whole_power(x: Expr, n: int) -> Expr:
    if n < 2:
        return x if n else x.like(1)
    half = _whole_power(x, n // 2)
    return half * half * x if n % 2 else half * half


def _logaddexp(a: Expr, b: Expr) -> Expr:
    rest = (-_absolute(a - b)).call("libm.exp").call("libm.log1p")
    return a.compare("eq", b).select(a + math.log(2), _maximum(a, b) + rest)


def _remainder(a: Expr, b: Expr) -> Expr:
    rest = a.call("libm.fmod", b)
    wrong_side = rest.compare("lt", 0) ^ b.compare("lt", 0)
    return rest.compare("eq", 0).select(a.like(0).call("llvm.copysign", b), wrong_side.select(rest + b, rest))


def _floor_divide(a: Expr, b: Expr) -> Expr:
    rest = a.call("libm.fmod", b)
    wrong_side = rest.compare("ne", 0) & (rest.compare("lt", 0) ^ b.compare("lt", 0))
    quotient = ((a - rest) / b - wrong_side.to(a.type)).call("llvm.rint")
    return b.compare("eq", 0).select(a / b, quotient)


_LIBM = "exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh cbrt hypot fmod erf erfc"
_INVERSES = "arcsin arccos arctan arctan2 arcsinh arccosh arctanh"

# Operands are first converted to the dtype of the result.
_FLOAT: dict[str, Primitive] = {
    **{name: _function(f"libm.{name}") for name in _LIBM.split()},
    **{name: _function(f"libm.a{name[3:]}") for name in _INVERSES.split()},
    **{name: _function(f"llvm.{name}") for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")},
    "chain": chain,
    "divide": Expr.__truediv__,
    "reciprocal": lambda x: x.like(1) / x,
    "power": _power,
    "fixed_power": _power,
    "deg2rad": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
    "logaddexp": _logaddexp,
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    "heaviside": lambda x, h: x.compare("eq", 0).select(h, _maximum(_sign(x), x.like(0))),
    "expit": lambda x: x.like(1) / ((-x).call("libm.exp") + 1),
    "ndtr": lambda x: (x * -math.sqrt(0.5)).call("libm.erfc") * 0.5,
}
_FLOAT_OR_INT: dict[str, Primitive] = {
    "add": Expr.__add__,
    "subtract": Expr.__sub__,
    "multiply": Expr.__mul__,
    "negative": Expr.__neg__,
    "positive": lambda x: x,
    "square": lambda x: x * x,
    "absolute": _absolute,
    "sign": _sign,
    "maximum": _maximum,
    "minimum": _minimum,
    "fmax": _extreme("gt", False),
    "fmin": _extreme("lt", False),
    "clip": lambda x, low, high: _minimum(_maximum(x, low), high),
}
_BITS: dict[str, Primitive] = {
    **dict.fromkeys(("bitwise_and", "logical_and"), Expr.__and__),
    **dict.fromkeys(("bitwise_or", "logical_or"), Expr.__or__),
    **dict.fromkeys(("bitwise_xor", "logical_xor"), Expr.__xor__),
    **dict.fromkeys(("invert", "logical_not"), Expr.__invert__),
}
# Operands are first converted to their common dtype.
_COMPARISONS: dict[str, Primitive] = {
    "less": _comparison("lt"),
    "less_equal": _comparison("le"),
    "greater": _comparison("gt"),
    "greater_equal": _comparison("ge"),
    "equal": _comparison("eq"),
    "not_equal": _comparison("ne"),
}
_FLOAT_TESTS: dict[str, Primitive] = {
    "isnan": _isnan,
    "isinf": lambda x: _absolute(x).compare("eq", math.inf),
    "isfinite": lambda x: _absolute(x).compare("lt", math.inf),
    "signbit": lambda x: x.like(1).call("llvm.copysign", x).compare("lt", 0),
}
PRIMITIVES = _FLOAT | _FLOAT_OR_INT | _BITS | _COMPARISONS | _FLOAT_TESTS


def is_lowered(operation: Operation) -> bool:
    return operation.name in PRIMITIVES and TABLE[operation.name] is operation


def compute_dtype(name: str, args: Sequence[Node], result: Any) -> Any:
    """The dtype that the primitive `name` works in, or None if it cannot."""
    dtype = result
    if name in _COMPARISONS or name in _FLOAT_TESTS:
        dtype = np.result_type(*(arg.python_type() if arg.weak else arg.dtype for arg in args))
    kinds = (
        "fib" if name in _COMPARISONS else "fi" if name in _FLOAT_OR_INT else "ib" if name in _BITS else "f"
    )
    return dtype if dtype.kind in kinds and dtype in TYPES else None


def cost(name: str) -> int:
    """Roughly, in multiplications."""
    if name in ("divide", "reciprocal", "sqrt"):
        return 5
    is_call = name in _FLOAT and name not in ("chain", "floor", "ceil", "trunc", "rint", "copysign")
    return 25 if is_call else 1
