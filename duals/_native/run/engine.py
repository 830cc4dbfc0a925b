"""One loop on plain values, compiled and run at once.

A trace needs that where Python decides on a loop's result, and so does the plain call after a doubt.
"""

import contextlib
import functools
import itertools
from collections.abc import Hashable, Iterator
from typing import Any

from duals._array.decisions import MARGIN, weigh_size
from duals._core.conventions import POLE, quiet
from duals._core.notes import doubt
from duals._core.tags import running
from duals._core.types import Params, Value
from duals._loops.constants import is_unset
from duals._loops.loop import Values, loop
from duals._loops.staging import doubted
from duals._native.codegen import machine
from duals._native.ir.graph import Body
from duals._native.misses import Miss, NeedsCare, OnATie
from duals._native.run.program import Program
from duals._native.trace.interpreter import Trace
from duals._native.trace.loops import Trust, can_compile

Bodies = dict[Hashable, Body]  # that have been compiled


def tried(bodies: Bodies, operands: Values, params: Params) -> tuple[tuple[Value, ...], Trust] | None:
    """The results, and the most that can be assumed of this data. None if only Python can run the loop."""
    careful = False
    for trust in itertools.starmap(Trust, itertools.product((True, False), repeat=2)):
        trace = Trace(guards_doubts=trust.no_doubts)
        with trace:
            trace.trust, trace.bodies = trust, bodies
            inputs = [x if is_unset(x) else trace.input(x) for x in operands]
            results = [trace.node(y) for y in loop(*inputs, **params)]
        while True:
            with machine.lock:
                program = Program(trace.graph, results, careful)
            try:
                arrays = quiet().run(program.run, *(x for x in operands if not is_unset(x)))
            except NeedsCare:
                careful = True
                continue
            except OnATie:
                return None
            except Miss:
                break
            if not trust.no_doubts:
                _doubt_all(params, careful)
            return tuple(x[()] for x in arrays), trust
    return None


def _doubt_all(params: Params, has_nan: bool) -> None:
    """Compiled code does not say which of its doubts has come true."""
    for step in params["body"].all_steps():
        if step.operation is doubted:
            doubt(*step.params["place"])
        elif step.operation is weigh_size:
            doubt(MARGIN)
    if has_nan:
        doubt(POLE)


def _run(bodies: Bodies, *operands: Value, **params: Any) -> Values | None:
    found = tried(bodies, operands, params) if can_compile(params["body"]) else None
    return found and found[0]


@contextlib.contextmanager
def native_loops(bodies: Bodies) -> Iterator[None]:
    before, running.engine = running.engine, functools.partial(_run, bodies)
    try:
        yield
    finally:
        running.engine = before
