"""LLVM text for blocks, loop nests, and the regions that run them in order."""

import collections
import itertools
import math
from collections.abc import Iterator
from typing import Any

from duals._native.codegen.body import GUARD_FAILED, ON_A_TIE, SAW_NAN, Body, Module
from duals._native.codegen.counting import Carried, CountingBody
from duals._native.codegen.loops import RepeatBody, TripsBody
from duals._native.codegen.products import ProductBody
from duals._native.codegen.stores import StoringBody
from duals._native.ir.scalars import TYPES, Expr, literal, reachable
from duals._native.plan.buffers import Store
from duals._native.plan.loops import Repeat, Trip
from duals._native.plan.nest import Nest, roots
from duals._native.plan.products import Product
from duals._native.plan.schedule import CHUNK, Block, Unit
from duals._native.plan.sweeps import Sweep

# For each reduction: the value to start from, how two values join, and how the lanes do.
_REDUCERS = {
    ("sum", "double"): (0.0, "fadd", "fadd"),
    ("sum", "i64"): (0, "add", "add"),
    ("amax", "double"): (-math.inf, "fcmp ogt", "fmaximum"),
    ("amin", "double"): (math.inf, "fcmp olt", "fminimum"),
}
_LOAD_ARENA = "%arena = load ptr, ptr %frame"
_ATTRIBUTES = 'nounwind "min-legal-vector-width"="512" "prefer-vector-width"="512"'
_FEW_REGISTERS = 8
_MOST_INLINED = 4  # exponentials in one loop, each of which is some forty instructions to compile


def program_text(module: Module, regions: list[list[Unit]], threads: int, trip: Trip | None = None) -> str:
    """Each region becomes ``i16 region<n>(ptr frame)``, which returns the flags.

    For the `trip` of a loop, the one region lies inside the function `trips`.
    """
    functions, linkage = [], "internal" if trip else ""
    if trip:
        loop = TripsBody(module, trip).text()
        functions.append(f"define i16 @trips(ptr %given, i64 %stop, i1 %exits) #0 {{\n{loop}\n}}")
    bodies: dict[str, Body] = {}
    for number, units in enumerate(regions):
        lines = [_LOAD_ARENA, "store i16 0, ptr %arena"]
        for at, unit in enumerate(units):
            name = f"unit{number}.{at}"
            bodies.update(_bodies(module, name, unit))
            if unit.chunks > 1:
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


def _bodies(module: Module, name: str, unit: Unit) -> dict[str, Body]:
    writers: dict[type, Any] = {Block: _block, Nest: _NestBody, Product: ProductBody, Repeat: RepeatBody}
    if not isinstance(unit, Sweep):
        return {name: writers[type(unit)](module, unit)}
    bodies = {f"{name}.{at}": writers[type(x)](module, x) for at, x in enumerate(unit.units)}
    sweep = CountingBody(module)
    sweep.each(
        sweep.part("%chunk", unit.chunk_length, unit.count),
        1,
        lambda matrix: sweep.lines.extend(f"call void @{x}(ptr %frame, i64 {matrix})" for x in bodies),
    )
    return bodies | {name: sweep}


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


