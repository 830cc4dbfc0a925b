"""Runs of `f` on a line through the user's point, which the witness takes as its samples."""

import contextlib
import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from duals._array.boundary import own_copy
from duals._array.tracked import make_handle
from duals._core.conventions import policy
from duals._core.notes import Notes
from duals._core.operations import Operation
from duals._core.tags import Tag, peek
from duals._core.types import Operands, Value
from duals._modes.forward import Forward, ForwardTracer
from duals._modes.taylor import Taylor
from duals._rules import constant, piecewise
from duals._transforms.parts import joined, owners, split
from duals._transforms.passes import MOST_NESTED, TapedCall
from duals._transforms.running.call import BoundCall, Leaves
from duals._transforms.running.lessons import adapted, is_adapted
from duals._transforms.running.saved import Saved
from duals._tricks.callers import raise_if_signalled, users_line
from duals.errors import DerivativeLostError

_STAIRS = {constant.floor, constant.ceil, constant.trunc, constant.rint, constant.floor_divide}
_STAIRS |= {piecewise.remainder, piecewise.fmod}  # type: ignore[arg-type]
# A run beside the point may take twenty times the work at it, and this much more: a second or two.
_SPARE_WORK, _WORK_OF_A_TEST = 500_000, 25


class _Endless(BaseException):
    """A loop that ends at the user's point may never end beside it."""


class _Watching:
    """Mixed into the newest tag of the witness's own runs."""

    budget = math.inf  # of the present run
    work = 0
    has_stairs = False  # whether `f` rounds on purpose
    pole = ""  # the line of the first step whose slope is not finite

    def _spend(self, work: int) -> None:
        self.work += work
        if self.work > self.budget:
            raise _Endless

    def constant(self, operation: Operation, operands: Operands, params: dict[str, Any]) -> Value:
        self._spend(_WORK_OF_A_TEST)
        y = super().constant(operation, operands, params)  # type: ignore[misc]
        is_whole = getattr(y, "dtype", np.dtype(bool)).kind in "iu"
        self.has_stairs |= is_whole or operation in _STAIRS or params.get("name") in ("round", "fix")
        return y

    def control(self, operation: Operation, operands: Operands, params: dict[str, Any]) -> Value:
        self.has_stairs |= any(
            step.operation in _STAIRS and step.results[0].dtype.kind == "f"
            for step in params["body"].all_steps()
        )
        return super().control(operation, operands, params)  # type: ignore[misc]

    def elementwise(self, operation: Operation, operands: Operands, params: dict[str, Any]) -> Value:
        self._spend(1)
        y = super().elementwise(operation, operands, params)  # type: ignore[misc]
        self.has_stairs |= operation in _STAIRS
        if self.budget == math.inf and not self.pole and type(y) is ForwardTracer:
            self.pole = "" if np.isfinite(peek(y.tangent)).all() else users_line()
        return y


class _Forward(_Watching, Forward):
    sees_each_step = True
    arithmetic = Tag.arithmetic


class _Taylor(_Watching, Taylor): ...


def _vector(leaves: Leaves, is_complex: bool) -> Value:
    """A complex number has two entries."""
    parts = [np.zeros(0), *(np.ravel(peek(y)) for y in leaves)]
    return np.concatenate(parts, dtype=complex if is_complex else float).view(float)


def _sizes(x: Value) -> Value:
    """The scale of each entry, which is 1 for a zero, and 0 for one that cannot move."""
    return np.where(np.isfinite(x), np.where(abs(x) > 1e-280, abs(x), 1.0), 0.0)


def _random_direction(point: Leaves, seed: int) -> Leaves:
    """By parts. A step of 1 changes each entry by about its size, which for both parts is the modulus.

    With seed 0, zeros go up, into the usual domain. With 1 all go up and with 2 down, as a cone may need.
    """
    random, steps = np.random.default_rng(seed), []
    for x, whole in zip(split(point), owners(point), strict=True):
        sizes, turns = random.random((2, *x.shape))
        is_up = seed == 1 if seed in (1, 2) else (turns < 0.5) | ((x == 0) & (seed == 0))
        steps.append(np.asarray(_sizes(whole) * (0.5 + sizes) * np.where(is_up, 1, -1), x.dtype)[()])
    return steps


def _scaled(along: Leaves, point: Leaves) -> Leaves:
    """`along` by parts, so that a step of 1 changes no entry by more than its size."""
    along = [np.where(np.isfinite(x), peek(v), 0) for v, x in zip(along, point, strict=True)]
    ratios = [np.max(abs(v) / _sizes(x), where=v != 0, initial=0) for v, x in zip(along, point, strict=True)]
    longest = max(ratios, default=0) or 1
    return split([np.asarray(v / longest, x.dtype)[()] for v, x in zip(along, point, strict=True)])


