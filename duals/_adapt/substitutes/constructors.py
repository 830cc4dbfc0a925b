"""What stands in for NumPy's constructors and scalar types, given our numbers."""

import functools
import math
from typing import Any

import numpy as np

from duals._adapt.arrays.numpy_calls import packed
from duals._adapt.arrays.promotable import find_model, real_arrays, zeros_like
from duals._adapt.arrays.subclasses import viewed
from duals._adapt.substitutes.faithful import faithful, outcome, pin_all, values
from duals._adapt.substitutes.scalars import from_parts
from duals._array.foreign.wrappers import Subclassed
from duals._array.functions.common import as_dtype, as_shape, hollow, rearranged
from duals._array.handle import Handle, as_array, as_value, unwrap, wrap
from duals._array.indexing import fresh, in_dtype
from duals._array.views import is_scalar, layout_of, strided
from duals._core.tags import Tracer, is_weak
from duals._core.types import Value
from duals._core.wrapper import Function
from duals._rules.structure import cast, converted
from duals.errors import CompiledCodeError, DerivativeLostError, DualsValueError

TABLE: dict[Any, Function] = {}
_COPY_MODES = {np._CopyMode.ALWAYS: True, np._CopyMode.IF_NEEDED: None, np._CopyMode.NEVER: False}


def _array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0, **_: Any
) -> Any:
    """None if the result is not one of our arrays."""
    copy, order = _COPY_MODES.get(copy, copy), (order or "K").upper()
    if type(object) is np.ndarray and dtype is None and not copy and object.flags.writeable:
        return None  # an alias of the caller's own array of objects
    if dtype is not None and np.dtype(dtype).kind not in "biufc":
        return None
    if not isinstance(x := packed(object), Handle):
        return None
    x = x.A if x.__class__ is np.matrix else x  # type: ignore[comparison-overlap]
    is_new = x is not object
    if is_new and order in "KA":
        order = "C"
    if dtype is not None and (value := unwrap(x)).dtype != dtype:
        dtype = np.dtype(dtype)
        value = cast(value, dtype=dtype) if dtype.kind in "fc" else in_dtype(value, dtype)
        if not isinstance(value, Tracer):
            return np.array(value, order=order, ndmin=ndmin)
        x, is_new = wrap(value), True
    if (copy and not is_new) or is_scalar(x) or (order in "CF" and not layout_of(x).flags[order]):
        if copy is not None and not copy:
            raise DualsValueError("This array cannot be made without a copy. Pass copy=None to allow one.")
        x = fresh(x, order)
    return x.reshape((1,) * (ndmin - x.ndim) + x.shape) if x.ndim < ndmin else x


def _asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None, **_: Any) -> Any:
    return _array(a, dtype, copy=copy, order=order)


def _contiguous(order: str, a: Any, dtype: Any = None) -> Any:
    return _array(a, dtype, copy=None, order=order, ndmin=1)


def _asarray_chkfinite(a: Any, dtype: Any = None, order: Any = None) -> Any:
    array = _asarray(a, dtype, order)
    if array is not None and not np.all(np.isfinite(array)):
        np.asarray_chkfinite(np.nan)
    return array


def _require(a: Any, dtype: Any = None, requirements: Any = None) -> Any:
    letters = {name[0].upper() for name in requirements or ()}
    x = _asarray(a, dtype, "F" if "F" in letters else "C" if "C" in letters else "A")
    view = x._view if isinstance(x, Handle) else None
    if view and (("W" in letters and not view.writable) or ("O" in letters and view.steps)):
        return fresh(x, "A")
    return x


