"""Second derivatives through `abs`, `hypot` and `norm` at 0.

Slope 0 on the kink loses the curvature of ``r**2``, which is smooth. So when a magnitude is exactly
zero under a second derivative, its tracer keeps what was lost: it stands for ``value + slope·ρ``,
where ρ is the magnitude and ρ² is known as a smooth `square`. An elementwise step g is expanded in ρ:

    g(value + slope·ρ) = [g(value) + ½ g'' slope² square] + g' slope·ρ

That makes ``(r / s)**2``, ``cos(r)`` and ``log1p(exp(-r))`` right alike. An entry has room for one ρ.
Where two different ones meet, as in ``abs(x) + abs(y)``, the kink is a true one and gets slope 0.

A tag gets a `_Follower` as its hook only at its first such magnitude, so others pay nothing.
"""

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from duals._array.handle import Handle, as_value, unwrap, wrap
from duals._array.views import is_scalar
from duals._core.conventions import quiet
from duals._core.operations import MOVING, Bilinear, Control, Effect, Elementwise, Linear, Operation
from duals._core.tags import Hook, Tag, Tracer, derivative_order, is_active, is_staged, tags_of
from duals._core.types import Operands, Params, Shape, Value
from duals._loops.staging import forbid
from duals._modes.forward import Forward, ForwardTracer
from duals._rules import norms, products, reductions, structure
from duals._rules.arithmetic import chain, multiply
from duals._rules.constant import detach, floor_divide
from duals._rules.indexing import index
from duals._rules.powers import sqrt
from duals._rules.structure import anywhere, converted, copy, expanded, is_any, reshaped, total, where
from duals.errors import SingularPointError

_LABELS = np.dtype(np.int64)
_ON_A_KINK = "a second derivative passes through an abs or a norm that is exactly zero"
_MOST_TERMS = 1 << 22  # in a product of two matrices that is written out term by term


class _Kink(NamedTuple):
    """The lost term of a value. The first three fields have the value's shape."""

    slope: Value  # zero for an entry that is on no kink
    square: Value
    label: Value  # equal for entries that share their ρ
    sources: Any  # labels come from the identities of these, so they must stay alive


def magnitude(result: Any, square: Callable[[], Any], of: Sequence[Any], how: Any = None) -> Any:
    """`result`, a magnitude, made to remember its smooth `square` if it is on its kink.

    Two magnitudes `of` the same arguments, with the same hashable `how`, count as one.
    """
    if not isinstance(result, Handle) or derivative_order(value := unwrap(result)) < 2:
        return result
    if is_staged(value):
        _keep_off_the_kink(value, map(unwrap, of))
        return result
    if not is_any(zero := value == 0):
        return result
    sources = [unwrap(x) for x in of]
    smooth = expanded(converted(as_value(quiet().run(square)), value.dtype), value.shape)
    # 40 bits, so that a sum of labels does not overflow.
    label = (hash((how, *map(id, sources))) >> 24) + np.arange(value.size).reshape(value.shape)
    slope, others, earlier, older = getattr(value, "hooked", (0.0, 0.0, 0, None))
    slope = converted(where(zero, 1.0, slope), value.dtype)
    value.hooked = _Kink(slope, where(zero, smooth, others), where(zero, label, earlier), (sources, older))
    if not isinstance(value.tag.hook, _Follower):
        value.tag.hook = _Follower(value.tag, value.tag.hook)
    return wrap(value) if is_scalar(result) else result  # a short number would not look at its tracer


def _keep_off_the_kink(value: Value, sources: Iterable[Value]) -> None:
    """The body of a loop follows no kink, and a trip on which one matters sends the loop to Python.

    It does not if the magnitude is only compared, nor for a Hessian if the direction leaves it at zero.
    """
    zero = value == 0
    with zero.tag.on_behalf_of(value):
        if derivative_order(value) > 2 or not any(isinstance(tag, Forward) for tag in tags_of([value])):
            return forbid(zero, reason=_ON_A_KINK)
        for x in sources:
            _still(zero if structure.shape_of(x) == zero.shape else anywhere(zero), x)


