"""Running `f` again with another setting, when a run has shown that the first would not do."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from duals._array.boundary import own_copy
from duals._array.decisions import TEXT
from duals._array.foreign.explain import explained, is_suspected, refusal_for
from duals._array.trees import paths
from duals._array.trees.parameters import are_floats
from duals._array.trees.settings import number_kinds
from duals._core.debugging import debugging
from duals._core.notes import Doubt, Notes, Setting, current, doubt
from duals._core.tags import peek, running_trace
from duals._transforms.running.call import CAUGHT, HANDLER, BoundCall, Leaves
from duals._transforms.running.counts import find_counts
from duals._transforms.running.lessons import ADAPTED, FIRST, Lesson, adapted, foresee, is_adapted, lesson_of
from duals._transforms.running.nans import debugged
from duals._transforms.running.packages import clean_up, has_hidden_rules, unread_packages
from duals._transforms.running.saved import Saved
from duals._tricks.callers import raise_if_signalled
from duals.errors import (
    CompiledCodeError,
    DerivativeLostError,
    DualsError,
    DualsValueError,
    ForwardOnlyError,
    NeedsSplitting,
    ReverseOnlyError,
)

T = TypeVar("T")
Direction = Callable[[], Leaves]

_MOST_TRIES, _MOST_NAMES = 64, 10
_INTEGERS = (
    "These integers are differentiated as floats: {}. If one is a setting, pass it as another argument, or "
    "in a dataclass, annotate it as int."
)
_IS_FINAL = "_is_final"  # marks an error, or nested transforms would try 2ⁿ times
_LIBRARY = Doubt(
    "foreign",
    "duals has run a library's own Python on numbers that carry a derivative, which may hide a search or "
    "a test of their type",
    "Write that step with NumPy, or give it a rule in duals.registry.",
)


class Restart(BaseException):
    """Asks `attempts` for another try, with these changes to its keywords."""

    def __init__(self, **changes: Any) -> None:
        self.changes = changes


def attempts(run: Callable[..., T], *args: Any, **setting: Any) -> T:
    """``run(*args, **setting)``, again and again for as long as it asks to change one of those keywords.

    With ``mode="auto"``, the refusal of a rule that serves only one mode asks for that mode.
    """
    try:
        for _ in range(_MOST_TRIES):
            try:
                return run(*args, **setting)
            except Restart as restart:
                if not restart.changes.keys() <= setting.keys():
                    raise
                setting |= restart.changes
            except (ForwardOnlyError, ReverseOnlyError) as error:
                if setting.get("mode") != "auto":
                    raise
                setting["mode"] = "forward" if isinstance(error, ForwardOnlyError) else "reverse"
    finally:
        setting.clear()  # it may hold the error that is passing, and the cycle would hold a tape
    raise DualsValueError(
        "f takes different steps each time that it runs at the same point. It must be deterministic: draw "
        "any random numbers outside, and pass them in."
    )


def attempted(call: BoundCall, run: Callable[[], T], order: int = 1, along: Direction | None = None) -> T:
    """``run()``, which takes derivatives of `call` up to this `order`, perhaps only `along` one direction.

    Both must read ``call.inputs`` when they are called, since integers may have left it.
    """
    outer = current.notes
    earlier = outer.error if outer else None
    try:
        return _attempted(call, run, order, along)
    except (DualsError, TypeError) as error:
        if not call.pass_declared_ints():
            _name_integers(call, error)
            raise
    if outer is not None:
        outer.error = earlier
    return attempted(call, run, order, along)


def _name_integers(call: BoundCall, error: Exception) -> None:
    """One may be a setting that a plain call would take as a float too, as the degree of a polynomial."""
    if isinstance(error, DerivativeLostError) and len(call.leaves) > 1:
        found = zip(paths(call.input_tree, "x"), call.leaves, strict=True)
        if names := [path for path, leaf in found if number_kinds(leaf) == {"int"}]:
            error.add_note(_INTEGERS.format(", ".join(names[:_MOST_NAMES])))


def _attempted(call: BoundCall, run: Callable[[], T], order: int, along: Direction | None) -> T:
    lesson = lesson_of(call.original)
    known = setting = lesson.setting
    saved = None
    if setting is None:  # a first call, whose first attempt may fail after `f` has changed something
        asks_type, catches = foresee(call.original)
        setting, saved = ADAPTED if asks_type or has_hidden_rules(call) else FIRST, Saved(call)
        lesson.is_unconfirmed |= catches
    if is_adapted(call.original) or (call.has_iterator and setting == FIRST):
        setting = known = ADAPTED
    if (outer := current.notes) is not None and outer.setting.splits:
        setting = setting._replace(splits=outer.setting.splits)
    if call.begun:
        setting = call.begun.notes.setting
    elif lesson.is_counting:  # which spares a run that fails
        _set(call, setting)
        find_counts(call)
    result: T
    try:
        if debugging.is_on:
            how = call, run, lesson, saved, setting, order, along
            result, notes = debugged(call, functools.partial(_with_labels_confirmed, *how), order)
        else:
            result, notes = attempts(_attempt, call, run, lesson, saved, setting=setting, failure=None)
        if call.has_iterator and call.caught is not None:  # no plain call could confirm the result
            raise call.caught
        if known is None or call.setting.way != known.way:
            lesson.learn(call.setting.way)
        if known is None:
            notes.entered |= unread_packages(call)
        if notes.doubts or notes.entered or lesson.is_unconfirmed:
            _confirm_what_is_new(call, notes, lesson, order, along)
        return result
    except Exception as error:
        if is_suspected(error) and _runs_on_floats(call):
            raise refusal_for(error) from error
        raise
    finally:
        call.caught = None  # its traceback leads back to `call`, and the cycle would hold the tape


def _confirm_what_is_new(
    call: BoundCall, notes: Notes, lesson: Lesson, order: int, along: Direction | None
) -> None:
    """Besides the doubts of this run: a broad handler and each entered function, until they have passed."""
    is_plain = running_trace() is None
    if lesson.is_unconfirmed and is_plain:
        notes.doubts[HANDLER] = []
    if fresh := notes.entered - lesson.checked:
        notes.doubts[_LIBRARY] = sorted(fresh)
        if not is_plain:  # the trace then makes a plain call
            doubt(_LIBRARY, min(fresh))
    _confirm(call, notes, order, along)
    if order and not notes.is_unread:
        lesson.is_unconfirmed &= HANDLER not in notes.doubts
        if is_plain:
            lesson.checked |= fresh


def _runs_on_floats(call: BoundCall) -> bool:
    """If not, the error is the answer to the user's own arguments."""
    if running_trace() is not None or call.has_iterator:
        return False
    call.f = call.original
    try:
        call.result_for(call.as_given([own_copy(peek(x)) for x in call.inputs]))
    except Exception as error:
        raise_if_signalled(error)
        return False
    return True


