"""LLVM text for the stores of a vector loop: side by side, in short rows, or a lane at a time."""

import collections
import functools
import itertools

from duals._native.codegen.body import SAW_NAN, in_memory
from duals._native.codegen.counting import Carried, CountingBody
from duals._native.ir.affine import Loop, bounds, scaled, step_of
from duals._native.ir.scalars import TYPES, Expr, literal
from duals._native.plan.buffers import Store

_SHORT_ROW = 4
_SCANNERS = {"cumsum": (-0.0, "fadd"), "cumprod": (1.0, "fmul")}


class StoringBody(CountingBody):
    vector: Loop
    remaining = ""  # entries of that loop from here to its end, if not all lanes are active

    def store_vectors(self, stores: list[tuple[Store, str]]) -> None:
        scattered, watched = [], collections.defaultdict[str, list[str]](list)
        for store, value in stores:
            type = TYPES[store.buffer.dtype]
            if store.mode in _SCANNERS:
                value = self._scanned(store, value, type)
            if self.is_watched(store):
                watched[type].append(value)
            value = self.stored(value, type, True)
            if step_of(store.offset, self.vector) == 1 and self.vector not in store.further.loops:
                self._store_contiguous(store, value)
            else:
                scattered.append((store, value))
        if scattered := self._store_interleaved(scattered):
            self._store_by_lane(scattered)
        for type, values in watched.items():
            self._watch(type, values)

    def _watch(self, type: str, values: list[str]) -> None:
        """One comparison finds a NaN in either of two."""
        mask, pairs = self.wide("i1"), itertools.zip_longest(values[::2], values[1::2], fillvalue=values[-1])
        found = [self.op(f"fcmp uno {self.wide(type)} {a}, {b}") for a, b in pairs]
        nans = functools.reduce(lambda a, b: self.op(f"or {mask} {a}, {b}"), found)
        if self.active is not None:
            nans = self.op(f"and {mask} {nans}, {self.active}")
        self.raise_flag(SAW_NAN, self.call("i1", f"llvm.vector.reduce.or.v{self.lanes}i1", (mask, nans)))

    def _scanned(self, store: Store, terms: str, scalar: str) -> str:
        """Running totals, lane by lane in NumPy's order, from the total that the pass before stored."""
        (start, join), loop, type = _SCANNERS[store.mode], self.vector, self.wide(scalar)
        is_first = self.op(f"icmp eq i64 {self.counters[loop]}, 0")
        back = self.op(f"select i1 {is_first}, i64 0, i64 {step_of(store.offset, loop)}")
        before = self.address(store.buffer, self.op(f"sub i64 {self.position(store.offset)}, {back}"))
        total = self.op(f"load {scalar}, ptr {before}, align 1")
        total = self.op(f"select i1 {is_first}, {scalar} {literal(start, scalar)}, {scalar} {total}")
        totals = "poison"
        for lane in range(self.lanes):
            term = self.op(f"extractelement {type} {terms}, i64 {lane}")
            total = self.op(f"{join} {scalar} {total}, {term}")
            totals = self.op(f"insertelement {type} {totals}, {scalar} {total}, i64 {lane}")
        return totals

    def _store_contiguous(self, store: Store, value: str) -> None:
        scalar = in_memory(store.buffer)
        address = self.address(store.buffer, self.scalar_offset(store.offset, store.further))
        self.prefetch(store.buffer, address, writes=True)
        if store.mode == "add":
            old = self.load_lanes(address, scalar, self.active)
            value = self.op(f"{'fadd' if store.value.is_float else 'add'} {self.wide(scalar)} {old}, {value}")
        self.store_lanes(address, scalar, value, self.active, self.lanes)

    def _store_interleaved(self, stores: list[tuple[Store, str]]) -> list[tuple[Store, str]]:
        """Stores that together fill short rows become one wide store, and neighbours in longer rows go in
        pairs. Returns the others.
        """
        waiting = {(store.buffer, store.offset): value for store, value in stores if store.is_plain}
        for store, _ in sorted(stores, key=lambda pair: bounds(pair[0].offset)):
            width = step_of(store.offset, self.vector)
            is_short = width <= _SHORT_ROW
            row = [(store.buffer, scaled(store.offset, 1, at)) for at in range(width if is_short else 2)]
            if width < 2 or not (is_short or self.active is None) or not all(x in waiting for x in row):
                continue
            scalar, length = in_memory(store.buffer), self.lanes << (len(row) - 1).bit_length()
            columns = self.joined([waiting.pop(place) for place in row], self.lanes, scalar)
            for lanes in [range(self.lanes)] if is_short else [[lane] for lane in range(self.lanes)]:
                entries = list(itertools.product(lanes, range(len(row))))
                rows = self.shuffle(length, scalar, [at * self.lanes + lane for lane, at in entries], columns)
                mask = self.active and self.shuffle(self.lanes, "i1", [x for x, _ in entries], self.active)
                address = self.address(store.buffer, self.offset_in(lanes[0], store.offset, store.further))
                self.store_lanes(address, scalar, rows, mask, len(entries))
        return [(x, value) for x, value in stores if not x.is_plain or (x.buffer, x.offset) in waiting]

    def _store_by_lane(self, stores: list[tuple[Store, str]]) -> None:
        """Through the stack, a lane at a time: faster than a scatter, and right for repeated places."""
        loop = self.vector
        tiles = [self._tile(value, in_memory(store.buffer)) for store, value in stores]
        further: dict[Expr, str] = {
            store.further: self._tile(self.use(store.further, wide=True), "i64")
            for store, _ in stores
            if not store.further.holds(0)
        }
        count, first = str(self.lanes), self.counters[loop]
        if self.active is not None:
            count = self.least(self.remaining, self.lanes)

        def one_lane(lane: str, _: Carried) -> Carried:
            self.counters[loop] = self.op(f"add nsw i64 {first}, {lane}")
            for (store, _value), tile in zip(stores, tiles, strict=True):
                offset = self.position(store.offset)
                if store.further in further:
                    more = self._from_tile(further[store.further], "i64", lane)
                    offset = self.op(f"add i64 {offset}, {more}")
                self.put(store, self._from_tile(tile, in_memory(store.buffer), lane), offset)
            return []

        self.loop("0", count, 1, [], one_lane)
        self.counters[loop] = first

    def _tile(self, value: str, scalar: str) -> str:
        tile = self.op(f"alloca {self.wide(scalar)}", early=True)
        self.lines.append(f"store {self.wide(scalar)} {value}, ptr {tile}")
        return tile

    def _from_tile(self, tile: str, scalar: str, lane: str) -> str:
        return self.op(f"load {scalar}, ptr {self.op(f'getelementptr {scalar}, ptr {tile}, i64 {lane}')}")
