"""From a plan to an ordered list of units, each small enough for LLVM to compile quickly."""

import heapq
import math
from typing import Any

import numpy as np

from duals._native.affine import Loop, linear, step_of, variable
from duals._native.buffers import Buffer, Kernel, Store
from duals._native.plan import Call, Plan
from duals._native.scalars import Expr, Pool, reachable

CHUNK = Loop(0, -1)  # stands for the number of the chunk that a thread is working on
FLAG_BYTES = 8  # the arena starts with the flags: a guard has failed, a result holds NaN
_BLOCK = 400  # LLVM's time grows faster than the length of a straight block
# Work is counted in multiplications of one entry.
_THREADED_WORK, _CHUNK_WORK, _MOST_CHUNKS = 4_000_000, 500_000, 32
_TWO_BODIES_TRIPS = 1024


class Block:
    """Straight code."""

    work = 0

    def __init__(self, exprs: list[Expr], stores: list[Store]) -> None:
        self.exprs, self.stores = exprs, stores


class Nest:
    """A kernel, with its loops in order from the outermost, and one of them run in vectors.

    Where every loop in `interior` is within its range, `fast_stores` do the same as `stores`
    with no masks.
    """

    def __init__(self, kernel: Kernel, stores: list[Store], pool: Pool, lanes: int) -> None:
        self.stores = stores
        self.exprs = reachable(roots(stores), looped=True)
        self.reduced = kernel.reduced if any(store.reduces for store in stores) else frozenset()
        accesses = [(x.data[1], x.args[1]) for x in self.exprs if x.op == "load"]
        accesses += [(store.offset, store.further) for store in stores if not store.reduces]
        self.vector = min(kernel.loops, key=lambda loop: self._cost(loop, accesses, lanes))
        self.order = sorted(
            kernel.loops,
            key=lambda loop: (
                loop in self.reduced,
                loop == self.vector,
                -sum(abs(step_of(offset, loop)) for offset, _ in accesses),
            ),
        )
        self.work = kernel.trips * (sum(map(_work, self.exprs)) + 4 * len(stores))
        self.chunks, self.chunk_length = 1, self.order[0].extent
        if self.work >= _THREADED_WORK and all(store.further is pool.zero for store in stores):
            grain = lanes if self.order[0] == self.vector else 1
            wanted = min(_MOST_CHUNKS, self.work // _CHUNK_WORK)
            self.chunk_length = -(-self.order[0].extent // (wanted * grain)) * grain
            self.chunks = -(-self.order[0].extent // self.chunk_length)
        self.interior: dict[Loop, range] = {}
        self.fast_stores: list[Store] | None = None
        if kernel.trips >= _TWO_BODIES_TRIPS and self.vector.extent > 2 * lanes:
            self._find_interior(pool, lanes)

    def _cost(self, loop: Loop, accesses: list[Any], lanes: int) -> float:
        """Of one entry, if `loop` is the one in vectors."""
        steps = [2 if loop in further.loops else step_of(offset, loop) for offset, further in accesses]
        work: float = sum(map(_work, self.exprs)) + sum(2 * lanes for step in steps if step not in (0, 1))
        vectors = -(-loop.extent // lanes)
        if loop in self.reduced:  # adding up the lanes at the end
            work += 8 * len(self.stores) * loop.extent / vectors / math.prod(x.extent for x in self.reduced)
        return work * vectors / loop.extent

    def _find_interior(self, pool: Pool, lanes: int) -> None:
        spans = {loop: range(loop.extent) for loop in self.order[: self.order.index(self.vector) + 1]}
        facts = {}
        for expr in self.exprs:
            if expr.op == "inside" and len(expr.loops) == 1:
                position, start, stop = expr.data
                ((loop, step),) = position.terms
                if loop in spans and abs(step) == 1:
                    low, high = sorted(
                        ((start - position.offset) * step, (stop - 1 - position.offset) * step)
                    )
                    span, middle = spans[loop], loop.extent // 2
                    sides = (range(span.start, low), range(low, high + 1), range(high + 1, span.stop))
                    side = next(side for side in sides if middle in side)
                    spans[loop] = range(max(span.start, side.start), min(span.stop, side.stop))
                    facts[expr] = pool.const(side is sides[1], "i1")
        if facts or self.vector.extent % lanes:
            self.interior = spans
            values = iter(pool.assuming(roots(self.stores), facts))
            self.fast_stores = [
                store._replace(value=next(values), further=next(values)) for store in self.stores
            ]


def roots(stores: list[Store]) -> list[Expr]:
    return [expr for store in stores for expr in (store.value, store.further)]


def _work(expr: Expr) -> int:
    return 25 if expr.op.startswith("libm.") else 5 if expr.op in ("fdiv", "llvm.sqrt") else 1


Unit = Block | Nest


class Schedule:
    """`steps` alternates between lists of units and calls. The arena holds the flags, `slots` and scratch.

    A value that no loop varies is computed once, in a block. Other units read it from its slot.
    """

    def __init__(self, plan: Plan, lanes: int) -> None:
        self.steps: list[list[Unit] | Call] = []
        self.slots: dict[Expr, int] = {}
        self.offsets: dict[Buffer, int] = {}
        self.touched: dict[Unit, set[Buffer]] = {}
        self._pool, self._lanes = plan.pool, lanes
        self._owners: dict[Expr, Block] = {}
        items: list[Kernel | Call] = [*plan.kernels.values(), *reversed(plan.calls)]
        for item in sorted(items, key=lambda item: -item.stage):
            if isinstance(item, Call):
                self.steps.append(item)
            elif stores := [store for store in item.stores if _is_needed(store)]:
                self._add_kernel(item, stores)
        self.arena_bytes = self._place_scratch(FLAG_BYTES + 8 * len(self.slots))

    def _add_kernel(self, kernel: Kernel, stores: list[Store]) -> None:
        if not kernel.loops:
            self._add_blocks(roots(stores), stores)
            return
        nest = Nest(kernel, stores, self._pool, self._lanes)
        finish = self._split_totals(nest) if nest.chunks > 1 and nest.order[0] in nest.reduced else None
        every = roots(nest.stores + (nest.fast_stores or []))
        looped = reachable(every, looped=True)
        invariants = [x for x in (*every, *(arg for expr in looped for arg in expr.args)) if not x.loops]
        self._add_blocks(invariants, [])
        self._add(nest, invariants)
        if finish is not None:
            self._add_kernel(finish, finish.stores)

    def _split_totals(self, nest: Nest) -> Kernel:
        """Each chunk keeps totals of its own, which are added in order: the same whatever the threads do."""
        loop = Loop(nest.chunks, 0)
        finish = Kernel(0, (loop,), frozenset([loop]))
        for at, store in enumerate(nest.stores):
            if store.reduces:
                totals = Buffer(
                    "scratch", (nest.chunks,), np.dtype(float if store.value.is_float else np.int64)
                )
                finish.stores.append(store._replace(value=totals.load(self._pool, (variable(loop),))))
                for stores in filter(None, (nest.stores, nest.fast_stores)):
                    stores[at] = stores[at]._replace(buffer=totals, offset=linear([variable(CHUNK)], [1]))
        return finish

    def _add_blocks(self, needed: list[Expr], stores: list[Store]) -> None:
        exprs = reachable(needed, known=self._owners)
        blocks = [Block(exprs[start : start + _BLOCK], []) for start in range(0, len(exprs), _BLOCK)]
        if stores and not blocks:
            blocks.append(Block([], []))
        self._owners.update((expr, block) for block in blocks for expr in block.exprs)
        for store in stores:
            # Beside its value, unless its order among the other stores could matter.
            is_free = store.mode != "add" and store.further is self._pool.zero
            home = self._owners.get(store.value) if is_free and len(blocks) > 1 else None
            (home if home is not None and home not in self.touched else blocks[-1]).stores.append(store)
        for block in blocks:
            self._add(block, [*roots(block.stores), *(arg for expr in block.exprs for arg in expr.args)])

    def _add(self, unit: Unit, used: list[Expr]) -> None:
        for expr in used:
            if self._owners.get(expr, unit) is not unit:
                self.slots.setdefault(expr, FLAG_BYTES + 8 * len(self.slots))
        loaded = {expr.data[0] for expr in unit.exprs if expr.op == "load"}
        self.touched[unit] = loaded | {store.buffer for store in unit.stores if store.buffer}
        if not self.steps or isinstance(self.steps[-1], Call):
            self.steps.append([])
        self.steps[-1].append(unit)  # type: ignore[union-attr]

    def _place_scratch(self, end: int) -> int:
        """Give each scratch buffer an offset, reusing the room of dead ones. Returns the arena's size."""
        last = {buffer: unit for unit, buffers in self.touched.items() for buffer in buffers}
        spare: dict[int, list[int]] = {}
        end += -end % 64
        for unit, buffers in self.touched.items():
            scratch = sorted((x for x in buffers if x.kind == "scratch"), key=lambda buffer: buffer.nbytes)
            for buffer in scratch:
                if buffer not in self.offsets:
                    if spare.get(buffer.nbytes):
                        self.offsets[buffer] = heapq.heappop(spare[buffer.nbytes])
                    else:
                        self.offsets[buffer] = end
                        end += buffer.nbytes + -buffer.nbytes % 64
            for buffer in scratch:
                if last[buffer] is unit:
                    heapq.heappush(spare.setdefault(buffer.nbytes, []), self.offsets[buffer])
        return end


def _is_needed(store: Store) -> bool:
    if store.mode == "guard":
        return not store.value.holds(True)
    if store.mode == "add" and store.value.holds(0):
        return False
    return not store.optional or store.buffer.kind == "array" or store.buffer.read_blindly
