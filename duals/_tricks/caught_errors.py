"""The exceptions that reach the user's handlers.

A library may reject a stand-in where it takes an array. If `f` catches that, the trace follows a path which
no plain call takes. So a trace in which anything was caught is compared with a plain call.

docs/jit.md promises the plain call for an `f` that catches an error which only tracing raises. Such an error
is raised and caught with no code of ours in between, so only a trace hook sees it.
"""

import sys
from types import FrameType
from typing import Any, Self

from duals._array.foreign.homes import is_users
from duals._native.state.names import names_in


class Errors:
    """A context that lists them in `seen`, from `start` on. Until then, it costs nothing."""

    def __init__(self) -> None:
        self.seen: list[tuple[str, int, type]] = []

    def __enter__(self) -> Self:
        self._before = sys.gettrace()
        return self

    def __exit__(self, *_: Any) -> None:
        if sys.gettrace() == self._called:
            sys.settrace(self._before)

    def start(self, frame: FrameType | None = None) -> None:
        """`frame` is one that has already been called."""
        sys.settrace(self._called)
        if frame is not None:
            frame.f_trace = self._called(frame)

    def _called(self, frame: FrameType, *_: Any) -> Any:
        code, module = frame.f_code, frame.f_globals.get("__name__")
        if code.co_exceptiontable and is_users(module) and "errors" in names_in(code).asks:
            frame.f_trace_lines = False
            return self._event
        return None

    def _event(self, frame: FrameType, event: str, error: Any) -> Any:
        if event == "exception" and not issubclass(error[0], StopIteration | GeneratorExit):
            # Where NumPy raises a built-in error we raise a subclass of it.
            kind = next(x for x in error[0].__mro__ if not x.__module__.startswith("duals"))
            self.seen.append((frame.f_code.co_qualname, frame.f_lineno, kind))
        return self._event
