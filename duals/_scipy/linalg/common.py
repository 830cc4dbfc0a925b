"""How the rules for scipy.linalg get their arguments, and SciPy's own result to start from."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from duals._adapt.arrays.promotable import call
from duals._array.dispatch import on_values
from duals._array.functions.common import conjugated, inexact
from duals._array.functions.linalg.eigen import hermitian_from
from duals._array.handle import as_value, wrap
from duals._core.wrapper import Function
from duals._scipy.rules import F, replacement

_signature = functools.cache(inspect.signature)


class Plain:
    """SciPy's own call, on the values alone. `jit` makes it again.

    Keywords change its arguments. `then` is applied to its results, and must give arrays of a fixed form.
    """

    def __init__(self, original: Function, arguments: dict[str, Any]) -> None:
        self.original, self.arguments = original, arguments

    def __call__(self, then: Function | None = None, /, **changes: Any) -> Any:
        original = self.original

        @functools.wraps(original)
        def run(**arguments: Any) -> Any:
            bound = _signature(original).bind(**arguments)  # some take their arrays only by place
            result = original(*bound.args, **bound.kwargs)
            return result if then is None else then(*result) if type(result) is tuple else then(result)

        return on_values(run)(**self.arguments | changes)


def from_result(name: str, **ranks: int) -> Callable[[F], F]:
    """A rule that starts from SciPy's result. It gets the `Plain` call, and then all arguments by name.

    Those with `ranks` come as float arrays of at most so many axes: a batch is taken one problem at a time.
    """

    def register(function: F) -> F:
        def composite(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            bound = _signature(original).bind(*args, **kwargs)
            bound.apply_defaults()
            given = {key: x for key, x in bound.arguments.items() if not key.startswith("overwrite")}
            arrays = {key: inexact(given[key]) for key in ranks if given[key] is not None}
            if not all(x.size for x in arrays.values() if x.ndim > 1):
                return Plain(original, given | arrays)()
            return each(lambda **x: function(Plain(original, given | x), **given | x), arrays, ranks)

        @replacement(f"scipy.linalg.{name}")
        def rule(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            return call(functools.partial(composite, original), args, kwargs)

        return function

    return register


def each(function: Function, arrays: dict[str, Any], ranks: dict[str, int]) -> Any:
    """The stacked results for each problem in a batch."""
    splits = {key: max(x.ndim - ranks[key], 0) for key, x in arrays.items()}
    batch = np.broadcast_shapes(*(x.shape[: splits[key]] for key, x in arrays.items()))
    if not batch:
        return function(**arrays)
    whole = {key: np.broadcast_to(x, batch + x.shape[splits[key] :]) for key, x in arrays.items()}
    results = [function(**{key: x[at] for key, x in whole.items()}) for at in np.ndindex(batch)]

    def stacked(parts: Any) -> Any:
        return None if parts[0] is None else np.stack(parts).reshape(batch + np.shape(parts[0]))

    return tuple(map(stacked, zip(*results, strict=True))) if type(results[0]) is tuple else stacked(results)


def digits_lost(a: Any) -> Any:
    """The share of its digits that solving with the plain `a` costs, once rows and columns are scaled."""
    precision = np.finfo(a.dtype)
    for axis in (-2, -1):
        a = a / np.maximum(abs(a).max(axis, keepdims=True), precision.tiny)
    return -np.log(np.max(np.linalg.cond(a))) / np.log(precision.eps)


def matrix(a: Any) -> Any:
    return np.atleast_2d(inexact(a))


def hermitian(a: Any, lower: bool) -> Any:
    """The matrix that LAPACK sees in one triangle."""
    return wrap(hermitian_from(as_value(a), "L" if lower else "U"))


def adjoint(a: Any) -> Any:
    return conjugated(a.mT)


def triangle(a: Any, lower: bool, offset: int = 0) -> Any:
    return np.tril(a, -offset) if lower else np.triu(a, offset)
