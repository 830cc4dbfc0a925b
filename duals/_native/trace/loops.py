"""A loop in a trace. Its body gets a trace of its own, which has no values, and then a graph of its own."""

import contextlib
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from duals._array.decisions import MARGIN, has_shrunk, weigh_size
from duals._core.conventions import POLE, doubt_if, quiet
from duals._core.notes import Doubt, unwitnessed
from duals._core.operations import Control, Rule
from duals._core.tags import peek
from duals._core.types import Operands, Params, Value
from duals._loops.constants import is_unset
from duals._loops.routine import Routine, Variable, form_of
from duals._loops.schedule import call, disowned
from duals._loops.staging import Abandoned, doubted
from duals._native.ir.graph import BOOL, DOUBLE, Body, GraphNode, hashable, repeat
from duals._native.ir.scalars import is_native
from duals._native.lowering import widths
from duals._native.lowering.lower import lower
from duals._native.lowering.primitives import is_inexact
from duals._native.lowering.step import Step
from duals._native.trace import arms
from duals._rules.arithmetic import without_repeats
from duals._rules.piecewise import absolute, maximum
from duals._rules.reductions import amax
from duals._rules.structure import converted, where

if TYPE_CHECKING:
    from duals._native.trace.interpreter import Trace


_SIGNS = MARGIN, "a test of a sign in a loop"
_EARLY_TRIPS = 1000


class Trust(NamedTuple):
    """What the code of a loop assumes of every trip, under a guard."""

    formulas: bool = True  # that its small matrices are far from singular, and the like
    no_poles: bool = True  # that no zero beats an infinity
    witnessed: frozenset[Any] | None = frozenset()  # the places whose doubts need no guard, or all
    is_driving: bool = False  # that it is a solver's driver, whose decisions need not be the plain call's

    def guards(self, place: Hashable) -> bool:
        return self.witnessed is not None and place not in self.witnessed


UNDOUBTING = Trust(True, False, None)  # for steps whose doubts need no guard, such as those of a solver
Bodies = dict[Hashable, Body]  # of loops, which the traces for one call share
Engine = Callable[[list[Value], Params, Trust], tuple[Value, Trust] | None]


def record(trace: "Trace", operation: Control, operands: Operands, params: Params) -> Value:
    params, trust = disowned(params), trace.trust
    body, exits = params["body"], params["exits"]
    if trace.is_a_body and params["most"] == 1 and arms.is_slight(body):
        return arms.without_a_branch(body, exits, *operands)
    if trace.engine and not trace.computes_all and _is_an_iteration(body, exits, trust):
        if trace.has_skipped:
            trace.want("values")
        trace.computes_all = True
    is_hollow = not trace.computes_all
    trace.has_loops, trace.has_skipped = True, trace.has_skipped or is_hollow
    y = tuple(map(form_of, body.inputs[: 1 + len(body.outputs)]))
    if not can_compile(body):
        return _as_a_call(trace, operation, operands, params, y)
    if trace.engine and trace.computes_all:
        found = trace.engine(trace.primals(operands), params, trust)
        y, trust = found or _fail(trace, operation, operands, params)
        trace.trust = trace.trust._replace(witnessed=trust.witnessed)
    return trace.traced(y, _lowered(trace, operands, params, trust), is_hollow)


def _as_a_call(trace: "Trace", operation: Control, operands: Operands, params: Params, y: Value) -> Value:
    """Python makes the trips. Only a run on the first call's values can show their doubts."""
    if trace.computes_all:
        y = operation.evaluate(*trace.primals(operands), **params)
    elif not trace.is_a_body:
        trace.want("values")
    args, is_hollow = list(map(trace.node, operands)), not trace.computes_all
    nodes = lower(Step(trace, trace.graph, operation, operands, args, params, y, is_hollow))
    return trace.traced(y, nodes, is_hollow)


def _fail(trace: "Trace", operation: Control, operands: Operands, params: Params) -> NoReturn:
    """Some trip needs Python. If it is an early one, the caller unrolls the loop."""
    start, stop, *values = map(peek, operands)
    operation.evaluate(start, min(stop, start + _EARLY_TRIPS), *values, **params)
    trace.refuse("a late trip of one of its loops raises an error, or needs special care")


