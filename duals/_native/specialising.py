"""Tracing `f` for one call: which of the things that it reads become inputs, and what is checked of the rest.

Arrays and floats that have changed, large arrays, and ints that keep changing become inputs. `f` may not
take a stand-in in their place, so a trace that fails is tried again with fewer.
"""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from duals._adapt.runtime.calls import Adapted
from duals._array.foreign.operands import LABELS
from duals._array.trees import flatten, kinds_in, unflatten
from duals._array.trees.containers import PLAIN
from duals._core.conventions import without_native_entries
from duals._core.notes import Notes, Setting
from duals._native.capture.session import Capture, Confirmed, Seen, capturing, places_of
from duals._native.capture.sharing import require_unchanged
from duals._native.capture.state import SPECIAL
from duals._native.misses import Unrolling, Unsettled, Untraceable
from duals._native.run.engine import native_loops, tried
from duals._native.signature import Signature, is_count, is_input, is_object
from duals._native.state.copies import Copier
from duals._native.state.facts import Contents, Fact, Place, Slot
from duals._native.state.snapshot import Snapshot
from duals._native.state.walk import MOST_LEAVES
from duals._native.trace.interpreter import MOST_NODES, NEEDS_ADAPTING, Trace
from duals._native.trace.loops import UNDOUBTING, Bodies, Trust
from duals._native.trace.recording import TracedCall, record
from duals._transforms.running.attempts import Restart, attempts
from duals._tricks.callers import raise_if_signalled
from duals._tricks.caught_errors import Errors
from duals._tricks.trace_watch import Watch
from duals.errors import DualsError, DualsValueError

# Beyond these sizes, an array is read in place. Below, comparing it takes a few microseconds, and as a
# constant it gets the best layout once and for all. Indices and masks make much better code as constants.
_LARGE_FLOATS, _LARGE_OTHERS = 100_000, 1 << 24
_MOST_OBJECTS = 500  # entries of an array of objects, past which stand-ins for `f`'s data do not pay
_FEW_VALUES = 2  # an int that has had no more than these is a constant
NOTHING, LARGE, CHANGED, INTS = range(4)  # how much becomes an input, each with all before it


@dataclasses.dataclass
class Lessons:
    """What earlier traces for one signature have shown."""

    level: int = INTS
    adapts: bool = False  # whether `f` does with a stand-in what only `adapt` can follow
    captures: bool = True  # whether Python's loops may be recorded, which may have failed
    has_hidden_loops: bool = False  # in a library, where the code of `f` does not show them
    seen: Seen = dataclasses.field(default_factory=lambda: Seen(set(), {}))
    unrolled: dict[str, None] = dataclasses.field(default_factory=dict)  # each such loop, and why
    has_captured: bool = False  # so that an int is an input from its second value
    places: list[str] = dataclasses.field(default_factory=list)  # of those that the last trace has recorded
    guards_doubts: bool = True  # false once compiled code has rounded its way into a doubt of its own
    needs_values: bool = False  # of large steps and loops, which a trace otherwise skips
    has_loops: bool = False  # so that an int, which may count their trips, is an input from the start
    bodies: Bodies = dataclasses.field(default_factory=dict)  # until a variant has been made
    names: set[str] = dataclasses.field(default_factory=set)  # of methods that ran, though no code names them
    opened: set[type] = dataclasses.field(default_factory=set)  # records that duals itself has read whole
    changed: set[Place] = dataclasses.field(default_factory=set)
    settled: set[Place] = dataclasses.field(default_factory=set)  # of large arrays that are best constants
    ints: dict[Any, set[int]] = dataclasses.field(default_factory=dict)  # the values seen at each leaf

    def note_changes(self, facts: list[Fact]) -> None:
        broken = [fact for fact in facts if isinstance(fact, Slot | Contents) and not fact.holds()]
        arrays = {id(fact.holder) for fact in broken if isinstance(fact, Contents)}
        refilled = (fact for fact in facts if isinstance(fact, Slot) and id(fact.value) in arrays)
        self.changed |= {fact.place for fact in (*broken, *refilled) if isinstance(fact, Slot)}

    def counters(self, call: Signature) -> Iterator[int]:
        for at in call.places(is_count):
            seen = self.ints.setdefault((call.key, at), set())
            if len(seen) <= _FEW_VALUES:
                seen.add(call.leaves[at])
            if len(seen) > _FEW_VALUES or self.has_loops or (self.has_captured and len(seen) > 1):
                yield at

    def stop_capturing(self, reason: str) -> None:
        self.captures = False
        self.unrolled |= {f"the loop at {place}, since {reason}": None for place in self.places}


