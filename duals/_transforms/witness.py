"""The one witness for a doubtful point: `f` itself, on plain floats and at points nearby."""

import contextlib
import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from duals._array.boundary import own_copy
from duals._array.tracked import hold
from duals._core.conventions import POLE, policy, quiet
from duals._core.notes import Notes, users_line
from duals._core.operations import Operation
from duals._core.tags import peek, running_trace
from duals._modes.forward import Forward, Jet
from duals._modes.taylor import Taylor
from duals._rules import constant, piecewise
from duals._transforms.call import Call, Leaves
from duals._transforms.chords import FIRST_STEP, Array, Hidden, Inquiry, Stairs
from duals._typing import Operands, Value
from duals.errors import DerivativeLostError, SingularPointError

_MOST_NESTED = 3  # orders, as in `derivative`
_KINDS = ("foreign", "decision", "text", "convention")  # the likeliest cause first
_STAIRS = {constant.floor, constant.ceil, constant.trunc, constant.rint, constant.floor_divide}
_STAIRS |= {piecewise.remainder, piecewise.fmod}  # type: ignore[arg-type]
_SHIFT = 1e-3


class _Endless(BaseException):
    """A loop that ends at the user's point may never end beside it."""


class _Watching:
    """Mixed into the newest tag of the witness's own runs."""

    tests_left = math.inf
    tests = 0
    has_stairs = False  # whether `f` rounds on purpose
    pole = ""  # the line of the first step whose slope is not finite

    def constant(self, operation: Operation, operands: Operands, params: dict[str, Any]) -> Value:
        self.tests += 1
        if self.tests > self.tests_left:
            raise _Endless
        y = super().constant(operation, operands, params)  # type: ignore[misc]
        is_whole = getattr(y, "dtype", np.dtype(bool)).kind in "iu"
        self.has_stairs |= is_whole or operation in _STAIRS or params.get("name") in ("round", "fix")
        return y

    def elementwise(self, operation: Operation, operands: Operands, params: dict[str, Any]) -> Value:
        y = super().elementwise(operation, operands, params)  # type: ignore[misc]
        self.has_stairs |= operation in _STAIRS
        if self.tests_left == math.inf and not self.pole and type(y) is Jet:
            self.pole = "" if np.isfinite(peek(y.tangent)).all() else users_line()
        return y


class _Forward(_Watching, Forward): ...


class _Taylor(_Watching, Taylor): ...


def _vector(leaves: Leaves) -> Array:
    """Two entries for each number, so that a complex one needs no other place than a real one."""
    return np.concatenate([np.zeros(0), *(np.ravel(peek(y)) for y in leaves)], dtype=complex).view(float)


def _sizes(x: Value) -> Value:
    """The scale of each entry, which is 1 for a zero, and 0 for one that cannot move."""
    return np.where(np.isfinite(x), np.where(abs(x) > 1e-280, abs(x), 1.0), 0.0)


def _random_direction(point: Leaves, seed: int) -> Leaves:
    """A step of 1 changes each entry by about its size. With seed 0, zeros go up, into the usual domain."""
    random, steps = np.random.default_rng(seed), []
    for x in point:
        signs = np.where((x == 0) & (seed == 0), 1, random.choice([-1, 1], x.shape))
        steps.append(np.asarray(_sizes(x) * signs * random.uniform(0.5, 1.5, x.shape), x.dtype)[()])
    return steps


def _scaled(along: Leaves, point: Leaves) -> Leaves:
    """`along`, so that a step of 1 changes no entry by more than its size."""
    along = [np.where(np.isfinite(x), peek(v), 0) for v, x in zip(along, point, strict=True)]
    ratios = [np.max(abs(v) / _sizes(x), where=v != 0, initial=0) for v, x in zip(along, point, strict=True)]
    return [np.asarray(v / (max(ratios) or 1), x.dtype)[()] for v, x in zip(along, point, strict=True)]


