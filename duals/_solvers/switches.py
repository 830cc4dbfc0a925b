"""Jumps in a callback that move with the parameters, as that of ``if t < p[0]`` does.

An integral across one has a slope that the callback's own derivative never shows. So its decisions are noted
along the solver's mesh, and wherever one changes, bisection tells a jump from a mere kink.
"""

import itertools
import pickle
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from duals._core.operations import Operation
from duals._core.tags import OUTSIDE, Tag, Tracer
from duals._core.types import Operands, Params, Value
from duals._loops.pruning import nothing, pruned
from duals._loops.routine import Routine, Variable, variables
from duals._loops.schedule import Unforeseen
from duals._rules import constant
from duals._solvers.callbacks import Callback, Values

INSIDE = 1e-9  # of a range: a switch this close to its end is at the end
_NARROW, _EQUAL, _ROUNDING, _NUDGE = 1e-7, 1e-6, 1e-12, 1e-6
_STEEP = 0.05  # of a value's size: a change that counts as a jump, if it is that narrow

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
_POWERS = {"square": 2, "sqrt": 0.5, "reciprocal": -1}


def _exponent(operation: Operation, operands: Values, are_equal: Callable[[Value, Value], bool]) -> float:
    """To which it raises its first operand, or else 1."""
    if operation.name == "fixed_power" and isinstance(operands[1], int | float | np.floating | np.integer):
        return float(operands[1])
    return 2 if operation.name == "multiply" and are_equal(*operands) else _POWERS.get(operation.name, 1)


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


def _has_a_ratio_of_sizes(routine: Routine, reached: Container[Variable]) -> bool:
    """A size such as ``abs(v)`` or ``sqrt(v * v)`` has only a kink, but its ratio to `v` jumps."""
    squares, sizes, origins = set[Variable](), set[Variable](), dict[Variable, str]()

    def origin(x: Value) -> str:
        return origins.get(x, str(id(x))) if type(x) is Variable else repr(x)

    for step in routine.steps:
        if not (given := [x for x in variables(step.operands) if x in reached]):
            continue
        name, last = step.operation.name, step.operands[-1]
        key = name, str(step.params), *map(origin, step.operands)
        origins |= {x: str(hash((at, key))) for at, x in enumerate(step.results)}
        exponent = _exponent(step.operation, step.operands, lambda a, b: origin(a) == origin(b))
        if (
            name == "absolute"
            or not sizes.isdisjoint(given)
            or (abs(exponent) == 0.5 and given[0] in squares)
        ):
            if exponent < 0 or (name == "divide" and last is given[-1] and last not in routine.inputs):
                return True
            sizes.update(step.results)
        elif exponent == 2:
            squares.update(step.results)
    return False


def _has_switches(routine: Routine, marks: Sequence[bool], with_kinks: bool) -> bool:
    reached = routine.reached(marks, slopes=True)
    if _has_a_ratio_of_sizes(routine, reached):
        return True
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
    __slots__ = ("base",)  # of which it is the square, or None

    def __init__(self, tag: Tag, primal: Value) -> None:
        self.tag, self.primal, self.base = tag, primal, None


class _Decisions(Tag):
    """Notes the outcome of each that is made on its values."""

    def __init__(self) -> None:
        super().__init__(OUTSIDE.make_handle)
        self.outcomes: list[bytes] = []

    def general(self, operation: Operation, operands: Operands, params: Params) -> Value:
        primals: Values = self.primals(operands)
        if branch := _BRANCHES.get(operation.name):
            self.outcomes.append(branch(*primals).tobytes())
        y: Value = operation(*primals, **params)
        if type(y) is tuple:
            return tuple(map(self._followed, y))
        y, exponent = self._followed(y), _exponent(operation, primals, np.array_equal)
        base = getattr(operands[0], "base", None) if abs(exponent) == 0.5 and self.owns(operands[0]) else None
        if (signed := primals[0] if operation.name == "absolute" else base) is not None:
            self.outcomes.append(np.signbit(np.real(signed)).tobytes())
        if exponent == 2 and type(y) is _Moving:
            y.base = primals[0]
        return y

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
        size, narrow = np.maximum(abs(first.value), abs(last.value)), _NARROW * abs(end - start)
        allowed, steep = _EQUAL * size + floor, _STEEP * size + floor
        while first.outcomes != last.outcomes:
            stop, after = end, last
            while abs(stop - start) > narrow or np.any(abs(after.value - first.value) > allowed):
                if abs(stop - start) <= narrow and np.any(abs(after.value - first.value) > steep):
                    return float(stop)  # as of v / (abs(v) + 1e-12), which no solver resolves
                middle = start / 2 + stop / 2
                if np.isnan((sample := sample_at(middle)).value).any():  # as 0 / abs(0) is
                    sample = sample_at(middle := np.nextafter(middle, stop))
                if middle in (start, stop):
                    if np.any(abs(after.value - first.value) > allowed):
                        return float(middle)
                    break
                if sample.outcomes == first.outcomes:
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
