"""How to run a function: what has worked for it, or before that, what its code suggests."""

import dis
import functools
import gc
import weakref
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from duals._array.foreign.homes import home
from duals._array.trees.containers import stored
from duals._core.codes import nested
from duals._core.notes import Setting, listeners
from duals._core.wrapper import Function, Wrapper

FIRST, ADAPTED = Setting("first"), Setting("adapted")

_MOST_HELPERS, _MOST_REACHED = 200, 2000
_LIBRARIES = ("duals", "numpy", "scipy")
_HOLDERS = (MethodType, functools.partial, property, functools.cached_property, staticmethod, classmethod)
_INTEGER_TYPES = {"int", "integer", "int64", "Integral"}
_BROAD = {"BaseException", "Exception", "TypeError", "ValueError", "AttributeError", "FloatingPointError"}


def function_in(f: Any) -> tuple[Any, Any]:
    """The Python function behind `f`, or None, and its `self`. A decorator's code is shared, and no use."""
    owner = None
    for _ in range(16):
        kind = type(f)
        if kind is FunctionType:
            if (inner := f.__dict__.get("__wrapped__")) is None:
                return f, owner
            f = inner
        elif issubclass(kind, Wrapper):
            f = f._inner
        elif kind is MethodType:
            f, owner = f.__func__, f.__self__
        elif kind is functools.partial:
            f = f.func
        elif isinstance(inner := getattr(f, "__wrapped__", kind.__call__), FunctionType | Wrapper):
            f, owner = inner, f
        else:
            break
    return None, owner


class Lesson:
    """What the calls of one function's code have shown. Without a function it is not kept."""

    setting: Setting | None = None  # that has worked
    is_unconfirmed = False  # it catches errors, so far unchecked
    is_counting = False  # it has used some of its input as integers
    makes_text = False  # of a number
    is_storing = False  # it has left our numbers in a package's object

    def __init__(self, is_kept: bool) -> None:
        self.is_kept = is_kept
        self.checked: set[str] = set()  # the entered functions of libraries that the witness has seen in it

    @property
    def settled(self) -> Setting | None:
        """Its setting, if a call needs nothing else before or after its passes."""
        return None if self.is_unconfirmed or self.is_counting or self.is_storing else self.setting

    def learn(self, way: Any) -> None:
        self.setting = Setting(way)
        if way != "first":
            self._note_restart()

    def learn_counting(self) -> None:
        if not self.is_counting:
            self.is_counting = True
            self._note_restart()

    def learn_text(self) -> bool:
        """True if this is news."""
        is_news, self.makes_text = self.is_kept and not self.makes_text, True
        return is_news

    def _note_restart(self) -> None:
        for notes in listeners() if self.is_kept else ():
            notes.has_restarted = True


# By the identity of the code, since `jvp` and `vjp` make no wrapper that could remember.
_lessons: dict[int, Lesson] = {}


def lesson_of(f: Any) -> Lesson:
    function = f if type(f) is FunctionType and not f.__dict__ else function_in(f)[0]
    if function is None:
        lesson = Lesson(is_kept=False)
        lesson.setting = FIRST
        return lesson
    key = id(function.__code__)
    if key not in _lessons:
        weakref.finalize(function.__code__, _lessons.pop, key, None)
        _lessons.setdefault(key, Lesson(is_kept=True))
    return _lessons[key]


def is_adapted(f: Function) -> bool:
    return type(f) is not FunctionType and getattr(type(f), "_adapts", False)


def adapted(f: Function) -> Function:
    from duals._adapt.runtime.calls import Adapted

    return f if is_adapted(f) else Adapted(f)


def as_learned(f: Function) -> Function:
    """`f`, adapted if a transform has found that it needs that."""
    return adapted(f) if lesson_of(f).setting == ADAPTED else f


def foresee(f: Function) -> tuple[bool, bool]:
    """Two things that no hook sees: whether the code calls `type`, and whether it catches errors broadly.

    A stand-in has another type than a float, and compiled code may refuse it with an error of its own.
    """
    codes = list(_codes(*function_in(f)))
    return any(map(_calls_type, codes)), any(map(_catches_broadly, codes))


