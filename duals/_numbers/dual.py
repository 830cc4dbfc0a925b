"""Dual and hyper-dual numbers, built by hand."""

from __future__ import annotations

import functools
import itertools
import os
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from duals._array.boundary import (
    as_float_input,
    as_owned_result,
    detached,
    place_hand_built,
    placement,
    refuse_if_too_large,
    shared_tag,
)
from duals._array.handle import new_handle, unwrap, wrap
from duals._array.short.classes import short_handle, short_number
from duals._array.tracked import Sized
from duals._array.trees import unflatten
from duals._array.trees.derived import derive
from duals._array.trees.parameters import split
from duals._core.debugging import checking, debugging, is_to_be_checked
from duals._core.tags import MakeHandle, leaked, peek
from duals._core.types import Value
from duals._modes.forward import Forward, ForwardTracer
from duals._rules.structure import converted, transpose
from duals.errors import DualsAttributeError, DualsTypeError, DualsValueError, SingularPointError

T = TypeVar("T")
_REALS = frozenset((float, int, np.float64))

# The perturbations of `Dual.variables` by token, so that numbers which mixed still mix once unpickled.
_variables: weakref.WeakValueDictionary[bytes, _Variables] = weakref.WeakValueDictionary()


class _Variables(Forward):
    token: bytes


def _checked_parts(kind: str, **given: Any) -> list[Value]:
    """The parts of a number, in one shape and one dtype, and safe from the caller's writes."""
    parts = {name: as_float_input(part) for name, part in given.items()}
    value = parts["value"]
    for name, part in parts.items():
        if part.shape != value.shape:
            raise DualsValueError(
                f"The {name} of a {kind} must have the shape of its value, {value.shape}, not {part.shape}."
            )
    dtype = value.dtype
    if any(part.dtype.kind == "c" for part in parts.values()):
        dtype = np.result_type(dtype, 1j)
    return [detached(converted(part, dtype)) for part in parts.values()]


def _read(part: Value) -> Any:
    if debugging.is_on and is_to_be_checked() and not np.isfinite(peek(part)).all():
        raise SingularPointError(
            "This part of the number is not finite. A hand-built number keeps no record of its steps: to "
            "find the one that made it, call duals.jvp or duals.hessian_entry in this block."
        )
    return as_owned_result(part)


