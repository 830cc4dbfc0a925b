"""The methods and attributes of an ndarray, on handles."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from duals._array.dispatch import call_function
from duals._array.foreign.objects import object_array, plain
from duals._array.functions.writing import Flat
from duals._array.handle import unwrap, wrap
from duals._array.indexing import fresh
from duals._array.operators import Operators
from duals._array.ufuncs import call_ufunc
from duals._array.views import View, borrow, is_scalar, layout_of, view_of
from duals._core.tags import give_up
from duals._core.types import Shape
from duals._tricks import callers
from duals.errors import DualsAttributeError, DualsTypeError, DualsValueError


def _method(function: Any) -> Callable[..., Any]:
    def method(*args: Any, **kwargs: Any) -> Any:
        return call_function(function, args, kwargs)

    method.__name__ = function.__name__  # by which a wrapper, such as pint's, knows it
    return method


def _gathered(items: tuple[Any, ...]) -> Any:
    """Methods take ``(2, 3)`` as one argument or as two."""
    return items[0] if len(items) == 1 else items


def _on_plain(name: str) -> Callable[..., Any]:
    """A method that hands out raw memory, which can hold no derivative."""
    return lambda self, *args, **kwargs: getattr(np.array(plain(self, f"The method {name}")), name)(
        *args, **kwargs
    )


def _of_layout(name: str) -> Any:
    return property(lambda self: getattr(layout_of(self), name))


class Methods(Operators):
    __slots__ = ()

    @property
    def shape(self) -> Shape:
        shape: Shape = self._view.shape if self._view else self._value.shape
        return shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        if is_scalar(self):
            raise DualsAttributeError("The shape of a scalar cannot be set. Use reshape.")
        self._view = view_of(self.reshape(shape, copy=False))

    @property
    def dtype(self) -> np.dtype[Any]:
        value = self._view or self._value
        if not value.shape and callers.is_reducing_objects():
            return np.dtype(object)  # so that this scalar comes through whole
        dtype: np.dtype[Any] = value.dtype
        return dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    T = property(_method(np.transpose))
    mT = property(_method(np.matrix_transpose))
    real = property(_method(np.real), lambda self, part: self._set_parts(part, self.imag))
    imag = property(_method(np.imag), lambda self, part: self._set_parts(self.real, part))
    flat = property(Flat, lambda self, item: Flat(self).__setitem__(slice(None), item))
    itemsize, nbytes, strides = _of_layout("itemsize"), _of_layout("nbytes"), _of_layout("strides")
    device = "cpu"

    def _set_parts(self: Any, real: Any, imag: Any) -> None:
        if self.dtype.kind != "c" and np.any(imag):
            raise DualsTypeError("A real array has no imaginary part to set. Use astype(complex) first.")
        self[...] = np.real(real) + np.multiply(np.real(imag), 1j) if self.dtype.kind == "c" else real

    @property
    def flags(self) -> Any:
        """A snapshot: setting one changes nothing."""
        layout = layout_of(self).view()
        if self._view and not self._view.writable:
            layout.flags.writeable = False
        return layout.flags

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
    put = _method(np.put)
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

    tobytes, tofile = _on_plain("tobytes"), _on_plain("tofile")
    byteswap, getfield = _on_plain("byteswap"), _on_plain("getfield")
    dump, dumps = _on_plain("dump"), _on_plain("dumps")

    def astype(
        self, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
    ) -> Any:
        if not np.can_cast(self.dtype, dtype, casting):
            raise DualsTypeError(f"Cannot cast {self.dtype} to {np.dtype(dtype)} with casting={casting!r}.")
        result = call_function(np.astype, (self, dtype), {"copy": copy})
        return result if order in "KA" or result.flags[order] else result.copy(order)

    def compress(self, condition: Any, *args: Any, **kwargs: Any) -> Any:
        return call_function(np.compress, (condition, self, *args), kwargs)

    def fill(self: Any, value: Any) -> None:
        self[...] = value

    def sort(self: Any, *args: Any, **kwargs: Any) -> None:
        self[...] = np.sort(self, *args, **kwargs)

    def partition(self: Any, *args: Any, **kwargs: Any) -> None:
        self[...] = np.partition(self, *args, **kwargs)

    def view(self: Any, dtype: Any = np.ndarray, type: Any = np.ndarray) -> Any:
        if type is np.ndarray and (dtype is np.ndarray or dtype == self.dtype):
            return self.reshape(self.shape)
        return np.array(plain(self, "A view as another type")).view(dtype, type)

    def resize(self: Any, *shape: Any, refcheck: bool = True) -> None:
        view_of(self)  # which a transform's scalar refuses
        order: Any = "F" if layout_of(self).flags.fnc else "C"  # entries keep their order in memory
        resized = np.zeros_like(self, shape=_gathered(shape), order=order)
        kept = min(self.size, resized.size)
        if self._view and self._view.steps and resized.size != self.size:
            raise DualsValueError("A view cannot be resized. Use np.resize, which makes a new array.")
        if resized.size == self.size:
            resized = self.reshape(resized.shape, order=order)
        else:
            resized.ravel(order)[:kept] = self.ravel(order)[:kept]
        self._value, self._view = None, view_of(resized)

    def setflags(self, write: bool | None = None, align: None = None, uic: None = None) -> None:
        if write is not None and not is_scalar(self):
            view_of(self).writable = write

    @property
    def base(self) -> Any:
        give_up(borrow(self), "it asks for the base of an array")
        if not self._view or not self._view.steps:
            return None
        cell = self._view.cell
        owner = wrap(cell.value)
        owner._value, owner._view = None, View(cell, (), cell.value)
        return owner

    def to_device(self, device: Any, *, stream: None = None) -> Self:
        np.empty(0).to_device(device, stream=stream)
        return self

    def is_integer(self: Any) -> bool:
        return bool(np.isfinite(self) & (np.floor(self) == self))

    def conj(self) -> Any:
        return np.conjugate(self) if self.dtype.kind == "c" else self  # type: ignore[call-overload]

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


def _ufunc_method(ufunc: Any) -> Callable[..., Any]:
    return lambda *operands: call_ufunc(ufunc, "__call__", operands, {})


# On an object array, NumPy computes np.sin by calling each entry's sin method. Other ufuncs use operators.
UFUNC_METHODS: tuple[Any, ...] = (
    *(np.sin, np.cos, np.tan, np.arcsin, np.arccos, np.arctan, np.arctan2, np.hypot),
    *(np.sinh, np.cosh, np.tanh, np.arcsinh, np.arccosh, np.arctanh),
    *(np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p, np.sqrt, np.cbrt, np.fabs),
    *(np.degrees, np.radians, np.deg2rad, np.rad2deg, np.conjugate, np.rint, np.fmod, np.logical_xor),
)
for _ufunc in UFUNC_METHODS:
    setattr(Methods, _ufunc.__name__, _ufunc_method(_ufunc))
