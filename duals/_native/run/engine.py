"""One loop on plain values, compiled and run at once.

A trace needs that where Python decides on a loop's result, and so does the plain call after a doubt.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from duals._core.conventions import POLE, quiet
from duals._core.notes import doubt, unwitnessed
from duals._core.session import session
from duals._core.tags import OUTSIDE, running
from duals._core.types import Params, Value
from duals._loops.constants import is_unset
from duals._loops.loop import Values, loop
from duals._loops.routine import Routine
from duals._loops.schedule import call, plain_function
from duals._native.codegen import machine
from duals._native.misses import Miss, NeedsCare, OnATie
from duals._native.run.program import Program
from duals._native.trace.interpreter import Trace
from duals._native.trace.loops import UNDOUBTING, Bodies, Trust, can_compile, unknown


def tried(
    bodies: Bodies, operands: Values, params: Params, most: Trust
) -> tuple[tuple[Value, ...], Trust] | None:
    """The results, and the `most` that can be assumed of this data. None if only Python can run the loop."""
    careful = False
    for formulas, no_poles in itertools.product((True, False), repeat=2):
        if not no_poles and not most.no_poles:
            continue
        trust = most._replace(formulas=formulas, no_poles=no_poles and most.no_poles)
        with Trace(trust, bodies) as trace:
            inputs = [x if is_unset(x) else trace.input(x) for x in operands]
            results = [trace.node(y) for y in (*loop(*inputs, **params), *trace.doubts.values())]
            trace.graph.doubts.update(results[len(results) - len(trace.doubts) :])
        while True:
            with machine.lock:
                program = Program(trace.graph, results, careful)
            try:
                values = [x[()] for x in quiet().run(program.run, *(x for x in operands if not is_unset(x)))]
            except NeedsCare:
                careful = True
                continue
            except OnATie:
                return None
            except Miss:
                break
            places: list[Any] = [place for place in reversed(trace.doubts) if values.pop()]
            for place in places + [(POLE,)] * (not no_poles):
                doubt(*place)
            return tuple(values), trust._replace(witnessed=trust.witnessed.union(places)) if places else trust  # type: ignore[union-attr]
    return None


def _run(bodies: Bodies, *operands: Value, **params: Any) -> Values | None:
    """A loop outside all transforms need not repeat the doubts that have had their witness."""
    is_outside = session.capture and running.tag is OUTSIDE
    trust = Trust(witnessed=frozenset(session.capture.witnessed if is_outside else ()))
    found = tried(bodies, operands, params, trust) if can_compile(params["body"]) else None
    return found and found[0]


def compiled(routine: Routine, constants: Values) -> Callable[..., Values]:
    """For a library that calls it many times. It takes the `constants` last, and Python sees to odd cases."""
    in_python = plain_function(routine, is_a_body=False)
    with unwitnessed(), Trace(UNDOUBTING, {}, is_a_body=True) as trace:
        inputs = [unknown(trace, x) for x in routine.inputs[: len(routine.inputs) - len(constants)]]
        is_native = len(trace.graph.inputs) == len(inputs)
        results = list(map(trace.node, quiet().run(call, routine, [*inputs, *constants])))
    with machine.lock:
        program = Program(trace.graph, results, careful=True)

    def run(*values: Value) -> Values:
        if is_native:
            with contextlib.suppress(Miss):
                return [x[()] for x in program.run(*map(np.asarray, values))]
        return in_python(*values, *constants)

    return run


@contextlib.contextmanager
def native_loops(bodies: Bodies) -> Iterator[None]:
    before, running.engine = running.engine, functools.partial(_run, bodies)
    try:
        yield
    finally:
        running.engine = before
