"""LLVM text for blocks, loop nests, and the regions that run them in order."""

import collections
import itertools
import math
from collections.abc import Iterator
from typing import Any

from duals._native.codegen.body import GUARD_FAILED, ON_A_TIE, SAW_NAN, Body, Module, in_memory
from duals._native.codegen.counting import Carried, CountingBody
from duals._native.codegen.loops import RepeatBody, TripsBody
from duals._native.codegen.products import ProductBody
from duals._native.ir.affine import Loop, scaled, step_of
from duals._native.ir.scalars import TYPES, Expr, literal, reachable
from duals._native.plan.buffers import Store
from duals._native.plan.loops import Repeat, Trip
from duals._native.plan.nest import Nest, roots
from duals._native.plan.products import Product
from duals._native.plan.schedule import CHUNK, Block, Unit

# For each reduction: the value to start from, how two values join, and how the lanes do.
_REDUCERS = {
    ("sum", "double"): (0.0, "fadd", "fadd"),
    ("sum", "i64"): (0, "add", "add"),
    ("amax", "double"): (-math.inf, "llvm.maximum", "fmaximum"),
    ("amin", "double"): (math.inf, "llvm.minimum", "fminimum"),
}
_LOAD_ARENA = "%arena = load ptr, ptr %frame"
_ATTRIBUTES = 'nounwind "min-legal-vector-width"="512" "prefer-vector-width"="512"'
_SHORT_ROW = 4
_MOST_INLINED = 4  # exponentials in one loop, each of which is some forty instructions to compile
_SCANNERS = {"cumsum": (-0.0, "fadd"), "cumprod": (1.0, "fmul")}


def program_text(module: Module, regions: list[list[Unit]], threads: int, trip: Trip | None = None) -> str:
    """Each region becomes ``i16 region<n>(ptr frame)``, which returns the flags.

    For the `trip` of a loop, the one region lies inside the function `trips`.
    """
    functions, linkage = [], "internal" if trip else ""
    if trip:
        loop = TripsBody(module, trip).text()
        functions.append(f"define i16 @trips(ptr %given, i64 %stop, i1 %exits) #0 {{\n{loop}\n}}")
    bodies: dict[str, Body] = {}
    writers: dict[type, Any] = {Block: _block, Nest: _NestBody, Product: ProductBody, Repeat: RepeatBody}
    for number, units in enumerate(regions):
        lines = [_LOAD_ARENA, "store i16 0, ptr %arena"]
        for at, unit in enumerate(units):
            name = f"unit{number}.{at}"
            bodies[name] = writers[type(unit)](module, unit)
            if isinstance(unit, Nest | Product) and unit.chunks > 1:
                module.declarations.add("declare void @duals_parallel(ptr, ptr, i64, i64)")
                arguments = f"ptr @{name}, ptr %frame, i64 {unit.chunks}, i64 {min(threads, unit.chunks)}"
                lines.append(f"call void @duals_parallel({arguments})")
            else:
                lines.append(f"call void @{name}(ptr %frame, i64 0)")
        lines += ["%flags = load i16, ptr %arena", "ret i16 %flags"]
        functions.append(
            f"define {linkage} i16 @region{number}(ptr %frame) #2 {{\n" + "\n".join(lines) + "\n}"
        )
    attributes = [
        f"attributes #0 = {{ {_ATTRIBUTES} }}",
        f"attributes #2 = {{ {_ATTRIBUTES} {'alwaysinline' * bool(trip)} }}",
        "attributes #1 = { nounwind }",
    ]
    return "\n".join([*sorted(module.declarations), *_unit_functions(bodies), *functions, *attributes])


def _unit_functions(bodies: dict[str, Body]) -> Iterator[str]:
    """A ``void(ptr frame, i64 chunk)`` for each. Those that differ only in their data share their code.

    So the steps of a Python loop over arrays are compiled once.
    """
    alike = collections.defaultdict(list)
    for name, body in bodies.items():
        alike[body.text(), tuple(body.pointers)].append(name)
    for (text, pointers), names in alike.items():
        if len(names) > 1:
            shared = f"@{names[0]}.shared({', '.join(f'ptr {x}' for x in ('%arena', *pointers))}, i64 %chunk)"
            yield f"define internal void {shared} #2 {{\n{text}\nret void\n}}"
            text = f"call void {shared}"
        for name in names:
            lines = [f"define internal void @{name}(ptr %frame, i64 %chunk) #2 {{", _LOAD_ARENA]
            lines += [f"{pointer} = {instruction}" for pointer, instruction in bodies[name].pointers.items()]
            yield "\n".join([*lines, text, "ret void", "}"])


