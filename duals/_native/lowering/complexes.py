"""Complex arithmetic as real arithmetic on the two parts, so that it compiles.

A complex result is a call that joins its parts. The next step takes the parts straight from
that call's arguments, so the call runs only if a result or a library needs the whole.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from duals._core.conventions import POLE, quiet
from duals._core.forms import hollow
from duals._core.tags import Tracer, peek
from duals._core.types import Value
from duals._native.ir.graph import DOUBLE, VIEWS, Graph, GraphNode
from duals._native.lowering.step import Step
from duals._rules.arithmetic import chain
from duals._rules.constant import isfinite, isnan
from duals._rules.exponential import exp
from duals._rules.piecewise import absolute, copysign
from duals._rules.products import chain_matmul, matmul
from duals._rules.structure import converted, real_part, where
from duals._rules.trigonometric import cos, sin

_LOG_HUGE = 709.0


class Parts(NamedTuple):
    real: Value
    imag: Value


def join(real: Value, imag: Value) -> Value:
    whole = np.empty(np.shape(real), complex)
    whole.real, whole.imag = real, imag
    return whole[()]


def split(graph: Graph, node: GraphNode) -> Sequence[GraphNode]:
    if node.evaluate is join:
        return node.args
    if node.evaluate is complex and node.args[0].dtype == complex:  # the same, as one of Python's numbers
        return split(graph, node.args[0])
    if node.name == "constant":
        value = np.asarray(node.params["value"], complex)
        return graph.constant(value.real), graph.constant(value.imag)
    if node.dtype.kind == "c":
        return [graph.add(part, [node], node.shape, DOUBLE) for part in (np.real, np.imag)]
    return graph.apply("cast", node), graph.zeros(node.shape)


def _multiply(a: Parts, b: Parts) -> Parts:
    return Parts(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _chain(a: Parts, b: Parts) -> Parts:
    return Parts(chain(a.real, b.real) - chain(a.imag, b.imag), chain(a.real, b.imag) + chain(a.imag, b.real))


def _divide(a: Parts, b: Parts) -> Parts:
    """Smith's method, as in NumPy: scaled by the larger part of `b`, so that no square overflows."""
    is_flat = absolute(b.real) >= absolute(b.imag)
    large, small = where(is_flat, b.real, b.imag), where(is_flat, b.imag, b.real)
    ratio = small / large
    scale = 1 / where(large == 0, 0.0, large + small * ratio)
    real = where(is_flat, a.real + a.imag * ratio, a.real * ratio + a.imag)
    imag = where(is_flat, a.imag - a.real * ratio, a.imag * ratio - a.real)
    by_zero = is_flat & (large == 0)
    return Parts(where(by_zero, a.real, real) * scale, where(by_zero, a.imag, imag) * scale)


def _exp(z: Parts) -> Parts:
    """A size that would overflow goes in as two factors, since a part can be in range even so."""
    is_huge = z.real > _LOG_HUGE
    size = exp(where(is_huge, z.real / 2, z.real))
    again = where(is_huge, size, 1.0)
    # As in C, an infinite real part gives 0 or inf even with no angle.
    is_aimless = (absolute(z.real) == np.inf) & ~isfinite(z.imag)
    real = where(is_aimless, size, size * cos(z.imag) * again)
    imag = where(is_aimless & (size == 0), copysign(0.0, z.imag), size * sin(z.imag) * again)
    return Parts(real, where(z.imag == 0, z.imag, imag))


RULES: dict[str, Callable[..., Any]] = {
    "real": lambda z: z.real,
    "imag": lambda z: z.imag,
    "conjugate": lambda z: Parts(z.real, -z.imag),
    "multiply": _multiply,
    "square": lambda z: _multiply(z, z),
    "chain": _chain,
    "divide": _divide,
    "exp": _exp,
}
# The others are linear over the reals in every operand, so they act on each part alone.
NAMES = {*RULES, *VIEWS, "add", "subtract", "negative", "sum", "concatenate", "stack", "cast"} - {"windows"}
# In the body of a loop, where a call would cost more than the step, or copy a whole table on every trip.
_OPERANDS = {"gather": 1, "scatter": 2, "update": 2, "select": 2}  # before the masks and indices
_PRODUCTS = {"matmul": matmul, "chain_matmul": chain_matmul}
IN_A_BODY = {*_OPERANDS, *_PRODUCTS}
CHAINS = {"chain", "chain_matmul", "chain_convolve"}


def doubt_poles(step: Step) -> None:
    """A complex pole can be all NaN, as ``0j ** -0.5`` is, where the guard against poles looks for inf."""
    for x in step.operands:
        if isinstance(x, Tracer) and x.dtype.kind == "c":
            mask: Value = isnan(real_part(x))
            if isinstance(mask, Tracer):  # data that is at rest gives a constant
                step.trace.note_doubt(mask, (POLE, ""))


def lowered(step: Step) -> GraphNode | None:
    """Only in double precision, where no Python number's promotion needs following."""
    trace, operation, dtypes = step.trace, step.operation, [x.dtype for x in step.args]
    if operation.name == "cast":
        dtypes.append(step.y.dtype)
    count = _OPERANDS.get(operation.name, len(step.args))
    dtypes[count : len(step.args)] = []
    if complex not in dtypes or not np.size(step.y):
        return None
    if not all(x.size for x in step.args) or not all(x in (complex, float, np.int64, bool) for x in dtypes):
        return None
    pairs = []
    for x, node in zip(step.operands[:count], step.args, strict=False):
        z = hollow(node.shape, np.dtype(complex)) if step.is_hollow else np.asarray(peek(x), complex)
        pairs.append(Parts(*map(step.traced, (z[()].real, z[()].imag), split(step.graph, node))))
    if operation.name == "cast":
        y = pairs[0] if step.y.dtype == complex else converted(pairs[0].real, step.y.dtype)
    elif operation.name in RULES:
        with step.graph.standing_in():
            y = quiet().run(RULES[operation.name], *pairs)
    elif product := _PRODUCTS.get(operation.name):
        a, b = pairs
        y = Parts(
            product(a.real, b.real) - product(a.imag, b.imag),
            product(a.real, b.imag) + product(a.imag, b.real),
        )
    else:
        rest = step.operands[count:]
        y = Parts(
            *(quiet().run(operation, *parts, *rest, **step.params) for parts in zip(*pairs, strict=True))
        )
    return step.result(join, list(map(trace.node, y))) if isinstance(y, Parts) else trace.node(y)
