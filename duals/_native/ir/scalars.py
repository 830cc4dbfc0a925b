"""Scalar expressions: what one pass of a loop computes. Building one folds and shares it.

Every fold gives the same bits for all operands, but for the sign of a NaN or of a `signless` zero.
"""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Container, Iterable
from typing import Any

import numpy as np

from duals._native.ir.affine import Loop, Position, bounds, loops_of, moved
from duals._native.ir.graph import BOOL, DOUBLE, INT

# The dtypes that native code handles, and their LLVM types.
TYPES: dict[Any, str] = {DOUBLE: "double", np.dtype(np.float32): "float", INT: "i64", BOOL: "i1"}
_SCALARS: dict[str, Any] = {name: dtype.type for dtype, name in TYPES.items()}
_NO_LOOPS: frozenset[Loop] = frozenset()


def is_native(dtype: Any) -> bool:
    return dtype is not None and dtype in TYPES


def literal(value: Any, type: str) -> str:
    if type in ("double", "float"):
        return f"0x{struct.pack('>d', value).hex()}"
    return str(bool(value)).lower() if type == "i1" else str(int(value))


class Expr:
    """`op` is an LLVM instruction, ``llvm.name``, ``libm.name``, or one of these with its `data`:

    ``const``: the value. ``inside``: (position, start, stop).
    ``ufunc``: a `lowering.ufuncs.InnerLoop`.
    ``load``: (buffer, offset), with the arguments (mask, further offset).

    A `signless` constant is a zero of the chain rule, whose sign is left open so that sums can drop it.
    """

    __slots__ = ("args", "data", "loops", "op", "pool", "signless", "turn", "type")

    def __init__(self, pool: Pool, op: str, type: str, args: tuple[Expr, ...], data: Any, loops: Any) -> None:
        self.pool, self.op, self.type, self.args, self.data = pool, op, type, args, data
        self.loops: frozenset[Loop] = loops
        self.turn = len(pool.known)  # later than every argument's
        self.signless = False

    @property
    def is_float(self) -> bool:
        return self.type in ("double", "float")

    @property
    def is_call(self) -> bool:
        return self.op.startswith(("libm.", "ufunc"))

    @property
    def scales_exactly(self) -> bool:
        """Whether this is a modest power of two, whose reciprocal is exact."""
        return self.op == "const" and 1e-9 < abs(self.data) < 1e9 and abs(math.frexp(self.data)[0]) == 0.5

    @property
    def is_modest_whole(self) -> bool:
        """Such a factor never undoes an overflow, and does not round a denormal product."""
        return self.op == "const" and 1 <= abs(self.data) < 1e9 and self.data % 1 == 0

    @property
    def adds_nothing(self) -> bool:
        """Of the floats, only -0.0 does: adding 0.0 turns -0.0 into 0.0."""
        return self.holds(0) and (self.signless or not self.is_float or math.copysign(1, self.data) < 0)

    def ignoring_zeros_sign(self) -> Expr:
        """This, without an addition of zero, which can only change the sign of a zero."""
        if self.op == "fadd" and any(x.holds(0) for x in self.args):
            return self.args[self.args[0].holds(0)]
        return self

    def holds(self, value: float) -> bool:
        return self.op == "const" and bool(self.data == value)

    def like(self, other: Expr | float) -> Expr:
        return other if isinstance(other, Expr) else self.pool.const(other, self.type)

    def _binary(self, real: str, whole: str, other: Expr) -> Expr:
        return self.pool.make(real if self.is_float else whole, self.type, self, other)

    def __add__(self, other: Expr | float) -> Expr:
        other = self.like(other)
        if self.op == other.op == "const":
            return self.pool.folded(self.data + other.data, self.type, self, other)
        for a, b in ((self, other), (other, self)):
            if a.adds_nothing or (a.holds(0) and b.ignoring_zeros_sign() is not b):
                return b
            if a.op == "fneg":
                return b - a.args[0]
        first, second = (self, other) if self.turn < other.turn else (other, self)
        return first._binary("fadd", "add", second)

    def __sub__(self, other: Expr | float) -> Expr:
        other = self.like(other)
        return self + -other if other.op in ("fneg", "const") else self._binary("fsub", "sub", other)

    def __mul__(self, other: Expr | float) -> Expr:
        other = self.like(other)
        if self.op == other.op == "const":
            return self.pool.folded(self.data * other.data, self.type, self, other)
        for a, b in ((self, other), (other, self)):
            if a.holds(1) or a.holds(-1):
                return b if a.holds(1) else -b
            if a.op == "fneg":  # outwards, where a constant or a sum absorbs it
                return a.args[0] * -b if b.op == "const" else -(a.args[0] * b)
            if a.is_modest_whole and b.op == "fmul":
                for inner, rest in (b.args, b.args[::-1]):
                    if inner.is_modest_whole and (a.scales_exactly or inner.scales_exactly):
                        return a * inner * rest
        first, second = (self, other) if self.turn < other.turn else (other, self)
        return first._binary("fmul", "mul", second)

    def __truediv__(self, other: Expr | float) -> Expr:
        other = self.like(other)
        if other.scales_exactly:
            return self * self.like(1 / other.data)
        return self.pool.make("fdiv", self.type, self, other)

    def __neg__(self) -> Expr:
        if self.op == "const":
            return self.pool.folded(-self.data, self.type, self)
        if self.op == "fneg":
            return self.args[0]
        return self.pool.make("fneg", self.type, self) if self.is_float else self.like(0) - self

    def __and__(self, other: Expr) -> Expr:
        for a, b in ((self, other), (other, self)):
            if a.op == "const" and a.type == "i1":
                return b if a.data else a
        return self if self is other else self.pool.make("and", self.type, self, other)

    def __or__(self, other: Expr) -> Expr:
        for a, b in ((self, other), (other, self)):
            if a.op == "const" and a.type == "i1":
                return a if a.data else b
        return self.pool.make("or", self.type, self, other)

    def __xor__(self, other: Expr) -> Expr:
        return self.pool.make("xor", self.type, self, other)

    def __invert__(self) -> Expr:
        return self.like(~self.data) if self.op == "const" else self ^ self.like(-1)

    def compare(self, relation: str, other: Expr | float) -> Expr:
        """`relation` is lt, le, gt, ge, eq or ne. Only ne is true of NaN."""
        other = self.like(other)
        if self.op == other.op == "const":
            return self.pool.const(getattr(operator, relation)(self.data, other.data), "i1")
        if self.op == "zext" and relation == "gt" and other.holds(0):
            return self.args[0]
        if self.is_float:
            op = "fcmp une" if relation == "ne" else f"fcmp o{relation}"
        else:
            sign = "" if relation in ("eq", "ne") else "u" if self.type == "i1" else "s"
            op = f"icmp {sign}{relation}"
        return self.pool.make(op, "i1", self, other)

    def select(self, if_true: Expr, if_false: Expr | float) -> Expr:
        if_false = if_true.like(if_false)
        if self.op == "const" or if_true is if_false:
            return if_true if self.op != "const" or self.data else if_false
        if if_false.op == "select" and self._is_opposite(if_false.args[0]):  # as for the arms of a branch
            return self.select(if_true, if_false.args[1])
        return self.pool.make("select", if_true.type, self, if_true, if_false)

    def _is_opposite(self, other: Expr) -> bool:
        return any(a.op == "xor" and a.args == (b, self.pool.true) for a, b in ((self, other), (other, self)))

    def call(self, function: str, *others: Expr) -> Expr:
        if self.type == "float" and function.startswith("libm."):
            return self.to("double").call(function, *(x.to("double") for x in others)).to("float")
        return self.pool.make(function, self.type, self, *others)

    def to(self, type: str) -> Expr:
        if type == self.type:
            return self
        if self.op == "const":
            return self.pool.folded(self.data, type, self)
        if type == "i1":
            return self.compare("ne", 0)
        if self.is_float:
            return self.pool.make({"double": "fpext", "float": "fptrunc", "i64": "fptosi"}[type], type, self)
        op = "zext" if type == "i64" else "sitofp" if self.type == "i64" else "uitofp"
        return self.pool.make(op, type, self)


