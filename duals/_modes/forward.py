"""Forward mode: each value carries its tangent, for one direction or for many at once."""

import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from duals._core.allocator import LARGE, keep_freed_memory
from duals._core.conventions import sealed
from duals._core.operations import Bilinear, Elementwise, General, Linear
from duals._core.tags import Tag, Tracer
from duals._core.types import Operands, Shape, Value
from duals._rules.arithmetic import LONG, add, add_term, divide, is_all_ones, multiply, subtract
from duals._rules.indexing import index
from duals._rules.structure import broadcast, cast, reshape

# The most bytes in all the tangents that are alive at once in a pass with a budget.
_LIVE_BYTES = 100_000_000
_ARITHMETIC = frozenset((add, subtract, multiply, divide))
_DOUBLE = np.float64


class ForwardTracer(Tracer):
    """A primal and its tangent, which has the same dtype and the shape ``tag.directions + primal.shape``."""

    __slots__ = ("tangent",)

    def __init__(self, tag: "Forward", primal: Value, tangent: Value) -> None:
        self.tag = tag
        self.primal = primal
        self.tangent = tangent


class TooManyDirections(BaseException):
    """Abandons a pass whose tangents outgrow their budget. Not an Exception, so `f` won't catch it."""


class _Scales:
    """Adds up the memory of those arrays that are still alive, counting shared memory once."""

    def __init__(self) -> None:
        self._buffers: dict[int, tuple[weakref.ref[Any], int]] = {}
        self._bytes = 0  # an upper bound, made exact whenever it passes the budget

    def add(self, array: Value) -> int:
        buffer = array.base if type(array.base) is np.ndarray else array
        reference, size = self._buffers.get(id(buffer), (None, 0))
        if reference is None or reference() is not buffer:
            self._buffers[id(buffer)] = weakref.ref(buffer), buffer.nbytes
            self._bytes += buffer.nbytes - size
        if self._bytes > _LIVE_BYTES:
            self._buffers = {key: held for key, held in self._buffers.items() if held[0]() is not None}
            self._bytes = sum(size for _, size in self._buffers.values())
        return self._bytes


def _two_terms(operation: Elementwise, y: Value, a: Value, b: Value, da: Value, db: Value) -> Value:
    by_a, by_b = operation.partials
    tangent = None if da is None else add_term(None, by_a(y, a, b), da)
    return tangent if db is None else add_term(tangent, by_b(y, a, b), db)


