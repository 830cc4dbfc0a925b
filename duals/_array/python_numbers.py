"""The stand-in for one of Python's own numbers, whose operators do not mean what NumPy's do.

To Python, True + True is 2, ``1 / 0.0`` raises, and ints do not overflow. An operator on two Python
numbers gives another, and anything that NumPy computes is a NumPy scalar again.
"""

import math
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from duals._array.decisions import note_truth
from duals._array.dispatch import dispatched
from duals._array.foreign.objects import for_text, to_ndarray
from duals._array.handle import NUMBERS, SCALARS, Handle, stored_value, unwrap, wrap
from duals._array.short.classes import short_handle
from duals._array.tracked import TrackedScalar, for_root
from duals._array.trees import map_leaves
from duals._array.ufuncs import UFUNCS, call_ufunc
from duals._core.conventions import sealed
from duals._core.operations import PYTHON_NUMBERS
from duals._core.tags import Tracer, expect, give_up, is_active, is_staged, is_weak, pin, without_derivatives
from duals._core.types import Value
from duals._modes.forward import ForwardTracer
from duals._rules import constant
from duals._rules.structure import cast
from duals._tricks import callers
from duals._tricks.classes import set_class

Method = Callable[..., Any]

EXACT_INTS = 2**53  # within this, an int is the same number as an int64 and as a float
_TYPES = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_NO_NUMBERS = (list, tuple, str, bytes, type(None))
_NOT_A_FLOATS = frozenset(
    name for name in (*dir(np.ndarray), *dir(np.float64), *dir(TrackedScalar)) if not re.match("_[a-z]", name)
) - {*dir(float), "__pandas_priority__", "__copy__", "__deepcopy__"}
_get = object.__getattribute__


def _number(value: Value) -> Any:
    if not isinstance(value, Tracer):
        return value.item()
    if not isinstance(value := value.tag.weakened(value), Tracer):
        return value
    if type(value) is ForwardTracer and (short := short_handle(TrackedNumber, value)) is not None:
        return short
    handle = TrackedNumber()
    handle._value, handle._view = value, None
    return handle


def as_number(x: Any) -> Any:
    """The scalar `x` as a Python number, or as the stand-in for one."""
    kind = type(x)
    is_numpys = (kind in SCALARS and kind not in NUMBERS) or issubclass(kind, np.generic)
    return _number(unwrap(x)) if is_numpys else x


def _for_numpy(x: Any) -> Any:
    return wrap(stored_value(x)) if type(x) in NUMBERS else x


def _as_numpys(x: Any) -> Any:
    """`x` as a NumPy scalar, which does not take the precision of what it meets."""
    if isinstance(x, Handle) and is_weak(value := stored_value(x)):
        return wrap(cast(value, dtype=value.dtype))
    return _for_numpy(x)


def is_pythons(x: Any) -> bool:
    """Whether it is one of Python's numbers, or stands for one."""
    return type(x) in NUMBERS or type(x) in PYTHON_NUMBERS


def _pinned(value: Value) -> Any:
    return pin(without_derivatives(value)).item() if isinstance(value, Tracer) else value


def _is_whole(value: Value) -> bool:
    if isinstance(value, Tracer):
        return not value.tag.differentiates and value.dtype.kind in "biu"
    return isinstance(value, int)


def _fits(operation: Method, a: Value, b: Value) -> bool:
    """Whether int64 arithmetic gives what Python's does."""
    if operation is UFUNCS[np.power] and expect(b < 0, False):
        return False
    is_a_step = operation in (UFUNCS[np.add], UFUNCS[np.subtract]) and type(b) is int and abs(b) < EXACT_INTS
    size = operation(a if is_a_step else np.float64(1) * a, b)  # a step that wraps around stays far outside
    return expect((size < EXACT_INTS) & (size > -EXACT_INTS), True)


def _is_finite(value: Value) -> bool:
    value = without_derivatives(value)
    return math.isfinite(value) if type(value) is np.float64 else expect(constant.isfinite(value), True)


def _arithmetic(pythons: Method, ufunc: Any, reflected: bool = False) -> Method:
    numpys, operation = getattr(TrackedScalar, f"__{'r' * reflected}{pythons.__name__}__"), UFUNCS[ufunc]
    divides, is_power = pythons in _DIVISIONS, pythons is operator.pow

    def method(self: Any, other: Any) -> Any:
        if type(other) in NUMBERS:
            other = stored_value(other)
        elif type(other) not in PYTHON_NUMBERS:
            return _with_another(numpys, self, other)
        value = stored_value(self)
        a, b = (other, value) if reflected else (value, other)
        if divides:
            if is_staged(divisor := without_derivatives(b)) and divisor.dtype.kind == "f":
                divisor.tag.has_pythons_errors = True  # type: ignore[attr-defined]
            if expect(without_derivatives(b) == 0, False):
                note_truth(b)
                return pythons(1 if _is_whole(a) else 1.0, _pinned(b))  # which raises
        elif _is_whole(value) and _is_whole(other) and not sealed().run(_fits, operation, a, b):
            return pythons(_pinned(a), _pinned(b))
        if not is_power:
            return _number(operation(a, b))
        if not reflected and type(b) is float and b == 0.5:
            a = for_root(a)
        if _is_finite(y := sealed().run(operation, a, b)):
            return _number(y)
        exact = pythons(_pinned(a), _pinned(b))  # this raises, turns complex, or agrees
        return _number(operation(a, b)) if is_active(y) else exact

    return method


