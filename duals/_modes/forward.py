"""Forward mode: each value carries its tangent, for one direction or for many at once."""

import math
import weakref
from collections.abc import Callable
from typing import Any, NoReturn, TypeGuard

import numpy as np
from numpy import float64, ndarray
from numpy.typing import NDArray

from duals._core.conventions import sealed
from duals._core.operations import Bilinear, Control, Elementwise, General, Linear, Operation, Rule
from duals._core.tags import OUTSIDE, MakeHandle, Tag, Tracer, expect_large_passes
from duals._core.types import DOUBLE, Operand, Operands, Params, Result, Shape, Shaped
from duals._loops.constants import is_unset, unset, zeros
from duals._loops.loop import looped
from duals._loops.schedule import call
from duals._loops.staging import Abandoned
from duals._rules.arithmetic import LONG, add_term, is_all_ones, vdot
from duals._rules.structure import broadcast, cast, reshape
from duals._tricks.allocator import LARGE

# The most bytes in all the tangents that are alive at once in a pass with a budget.
_LIVE_BYTES = 100_000_000
_PLAIN = frozenset((ndarray, float64))
_TANGENTS = _PLAIN | {type(None)}
_NUMBERS = frozenset((float, int))
_NEW_AXES = [(slice(None), *(None,) * count) for count in range(64)]  # after the direction axis


class ForwardTracer(Tracer):
    """A primal and its tangent, which has the same dtype and the shape ``tag.directions + primal.shape``."""

    __slots__ = ("tangent",)
    tag: "Forward"

    def __init__(self, tag: "Forward", primal: Shaped, tangent: Shaped) -> None:
        self.tag = tag
        self.primal = primal
        self.tangent = tangent

    def replace_parts(self, equal: Callable[[Shaped], Shaped]) -> None:
        self.primal, self.tangent = equal(self.primal), equal(self.tangent)


class TooManyDirections(BaseException):
    """Abandons a pass whose tangents outgrow their budget. Not an Exception, so `f` won't catch it."""


class _Scales:
    """Adds up the memory of those arrays that are still alive, counting shared memory once."""

    def __init__(self) -> None:
        self._buffers: dict[int, tuple[weakref.ref[Any], int]] = {}
        self._bytes = 0  # an upper bound, made exact whenever it passes the budget

    def add(self, array: NDArray[Any]) -> int:
        buffer = array.base if type(array.base) is ndarray else array
        reference, size = self._buffers.get(id(buffer), (None, 0))
        if reference is None or reference() is not buffer:
            self._buffers[id(buffer)] = weakref.ref(buffer), buffer.nbytes
            self._bytes += buffer.nbytes - size
        if self._bytes > _LIVE_BYTES:
            self._buffers = {key: held for key, held in self._buffers.items() if held[0]() is not None}
            self._bytes = sum(size for _, size in self._buffers.values())
        return self._bytes


def _one_term(operation: Elementwise, y: Any, x: Any, dx: Any) -> Any:
    """The tangent by a plain product, or None if zero may have met infinity."""
    tangent = dx * operation.partials[0](y, x)
    return None if math.isnan(vdot(tangent, tangent)) else tangent


def _two_terms(operation: Elementwise, directions: Shape, y: Any, a: Any, b: Any, da: Any, db: Any) -> Any:
    """Likewise. A sum may leave it to be broadcast."""
    by_a, by_b = operation.partials
    if directions and a.ndim != b.ndim:
        if da is not None and a.ndim < b.ndim:
            da = da[_NEW_AXES[b.ndim - a.ndim]]
        elif db is not None and b.ndim < a.ndim:
            db = db[_NEW_AXES[a.ndim - b.ndim]]
    if operation.linear == "jointly":
        if da is None or db is None:
            return add_term(None, by_a(y, a, b), da) if db is None else add_term(None, by_b(y, a, b), db)
        return operation.on_floats(da, db)
    if db is None:
        tangent = da * by_a(y, a, b)
    elif da is None:
        tangent = db * by_b(y, a, b)
    else:
        tangent = da * by_a(y, a, b) + db * by_b(y, a, b)
    return None if math.isnan(vdot(tangent, tangent)) else tangent


