"""Elementary functions that keep their argument's type for a type checker, which NumPy's cannot."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from duals._array.handle import Handle, as_array
from duals._core.types import Numeric
from duals._numbers.dual import Dual, HyperDual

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
    is_loose = isinstance(x, list | tuple) or (isinstance(x, np.ndarray) and x.dtype == object)
    return as_array(x) if is_loose and not isinstance(x, Handle) else x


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
