"""The memory that native code reads and writes, and the loops that fill it."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from duals._core.types import Shape, Value
from duals._loops.constants import distinct_part, is_frozen, same_bits
from duals._native.ir.affine import Index, Loop, Position, aligned, c_strides, linear, variable
from duals._native.ir.scalars import TYPES, Expr, Pool

SHORT_AXIS = 12
LONG_ROW = 64  # a last axis this long vectorises well as it is


def fastest_axis(shape: Shape) -> int:
    """The axis to lay out contiguously where we have the choice: the last, unless another is far longer."""
    longest = max(range(len(shape)), key=shape.__getitem__)
    last = max((axis for axis, size in enumerate(shape) if size > 1), default=longest)
    return longest if shape[last] < LONG_ROW and shape[longest] >= 3 * shape[last] else len(shape) - 1


def empty(shape: Shape, dtype: np.dtype[Any]) -> Value:
    """An array that starts on a cache line, so that no vector load straddles two."""
    room = np.empty(math.prod(shape) * dtype.itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % 64)


class Buffer:
    """An array in memory. Its `kind` says whose:

    ``array``: an ndarray in C order, which Python passes in or gets back.
    ``scratch``: part of the arena. ``constant``: the ndarray `data`, at a fixed address.
    """

    def __init__(self, kind: str, shape: Shape, dtype: np.dtype[Any], c_order: bool = True) -> None:
        self.kind, self.shape, self.dtype = kind, shape, dtype
        self.nbytes = math.prod(shape) * dtype.itemsize
        self.order = list(range(len(shape)))  # the axes from slowest to fastest
        if shape and not c_order:
            self.order.append(self.order.pop(fastest_axis(shape)))
        steps = dict(zip(self.order, c_strides([shape[axis] for axis in self.order]), strict=True))
        self.strides = [steps[axis] for axis in range(len(shape))]
        self.data: Value = None
        self._later: Buffer | None = None
        self.is_result = False
        self.reuse: tuple[int, int] | None = None  # in a sweep: so many matrices share so many bytes
        self.is_written_once = True  # whether one store fills each place on the unrolled axes
        # Where a loop nest unrolled `unrolled_axes`, the places on them at which it stores a constant.
        self.unrolled_axes: Shape = ()
        self.uniform: dict[Index, Expr] = {}
        self.read_blindly = False  # whether some load may reach those places without knowing it

    @property
    def memory(self) -> "Buffer":
        return self._later.memory if self._later else self

    def move_into(self, later: "Buffer") -> None:
        self._later = later

    def before(self) -> "Buffer":
        """The same memory before a write in place. Loads from the two are not the same."""
        earlier = Buffer(self.kind, self.shape, self.dtype)
        earlier._later, earlier.is_result, earlier.is_written_once = self.memory, self.is_result, False
        return earlier

    def offset(self, index: Index) -> Position:
        return linear(index, self.strides)

    def reach(self, axes: range, positions: Sequence[Expr]) -> Expr:
        """The further offset of computed `positions` on `axes`."""
        steps = (position * self.strides[axis] for axis, position in zip(axes, positions, strict=True))
        return functools.reduce(Expr.__add__, steps)

    def load(self, pool: Pool, index: Index, further: Expr | None = None) -> Expr:
        """An index may run out of range where a condition will discard the result."""
        place = tuple(index[axis] for axis in self.unrolled_axes)
        if further is None and place in self.uniform:
            return self.uniform[place]
        self.read_blindly |= further is not None or any(type(position) is not int for position in place)
        mask = pool.true
        for position, size in zip(index, self.shape, strict=True):
            mask &= pool.inside(position, 0, size)
        return pool.load(self, self.offset(index), mask, further or pool.zero)

    def load_flat(self, pool: Pool, offset: Position) -> Expr:
        self.read_blindly = True
        return pool.load(self, offset, pool.inside(offset, 0, math.prod(self.shape)), pool.zero)


class Constants:
    """Constant arrays, cut along unrolled axes, so that zero rows fold away and equal rows are one."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._cuts: dict[Any, Buffer | Expr] = {}
        self._buffers: dict[Any, list[Buffer]] = {}

    def load(self, array: Value, index: Index) -> Expr:
        cut = tuple(position if type(position) is int else None for position in index)
        if None not in cut:
            return self._pool.const(array[cut] if cut else array, TYPES[np.asarray(array).dtype])
        if (id(array), cut) not in self._cuts:
            part = distinct_part(array[tuple(slice(None) if at is None else at for at in cut)])
            is_uniform = part.size == 1
            found = self._pool.const(part.flat[0], TYPES[part.dtype]) if is_uniform else self.whole(part)
            self._cuts[id(array), cut] = found
        source = self._cuts[id(array), cut]
        if isinstance(source, Expr):
            return source
        moving = tuple(position for position in index if type(position) is not int)
        return source.load(self._pool, aligned(moving, source.shape))

    def whole(self, array: Value, c_order: bool = False) -> Buffer:
        buffer = Buffer("constant", array.shape, array.dtype, c_order)
        ordered = array.transpose(buffer.order)
        alike = self._buffers.setdefault((array.shape, array.dtype, c_order, array.flat[-1].tobytes()), [])
        for other in alike[-8:]:
            if same_bits(other.data, ordered):
                return other
        if array.ndim == 1 and is_frozen(array):
            buffer.data = array
        else:
            buffer.data = empty(ordered.shape, array.dtype)
            buffer.data[...] = ordered
        alike.append(buffer)
        return buffer


