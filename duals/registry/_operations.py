"""Operations made from a user's function and rules.

A user's function sees only plain arrays of its own. A user's rule sees handles, and one direction
at a time. The operations stay out of the table, and a dot in their names sets them apart from ours.
"""

import contextvars
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np

from duals._array.foreign.explain import explained
from duals._array.handle import Handle, as_value, wrap
from duals._array.tracked import make_handle
from duals._core.conventions import quiet
from duals._core.notes import Notes, Setting, listeners
from duals._core.operations import Elementwise, General, Linear, Operation, Rule
from duals._core.tags import Tracer
from duals._core.types import Shape, Value
from duals._modes.linearity import Linearity, Tangent
from duals._rules.indexing import index
from duals._rules.structure import Shapes, converted, is_any, leading, reshaped, shape_of, stack
from duals.errors import (
    DerivativeLostError,
    DualsTypeError,
    DualsValueError,
    ForwardOnlyError,
    ReverseOnlyError,
)

Values = Sequence[Value]
Op = TypeVar("Op", bound=Operation)


def _callers_context() -> contextvars.Context:
    """Asked for whenever a user's rule is about to run."""
    for notes in listeners():
        notes.has_own_rules = True
    return quiet()


def _users(operation: Op) -> Op:
    operation.quiet = _callers_context
    return operation


def _parts(y: Value) -> tuple[Value, ...]:
    return y if isinstance(y, tuple) else (y,)


def _copy_for_user(x: Value) -> Any:
    """`x` for a user's code, which may write to it, or pass its address to C."""
    if isinstance(x, tuple):
        return tuple(map(_copy_for_user, x))
    return np.array(x, order="C")[()] if type(x) is np.ndarray else wrap(x)


def _taken(result: Any, name: str) -> Value:
    """A copy, since a compiled routine may reuse its buffer."""
    if result is None:
        raise DualsTypeError(f"{name} returned None, where a number or an array is needed.")
    value = as_value(result)
    if isinstance(value, Tracer):
        raise DerivativeLostError(
            f"{name} closes over a number that is being differentiated, of which its rule knows nothing. "
            "Pass that number as an argument."
        )
    return np.array(value)[()]


def _evaluator(function: Rule, name: str) -> Rule:
    def evaluate(*operands: Value) -> Value:
        if any(isinstance(x, Handle) for x in operands):  # jit tries to trace what an operation does
            raise DualsTypeError(f"{name} is not to be traced, since it may call compiled code.")
        result = function(*map(_copy_for_user, operands))
        return tuple(_taken(x, name) for x in result) if isinstance(result, tuple) else _taken(result, name)

    return evaluate


def _fits(shape: Shape, whole: Shape) -> bool:
    pairs = zip(shape[::-1], whole[::-1], strict=False)
    return len(shape) <= len(whole) and all(have in (1, want) for have, want in pairs)


def _refuse_newer(value: Value, given: Values, what: str) -> None:
    newest = max((x.tag.order for x in given if isinstance(x, Tracer)), default=0)
    if isinstance(value, Tracer) and value.tag.differentiates and value.tag.order > newest:
        raise DerivativeLostError(
            f"{what} closes over a number that is being differentiated. Pass that number as an argument."
        )


def by_partials(function: Rule, partials: Sequence[Rule | None], name: str) -> Operation:
    call = _evaluator(function, name)

    def evaluate(*operands: Value) -> Value:
        y, shape = call(*operands), np.broadcast_shapes(*map(np.shape, operands))
        if isinstance(y, tuple) or y.shape != shape:
            got = "a tuple" if isinstance(y, tuple) else f"shape {y.shape}"
            raise DualsValueError(
                f"{name} is not elementwise: it returned {got} for arguments of shape {shape}. "
                "Define it with duals.registry.general."
            )
        return y if y.dtype.kind in "fc" else y.astype(float)

    def guarded(partial: Rule, at: int) -> Rule:
        what = f"Partial {at + 1} of {name}"

        def rule(y: Value, *operands: Value) -> Value:
            result = partial(_copy_for_user(y), *map(_copy_for_user, operands))
            if result is None or not _fits((value := as_value(result)).shape, y.shape):
                got = "None" if result is None else f"shape {value.shape}"
                raise DualsValueError(f"{what} returned {got}, where shape {y.shape} is needed.")
            _refuse_newer(value, (y, *operands), what)
            value = value if value.dtype.kind in "fc" else converted(value, y.dtype)
            return value.copy() if type(value) is np.ndarray else value

        return rule

    rules = [partial and guarded(partial, at) for at, partial in enumerate(partials)]
    return _users(Elementwise(evaluate, *rules, name=name))


def _like(y: Value, parts: Values) -> Value:
    return tuple(parts) if isinstance(y, tuple) else parts[0]


def _matched(result: Any, models: Values, several: bool, what: str) -> list[Value]:
    """The values in a rule's `result`, which must have the shapes of `models`. A None becomes zeros."""
    if several and not (isinstance(result, tuple | list) and len(result) == len(models)):
        raise DualsValueError(f"{what} must return a tuple of {len(models)} items.")
    if result is None:
        raise DualsTypeError(f"{what} returned None.")
    values = []
    for part, model in zip(result if several else (result,), models, strict=True):
        shape = shape_of(model)
        value = np.zeros(shape) if part is None else as_value(part)
        if value.shape != shape:
            raise DualsValueError(f"{what} returned shape {value.shape}, where {shape} is needed.")
        values.append(value.copy() if type(value) is np.ndarray else value)
    return values


