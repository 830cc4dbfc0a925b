"""Which parts of a call are inputs to compiled code, and which select a specialisation."""

import collections
import enum
import hashlib
import io
import pickle
import types
from typing import Any, NamedTuple

import numpy as np

from duals._array.handle import Handle
from duals._native.misses import CarriesDerivative, Untraceable
from duals._transforms.trees import Tree, flatten, unflatten

# Immutable, and equal only to values that behave the same.
SIMPLE = (type(None), bool, int, str, bytes, type(...))
_BY_IDENTITY = (types.FunctionType, types.BuiltinFunctionType, types.ModuleType, np.ufunc, type, enum.Enum)
_INTEGERS = (np.integer, np.bool_)
_CONTAINERS = (dict, list, tuple)


class Signature(NamedTuple):
    key: Any
    leaves: list[Any]
    tree: Tree | None
    inputs: list[Any]

    @property
    def has_objects(self) -> bool:
        return any(map(_is_object, self.leaves))

    def with_copied_objects(self) -> "Signature":
        leaves = (_State(leaf).copy() if _is_object(leaf) else leaf for leaf in self.leaves)
        return signature(*unflatten(self.tree, leaves))


def is_input(leaf: Any) -> bool:
    if type(leaf) is float:
        return True
    if type(leaf) in (np.ndarray, np.memmap):
        return leaf.dtype.kind in "biufc" and leaf.dtype.isnative
    return isinstance(leaf, np.inexact) and not isinstance(leaf, Handle)


def signature(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Signature:
    leaves, tree = flatten((args, kwargs), None)
    key = (tree, key_types((args, kwargs)), *map(_key, leaves))
    return Signature(key, leaves, tree, list(filter(is_input, leaves)))


def key_types(x: Any) -> tuple[Any, ...]:
    """What tells ``{1: a}`` from ``{1.0: a}``. Refuses a container that is more than its items."""
    if has_own_state(x):
        raise Untraceable(f"it takes or returns a {type(x).__name__}, which holds more than its items")
    found = tuple(map(type, x)) if isinstance(x, dict) else ()
    for item in x.values() if isinstance(x, dict) else x if isinstance(x, list | tuple) else ():
        if isinstance(item, _CONTAINERS):
            found += key_types(item)
    return found


def has_own_state(x: Any) -> bool:
    if type(x) in _CONTAINERS or not isinstance(x, _CONTAINERS):
        return False
    attributes = getattr(x, "__dict__", None)  # a dict may be its own, to offer its items as attributes
    return isinstance(x, collections.defaultdict) or (attributes is not x and bool(attributes))


def _is_object(leaf: Any) -> bool:
    """Whether `leaf` may have been changed since the last call, so that its whole state is its key."""
    return not (is_input(leaf) or type(leaf) in SIMPLE or isinstance(leaf, _INTEGERS) or _is_unique(leaf))


def _is_unique(thing: Any) -> bool:
    return type(thing) is object or isinstance(thing, _BY_IDENTITY)


def _key(leaf: Any) -> Any:
    if type(leaf) is float:
        return float
    if isinstance(leaf, Handle):
        raise CarriesDerivative
    if is_input(leaf):  # its layout decides whether a reshape is a view
        return type(leaf), leaf.shape, leaf.dtype, leaf.flags.c_contiguous or leaf.strides
    return type(leaf), _State(leaf).key() if _is_object(leaf) else leaf


class _State:
    """An object pickled, but for the things in it that count by identity."""

    def __init__(self, thing: Any) -> None:
        self._stream = io.BytesIO()
        self._unique: list[Any] = []
        pickler = _Pickler(self._stream)
        pickler.unique = self._unique
        try:
            pickler.dump(thing)
        except CarriesDerivative:
            raise
        except Exception as error:
            name = type(thing).__name__
            raise Untraceable(f"it cannot tell when an argument of type {name} changes") from error

    def key(self) -> Any:
        return hashlib.blake2b(self._stream.getbuffer()).digest(), tuple(self._unique)

    def copy(self) -> Any:
        unpickler = _Unpickler(io.BytesIO(self._stream.getvalue()))
        unpickler.unique = self._unique
        return unpickler.load()


class _Pickler(pickle.Pickler):
    unique: list[Any]

    def persistent_id(self, thing: Any) -> int | None:
        if isinstance(thing, Handle):
            raise CarriesDerivative
        if not _is_unique(thing):
            return None
        self.unique.append(thing)
        return len(self.unique) - 1


class _Unpickler(pickle.Unpickler):
    unique: list[Any]

    def persistent_load(self, at: int) -> Any:
        return self.unique[at]
