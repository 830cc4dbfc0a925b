"""Running `f` again with another setting, when a run has shown that the first would not do."""

import functools
import types
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from duals._array.foreign.explain import explained
from duals._core.notes import Notes, Setting, current, listeners
from duals._core.wrapper import Function, Wrapper
from duals._transforms.call import CAUGHT, Call, Leaves
from duals.errors import (
    DerivativeLostError,
    DualsError,
    DualsValueError,
    ForwardOnlyError,
    NeedsSplitting,
    RawMemoryError,
    ReverseOnlyError,
)

T = TypeVar("T")

_MOST_TRIES = 64
_IS_FINAL = "_is_final"  # marks an error, or nested transforms would try 2ⁿ times
_STRICT, _ADAPTED = Setting("strict"), Setting("adapted")

# The way that has worked for a function, by the identity of its code: `jvp` and `vjp` make no wrapper.
_lessons: dict[int, Setting] = {}


class Restart(BaseException):
    """Asks `attempts` for another try, with these changes to its keywords."""

    def __init__(self, **changes: Any) -> None:
        self.changes = changes


def attempts(run: Callable[..., T], **setting: Any) -> T:
    """``run(**setting)``, again and again for as long as it asks to change one of those."""
    for _ in range(_MOST_TRIES):
        try:
            return run(**setting)
        except Restart as restart:
            if not restart.changes.keys() <= setting.keys():
                raise
            setting |= restart.changes
    raise DualsValueError(
        "f takes different steps each time that it runs at the same point. It must be deterministic: draw "
        "any random numbers outside, and pass them in."
    )


def attempted(call: Call, run: Callable[[], T], order: int = 1, along: Leaves | None = None) -> T:
    """``run()``, which takes derivatives of `call` up to this `order`, perhaps only `along` one direction."""
    code = _code(call.original)
    if _is_adapted(call.original):
        setting = _ADAPTED
    else:  # type() would tell a stand-in from a float, and no hook sees that call
        setting = _lessons.get(id(code)) or (_ADAPTED if code and "type" in code.co_names else _STRICT)
    if (outer := current.notes) is not None and outer.setting.splits:
        setting = setting._replace(splits=True)
    result, notes = attempts(functools.partial(_attempt, call, run), setting=setting, failure=None)
    if call.setting.way != setting.way and code is not None:
        _learn(code, Setting(call.setting.way))
    return _confirmed(result, call, notes, order, along)


def witnessed(call: Call, run: Callable[[], T]) -> T:
    """``run()``, which only sweeps what an attempt has recorded."""
    with Notes(call.setting) as notes:
        result = run()
    return _confirmed(result, call, notes, 1, None)


def as_learned(f: Function) -> Function:
    """`f`, adapted if a transform has found that it needs that."""
    return _adapted(f) if _lessons.get(id(_code(f))) == _ADAPTED else f


def _confirmed(result: T, call: Call, notes: Notes, order: int, along: Leaves | None) -> T:
    if notes.doubts and not notes.is_quiet and order:
        from duals._transforms.witness import confirm

        confirm(call, notes, order, along)
    return result


def _attempt(
    call: Call, run: Callable[[], T], setting: Setting, failure: Exception | None
) -> tuple[T, Notes]:
    """`failure` is the error of the other way of running `f`, if that has been tried."""
    call.setting = setting
    call.f = _adapted(call.original) if setting.way == "adapted" else call.original
    notes, is_a_fallback = Notes(setting), failure is not None and setting.way == "unadapted"
    try:
        with notes:
            result = run()
    except Exception as raised:
        error = explained(raised, notes)
        _restart_if_it_may_help(call, notes, error, failure)
        if failure is not None and is_a_fallback:
            error = failure
        if _may_fall_back(error):
            vars(error)[_IS_FINAL] = True
        if isinstance(error, DualsError) and notes.outer is not None:
            notes.outer.error = notes.outer.error or error
        if error is raised:
            raise
        raise error from None
    if call.caught is not None:
        _restart_if_it_may_help(call, notes, None, failure)
    if is_a_fallback:  # the result stands only if a plain call confirms it
        call.caught, notes.doubts[CAUGHT] = failure, []
    return result, notes


def _restart_if_it_may_help(
    call: Call, notes: Notes, error: Exception | None, failure: Exception | None
) -> None:
    setting, first = notes.setting, notes.error or error
    if error is not None and not call.is_running:  # the transform's own complaint about the result
        first, error = call.caught, None
    if setting.way != "adapted" and failure is None and _is_curable(first, error):
        failure = None if setting.way == "strict" else error
        raise Restart(setting=setting._replace(way="adapted"), failure=failure)
    if not setting.splits and (isinstance(first, NeedsSplitting) or isinstance(error, NeedsSplitting)):
        raise Restart(setting=setting._replace(splits=True))
    if isinstance(error, ZeroDivisionError | OverflowError) and call.numbers and not setting.numpy_scalars:
        raise Restart(setting=setting._replace(numpy_scalars=True))
    if (
        setting.way == "adapted"
        and failure is None
        and not _is_adapted(call.original)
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
    if isinstance(error, RawMemoryError | ForwardOnlyError | ReverseOnlyError) or hasattr(error, _IS_FINAL):
        return False
    return isinstance(error, TypeError | AttributeError | DualsValueError)


def _is_adapted(f: Function) -> bool:
    return getattr(type(f), "_adapts", False)


def _adapted(f: Function) -> Function:
    from duals._adapt.runtime import Adapted

    return f if _is_adapted(f) else Adapted(f)


def _code(f: Any) -> types.CodeType | None:
    """Of the user's function in `f`. A decorator's own code is shared with all that it wraps."""
    for _ in range(16):
        kind = type(f)
        if kind is types.FunctionType:
            if (inner := f.__dict__.get("__wrapped__")) is None:
                return f.__code__  # type: ignore[no-any-return]
            f = inner
        elif issubclass(kind, Wrapper):
            f = f._inner
        elif kind is types.MethodType or kind is functools.partial:
            f = f.__func__ if kind is types.MethodType else f.func
        elif not isinstance(f := getattr(f, "__wrapped__", kind.__call__), types.FunctionType | Wrapper):
            break
    return None


def _learn(code: types.CodeType, setting: Setting) -> None:
    if id(code) not in _lessons:
        weakref.finalize(code, _lessons.pop, id(code), None)
    _lessons[id(code)] = setting
    for notes in listeners():
        notes.has_restarted = True
