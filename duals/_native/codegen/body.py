"""LLVM text for expressions and stores, on scalars or on vectors. No user's text ever gets into it."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from duals._native.codegen import exponentials
from duals._native.codegen.machine import Machine
from duals._native.ir.affine import Loop, Position, moved, scaled, step_of
from duals._native.ir.scalars import TYPES, Expr, literal
from duals._native.lowering.ufuncs import InnerLoop
from duals._native.plan.buffers import Buffer, Store
from duals._native.plan.fusion import Plan
from duals._native.plan.schedule import Schedule

# Bits of the flags that start the arena.
GUARD_FAILED, SAW_NAN, ON_A_TIE, INTERRUPTED = 1, 2, 4, 8

_SUFFIXES = {"double": "f64", "float": "f32", "i64": "i64", "i8": "i8"}
_SHORT_STEP = 4  # up to which loading a whole stretch beats a gather
_ROW = 128  # bytes for an operand of a ufunc, with a gap: NumPy changes its method for arrays that touch
_STREAMED, _AHEAD = 1 << 17, 2048  # bytes in a buffer that is worth prefetching, and how far ahead
_CASTS = ("fpext", "fptrunc", "zext", "sitofp", "uitofp", "fptosi")


def in_memory(buffer: Buffer) -> str:
    """The type of its entries."""
    return "i8" if buffer.dtype == bool else TYPES[buffer.dtype]


def _listed(args: Iterable[tuple[str, str]]) -> str:
    return ", ".join(f"{type} {value}" for type, value in args)


class Module:
    """What the functions of one program share."""

    def __init__(self, machine: Machine, schedule: Schedule, frame: dict[Buffer, int], plan: Plan) -> None:
        self.machine, self.frame, self.watches, self.branches = machine, frame, plan.watches, plan.branches
        self.slots, self.offsets = schedule.slots, schedule.offsets
        self.declarations: set[str] = set()
        self.on_vectors = {x.op for nest in schedule.nests for x in nest.exprs if nest.vector in x.loops}


class Body:
    """The code of one unit. Its frame holds pointers: the arena, then arrays.

    Inside the loop over `vector`, whatever depends on it is a vector, of which `active` lanes count.
    """

    def __init__(self, module: Module) -> None:
        self.module, self.lanes = module, module.machine.lanes
        self.pointers: dict[str, str] = {}  # names and instructions: all that ties the code to its data
        self.head: list[str] = []  # runs first, so all later code can use its values
        self.lines: list[str] = []
        self.label = "start"
        self.values: dict[Any, str] = {}
        self.counters: dict[Loop, str] = {}
        self.vector: Loop | None = None
        self.active: str | None = None  # None for all
        self.streams = False  # whether the innermost loop is the vector one, with one vector to a pass
        self.inlines = False  # whether our own exponentials are written out, which spares the registers
        self.unmasked: set[tuple[tuple[Buffer, Position], Expr]] = set()  # the places that all passes load
        self._early: dict[Any, str] = {}
        self._count = 0

    def text(self) -> str:
        """The instructions, which need ``%arena``, ``%chunk`` and the `pointers`."""
        return "\n".join([*self.head, "br label %start", "start:", *self.lines])

    def pointer(self, instruction: str) -> str:
        name = "%" + self.name()
        self.pointers[name] = instruction
        return name

    def name(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def op(self, instruction: str, early: bool = False) -> str:
        name = "%" + self.name()
        (self.head if early else self.lines).append(f"{name} = {instruction}")
        return name

    def begin(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label = label

    def wide(self, type: str, wide: bool = True) -> str:
        return f"<{self.lanes} x {type}>" if wide else type

    def suffix(self, type: str, wide: bool) -> str:
        return f"v{self.lanes}{_SUFFIXES[type]}" if wide else _SUFFIXES[type]

    def call(self, result: str, function: str, *args: tuple[str, str], flags: str = "") -> str:
        types = ", ".join(type for type, _ in args)
        self.module.declarations.add(f"declare {result} @{function}({types}) #1")
        instruction = f"call {flags} {result} @{function}({_listed(args)})"
        if result != "void":
            return self.op(instruction)
        self.lines.append(instruction)
        return ""

    def splat(self, value: str, type: str, early: bool = False) -> str:
        if not value.startswith("%"):
            return f"splat ({type} {value})"
        wide, picks = self.wide(type), self.wide("i32")
        first = self.op(f"insertelement {wide} poison, {type} {value}, i64 0", early)
        return self.op(f"shufflevector {wide} {first}, {wide} poison, {picks} zeroinitializer", early)

    def ramp(self, step: int) -> str:
        return f"<{', '.join(f'i64 {lane * step}' for lane in range(self.lanes))}>"

    def use(self, expr: Expr, wide: bool = False) -> str:
        """The value of `expr`, which has been computed here, or else is in its slot."""
        if expr.op == "const":
            value = literal(expr.data, expr.type)
        elif expr in self.values:
            value = self.values[expr]
        else:
            if expr not in self._early:
                place = self.pointer(self.slot(expr))
                self._early[expr] = self.op(f"load {expr.type}, ptr {place}", early=True)
            value = self._early[expr]
        if not wide or self.vector in expr.loops:
            return value
        made = self.values if expr in self.values else self._early
        if (expr, "wide") not in made:
            made[expr, "wide"] = self.splat(value, expr.type, early=made is self._early)
        return made[expr, "wide"]

    def slot(self, expr: Expr) -> str:
        """The instruction for its address."""
        return f"getelementptr i8, ptr %arena, i64 {self.module.slots[expr]}"

    def base(self, buffer: Buffer) -> str:
        if (buffer := buffer.memory) not in self._early:
            if buffer.kind == "constant":
                instruction = f"inttoptr i64 {buffer.data.ctypes.data} to ptr"
            elif buffer.kind == "scratch":
                instruction = f"getelementptr i8, ptr %arena, i64 {self.module.offsets[buffer]}"
            else:
                place = self.pointer(f"getelementptr ptr, ptr %frame, i64 {self.module.frame[buffer]}")
                instruction = f"load ptr, ptr {place}"
            self._early[buffer] = self.pointer(instruction)
            if buffer.reuse:
                count, nbytes = buffer.reuse
                room = self.op(f"udiv i64 %chunk, {count}", early=True)
                moved = self.op(f"sub i64 {room}, %chunk", early=True)
                instruction = f"getelementptr [{nbytes} x i8], ptr {self._early[buffer]}, i64 {moved}"
                self._early[buffer] = self.op(instruction, early=True)
        return self._early[buffer]

    def position(self, position: Position) -> str:
        """Its value in the first lane."""
        if isinstance(position, int):
            return str(position)
        total = str(position.offset)
        for loop, step in position.terms:
            term = self.counters[loop] if step == 1 else self.op(f"mul nsw i64 {self.counters[loop]}, {step}")
            total = term if total == "0" else self.op(f"add nsw i64 {term}, {total}")
        return total

    def positions(self, position: Position) -> str:
        """Its value in every lane."""
        assert self.vector is not None
        first = self.splat(self.position(position), "i64")
        return self.op(f"add {self.wide('i64')} {first}, {self.ramp(step_of(position, self.vector))}")

    def address(self, buffer: Buffer, offset: str) -> str:
        return self.op(f"getelementptr {in_memory(buffer)}, ptr {self.base(buffer)}, i64 {offset}")

    def compute(self, exprs: Iterable[Expr]) -> None:
        for expr in exprs:
            if expr not in self.values:
                self.values[expr] = self._compute(expr, self.vector in expr.loops)

    def _compute(self, expr: Expr, wide: bool) -> str:
        op = expr.op
        if op == "load":
            loaded = self._load_vector(expr) if wide else self._load_scalar(expr)
            if expr.type != "i1":
                return loaded
            return self.op(f"icmp ne {self.wide('i8', wide)} {loaded}, zeroinitializer")
        if op == "inside":
            position, start, stop = expr.data
            shifted, size = position._replace(offset=position.offset - start), stop - start
            if wide:
                return self.op(f"icmp ult {self.wide('i64')} {self.positions(shifted)}, splat (i64 {size})")
            return self.op(f"icmp ult i64 {self.position(shifted)}, {size}")
        args = [(self.wide(arg.type, wide), self.use(arg, wide)) for arg in expr.args]
        result = self.wide(expr.type, wide)
        if op.startswith("llvm."):
            return self.call(result, f"{op}.{self.suffix(expr.type, wide)}", *args)
        if op.startswith("libm."):
            return self._math_vector(op[5:], args) if wide else self._math_scalar(op, args)
        if op == "ufunc":
            return self._inner_loop(expr.data, result, self.lanes if wide else 1, args)
        if op == "select":
            return self.op(f"select {_listed(args)}")
        tail = f" to {result}" if op in _CASTS else ""
        return self.op(f"{op} {args[0][0]} {', '.join(value for _, value in args)}{tail}")

    def _math_scalar(self, op: str, args: list[tuple[str, str]]) -> str:
        """The two libraries differ in their last bits, so a program takes each function from just one."""
        symbol = op in self.module.on_vectors and self.module.machine.vector_function(op[5:], len(args))
        if not symbol:
            return self.call("double", op[5:], *args)
        type = self.wide("double")
        result = self.call(type, symbol, *((type, self.splat(value, "double")) for _, value in args))
        return self.op(f"extractelement {type} {result}, i64 0")

    def _inner_loop(self, loop: InnerLoop, type: str, count: int, args: list[tuple[str, str]]) -> str:
        """Call ``loop(places, &count, steps, data)`` on the stack, where all such calls share their room."""
        if "room" not in self._early:
            self._early["room"] = self.op(f"alloca [{4 * _ROW} x i8], align 64", early=True)
        room = self._early["room"]
        rows = [self.op(f"getelementptr i8, ptr {room}, i64 {_ROW * at}") for at in range(1, len(args) + 2)]
        words = [*(f"ptr {row}" for row in rows), *(f"i64 {n}" for n in (*loop.steps, count))]
        table = [self.op(f"getelementptr i64, ptr {room}, i64 {at}") for at in range(len(words))]
        stored = zip([*words, *(f"{type} {value}" for _, value in args)], [*table, *rows[:-1]], strict=True)
        self.lines += [f"store {value}, ptr {place}" for value, place in stored]
        function, data = (self.op(f"inttoptr i64 {address} to ptr") for address in (loop.function, loop.data))
        length, steps = table[-1], table[len(rows)]
        self.lines.append(f"call void {function}(ptr {room}, ptr {length}, ptr {steps}, ptr {data})")
        return self.op(f"load {type}, ptr {rows[-1]}")

    def _math_vector(self, name: str, args: list[tuple[str, str]]) -> str:
        type = args[0][0]
        if self.active is not None:  # a spare lane must not send the library down its slow path
            tame = f"select {self.wide('i1')} {self.active}, {type} {{}}, {type} splat (double 0.5)"
            args = [(type, self.op(tame.format(value))) for _, value in args]
        if self.inlines:
            return exponentials.Writer(self.lanes, self.op).write(name, args[0][1])
        symbol = self.module.machine.vector_function(name, len(args))
        if symbol is not None:
            return self.call(type, symbol, *args)
        result = "poison"
        for lane in range(self.lanes):
            parts = [("double", self.op(f"extractelement {type} {value}, i64 {lane}")) for _, value in args]
            y = self.call("double", name, *parts)
            result = self.op(f"insertelement {type} {result}, double {y}, i64 {lane}")
        return result

    def scalar_offset(self, offset: Position, further: Expr) -> str:
        total = self.position(offset)
        return total if further.holds(0) else self.op(f"add i64 {total}, {self.use(further)}")

    def _load_scalar(self, expr: Expr) -> str:
        (buffer, offset), (mask, further), type = expr.data, expr.args, in_memory(expr.data[0])
        total = self.scalar_offset(offset, further)
        if not mask.holds(True):
            total = self.op(f"select i1 {self.use(mask)}, i64 {total}, i64 0")
        return self.op(f"load {type}, ptr {self.address(buffer, total)}, align 1")

    def _load_vector(self, expr: Expr) -> str:
        assert self.vector is not None
        (buffer, offset), (mask, further), type = expr.data, expr.args, in_memory(expr.data[0])
        lanes = self.active
        if not mask.holds(True):
            wanted = self.use(mask, wide=True)
            lanes = wanted if lanes is None else self.op(f"and {self.wide('i1')} {lanes}, {wanted}")
        step = 0 if self.vector in further.loops else step_of(offset, self.vector)
        if step == 1:
            address = self.address(buffer, self.scalar_offset(offset, further))
            self.prefetch(buffer, address, writes=False)
            return self.load_lanes(address, type, lanes)
        if 0 < abs(step) <= _SHORT_STEP:
            least = self.scalar_offset(scaled(offset, 1, min(0, step * (self.lanes - 1))), further)
            return self._load_spaced(self.address(buffer, least), type, step, lanes)
        if lanes is None and (paired := self._load_paired(buffer, offset, further)):
            return paired
        offsets = self.positions(offset)
        if not further.holds(0):
            offsets = self.op(f"add {self.wide('i64')} {offsets}, {self.use(further, wide=True)}")
        places = self.op(f"getelementptr {type}, ptr {self.base(buffer)}, {self.wide('i64')} {offsets}")
        function = f"llvm.masked.gather.{self.suffix(type, True)}.v{self.lanes}p0"
        return self._masked(function, (self.wide("ptr"), places), type, lanes or "splat (i1 true)")

    def _load_paired(self, buffer: Buffer, offset: Position, further: Expr) -> str | None:
        """Two neighbours in each lane's row take one load, which beats two gathers."""
        second = (offset if isinstance(offset, int) else offset.offset) % 2
        first, type = scaled(offset, 1, -second), in_memory(buffer)
        if ((buffer, scaled(first, 1, 1 - second)), further) not in self.unmasked:
            return None
        if (key := (buffer, first, further)) not in self.values:
            places = (self.address(buffer, self.offset_in(x, first, further)) for x in range(self.lanes))
            pairs = [self.op(f"load <2 x {type}>, ptr {place}, align 1") for place in places]
            self.values[key] = self.joined(pairs[::2] + pairs[1::2], 2, type)
        picks = [lane - lane % 2 + lane % 2 * self.lanes + second for lane in range(self.lanes)]
        return self.shuffle(2 * self.lanes, type, picks, self.values[key])

    def offset_in(self, lane: int, offset: Position, further: Expr) -> str:
        assert self.vector is not None
        offset = moved(offset, {self.vector: lane})
        if self.vector not in further.loops:
            return self.scalar_offset(offset, further)
        own = self.op(f"extractelement {self.wide('i64')} {self.use(further)}, i64 {lane}")
        return self.op(f"add i64 {own}, {self.position(offset)}")

    def joined(self, parts: list[str], length: int, type: str) -> str:
        """Vectors of this `length` end to end, padded to a power of two of them."""
        while len(parts) > 1:
            pairs = itertools.zip_longest(parts[::2], parts[1::2], fillvalue="poison")
            parts = [self.shuffle(length, type, range(2 * length), *pair) for pair in pairs]
            length *= 2
        return parts[0]

    def prefetch(self, buffer: Buffer, address: str, writes: bool) -> None:
        """The processor's own prefetching stops at each page. This cannot fault, even past the end."""
        if self.streams and buffer.nbytes > _STREAMED:
            ahead = self.op(f"getelementptr i8, ptr {address}, i64 {_AHEAD}")
            hints = (("i32", str(hint)) for hint in (int(writes), 3, 1))  # keep it close; it is data
            self.call("void", "llvm.prefetch.p0", ("ptr", ahead), *hints)

    def load_lanes(self, address: str, type: str, lanes: str | None) -> str:
        if lanes is None:
            return self.op(f"load {self.wide(type)}, ptr {address}, align 1")
        return self._masked(f"llvm.masked.load.{self.suffix(type, True)}.p0", ("ptr", address), type, lanes)

    def _load_spaced(self, address: str, type: str, step: int, lanes: str | None) -> str:
        """Load the stretch from `address` that holds the lanes, and pick them out of it."""
        length = abs(step) * self.lanes
        places = range(0, length, abs(step))[:: 1 if step > 0 else -1]
        owners = [places.index(at) if at in places else self.lanes for at in range(length)]
        wanted = self.shuffle(self.lanes, "i1", owners, lanes or "splat (i1 true)")
        function = f"llvm.masked.load.v{length}{_SUFFIXES[type]}.p0"
        stretch = self._masked(function, ("ptr", address), type, wanted, length)
        return self.shuffle(length, type, places, stretch)

    def _masked(self, function: str, source: tuple[str, str], type: str, lanes: str, length: int = 0) -> str:
        wide, mask = (f"<{length or self.lanes} x {scalar}>" for scalar in (type, "i1"))
        alignment = ("i32", "1" if type == "i8" else "4" if type == "float" else "8")
        return self.call(wide, function, source, alignment, (mask, lanes), (wide, "zeroinitializer"))

    def store_lanes(self, address: str, type: str, value: str, lanes: str | None, length: int) -> None:
        wide = f"<{length} x {type}>"
        if lanes is None:
            self.lines.append(f"store {wide} {value}, ptr {address}, align 1")
            return
        function, mask = f"llvm.masked.store.v{length}{_SUFFIXES[type]}.p0", f"<{length} x i1>"
        self.call("void", function, (wide, value), ("ptr", address), ("i32", "1"), (mask, lanes))

    def shuffle(
        self, length: int, type: str, picks: Sequence[int], first: str, second: str = "zeroinitializer"
    ) -> str:
        """The entries `picks` of two vectors of this `length` laid end to end."""
        wide, order = f"<{length} x {type}>", ", ".join(f"i32 {pick}" for pick in picks)
        return self.op(f"shufflevector {wide} {first}, {wide} {second}, <{len(picks)} x i32> <{order}>")

    def stored(self, value: str, type: str, wide: bool) -> str:
        """`value` in the form that memory holds."""
        if type != "i1":
            return value
        return self.op(f"zext {self.wide(type, wide)} {value} to {self.wide('i8', wide)}")

    def put(self, store: Store, value: str, offset: str) -> None:
        """Store one scalar, given in the form that memory holds."""
        type, address = in_memory(store.buffer), self.address(store.buffer, offset)
        if store.mode == "add":
            old = self.op(f"load {type}, ptr {address}, align 1")
            value = self.op(f"{'fadd' if store.value.is_float else 'add'} {type} {old}, {value}")
        self.lines.append(f"store {type} {value}, ptr {address}, align 1")

    def is_watched(self, store: Store) -> bool:
        may_be_nan = store.value.is_float and store.value.op != "const"
        return self.module.watches and store.buffer.is_result and may_be_nan

    def raise_flag(self, bit: int, condition: str) -> None:
        """Set a bit of the arena's flags if `condition`."""
        raised, onward = self.name(), self.name()
        self.lines.append(f"br i1 {condition}, label %{raised}, label %{onward}")
        self.begin(raised)
        if self.vector is None:  # straight code has one thread
            flags = self.op(f"or i16 {self.op('load i16, ptr %arena')}, {bit}")
            self.lines.append(f"store i16 {flags}, ptr %arena")
        else:
            self.op(f"atomicrmw or ptr %arena, i16 {bit} monotonic, align 2")
        self.lines.append(f"br label %{onward}")
        self.begin(onward)
