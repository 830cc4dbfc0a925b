"""The one witness for a doubtful point: `f` itself, on plain floats and at points nearby."""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from duals._core.conventions import POLE, quiet
from duals._core.notes import Notes
from duals._core.session import session
from duals._core.tags import running_trace
from duals._core.types import Value
from duals._transforms.running.call import HANDLER, BoundCall, Leaves
from duals._transforms.running.chords import FIRST_STEP, Evidence, Hidden, Inquiry
from duals._transforms.running.line import Line, aside
from duals._transforms.running.repeats import is_close, largest, precision
from duals.errors import DerivativeLostError, SingularPointError

_KINDS = ("foreign", "tolerance", "decision", "text", "convention", "spectrum")  # the likeliest cause first
_SHIFT = 1e-3
_JOLTED = 1e-5  # a warm start from another point changes a result by less
_FEW_ZEROS = 8
_MOST_PLACES = 3  # that a message names for one kind of doubt
_DECISIONS = {"decision", "tolerance"}
_CAUGHT = "f has caught this error, and gone on to a result that a plain call does not give."


def confirm(call: BoundCall, notes: Notes, order: int, along: Leaves | None) -> None:
    """Raise if the doubts in `notes` turn out to have spoiled the result."""
    if trace := running_trace():  # `jit` or a loop follows it with a plain call, which comes here again
        return trace.note_unconfirmed(notes)
    quiet().run(_confirm, call, notes, order, along)
    if session.capture:
        session.capture.after_witness(notes)


def _confirm(call: BoundCall, notes: Notes, order: int, along: Leaves | None) -> None:
    line = Line(call, order, along)
    eps = precision(*line.point, *call.values)
    kinds: set[str] = {reason.kind for reason in notes.doubts if reason is not HANDLER}
    hidden, differs, other_mode, pole, slack, is_repeatable = None, False, None, "", 0.0, True
    steep = None
    with aside(call, line):
        if kinds:
            centre = line.derivatives(0.0)
            is_repeatable, slack = _agree(centre[0], line.values, eps**0.6), largest([centre[1]])
            pole = line.tags[-1].pole or " and ".join(line.notes.doubts.get(POLE, [])[:_MOST_PLACES])
        if kinds and is_repeatable:
            differs = "foreign" in kinds and _differs_nearby(line, eps, slack)
            if notes.nan_mode == "reverse" and not np.isnan(centre).any():
                other_mode = "forward"
            elif notes.nan_mode == "forward" and order == 1 and line.is_finite_in_reverse():
                other_mode = "reverse"
            if uses := _uses_what_is_stored(line, centre) if notes.has_stored else None:
                line.plain(0.0)
                raise DerivativeLostError(f"f uses a value that has lost its slope. {_causes(notes, pole)}")
            if not notes.has_own_rules and (uses is None or len(notes.doubts) > 1):
                # First, since `_hidden` may leave the line along only some of the inputs.
                steep = _infinite_order(line, centre) if POLE in notes.doubts else None
                noise = max(eps, notes.tolerance)
                hidden = _hidden(line, centre, noise, kinds, notes.has_stops, is_free=along is None)
        if hidden:  # a cache may take the last sample for the point itself
            line.plain(FIRST_STEP)
        plain = line.plain(0.0)  # last, so that whatever `f` stores is plain, and of the user's point
        differs = plain is not None and (differs or not _agree(line.values, plain, eps ** (1 / 3), slack))
        if differs and plain is not None and (again := line.plain(0.0)) is not None:
            differs = _agree(plain, again, eps**0.6)  # if not, it draws random numbers
            plain = plain if differs else None
    if call.caught is not None and (differs or hidden or plain is None):
        call.caught.add_note(_CAUGHT)
        raise call.caught
    if differs and (is_repeatable or "foreign" in kinds):
        raise DerivativeLostError(
            f"f gives another value on plain floats than under duals. {_causes(notes, pole)}"
        )
    if hidden:
        error = SingularPointError if kinds <= {"convention", "spectrum"} else DerivativeLostError
        raise error(f"{_finding(hidden)} {_causes(notes, pole)}")
    if steep is not None:
        lower = f"that of order {steep}" if steep else "its value"
        raise SingularPointError(
            f"f has no derivative of order {order} at this point, since {lower} is infinite"
            f"{_at(pole)}. Move off this point, or write that part in a smooth form."
        )
    if kinds & _DECISIONS and {FIRST_STEP, -FIRST_STEP} <= line.refusals.keys():
        line.refusals[FIRST_STEP].add_note(
            "f skips this step at the given point, but not on either side of it."
        )
        raise line.refusals[FIRST_STEP]
    if other_mode:
        raise SingularPointError(
            f"This mode has met an infinite slope or a NaN{_at(pole)}, and cannot find the derivative that "
            f"the other finds here. Use mode={other_mode!r}, or keep the singular entries out of that step, "
            "as np.sqrt(np.where(mask, x, 1.0)) does."
        )


