"""Watching a trace for what no walk can foresee: clocks, files, and code that is reached by no name.

docs/jit.md promises that a compiled call gives what the plain call would give at that moment, and that an
`f` which uses a clock, a file or a socket runs as the plain call. Such a use involves none of our numbers,
so no operator or protocol of theirs sees it, and audit events cover neither clocks nor calls of Python
functions. Only a profile hook does. The frames above a call tell whether it is `f`'s or a bystander's.
"""

import contextlib
import cProfile
import functools
import gc
import os
import random
import sys
import threading
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, CodeType, FrameType
from typing import Any

import numpy as np

from duals._adapt.rewriting.source import is_rewritten
from duals._array.foreign.homes import home, is_users
from duals._core.tags import is_recording
from duals._native.state.kinds import BYSTANDERS
from duals._native.state.names import names_in
from duals._native.state.snapshot import Snapshot
from duals._tricks.callers import signal_handlers
from duals._tricks.caught_errors import Errors

_CLOCKS = ["time", "perf_counter", "monotonic", "process_time", "thread_time", "clock_gettime"]
_CLOCKS += [f"{name}_ns" for name in _CLOCKS]
_FILES = ("open", "read", "readline", "readlines", "readinto")
_FILE_SYSTEM = ("listdir", "scandir", "stat", "lstat", "access")
# The functions of Python's own, by module and name, whose results come from outside the program.
_OUTSIDE = {
    **{("time", name): "the clock" for name in (*_CLOCKS, "localtime", "gmtime")},
    **{("datetime", name): "the clock" for name in ("now", "utcnow", "today")},
    **{(module, name): "a file" for module in ("io", "_io", os.name) for name in _FILES + _FILE_SYSTEM},
    ("numpy", "fromfile"): "a file",
    **dict.fromkeys(((os.name, "urandom"), ("random", "seed")), "fresh random numbers"),
    ("builtins", "input"): "the keyboard",
    **{("_socket", name): "a socket" for name in ("connect", "recv", "recv_into")},
    ("_sqlite3", "connect"): "a database",
    ("sys", "_getframe"): "its caller's variables",  # as a query of pandas does
}
# And those that act on it, which a recording must not reach on a path that no trip may take.
_ACTS = {"remove", "unlink", "rename", "replace", "mkdir", "rmdir", "truncate", "write", "system", "kill"}
_ACTS |= {"_exit", "abort", "fork", "fork_exec", "posix_spawn", "execv", "send", "sendall", "tofile", "dump"}
_ACTORS = {os.name, "io", "_io", "_socket", "_posixsubprocess", "numpy"}
_NAMES = {"print", *_ACTS, *(name for _, name in _OUTSIDE)}
# These run operations that compiled code will run again.
_RUN_AGAIN = {("duals._native.trace.interpreter", "_evaluate"), ("duals._native.run.engine", "tried")}
_IN_MEMORY = ("StringIO", "BytesIO")


def _source(function: Any) -> str | None:
    """Where the results of one of Python's own functions come from, if that is outside the program."""
    if not isinstance(function, BuiltinFunctionType):
        return None
    kind = owner if isinstance(owner := function.__self__, type) else type(owner)
    source = _OUTSIDE.get((function.__module__ or kind.__module__, function.__name__))
    return None if kind.__name__ in _IN_MEMORY else source


def _shared(names: tuple[str, ...]) -> Iterator[Any]:
    """The state of the whole process that a library's code reads, if it has these `names`."""
    if any("random" in name for name in names):
        yield from (np.random.random.__self__, random.random.__self__)  # type: ignore[attr-defined]
    if "environ" in names:
        yield os.environ


def _module(frame: FrameType | None) -> str | None:
    """Code from `exec` has no module, and belongs to whoever runs it."""
    while frame is not None and "__name__" not in frame.f_globals:
        frame = frame.f_back
    module = frame and frame.f_globals["__name__"]
    return module if isinstance(module, str) else None


def _is_ours_or_pythons(module: str | None) -> bool:
    return str(module).startswith("duals.") or home(module) == "standard"


def _obstacle(code: CodeType) -> str | None:
    """What no hook sees, and only the names give away."""
    names = names_in(code)
    words = names.words | names.texts
    if words & {"Timestamp", "datetime64", "to_datetime"} and words & {"now", "utcnow", "today"}:
        return "it uses the clock"
    if "__subclasses__" in words:
        return "it lists the subclasses of a class"
    if {"__class__", "ndarray"} <= words:
        return f"{code.co_name} reads __class__, which would show a stand-in (isinstance does not)"
    return None


def _interrupts(frame: FrameType, handlers: set[Any]) -> bool:
    """Whether `frame` is a finalizer's or a signal handler's, which is given the frame that it interrupts."""
    code = frame.f_code
    if code.co_name == "__del__" or code.co_qualname == "finalize.__call__":
        return True
    # To read the variables of any other frame would keep their values alive.
    parameters = code.co_varnames[1 : min(code.co_argcount, 3)] if code in handlers else ()
    return any(frame.f_locals.get(name) is frame.f_back for name in parameters)


