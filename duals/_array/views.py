"""Views and in-place writes, over immutable values.

Arrays that share memory in NumPy share a `Cell` here, and each reaches it through a `View`: the
steps from the cell's value to its own. Letting primal and tangent each take a NumPy view would
not do, since NumPy picks view or copy by memory layout, and theirs can differ.
"""

import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from duals._array.chains import Step, shortened
from duals._array.handle import SCALARS, Handle, stored_value, wrap
from duals._array.offsets import Window
from duals._core import forms
from duals._core.operations import Linear
from duals._core.tags import peek, running_trace
from duals._core.types import Shape, Value
from duals._rules.constant import floor_divide
from duals._rules.indexing import gather
from duals._rules.structure import copy, imag, real, reshaped
from duals.errors import DualsTypeError

# A sliver is a small part of a large view, such as A.T[i]. Read through its steps, each one costs
# reverse mode the size of the large view, so after a few they are gathered straight from the cell.
_SLIVER_RATIO = 16
_FEW_SLIVERS = 32
# Each use of a view may replay its steps. So past a few they are merged, and past many they are given up.
_FEW_STEPS, _MOST_STEPS = 6, 16


class Cell:
    """The value behind a family of views.

    It is `owned` while nothing else refers to its buffers. A write can then overwrite them,
    which keeps a loop that fills an array linear.
    """

    __slots__ = ("mirrors", "owned", "positions", "sharers", "slivers", "strides", "value", "version")

    def __init__(self, value: Value) -> None:
        self.value = value
        self.owned = False
        self.version = 0
        self.strides: Shape = forms.strides_of(peek(value))  # the layout that NumPy would have kept
        self.positions: Value = None
        self.slivers = 0
        # Live object arrays from np.asarray, which must follow writes, and how to refill each.
        self.mirrors: list[tuple[weakref.ref[Any], Callable[[Any], None]]] = []
        # A recorded loop's copies, where Python may have had this very memory. A write spoils them.
        self.sharers: tuple[Any, ...] = ()

    def write(self, operation: Linear, *operands: Value, **params: Any) -> None:
        """Apply an operation that overwrites its first operand."""
        value = self.value if self.owned else copy(self.value)
        self.rebind(operation(value, *operands, **params), owned=True)

    def rebind(self, value: Value, owned: bool = False) -> None:
        self.value, self.owned = value, owned
        self.version += 1
        for sharer in self.sharers:
            sharer.spoil(self)
        for reference, refill in self.live_mirrors() if self.mirrors else ():
            refill(reference())

    def layout(self) -> Value:
        """An array with the strides that NumPy would have here. It may have no memory: never read it."""
        plain = peek(self.value)
        if type(plain) is np.ndarray and plain.strides == self.strides:
            return plain
        return as_strided(np.empty(1, self.value.dtype), self.value.shape, self.strides)

    def coordinates(self, positions: Value) -> list[Value]:
        """An index array for each axis, from flat C-order positions."""
        inner = []
        for size in self.value.shape[:0:-1]:
            above = floor_divide(positions, size)
            inner.append(positions - above * size)
            positions = above
        return [positions, *reversed(inner)]

    def live_mirrors(self) -> list[tuple[weakref.ref[Any], Callable[[Any], None]]]:
        self.mirrors = [mirror for mirror in self.mirrors if mirror[0]() is not None]
        return self.mirrors


class _Picking:
    """A first step that stands for any number of others: it takes the entries at `positions`."""

    def __init__(self, cell: Cell, positions: Value, layout: Value) -> None:
        self.cell, self.positions, self.layout = cell, positions, layout

    def __call__(self, value: Value) -> Value:
        flat = self.cell.coordinates(self.positions if self.positions.shape else self.positions[None])
        entries = gather(value if value.shape else reshaped(value, (1,)), *flat, trailing=0)
        return reshaped(entries, self.layout.shape)