class _Number(Sized):
    """What `Dual` and `HyperDual` have in common."""

    __slots__ = ()

    if TYPE_CHECKING:

        @overload
        def __add__(self, other: float | Self, /) -> Self: ...
        @overload
        def __add__(self, other: Any, /) -> Any: ...  # an array would change the type of the parts
        def __add__(self, other: Any, /) -> Any: ...
        def __abs__(self) -> Self: ...
        def __neg__(self) -> Self: ...

        __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __add__
        __truediv__ = __rtruediv__ = __pow__ = __rpow__ = __add__

    def _own_tracer(self, make_handle: Any) -> Any:
        tracer = unwrap(self)
        if not tracer.tag.alive:
            raise leaked()
        if tracer.tag.make_handle is not make_handle:
            raise DualsTypeError("A number of another kind was written to this array. Read it by index.")
        return tracer

    def _texts(self, spec: str) -> list[str]:
        """Each part, as it is printed."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return format(self)

    def __format__(self, spec: str) -> str:
        """A format spec applies to every part."""
        with checking():  # printing a NaN is no error
            parts = self._texts(spec) if unwrap(self).tag.alive else ["leaked from a finished transform"]
        return f"{type(self).__name__}({', '.join(parts)})"


def _text(part: Any, spec: str) -> str:
    if type(part) is not np.ndarray:
        return format(part, spec)
    if not spec:
        return repr(part)
    return np.array2string(part, separator=", ", formatter={"all": lambda entry: format(entry, spec)})


class Dual(_Number, Generic[T]):
    """The number ``value + tangent·ε``, where ε² = 0.

    Any function of it carries its derivative in the tangent. It works with Python's
    operators and NumPy's functions; comparisons look at the value alone.

    Parameters
    ----------
    value, tangent
        Scalars, or arrays of one shape. They are copied.

    Examples
    --------
    >>> x = duals.Dual(3.0, 1.0)
    >>> x * x + 1
    Dual(10.0, 6.0)
    >>> f"{np.sin(x):.3f}"
    'Dual(0.141, -0.990)'
    """

    __slots__ = ()

    @overload
    def __new__(cls, value: float, tangent: Any) -> Dual[float]: ...
    @overload
    def __new__(
        cls, value: list[Any] | tuple[Any, ...] | NDArray[np.integer[Any]], tangent: Any
    ) -> Dual[NDArray[np.float64]]: ...
    @overload
    def __new__(cls, value: T, tangent: Any) -> Dual[T]: ...
    def __new__(cls, value: Any, tangent: Any) -> Dual[Any]:
        if type(value) in _REALS and type(tangent) in _REALS:
            tag = shared_tag(Forward, _dual, *placement())
            return short_number(Dual, ((),), (tag, float(value), float(tangent)))  # type: ignore[no-any-return]
        primal, change = _checked_parts("Dual", value=value, tangent=tangent)
        tag = shared_tag(Forward, _dual, *placement(primal, change))
        number: Dual[T] = wrap(ForwardTracer(tag, primal, change))
        return number

    @overload
    @staticmethod
    def variables(x: float) -> Dual[float]: ...
    @overload
    @staticmethod
    def variables(x: NDArray[Any] | Sequence[float]) -> Dual[NDArray[np.floating[Any]]]: ...
    @overload
    @staticmethod
    def variables(x: object) -> Any: ...
    @staticmethod
    def variables(x: Any) -> Any:
        """`x` with a direction for each entry. Results have `partials` in place of `tangent`.

        A container keeps its structure, and its directions are in the order of `duals.flatten`.

        Examples
        --------
        >>> x, y = duals.Dual.variables([2.0, 5.0])
        >>> (x * y).partials
        array([5., 2.])
        >>> p = duals.Dual.variables({"mass": 2.0, "speed": 3.0})
        >>> (p["mass"] * p["speed"] ** 2 / 2).partials
        array([4.5, 6. ])
        """
        leaves, tree = split(x, _as_it_is, fixes_ints=True)
        values = [detached(as_float_input(leaf)) for leaf in leaves]
        *starts, count = itertools.accumulate((value.size for value in values), initial=0)
        refuse_if_too_large(count, count)
        tag = _variables_tag(os.urandom(16), count, *values)

        def number(value: Value, start: int) -> Any:
            seeds = np.eye(count, value.size, -start, value.dtype).reshape((count, *value.shape))
            return wrap(ForwardTracer(tag, value, seeds))

        return unflatten(tree, map(number, values, starts), functools.partial(derive, _as_it_is))

    @property
    def value(self) -> T:
        value: T = _read(self._own_tracer(_dual).primal)
        return value

    @property
    def tangent(self) -> T:
        tracer = self._own_tracer(_dual)
        if tracer.tag.directions:
            raise DualsAttributeError("A result of Dual.variables has many directions. Use .partials.")
        tangent: T = _read(tracer.tangent)
        return tangent

    @property
    def partials(self) -> NDArray[np.floating[Any]]:
        """The derivative by each entry of the `variables`, on the last axis."""
        tracer = self._own_tracer(_dual)
        if not tracer.tag.directions:
            raise DualsAttributeError("Only results of Dual.variables have partials. Use .tangent.")
        axes = (*range(-tracer.ndim, 0), -1 - tracer.ndim)
        partials: NDArray[Any] = _read(transpose(tracer.tangent, axes=axes))
        return partials

    def _texts(self, spec: str) -> list[str]:
        if self._own_tracer(_dual).tag.directions:
            return [_text(self.value, spec), f"partials={_text(self.partials, spec)}"]
        return [_text(self.value, spec), _text(self.tangent, spec)]

    def __reduce__(self) -> Any:
        tag = self._own_tracer(_dual).tag
        if not tag.directions:
            return Dual, (self.value, self.tangent)
        return Dual, ([], []), {"value": self.value, "partials": self.partials, "token": tag.token}

    def __setstate__(self, state: dict[str, Any]) -> None:
        value, partials = as_float_input(state["value"]), as_float_input(state["partials"])
        tag = _variables.get(state["token"]) or _variables_tag(state["token"], partials.shape[-1], value)
        self._value = ForwardTracer(tag, value, transpose(partials, axes=(-1, *range(-partials.ndim, -1))))


def _as_it_is(constructor: T) -> T:
    return constructor


def _variables_tag(token: bytes, count: int, *values: Value) -> _Variables:
    tag = place_hand_built(_Variables(_dual, (count,)), *placement(*values))
    tag.token = token
    _variables[token] = tag
    return tag


def _maker(kind: type) -> MakeHandle:
    def make_handle(tracer: ForwardTracer) -> Any:
        short = None if type(tracer.primal) is np.ndarray else short_handle(kind, tracer)
        return new_handle(kind, tracer) if short is None else short

    return make_handle


class HyperDual(_Number, Generic[T]):
    """The number ``value + eps1·ε₁ + eps2·ε₂ + eps12·ε₁ε₂``, where ε₁² = ε₂² = 0.

    Seed `eps1` and `eps2` with two directions, and a result's `eps12` is the second
    derivative along them.

    Parameters
    ----------
    value, eps1, eps2, eps12
        Scalars, or arrays of one shape. They are copied.

    Examples
    --------
    >>> duals.HyperDual(2.0, 1.0, 1.0, 0.0) ** 3
    HyperDual(8.0, 12.0, 12.0, 12.0)
    """

    __slots__ = ()

    @overload
    def __new__(cls, value: float, eps1: Any, eps2: Any, eps12: Any) -> HyperDual[float]: ...
    @overload
    def __new__(
        cls, value: list[Any] | tuple[Any, ...] | NDArray[np.integer[Any]], eps1: Any, eps2: Any, eps12: Any
    ) -> HyperDual[NDArray[np.float64]]: ...
    @overload
    def __new__(cls, value: T, eps1: Any, eps2: Any, eps12: Any) -> HyperDual[T]: ...
    def __new__(cls, value: Any, eps1: Any, eps2: Any, eps12: Any) -> HyperDual[Any]:
        are_reals = _REALS.issuperset(map(type, given := (value, eps1, eps2, eps12)))
        parts = (
            [] if are_reals else _checked_parts("HyperDual", value=value, eps1=eps1, eps2=eps2, eps12=eps12)
        )
        scope, order = placement(*parts)
        first, second = (
            shared_tag(Forward, _hyper_dual, scope, order),
            shared_tag(Forward, _hyper_dual, scope, order + 1),
        )
        if are_reals:
            return short_number(HyperDual, ((), ()), (first, second, *map(float, given)))  # type: ignore[no-any-return]
        halves = ForwardTracer(first, *parts[:2]), ForwardTracer(first, *parts[2:])
        number: HyperDual[T] = wrap(ForwardTracer(second, *halves))
        return number

    def _part(self, first: bool, second: bool) -> T:
        tracer = self._own_tracer(_hyper_dual)
        inner = shared_tag(Forward, _hyper_dual, tracer.tag.scope, tracer.tag.order - 1)
        half = tracer.tangent if second else tracer.primal
        part: T = _read(inner.tangent(half) if first else inner.primals((half,))[0])
        return part

    @property
    def value(self) -> T:
        return self._part(False, False)

    @property
    def eps1(self) -> T:
        return self._part(True, False)

    @property
    def eps2(self) -> T:
        return self._part(False, True)

    @property
    def eps12(self) -> T:
        return self._part(True, True)

    def _texts(self, spec: str) -> list[str]:
        return [_text(part, spec) for part in (self.value, self.eps1, self.eps2, self.eps12)]

    def __reduce__(self) -> Any:
        return HyperDual, (self.value, self.eps1, self.eps2, self.eps12)


_dual, _hyper_dual = _maker(Dual), _maker(HyperDual)
