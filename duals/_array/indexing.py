"""Reading and assigning by index, through any view."""

import warnings
from typing import Any

import numpy as np

from duals._array.decisions import TEXT, note_truth
from duals._array.handle import Handle, as_value, wrap
from duals._array.keys import Selection, common_truth, is_fixed, parse
from duals._array.offsets import Window
from duals._array.views import Cell, View, borrow, derive, view_of
from duals._core.forms import strides_of
from duals._core.notes import doubt
from duals._core.tags import Tracer, expect, is_active, is_staged, peek
from duals._core.types import Shape, Value
from duals._rules.constant import detach, logical_and
from duals._rules.indexing import gather, index, scatter, update
from duals._rules.structure import cast, copy, expanded, imag, real, reshape, reshaped, where
from duals.errors import DualsValueError


def getitem(x: Any, key: Any) -> Any:
    if type(key) is int and x._view is None and x._value.ndim == 1:
        return wrap(index(x._value, key=(..., key)))
    shape = x.shape
    if type(key) is slice and len(shape) == 1 and is_fixed(key):
        return derive(x, index, key=(..., key))
    if _is_mask(key, shape) and (truth := common_truth(as_value(key))) is not None:
        flat = reshaped(borrow(x), (x.size,))
        return wrap(copy(flat if truth else index(flat, key=(..., slice(0)))))
    selection = parse(key, shape)
    if selection.window or (selection.arrays and any(map(is_staged, selection.arrays))):
        if x._view is not None:
            x._view.cell.owned = False  # a loop that is being recorded keeps the whole array
        if selection.window:
            return derive(x, selection.window)
    if selection.arrays:
        return wrap(selection.take(borrow(x)))
    if type(key) is slice or not selection.is_entry:
        return derive(x, index, key=selection.basic)
    if key is ... or (type(key) is tuple and any(item is ... for item in key)):
        # With an ellipsis, NumPy gives a 0-d view rather than a scalar.
        return derive(derive(x, index, key=(*selection.basic, None)), reshape, ndim=1, shape=())
    view = x._view
    if view is not None and view.steps and not view.is_a_part and not view.moves:
        # Straight from the cell: through the view, reverse mode would pay its whole size for each entry.
        return wrap(index(view.cell.value, key=_entry_key(view, selection)))
    return wrap(index(borrow(x), key=selection.basic))


def setitem(x: Handle, key: Any, item: Any, *, add: bool = False) -> None:
    """``x[key] = item``, or with `add`, ``np.add.at(x, key, item)``."""
    view = _writable(x)
    if not add and _is_that_part(item, view, key):  # the last step of ``x[key] += y``
        return None
    part = as_value(item)
    if not add and _is_mask(key, view.shape):
        mask = as_value(key)
        if part.size == 1:  # no shape depends on the mask in this form, so `jit` can keep it as data
            return assign(x, where(mask, _fitted(part, (), view.dtype), view.read()))
        if part.shape in ((0,), (mask.size,)) and common_truth(mask) is bool(part.size):
            return assign(x, copy(reshaped(part, view.shape))) if part.size else None
    selection, cell = parse(key, view.shape), view.cell
    if window := selection.window:
        part = _fitted(part, window.shape, view.dtype)
        return (
            _write_at(view, window(view.positions()), part, add)
            if view.steps
            else _write_in(cell, window, part, add)
        )
    if selection.is_entry and not (view.steps and (view.moves or view.is_a_part)):
        key = _entry_key(view, selection) if view.steps else selection.basic
        return cell.write(update, _fitted(part, (), view.dtype), key=key, add=add)
    # An array of the right shape with no memory behind it.
    hollow = np.broadcast_to(False, view.shape)
    arrays = tuple(map(peek, selection.arrays))
    part = _fitted(part, selection._replace(arrays=arrays).take(hollow).shape, view.dtype)
    if not view.steps and not selection.arrays:
        cell.write(update, part, key=selection.basic, add=add)
    elif not view.steps and selection.is_direct:
        trailing = len(view.shape) - 1 - selection.axes[-1]
        cell.write(scatter, part, *selection.arrays, trailing=trailing, add=add)
    else:
        _write_at(view, selection.take(view.positions()), part, add)