class Identities:
    """For an `f` that uses `is`: stand-ins are all distinct, from each other and from what `f` can reach."""

    def __init__(self, things: list[Any]) -> None:
        self._things = {id(x): x for x in things if is_input(x)}

    def are_distinct(self, *inputs: Any) -> bool:
        return len({id(x) for x in inputs} - self._things.keys()) == len(inputs)


class Specialisation(NamedTuple):
    call: Signature
    recording: TracedCall
    sources: list[Slot]  # of the call's values
    facts: list[Fact]
    identities: Identities | None
    told_apart: set[type]  # open classes of record whose instances `f` may compare by identity
    takes_alike: bool  # whether other objects in the same state would do as arguments
    level: int  # that this trace has used
    most: int  # and that it was allowed


def _stays_whole(x: Any) -> bool:
    is_plain = type(x) in PLAIN or (isinstance(x, tuple) and hasattr(x, "_fields"))
    return not is_plain or len(x) >= MOST_LEAVES


def _can_be_inputs(x: Any) -> bool:
    try:
        leaves, _ = flatten(x, _stays_whole)
    except DualsValueError:  # it contains itself
        return False
    has_numbers = any(is_input(leaf) or is_count(leaf) for leaf in leaves)
    return has_numbers and len(leaves) < MOST_LEAVES and not any(map(is_object, leaves))


def _is_large(x: Any) -> bool:
    if not isinstance(x, np.ndarray) or not is_input(x):
        return False
    return bool(x.nbytes > (_LARGE_FLOATS if x.dtype.kind in "fc" else _LARGE_OTHERS))


def specialise(f: Callable[..., Any], call: Signature, lessons: Lessons) -> Specialisation:
    """Raises `Untraceable`. Unless that has the results, nothing has happened to what `f` can reach."""
    try:
        return attempts(functools.partial(_attempt, f, call, lessons), most=lessons.level, warmed=set())
    except DualsValueError:  # the lessons stay, so a later call goes on from here
        raise Unsettled("each trace of it shows something new") from None


def _attempt(
    f: Callable[..., Any], call: Signature, lessons: Lessons, most: int, warmed: set[int]
) -> Specialisation:
    """`most` is the highest level allowed. At those that are `warmed`, a trace has filled a cache."""
    attempt = _Attempt(f, call, lessons, most)
    level = attempt.level
    try:
        traced = attempt.run()
        if attempt.has_cached() and (level != NOTHING or level not in warmed):
            # The next walk finds what has been cached. If that never ends, the keys are our own copies.
            raise Restart(most=level - 1 if level in warmed else most, warmed=warmed | {level})
        attempt.confirm()
    except Untraceable as error:
        if level != NOTHING and not error.results:
            raise Restart(most=level - 1) from None
        if error.results or not attempt.may_unroll:
            raise
        if lessons.places:
            raise Unrolling(str(error)) from None
        lessons.captures = False
        raise Restart(most=lessons.level) from None
    return traced