class Store(NamedTuple):
    """`mode` is set or add; or sum, amax or amin over the reduced loops; or cumsum or cumprod along the
    scanned loop; or, with no buffer, guard or tie.
    """

    buffer: Any
    offset: Position
    further: Expr
    value: Expr
    mode: str
    optional: bool = False  # a constant that loads know, so that it need be stored only for a blind one
    fused: bool = False  # whether a sum may take in a product unrounded, as BLAS does

    @property
    def reduces(self) -> bool:
        return self.mode in ("sum", "amax", "amin")

    @property
    def is_plain(self) -> bool:
        return self.mode == "set" and self.further.holds(0)


class Kernel:
    """One loop nest, perhaps of no loops. Kernels of a higher `stage` run first."""

    def __init__(self, stage: int, loops: tuple[Loop, ...], reduced: frozenset[Loop] = frozenset()) -> None:
        self.stage, self.loops, self.reduced = stage, loops, reduced
        self.trips = math.prod(loop.extent for loop in loops)
        self.scanned: Loop | None = None  # each of its passes needs the one before
        self.stores: list[Store] = []
        self.operands: dict[Expr, tuple[Buffer, Position]] = {}  # what it stores for products, and where


def nest_of(
    shape: Shape, unroll: int, small: int = 0, by_rows: bool = False
) -> tuple[dict[int, Loop], Shape, list[Index]]:
    """The loop for each long axis, the unrolled axes, and the indices that the loop body covers.

    Those are at most `unroll`, or one in an array of fewer than `small` entries. If the entries go
    `by_rows` to scattered places, many rows of whole vectors get a loop however short they are.
    """
    unroll = 1 if math.prod(shape) < small else unroll
    unrolled: list[int] = []
    keeps_rows = by_rows and shape[-1] % 4 == 0 and math.prod(shape[:-1]) >= LONG_ROW
    for axis in sorted(range(len(shape) - keeps_rows), key=shape.__getitem__):
        if shape[axis] <= SHORT_AXIS and math.prod(shape[a] for a in (*unrolled, axis)) <= unroll:
            unrolled.append(axis)
    loops: dict[int, Loop] = {}
    for axis, size in enumerate(shape):
        if axis not in unrolled:
            loops[axis] = Loop(size, sum(loop.extent == size for loop in loops.values()))
    spans: Iterator[Any] = ([variable(loops[a])] if a in loops else range(n) for a, n in enumerate(shape))
    return loops, tuple(sorted(unrolled)), list(itertools.product(*spans))
