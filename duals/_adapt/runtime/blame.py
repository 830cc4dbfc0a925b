"""Naming the function that lost a derivative inside adapted code because it was not rewritten."""

import traceback

from duals._adapt.homes import is_users
from duals._adapt.rewriting.source import twin_of
from duals.errors import DerivativeLostError

_START = "duals could not adapt"
_REASONS = {
    "missing": "its source cannot be found. Define it in a file, or in a notebook cell",
    "edited": "its file has been edited since it was imported. Reload its module",
    "deep": "it is nested too deeply for Python's recursion limit. Split its longest formula",
}


def explain(error: BaseException) -> None:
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