class Forward(Tag):
    """`directions` is ``()`` or ``(k,)``.

    With a `limit`, the pass is abandoned at a value of more entries than that, or when too many
    tangents are alive at once.
    """

    def __init__(
        self, make_handle: Callable[[Any], Any], directions: Shape = (), limit: float = math.inf
    ) -> None:
        super().__init__(make_handle)
        self.directions = directions
        self.limit = limit
        self.excess = 0  # the size that abandoned the pass
        self._heavy = LARGE / max(math.prod(directions), 1)  # entries from which a tangent is worth counting
        self._live: _Scales | None = None

    def tangent(self, x: Value) -> Value:
        """The tangent of any value: fresh zeros for a constant."""
        if type(x) is ForwardTracer and x.tag is self:
            return x.tangent
        return np.zeros(self.directions + x.shape, x.dtype)

    def elementwise(
        self, operation: Elementwise, operands: Operands, params: dict[str, Any]
    ) -> ForwardTracer:
        if operation in _ARITHMETIC and self._heavy >= 1:
            # Scalar code is mostly these steps, and on two doubles they need no care for shapes or dtypes.
            a, b = operands
            a, da = (a.primal, a.tangent) if type(a) is ForwardTracer and a.tag is self else (a, None)
            b, db = (b.primal, b.tangent) if type(b) is ForwardTracer and b.tag is self else (b, None)
            a, b = _DOUBLE(a) if type(a) is float else a, _DOUBLE(b) if type(b) is float else b
            if type(a) is type(b) is _DOUBLE:
                y = operation.on_floats(a, b)
                return ForwardTracer(self, y, sealed().run(_two_terms, operation, y, a, b, da, db))
        primals = self.primals(operands)
        y = operation.apply(primals)
        size = y.size
        if size > self.limit:
            self._abandon(size)
        tangent = operation.quiet().run(self._sum_of_partials, operation, y, primals, operands)
        if size > self._heavy:
            self._weigh(tangent)
        return ForwardTracer(self, y, tangent)

    def _sum_of_partials(
        self, operation: Elementwise, y: Value, primals: list[Value], operands: Operands
    ) -> Value:
        tangent, shape = None, y.shape
        for at, x in enumerate(operands):
            if type(x) is ForwardTracer and x.tag is self:
                change = x.tangent if not shape or x.primal.ndim == len(shape) else self._aligned(x, y)
                partial = operation.partials[at](y, *primals)
                if len(operands) == 1 and y.size >= LONG and is_all_ones(change, partial):
                    return self._fitted(partial, y)  # with more operands it could be the user's own array
                tangent = add_term(tangent, partial, change)
        if tangent is not None and tangent.dtype is y.dtype and tangent.shape == self.directions + shape:
            return tangent
        return self._fitted(tangent, y)

    def linear(self, operation: Linear, operands: Operands, params: dict[str, Any]) -> ForwardTracer:
        x = operands[0]
        # The commonest step, such as x[i], has one operand and no older tag to go through.
        is_plain = len(operands) == 1 and type(x.primal) is type(x.tangent) is np.ndarray
        if is_plain and operation is index and x.primal.ndim == 1 and self._heavy >= 1:
            key = params["key"]
            if len(key) == 2 and type(key[1]) is int:  # one entry, copied so that it survives a later write
                change = x.tangent[key].copy() if self.directions else x.tangent[key[1]]
                return ForwardTracer(self, x.primal[key[1]], change)
        y = (
            operation.evaluate(x.primal, **params)
            if is_plain
            else operation(*self.primals(operands), **params)
        )
        size = y.size
        if size > self.limit:
            self._abandon(size)
        if is_plain:
            tangent = operation.quiet().run(operation.evaluate, x.tangent, **params)
        else:
            tangent = operation.quiet().run(self._mapped, operation, y, operands, params)
        if size > self._heavy:
            self._weigh(tangent)
        return ForwardTracer(self, y, tangent)

    def _mapped(self, operation: Linear, y: Value, operands: Operands, params: dict[str, Any]) -> Value:
        varying = operands[: operation.arity]
        fixed = operands[len(varying) :]
        if not operation.broadcasts:
            return operation(*map(self.tangent, varying), *fixed, **params)
        tangents = [self._aligned(x, y) if self.owns(x) else 0.0 for x in varying]
        return self._fitted(operation(*tangents, *fixed, **params), y)

    def bilinear(self, operation: Bilinear, operands: Operands, params: dict[str, Any]) -> ForwardTracer:
        primals = self.primals(operands)
        y = operation(*primals, **params)
        if y.size > self.limit:
            self._abandon(y.size)
        tangent = operation.quiet().run(self._product_rule, operation.chained, y, primals, operands, params)
        if y.size > self._heavy:
            self._weigh(tangent)
        return ForwardTracer(self, y, tangent)

    def _product_rule(
        self, product: Bilinear, y: Value, primals: list[Value], operands: Operands, params: dict[str, Any]
    ) -> Value:
        (a, b), tangent = operands, None
        if self.owns(a):
            tangent = product(self._aligned(a, y), primals[1], **params)
        if self.owns(b):
            tangent = add_term(tangent, 1.0, product(primals[0], self._aligned(b, y), **params))
        return tangent

    def general(self, operation: General, operands: Operands, params: dict[str, Any]) -> Value:
        primals = self.primals(operands)
        y = operation(*primals, **params)
        operation.check_kink(y, primals, params)
        tangents = [x.tangent if self.owns(x) else None for x in operands]
        change = operation.quiet().run(operation.jvp, y, primals, tangents, **params)
        if not isinstance(y, tuple):
            return self._joined(y, change)
        return tuple(part if t is None else self._joined(part, t) for part, t in zip(y, change, strict=True))

    def _joined(self, y: Value, change: Value) -> ForwardTracer:
        tangent = self._fitted(change, y)
        if y.size > self._heavy:
            self._weigh(tangent)
        return ForwardTracer(self, y, tangent)

    def _aligned(self, x: ForwardTracer, y: Value) -> Value:
        """The tangent of `x` padded to the rank of `y`, so that broadcasting misses the direction axis."""
        shape = x.primal.shape
        missing = y.ndim - len(shape)
        if not missing or not self.directions:
            return x.tangent
        if type(x.tangent) is np.ndarray:
            return x.tangent.reshape(self.directions + (1,) * missing + shape)
        return reshape(x.tangent, ndim=len(shape), shape=(1,) * missing + shape)

    def _fitted(self, tangent: Value, y: Value) -> Value:
        """`tangent` in the full shape and the dtype that `y` calls for."""
        if tangent is None:
            return self.tangent(y)
        if tangent.dtype != y.dtype:
            tangent = sealed().run(cast, tangent, dtype=y.dtype)
        shape = self.directions + y.shape
        if tangent.shape == shape:
            return tangent
        if tangent.ndim < len(shape):
            padded = (1,) * (len(shape) - tangent.ndim) + tangent.shape
            tangent = reshape(tangent, ndim=tangent.ndim, shape=padded)
        return broadcast(tangent, shape=shape)

    def _weigh(self, tangent: Value) -> None:
        keep_freed_memory()
        if self.limit == math.inf:
            return
        # A tracer's memory is an older tag's concern: smaller chunks here would not free it.
        if type(tangent) is np.ndarray:
            self._live = self._live or _Scales()
            if self._live.add(tangent) > _LIVE_BYTES:
                self._abandon(3 * int(self.limit))  # try again with a third of the directions

    def _abandon(self, size: int) -> None:
        self.excess = size
        raise TooManyDirections
