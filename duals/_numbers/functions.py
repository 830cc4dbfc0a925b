"""Elementary functions that keep their argument's type for a type checker, which NumPy's cannot."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, Self, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from duals._array.handle import Handle, as_array
from duals._numbers.dual import Dual, HyperDual


class Numeric(Protocol):
    """Anything with arithmetic: a float, an array, a `Dual` or a `HyperDual`.

    Bind a type variable to it, and a function keeps the type that it is given.

    Examples
    --------
    >>> from typing import TypeVar
    >>> T = TypeVar("T", bound=duals.Numeric)
    >>> def f(x: T) -> T:
    ...     return x * duals.exp(x)
    >>> f(duals.Dual(0.0, 1.0))
    Dual(0.0, 1.0)
    """

    def __add__(self, other: Any, /) -> Self: ...
    def __radd__(self, other: Any, /) -> Self: ...
    def __sub__(self, other: Any, /) -> Self: ...
    def __rsub__(self, other: Any, /) -> Self: ...
    def __mul__(self, other: Any, /) -> Self: ...
    def __rmul__(self, other: Any, /) -> Self: ...
    def __truediv__(self, other: Any, /) -> Self: ...
    def __rtruediv__(self, other: Any, /) -> Self: ...
    def __pow__(self, other: Any, /) -> Self: ...
    def __rpow__(self, other: Any, /) -> Self: ...
    def __neg__(self) -> Self: ...
    def __abs__(self) -> Self: ...
    def __lt__(self, other: Any, /) -> Any: ...
    def __le__(self, other: Any, /) -> Any: ...
    def __gt__(self, other: Any, /) -> Any: ...
    def __ge__(self, other: Any, /) -> Any: ...


T = TypeVar("T", bound=Numeric)
F = TypeVar("F", bound=np.floating[Any])
Axes = int | tuple[int, ...] | None


class _Unary(Protocol):
    @overload
    def __call__(self, x: int, /) -> float: ...
    @overload
    def __call__(self, x: T, /) -> T: ...


class _Binary(Protocol):
    def __call__(self, a: T | float, b: T | float, /) -> T: ...


def _operand(x: Any) -> Any:
    """Lists and object arrays of our numbers become arrays, since NumPy would not ask us about them."""
    if isinstance(x, Handle):
        return x
    is_loose = isinstance(x, list | tuple) or (isinstance(x, np.ndarray) and x.dtype == object)
    return as_array(x) if is_loose else x


def _typed(ufunc: np.ufunc) -> Any:
    def unary(x: Any, /) -> Any:
        return ufunc(_operand(x))

    def binary(a: Any, b: Any, /) -> Any:
        return ufunc(_operand(a), _operand(b))

    function = unary if ufunc.nin == 1 else binary
    function.__name__ = function.__qualname__ = ufunc.__name__
    function.__doc__ = f"`numpy.{ufunc.__name__}`, typed to return what it is given."
    return function


sin: _Unary = _typed(np.sin)
cos: _Unary = _typed(np.cos)
tan: _Unary = _typed(np.tan)
arcsin: _Unary = _typed(np.arcsin)
arccos: _Unary = _typed(np.arccos)
arctan: _Unary = _typed(np.arctan)
sinh: _Unary = _typed(np.sinh)
cosh: _Unary = _typed(np.cosh)
tanh: _Unary = _typed(np.tanh)
arcsinh: _Unary = _typed(np.arcsinh)
arccosh: _Unary = _typed(np.arccosh)
arctanh: _Unary = _typed(np.arctanh)
exp: _Unary = _typed(np.exp)
exp2: _Unary = _typed(np.exp2)
expm1: _Unary = _typed(np.expm1)
log: _Unary = _typed(np.log)
log2: _Unary = _typed(np.log2)
log10: _Unary = _typed(np.log10)
log1p: _Unary = _typed(np.log1p)
sqrt: _Unary = _typed(np.sqrt)
cbrt: _Unary = _typed(np.cbrt)
square: _Unary = _typed(np.square)
abs: _Unary = _typed(np.absolute)
arctan2: _Binary = _typed(np.arctan2)
hypot: _Binary = _typed(np.hypot)
logaddexp: _Binary = _typed(np.logaddexp)
maximum: _Binary = _typed(np.maximum)
minimum: _Binary = _typed(np.minimum)
power: _Binary = _typed(np.power)
abs.__name__ = abs.__qualname__ = "abs"  # type: ignore[attr-defined]


def where(condition: Any, if_true: T | float, if_false: T | float, /) -> T:
    """`numpy.where`, typed to return what it is given.

    Examples
    --------
    >>> x = duals.Dual(-2.0, 1.0)
    >>> duals.where(x > 0, x, 0.1 * x)
    Dual(-0.2, 0.1)
    """
    chosen: T = np.where(*map(_operand, (condition, if_true, if_false)))
    return chosen if chosen.ndim else chosen[()]  # type: ignore[attr-defined, index]


@overload
def sum(x: NDArray[F], /, axis: None = None, *, keepdims: Literal[False] = False) -> F: ...
@overload
def sum(x: Dual[NDArray[F]], /, axis: None = None, *, keepdims: Literal[False] = False) -> Dual[F]: ...
@overload
def sum(
    x: HyperDual[NDArray[F]], /, axis: None = None, *, keepdims: Literal[False] = False
) -> HyperDual[F]: ...
@overload
def sum(x: T | Sequence[T], /, axis: Axes = None, *, keepdims: bool = False) -> T: ...
def sum(x: Any, /, axis: Axes = None, *, keepdims: Any = False) -> Any:
    """`numpy.sum`, typed to return what it is given.

    Examples
    --------
    >>> duals.sum(duals.Dual([1.0, 2.0], [1.0, 0.0]) ** 2)
    Dual(5.0, 2.0)
    """
    return np.sum(_operand(x), axis, keepdims=keepdims)
