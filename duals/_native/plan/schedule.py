"""From a plan to an ordered list of units, each small enough for LLVM to compile quickly."""

import collections
import heapq

from duals._native.ir.affine import Loop, variable
from duals._native.ir.graph import DOUBLE, INT
from duals._native.ir.scalars import Expr, reachable
from duals._native.plan.buffers import Buffer, Kernel, Store
from duals._native.plan.fusion import NumpyCall, Plan
from duals._native.plan.loops import Repeat
from duals._native.plan.merging import merge_kernels
from duals._native.plan.nest import THREADED_WORK, Nest, roots
from duals._native.plan.products import Product
from duals._native.plan.sweeps import Sweep, with_sweeps

CHUNK = Loop(0, -1)  # stands for the number of the chunk that a thread is working on
FLAG_BYTES = 8  # the arena starts with the flags: see codegen/body.py
_LARGE = 1 << 16  # bytes, from which one buffer fewer helps the caches
_BLOCK = 400  # LLVM's time grows faster than the length of a straight block


class Block:
    """Straight code."""

    work, chunks = 0, 1

    def __init__(self, exprs: list[Expr], stores: list[Store]) -> None:
        self.exprs, self.stores = exprs, stores


Unit = Block | Nest | Product | Repeat | Sweep


class Schedule:
    """`steps` alternates between lists of units and calls. The arena holds the flags, `slots` and scratch.

    A value that no loop varies is computed once, in a block. Other units read it from its slot.
    """

    def __init__(self, plan: Plan, lanes: int, threads: int) -> None:
        self.steps: list[list[Unit] | NumpyCall | Repeat] = []
        self.slots: dict[Expr, int] = {}
        self.offsets: dict[Buffer, int] = {}
        self.touched: dict[Unit, set[Buffer]] = {}
        self._pool, self._lanes = plan.pool, lanes
        self._owners: dict[Expr, Block] = {}
        items: list[Kernel | Product | NumpyCall | Repeat] = [
            *plan.kernels.values(),
            *plan.products,
            *reversed(plan.calls),
            *plan.repeats,
        ]
        for kernel in plan.kernels.values():
            kernel.stores = list(filter(_is_needed, kernel.stores))
        merge_kernels(plan)
        nests = {x: Nest(x, plan.pool, lanes) for x in plan.kernels.values() if x.loops and x.stores}
        for product in plan.products:
            product.prepare(lanes)
        heavy: list[Nest | Product] = [*nests.values(), *plan.products]
        if sum(unit.work for unit in heavy) >= THREADED_WORK:
            for unit in heavy:
                unit.share(lanes)
        for item in sorted(items, key=lambda item: -item.stage):
            if isinstance(item, Product) or (isinstance(item, Repeat) and item.is_native):
                self._append(item, item.buffers())
            elif isinstance(item, NumpyCall | Repeat):
                self.steps.append(item)
            elif item in nests:
                self._add_nest(nests[item])
            elif item.stores:
                self._add_blocks(roots(item.stores), item.stores)
        self.nests = [unit for unit in self.touched if isinstance(unit, Nest)]
        regions = [step for step in self.steps if isinstance(step, list)]
        for units in regions:
            units[:] = with_sweeps(units, self.touched, threads)
        self.touched = {unit: self.touched[unit] for units in regions for unit in units}
        self._work_in_place({x.memory for repeat in plan.repeats for x in repeat.state})
        self.arena_bytes = self._place_scratch(FLAG_BYTES + 8 * len(self.slots))

    def _add_nest(self, nest: Nest) -> None:
        finish = self._split_totals(nest) if nest.chunks > 1 and nest.order[0] in nest.reduced else None
        every = roots(nest.stores + (nest.fast_stores or []))
        looped = reachable(every, looped=True)
        invariants = [x for x in (*every, *(arg for expr in looped for arg in expr.args)) if not x.loops]
        self._add_blocks(invariants, [])
        self._add(nest, invariants)
        if finish is not None:
            self._add_nest(Nest(finish, self._pool, self._lanes))

    def _split_totals(self, nest: Nest) -> Kernel:
        """Each chunk keeps totals of its own, which are added in order: the same whatever the threads do."""
        loop = Loop(nest.chunks, 0)
        finish = Kernel(0, (loop,), frozenset([loop]))
        for at, store in enumerate(nest.stores):
            if store.reduces:
                totals = Buffer("scratch", (nest.chunks,), DOUBLE if store.value.is_float else INT)
                finish.stores.append(store._replace(value=totals.load(self._pool, (variable(loop),))))
                for stores in filter(None, (nest.stores, nest.fast_stores)):
                    stores[at] = stores[at]._replace(buffer=totals, offset=variable(CHUNK))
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

    def _add(self, unit: Block | Nest, used: list[Expr]) -> None:
        for expr in used:
            if self._owners.get(expr, unit) is not unit:
                self.slots.setdefault(expr, FLAG_BYTES + 8 * len(self.slots))
        loaded = {expr.data[0] for expr in unit.exprs if expr.op == "load"}
        self._append(
            unit, {x.memory for x in loaded | {store.buffer for store in unit.stores if store.buffer}}
        )

    def _append(self, unit: Unit, buffers: set[Buffer]) -> None:
        self.touched[unit] = buffers
        if not self.steps or not isinstance(self.steps[-1], list):
            self.steps.append([])
        self.steps[-1].append(unit)  # type: ignore[union-attr]

    def _work_in_place(self, carried: set[Buffer]) -> None:
        """Large scratch whose last use is to make an array, entry by entry, lies in that array all along."""
        users = collections.defaultdict(list)
        for unit, buffers in self.touched.items():
            for buffer in (x for x in buffers if x.nbytes >= _LARGE):
                users[buffer].append(unit)
        for array, (unit, *others) in users.items():
            if array.kind != "array" or array in carried or others or not isinstance(unit, Nest):
                continue
            if scratch := next((x for x in unit.replaced_by(array) if users[x][-1] is unit), None):
                scratch.move_into(array)
                for user in users[scratch]:
                    self.touched[user] = self.touched[user] - {scratch} | {array}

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
    if store.mode == "add" and store.value.adds_nothing:
        return False
    return not store.optional or store.buffer.kind == "array" or store.buffer.read_blindly
