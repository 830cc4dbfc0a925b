"""Our numbers in an `np.matrix`, which is what the older sparse classes give for a dense result."""

import operator
from typing import Any

import numpy as np

from duals._array.handle import Handle, as_array, as_value, new_handle, unwrap, wrap
from duals._array.trees import map_leaves
from duals._core.conventions import quiet
from duals._core.forms import sample
from duals._core.tags import Tracer, peek
from duals._core.types import Value
from duals._rules.structure import reshaped
from duals.errors import DerivativeLostError

_METHODS = {"sum", "mean", "min", "max", "ravel", "flatten", "reshape", "transpose", "dot", "trace"}


def like(value: Value, model: Any) -> Any:
    """`value` in the shape of `model`, and as a matrix if that is one."""
    value = reshaped(value, np.shape(model))
    if type(model) is not np.matrix:
        return wrap(value) if np.ndim(model) else wrap(value)[()]
    return new_handle(DenseMatrix, value) if isinstance(value, Tracer) else np.asarray(value).view(np.matrix)


def _sample(x: Any) -> Any:
    made = sample(peek(unwrap(x)))
    return made.view(np.matrix) if type(x) is DenseMatrix else made


def _as_base(x: Any) -> Any:
    return x.A if type(x) is DenseMatrix or type(x) is np.matrix else x


def _as_a_matrix_would(function: Any, *args: Any, **kwargs: Any) -> Any:
    """A matrix has an array's entries, and a run on samples shows in which form."""
    made = map_leaves(_sample, (args, kwargs), Handle)
    model = quiet().run(function, *made[0], **made[1])
    args, kwargs = map_leaves(_as_base, (args, kwargs))
    result = function(*args, **kwargs)
    return like(as_value(result), model) if isinstance(model, np.ndarray) else result


def _delegated(function: Any, reflected: bool = False) -> Any:
    def method(self: Any, *others: Any) -> Any:
        if any(hasattr(x, "tocsr") for x in others):
            return NotImplemented
        return _as_a_matrix_would(function, *((*others, self) if reflected else (self, *others)))

    return method


def _times(a: Any, b: Any) -> Any:
    return np.dot(as_array(a) if isinstance(a, list) else a, as_array(b) if isinstance(b, list) else b)


class DenseMatrix(Handle):
    __slots__ = ()
    __class__ = property(lambda self: np.matrix)
    __hash__ = None  # type: ignore[assignment]
    __array_priority__ = 20_000

    A = property(lambda self: wrap(self._value))
    A1 = property(lambda self: self.A.ravel())
    T = property(lambda self: self.transpose())
    shape, ndim, size, dtype = (
        property(operator.attrgetter(f"_value.{x}")) for x in ("shape", "ndim", "size", "dtype")
    )

    __add__, __sub__, __truediv__, __matmul__, __getitem__, __neg__, __abs__, __mul__ = map(
        _delegated,
        (
            operator.add,
            operator.sub,
            operator.truediv,
            operator.matmul,
            operator.getitem,
            operator.neg,
            abs,
            _times,
        ),
    )
    __radd__, __rsub__, __rtruediv__, __rmatmul__, __rmul__ = (
        _delegated(x, reflected=True)
        for x in (operator.add, operator.sub, operator.truediv, operator.matmul, _times)
    )

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.matrix, name):
            raise AttributeError(name)
        if name not in _METHODS:
            raise self._refusal()
        return lambda *args, **kwargs: _as_a_matrix_would(operator.methodcaller(name, *args, **kwargs), self)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return _as_a_matrix_would(getattr(ufunc, method), *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _as_a_matrix_would(function, *args, **kwargs)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise self._refusal()

    __setitem__ = __pow__ = __float__ = __bool__ = __eq__ = __ne__ = __array__

    def _refusal(self) -> DerivativeLostError:
        self._value.tag.note_conversion()
        return DerivativeLostError(
            "duals does not follow this use of an np.matrix. Convert it with np.asarray first."
        )