class _Still(Effect):
    """Forbids a tangent of `x` where the mask `zero` is true."""

    def __call__(self, zero: Value, x: Value) -> None:  # type: ignore[override]
        while is_active(x) and not is_staged(x) and not isinstance(x, ForwardTracer):
            x = x.primal
        if isinstance(x, ForwardTracer):
            forbid(zero & (x.tangent != 0), reason=_ON_A_KINK)
        elif is_active(x):
            Operation.__call__(self, zero, x)  # which records it


_still = _Still(lambda zero, x: None)


class _Follower(threading.local):
    """Takes the steps of a tag, and gives each result the kink that its operands imply."""

    busy = False  # with a step, whose own arithmetic is to ignore kinks

    def __init__(self, tag: Tag, earlier: Hook | None) -> None:
        self._tag, self._earlier = tag, earlier

    def __call__(self, operation: Operation, operands: Operands, params: Params) -> Value:
        step = self._earlier or getattr(self._tag, operation.kind)
        kinks = [getattr(x, "hooked", None) if self._tag.owns(x) else None for x in operands]
        if self.busy or not any(kinks):
            return step(operation, operands, params)
        if isinstance(operation, Control):
            return operation.unrolled(*operands, **params)
        self.busy = True
        try:
            y = step(operation, operands, params)
            if isinstance(operation, Elementwise):
                return quiet().run(_elementwise, operation, y, operands, kinks)
            if isinstance(operation, Linear):
                return quiet().run(_linear, operation, y, operands, kinks, params)
            if isinstance(operation, Bilinear) and not all(kinks):
                return quiet().run(_bilinear, operation, y, operands, kinks, params)
        finally:
            self.busy = False
        return quiet().run(_spelled_out, operation, y, operands, params)


def _elementwise(operation: Elementwise, y: Value, operands: Sequence[Value], kinks: list[Any]) -> Value:
    own = [kink for kink in kinks if kink]
    square, label, taken, clash = own[0].square, own[0].label, own[0].slope != 0, np.False_
    for kink in own[1:]:
        clash = clash | (taken & (kink.slope != 0) & (kink.label != label))
        square, label = where(taken, square, kink.square), where(taken, label, kink.label)
        taken = taken | (kink.slope != 0)
    if len(own) > 1 and is_any(clash):
        if operation is multiply and is_any(clash & (operands[0] == 0) & (operands[1] == 0)):
            raise _refusal()
        kinks = [kink and kink._replace(slope=where(clash, 0.0, kink.slope)) for kink in kinks]

    inner, outer = Forward(wrap), Forward(wrap)
    seeded = [
        ForwardTracer(outer, ForwardTracer(inner, x, kink.slope), kink.slope) if kink else x
        for x, kink in zip(operands, kinks, strict=True)
    ]
    change = outer.tangent(operation(*seeded))
    slope, curvature = inner.primals((change,))[0], inner.tangent(change)
    y = y + converted(chain(0.5 * curvature, square), y.dtype)
    if derivative_order(y) > 2 or is_any(slope != 0):
        y.hooked = _Kink(slope, expanded(square, y.shape), expanded(label, y.shape), _sources(own))
    return y


def _linear(
    operation: Linear, y: Value, operands: Sequence[Value], kinks: list[Any], params: Params
) -> Value:
    varying = operands[: operation.arity]
    own = [kink for kink in kinks if kink]

    def mapped(field: Callable[[_Kink], Value]) -> Value:
        parts = [kink and field(kink) for kink in kinks[: len(varying)]]
        dtype = next(part.dtype for part in parts if part is not None)
        pairs = zip(varying, parts, strict=True)
        parts = [np.zeros(structure.shape_of(x), dtype) if part is None else part for x, part in pairs]
        if params.get("add"):  # which would overwrite slopes that are read again
            parts[0] = copy(parts[0])
        return operation(*parts, *operands[len(varying) :], **params)

    if not isinstance(y, Tracer) or operation.coupling not in ("entry", *MOVING, "reduction", "scan"):
        return y
    slope = converted(mapped(lambda kink: kink.slope), y.dtype)
    if operation.coupling == "entry":
        y.hooked = own[0]._replace(slope=slope)
    elif operation.coupling not in MOVING or params.get("add"):
        _mark_sum(y, slope, mapped, _sources(own))
        if operation.writes and (kink := getattr(y, "hooked", None)):  # the next write will overwrite these
            y.hooked = _Kink._make((*map(copy, kink[:3]), kink.sources))
    elif operation.writes or is_any(slope != 0):  # a loop of writes must not look at the whole array
        y.hooked = _Kink(slope, mapped(lambda k: k.square), mapped(lambda k: k.label), _sources(own))
    return y