def _varying(y: Value, changes: Values) -> Value:
    """Integer results are constants."""
    pairs = zip(_parts(y), changes, strict=True)
    return _like(y, [change if part.dtype.kind in "fc" else None for part, change in pairs])


def by_jvp(function: Rule, jvp: Rule, name: str) -> Operation:
    what = f"The JVP of {name}"

    def along(y: Value, primals: Values, tangents: Values) -> list[Value]:
        models = [as_value(x) if not isinstance(x, Tracer) else x for x in primals]
        dense = [
            np.zeros(x.shape, np.result_type(x.dtype, 1.0)) if t is None else t
            for x, t in zip(models, tangents, strict=True)
        ]
        result = jvp(_copy_for_user(y), _copy_for_user(tuple(primals)), _copy_for_user(tuple(dense)))
        changes = _matched(result, _parts(y), isinstance(y, tuple), what)
        for change in changes:
            _refuse_newer(change, (*primals, *tangents), what)
        return changes

    def forward(y: Value, primals: Values, tangents: Values) -> Value:
        lead = next(leading(t, x.ndim) for x, t in zip(primals, tangents, strict=True) if t is not None)
        if not lead:
            return _varying(y, along(y, primals, tangents))
        if not math.prod(lead):
            return _varying(y, [np.zeros(lead + part.shape, part.dtype) for part in _parts(y)])
        rows = [along(y, primals, [_row(t, at) for t in tangents]) for at in np.ndindex(lead)]
        joined = [stack(*row, axis=-1 - row[0].ndim) for row in zip(*rows, strict=True)]
        return _varying(y, [reshaped(change, lead + change.shape[1:]) for change in joined])

    def taped(y: Value, primals: Values, tangents: Values) -> Value:
        try:
            with Linearity(make_handle, name) as tag:
                marked = [None if t is None else Tangent(tag, t) for t in tangents]
                changes = along(y, primals, marked)
        except Exception as raised:
            error = explained(raised, notes := tag.notes or Notes(Setting()))
            if not isinstance(error, DerivativeLostError) and not notes.has_objects:
                raise
            raise ForwardOnlyError(
                f"Reverse mode cannot follow the JVP of {name}, which may call compiled code. Use "
                "mode='forward', write the JVP in NumPy, or give a VJP with duals.registry.black_box. "
                f"The cause: {error}"
            ) from error
        changes = tag.primals(tuple(changes))
        for change in changes:
            if is_any((change != 0) & (change == change)):  # a NaN is zero times an infinite slope
                tag.refuse("is not zero when they are")
        return _varying(y, changes)

    return _users(General(_evaluator(function, name), forward, taped, name=name))


def _row(tangent: Value, at: Shape) -> Value:
    if tangent is None:
        return None
    return index(tangent, key=(..., *at, *[slice(None)] * (tangent.ndim - len(at))))


def by_vjp(function: Rule, vjp: Rule, name: str) -> Operation:
    what = f"The VJP of {name}"

    def refuse(*_: Any, **params: Any) -> NoReturn:
        raise ReverseOnlyError(
            f"{name} has only a VJP, so it has first derivatives in reverse mode and no others. "
            "Use mode='reverse', or define it with a JVP by duals.registry.general."
        )

    def pulled(cotangent: Value, *values: Value, layout: Any) -> tuple[Value, ...]:
        """The cotangent of each `wanted` argument, from that of result `at`."""
        count, several, at, wanted = layout
        args, ys = values[:count], values[count:]
        lead = leading(cotangent, ys[at].ndim)
        models = [np.asarray(args[place]) for place in wanted]
        found = [np.zeros(lead + x.shape, np.result_type(x, cotangent)) for x in models]
        for row in np.ndindex(lead):
            seeds = tuple(cotangent[row] if k == at else np.zeros_like(y) for k, y in enumerate(ys))
            y, seed = (ys, seeds) if several else (ys[0], seeds[0])
            result = vjp(_copy_for_user(y), _copy_for_user(args), _copy_for_user(seed))
            is_tuple = count > 1 or (isinstance(result, tuple) and len(result) == 1)
            parts = _matched(result, args, is_tuple, what)
            for buffer, place in zip(found, wanted, strict=True):
                if is_tuple and result[place] is None:
                    raise DerivativeLostError(
                        f"{what} returned None for argument {place + 1}, which is being differentiated. "
                        "If that is meant as a constant, pass it through duals.stop_gradient."
                    )
                buffer[row] = _taken(parts[place], what)
        return tuple(buffer[()] for buffer in found)

    pullback = _users(General(pulled, refuse, name=f"{name}.vjp"))

    def transpose(cotangent: Value, shapes: Shapes, *values: Value, layout: Any) -> Values:
        found: Values = pullback(cotangent, *values, layout=layout)
        return found

    def taped(y: Value, primals: Values, tangents: Values) -> Value:
        wanted = tuple(at for at, t in enumerate(tangents) if t is not None)
        changes = []
        for at, part in enumerate(_parts(y)):
            # A tape applies this map only to zeros. What matters is its transpose.
            at_zero = _zeros_like(part)
            step = _users(Linear(at_zero, transpose, name=f"{name}.jvp", arity=len(wanted)))
            layout = len(primals), isinstance(y, tuple), at, wanted
            changes.append(step(*(tangents[k] for k in wanted), *primals, *_parts(y), layout=layout))
        return _varying(y, changes)

    return _users(General(_evaluator(function, name), refuse, taped, name=name))


def _zeros_like(y: Value) -> Callable[..., Value]:
    shape, dtype = y.shape, y.dtype
    return lambda *operands, layout: np.zeros(shape, dtype)[()]