def _weighs_signs(routine: Routine, trust: Trust) -> bool:
    return trust.guards(_SIGNS) and any(step.operation is weigh_size for step in routine.all_steps())


def _is_an_iteration(routine: Routine, exits: bool, trust: Trust) -> bool:
    """Whether it may end on a test within a tolerance. Only a run can show which doubts that leaves."""
    places = (step.params["place"] for step in routine.steps if step.operation is doubted)
    inner = ((x.body, exits or x.params["exits"]) for x in routine.steps if x.body)
    is_near = exits and any(place[0] is MARGIN and trust.guards(place) for place in places)
    return is_near or any(_is_an_iteration(*pair, trust) for pair in inner)


def weighed(x: Value, count: Value, largest: Value) -> tuple[Value, Value]:
    """Two hidden carries keep what a plain call notes of the numbers that it tests for their sign."""
    size = converted(amax(absolute(x), axes=tuple(range(-x.ndim, 0))) if x.ndim else absolute(x), DOUBLE)
    doubt_if(has_shrunk(size, count, largest), *_SIGNS)
    return count + 1.0, maximum(largest, where(size < np.inf, size, 0.0))


def can_compile(routine: Routine) -> bool:
    return all(x.size and all(map(is_native, widths.dtypes(x.dtype))) for x in routine.carries)


def _outline(routine: Routine) -> Hashable:
    """Equal for routines that compute the same, as when `f` runs again or calls a loop many times."""
    numbers = {x: at for at, x in enumerate(routine.inputs)}

    def operand(x: Value) -> Any:
        if type(x) is Variable:
            return numbers.setdefault(x, len(numbers)), x.shape, x.dtype
        distinct = without_repeats(array := np.asarray(x))
        return type(x), array.shape, array.dtype, is_unset(x), distinct.shape, distinct.tobytes()

    def param(x: Any) -> Hashable:
        return (
            _outline(x)
            if type(x) is Routine
            else x
            if isinstance(x, tuple) and Doubt in map(type, x)
            else hashable(x)
        )

    if "outline" not in routine.derived:
        steps = tuple(
            (
                step.operation,
                *map(operand, (*step.operands, *step.results)),
                *((name, param(x)) for name, x in step.params.items()),
            )
            for step in routine.steps
        )
        routine.derived["outline"] = (
            steps,
            *(tuple(map(operand, xs)) for xs in (routine.inputs, routine.outputs)),
        )
    return routine.derived["outline"]  # type: ignore[no-any-return]


def unknown(trace: "Trace", like: Variable) -> Value:
    inputs = [trace.graph.input(like.shape, dtype) for dtype in widths.dtypes(like.dtype)]
    return trace.traced(form_of(like), widths.joined(trace.graph, inputs, like.dtype), is_hollow=True)


def _body(parent: "Trace", routine: Routine, trust: Trust) -> Body:
    if trust.witnessed:  # a body that has none of those doubts need not be compiled again
        own = {
            x.params.get("place", _SIGNS) for x in routine.all_steps() if x.operation in (doubted, weigh_size)
        }
        trust = trust._replace(witnessed=frozenset(x for x in trust.witnessed if x in own or x[0] is POLE))
    if (key := (_outline(routine), trust)) in parent.bodies:
        return parent.bodies[key]
    count = 1 + len(routine.outputs)
    with type(parent)(trust, parent.bodies, is_a_body=True) as trace:
        graph = trace.graph
        given = [unknown(trace, x) for x in routine.inputs[:count]]
        trace.signs = tuple(
            unknown(trace, x) for x in [Variable((), DOUBLE)] * 2 * _weighs_signs(routine, trust)
        )
        given += [unknown(trace, x) for x in routine.inputs[count:]]
        with graph.standing_in() if trust.is_driving else contextlib.nullcontext():
            outputs = [*quiet().run(call, routine, given), *trace.signs]
        results = [x for y in outputs for x in widths.split(graph, trace.node(y))]
        for mask in trace.doubts.values():  # a further carry says whether any trip has had it
            flag = unknown(trace, Variable((), BOOL))
            graph.inputs.insert(1 + len(results), graph.inputs.pop())
            results.append(trace.node(flag | mask))
            graph.doubts.add(results[-1])
        graph.guards_poles = trust.no_poles
    graph.carried = dict(zip(graph.inputs[1:], results, strict=False))
    graph.is_a_drivers = trust.is_driving
    return parent.bodies.setdefault(key, Body(graph, results, routine, list(trace.doubts)))


