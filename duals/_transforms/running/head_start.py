"""The commonest call, on one float or one small array, begun before any bookkeeping.

Binding the arguments, the attempts and the chunks take longer than a small `f`. So once `f` has a lesson,
its pass is made at once. If that turns out to be unusual in any way, the general route takes it over as its
own first pass, and so `f` runs no more often.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy import float64, ndarray

from duals._array.boundary import as_owned_result, own_copy
from duals._array.handle import Handle, short_vector, unwrap
from duals._array.python_numbers import TrackedNumber
from duals._array.short.classes import parts_of, short_class
from duals._array.tracked import TrackedScalar, make_handle
from duals._core.debugging import debugging
from duals._core.notes import Notes, current
from duals._core.tags import OUTSIDE, running
from duals._core.types import DOUBLE, Shape, Value
from duals._core.wrapper import Function
from duals._modes.forward import Forward, ForwardTracer
from duals._modes.tape import Sweep, Tape, Taped
from duals._rules.arithmetic import has_nan
from duals._transforms.passes import BUDGET
from duals._transforms.running.call import Begun, has_iterator
from duals._transforms.running.lessons import adapted, is_adapted, lesson_of
from duals._tricks.allocator import LARGE
from duals._tricks.callers import raise_if_signalled

General = Callable[[tuple[Any, ...], dict[str, Any], Begun | None], Any]
Wanted = Literal["derivative", "jacobian", "gradient"]


def with_head_start(
    f: Function, general: General, wanted: Wanted | None, few: int, with_value: bool = False
) -> Function:
    """The call of a transform. It has a head start if it says what is `wanted`, by the first argument.

    Up to a `few` entries, `general` must take forward mode. Beyond, it must tape a gradient.
    """
    if wanted is None or is_adapted(f):
        return lambda *args, **kwargs: general(args, kwargs, None)
    most = LARGE if wanted == "gradient" else few
    directions_of_a_float = () if wanted == "derivative" else (1,)
    bases = {float: TrackedNumber, float64: TrackedScalar}
    classes: dict[type, Any] = {kind: short_class(bases[kind], (directions_of_a_float,)) for kind in bases}

    def run(*args: Any, **kwargs: Any) -> Any:
        x: Any = args[0] if args else None
        is_a_float, has_others = type(x) in classes, kwargs or len(args) > 1
        is_a_vector = type(x) is ndarray and x.dtype is DOUBLE and x.ndim == 1 and 0 < len(x) <= most
        if (
            not (is_a_float or is_a_vector)
            or (current.notes is not None or running.tag is not OUTSIDE or debugging.is_on)
            or (setting := lesson_of(f).settled) is None
            or (has_others and has_iterator(args, kwargs))
        ):
            return general(args, kwargs, None)

        function, result, leaf, raised = adapted(f) if setting.way == "adapted" else f, None, None, []
        x = x if is_a_float else own_copy(x)
        tag: Any
        with Notes(setting) as notes:
            if is_a_float:
                tag, given = Forward(make_handle, directions_of_a_float), classes[type(x)]()
                given._parts, given._tracer = (tag, float(x), 1.0), None
            elif len(x) <= few:
                seed, directions, limit = _seed(len(x), wanted)
                tag = Forward(make_handle, directions, limit)
                given = make_handle(ForwardTracer(tag, x, seed))
            else:
                tag = Tape(make_handle)
                given = make_handle(leaf := tag.leaf(x))
            try:
                tag.outer, running.tag = OUTSIDE, tag  # not `with`, since it has to outlive `f`
                result = function(given, *args[1:], **kwargs) if has_others else function(given)
            except BaseException as error:
                raised.append(error)
            finally:
                running.tag = OUTSIDE

        try:
            if notes.is_blank():
                if is_a_float and (parts := parts_of(result)) and parts[0] is tag and parts[2] == parts[2]:
                    return (float64(parts[1]), float64(parts[2])) if with_value else float64(parts[2])
                y = unwrap(result) if isinstance(result, Handle) else short_vector(result)
                if tag.owns(y):
                    slope = _pushed(y, is_a_float, wanted) if leaf is None else _pulled(y, leaf, notes)
                    if slope is not None:
                        return (as_owned_result(y.primal), slope) if with_value else slope
            return general((x, *args[1:]), kwargs, Begun(notes, tag, leaf, result, raised))
        finally:
            tag.__exit__()

    return run


@functools.lru_cache(128)
def _seed(count: int, wanted: Wanted) -> tuple[Value, Shape, float]:
    """With the directions and the limit that the general route gives its first pass."""
    seed = np.ones(count) if wanted == "derivative" else np.eye(count)
    seed.flags.writeable = False
    return seed, seed.shape[:-1], BUDGET // count if seed.size > count else math.inf


def _pushed(y: ForwardTracer, by_a_float: bool, wanted: Wanted) -> Value:
    """What the caller gets, or None if that needs more care."""
    change: Value = y.tangent
    if (
        type(change) not in (ndarray, float64)
        or change.dtype is not DOUBLE
        or y.tag.excess
        or has_nan(change)
    ):
        return None
    if wanted == "derivative":
        return as_owned_result(change)
    if change.ndim > (1 if wanted == "gradient" else 2):
        return None
    return (change[0] if by_a_float else change.T).copy()


def _pulled(y: Taped, x: Taped, notes: Notes) -> Value:
    """Likewise. It leaves the tape and the `notes` as they were, and so runs no rule of the user's."""
    if type(y.primal) is not float64 or y.tag.largest > LARGE or notes.has_own_rules:
        return None
    try:
        with Notes(notes.setting) as own:
            gradient = Sweep().run([(y.node, float64(1))]).get(x.node)
    except Exception as error:
        raise_if_signalled(error)
        return None
    return gradient.copy() if type(gradient) is ndarray and own.is_blank() and not has_nan(gradient) else None
