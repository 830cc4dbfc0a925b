# What the transforms return, as a type checker sees it. Nothing here exists at run time.
#
# A transform is overloaded on what `f` returns, and its result on `x`. Where nothing fits, the
# type is Any. So is mypy's answer if an argument has an Any inside, as a lambda or `np.array([1.0])`
# does, and fits overloads that ask for different types. That is why the overloads ask through
# bounded type variables: once solved, they ask for the same.

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import (
    Any,
    ClassVar,
    Concatenate,
    Generic,
    Literal,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypedDict,
    TypeVar,
    overload,
)

import numpy as np
from numpy.typing import NDArray

from duals._array.handle import Handle
from duals._core.types import Mode
from duals._numbers.dual import Dual, HyperDual
from duals._numbers.functions import Numeric
from duals._numbers.protocols import NumericArray
from duals._transforms.transformed import Transformed

P = ParamSpec("P")
T = TypeVar("T")
_V = TypeVar("_V", covariant=True)
_S = TypeVar("_S", covariant=True)
_S32 = TypeVar("_S32", covariant=True)

class Numbers(Protocol):
    """A list of numbers, or of such lists. Not a Sequence, since a namedtuple keeps its structure."""

    def pop(self) -> float | Numbers: ...
    def reverse(self) -> None: ...

class _Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]

class _Attrs(Protocol):
    __attrs_attrs__: ClassVar[Any]

class _NamedTuple(Protocol):
    def _asdict(self) -> dict[str, Any]: ...

class _Unknowable:
    """Nothing is one of these, so only Any fits."""

Array: TypeAlias = NDArray[np.float64]
Reals: TypeAlias = NDArray[np.floating[Any] | np.integer[Any]]

# What `x` is. An array whose dtype the checker does not know counts as float64.
Doubles = TypeVar("Doubles", bound=Array | NDArray[np.integer[Any]] | Numbers)
_Singles = TypeVar("_Singles", bound=NDArray[np.float32])
# Not a plain tuple or list, which may stand for one array, nor a dict of ints, whose gradient has floats.
_Record = TypeVar("_Record", bound=_Dataclass | _Attrs | _NamedTuple | dict[Any, float] | dict[Any, Array])

# `stop_gradient` changes the type of a `Carrier` that is no `Constant`, since it has one of our numbers.
_Leaf: TypeAlias = complex | str | np.generic | NDArray[np.number[Any] | np.bool_] | None
_Constant: TypeAlias = _Leaf | Sequence[_Constant] | Mapping[Any, _Constant]
_Carrier: TypeAlias = _Leaf | Handle | NDArray[np.object_] | Sequence[_Carrier] | Mapping[Any, _Carrier]
Constant = TypeVar("Constant", bound=_Constant)
Carrier = TypeVar("Carrier", bound=_Carrier)
HandBuilt: TypeAlias = Dual[T] | HyperDual[T]

# What `f` returns. A generic `f`, like one with no annotations, is taken to return Any.
Unknown = TypeVar("Unknown", bound=_Unknowable)
Scalar = TypeVar("Scalar", bound=float | np.floating[Any])
Shaped = TypeVar("Shaped", bound=Reals)
Many = TypeVar("Many", bound=Reals | Numbers)
Real = TypeVar("Real", bound=float | np.floating[Any] | Reals | Numbers)
Plain = TypeVar("Plain", bound=float | np.floating[Any] | Reals)
Loss = TypeVar("Loss", bound=Numeric | Reals | Numbers)  # where a complex result is refused
AnArray = TypeVar("AnArray", bound=NumericArray)
AFloat = TypeVar("AFloat", bound=float)

Returns: TypeAlias = Callable[Concatenate[Any, P], T]
OnArray: TypeAlias = Callable[Concatenate[Array, P], T]
First: TypeAlias = Literal[0]
No: TypeAlias = Literal[False]

class Options(TypedDict, Generic[T], total=False):
    mode: Mode
    has_aux: T
    chunk: int | None
    batch_ndim: int

class SharedOptions(Options[T], total=False):
    executor: Executor | None
    progress: bool

class Gives(Transformed, Generic[P, _V]):
    """`_V`, whatever `x` is."""

    def __call__(self, x: Any, /, *args: P.args, **kwargs: P.kwargs) -> _V: ...

