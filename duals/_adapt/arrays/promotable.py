"""Float arrays that adapted code has made, which can later take our numbers.

A `PromotableArray` passes all its work to a real array. The first write of one of our numbers promotes
it, and every view of it, to an ordinary handle. That is sound only if no plain alias of the memory
exists, which reference counts tell us.
"""

import functools
import gc
import operator
import threading
import weakref
from typing import Any

import numpy as np

from duals._adapt.arrays import numpy_calls
from duals._adapt.arrays.holders import family, holders, is_aliased, is_held
from duals._array.dispatch import FUNCTIONS
from duals._array.foreign.wrappers import is_wrapper
from duals._array.functions.writing import COMPARISONS
from duals._array.handle import Handle, unwrap, wrap
from duals._array.tracked import AnyArray, TrackedArray
from duals._array.trees import find_handle, map_leaves
from duals._array.trees.containers import ATOMS, is_record
from duals._array.views import view_of
from duals._core.session import session
from duals._core.tags import OUTSIDE, is_staged, running, running_trace
from duals._core.types import Value
from duals._core.wrapper import Function
from duals._loops.staging import body_began
from duals._tricks.classes import set_class
from duals.errors import DerivativeLostError

# Threads that `f` starts may each write their part of one array, and a handle's write has several steps.
writing = threading.RLock()
_SUBCLASSED = (np.ndarray, dict)


class _Slots(Handle):
    __slots__ = ("__weakref__", "_array", "_born", "_origin", "_root", "_sharers", "_views")
    _array: Any  # once promoted, it waits for the plain values, in case it outlives the call
    _born: int  # the order of the tag that was running
    _origin: Any  # for a view, the step that makes it from its parent
    _root: Any  # for a view, the array that owns the memory
    _sharers: tuple[Any, ...]  # for an owner, those of its cell
    _views: Any  # for an owner, its live views in order of birth


class PromotedArray(_Slots, TrackedArray):
    """What a promotable array becomes once it holds our numbers."""

    __slots__ = ()

    def __setitem__(self, key: Any, item: Any) -> None:
        with writing:
            super().__setitem__(key, item)

    def __getattr__(self, name: str) -> Any:
        """The parts of a hand-built number, such as `tangent`."""
        return object.__getattribute__(self if name.startswith("_") else wrap(unwrap(self)), name)


def _method(name: str) -> Function:
    return lambda self, /, *args, **kwargs: numpy_calls.call_method(name, self, *args, **kwargs)


def _attribute(name: str) -> property:
    def put(self: "PromotableArray", item: Any) -> None:
        if (model := find_model(item)) is None:
            getattr(self, name)[...] = item
        else:
            setattr(promote(self, model), name, item)

    return property(lambda self: call(operator.attrgetter(name), (self,), {}, views=True), put)


def _direct(name: str) -> Function:
    method = getattr(np.ndarray, f"__{name}__")
    return lambda self, *args: adopt([method(self._array, *args)])


def _binary(name: str, reflected: bool = False) -> Function:
    function = getattr(operator, name)

    def method(self: "PromotableArray", other: Any) -> Any:
        if type(other) is PromotableArray:
            other = other._array
        elif type(other) not in ATOMS and not is_wrapper(type(other)):
            other = numpy_calls.packed(other)
        return adopt([function(other, self._array) if reflected else function(self._array, other)])

    return method


def _arithmetic(name: str) -> tuple[Function, Function, Function]:
    function = getattr(operator, f"i{name}")

    def in_place(self: "PromotableArray", other: Any) -> Any:
        if (model := find_model(other)) is not None:
            return function(promote(self, model), other)
        function(self._array, real_arrays(other))
        return self

    return _binary(name), _binary(name, reflected=True), in_place