def _with_another(numpys: Method, self: Any, other: Any) -> Any:
    if issubclass(type(other), _NO_NUMBERS) and not is_active(stored_value(self)):
        return NotImplemented  # so that [0] * n repeats the list
    return numpys(self, other)


def _logic(name: str) -> Method:
    numpys = getattr(TrackedScalar, name)
    return lambda self, other: (
        as_number(numpys(self, other)) if is_pythons(other) else _with_another(numpys, self, other)
    )


def _unary(name: str) -> Method:
    numpys = getattr(TrackedScalar, name)
    return lambda self: as_number(numpys(self))


def _both_ways(pythons: Method, ufunc: Any) -> tuple[Any, Any]:
    return _arithmetic(pythons, ufunc), _arithmetic(pythons, ufunc, reflected=True)


class TrackedNumber(TrackedScalar):
    __slots__ = ()
    __hash__ = TrackedScalar.__hash__
    __class__ = property(lambda self: _TYPES[stored_value(self).dtype.kind])

    __add__, __radd__ = _both_ways(operator.add, np.add)
    __sub__, __rsub__ = _both_ways(operator.sub, np.subtract)
    __mul__, __rmul__ = _both_ways(operator.mul, np.multiply)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv, np.divide)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv, np.floor_divide)
    __mod__, __rmod__ = _both_ways(operator.mod, np.remainder)
    __pow__, __rpow__ = _both_ways(operator.pow, np.power)
    __and__, __rand__ = _logic("__and__"), _logic("__rand__")
    __or__, __ror__ = _logic("__or__"), _logic("__ror__")
    __xor__, __rxor__ = _logic("__xor__"), _logic("__rxor__")
    __lt__, __le__, __gt__ = _logic("__lt__"), _logic("__le__"), _logic("__gt__")
    __ge__, __eq__, __ne__ = _logic("__ge__"), _logic("__eq__"), _logic("__ne__")
    __neg__, __pos__, __abs__ = _unary("__neg__"), _unary("__pos__"), _unary("__abs__")

    def __invert__(self) -> Any:
        return -1 - self if _is_whole(stored_value(self)) else super().__invert__()

    def __round__(self, ndigits: int | None = None) -> Any:
        if _is_whole(stored_value(self)):
            return round(_pinned(stored_value(self)), ndigits)
        return as_number(super().__round__(ndigits))

    def __repr__(self) -> str:
        is_leaked = is_active(value := stored_value(self)) and not value.tag.alive
        return super().__repr__() if is_leaked else repr(for_text(self).item())

    def __getattribute__(self, name: str) -> Any:
        if name in _NOT_A_FLOATS and not hasattr(self.__class__, name):
            value, (is_users, asks) = stored_value(self), callers.reads_attribute(name)
            if name.startswith("__array"):  # NumPy itself looks for these, from the user's frame
                if is_users and asks:
                    give_up(value, f"it asks whether a Python number has {name}")
            # A transform's own input may be used as a NumPy scalar, but does not claim to be one.
            elif name == "__iter__" or (is_users and (asks or not is_active(value))):
                raise AttributeError(f"'{self.__class__.__name__}' object has no attribute {name!r}")
        return _get(self, name)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        convert = _as_numpys if all(map(is_pythons, inputs)) else _for_numpy
        return call_ufunc(ufunc, method, tuple(map(convert, inputs)), options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        args, kwargs = map_leaves(_for_numpy, (args, kwargs), TrackedNumber)
        return map_leaves(_as_numpys, dispatched(self, function, types, args, kwargs), Handle)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if is_active(stored_value(self)):
            # np.array([t, u]) keeps this very object, where it has to act as a NumPy scalar.
            numpys = _for_numpy(self)
            set_class(self, type(numpys))
            for slot in map(vars(Handle).__getitem__, Handle.__slots__):  # a short number has them renamed
                slot.__set__(self, slot.__get__(numpys))
        return to_ndarray(_for_numpy(self), dtype, copy)


SCALARS.add(TrackedNumber)
NUMBERS.add(TrackedNumber)
