"""Comparing a call of `f` with a call on plain floats, after a step that may have made them differ.

No hook sees ``.imag`` of an array of objects, which NumPy answers with zeros, and nothing here follows
the labels of a pandas Series. So the step that leads there leaves a `doubt` on the running tag.

An `f` that keeps its last result, and returns it when it sees the same point, would have no derivative.
A call at another point makes it forget.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from duals._array.tracked import hold
from duals._core.conventions import quiet
from duals._core.reruns import splitting_if_needed
from duals._core.tags import COMPLEX_OBJECTS, Tracer, peek, running
from duals._modes.forward import Forward, Jet
from duals._typing import Value
from duals.errors import DerivativeLostError

Leaves = list[Value]
Flat = Callable[[Leaves], tuple[Leaves, Leaves]]  # from inputs to outputs and extras


def cross_checked(function: Flat, inputs: Leaves) -> tuple[Leaves, Leaves]:
    """``function(inputs)``, unless that turns out to compute something else than on plain floats."""
    outputs, extras = splitting_if_needed(function, inputs)
    doubt, is_suspect = running.tag.doubt, _may_be_stored(outputs)
    if not (doubt or is_suspect) or not any(isinstance(x, Tracer) for x in inputs):
        return outputs, extras
    point = [peek(x) for x in inputs]
    if is_suspect:
        outputs, extras = _refuse_a_cache(function, inputs, [_nudged(x) for x in point])
    if doubt is None:
        return outputs, extras
    # An imaginary part can be zero at a special point, such as the origin, while its slope is not.
    if doubt is not COMPLEX_OBJECTS and _agree(outputs, _outputs(function, point)):
        if not extras:
            return outputs, extras
    elif _differs(function, [_nudged(x) for x in point]):  # at a root, rounding alone would differ
        raise DerivativeLostError(f"f gives another value on plain floats than under duals. {doubt}")
    return splitting_if_needed(function, inputs)  # `function` remembers its last call


def _may_be_stored(outputs: Leaves) -> bool:
    for y in outputs:
        if isinstance(y, Tracer):
            return running.tag.matched_an_array
    return True


def _refuse_a_cache(function: Flat, inputs: Leaves, elsewhere: Leaves) -> tuple[Leaves, Leaves]:
    _outputs(function, elsewhere)
    running.tag.matched_an_array = False
    outputs, extras = splitting_if_needed(function, inputs)
    if not _may_be_stored(outputs):
        _outputs(function, elsewhere)  # so that it keeps none of our numbers
        raise DerivativeLostError(
            "f used a result that it had stored in an earlier call at the same point, and that has no "
            "derivative. Differentiate the function behind the cache. To get the value and the derivative "
            "from one run, use duals.value_and_grad or duals.value_and_jacobian."
        )
    return outputs, extras


def _nudged(x: Value) -> Value:
    steps = 1e-3 * (2 + np.sin(np.arange(1.0, x.size + 1))).reshape(x.shape)
    return np.where(x == 0, steps, x * (1 - steps)).astype(x.dtype)[()]


def _differs(function: Flat, point: Leaves) -> bool:
    plain = _outputs(function, point)
    with Forward(hold) as tag:
        tracked = _outputs(function, point, lambda x: Jet(tag, x, np.zeros_like(x)[()]))
    # An `f` that draws random numbers differs even from itself.
    return not _agree(tracked, plain) and _agree(plain, _outputs(function, point))


def _outputs(function: Flat, point: Leaves, made: Callable[[Value], Any] = lambda x: x) -> Leaves | None:
    """None if `f` fails here, which says nothing about the call that was asked for."""
    try:
        return quiet().run(splitting_if_needed, function, [made(x.copy("K")) for x in point])[0]
    except Exception:
        return None


def _agree(first: Leaves | None, second: Leaves | None) -> bool:
    if first is None or second is None:
        return True
    if [y.shape for y in first] != [y.shape for y in second]:
        return False
    return all(quiet().run(_close, peek(a), peek(b)) for a, b in zip(first, second, strict=True))


def _close(a: Value, b: Value) -> bool:
    """To a third of the digits, which leaves room for sums in another order."""
    tolerance = float(max(np.finfo(a.dtype).eps, np.finfo(b.dtype).eps)) ** (1 / 3)
    largest = np.max(abs(b), initial=0, where=np.isfinite(b))
    return bool(np.allclose(a, b, tolerance, tolerance**1.5 * largest + tolerance**2.5, equal_nan=True))