class Mapped(Transformed):
    """Its arguments and results have an axis that those of `f` lack, so their types say nothing."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...

class Derivative(Gives[P, Any], Generic[P, _S, _S32]):
    """An array gives an array of its precision. A float gives `_S`, and a float32 `_S32`."""

    @overload
    def __call__(self, x: float, /, *args: P.args, **kwargs: P.kwargs) -> _S: ...
    @overload
    def __call__(self, x: np.float32, /, *args: P.args, **kwargs: P.kwargs) -> _S32: ...
    @overload
    def __call__(self, x: Doubles, /, *args: P.args, **kwargs: P.kwargs) -> Array: ...  # type: ignore[overload-overlap,unused-ignore]
    @overload
    def __call__(self, x: _Singles, /, *args: P.args, **kwargs: P.kwargs) -> NDArray[np.float32]: ...
    @overload
    def __call__(self, x: T, /, *args: P.args, **kwargs: P.kwargs) -> Any: ...

LikeX: TypeAlias = Derivative[P, float, np.float32]
Arrays: TypeAlias = Derivative[P, Array, NDArray[np.float32]]
ArraysOfArrays: TypeAlias = Derivative[P, Any, Any]

class Gradient(Derivative[P, float, np.float32]):
    """Unlike other derivatives, it has the structure of `x`."""

    @overload
    def __call__(self, x: float, /, *args: P.args, **kwargs: P.kwargs) -> float: ...
    @overload
    def __call__(self, x: np.float32, /, *args: P.args, **kwargs: P.kwargs) -> np.float32: ...
    @overload
    def __call__(self, x: Doubles, /, *args: P.args, **kwargs: P.kwargs) -> Array: ...  # type: ignore[overload-overlap,unused-ignore]
    @overload
    def __call__(self, x: _Singles, /, *args: P.args, **kwargs: P.kwargs) -> NDArray[np.float32]: ...
    @overload
    def __call__(self, x: _Record, /, *args: P.args, **kwargs: P.kwargs) -> _Record: ...
    @overload
    def __call__(self, x: T, /, *args: P.args, **kwargs: P.kwargs) -> Any: ...

class WithValue(Gives[P, tuple[Any, Any]], Generic[P, _V, _S]):
    """The value `_V`, beside a derivative that is `_S` at a float."""

    @overload
    def __call__(self, x: float, /, *args: P.args, **kwargs: P.kwargs) -> tuple[_V, _S]: ...
    @overload
    def __call__(self, x: Doubles, /, *args: P.args, **kwargs: P.kwargs) -> tuple[_V, Array]: ...  # type: ignore[overload-overlap,unused-ignore]
    @overload
    def __call__(
        self, x: _Singles, /, *args: P.args, **kwargs: P.kwargs
    ) -> tuple[Any, NDArray[np.float32]]: ...
    @overload
    def __call__(self, x: T, /, *args: P.args, **kwargs: P.kwargs) -> tuple[Any, Any]: ...

class WithValueAndSlope(Gives[P, tuple[Any, Any, Any]], Generic[P, _V, _S]):
    """Likewise, beside two derivatives."""

    @overload
    def __call__(self, x: float, /, *args: P.args, **kwargs: P.kwargs) -> tuple[_V, _S, _S]: ...
    @overload
    def __call__(self, x: Doubles, /, *args: P.args, **kwargs: P.kwargs) -> tuple[_V, Array, Array]: ...  # type: ignore[overload-overlap,unused-ignore]
    @overload
    def __call__(
        self, x: _Singles, /, *args: P.args, **kwargs: P.kwargs
    ) -> tuple[Any, NDArray[np.float32], NDArray[np.float32]]: ...
    @overload
    def __call__(self, x: T, /, *args: P.args, **kwargs: P.kwargs) -> tuple[Any, Any, Any]: ...

class WithGradient(Gives[P, tuple[Any, Any]], Generic[P, _V]):
    """The value `_V`, beside a `Gradient`."""

    @overload
    def __call__(self, x: float, /, *args: P.args, **kwargs: P.kwargs) -> tuple[_V, float]: ...
    @overload
    def __call__(self, x: Doubles, /, *args: P.args, **kwargs: P.kwargs) -> tuple[_V, Array]: ...  # type: ignore[overload-overlap,unused-ignore]
    @overload
    def __call__(
        self, x: _Singles, /, *args: P.args, **kwargs: P.kwargs
    ) -> tuple[Any, NDArray[np.float32]]: ...
    @overload
    def __call__(self, x: _Record, /, *args: P.args, **kwargs: P.kwargs) -> tuple[_V, _Record]: ...
    @overload
    def __call__(self, x: T, /, *args: P.args, **kwargs: P.kwargs) -> tuple[Any, Any]: ...

class Entry(Gives[P, Any]):
    """One number, whatever the shape of `x`."""

    @overload
    def __call__(self, x: float, /, *args: P.args, **kwargs: P.kwargs) -> float: ...
    @overload
    def __call__(self, x: Doubles, /, *args: P.args, **kwargs: P.kwargs) -> float: ...
    @overload
    def __call__(self, x: T, /, *args: P.args, **kwargs: P.kwargs) -> Any: ...
