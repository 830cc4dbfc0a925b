"""Questions about the code that is calling us.

Errors and warnings name the user's line. And a hand-built number, which has no transform that could run `f`
in another way, has to give a few callers of its special methods the right answer at once.
A `depth` counts frames from the function that asks.
"""

import contextlib
import functools
import opcode
import signal
import sys
import traceback
from collections.abc import Container, Iterator
from types import FrameType, TracebackType
from typing import Any, NamedTuple

_PERCENT = bytes([opcode.opmap["BINARY_OP"], 6])  # the instruction for a % b
_NOT_THE_USERS = ("duals", "numpy", "scipy", "logging", "contextlib")
_RUNNING_F = ("duals._transforms.running.attempts", "duals._transforms.running.head_start")
# Our functions that stand in for one of NumPy's or SciPy's, and the argument in which each has that one.
_STANDING_IN = {
    "duals._array.dispatch": ("call_function", "function"),
    "duals._adapt.substitutes.faithful": ("_call", "original"),
    "duals._adapt.runtime.libraries": ("gate", "f"),
}


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def outwards(depth: int) -> Iterator[FrameType]:
    """The stack from `depth` on. It is empty if C code has called from a thread of its own."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if depth <= 0:
            yield frame
        frame, depth = frame.f_back, depth - 1


def _caller(depth: int) -> FrameType | None:
    return sys._getframe(depth + 1).f_back


class Place(NamedTuple):
    """A line of the user's code. It has no `file` if there is none."""

    file: str = ""
    line: int = 0
    function: str = ""  # of NumPy or SciPy, which that line has called


@functools.lru_cache(1024)  # a `Var` asks for each frame of each step
def _is_users(module: object) -> bool:
    return str(module).partition(".")[0] not in _NOT_THE_USERS


def users_place(within: Container[str] = ()) -> Place:
    """The innermost one that is running, short of any frame of the modules `within`."""
    function = ""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and (module := frame.f_globals.get("__name__")) not in within:
        if _is_users(module):
            return Place(frame.f_code.co_filename, frame.f_lineno, function)
        if module in _STANDING_IN and frame.f_code.co_name == _STANDING_IN[module][0]:
            function = getattr(frame.f_locals[_STANDING_IN[module][1]], "__name__", "")
        elif module == "duals._scipy.special.composites" and frame.f_code.co_name[0].isalpha():
            function = frame.f_code.co_name
        frame = frame.f_back
    return Place()


def users_line() -> str:
    """The innermost line of `f` that is running, or "" if none is. Errors name it."""
    file, line, _ = users_place(_RUNNING_F)
    return file and f"{file}, line {line}"


def is_in_a_solver() -> bool:
    """Whether one of SciPy's is running on the innermost transform's own numbers.

    It converts any that its function returns. But if that only decides on them, nothing else would show.
    """
    if "scipy.optimize" not in sys.modules:  # which scipy.integrate imports
        return False
    frame, is_found = sys._getframe(1), False
    while frame is not None and (module := frame.f_globals.get("__name__")) not in _RUNNING_F:
        if (kind := _driving(module)) == "ours":
            return False
        frame, is_found = frame.f_back, is_found or kind == "theirs"  # type: ignore[assignment]
    return is_found


@functools.lru_cache(1024)
def _driving(module: object) -> str:
    if str(module).startswith(("duals._solvers.", "duals._scipy.calls", "duals._scipy.integrate.")):
        return "ours"
    is_theirs = str(module).startswith(("scipy.optimize.", "scipy.integrate."))
    return "theirs" if is_theirs and module != "scipy.integrate._quadrature" else ""


def level_outside(*filenames: str) -> int:
    """The `stacklevel` of the first frame in none of these files. Before Python 3.12, `warn` skips none."""
    for level, frame in enumerate(outwards(1), 1):
        if frame.f_code.co_filename not in filenames:
            return level
    return 1


def modules_in(passed: TracebackType | None) -> Iterator[str]:
    """Through which an error has passed, outermost first."""
    return (module_of(frame) for frame, _ in traceback.walk_tb(passed))


def signal_handlers() -> set[Any]:
    """Their code objects."""
    handlers = filter(callable, map(signal.getsignal, signal.valid_signals()))
    functions = (f for x in handlers for f in (getattr(x, "func", x), type(x).__call__))
    return {getattr(f, "__code__", None) for f in functions}


def raise_if_signalled(error: BaseException) -> None:
    """What a signal handler has raised, as on a timeout, is no reason to try a call in another way."""
    codes = signal_handlers()
    if any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__)):
        raise error


@contextlib.contextmanager
def unwatched(is_ours_alone: bool = True) -> Iterator[None]:
    """Around much work that runs none of the user's code. The watch on a trace would triple its time."""
    hook = sys.getprofile()
    if pauses := is_ours_alone and getattr(hook, "may_pause", False):
        sys.setprofile(None)
    try:
        yield
    finally:
        if pauses:
            sys.setprofile(hook)


def is_formatting() -> bool:
    """Whether ``__float__`` is called for ``"%.3f" % x``, which makes text and is no arithmetic."""
    frame = _caller(1)
    return frame is not None and frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2] == _PERCENT


def is_reducing_objects() -> bool:
    """Whether `dtype` is read for ``np.mean([a, b])``, which converts its result with ``dtype.type``."""
    frame = sys._getframe(2)
    reader = sys._getframe(3) if frame.f_code.co_name == "__getattribute__" else frame
    return reader.f_globals.get("__name__") in ("numpy._core._methods", "numpy.lib._nanfunctions_impl")


def is_taking_a_norm() -> bool:
    """Whether a root is for ``np.linalg.norm([a, b])``, whose slope at 0 is not that of `sqrt`."""
    outside = (module for module in map(module_of, outwards(2)) if not module.startswith("duals."))
    return next(outside, "") == "numpy.linalg._linalg"


def is_striding(depth: int) -> bool:
    """Whether ``__array__`` is called by `as_strided`, which goes on to read raw memory."""
    frame = _caller(depth)
    return frame is not None and frame.f_code.co_name == "as_strided"


def reads_attribute(name: str) -> tuple[bool, bool]:
    """Whether the user's code reads it, and whether by a call such as ``hasattr(x, "shape")``.

    A Python float may be used as a NumPy scalar, but a test of what it is must get a float's answer.
    """
    frame = sys._getframe(2)
    code = frame.f_code
    asks = name in code.co_consts and not opcode.opname[code.co_code[frame.f_lasti]].startswith("LOAD_")
    return not module_of(frame).startswith(("duals.", "numpy.")), asks
