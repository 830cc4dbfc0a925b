"""Float arrays that adapted code has made, which can later take our numbers.

A `PromotableArray` passes all its work to a real array. The first write of one of our numbers turns it, and
every view of it, into an ordinary handle. That is sound only if no plain alias of the memory
exists, which reference counts tell us.
"""

import collections
import functools
import gc
import operator
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from duals._adapt.session import session
from duals._array.dispatch import FUNCTIONS
from duals._array.handle import Handle, unwrap, wrap
from duals._array.tracked import AnyArray, TrackedArray
from duals._array.trees import find_handle, map_leaves
from duals._array.trees.containers import ATOMS
from duals._array.views import view_of
from duals._core.tags import OUTSIDE, running
from duals._tricks.classes import set_class
from duals.errors import DerivativeLostError

Function = Callable[..., Any]
# Threads that `f` starts may each write their part of one array, and a handle's write has several steps.
writing = threading.RLock()


def _holders(box: Any, at: int) -> int:
    return sys.getrefcount(box[at])


_ALONE = _holders([object()], 0)


class _Slots(Handle):
    __slots__ = ("__weakref__", "_array", "_origin", "_root", "_views")
    _array: Any  # once filled, it waits for the plain values, in case it outlives the call
    _origin: Any  # for a view, the step that makes it from its parent
    _root: Any  # for a view, the buffer that owns the memory
    _views: Any  # for an owner, its live views in order of birth


class PromotedArray(_Slots, TrackedArray):
    """What a buffer becomes once it holds our numbers."""

    __slots__ = ()

    def __setitem__(self, key: Any, item: Any) -> None:
        with writing:
            super().__setitem__(key, item)

    def __getattr__(self, name: str) -> Any:
        """The parts of a hand-built number, such as `tangent`."""
        return object.__getattribute__(self if name.startswith("_") else wrap(unwrap(self)), name)