def _branch_of(expr: Expr, module: Module) -> Expr | None:
    return expr.args[0] if expr.op == "select" and expr.args[0] in module.branches else None


def _join(body: Body, condition: Expr, selects: list[Expr]) -> None:
    """By a jump, so that the next trip need not wait for the condition. LLVM moves the arms into it."""
    first, second, join, ways = body.name(), body.name(), body.name(), dict[Expr, list[str]]()
    for x in selects:
        ways[x] = [ways[arg][at] if arg in ways else body.use(arg) for at, arg in enumerate(x.args[1:])]
    body.lines.append(f"br i1 {body.use(condition)}, label %{first}, label %{second}")
    for label in (first, second):
        body.begin(label)
        body.lines.append(f"br label %{join}")
    body.begin(join)
    for x, (a, b) in ways.items():
        body.values[x] = body.op(f"phi {x.type} [{a}, %{first}], [{b}, %{second}]")


def _block(module: Module, block: Block) -> Body:
    body = Body(module)
    for branch, run in itertools.groupby(block.exprs, lambda x: _branch_of(x, module)):
        exprs = list(run)
        body.compute(exprs) if branch is None else _join(body, branch, exprs)
        for expr in filter(module.slots.__contains__, exprs):
            body.lines.append(f"store {expr.type} {body.use(expr)}, ptr {body.op(body.slot(expr))}")
    flags = {GUARD_FAILED: "false", SAW_NAN: "false", ON_A_TIE: "false"}
    for store in block.stores:
        value, type = body.use(store.value), store.value.type
        if store.mode == "guard":
            flags[GUARD_FAILED] = body.op(f"select i1 {value}, i1 {flags[GUARD_FAILED]}, i1 true")
        elif store.mode == "tie":
            flags[ON_A_TIE] = body.op(f"or i1 {flags[ON_A_TIE]}, {value}")
        else:
            body.put(store, body.stored(value, type, False), body.scalar_offset(store.offset, store.further))
            if body.is_watched(store):
                is_nan = body.op(f"fcmp uno {type} {value}, {value}")
                flags[SAW_NAN] = body.op(f"or i1 {flags[SAW_NAN]}, {is_nan}")
    for bit, condition in flags.items():
        if condition != "false":
            body.raise_flag(bit, condition)
    return body