def _with_labels_confirmed(
    call: BoundCall, run: Callable[[], T], lesson: Lesson, saved: Saved | None, setting: Setting, *how: Any
) -> tuple[T, Notes]:
    """Before `debug_nans` blames a NaN, the witness must say whether pandas would have skipped it."""
    result, notes = attempts(_attempt, call, run, lesson, saved, setting=setting, failure=None)
    if notes.has_labels:
        _confirm(call, notes, *how)
    return result, notes


def witnessed(call: BoundCall, run: Callable[[], T], again: Callable[[], T] | None = None) -> T:
    """``run()``, which only sweeps what an attempt has recorded. `again` would record it afresh as well."""
    with Notes(call.setting) as notes:
        result = debugged(call, run, again=again)
    _confirm(call, notes, 1, None)
    return result


def _confirm(call: BoundCall, notes: Notes, order: int, along: Direction | None) -> None:
    if notes.doubts and not notes.is_unread and order and not call.has_iterator:
        from duals._transforms.running.witness import confirm

        confirm(call, notes, order, along and along())


def _set(call: BoundCall, setting: Setting) -> None:
    call.setting, call.is_running = setting, False
    call.f = adapted(call.original) if setting.way == "adapted" else call.original


def _attempt(
    call: BoundCall,
    run: Callable[[], T],
    lesson: Lesson,
    saved: Saved | None,
    setting: Setting,
    failure: Exception | None,
) -> tuple[T, Notes]:
    """`failure` is the error of the other way of running `f`, if that has been tried."""
    _set(call, setting)
    notes, error = call.begun.notes if call.begun else Notes(setting), None
    try:
        try:
            with notes:
                result = run()
        except Exception as raised:
            raise_if_signalled(raised)
            error = explained(raised, notes)
            _restart_without_counts(call, notes, saved)
            _restart_if_it_may_help(call, notes, error, failure)
            error = _final(failure if failure and setting.way == "unadapted" else error, notes)
            if error is raised:
                raise
            raise error from None
        if notes.integers or (call.input_tree is not None and not are_floats(call.leaves)):
            if TEXT in notes.doubts and lesson.learn_text():
                call.is_counted = False
            # What this run has done to the state stands, unless it is made again.
            _restart_without_counts(call, notes, None, getattr(call, "values", []))
        if call.caught is not None:
            _restart_if_it_may_help(call, notes, None, failure)
        if failure is not None and setting.way == "unadapted":  # it stands only if a plain call confirms it
            call.caught, notes.doubts[CAUGHT] = failure, []
        return result, notes
    except Restart:
        if saved is not None:
            saved.restore()
        raise
    finally:
        clean_up(call, notes, lesson)
        notes.error = error = failure = None  # each would make a cycle with its traceback


