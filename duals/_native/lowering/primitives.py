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
from duals._loops.constants import distinct_part
from duals._native.ir.graph import ROUNDINGS, GraphNode
from duals._native.ir.scalars import TYPES, Expr
from duals._native.lowering.ufuncs import SCIPYS, scipys_loop

Primitive = Callable[..., Expr]

_FEW_EXPONENTS = 12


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


def chain(a: Expr, b: Expr, careful: bool = True, signed: bool = True) -> Expr:
    """Zero beats inf and NaN. Unless `careful`, only a constant zero does, and the caller watches for NaN.

    Unless `signed`, a zero result may have either sign, so the zeros of a seed vanish.
    """
    if not signed:
        if a.holds(0) or b.holds(0):
            return a.pool.const(0, a.type, signless=True)
        a, b = a.ignoring_zeros_sign(), b.ignoring_zeros_sign()
    product = a * b
    if not careful or any(x.op == "const" and 0 < abs(x.data) < math.inf for x in (a, b)):
        return product
    return (_isnan(product) & (a.compare("eq", 0) | b.compare("eq", 0))).select(a.like(0), product)


def _power_for(exponent: GraphNode) -> Primitive:
    """The exponent's node chooses the formulas, so an entry has the same one in a loop and unrolled."""
    known = _few_values(exponent)
    cheap = list(filter(_is_cheap, known))

    def power(x: Expr, n: Expr) -> Expr:
        result = None if 0 < len(cheap) == len(known) else x.call("libm.pow", n)
        for value in cheap:
            formula = _cheap_power(x, value)
            result = formula if result is None else n.compare("eq", value).select(formula, result)
        assert result is not None
        # For one exponent of a half NumPy takes the root, which differs at -0.0 and -inf.
        return n.compare("eq", 0.5).select(x.call("llvm.sqrt"), result) if exponent.size == 1 else result

    return power


def _few_values(node: GraphNode) -> list[float]:
    """The distinct entries of a constant, unless there are many."""
    if node.name != "constant":
        return []
    values = np.unique(distinct_part(np.asarray(node.params["value"])))
    return list(map(float, values)) if values.size <= _FEW_EXPONENTS else []


def _is_cheap(n: float) -> bool:
    return (n.is_integer() and abs(n) <= 16) or n in (0.5, 1.5, 2.5, -0.5, -1.5, -2.5, -3.5)


def _cheap_power(x: Expr, n: float) -> Expr:
    """A negative power starts from the reciprocal, so that no step leaves the range before the result."""
    if n.is_integer():
        return _whole_power(x.like(1) / x if n < 0 else x, int(abs(n)))
    base = x.compare("eq", -math.inf).select(x.like(math.inf), x + 0.0)  # as pow sees -inf and -0.0
    root = base.call("llvm.sqrt")
    return root * _whole_power(base, int(n)) if n > 0 else _whole_power(x.like(1) / root, int(-2 * n))