class Line:
    """`f` along a line through the point. One set of tags serves all runs, in case `f` keeps our numbers.

    `point` and `direction` are real: a complex input has a leaf for each of its parts.
    """

    def __init__(self, call: BoundCall, order: int, along: Leaves | None) -> None:
        self._call, self._order = copy.copy(call), order
        way = "adapted" if call.setting.way == "adapted" else "unadapted"
        self._call.setting = call.setting._replace(way=way)  # type: ignore[arg-type]
        self.notes = Notes(self._call.setting, is_unread=True)
        self._inputs = inputs = [peek(x) for x in call.inputs]
        self.point = split(inputs)
        self.direction = _random_direction(inputs, 0) if along is None else _scaled(along, inputs)
        self._shapes = [y.shape for y in call.values]
        self._is_complex = any(y.dtype.kind == "c" for y in call.values)
        self.values = _vector(call.values, self._is_complex)
        self.refusals: dict[float, Exception] = {}  # by step
        self._endless = 0
        self.tags: list[Any] = [_Taylor(make_handle, order)]
        if order <= MOST_NESTED:
            self.tags = [*(Forward(make_handle) for _ in range(order - 1)), _Forward(make_handle)]

    def _at(self, step: float, detour: int = 0) -> Leaves:
        direction = _random_direction(self._inputs, detour) if detour else self.direction
        moved = list(map(own_copy, self._inputs))  # in the same layout, and for a plain `f` to write to
        for at, v in enumerate(joined(direction, self._inputs) if step else ()):
            moved[at] += step * v
        return moved

    def _outputs(self, inputs: Leaves, step: float) -> Leaves | None:
        """None if `f` fails here, which says nothing about the call that was asked for."""
        call, outputs = self._call, None
        self.tags[-1].work = 0
        try:
            outputs = call(inputs)[0]
        except _Endless:
            self._endless += 1
        except Exception as error:
            raise_if_signalled(error)
        refusal, self.notes.error, call.caught = self.notes.error, None, None
        if step and isinstance(refusal, DerivativeLostError):  # in a branch that the user's point has skipped
            if not is_adapted(call.f):
                call.f = adapted(call.f)
                return self._outputs(inputs, step)
            if outputs is None:
                self.refusals[step] = refusal
        return outputs

    def _matched(self, outputs: Leaves) -> Value:
        """Empty, and so equal to nothing, if the results are of another form than at the point."""
        is_complex = any(y.dtype.kind == "c" for y in outputs)
        is_alike = [y.shape for y in outputs] == self._shapes and is_complex <= self._is_complex
        return _vector(outputs if is_alike else [], self._is_complex)

    def plain(self, step: float) -> Value | None:
        outputs = self._outputs(self._at(step), 0.0)
        return None if outputs is None else self._matched(outputs)

    def derivatives(self, step: float, detour: int = 0) -> Value:
        """A row for each order from 0, or NaN."""
        inputs, newest = self._at(step, detour), self.tags[-1]
        for tag in self.tags:
            seed = tag.line if isinstance(tag, Taylor) else lambda x, v, tag=tag: ForwardTracer(tag, x, v)
            inputs = list(map(seed, inputs, joined(self.direction, self._inputs)))
        outputs = self._outputs(inputs, step) if self._endless < 3 else None
        if newest.budget == math.inf:
            newest.budget = _SPARE_WORK + 20 * newest.work
        if outputs is None or (values := self._matched(outputs)).shape != self.values.shape:
            return np.full((self._order + 1, self.values.size), np.nan)
        rows = ([self._part(y, k) for y in outputs] for k in range(1, self._order + 1))
        return np.array([values, *(_vector(row, self._is_complex) for row in rows)])

    def _part(self, y: Value, order: int) -> Value:
        if isinstance(tag := self.tags[0], Taylor):
            term = y.term(order) if tag.owns(y) else peek(y) * 0
            return peek(term) * float(math.factorial(min(order, 170)))
        for at, tag in enumerate(reversed(self.tags)):
            y = tag.tangent(y) if at < order else tag.primals((y,))[0]
        return y

    def is_finite_in_reverse(self) -> bool:
        """Whether a sweep makes no NaN."""
        with contextlib.suppress(Exception):
            taped = TapedCall(self._call, self._at(0.0))
            zeros = [np.zeros_like(peek(y)) for y in taped.outputs]
            seeds = joined(_random_direction(zeros, 0), zeros)
            return not np.isnan(_vector(taped.pull(seeds), True)).any()
        return False


@contextlib.contextmanager
def aside(call: BoundCall, line: Line) -> Iterator[None]:
    """Nobody has asked for these runs, so they leave no doubt, ignore `strict`, and are undone."""
    saved = Saved(call)
    is_strict, policy.strict = policy.strict, False
    try:
        with contextlib.ExitStack() as stack:
            notes = stack.enter_context(line.notes)
            for tag in line.tags:
                tag.notes = notes
                stack.enter_context(tag)
            yield
    finally:
        policy.strict = is_strict
        saved.restore()
