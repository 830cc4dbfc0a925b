"""The tracing interpreter: it runs each operation, and records how it is lowered.

A large step or a loop is not run, and gives a hollow result. If Python then needs its entries, `f` is traced
again with all its values.
"""

import math
import warnings
from collections.abc import Callable, Container, Hashable
from typing import Any, NoReturn

import numpy as np

from duals._array.decisions import MANY_SIGNS
from duals._array.handle import unwrap, wrap
from duals._array.tracked import make_handle
from duals._core.conventions import error_state, errors_matter
from duals._core.forms import foresee, is_sampled
from duals._core.notes import Notes
from duals._core.operations import Control, Operation
from duals._core.tags import Tag, Tracer, expect, peek, pin
from duals._core.types import Operands, Params, Value
from duals._loops.routine import form_of
from duals._loops.schedule import disowned
from duals._native.ir.graph import BOOL, ROUNDINGS, VIEWS, Body, Graph, GraphNode
from duals._native.ir.scalars import is_native
from duals._native.lowering.lower import lower
from duals._native.lowering.primitives import is_lowered
from duals._native.lowering.rewrites import reshaped
from duals._native.lowering.step import Nodes, Step
from duals._native.misses import Fault, Untraceable
from duals._native.trace import arms, loops, weak
from duals._native.trace.patches import Patches
from duals._native.trace.resting import Resting
from duals._native.trace.traced import Traced, TracedObject
from duals._rules.constant import NO_ARRAY, isnan
from duals._rules.structure import anywhere
from duals._tricks.callers import is_in_a_solver

MOST_NODES = 300_000  # beyond this, compiling takes longer than it is likely to save
LARGE = 1 << 17  # entries, beyond which a step takes far longer than finding the form of its result
_EARLY_TRIPS = 1000
Engine = Callable[[list[Value], Params, loops.Trust], tuple[Value, loops.Trust] | None]
NEEDS_ADAPTING = (
    "np.array([a, b]) or np.asarray(x) gives an array of objects, where floats would act otherwise"
)


