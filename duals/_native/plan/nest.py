"""How one kernel runs: its loop order, its vector loop, its register tiles, and its chunks for threads."""

import itertools
import math
from typing import NamedTuple

from duals._native.ir.affine import Loop, Position, moved, step_of
from duals._native.ir.scalars import Expr, Pool, reachable
from duals._native.plan.buffers import Buffer, Kernel, Store

# Work is counted in multiplications of one entry.
THREADED_WORK = 2_000_000  # in a program, from which starting threads pays
_CHUNK_WORK, _MOST_CHUNKS = 125_000, 32
_WORTH_TUNING = 128  # vectors from which a second body or a tile is worth its compile time
_WORK_WORTH_TUNING = 50_000  # likewise, for few trips of a long body
_ABREAST, _DEEP, _MOST_REPEATED = 4, 64, 1000  # passes; steps that wait for each other; expressions
_WORTH_REPEATING, _WORK_ABREAST = 5_000_000, 400  # in a nest that calls functions, and in its passes together
_NEARLY_ALL = 0.9
_LIGHT_BODY = 8  # work for each total, up to which loads and latency bound a reduction


class Nest:
    """A kernel, with its loops in `order` from the outermost, and one of them run in vectors.

    Each loop advances by its `steps`. One that is `tiled` does several passes side by side, and
    its last tile overlaps the one before. An innermost vector loop may do some vectors `abreast`,
    step by step, so that the processor has other work while it waits for a result. Where every loop
    in `interior` is within its range, `fast_stores` do the same as `stores` with no masks.
    """

    def __init__(self, kernel: Kernel, pool: Pool, lanes: int) -> None:
        self.stores = stores = kernel.stores
        self.exprs = reachable(roots(stores), looped=True)
        self.reduced = kernel.reduced if any(store.reduces for store in stores) else frozenset()
        self._body_work = sum(map(work_of, self.exprs))
        self.work = kernel.trips * (self._body_work + sum(1 if store.reduces else 4 for store in stores))
        self._choose_order(kernel, lanes)
        self.steps = {loop: lanes if loop == self.vector else 1 for loop in self.order}
        self.tiled: set[Loop] = set()
        self.interior: dict[Loop, range] = {}
        self.fast_stores: list[Store] | None = None
        self.abreast = 1
        if kernel.trips >= _WORTH_TUNING * lanes:
            self._tile(pool, lanes)
        if not self.tiled and (kernel.trips >= _WORTH_TUNING * lanes or self.work >= _WORK_WORTH_TUNING):
            if self.order[-1] == self.vector and not kernel.scanned:
                self._overlap(lanes)
            if self.vector.extent > 2 * lanes:
                self._find_interior(pool)
        outer = self.order[0]
        self.chunks, self.chunk_length = 1, outer.extent
        self.is_parallel = outer != kernel.scanned and all(_splits(store, outer) for store in stores)

    def share(self, lanes: int) -> None:
        """Cut the outermost loop into chunks for threads, if that is possible and worth it."""
        outer = self.order[0]
        if self.is_parallel:
            wanted, grain = chunks_for(self.work, lanes), self.steps[outer]
            self.chunk_length = -(-outer.extent // (wanted * grain)) * grain
            self.chunks = -(-outer.extent // self.chunk_length)

    def replaced_by(self, array: Buffer) -> list[Buffer]:
        """The scratch of which each pass reads only the places that it then fills in all of `array`."""
        filled = {x.offset for x in self.stores if x.buffer.memory is array and x.is_plain}
        is_safe: dict[Buffer, bool] = {}
        for x in (x for x in self.exprs if x.op == "load"):
            buffer, fits = x.data[0].memory, x.data[1] in filled and x.args[1].holds(0)
            is_safe[buffer] = is_safe.get(buffer, True) and fits
        if array in is_safe or len(filled) * math.prod(x.extent for x in self.order) < math.prod(array.shape):
            return []
        written = {x.buffer.memory for x in self.stores}
        alike = (x for x in is_safe if (x.kind, x.nbytes, x.dtype) == ("scratch", array.nbytes, array.dtype))
        return [x for x in alike if is_safe[x] and x not in written]

    def _choose_order(self, kernel: Kernel, lanes: int) -> None:
        accesses = [(x.data[1], x.args[1]) for x in self.exprs if x.op == "load"]
        accesses += [(store.offset, store.further) for store in self.stores if not store.reduces]
        self.vector = kernel.scanned or min(kernel.loops, key=lambda loop: self._cost(loop, accesses, lanes))

        def depth(loop: Loop) -> tuple[bool, bool, int]:
            reach = sum(abs(step_of(offset, loop)) for offset, _ in accesses)
            return loop in self.reduced, loop == self.vector, -reach

        self.order = sorted(kernel.loops, key=depth)

    def _cost(self, loop: Loop, accesses: list[tuple[Position, Expr]], lanes: int) -> float:
        """Of one entry, if `loop` is the one in vectors."""
        steps = [2 if loop in further.loops else step_of(offset, loop) for offset, further in accesses]
        work: float = self._body_work + sum(2 * lanes for step in steps if step not in (0, 1))
        vectors = -(-loop.extent // lanes)
        if loop in self.reduced:  # adding up the lanes at the end
            work += 8 * len(self.stores) * loop.extent / vectors / math.prod(x.extent for x in self.reduced)
        elif self.reduced:  # storing the totals a lane at a time
            strided = sum(step_of(store.offset, loop) != 1 for store in self.stores if store.reduces)
            work += 2 * lanes * strided / math.prod(x.extent for x in self.reduced)
        return work * vectors / loop.extent

    def _tile(self, pool: Pool, lanes: int) -> None:
        """Keep a tile of totals in registers, so that each load serves many, as in a matrix product."""
        is_light = self._body_work <= _LIGHT_BODY * len(self.stores)
        if not is_light or not all(store.reduces for store in self.stores):
            return
        room = (24 if lanes == 8 else 12) // len(self.stores)
        kept = [loop for loop in self.order if loop not in self.reduced][::-1][:2]
        if len(kept) == 2 and all(kept[1] in x.loops for x in self.exprs if x.op == "load"):
            kept.pop()  # whose passes would share nothing
        shifts = {}
        for loop in kept:
            count = min(room, 4 if loop is kept[0] else 6, loop.extent // self.steps[loop])
            if count > 1:
                shifts[loop] = range(0, count * self.steps[loop], self.steps[loop])
                self.steps[loop] *= count
                room //= count
        self.tiled = set(shifts)
        tile = []
        for shift in itertools.product(*shifts.values()):
            by = dict(zip(shifts, shift, strict=True))
            values = pool.moved([store.value for store in self.stores], by)
            pairs = zip(self.stores, values, strict=True)
            tile += [store._replace(value=value, offset=moved(store.offset, by)) for store, value in pairs]
        self.stores = tile

    def _overlap(self, lanes: int) -> None:
        """Run passes abreast if each would mostly wait, for its own steps, for calls or for the totals."""
        depths: dict[Expr, int] = {}
        for x in self.exprs:
            depths[x] = 1 + max((depths.get(arg, 0) for arg in x.args), default=0)
        depth = max(depths.values(), default=0)
        is_deep = depth >= max(_DEEP, self._body_work // _ABREAST) and len(self.exprs) <= _MOST_REPEATED
        is_light = self.reduced and self._body_work + len(self.stores) <= _LIGHT_BODY
        calls_much = self.work >= _WORTH_REPEATING and any(x.is_call for x in self.exprs)
        if (is_deep or is_light or calls_much) and all(x.reduces or x.is_plain for x in self.stores):
            most = _ABREAST if is_deep or is_light else _WORK_ABREAST // self._body_work
            self.abreast = max(1, min(_ABREAST, most, self.vector.extent // (8 * lanes)))
            self.steps[self.vector] *= self.abreast

    def _find_interior(self, pool: Pool) -> None:
        spans = {loop: range(loop.extent) for loop in self.order[: self.order.index(self.vector) + 1]}
        tests = [x for x in self.exprs if x.op == "inside" and len(x.loops) == 1 and x.loops <= spans.keys()]
        tests = [x for x in tests if abs(x.data[0].terms[0][1]) == 1]
        facts: dict[Expr, Expr] = {}
        live: list[Expr] | None = None
        for test in sorted(tests, key=lambda test: -_longest_side(test, spans).share):
            side = _longest_side(test, spans)
            if (
                side.share < _NEARLY_ALL
            ):  # it may have lost its say, as the column of one entry in another row
                live = live or reachable(pool.assuming(roots(self.stores), facts), looped=True)
                if test not in live:
                    continue
            spans[side.loop], facts[test], live = side.span, pool.const(side.truth, "i1"), None
        if facts or self.vector.extent % self.steps[self.vector]:
            self.interior = spans
            values = iter(pool.assuming(roots(self.stores), facts))
            self.fast_stores = [
                store._replace(value=next(values), further=next(values)) for store in self.stores
            ]


class _Side(NamedTuple):
    """Passes of a loop in which a test has one `truth`, and their `share` of those that were in question."""

    loop: Loop
    span: range
    truth: bool
    share: float


def _longest_side(test: Expr, spans: dict[Loop, range]) -> _Side:
    (offset, ((loop, step),)), start, stop = test.data
    low, high = sorted(((start - offset) * step, (stop - 1 - offset) * step))
    span = spans[loop]
    first, after = max(low - span.start, 0), max(high + 1 - span.start, 0)
    sides = (span[first:after], True), (span[:first], False), (span[after:], False)
    side, truth = max(sides, key=lambda side: len(side[0]))
    return _Side(loop, side, truth, len(side) / len(span))


def chunks_for(work: int, lanes: int) -> int:
    """Once threads run, sharing pays from a certain time, in which the widest vectors do far more."""
    count = min(_MOST_CHUNKS, work // _CHUNK_WORK)
    return count if count >= (6 if lanes == 8 else 2) else 1


def roots(stores: list[Store]) -> list[Expr]:
    return [expr for store in stores for expr in (store.value, store.further)]


def _splits(store: Store, loop: Loop) -> bool:
    """Whether different passes of `loop` keep to different places."""
    return store.reduces or (store.further.holds(0) and step_of(store.offset, loop) != 0)


def work_of(expr: Expr) -> int:
    return 25 if expr.is_call else 5 if expr.op in ("fdiv", "llvm.sqrt") else 1
