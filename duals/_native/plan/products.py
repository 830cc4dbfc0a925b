"""A product of matrices with no short axis: where its operands lie, and how it is cut into blocks."""

import math
from typing import NamedTuple

from duals._core.types import Shape
from duals._native.ir.affine import Affine, Loop, Position, step_of, variable
from duals._native.ir.graph import GraphNode
from duals._native.ir.scalars import TYPES, Expr, reachable
from duals._native.lowering.access import PRODUCTS
from duals._native.plan.buffers import Buffer, Kernel, Store, fastest_axis
from duals._native.plan.nest import chunks_for

_DEPTH = 256  # terms in one pass over a tile, or half of that if the left operand has them far apart
_BLOCK_ROWS, _BLOCK_PANELS = 256, 32  # with which the left operand's part stays in the second cache
# Rows a multiple of so many bytes apart compete for places in the cache. A large product repays a copy.
_CLASHING, _LARGE = 2048, 256
# With few rows, a right operand of so many bytes is read once: some rows at a time, for many columns.
_UNCACHED, _STREAMS, _LONG_STREAM = 1 << 19, 8, 2048
_FEWEST_ROWS = 48  # that repay packing a panel once more, for another thread


class Matrices(NamedTuple):
    """A stack in memory. The last two `steps` are to the next row and the next column."""

    buffer: Buffer
    start: int
    steps: Shape

    @property
    def transposed(self) -> "Matrices":
        return self._replace(steps=(*self.steps[:-2], self.steps[-1], self.steps[-2]))


def is_best_by_rows(node: GraphNode) -> bool:
    """A product fills whole matrices, so no axis of their stack can be the fastest."""
    return node.name in PRODUCTS and fastest_axis(node.shape) < len(node.shape) - 2