def _final(error: Exception, notes: Notes) -> Exception:
    if _may_fall_back(error) and not hasattr(error, _IS_FINAL):
        vars(error)[_IS_FINAL] = True
    if isinstance(error, DualsError) and notes.outer is not None:
        notes.outer.error = notes.outer.error or error
    return error


def _restart_without_counts(
    call: BoundCall, notes: Notes, saved: Saved | None, found: Leaves | None = None
) -> None:
    tree = call.input_tree
    if find_counts(call, notes.integers, saved, found):
        if call.input_tree is not tree:
            lesson_of(call.original).learn_counting()
        raise Restart


def _restart_if_it_may_help(
    call: BoundCall, notes: Notes, error: Exception | None, failure: Exception | None
) -> None:
    setting, first = notes.setting, notes.error or error
    if error is not None and not call.is_running and not isinstance(error, DerivativeLostError):
        # The transform's own complaint about the result.
        first, error = call.caught, None
    if call.has_iterator:  # which this run has used up
        return
    if setting.way != "adapted" and failure is None and _is_curable(first, error):
        failure = None if setting.way == "first" else error
        raise Restart(setting=setting._replace(way="adapted"), failure=failure)
    if setting.splits < 2 and (isinstance(first, NeedsSplitting) or isinstance(error, NeedsSplitting)):
        raise Restart(setting=setting._replace(splits=setting.splits + 1))
    if isinstance(error, ZeroDivisionError | OverflowError) and call.numbers and not setting.numpy_scalars:
        raise Restart(setting=setting._replace(numpy_scalars=True))
    if (
        setting.way == "adapted"
        and failure is None
        and not is_adapted(call.original)
        and _may_fall_back(error)
    ):
        raise Restart(setting=setting._replace(way="unadapted"), failure=error)


def _is_curable(first: Exception | None, error: Exception | None) -> bool:
    if isinstance(first, DerivativeLostError):
        return not isinstance(first, ForwardOnlyError | ReverseOnlyError)
    # Compiled code turns a stand-in away in its own words.
    is_foreign = isinstance(error, TypeError) or type(error).__module__.startswith("numba")
    return is_foreign and not isinstance(error, DualsError)


def _may_fall_back(error: Exception | None) -> bool:
    """NumPy does a few things with arrays of objects that we refuse. Their memory must not reach C."""
    if isinstance(error, CompiledCodeError | ForwardOnlyError | ReverseOnlyError):
        return False
    return isinstance(error, TypeError | AttributeError | DualsValueError) and not hasattr(error, _IS_FINAL)