class _Line:
    """`f` along a line through the point. One set of tags serves all runs, in case `f` keeps our numbers."""

    def __init__(self, call: Call, order: int, along: Leaves | None) -> None:
        self._call, self._order = copy.copy(call), order
        if call.setting.way == "strict":
            self._call.setting = call.setting._replace(way="unadapted")
        self.setting = self._call.setting
        self.point = [peek(x) for x in call.inputs]
        self.direction = _random_direction(self.point, 0) if along is None else _scaled(along, self.point)
        self.size = _vector(call.values).size
        self.tags: list[Any] = [_Taylor(hold, order)]
        if order <= _MOST_NESTED:
            self.tags = [*(Forward(hold) for _ in range(order - 1)), _Forward(hold)]

    def _at(self, step: float, detour: int = 0) -> Leaves:
        direction = _random_direction(self.point, detour) if detour else self.direction
        moved = list(map(own_copy, self.point))  # in the same layout, and for a plain `f` to write to
        for at, v in enumerate(direction if step else ()):
            moved[at] += step * v
        return moved

    def _outputs(self, inputs: Leaves) -> Leaves | None:
        """None if `f` fails here, which says nothing about the call that was asked for."""
        try:
            return self._call(inputs)[0]
        except (Exception, _Endless):
            return None

    def plain(self, step: float) -> Array | None:
        outputs = self._outputs(self._at(step))
        return None if outputs is None else _vector(outputs)

    def derivatives(self, step: float, detour: int = 0) -> Array:
        """A row for each order from 0, or NaN."""
        inputs, newest = self._at(step, detour), self.tags[-1]
        for tag in self.tags:
            seed = tag.line if isinstance(tag, Taylor) else lambda x, v, tag=tag: Jet(tag, x, v)
            inputs = list(map(seed, inputs, self.direction))
        newest.tests = 0
        outputs = self._outputs(inputs)
        if newest.tests_left == math.inf:
            newest.tests_left = 5000 + 20 * newest.tests
        if outputs is None or _vector(outputs).size != self.size:
            return np.full((self._order + 1, self.size), np.nan)
        return np.array([_vector([self._part(y, k) for y in outputs]) for k in range(self._order + 1)])

    def _part(self, y: Value, order: int) -> Value:
        if isinstance(tag := self.tags[0], Taylor):
            term = y.term(order) if tag.owns(y) else peek(y) * (order == 0)
            return peek(term) * float(math.factorial(min(order, 170)))
        for at, tag in enumerate(reversed(self.tags)):
            y = tag.tangent(y) if at < order else tag.primals((y,))[0]
        return y


@contextlib.contextmanager
def _aside(line: _Line) -> Iterator[Notes]:
    """Nobody has asked for these runs, so they leave no doubt, and do not raise on a convention."""
    is_strict, policy.strict = policy.strict, False
    try:
        with contextlib.ExitStack() as stack:
            notes = stack.enter_context(Notes(line.setting, is_quiet=True))
            for tag in line.tags:
                tag.notes = notes
                stack.enter_context(tag)
            yield notes
    finally:
        policy.strict = is_strict


def confirm(call: Call, notes: Notes, order: int, along: Leaves | None) -> None:
    """Raise if the doubts in `notes` turn out to have spoiled the result."""
    if running_trace() is not None:  # `jit` follows its trace with a plain call, which comes here again
        return
    quiet().run(_confirm, call, notes, order, along)