class Forward(Tag):
    """`directions` is ``()`` or ``(k,)``.

    With a `limit`, the pass is abandoned at a value of more entries than that, or when too many
    tangents are alive at once.
    """

    keeps_loops = True
    sees_each_step = False  # whether it must, so that its scalars cannot be short numbers
    excess = 0  # the size that abandoned the pass
    _live: _Scales | None = None

    def __init__(self, make_handle: MakeHandle, directions: Shape = (), limit: float = math.inf) -> None:
        Tag.__init__(self, make_handle)
        self.directions = directions
        self.limit = limit
        # The entries from which a tangent is worth counting.
        self._heavy = LARGE / (directions[0] or 1) if directions else LARGE

    def owns(self, value: object) -> TypeGuard[ForwardTracer]:
        return type(value) is ForwardTracer and value.tag is self

    def tangent(self, x: Shaped) -> Shaped:
        """The tangent of any value: fresh zeros for a constant."""
        if type(x) is ForwardTracer and x.tag is self:
            return x.tangent
        return np.zeros(self.directions + x.shape, x.dtype)

    def arithmetic(self, operation: Elementwise, a: Any, b: Any) -> Shaped:
        """Small problems are mostly these steps, which on a few plain doubles need little care."""
        x, z, dx, dz = a, b, None, None
        if type(a) is ForwardTracer and a.tag is self:
            x, dx = a.primal, a.tangent
        elif type(a) in _NUMBERS:
            x = float64(a)
        if type(b) is ForwardTracer and b.tag is self:
            z, dz = b.primal, b.tangent
        elif type(b) in _NUMBERS:
            z = float64(b)
        is_plain = type(x) in _PLAIN and type(z) in _PLAIN and type(dx) in _TANGENTS and type(dz) in _TANGENTS
        if not (is_plain and x.dtype is z.dtype is DOUBLE and self.alive) or self.hook:
            return operation(a, b)
        y = operation.on_floats(x, z)
        if y.size <= self._heavy:
            tangent = sealed().run(_two_terms, operation, self.directions, y, x, z, dx, dz)
            if tangent is not None:
                is_whole = tangent.shape == self.directions + y.shape
                return ForwardTracer(self, y, tangent if is_whole else self._fitted(tangent, y))
        return self._with_tangent(y, operation, self._sum_of_partials, operation, y, [x, z], (a, b))

    def elementwise(self, operation: Elementwise, operands: Operands, params: Params) -> ForwardTracer:
        x: Any = operands[0]
        primals: list[Operand]
        if len(operands) == 1 and type(a := x.primal) is type(x.tangent) is ndarray and a.dtype is DOUBLE:
            primals = [a]
            y = operation.apply(primals)
            if y.size <= self._heavy and y.dtype is DOUBLE and operation.quiet is sealed:
                tangent = sealed().run(_one_term, operation, y, a, x.tangent)
                if tangent is not None:
                    return ForwardTracer(self, y, tangent)
        else:
            y = operation.apply(primals := self.primals(operands))
        return self._with_tangent(y, operation, self._sum_of_partials, operation, y, primals, operands)

    def _sum_of_partials(
        self, operation: Elementwise, y: Shaped, primals: list[Operand], operands: Operands
    ) -> Shaped:
        tangent: Any = None
        for at, x in enumerate(operands):
            if type(x) is ForwardTracer and x.tag is self:
                change = x.tangent if x.primal.ndim == y.ndim else self._aligned(x, y)
                partial = operation.partials[at](y, *primals)
                if len(operands) == 1 and y.size >= LONG and is_all_ones(change, partial):
                    return self._fitted(partial, y)  # with more operands it could be the user's own array
                tangent = add_term(tangent, partial, change)
        if tangent is not None and tangent.dtype is y.dtype and tangent.shape == self.directions + y.shape:
            return tangent  # type: ignore[no-any-return]
        return self._fitted(tangent, y)

    def linear(self, operation: Linear, operands: Operands, params: Params) -> ForwardTracer:
        x = operands[0]
        # The commonest step, such as x[1:], has one operand and no older tag to go through.
        if len(operands) == 1 and type(x) is ForwardTracer and {type(x.primal), type(x.tangent)} <= _PLAIN:
            y = operation.evaluate(x.primal, **params)
            if y.size <= self._heavy and operation.quiet is sealed:
                return ForwardTracer(self, y, sealed().run(operation.evaluate, x.tangent, **params))
            return self._with_tangent(y, operation, operation.evaluate, x.tangent, **params)
        y = operation(*self.primals(operands), **params)
        return self._with_tangent(y, operation, self._mapped, operation, y, operands, params)

    def _with_tangent(
        self, y: Shaped, operation: Operation, rule: Rule, /, *args: object, **params: object
    ) -> ForwardTracer:
        """`y` with the tangent that `rule` gives, if that fits the budget."""
        size = y.size
        if size > self.limit:
            self._abandon(size)
        tangent = operation.quiet().run(rule, *args, **params)
        if size > self._heavy:
            self._weigh(tangent)
        return ForwardTracer(self, y, tangent)

    def _mapped(self, operation: Linear, y: Shaped, operands: Operands, params: Params) -> Shaped:
        varying = operands[: operation.arity]
        fixed = operands[len(varying) :]
        if not operation.broadcasts:
            return operation(*map(self.tangent, varying), *fixed, **params)  # type: ignore[arg-type]
        tangents = [self._aligned(x, y) if self.owns(x) else 0.0 for x in varying]
        return self._fitted(operation(*tangents, *fixed, **params), y)

    def bilinear(self, operation: Bilinear, operands: Operands, params: Params) -> ForwardTracer:
        primals = self.primals(operands)
        y = operation(*primals, **params)
        return self._with_tangent(y, operation, self._product_rule, operation, y, primals, operands, params)

    def _product_rule(
        self, operation: Bilinear, y: Shaped, primals: list[Operand], operands: Operands, params: Params
    ) -> Shaped | None:
        (a, b), tangent, product = operands, None, operation.chained
        if self.owns(a):
            tangent = product(self._aligned(a, y), primals[1], **params)
        if self.owns(b):
            tangent = add_term(tangent, 1.0, product(primals[0], self._aligned(b, y), **params))
        return tangent

    def general(self, operation: General, operands: Operands, params: Params) -> Result:
        primals = self.primals(operands)
        y = operation(*primals, **params)
        operation.check_kink(y, primals, params)
        tangents = [x.tangent if self.owns(x) else None for x in operands]
        change = operation.quiet().run(operation.jvp, y, primals, tangents, **params)
        if not isinstance(y, tuple):
            return self._joined(y, change)
        return tuple(part if t is None else self._joined(part, t) for part, t in zip(y, change, strict=True))

    def control(self, operation: Control, operands: Operands, params: Params) -> Any:
        """The tangents are further carries and captures, of a body that takes the derivative of this one."""
        body, exits = params["body"], params["exits"]
        start, stop, *values = self.primals(operands)
        count = len(body.outputs)
        if body.largest > self.limit and not any(map(is_unset, values)):
            self._abandon(body.largest)
        marks = body.settled([False, *map(self.owns, operands[2:])], slopes=True)[1:]
        moving = [at for at, is_marked in enumerate(marks) if is_marked]
        carried = [at for at in moving if at < count]
        tangents = [self._first_tangent(operands[2 + at]) for at in moving]

        def trip(number: Shaped, *given: Shaped) -> list[Shaped]:
            end = count + len(carried)  # of the carries
            inputs = [*given[:count], *given[end : len(carried) + len(values)]]
            changes = [*given[count:end], *given[len(carried) + len(values) :]]
            with Forward(OUTSIDE.make_handle, self.directions) as tag:
                for at, change in zip(moving, changes, strict=True):
                    inputs[at] = ForwardTracer(tag, inputs[at], change)
                outputs = call(body, [number, *inputs])
            return [*tag.primals(outputs), *(tag.tangent(outputs[at]) for at in carried)]

        carries, captures = (
            values[:count] + tangents[: len(carried)],
            values[count:] + tangents[len(carried) :],
        )
        try:
            end, results = looped(trip, start, stop, carries, captures, params["most"], exits)
        except Abandoned:  # by a user's rule
            return super().control(operation, operands, params)
        for at, change in zip(carried, results[count:], strict=True):
            results[at] = ForwardTracer(self, results[at], change)
        return end, *results[:count]

    def _first_tangent(self, x: Any) -> Shaped:
        if self.owns(x):
            return x.tangent
        return (unset if is_unset(x) else zeros)(self.directions + x.shape, x.dtype)  # type: ignore[no-any-return]

    def _joined(self, y: Shaped, change: Shaped | None) -> ForwardTracer:
        tangent = self._fitted(change, y)
        if y.size > self._heavy:
            self._weigh(tangent)
        return ForwardTracer(self, y, tangent)

    def _aligned(self, x: ForwardTracer, y: Shaped) -> Shaped:
        """The tangent of `x` padded to the rank of `y`, so that broadcasting misses the direction axis."""
        shape = x.primal.shape
        missing = y.ndim - len(shape)
        if not missing or not self.directions:
            return x.tangent
        if type(x.tangent) is ndarray:
            return x.tangent.reshape(self.directions + (1,) * missing + shape)
        return reshape(x.tangent, ndim=len(shape), shape=(1,) * missing + shape)

    def _fitted(self, tangent: Shaped | None, y: Shaped) -> Shaped:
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

    def _weigh(self, tangent: Shaped) -> None:
        expect_large_passes()
        if self.limit == math.inf:
            return
        # A tracer's memory is an older tag's concern: smaller chunks here would not free it.
        if type(tangent) is ndarray:
            self._live = self._live or _Scales()
            if self._live.add(tangent) > _LIVE_BYTES:
                self._abandon(3 * int(self.limit))  # try again with a third of the directions

    def _abandon(self, size: int) -> NoReturn:
        self.excess = size
        raise TooManyDirections