def _is_routine(args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether this call converts to floats in a way that cannot fail or warn."""
    if len(args) + len(kwargs) == 1:
        return bool(args)
    dtype = args[1] if len(args) == 2 else kwargs.get("dtype")
    if len(args) + len(kwargs) != 2 or not args or (dtype is not float and dtype is not np.float64):
        return False
    return _is_real(args[0])


def _is_real(x: Any) -> bool:
    if type(x) in (list, tuple):
        return all(map(_is_real, x))
    return type(x) in (float, int) or (isinstance(x, Handle | np.ndarray) and unwrap(x).dtype.kind != "c")


def _converter(original: Function, formula: Function) -> Function:
    """These are too common to run twice, so the original sees only unusual calls."""

    def substitute(*args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], Subclassed) and kwargs.get("subok", original is np.asanyarray):
            held = substitute(args[0]._held, *args[1:], **kwargs)
            return args[0] if held is args[0]._held else viewed(held, args[0].__class__, args[0])
        if isinstance(kwargs.get("like"), Handle):
            del kwargs["like"]
        if not (is_routine := _is_routine(args, kwargs)):
            outcome(original, args, kwargs)
        if (result := formula(*args, **kwargs)) is not None:
            return result
        if is_routine:
            outcome(original, args, kwargs)  # a ragged list raises here, and makes no objects
        return original(*args, **kwargs)

    return substitute


TABLE[np.array] = _converter(np.array, _array)
TABLE[np.asarray] = _converter(np.asarray, _asarray)
TABLE[np.asanyarray] = _converter(np.asanyarray, _asarray)
TABLE[np.ascontiguousarray] = _converter(np.ascontiguousarray, functools.partial(_contiguous, "C"))
TABLE[np.asfortranarray] = _converter(np.asfortranarray, functools.partial(_contiguous, "F"))
TABLE[np.asarray_chkfinite] = _converter(np.asarray_chkfinite, _asarray_chkfinite)
TABLE[np.require] = _converter(np.require, _require)
TABLE[np.poly1d] = lambda c_or_r, *args, **kwargs: np.poly1d(packed(c_or_r), *args, **kwargs)
TABLE[np.ndenumerate] = lambda arr: zip(np.ndindex((x := as_array(arr)).shape), x.flat, strict=True)


def _as_strided(x: Any, shape: Any = None, strides: Any = None, *_: Any, **__: Any) -> Any:
    x = _asarray(x)
    shape = x.shape if shape is None else as_shape(shape)
    if strides is None:
        strides = x.strides if shape == x.shape else np.empty(shape, x.dtype).strides
    if (view := strided(x, shape, as_shape(strides))) is None:
        raise CompiledCodeError(
            "These strides lead to memory that is no entry of this array. Index it instead."
        )
    return view


class _Broadcast:
    """`np.broadcast`, which knows shapes without reading."""

    def __init__(self, *arrays: Any) -> None:
        self._arrays = list(map(as_array, arrays))
        model = np.broadcast(*(hollow(x.shape) for x in self._arrays))
        self.shape, self.size, self.ndim, self.nd = model.shape, model.size, model.ndim, model.ndim

    def __iter__(self) -> Any:
        return zip(*(np.broadcast_to(x, self.shape).flat for x in self._arrays), strict=True)


TABLE[np.lib.stride_tricks.as_strided], TABLE[np.broadcast] = _as_strided, _Broadcast


def _inexact(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) != 1 or kwargs:
        return faithful(kind, from_parts)(*args, **kwargs)
    (x,) = args
    if kind is not np.float64 or not _is_real(x):
        outcome(kind, args, kwargs)
    if not isinstance(x, Handle) or unwrap(x).ndim:
        return TABLE[np.asarray](x, kind) if (array := _asarray(x, kind)) is None else array
    value = unwrap(x)
    is_ready = is_scalar(x) and value.dtype == kind and not is_weak(value)
    return wrap(value if is_ready else cast(value, dtype=np.dtype(kind)))


def _whole(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Integers and booleans are piecewise constant."""
    found: list[Value] = []
    result = outcome(kind, args, kwargs, found)
    pin_all(found)
    return result


for _code in "efdgFDG?bhilqBHILQ":
    _kind = np.dtype(_code).type
    TABLE[_kind] = functools.partial(_inexact if issubclass(_kind, np.inexact) else _whole, _kind)


def _like(model: Any, contents: Any) -> Any:
    """An array that is laid out as the plain `model`, and holds our `contents`."""
    if model.dtype.kind not in "biufc" or type(model) is not np.ndarray:
        raise DerivativeLostError(
            f"A {type(model).__name__} of {model.dtype} cannot hold a derivative. Make an array of floats."
        )
    value = as_value(contents)
    value = converted(value, model.dtype) if model.dtype.kind in "fc" else in_dtype(value, model.dtype)
    if not isinstance(value, Tracer):
        return model
    array = zeros_like(model, wrap(value))
    array[...] = wrap(value)
    return array


def _filled(model: Any, fill_value: Any) -> Any:
    if find_model(fill_value) is None:
        return model
    if model.dtype.kind == "O":
        model[...] = fill_value
        return model
    return _like(model, fill_value)


def _full(shape: Any, fill_value: Any, *args: Any, like: Any = None, **kwargs: Any) -> Any:
    shape = shape if find_model(shape) is None else as_shape(shape)
    return _filled(outcome(np.full, (shape, fill_value, *args), kwargs), fill_value)


def _full_like(a: Any, fill_value: Any, *args: Any, **kwargs: Any) -> Any:
    if find_model(kwargs.get("shape")) is not None:
        kwargs["shape"] = as_shape(kwargs["shape"])
    model = outcome(np.full_like, (a, fill_value, *args), kwargs)
    if find_model(fill_value) is None and isinstance(a, Handle):
        return np.full_like(a, fill_value, *args, **kwargs)
    return _filled(model, fill_value)


def _fromiter(iter: Any, dtype: Any, count: int = -1, *, like: Any = None) -> Any:
    if np.dtype(dtype).kind == "O":
        return np.fromiter(iter, dtype, count)
    model = outcome(np.fromiter, (iter, dtype, int(count)), {})
    items = packed(iter[: len(model)])
    if not isinstance(items, Handle):
        return model
    return _array(items, model.dtype) if unwrap(items).shape == model.shape else _like(model, items)


def _steps(start: Any = 0, stop: Any = None, step: Any = None, dtype: Any = None, **_: Any) -> Any:
    if stop is None:
        start, stop = 0, start
    step = 1 if step is None else step
    counts = np.arange(max(math.ceil(as_array(stop - start) / step), 0))
    if dtype is not None and np.dtype(dtype).kind not in "fc":  # NumPy rounds the first two, and goes on
        start, step = as_dtype(start, dtype), as_dtype(start + step, dtype) - as_dtype(start, dtype)
    return start + step * counts


def _arange(*args: Any, like: Any = None, **kwargs: Any) -> Any:
    result = faithful(np.arange, _steps)(*args, **kwargs)
    if not result.size:
        _steps(*args, **kwargs)  # under jit, the guard on the length
    return result


TABLE[np.full], TABLE[np.full_like] = _full, _full_like
TABLE[np.fromiter], TABLE[np.arange] = _fromiter, _arange


def _piece(item: Any) -> Any:
    if type(item) is not slice:
        return packed(item)
    start, step = 0 if item.start is None else item.start, 1 if item.step is None else item.step
    if np.iscomplexobj(step):
        return np.linspace(start, item.stop, int(abs(step)))
    return _arange(start, item.stop, step)


def join(target: Any, key: Any) -> Any:
    """``np.r_[key]`` or ``np.c_[key]``."""
    items = real_arrays(key if type(key) is tuple else (key,))
    if find_model([(x.start, x.stop, x.step) if type(x) is slice else x for x in items]) is None:
        return target[real_arrays(key)]
    directive = items[:1] if isinstance(items[0], str) else ()
    pieces = tuple(map(_piece, items[len(directive) :]))
    model = target[directive + values(pieces)]
    if type(model) is not np.ndarray or model.dtype.kind not in "biufc":
        raise DerivativeLostError("np.r_ and np.c_ can hold a derivative only in a plain array of numbers.")
    parts = [as_dtype(piece, model.dtype) for piece in pieces]
    if directive:
        return rearranged(lambda *positions: target[directive + positions], parts)
    if target is np.r_:
        return np.concatenate([np.atleast_1d(part) for part in parts])
    return np.concatenate([part if part.ndim > 1 else np.reshape(part, (-1, 1)) for part in parts], -1)