class PromotableArray(_Slots):
    """A constant array. Its methods and operators are added by `buffer_methods`."""

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]
    __class__ = property(lambda self: AnyArray)
    __array_priority__ = __pandas_priority__ = 10_000

    # To the rest of the package this is a handle with a plain value, which only we may write to.
    _value = property(operator.attrgetter("_array"), lambda self, node: None)
    _view = property(lambda self: None, lambda self, view: setattr(view, "writable", False))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._array, name)

    def __getitem__(self, key: Any) -> Any:
        if type(key) is int and self._array.ndim == 1:
            return self._array[key]
        if type(key) is slice and self._array.ndim:
            return _new(self._array[key], self if self._root is None else self._root, lambda: self[key])
        return call(take, (self, key), {})

    def __setitem__(self, key: Any, item: Any) -> None:
        if type(key) in ATOMS and type(item) in ATOMS:
            self._array[key] = item
        elif type(key) in ATOMS and type(item) is PromotableArray:
            self._array[key] = item._array
        elif (model := find_model((key, item))) is None:
            self._array[real_arrays(key)] = real_arrays(item)
        else:
            fill(self, model)[key] = item

    def __iter__(self) -> Any:
        return (self[at] for at in range(len(self._array)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        _note_lent(self)
        return np.array(self._array, dtype, copy=copy)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._array.__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Any:
        return adopt([self._array.copy("K")])

    def _set_shape(self, shape: Any) -> None:
        if self._root is not None or self._views:
            self._origin = self._array.view()  # replaying would now go wrong, so count as aliased
        self._array.shape = shape

    shape = property(lambda self: self._array.shape, _set_shape)
    flat = property(lambda self: _Flat(self))


class _Flat:
    """``buffer.flat``, as in ``A.flat[:: n + 1] += x``."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __getattr__(self, name: str) -> Any:
        return getattr(real_arrays(self._owner).flat, name)

    def __len__(self) -> int:
        return int(self._owner.size)

    def __getitem__(self, key: Any) -> Any:
        return self._owner.flat[key] if type(self._owner) is PromotedArray else self._owner._array.flat[key]

    def __setitem__(self, key: Any, item: Any) -> None:
        if type(self._owner) is PromotableArray and (model := find_model((key, item))) is not None:
            fill(self._owner, model)
        real_arrays(self._owner).flat[key] = item


def _new(array: Any, root: Any = None, origin: Any = None) -> Any:
    buffer: Any = object.__new__(PromotableArray)
    buffer._array, buffer._root, buffer._origin, buffer._views = array, root, origin, None
    if root is not None:
        if root._views is None:
            root._views = weakref.WeakValueDictionary()
        root._views[id(buffer)] = buffer
    return buffer


def adopt(box: Any, at: int = 0) -> Any:
    """``box[at]``, as a buffer if it is a float array that nothing but the box refers to."""
    if type(box[at]) is not np.ndarray or _holders(box, at) != _ALONE:
        return box[at]
    array = box[at]
    if array.dtype.kind not in "fc" or not (session.call or running.tag is not OUTSIDE):
        return array
    if array.base is None:
        return _new(array)
    is_private = type(array.base) is np.ndarray and array.base.base is None and array.flags.writeable
    return _new(array) if is_private and _holders([array.base], 0) == _ALONE + 1 else array


def _owner(array: Any) -> Any:
    return array if array.base is None else array.base


def _note_lent(buffer: Any) -> None:
    """An alias that comes back to adapted code must not become a work array behind the buffer's back."""
    if session.call:
        root = buffer if buffer._root is None else buffer._root
        session.call.lent[id(_owner(root._array))] = weakref.ref(root)


def _is_aliased(members: list[Any]) -> bool:
    arrays = [member._array for member in members]
    expected = collections.Counter(map(id, arrays))
    expected.update(id(array.base) for array in arrays if array.base is not None)
    if arrays[0].base is not None:
        arrays.append(arrays[0].base)
    return any(_holders(arrays, at) != _ALONE + expected[id(arrays[at])] for at in range(len(arrays)))


def fill(buffer: Any, model: Any) -> Any:
    """Turn `buffer` and all that share its memory into handles with the tags of `model`."""
    with writing:
        return _fill(buffer, model) if type(buffer) is PromotableArray else buffer


def _fill(buffer: Any, model: Any) -> Any:
    root = buffer if buffer._root is None else buffer._root
    members = [root, *(root._views.values() if root._views else ())]
    if _is_aliased(members):
        gc.collect()  # the alias may be garbage in a cycle
    if _is_aliased(members) or not buffer._array.flags.writeable:
        raise DerivativeLostError(
            "This array is read-only, or code that duals does not follow still holds it and would "
            "miss the derivative. Write to a copy, or hand that code a copy."
        )
    array = root._array
    axes = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
    shape = tuple(array.shape[axis] for axis in axes)
    handle = FUNCTIONS[np.zeros_like](model * 1.0, array.dtype, "C", shape=shape)
    if axes != sorted(axes):
        handle = np.transpose(handle, np.argsort(axes).tolist())
    handle[...] = array
    cell = view_of(handle).cell
    for member in members:
        if member is not root:
            handle = member._origin()
            if not isinstance(handle, Handle) or view_of(handle).cell is not cell:
                raise DerivativeLostError(
                    "This array has a view that duals cannot follow. Make that view a copy."
                )
        set_class(member, PromotedArray)
        member._value, member._view = None, view_of(handle)
        member._origin = member._views = None
    return buffer


def _is_plain(x: object) -> bool:
    """A subclass of ndarray, such as a matrix of our numbers, has arithmetic that only NumPy can follow."""
    kind = type(x)
    return kind is PromotableArray or (kind is not np.ndarray and issubclass(kind, np.ndarray))


def find_model(x: object) -> Any:
    """One of our numbers in `x`, whose tags an array would need to take it; or else None."""
    return find_handle(x, _is_plain)


def real_arrays(x: Any, lent: list[Any] | None = None) -> Any:
    """`x` with real arrays for its promotable ones, which go to `lent`."""

    def real(promotable: PromotableArray) -> Any:
        if lent is not None:
            lent.append(promotable)
        return promotable._array

    return map_leaves(real, x, PromotableArray, ())


def call(function: Function, args: Any, kwargs: dict[str, Any], views: bool = True) -> Any:
    """Call library code on real arrays. With `views`, it is safe to call again to remake a view."""
    lent: list[Any] = []
    plain = real_arrays(args, lent), real_arrays(kwargs, lent) if kwargs else kwargs
    for buffer in () if views else lent:
        _note_lent(buffer)
    box = [function(*plain[0], **plain[1])]
    del plain
    kind = type(box[0])
    if kind is np.ndarray:
        return _received(box, 0, lent, (lambda: function(*args, **kwargs)) if views else None)
    if kind not in (tuple, list) or _holders(box, 0) != _ALONE or np.ndarray not in map(type, box[0]):
        return box[0]

    def part(at: int) -> Any:
        return function(*args, **kwargs)[at]

    return kind(
        _received(box[0], at, lent, functools.partial(part, at) if views else None)
        for at in range(len(box[0]))
    )


def _received(box: Any, at: int, lent: list[Any], origin: Any) -> Any:
    for buffer in lent if type(box[at]) is np.ndarray else ():
        if box[at] is buffer._array:
            return buffer
        if origin and type(buffer) is PromotableArray and box[at].base is _owner(buffer._array):
            return _new(box[at], buffer if buffer._root is None else buffer._root, origin)
    return adopt(box, at)


def take(array: Any, key: Any) -> Any:
    """``array[key]``, where under `jit` the key may be traced."""
    model = find_model(key)
    if model is None or isinstance(array, Handle) or array.dtype.kind not in "fc":
        return array[key]
    traced = FUNCTIONS[np.zeros_like](model * 1.0, array.dtype, "C", shape=array.shape)
    traced[...] = array
    result = traced[key]
    is_view = isinstance(result, Handle) and result._view is not None
    return array[key] if is_view else result  # a view must be of the array itself
