"""LLVM text for a loop, which calls the code of its body on each trip."""

from duals._native.codegen.body import INTERRUPTED, Body, Module
from duals._native.plan.buffers import Buffer
from duals._native.plan.loops import Repeat

# Work after which a loop lets Python handle its signals: some hundredths of a second. The work so far lies
# beside the flags, and goes into and out of the arena of each inner loop. It may start from any value.
_PATIENCE, _SPENT_AT = 1 << 26, 4


class RepeatBody(Body):
    def __init__(self, module: Module, repeat: Repeat) -> None:
        super().__init__(module)
        self._repeat, trip = repeat, repeat.trip
        self._frame = self.op(f"alloca ptr, i64 {trip.frame_size}", early=True)
        arena, (index, *carries) = self.base(repeat.arena), repeat.state
        self._put(0, arena)
        for place, buffer in zip(trip.inputs, (*repeat.state, *repeat.captures), strict=True):
            assert isinstance(buffer, Buffer)
            self._put(place, self.base(buffer))
        places = zip(carries, trip.inputs[1:], trip.results, strict=False)
        self._swapped = [(x, read, written) for x, read, written in places if x in repeat.spares]
        for buffer, _, written in self._swapped:
            self._put(written, self.base(repeat.spares[buffer]))
        outer, inner = (self.op(f"getelementptr i8, ptr {x}, i64 {_SPENT_AT}") for x in ("%arena", arena))
        self._store("i32", self._load("i32", outer), inner)
        stop = self._load("i64", self.base(repeat.stop))
        test, start, done = self.name(), self.name(), self.name()
        self._branch(
            self.op(f"icmp eq i16 {self._load('i16', '%arena')}, 0"), test, done
        )  # no guard has failed
        self.begin(test)
        at = self._load("i64", self.base(index))
        goes_on = self.op(f"icmp slt i64 {at}, {stop}")
        if repeat.exits:
            flag = self.op(f"icmp ne i8 {self._load('i8', self._get(trip.inputs[1]))}, 0")
            goes_on = self.op(f"and i1 {goes_on}, {flag}")
        self._branch(goes_on, start, done)
        self.begin(start)
        self._trip(at, inner, test, done)
        self.begin(done)
        self._store("i32", self._load("i32", inner), outer)
        for buffer, read, _ in self._swapped:
            self._bring_home(buffer, self._get(read))

    def _trip(self, at: str, spent: str, test: str, done: str) -> None:
        repeat, flags = self._repeat, "0"
        if repeat.trip.address:
            flags = self.op(f"call i16 inttoptr (i64 {repeat.trip.address} to ptr)(ptr {self._frame})")
        for _, read, written in self._swapped:
            old, new = self._get(read), self._get(written)
            self._put(read, new)
            self._put(written, old)
        self._store("i64", self.op(f"add i64 {at}, 1"), self.base(repeat.state[0]))
        own = min(repeat.trip_work, _PATIENCE)
        self._store("i32", total := self.op(f"add i32 {self._load('i32', spent)}, {own}"), spent)
        is_due = self.op(f"icmp uge i32 {total}, {_PATIENCE}")
        pause, poll, stop = self.name(), self.name(), self.name()
        has_failed = self.op(f"icmp ne i16 {flags}, 0")
        self._branch(self.op(f"or i1 {is_due}, {has_failed}"), pause, test)
        self.begin(pause)
        self._branch(has_failed, stop, poll)
        self.begin(poll)
        self._store("i32", "0", spent)
        self._branch(self.call("i1", "duals_is_interrupted"), stop, test)
        self.begin(stop)
        raised = self.op(f"select i1 {has_failed}, i16 {flags}, i16 {INTERRUPTED}")
        self._store("i16", raised, "%arena")
        self.lines.append(f"br label %{done}")

    def _bring_home(self, buffer: Buffer, current: str) -> None:
        """After an odd number of trips, the carry is in its spare."""
        move, onward, home = self.name(), self.name(), self.base(buffer)
        self._branch(self.op(f"icmp ne ptr {current}, {home}"), move, onward)
        self.begin(move)
        arguments = ("ptr", home), ("ptr", current), ("i64", str(buffer.nbytes)), ("i1", "false")
        self.call("void", "llvm.memcpy.p0.p0.i64", *arguments)
        self.lines.append(f"br label %{onward}")
        self.begin(onward)

    def _load(self, type: str, address: str) -> str:
        return self.op(f"load {type}, ptr {address}, align 1")

    def _store(self, type: str, value: str, address: str) -> None:
        self.lines.append(f"store {type} {value}, ptr {address}, align 1")

    def _get(self, place: int) -> str:
        return self._load("ptr", self.op(f"getelementptr ptr, ptr {self._frame}, i64 {place}"))

    def _put(self, place: int, pointer: str) -> None:
        self._store("ptr", pointer, self.op(f"getelementptr ptr, ptr {self._frame}, i64 {place}"))

    def _branch(self, condition: str, if_true: str, if_false: str) -> None:
        self.lines.append(f"br i1 {condition}, label %{if_true}, label %{if_false}")
