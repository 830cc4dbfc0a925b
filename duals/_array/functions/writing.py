"""Functions that write into an array."""

import operator
from typing import Any

import numpy as np

from duals._array.dispatch import implements, on_values, store
from duals._array.foreign.objects import object_array, plain
from duals._array.functions.common import as_dtype, hollow, picked
from duals._array.functions.selection import index_along
from duals._array.handle import Handle, as_array, as_value, unwrap
from duals._array.indexing import setitem
from duals._array.keys import common_truth
from duals._array.trees import map_leaves
from duals._core.tags import is_staged
from duals.errors import DualsTypeError, DualsValueError


def write(target: Any, key: Any, item: Any, add: bool = False) -> None:
    """``target[key] = item``, or ``np.add.at``, on a handle or on NumPy's own array."""
    if isinstance(target, Handle):
        return setitem(target, key, item, add=add)
    if isinstance(item := as_array(item), Handle):
        step = f"Writing to an array of {target.dtype}"
        item = object_array(unwrap(item)) if target.dtype == object else plain(item, step)
        item = item[()] if not np.ndim(item) else item
    if add:
        np.add.at(target, map_leaves(np.asarray, key, Handle), item)
    else:
        target[key] = item


def _write_flat(target: Any, positions: Any, values: Any, turns: Any = None) -> None:
    """Write at flat `positions`, going round `values` as often as it takes."""
    values = np.ravel(as_array(values))
    if values.size and positions.size:
        turns = np.arange(positions.size) if turns is None else turns
        part = picked(values, turns % values.size)
        key, item = (np.unravel_index(positions, target.shape), part) if target.ndim else (..., part[-1])
        write(target, key, item)


@implements(np.put)
def put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    _write_flat(a, np.ravel(on_values(np.take)(np.arange(a.size), ind, mode=mode)), v)


def _marked(mask: Any, target: Any) -> Any:
    mask = as_array(mask)
    if mask.size != target.size:
        raise DualsValueError(f"A mask of shape {mask.shape} does not fit an array of shape {target.shape}.")
    return np.reshape(as_dtype(mask, bool), target.shape)


@implements(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    mask, vals = _marked(mask, arr), np.ravel(as_array(vals))
    if vals.size == 1:
        return putmask(arr, mask, vals)
    if vals.size == mask.size and common_truth(as_value(mask)):
        return write(arr, ..., np.reshape(vals, mask.shape))
    if vals.size and is_staged(as_value(mask)):  # where no shape may depend on it
        return putmask(arr, mask, picked(vals, as_dtype(np.cumsum(mask * 1.0) - 1, int) % vals.size))
    positions = np.flatnonzero(mask)
    if positions.size and not np.size(vals):
        raise DualsValueError("place has no values to write.")
    _write_flat(arr, positions, vals)


@implements(np.putmask)
def putmask(a: Any, mask: Any, values: Any) -> None:
    mask, values = _marked(mask, a), np.ravel(as_array(values))
    if not isinstance(a, Handle):
        positions = np.flatnonzero(mask)
        _write_flat(a, positions, values, positions)
    elif values.size and (isinstance(mask, Handle) or mask.any()):
        values = values[0] if values.size == 1 else np.resize(values, mask.shape)
        old = as_array(a)
        setitem(a, ..., np.where(mask, as_dtype(values, old.dtype), old))


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    marks = np.zeros(a.shape, bool)
    np.fill_diagonal(marks, True, wrap)
    _write_flat(a, np.flatnonzero(marks), val)


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    indices = as_array(indices)
    if axis is None:
        return put(arr, indices, np.broadcast_to(as_array(values), indices.shape))
    write(arr, index_along(arr.shape, indices, axis), values)


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if not isinstance(dst, Handle | np.ndarray):
        raise DualsTypeError(f"copyto writes to an array, not to {type(dst).__name__}.")
    target: Any = dst
    source = as_dtype(src, target.dtype) if type(src) in (int, float) else as_array(src)
    padded = (1,) * (source.ndim - target.ndim) + target.shape
    np.broadcast_to(hollow(source.shape), padded)  # raises if the source does not fit
    source = source.reshape(source.shape[max(source.ndim - target.ndim, 0) :])
    # A copy, since `store` may keep the very value that it is given.
    store(target, as_value(np.copy(source) if where is True else np.where(where, source, target)), casting)


class Flat:
    """``x.flat``: the entries in C order."""

    def __init__(self, base: Any) -> None:
        self.base = base
        self.index = 0

    def __len__(self) -> int:
        return int(self.base.size)

    def __iter__(self) -> "Flat":
        return self

    def __next__(self) -> Any:
        if self.index >= len(self):
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    def _place(self, key: int) -> Any:
        return tuple(map(int, np.unravel_index(range(len(self))[key], self.base.shape)))

    def __getitem__(self, key: Any) -> Any:
        return self.base[self._place(key)] if type(key) is int else self.base.ravel()[key].copy()

    def __setitem__(self, key: Any, item: Any) -> None:
        if type(key) is int:
            self.base[self._place(key)] = item
        else:
            _write_flat(self.base, np.ravel(np.arange(len(self))[key]), item)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.copy(), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*(x.copy() if x is self else x for x in inputs), **options)

    def copy(self) -> Any:
        return self.base.flatten()


def _comparison(name: str) -> Any:
    return lambda self, other: getattr(operator, name)(self.copy(), other)


COMPARISONS = {f"__{name}__": _comparison(name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}
for _name, _method in COMPARISONS.items():
    setattr(Flat, _name, _method)