class Trace(Tag):
    """The `engine` runs loops, if it `computes_all` values or comes to need them."""

    differentiates = False
    keeps_loops = True

    def __init__(
        self,
        may_adapt: bool = False,
        guards_doubts: bool = True,
        engine: Engine | None = None,
        computes_all: bool = False,
    ) -> None:
        super().__init__(make_handle)
        self._engine, self._idle_engine = engine if computes_all else None, engine
        self.trust = loops.Trust() if guards_doubts else loops.Trust(True, False, None)
        self.is_a_body = False  # of a loop, so that there are no values to be had
        self.has_skipped = False  # whether any value is hollow
        self.needs_values = False
        self.runs_whiles = False  # whether one is taken for an iteration, though it carries no derivative
        self.unconfirmed = 0  # transforms that have ended with a doubt
        self.has_loops = self.has_recorded = False
        self.bodies: dict[Hashable, Body] = {}  # of loops, which the traces for one call share
        self.unrolled: dict[str, None] = {}  # the loops that have run in Python, and why
        self.side_effects: Container[Hashable] = ()
        self.outside: Container[int] = ()  # the identities of the objects that were there before the call
        self.signs: tuple[Value, ...] = ()  # in a body: see `loops.weighed`
        self._signs_seen = self._decisions = 0
        self.graph = Graph()
        self.pins_floats = False  # whether the graph holds for just one value of some float
        self.pins_ints = False  # or of some int
        self.pins_truths = False  # whether a comparison of Python's numbers has to be a real bool
        self.has_objects = False  # whether an array of objects stands where the plain call has floats
        self.most_objects: int | None = None  # in such an array
        self._may_adapt = may_adapt
        self.wants_adapting = False  # for a conversion that adapted code would not make
        self.could_capture = self.wants_capture = False  # in another trace, since this one does not
        self.doubts: dict[object, Value] = {}  # traced: whether the steps at each place leave one
        self.refusal: Untraceable | None = None  # kept here as well, in case f catches the exception
        self.records: set[type] = set()  # the classes of those that have been taken apart
        self.resting = Resting()
        self._expanding: set[Operation] = set()
        self._harmless: set[object] = set()  # states of np.errstate
        self._filters = warnings.filters[:1]

    def refuse(self, reason: str | Untraceable) -> NoReturn:
        self.refusal = self.refusal or (Untraceable(reason) if isinstance(reason, str) else reason)
        raise self.refusal

    give_up = refuse

    def input(self, value: Value, is_resting: bool = False) -> Traced:
        is_weak = type(value) in (float, int)
        primal = np.array(value)[()] if is_weak else value
        primal = np.asarray(primal) if isinstance(primal, np.memmap) else primal
        node = self.graph.input(primal.shape, primal.dtype)
        node.weak = is_weak
        if primal.ndim > 1 and primal.size and is_native(primal.dtype):
            node = reshaped(self.graph, node, node.shape)  # a view, which may get a layout of its own
        if is_resting:
            self.resting.add(node, value)
        return Traced(self, primal, node, False)

    def for_a_body(self, trust: loops.Trust) -> "Trace":
        trace = Trace()
        trace.trust, trace.is_a_body, trace.bodies = trust, True, self.bodies
        return trace

    @property
    def takes_formulas_on_trust(self) -> bool:
        return self.trust.formulas

    def _need_values(self) -> NoReturn:
        self.needs_values = True
        self.refuse("one of its steps needs the values themselves")

    def look(self, tracer: Tracer) -> Value:
        return self._need_values() if tracer.is_hollow else tracer.primal

    def expect(self, tracer: Tracer, usual: bool) -> bool:
        if not tracer.is_hollow:
            return bool(self._pinned(tracer))
        node = self.node(tracer)
        self.graph.guards[node if usual else self.graph.add("logical_not", [node], (), BOOL)] = None
        return usual

    def note_sign(self, tracer: Tracer) -> None:
        self._signs_seen += 1
        if self.signs:
            self.signs = loops.weighed(tracer, *self.signs)
        elif self._signs_seen >= MANY_SIGNS and not self.is_a_body:
            self._need_values()

    def note_unconfirmed(self, notes: Notes) -> None:
        self.unconfirmed += 1

    def note_recording(self, is_a_map: bool) -> None:
        self.has_recorded, self.has_loops = True, self.has_loops or not is_a_map

    def note_unrolled(self, place: str, reason: str) -> None:
        if self.refusal:
            raise self.refusal
        self.unrolled[f"the loop at {place}, since {reason}"] = None

    def note_hidden_loop(self) -> None:
        if self.could_capture:
            self.wants_capture = True
            self.refuse("its loops are to be recorded")

    def is_side_effect(self, place: Hashable) -> bool:
        return place in self.side_effects

    def note_conversion(self) -> None:
        if self._may_adapt:
            self.wants_adapting = True
            self.refuse(NEEDS_ADAPTING)

    def note_change(self, thing: object) -> None:
        if id(thing) in self.outside:
            self.refuse(f"it writes to a {thing.__class__.__name__} that was made before the call")

    def note_record(self, kind: type) -> None:
        self.records.add(kind)

    def note_doubt(self, tracer: Tracer, place: object) -> None:
        if self.trust.guards(place) and not self.resting.has_all([self.node(tracer)]):
            self.doubts[place] = anywhere(tracer) | self.doubts.get(place, False)

    def guard_doubts(self, has_seen_a_pole: bool) -> None:
        """A later call must have no doubt at a line where this one, which gets a witness, has none."""
        self.graph.guards_poles = self.trust.no_poles and not has_seen_a_pole
        for mask in self.doubts.values():
            if not peek(mask):
                before = len(self.graph.guards)
                expect(mask, False)
                self.graph.doubts.update(list(self.graph.guards)[before:])

    def note_objects(self, tracer: Tracer) -> None:
        self.note_conversion()
        self.has_objects = True
        if self.most_objects is not None and tracer.size > self.most_objects:
            self.refuse("it turns a large array into objects")
        # Objects are compared in Python, where NaN does not spread, and NumPy takes them to be real.
        if tracer.dtype.kind == "c" or pin(anywhere(isnan(tracer))):
            self.refuse(NEEDS_ADAPTING)

    def node(self, x: Value) -> GraphNode:
        if not isinstance(x, Tracer):
            return self.graph.constant(x)
        if type(x) is not Traced or x.tag is not self:
            self.refuse("it closes over a number that carries a derivative")
        if x.patches is not None:
            x.node, x.patches = x.patches.joined(), None
        return x.node

    @property
    def progress(self) -> tuple[int, int]:
        """The steps so far, and the guards on truth values that Python has asked for."""
        return len(self.graph.nodes), self._decisions

    def pin(self, tracer: Tracer) -> Value:
        if self._may_adapt and is_in_a_solver():
            self.note_conversion()
        self._decisions += not self.resting.has_all([self.node(tracer)])
        return self._pinned(tracer)

    def _pinned(self, tracer: Tracer) -> Value:
        """The value, with a guard that later calls have the same one."""
        graph, node, value = self.graph, self.node(tracer), self.look(tracer)
        if self.resting.settle(node):
            return value
        self.pins_ints |= node.weak and node.dtype.kind == "i"
        is_whole = node.dtype.kind == "i" or (node.name in ROUNDINGS and not node.shape and value == value)
        if node.dtype == bool and not node.shape:
            guard = node if value else graph.add("logical_not", [node], (), BOOL)
        elif is_whole and not node.shape and is_native(node.dtype):
            guard = graph.add("equal", [node, graph.constant(value)], (), BOOL)
        else:
            self.pins_floats |= node.dtype.kind in "fc"
            guard = graph.add(_identical, [node, graph.constant(value)], (), BOOL)
        graph.guards[guard] = None
        return value

    def _evaluate(
        self, operation: Operation, operands: Operands, params: Params, must: bool = False
    ) -> tuple[Value, bool]:
        """The result, and whether it is hollow. It is not if it `must` be computed."""
        if len(self.graph.nodes) > MOST_NODES:
            self.refuse(f"it takes more than {MOST_NODES:,} steps, too many for compiling to pay")
        if self.resting.is_a_burden:
            self.refuse("it takes many steps on its data alone")
        if error_state.get() not in self._harmless:
            if errors_matter():
                self.refuse("it asks np.errstate for more than warnings")
            self._harmless.add(error_state.get())
        if (newest := warnings.filters[:1]) != self._filters and newest and newest[0][0] == "error":
            self.refuse("it turns warnings into errors")
        values: list[Value] = self.primals(operands)
        if operation.kind != "linear" or operation.coupling == "choice":
            values = [
                v.item() if type(x) is Traced and x.weak else v for x, v in zip(operands, values, strict=True)
            ]
        is_unknown = _has_hollow(operands)
        if is_unknown and params.get("gives") is NO_ARRAY:
            return NO_ARRAY, True
        if is_sampled(operation) and is_unknown and not self.is_a_body:
            self._need_values()
        may_skip = not (must or self._engine or is_sampled(operation))
        try:
            if is_unknown or (may_skip and (operation.is_solver or math.prod(map(np.size, values)) > LARGE)):
                y = foresee(operation, values, params)
                if is_unknown or operation.is_solver or _is_large(operation, values, y):
                    self.has_skipped = True
                    return y, True
            return operation.evaluate(*values, **params), False
        except Exception as error:
            self.needs_values |= is_unknown
            self.refusal = self.refusal or Untraceable(f"its path depends on catching {type(error).__name__}")
            raise

    def record(self, operation: Operation, operands: Operands, params: dict[str, Any]) -> Value:
        traced = [self.node(x) for x in operands if isinstance(x, Tracer)]
        is_resting = self.resting.has_all(traced) and not _has_hollow(operands)
        if is_resting and self.resting.spend(operation, traced):
            return self._evaluate(operation, operands, params, must=True)[0]
        if operation.driver and (y := loops.driven(self, operation.driver, operands, params)) is not None:
            return y
        args = list(map(self.node, operands))  # first, since the operation may overwrite an operand
        y, is_hollow = self._evaluate(operation, operands, params, must=is_resting)
        try:
            nodes = lower(Step(self, self.graph, operation, operands, args, params, y, is_hollow))
        except Untraceable:
            raise
        except Exception as error:  # the step itself has run
            self.refuse(Fault(error))
        result = self.traced(y, nodes, is_hollow)
        if is_resting and type(result) is Traced:
            self.resting.derive(result.node, traced)
        return result

    def traced(self, y: Value, nodes: Nodes, is_hollow: bool) -> Value:
        if isinstance(nodes, tuple):
            return tuple(self.traced(*pair, is_hollow) for pair in zip(y, nodes, strict=True))
        if nodes.dtype is None:
            return TracedObject(nodes, y)
        return Traced(self, np.array(y)[()] if type(y) in (bool, int, float) else y, nodes, is_hollow)

    def control(self, operation: Control, operands: Operands, params: Params) -> Value:
        params, trust = disowned(params), self.trust
        if self.is_a_body and params["most"] == 1 and arms.is_slight(params["body"]):
            return arms.without_a_branch(params["body"], params["exits"], *operands)
        body, self.has_loops = params["body"], True
        y = tuple(map(form_of, body.inputs[: 1 + len(body.outputs)]))
        if self._idle_engine and not self._engine and loops.is_an_iteration(body, params["exits"], trust):
            self._engine = self._need_values() if self.has_skipped else self._idle_engine
        elif self.runs_whiles and params["exits"] and params["most"] is None and not self.has_skipped:
            self._engine = self._idle_engine
        self.has_skipped |= not self._engine
        if not loops.can_compile(body):
            return self._as_a_call(operation, operands, params, y)
        if self._engine:
            y, trust = self._engine(self.primals(operands), params, trust) or self._fail(
                operation, operands, params
            )
            self.trust = self.trust._replace(witnessed=trust.witnessed)
        return self.traced(y, loops.lowered(self, operands, params, trust), not self._engine)

    def _as_a_call(self, operation: Control, operands: Operands, params: Params, y: Value) -> Value:
        """Python makes the trips. Only a run on the first call's values can show their doubts."""
        if self._engine:
            y = operation.evaluate(*self.primals(operands), **params)
        elif not self.is_a_body:
            self._need_values()
        step = Step(
            self, self.graph, operation, operands, list(map(self.node, operands)), params, y, not self._engine
        )
        return self.traced(y, lower(step), step.is_hollow)

    def _fail(self, operation: Control, operands: Operands, params: Params) -> NoReturn:
        """Some trip needs Python. If it is an early one, the caller unrolls the loop."""
        start, stop, *values = map(peek, operands)
        operation.evaluate(start, min(stop, start + _EARLY_TRIPS), *values, **params)
        self.refuse("a late trip of one of its loops raises an error, or needs special care")

    bilinear = general = record
    constant, weakened = weak.record, weak.weakened

    def elementwise(self, operation: Operation, operands: Operands, params: dict[str, Any]) -> Value:
        is_ours = not isinstance(operation.evaluate, np.ufunc)
        if is_ours and not is_lowered(operation) and operation not in self._expanding:
            expansion = self._expanded(operation, operands)
            if expansion is not None:
                return expansion
        return self.constant(operation, operands, params)

    def _expanded(self, operation: Operation, operands: Operands) -> Value:
        """Trace an operation's own NumPy code, if that needs no guard. Its steps then compile."""
        guards = dict(self.graph.guards)
        before = self.refusal, self.pins_floats, self.has_objects, self.wants_adapting, self.needs_values
        self._expanding.add(operation)  # its code may call the ufunc that it stands for
        try:
            y = unwrap(operation.evaluate(*map(wrap, operands)))
        except Exception:
            y = None
        self._expanding.remove(operation)
        if self.owns(y) and len(self.graph.guards) == len(guards):
            return y
        self.graph.guards = guards
        self.refusal, self.pins_floats, self.has_objects, self.wants_adapting, self.needs_values = before
        return None

    def linear(self, operation: Operation, operands: Operands, params: dict[str, Any]) -> Value:
        base: Value = operands[0]
        patches = base.patches if type(base) is Traced and base.tag is self else None
        if operation.name == "index" and patches is not None and patches.covers(params["key"]):
            y, is_hollow = self._evaluate(operation, operands, params)
            return Traced(self, y, patches.read(params["key"]), is_hollow)
        if operation.name == "update" and is_native(base.dtype) and base.size:
            if patches is None or not patches.covers(params["key"]):
                patches = Patches.begin(self.graph, self.node(base), params["key"])
            if patches is not None:
                part = self.node(operands[1])
                y, is_hollow = self._evaluate(operation, operands, params)
                patches.write(params["key"], part, params.get("add", False))
                return Traced(self, y, patches.base, is_hollow, patches)
        return self.record(operation, operands, params)


def _has_hollow(operands: Operands) -> bool:
    return any(type(x) is Traced and x.is_hollow for x in operands)


def _is_large(operation: Operation, values: list[Value], y: Value) -> bool:
    """Whether computing `y` would take much time or memory. A view or a write in place takes none."""
    if operation.name in VIEWS or operation.writes:
        return False
    read = () if operation.coupling == "move" else values
    return any(np.size(x) > LARGE for x in (*read, *(y if isinstance(y, tuple) else (y,))))


def _identical(a: Value, b: Value) -> bool:
    return bool(np.array_equal(a, b, equal_nan=True))
