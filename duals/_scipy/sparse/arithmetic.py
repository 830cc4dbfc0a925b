"""SciPy's operators on sparse matrices. An operand or a result is `Entries`, or else dense."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from duals._array.handle import as_array, as_value, unwrap, wrap
from duals._core.tags import Tracer, peek, running_trace
from duals._core.types import Value
from duals._scipy.sparse import entries
from duals._scipy.sparse.dense import like
from duals._scipy.sparse.entries import Entries
from duals.errors import DerivativeLostError


def refusal(what: str = "This step") -> DerivativeLostError:
    if trace := running_trace():
        trace.note_conversion()  # for which `jit` adapts
    return DerivativeLostError(
        f"{what} would drop the derivatives in a sparse matrix. The manual's page on sparse matrices lists "
        "what one can do. If it is small, use its toarray()."
    )


def _is_spmatrix(a: Entries) -> bool:
    return issubclass(a.kind, sparse.spmatrix)


def _sparse_first(left: Any, right: Any) -> tuple[Entries, Any]:
    """The sparse operand, and the other."""
    return (left, right) if type(left) is Entries else (right, left)


def dense_result(a: Entries, value: Value) -> Any:
    return like(value, np.broadcast_to(0.0, value.shape).view(np.matrix)) if _is_spmatrix(a) else wrap(value)


def _negative(x: Any) -> Any:
    return x._replace(data=-x.data) if type(x) is Entries else wrap(-as_value(x))


def _add(left: Any, right: Any) -> Any:
    a, other = _sparse_first(left, right)
    if type(other) is Entries:
        return entries.added(a, other)
    if (x := as_value(other)).ndim:
        return dense_result(a, entries.as_dense(a) + x)
    if isinstance(x, Tracer) or x != 0:
        raise NotImplementedError("adding a nonzero scalar to a sparse array is not supported")
    return a


def _matmul(left: Any, right: Any) -> Any:
    a, other = _sparse_first(left, right)
    if type(other) is Entries:
        return entries.product(a, other)
    x = as_value(other)
    model = np.zeros(x.shape).view(np.matrix if isinstance(other, np.matrix) else np.ndarray)
    model = a.empty() @ model if a is left else model @ a.empty()
    return like(entries.with_dense(a, x, is_first=a is left), model)


def _multiply(left: Any, right: Any) -> Any:
    a, other = _sparse_first(left, right)
    if type(other) is Entries:
        return entries.multiplied(a, other)
    factor = unwrap(other)
    return entries.scaled(a, factor) if np.ndim(peek(factor)) else a._replace(data=a.data * factor)


def _star(left: Any, right: Any) -> Any:
    a, other = _sparse_first(left, right)
    is_a_product = _is_spmatrix(a) and (type(other) is Entries or as_value(other).ndim)
    return (_matmul if is_a_product else _multiply)(left, right)


def _divide(left: Any, right: Any) -> Any:
    if type(right) is Entries:
        raise refusal("Division by a sparse matrix")
    return _multiply(left, 1 / as_array(right) if as_value(right).ndim else 1.0 / right)


def _power(a: Any, exponent: Any) -> Any:
    if type(exponent) is Entries:
        raise refusal("A power with a sparse exponent")
    if not _is_spmatrix(a):
        return (a := entries.distinct(a))._replace(data=as_value(wrap(a.data) ** exponent))
    if (count := operator.index(exponent)) <= 0:
        return a.empty() ** count
    return functools.reduce(entries.product, [a] * count)


# By their names in `operator`, and the method `multiply`. One operand at least is sparse.
OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "add": _add,
    "matmul": _matmul,
    "mul": _star,
    "multiply": _multiply,
    "truediv": _divide,
    "pow": _power,
    "sub": lambda left, right: _add(left, _negative(right)),
}
