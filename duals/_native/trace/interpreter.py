"""The tracing interpreter: it runs each operation, and records how it is lowered.

A large step or a loop is not run, and gives a hollow result. If Python then needs its entries, `f` is traced
again with all its values.
"""

import math
import warnings
from collections.abc import Container, Hashable
from typing import Any, Literal, NoReturn

import numpy as np

from duals._array.decisions import MANY_SIGNS
from duals._array.handle import unwrap, wrap
from duals._array.tracked import make_handle
from duals._core.conventions import error_state, errors_matter
from duals._core.forms import foresee, is_sampled
from duals._core.notes import Notes
from duals._core.operations import Operation
from duals._core.tags import Tag, Tracer, expect, peek, pin
from duals._core.types import Operands, Params, Value
from duals._native.ir.graph import BOOL, ROUNDINGS, VIEWS, Graph, GraphNode
from duals._native.ir.scalars import is_native
from duals._native.lowering.lower import lower
from duals._native.lowering.primitives import is_lowered
from duals._native.lowering.rewrites import reshaped
from duals._native.lowering.step import Nodes, Step
from duals._native.misses import Fault, Untraceable
from duals._native.trace import loops, weak
from duals._native.trace.patches import Patches
from duals._native.trace.resting import Resting
from duals._native.trace.traced import Traced, TracedObject
from duals._rules.constant import NO_ARRAY, isnan
from duals._rules.structure import anywhere
from duals._tricks.callers import is_in_a_solver

MOST_NODES = 300_000  # beyond this, compiling takes longer than it is likely to save
LARGE = 1 << 17  # entries, beyond which a step takes far longer than finding the form of its result
NEEDS_ADAPTING = (
    "np.array([a, b]) or np.asarray(x) gives an array of objects, where floats would act otherwise"
)
Want = Literal["values", "adapting", "capture"]
_REASONS: dict[Want, str] = {
    "values": "one of its steps needs the values themselves",
    "adapting": NEEDS_ADAPTING,
    "capture": "its loops are to be recorded",
}


class Trace(Tag):
    """The `engine` runs loops, if it `computes_all` values or comes to need them."""

    differentiates = False
    keeps_loops = True

    def __init__(self, trust: loops.Trust, bodies: loops.Bodies, is_a_body: bool = False) -> None:
        super().__init__(make_handle)
        self.graph, self.trust, self.bodies, self.resting = Graph(), trust, bodies, Resting()
        self.is_a_body = is_a_body  # of a loop, so that there are no values to be had

        # What the caller may set before `f` runs.
        self.engine: loops.Engine | None = None
        self.computes_all = False
        self.lacks: set[Want] = set()  # what another trace could have, besides values
        self.side_effects: Container[Hashable] = ()
        self.outside: Container[int] = ()  # the identities of the objects that were there before the call
        self.pins_truths = False  # whether a comparison of Python's numbers has to be a real bool
        self.most_objects: int | None = None  # in an array of objects
        self.signs: tuple[Value, ...] = ()  # in a body: see `loops.weighed`

        # What the run has shown.
        self.refusal: Untraceable | None = None  # kept here as well, in case f catches the exception
        self.wants: set[Want] = set()  # what the next trace must have to get further
        self.has_skipped = False  # whether any value is hollow
        self.has_loops = self.has_recorded = False
        self.has_objects = False  # whether an array of objects stands where the plain call has floats
        self.pins_floats = self.pins_ints = False  # whether the graph holds for just one value of some such
        self.unrolled: dict[str, None] = {}  # the loops that have run in Python, and why
        self.unconfirmed = 0  # transforms that have ended with a doubt
        self.doubts: dict[object, Value] = {}  # traced: whether the steps at each place leave one
        self.records: set[type] = set()  # the classes of those that have been taken apart

        self._signs_seen = self._decisions = 0
        self._expanding: set[Operation] = set()
        self._harmless: set[object] = set()  # states of np.errstate
        self._filters = warnings.filters[:1]

    def refuse(self, reason: str | Untraceable) -> NoReturn:
        self.refusal = self.refusal or (Untraceable(reason) if isinstance(reason, str) else reason)
        raise self.refusal

    give_up = refuse

    def want(self, what: Want) -> NoReturn:
        self.wants.add(what)
        self.refuse(_REASONS[what])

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

    @property
    def takes_formulas_on_trust(self) -> bool:
        return self.trust.formulas

    def look(self, tracer: Tracer) -> Value:
        return self.want("values") if tracer.is_hollow else tracer.primal

    def expect(self, tracer: Tracer, usual: bool) -> bool:
        if not tracer.is_hollow:
            return bool(self._pinned(tracer))
        self.graph.require(self.node(tracer), usual)
        return usual

    def note_sign(self, tracer: Tracer) -> None:
        self._signs_seen += 1
        if self.signs:
            self.signs = loops.weighed(tracer, *self.signs)
        elif self._signs_seen >= MANY_SIGNS and not self.is_a_body:
            self.want("values")

    def note_unconfirmed(self, notes: Notes) -> None:
        self.unconfirmed += 1

    def note_recording(self, is_a_map: bool) -> None:
        self.has_recorded, self.has_loops = True, self.has_loops or not is_a_map

    def note_unrolled(self, place: str, reason: str) -> None:
        if self.refusal:
            raise self.refusal
        self.unrolled[f"the loop at {place}, since {reason}"] = None

    def note_hidden_loop(self) -> None:
        if "capture" in self.lacks:
            self.want("capture")

    def is_side_effect(self, place: Hashable) -> bool:
        return place in self.side_effects

    def note_conversion(self) -> None:
        if "adapting" in self.lacks:
            self.want("adapting")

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
        if "adapting" in self.lacks and is_in_a_solver():
            self.want("adapting")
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
            graph.require(node, value)
        elif is_whole and not node.shape and is_native(node.dtype):
            graph.require(graph.add("equal", [node, graph.constant(value)], (), BOOL))
        else:
            self.pins_floats |= node.dtype.kind in "fc"
            graph.require(graph.add(_identical, [node, graph.constant(value)], (), BOOL))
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
            self.want("values")
        may_skip = not (must or self.computes_all or is_sampled(operation))
        try:
            if is_unknown or (may_skip and (operation.is_solver or math.prod(map(np.size, values)) > LARGE)):
                y = foresee(operation, values, params)
                if is_unknown or operation.is_solver or _is_large(operation, values, y):
                    self.has_skipped = True
                    return y, True
            return operation.evaluate(*values, **params), False
        except Exception as error:
            if is_unknown:
                self.wants.add("values")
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

    bilinear = general = record
    constant, weakened, control = weak.record, weak.weakened, loops.record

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
        before = self.refusal, self.pins_floats, self.has_objects, set(self.wants)
        self._expanding.add(operation)  # its code may call the ufunc that it stands for
        try:
            y = unwrap(operation.evaluate(*map(wrap, operands)))
        except Exception:
            y = None
        self._expanding.remove(operation)
        if self.owns(y) and len(self.graph.guards) == len(guards):
            return y
        self.graph.guards = guards
        self.refusal, self.pins_floats, self.has_objects, self.wants = before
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
