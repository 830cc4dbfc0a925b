"""Second derivatives through `abs`, `hypot` and `norm` at 0.

Slope 0 on the kink loses the curvature of ``r**2``, which is smooth. So when a magnitude is exactly
zero under a second derivative, its handle keeps what was lost: it stands for ``value + slope·ρ``,
where ρ is the magnitude and ρ² is known as a smooth `square`. An elementwise step g is expanded in ρ:

    g(value + slope·ρ) = [g(value) + ½ g'' slope² square] + g' slope·ρ

That makes ``(r / s)**2``, ``cos(r)`` and ``log1p(exp(-r))`` right alike. Such handles are of a
subclass made for the purpose, so ordinary numbers pay nothing.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from duals._array.handle import Handle, as_value, new_handle, unwrap, wrap
from duals._core.conventions import quiet
from duals._core.tags import Tracer, pin
from duals._modes.forward import Forward, Jet
from duals._rules.arithmetic import chain
from duals._rules.piecewise import clip
from duals._rules.structure import converted, expanded, total, where
from duals._typing import Value
from duals.errors import SingularPointError

# The subclasses made so far. Operators test ``type(x) in KINKED``, which is quicker than isinstance.
KINKED: set[type] = set()


class _Kink(NamedTuple):
    """The lost term of a value. The first three fields have the value's shape."""

    slope: Value  # zero for an entry that is on no kink
    square: Value
    label: Value  # equal for entries that share their ρ
    sources: Any  # labels come from the identities of these, so they must stay alive


def magnitude(result: Any, square: Callable[[], Any], of: Sequence[Any] = (), how: Any = None) -> Any:
    """`result`, a magnitude, made to remember its smooth `square` if it is on its kink.

    Two magnitudes `of` the same arguments, with the same hashable `how`, count as one.
    """
    if (
        not isinstance(result, Handle)
        or derivative_order(value := unwrap(result)) < 2
        or not _any(zero := value == 0)
    ):
        return result
    sources = [unwrap(x) for x in of] or [value]
    first = hash((how, *map(id, sources))) >> 2
    smooth = expanded(converted(as_value(quiet().run(square)), value.dtype), value.shape)
    label = first + np.arange(value.size).reshape(value.shape)
    return _marked(result, _Kink(converted(zero, value.dtype), where(zero, smooth, 0.0), label, sources))


def through(function: Callable[..., Value], inputs: Sequence[Any]) -> Any:
    """An elementwise `function` of `inputs`, some of which may be on a kink."""
    values = [unwrap(x) for x in inputs]
    y, kinks = function(*values), [_kink_of(x) for x in inputs]
    if not isinstance(y, Tracer) or y.dtype.kind not in "fc" or not any(kinks):
        return tuple(map(wrap, y)) if type(y) is tuple else wrap(y)
    return quiet().run(_expand, function, y, values, kinks)


def inner_product(a: Any, b: Any, name: str) -> Any:
    """The inner product of two vectors that are both on a kink, or None if they are not."""
    kinks = _kink_of(a), _kink_of(b)
    if not all(kinks):
        return None
    if name != "einsum" and a.ndim <= 1 and a.shape == b.shape and a.dtype.kind == b.dtype.kind == "f":
        return np.sum(a * b)
    if all(_any((x._kink.slope != 0) & (unwrap(x) == 0)) for x in (a, b)):
        raise _refusal(name)
    return None


def carry(target: Any, source: Any) -> None:
    """After ``target[...] = source``, let `target` keep the kink of `source` if it can."""
    kink = _kink_of(source)
    if kink and type(target) in KINKED and target.shape == source.shape and target.dtype == source.dtype:
        target._kink, target._marked = kink, unwrap(target)


def _expand(function: Callable[..., Value], y: Value, values: list[Value], kinks: list[Any]) -> Any:
    own = [kink for kink in kinks if kink]
    square, label, taken, clash = own[0].square, own[0].label, own[0].slope != 0, np.False_
    for kink in own[1:]:
        clash = clash | (taken & (kink.slope != 0) & (kink.label != label))
        square, label = where(taken, square, kink.square), where(taken, label, kink.label)
        taken = taken | (kink.slope != 0)
    if len(own) > 1 and _any(clash):
        if getattr(function, "name", None) == "multiply" and _any(
            clash & (values[0] == 0) & (values[1] == 0)
        ):
            raise _refusal("A product")
        # Between two different magnitudes the kink is a true one, and the convention applies.
        kinks = [kink and kink._replace(slope=where(clash, 0.0, kink.slope)) for kink in kinks]

    inner, outer = Forward(wrap), Forward(wrap)
    seeded = [
        Jet(outer, Jet(inner, x, kink.slope), kink.slope) if kink else x
        for x, kink in zip(values, kinks, strict=True)
    ]
    change = outer.tangent(function(*seeded))
    slope, curvature = inner.primals((change,))[0], inner.tangent(change)
    result = wrap(y + converted(chain(0.5 * curvature, square), y.dtype))
    if derivative_order(y) == 2 and not _any(slope != 0):
        return result
    sources = own[0].sources if len(own) == 1 else [kink.sources for kink in own]
    return _marked(result, _Kink(slope, expanded(square, y.shape), expanded(label, y.shape), sources))