class View:
    __slots__ = (
        "_positions",
        "_value",
        "_version",
        "cell",
        "direct",
        "dtype",
        "reach",
        "shape",
        "steps",
        "writable",
    )

    def __init__(
        self, cell: Cell, steps: tuple[Step, ...], value: Value, writable: bool = True, reach: int = 0
    ) -> None:
        self.cell = cell
        self.steps = steps
        self.writable = writable
        self.shape: Shape = value.shape
        self.dtype = value.dtype
        self._positions: Value = None
        self.reach = reach  # entries in the largest view between the cell and this one
        self.direct = False
        if reach > _SLIVER_RATIO * value.size > 0 and writable and self.shape and not self.is_a_part:
            cell.slivers += 1
            self.direct = cell.slivers > _FEW_SLIVERS
        keep = bool(steps) and not cell.owned and not self.direct
        self._value: Value = value if keep else None
        self._version = cell.version if keep else -1

    @property
    def is_a_part(self) -> bool:
        """The real or the imaginary one, of a complex cell."""
        return bool(self.dtype != self.cell.value.dtype)

    @property
    def moves(self) -> bool:
        """From trip to trip of a loop that is being recorded."""
        return any(type(step) is Window for step, _ in self.steps)

    def read(self) -> Value:
        """The value, safe to keep."""
        cell = self.cell
        if not self.steps:
            cell.owned = False
            return cell.value
        if self._version != cell.version:
            if 2 * math.prod(self.shape) > cell.value.size:
                cell.owned = False  # another write may never come, and then nothing is copied
            if self.direct:
                value = gather(cell.value, *cell.coordinates(self.positions()), trailing=0)
            else:
                value = (
                    copy(_replayed(self.steps, cell.value))
                    if cell.owned
                    else _replayed(self.steps, cell.value)
                )
            self._value, self._version = value, cell.version
        return self._value

    def borrow(self) -> Value:
        """The value, good only until the next write."""
        return self._value if self._version == self.cell.version else _replayed(self.steps, self.cell.value)

    def of(self, value: Value) -> Value:
        """What it would be, if that were the value of its cell."""
        return _replayed(self.steps, value)

    def positions(self) -> Value:
        """The flat C-order position in the cell of each entry."""
        if self._positions is None:
            cell = self.cell
            if cell.positions is None:
                # In the cell's layout, so that each step stays a view.
                cell.positions = np.empty_like(cell.layout(), np.intp)
                cell.positions[...] = np.arange(cell.value.size).reshape(cell.value.shape)
            self._positions = _positions(self.steps, cell.positions)
        return self._positions

    def layout(self) -> Value:
        if self.steps and type(first := self.steps[0][0]) is _Picking:
            return first.layout
        return _laid_out(self.steps, self.cell.layout())


def _replayed(steps: tuple[Step, ...], value: Value) -> Value:
    for operation, params in steps:
        value = operation(value, **params)
    return value


def _laid_out(steps: tuple[Step, ...], layout: Value) -> Value:
    for operation, params in steps:
        layout = operation.layout(layout) if type(operation) is Window else operation(layout, **params)
    return layout


def _positions(steps: tuple[Step, ...], positions: Value) -> Value:
    for operation, params in steps:
        if type(operation) is _Picking:
            positions = operation.positions
        elif operation is not real and operation is not imag:
            positions = operation(positions, **params)
    return positions


def view_of(x: Handle) -> View:
    view: View | None = x._view
    if view is None:
        if type(x) in SCALARS:
            raise DualsTypeError("A scalar cannot be written to. Bind its name to the new value instead.")
        view = x._view = View(Cell(x._value), (), x._value)
        x._value = None
    return view


def borrow(x: Handle) -> Value:
    """The value of `x`, for an operation whose result shares no memory with it."""
    if type(x) in SCALARS:
        return stored_value(x)
    return x._value if x._view is None else x._view.borrow()


def is_scalar(x: Handle) -> bool:
    """Whether `x` is immutable like a NumPy scalar. A 0-d array is not."""
    if type(x) in SCALARS:
        return True
    return x._view is None and not x._value.shape and type(peek(x._value)) is not np.ndarray


