"""Finding the user's functions that run unadapted around or inside an adapted call.

docs/adapt.md promises an error that names a function with no source, where it would lose a derivative.
It may lose one inside the call, or by reading a work array afterwards, when that holds plain values again.
Such a function calls no hook of ours, so only the stack, or a traceback, shows that it is running.
"""

import sys
import traceback
from types import FrameType

from duals._adapt.rewriting.source import is_rewritten, twin_of
from duals._adapt.runtime import calls
from duals._array.foreign.homes import is_users
from duals.errors import DerivativeLostError

_START = "duals could not adapt"
_REASONS = {
    "missing": "its source cannot be found. Define it in a file, or in a notebook cell",
    "edited": "its file has been edited since it was imported. Reload its module",
    "deep": "it is nested too deeply for Python's recursion limit. Split its longest formula",
}


def plain_caller() -> str | None:
    """The name of a user's function that goes on unadapted after this adapted call, inside a transform."""
    frame: FrameType | None = sys._getframe()
    name, adapted_calls = None, 0
    while frame is not None and adapted_calls < 2:  # beyond the second, that call answers for its callers
        module = frame.f_globals.get("__name__")
        if name and str(module).startswith(("duals._transforms.", "duals._native.")):
            return name
        if is_users(module) and not is_rewritten(frame.f_code):
            name = name or frame.f_code.co_qualname
        adapted_calls += frame.f_code is calls.run_adapted.__code__
        frame = frame.f_back
    return None


def blame(error: BaseException) -> None:
    """Name the outermost of the user's functions that ran as it is, all the way down to the refusal."""
    cause = error if isinstance(error, DerivativeLostError) else error.__cause__
    if not isinstance(cause, DerivativeLostError) or _START in "".join(getattr(cause, "__notes__", ())):
        return
    note = None
    for frame, line in traceback.walk_tb(error.__traceback__):
        code = frame.f_code
        if not is_users(frame.f_globals.get("__name__")):
            continue
        twin = twin_of(code, frame.f_globals)
        if twin == "rewritten":
            note = None
        elif note is None:
            reason = "it is called from code that duals does not follow. Call it from your own code"
            reason = _REASONS[twin] if isinstance(twin, str) else reason
            if (twin, code.co_name) == ("missing", "<module>"):
                reason = "it is compiled code. Pass the text itself, as in eval(text) or exec(text)"
            note = f"{_START} {code.co_qualname} ({code.co_filename}, line {line}): {reason}."
    if note:
        cause.add_note(note)
