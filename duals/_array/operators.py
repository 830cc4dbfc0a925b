"""Python's operators on handles."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy import ndarray

from duals._array.dispatch import store
from duals._array.foreign.wrappers import has_functions, is_wrapper
from duals._array.handle import SCALARS, Handle, unwrap, wrap
from duals._array.ufuncs import UFUNCS, call_magnitude
from duals._array.views import is_scalar
from duals._core.operations import PYTHON_NUMBERS
from duals._core.tags import Tracer
from duals._core.types import DOUBLE
from duals.errors import DualsTypeError, NotNumericError

Method = Callable[[Any, Any], Any]


def _unary(ufunc: Any) -> Callable[[Any], Any]:
    function = UFUNCS[ufunc]
    return lambda self: wrap(function(unwrap(self)))


def _binary(ufunc: Any, reflected: bool = False) -> Method:
    function, repeats = UFUNCS[ufunc], ufunc is np.multiply

    def method(self: Handle, other: Any) -> Any:
        kind = type(other)
        if kind is float or kind is int or (kind is ndarray and other.dtype is DOUBLE):
            operand = other
        elif kind is type(self) or kind in SCALARS:
            operand = unwrap(other)
        elif getattr(kind, "__array_ufunc__", True) is None:  # it asks to go first, by NEP 13
            return NotImplemented
        elif is_wrapper(kind):
            # An array calls the ufunc and a float does not, which for pint can decide the units.
            is_numpys = has_functions(kind) and not reflected and self.__class__ not in PYTHON_NUMBERS
            return ufunc(self, other) if is_numpys else NotImplemented
        elif repeats and kind in (list, tuple) and is_scalar(self) and unwrap(self).dtype.kind in "iu":
            return NotImplemented  # [0] * n repeats the list
        else:
            try:
                operand = unwrap(other)
            except NotNumericError:
                from duals._scipy.sparse import operate

                return operate(ufunc, self, other, reflected)
        result = function(operand, unwrap(self)) if reflected else function(unwrap(self), operand)
        return result.tag.make_handle(result) if isinstance(result, Tracer) else result

    return method


def _in_place(ufunc: Any) -> Method:
    function = UFUNCS[ufunc]

    def method(self: Handle, other: Any) -> Any:
        if is_scalar(self):
            return NotImplemented  # Python then rebinds the name, as for a float
        if getattr(type(other), "__array_ufunc__", True) is None:
            raise DualsTypeError(f"{type(other).__name__} takes no part in an operator in place.")
        if is_wrapper(type(other)):
            return ufunc(self, other, out=(self,))
        return store(self, function(unwrap(self), unwrap(other)))

    return method


def _family(ufunc: Any) -> tuple[Any, Any, Any]:
    return _binary(ufunc), _binary(ufunc, reflected=True), _in_place(ufunc)


class Operators(Handle):
    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]  # a cache keyed on the value would drop the tangent

    # Other arrays leave their operators to us.
    __array_priority__ = 10_000
    __pandas_priority__ = 10_000

    __add__, __radd__, __iadd__ = _family(np.add)
    __sub__, __rsub__, __isub__ = _family(np.subtract)
    __mul__, __rmul__, __imul__ = _family(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _family(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _family(np.floor_divide)
    __mod__, __rmod__, __imod__ = _family(np.remainder)
    __pow__, __rpow__, __ipow__ = _family(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _family(np.matmul)
    __and__, __rand__, __iand__ = _family(np.bitwise_and)
    __or__, __ror__, __ior__ = _family(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _family(np.bitwise_xor)

    __lt__, __le__ = _binary(np.less), _binary(np.less_equal)
    __gt__, __ge__ = _binary(np.greater), _binary(np.greater_equal)
    __eq__, __ne__ = _binary(np.equal), _binary(np.not_equal)

    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __invert__ = _unary(np.invert)

    def __abs__(self) -> Any:
        return call_magnitude(np.absolute, self)

    def __divmod__(self, other: Any) -> tuple[Any, Self]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Self]:
        return other // self, other % self