def _whole_power(x: Expr, n: int) -> Expr:
    if n < 2:
        return x if n else x.like(1)
    half = _whole_power(x, n // 2)
    return half * half * x if n % 2 else half * half


def _logaddexp(a: Expr, b: Expr) -> Expr:
    rest = (-_absolute(a - b)).call("libm.exp").call("libm.log1p")
    return a.compare("eq", b).select(a + math.log(2), _maximum(a, b) + rest)


def _times(logarithm: str) -> Primitive:
    return lambda x, y: (x.compare("eq", 0) & ~_isnan(y)).select(x.like(0), x * y.call(logarithm))


def _scipys(name: str) -> Primitive:
    def primitive(x: Expr, *others: Expr) -> Expr:
        args = (arg.to("double") for arg in (x, *others))
        return x.pool.make("ufunc", "double", *args, data=scipys_loop(name)).to(x.type)

    return primitive


def _whole_division(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """As in NumPy, the quotient is rounded down, and both parts are 0 for a divisor of 0. The processor would
    trap on that, and on the least integer over -1.
    """
    is_zero, is_negation = b.compare("eq", 0), b.compare("eq", -1)
    divisor = (is_zero | is_negation).select(b.like(1), b)
    quotient = a.pool.make("sdiv", a.type, a, divisor)
    rest = a - quotient * divisor
    wrong_side = rest.compare("ne", 0) & (rest ^ b).compare("lt", 0)
    quotient = is_zero.select(a.like(0), is_negation.select(-a, quotient - wrong_side.to(a.type)))
    return quotient, wrong_side.select(rest + b, rest)


def _remainder(a: Expr, b: Expr) -> Expr:
    if not a.is_float:
        return _whole_division(a, b)[1]
    rest = a.call("libm.fmod", b)
    wrong_side = rest.compare("lt", 0) ^ b.compare("lt", 0)
    return rest.compare("eq", 0).select(a.like(0).call("llvm.copysign", b), wrong_side.select(rest + b, rest))


def _floor_divide(a: Expr, b: Expr) -> Expr:
    if not a.is_float:
        return _whole_division(a, b)[0]
    rest = a.call("libm.fmod", b)
    wrong_side = rest.compare("ne", 0) & (rest.compare("lt", 0) ^ b.compare("lt", 0))
    nearly = (a - rest) / b - wrong_side.to(a.type)
    below = nearly.call("llvm.floor")
    quotient = (nearly - below).compare("gt", 0.5).select(below + 1, below)
    return b.compare("eq", 0).select(a / b, quotient.call("llvm.copysign", a / b))


_LIBM = "exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh cbrt hypot fmod erf erfc"
_INVERSES = "arcsin arccos arctan arctan2 arcsinh arccosh arctanh"
_POWERS = ("power", "fixed_power")

# Operands are first converted to the dtype of the result.
_FLOAT: dict[str, Primitive] = {
    **{name: _function(f"libm.{name}") for name in _LIBM.split()},
    **{name: _function(f"libm.a{name[3:]}") for name in _INVERSES.split()},
    **{name: _function(f"llvm.{name}") for name in ("sqrt", *ROUNDINGS, "copysign")},
    "chain": chain,
    "divide": Expr.__truediv__,
    "reciprocal": lambda x: x.like(1) / x,
    **dict.fromkeys(_POWERS, _function("libm.pow")),
    "deg2rad": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
    "logaddexp": _logaddexp,
    "heaviside": lambda x, h: x.compare("eq", 0).select(h, _maximum(_sign(x), x.like(0))),
    "expit": lambda x: x.like(1) / ((-x).call("libm.exp") + 1),
    "ndtr": lambda x: (x * -math.sqrt(0.5)).call("libm.erfc") * 0.5,
    "xlogy": _times("libm.log"),
    "xlog1py": _times("libm.log1p"),
    **{name: _scipys(name) for name in SCIPYS},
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
    "remainder": _remainder,
    "floor_divide": _floor_divide,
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
COMPARISONS: dict[str, Primitive] = {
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
PRIMITIVES = _FLOAT | _FLOAT_OR_INT | _BITS | COMPARISONS | _FLOAT_TESTS
ENTRYWISE = {*PRIMITIVES, "select", "cast", "broadcast"}  # nodes whose entries need only their own operands
_KINDS = dict.fromkeys(COMPARISONS, "fib") | dict.fromkeys(_FLOAT_OR_INT, "fi") | dict.fromkeys(_BITS, "ib")
_EXACT = {*ROUNDINGS, "sqrt", "copysign", "chain", "divide", "reciprocal", "heaviside"}
_EXACT |= {"fmod", *SCIPYS}
ELEMENTARY = _FLOAT.keys() - _EXACT  # no standard fixes the last bits of these, so NumPy's may differ


def primitive_for(node: GraphNode) -> Primitive:
    return _power_for(node.args[1]) if node.name in _POWERS else PRIMITIVES[node.name]


def is_inexact(node: GraphNode) -> bool:
    """Whether the primitive for `node` may round otherwise than NumPy."""
    if node.name in _POWERS and node.native and node.args[1].size == 1:
        return _few_values(node.args[1]) not in ([-1], [0], [0.5], [1], [2])
    return node.name in ELEMENTARY and node.native


def ufunc_of(node: GraphNode) -> Any:
    """What gives the plain call's bits for an inexact `node`, at about the cost of its primitive, or None."""
    if node.name not in _POWERS:
        return TABLE[node.name].evaluate
    return None if any(map(_is_cheap, _few_values(node.args[1]))) else np.power


def is_lowered(operation: Operation) -> bool:
    return operation.name in PRIMITIVES and TABLE[operation.name] is operation


def compute_dtype(name: str, args: Sequence[GraphNode], result: Any) -> Any:
    """The dtype that the primitive `name` works in, or None if it cannot."""
    dtype = result
    if name in SCIPYS and scipys_loop(name) is None:
        return None
    if name in COMPARISONS or name in _FLOAT_TESTS:
        dtype = np.result_type(*(arg.dtype.type(0).item() if arg.weak else arg.dtype for arg in args))
    return dtype if dtype.kind in _KINDS.get(name, "f") and dtype in TYPES else None


def cost(name: str) -> int:
    """Roughly, in multiplications."""
    if name in ("divide", "reciprocal", "sqrt"):
        return 5
    if name in SCIPYS:
        return 200
    is_call = name in (*_FLOAT, "remainder", "floor_divide") and name not in ("chain", *ROUNDINGS, "copysign")
    return 25 if is_call else 1