class _Attempt:
    def __init__(self, f: Callable[..., Any], call: Signature, lessons: Lessons, most: int) -> None:
        self._f, self._lessons, self._most, self._notes = f, lessons, most, Notes(Setting())
        self._args, self._kwargs, _ = unflatten(call.tree, call.leaves)
        given = [*self._args, *self._kwargs.values()]
        is_open = [isinstance(x, PLAIN) or type(x) in call.opens for x in given]
        self._roots = [f, *(x for x, opens in zip(given, is_open, strict=True) if not opens and is_object(x))]
        leaves, tree = flatten(list(itertools.compress(given, is_open)), None, call.opens)
        # Through a container's class, `f` can read class attributes and run methods.
        self._others = [*filter(is_object, leaves), *(kind for kind in kinds_in(tree) if kind not in PLAIN)]
        self._before = self._during = before = Snapshot(
            self._roots, self._others, lessons.names, lessons.opened
        )
        has_loops = lessons.has_hidden_loops or "loops" in before.asks
        self._capture = Capture(before, lessons.seen) if lessons.captures and has_loops else None
        self._adapts = lessons.adapts or self._capture is not None
        self._trace = trace = Trace(Trust() if lessons.guards_doubts else UNDOUBTING, lessons.bodies)
        trace.engine, trace.computes_all = functools.partial(tried, lessons.bodies), lessons.needs_values
        trace.unrolled = lessons.unrolled
        if not self._adapts:
            trace.lacks.add("adapting")
        if lessons.captures and not has_loops:
            trace.lacks.add("capture")
        slots = before.replaceable()
        places = lessons.changed if most >= CHANGED else ()
        changed = {x for x in slots if x.place in places and _can_be_inputs(x.value)}
        large = {x for x in slots if most >= LARGE and _is_large(x.value) and x.place not in lessons.settled}
        self._sources = before.sources([x for x in slots if x in changed or x in large])
        call = call.with_values([slot.value for slot in self._sources])
        counters = list(lessons.counters(call)) if most >= INTS else []
        self._call = call.with_inputs(counters)
        self.level = INTS if counters else CHANGED if changed else LARGE if self._sources else NOTHING
        self._trace.most_objects = _MOST_OBJECTS if self._sources else None
        self._quiet = [slot for slot in self._sources if slot.place not in lessons.changed]
        self._watch: Watch | None = None
        self._is_hopeless = False
        before.keep(self._sources)

    def _called(self, args: tuple[Any, ...], kwargs: dict[str, Any], values: tuple[Any, ...]) -> Any:
        f = self._f
        if values:
            copy = Copier(self._before, dict(zip((x.place for x in self._sources), values, strict=True)))
            f, args, kwargs = copy(f), tuple(map(copy, args)), {name: copy(x) for name, x in kwargs.items()}
            roots, lessons = list(map(copy, self._roots)), self._lessons
            self._during = Snapshot(roots, self._others, lessons.names, lessons.opened)
            self._during.keep()
        self._trace.pins_truths = "True" in self._during.asks
        self._trace.side_effects = {slot.place for slot in self._during.tallies()}
        self._trace.outside = self._during.found
        self._watch = Watch(self._during, self._trace.refuse, record.__module__)
        if capture := self._capture:
            capture.outside = self._during
        with self._running(capture), self._watch():
            result = (Adapted(f) if self._adapts else f)(*args, **kwargs)
        require_unchanged(capture.frozen if capture else [])
        return result

    @contextlib.contextmanager
    def _running(self, capture: Capture | None) -> Iterator[None]:
        with without_native_entries(), native_loops(self._lessons.bodies), capturing(capture):
            yield

    @property
    def has_captured(self) -> bool:
        return self._capture is not None and bool(self._capture.places)

    @property
    def may_unroll(self) -> bool:
        """Whether a trace that leaves all loops to Python may get further."""
        return self._capture is not None and not self._is_hopeless

    def run(self) -> Specialisation:
        call, sources = self._call, self._sources
        places = [slot for slot in sources for _ in flatten(slot.value, None)[0]]  # of the last leaves
        resting = {at for at, x in enumerate(places, len(call.leaves) - len(places)) if x in self._quiet}
        try:
            recording = record(self._trace, self._notes, self._called, call, resting)
            identities = self._identities()
            self._learn()
        except BaseException as error:
            self._during.undo(self._during.changes())
            if not isinstance(error, Exception):
                raise
            raise_if_signalled(error)
            self._learn()
            if isinstance(error, Untraceable):
                raise
            raise Untraceable(f"tracing it raised {error!r}") from None
        self._require_no_change(recording)
        if self._trace.pins_floats and self.level >= CHANGED:
            raise Untraceable("a float would need a variant for each value")
        objects = [*self._roots[1:], *self._others]
        is_returned = any(is_object(x) and x is y for x in objects for y in recording.leaves)
        takes_alike = identities is None and not is_returned and not self._before.knows_such(objects, self._f)
        found = self._facts(), identities, self._told_apart(), takes_alike
        return Specialisation(call, recording, sources, *found, self.level, self._most)

    def has_cached(self) -> bool:
        return self._during.has_cached()

    def _settled(self) -> list[Slot]:
        arrays = set(map(id, self._trace.resting.settled))
        return [slot for slot in self._quiet if id(slot.value) in arrays]

    def confirm(self) -> None:
        """Compare the trace with a plain call, if it has caught an error or left a doubt."""
        caught = self._watch.errors.seen if self._watch else []
        if not caught and not self._notes.doubts:
            return
        if self._notes.has_labels:
            raise Untraceable(f"{LABELS.what}. {LABELS.way_out.rstrip('.')}")
        results, f = [], self._f
        capture = Capture(self._before, self._lessons.seen) if self.has_captured and not caught else None
        if capture:
            capture.doubts, capture.awaited = places_of(self._notes), self._trace.unconfirmed
        try:
            with self._running(capture), Errors() as plain:
                if caught:
                    plain.start()
                results.append((Adapted(f) if capture else f)(*self._args, **self._kwargs))
        except Confirmed:
            self._before.undo(self._before.changes())
        except Exception as error:
            raise_if_signalled(error)
            if self._notes.doubts or isinstance(error, DualsError):  # as from the witness of a transform
                raise Untraceable(f"its plain call raises {type(error).__name__}") from None
        if caught and set(plain.seen) != set(caught):
            name, line, kind = next((x for x in caught if x not in plain.seen), caught[0])
            reason = f"{name} catches a {kind.__name__} at line {line} that only tracing it raises"
            self._lessons.level = max(self.level - 1, NOTHING)
            raise (Unsettled if self.level else Untraceable)(reason, *results)

    def _learn(self) -> None:
        """Restarts if the trace has met something that the next one can allow for. Raises if none can."""
        lessons, trace, during, watch = self._lessons, self._trace, self._during, self._watch
        if watch is None:
            return
        lessons.places = list(self._capture.places) if self._capture else []
        lessons.has_captured |= self.has_captured
        self._is_hopeless = len(trace.graph.nodes) > MOST_NODES
        if "capture" in trace.wants:
            lessons.has_hidden_loops = True
            raise Restart
        if "values" in trace.wants and not lessons.needs_values:
            lessons.needs_values = True
            raise Restart
        if trace.has_loops and not lessons.has_loops and not self.has_captured:
            lessons.has_loops = True
            if self._most >= INTS and self._call.places(is_count):
                raise Restart
        if trace.resting.is_a_burden and (fresh := {x.place for x in self._settled()} - lessons.settled):
            lessons.settled |= fresh
            raise Restart
        is_told = "dtype" in during.words or "identity" in during.asks or str(trace.refusal) == NEEDS_ADAPTING
        if (watch.asks_type or "adapting" in trace.wants) and not self._adapts:
            lessons.adapts = True
            raise Restart
        if fresh_kinds := trace.records & {type(x.thing) for x in during.found.values()} - lessons.opened:
            lessons.opened |= fresh_kinds
            raise Restart
        if self._notes.has_restarted:  # the next trace has no failed attempt in it
            raise Restart
        has_missed = self.has_captured and not watch.late <= SPECIAL  # methods that no recording has followed
        if watch.late and (self._sources or has_missed or ("True" in during.asks and not trace.pins_truths)):
            if watch.late <= lessons.names:
                raise Untraceable(f"it runs {min(watch.late)}, which it cannot reach by any name")
            lessons.names |= watch.late
            raise Restart
        if trace.has_objects and is_told:
            raise Untraceable(NEEDS_ADAPTING)

    def _identities(self) -> Identities | None:
        if "identity" not in self._during.asks:
            return None
        identities = Identities([x.value for x in self._before.facts(self._sources) if isinstance(x, Slot)])
        if not identities.are_distinct(*(self._call.leaves[at] for at in self._call.inputs)):
            raise Unsettled("it uses `is`, and one array or float reaches it in two ways")
        return identities

    def _told_apart(self) -> set[type]:
        kinds = [*kinds_in(self._call.tree), *(type(x.thing) for x in self._during.found.values())]
        several: list[Any] = [kind for kind in self._call.opens if kinds.count(kind) > 1]
        return {
            kind for kind in several if "identity" in self._during.asks or kind.__hash__ is object.__hash__
        }

    def _require_no_change(self, recording: TracedCall) -> None:
        during = self._during
        # A float that has left the trace may be in the log.
        if not (changes := during.changes()) and not (self._trace.pins_floats and during.has_logged()):
            return
        names = sorted(fact.name for fact in changes if isinstance(fact, Slot) and fact.name)
        what = "a random generator" if set(changes) & set(during.generators) else names[0] if names else ""
        reason = "it changes one of its arguments, or something else that it reads"
        reason += f" ({what})" if what else ""
        self._is_hopeless = True
        for place in self._capture.changing if self._capture else ():
            self._lessons.unrolled[f"the loop at {place}, which outlives the call"] = None
        has_caught = self._watch is not None and self._watch.errors.seen
        if (
            has_caught
            or self._trace.has_skipped
            or self._trace.has_recorded
            or (changes and self._sources)
            or during.has_kept_a_stand_in(changes)
        ):
            during.undo(changes)
            during.undo_tallies(during.moved_tallies())  # the plain call makes those again
            raise Unsettled(reason)
        raise Unsettled(reason, recording.result())

    def _facts(self) -> list[Fact]:
        before = self._before
        before.finish()  # a module that was loaded during the trace has its own state
        before.keep(self._sources)
        facts = before.checks(self._sources)
        for slot in self._settled():
            facts += [slot, contents := Contents(slot.value)]
            contents.keep()
        return facts