class Pool:
    """The expressions of one program, each made once."""

    def __init__(self) -> None:
        self.known: dict[Any, Expr] = {}
        self.true, self.zero = self.const(True, "i1"), self.const(0, "i64")

    def make(self, op: str, type: str, *args: Expr, data: Any = None, loops: Any = _NO_LOOPS) -> Expr:
        key = (op, type, data, *args)
        expr = self.known.get(key)
        if expr is None:
            for arg in args:
                if arg.loops is not loops and arg.loops:
                    loops = loops | arg.loops if loops else arg.loops
            expr = self.known[key] = Expr(self, op, type, args, data, loops)
        return expr

    def const(self, value: Any, type: str, signless: bool = False) -> Expr:
        value = _SCALARS[type](value)
        key = (type, value.tobytes(), signless)
        expr = self.known.get(key)
        if expr is None:
            expr = self.known[key] = Expr(self, "const", type, (), value, _NO_LOOPS)
            expr.signless = signless
        return expr

    def folded(self, value: Any, type: str, *operands: Expr) -> Expr:
        """The constant `value`, which was computed from `operands`."""
        is_signless = value == 0 and type in ("double", "float") and any(x.signless for x in operands)
        return self.const(0, type, signless=True) if is_signless else self.const(value, type)

    def inside(self, position: Position, start: int, stop: int) -> Expr:
        """Whether ``start <= position < stop``."""
        low, high = bounds(position)
        if (start <= low and high < stop) or high < start or stop <= low:
            return self.const(start <= low and high < stop, "i1")
        return self.make("inside", "i1", data=(position, start, stop), loops=loops_of(position))

    def load(self, buffer: Any, offset: Position, mask: Expr, further: Expr) -> Expr:
        """Zero, and no access, where `mask` is false."""
        type = TYPES[buffer.dtype]
        if mask.holds(False):
            return self.const(0, type)
        return self.make("load", type, mask, further, data=(buffer, offset), loops=loops_of(offset))

    def moved(self, roots: list[Expr], by: dict[Loop, int]) -> list[Expr]:
        """`roots` some passes further on."""
        new: dict[Expr, Expr] = {}
        for expr in reachable(roots, looped=True):
            data = expr.data
            if expr.op == "load":
                data = (data[0], moved(data[1], by))
            elif expr.op == "inside":
                data = (moved(data[0], by), *data[1:])
            args = [new.get(arg, arg) for arg in expr.args]
            new[expr] = self.make(expr.op, expr.type, *args, data=data, loops=expr.loops)
        return [new.get(root, root) for root in roots]

    def assuming(self, roots: list[Expr], facts: dict[Expr, Expr]) -> list[Expr]:
        """`roots` again, with some conditions replaced by their known values."""
        new = dict(facts)
        for expr in reachable(roots, looped=True):
            args = [new.get(arg, arg) for arg in expr.args]
            if expr in new or args == list(expr.args):
                continue
            if expr.op == "load":
                new[expr] = self.load(*expr.data, *args)
            elif expr.op in _FOLDING:
                new[expr] = _FOLDING[expr.op](*args)
            else:
                new[expr] = self.make(expr.op, expr.type, *args, data=expr.data)
        return [new.get(root, root) for root in roots]


_FOLDING: dict[str, Callable[..., Expr]] = {"select": Expr.select, "and": Expr.__and__, "fadd": Expr.__add__}


def reachable(roots: Iterable[Expr], looped: bool = False, known: Container[Expr] = ()) -> list[Expr]:
    """What `roots` need, arguments first: no constants, nothing `known`, and with `looped`, no invariants."""
    found: set[Expr] = set()
    waiting = list(roots)
    while waiting:
        expr = waiting.pop()
        if expr not in found and expr.op != "const" and expr not in known and (expr.loops or not looped):
            found.add(expr)
            waiting += expr.args
    return sorted(found, key=lambda expr: expr.turn)
