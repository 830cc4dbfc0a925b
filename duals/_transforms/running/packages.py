"""What `f` has from installed packages, which may run on our numbers unadapted, and keep them."""

import functools
import gc
import types
from typing import Any

from duals._array.foreign.homes import ENTERED, globals_named, is_packaged, is_users
from duals._array.handle import Handle
from duals._array.trees.containers import ATOMS
from duals._core.notes import Notes
from duals._transforms.running.call import BoundCall
from duals._transforms.running.lessons import Lesson

_MOST_SEEN = 2000
_HOLDERS = {dict, list, tuple, functools.partial, types.CellType, types.MethodType, types.SimpleNamespace}


def unread_packages(call: BoundCall) -> set[str]:
    """Those that may test the type of our numbers unseen, since neither `foresee` nor the gate reads them."""
    packages = {module.partition(".")[0] for module, _ in _found(call)}
    return packages - ENTERED


def has_hidden_rules(call: BoundCall) -> bool:
    """Whether it names a subpackage in which some functions would run unadapted, and so miss their rules."""
    return any(module.startswith(("scipy.stats", "scipy.interpolate")) for module, _ in _found(call))


def clean_up(call: BoundCall, notes: Notes, lesson: Lesson) -> None:
    """A package's model or cache must go on working once our numbers have ended."""
    objects = [reference() for reference in notes.touched.values()] if notes.touched else []
    if lesson.setting is None or lesson.is_storing:
        objects += [x for _, x in _found(call) if not issubclass(type(x), types.ModuleType | type)]
    if objects:
        from duals._adapt.arrays.release import forget

        lesson.is_storing |= forget(objects) and lesson.is_kept


def _found(call: BoundCall) -> list[tuple[str, Any]]:
    """The nearest objects, functions and modules of packages, each with the name of its module."""
    found, seen = [], set()
    waiting = [call.original, *call.args, *call.kwargs.values()]
    for x in waiting:
        kind = type(x)
        if kind in ATOMS or id(x) in seen or issubclass(kind, Handle):
            continue
        seen.add(id(x))
        home = x if issubclass(kind, types.FunctionType | type) else kind
        module = str(x.__name__ if kind is types.ModuleType else home.__module__)
        if is_packaged(module) or module.partition(".")[0] == "pandas":  # whose isna knows only floats
            found.append((module, x))
        elif len(waiting) < _MOST_SEEN:
            waiting += _held_by(x, kind)[:_MOST_SEEN]
    return found


def _held_by(x: Any, kind: type) -> list[Any]:
    if kind is types.FunctionType and is_users(x.__globals__.get("__name__")):
        return [*(x.__closure__ or ()), x.__defaults__, *globals_named(x)]
    return gc.get_referents(x) if kind in _HOLDERS or is_users(kind.__module__) else []
