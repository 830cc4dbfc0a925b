"""LLVM text for a loop: the function that makes its trips, beside its body, and the call of that."""

from duals._native.codegen.body import INTERRUPTED, Body, Module
from duals._native.plan.loops import Repeat, Trip

# Work after which a loop lets Python handle its signals: some hundredths of a second. The work so far lies
# beside the flags, and goes into and out of the arena of each inner loop. It may start from any value.
_PATIENCE, _SPENT_AT = 1 << 26, 4
# Bytes up to which the loop keeps a value, and its arena, on the stack. LLVM can move that to registers.
_LOCAL, _LOCAL_ARENA = 128, 2048


class _Glue(Body):
    def _load(self, type: str, address: str) -> str:
        return self.op(f"load {type}, ptr {address}, align 1")

    def _store(self, type: str, value: str, address: str) -> None:
        self.lines.append(f"store {type} {value}, ptr {address}, align 1")

    def _get(self, frame: str, place: int) -> str:
        return self._load("ptr", self.op(f"getelementptr ptr, ptr {frame}, i64 {place}"))

    def _put(self, frame: str, place: int, pointer: str) -> None:
        self._store("ptr", pointer, self.op(f"getelementptr ptr, ptr {frame}, i64 {place}"))

    def _spent(self, arena: str) -> str:
        return self.op(f"getelementptr i8, ptr {arena}, i64 {_SPENT_AT}")

    def _copy(self, target: str, source: str, nbytes: int) -> None:
        arguments = ("ptr", target), ("ptr", source), ("i64", str(nbytes)), ("i1", "false")
        self.call("void", "llvm.memcpy.p0.p0.i64", *arguments)

    def _branch(self, condition: str, if_true: str, if_false: str) -> None:
        self.lines.append(f"br i1 {condition}, label %{if_true}, label %{if_false}")


class RepeatBody(_Glue):
    """Calls the function of `TripsBody`, unless there is no trip to make or a guard has failed."""

    def __init__(self, module: Module, repeat: Repeat) -> None:
        super().__init__(module)
        trip, stop = repeat.trip, self._load("i64", self.base(repeat.stop))
        is_due = self.op(f"icmp slt i64 {self._load('i64', self.base(repeat.state[0]))}, {stop}")
        is_sound = self.op(f"icmp eq i16 {self._load('i16', '%arena')}, 0")
        start, done = self.name(), self.name()
        self._branch(self.op(f"and i1 {is_due}, {is_sound}"), start, done)
        self.begin(start)
        frame = self.op(f"alloca [{trip.frame_size} x ptr]", early=True)
        self._put(frame, 0, arena := self.base(repeat.arena))
        for place, buffer in zip(trip.inputs, (*repeat.state, *repeat.captures), strict=True):
            self._put(frame, place, self.base(buffer))  # type: ignore[arg-type]
        for buffer, written in zip(repeat.state[1:], trip.results, strict=True):
            if buffer in repeat.spares and buffer.nbytes > _LOCAL:
                self._put(frame, written, self.base(repeat.spares[buffer]))
        self._copy(self._spent(arena), self._spent("%arena"), 4)
        arguments = f"ptr {frame}, i64 {stop}, i1 {str(repeat.exits).lower()}"
        self._store("i16", self.op(f"call i16 inttoptr (i64 {trip.address} to ptr)({arguments})"), "%arena")
        self._copy(self._spent("%arena"), self._spent(arena), 4)
        self.lines.append(f"br label %{done}")
        self.begin(done)


