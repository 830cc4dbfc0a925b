"""Values as they enter and leave the library."""

import os
from typing import Any, TypeVar

import numpy as np
from numpy import float64, ndarray

from duals._array.handle import as_value, wrap
from duals._core.tags import OUTSIDE, MakeHandle, Tag, Tracer, is_weak, running
from duals._core.types import DOUBLE, Value
from duals._rules.indexing import index
from duals._rules.structure import cast, copy
from duals.errors import DualsMemoryError

T = TypeVar("T", bound=Tag)

_LAYERS = 2  # tags that one hand-built number can need: a HyperDual has two


def as_float_input(x: Any) -> Value:
    """`x` as a floating-point value. It may share memory with `x`."""
    if type(x) is ndarray and x.dtype is DOUBLE:
        return x
    value = as_value(x)
    dtype = value.dtype
    if dtype.kind not in "fc":
        return cast(value, dtype=DOUBLE)
    if is_weak(value):  # under jit, a Python number, which would take any precision
        return cast(value, dtype=dtype)
    return value if dtype.isnative else cast(value, dtype=dtype.newbyteorder("="))


def own_copy(x: Value) -> Value:
    """A copy of a plain array with gaps where it has gaps, since those decide which reshapes are views."""
    if type(x) is not ndarray:
        return x
    if x.flags.forc:
        return x.copy("K")
    strides, span, old_span = [0] * x.ndim, x.itemsize, x.itemsize
    for axis in sorted(range(x.ndim), key=lambda axis: abs(x.strides[axis])):
        if (old := abs(x.strides[axis])) and x.shape[axis] > 1:
            strides[axis] = span + x.itemsize * (old != old_span)
            span, old_span = strides[axis] * x.shape[axis], old * x.shape[axis]
    turned = ndarray(x.shape, x.dtype, np.empty(span, np.uint8), strides=strides)
    result = turned[tuple(slice(None, None, -1 if step < 0 else 1) for step in x.strides)]
    result[...] = x
    return result


def detached(value: Value, order: str = "K") -> Value:
    """`value` as a scalar, or in memory that nothing else refers to."""
    return copy(value, order=order) if value.shape else index(value, key=(...,))


def as_owned_result(value: Value) -> Any:
    """`value` as a result that the caller owns."""
    if type(value) is ndarray and value.ndim:
        return value.copy()
    if type(value) is float64:
        return value
    return wrap(detached(value, "C"))


def refuse_if_too_large(rows: int, columns: int) -> None:
    """Raise, before anything is allocated, for a dense derivative beyond this machine's memory."""
    needed = 2 * 8 * rows * columns  # the chunks, and the result that they are joined into
    if needed > 2**30 and hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if needed > memory:
            raise DualsMemoryError(
                f"A dense {rows:,} x {columns:,} derivative needs {needed / 1e9:,.0f} GB, and this "
                f"machine has {memory / 1e9:,.0f} GB. Use duals.hvp, duals.jvp or duals.vjp for products "
                "with it, or duals.sparse_jacobian or duals.sparse_hessian."
            )


def placement(*values: Value) -> tuple[Tag, int]:
    """Where a hand-built number made of `values` belongs: in which transform, and at what order.

    It is newer than the running transform and than anything that it is made of. Numbers with
    the same placement share their perturbation.
    """
    if not values:
        return running.tag, running.tag.order + 1
    tags = [value.tag for value in values if isinstance(value, Tracer)]
    scope = max([running.tag, *(tag.scope or tag for tag in tags)], key=lambda tag: tag.order)
    depth = max([-1, *((tag.order - scope.order - 1) // _LAYERS for tag in tags if tag.scope is scope)]) + 1
    return scope, scope.order + 1 + depth * _LAYERS


def place_hand_built(tag: T, scope: Tag, order: int) -> T:
    """Make `tag` a hand-built one, with a perturbation of its own."""
    tag.scope, tag.order, tag.alive, tag.notes = scope, order, scope.alive, scope.notes
    if scope is not OUTSIDE:  # which never ends, and so need not remember it
        scope.hand_built[tag] = tag
    return tag


def shared_tag(kind: type[T], make_handle: MakeHandle, scope: Tag, order: int) -> T:
    """The one tag of all the numbers of a class that have this placement."""
    key = make_handle, order
    if key not in scope.hand_built:
        scope.hand_built.setdefault(key, place_hand_built(kind(make_handle), scope, order))
    return scope.hand_built[key]  # type: ignore[return-value]