def _confirm(call: Call, notes: Notes, order: int, along: Leaves | None) -> None:
    line = _Line(call, order, along)
    values = _vector(call.values)
    eps = max((float(np.finfo(x.dtype).eps) for x in (*line.point, *call.values)), default=0.0)
    kinds = {reason.kind for reason in notes.doubts}
    hidden, is_off_nearby = None, False
    with _aside(line) as own:
        centre = line.derivatives(0.0)
        is_repeatable, slack = _agree(centre[0], values, eps**0.6), _largest(centre[1])
        pole = line.tags[-1].pole or " and ".join(own.doubts.get(POLE, ()))
        if is_repeatable and not notes.has_own_rules:
            hidden = _hidden(line, centre, eps, kinds, own if notes.has_stops else None)
        if is_repeatable and "foreign" in kinds:  # a part may be zero at this point, while its slope is not
            near = line.derivatives(FIRST_STEP)[0]
            if not np.isnan(near).all() and (plain := line.plain(FIRST_STEP)) is not None:
                is_off_nearby = not _agree(near, plain, eps ** (1 / 3), slack)
        plain = line.plain(0.0)  # last, so that whatever `f` stores is plain, and of the user's point
        differs = plain is not None and (is_off_nearby or not _agree(values, plain, eps ** (1 / 3), slack))
        if differs and plain is not None and (again := line.plain(0.0)) is not None:
            differs = _agree(plain, again, eps**0.6)  # if not, it draws random numbers
            plain = plain if differs else None
    if call.caught is not None and (differs or hidden or plain is None):
        raise _with_its_history(call.caught)
    if differs and (is_repeatable or "foreign" in kinds):
        raise DerivativeLostError(
            f"f gives another value on plain floats than under duals. {_causes(notes, pole)}"
        )
    if hidden:
        error = SingularPointError if kinds == {"convention"} else DerivativeLostError
        raise error(f"{_finding(hidden)} {_causes(notes, pole)}")
    if notes.has_reverse_nan and is_repeatable and not np.isnan(centre).any():
        raise SingularPointError(
            f"Reverse mode has met an infinite slope or a NaN{_at(pole)}, and cannot find the "
            "derivative that forward mode finds here. Use mode='forward', or keep the singular entries out "
            "of that step, as np.sqrt(np.where(mask, x, 1.0)) does."
        )


def _hidden(line: _Line, centre: Array, eps: float, kinds: set[Any], stops: Notes | None) -> Hidden | None:
    def is_meant() -> bool:
        """`stop_gradient` is there to disagree with differences, unless it only feeds a log or `aux`."""
        if stops is None:
            return False
        stops.shift = _SHIFT
        moved, stops.shift = line.derivatives(0.0), 0.0
        return not np.array_equal(moved, centre, equal_nan=True)

    moving = [(x[v != 0], v[v != 0]) for x, v in zip(line.point, line.direction, strict=True)]
    rounding = eps * max((np.max(abs(x / v), initial=0) for x, v in moving), default=0)
    stairs: Stairs = (
        "meant" if line.tags[-1].has_stairs else "suspected" if kinds & {"decision", "text"} else "none"
    )
    at_zero = any(np.any(x == 0) for x, _ in moving)
    return Inquiry(line.derivatives, centre, eps, rounding).hidden_slope(
        at_zero, "decision" in kinds, stairs, is_meant
    )


def _largest(x: Array) -> float:
    return float(np.max(abs(x), initial=0, where=np.isfinite(x)))


def _agree(a: Array, b: Array, tolerance: float, slack: float = 0.0) -> bool:
    """With room for sums in another order. Near a root only the slope gives a scale, which is `slack`."""
    room = tolerance**1.5 * _largest(b) + tolerance**1.25 * slack
    return a.shape == b.shape and bool(np.isclose(a, b, tolerance, room, equal_nan=True).all())


def _with_its_history(error: Exception) -> Exception:
    error.add_note("f has caught this error, and gone on to a result that a plain call does not give.")
    return error


def _finding(hidden: Hidden) -> str:
    which = "its slope" if hidden.order == 1 else f"its derivative of order {hidden.order}"
    return (
        f"f is smooth at this point, but part of {which} is hidden: along a test direction the steps of f "
        f"give {hidden.claim:.6g}, where differences give {hidden.estimate:.6g}."
    )


def _at(place: str) -> str:
    return f" at {place}" if place else ""


def _causes(notes: Notes, pole: str) -> str:
    parts = ["The possible causes:"]
    for reason in sorted(notes.doubts, key=lambda reason: _KINDS.index(reason.kind)):
        places = " and ".join(filter(None, notes.doubts[reason]))
        places = (pole or places) if reason is POLE else places
        parts.append(f"- {reason.what}{_at(places)}. {reason.way_out}")
    return "\n".join([*parts, "If a part is meant as a constant, pass it through duals.stop_gradient."])