def _bilinear(
    operation: Bilinear, y: Value, operands: Sequence[Value], kinks: list[Any], params: Params
) -> Value:
    """A product with one kinked operand, which the other one weights and sums."""
    kink, other = (kinks[0], operands[1]) if kinks[0] else (kinks[1], operands[0])

    def product(field: Value, weights: Value) -> Value:
        return operation.chained(*((field, weights) if kinks[0] else (weights, field)), **params)

    def summed(field: Callable[[_Kink], Value]) -> Value:
        part = field(kink)
        return product(part, converted(other != 0, part.dtype))

    _mark_sum(y, product(kink.slope, other), summed, kink.sources)
    return y


def _mark_sum(y: Value, slope: Value, summed: Callable[[Any], Value], sources: Any) -> None:
    """Keep the kink of each entry of `y` whose terms have just one ρ among them."""

    def over_kinked(field: Callable[[_Kink], Value]) -> Value:
        return summed(lambda kink: where(kink.slope != 0, field(kink), 0))

    count = summed(lambda kink: converted(kink.slope != 0, _LABELS))
    divisor = where(count == 0, 1, count)
    label = floor_divide(over_kinked(lambda kink: kink.label), divisor)
    # The labels are equal if they have no variance, which overflow leaves exactly zero.
    single = over_kinked(lambda kink: kink.label * kink.label) == count * label * label
    slope = where(single, slope, 0.0)
    if is_any(slope != 0):
        square = over_kinked(lambda kink: kink.square)
        y.hooked = _Kink(slope, square / converted(divisor, square.dtype), label, sources)


def _spelled_out(operation: Operation, y: Value, operands: Sequence[Value], params: Params) -> Value:
    """`y` again, from steps that follow kinks. A factorisation or a solve has no such form."""
    x = operands[0]
    if operation is products.matmul and y.size * x.shape[-1] <= _MOST_TERMS:
        b = operands[1]
        left, right = reshaped(x, (*x.shape, 1)), reshaped(b, (*b.shape[:-2], 1, *b.shape[-2:]))
        return total(left * right, axes=(-2,))
    if operation.kind == "bilinear" and all(is_any((z.hooked.slope != 0) & (z == 0)) for z in operands):
        raise _refusal()
    if operation is norms.norm:
        return _norm(y, x, **params)
    if operation is reductions.amax or operation is reductions.amin:
        nothing: Value = structure.blank(x, ndim=x.ndim, shape=x.shape, dtype=x.dtype)
        nothing.hooked = x.hooked
        return y + operation.jvp(y, [x], [nothing], **params)
    if operation is reductions.cumprod:
        return _running_product(x)
    return index(_running_product(x), key=(..., -1)) if operation is reductions.prod and x.size else y


def _norm(y: Value, x: Value, axes: Shape) -> Value:
    """Where the norm is zero too, it is a magnitude of its own."""
    scale = where(y == 0, 1.0, detach(y))
    unit = x / reshaped(scale, structure.kept_shape(x.shape, axes))
    squares = total(structure.real_part(structure.conjugated(unit) * unit), axes=axes)
    return where(y == 0, y, scale * sqrt(where(y == 0, 1.0, squares)))


def _running_product(x: Value) -> Value:
    reach = 1
    while reach < x.shape[-1]:
        ones = np.ones((*x.shape[:-1], reach), x.dtype)
        x = x * structure.concatenate(ones, index(x, key=(..., slice(-reach))), axis=-1)
        reach *= 2
    return x


def _sources(kinks: list[_Kink]) -> Any:
    return kinks[0].sources if len(kinks) == 1 else [kink.sources for kink in kinks]


def _refusal() -> SingularPointError:
    return SingularPointError(
        "A product of two magnitudes (abs, hypot or norm) that are exactly zero has a second derivative only "
        "if they are the same, which duals cannot tell here. For a square, write r**2 or np.sum(r**2)."
    )