def integer_tests(f: Function, arguments: Iterable[Any], kinds: Iterable[type]) -> set[str]:
    """How `f`, or a method of its `arguments` or of these classes, may tell an integer from a float."""
    function, owner = function_in(f)
    found = {"text"} if lesson_of(f).makes_text else set()
    for names in _reached([function, owner, *arguments, *kinds]):
        if names & _INTEGER_TYPES and names & {"isinstance", "type"}:
            found.add("type")
        if names & {"issubdtype", "isdtype"} or names >= {"dtype", "kind"}:
            found.add("dtype")
    return found


def _reached(waiting: list[Any]) -> Iterator[set[str]]:
    """The names in each piece of the user's code that these things lead to by name, in any package."""
    seen: set[int] = set()
    spaces: list[Any] = []
    names: set[str] = {"__call__", "__init__", "__post_init__"}
    while waiting and len(seen) < _MOST_REACHED:
        if id(x := waiting.pop()) not in seen:
            seen.add(id(x))
            for code in nested(x.__code__) if type(x) is FunctionType and _is_read(_package(x)) else ():
                yield set(code.co_names)
                names.update(code.co_names)
                waiting += map(x.__globals__.get, code.co_names)
            waiting += _held_by(x)
            spaces += _namespaces(x)
        if not waiting:
            members = (space[name] for space in spaces for name in names & space.keys())
            waiting += (member for member in members if id(member) not in seen)


def _held_by(x: Any) -> list[Any]:
    """What `x` leads to with no name in the user's code."""
    kind = type(x)
    if kind is FunctionType:
        return gc.get_referents(*x.__closure__ or ())
    if kind in _HOLDERS or issubclass(kind, Wrapper):
        return [getattr(x, name, None) for name in ("fget", "func", "__func__", "__self__", "_inner")]
    return []


def _namespaces(x: Any) -> list[Any]:
    """In which the attributes of a module, a class or an instance are looked up."""
    kind = type(x)
    if kind is ModuleType:
        return [vars(x)] if _is_read(x.__name__) else []
    if issubclass(kind, type):
        return list(map(vars, x.__mro__)) if _is_read(x.__module__) else []
    return [*map(vars, kind.__mro__), stored(x)] if _is_read(kind.__module__) else []


def _is_read(module: object) -> bool:
    """Other libraries are too, since their Python code may get our numbers."""
    package = str(module).partition(".")[0]
    return package not in (*_LIBRARIES, "pandas") and home(package) != "standard"


def words(function: FunctionType | None, owner: Any) -> set[Any]:
    """The attributes and keys that it may use."""
    codes = _codes(function, owner)
    return {x for code in codes for x in (*code.co_names, *code.co_consts) if type(x) is str}


def _codes(function: FunctionType | None, owner: Any) -> Iterator[CodeType]:
    """Of `function`, and of the helpers and methods in its own package that it names."""
    if function is None:
        return
    package = _package(function)
    waiting, seen = [function], {function}
    while waiting and len(seen) < _MOST_HELPERS and package not in _LIBRARIES:
        f = waiting.pop()
        named: list[Any] = [x for cell in f.__closure__ or () for x in gc.get_referents(cell)]
        for code in nested(f.__code__):
            yield code
            named += map(f.__globals__.get, code.co_names)
            named += (vars(kind).get(name) for kind in type(owner).__mro__ for name in code.co_names)
        fresh = {x for x in named if type(x) is FunctionType and _package(x) == package} - seen
        seen |= fresh
        waiting += fresh


def _package(f: FunctionType) -> str:
    return str(f.__globals__.get("__name__")).partition(".")[0]


def _calls_type(code: CodeType) -> bool:
    return "type" in code.co_names and ("LOAD_GLOBAL", "type") in _steps(code)


def _catches_broadly(code: CodeType) -> bool:
    if not code.co_exceptiontable:
        return False
    steps = _steps(code)
    handlers = [steps[at + 1 : at + 6] for at, (name, _) in enumerate(steps) if name == "PUSH_EXC_INFO"]
    is_bare = any(handler[0][0] == "POP_TOP" for handler in handlers)
    is_broad = any(name == "LOAD_GLOBAL" and x in _BROAD for handler in handlers for name, x in handler)
    return is_bare or (is_broad and any(name == "CHECK_EXC_MATCH" for name, _ in steps))


def _steps(code: CodeType) -> list[tuple[str, Any]]:
    return [(step.opname, step.argval) for step in dis.get_instructions(code)]
