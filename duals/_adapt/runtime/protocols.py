"""Special methods of the user's classes, found as Python finds them: iteration and `with`."""

import functools
import itertools
import operator
import types
from typing import Any

import numpy as np

from duals._adapt.arrays.promotable import PromotableArray
from duals._adapt.arrays.work import SHADOWS, current, entries, guard
from duals._adapt.runtime import calls
from duals._array.foreign.homes import is_entered, is_followed, is_users
from duals._array.handle import Handle
from duals._array.trees.containers import ATOMS
from duals._core.wrapper import Function, Wrapper

MISSING: Any = object()
CACHED = type(functools.cache(len))

# Classes whose instances run none of the user's code, and are not work arrays. Ours join as they are met.
PLAIN: set[type] = {*ATOMS, PromotableArray, np.bool_, np.float32, np.complex128}
PLAIN |= {bytes, range, list, tuple, dict, set, frozenset}
PLAIN |= {types.GeneratorType, types.FunctionType, types.ModuleType, zip, enumerate, map}


def lookup(kind: type, name: str) -> Any:
    for base in kind.__mro__ or ():  # a class has none while it is being made
        if name in (entries := base.__dict__):
            return entries[name]
    return MISSING


def leads_to_user(entry: Any) -> bool:
    """Whether calling this entry of a class may run the user's code, or a library's that we enter."""
    kind = type(entry)
    if kind is types.FunctionType:
        return is_followed(entry) or is_entered(entry) or leads_to_user(getattr(entry, "__wrapped__", None))
    if kind is staticmethod or kind is classmethod or kind is CACHED or issubclass(kind, Wrapper):
        return leads_to_user(entry.__wrapped__)
    return kind in (functools.partialmethod, functools.singledispatchmethod) or is_users(kind.__module__)


def is_sparse_kind(kind: type) -> bool:
    """Whether it is one of SciPy's sparse matrices or linear operators."""
    return any(str(base.__module__).startswith("scipy.sparse.") for base in kind.__mro__)


def method(x: object, name: str) -> Any:
    """The special method `name` of `x`, bound and adapted. None unless it is the user's."""
    kind = type(x)
    if issubclass(kind, Handle) and not is_users(kind.__module__):
        PLAIN.add(kind)
        return None
    entry = lookup(kind, name)
    return calls.callee(bound(entry, x, kind)) if leads_to_user(entry) else None


def bound(entry: Any, x: Any, kind: type) -> Any:
    get = lookup(type(entry), "__get__")
    if get is MISSING:
        return entry
    return (calls.callee(get) if leads_to_user(get) else get)(entry, x, kind)


def checked(x: Any) -> Any:
    """`x`, on which Python is about to run a method that we do not follow."""
    if SHADOWS and type(x := current(x)) not in PLAIN and not is_users(type(x).__module__):
        guard(f"a {type(x).__name__}", x)
    return x


@functools.cache
def _shell_class(*names: str) -> type:
    return type("Shell", (), {"__slots__": names})


def shell(**methods: Function) -> Any:
    """An object with just these special methods, so that Python orders their calls and checks the results."""
    x = _shell_class(*methods)()
    for name, function in methods.items():
        setattr(x, name, function)
    return x


def is_float_vector(x: Any) -> bool:
    return type(x) is np.ndarray and x.ndim == 1 and x.dtype.kind in "fc"


def _advancing(iterator: Any) -> Any:
    """A loop does not call `__iter__` on the user's iterator again."""
    advance = method(iterator, "__next__")
    return map(operator.call, itertools.repeat(advance)) if advance else iterator


def iterated(x: Any) -> Any:
    """What adapted code iterates over in place of `x`."""
    kind = type(x)
    if kind in PLAIN:
        return x
    if kind is np.ndarray:  # the rows of a matrix are views, which stay true
        return entries(x, range(len(x))) if is_float_vector(x) else x
    if start := method(x, "__iter__"):
        return shell(__iter__=lambda: _advancing(start()))  # nothing runs before Python asks
    if lookup(kind, "__iter__") is MISSING and (get := method(x, "__getitem__")):
        return iter(shell(__getitem__=get))
    return checked(x) if not hasattr(kind, "__next__") or kind is np.flatiter else x


def unpacked(x: Any, pattern: tuple[Any, ...] | None) -> Any:
    """`iterated`, for `x` and for each part of it that `pattern` takes further apart."""
    if pattern is None:
        return x
    if not any(pattern):
        return x if type(x) is tuple else iterated(x)
    return map(unpacked, iterated(x), itertools.chain(pattern, itertools.repeat(None)))


def each_unpacked(xs: Any, pattern: tuple[Any, ...]) -> Any:
    return map(unpacked, xs, itertools.repeat(pattern))


def managed(x: Any) -> Any:
    """What adapted code enters in place of `x`."""
    kind = type(x)
    found = {name: lookup(kind, name) for name in ("__enter__", "__exit__")}
    if any(entry is MISSING for entry in found.values()) or not any(map(leads_to_user, found.values())):
        return x
    return shell(**{name: calls.callee(bound(entry, x, kind)) for name, entry in found.items()})
