"""Indexing, for the user's containers, plain arrays, work arrays and libraries' objects."""

from typing import Any

import numpy as np

from duals._adapt.arrays.promotable import adopt, find_model, real_arrays, take, writing
from duals._adapt.arrays.work import SHADOWS, claimed, current, resolved
from duals._adapt.runtime.operators import Operand
from duals._adapt.runtime.protocols import PLAIN, checked, is_sparse_kind, iterated, method
from duals._adapt.substitutes.constructors import join
from duals._array.foreign.homes import home
from duals._array.handle import SCALARS, Handle, unwrap
from duals._array.python_numbers import as_number
from duals._core.session import session
from duals._core.tags import is_staged


def _is_a_librarys(x: Any) -> bool:
    return home(type(x).__module__) == "library" and not issubclass(type(x), Handle)


def _listed(x: Any, key: Any) -> Any:
    """The body of a loop cannot tell Python the index, so a list of like numbers serves as an array."""
    if not is_staged(unwrap(key)):
        return x[key]
    if type(x) is not dict and len(kinds := set(map(type, x))) == 1 and kinds <= {int, float, np.float64}:
        entry = take(np.array(x), key)
        return entry if np.float64 in kinds else as_number(entry)
    return session.capture.item(x, key) if session.capture else x[key]


def item(x: Any, key: Any, /) -> Any:
    """``x[key]``."""
    kind = type(x)
    if kind in PLAIN:
        return _listed(x, key) if type(key) in SCALARS and kind in (list, tuple, dict) else x[key]
    if kind is np.ndarray:
        if SHADOWS and (shadow := current(x)) is not x:
            # A view stays a real one, so that the user may keep it.
            is_view = (
                find_model(key) is None
                and type(view := x[real_arrays(key)]) is np.ndarray
                and view.base is not None
            )
            return view if is_view and np.may_share_memory(view, x) else shadow[key]
        return x[key] if type(key) is int else adopt([take(x, key)])
    if get := method(x, "__getitem__"):
        return get(key)
    if issubclass(kind, dict) and (get := method(x, "__missing__")) and not dict.__contains__(x, key):
        return get(key) if kind.__getitem__ is dict.__getitem__ else x[key]
    if not _is_a_librarys(x):
        return x[key]
    x, key = checked(x), resolved(key) if SHADOWS else key
    return adopt([join(x, key) if x is np.r_ or x is np.c_ else x[real_arrays(key)]])


def put(x: Any, key: Any, value: Any, /) -> None:
    """``x[key] = value``."""
    kind = type(x)
    if session.capture and kind is list:
        session.capture.before_writing(x, key, value)
    if kind is list or kind is dict:
        x[key] = iterated(value) if kind is list and type(key) is slice else value
    elif kind not in PLAIN and kind is not np.ndarray and (store := method(x, "__setitem__")):
        store(key, value)
    elif home(kind.__module__) != "library":
        x[key] = value
    else:
        value = resolved(value) if SHADOWS else value
        if is_sparse_kind(kind):
            from duals._scipy.sparse import for_writing

            x = for_writing(x, value)
        if (shadow := claimed(x, value)) is not x:
            with writing:
                shadow[key] = value
        elif issubclass(kind, Handle):
            x[key] = value
        else:
            checked(x)[real_arrays(key)] = real_arrays(value)


class _Target:
    __slots__ = ("_held",)

    def __init__(self, x: Any) -> None:
        self._held = x

    def __setitem__(self, key: Any, value: Any) -> None:
        put(self._held, key, value)

    def __delitem__(self, key: Any) -> None:
        if delete := method(self._held, "__delitem__"):
            delete(key)
        else:
            del self._held[key]


def target(x: Any) -> Any:
    """What adapted code assigns to an item of, in place of `x`."""
    return x if type(x) in PLAIN and not SHADOWS and not session.capture else _Target(x)


class Updated(_Target):
    """The `a` of ``a[i] += b``."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        return Operand(item(self._held, key))
