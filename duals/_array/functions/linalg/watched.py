"""Handles that report which of their entries are used.

Some entries of a factor may have no derivative while the others do. Handing the factor out as a
watched handle lets ``V[:, -1]`` work, and raises only when a step reads an entry that has none.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from duals._array.functions.linalg.gaps import equal_pairs
from duals._array.functions.linalg.operands import decide
from duals._array.handle import Handle, as_value, unwrap, wrap
from duals._array.views import is_scalar, view_of
from duals._core.tags import derivative_order, pin
from duals._core.types import Shape, Value
from duals._core.wrapper import Function

Report = Callable[[Value], None]
Shifted = Callable[[Value, Value], None]

# These only select or move entries, or act on each alone, so they use none.
_MOVES = {np.transpose, np.swapaxes, np.matrix_transpose, np.moveaxis, np.flip, np.fliplr, np.flipud}
_MOVES |= {np.take, np.take_along_axis, np.real, np.copy}
_MOVING_METHODS = ("__getitem__", "transpose", "swapaxes", "take", "conj", "conjugate", "copy")
_COMPARISONS = {"__lt__": np.less, "__le__": np.less_equal, "__gt__": np.greater, "__ge__": np.greater_equal}
_SHIFTS = ("__add__", "__radd__", "__iadd__", "__sub__", "__rsub__", "__isub__")
_EXTREMES = {np.max: np.argmax, np.amax: np.argmax, np.min: np.argmin, np.amin: np.argmin}


class _Watch(NamedTuple):
    inner: Any  # the ordinary handle
    labels: Value
    report: Report
    unsplit: Any  # the entries as NumPy has them, or None
    shifted: Shifted | None


def numbered(shape: Shape) -> Value:
    return np.arange(math.prod(shape)).reshape(shape)


def watched(
    value: Value, labels: Value, report: Report, unsplit: Value = None, shifted: Shifted | None = None
) -> Any:
    """A handle for `value`. When it is first used, or a part of it, `report` gets the part's `labels`.

    Comparisons look at `unsplit`, if it is given, so that splitting moves no value across a threshold.
    `shifted` gets the labels of a part, and a constant that is added to it.
    """
    return _watching(
        _Watch(wrap(value), np.broadcast_to(labels, value.shape), report, wrap(unsplit), shifted)
    )


def _watching(watch: _Watch) -> Any:
    kind: Any = type(watch.inner)
    if not issubclass(kind, Handle) or is_scalar(watch.inner):
        watch.report(np.asarray(watch.labels))
        return watch.inner
    handle: Any = object.__new__(_watched_kind(kind))
    handle._watch = watch
    return handle


def _unsplit(handle: Any) -> Any:
    """None once the array has been written to."""
    return None if view_of(handle._watch.inner).cell.version else handle._watch.unsplit


def _moved(handle: Any, move: Callable[[Any], Any]) -> Any:
    watch, unsplit = handle._watch, _unsplit(handle)
    unsplit = None if unsplit is None else move(unsplit)
    return _watching(watch._replace(inner=move(watch.inner), labels=move(watch.labels), unsplit=unsplit))


def mapped(handle: Any, function: Function) -> Any:
    """`function` of a factor, which keeps its shape and its columns apart, and so uses none of them."""
    if (watch := getattr(handle, "_watch", None)) is None:
        return function(handle)
    unsplit = None if watch.unsplit is None else function(watch.unsplit)
    return _watching(watch._replace(inner=function(watch.inner), unsplit=unsplit))


def _ranked(handle: Any, function: Function) -> Any:
    """`function` of a vector as a selection, which leaves the other entries unused. Or None."""
    if handle.dtype.kind != "f" or len(handle.shape) != 1 or (unsplit := _unsplit(handle)) is None:
        return None
    if function is np.sort:
        return handle[pin(unwrap(np.argsort(unsplit)))]
    at = int(_EXTREMES[function](unsplit))
    # The members of a cluster share the slope, and splitting must not choose among them.
    return None if decide(lambda w: np.count_nonzero(equal_pairs(w)[at]) > 1, unwrap(unsplit)) else handle[at]


def _note_shift(handle: Any, other: Any) -> None:
    watch = handle._watch
    if watch.shifted is None or not isinstance(other, float | np.floating | np.ndarray | Handle):
        return
    if not derivative_order(shift := as_value(other)):  # else it may be made of the split values themselves
        watch.shifted(watch.labels, shift)


@functools.cache
def _watched_kind(base: Any) -> type:
    """The subclass of a kind of handle that leaves its slots empty until something asks for them."""

    def fill(self: Any, name: str) -> Any:
        watch = self._watch
        if name not in Handle.__slots__:
            return getattr(watch.inner, name)
        watch.report(watch.labels)
        self._value, self._view = None, view_of(watch.inner)  # shared, so writes reach the other views
        return getattr(self, name)

    def array_function(self: Any, function: Function, types: Any, args: Any, kwargs: Any) -> Any:
        if args and args[0] is self and "out" not in kwargs:
            if function in _MOVES:
                return _moved(self, lambda x: function(x, *args[1:], **kwargs))
            if function in (np.argsort, np.argmax, np.argmin) and (unsplit := _unsplit(self)) is not None:
                return function(unsplit, *args[1:], **kwargs)
            ranks = (function in _EXTREMES or function is np.sort) and len(args) == 1 and not kwargs
            if ranks and (result := _ranked(self, function)) is not None:
                return result
        return base.__array_function__(self, function, types, args, kwargs)

    def array_ufunc(self: Any, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options and (unsplit := _unsplit(self)) is not None:
            if ufunc in _COMPARISONS.values():
                return ufunc(*(unsplit if x is self else x for x in inputs))
            if ufunc is np.absolute:
                return _watching(self._watch._replace(inner=abs(self._watch.inner), unsplit=abs(unsplit)))
        if method == "__call__" and ufunc in (np.add, np.subtract):
            _note_shift(self, inputs[inputs[0] is self])
        return base.__array_ufunc__(self, ufunc, method, *inputs, **options)

    def moving(name: str) -> Function:
        return lambda self, *args, **kwargs: _moved(self, operator.methodcaller(name, *args, **kwargs))

    def calling(ufunc: Any) -> Function:
        return lambda self, *others: array_ufunc(self, ufunc, "__call__", self, *others)

    def shifting(name: str) -> Function:
        def method(self: Any, other: Any) -> Any:
            _note_shift(self, other)
            return getattr(base, name)(self, other)

        return method

    def ranking(function: Function) -> Function:
        inherited = getattr(base, function.__name__)
        return lambda self, *args, **kwargs: (
            inherited(self, *args, **kwargs) if args or kwargs else function(self)
        )

    members = {
        **{name: shifting(name) for name in _SHIFTS if hasattr(base, name)},
        **{f.__name__: ranking(f) for f in (np.max, np.min, np.argmax, np.argmin, np.argsort)},
        **{name: moving(name) for name in _MOVING_METHODS},
        **{name: calling(ufunc) for name, ufunc in {**_COMPARISONS, "__abs__": np.absolute}.items()},
        "__slots__": ("_watch",),
        "__getattr__": fill,
        "__array_function__": array_function,
        "__array_ufunc__": array_ufunc,
        "shape": property(lambda self: self._watch.inner.shape),
        "dtype": property(lambda self: self._watch.inner.dtype),
        "T": property(np.transpose),
        "mT": property(np.matrix_transpose),
        "real": property(np.real),
    }
    return type(base.__name__, (base,), members)