class TripsBody(_Glue):
    """``i16 trips(ptr given, i64 stop, i1 exits)``. It returns the flags, and updates the state."""

    def __init__(self, module: Module, trip: Trip) -> None:
        super().__init__(module)
        self._frame = frame = self.op(f"alloca [{trip.frame_size} x ptr]", early=True)
        given = arena = self._get("%given", 0)
        if trip.arena_bytes <= _LOCAL_ARENA:
            arena = self.op(f"alloca [{trip.arena_bytes} x i8], align 64", early=True)
            self._copy(self._spent(arena), self._spent(given), 4)
        self._put(frame, 0, arena)
        homes = [self._get("%given", place) for place in trip.inputs]
        for place, home, nbytes in zip(trip.inputs, homes, trip.sizes, strict=True):
            self._put(frame, place, own := self._local(nbytes) or home)
            if own != home:
                self._copy(own, home, nbytes)
        places = zip(trip.inputs[1:], trip.results, trip.sizes[1:], strict=False)
        self._swapped = [(read, written, nbytes) for read, written, nbytes in places if read != written]
        for _, written, nbytes in self._swapped:
            self._put(frame, written, self._local(nbytes) or self._get("%given", written))
        flags = self._trips(trip, self._spent(arena))
        if arena != given:
            self._copy(self._spent(given), self._spent(arena), 4)
        for place, home, nbytes in zip(trip.inputs[: 1 + len(trip.results)], homes, trip.sizes, strict=False):
            self._bring_home(home, self._get(frame, place), nbytes)
        self.lines.append(f"ret i16 {flags}")

    def _local(self, nbytes: int) -> str:
        return self.op(f"alloca [{nbytes} x i8], align 16", early=True) if nbytes <= _LOCAL else ""

    def _trips(self, trip: Trip, spent: str) -> str:
        frame, (test, over, poll, stop, done) = self._frame, (self.name() for _ in range(5))
        self.lines.append(f"br label %{test}")
        self.begin(test)
        at = self._load("i64", index := self._get(frame, trip.inputs[0]))
        self._leave_if(self.op(f"icmp sge i64 {at}, %stop"), over)
        if trip.results and trip.sizes[1] == 1:
            is_over = self.op(f"icmp eq i8 {self._load('i8', self._get(frame, trip.inputs[1]))}, 0")
            self._leave_if(self.op(f"and i1 %exits, {is_over}"), over)
        flags = self.op(f"call i16 @region0(ptr {frame})")
        for read, written, nbytes in self._swapped:
            old, new = self._get(frame, read), self._get(frame, written)
            if nbytes <= _LOCAL:
                self._copy(old, new, nbytes)
            else:
                self._put(frame, read, new)
                self._put(frame, written, old)
        self._store("i64", self.op(f"add i64 {at}, 1"), index)
        total = self.op(f"add i32 {self._load('i32', spent)}, {min(trip.own_work, _PATIENCE)}")
        self._store("i32", total, spent)
        self._leave_if(has_failed := self.op(f"icmp ne i16 {flags}, 0"), stop)
        self._leave_if(self.op(f"icmp uge i32 {total}, {_PATIENCE}"), poll)
        self.lines.append(f"br label %{test}")
        self.begin(poll)
        self._store("i32", "0", spent)
        self._branch(self.call("i1", "duals_is_interrupted"), stop, test)
        self.begin(stop)
        raised = self.op(f"select i1 {has_failed}, i16 {flags}, i16 {INTERRUPTED}")
        self.lines.append(f"br label %{done}")
        self.begin(over)
        self.lines.append(f"br label %{done}")
        self.begin(done)
        return self.op(f"phi i16 [0, %{over}], [{raised}, %{stop}]")

    def _leave_if(self, condition: str, label: str) -> None:
        """A jump of its own, which is seldom taken, costs less than joining the conditions."""
        self._branch(condition, label, onward := self.name())
        self.lines[-1] += ', !prof !{!"branch_weights", i32 1, i32 10000}'
        self.begin(onward)

    def _bring_home(self, home: str, current: str, nbytes: int) -> None:
        """After an odd number of trips, a large carry is in its spare."""
        if nbytes <= _LOCAL:
            return self._copy(home, current, nbytes)
        move, onward = self.name(), self.name()
        self._branch(self.op(f"icmp ne ptr {current}, {home}"), move, onward)
        self.begin(move)
        self._copy(home, current, nbytes)
        self.lines.append(f"br label %{onward}")
        self.begin(onward)
