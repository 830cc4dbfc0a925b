"""Operations for solvers whose derivative is the solution of a larger problem of the same kind."""

import math
from collections.abc import Callable
from typing import Any, NoReturn, Unpack

import numpy as np

from duals._core.notes import listeners
from duals._core.operations import General, Linear, Rule, Traits
from duals._core.tags import OUTSIDE, is_active
from duals._core.types import Shape, Value
from duals._loops.schedule import Unforeseen
from duals._modes.forward import Forward, ForwardTracer
from duals._modes.tape import Sweep, Tape, Taped
from duals._rules.indexing import index
from duals._rules.products import chain_matmul
from duals._rules.structure import concatenate, leading, reshaped, swapped
from duals._solvers.callbacks import Function, Values
from duals._transforms.vectors import entries, flattened, spans, unit_vectors
from duals.errors import ConvergenceError

DOUBLE = np.dtype(np.float64)
_CHUNK = 256  # directions in one solve
_ADJOINT_COST = 3  # for one cotangent, in directions of forward mode

Pull = Callable[[Value], Values]  # from a cotangent to those of the operands that move


def directions(values: Values, tangents: Values) -> Shape:
    return next(leading(t, x.ndim) for x, t in zip(values, tangents, strict=True) if t is not None)


def pushed(function: Function, values: Values, tangents: Values) -> tuple[Value, Value]:
    """``function(*values)`` and its tangent. Those of the constants are None."""
    with Forward(OUTSIDE.make_handle, directions(values, tangents)) as tag:
        pairs = zip(values, tangents, strict=True)
        y = function(*(x if t is None else ForwardTracer(tag, x, t) for x, t in pairs))
    return tag.primals([y])[0], tag.tangent(y)


def pulled(function: Function, values: Values, moving: list[int], cotangent: Value = None) -> list[Value]:
    """The cotangents of the `moving` values, from that of ``function(*values)``, which by default is 1."""
    with Tape(OUTSIDE.make_handle) as tape:
        leaves = {at: tape.leaf(values[at]) for at in moving}
        y = function(*(leaves.get(at, x) for at, x in enumerate(values)))
    seed = np.ones(y.shape, y.dtype)[()] if cotangent is None else cotangent
    lead = leading(seed, y.ndim)
    found = Sweep(lead).run([(y.node, seed)]) if tape.owns(y) else {}
    return [
        found[x.node] if x.node in found else np.zeros(lead + x.shape, x.dtype)[()] for x in leaves.values()
    ]


def placed(moving: list[int], items: Values, count: int) -> list[Value]:
    """`count` tangents, of which those that are `moving` are these `items`."""
    return list(map(dict(zip(moving, items, strict=True)).get, range(count)))


def parts(table: Value, models: Values) -> list[Value]:
    """The last axis of `table`, cut into the shapes of `models`."""
    pairs = zip(spans(x.shape for x in models), models, strict=True)
    return [reshaped(index(table, key=(..., span)), table.shape[:-1] + x.shape) for span, x in pairs]


def solver(evaluate: Rule, jvp: Rule, pullback: Rule | None = None, **traits: Unpack[Traits]) -> General:
    """An operation with one result, whose `jvp` solves again and so cannot be transposed.

    A tape takes the whole Jacobian by that rule, unless ``pullback(y, primals, moving, **params)`` offers a
    `Pull`, and there turn out to be few cotangents.
    """

    def taped(y: Value, primals: Values, tangents: Values, **params: Any) -> Value:
        moving = [at for at, t in enumerate(tangents) if t is not None]
        inputs, changes = [primals[at] for at in moving], [tangents[at] for at in moving]
        count = entries(inputs)

        def along(seeds: Values) -> Value:
            found = jvp(y, primals, placed(moving, seeds, len(primals)), **params)
            return reshaped(found, (found.shape[0], y.size))

        def jacobian() -> Value:
            seeds = (unit_vectors(inputs, at, min(at + _CHUNK, count)) for at in range(0, count, _CHUNK))
            return concatenate(*map(along, seeds), axis=-2)

        def transpose(cotangent: Value, _: object) -> Values:
            lead = leading(cotangent, y.ndim)
            if pull and count > _ADJOINT_COST * math.prod(lead):
                return pull(cotangent)
            product = chain_matmul(reshaped(cotangent, (*lead, 1, y.size)), swapped(jacobian()))
            return parts(reshaped(product, (*lead, count)), inputs)

        if not count or not y.size:
            return None
        pull: Pull | None = pullback and pullback(y, primals, moving, **params)
        if pull:
            zeros = np.zeros(y.shape, y.dtype)  # to which alone a tape applies this map
            return Linear(lambda *_: zeros, transpose, arity=None, name=f"{operation.name}.jvp")(*changes)
        try:
            rows = jacobian()
        except (ConvergenceError, Unforeseen):
            if count > _CHUNK or entries((found := _by_leaves(changes))[0]) > _CHUNK:
                raise
            changes, rows = found[0], along(found[1])
        return reshaped(chain_matmul(reshaped(flattened(changes), (1, rows.shape[0])), rows), y.shape)

    operation = General(evaluate, jvp, taped, **traits)
    operation.is_solver = True
    return operation


def _by_leaves(taped: Values) -> tuple[list[Value], list[Value]]:
    """The inputs of their tape, and the directions in which each entry of those moves them.

    Operands may have a slope only together, as the limit and the parameter of an integrand 1 / √(p − x) do.
    """
    count = entries(list(taped))
    seeds = zip((x.node for x in taped), unit_vectors(list(taped), 0, count), strict=True)
    found = Sweep((count,)).run(seeds)
    leaves = [Taped(taped[0].tag, np.zeros(node.shape, node.dtype), node) for node in found]
    return leaves, parts(swapped(flattened(list(found.values()), (count,))), taped)


def _nan(y: Value, primals: Values, tangents: Values, *, error: Callable[[], Exception]) -> Value:
    return np.full(directions(primals, tangents) + y.shape, np.nan, y.dtype)


def _raising(y: Value, primals: Values, tangents: Values, *, error: Callable[[], Exception]) -> Value:
    def transpose(*_: Value) -> NoReturn:
        raise error()

    change = next(t for t in tangents if t is not None)
    return Linear(lambda _: np.zeros(y.shape, y.dtype), transpose, name="unknown.jvp")(change)


_unknown = General(lambda x, *causes, error: x, _nan, _raising, name="unknown")


def without_a_slope(x: Value, causes: Values, error: Callable[[], Exception]) -> Value:
    """The plain `x`, which depends on the `causes` in a way that is not known.

    It can be printed or serve as a guess. A transform whose result depends on it raises the `error`.
    """
    if not (causes := list(filter(is_active, causes))) or not x.size:
        return x
    withhold(error)
    return _unknown(x, *causes, error=error)


def withhold(error: Callable[[], Exception]) -> None:
    """A slope may be NaN, and if that reaches the result, this is the reason."""
    for notes in listeners():
        notes.withheld = notes.withheld or error


def note_tolerance(tolerance: float) -> None:
    """Differences of a solver's results are only so good, which the witness must allow for."""
    for notes in listeners():
        notes.tolerance = max(notes.tolerance, tolerance)
