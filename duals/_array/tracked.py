"""The numbers that user code computes with, and the ones that a transform passes to `f`."""

import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

from duals._array.decisions import note_rounding, note_truth
from duals._array.dispatch import dispatched
from duals._array.foreign.objects import for_text, is_muted, plain, to_ndarray
from duals._array.handle import SCALARS, stored_value, unwrap, wrap
from duals._array.indexing import getitem, setitem
from duals._array.methods import Methods
from duals._array.short.classes import reading_entries, short_handle
from duals._array.ufuncs import call_ufunc
from duals._array.views import borrow
from duals._core.tags import OUTSIDE, Tracer, give_up, is_active, peek, pin
from duals._core.types import Value
from duals._modes.forward import ForwardTracer
from duals._rules import constant
from duals._rules.piecewise import absolute
from duals._rules.structure import where
from duals._tricks import callers
from duals.errors import CompiledCodeError, DerivativeLostError, DualsAttributeError, DualsTypeError

_get = object.__getattribute__


class Tracked(Methods):
    """A scalar or an array whose derivative is followed."""

    __slots__ = ()

    __getitem__ = getitem

    def __setitem__(self, key: Any, item: Any) -> None:
        setitem(self, key, item)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return dispatched(self, function, types, args, kwargs)

    if not TYPE_CHECKING:  # a checker that sees this takes `ndarray * dual` for an ndarray

        def __array__(self, dtype=None, copy=None):
            return to_ndarray(self, dtype, copy)

    def __float__(self) -> float:
        if callers.is_formatting():
            return float(for_text(self))
        return float(plain(self, "Conversion to a float"))

    def __complex__(self) -> complex:
        return complex(plain(self, "Conversion to a complex"))

    # These are piecewise constant, so they drop nothing.

    def __bool__(self) -> bool:
        value = unwrap(self)
        note_truth(value)
        return bool(pin(value if value.dtype == bool else constant.not_equal(value, 0)))

    def __int__(self) -> int:
        return 0 if is_muted() and callers.is_formatting() else self.__trunc__()

    def __trunc__(self) -> int:
        return int(pin(constant.trunc(unwrap(self))))

    def __floor__(self) -> int:
        return int(pin(constant.floor(unwrap(self))))

    def __ceil__(self) -> int:
        return int(pin(constant.ceil(unwrap(self))))

    def __round__(self, ndigits: int | None = None) -> Any:
        if ndigits is None:
            return int(pin(constant.rint(unwrap(self))))
        note_rounding(unwrap(self), ndigits)

        def rounded(x: Any) -> Value:  # compiled code passes an array
            number: Any = x[()] if type(x) is np.ndarray else x
            return np.float64(round(number, ndigits))

        return wrap(constant.opaque(unwrap(self), function=rounded, name="round"))


class Sized(Tracked):
    """A tracked number that may have axes."""

    __slots__ = ()

    def __len__(self) -> int:
        if not self.shape:
            raise DualsTypeError("A scalar has no length, and cannot be iterated over.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, item: Any) -> bool:
        return bool(np.any(self == item))


class _Argument(Tracked):
    """Stands in for a float or an array inside a transform.

    `isinstance` falls back on ``__class__``, so ``isinstance(x, np.ndarray)`` and
    ``np.isscalar(x)`` take the branch that they take on plain input. Inside the package,
    therefore, test for `Handle` before testing for a NumPy type.
    """

    __slots__ = ()

    @property
    def value(self) -> Any:
        held = wrap(borrow(self))  # a write may have brought in a hand-built number
        if isinstance(held, Tracked) and not isinstance(held, _Argument):
            return held.value  # type: ignore[attr-defined]
        # Libraries take units off with getattr(x, "value", x).
        raise DualsAttributeError(
            f"'{self.__class__.__name__}' object has no attribute 'value'. Use duals.stop_gradient(x)."
        )

    def __index__(self) -> int:
        if self.dtype.kind not in "iu":
            raise DualsTypeError(f"A {self.dtype} cannot be used as an integer. Convert it with int().")
        return operator.index(pin(unwrap(self)))

    def item(self, *place: Any) -> Any:
        from duals._array.python_numbers import as_number  # which builds on this module

        return as_number(super().item(*place))

    def tolist(self) -> Any:
        return (
            [row.tolist() for row in map(self.__getitem__, range(self.shape[0]))]
            if self.shape
            else self.item()
        )

    def __repr__(self) -> str:
        return f"tracked({self})" if borrow(self).tag.alive else "tracked(leaked from a finished transform)"

    def __str__(self) -> str:
        return format(self)

    def __format__(self, spec: str) -> str:
        if isinstance(value := borrow(self), Tracer) and not value.tag.alive and not is_active(value):
            # A log record has kept it since `jit` traced.
            return "(not computed)" if value.is_hollow else format(peek(value), spec)
        return format(for_text(self), spec)

    def __reduce__(self) -> Any:
        raise DerivativeLostError(
            "A transform's own numbers cannot be pickled: their derivative exists only in this call. "
            "Pickle duals.stop_gradient(x) instead."
        )


class AnyArray(np.ndarray[Any, Any]):
    """Not ndarray itself, since libraries take ``x.__class__ is np.ndarray`` as leave to call C."""


class TrackedArray(_Argument, Sized):
    __slots__ = ()
    __class__ = property(lambda self: AnyArray)

    @property
    def ctypes(self) -> Any:
        give_up(borrow(self), "it asks for the address of an array")
        raise CompiledCodeError(
            "Compiled code would drop the derivative. Give its caller a rule in duals.registry."
        )


class TrackedScalar(_Argument):
    __slots__ = ()
    __class__ = property(lambda self: type(peek(borrow(self))))
    __iter__ = None  # or Python would iterate by __getitem__

    def __getattribute__(self, name: str) -> Any:
        if name == "__iter__":  # hasattr(x, "__iter__") is the usual test for a sequence
            raise DualsAttributeError("A scalar cannot be iterated over.")
        return _get(self, name)

    def __hash__(self) -> int:  # type: ignore[override]
        give_up(stored_value(self), "it uses a changing number as a key")
        raise DerivativeLostError(
            "A number that carries a derivative is unhashable: a cache would drop that. Differentiate the "
            "function behind the cache, which functools keeps as __wrapped__."
        )

    def __pow__(self, other: Any) -> Any:
        if type(other) in (float, np.float64) and other == 0.5:
            self = wrap(for_root(stored_value(self)))
        return Methods.__pow__(self, other)


def for_root(x: Value) -> Value:
    """On scalars ``x ** 0.5`` is C's pow, which, unlike `np.power`, takes -0.0 and -inf as positive."""
    if is_active(x) or x.dtype.kind != "f":
        return x
    return where((x == 0) | (x == -np.inf), absolute(x), x)


SCALARS.add(TrackedScalar)


def make_handle(tracer: Tracer) -> Any:
    """The handle for a tracer of a transform."""
    primal = tracer.primal
    if type(primal) is ndarray or primal.shape or type(peek(primal)) is ndarray:
        handle: Tracked = TrackedArray()
    elif type(tracer) is ForwardTracer and (short := short_handle(TrackedScalar, tracer)) is not None:
        return short
    else:
        handle = TrackedScalar()
    handle._value, handle._view = tracer, None
    return handle


TrackedArray.__getitem__ = reading_entries(TrackedScalar, make_handle, getitem)
OUTSIDE.make_handle = make_handle  # for the tags that earlier layers make by themselves