class _NestBody(StoringBody):
    """Each expression is computed in the outermost loop that allows it."""

    def __init__(self, module: Module, nest: Nest) -> None:
        super().__init__(module)
        self.nest, self.vector = nest, nest.vector
        self.counters[CHUNK] = "%chunk"
        self.streams = nest.order[-1] == nest.vector and not nest.tiled
        calls = [x.op.removeprefix("libm.") for x in nest.exprs if x.is_call]
        self.inlines = len(calls) <= _MOST_INLINED and all(map(module.machine.has_its_own, calls))
        self.unmasked = {(x.data, x.args[1]) for x in nest.exprs if x.op == "load" and x.args[0].holds(True)}
        self._kept = len(nest.order) - len(nest.reduced)  # the depth at which the reduced loops start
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
        if self.nest.abreast > 1 and not masked:
            return self._abreast(stores, totals)
        known, loop = dict(self.values), self.nest.vector
        if masked:
            self.remaining = self.op(f"sub i64 {loop.extent}, {self.counters[loop]}")
            limit = self.splat(self.remaining, "i64")
            self.active = self.op(f"icmp slt {self.wide('i64')} {self.ramp(1)}, {limit}")
        totals = self._level(depth + 1, stores, totals)
        self.values, self.active = known, None
        return totals

    def _either_body(self, depth: int, totals: Carried) -> Carried:
        nest, is_interior, step = self.nest, "true", self.nest.steps[self.nest.vector]
        for loop, span in nest.interior.items():
            room = max(0, len(span) - (step - 1) * (loop == nest.vector))
            into = self.op(f"sub i64 {self.counters[loop]}, {span.start}")
            is_interior = self.op(f"and i1 {is_interior}, {self.op(f'icmp ult i64 {into}, {room}')}")
        fast, edge, join = self.name(), self.name(), self.name()
        weights = '!prof !{!"branch_weights", i32 1000, i32 1}'
        self.lines.append(f"br i1 {is_interior}, label %{fast}, label %{edge}, {weights}")

        def masked(counter: str, totals: Carried) -> Carried:
            self.counters[nest.vector] = counter
            return self._vector_body(depth, nest.stores, totals, masked=True)

        stores, start = nest.fast_stores or [], self.counters[nest.vector]
        self.begin(fast)
        first, a = self._vector_body(depth, stores, totals, masked=False), self.label
        self.lines.append(f"br label %{join}")
        self.begin(edge)
        if nest.abreast > 1:
            stop = self.least(self.op(f"add i64 {start}, {step}"), nest.vector.extent)
            second = self.loop(start, stop, self.lanes, totals, masked)
        else:  # some processors take ten times as long for a store under a mask
            second = self._vector_body(depth, nest.stores, totals, masked=nest.vector.extent % self.lanes > 0)
        b = self.label
        self.lines.append(f"br label %{join}")
        self.begin(join)
        pairs = zip(first, second, strict=True)
        return [(type, self.op(f"phi {type} [{x}, %{a}], [{y}, %{b}]")) for (type, x), (_, y) in pairs]

    def _abreast(self, stores: list[Store], totals: Carried) -> Carried:
        """Each step is made for all the vectors in turn. Their terms are joined first, and then the total."""
        loop, known, start = self.nest.vector, self.values, self.counters[self.nest.vector]
        shifts = range(0, self.nest.steps[loop], self.lanes)
        passes = [(dict(known), self.op(f"add nsw i64 {start}, {shift}")) for shift in shifts]

        def in_turn() -> Iterator[None]:
            for self.values, self.counters[loop] in passes:
                yield

        sums, waiting, joined = [x for x in stores if x.reduces], collections.defaultdict(list), list(totals)
        for at, store in enumerate(sums):
            waiting[store.value].append(at)
        exprs = reachable(roots(stores), looped=True, known=known)
        is_crowded = len({x for expr in exprs for x in expr.args if x in self.module.slots}) > _FEW_REGISTERS
        for expr in dict.fromkeys([*exprs, *waiting]):
            # Read here, an operand that the passes share keeps LLVM from sorting their steps apart again.
            for x in (x for x in expr.args if is_crowded and expr.loops and x in self.module.slots):
                value = self.op(f"load volatile {x.type}, ptr {self.pointer(self.slot(x))}")
                wide = self.splat(value, x.type)
                for values, _ in passes:
                    values.update({x: value, (x, "wide"): wide})
            for _ in in_turn() if expr.loops else ():
                self.compute([expr])
            for at in waiting.get(expr, ()):  # at once, which frees the registers
                terms = ""
                for _ in in_turn():
                    terms = self._joined(sums[at], terms)
                joined[at] = totals[at][0], self._combined(sums[at], totals[at][1], terms)
        for _ in in_turn():
            self.store_vectors([(x, self.use(x.value, wide=True)) for x in stores if not x.reduces])
        self.values, self.counters[loop] = known, start
        return joined

    def _innermost(self, stores: list[Store], totals: Carried) -> Carried:
        self.store_vectors([(x, self.use(x.value, wide=True)) for x in stores if not x.reduces])
        sums = [store for store in stores if store.reduces]
        return [(type, self._joined(store, total)) for store, (type, total) in zip(sums, totals, strict=True)]

    def _joined(self, store: Store, total: str) -> str:
        scalar = _total_type(store)
        type, term = self.wide(scalar), self.use(store.value, wide=True)
        if store.value.type == "float":  # a long sum would lose most of float32's digits
            term = self.op(f"fpext {self.wide('float')} {term} to {type}")
        if not total:
            return term
        is_product = store.value.op == "fmul" and store.value.loops and store.value.type == scalar
        if store.fused and store.mode == "sum" and is_product:
            factors = [(type, self.use(factor, wide=True)) for factor in store.value.args]
            new = self.call(type, f"llvm.fmuladd.{self.suffix(scalar, True)}", *factors, (type, total))
        else:
            new = self._combined(store, total, term)
        if self.active is None:
            return new
        return self.op(f"select {self.wide('i1')} {self.active}, {type} {new}, {type} {total}")

    def _combined(self, store: Store, total: str, term: str) -> str:
        scalar = _total_type(store)
        type, join, mask = self.wide(scalar), _REDUCERS[store.mode, scalar][1], self.wide("i1")
        new = self.op(f"{join} {type} {term}, {total}")
        if store.mode == "sum":
            return new
        # One instruction, which keeps a total that is NaN, and one more to take in a NaN.
        extreme = self.op(f"select {mask} {new}, {type} {term}, {type} {total}")
        is_nan = self.op(f"fcmp uno {type} {term}, {term}")
        return self.op(f"select {mask} {is_nan}, {type} {term}, {type} {extreme}")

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
        self.store_vectors(finished)


def _total_type(store: Store) -> str:
    return "double" if store.value.is_float else "i64"