def assign(x: Handle, value: Value) -> None:
    """Replace all of `x`, as ``x += y`` and ``out=x`` do. `value` must not change afterwards."""
    view = _writable(x)
    value, cell = _fitted(value, view.shape, view.dtype), view.cell
    if not view.steps:
        plain = peek(value)
        if isinstance(value, Tracer) and type(plain) is np.ndarray and strides_of(plain) == cell.strides:
            cell.rebind(value)
        else:
            cell.write(update, value, key=(...,) + (slice(None),) * value.ndim)
    elif len(view.steps) == 1 and view.steps[0][0] is index:
        cell.write(update, value, **view.steps[0][1])
    elif len(view.steps) == 1 and view.moves:
        _write_in(cell, view.steps[0][0], value, add=False)
    else:
        _write_at(view, view.positions(), value, add=False)


def in_dtype(value: Value, dtype: Any) -> Value:
    """`value` converted as `astype` does. Integers and booleans are piecewise constant."""
    if value.dtype == dtype or (dtype.kind == "O" and is_active(value)):  # objects would be the same numbers
        return value
    if value.dtype.kind == "c" and dtype.kind in "iuf":
        message = "Casting complex values to real discards the imaginary part"
        warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=2)
    if dtype.kind == "b":
        note_truth(value)
    elif dtype.kind in "SUT" and is_active(value):
        doubt(TEXT)
    return cast(value, dtype=dtype) if dtype.kind in "fc" else detach(value, dtype=dtype)


def fresh(x: Any, order: Any = "K") -> Any:
    """A copy of a handle or an array."""
    return wrap(copy(borrow(x) if isinstance(x, Handle) else as_value(x), order=order))


def _writable(x: Handle) -> View:
    view = view_of(x)
    if not view.writable:
        raise DualsValueError("This view is read-only. Write to a copy of it, or build a new array.")
    return view


def _is_that_part(item: Any, view: View, key: Any) -> bool:
    if not isinstance(item, Handle) or item._view is None or item._view.cell is not view.cell:
        return False
    steps = item._view.steps
    if steps and type(last := steps[-1][0]) is Window:
        return last.key is key and steps[:-1] == view.steps
    selection = parse(key, view.shape)
    return not selection.arrays and item._view.steps == (*view.steps, (index, {"key": selection.basic}))


def _is_mask(key: Any, shape: Shape) -> bool:
    return isinstance(key, np.ndarray | Handle) and key.dtype == bool and key.shape == shape  # type: ignore[union-attr]


def _entry_key(view: View, selection: Selection) -> tuple[Any, ...]:
    position = view.positions()[selection.basic]
    return (..., *map(int, np.unravel_index(position, view.cell.value.shape)))


def _write_in(cell: Cell, window: Window, part: Value, add: bool) -> None:
    cell.write(
        scatter, window.as_written(part), *window.indices, trailing=window.trailing, add=add, distinct=True
    )


def _write_at(view: View, positions: Value, part: Value, add: bool) -> None:
    shape = view.cell.value.shape
    if not positions.size:
        return
    if view.is_a_part:
        part = _with_the_other_part(view, positions, part, add)
    if not shape:
        return view.cell.write(update, reshaped(part, ()), key=(...,), add=add)
    view.cell.write(scatter, part, *view.cell.coordinates(positions), trailing=0, add=add)


def _with_the_other_part(view: View, positions: Value, part: Value, add: bool) -> Value:
    """The complex numbers to write, or to add, for a write to ``z.real`` or ``z.imag``."""
    cell, is_imaginary = view.cell, any(step is imag for step, _ in view.steps)
    part = part * 1j if is_imaginary else cast(part, dtype=cell.value.dtype)
    if add:
        return part
    old = gather(cell.value, *cell.coordinates(positions), trailing=0) if cell.value.shape else cell.value
    return part + (real(old) if is_imaginary else imag(old) * 1j)


def _fitted(value: Value, shape: Shape, dtype: Any) -> Value:
    """`value` as NumPy would store it into a target of this shape and dtype."""
    given = value.shape
    if not given and dtype.kind in "iu" and is_staged(value) and not np.can_cast(value.dtype, dtype):
        ends = np.iinfo(dtype)  # beyond which NumPy may raise
        expect(logical_and(value > ends.min - 1.0, value < ends.max + 1.0), True)
    if given != shape:
        extra = max(len(given) - len(shape), 0)
        padded = (1,) * extra + shape
        if any(size not in (1, want) for size, want in zip(given[::-1], padded[::-1], strict=False)):
            raise DualsValueError(
                f"Cannot broadcast a value of shape {given} into a target of shape {shape}."
            )
        value = expanded(reshaped(value, given[extra:]), shape)
    return in_dtype(value, dtype)