class PromotableArray(_Slots):
    """A constant array, with the methods and operators of an ndarray."""

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]
    __class__ = property(lambda self: AnyArray)
    __array_priority__ = __pandas_priority__ = 10_000

    # To the rest of the package this is a handle with a plain value, which only we may write to.
    _value = property(operator.attrgetter("_array"), lambda self, value: None)
    _view = property(lambda self: None, lambda self, view: setattr(view, "writable", False))

    vars().update({x: _method(x) for x, entry in vars(np.ndarray).items() if callable(entry) and x[0] != "_"})
    T, mT, real, imag = map(_attribute, ("T", "mT", "real", "imag"))
    __add__, __radd__, __iadd__ = _arithmetic("add")
    __sub__, __rsub__, __isub__ = _arithmetic("sub")
    __mul__, __rmul__, __imul__ = _arithmetic("mul")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("truediv")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic("floordiv")
    __mod__, __rmod__, __imod__ = _arithmetic("mod")
    __pow__, __rpow__, __ipow__ = _arithmetic("pow")
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic("matmul")
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(_binary, ("lt", "le", "gt", "ge", "eq", "ne"))
    __neg__, __pos__, __abs__ = map(_direct, ("neg", "pos", "abs"))
    __divmod__, __rdivmod__ = map(_direct, ("divmod", "rdivmod"))
    __bool__, __int__, __float__, __complex__ = map(_direct, ("bool", "int", "float", "complex"))
    __copy__, __len__, __contains__ = map(_direct, ("copy", "len", "contains"))
    __repr__, __str__, __format__ = map(_direct, ("repr", "str", "format"))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._array, name)

    def __getitem__(self, key: Any) -> Any:
        if type(key) is int and self._array.ndim == 1:
            return self._array[key]
        if type(key) is slice and self._array.ndim and type(key.start) in ATOMS and type(key.stop) in ATOMS:
            return _new(self._array[key], root_of(self), lambda: self[key])
        if (model := _staged_index(key)) is not None and _can_be_promoted(root_of(self)):
            return promote(self, model)[key]
        return call(take, (self, key), {}, views=True)

    def __setitem__(self, key: Any, item: Any) -> None:
        if type(key) is int and type(item) in ATOMS:
            self._array[key] = item
        elif type(key) is int and type(item) is PromotableArray:
            self._array[key] = item._array
        elif (model := find_model((key, item))) is None and (model := _staged_index(key)) is None:
            self._array[real_arrays(key)] = real_arrays(item)
        else:
            promote(self, model)[key] = item

    def __iter__(self) -> Any:
        return (self[at] for at in range(len(self._array)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        _note_lent(self)
        return np.array(self._array, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return numpy_calls.call_numpy(function, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        given = args, kwargs
        if find_model(given) is None and real_arrays(given) is given:
            return function._implementation(*args, **kwargs)  # we are in something that `real_arrays` skips
        return numpy_calls.call_numpy(function, *args, **kwargs)

    def __buffer__(self, flags: int) -> memoryview:
        return memoryview(self._array)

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
    """``array.flat``, as in ``A.flat[:: n + 1] += x``."""

    vars().update(COMPARISONS)

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __getattr__(self, name: str) -> Any:
        return getattr(real_arrays(self._owner).flat, name)

    def __len__(self) -> int:
        return int(self._owner.size)

    def __getitem__(self, key: Any) -> Any:
        return real_arrays(self._owner).flat[key]

    def __setitem__(self, key: Any, item: Any) -> None:
        if type(self._owner) is PromotableArray and (model := find_model((key, item))) is not None:
            promote(self._owner, model)
        real_arrays(self._owner).flat[key] = item


def _new(array: Any, root: _Slots | None = None, origin: Function | None = None) -> PromotableArray:
    promotable = object.__new__(PromotableArray)
    promotable._array, promotable._root, promotable._origin, promotable._views = array, root, origin, None
    promotable._born, promotable._sharers = running.tag.order, ()
    if root is not None:
        if root._views is None:
            root._views = weakref.WeakValueDictionary()
        root._views[id(promotable)] = promotable
    return promotable


def adopt(box: Any, at: int = 0) -> Any:
    """``box[at]``, made promotable if it is a float array that nothing but the box refers to."""
    if type(box[at]) is not np.ndarray or is_held(box, at):
        return box[at]
    array = box[at]
    if array.dtype.kind not in "fc" or not (session.call or running.tag is not OUTSIDE):
        return array
    if array.base is None:
        return _new(array)
    is_private = type(array.base) is np.ndarray and array.base.base is None and array.flags.writeable
    return _new(array) if is_private and holders([array.base], 0) == 1 else array


def root_of(x: _Slots) -> Any:
    """The promotable or promoted array that owns the memory of `x`."""
    return x if x._root is None else x._root


def _owner(array: Any) -> Any:
    return array if array.base is None else array.base


def _note_lent(promotable: PromotableArray) -> None:
    """An alias that comes back to adapted code must not become a work array behind `promotable`'s back."""
    if session.call:
        root = root_of(promotable)
        session.call.lent[id(_owner(root._array))] = weakref.ref(root)


def zeros_like(array: Any, model: Any) -> Any:
    """A handle with the shape, dtype and layout of the plain `array`, and the tags of `model`."""
    axes = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
    shape = tuple(array.shape[axis] for axis in axes)
    handle = FUNCTIONS[np.zeros_like](model, array.dtype, "C", shape=shape)
    return handle if axes == sorted(axes) else np.transpose(handle, np.argsort(axes).tolist())


def promote(promotable: Any, model: Any) -> Any:
    """Turn `promotable` and all that share its memory into handles with the tags of `model`."""
    with writing:
        return _promote(promotable, model) if type(promotable) is PromotableArray else promotable


def _can_be_promoted(root: Any) -> bool:
    """For a mere read, which has another way."""
    if root._born > running_trace().order:  # type: ignore[union-attr]
        return True
    return root._born >= body_began() and root._array.flags.writeable and not is_aliased(family(root))


def _promote(promotable: PromotableArray, model: Any) -> Any:
    root, trace = root_of(promotable), running_trace()
    if trace and trace.is_staging and root._born < trace.order:
        return hold(promotable, trace.lifted(root._array))  # type: ignore[attr-defined]
    return hold(promotable, None, model)


def hold(promotable: Any, value: Value, model: Any = None) -> Any:
    """Promote `promotable`, with this `value` for all its memory, or else with the tags of `model`."""
    root = root_of(promotable)
    if root._born < body_began() and (trace := running_trace()):
        trace.give_up("it writes to an array that was made before the loop")
    members = family(root)
    if is_aliased(members):
        gc.collect()  # the alias may be garbage in a cycle
    if is_aliased(members) or not promotable._array.flags.writeable:
        raise DerivativeLostError(
            "This array is read-only, or code that duals does not follow still holds it and would "
            "miss the derivative. Write to a copy, or hand that code a copy."
        )
    if value is None:
        handle = zeros_like(root._array, model * 1.0)
        handle[...] = root._array
    else:
        view_of(handle := wrap(value)).cell.strides = root._array.strides
    cell = view_of(handle).cell
    cell.sharers = root._sharers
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
    return promotable


def _is_no_model(x: object) -> bool:
    """A subclass, such as a matrix of our numbers, may have arithmetic that only NumPy's dispatch finds."""
    kind = type(x)
    return (
        kind is PromotableArray
        or is_record(kind)
        or (issubclass(kind, _SUBCLASSED) and kind not in _SUBCLASSED)
    )


def find_model(x: object) -> Any:
    """One of our numbers in `x`, whose tags an array would need to take it; or else None."""
    return find_handle(x, _is_no_model)


def real_arrays(x: Any, lent: list[PromotableArray] | None = None) -> Any:
    """`x` with real arrays for its promotable ones, which go to `lent`."""

    def real(promotable: PromotableArray) -> Any:
        if lent is not None:
            lent.append(promotable)
        return promotable._array

    return map_leaves(real, x, PromotableArray, ())


def call(function: Function, args: Any, kwargs: dict[str, Any], *, views: bool = False) -> Any:
    """Call library code on real arrays. With `views`, it is safe to call again to remake a view."""
    lent: list[PromotableArray] = []
    plain = real_arrays(args, lent), real_arrays(kwargs, lent) if kwargs else kwargs
    for promotable in () if views else lent:
        _note_lent(promotable)
    box = [function(*plain[0], **plain[1])]
    del plain
    kind = type(box[0])
    if kind is np.ndarray:
        return _received(box, 0, lent, (lambda: function(*args, **kwargs)) if views else None)
    if kind not in (tuple, list) or is_held(box, 0) or np.ndarray not in map(type, box[0]):
        return box[0]

    def part(at: int) -> Any:
        return function(*args, **kwargs)[at]

    return kind(
        _received(box[0], at, lent, functools.partial(part, at) if views else None)
        for at in range(len(box[0]))
    )


def _received(box: Any, at: int, lent: list[PromotableArray], origin: Function | None) -> Any:
    for promotable in lent if type(box[at]) is np.ndarray else ():
        if box[at] is promotable._array:
            return promotable
        if origin and type(promotable) is PromotableArray and box[at].base is _owner(promotable._array):
            return _new(box[at], root_of(promotable), origin)
    return adopt(box, at)


def _staged_index(key: Any) -> Any:
    """A part of `key` that changes with each trip of a loop that is being recorded, or None."""
    items = key if type(key) is tuple else (key,)
    found = find_model([(x.start, x.stop) if type(x) is slice else x for x in items])
    return found if found is not None and is_staged(unwrap(found)) else None


def take(array: Any, key: Any) -> Any:
    """``array[key]``, where under `jit` or in a loop the key may be traced."""
    if type(array) is np.ndarray and array.dtype.kind in "biufc" and _staged_index(key) is not None:
        lifted = wrap(running_trace().lifted(array))  # type: ignore[union-attr]
        view_of(lifted).writable = False  # a write would not reach `array`
        return lifted[key]
    model = find_model(key)
    if model is None or isinstance(array, Handle) or array.dtype.kind not in "fc":
        return array[key]
    traced = zeros_like(array, model * 1.0)
    traced[...] = array
    result = traced[key]
    is_view = isinstance(result, Handle) and result._view is not None
    return array[key] if is_view else result  # a view must be of the array itself