class _NestBody(CountingBody):
    """Each expression is computed in the outermost loop that allows it."""

    def __init__(self, module: Module, nest: Nest) -> None:
        super().__init__(module)
        self.nest, self.vector = nest, nest.vector
        self.counters[CHUNK] = "%chunk"
        self.streams = nest.order[-1] == nest.vector and not nest.tiled
        calls = [x.op.removeprefix("libm.") for x in nest.exprs if x.op.startswith(("libm.", "ufunc"))]
        self.inlines = len(calls) <= _MOST_INLINED and all(map(module.machine.has_its_own, calls))
        self._kept = len(nest.order) - len(nest.reduced)  # the depth at which the reduced loops start
        self._remaining = ""  # entries of the vector loop from here to its end
        self._level(0, nest.stores, [])

    def _level(self, depth: int, stores: list[Store], totals: Carried) -> Carried:
        """The code inside the first `depth` loops. It takes and returns the running totals."""
        order = self.nest.order
        ready = frozenset(order[:depth])
        undecided = self.nest.vector not in ready and self.nest.fast_stores
        wanted = roots(stores + self.nest.fast_stores if undecided else stores)  # type: ignore[operator]
        self.compute(x for x in reachable(wanted, looped=True, known=self.values) if x.loops <= ready)
        if depth == len(order):
            return self._innermost(stores, totals)
        sums = [store for store in stores if store.reduces]
        if depth != self._kept:
            return self._descend(depth, stores, totals)
        starts = [(_total_type(store), _REDUCERS[store.mode, _total_type(store)][0]) for store in sums]
        totals = [(self.wide(type), self.splat(literal(start, type), type)) for type, start in starts]
        self._finish(sums, self._descend(depth, stores, totals))
        return []

    def _descend(self, depth: int, stores: list[Store], totals: Carried) -> Carried:
        nest, loop = self.nest, self.nest.order[depth]
        start, stop = self.part("%chunk", loop.extent if depth else nest.chunk_length, loop.extent)

        def inside(counter: str, totals: Carried) -> Carried:
            if loop in nest.tiled and loop.extent % nest.steps[loop]:
                counter = self.least(counter, loop.extent - nest.steps[loop])
            self.counters[loop] = counter
            if loop != nest.vector:
                return self._level(depth + 1, stores, totals)
            if nest.fast_stores is not None:
                return self._either_body(depth, totals)
            is_ragged = loop not in nest.tiled and loop.extent % self.lanes > 0
            return self._vector_body(depth, stores, totals, masked=is_ragged)

        return self.loop(start, stop, nest.steps[loop], totals, inside)

    def _vector_body(self, depth: int, stores: list[Store], totals: Carried, masked: bool) -> Carried:
        known, loop = dict(self.values), self.nest.vector
        if masked:
            self._remaining = self.op(f"sub i64 {loop.extent}, {self.counters[loop]}")
            limit = self.splat(self._remaining, "i64")
            self.active = self.op(f"icmp slt {self.wide('i64')} {self.ramp(1)}, {limit}")
        totals = self._level(depth + 1, stores, totals)
        self.values, self.active = known, None
        return totals

    def _either_body(self, depth: int, totals: Carried) -> Carried:
        nest, is_interior = self.nest, "true"
        for loop, span in nest.interior.items():
            room = max(0, len(span) - (self.lanes - 1) * (loop == nest.vector))
            into = self.op(f"sub i64 {self.counters[loop]}, {span.start}")
            is_interior = self.op(f"and i1 {is_interior}, {self.op(f'icmp ult i64 {into}, {room}')}")
        fast, edge, join = self.name(), self.name(), self.name()
        weights = '!prof !{!"branch_weights", i32 1000, i32 1}'
        self.lines.append(f"br i1 {is_interior}, label %{fast}, label %{edge}, {weights}")
        ways = []
        for label, stores in ((fast, nest.fast_stores or []), (edge, nest.stores)):
            self.begin(label)
            ways.append((self._vector_body(depth, stores, totals, masked=label == edge), self.label))
            self.lines.append(f"br label %{join}")
        self.begin(join)
        (first, a), (second, b) = ways
        pairs = zip(first, second, strict=True)
        return [(type, self.op(f"phi {type} [{x}, %{a}], [{y}, %{b}]")) for (type, x), (_, y) in pairs]

    def _innermost(self, stores: list[Store], totals: Carried) -> Carried:
        self._store_vectors([(x, self.use(x.value, wide=True)) for x in stores if not x.reduces])
        sums = [store for store in stores if store.reduces]
        return [(type, self._joined(store, total)) for store, (type, total) in zip(sums, totals, strict=True)]

    def _joined(self, store: Store, total: str) -> str:
        scalar = _total_type(store)
        type, join = self.wide(scalar), _REDUCERS[store.mode, scalar][1]
        term = self.use(store.value, wide=True)
        if store.value.type == "float":  # a long sum would lose most of float32's digits
            term = self.op(f"fpext {self.wide('float')} {term} to {type}")
        is_product = store.value.op == "fmul" and store.value.loops and store.value.type == scalar
        if store.fused and join == "fadd" and is_product:
            factors = [(type, self.use(factor, wide=True)) for factor in store.value.args]
            new = self.call(type, f"llvm.fmuladd.{self.suffix(scalar, True)}", *factors, (type, total))
        elif join.startswith("llvm."):
            new = self.call(type, f"{join}.{self.suffix(scalar, True)}", (type, total), (type, term))
        else:
            new = self.op(f"{join} {type} {total}, {term}")
        if self.active is None:
            return new
        return self.op(f"select {self.wide('i1')} {self.active}, {type} {new}, {type} {total}")

    def _finish(self, sums: list[Store], totals: Carried) -> None:
        wide = self.nest.vector not in self.nest.reduced
        finished = []
        for store, (type, value) in zip(sums, totals, strict=True):
            scalar, kept = _total_type(store), TYPES[store.buffer.dtype]
            if not wide:
                across = _REDUCERS[store.mode, scalar][2]
                function = f"llvm.vector.reduce.{across}.{self.suffix(scalar, True)}"
                if across == "fadd":
                    value = self.call(scalar, function, (scalar, "-0.0"), (type, value), flags="reassoc")
                else:
                    value = self.call(scalar, function, (type, value))
            if kept != scalar:
                value = self.op(f"fptrunc {self.wide(scalar, wide)} {value} to {self.wide(kept, wide)}")
            if wide:
                finished.append((store, value))
                continue
            self.put(store, value, self.position(store.offset))
            if self.is_watched(store):
                self.raise_flag(SAW_NAN, self.op(f"fcmp uno {kept} {value}, {value}"))
        self._store_vectors(finished)

    def _store_vectors(self, stores: list[tuple[Store, str]]) -> None:
        scattered, nans, mask = [], None, self.wide("i1")
        for store, value in stores:
            type = TYPES[store.buffer.dtype]
            if store.mode in _SCANNERS:
                value = self._scanned(store, value, type)
            if self.is_watched(store):
                found = self.op(f"fcmp uno {self.wide(type)} {value}, {value}")
                nans = found if nans is None else self.op(f"or {mask} {nans}, {found}")
            value = self.stored(value, type, True)
            if step_of(store.offset, self.nest.vector) == 1 and self.vector not in store.further.loops:
                self._store_contiguous(store, value)
            else:
                scattered.append((store, value))
        if scattered := self._store_interleaved(scattered):
            self._store_by_lane(scattered)
        if nans is not None:
            if self.active is not None:
                nans = self.op(f"and {mask} {nans}, {self.active}")
            self.raise_flag(SAW_NAN, self.call("i1", f"llvm.vector.reduce.or.v{self.lanes}i1", (mask, nans)))

    def _scanned(self, store: Store, terms: str, scalar: str) -> str:
        """Running totals, lane by lane in NumPy's order, from the total that the pass before stored."""
        (start, join), loop, type = _SCANNERS[store.mode], self.nest.vector, self.wide(scalar)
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
        """Stores that together fill short rows become one wide store. Returns the others."""
        waiting = {(store.buffer, store.offset): value for store, value in stores if store.is_plain}
        for store, _ in stores:
            width = step_of(store.offset, self.nest.vector)
            if not 1 < width <= _SHORT_ROW:
                continue
            row = [(store.buffer, scaled(store.offset, 1, at)) for at in range(width)]
            if not all(place in waiting for place in row):
                continue
            scalar, length = in_memory(store.buffer), self.lanes
            parts = [waiting.pop(place) for place in row]
            while len(parts) > 1:
                pairs = itertools.zip_longest(parts[::2], parts[1::2], fillvalue="poison")
                parts = [self.shuffle(length, scalar, range(2 * length), *pair) for pair in pairs]
                length *= 2
            entries = list(itertools.product(range(self.lanes), range(width)))
            rows = self.shuffle(length, scalar, [at * self.lanes + lane for lane, at in entries], parts[0])
            mask = self.active and self.shuffle(self.lanes, "i1", [lane for lane, _ in entries], self.active)
            address = self.address(store.buffer, self.position(store.offset))
            self.store_lanes(address, scalar, rows, mask, len(entries))
        return [(x, value) for x, value in stores if not x.is_plain or (x.buffer, x.offset) in waiting]

    def _store_by_lane(self, stores: list[tuple[Store, str]]) -> None:
        """Through the stack, a lane at a time: faster than a scatter, and right for repeated places."""
        loop: Loop = self.nest.vector
        tiles = [self._tile(value, in_memory(store.buffer)) for store, value in stores]
        further: dict[Expr, str] = {
            store.further: self._tile(self.use(store.further, wide=True), "i64")
            for store, _ in stores
            if not store.further.holds(0)
        }
        count, first = str(self.lanes), self.counters[loop]
        if self.active is not None:
            count = self.least(self._remaining, self.lanes)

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


def _total_type(store: Store) -> str:
    return "double" if store.value.is_float else "i64"