def _infinite_order(line: Line, centre: Value) -> int | None:
    """That of a derivative, or 0 of a value, that is infinite here alone, while the highest is finite."""
    suspects = np.isinf(centre[:-1]) & np.isfinite(centre[-1])
    for step in (FIRST_STEP, -FIRST_STEP) if suspects.any() else ():
        if (found := (suspects & np.isfinite(line.derivatives(step)[:-1])).any(axis=1)).any():
            return int(found.argmax())
    return None


def _uses_what_is_stored(line: Line, centre: Value) -> bool | None:
    """By a solver's function, which differences may be too coarse to tell. None if this cannot either."""
    line.notes.jolts = undoings = list[Callable[[], None]]()
    moved, line.notes.jolts = line.derivatives(0.0), None
    for undo in reversed(undoings):
        undo()
    return None if np.isnan(moved).all() else not _agree(moved[:2], centre[:2], _JOLTED)


def _differs_nearby(line: Line, eps: float, slack: float) -> bool:
    """A part that other code gets wrong may be zero at the point itself, while its slope is not."""
    near = line.derivatives(FIRST_STEP)[0]
    plain = None if np.isnan(near).all() else line.plain(FIRST_STEP)
    return plain is not None and not _agree(near, plain, eps ** (1 / 3), slack)


def _hidden(
    line: Line, centre: Value, eps: float, kinds: set[str], has_stops: bool, is_free: bool
) -> Hidden | None:
    """If the line `is_free`, a decision gets more, since large entries or a kink can drown a zero."""

    @functools.cache
    def is_meant() -> bool:
        """`stop_gradient` is there to disagree with differences, unless it only feeds a log or `aux`."""
        line.notes.shift = _SHIFT
        moved, line.notes.shift = line.derivatives(0.0), 0.0
        return not np.array_equal(moved, centre, equal_nan=True)

    def inquiry() -> Inquiry:
        moving = [(x[v != 0], v[v != 0]) for x, v in zip(line.point, line.direction, strict=True)]
        rounding = eps * max((np.max(abs(x / v), initial=0) for x, v in moving), default=0)
        at_zero, has_stairs = not all(x.all() for x, _ in moving), line.tags[-1].has_stairs
        return Inquiry(
            line.derivatives,
            centre,
            eps,
            Evidence(at_zero, rounding, kinds, has_stairs, is_meant if has_stops else bool),
        )

    hidden = (first := inquiry()).hidden_slope()
    if hidden or not is_free or not kinds & _DECISIONS:
        return hidden
    whole = line.direction
    for masks in _parts(line.point, first.has_met_a_kink, bool(line.notes.entered)):
        line.direction = [v * mask for v, mask in zip(whole, masks, strict=True)]
        centre = line.derivatives(0.0)
        if hidden := inquiry().hidden_slope():
            break
    return hidden


def _parts(point: Leaves, has_a_kink: bool, has_libraries: bool) -> Iterator[Leaves]:
    """The zeros, together or singly. A library has special cases at other values too, which no user sees."""
    is_few = has_libraries and sum(x.size for x in point) <= _FEW_ZEROS
    zeros = [(x == 0) | is_few for x in point]
    count = sum(map(np.count_nonzero, zeros))
    if (has_a_kink or has_libraries) and 1 < count <= _FEW_ZEROS:
        for at, mask in enumerate(zeros):
            for place in np.flatnonzero(mask):
                alone = np.arange(mask.size).reshape(mask.shape) == place
                yield [alone if other == at else np.False_ for other in range(len(zeros))]
    elif 0 < count < sum(x.size for x in point):
        yield zeros


def _agree(a: Value, b: Value, tolerance: float, slack: float = 0.0) -> bool:
    """With room for sums in another order. Near a root only the slope gives a scale, which is `slack`."""
    return is_close(a, b, tolerance, tolerance**1.5 * largest([b]) + tolerance**1.25 * slack)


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
        places = " and ".join(filter(None, notes.doubts[reason][:_MOST_PLACES]))
        places = (pole or places) if reason is POLE else places
        parts.append(f"- {reason.what}{_at(places)}. {reason.way_out}")
    return "\n".join([*parts, "If a part is meant as a constant, pass it through duals.stop_gradient."])
