"""The shape, dtype and layout of a step's result, found without computing it.

A *hollow* array has those three and no memory. It is safe to read, and its entries mean nothing.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from duals._core.conventions import quiet
from duals._core.operations import PYTHON_NUMBERS, Operation
from duals._core.types import DType, Params, Shape

_foreseen: dict[Any, Any] = {}
_MOST_FORESEEN = 4096


class _Filling(bytes):
    """The one entry of a hollow array."""

    strides: Shape  # that a real array would have in its place


def _entry(dtype: DType) -> float:
    """In the domain of most functions; and as an index or a mask, harmless."""
    return 0.5 if dtype.kind in "fc" else 0


def _strides(shape: Shape, dtype: DType, order: Sequence[int]) -> Shape:
    """With no gaps, for the axes in `order` from the slowest."""
    strides, span = [0] * len(shape), dtype.itemsize
    for axis in reversed(order):
        strides[axis], span = span, span * max(shape[axis], 1)
    return tuple(strides)


def _order(strides: Shape) -> list[int]:
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))


def hollow(shape: Shape, dtype: DType, strides: Shape | None = None) -> Any:
    filling = _Filling(np.array(_entry(dtype), dtype).tobytes())
    filling.strides = _strides(shape, dtype, range(len(shape))) if strides is None else strides
    return np.ndarray(shape, dtype, filling, 0, (0,) * len(shape))


def strides_of(x: Any) -> Shape:
    return x.base.strides if type(x.base) is _Filling else x.strides


def layout(x: Any) -> Any:
    """An array with the strides that `x` has or stands for. Never read its entries."""
    return as_strided(np.empty(1, x.dtype), x.shape, x.base.strides) if type(x.base) is _Filling else x


def emptied(x: Any) -> Any:
    """A hollow array, or a scalar, in the form of `x`."""
    if isinstance(x, tuple):
        return tuple(map(emptied, x))
    if type(x) is np.ndarray and x.dtype.kind in "biufc":
        return hollow(x.shape, x.dtype, strides_of(x))
    if type(x) in PYTHON_NUMBERS or isinstance(x, np.number | np.bool_):
        dtype = np.result_type(x)
        return dtype.type(_entry(dtype))
    raise TypeError(f"a {type(x).__name__} has no shape that can be foreseen")


def sample(x: Any, shape: Shape | None = None) -> Any:
    """Made-up entries in the form of `x`, or in another `shape`. A square matrix is positive definite."""
    if type(x) is not np.ndarray:
        return x if type(x) in PYTHON_NUMBERS else emptied(x)
    shape, strides = x.shape if shape is None else shape, strides_of(x)
    order = _order(strides)
    made = np.full([shape[axis] for axis in order], _entry(x.dtype), x.dtype).transpose(np.argsort(order))
    if len(shape) > 1 and x.dtype.kind in "fc":
        at = np.arange(min(shape[-2:]))
        made[..., at, at] += 1 + at
    return made


def _small(x: Any, shape: Shape) -> Any:
    """An axis that is broadcast stays so, since it has no say in the layout of a result."""
    made = sample(x, shape)
    if type(x) is not np.ndarray or all(strides := strides_of(x)):
        return made
    return np.broadcast_to(made[tuple(slice(None if stride else 1) for stride in strides)], shape)


def in_miniature(
    evaluate: Callable[..., Any], operands: Sequence[Any], params: Params, shape: Shape | None = None
) -> Any:
    """The form of a result, from operands in which each length is replaced by a small one of its own.

    Unless its `shape` is given, each of the result's lengths must be 1 or that of some operand's axis.
    """
    lengths = sorted({0, 1, *itertools.chain.from_iterable(map(np.shape, operands))})
    small = [_small(x, tuple(map(lengths.index, np.shape(x)))) for x in operands]

    def enlarged(y: Any) -> Any:
        if type(y) is not np.ndarray:
            return tuple(map(enlarged, y)) if isinstance(y, tuple) else y
        full = tuple(lengths[size] for size in y.shape) if shape is None else shape
        return hollow(full, y.dtype, _strides(full, y.dtype, _order(y.strides)))

    return enlarged(evaluate(*small, **params))


def is_sampled(operation: Operation) -> bool:
    """Whether it is a user's or calls any function, so that only a run on samples shows its result's form."""
    return operation.name == "opaque" or operation.quiet is not Operation.quiet


def foresee(operation: Operation, operands: Sequence[Any], params: Params) -> Any:
    """The hollow result of `operation`, for operands that are plain or hollow. It raises as that would."""
    if "gives" in params:
        return emptied(params["gives"])
    if operation.kind in ("elementwise", "constant") and not params and not is_sampled(operation):
        key = operation, *map(_traits, operands)
        if len(_foreseen) > _MOST_FORESEEN:
            _foreseen.clear()
        if (y := _foreseen.get(key)) is None:
            y = _foreseen[key] = _foresee(operation, operands, params)
        return y
    return _foresee(operation, operands, params)


def _traits(x: Any) -> Any:
    """All that bears on the form of an elementwise result. An int may be beyond the range of a dtype."""
    if type(x) is np.ndarray:
        return x.shape, x.dtype, strides_of(x)
    return (int, x) if type(x) is int else type(x)


def _foresee(operation: Operation, operands: Sequence[Any], params: Params) -> Any:
    if is_sampled(operation) or (np.ndarray not in map(type, operands) and not operation.is_solver):
        y = quiet().run(operation.evaluate, *map(sample, operands), **params)
    elif operation.form is not None:
        y = quiet().run(operation.form, *operands, **params)
    else:
        y = quiet().run(in_miniature, operation.evaluate, operands, params)
    return emptied(y)


def view_form(evaluate: Callable[..., Any]) -> Callable[..., Any]:
    """The form of an operation that only takes a view, and so reads nothing."""
    return lambda x, **params: evaluate(layout(x), **params)