def derivative_order(value: Value) -> int:
    """The highest derivative being taken of `value`. A tag that takes several at once has a `degree`."""
    order = 0
    while isinstance(value, Tracer):
        order += getattr(value.tag, "degree", value.tag.differentiates)
        value = value.primal
    return order


def _any(mask: Value) -> bool:
    """As a sum, which `jit` computes in native code."""
    count = total(converted(mask, np.dtype(float)), axes=tuple(range(-mask.ndim, 0)))
    return bool(pin(count > 0))


def _refusal(step: str) -> SingularPointError:
    return SingularPointError(
        f"{step} of two magnitudes (abs, hypot or norm) that are exactly zero has a second derivative only "
        "if they are the same, which duals cannot tell here. For a square, write r**2 or np.sum(r**2)."
    )


def _kink_of(x: Any) -> _Kink | None:
    """A write gives the handle another value, of which nothing is known."""
    return x._kink if type(x) in KINKED and unwrap(x) is x._marked else None


def _marked(x: Any, kink: _Kink) -> Any:
    kind: Any = type(x)
    handle = new_handle(kind if kind in KINKED else _kinked(kind), x._node)
    handle._view = x._view
    handle._kink, handle._marked = kink, unwrap(handle)
    return handle


def _rearranged(result: Any, function: Callable[..., Any], parts: Sequence[Any]) -> Any:
    """`result` is ``function(*parts)``, which only moves entries: move the kinks of `parts` likewise."""
    kinks = [_kink_of(part) for part in parts]
    if not any(kinks) or not isinstance(result, Handle):
        return result

    def moved(field: int, dtype: Any) -> Value:
        fields = (
            wrap(kink[field]) if kink else np.zeros(as_value(part).shape, dtype)
            for part, kink in zip(parts, kinks, strict=True)
        )
        return as_value(function(*fields))

    dtype = unwrap(result).dtype
    slope = converted(moved(0, dtype), dtype)
    if not _any(slope != 0):
        return result
    sources = [kink.sources for kink in kinks if kink]
    return _marked(result, _Kink(slope, moved(1, dtype), moved(2, np.int64), sources))


_MOVES = {np.reshape, np.ravel, np.transpose, np.squeeze, np.expand_dims, np.broadcast_to, np.copy, np.take}
_MOVES |= {np.swapaxes, np.moveaxis, np.flip, np.roll, np.repeat, np.tile, np.diag, np.triu, np.tril}
_JOINS = {np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack}
_PRODUCTS = {np.dot, np.vdot, np.inner, np.einsum}


def _array_function(base: Any, self: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    if function in _PRODUCTS and len(args) >= 2:
        inner = inner_product(args[-2], args[-1], function.__name__)
        if inner is not None and not kwargs:
            return inner
    if function is np.clip and len(args) == 3 and not kwargs:
        x, low, high = args
        return through(clip, [x, -np.inf if low is None else low, np.inf if high is None else high])
    result = base.__array_function__(self, function, types, args, dict(kwargs))
    if not args or "out" in kwargs or "dtype" in kwargs:
        return result
    if function in _MOVES:
        return _rearranged(result, lambda x: function(x, *args[1:], **kwargs), args[:1])
    if function in _JOINS:
        return _rearranged(result, lambda *parts: function(parts, *args[1:], **kwargs), args[0])
    if function is np.where and len(args) == 3:
        return _rearranged(result, functools.partial(np.where, args[0]), args[1:])
    return result


@functools.cache
def _kinked(base: Any) -> type:
    """The subclass of a kind of handle that carries a kink through indexing and changes of shape."""

    def moving(name: str) -> Callable[..., Any]:
        def method(self: Any, *args: Any, **kwargs: Any) -> Any:
            result = getattr(base, name)(self, *args, **kwargs)
            return _rearranged(result, lambda x: getattr(x, name)(*args, **kwargs), [self])

        return method

    names = ("__getitem__", "reshape", "ravel", "flatten", "transpose", "squeeze", "swapaxes", "copy")
    members = {
        **{name: moving(name) for name in names},
        "__slots__": ("_kink", "_marked"),
        "__array_function__": lambda *call: _array_function(base, *call),
        "T": property(np.transpose),
        "clip": lambda *args, **kwargs: np.clip(*args, **kwargs) if args[2:] else base.clip(*args, **kwargs),
        "dot": lambda *args, **kwargs: np.dot(*args, **kwargs),
    }
    kind = type(base.__name__, (base,), members)
    KINKED.add(kind)
    return kind
