"""A kernel joins an earlier one with the same loops, if that spares it a trip to memory.

The planner cannot see this, since it puts each kernel as late as it can. So an array that one kernel
stores and the next sums is summed as it is made, and is not stored at all if nothing else reads it.
"""

import collections
import math
from collections.abc import Iterable

from duals._native.ir.affine import Loop
from duals._native.ir.scalars import Expr, reachable
from duals._native.plan.buffers import Buffer, Kernel, Store, fastest_axis
from duals._native.plan.fusion import Plan
from duals._native.plan.loops import Repeat
from duals._native.plan.nest import roots, work_of
from duals._native.plan.products import Product

_MOST_WORK = 600  # in a merged body. Beyond it, registers run out and loops no longer share their code


def merge_kernels(plan: Plan) -> None:
    """Moves their stores, but never past a step that is no kernel."""
    kernels = sorted((x for x in plan.kernels.values() if x.stores), key=lambda kernel: -kernel.stage)
    nests = [kernel.loops for kernel in kernels if kernel.loops]
    if len(set(nests)) == len(nests):
        return
    merger = _Merger()
    others: list[Repeat | Product] = [*plan.repeats, *plan.products]
    barriers = sorted([*(x.stage for x in plan.calls), *(x.stage for x in others)])
    for kernel in kernels:
        while barriers and barriers[-1] > kernel.stage:
            barriers.pop()
            merger.hosts.clear()
        merger.add(kernel)
    for memory in merger.forwarded.difference(merger.read, *(x.buffers() for x in others)):
        for kernel in merger.writers[memory] if memory.kind == "scratch" else ():
            kernel.stores = [x for x in kernel.stores if not x.buffer or x.buffer.memory is not memory]


class _Merger:
    """Takes the kernels in the order in which they run, so their stages fall."""

    def __init__(self) -> None:
        self.hosts: dict[tuple[Loop, ...], Kernel] = {}  # the latest with these loops
        self.writers = collections.defaultdict[Buffer, set[Kernel]](set)
        self.read: set[Buffer] = set()
        self.forwarded: set[Buffer] = set()  # some of whose loads have given way to the value stored
        self._written: dict[Buffer, float] = {}  # the stage of the last write
        self._used: dict[Buffer, float] = {}  # and that of the last read or write
        self._settled: dict[Expr, float] = {}  # for a value that no loop varies, the last write that it needs

    def add(self, kernel: Kernel) -> None:
        exprs = reachable(roots(kernel.stores), known=self._settled)
        for x in (x for x in exprs if not x.loops):
            self._settled[x] = self._last_write(x, {})
        self._note(kernel, [], [x for x in exprs if not x.loops])
        if kernel.loops and all(x.is_plain or x.reduces for x in kernel.stores):
            if kernel.loops in self.hosts:
                self._join(self.hosts[kernel.loops], kernel, [x for x in exprs if x.loops])
            if kernel.stores:
                self.hosts[kernel.loops] = kernel
        self._note(kernel, kernel.stores, _looped(kernel.stores))

    def _note(self, kernel: Kernel, stores: list[Store], exprs: Iterable[Expr]) -> None:
        targets = {x.buffer.memory for x in stores if x.buffer}
        sources = {x.data[0].memory for x in exprs if x.op == "load"}
        self.read |= sources
        for memory in targets:
            self.writers[memory].add(kernel)
        for stages, buffers in ((self._written, targets), (self._used, sources | targets)):
            stages.update({x: min(stages.get(x, math.inf), kernel.stage) for x in buffers})

    def _last_write(self, expr: Expr, looped: dict[Expr, float]) -> float:
        own = self._written.get(expr.data[0].memory, math.inf) if expr.op == "load" else math.inf
        return min([own, *(looped.get(x, self._settled.get(x, math.inf)) for x in expr.args)])

    def _join(self, host: Kernel, kernel: Kernel, exprs: list[Expr]) -> None:
        """Move the stores that need nothing later than `host`, unless they share work with the rest."""
        stored = {(x.buffer, x.offset): x.value for x in host.stores if x.is_plain}
        known, needs = dict[Expr, Expr](), dict[Expr, float]()
        for x in exprs:
            is_whole = x.op == "load" and x.args[0].holds(True) and x.args[1].holds(0)
            if is_whole and x.data in stored and len(self.writers[x.data[0].memory]) == 1:
                known[x] = stored[x.data]
            needs[x] = math.inf if x in known else self._last_write(x, needs)
        ready, rest = list[Store](), list[Store]()
        for store in kernel.stores:
            last = min(needs.get(store.value, 0), self._used.get(store.buffer.memory, math.inf))
            (ready if last > host.stage else rest).append(store)
        moved, own = _looped(ready), _looped(host.stores)
        gains = any(x in known or (x.op == "load" and x in own and x.loops == set(host.loops)) for x in moved)
        if not gains or not _fit_one_body(own, moved) or any(x.op != "load" for x in moved & _looped(rest)):
            return
        sets = {x.reduced for x, own in ((host, host.stores), (kernel, ready)) if any(y.reduces for y in own)}
        if len(sets) < 2 and all(_keeps_order(host.loops, x) for x in sets):
            values = exprs[0].pool.assuming([x.value for x in ready], known)
            ready = [x._replace(value=value) for x, value in zip(ready, values, strict=True)]
            host.stores, kernel.stores = host.stores + ready, rest
            host.reduced = next(iter(sets), host.reduced)
            self.forwarded |= {x.data[0].memory for x in known}
            self._note(host, ready, moved - known.keys())


def _fit_one_body(first: set[Expr], second: set[Expr]) -> bool:
    """Calls on both sides would wait for each other, which costs more than the memory does."""
    both_call = all(any(x.is_call for x in exprs) for exprs in (first, second - first))
    return not both_call and sum(map(work_of, first | second)) <= _MOST_WORK


def _keeps_order(loops: tuple[Loop, ...], reduced: frozenset[Loop]) -> bool:
    """The `reduced` loops go innermost, which must not turn the others around."""
    is_by_rows = fastest_axis(tuple(x.extent for x in loops)) == len(loops) - 1
    return len(reduced) == len(loops) or (is_by_rows and reduced == set(loops[-len(reduced) :]))


def _looped(stores: list[Store]) -> set[Expr]:
    return set(reachable(roots(stores), looped=True))