def _rounds_otherwise(body: Body) -> list[bool]:
    """For each carry, whether its last bits may not be NumPy's."""
    graph, found, before = body.graph, set[GraphNode](), -1
    while len(found) > before:
        before = len(found)
        for node in body.live:
            is_source = node in graph.stand_ins or node.name == "sum" or is_inexact(node)
            if node.dtype is None or node.dtype.kind in "fc":
                found.update(
                    [node] * (is_source or not found.isdisjoint((*node.args, graph.carried.get(node))))
                )
    return [x in found for x in body.results]


def _whole(node: GraphNode) -> GraphNode:
    """A loop reads its captures in C order, where a reshape changes nothing."""
    return _whole(node.args[0]) if node.name == "reshape" and node.native else node


def _lowered(trace: "Trace", operands: Operands, params: Params, trust: Trust) -> tuple[GraphNode, ...]:
    """A node for the index at which the loop ends, and one for each carry."""
    graph, routine = trace.graph, params["body"]
    body, count = _body(trace, routine, trust), 2 + len(routine.outputs)
    given: list[Any] = list(operands)
    if weighs := _weighs_signs(routine, trust):
        given[count:count] = trace.signs or (np.float64(0),) * 2
        count += 2
    given[count:count] = [np.False_] * len(body.doubts)
    count += len(body.doubts)
    args, blank = list[GraphNode](), set[int]()
    for at, x in enumerate(given):
        if at < count and is_unset(x):
            blank.update(range(len(args), len(args) + len(widths.dtypes(x.dtype))))
            args += [graph.constant(0) for _ in widths.dtypes(x.dtype)]
        else:
            args += [y if at < count else _whole(y) for y in widths.split(graph, trace.node(x))]
    guards = [x for x in graph.guards if x not in graph.guarded]  # without which it might never end
    graph.guarded.update(guards)
    options = {"most": params["most"], "exits": params["exits"], "unset": blank, "guards": guards}
    graph.checked.append(node := graph.add(repeat, args, (), None, body=body, **options))
    forms = body.graph.inputs[: 1 + len(body.results)]
    parts = [graph.add("part", [node], x.shape, x.dtype, at=at) for at, x in enumerate(forms)]
    graph.stand_ins.update(x for x, does in zip(parts[1:], _rounds_otherwise(body), strict=True) if does)
    for place in reversed(body.doubts):
        trace.note_doubt(trace.traced(np.False_, parts.pop(), is_hollow=True), place)
    if weighs and trace.signs:
        trace.signs = tuple(trace.traced(np.float64(0), x, is_hollow=True) for x in parts[-2:])
    rest = iter(parts)
    dtypes = (x.dtype for x in routine.inputs[: 1 + len(routine.outputs)])
    return tuple(widths.joined(graph, [next(rest) for _ in widths.dtypes(x)], x) for x in dtypes)


def driven(trace: "Trace", driver: Rule, operands: Operands, params: Params) -> Value:
    """A solver's result from its driver. None if that does not apply, or fails on this data."""
    if not trace.takes_formulas_on_trust:
        return None
    # Calls that differ only in a number, such as the end of a span, then share the code of their loops.
    numbers = (type(x) is np.float64 and np.isfinite(x) for x in operands)
    pairs = zip(operands, numbers, strict=True)
    operands = tuple(trace.traced(x, trace.node(x), False) if does else x for x, does in pairs)
    before, trace.trust = trace.trust, UNDOUBTING._replace(is_driving=True)
    try:
        with unwitnessed(), trace.graph.standing_in():
            return quiet().run(driver, *operands, **params)
    except Abandoned:  # by a user's rule
        return None
    finally:
        trace.trust = before