class Product:
    """``result = left @ right``, turned so that the rows of the result are contiguous.

    A *panel* is a copy of `depth` rows of `right`, as wide as a *tile* of totals that fits in the
    registers. Few rows would not repay the copy, and read it in place. A *block* of the result has whole
    tiles, and is one task for a thread.
    """

    def __init__(self, stage: int, node: GraphNode, buffer: Buffer, is_careful: bool) -> None:
        self.stage, self.is_careful = stage, is_careful
        *self.stack, self.rows, self.columns = node.shape
        self.terms = node.args[0].shape[-1]
        self.work = (node.size * self.terms + 4 * sum(x.size for x in node.args)) * node.dtype.itemsize // 8
        self.result = Matrices(buffer, 0, tuple(buffer.strides))
        self.operands: dict[int, Matrices] = {}  # the left one is 0
        self._is_turned = buffer.strides[-1] != 1
        if self._is_turned:
            self.result, self.rows, self.columns = self.result.transposed, self.columns, self.rows

    def take(self, side: int, value: Expr, kernel: Kernel, loops: list[Loop | None]) -> None:
        """An operand is `value`, with one of `loops` on each axis. If need be, `kernel` stores it."""
        value = value.to(TYPES[self.result.buffer.dtype])
        is_loaded = value.op == "load" and value.args[0].holds(True) and value.args[1].holds(0)
        places = [value.data if is_loaded else None, kernel.operands.get(value)]
        usable = (x for x in places if x and self._suits(side, x[1], [loop for loop in loops[-2:] if loop]))
        buffer, offset = next(usable, None) or self._stored(value, kernel, [x for x in loops if x])
        assert isinstance(offset, Affine)
        padded = [None] * (len(self.stack) + 2 - len(loops)) + loops
        found = Matrices(buffer, offset.offset, tuple(step_of(offset, x) if x else 0 for x in padded))
        self.operands[side ^ self._is_turned] = found.transposed if self._is_turned else found

    def _suits(self, side: int, offset: Position, loops: list[Loop]) -> bool:
        """Whether an operand can be read where it lies. The left one is read again for each panel."""
        steps = [step_of(offset, loop) for loop in loops]
        is_reread = side == self._is_turned and min(self.rows, self.columns, self.terms) >= _LARGE
        clashes = is_reread and max(steps) * self.result.buffer.dtype.itemsize % _CLASHING == 0
        return 1 in steps and not clashes

    def _stored(self, value: Expr, kernel: Kernel, loops: list[Loop]) -> tuple[Buffer, Position]:
        """By rows or by columns: the way that its own loads run, and those of large arrays above all."""
        loads = [x.data for x in reachable([value], looped=True) if x.op == "load"]
        last = sorted(loops[-2:], key=lambda loop: sum(x.nbytes for x, at in loads if step_of(at, loop) == 1))
        order, dtype = [*loops[:-2], *last], self.result.buffer.dtype
        *outer, row = (loop.extent for loop in order)
        gap = 0 if row * dtype.itemsize % _CLASHING else 64 // dtype.itemsize
        buffer = Buffer("scratch", (*outer, row + gap), dtype)
        offset = buffer.offset(tuple(map(variable, order)))
        kernel.stores.append(Store(buffer, offset, value.pool.zero, value, "set"))
        kernel.operands[value] = buffer, offset
        return buffer, offset

    def prepare(self, lanes: int) -> None:
        """Choose the tile and the blocks, for a machine with so many doubles to a vector."""
        self._merge_stack()
        self.lanes = lanes * 8 // self.result.buffer.dtype.itemsize
        totals, widest = (24, 4) if lanes == 8 else (12, 2)
        left, right = self.operands[0], self.operands[1]
        self.packs = self.rows > 2 * totals // widest or right.steps[-1] != 1
        self.has_tall_panels = min(self.rows, self.terms, self.columns) >= _LARGE  # whose zeros repay a look
        vectors = min(max(widest, 1 if self.packs else 8 // self.rows), -(-self.columns // self.lanes))
        self.tile_rows, self.tile_columns = min(totals // vectors, 12, self.rows), vectors * self.lanes
        if self.packs or right.buffer.nbytes < _UNCACHED:
            self.depth = _evenly(self.terms, _DEPTH // (1 if left.steps[-1] == 1 else 2), self.lanes)
            self._cut(_BLOCK_ROWS, _BLOCK_PANELS * self.tile_columns)
        else:
            self.depth = min(max(_STREAMS, _LONG_STREAM // self.columns), _DEPTH)
            self._cut(self.rows, _LONG_STREAM)
        self.chunks, self.chunk_length = 1, self.blocks

    def _merge_stack(self) -> None:
        """Matrices that lie one below the other, and meet the same right operand, share its panels."""
        while self.stack and not self.operands[1].steps[-3]:
            if any(x.steps[-3] != self.rows * x.steps[-2] for x in (self.operands[0], self.result)):
                return
            self.rows *= self.stack.pop()
            self.result, self.operands[0], self.operands[1] = (
                x._replace(steps=x.steps[:-3] + x.steps[-2:])
                for x in (self.result, self.operands[0], self.operands[1])
            )

    def _cut(self, rows: int, columns: int) -> None:
        self.block_rows = _evenly(self.rows, rows, self.tile_rows)
        self.block_columns = _evenly(self.columns, columns, self.tile_columns)
        self.grid = (*self.stack, -(-self.rows // self.block_rows), -(-self.columns // self.block_columns))
        self.blocks = math.prod(self.grid)

    def share(self, lanes: int) -> None:
        """Make chunks for threads. Narrower blocks cost little, and lower ones more packing."""
        wanted = chunks_for(self.work, lanes)
        narrowest = self.tile_columns if self.packs else max(self.columns // 4, 4 * self.tile_columns)
        while self.blocks < wanted and self.block_columns > narrowest:
            self._cut(self.block_rows, self.block_columns // 2)
        while self.blocks < min(wanted, 8) and self.block_rows >= 2 * _FEWEST_ROWS:
            self._cut(self.block_rows // 2, self.block_columns)
        self.chunk_length = max(1, self.blocks // wanted)
        self.chunks = -(-self.blocks // self.chunk_length)

    def buffers(self) -> set[Buffer]:
        return {x.buffer.memory for x in (*self.operands.values(), self.result)}


def _evenly(extent: int, most: int, grain: int) -> int:
    """The length of equal parts of about `most` or less, as a multiple of `grain`."""
    parts = -(-extent // most)
    return -(-extent // (parts * grain)) * grain