def derive(x: Handle, operation: Linear | Window, *, writable: bool = True, **params: Any) -> Any:
    """``operation(x, **params)`` as a view of `x`."""
    if x._view is None and is_scalar(x):
        return wrap(operation(x._value, **params))
    parent = x._view or view_of(x)
    if parent.steps and (len(parent.steps) >= _FEW_STEPS or type(parent.steps[0][0]) is _Picking):
        return _derive_afresh(parent, (operation, params), writable)
    value = operation(parent.borrow(), **params)
    handle = wrap(value)
    if isinstance(handle, Handle) and (value.shape or not is_scalar(handle)):
        steps = (*parent.steps, (operation, params))
        reach = parent.reach or (math.prod(parent.shape) if parent.steps else 0)
        handle._value, handle._view = (
            None,
            View(parent.cell, steps, value, writable and parent.writable, reach),
        )
    return handle


def _derive_afresh(parent: View, step: Step, writable: bool) -> Any:
    """A view at the end of a long chain. It starts from the cell again, and only when it is read."""
    if (parent.moves or type(step[0]) is Window) and (staging := running_trace()):
        staging.give_up("it takes a long chain of views at an offset that changes")
    cell, layout = parent.cell, _replayed((step,), parent.layout())
    steps = (*parent.steps, step)
    if type(steps[0][0]) is not _Picking:
        steps = shortened(steps, cell.value.shape)
    if type(steps[0][0]) is _Picking or len(steps) > _MOST_STEPS:
        parts = (x for x in steps if x[0] is real or x[0] is imag)  # these commute with all the others
        steps = ((_Picking(cell, _positions((step,), parent.positions()), layout), {}), *parts)
    # The class of a handle depends on whether it has axes.
    handle = wrap(cell.value if layout.shape and cell.value.shape else _replayed(steps, cell.value))
    if not isinstance(handle, Handle):  # `jit` has settled on the cell's value as a constant
        return _replayed(steps, cell.value)
    reach = parent.reach or math.prod(parent.shape)
    return _unread(handle, View(cell, steps, layout, writable and parent.writable, reach))


def _unread(handle: Handle, view: View) -> Handle:
    view._value, view._version = None, -1
    handle._value, handle._view = None, view
    return handle


def strided(x: Handle, shape: Shape, strides: Shape) -> Any:
    """`as_strided`, as a read-only view. None if it would read anything but whole entries of the cell."""
    parent = view_of(x)
    cell = parent.cell
    if parent.dtype != cell.value.dtype or not math.prod(parent.shape) or not shape:
        return None
    known, wanted = _offsets(cell.value.shape, cell.strides).ravel(), _offsets(shape, strides)
    wanted += known[parent.positions().flat[0]]
    order = np.argsort(known, kind="stable")
    positions = order[np.searchsorted(known, wanted, sorter=order).clip(max=known.size - 1)]
    if np.any(known[positions] != wanted):
        return None
    layout = as_strided(np.empty(1, parent.dtype), shape, strides)
    steps: tuple[Step, ...] = ((_Picking(cell, positions, layout), {}),)
    return _unread(wrap(reshaped(cell.value, (cell.value.size,))), View(cell, steps, layout, False))


def _offsets(shape: Shape, strides: Shape) -> Value:
    """In bytes, of each entry from the first."""
    return sum(map(np.multiply, np.indices(shape, sparse=True), strides), np.zeros(shape, np.intp))


def layout_of(x: Handle) -> Value:
    """An array with the shape and strides of `x`. Never read its entries."""
    return forms.layout(np.asarray(peek(x._value))) if x._view is None else x._view.layout()


def reshapes_in_place(x: Handle, shape: Shape) -> bool:
    """Whether NumPy's reshape would give a view rather than a copy."""
    layout = layout_of(x)
    if layout.flags.c_contiguous or not math.prod(shape):
        return True
    try:
        layout.reshape(shape, copy=False)
    except ValueError:
        return False
    return True
