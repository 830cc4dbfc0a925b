"""Python's own numbers in a trace. They are *weak*: each takes the precision of what it meets."""

from typing import TYPE_CHECKING, Any

import numpy as np

from duals._core.conventions import quiet
from duals._core.operations import PYTHON_NUMBERS, Operation
from duals._core.types import Operands, Value
from duals._native.ir.graph import BOOL, DOUBLE, INT
from duals._native.ir.scalars import is_native
from duals._native.lowering.primitives import COMPARISONS
from duals._native.trace.traced import Traced
from duals._rules.structure import cast

if TYPE_CHECKING:
    from duals._native.trace.interpreter import Trace

# Python computes these on its own numbers, and the result is again a Python number.
_ARITHMETIC = {"add", "subtract", "multiply", "divide", "negative", "positive", "absolute", "square"}
_ARITHMETIC |= {"fixed_power", "power", "floor_divide", "remainder"}
_OPERATORS = {*_ARITHMETIC, *COMPARISONS, "bitwise_and", "bitwise_or", "bitwise_xor"}
_DTYPES = {"b": BOOL, "i": INT, "f": DOUBLE}


def record(trace: "Trace", operation: Operation, operands: Operands, params: dict[str, Any]) -> Value:
    """Record a step. Where Python itself would take it, the result is a Python number."""
    if operation.name not in _OPERATORS or not all(map(_is_weak, operands)):
        if any(map(_is_narrow, operands)):  # NumPy raises if a Python int is beyond its range
            for x in operands:
                if type(x) is Traced and x.weak and x.dtype.kind == "i":
                    trace.pin(x)
        return trace.record(operation, operands, params)
    if operation.name in _ARITHMETIC:  # to Python, True + True is 2
        operands = tuple(_as(trace, x, INT) if type(x) is Traced and x.dtype == bool else x for x in operands)
    y = quiet().run(trace.record, operation, operands, params)
    y.node.weak = is_native(y.dtype)
    return y


def weakened(trace: "Trace", tracer: Any) -> Value:
    if trace.resting.has_all([trace.node(tracer)]) or (trace.pins_truths and tracer.dtype == bool):
        return trace.pin(tracer).item()
    if tracer.dtype.kind == "c" and not tracer.weak:
        node = trace.graph.add(complex, [trace.node(tracer)], (), np.dtype(complex))
        node.weak = True
        return Traced(trace, np.complex128(tracer.primal), node, tracer.is_hollow)
    dtype = _DTYPES.get(tracer.dtype.kind)
    return tracer if tracer.weak or dtype is None else _as(trace, tracer, dtype)


def _as(trace: "Trace", x: Traced, dtype: np.dtype[Any]) -> Traced:
    node = trace.node(x if is_native(x.dtype) else cast(x, dtype=dtype))
    node = trace.graph.add("cast", [node], (), dtype, weak=True)
    node.weak = True
    return Traced(trace, dtype.type(x.primal), node, x.is_hollow)


def _is_weak(x: Value) -> bool:
    return x.weak if type(x) is Traced else type(x) in PYTHON_NUMBERS


def _is_narrow(x: Value) -> bool:
    return type(x) not in PYTHON_NUMBERS and x.dtype.kind in "iu" and x.dtype != np.int64
