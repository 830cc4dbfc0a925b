"""Handles that report which of their entries are used.

Some entries of a factor may have no derivative while the others do. Handing the factor out as a
watched handle lets ``V[:, -1]`` work, and raises only when a step reads an entry that has none.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from duals._array.handle import Handle, wrap
from duals._array.views import is_scalar, view_of
from duals._typing import Shape, Value

Report = Callable[[Value], None]

# These only select or move entries, or act on each alone, so they use none.
_MOVES = {np.transpose, np.swapaxes, np.matrix_transpose, np.moveaxis, np.flip, np.fliplr, np.flipud}
_MOVES |= {np.take, np.take_along_axis, np.real, np.copy}
_MOVING_METHODS = ("__getitem__", "transpose", "swapaxes", "take", "conj", "conjugate", "copy")


def numbered(shape: Shape) -> Value:
    return np.arange(math.prod(shape)).reshape(shape)


def watched(value: Value, labels: Value, report: Report) -> Any:
    """A handle for `value`. When it is first used, or a part of it, `report` gets the part's `labels`."""
    return _watching(wrap(value), np.broadcast_to(labels, value.shape), report)


def _watching(inner: Any, labels: Value, report: Report) -> Any:
    if not isinstance(inner, Handle) or is_scalar(inner):
        report(np.asarray(labels))
        return inner
    kind: Any = type(inner)
    handle: Any = object.__new__(_watched_kind(kind))
    handle._watch = inner, labels, report
    return handle


def _moved(handle: Any, move: Callable[[Any], Any]) -> Any:
    inner, labels, report = handle._watch
    return _watching(move(inner), move(labels), report)


@functools.cache
def _watched_kind(base: Any) -> type:
    """The subclass of a kind of handle that leaves its slots empty until something asks for them."""

    def fill(self: Any, name: str) -> Any:
        if name not in Handle.__slots__:
            return getattr(self._watch[0], name)
        inner, labels, report = self._watch
        report(labels)
        self._node, self._view = None, view_of(inner)  # shared, so writes reach the other views
        return getattr(self, name)

    def array_function(self: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in _MOVES and args and args[0] is self and "out" not in kwargs:
            return _moved(self, lambda x: function(x, *args[1:], **kwargs))
        return base.__array_function__(self, function, types, args, kwargs)

    def method(name: str) -> Callable[..., Any]:
        return lambda self, *args, **kwargs: _moved(self, operator.methodcaller(name, *args, **kwargs))

    members = {
        **{name: method(name) for name in _MOVING_METHODS},
        "__slots__": ("_watch",),
        "__getattr__": fill,
        "__array_function__": array_function,
        "shape": property(lambda self: self._watch[0].shape),
        "dtype": property(lambda self: self._watch[0].dtype),
        "T": property(np.transpose),
        "mT": property(np.matrix_transpose),
        "real": property(np.real),
    }
    return type(base.__name__, (base,), members)
