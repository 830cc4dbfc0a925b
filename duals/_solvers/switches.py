"""Jumps in a callback that move with the parameters, as that of ``if t < p[0]`` does.

An integral across one has a slope that the callback's own derivative never shows. So its decisions are noted
along the solver's mesh, and wherever one changes, bisection tells a jump from a mere kink.
"""

import itertools
import pickle
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from duals._core.operations import Operation
from duals._core.tags import OUTSIDE, Tag, Tracer
from duals._core.types import Operands, Params, Value
from duals._loops.pruning import nothing, pruned
from duals._loops.routine import Routine, Variable
from duals._loops.schedule import Unforeseen
from duals._rules import constant
from duals._solvers.callbacks import Callback, Values

INSIDE = 1e-9  # of a range: a switch this close to its end is at the end
_NARROW, _EQUAL, _ROUNDING, _NUDGE = 1e-7, 1e-6, 1e-12, 1e-6

_ORDERINGS = {constant.less, constant.less_equal, constant.greater, constant.greater_equal, constant.signbit}
_STAIRS = {constant.floor, constant.ceil, constant.trunc, constant.rint, constant.sign, constant.floor_divide}
# Operations that have a slope and also jumps, and what changes at those.
_BRANCHES: dict[str, Callable[..., Value]] = {
    "remainder": lambda a, b: np.floor(a / b),
    "fmod": lambda a, b: np.trunc(a / b),
    "copysign": lambda a, b: np.signbit(b),
    "heaviside": lambda a, b: np.sign(a),
    "arctan2": lambda a, b: np.signbit(a),
}


def _decides(operation: Operation, params: Params, results: Iterable[Any]) -> bool:
    if operation is constant.opaque or operation is constant.detach:
        return params.get("name") == "round" or any(np.result_type(x).kind not in "fc" for x in results)
    return operation in _ORDERINGS or operation in _STAIRS or operation.name in _BRANCHES


def has_switches(callback: Callback, moving: Iterable[int], with_kinks: bool = False) -> bool:
    """Whether it may decide on a value that follows from its `moving` inputs."""
    if (routine := callback.routine) is None:
        return True
    places = set(moving)
    routine = pruned(routine, routine.outputs, nothing)  # a test for an error decides nothing
    return _has_switches(routine, [at in places for at in range(len(routine.inputs))], with_kinks)


def _has_switches(routine: Routine, marks: Sequence[bool], with_kinks: bool) -> bool:
    reached = routine.reached(marks, slopes=True)
    for step in routine.steps:
        given = [type(x) is Variable and x in reached for x in step.operands]
        if step.body:
            if _has_switches(step.body, step.body.settled([False, *given[2:]], True), with_kinks):
                return True
        elif any(given) and (
            _decides(step.operation, step.params, (x.dtype for x in step.results))
            or (with_kinks and step.operation.kink)
        ):
            return True
    return False


class _Moving(Tracer):
    __slots__ = ()

    def __init__(self, tag: Tag, primal: Value) -> None:
        self.tag, self.primal = tag, primal


class _Decisions(Tag):
    """Notes the outcome of each that is made on its values."""

    def __init__(self) -> None:
        super().__init__(OUTSIDE.make_handle)
        self.outcomes: list[bytes] = []

    def general(self, operation: Operation, operands: Operands, params: Params) -> Value:
        primals = self.primals(operands)
        if branch := _BRANCHES.get(operation.name):
            self.outcomes.append(branch(*primals).tobytes())
        y: Value = operation(*primals, **params)
        return tuple(map(self._followed, y)) if type(y) is tuple else self._followed(y)

    elementwise = linear = bilinear = general

    def _followed(self, y: Value) -> Value:
        return _Moving(self, y) if y.dtype.kind in "fc" else y

    def constant(self, operation: Operation, operands: Operands, params: Params) -> Any:
        y: Any = operation(*self.primals(operands), **params)
        if _decides(operation, params, map(np.asarray, y if type(y) is tuple else [y])):
            self.outcomes.append(pickle.dumps(y))
        return y


class Sample(NamedTuple):
    outcomes: list[bytes]
    value: Value


def sampled(callback: Callback, values: Values, moving: Iterable[int]) -> Sample:
    places = set(moving)
    with _Decisions() as tag:
        y = callback(*(_Moving(tag, np.array(x)[()]) if at in places else x for at, x in enumerate(values)))
    return Sample(tag.outcomes, tag.primals([y])[0])


def first_jump(sample_at: Callable[[np.float64], Sample], mesh: Iterable[float]) -> float | None:
    """Where, between the points of `mesh`, a decision changes and the value with it."""
    points = [(x, sample_at(x)) for x in map(np.float64, mesh)]
    sizes = np.abs([sample.value for _, sample in points])
    floor = _ROUNDING * sizes.max(0, initial=0, where=np.isfinite(sizes))
    for (start, first), (end, last) in itertools.pairwise(points):
        allowed, narrow = (
            _EQUAL * np.maximum(abs(first.value), abs(last.value)) + floor,
            _NARROW * abs(end - start),
        )
        while first.outcomes != last.outcomes:
            stop, after = end, last
            while abs(stop - start) > narrow or np.any(abs(after.value - first.value) > allowed):
                if (middle := start / 2 + stop / 2) in (start, stop):
                    if np.any(abs(after.value - first.value) > allowed):
                        return float(middle)
                    break
                if (sample := sample_at(middle)).outcomes == first.outcomes:
                    start, first = middle, sample
                else:
                    stop, after = middle, sample
            start, first = stop, after
    return None


def is_on_a_jump(callback: Callback, values: Values, moving: list[int]) -> bool:
    """Whether the least change in its `moving` inputs brings one, as where a range ends right on it."""

    def nudged(at: int, size: Value) -> Value:
        x = values[at]
        weights = 2 + np.cos(at + 7 * np.arange(x.size)).reshape(x.shape)  # so that differences move too
        return (x + size * _NUDGE * weights * np.where(x == 0, 1, x)).astype(x.dtype)

    def sample(size: Value) -> Sample:
        return sampled(
            callback, [nudged(at, size) if at in moving else x for at, x in enumerate(values)], moving
        )

    try:
        return first_jump(sample, [-1, 1]) is not None
    except (ValueError, Unforeseen):  # one side is outside the function's domain
        return False