class Watch:
    """Python calls this on each call in this thread, before the callee runs."""

    def __init__(
        self, snapshot: Snapshot, refuse: Callable[[str], Any], caller: str, is_inner: bool = False
    ) -> None:
        self._is_inner = is_inner  # so that another watch is running, which goes on, and sees to errors
        self._snapshot, self._refuse = snapshot, refuse
        self._caller = caller  # the module that has called the user's function
        self._seen: set[int] = set()  # code by identity, which is much faster to hash
        self._alive: list[CodeType] = []
        self._printing, self._is_collecting = 0, False
        self.late: set[str] = set()  # the names of the functions that the walk had not found
        self.asks_type = False
        self.errors = Errors()

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        before: Any = sys.getprofile()
        # A collection runs other people's callbacks and finalizers in the midst of `f`.
        first, last = (functools.partial(self._collects, threading.get_ident(), x) for x in ("start", "stop"))
        gc.callbacks.insert(0, first)
        gc.callbacks.append(last)
        try:
            sys.setprofile(hook := self._hook(before if self._is_inner else None))
            for x in (found.thing for found in self._snapshot.found.values()):
                # No hook sees the call that a partial makes.
                is_hidden = type(x) is functools.partial or "partial" in self._snapshot.words
                if is_hidden and (source := _source(x.func if type(x) is functools.partial else x)):
                    self._refuse(f"it can use {source}")
            with self.errors:
                yield
            if sys.getprofile() is not hook:
                self._refuse("it sets a profiler of its own")
        finally:
            sys.setprofile(None if isinstance(before, cProfile.Profile) else before)
            if isinstance(before, cProfile.Profile):
                before.enable()
            gc.callbacks.remove(first)
            gc.callbacks.remove(last)

    def _collects(self, thread: int, when: str, phase: str, _: Any) -> None:
        if phase == when and thread == threading.get_ident():
            self._is_collecting = phase == "start"

    def _hook(self, outer: Any) -> Callable[[FrameType, str, Any], None]:
        """This runs some hundred times for each step of a trace, and nearly always has nothing to do."""
        seen = self._seen

        def hook(frame: FrameType, event: str, function: Any) -> None:
            if event == "call":
                if id(frame.f_code) not in seen:
                    self._entered(frame)
            elif event != "return" and function.__name__ in _NAMES:
                self._builtin(frame, event, function)

        def both(*event: Any) -> None:
            hook(*event)
            outer(*event)

        hook.may_pause = both.may_pause = True  # type: ignore[attr-defined]
        return hook if outer is None else both

    def _builtin(self, frame: FrameType, event: str, function: Any) -> None:
        if function is print:
            self._printing += 1 if event == "c_call" else -1
        elif event == "c_call":
            if function is sys._getframe and _is_ours_or_pythons(_module(frame)):
                return
            # In the method of random.Random, `a` is the seed.
            is_seeded = function.__name__ == "seed" and frame.f_locals.get("a", 0) is not None
            if (source := _source(function)) and not is_seeded and self._matters(frame):
                self._refuse(f"it uses {source}")
            module = function.__module__ or type(function.__self__).__module__
            if function.__name__ in _ACTS and module in _ACTORS and is_recording() and self._matters(frame):
                self._refuse(f"the body of a loop calls {function.__name__}")

    def _matters(self, frame: FrameType | None) -> bool:
        handlers = signal_handlers()
        while frame is not None and (module := str(frame.f_globals.get("__name__"))) != self._caller:
            is_again = (module, frame.f_code.co_name) in _RUN_AGAIN
            if module.partition(".")[0] in BYSTANDERS or is_again or _interrupts(frame, handlers):
                return False
            frame = frame.f_back
        return not self._printing and not self._is_collecting

    def _entered(self, frame: FrameType) -> None:
        code, module, snapshot = frame.f_code, _module(frame), self._snapshot
        is_ours = str(module).startswith("duals.")
        if "__name__" not in frame.f_globals and is_ours:  # which has been given it to call
            module = None
        shared = [] if is_ours else list(_shared(code.co_names))
        if (shared or is_users(module)) and not self._matters(frame):
            return
        self._seen.add(id(code))
        self._alive.append(code)
        if not is_users(module):
            if shared:
                snapshot.add(*shared)
                snapshot.keep()
        else:
            if not snapshot.has(code):
                self._admit(frame)
            if obstacle := _obstacle(code):
                self._refuse(obstacle)
            if "errors" in names_in(code).asks and not self._is_inner:
                self.errors.start(frame)
            if "type" in names_in(code).asks and not is_rewritten(code):
                self.asks_type = True
                self._refuse(f"{code.co_name} calls type(), which would see a stand-in (isinstance does not)")

    def _admit(self, frame: FrameType) -> None:
        code, snapshot = frame.f_code, self._snapshot
        names = snapshot.names_of(code)  # it may be a special method, or one that a library calls
        self.late |= names
        snapshot.add_names(names)
        if not snapshot.has(code):
            if set(code.co_freevars) - {"__class__"}:
                self._refuse(f"it runs {code.co_name}, whose closure it cannot reach by any name")
            snapshot.add_code(code, frame.f_globals)
        snapshot.keep()
