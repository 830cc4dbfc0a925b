"""The methods and attributes of an ndarray, on handles."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from duals._array.dispatch import call_function
from duals._array.handle import unwrap, wrap
from duals._array.indexing import fresh
from duals._array.objects import object_array
from duals._array.operators import Operators
from duals._array.ufuncs import UFUNCS
from duals._array.views import is_scalar
from duals._typing import Shape
from duals.errors import DualsValueError


def _method(function: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: call_function(function, args, kwargs)


def _gathered(items: tuple[Any, ...]) -> Any:
    """Methods take ``(2, 3)`` as one argument or as two."""
    return items[0] if len(items) == 1 else items


class Methods(Operators):
    __slots__ = ()

    @property
    def shape(self) -> Shape:
        shape: Shape = self._view.shape if self._view else self._node.shape
        return shape

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self._view.dtype if self._view else self._node.dtype
        return dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    T = property(_method(np.transpose))
    mT = property(_method(np.matrix_transpose))
    real = property(_method(np.real))
    imag = property(_method(np.imag))

    all = _method(np.all)
    any = _method(np.any)
    argmax = _method(np.argmax)
    argmin = _method(np.argmin)
    argpartition = _method(np.argpartition)
    argsort = _method(np.argsort)
    choose = _method(np.choose)
    clip = _method(np.clip)
    cumprod = _method(np.cumprod)
    cumsum = _method(np.cumsum)
    diagonal = _method(np.diagonal)
    dot = _method(np.dot)
    max = _method(np.max)
    mean = _method(np.mean)
    min = _method(np.min)
    nonzero = _method(np.nonzero)
    prod = _method(np.prod)
    ravel = _method(np.ravel)
    repeat = _method(np.repeat)
    round = _method(np.round)
    searchsorted = _method(np.searchsorted)
    squeeze = _method(np.squeeze)
    std = _method(np.std)
    sum = _method(np.sum)
    swapaxes = _method(np.swapaxes)
    take = _method(np.take)
    trace = _method(np.trace)
    var = _method(np.var)

    def astype(self, dtype: Any, *, copy: bool = True) -> Any:
        return call_function(np.astype, (self, dtype), {"copy": copy})

    def conj(self) -> Any:
        return np.conjugate(self)  # type: ignore[call-overload]

    def copy(self, order: str = "C") -> Self:
        copied: Self = self if is_scalar(self) else fresh(self, order)
        return copied

    def __copy__(self) -> Self:
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> Self:
        return self.copy("K")

    def flatten(self, order: str = "C") -> Any:
        return fresh(self.ravel(order))

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return call_function(np.reshape, (self, _gathered(shape)), options)

    def transpose(self, *axes: Any) -> Any:
        return call_function(np.transpose, (self, _gathered(axes) if axes else None), {})

    def item(self, *place: Any) -> Any:
        if not place and self.size != 1:
            raise DualsValueError(f"item() needs an index for an array of shape {self.shape}.")
        key = _gathered(place or (0,))
        return (self if isinstance(key, tuple) else self.ravel())[key]  # type: ignore[index]

    def tolist(self) -> Any:
        return object_array(unwrap(self)).tolist()


def _ufunc_method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: wrap(function(*map(unwrap, operands)))


# On an object array, NumPy computes np.sin by calling each entry's sin method.
for _ufunc, _function in UFUNCS.items():
    if "O->O" in _ufunc.types or "OO->O" in _ufunc.types:
        setattr(Methods, _ufunc.__name__, _ufunc_method(_function))
