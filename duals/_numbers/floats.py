"""Arithmetic on a dual of two Python floats, generated from the registry's rules.

Each method tries plain float arithmetic, with the partials written inline. Anything unusual (a
zero divisor, a NaN, another kind of operand) goes to the general method, which knows the conventions.
"""

from typing import Any

import numpy as np

from duals._core.operations import Elementwise
from duals._rules import arithmetic

_TEMPLATE = """
def method(self, other):
    tag = self._tag
    try:
        if type(other) is kind and other._tag is tag:
            {own} = self._primal
            {foreign} = other._primal
            y = a {symbol} b
            tangent = {own_term} + {foreign_term}
        elif type(other) in constants:
            {own} = self._primal
            {foreign} = float(other)
            y = a {symbol} b
            tangent = {own_term}
        else:
            return general(self, other)
        if tangent == tangent and tag.alive:
            result = new(kind)
            result._primal = y
            result._tangent = tangent
            result._tag = tag
            return result
    except ArithmeticError:
        pass
    return general(self, other)
"""

_OPERATORS = [
    ("add", "+", arithmetic.add),
    ("sub", "-", arithmetic.subtract),
    ("mul", "*", arithmetic.multiply),
    ("truediv", "/", arithmetic.divide),
]


class _Source(str):
    """Running a partial on these gives its source text."""

    def __neg__(self) -> "_Source":
        return _Source(f"(-{self})")

    def __truediv__(self, other: object) -> "_Source":
        return _Source(f"({self} / {other})")

    def __rtruediv__(self, other: object) -> "_Source":
        return _Source(f"({other} / {self})")


def _term(operation: Elementwise, operand: str, tangent: str) -> str:
    partial = operation.partials["ab".index(operand)](*map(_Source, "yab"))
    return tangent if partial == 1.0 else f"{partial} * {tangent}"


def add_float_operators(kind: Any) -> None:
    """Give them to `kind`, a class with the slots `_primal`, `_tangent` and `_tag`."""
    for name, symbol, operation in _OPERATORS:
        for method, own, foreign in ((f"__{name}__", "a", "b"), (f"__r{name}__", "b", "a")):
            source = _TEMPLATE.format(
                own=own,
                foreign=foreign,
                symbol=symbol,
                own_term=_term(operation, own, "self._tangent"),
                foreign_term=_term(operation, foreign, "other._tangent"),
            )
            names = {
                "__name__": __name__,
                "kind": kind,
                "general": getattr(kind, method),
                "new": object.__new__,
                "constants": (float, int, np.float64),
            }
            exec(source, names)
            setattr(kind, method, names["method"])
        setattr(kind, f"__i{name}__", getattr(kind, f"__{name}__"))
