"""Products of a stack, and the loops around them, take one matrix at a time while it is in the cache."""

import collections
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from duals._native.ir.affine import step_of
from duals._native.plan.buffers import Buffer
from duals._native.plan.loops import Repeat
from duals._native.plan.nest import Nest
from duals._native.plan.products import Product

_UNCACHED, _PARTS = 1 << 20, range(1 << 12, 1 << 20)  # bytes in a buffer, and in its part for one matrix
_CHUNKS = 5  # for each thread


class Sweep:
    """For each of `count` matrices, that chunk of all the `units`. A thread takes `chunk_length` of them."""

    def __init__(self, units: list[Nest | Product], count: int, threads: int) -> None:
        self.units, self.count, self.work = units, count, sum(unit.work for unit in units)
        self.chunk_length = -(-count // (_CHUNKS * threads))
        self.chunks = -(-count // self.chunk_length)
        for unit in units:
            unit.chunk_length = unit.blocks // count if isinstance(unit, Product) else 1

    def keep(self, buffer: Buffer) -> None:
        """Scratch that nothing else uses needs room only for one matrix in each chunk."""
        buffer.reuse = self.chunk_length, buffer.nbytes // self.count
        buffer.nbytes = self.chunks * buffer.reuse[1]


class _Access(NamedTuple):
    memory: Buffer
    writes: bool
    step: int  # from one pass of the outermost loop to the next, or 0 if it might reach any entry


def with_sweeps(units: list[Any], touched: dict[Any, set[Buffer]], threads: int) -> list[Any]:
    """The `units` of a region in their new order. Each sweep gets its entry in `touched`."""
    done, rest = list[Any](), collections.deque(units)
    for product in (x for x in units if isinstance(x, Product) and x.stack):
        while product in rest:
            count = product.stack[0]
            members, passed, accesses = _gathered(rest, count)
            for _ in range(max(1, len(members) + len(passed))):
                done.append(rest.popleft())
            if product in members and _pays(accesses, count):
                done[-len(members) - len(passed) :] = [*passed, sweep := Sweep(members, count, threads)]
                touched[sweep] = set().union(*map(touched.pop, members))
                others = (buffers for unit, buffers in touched.items() if unit is not sweep)
                for buffer in _written(accesses).difference(*others):
                    if buffer.kind == "scratch":
                        sweep.keep(buffer)
    return [*done, *rest]


def _gathered(units: collections.deque[Any], count: int) -> tuple[list[Any], list[Any], set[_Access]]:
    """The first units that can share a sweep, those between them that can run before it, and its accesses."""
    members, passed, own = list[Any](), list[Any](), set[_Access]()
    for unit in units:
        if isinstance(unit, Repeat):
            break
        accesses = set(_accesses(unit))
        if _passes(unit) == count and _keep_apart(own | accesses, count):
            members.append(unit)
            own |= accesses
        elif members and not _clash(own, accesses):
            passed.append(unit)
        else:
            break
    return members, passed, own


def _passes(unit: Any) -> int:
    """Of the outermost loop, if they can run one by one and in any order."""
    if isinstance(unit, Product):
        return unit.stack[0] if unit.stack else 0
    if not isinstance(unit, Nest):
        return 0
    outer = unit.order[0]
    return outer.extent if unit.is_parallel and unit.steps[outer] == 1 and outer not in unit.reduced else 0


def _accesses(unit: Any) -> Iterator[_Access]:
    if isinstance(unit, Product):
        for x in (*unit.operands.values(), unit.result):
            yield _Access(x.buffer.memory, x is unit.result, x.steps[0])
        return
    places = [(x.buffer, x.offset, True, x.further.holds(0)) for x in unit.stores if x.buffer]
    for load in (x for x in unit.exprs if x.op == "load"):
        (buffer, offset), (mask, further) = load.data, load.args
        places.append((buffer, offset, False, mask.holds(True) and further.holds(0)))
    for buffer, offset, writes, is_affine in places:
        step = step_of(offset, unit.order[0]) if is_affine and isinstance(unit, Nest) else 0
        yield _Access(buffer.memory, writes, step)


def _written(accesses: Iterable[_Access]) -> set[Buffer]:
    return {x.memory for x in accesses if x.writes}


def _clash(first: set[_Access], second: set[_Access]) -> bool:
    return any(x.memory in _written(a) for a, b in ((first, second), (second, first)) for x in b)


def _keep_apart(accesses: set[_Access], count: int) -> bool:
    """Whether each pass has its own part of all that is written. With such a step, no other is in range."""
    written = _written(accesses)
    return all(x.step * count == math.prod(x.memory.shape) for x in accesses if x.memory in written)


def _pays(accesses: set[_Access], count: int) -> bool:
    """Whether one unit hands another a large buffer."""
    handed = _written(accesses) & {x.memory for x in accesses if not x.writes}
    return any(x.nbytes >= _UNCACHED and x.nbytes // count in _PARTS for x in handed)
