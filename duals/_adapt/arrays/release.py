"""Putting real arrays in place of the promotable ones that outlive an adapted call."""

import contextlib
import functools
import types
from collections.abc import Iterable
from typing import Any

import numpy as np

from duals._adapt.arrays.promotable import PromotableArray, PromotedArray, root_of
from duals._adapt.rewriting.source import is_rewritten
from duals._array.foreign.homes import is_entered, is_packaged, is_users
from duals._array.foreign.wrappers import Subclassed, is_wrapper
from duals._array.handle import Handle, unwrap, wrap
from duals._array.trees.containers import ATOMS, set_attribute, stored
from duals._core.tags import Tracer, peek, running_trace
from duals._tricks import unadapted

_BUDGET = 2000  # objects visited after one call; an array that is missed still behaves as a real one


def release(result: Any, given: object) -> Any:
    """`result` with real arrays. What the call has stored in what it was `given` changes in place."""
    releaser = _Releaser()
    result = releaser(result)
    releaser.has_result = True
    releaser(given)
    return result


class _Releaser:
    has_result = False  # so that only what was stored is left

    def __init__(self) -> None:
        self._seen: dict[int, Any] = {}

    def __call__(self, x: Any, depth: int = 8) -> Any:
        kind = type(x)
        if kind is PromotableArray:
            return x._array
        if kind is PromotedArray:
            value = unwrap(x)
            if value.tag.scope is not None:
                return wrap(value)  # hand-built numbers have their own class
            if not self.has_result or running_trace() or unadapted.plain_caller():
                return x
            # Nothing can ask for its derivative any more. It is a work array for the next call.
            root = root_of(x)
            root._array[...] = peek(unwrap(root))
            return x._array
        if kind in ATOMS or not depth or id(x) in self._seen:
            return x
        if issubclass(kind, tuple):
            items = [self(item, depth - 1) for item in x]
            same = all(new is old for new, old in zip(items, x, strict=True))
            return x if same else tuple.__new__(kind, items)
        if len(self._seen) < _BUDGET:
            self._seen[id(x)] = x
            self._enter(x, kind, depth - 1)
        return x

    def _enter(self, x: Any, kind: type, depth: int) -> None:
        if issubclass(kind, list):
            if not ATOMS.issuperset(map(type, x)):
                self._entries(x, range(len(x)), depth)
        elif issubclass(kind, dict):
            self._entries(x, list(x), depth)
        elif kind is types.MethodType:
            self((x.__self__, x.__func__), depth)
        elif kind is functools.partial:
            self((x.func, x.args), depth)
        elif kind is types.FunctionType:
            is_own = is_users(x.__globals__.get("__name__"))
            for cell in (x.__closure__ or ()) if is_own or is_rewritten(x.__code__) else ():
                with contextlib.suppress(ValueError):  # an empty cell
                    if (new := self(cell.cell_contents, depth)) is not cell.cell_contents:
                        cell.cell_contents = new
            if is_own:
                self._entries(x.__globals__, [n for n in x.__code__.co_names if n in x.__globals__], depth)
        elif is_entered(kind) and not is_wrapper(kind):  # a wrapper may be a result, and is read later
            for name, old in stored(x).items():
                if (new := self(old, depth)) is not old:
                    set_attribute(x, name, new)
        elif kind is types.SimpleNamespace or is_users(kind.__module__):
            attributes = getattr(x, "__dict__", None)
            if type(attributes) is dict:
                self._entries(attributes, list(attributes), depth)

    def _entries(self, container: Any, keys: Iterable[Any], depth: int) -> None:
        for key in keys:
            old = container[key]
            if (new := self(old, depth)) is not old:
                container[key] = new


def forget(objects: Iterable[Any]) -> bool:
    """Leave in libraries' `objects` what a plain call would have, in place of numbers that have ended.

    True if there were any.
    """
    forgetter = _Forgetter()
    forgetter(list(objects))
    return forgetter.has_found


class _Forgetter(_Releaser):
    has_found = False

    def __call__(self, x: Any, depth: int = 8) -> Any:
        if issubclass(type(x), Subclassed):
            return x if (held := self(x._held)) is x._held else x._holding(held)
        if type(x) is PromotableArray or not issubclass(type(x), Handle):
            module = x.__module__ if type(x) is types.FunctionType else type(x).__module__
            return x if callable(x) and not is_packaged(str(module)) else super().__call__(x, depth)
        value = before = x._view.cell.value if x._view else x._value
        while isinstance(value, Tracer) and not value.tag.alive:
            value = value.primal
        if value is before:
            return x
        self.has_found = True
        value = x._view.of(value) if x._view else value
        return wrap(value.copy() if type(value) is np.ndarray else value)
